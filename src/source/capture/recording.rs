//! One traced launch, from its start until its last thread has exited.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

use super::{
    arrays::Allocations,
    code::{Code, cubin::Facts},
    event::{Kind, RingEvent},
    sorter::Sorter,
};
use crate::{Error, Result, source::toolkit, text::excerpt, trace::Launch};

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
            let (nvdisasm, name, why) = (self.nvdisasm.display(), excerpt(&self.name, 60), excerpt(why.trim(), 200));
            Error::input(format!(
                "{name} is left out, since {nvdisasm} cannot read it ({why}); use one as new as the program's CUDA"
            ))
        };
        let disassemble = || {
            let options = ["-c", "-gi", "-fun", &self.facts.symbol.to_string()];
            // In a group of its own, it outlives a Ctrl-C that is meant for the program.
            let run = || toolkit::output(Command::new(&self.nvdisasm).args(options).arg(&self.cubin).process_group(0));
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
    has_event: Vec<bool>,
}

impl Observed {
    pub(super) fn has_event_at(&self, pc: u64) -> bool {
        self.has_event.get((pc / PC_UNIT) as usize) == Some(&true)
    }

    /// The arguments from a generic address on.
    pub(super) fn constants_at(&self, address: u64) -> Option<&[u8]> {
        self.constants.get(usize::try_from(address.wrapping_sub(self.constants_address)).ok()?..)
    }
}

pub(super) struct Recording {
    pub launch: Launch,
    pub function: Arc<Function>,
    pub cluster: [u32; 3],
    /// The process and the device.
    pub origin: (usize, u64),
    /// The address and size of each copy or fill since the launch before.
    pub copies: Vec<[u64; 2]>,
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
            cluster: [1; 3],
            origin: (0, 0),
            copies: Vec::new(),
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
