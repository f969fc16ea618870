//! One traced launch, from its start until its last thread has exited.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

use hashbrown::HashMap;

use super::{
    arrays::Allocations,
    code::{Code, Role, Statement, cubin::Facts},
    event::{Kind, RingEvent},
    sorter::Sorter,
};
use crate::{
    Error, Result,
    base::text::excerpt,
    cuda,
    record::tensor_map,
    trace::{Launch, StreamOrder},
};

/// Every instruction starts at a multiple of this.
const PC_UNIT: u64 = 8;

/// A kernel in a module.
pub(super) struct Function {
    name: String,
    pub facts: Facts,
    nvdisasm: PathBuf,
    cubin: PathBuf,
    code: OnceLock<Result<Code>>,
}

impl Function {
    pub(super) fn new(name: String, facts: Facts, nvdisasm: PathBuf, cubin: PathBuf) -> Self {
        Self { name, facts, nvdisasm, cubin, code: OnceLock::new() }
    }

    /// The first call takes about a second.
    pub(super) fn code(&self) -> Result<&Code> {
        let failed = |why: &str| {
            let nvdisasm = self.nvdisasm.display();
            let why = excerpt(why.trim(), 200);
            Error::input(format!("{nvdisasm} cannot read its code ({why}); use one as new as the program's CUDA"))
        };
        let disassemble = || {
            let options = ["-c", "-gi", "-hex", "-fun", &self.facts.symbol.to_string()];
            // In a group of its own, it outlives a Ctrl-C that is meant for the program.
            let run = || cuda::output(Command::new(&self.nvdisasm).args(options).arg(&self.cubin).process_group(0));
            // One that comes as it starts, before it has left our group, still ends it.
            let (listing, _) = run().or_else(|_| run()).map_err(|why| failed(&why))?;
            Code::parse(&listing, &self.name).ok_or_else(|| failed("it listed no code"))
        };
        self.code.get_or_init(disassemble).as_ref().map_err(Error::clone)
    }
}

/// What is known of a launch besides its warps' events.
#[derive(Default)]
pub(super) struct Observed {
    pub constants: Vec<u8>,
    pub dynamic_shared_bytes: u32,
    /// The generic address of `constants`.
    constants_address: u64,
    /// The generic address of shared memory.
    pub shared_window: u64,
    /// Those in global memory, by address, as they were when the kernel had ended.
    pub tensor_maps: HashMap<u64, tensor_map::Words>,
    has_event: Vec<bool>,
}

impl Observed {
    pub(super) fn has_event_at(&self, pc: u64) -> bool {
        self.has_event.get((pc / PC_UNIT) as usize) == Some(&true)
    }

    /// Whether no lane passes a statement without an event.
    #[inline]
    pub(super) fn always_reports(&self, statement: &Statement) -> bool {
        let may_report = || !matches!(statement.role, Role::Plain | Role::Branch { .. } | Role::Indirect { .. });
        !statement.is_guarded()
            && (matches!(statement.role, Role::Reported) || may_report() && self.has_event_at(statement.pc))
    }

    /// The tensor map at a generic address, if that is among the arguments.
    pub(super) fn argument_map(&self, address: u64) -> Option<tensor_map::Words> {
        let bytes = self.constants.get(usize::try_from(address.wrapping_sub(self.constants_address)).ok()?..)?;
        Some(bytemuck::pod_read_unaligned(bytes.get(..size_of::<tensor_map::Words>())?))
    }
}

/// What the host did since the traced launch before.
#[derive(Default)]
pub(super) struct Prelude {
    /// The address and size of each copy or fill.
    pub copies: Vec<[u64; 2]>,
    pub orders: Vec<StreamOrder>,
}

pub(super) struct Recording {
    pub launch: Launch,
    pub function: Arc<Function>,
    /// The process and the device.
    pub origin: (usize, u64),
    pub prelude: Prelude,
    pub allocations: Arc<Allocations>,
    pub observed: Observed,
    pub events: Sorter,
    running_threads: u128,
}

impl Recording {
    pub(super) fn new(launch: Launch, function: Arc<Function>, entry: u64) -> Self {
        Self {
            running_threads: u128::from(launch.blocks()) * u128::from(launch.threads()),
            observed: Observed {
                has_event: vec![false; function.facts.code_bytes / PC_UNIT as usize],
                ..Observed::default()
            },
            launch,
            function,
            origin: (0, 0),
            prelude: Prelude::default(),
            allocations: Arc::default(),
            events: Sorter::new(entry),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.running_threads == 0
    }

    #[inline]
    pub(super) fn add(&mut self, event: RingEvent) -> Result<()> {
        let observed = &mut self.observed;
        match event.kind() {
            Kind::Entry => {
                observed.dynamic_shared_bytes = event.word(0) as u32;
                observed.constants_address = event.word(1).wrapping_sub(self.function.facts.arguments.start as u64);
                observed.shared_window = event.word(2);
            }
            Kind::Constants if event.pc() == observed.constants.len() as u64 => {
                observed.constants.extend(event.payload().iter().flat_map(|&word| (word as u32).to_le_bytes()));
            }
            Kind::Constants => {}
            kind => {
                if kind == Kind::Exit {
                    self.running_threads = self.running_threads.saturating_sub(event.mask().count_ones().into());
                }
                if let Some(has_event) =
                    observed.has_event.get_mut((event.pc().wrapping_sub(self.events.entry()) / PC_UNIT) as usize)
                {
                    *has_event = true;
                }
                self.events.add(event)?;
            }
        }
        Ok(())
    }

    pub(super) fn arguments(&self) -> &[u8] {
        self.observed.constants.get(self.function.facts.arguments.clone()).unwrap_or_default()
    }
}
