//! Blocks that are not stored, because they have a stored block's records at addresses that move evenly with their index.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Block, DecodeError, Tables, blocks::BlockReader, relocation::Relocation};

/// Along x, along x again in strides of the first axis's whole length, along y, and along z.
pub(crate) const AXES: usize = 4;
/// How much a value grows with one step along each axis.
pub(crate) type Slope = [i64; AXES];
/// Steps along each axis.
pub(crate) type Steps = [u64; AXES];

/// How much a value with `slope` grows over `steps`.
#[inline]
pub(crate) fn growth(slope: &Slope, steps: &Steps) -> i64 {
    slope.iter().zip(steps).fold(0, |all, (slope, &steps)| all.wrapping_add(slope.wrapping_mul(steps as i64)))
}

/// A box of the grid. Only its first block is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Extension {
    pub first_block: u64,
    /// Blocks along each axis.
    pub lengths: Steps,
    /// For each instruction's addresses. Those beyond the list's end do not move.
    pub slopes: Vec<Slope>,
}

impl Extension {
    /// The stored one among them.
    pub(super) fn blocks(&self) -> u64 {
        self.lengths.iter().product()
    }

    pub(super) fn fits(&self, grid: [u32; 3]) -> bool {
        let ([x, y, z], [run, runs, rows, planes]) = (grid.map(u64::from), self.lengths);
        let corner = [self.first_block % x, self.first_block / x % y, self.first_block / x / y];
        let sides = [run.saturating_mul(runs), rows, planes];
        (0..3).all(|axis| sides[axis] > 0 && corner[axis].saturating_add(sides[axis]) <= [x, y, z][axis])
    }

    /// The first of its blocks whose index is `least` or more, other than the stored one.
    fn block_from(&self, least: u64, grid: [u32; 3]) -> Option<(u64, Steps)> {
        let (x, y) = (u64::from(grid[0]), u64::from(grid[1]));
        let strides = [1, self.lengths[0], x, x * y];
        let (mut rest, mut steps) = (least.saturating_sub(self.first_block).max(1), [0; AXES]);
        for axis in (0..AXES).rev() {
            steps[axis] = (rest / strides[axis]).min(self.lengths[axis] - 1);
            rest -= steps[axis] * strides[axis];
        }
        if rest > 0 {
            let axis = (0..AXES).find(|&axis| steps[axis] + 1 < self.lengths[axis])?;
            steps[..axis].fill(0);
            steps[axis] += 1;
        }
        Some((self.first_block + strides.iter().zip(steps).map(|(stride, steps)| stride * steps).sum::<u64>(), steps))
    }
}

/// Where a block lies in its extension. Its shifts are worked out only if it is opened.
#[derive(Clone)]
pub(super) struct Displacement {
    form_slopes: Arc<[Slope]>,
    steps: Steps,
}

impl Displacement {
    pub(super) fn relocation(&self) -> Relocation {
        Relocation::by_form(self.form_slopes.iter().map(|slope| growth(slope, &self.steps)))
    }
}

/// Reads a kernel's stored blocks and those of its extensions, in one rising order.
pub(super) struct ExtendedReader<'a> {
    tables: &'a Tables,
    grid: [u32; 3],
    stored: BlockReader<'a>,
    next_stored: Option<Block>,
    /// The next block of each extension that has one, with the extension's position.
    upcoming: BinaryHeap<Reverse<((u64, Steps), usize)>>,
    /// The stored block of each extension that is under way, and the slopes of its forms.
    origins: Vec<Option<(Block, Arc<[Slope]>)>>,
    /// Finds those.
    origin_reader: BlockReader<'a>,
    least_index: u64,
}

impl<'a> ExtendedReader<'a> {
    /// Starts at the first block whose index is `first` or more. The extensions must fit the grid.
    pub(super) fn new(file: &'a [u8], tables: &'a Tables, grid: [u32; 3], first: u64) -> Self {
        let extensions = tables.extensions.iter().enumerate();
        let upcoming = extensions.filter_map(|(position, own)| Some(Reverse((own.block_from(first, grid)?, position))));
        Self {
            tables,
            grid,
            stored: BlockReader::new(file, &tables.chunks, first),
            next_stored: None,
            upcoming: upcoming.collect(),
            origins: vec![None; tables.extensions.len()],
            origin_reader: BlockReader::new(file, &[], 0),
            least_index: first,
        }
    }

    /// Makes every later read find nothing.
    pub(super) fn end(&mut self) {
        (self.stored, self.next_stored) = (BlockReader::new(&[], &[], 0), None);
        self.upcoming.clear();
    }

    pub(super) fn read(&mut self) -> Result<Option<Block>, DecodeError> {
        let stored = self.next_stored.take().map_or_else(|| self.stored.read(), |block| Ok(Some(block)))?;
        let comes_first = |index: u64| stored.as_ref().is_none_or(|stored| index <= stored.index());
        let block = match self.upcoming.peek() {
            Some(&Reverse(((index, steps), position))) if comes_first(index) => {
                self.next_stored = stored;
                self.upcoming.pop();
                Some(self.displaced(position, index, steps)?)
            }
            _ => stored,
        };
        if let Some(block) = block.as_ref().filter(|_| !self.origins.is_empty()) {
            // Extensions must not overlap.
            block.index().checked_sub(self.least_index).ok_or(DecodeError::Value)?;
            self.least_index = block.index().saturating_add(1);
        }
        Ok(block)
    }

    fn displaced(&mut self, position: usize, index: u64, steps: Steps) -> Result<Block, DecodeError> {
        let extension = &self.tables.extensions[position];
        let origin = self.origins[position].take().map_or_else(|| self.origin(extension), Ok)?;
        let block = origin.0.displaced(index, Displacement { form_slopes: origin.1.clone(), steps });
        if let Some(next) = extension.block_from(index + 1, self.grid) {
            self.upcoming.push(Reverse((next, position)));
            self.origins[position] = Some(origin);
        }
        Ok(block)
    }

    fn origin(
        &mut self,
        Extension { first_block, slopes, .. }: &Extension,
    ) -> Result<(Block, Arc<[Slope]>), DecodeError> {
        self.origin_reader.seek(&self.tables.chunks, *first_block);
        let block = self.origin_reader.read()?.map(Block::detached);
        let form_slopes = self.tables.forms.iter().map(|form| slopes.get(form.instruction as usize));
        let form_slopes = form_slopes.map(|slope| slope.copied().unwrap_or_default()).collect();
        Ok((block.filter(|block| block.index() == *first_block).ok_or(DecodeError::Value)?, form_slopes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_of_a_box_is_found_from_any_index() {
        let grid = [8, 4, 3];
        for (first_block, lengths) in [(9, [2, 3, 2, 2]), (0, [8, 1, 4, 3]), (39, [1, 1, 3, 1]), (95, [1; 4])] {
            let extension = Extension { first_block, lengths, slopes: Vec::new() };
            assert!(extension.fits(grid));
            let place = |block: u64| [block % 8, block / 8 % 4, block / 32];
            let member = |block: u64| {
                let [x, y, z] = [0, 1, 2].map(|axis| place(block)[axis].wrapping_sub(place(first_block)[axis]));
                let steps = [x % lengths[0], x / lengths[0], y, z];
                (block != first_block && (0..AXES).all(|axis| steps[axis] < lengths[axis])).then_some((block, steps))
            };
            (0..100).for_each(|least| assert_eq!(extension.block_from(least, grid), (least..96).find_map(member)));
        }
        assert!(!Extension { first_block: 7, lengths: [2, 1, 1, 1], slopes: Vec::new() }.fits(grid));
    }
}
