//! The barriers that live in shared memory.

use super::{Machine, paths::Warp, races::Effect, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    base::bits::{mix, ones},
    source::ptx::{
        code::Signal,
        memory::{self, rank_in_address},
        rows::Row,
    },
    trace::{LANES, Mbarrier, Operand, Operation, Space},
};

/// How often a warp lets the others run before its try fails. A kernel may need that answer to get on.
const PATIENCE: u32 = 64;
/// What each of those counts for, so that a wait without end reaches the block's limit soon.
const TRY_INSTRUCTIONS: u64 = 32;
const NEVER_ENDS: &str =
    "It waits at an mbarrier whose phase does not end; check its count of arrivals and the bytes that it expects";

/// An `mbarrier`, as its 64 bits hold it.
struct Phase {
    parity: u64,
    expected: u64,
    pending: u64,
    /// Bytes that copies have yet to bring. They may come before they are announced.
    bytes: i64,
}

impl Phase {
    const COUNT: u64 = (1 << 20) - 1;

    fn unpack(bits: u64) -> Self {
        Self {
            parity: bits & 1,
            expected: bits >> 1 & Self::COUNT,
            pending: bits >> 21 & Self::COUNT,
            bytes: bits as i64 >> 41,
        }
    }

    fn pack(&self) -> u64 {
        self.parity
            | (self.expected & Self::COUNT) << 1
            | (self.pending & Self::COUNT) << 21
            | (self.bytes as u64) << 41
    }

    /// Returns the instruction's result. Copies are done when they start, so no arrival has to wait for them.
    fn apply(&mut self, operation: Mbarrier) -> u64 {
        let state = self.parity | self.pending << 1;
        let (arrivals, bytes, drops) = match operation {
            Mbarrier::Wait { odd } => return self.parity ^ u64::from(odd),
            Mbarrier::Init { arrivals, .. } => {
                *self = Self { parity: 0, expected: arrivals.into(), pending: arrivals.into(), bytes: 0 };
                return 0;
            }
            Mbarrier::Arrive { arrivals, bytes, drops } => (u64::from(arrivals), bytes, drops),
            Mbarrier::ArriveAfterCopies { arrivals, bytes } => (u64::from(arrivals), bytes, false),
        };
        self.expected = self.expected.saturating_sub(if drops { arrivals } else { 0 });
        (self.pending, self.bytes) = (self.pending.saturating_sub(arrivals), self.bytes + i64::from(bytes));
        if self.pending == 0 && self.bytes == 0 {
            (self.parity, self.pending) = (self.parity ^ 1, self.expected);
        }
        state
    }
}

impl Machine<'_, '_, '_> {
    /// Returns each lane's result, and the lanes that have a barrier at their address, which is one in the cluster.
    pub(super) fn change_barriers(
        &mut self,
        (warp, at): (usize, u32),
        mask: u32,
        addresses: &Row,
        operation: impl Fn(usize) -> Mbarrier,
    ) -> (Row, u32) {
        let width = Mbarrier::BYTES.into();
        let mut results = Row::default();
        let reach = &Reach::plain((warp, at), Space::Cluster, width, Effect::Signal);
        let outside = self.visit(reach, mask, addresses, |bytes, places| {
            for lane in ones(places.lanes) {
                let word = &mut bytes[places.of(lane)..][..width as usize];
                let mut phase = Phase::unpack(memory::read(word));
                results[lane] = phase.apply(operation(lane));
                memory::write(word, phase.pack());
            }
        });
        let mut previous = None;
        for lane in ones(mask & !outside).filter(|&lane| previous.replace(addresses[lane]) != Some(addresses[lane])) {
            match (operation(lane), self.program.uses_cluster) {
                (Mbarrier::Wait { .. }, _) if results[lane] == 0 => {}
                (Mbarrier::Wait { .. }, uses_cluster) => {
                    self.block.ordering.pass_mbarrier(warp, addresses[lane]);
                    uses_cluster.then(|| self.block.ordering.acquire(warp, true));
                }
                (_, uses_cluster) => {
                    self.block.ordering.arrive_at_mbarrier(warp, addresses[lane]);
                    uses_cluster.then(|| self.release_to_cluster(warp));
                }
            }
        }
        (results, mask & !outside)
    }

    /// Returns false if the warp has to try again later. Such a try leaves no trace, and nor does the loop around it.
    pub(super) fn signal(&mut self, warp: &mut Warp, at: u32, signal: Signal, mask: u32) -> Result<bool> {
        let op = &self.program.ops[at as usize];
        let [addresses, counts, sizes] = [0, 1, 2].map(|position| warp.row(op.reads[position]));
        let is_remote =
            self.program.uses_cluster && mask & addresses.lanes_where(|own| rank_in_address(own).is_some()) != 0;
        let in_cluster = Row::from_fn(|lane| self.in_cluster(addresses[lane]).0.into());
        let addresses = if is_remote { in_cluster } else { Row::from_fn(|lane| u64::from(addresses[lane] as u32)) };
        let operations: [_; LANES] = std::array::from_fn(|lane| {
            let (arrivals, bytes) = (counts[lane] as u32, sizes[lane] as i32);
            match signal {
                Signal::Initialise => Mbarrier::Init { arrivals, odd: false },
                Signal::Arrive { drops } => Mbarrier::Arrive { arrivals, bytes, drops },
                Signal::ArriveAfterCopies => Mbarrier::ArriveAfterCopies { arrivals, bytes },
                Signal::Test => Mbarrier::Wait { odd: arrivals & 1 == 1 },
            }
        });
        let (results, mut done) = self.change_barriers((warp.number, at), mask, &in_cluster, |lane| operations[lane]);
        if signal == Signal::Test {
            done &= results.lanes_where(|passed| passed == 1);
            if done != mask && warp.tries < PATIENCE {
                (warp.tries, warp.time) = (warp.tries + 1, warp.time.max(self.latest));
                warp.awaits_cluster = self.program.uses_cluster;
                self.tracer.executed += TRY_INSTRUCTIONS;
                return self.check_deadline(op, warp, mask, NEVER_ENDS).map(|()| false);
            }
            (warp.tries, warp.polled) = (0, mix(warp.polled ^ u64::from(done) ^ addresses[0] << LANES) | 1);
        }
        op.writes.iter().for_each(|&slot| warp.registers[slot as usize].assign(mask, &results));
        while let Some(operation) = ones(done).next().map(|first| operations[first]) {
            let alike = ones(done).filter(|&lane| operations[lane] == operation).map(|lane| 1 << lane).sum();
            let outcome = if is_remote {
                Outcome::InCluster(operation)
            } else {
                Outcome::Control(Operation::Mbarrier(operation))
            };
            self.tracer.record(at, outcome, alike, &Operand::Lanes(addresses.0))?;
            done &= !alike;
        }
        Ok(true)
    }
}
