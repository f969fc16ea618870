//! Covers a grid with regions, in the rising order of their first blocks.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Region;
use crate::{base::text::count, trace::Launch};

/// A smaller launch is run whole, since its edges would be most of it.
const FEWEST_BLOCKS: u64 = 64;
/// Apart from its trials, following slopes makes a block take about this many times as long again.
const FOLLOWING_COST: u64 = 2;
/// It is given up when it has cost more than it saved, by one part in this many of a whole run.
const MOST_LOSS: u64 = 8;
/// Trials that take a few milliseconds, and so do not count.
const FREE_TRIALS: i128 = 1 << 16;

/// A box of blocks that no region covers yet.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Uncovered {
    first_block: u64,
    sides: [u64; 3],
    /// The lengths in x of the two regions to its left.
    runs_before: [u64; 2],
}

pub(crate) struct Plan {
    grid: [u64; 3],
    uncovered: BinaryHeap<Reverse<Uncovered>>,
    /// The box of the latest region.
    open: Uncovered,
    /// Whether regions may still be larger than a block.
    pub extends: bool,
    pub blocks_run: u64,
    pub blocks_covered: u64,
    /// Work saved less work spent, in trials of an operation.
    gain: i128,
}

impl Plan {
    pub(crate) fn is_worthwhile(launch: &Launch) -> bool {
        launch.blocks() >= FEWEST_BLOCKS
    }

    /// Unless it `extends`, each region is one block.
    pub(crate) fn new(launch: &Launch, extends: bool) -> Self {
        let grid = launch.grid.map(u64::from);
        let open = Uncovered { sides: grid, ..Uncovered::default() };
        let extends = extends && Self::is_worthwhile(launch);
        Self {
            grid,
            uncovered: [Reverse(open)].into(),
            open,
            extends,
            blocks_run: 0,
            blocks_covered: 0,
            gain: FREE_TRIALS,
        }
    }

    /// The region of the next block to run. It must be handed to `cover` before the next call.
    pub(crate) fn next_region(&mut self) -> Option<Region> {
        Reverse(self.open) = self.uncovered.pop()?;
        let Uncovered { first_block, sides: [x, y, z], runs_before } = self.open;
        // Equal runs suggest a kernel that divides its block index into a row and a column.
        let run = if runs_before[0] == runs_before[1] && (1..x).contains(&runs_before[0]) { runs_before[0] } else { x };
        Some(Region::new(first_block, if self.extends { [run, x / run, y, z] } else { [1; 4] }))
    }

    /// Takes note of what is left of the region, whose first block took as long as `work` trials would.
    pub(crate) fn cover(&mut self, region: &Region, work: u64) {
        let (Uncovered { first_block, sides: [x, y, z], runs_before }, [row, plane, _]) = (self.open, self.grid);
        let [run, runs, rows, planes] = region.lengths();
        let run = run * runs;
        let rest = [
            Uncovered {
                first_block: first_block + run,
                sides: [x - run, rows, planes],
                runs_before: [runs_before[1], run],
            },
            Uncovered { first_block: first_block + rows * row, sides: [x, y - rows, planes], runs_before: [0; 2] },
            Uncovered {
                first_block: first_block + planes * row * plane,
                sides: [x, y, z - planes],
                runs_before: [0; 2],
            },
        ];
        self.uncovered.extend(rest.into_iter().filter(|rest| !rest.sides.contains(&0)).map(Reverse));
        (self.blocks_run, self.blocks_covered) = (self.blocks_run + 1, self.blocks_covered + region.blocks());
        let (work, blocks) = (i128::from(work), i128::from(self.grid.iter().product::<u64>()));
        self.gain +=
            work * (i128::from(region.blocks() - 1) - i128::from(FOLLOWING_COST)) - i128::from(region.trials());
        self.extends &= self.gain + work * blocks / i128::from(MOST_LOSS) >= 0;
    }

    /// For the report, if any block was not run.
    pub(crate) fn note(&self) -> Option<String> {
        (self.blocks_run < self.blocks_covered).then(|| {
            format!(
                "The launch was traced by running {} of its {} blocks. The others do exactly the same at shifted addresses.",
                count(self.blocks_run),
                count(self.blocks_covered)
            )
        })
    }
}
