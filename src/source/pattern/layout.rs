//! A first walk, which sizes the arrays by their use and then gives them addresses.

use hashbrown::HashMap;

use super::{expression::Values, syntax::Syntax, walk::Observer};
use crate::{
    Error, Result,
    base::{bits::ones, text::bytes},
    record::extension::Region,
    stats::ArrayUsage,
    trace::{Operation, Slope, Space},
};

const GLOBAL_BASE: u64 = 0x7f00_0000_0000;
const PAGE_BYTES: u64 = 2 << 20;
/// Counting distinct values stops at this many groups of 64, to bound its memory.
const MAX_GROUPS: usize = 1 << 21;

pub(super) struct Survey<'a> {
    syntax: &'a Syntax,
    arrays: Vec<ArrayUsage>,
    /// For each array, width and run of 64 elements, which of them have been loaded.
    loaded: HashMap<(u32, u8, i64), u64>,
    /// For each access, the elements that it has reached in the running block, and the lanes that have run it.
    in_block: Vec<(u64, u64)>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(syntax: &'a Syntax) -> Self {
        let array = |(name, space): &(String, Space)| ArrayUsage {
            name: name.clone(),
            space: format!("{space:?}").to_lowercase(),
            bytes: 0,
            lane_loads: 0,
            distinct_values_loaded: (*space == Space::Global).then_some(0),
        };
        Self {
            syntax,
            arrays: syntax.arrays.iter().map(array).collect(),
            loaded: HashMap::new(),
            in_block: vec![(0, 0); syntax.accesses.len()],
        }
    }

    /// The arrays, each one's address, and the shared memory that they take.
    pub(super) fn finish(self) -> Result<(Vec<ArrayUsage>, Vec<u64>, u32)> {
        let (mut ends, mut addresses) = ([GLOBAL_BASE, 0, 0, 0], Vec::new());
        for (array, &(_, space)) in self.arrays.iter().zip(&self.syntax.arrays) {
            let (alignment, most) = match space {
                // As `cudaMalloc` does.
                Space::Global => (if array.bytes > PAGE_BYTES / 2 { PAGE_BYTES } else { 512 }, 1 << 56),
                Space::Shared | Space::Cluster => (32, 1 << 30),
                Space::Local => (32, 512 << 10),
                Space::Constant => (32, 64 << 10),
            };
            let address = ends[space as usize].next_multiple_of(alignment);
            ends[space as usize] = address + array.bytes;
            if address + array.bytes > most {
                let name = &array.name;
                let space = &array.space;
                let size = bytes(array.bytes);
                return Err(Error::input(format!(
                    "`{name}` takes {size}, and {space} memory ends at {}; use smaller indices",
                    bytes(most)
                )));
            }
            addresses.push(address);
        }
        Ok((self.arrays, addresses, ends[Space::Shared as usize] as u32))
    }
}

impl Observer for Survey<'_> {
    fn access(&mut self, access: usize, mask: u32, indices: &Values) -> Result<()> {
        let (access, (reached, lanes)) = (&self.syntax.accesses[access], &mut self.in_block[access]);
        let array = &mut self.arrays[access.array];
        let width = access.instruction.width;
        let elements = ones(mask).map(|lane| indices[lane] as u64 + 1).max().unwrap_or(0);
        array.bytes = array.bytes.max(elements * u64::from(width));
        (*reached, *lanes) = (elements.max(*reached), *lanes + u64::from(mask.count_ones()));
        if access.instruction.operation != Operation::Load {
            return Ok(());
        }
        array.lane_loads += u64::from(mask.count_ones());
        array.distinct_values_loaded.take_if(|_| self.loaded.len() > MAX_GROUPS);
        let Some(distinct) = &mut array.distinct_values_loaded else { return Ok(()) };
        let mut lanes = ones(mask).map(|lane| indices[lane]).peekable();
        while let Some(group) = lanes.peek().map(|index| index >> 6) {
            let touched = std::iter::from_fn(|| lanes.next_if(|index| index >> 6 == group))
                .fold(0, |all, index| all | 1u64 << (index & 63));
            let seen = self.loaded.entry((access.array as u32, width, group)).or_default();
            *distinct += u64::from((touched & !*seen).count_ones());
            *seen |= touched;
        }
        Ok(())
    }

    fn end_block(&mut self, region: &Region, slopes: &[Slope]) {
        let accesses = self.syntax.accesses.iter().zip(slopes).zip(&self.in_block);
        for ((access, &slope), &(reached, lanes)) in accesses.filter(|(_, (_, lanes))| *lanes > 0) {
            let array = &mut self.arrays[access.array];
            let elements = reached + region.most_growth(slope) as u64;
            array.bytes = array.bytes.max(elements * u64::from(access.instruction.width));
            if access.instruction.operation == Operation::Load {
                array.lane_loads = array.lane_loads.saturating_add(lanes.saturating_mul(region.blocks() - 1));
                array.distinct_values_loaded = None;
            }
        }
        self.in_block.fill((0, 0));
    }
}
