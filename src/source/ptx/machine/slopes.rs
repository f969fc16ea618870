//! Follows how the registers that steer change from block to block, so that one block can stand for many.

use super::{
    paths::{Warp, sources},
    steering::{Steering, steering_inputs},
};
use crate::{
    record::extension::{Arithmetic, FLAT, Region, bounds},
    source::ptx::{
        code::{Access, AccessKind, Action, Algebra, Exchange, Op, Program, special},
        memory::Memory,
        policy,
        rows::{Lanewise, Row, Slot},
        types::Integer,
    },
    trace::{LANES, Slope, Space},
};

/// Bulk copies start at multiples of this.
const BULK_ALIGNMENT: u64 = 16;

/// A register's slope, and the lanes that have it. The others have slopes that were not kept.
#[derive(Clone, Copy)]
struct Register {
    slope: Slope,
    lanes: u32,
}

/// What an operation needs to be followed.
struct Needs {
    inputs: Vec<Slot>,
    has_steering_result: bool,
}

pub(super) struct Slopes {
    pub region: Region,
    needs: Vec<Needs>,
    slots: usize,
    /// Those of one warp after another.
    registers: Vec<Register>,
    /// Where the running warp's registers start.
    first: usize,
}

impl Slopes {
    pub(super) fn new(region: Region, program: &Program, steering: &Steering, warps: usize) -> Self {
        let mut registers = vec![Register { slope: FLAT, lanes: u32::MAX }; program.slots];
        special::BLOCK.iter().zip(region.index_slopes()).for_each(|(&slot, own)| registers[slot as usize].slope = own);
        let needs = |(at, op)| Needs { inputs: steering_inputs(op), has_steering_result: steering.needs_result_of(at) };
        let needs = program.ops.iter().enumerate().map(needs).collect();
        Self { region, needs, slots: program.slots, registers: registers.repeat(warps), first: 0 }
    }

    fn read(&mut self, slot: Slot, mask: u32) -> Slope {
        let Register { slope, lanes } = self.registers[self.first + slot as usize];
        if mask & !lanes != 0 {
            self.region.collapse();
        }
        self.region.trim(slope)
    }

    fn write(&mut self, slot: Slot, mask: u32, slope: Slope) {
        let register = &mut self.registers[self.first + slot as usize];
        let others = if self.region.trim(register.slope) == self.region.trim(slope) { register.lanes } else { 0 };
        *register = Register { slope, lanes: mask | others };
    }

    fn keep_flat(&mut self, slot: Slot, mask: u32) {
        let slope = self.read(slot, mask);
        self.region.keep_flat(slope);
    }

    /// Comes before the operation at `at` runs. Of the `present` lanes, its guard lets those of `mask` take part.
    pub(super) fn follow(&mut self, warp: &Warp, (at, op): (usize, &Op), [present, mask]: [u32; 2], memory: &Memory) {
        let Needs { ref inputs, has_steering_result } = self.needs[at];
        if inputs.is_empty() && !has_steering_result || self.region.blocks() == 1 {
            return;
        }
        self.first = warp.number * self.slots;
        op.guard.iter().for_each(|guard| self.keep_flat(guard.predicate, present));
        if mask == 0 {
            return;
        }
        let has_address =
            matches!(op.action, Action::Access(_) | Action::BulkCopy(..)) && !self.needs[at].inputs.is_empty();
        for position in usize::from(has_address)..self.needs[at].inputs.len() {
            self.keep_flat(self.needs[at].inputs[position], mask);
        }
        let mut result = FLAT;
        match &op.action {
            Action::Compute(_, Algebra::Compare(of)) => self.compare(warp, op, *of, mask),
            Action::Compute(function, algebra) => result = self.compute(warp, (at, op), &**function, *algebra, mask),
            Action::Access(access) => self.access(warp, (at, op), access, mask, memory),
            Action::BulkCopy(..) => {
                let [least, most] = bounds(mask, |lane| warp.row(op.reads[0])[lane]);
                let bytes =
                    op.reads.get(1).map_or(0, |&slot| bounds(mask, |lane| (warp.row(slot)[lane] as u32).into())[1]);
                let slope = self.read(op.reads[0], mask);
                self.global(warp, (at, op), slope, BULK_ALIGNMENT, [least, most + bytes], memory);
            }
            // The lanes that it waits for may bring their values from another instruction.
            Action::Exchange(_) if has_steering_result && warp.awaits_lanes(op, mask) => self.region.collapse(),
            Action::Exchange(Exchange::Shuffle) if has_steering_result && mask == u32::MAX => {
                self.keep_flat(op.reads[2], mask);
                result = self.read(op.reads[1], mask);
            }
            Action::Exchange(_) if has_steering_result => op.reads.iter().for_each(|&slot| self.keep_flat(slot, mask)),
            _ => {}
        }
        op.writes.iter().for_each(|&slot| self.write(slot, mask, result));
    }

    fn compute(
        &mut self,
        warp: &Warp,
        (at, op): (usize, &Op),
        function: &dyn Lanewise,
        algebra: Algebra,
        mask: u32,
    ) -> Slope {
        let arithmetic = match algebra {
            // These two wrap at 64 bits, as slopes do, and so need no trial.
            Algebra::Add | Algebra::Subtract => {
                let combine = if algebra == Algebra::Add { i64::wrapping_add } else { i64::wrapping_sub };
                let [left, right] = [0, 1].map(|side| self.read(op.reads[side], mask));
                return std::array::from_fn(|axis| combine(left[axis], right[axis]));
            }
            Algebra::Move | Algebra::Variable(..) => Arithmetic::Sum,
            Algebra::Divide(of) => Arithmetic::Division(of.mask >> 1),
            Algebra::And => Arithmetic::And,
            Algebra::Select => {
                self.keep_flat(op.reads[2], mask);
                Arithmetic::Sum
            }
            Algebra::Multiply | Algebra::MultiplyAdd => Arithmetic::Product,
            Algebra::ShiftLeft => Arithmetic::ShiftLeft,
            _ => Arithmetic::Other,
        };
        let operands = sources(op).map(|slot| (&warp.row(slot).0, self.read(slot, mask)));
        self.region.follow((at, arithmetic), mask, operands, |&[a, b, c]| {
            let mut rows = [Row(a), Row(b), Row(c)];
            function.apply(&mut rows, 0, [0, 1, 2], u32::MAX);
            Some(rows[0].0)
        })
    }

    /// The outcome of a comparison is kept the same in all blocks.
    fn compare(&mut self, warp: &Warp, op: &Op, of: Integer, mask: u32) {
        let signed = Integer { sign: of.mask ^ of.mask >> 1, ..of };
        let slopes = [0, 1].map(|side| self.read(op.reads[side], mask).map(|slope| signed.extend(slope as u64) as i64));
        if slopes == [FLAT; 2] {
            return;
        }
        let rank = |side: usize, lane: usize| of.rank(warp.row(op.reads[side])[lane]);
        for (side, slope) in slopes.into_iter().enumerate() {
            self.region.keep_within(bounds(mask, |lane| rank(side, lane)), slope, 0..=of.mask.into());
        }
        self.region.keep_order(mask, |lane| [0, 1].map(|side| rank(side, lane).into()), slopes);
    }

    fn access(&mut self, warp: &Warp, (at, op): (usize, &Op), access: &Access, mut mask: u32, memory: &Memory) {
        if matches!(access.kind, AccessKind::Copy) {
            mask &= warp.row(op.reads[2]).lanes_where(|size| size as u32 != 0);
        }
        let slope = self.read(op.reads[0], mask);
        if mask == 0 {
            return;
        } else if access.space.is_some_and(|space| space != Space::Global) {
            // Only the low half of a register counts as an offset.
            return self.region.keep_flat(slope.map(|slope| (slope as i32).into()));
        }
        let [least, most] = bounds(mask, |lane| warp.row(op.reads[0])[lane].wrapping_add(access.offset));
        // A narrow atomic is traced as the word around it.
        let alignment = if access.is_swap_loop(Space::Global) { access.width().max(4) } else { access.width() };
        self.global(warp, (at, op), slope, alignment, [least, most + i128::from(access.width())], memory);
    }

    /// Keeps the blocks in which the bytes from `span[0]` up to `span[1]` stay aligned and within their array.
    fn global(
        &mut self,
        warp: &Warp,
        (at, op): (usize, &Op),
        slope: Slope,
        alignment: u64,
        span: [i128; 2],
        memory: &Memory,
    ) {
        self.region.add_access(at, slope);
        self.region.keep_flat(slope.map(|slope| slope % alignment as i64));
        let has_range_policy =
            op.policy.is_some_and(|slot| (0..LANES).any(|lane| policy::is_range(warp.row(slot)[lane])));
        match memory.array_near(span[0] as u64).map(|position| &memory.arrays[position]) {
            Some(array) if !has_range_policy => {
                let start = i128::from(array.address);
                self.region.keep_within(span, slope, start..=start + array.bytes.len() as i128);
            }
            _ => self.region.keep_flat(slope),
        }
    }
}
