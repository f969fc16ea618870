//! Time, and resources that know when they are next free.

/// SM cycles since the trace began.
pub(crate) type Cycle = u64;

/// A time that is not known yet, or an event that is not coming.
pub(crate) const NEVER: Cycle = u64::MAX;

/// Leaves room to pack a time into a word with other fields.
pub(crate) const TIME_BITS: u32 = 44;

const FRACTION_BITS: u32 = 10;

/// A duration that need not be whole cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(u64);

impl Span {
    pub(crate) const CYCLE: Self = Self(1 << FRACTION_BITS);

    pub(crate) fn cycles(cycles: f64) -> Self {
        Self((cycles * f64::from(1 << FRACTION_BITS)).round() as u64)
    }

    pub(crate) fn times(self, count: u32) -> Self {
        Self(self.0 * u64::from(count))
    }
}

impl std::ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

/// A port, bus or unit that serves one user at a time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Port {
    free: u64,
}

impl Port {
    /// Takes the port for `span`, and returns the cycle in which that turn starts.
    /// Calls must come in order of `at`: a turn booked in the future would block earlier users.
    #[inline]
    pub(crate) fn reserve(&mut self, at: Cycle, span: Span) -> Cycle {
        let start = self.free.max(at << FRACTION_BITS);
        self.free = start + span.0;
        start >> FRACTION_BITS
    }

    pub(crate) fn free(self) -> Cycle {
        self.free >> FRACTION_BITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_add_up_and_idle_time_is_not_saved() {
        let mut port = Port::default();
        let starts = [10, 10, 10, 10, 50, 50].map(|at| port.reserve(at, Span::cycles(1.5)));
        assert_eq!(starts, [10, 11, 13, 14, 50, 51]);
    }
}
