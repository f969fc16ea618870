//! Folds code by the schedule that its compiler wrote into it.
//!
//! From Volta on, the hardware does not look at registers to find what must wait. Each instruction says how long its warp
//! stalls after it, which covers every fixed latency. A result of unknown latency is announced on one of six scoreboards,
//! and a wait for a scoreboard is a wait for everything that is on it.

use super::{LOAD_SLOTS, Name, Producer, Register, SETTLED, StepBuilder, latency_slots};
use crate::{
    base::bits::ones,
    trace::{Class, Step},
};

const SCOREBOARDS: usize = 6;
/// An access has read its registers this long after its issue (Huerta et al., arXiv 2503.20481).
const OPERAND_CYCLES: u64 = 11;

/// An instruction's control bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Schedule {
    /// Until the warp's next instruction.
    cycles: u8,
    /// A bit for each scoreboard that it waits for.
    awaits: u8,
    /// The scoreboards that are busy until it has its result, and until it has read its operands.
    result: Option<usize>,
    operands: Option<usize>,
}

impl Schedule {
    pub(crate) fn decode(high_word: u64) -> Self {
        let scoreboard = |bit: u32| Some((high_word >> bit) as usize % 8).filter(|&number| number < SCOREBOARDS);
        Self {
            cycles: (high_word >> 41) as u8 % 16,
            awaits: (high_word >> 52) as u8 % 64,
            result: scoreboard(46),
            operands: scoreboard(49),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Scoreboard {
    /// The arithmetic on it that ends last.
    arithmetic: Option<Register>,
    /// For each row, a bit for each load by its age.
    loads: [u64; 2],
    /// The slot from which its instructions have their operands, and its loads can be back.
    operands_read: u64,
    loads_back: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Scoreboards([Scoreboard; SCOREBOARDS]);

impl Scoreboards {
    pub(super) fn age_loads(&mut self, row: usize) {
        self.0.iter_mut().for_each(|scoreboard| scoreboard.loads[row] <<= 1);
    }

    /// Without what is over, and with times counted from `now`.
    pub(super) fn counted_from(self, now: u64, unawaited: [u64; 2]) -> Self {
        Self(self.0.map(|own| Scoreboard {
            arithmetic:
                own.arithmetic.filter(|last| last.ready > now).map(|last| Register { ready: last.ready - now, ..last }),
            loads: [0, 1].map(|row| own.loads[row] & unawaited[row]),
            operands_read: own.operands_read.saturating_sub(now),
            loads_back: own.loads_back.saturating_sub(now),
        }))
    }
}

impl<R: Name> StepBuilder<R> {
    /// The next instruction has this schedule.
    pub(crate) fn await_scoreboards(&mut self, schedule: Schedule) {
        for number in ones(schedule.awaits) {
            let scoreboard = std::mem::take(&mut self.scoreboards.0[number]);
            (0..2).for_each(|row| self.await_loads(row, scoreboard.loads[row]));
            self.slot = self.slot.max(scoreboard.loads_back);
            self.await_result(scoreboard.arithmetic.unwrap_or(SETTLED));
            self.stall(scoreboard.operands_read.saturating_sub(self.slot));
        }
    }

    fn stall(&mut self, cycles: u64) {
        self.open.add(Class::Idle, 0, cycles as u32 * Step::LINK);
        self.slot += cycles;
    }

    /// The same as [`Self::arithmetic`]. A branch costs more than its stall only if it is taken: see [`Self::branch`].
    pub(crate) fn scheduled_arithmetic(&mut self, class: Class, work: u32, writes: &[R], schedule: Schedule) {
        self.write(writes, SETTLED);
        if let Some(number) = schedule.result {
            // The odd members of these classes whose latency varies, such as `S2UR` and `REDUX`, leave the SM's pipes.
            let unit = if matches!(class, Class::Uniform | Class::Integer) { Class::System } else { class };
            let result =
                Register { ready: self.slot + u64::from(latency_slots(unit)), producer: Producer::Arithmetic(unit) };
            let last = &mut self.scoreboards.0[number].arithmetic;
            *last = last.filter(|last| last.ready > result.ready).or(Some(result));
        }
        self.count(class, work);
        self.follow(schedule);
    }

    /// The latest instruction takes more than one pass through its pipe, or through the register file.
    pub(crate) fn extra_passes(&mut self, is_wide_multiply: bool, register_conflicts: u8) {
        self.open.wide_multiplies += u32::from(is_wide_multiply);
        self.open.register_conflicts += u32::from(register_conflicts);
    }

    /// The record just made has this schedule. If it is a load, `from_shared` is what [`Self::loaded`] has been told.
    pub(crate) fn scheduled_record(&mut self, from_shared: Option<bool>, schedule: Schedule) {
        if let Some((row, number)) = from_shared.map(usize::from).zip(schedule.result) {
            let scoreboard = &mut self.scoreboards.0[number];
            scoreboard.loads[row] |= 1;
            scoreboard.loads_back = self.slot + LOAD_SLOTS;
        }
        self.follow(schedule);
    }

    /// What comes of the schedule once its instruction has issued.
    fn follow(&mut self, schedule: Schedule) {
        if let Some(number) = schedule.operands {
            self.scoreboards.0[number].operands_read = self.slot + OPERAND_CYCLES - 1;
        }
        self.stall(schedule.cycles.saturating_sub(1).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(cycles: u8, awaits: u8, result: Option<usize>) -> Schedule {
        Schedule { cycles, awaits, result, operands: None }
    }

    #[test]
    fn control_bits_decode() {
        let load = Schedule { cycles: 1, awaits: 0, result: Some(5), operands: Some(0) };
        assert_eq!([0x0001_6200_0c1e_1900, 0x001f_ca00_078e_0002].map(Schedule::decode), [load, schedule(5, 1, None)]);
    }

    #[test]
    fn a_wait_for_a_scoreboard_awaits_every_load_on_it() {
        let mut step_builder = StepBuilder::new();
        for (register, scoreboard) in [(4, 2), (5, 3), (6, 2)] {
            step_builder.loaded(false, &[register]);
            step_builder.scheduled_record(Some(false), schedule(1, 0, Some(scoreboard)));
        }
        step_builder.await_scoreboards(schedule(1, 1 << 2, None));
        assert_eq!(step_builder.take(|steps| steps[0].awaits_memory), 0b101);
    }

    #[test]
    fn stalls_stand_for_fixed_latencies_and_hide_others() {
        let mut step_builder = StepBuilder::new();
        step_builder.scheduled_arithmetic(Class::Special, 0, &[1], schedule(1, 0, Some(0)));
        step_builder.scheduled_arithmetic(Class::Integer, 0, &[2], schedule(13, 0, None));
        step_builder.read(&[2]);
        step_builder.await_scoreboards(schedule(1, 1, None));
        let depths =
            step_builder.take(|steps| [Class::Idle, Class::Integer, Class::Special].map(|own| steps[0].depth(own)));
        assert_eq!(depths, [12 * Step::LINK, 0, 2]);
    }
}
