//! The ways to make a trace. Each writes through [`TraceWriter`].

mod accelsim;
mod fold;
mod input;
pub(crate) mod pattern;
mod sass;

use std::path::Path;

use crate::{
    Error, Progress, Result,
    trace::{Trace, TraceWriter},
};
use input::Input;

/// Opens a trace in any supported format, told apart by content. Any but `.wtrace` is imported
/// into a temporary file.
pub fn open(path: impl AsRef<Path>) -> Result<Trace> {
    open_with_progress(path.as_ref(), &|_, _| true)
}

/// Imports `input` once, into a `.wtrace` file at `output`. A failure leaves an earlier `output` whole.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Trace> {
    convert_with_progress(input.as_ref(), output.as_ref(), &|_, _| true)
}

pub(crate) fn open_with_progress(path: &Path, progress: Progress) -> Result<Trace> {
    let input = Input::open(path)?;
    if input.is_wtrace() {
        return Trace::open(path);
    }
    let mut trace = import(input, TraceWriter::temporary()?, progress)?;
    trace.path = path.to_owned();
    Ok(trace)
}

pub(crate) fn convert_with_progress(path: &Path, output: &Path, progress: Progress) -> Result<Trace> {
    let input = Input::open(path)?;
    if input.is_wtrace() {
        return Err(Error::input(format!("{} is a .wtrace already; run or copy it as it is", path.display())));
    }
    check_distinct(path, output)?;
    if output
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains(".traceg") && !name.to_string_lossy().ends_with(".wtrace"))
    {
        return Err(Error::input(format!(
            "{} is the name of a text trace; end the output's name in .wtrace",
            output.display()
        )));
    }
    import(input, TraceWriter::create(output)?, progress)
}

pub(crate) fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    if output.canonicalize().is_ok_and(|output| input.canonicalize().is_ok_and(|input| input == output)) {
        return Err(Error::input(format!("{} is the input too; name another output", output.display())));
    }
    Ok(())
}

fn import(input: Input, mut writer: TraceWriter, progress: Progress) -> Result<Trace> {
    accelsim::import_kernel(&mut input.lines(progress), &mut writer)?;
    writer.finish()
}
