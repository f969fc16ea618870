//! Remembers, for each word, its latest plain write and two of the other accesses since.

use hashbrown::HashMap;

use super::{Effect, Judge, Origin, Touch};
use crate::{base::bits::ones, trace::LANES};

/// Cells are kept for lines of this size. All of a line's cells are as narrow as its narrowest access.
const LINE_BYTES: u64 = 128;
const WIDEST_CELL: u64 = 16;
/// With more than this, it starts afresh. That is 16 MiB of words, and takes 64 MiB at most.
const MOST_CELLS: usize = 4 << 20;
const MOST_ORIGINS: usize = 1 << 20;

/// One lane's access: from the top, its origin's number, two flags and the lane.
type Mark = u32;
const NUMBER_SHIFT: u32 = 7;
const STRONG: Mark = 1 << 6;
const WRITES: Mark = 1 << 5;
const LANE: Mark = WRITES - 1;

/// The latest plain write, the latest other access, and the earlier one whose thread is furthest from that one's.
#[derive(Clone, Copy, Default)]
struct Marks([Mark; 3]);

#[derive(Clone, Copy)]
struct Line {
    cell_bits: u32,
    /// Where its cells start among the values, and among the marks.
    values: u32,
    marks: Cells,
}

#[derive(Clone, Copy)]
enum Cells {
    /// Every access has covered the line with one lane after another. These are the marks of the first cell.
    InStep(Marks),
    From(u32),
}

#[derive(Default)]
pub(crate) struct Shadow {
    lines: HashMap<u64, Line>,
    marks: Vec<Marks>,
    /// A digest of what each cell's latest plain write has stored.
    values: Vec<u32>,
    origins: Vec<Origin>,
    /// How many origins came before those. Their marks count as none.
    forgotten: u32,
}

pub(crate) struct Race {
    pub lanes: u32,
    /// What the first of them ran into, and that one's lane.
    pub other: (Origin, usize),
}

/// The access in hand.
#[derive(Clone, Copy)]
struct Check<'a> {
    origins: &'a [Origin],
    /// The mark of the first of those, and that of this access, without a lane.
    least: Mark,
    own: Mark,
    judge: Option<Judge<'a>>,
}

impl Check<'_> {
    #[inline(always)]
    fn origin(&self, mark: Mark) -> &Origin {
        &self.origins[((mark - self.least) >> NUMBER_SHIFT) as usize]
    }

    fn is_plain_write(&self) -> bool {
        self.own & (WRITES | STRONG) == WRITES
    }

    /// The marks that it has to be ordered after. Writing the same value again does no harm.
    #[inline(always)]
    fn rivals(&self, Marks([write, newer, older]): Marks, is_same_value: bool) -> impl Iterator<Item = Mark> {
        let other =
            |other: Mark| if (self.own | other) & WRITES != 0 && self.own & other & STRONG == 0 { other } else { 0 };
        let write = if self.is_plain_write() && is_same_value { 0 } else { write };
        [write, other(newer), other(older)].into_iter().filter(|&rival| rival >= self.least)
    }

    #[inline(always)]
    fn is_after(&self, rival: Mark, lane: usize) -> bool {
        let Some(judge) = self.judge else { return true };
        judge.orders((self.origin(rival), (rival & LANE) as usize), (self.origin(self.own), lane))
    }

    #[inline(always)]
    fn leave(&self, Marks([write, newer, older]): Marks, lane: usize) -> Marks {
        let own = self.own | lane as Mark;
        if self.is_plain_write() {
            return Marks([own, 0, 0]);
        }
        let distance = |mark: Mark| {
            let (its, ours) = (self.origin(mark), self.origin(own));
            (its.block != ours.block, its.warp != ours.warp || its.block != ours.block, mark & LANE != own & LANE)
        };
        // The fewer barriers can order an access, the likelier a later write is to race with it.
        let keeps_older = older >= self.least
            && distance(older) > distance(newer)
            && (self.judge.is_none() || !self.is_after(older, lane));
        Marks([write, own, if keeps_older { older } else { newer }])
    }
}

impl Shadow {
    /// All accesses so far come before all later ones.
    pub(crate) fn forget(&mut self) {
        self.forgotten += self.origins.len() as u32;
        self.origins.clear();
        if self.values.len() > MOST_CELLS || self.forgotten as usize + 2 * MOST_ORIGINS >= 1 << (32 - NUMBER_SHIFT) {
            self.lines.clear();
            self.marks.clear();
            self.values.clear();
            self.forgotten = 0;
        }
    }

    /// `start` is the address that the touch's places count from. Without a `judge`, the touch is only remembered.
    pub(crate) fn add(&mut self, touch: &Touch, start: u64, judge: Option<Judge>) -> Option<Race> {
        if self.origins.len() == MOST_ORIGINS || self.values.len() > MOST_CELLS {
            self.forget();
        }
        let mut origins = std::mem::take(&mut self.origins);
        origins.push(touch.origin);
        let flags = if touch.origin.is_strong { STRONG } else { 0 }
            | if touch.origin.effect == Effect::Read { 0 } else { WRITES };
        let own = (self.forgotten + origins.len() as u32) << NUMBER_SHIFT | flags;
        let check = Check { origins: &origins, least: (self.forgotten + 1) << NUMBER_SHIFT, own, judge };
        let lanes = touch.places.lanes & !self.add_whole_lines(touch, start, check);
        let race = (lanes != 0).then(|| self.add_lanes(touch, start, lanes, check)).flatten();
        self.origins = origins;
        race
    }

    /// Deals with the lines that lanes cover one after another, as long as there is no race. Returns those lanes.
    #[inline(always)]
    fn add_whole_lines(&mut self, touch: &Touch, start: u64, check: Check) -> u32 {
        let Touch { places, width, gap, values, .. } = *touch;
        if places.lanes != u32::MAX || places.stride != Some(width) || !matches!(width, 4 | 8 | 16) || gap.is_some() {
            return 0;
        }
        let (cell_bits, count, mut done) = (width.ilog2(), (LINE_BYTES / width) as usize, 0);
        for first in (0..LANES).step_by(count) {
            let address = start + places.of(first) as u64;
            let follows = |step: usize| places.of(first + step) == places.of(first) + step * width as usize;
            if !address.is_multiple_of(LINE_BYTES) || !(0..count).step_by(8).all(follows) {
                continue;
            }
            let line = self.lines.entry(address / LINE_BYTES).or_insert_with(|| Line::new(&mut self.values, cell_bits));
            let Line { cell_bits: own_bits, values: known, marks: Cells::InStep(marks) } = line else { continue };
            // What holds for the first lanes holds for all, unless they are different lanes of one warp.
            let is_after = |rival: Mark| {
                let (its, own) = (check.origin(rival), check.origin(check.own));
                ((its.block, its.warp) != (own.block, own.warp) || (rival & LANE) as usize == first)
                    && check.is_after(rival, first)
            };
            if *own_bits == cell_bits && check.rivals(*marks, false).all(is_after) {
                *marks = check.leave(*marks, first);
                if check.is_plain_write() {
                    self.values[*known as usize..][..count].copy_from_slice(&values[first..][..count]);
                }
                done |= u32::MAX >> (LANES - count) << first;
            }
        }
        done
    }

    /// Gives a line marks for each cell, of at most that size. Returns their size, and where marks and values start.
    fn cells_of(&mut self, number: u64, cell_bits: u32) -> (u32, usize, usize) {
        let line = self.lines.entry(number).or_insert_with(|| Line::new(&mut self.values, cell_bits));
        if let (Cells::From(first), true) = (line.marks, line.cell_bits <= cell_bits) {
            return (line.cell_bits, first as usize, line.values as usize);
        }
        let (old, first) = (*line, self.marks.len());
        if cell_bits < old.cell_bits {
            *line = Line::new(&mut self.values, cell_bits);
        }
        line.marks = Cells::From(first as u32);
        for cell in 0..(LINE_BYTES >> line.cell_bits) as usize {
            let whole = cell >> (old.cell_bits - line.cell_bits);
            self.values[line.values as usize + cell] = self.values[old.values as usize + whole];
            self.marks.push(match old.marks {
                Cells::InStep(Marks(marks)) => {
                    Marks(marks.map(|mark| if mark == 0 { 0 } else { mark + whole as Mark }))
                }
                Cells::From(first) => self.marks[first as usize + whole],
            });
        }
        (line.cell_bits, first, line.values as usize)
    }

    fn add_lanes(&mut self, touch: &Touch, start: u64, lanes: u32, check: Check) -> Option<Race> {
        let widest = if touch.gap.is_some() { 4 } else { WIDEST_CELL };
        let (mut race, mut number, mut line) = (None::<Race>, u64::MAX, (0, 0, 0));
        for lane in ones(lanes) {
            let first = start + touch.places.of(lane) as u64;
            let cell_bits = (first | touch.width | widest).trailing_zeros();
            let mut address = first;
            while address < first + touch.width {
                if number != address / LINE_BYTES || line.0 > cell_bits {
                    number = address / LINE_BYTES;
                    line = self.cells_of(number, cell_bits);
                }
                let cell = ((address % LINE_BYTES) >> line.0) as usize;
                let is_unused = touch.gap.is_some_and(|gap| (address - first) & !3 == u64::from(gap));
                address += 1 << line.0;
                if is_unused {
                    continue;
                }
                let (marks, value) = (&mut self.marks[line.1 + cell], &mut self.values[line.2 + cell]);
                if let Some(rival) =
                    check.rivals(*marks, *value == touch.values[lane]).find(|&rival| !check.is_after(rival, lane))
                {
                    race.get_or_insert(Race { lanes: 0, other: (*check.origin(rival), (rival & LANE) as usize) })
                        .lanes |= 1 << lane;
                }
                *marks = check.leave(*marks, lane);
                if check.is_plain_write() {
                    *value = touch.values[lane];
                }
            }
        }
        race
    }
}

impl Line {
    fn new(values: &mut Vec<u32>, cell_bits: u32) -> Self {
        let first = values.len();
        values.resize(first + (LINE_BYTES >> cell_bits) as usize, 0);
        Self { cell_bits, values: first as u32, marks: Cells::InStep(Marks::default()) }
    }
}
