use std::{ffi::OsString, path::PathBuf};

use super::{
    Output,
    options::{CompilerOptions, KernelArguments},
    reporting::Reporting,
};
use crate::{
    Error, Result,
    base::launch_sizes::{dimensions, shared_bytes},
    jobs::{Context, KernelSource, LaunchOptions, Source},
    render::Format,
    source::ptx::{USUAL_MAX_INSTRUCTIONS, has_main, is_script},
};

/// Run a CUDA program, a Triton script or one kernel on the processor, and simulate what it does
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  warpsim exec examples/saxpy.cu -- 1000000    builds and runs a program; the exit status is its own
  warpsim exec -- ./program                    runs one that was built with -cudart shared
  warpsim exec examples/triton_add.py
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
    /// CUDA source, which needs nvcc; a Python script; or PTX, which needs nothing
    #[arg(value_name = "FILE", required_unless_present = "command")]
    files: Vec<PathBuf>,
    /// The program's arguments or, without a FILE, a program and its arguments
    #[arg(last = true, value_name = "ARGS", conflicts_with_all = FOR_ONE_KERNEL)]
    command: Vec<OsString>,
    /// Write the trace, and do not simulate it
    #[arg(short, long, value_name = "OUT.wtrace", conflicts_with_all = Reporting::OUTPUTS)]
    output: Option<PathBuf>,
    /// Write the report to a file, apart from what the program prints
    #[arg(long, value_name = "FILE", conflicts_with_all = FOR_ONE_KERNEL)]
    report: Option<PathBuf>,
    /// Write a buffer or global variable to a NumPy file afterwards; can be repeated [default file: NAME.npy]
    #[arg(long, value_name = "NAME[=FILE]")]
    save: Vec<String>,
    /// Stop when one block has run this many warp instructions
    #[arg(long, value_name = "N", default_value_t = USUAL_MAX_INSTRUCTIONS)]
    max_instructions: u64,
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
    /// Define a macro; can be repeated
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]", help_heading = COMPILING)]
    define: Vec<String>,
    #[command(flatten, next_help_heading = COMPILING)]
    compiler: CompilerOptions,
    /// Keep the PTX, which runs anywhere without a compiler
    #[arg(long, value_name = "FILE", help_heading = COMPILING)]
    save_ptx: Option<PathBuf>,
}

const FOR_ONE_KERNEL: [&str; 10] =
    ["kernel", "arg", "var", "grid", "block", "shared_bytes", "registers", "seed", "save", "save_ptx"];
const LAUNCHING: &str = "Launching one kernel, without its program";
const COMPILING: &str = "Compiling";

fn buffer_and_file(typed: &str) -> Result<(String, PathBuf)> {
    match typed.split_once('=') {
        Some((name, file)) if !file.is_empty() => Ok((name.to_owned(), file.into())),
        None if !typed.contains(['.', '/']) => Ok((typed.to_owned(), format!("{typed}.npy").into())),
        _ => Err(Error::input(format!("--save {typed}: name the buffer and the file, as in out=result.npy"))),
    }
}

impl Exec {
    /// Whether any of [`FOR_ONE_KERNEL`] is given.
    fn describes_launch(&self) -> bool {
        let lists = [&self.reporting.simulation.kernels.kernel, &self.values.arg, &self.values.var, &self.save];
        lists.iter().any(|list| !list.is_empty())
            || self.grid.or(self.block).is_some()
            || self.shared_bytes.or(self.registers).is_some()
            || self.seed.is_some()
            || self.save_ptx.is_some()
    }

    fn compiler_flags(&self) -> Vec<String> {
        self.define.iter().map(|typed| format!("-D{typed}")).chain(self.compiler.flags()).collect()
    }

    pub(super) fn execute(self, out: &mut Output, context: &dyn Context) -> Result<()> {
        let is_program = match &self.files[..] {
            [file] if !is_script(file) => {
                !self.command.is_empty() || self.report.is_some() || !self.describes_launch() && has_main(file)?
            }
            _ => true,
        };
        match is_program {
            true if self.describes_launch() => Err(Error::input(
                "a program or a script makes its own launches; leave out --kernel, --arg and the like, or give one file of kernels",
            )),
            true if self
                .files
                .iter()
                .any(|file| file.extension().is_some_and(|own| own.eq_ignore_ascii_case("ptx"))) =>
            {
                Err(Error::input("PTX has no program to run; give one file, and leave out --report and `--`"))
            }
            true => self.run_program(out, context),
            false => self.run_kernels(out, context),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn run_program(self, _: &mut Output, _: &dyn Context) -> Result<()> {
        Err(Error::input("whole programs run only on Linux; run one kernel with --kernel and --arg"))
    }

    #[cfg(target_os = "linux")]
    fn run_program(mut self, out: &mut Output, context: &dyn Context) -> Result<()> {
        use crate::jobs::{Program, ProgramRequest};

        let flags = self.compiler_flags();
        let program = match &self.files[..] {
            [file] if !is_script(file) => Program::Sources(self.files, flags),
            [_, _, ..] if !self.files.iter().any(|file| is_script(file)) => Program::Sources(self.files, flags),
            [_, _, ..] => return Err(Error::input("give one script, and its arguments after `--`")),
            _ if !flags.is_empty() => {
                return Err(Error::input("-D, -I and --nvcc-flag are for CUDA source; leave them out"));
            }
            [script] => Program::Script(script.clone()),
            [] => Program::Built(self.command.remove(0)),
        };
        let Self { command: arguments, max_instructions, output: trace, report, .. } = self;
        super::program::run(
            &ProgramRequest { program, arguments, max_instructions, trace, report },
            self.reporting,
            out,
            context,
        )
    }

    fn run_kernels(mut self, out: &mut Output, context: &dyn Context) -> Result<()> {
        let compiler_flags = self.compiler_flags();
        let kernel = KernelSource {
            file: self.files.remove(0),
            threads: self.reporting.simulation.threads,
            prints_to_output: matches!(self.reporting.simulation.format, Format::Text),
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
            compiler_flags,
            ..LaunchOptions::default()
        };
        let source = Source::Kernel(kernel, launch);
        match self.output {
            Some(path) => self.reporting.write(&source, &path, out, context),
            None => self.reporting.run(&source, out, context),
        }
    }
}
