//! `warpsim exec`, on committed PTX.

mod advice;
mod arguments;
#[cfg(unix)]
mod assembled;
mod blocks;
mod calibration;
#[cfg(unix)]
mod compiling;
mod cooperation;
mod extension;
mod forms;
mod hopper;
mod instructions;
mod mistakes;
mod races;
mod recorded;
mod threads;
mod tracing;

use crate::command;
use std::fs;

use warpsim::{
    Trace,
    trace::{Instruction, Operand},
};

/// A folder for a test's own files.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn npy<T: npyz::AutoSerialize>(&self, name: &str, values: Vec<T>) -> String {
        npyz::to_file_1d(self.path(name), values).unwrap();
        self.path(name)
    }

    fn saved<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        npyz::NpyFile::new(&fs::read(self.path(name)).unwrap()[..]).unwrap().into_vec().unwrap()
    }

    /// A kernel whose `body` starts on line 4, with its one argument in `%a0`, the thread's number in `%r0`, and that
    /// thread's word of the argument in `%a1`.
    fn kernel(&self, declarations: &str, body: &str) -> String {
        let head = format!(".version 8.0 .target sm_70 .address_size 64 {declarations}\n.entry k(.param .u64 data) {{");
        let registers = ".reg .b32 %r<40>; .reg .b64 %a<9>; .reg .pred %p<4>;";
        let start = "ld.param.u64 %a0, [data]; mov.u32 %r0, %tid.x; mad.wide.u32 %a1, %r0, 4, %a0;";
        self.write("k.ptx", format!("{head} {registers}\n{start}\n{body}\n}}\n"))
    }
}

/// The words of an `exec` command. It gives the registers, so that it does not matter whether there is a ptxas.
fn exec<'a>(file: &'a str, options: &'a str) -> Vec<&'a str> {
    ["exec", file, "--registers", "32"].into_iter().chain(options.split_whitespace()).collect()
}

fn traced(scratch: &Scratch, file: &str, options: &str) -> Trace {
    let path = scratch.path("k.wtrace");
    command::succeeds(&exec(file, &format!("{options} -o {path}")));
    Trace::open(path).unwrap()
}

/// One warp's records, each with its mask.
fn records(trace: &Trace, kernel: usize, block: u64, warp: usize) -> Vec<(Instruction, u32, Operand)> {
    let kernel = trace.kernel(kernel).unwrap();
    let block = kernel.blocks_from(block).next().unwrap().unwrap();
    let all = kernel.warp(&block, warp).unwrap().map(Result::unwrap);
    all.map(|record| (record.instruction.clone(), record.mask, record.operand)).collect()
}

/// What a kernel of `body` leaves in a buffer of words.
fn results(declarations: &str, body: &str, options: &str) -> Vec<u32> {
    let scratch = Scratch::new();
    traced(&scratch, &scratch.kernel(declarations, body), &format!("{options} --save arg0={}", scratch.path("d.npy")));
    scratch.saved("d.npy")
}

fn cycles(declarations: &str, body: &str, options: &str) -> f64 {
    command::json(&exec(&Scratch::new().kernel(declarations, body), options))["kernels"][0]["cycles"].as_f64().unwrap()
}
