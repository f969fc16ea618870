//! Runs a CUDA kernel's PTX on the processor, and writes what its warps do as a trace. `docs/exec.md` is the manual.
//!
//! ```text
//! compiler -> syntax -> symbols, host -> lower -> optimise -> machine -> trace
//!          -> assembler -> cubin ----------------^
//! ```

mod assembler;
mod code;
mod compiler;
mod cubin;
mod float;
mod host;
mod launch;
mod lower;
mod machine;
mod memory;
mod optimise;
mod options;
mod policy;
mod rows;
mod symbols;
mod syntax;
mod target;
mod types;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use host::{Argument, Host};
use launch::{Blocks, Session, ValuesLacking};
pub(crate) use machine::tells_of_fault;
use memory::Memory;
use options::Options;
use symbols::Symbols;
use syntax::Module;
pub(crate) use target::Target;

use crate::{
    Result, Trace,
    base::{
        Progress,
        text::{self, excerpt},
    },
    stats::ArrayUsage,
    trace::{Launch, TraceWriter},
};

const MAX_FILE_BYTES: u64 = 256 << 20;
const CUDA_ENDINGS: [&str; 4] = ["cu", "cuh", "cpp", "cc"];
/// For one block. It takes a few seconds to get there.
pub(crate) const USUAL_MAX_INSTRUCTIONS: u64 = 100_000_000;

/// A file of kernels, compiled if it had to be.
pub(crate) struct Kernels {
    pub cuda: Option<String>,
    pub ptx: String,
    module: Module,
    target: Target,
    options: Options,
    notes: Vec<String>,
}

type Check<'a> = &'a dyn Fn(&Launch) -> Result<()>;

/// What to launch, and on what. `None` is the default.
#[derive(Default)]
pub(crate) struct Request<'a> {
    /// Several run in turn, on the same arguments.
    pub kernels: &'a [String],
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub registers: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    pub arguments: &'a [String],
    pub variables: &'a [String],
    pub seed: Option<u64>,
    pub max_instructions: Option<u64>,
    /// Buffers, and the files that they go to at the end.
    pub saves: &'a [(String, PathBuf)],
    /// Whether blocks that only repeat another may be traced without running.
    pub is_fast: bool,
    /// Refuses a launch before it runs.
    pub check: Option<Check<'a>>,
}

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

pub(crate) fn is_kernel_file(path: &Path) -> bool {
    ends_in(path, &CUDA_ENDINGS) || ends_in(path, &["ptx"])
}

/// The files that arguments may name.
pub(crate) fn files_in<'a>(typed: impl Iterator<Item = &'a String>) -> impl Iterator<Item = &'a Path> {
    typed
        .flat_map(|typed| typed.split(['=', '{', '}', ',']))
        .map(|part| Path::new(part.trim()))
        .filter(|path| ends_in(path, &["npy"]))
}

/// Names the option and value that an error is about.
fn about(option: &str, typed: &str) -> String {
    format!("{option} {}", excerpt(typed, 80))
}

impl Kernels {
    /// `flags` are for nvcc.
    pub(crate) fn open(path: &Path, flags: &[String], target: Target) -> Result<Self> {
        let content = text::read(path, "kernel", MAX_FILE_BYTES)?;
        let options = Options::among(flags)?;
        let (cuda, compiler::Compiled { ptx, mut notes }) = match ends_in(path, &CUDA_ENDINGS) {
            true => (Some(content.clone()), compiler::compile(path, &content, flags, target)?),
            false if !options.has_others => (None, compiler::Compiled { ptx: content, notes: Vec::new() }),
            false => {
                return Err(crate::Error::input(format!(
                    "{} is compiled already; leave out the options for nvcc, but for -Xptxas and -maxrregcount",
                    path.display()
                )));
            }
        };
        let module = Module::parse(path.display().to_string(), cuda.is_some(), &ptx)?;
        if module.architecture() > Some(target.architecture) {
            let oldest = if cuda.is_some() { ", the oldest that this nvcc has" } else { "" };
            let own = f64::from(target.architecture) / 10.0;
            notes.insert(
                0,
                format!(
                    "The code is for {}{oldest}. It runs under the memory rules of compute capability {own:.1}.",
                    module.target
                ),
            );
        }
        Ok(Self { cuda, ptx, module, target, options, notes })
    }

    /// With what each launch loaded from the arrays.
    pub(crate) fn trace(
        &self,
        request: &Request,
        mut writer: TraceWriter,
        progress: Progress,
    ) -> Result<(Trace, Vec<Vec<ArrayUsage>>)> {
        let mut whole_launches = 0;
        let usage = loop {
            match self.execute(request, whole_launches, &mut writer, progress)? {
                ControlFlow::Break(usage) => break usage,
                ControlFlow::Continue(launches) => whole_launches = launches,
            }
            writer.clear()?;
        };
        let mut trace = writer.finish()?;
        trace.path = self.module.path.clone().into();
        Ok((trace, usage))
    }

    /// The first `whole_launches` run all their blocks. If more turn out to have to, it stops and says how many.
    fn execute(
        &self,
        request: &Request,
        whole_launches: usize,
        writer: &mut TraceWriter,
        progress: Progress,
    ) -> Result<ControlFlow<Vec<Vec<ArrayUsage>>, usize>> {
        let wanted = request.kernels.iter().map(|name| Some(&**name)).chain(request.kernels.is_empty().then_some(None));
        let kernels = wanted.map(|name| host::signature::find(&self.module, name)).collect::<Result<Vec<_>>>()?;
        let parse = |option: &str, all: &[String]| {
            all.iter()
                .map(|typed| Argument::parse(typed).map_err(|error| error.at(about(option, typed))))
                .collect::<Result<Vec<_>>>()
        };
        let arguments = parse("--arg", request.arguments)?;
        let mut variables = parse("--var", request.variables)?;
        let mut memory = Memory::default();
        let symbols = Symbols::new(&self.module, &mut memory)?;
        let host = Host { memory: &mut memory, seed: request.seed.unwrap_or(0) };
        let mut session = Session { file: self, request, symbols, host, arguments, lacks_values: false };
        let mut usage = Vec::new();
        for (position, kernel) in kernels.into_iter().enumerate() {
            session.pass_arguments(kernel)?;
            for (mut variable, typed) in variables.drain(..).zip(request.variables) {
                session.host.set(&session.symbols, &mut variable).map_err(|error| error.at(about("--var", typed)))?;
            }
            request.saves.iter().try_for_each(|(name, _)| {
                session.host.memory.data(name).map(drop).map_err(|error| error.at("--save"))
            })?;
            let blocks = match (request.is_fast, request.saves) {
                (false, _) => Blocks::All,
                (true, [_, ..]) => Blocks::AllBecause("--save wants their results"),
                _ if position < whole_launches => Blocks::AllBecause("a later kernel may depend on their results"),
                _ => Blocks::Distinct,
            };
            if let Err(ValuesLacking) = session.launch(kernel, blocks, writer, progress)? {
                return Ok(ControlFlow::Continue(position));
            }
            usage.push(session.host.memory.take_usage());
        }
        request.saves.iter().try_for_each(|(name, path)| host::save(path, session.host.memory.data(name)?))?;
        Ok(ControlFlow::Break(usage))
    }
}
