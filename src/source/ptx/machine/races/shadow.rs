//! Remembers, for each word, its latest plain write and two of the other accesses since.

use hashbrown::HashMap;

use super::{Effect, Judge, Origin, Touch};
use crate::base::bits::ones;

/// Cells are kept for lines of this size. All of a line's cells are as narrow as its narrowest access.
const LINE_BYTES: u64 = 128;
const WIDEST_CELL: u64 = 16;
/// With more than this, it starts afresh. That takes 64 MiB for 16 MiB of words.
const MOST_CELLS: usize = 4 << 20;
const MOST_ORIGINS: usize = 1 << 20;

/// One lane's access: from the top, its origin's number, two flags and the lane.
type Mark = u32;
const NUMBER_SHIFT: u32 = 7;
const STRONG: Mark = 1 << 6;
const WRITES: Mark = 1 << 5;
const LANE: Mark = WRITES - 1;

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Mark,
    value: u32,
    /// The latest, and one by another thread, if possible of another warp.
    others: [Mark; 2],
}

#[derive(Clone, Copy)]
struct Line {
    first_cell: u32,
    cell_bits: u32,
}

#[derive(Default)]
pub(crate) struct Shadow {
    lines: HashMap<u64, Line>,
    cells: Vec<Cell>,
    origins: Vec<Origin>,
    /// How many origins came before those. Their marks count as none.
    forgotten: u32,
}

pub(crate) struct Race {
    pub lanes: u32,
    /// What the first of them ran into, and that one's lane.
    pub other: (Origin, usize),
}

impl Shadow {
    /// All accesses so far come before all later ones.
    pub(crate) fn forget(&mut self) {
        self.forgotten += self.origins.len() as u32;
        self.origins.clear();
        if self.cells.len() > MOST_CELLS || self.forgotten as usize + 2 * MOST_ORIGINS >= 1 << (32 - NUMBER_SHIFT) {
            self.lines.clear();
            self.cells.clear();
            self.forgotten = 0;
        }
    }

    fn line(&mut self, number: u64, cell_bits: u32) -> Line {
        let new = Line { first_cell: self.cells.len() as u32, cell_bits };
        let count = (LINE_BYTES >> cell_bits) as usize;
        let line = self.lines.entry(number).or_insert_with(|| {
            self.cells.resize(self.cells.len() + count, Cell::default());
            new
        });
        if line.cell_bits > cell_bits {
            let old = std::mem::replace(line, new);
            (0..count).for_each(|part| {
                self.cells.push(self.cells[old.first_cell as usize + (part >> (old.cell_bits - cell_bits))])
            });
        }
        *line
    }

    /// `start` is the address that the touch's places count from. Without a `judge`, the touch is only remembered.
    pub(crate) fn add(&mut self, touch: &Touch, start: u64, judge: Option<Judge>) -> Option<Race> {
        if self.origins.len() == MOST_ORIGINS || self.cells.len() > MOST_CELLS {
            self.forget();
        }
        let own = &touch.origin;
        self.origins.push(*own);
        let least = (self.forgotten + 1) << NUMBER_SHIFT;
        let flags = if own.is_strong { STRONG } else { 0 } | if own.effect == Effect::Read { 0 } else { WRITES };
        let mark = (self.forgotten + self.origins.len() as u32) << NUMBER_SHIFT | flags;
        let widest = if touch.gap.is_some() { 4 } else { WIDEST_CELL };
        let (mut race, mut latest) = (None::<Race>, None::<(u64, Line)>);
        for lane in ones(touch.places.lanes) {
            let first = start + touch.places.of(lane) as u64;
            let cell_bits = (first | touch.width | widest).trailing_zeros();
            let mut address = first;
            while address < first + touch.width {
                let line = match latest {
                    Some((number, line)) if number == address / LINE_BYTES && line.cell_bits <= cell_bits => line,
                    _ => latest.insert((address / LINE_BYTES, self.line(address / LINE_BYTES, cell_bits))).1,
                };
                let cell =
                    &mut self.cells[line.first_cell as usize + ((address % LINE_BYTES) >> line.cell_bits) as usize];
                let is_unused = touch.gap.is_some_and(|gap| (address - first) & !3 == u64::from(gap));
                address += 1 << line.cell_bits;
                if is_unused {
                    continue;
                }
                let origin = |mark: Mark| &self.origins[((mark - least) >> NUMBER_SHIFT) as usize];
                let rival = cell.rivals(mark, touch.values[lane]).into_iter().find(|&other| {
                    other >= least
                        && judge
                            .is_some_and(|judge| !judge.orders((origin(other), (other & LANE) as usize), (own, lane)))
                });
                if let Some(other) = rival {
                    race.get_or_insert(Race { lanes: 0, other: (*origin(other), (other & LANE) as usize) }).lanes |=
                        1 << lane;
                }
                let [newer, older] = cell.others;
                if flags == WRITES {
                    *cell = Cell { write: mark | lane as u32, value: touch.values[lane], others: [0; 2] };
                } else {
                    let is_of_another_warp = || (origin(newer).block, origin(newer).warp) != (own.block, own.warp);
                    let is_better = older < least
                        || newer < mark && is_of_another_warp()
                        || older & LANE == lane as u32 && newer & LANE != lane as u32;
                    cell.others = [mark | lane as u32, if is_better { newer } else { older }];
                }
            }
        }
        race
    }
}

impl Cell {
    /// The accesses that one with the flags of `mark` has to be ordered after. Writing the same value again does no harm.
    #[inline(always)]
    fn rivals(&self, mark: Mark, value: u32) -> [Mark; 3] {
        let is_same_write = mark & (WRITES | STRONG) == WRITES && value == self.value;
        let other = |other: Mark| if (mark | other) & WRITES != 0 && mark & other & STRONG == 0 { other } else { 0 };
        [if is_same_write { 0 } else { self.write }, other(self.others[0]), other(self.others[1])]
    }
}
