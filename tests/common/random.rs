//! Random kernels that use every kind of record.

use proptest::prelude::*;
use warpsim::trace::{Caching, Class, Instruction, Operand, Operation, Space};

use crate::common::{Warp, scatter};

const ACCESSES: [(Operation, Space); 15] = {
    use {Operation::*, Space::*};
    [
        (Load, Global),
        (Load, Global),
        (Load, Global),
        (Store, Global),
        (Store, Global),
        (Atomic, Global),
        (Reduction, Global),
        (Prefetch, Global),
        (AsyncCopy, Global),
        (Load, Local),
        (Store, Local),
        (Load, Shared),
        (Atomic, Shared),
        (MatrixStore, Shared),
        (Load, Constant),
    ]
};
const CONTROLS: [Operation; 7] = [
    Operation::Barrier { id: Some(0), threads: None, waits: true },
    Operation::AsyncCommit,
    Operation::AsyncWait { pending: 0 },
    Operation::AsyncWait { pending: 1 },
    Operation::MatrixWait { pending: None },
    Operation::Fence,
    Operation::Branch { diverged: Some(true) },
];
const BULK: [Operation; 4] =
    [Operation::BulkLoad, Operation::BulkStore, Operation::BulkReduction, Operation::BulkPrefetch];
const HINTS: [Caching; 6] =
    [Caching::Default, Caching::Default, Caching::Default, Caching::L2Only, Caching::EvictFirst, Caching::NoAllocate];

/// A seed for each statement.
pub(crate) fn program() -> impl Strategy<Value = Vec<u64>> {
    prop::collection::vec(any::<u64>(), 1..30)
}

/// All warps run the same statements, on addresses of their own that often collide.
pub(crate) fn execute(program: &[u64], warp: &mut Warp, id: u64) {
    for &seed in program {
        let choice = |question: u64, choices: usize| (scatter(seed, question, 0) % choices as u64) as usize;
        let own = |question: u64| scatter(seed, question, id + 1);
        if choice(0, 2) == 0 {
            warp.step(|step| {
                (step.awaits_memory, step.awaits_shared, step.tensor_work) =
                    (seed >> 58, seed & 3, choice(1, 9) as u32);
                step.add(
                    [Class::Float, Class::Shuffle, Class::AsyncTensor, Class::Constant][choice(2, 4)],
                    choice(3, 9) as u32,
                    16,
                );
            });
        }
        let mask = [u32::MAX, u32::MAX, own(4) as u32, 0][choice(5, 4)];
        match choice(6, 10) {
            0 | 1 => warp.control(CONTROLS[choice(7, CONTROLS.len())]),
            2 => {
                let range = Operand::Range {
                    address: own(7) % 4096 * 16,
                    bytes: 16 << choice(8, 6),
                    rows: 1 + choice(9, 3) as u32,
                    pitch: -1024,
                };
                warp.record(Instruction::control(BULK[choice(10, BULK.len())]), 1, range)
            }
            _ => {
                let ((operation, space), width) = (ACCESSES[choice(7, ACCESSES.len())], 1 << choice(8, 6));
                let mut instruction = Instruction::access(operation, space, width as u8);
                (instruction.hints.caching, instruction.pc) =
                    (HINTS[choice(9, HINTS.len())], Some(16 * choice(10, 50) as u64));
                let elements = [64, 4096, 1 << 30][choice(11, 3)];
                let lanes = |salt| std::array::from_fn(|lane| scatter(own(salt), lane as u64, 0) % elements * width);
                let operand = match choice(12, 3) {
                    0 if operation == Operation::AsyncCopy => {
                        Operand::Copy { source: lanes(13), destination: lanes(14) }
                    }
                    0 => Operand::Lanes(lanes(13)),
                    _ => Operand::Strided {
                        base: own(13) % elements * width,
                        stride: [0, 1, 1, 3, -1][choice(14, 5)] * width as i64,
                    },
                };
                warp.record(instruction, mask, operand)
            }
        };
    }
}
