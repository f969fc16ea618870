//! One launch: its arguments, registers and shared memory, and then its run.

use super::{
    Kernels, Request, USUAL_MAX_INSTRUCTIONS, about,
    assembler::Assembled,
    host::{Argument, Host, signature},
    lower::{Setting, lower},
    machine::{self, Run, Steering},
    memory::SHARED_START,
    symbols::{Symbol, Symbols},
    syntax::Function,
};
use crate::{
    Error, Result,
    base::{
        Progress,
        text::{bytes, count, counted},
    },
    record::extension::Plan,
    trace::{LANES, Launch, TraceWriter, USUAL_REGISTERS},
};

/// The most that any GPU gives a block.
const MAX_SHARED_BYTES: u64 = 227 << 10;
const MAX_THREADS: u64 = 1024;
const MAX_PARAMETER_BYTES: u64 = 32 << 10;

/// The launches of one command, which share their memory.
pub(super) struct Session<'a> {
    pub file: &'a Kernels,
    pub request: &'a Request<'a>,
    pub symbols: Symbols<'a>,
    pub host: Host<'a>,
    pub arguments: Vec<Argument>,
    /// Whether some blocks have not run, so that memory lacks their results.
    pub lacks_values: bool,
}

/// Whether a launch has to run blocks that only repeat another.
#[derive(Clone, Copy)]
pub(super) enum Blocks {
    All,
    /// All in spite of `--fast`, for this reason.
    AllBecause(&'static str),
    Distinct,
}

/// A launch depends on values, and an earlier one has left out blocks that make them.
pub(super) struct ValuesLacking;

fn sides(sides: [u32; 3]) -> String {
    sides.map(|side| side.to_string()).join(",").trim_end_matches(",1").to_owned()
}

impl<'a> Session<'a> {
    fn refuse(&self, kernel: &Function, message: String) -> Error {
        Error::input(format!(
            "{}: `{}` {message}",
            self.file.module.path,
            Launch::new(&kernel.name, [1; 3], [1; 3]).plain_name()
        ))
    }

    /// Puts them in the constant bank.
    pub(super) fn pass_arguments(&mut self, kernel: &'a Function) -> Result<()> {
        let declared = signature::parameters(kernel, self.file.cuda.as_deref());
        let given = self.arguments.len();
        let needed =
            kernel.parameters.iter().rposition(|own| !signature::is_optional(kernel, own)).map_or(0, |last| last + 1);
        if kernel.parameters.iter().map(|own| own.bytes).sum::<u64>() > MAX_PARAMETER_BYTES {
            return Err(self.refuse(kernel, "has over 32 KiB of parameters, which no GPU takes".into()));
        } else if given < needed || given > declared.len() {
            let shown = if given < needed { needed } else { declared.len() };
            let list = if shown == 0 {
                String::new()
            } else {
                format!(": {}", signature::describe(kernel, &declared[..shown]))
            };
            return Err(self.refuse(
                kernel,
                format!("takes {}, and got {given}; give one --arg for each{list}", counted(shown as u64, "argument")),
            ));
        }
        for (position, (parameter, declared)) in kernel.parameters.iter().zip(declared).enumerate() {
            let of = signature::parameter_type(kernel, parameter);
            let name = declared.name.clone();
            let value = self
                .arguments
                .get_mut(position)
                .map(|argument| self.host.argument(parameter, &declared, of, argument))
                .transpose();
            let value = value.map_err(|error| {
                error.at(format!("{} for `{name}`", about("--arg", &self.request.arguments[position])))
            })?;
            let bytes = value.map_or_else(|| vec![0; parameter.bytes as usize], |data| data.bytes);
            let placed = self.host.memory.add_constant(name, parameter.alignment, &bytes);
            self.symbols.define(parameter, Symbol::placed(self.host.memory, placed));
        }
        Ok(())
    }

    fn describe(&self, kernel: &Function) -> Result<(Launch, Assembled)> {
        let &Request { grid, block, .. } = self.request;
        let Kernels { module, target, notes, .. } = self.file;
        let block = block.or(kernel.required_block).unwrap_or([LANES as u32, 1, 1]);
        let cluster = kernel.cluster.unwrap_or([1; 3]);
        let mut launch = Launch { cluster, ..Launch::new(&kernel.name, grid.unwrap_or(cluster), block) };
        let most = kernel.most_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        if let Some(required) = kernel.required_block.filter(|&required| required != block) {
            return Err(self
                .refuse(kernel, format!("was compiled for --block {}; give that, or leave it out", sides(required))));
        } else if launch.threads() > most {
            return Err(
                self.refuse(kernel, format!("can have {} in a block; give a smaller --block", counted(most, "thread")))
            );
        } else if launch.grid.into_iter().zip(cluster).any(|(grid, side)| !grid.is_multiple_of(side)) {
            let message =
                format!("has clusters of {} blocks; give a --grid that is a multiple of that", sides(cluster));
            return Err(self.refuse(kernel, message));
        }
        launch.check()?;
        (launch.architecture, launch.notes) = (module.architecture(), notes.clone());
        let with = |registers| Assembled { registers, ..Assembled::default() };
        let given = self.request.registers.map(|registers| Ok(Ok(with(registers))));
        let assembled = given.unwrap_or_else(|| self.file.assemble(&kernel.name))?.unwrap_or_else(|why| {
            launch.notes.push(format!(
                "A thread is taken to have {USUAL_REGISTERS} registers, for {why}; --registers sets them."
            ));
            with(USUAL_REGISTERS)
        });
        launch.registers = Some(assembled.registers);
        if let Assembled { spilled_bytes: bytes @ 1.., code: None, .. } = assembled {
            launch.notes.push(format!(
                "ptxas spills {bytes} B of registers a thread. That traffic is not modelled on this GPU."
            ));
        }
        // An older GPU's own compiler would have had to make do with what that GPU has.
        let counted = launch.registers.filter(|_| self.request.registers.is_none());
        let fitting = target.registers_for(launch.threads());
        if let Some(counted) =
            counted.filter(|&counted| counted > fitting && module.architecture() > Some(target.architecture))
        {
            launch.registers = Some(fitting);
            launch.notes.push(format!(
                "With {counted} registers a thread, a block would not fit this GPU. It is given {fitting}."
            ));
        }
        Ok((launch, assembled))
    }

    pub(super) fn launch(
        &mut self,
        kernel: &'a Function,
        blocks: Blocks,
        writer: &mut TraceWriter,
        progress: Progress,
    ) -> Result<std::result::Result<(), ValuesLacking>> {
        let (mut launch, assembled) = self.describe(kernel)?;
        let reach = self.symbols.reach(kernel);
        let dynamic = self.request.dynamic_shared_bytes;
        let memory = &mut *self.host.memory;
        let (static_end, dynamic_start) =
            self.symbols.place_shared(&reach, dynamic.map_or(MAX_SHARED_BYTES, u64::from), memory);
        let stated_end = dynamic_start.unwrap_or(static_end) + u64::from(dynamic.unwrap_or(0));
        if stated_end - SHARED_START > MAX_SHARED_BYTES {
            return Err(self.refuse(
                kernel,
                format!(
                    "would have {} of shared memory, and no GPU has over 227 KiB",
                    bytes(stated_end - SHARED_START)
                ),
            ));
        }
        launch.shared_bytes = Some((stated_end - SHARED_START) as u32);
        self.request.check.map_or(Ok(()), |check| check(&launch)).map_err(|error| error.at(launch.plain_name()))?;
        let setting = Setting {
            symbols: &self.symbols,
            memory,
            launch: &launch,
            is_clustered: kernel.cluster.is_some(),
            target: self.file.target,
            options: &self.file.options,
            code: assembled.code.as_ref(),
            spills: assembled.spilled_bytes > 0,
            static_shared_bytes: (dynamic_start.unwrap_or(static_end) - SHARED_START, dynamic_start.is_some()),
            dynamic_shared_bytes: dynamic,
        };
        let program = lower(&reach, &setting)?;
        let module = &self.file.module;
        let (steering, hindrance) = match blocks {
            Blocks::All => (None, None),
            Blocks::AllBecause(reason) => (None, Some(reason.to_owned())),
            Blocks::Distinct => match Steering::of(&program) {
                Ok(steering) => (Some(steering), None),
                Err(_) if self.lacks_values => return Ok(Err(ValuesLacking)),
                Err(position) => {
                    let (file, line) = module.source(position);
                    (None, Some(format!("an address or a branch depends on a value from {file}:{line}")))
                }
            },
        };
        let is_large = Plan::is_worthwhile(&launch);
        let steering = steering.as_ref().filter(|_| is_large);
        launch
            .notes
            .extend(hindrance.filter(|_| is_large).map(|why| format!("--fast had to run every block, because {why}.")));

        let named: Vec<_> =
            reach.variables.iter().filter_map(|variable| Some(self.symbols.of(variable)?.address)).collect();
        for array in memory.arrays.iter().filter(|array| array.is_argument || named.contains(&array.address)) {
            writer.allocation(&array.name, array.address, array.bytes.len() as u64);
        }
        // Dynamic shared memory of no stated size is as large as its use.
        let open_start = dynamic_start.filter(|_| dynamic.is_none());
        let shared_end = if open_start.is_some() { SHARED_START + MAX_SHARED_BYTES } else { stated_end };
        let max_instructions = self.request.max_instructions.unwrap_or(USUAL_MAX_INSTRUCTIONS);
        let resident_blocks = self.file.target.resident_blocks(&launch);
        let run =
            Run { launch: &launch, module, memory, shared_end, resident_blocks, max_instructions, steering, progress };
        let machine::Ended { mut writer, shared_reached, notes, ran_all } =
            machine::execute(&program, run, writer.kernel(launch.clone())?)?;
        if let Some(used) = open_start.map(|start| shared_reached.saturating_sub(start)).filter(|&used| used > 0) {
            writer.set_shared_bytes((shared_reached - SHARED_START) as u32);
            writer.note(&format!(
                "Dynamic shared memory is taken to be the {} B that were used; --shared-bytes sets it.",
                count(used)
            ));
        }
        program.notes.iter().chain(&notes).for_each(|note| writer.note(note));
        self.lacks_values |= !ran_all;
        writer.finish().map(Ok)
    }
}
