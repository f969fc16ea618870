use std::{
    ffi::OsString,
    io::Write,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Output,
    output::{announcement, status_of},
};
use crate::{
    Error, Result, Trace,
    base::text::{bytes, count, counted, excerpt, table},
    jobs::Context,
    source::{
        self,
        capture::{self, Captured, Filters, Listed, Status},
    },
};

/// Each is a file that stays open until a chosen launch has come.
const MOST_WARM_UP: u64 = 500;

/// Trace the kernels of a CUDA, PyTorch or Triton program as it runs on a GPU
#[derive(clap::Args)]
#[command(after_help = "A launch is traced if it passes every filter. The exit status is the program's.\n\n\
                        Try:  warpsim capture -o model.wtrace -- python train.py")]
pub(super) struct Capture {
    /// The trace to write; an earlier one is replaced only when the new one is whole
    #[arg(short, long, value_name = "OUT.wtrace", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// Trace nothing, and list the launches with their numbers when the program has ended
    #[arg(long, conflicts_with_all = ["output", "warm_up"])]
    list: bool,
    /// Only kernels with this in their name; can be repeated
    #[arg(long, value_name = "NAME", help_heading = "Choosing launches", value_parser = kernel_name)]
    kernel: Vec<String>,
    /// Only these launches of each process, counted from 0: 7, 3-7 or 100-; can be repeated, or joined by commas
    #[arg(long, value_name = "RANGE", help_heading = "Choosing launches", value_delimiter = ',', value_parser = launches)]
    launches: Vec<RangeInclusive<u64>>,
    /// Only while an NVTX range of this name is open; can be repeated
    #[arg(long, value_name = "NAME", help_heading = "Choosing launches")]
    nvtx: Vec<String>,
    /// Only between cudaProfilerStart and cudaProfilerStop
    #[arg(long, help_heading = "Choosing launches")]
    profiled: bool,
    /// Also trace so many launches before each chosen one, to warm the caches
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Choosing launches")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=MOST_WARM_UP))]
    warm_up: u64,
    /// How long to keep the program waiting for a kernel, which may itself be waiting for the program
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    patience: u32,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn kernel_name(text: &str) -> std::result::Result<String, &'static str> {
    launches(text).map_or_else(|_| Ok(text.to_owned()), |_| Err("give part of a name here, and numbers to --launches"))
}

fn launches(text: &str) -> std::result::Result<RangeInclusive<u64>, &'static str> {
    crate::base::text::range(text).ok_or("write a number or a rising range, as in 7, 3-7 or 100-")
}

fn listing(listed: &[Listed]) -> String {
    let has_several = listed.iter().any(|own| own.process != listed[0].process);
    let row = |Listed { process, number, launch }: &Listed| {
        let size = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
        [
            process.to_string(),
            number.to_string(),
            excerpt(&launch.plain_name(), 90),
            size(launch.grid),
            size(launch.block),
        ]
    };
    let rows =
        [["process", "launch", "name", "grid", "block"].map(String::from)].into_iter().chain(listed.iter().map(row));
    table(&rows.map(|row| row[usize::from(!has_several)..].to_vec()).collect::<Vec<_>>(), 2 + usize::from(has_several))
}

/// Whole lines, since the program writes to the same place.
fn tell_status(&Status { started, finished, written, event_bytes, ref writing, blocked_for }: &Status) {
    let traced = counted(finished, "kernel");
    let written = count(written);
    let events = bytes(event_bytes);
    let running = if started > finished { format!(", {} running", count(started - finished)) } else { String::new() };
    let writing = writing.as_ref().map_or(String::new(), |name| format!("; writing {}", excerpt(name, 60)));
    _ = writeln!(
        std::io::stderr(),
        "warpsim: {traced} traced{running}, {written} written, {events} of events{writing}"
    );
    if let Some(seconds) = blocked_for.map(|time| time.as_secs()) {
        let hint = "If that kernel waits for the program, Ctrl-C keeps those that have finished";
        _ = writeln!(std::io::stderr(), "warpsim: the program has waited {seconds} s for a running kernel. {hint}");
    }
}

/// Standard output is the program's.
fn summarise(path: &Path, trace: &Trace) {
    let marked =
        |mark: fn(&crate::trace::Marks) -> bool| trace.launches().filter(|launch| mark(&launch.marks)).count() as u64;
    let mut text = announcement(path, trace);
    if let launches @ 1.. = marked(|marks| marks.warm_up) {
        text += &format!("{} of them only as warm-up\n", count(launches));
    }
    if let count @ 1.. = marked(|marks| marks.traffic_missing) {
        text +=
            &format!("Some memory traffic is missing from {}; `warpsim info` says which\n", counted(count, "kernel"));
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}

impl Capture {
    pub(super) fn execute(self, out: &mut Output, context: &dyn Context) -> Result<()> {
        if let Some(output) = &self.output {
            self.command.iter().try_for_each(|argument| source::import::check_distinct(Path::new(argument), output))?;
        }
        let Self { kernel: kernels, launches, nvtx: ranges, profiled: only_while_profiling, warm_up, .. } = self;
        let filters = Filters { kernels, launches, ranges, only_while_profiling, warm_up };
        let announce_build = || _ = writeln!(std::io::stderr(), "Building the capture library, once");
        let Captured { status, processes, trace, listed, warnings } = capture::capture(
            &self.command,
            filters,
            self.output.as_deref(),
            Duration::from_secs(self.patience.into()),
            announce_build,
            tell_status,
        )?;
        warnings.into_iter().for_each(|warning| context.warn(warning));
        out.status = (!status.success()).then(|| status_of(status));
        match (trace?, &self.output) {
            (Some(trace), Some(path)) => summarise(path, &trace),
            _ if !listed.is_empty() => out.print(listing(&listed))?,
            _ if processes == 0 => return Err(Error::input("the program did not use a GPU, so there is no trace")),
            _ => {
                return Err(Error::input("no launch was traced; see the program's launches with --list and no filter"));
            }
        }
        Ok(())
    }
}
