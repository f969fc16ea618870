//! Shared memory's banks: how many passes an access takes.

use std::collections::BTreeSet;

use crate::{
    base::bits::ones,
    config::{BankRule, SharedConfig},
    model::{coalescer::first_of_equals, types::WORD_BYTES},
    trace::{Caching, Instruction, LANES, Lanes, Operation, Update},
};

const MAX_BANKS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Wavefronts {
    pub taken: u32,
    /// What the same lanes would take without conflicts.
    pub ideal: u32,
    /// The part of `taken` that is owed to atomics on one address.
    pub repeats: u32,
}

impl Wavefronts {
    pub(crate) fn of(instruction: &Instruction, lanes: &Lanes, base: u64, config: &SharedConfig) -> Self {
        let access = Access { instruction, addresses: lanes.layout.addresses(base), mask: lanes.mask };
        let banks = config.banks as usize;
        let mut total = match config.rule {
            BankRule::Groups | BankRule::HalfWarpDoubles => access.by_groups(banks, config.rule),
            BankRule::WideBanks => access.by_rows(banks, config.bank_mode.0),
            BankRule::OneBroadcast => access.by_broadcasts(banks),
        };
        // An atomic serves the lanes of a bank one by one, even those with one address.
        if matches!(instruction.operation, Operation::Atomic | Operation::Reduction)
            && instruction.update != Update::CountLanes
        {
            let element_bytes = u32::from(instruction.width).max(WORD_BYTES);
            let columns = (config.banks * WORD_BYTES / element_bytes).max(1) as usize;
            let column = |lane: usize| (access.addresses[lane] / u64::from(element_bytes)) as usize & (columns - 1);
            total.repeats = access
                .groups(columns)
                .map(|group| fullest(ones(group).map(column)))
                .sum::<u32>()
                .saturating_sub(total.taken);
            total.taken += total.repeats;
        }
        total
    }

    /// An asynchronous copy that goes through L1 takes at least a pass for each of its source `lines`.
    pub(super) fn of_copy(
        instruction: &Instruction,
        lines: &[u64; LANES],
        lanes: &Lanes,
        base: u64,
        config: &SharedConfig,
    ) -> Self {
        let banks = Self::of(instruction, lanes, base, config);
        let least = if instruction.hints.caching == Caching::L2Only {
            0
        } else {
            first_of_equals(lines, lanes.mask).count_ones()
        };
        Self { taken: banks.taken.max(least), ideal: banks.ideal.max(least), ..banks }
    }
}

/// How often the most frequent of `banks` occurs.
#[inline]
fn fullest(banks: impl Iterator<Item = usize>) -> u32 {
    let mut counts = [0u16; MAX_BANKS];
    banks.for_each(|bank| counts[bank % MAX_BANKS] += 1);
    counts.into_iter().max().unwrap_or(0).into()
}

struct Access<'a> {
    instruction: &'a Instruction,
    addresses: [u64; LANES],
    mask: u32,
}

impl Access<'_> {
    /// The masks of those runs of `lanes` that have an active lane.
    fn groups(&self, lanes: usize) -> impl Iterator<Item = u32> {
        let lanes = lanes.min(LANES);
        (0..LANES)
            .step_by(lanes)
            .map(move |first| self.mask & (u32::MAX >> (LANES - lanes)) << first)
            .filter(|&group| group != 0)
    }

    fn words(&self) -> u32 {
        u32::from(self.instruction.width).div_ceil(WORD_BYTES)
    }

    /// Lanes are served in groups that fill the banks once. A group takes a pass for each word in its fullest bank.
    fn by_groups(&self, banks: usize, rule: BankRule) -> Wavefronts {
        let elements = self.addresses.map(|address| address >> (self.words() * WORD_BYTES).ilog2());
        let columns = (banks / self.words() as usize).max(1);
        let mask = self.mask;
        let paired = |partner: usize| {
            ones(mask).all(|lane| mask >> (lane ^ partner) & 1 == 0 || elements[lane] == elements[lane ^ partner])
        };
        // Lanes that share an address in pairs leave room in a load's pass for twice as many.
        let may_double = rule == BankRule::Groups && columns < LANES && self.instruction.operation == Operation::Load;
        let extra = u32::from(rule == BankRule::HalfWarpDoubles && self.words() > 2);
        let mut total = Wavefronts::default();
        for group in self.groups(columns << u8::from(may_double && (paired(1) || paired(2)))) {
            let column = |lane: usize| elements[lane % LANES] as usize & (columns - 1);
            let is_spread =
                ones(group).fold(0u64, |used, lane| used | 1 << column(lane)).count_ones() == group.count_ones();
            total.taken +=
                extra + if is_spread { 1 } else { fullest(ones(first_of_equals(&elements, group)).map(column)) };
            total.ideal += 1;
        }
        total
    }

    /// Banks are 8 B wide, and a pass takes one row of each.
    fn by_rows(&self, banks: usize, mode_bytes: u64) -> Wavefronts {
        let row_bytes = 2 * u64::from(WORD_BYTES) * banks as u64;
        let words = |lane: usize| {
            (0..self.words()).map(move |word| self.addresses[lane].wrapping_add((word * WORD_BYTES).into()))
        };
        let places: BTreeSet<_> = ones(self.mask)
            .flat_map(words)
            .map(|address| ((address / mode_bytes) as usize % banks, address / row_bytes))
            .collect();
        let taken = fullest(places.into_iter().map(|(bank, _)| bank));
        Wavefronts {
            taken,
            ideal: (self.mask.count_ones() * self.words()).div_ceil(2 * banks as u32).min(taken),
            repeats: 0,
        }
    }

    /// A pass broadcasts one word, and serves one lane from each other bank. Wide accesses go a word at a time.
    fn by_broadcasts(&self, banks: usize) -> Wavefronts {
        let words = self.addresses.map(|address| address / u64::from(WORD_BYTES));
        let bank = |lane: usize| words[lane] as usize % banks;
        let mut total = Wavefronts::default();
        for group in self.groups(banks) {
            let loads = matches!(self.instruction.operation, Operation::Load | Operation::MatrixLoad);
            // Of the stores to one address, only one happens.
            let mut left = if loads { group } else { first_of_equals(&self.addresses, group) };
            while let Some(leader) = ones(left).next() {
                let mut busy = 0u64;
                for lane in ones(left) {
                    left &= !(u32::from(busy >> bank(lane) & 1 == 0 || loads && words[lane] == words[leader]) << lane);
                    busy |= 1 << bank(lane);
                }
                total.taken += self.words();
            }
            total.ideal += self.words();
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
        let wavefronts = Wavefronts::of(
            &Instruction::access(operation, Space::Shared, width),
            &lanes,
            base,
            &crate::Config::preset("h100").unwrap().hardware.shared,
        );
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
