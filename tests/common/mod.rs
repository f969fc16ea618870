//! Small kernels, written as what each warp does.
#![allow(dead_code, reason = "each test and benchmark uses its own part")]

use warpsim::{
    Config, Simulation, Trace,
    report::KernelReport,
    trace::{Class, Instruction, Launch, Operand, Operation, Space, Step, TraceWriter},
};

#[derive(Default)]
pub(crate) struct Warp {
    pub records: Vec<(Vec<Step>, Instruction, u32, Operand)>,
    steps: Vec<Step>,
    unawaited: u64,
}

impl Warp {
    pub(crate) fn record(&mut self, instruction: Instruction, mask: u32, operand: Operand) -> &mut Self {
        if instruction.returns_value() && instruction.space != Space::Shared {
            self.unawaited = self.unawaited << 1 | 1;
        }
        self.records.push((std::mem::take(&mut self.steps), instruction, mask, operand));
        self
    }

    pub(crate) fn strided(&mut self, instruction: Instruction, base: u64, stride: i64) -> &mut Self {
        self.record(instruction, u32::MAX, Operand::Strided { base, stride })
    }

    pub(crate) fn lanes(&mut self, instruction: Instruction, address: impl Fn(u64) -> u64) -> &mut Self {
        self.record(instruction, u32::MAX, Operand::Lanes(std::array::from_fn(|lane| address(lane as u64))))
    }

    pub(crate) fn load(&mut self, base: u64, stride: i64) -> &mut Self {
        self.strided(global(Operation::Load), base, stride)
    }

    pub(crate) fn gather(&mut self, address: impl Fn(u64) -> u64) -> &mut Self {
        self.lanes(global(Operation::Load), address)
    }

    pub(crate) fn store(&mut self, base: u64, stride: i64) -> &mut Self {
        self.strided(global(Operation::Store), base, stride)
    }

    pub(crate) fn control(&mut self, operation: Operation) -> &mut Self {
        self.record(Instruction::control(operation), u32::MAX, Operand::None)
    }

    pub(crate) fn sync(&mut self) -> &mut Self {
        self.control(Operation::Barrier { id: Some(0), threads: None, waits: true })
    }

    pub(crate) fn step(&mut self, fill: impl FnOnce(&mut Step)) -> &mut Self {
        fill(self.steps.push_mut(Step::default()));
        self
    }

    /// Independent instructions.
    pub(crate) fn compute(&mut self, class: Class, count: u32) -> &mut Self {
        self.step(|step| step.add(class, count, 0))
    }

    pub(crate) fn await_loads(&mut self) -> &mut Self {
        let unawaited = std::mem::take(&mut self.unawaited);
        self.step(|step| step.awaits_memory = unawaited)
    }

    /// Ends a chain of calls.
    pub(crate) fn done(&mut self) {}
}

/// Four bytes a lane.
pub(crate) fn global(operation: Operation) -> Instruction {
    Instruction::access(operation, Space::Global, 4)
}

/// `body` is given each warp with its number in the grid.
pub(crate) fn add_kernel(writer: &mut TraceWriter, launch: Launch, body: impl Fn(&mut Warp, u64)) {
    let (blocks, warps) = (launch.blocks(), launch.warps());
    let mut kernel = writer.kernel(launch).unwrap();
    for block in 0..blocks {
        kernel.begin_block(block).unwrap();
        for index in 0..warps {
            let mut warp = Warp::default();
            body(&mut warp, block * warps as u64 + index as u64);
            warp.control(Operation::Exit);
            for (steps, instruction, mask, operand) in warp.records {
                let instruction = kernel.instruction(instruction);
                let site = kernel.site(instruction, &steps).unwrap();
                kernel.record(index, site, mask, &operand).unwrap();
            }
        }
    }
    kernel.finish().unwrap();
}

pub(crate) fn launch(name: &str, blocks: u32, threads: u32) -> Launch {
    let mut launch = Launch::new(name, [blocks, 1, 1], [threads, 1, 1]);
    (launch.registers, launch.shared_bytes) = (Some(16), Some(0));
    launch
}

pub(crate) fn kernel(blocks: u32, threads: u32, body: impl Fn(&mut Warp, u64)) -> Trace {
    let mut writer = TraceWriter::temporary().unwrap();
    add_kernel(&mut writer, launch("test", blocks, threads), body);
    writer.finish().unwrap()
}

pub(crate) fn h100(settings: &[&str]) -> Config {
    Config::preset("h100").unwrap().with(settings).unwrap()
}

/// The first kernel's results on a changed H100.
pub(crate) fn run(trace: &Trace, settings: &[&str]) -> KernelReport {
    Simulation::new(trace, &h100(settings)).threads(1).run().unwrap().kernels.remove(0)
}

/// A number that looks random.
pub(crate) fn scatter(a: u64, b: u64, c: u64) -> u64 {
    [a, b, c, 0].iter().fold(1, |state: u64, part| (state ^ part).wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(29))
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
