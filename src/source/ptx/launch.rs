//! One launch: its registers, parameters and shared memory, its run, and then the launches that it has made.

use super::{
    Check, Kernels,
    assembler::Assembled,
    code::{Action, Program, Service},
    lower::{Setting, lower},
    machine::{self, ArrayUse, Fatal, Run, Steering},
    memory::{self, Memory, Role, SHARED_START},
    services::{Child, Services},
    symbols::{Reach, Symbol, Symbols},
    syntax::Function,
    types::Type,
};
use crate::{
    Error, Result,
    base::{
        Progress,
        text::{bytes, count, counted},
    },
    record::extension::Plan,
    stats::ArrayUsage,
    trace::{LANES, Launch, Stored, TraceWriter, USUAL_REGISTERS},
};

/// The most that any GPU gives a block.
const MAX_SHARED_BYTES: u64 = 227 << 10;
pub(super) const MAX_THREADS: u64 = 1024;
const MAX_DESCENDANTS: usize = 1 << 20;
const GRID_BARRIER_BYTES: u64 = 64;
const CHILD_NOTE: &str =
    "A kernel launched it. It is simulated after that kernel, and after the others that it launched.";

/// What lasts from one launch to the next.
#[derive(Default)]
pub(super) struct Device {
    pub memory: Memory,
    pub services: Services,
    /// For each launch in the trace.
    pub usage: Vec<Vec<ArrayUsage>>,
    /// Whether some blocks have not run, so that memory lacks their results.
    lacks_values: bool,
    grid_barrier: Option<u64>,
}

/// How a kernel is launched. `None` is what the kernel requires, or else the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Configuration {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    pub registers: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    pub is_cooperative: bool,
}

/// Whether a launch has to run blocks that only repeat another.
#[derive(Clone, Copy)]
pub(super) enum Blocks {
    All,
    /// All in spite of `--fast`, for this reason.
    AllBecause(&'static str),
    Distinct,
}

/// A parameter's name and value.
pub(super) type Parameter = (String, Vec<u8>);

pub(super) struct Launcher<'a, 'b> {
    pub file: &'a Kernels,
    pub symbols: &'b mut Symbols<'a>,
    pub device: &'b mut Device,
    pub writer: &'b mut TraceWriter,
    /// For one block.
    pub max_instructions: u64,
    pub threads: usize,
    /// Refuses a launch before it runs.
    pub check: Option<Check<'b>>,
    pub progress: Progress<'b>,
}

pub(super) struct Launched {
    pub stored: Stored,
    /// For each array. Those of its descendants are left out.
    pub uses: Vec<ArrayUse>,
    /// Whether what it did follows from its parameters and from memory, and changed only memory.
    pub is_pure: bool,
    pub fatal: Option<Fatal>,
}

fn sides(sides: [u32; 3]) -> String {
    sides.map(|side| side.to_string()).join(",").trim_end_matches(",1").to_owned()
}

impl Kernels {
    pub(super) fn refuse(&self, kernel: &Function, message: &str) -> Error {
        let name = Launch::new(&kernel.name, [1; 3], [1; 3]).plain_name();
        Error::input(format!("{}: `{name}` {message}", self.module.path))
    }

    /// The launch as a trace has it, but for its shared memory.
    pub(super) fn describe(&self, kernel: &Function, configuration: &Configuration) -> Result<Launch> {
        let Self { module, target, notes, .. } = self;
        let block = configuration.block.or(kernel.required_block).unwrap_or([LANES as u32, 1, 1]);
        let cluster = configuration.cluster.or(kernel.cluster).unwrap_or([1; 3]);
        let mut launch = Launch { cluster, ..Launch::new(&kernel.name, configuration.grid.unwrap_or(cluster), block) };
        let most = kernel.most_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        let refusal = if let Some(required) = kernel.required_block.filter(|&required| required != block) {
            format!("was compiled for --block {}; give that, or leave it out", sides(required))
        } else if launch.threads() > most {
            format!("can have {} in a block; give a smaller --block", counted(most, "thread"))
        } else if launch.grid.into_iter().zip(cluster).any(|(grid, side)| !grid.is_multiple_of(side)) {
            format!("has clusters of {} blocks; give a --grid that is a multiple of that", sides(cluster))
        } else {
            String::new()
        };
        if !refusal.is_empty() {
            return Err(self.refuse(kernel, &refusal));
        }
        launch.check()?;
        (launch.architecture, launch.notes) = (module.architecture(), notes.clone());
        if configuration.registers.is_some() {
            return Ok(Launch { registers: configuration.registers, ..launch });
        }
        let counted = match &*self.assemble(&kernel.name)? {
            Err(why) => {
                launch.notes.push(format!(
                    "A thread is taken to have {USUAL_REGISTERS} registers, for {why}; --registers sets them."
                ));
                USUAL_REGISTERS
            }
            &Ok(Assembled { registers, spilled_bytes: bytes @ 1.., code: None }) => {
                launch.notes.push(format!(
                    "ptxas spills {bytes} B of registers a thread. That traffic is not modelled on this GPU."
                ));
                registers
            }
            Ok(assembled) => assembled.registers,
        };
        launch.registers = Some(counted);
        // An older GPU's own compiler would have had to make do with what that GPU has.
        let fitting = target.registers_for(launch.threads());
        if counted > fitting && module.architecture() > Some(target.architecture) {
            launch.registers = Some(fitting);
            launch.notes.push(format!(
                "With {counted} registers a thread, a block would not fit this GPU. It is given {fitting}."
            ));
        }
        Ok(launch)
    }
}

impl Device {
    fn allocate_zeros(&mut self, name: &str, bytes: u64) -> Result<u64> {
        let array = self.memory.allocate(name.into(), Type::B8, vec![bytes], memory::zeros(bytes)?)?;
        (array.role, array.is_typed) = (Role::Allocation, false);
        Ok(array.address)
    }

    fn grid_barrier(&mut self) -> Result<u64> {
        let address = self.grid_barrier.map_or_else(|| self.allocate_zeros("grid barrier", GRID_BARRIER_BYTES), Ok)?;
        Ok(*self.grid_barrier.insert(address))
    }

    fn provide_heap(&mut self, program: &Program) -> Result<()> {
        let takes_from_heap =
            |service| matches!(service, Service::Malloc | Service::CudaMalloc | Service::ParameterBuffer);
        let needs_heap =
            program.ops.iter().any(|op| matches!(op.action, Action::Service(own, _) if takes_from_heap(own)));
        if needs_heap && !self.services.heap.is_placed {
            let address = self.allocate_zeros("heap", self.services.heap.bytes)?;
            self.services.heap.place(address);
        }
        Ok(())
    }
}

impl<'a> Launcher<'a, '_> {
    /// `launch` is what `describe` gave. Returns `None` if the launch depends on values, and an earlier one has left out
    /// blocks that make them.
    pub(super) fn launch(
        &mut self,
        kernel: &'a Function,
        (launch, configuration): (Launch, &Configuration),
        parameters: &[Parameter],
        blocks: Blocks,
    ) -> Result<Option<Launched>> {
        let (stream, is_stream_non_blocking) = (launch.stream, launch.is_stream_non_blocking);
        let Some(mut launched) = self.run(kernel, (launch, configuration), parameters, blocks)? else {
            return Ok(None);
        };
        let mut waiting = Vec::new();
        for _ in 0..MAX_DESCENDANTS {
            waiting.extend(std::mem::take(&mut self.device.services.children).into_iter().flatten().rev());
            match waiting.pop() {
                None => return Ok(Some(launched)),
                Some(Child::Copy { to, from, bytes }) => {
                    let memory = &mut self.device.memory;
                    let data = memory.bytes_from(from).and_then(|own| own.get(..bytes as usize)).map(<[u8]>::to_vec);
                    let copied = data.and_then(|data| memory.store(to, &data));
                    launched.fatal = launched.fatal.max(copied.is_none().then_some(Fatal::IllegalAddress));
                }
                Some(Child::Launch(child)) => {
                    let Some(kernel) = self.file.module.function_at(child.kernel) else { continue };
                    let configuration = &Configuration {
                        grid: Some(child.grid),
                        block: Some(child.block),
                        dynamic_shared_bytes: Some(child.shared_bytes),
                        ..Configuration::default()
                    };
                    // On a GPU too, a launch of no blocks is an error that only the parent hears of.
                    let Ok(mut launch) = self.file.describe(kernel, configuration) else { continue };
                    (launch.stream, launch.is_stream_non_blocking) = (stream, is_stream_non_blocking);
                    launch.notes.push(CHILD_NOTE.into());
                    let parameters = unpack(kernel, &child.parameters, &[]);
                    let own = self.run(kernel, (launch, configuration), &parameters, Blocks::All)?;
                    launched.fatal = launched.fatal.max(own.and_then(|own| own.fatal));
                }
            }
        }
        Err(self.file.refuse(kernel, "leads to over a million launches by kernels; check that they come to an end"))
    }

    /// Parameters and shared variables last only as long as their launch.
    fn run(
        &mut self,
        kernel: &'a Function,
        launch: (Launch, &Configuration),
        parameters: &[Parameter],
        blocks: Blocks,
    ) -> Result<Option<Launched>> {
        let memory = &mut self.device.memory;
        let (constant_bytes, variables) = (memory.constant.len(), memory.variables.len());
        for (parameter, (name, value)) in kernel.parameters.iter().zip(parameters) {
            let placed = memory.add_constant(name.clone(), parameter.alignment, value);
            self.symbols.define(parameter, Symbol::placed(memory, placed));
        }
        let launched = self.run_placed(kernel, launch, blocks);
        self.device.memory.constant.truncate(constant_bytes);
        self.device.memory.variables.truncate(variables);
        launched
    }

    /// Tells the trace of the arrays that the launch may use.
    fn announce_arrays(&mut self, reach: &Reach) {
        let named =
            Vec::from_iter(reach.variables.iter().filter_map(|variable| Some(self.symbols.of(variable)?.address)));
        for array in self.device.memory.arrays.iter_mut().filter(|array| !array.is_announced) {
            if array.role != Role::Freed && (array.role != Role::Variable || named.contains(&array.address)) {
                self.writer.allocation(&array.name, array.address, array.bytes.len() as u64);
                array.is_announced = true;
            }
        }
    }

    /// The address of the grid's barrier, if the launch is to have one.
    fn grid_barrier(&mut self, reach: &Reach, launch: &Launch, is_cooperative: bool) -> Result<u64> {
        if !is_cooperative || !reach.any_instruction(|own| own.names().contains(&"%envreg1")) {
            return Ok(0);
        }
        let resident = self.file.target.resident_blocks(launch) as u64;
        if resident < launch.blocks() {
            let message =
                format!("needs all its blocks at once, and the GPU holds {}; give a smaller --grid", count(resident));
            return Err(self.file.refuse(reach.functions[0], &message));
        }
        self.device.grid_barrier()
    }

    fn run_placed(
        &mut self,
        kernel: &'a Function,
        (mut launch, configuration): (Launch, &Configuration),
        blocks: Blocks,
    ) -> Result<Option<Launched>> {
        let Kernels { module, target, options, .. } = self.file;
        let reach = self.symbols.reach(kernel);
        let dynamic = configuration.dynamic_shared_bytes;
        let (static_end, dynamic_start) =
            self.symbols.place_shared(&reach, dynamic.map_or(MAX_SHARED_BYTES, u64::from), &mut self.device.memory);
        let stated_end = dynamic_start.unwrap_or(static_end) + u64::from(dynamic.unwrap_or(0));
        if stated_end - SHARED_START > MAX_SHARED_BYTES {
            let size = bytes(stated_end - SHARED_START);
            return Err(self
                .file
                .refuse(kernel, &format!("would have {size} of shared memory, and no GPU has over 227 KiB")));
        }
        launch.shared_bytes = Some((stated_end - SHARED_START) as u32);
        self.check.map_or(Ok(()), |check| check(&launch)).map_err(|error| error.at(launch.plain_name()))?;
        let grid_barrier = self.grid_barrier(&reach, &launch, configuration.is_cooperative)?;
        let assembled = configuration.registers.is_none().then(|| self.file.assemble(&kernel.name)).transpose()?;
        let assembled = assembled.as_deref().and_then(|assembled| assembled.as_ref().ok());
        let setting = Setting {
            symbols: self.symbols,
            memory: &self.device.memory,
            launch: &launch,
            is_clustered: configuration.cluster.or(kernel.cluster).is_some(),
            grid_barrier,
            target: *target,
            options,
            code: assembled.and_then(|own| own.code.as_ref()),
            spills: assembled.is_some_and(|own| own.spilled_bytes > 0),
            static_shared_bytes: (dynamic_start.unwrap_or(static_end) - SHARED_START, dynamic_start.is_some()),
            dynamic_shared_bytes: dynamic,
        };
        let program = &lower(&reach, &setting)?;
        let (steering, hindrance) = match blocks {
            Blocks::All => (None, None),
            Blocks::AllBecause(reason) => (None, Some(reason.to_owned())),
            Blocks::Distinct => match Steering::of(program) {
                Ok(steering) => (Some(steering), None),
                Err(_) if self.device.lacks_values => return Ok(None),
                Err((reason, position)) => {
                    let (file, line) = module.source(position);
                    (None, Some(format!("{reason} {file}:{line}")))
                }
            },
        };
        let is_large = Plan::is_worthwhile(&launch);
        launch
            .notes
            .extend(hindrance.filter(|_| is_large).map(|why| format!("--fast had to run every block, because {why}.")));

        self.device.provide_heap(program)?;
        self.announce_arrays(&reach);
        // Dynamic shared memory of no stated size is as large as its use.
        let open_start = dynamic_start.filter(|_| dynamic.is_none());
        let run = Run {
            program,
            launch: &launch,
            module,
            shared_end: if open_start.is_some() { SHARED_START + MAX_SHARED_BYTES } else { stated_end },
            resident_blocks: target.resident_blocks(&launch),
            max_instructions: self.max_instructions,
            steering: steering.as_ref().filter(|_| is_large),
            threads: self.threads,
        };
        let Device { memory, services, usage, lacks_values, .. } = &mut *self.device;
        let machine::Ended { mut writer, shared_reached, ran_all, uses, fatal } =
            machine::execute(run, memory, services, self.writer.kernel(launch.clone())?, self.progress)?;
        if let Some(used) = open_start.map(|start| shared_reached.saturating_sub(start)).filter(|&used| used > 0) {
            writer.set_shared_bytes((shared_reached - SHARED_START) as u32);
            writer.note(&format!(
                "Dynamic shared memory is taken to be the {} B that were used; --shared-bytes sets it.",
                count(used)
            ));
        }
        // The barrier's phase would tell this launch from its next repeat.
        _ = memory.store(grid_barrier, &[0; GRID_BARRIER_BYTES as usize]);
        *lacks_values |= !ran_all;
        usage.push(uses.iter().zip(&memory.arrays).filter_map(|(own, array)| own.usage(array)).collect());
        let is_pure =
            !program.ops.iter().any(|op| matches!(op.action, Action::Service(own, _) if own != Service::FailAssertion));
        Ok(Some(Launched { stored: writer.store()?, uses, is_pure, fatal }))
    }
}

/// A kernel's parameters, from a buffer that has room for all of them. Those without `names` are numbered.
pub(super) fn unpack(kernel: &Function, buffer: &[u8], names: &[String]) -> Vec<Parameter> {
    let parameter = |(position, offset): (usize, u64)| {
        let name = names.get(position).cloned().unwrap_or_else(|| format!("arg{position}"));
        (name, buffer[offset as usize..][..kernel.parameters[position].bytes as usize].to_vec())
    };
    kernel.parameter_offsets().0.into_iter().enumerate().map(parameter).collect()
}
