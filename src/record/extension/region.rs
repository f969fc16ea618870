//! A box of blocks that do what its first block does. It shrinks whenever an operation would tell them apart.

use std::ops::RangeInclusive;

use hashbrown::HashMap;

use crate::{
    base::{bits::ones, signals},
    trace::{AXES, LANES, Slope, Steps, growth},
};

/// The slope of a value that is the same in every block.
pub(crate) const FLAT: Slope = [0; AXES];

/// An operation is tried in about so many blocks at most, so that a region is done, and can be interrupted, soon.
const MOST_TRIALS: u64 = 1 << 20;

type Values = [u64; LANES];

/// What is known of an operation, which decides in how many blocks it has to be tried.
#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    /// Linear in its operands, until they wrap around.
    Sum,
    /// The same, unless both of its first two operands have a slope.
    Product,
    /// The same, unless its second operand has one.
    ShiftLeft,
    /// A quotient or a remainder of its first operand, which is exact from zero up to this.
    Division(u64),
    /// A remainder, if its second operand is a mask of low bits.
    And,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Trials {
    /// For what holds between any two blocks in which it holds.
    Corners,
    EveryBlock,
}

/// An operation's lanes and operands.
type Inputs = (u32, Vec<(Values, Slope)>);

#[derive(Default)]
pub(crate) struct Region {
    pub first_block: u64,
    lengths: Steps,
    /// The stride of the second axis. The first must stay that long for the second to be of use.
    run: u64,
    trials: u64,
    /// For each access, by the source's own number.
    accesses: HashMap<usize, Slope>,
    /// For each operation that was tried in every block, its latest inputs and their outcome. Loops repeat many.
    tried: HashMap<usize, (Inputs, Slope)>,
}

impl Region {
    pub(super) fn new(first_block: u64, lengths: Steps) -> Self {
        Self { first_block, lengths, run: lengths[0], trials: 0, accesses: HashMap::new(), tried: HashMap::new() }
    }

    /// Blocks along each axis.
    pub(crate) fn lengths(&self) -> Steps {
        self.lengths
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.lengths.iter().product()
    }

    /// How often an operation was tried in another block.
    pub(super) fn trials(&self) -> u64 {
        self.trials
    }

    /// Those of the block's index in x, y and z.
    pub(crate) fn index_slopes(&self) -> [Slope; 3] {
        [[1, self.run as i64, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    }

    /// Leaves out the axes along which there is only one block.
    #[inline]
    pub(crate) fn trim(&self, slope: Slope) -> Slope {
        std::array::from_fn(|axis| if self.lengths[axis] > 1 { slope[axis] } else { 0 })
    }

    /// That of an access's addresses.
    pub(crate) fn slope_of(&self, access: usize) -> Slope {
        self.trim(self.accesses.get(&access).copied().unwrap_or(FLAT))
    }

    /// The most that a value with `slope` grows anywhere in the region.
    pub(crate) fn most_growth(&self, slope: Slope) -> i64 {
        growth(&slope.map(|slope| slope.max(0)), &self.lengths.map(|length| length - 1))
    }

    fn shorten(&mut self, axis: usize, length: u64) {
        self.lengths[axis] = self.lengths[axis].min(length);
        if self.lengths[0] < self.run {
            self.lengths[1] = 1;
        }
    }

    /// Keeps only the first block.
    pub(crate) fn collapse(&mut self) {
        self.lengths = [1; AXES];
    }

    /// Keeps the blocks in which a value with `slope` is what it is in the first.
    #[inline]
    pub(crate) fn keep_flat(&mut self, slope: Slope) {
        (0..AXES).filter(|&axis| slope[axis] != 0).for_each(|axis| self.shorten(axis, 1));
    }

    /// Keeps the blocks in which the two slopes come to the same.
    pub(crate) fn keep_parallel(&mut self, slope: Slope, other: Slope) {
        self.keep_flat(std::array::from_fn(|axis| slope[axis] ^ other[axis]));
    }

    /// An access must have one slope, however often it runs.
    pub(crate) fn add_access(&mut self, access: usize, slope: Slope) {
        let first = *self.accesses.entry(access).or_insert(slope);
        self.keep_parallel(first, slope);
    }

    /// Keeps the blocks in which values that are from `least` to `most` in the first block lie in `range`.
    pub(crate) fn keep_within(&mut self, [least, most]: [i128; 2], slope: Slope, range: RangeInclusive<i128>) {
        let mut room = [least - range.start(), range.end() - most];
        if room[0].min(room[1]) < 0 {
            return self.keep_flat(slope);
        }
        for axis in (0..AXES).filter(|&axis| slope[axis] != 0) {
            let (room, step) = (&mut room[usize::from(slope[axis] > 0)], i128::from(slope[axis].unsigned_abs()));
            if step * i128::from(self.lengths[axis] - 1) > *room {
                self.shorten(axis, (*room / step) as u64 + 1);
            }
            *room -= step * i128::from(self.lengths[axis] - 1);
        }
    }

    /// Keeps the blocks in which each lane's first value is below, equal to or above its second as in the first block.
    pub(crate) fn keep_order(&mut self, mask: u32, values: impl Fn(usize) -> [i128; 2], slopes: [Slope; 2]) {
        const FAR: i128 = 1 << 120;
        let slope: [_; AXES] = std::array::from_fn(|axis| slopes[0][axis].checked_sub(slopes[1][axis]));
        self.keep_flat(slope.map(|slope| slope.is_none().into()));
        let slope = self.trim(slope.map(Option::unwrap_or_default));
        if slope == FLAT {
            return;
        }
        // The differences that are nearest to zero, from below and from above.
        let (mut below, mut above) = (-FAR, FAR);
        for difference in ones(mask).map(values).map(|[first, second]| first - second) {
            match difference {
                ..0 => below = below.max(difference),
                0 => return self.keep_flat(slope),
                _ => above = above.min(difference),
            }
        }
        self.keep_within([below; 2], slope, -2 * FAR..=-1);
        self.keep_within([above; 2], slope, 1..=2 * FAR);
    }

    /// Keeps the blocks in which the result of `function` has one slope in all lanes of `mask`, and returns that.
    /// `operation` tells it from other functions. It gives `None` where it fails.
    pub(crate) fn follow<const N: usize>(
        &mut self,
        (operation, arithmetic): (usize, Arithmetic),
        mask: u32,
        operands: [(&Values, Slope); N],
        mut function: impl FnMut(&[Values; N]) -> Option<Values>,
    ) -> Slope {
        let operands = operands.map(|(values, slope)| (values, self.trim(slope)));
        let moves = |position: usize| operands.get(position).is_some_and(|(_, slope)| *slope != FLAT);
        let trials = match arithmetic {
            _ if !(0..N).any(moves) => return FLAT,
            Arithmetic::Sum => Trials::Corners,
            Arithmetic::Product if !(moves(0) && moves(1)) => Trials::Corners,
            Arithmetic::ShiftLeft if !moves(1) => Trials::Corners,
            Arithmetic::And if !moves(1) && ones(mask).all(|lane| is_low_mask(operands[1].0[lane])) => Trials::Corners,
            Arithmetic::Division(most) if !moves(1) && bounds(mask, |lane| operands[0].0[lane])[1] <= most.into() => {
                self.keep_within(bounds(mask, |lane| operands[0].0[lane]), operands[0].1, 0..=most.into());
                Trials::Corners
            }
            _ => Trials::EveryBlock,
        };
        let inputs =
            (trials == Trials::EveryBlock).then(|| (mask, operands.map(|(own, slope)| (*own, slope)).to_vec()));
        if let Some((_, slope)) = self.tried.get(&operation).filter(|(known, _)| Some(known) == inputs.as_ref()) {
            return *slope;
        }
        let axes = std::array::from_fn(|axis| operands.iter().any(|(_, slope)| slope[axis] != 0));
        let slope = self.fit(axes, trials, mask, |steps| {
            function(&operands.map(|(values, slope)| {
                let growth = growth(&slope, steps);
                values.map(|value| value.wrapping_add_signed(growth))
            }))
        });
        self.tried.extend(inputs.map(|inputs| (operation, (inputs, slope))));
        slope
    }

    /// `result_at` changes only along `axes`.
    fn fit(
        &mut self,
        axes: [bool; AXES],
        trials: Trials,
        mask: u32,
        mut result_at: impl FnMut(&Steps) -> Option<Values>,
    ) -> Slope {
        let (mut slope, lane) = (FLAT, mask.trailing_zeros() as usize % LANES);
        let Some(first) = result_at(&[0; AXES]).filter(|_| trials == Trials::Corners || !signals::interrupted()) else {
            self.collapse();
            return FLAT;
        };
        let last_trial = self.trials + MOST_TRIALS;
        // Each axis in turn grows the box that has been checked, one face after another.
        let mut face = [1; AXES];
        for axis in (0..AXES).filter(|&axis| axes[axis]) {
            let at = |step: u64| std::array::from_fn(|own| if own == axis { step } else { 0 });
            let next = result_at(&at(1));
            slope[axis] = next.map_or(0, |next| next[lane].wrapping_sub(first[lane]) as i64);
            let is_on_slope = |result: Option<Values>, steps: &Steps| {
                let growth = growth(&slope, steps);
                result.is_some_and(|result| {
                    let differs = |lane: usize| u32::from(result[lane] != first[lane].wrapping_add_signed(growth));
                    (0..LANES).fold(0, |all, lane| all | differs(lane) << lane) & mask == 0
                })
            };
            // Corners settle the blocks between them only if every lane starts out on the slope.
            self.shorten(axis, if is_on_slope(next, &at(1)) { u64::MAX } else { 1 });
            self.trials += 1;
            let mut holds_at = |step: u64| {
                places(face, trials).all(|mut steps| {
                    (steps[axis], self.trials) = (step, self.trials + 1);
                    self.trials <= last_trial && is_on_slope(result_at(&steps), &steps)
                })
            };
            let length = self.lengths[axis];
            let length = match trials {
                Trials::EveryBlock => (1..length).find(|&step| !holds_at(step)).unwrap_or(length),
                Trials::Corners => first_failure(length, holds_at),
            };
            self.shorten(axis, length);
            face[axis] = self.lengths[axis];
        }
        self.trim(slope)
    }
}

fn is_low_mask(bits: u64) -> bool {
    bits & bits.wrapping_add(1) == 0
}

/// The least and the greatest value among the lanes of `mask`.
#[inline]
pub(crate) fn bounds(mask: u32, value: impl Fn(usize) -> u64) -> [i128; 2] {
    ones(mask).map(value).fold([u64::MAX, 0], |[least, most], own| [least.min(own), most.max(own)]).map(i128::from)
}

/// The blocks to try in a box of these `lengths`.
fn places(lengths: Steps, trials: Trials) -> impl Iterator<Item = Steps> {
    let next = move |place: &Steps| {
        let axis = (0..AXES).find(|&axis| place[axis] + 1 < lengths[axis])?;
        let step = if trials == Trials::Corners { lengths[axis] - 1 } else { place[axis] + 1 };
        Some(std::array::from_fn(|own| if own == axis { step } else { place[own] * u64::from(own > axis) }))
    };
    std::iter::successors(Some([0; AXES]), next)
}

/// The first step below `length` at which something fails that holds at 0 and never holds again, or else `length`.
fn first_failure(length: u64, mut holds_at: impl FnMut(u64) -> bool) -> u64 {
    if length == 1 || holds_at(length - 1) {
        return length;
    }
    let (mut holds, mut fails) = (0, length - 1);
    while holds + 1 < fails {
        let middle = holds.midpoint(fails);
        *if holds_at(middle) { &mut holds } else { &mut fails } = middle;
    }
    fails
}
