//! Shared memory's banks: how many passes an access takes.

use crate::{
    bits::ones,
    trace::{Instruction, LANES, Lanes, Operation, Update},
};

pub(super) const WORD_BYTES: u32 = 4;
const MAX_BANKS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Wavefronts {
    pub taken: u32,
    /// What the same lanes would take without conflicts.
    pub ideal: u32,
}

impl Wavefronts {
    /// Lanes are served in groups that fill the banks once. A group takes a pass for each word in its fullest bank.
    pub(super) fn of(instruction: &Instruction, lanes: &Lanes, base: u64, banks: u32) -> Self {
        let element_bytes = u32::from(instruction.width).max(WORD_BYTES);
        let elements = lanes.layout.addresses(base).map(|address| address >> element_bytes.ilog2());
        let columns = (banks * WORD_BYTES / element_bytes).max(1) as usize;
        let paired = |partner: usize| {
            ones(lanes.mask)
                .all(|lane| lanes.mask >> (lane ^ partner) & 1 == 0 || elements[lane] == elements[lane ^ partner])
        };
        // Lanes that share an address in pairs leave room in a load's pass for twice as many.
        let doubled = columns < LANES && instruction.operation == Operation::Load && (paired(1) || paired(2));
        let group_lanes = (columns << u8::from(doubled)).min(LANES);
        let one_by_one = matches!(instruction.operation, Operation::Atomic | Operation::Reduction)
            && instruction.update != Update::CountLanes;
        let mut total = Self::default();
        for first in (0..LANES).step_by(group_lanes) {
            let group = lanes.mask & (u32::MAX >> (LANES - group_lanes)) << first;
            let mut passes = [0; MAX_BANKS];
            let counted = if one_by_one { group } else { super::coalescer::first_of_equals(&elements, group) };
            ones(counted).for_each(|lane| passes[elements[lane] as usize & (columns - 1)] += 1u8);
            total.taken += u32::from(passes.into_iter().max().unwrap_or(0));
            total.ideal += u32::from(group != 0);
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Space;

    fn passes(operation: Operation, width: u8, element: impl Fn(u64) -> u64) -> (u32, u32) {
        let (base, lanes) = Lanes::fit(u32::MAX, &std::array::from_fn(|lane| element(lane as u64) * u64::from(width)));
        let wavefronts = Wavefronts::of(&Instruction::access(operation, Space::Shared, width), &lanes, base, 32);
        (wavefronts.taken, wavefronts.ideal)
    }

    #[test]
    fn a_stride_conflicts_by_its_common_factor_with_the_banks() {
        let taken = [1, 2, 3, 8, 32, 33].map(|stride| passes(Operation::Load, 4, |lane| lane * stride).0);
        assert_eq!(taken, [1, 2, 1, 8, 32, 1]);
    }

    #[test]
    fn one_word_is_broadcast_but_updated_lane_by_lane() {
        assert_eq!(passes(Operation::Load, 1, |lane| lane % 4), (1, 1));
        assert_eq!(passes(Operation::Atomic, 4, |_| 7), (32, 1));
    }

    #[test]
    fn wide_loads_go_in_groups_that_double_for_pairs() {
        assert_eq!(passes(Operation::Load, 16, |lane| lane), (4, 4));
        assert_eq!(passes(Operation::Load, 16, |lane| lane / 2), (2, 2));
        assert_eq!(passes(Operation::Store, 16, |lane| lane / 2), (4, 4));
        assert_eq!(passes(Operation::MatrixLoad, 16, |lane| lane * 8), (32, 4));
    }
}
