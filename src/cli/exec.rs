use std::path::PathBuf;

use super::{
    Output,
    options::{CompilerOptions, KernelArguments},
    reporting::Reporting,
};
use crate::{
    Error, Result,
    base::launch_sizes::{dimensions, shared_bytes},
    jobs::{Context, KernelSource, LaunchOptions, Source},
    source::ptx::USUAL_MAX_INSTRUCTIONS,
};

/// Run a CUDA kernel on the processor, and simulate what it does
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  warpsim exec examples/overlap.cu --kernel overlap_global --arg 'f32[41]' --arg 'f32[32]'

Values:
  1024, 0.5           a number, of the parameter's type
  f32[N]              a buffer of zeros: i8 to i64, u8 to u64, f16, bf16, f32, f64, or f32x4
  f32[N]:FILL         filled with 1.5, or 1,2,3 over and over, or count, random or random(END)
  data.npy            a buffer from a NumPy file
  in=f32[N], then in  a named buffer, and the same one again; in+4 is four elements on
  {i32:7,f32[N]}      a structure")]
#[command(mut_arg("kernel", |kernel| kernel.value_name("NAME").help_heading(LAUNCHING).help(
    "The kernel, by its C++ name; several run in turn on the same arguments [default: the only one]"
)))]
pub(super) struct Exec {
    /// CUDA source (.cu), which needs nvcc, or PTX, which needs nothing
    file: PathBuf,
    /// Write the trace, and do not simulate it
    #[arg(short, long, value_name = "OUT.wtrace", conflicts_with_all = Reporting::OUTPUTS)]
    output: Option<PathBuf>,
    /// Write a buffer or global variable to a NumPy file afterwards; can be repeated [default file: NAME.npy]
    #[arg(long, value_name = "NAME[=FILE]")]
    save: Vec<String>,
    #[command(flatten)]
    reporting: Reporting,
    /// Blocks in the grid [default: 1, or one cluster]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions, help_heading = LAUNCHING)]
    grid: Option<[u32; 3]>,
    /// Threads in a block [default: what the kernel requires, or 32]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions, help_heading = LAUNCHING)]
    block: Option<[u32; 3]>,
    #[command(flatten, next_help_heading = LAUNCHING)]
    values: KernelArguments,
    /// Dynamic shared memory for each block [default: as much as the kernel uses]
    #[arg(long, alias = "dynamic-shared", value_name = "N", value_parser = shared_bytes, help_heading = LAUNCHING)]
    shared_bytes: Option<u32>,
    /// Registers for each thread, without asking ptxas [default: what ptxas says]
    #[arg(long, value_name = "N", help_heading = LAUNCHING)]
    registers: Option<u32>,
    /// Chooses what random buffers hold [default: 0]
    #[arg(long, value_name = "N", help_heading = LAUNCHING)]
    seed: Option<u64>,
    /// Stop when one block has run this many warp instructions
    #[arg(long, value_name = "N", default_value_t = USUAL_MAX_INSTRUCTIONS, help_heading = LAUNCHING)]
    max_instructions: u64,
    /// Define a macro; can be repeated
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]", help_heading = COMPILING)]
    define: Vec<String>,
    #[command(flatten, next_help_heading = COMPILING)]
    compiler: CompilerOptions,
    /// Keep the PTX, which runs anywhere without a compiler
    #[arg(long, value_name = "FILE", help_heading = COMPILING)]
    save_ptx: Option<PathBuf>,
}

const LAUNCHING: &str = "Launching";
const COMPILING: &str = "Compiling";

fn buffer_and_file(typed: &str) -> Result<(String, PathBuf)> {
    match typed.split_once('=') {
        Some((name, file)) if !file.is_empty() => Ok((name.to_owned(), file.into())),
        None if !typed.contains(['.', '/']) => Ok((typed.to_owned(), format!("{typed}.npy").into())),
        _ => Err(Error::input(format!("--save {typed}: name the buffer and the file, as in out=result.npy"))),
    }
}

impl Exec {
    pub(super) fn execute(mut self, out: &mut Output, context: &dyn Context) -> Result<()> {
        let kernel = KernelSource {
            file: self.file,
            max_instructions: Some(self.max_instructions),
            saves: self.save.iter().map(|typed| buffer_and_file(typed)).collect::<Result<_>>()?,
            save_ptx: self.save_ptx,
        };
        let launch = LaunchOptions {
            // Here --kernel says what to run, and all of the trace is then simulated.
            kernels: std::mem::take(&mut self.reporting.simulation.kernels.kernel),
            grid: self.grid,
            block: self.block,
            registers: self.registers,
            shared_bytes: self.shared_bytes,
            seed: self.seed,
            arguments: self.values.arg,
            variables: self.values.var,
            compiler_flags: self.define.iter().map(|typed| format!("-D{typed}")).chain(self.compiler.flags()).collect(),
            ..LaunchOptions::default()
        };
        let source = Source::Kernel(kernel, launch);
        match self.output {
            Some(path) => self.reporting.write(&source, &path, out, context),
            None => self.reporting.run(&source, out, context),
        }
    }
}
