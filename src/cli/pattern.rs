use std::{fs::File, io::Read, path::PathBuf};

use super::{
    Output,
    options::{self, Format, SimulationOptions},
    progress,
};
use crate::{
    Config, Error, Report, Result, Trace,
    report::PatternArray,
    source::pattern::{self, Text},
    text::{count, table},
    trace::{Launch, TraceWriter},
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SWEEP: usize = 1000;

/// Simulate an access pattern that you type, with no trace
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  warpsim pattern 'load f32 in[i + n] for n in 0..10' 'store f32 out[i]' --grid 4096 --block 256

Statements:
  load|store|atomic [global|shared|local|const] TYPE [ca|cg|cs|lu|cv|nc] [dependent] ARRAY[INDEX]
  barrier,  compute N,  STATEMENT for n in 0..10,  STATEMENT if tid < 9,  for ... { },  if ... { }
Indices are C expressions over i, tid, lane, warp, threadIdx.x and its kin, and random(n).")]
pub(super) struct Pattern {
    /// What every thread does, in order
    #[arg(required_unless_present = "file")]
    statements: Vec<String>,
    /// Read the statements from a file instead
    #[arg(short, long, conflicts_with = "statements")]
    file: Option<PathBuf>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "1", value_parser = options::dimensions)]
    grid: [u32; 3],
    /// Run grids of these many blocks, and print a table of their times
    #[arg(long, value_name = "FIRST:LAST[:STEP]", conflicts_with_all = ["grid", "output"], value_parser = grids)]
    grids: Option<std::vec::Vec<u32>>,
    /// Threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", default_value = "32", value_parser = options::dimensions)]
    block: [u32; 3],
    /// Registers for each thread
    #[arg(long, value_name = "N", default_value_t = 16)]
    registers: u32,
    /// Shared memory for each block [default: what the shared arrays take]
    #[arg(long, value_name = "N")]
    shared_bytes: Option<u32>,
    /// Give a constant a value; can be repeated
    #[arg(short = 'D', long, value_name = "NAME=VALUE", value_parser = definition)]
    define: Vec<(String, i64)>,
    /// Chooses what random(n) gives
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write the trace, and do not simulate it
    #[arg(short, long, value_name = "OUT.wtrace")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: SimulationOptions,
}

fn definition(text: &str) -> std::result::Result<(String, i64), &'static str> {
    let parts = text
        .split_once('=')
        .and_then(|(name, value)| Some((name.trim().to_owned(), pattern::parse_number(value.trim())?)));
    let is_name = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    parts.filter(|(name, _)| is_name(name)).ok_or("write a name and a whole number, as in N=1024")
}

fn grids(text: &str) -> std::result::Result<Vec<u32>, String> {
    let numbers: Option<Vec<u32>> =
        text.split(':').map(|number| number.trim().parse().ok().filter(|&n| n > 0)).collect();
    let grids = match numbers.as_deref() {
        Some(&[first, last]) => (first..=last).step_by(1),
        Some(&[first, last, step]) => (first..=last).step_by(step as usize),
        _ => return Err("write positive numbers, as in 16:256:16".into()),
    };
    let fits = (1..=MAX_SWEEP).contains(&grids.size_hint().0);
    fits.then(|| grids.collect())
        .ok_or(format!("that must be 1 to {MAX_SWEEP} grids, from the smallest to the largest"))
}

impl Pattern {
    pub(super) fn execute(self, out: &mut Output) -> Result<()> {
        let (config, pattern) =
            (self.options.gpu.load(&[])?, pattern::Pattern::parse(self.text()?, &self.define, self.seed)?);
        if let Some(path) = &self.output {
            self.file.iter().try_for_each(|file| crate::source::check_distinct(file, path))?;
            return options::announce(out, path, &self.write(&pattern, self.grid, TraceWriter::create(path)?)?.0);
        }
        let Some(grids) = &self.grids else {
            return self.options.print(out, &self.simulate(&pattern, self.grid, &config)?);
        };
        let reports =
            grids.iter().map(|&blocks| self.simulate(&pattern, [blocks, 1, 1], &config)).collect::<Result<Vec<_>>>()?;
        let mut kernels: Vec<_> = reports.into_iter().flat_map(|report| report.kernels).collect();
        kernels.iter_mut().enumerate().for_each(|(index, kernel)| kernel.index = index);
        let report = Report::new(&config, kernels);
        if let Format::Text = self.options.format {
            out.print(staircase(&report, &config))
        } else {
            self.options.print(out, &report)
        }
    }

    fn text(&self) -> Result<Text> {
        let Some(path) = &self.file else { return Ok(Text { file: None, content: self.statements.join("\n") }) };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::reading(path, cause))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::input(format!("{} is over 1 MiB, so it is no pattern; check the path", path.display())));
        }
        Ok(Text { file: Some(path.display().to_string()), content: encoding_rs::UTF_8.decode(&bytes).0.into_owned() })
    }

    fn write(
        &self,
        pattern: &pattern::Pattern,
        grid: [u32; 3],
        mut writer: TraceWriter,
    ) -> Result<(Trace, Vec<PatternArray>)> {
        let name = self
            .file
            .as_ref()
            .and_then(|path| path.file_stem())
            .map_or("pattern".into(), |stem| stem.to_string_lossy());
        let mut launch = Launch::new(name, grid, self.block);
        (launch.registers, launch.shared_bytes) = (Some(self.registers), self.shared_bytes);
        let arrays = pattern.write(launch, &mut writer, &progress::bar("tracing"))?;
        Ok((writer.finish()?, arrays))
    }

    fn simulate(&self, pattern: &pattern::Pattern, grid: [u32; 3], config: &Config) -> Result<Report> {
        let (mut trace, arrays) = self.write(pattern, grid, TraceWriter::temporary()?)?;
        trace.path = self.file.clone().unwrap_or("the pattern".into());
        let mut report = self.options.simulate(&trace, config)?;
        report.kernels.iter_mut().for_each(|kernel| kernel.pattern_arrays = arrays.clone());
        Ok(report)
    }
}

fn staircase(report: &Report, config: &Config) -> String {
    let longest = report.kernels.iter().map(|kernel| kernel.cycles).max().unwrap_or(0).max(1);
    let mut rows = vec![["blocks", "waves", "cycles"].map(String::from).to_vec()];
    for kernel in &report.kernels {
        let waves = kernel.blocks.div_ceil(kernel.occupancy.blocks_per_sm * u64::from(config.hardware.sm.count));
        let bar = "#".repeat((kernel.cycles * 40).div_ceil(longest) as usize);
        rows.push(vec![count(kernel.blocks), count(waves), count(kernel.cycles), format!("{bar:40}")]);
    }
    let first = &report.kernels[0];
    format!("{}\n{}\n\n{}", report.title(first), first.occupancy, table(&rows, 0))
}
