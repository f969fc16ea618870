//! Barriers that live in shared memory (`mbarrier`), and the bulk copies that signal them.

use super::{FREE, INTEGER, Lowering, each, unknown, unsupported};
use crate::{
    Result,
    source::ptx::{
        code::{Action, Signal, special},
        memory::window,
        rows::Slot,
        types::Type,
    },
    trace::{Class, Space},
};

impl Lowering<'_, '_> {
    fn signal(&mut self, signal: Signal, reads: [Slot; 3], writes: &[Slot]) {
        self.note("At an mbarrier, a warp waits for its own copies. Its waits for other warps there are not timed.");
        self.push(Action::Signal(signal), &[(Class::Shuffle, 1)], &reads, writes);
    }

    fn barrier_address(&mut self, position: usize, space: Option<Space>) -> Result<Slot> {
        let (address, start) = (self.whole_address(position, space)?, window(Space::Shared));
        Ok(if space.is_some() {
            address
        } else {
            self.temporary(FREE, &[address], each(move |a, _, _| a.wrapping_sub(start)))
        })
    }

    fn negated(&mut self, value: Slot) -> Slot {
        self.temporary(FREE, &[value], each(|a, _, _| a.wrapping_neg()))
    }

    pub(super) fn shared_barrier(&mut self) -> Result<()> {
        self.ignore_ordering();
        self.ignore(&["b64", "noComplete"]);
        let (space, operation, zero) = (self.take_space(), self.take_if(Some).ok_or_else(unknown)?, special::ZERO);
        let has_result = matches!(operation, "arrive" | "arrive_drop" | "test_wait" | "try_wait");
        let (address, next) = (self.barrier_address(has_result.into(), space)?, usize::from(has_result) + 1);
        let value = if self.operand_count() > next { self.source(next, Type::B32)? } else { self.constant(1) };
        let (targets, arrive) = (
            if has_result { self.targets()? } else { Vec::new() },
            Signal::Arrive { drops: operation == "arrive_drop" },
        );
        match operation {
            "init" => self.signal(Signal::Initialise, [address, value, zero], &[]),
            "inval" => _ = self.push(Action::Order, INTEGER, &[], &[]),
            "expect_tx" => self.signal(arrive, [address, zero, value], &[]),
            "complete_tx" => {
                let done = self.negated(value);
                self.signal(arrive, [address, zero, done], &[]);
            }
            "arrive" | "arrive_drop" if self.take("expect_tx") => {
                let one = self.constant(1);
                self.signal(arrive, [address, one, value], &targets);
            }
            "arrive" | "arrive_drop" => self.signal(arrive, [address, value, zero], &targets),
            "test_wait" | "try_wait" => {
                // The state that an arrival returns is its phase's parity.
                self.ignore(&["parity"]);
                self.signal(Signal::Test, [address, value, zero], &targets);
            }
            _ => return Err(unknown()),
        }
        Ok(())
    }

    /// Copies are done when they start, so only an arrival that was counted beforehand is left to make.
    pub(super) fn arrive_after_copies(&mut self) -> Result<()> {
        self.ignore(&["mbarrier", "arrive", "b64"]);
        let (space, arrivals) = (self.take_space(), self.take("noinc").into());
        let reads = [self.barrier_address(0, space)?, self.constant(arrivals), special::ZERO];
        self.signal(Signal::Arrive { drops: false }, reads, &[]);
        Ok(())
    }

    pub(super) fn bulk_copy(&mut self) -> Result<()> {
        if self.modifiers.contains(&"tensor") {
            return Err(unsupported("a tensor map, which only a driver can make,"));
        }
        self.ignore(&["L2::cache_hint", "bulk_group"]);
        let to_shared = match [self.take_space(), self.take_space()] {
            [Some(Space::Shared), Some(Space::Global)] if self.take("mbarrier::complete_tx::bytes") => true,
            [Some(Space::Global), Some(Space::Shared)] => false,
            _ => return Err(unknown()),
        };
        let shared = Some(Space::Shared);
        let reads = [self.whole_address(0, shared)?, self.whole_address(1, shared)?, self.source(2, Type::B32)?];
        self.push(Action::BulkCopy { to_shared }, FREE, &reads, &[]);
        if to_shared {
            let reads = [self.barrier_address(3, shared)?, special::ZERO, self.negated(reads[2])];
            self.signal(Signal::Arrive { drops: false }, reads, &[]);
        }
        Ok(())
    }
}
