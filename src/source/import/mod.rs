//! Reads the traces of other tools.

mod accelsim;
mod accesses;
mod detect;
mod folder;
mod importers;
mod input;
mod lines;
mod tokens;

use std::path::Path;

use crate::{
    Error, Result,
    base::{Progress, atomic_file::Kind},
    trace::{Trace, TraceWriter},
};
pub(crate) use accesses::arrays;
use detect::detect;
use importers::IMPORTERS;
use input::Input;

/// Opens a trace in any supported format, told apart by content, or the folder that a tracer wrote.
/// Any but `.wtrace` is imported into a temporary file.
pub fn open(path: impl AsRef<Path>) -> Result<Trace> {
    open_with_progress(path.as_ref(), &|_, _| true)
}

/// Imports `input` once, into a `.wtrace` file at `output`. A failure leaves an earlier `output` whole.
/// If `input` is a `.wtrace` already, it is written anew, with each launch that repeats stored once.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Trace> {
    convert_with_progress(input.as_ref(), output.as_ref(), &|_, _| true)
}

pub(crate) fn open_with_progress(path: &Path, progress: Progress) -> Result<Trace> {
    let mut trace = match open_unless_folder(path)? {
        Some(file) if file.is_wtrace() => return open_wtrace(path, file),
        file => import(path, file, TraceWriter::temporary()?, progress)?,
    };
    trace.path = path.to_owned();
    Ok(trace)
}

pub(crate) fn convert_with_progress(path: &Path, output: &Path, progress: Progress) -> Result<Trace> {
    let file = open_unless_folder(path)?;
    check_distinct(path, output)?;
    check_is_no_text_name(output)?;
    import(path, file, TraceWriter::create(output)?, progress)
}

fn open_wtrace(path: &Path, file: Input) -> Result<Trace> {
    if path.is_file() {
        return Trace::open(path);
    }
    let copy = file.copy_to_file()?;
    let mut trace = Trace::open(copy.path()).map_err(|error| error.at(path.display()))?;
    trace.path = path.to_owned();
    Ok(trace)
}

pub(crate) fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    if output.canonicalize().is_ok_and(|output| input.canonicalize().is_ok_and(|input| input == output)) {
        return Err(Error::input(format!("{} is the input too; name another output", output.display())));
    }
    Ok(())
}

/// A list or a folder has inputs that the command does not name.
pub(crate) fn check_spares_trace_files(output: &Path) -> Result<()> {
    let format = || detect(&mut Input::open(output)?.lines(&|_, _| true)?);
    if output.is_file() && Kind::of(output).is_none() && format().is_ok() {
        return Err(Error::input(format!("{} is a tracer's file; name another output", output.display())));
    }
    Ok(())
}

fn check_is_no_text_name(output: &Path) -> Result<()> {
    let name = output.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut parts = IMPORTERS.iter().flat_map(|importer| importer.name_parts);
    if !name.ends_with(".wtrace") && parts.any(|part| name.contains(part)) {
        return Err(Error::input(format!(
            "{} is the name of a text trace; end the output's name in .wtrace",
            output.display()
        )));
    }
    Ok(())
}

fn open_unless_folder(path: &Path) -> Result<Option<Input>> {
    (!path.is_dir()).then(|| Input::open(path)).transpose()
}

fn import(path: &Path, file: Option<Input>, mut writer: TraceWriter, progress: Progress) -> Result<Trace> {
    let Some(file) = file else {
        folder::import(path, &mut writer, progress)?;
        return writer.finish();
    };
    if file.is_wtrace() {
        open_wtrace(path, file)?.rewrite(&mut writer, progress)?;
        return writer.finish();
    }
    // Until the format is known, the file may be only a list of those that make the work.
    let mut lines = file.lines(&|_, _| true)?;
    let importer = detect(&mut lines)?;
    lines.progress = progress;
    (importer.import)(&mut lines, &mut writer)?;
    lines.check_interruption()?;
    writer.finish()
}
