//! An atomic's effect on memory, and the machine instructions that it takes.

use super::{
    Machine,
    paths::Warp,
    regions::Reach,
    tracer::{Outcome, SwapStep},
};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{
        code::{Access, Atomic, AtomicFunction, Op, Senders},
        memory,
        rows::Row,
    },
    trace::Operand,
};

/// One lane's update of the words at the start of `bytes`.
#[inline(always)]
pub(super) fn update(
    op: &Op,
    access: &Access,
    apply: &AtomicFunction,
    bytes: &mut [u8],
    registers: &mut [Row],
    lane: usize,
) {
    let size = access.element.bytes() as usize;
    let elements = usize::from(access.elements);
    let (operands, replacements) = op.reads[1..].split_at(elements);
    // The two halves of a 128-bit word are swapped together or not at all.
    let differs = |(half, &slot): (&[u8], &u32)| memory::read(half) != registers[slot as usize][lane];
    let is_refused = replacements.len() > 1 && bytes.chunks(size).zip(operands).any(differs);
    for (element, word) in bytes.chunks_exact_mut(size).take(elements).enumerate() {
        let old = memory::read(word);
        let value = |&slot: &u32| registers[slot as usize][lane];
        if !is_refused {
            memory::write(word, apply(old, value(&operands[element]), replacements.get(element).map_or(0, value)));
        }
        op.writes.get(element).into_iter().for_each(|&slot| registers[slot as usize][lane] = old);
    }
}

impl Machine<'_, '_, '_> {
    pub(super) fn record_atomic(
        &mut self,
        warp: &Warp,
        &Reach { at, space, outline, .. }: &Reach,
        (access, atomic): (&Access, &Atomic),
        mask: u32,
        addresses: &Row,
    ) -> Result<()> {
        let first = addresses[mask.trailing_zeros() as usize];
        let leader = mask & mask.wrapping_neg();
        let has_leader =
            atomic.senders == Senders::Leader || atomic.senders == Senders::LeaderOfFullWarp && mask == u32::MAX;
        let senders = if has_leader && outline.is_some_and(|outline| outline.bits == 0) { leader } else { mask };
        if !access.is_swap_loop(space) {
            if senders == mask {
                return self.record_shape(warp, at, space, first);
            }
            let outcome = Outcome::Access(space, warp.policy(&self.program.ops[at as usize], leader, first));
            return self.tracer.record(at, outcome, leader, &Operand::Strided { base: first, stride: 0 });
        }
        // In each round, one lane for each word gets its value in. A narrow atomic learns the new word from the swap.
        let words = Row::from_fn(|lane| addresses[lane] & !3);
        let mut left = senders;
        while left != 0 {
            let loads = left == senders || access.width() >= 4;
            for step in [SwapStep::Load, SwapStep::Swap, SwapStep::Check].into_iter().skip(usize::from(!loads)) {
                self.tracer.record(at, Outcome::Swap(space, step), left, &Operand::Lanes(words.0))?;
            }
            let has_rival = |&lane: &usize| ones(left & ((1 << lane) - 1)).any(|other| words[other] == words[lane]);
            left = ones(left).filter(has_rival).map(|lane| 1 << lane).sum();
        }
        Ok(())
    }
}
