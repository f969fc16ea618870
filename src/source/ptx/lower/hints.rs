//! What an access says about caches and about its order among others, and the fences that this takes.

use super::{FREE, IDLE, Lowering, each, unknown};
use crate::{
    Result,
    source::ptx::{code::Action, float::single, options::CacheOption, policy, rows::Slot, types::Type},
    trace::{Caching, Class, Hints, Operation, Priority},
};

const PRIORITIES: [&str; 4] = ["L2::evict_unchanged", "L2::evict_first", "L2::evict_last", "L2::evict_normal"];

/// The memory model's words on an instruction.
#[derive(Clone, Copy)]
pub(super) struct Ordering<'a> {
    semantics: Option<&'a str>,
    /// Whether its scope is more than the block.
    pub is_wide: bool,
}

impl Ordering<'_> {
    pub(super) fn is_strong(self) -> bool {
        self.semantics.is_some()
    }

    pub(super) fn acquires(self) -> bool {
        matches!(self.semantics, Some("acquire" | "acq_rel" | "sc"))
    }

    pub(super) fn releases(self) -> bool {
        matches!(self.semantics, Some("release" | "acq_rel" | "sc"))
    }

    /// Where a strong access has to look.
    pub(super) fn caching(self) -> Caching {
        if self.is_wide { Caching::L2Only } else { Caching::AllLevels }
    }
}

fn caching(word: &str) -> Option<Caching> {
    Some(match word {
        "ca" | "wb" => Caching::AllLevels,
        "cg" | "cv" | "wt" => Caching::L2Only,
        "cs" | "L1::evict_first" => Caching::EvictFirst,
        "L1::evict_last" => Caching::EvictLast,
        "lu" => Caching::LastUse,
        "L1::no_allocate" => Caching::NoAllocate,
        "L1::evict_normal" | "L1::evict_unchanged" => Caching::Default,
        _ => return None,
    })
}

impl<'a> Lowering<'a, '_> {
    /// `usual_scope` holds where the instruction names none.
    pub(super) fn take_ordering(&mut self, usual_scope: &str) -> Ordering<'a> {
        self.ignore(&["weak", "mmio"]);
        let semantics = self.take_any(&["volatile", "relaxed", "acquire", "release", "acq_rel", "sc"]);
        let scope = self.take_any(&["cta", "cluster", "gl", "gpu", "sys"]).unwrap_or(usual_scope);
        Ordering { semantics, is_wide: scope != "cta" }
    }

    /// Only a fence for other SMs has to wait for the warp's writes to reach L2.
    pub(super) fn push_fence(&mut self, is_wide: bool) {
        match is_wide {
            true => self.push(Action::Mark(Operation::Fence), FREE, &[], &[]),
            false => self.push(Action::BlockFence, IDLE, &[], &[]),
        };
    }

    /// Goes before the access.
    pub(super) fn release(&mut self, ordering: Ordering) {
        if ordering.releases() {
            self.push_fence(ordering.is_wide);
        }
    }

    /// Goes after the access, and waits for its `results`.
    pub(super) fn acquire(&mut self, ordering: Ordering, results: &[Slot]) {
        match (ordering.acquires(), ordering.is_wide) {
            (true, true) => _ = self.push(Action::Mark(Operation::Invalidate), FREE, results, &[]),
            (true, false) => _ = self.push(Action::Order, FREE, &[], &[]),
            (false, _) => {}
        }
    }

    pub(super) fn fence(&mut self) {
        let ordering = self.take_ordering("gpu");
        let has = |start: &str| self.modifiers.iter().any(|word| word.starts_with(start));
        let is_local = has("sync_restrict") || has("mbarrier_init") || has("shared::cta") || has("global");
        let is_wide = (ordering.is_wide || has("tensormap")) && !is_local;
        let acquires = is_wide && ordering.semantics != Some("release") && !has("async") && !has("tensormap");
        self.modifiers.clear();
        if !acquires || ordering.semantics != Some("acquire") {
            self.push_fence(is_wide && ordering.semantics != Some("acquire"));
        }
        if acquires {
            self.push(Action::Mark(Operation::Invalidate), FREE, &[], &[]);
        }
    }

    /// Gives a load or store the cache operator that ptxas's options ask for.
    pub(super) fn apply_cache_options(&mut self, name: &str) {
        let option = match name {
            "ld" | "ldu" => &self.setting.options.loads,
            "st" => &self.setting.options.stores,
            _ => &None,
        };
        let Some(CacheOption { operator, is_forced }) = *option else { return };
        if is_forced {
            self.modifiers.retain(|word| word.starts_with("L1::") || caching(word).is_none());
        }
        if !self.modifiers.iter().any(|word| caching(word).is_some()) {
            self.modifiers.push(operator);
        }
    }

    pub(super) fn take_hints(&mut self, ordering: Ordering) -> Hints {
        let mut hints = Hints { read_only: self.take("nc"), ..Hints::default() };
        while let Some(caching) = self.take_if(caching) {
            hints.caching = caching;
        }
        hints.caching = match hints.caching {
            _ if ordering.is_strong() && ordering.is_wide => Caching::L2Only,
            Caching::Default if ordering.is_strong() => Caching::AllLevels,
            // The read-only path has no levels to choose from.
            Caching::AllLevels | Caching::L2Only if hints.read_only => Caching::Default,
            own => own,
        };
        hints.l2_prefetch_bytes =
            self.take_if(|word| word.strip_prefix("L2::")?.strip_suffix('B')?.parse().ok()).unwrap_or(0);
        let priority = self.take_priority().filter(|&position| position > 0);
        hints.l2_policy =
            priority.map(|position| policy::for_all([Priority::First, Priority::Last, Priority::Normal][position - 1]));
        hints
    }

    fn take_priority(&mut self) -> Option<usize> {
        self.take_if(|word| PRIORITIES.iter().position(|own| *own == word))
    }

    /// The last operand, if that is a cache policy.
    pub(super) fn take_policy(&mut self) -> Result<Option<Slot>> {
        let has_policy = self.take("L2::cache_hint");
        has_policy.then(|| self.source(self.operand_count().saturating_sub(1), Type::B64)).transpose()
    }

    pub(super) fn create_policy(&mut self) -> Result<()> {
        let cost = &[(Class::Uniform, 3)];
        self.ignore(&["b64", "global", "fractional"]);
        if self.take("cvt") && self.take("L2") {
            // CUDA's access properties have these bits already.
            return self.apply(FREE, 1, Type::B64, super::same());
        }
        let priorities = policy::priorities(self.take_priority().ok_or_else(unknown)?, self.take_priority() == Some(1));
        if self.take("range") {
            let sources = [self.whole_address(1, None)?, self.source(2, Type::B32)?, self.source(3, Type::B32)?];
            let range = move |start, chosen, all| policy::range(priorities, start, chosen as u32, all as u32);
            return self.result(cost, &sources, each(range));
        }
        let fraction =
            if self.operand_count() > 1 { self.source(1, Type::F32)? } else { self.constant(1f32.to_bits().into()) };
        self.result(cost, &[fraction], each(move |fraction, _, _| policy::fractional(priorities, single(fraction))))
    }
}
