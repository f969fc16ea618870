//! Finds the bytes behind a warp's addresses, and the lanes that have none.

use super::{Machine, faults::Problem};
use crate::{
    source::ptx::{
        memory::{Placed, SHARED_START},
        rows::Row,
    },
    trace::{LANES, Space},
};

/// One warp instruction's use of one address space.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub at: u32,
    pub warp: usize,
    pub space: Space,
    pub width: u64,
    /// As in `load`.
    pub what: &'static str,
    pub variable: Option<usize>,
    pub loads: bool,
    /// From each lane's address to the next, if that is the same for all.
    pub stride: Option<i64>,
}

/// The lanes whose `width` bytes lie within the `bytes` from `start`.
#[inline(always)]
fn within(addresses: &Row, start: u64, bytes: u64, width: u64) -> u32 {
    let places = (bytes + 1).saturating_sub(width);
    addresses.lanes_where(|address| address.wrapping_sub(start) < places)
}

impl Machine<'_, '_> {
    /// Calls `act` with some memory, each lane's offset in it, and the lanes that this holds for. Returns the lanes left out.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        reach: Reach,
        mask: u32,
        addresses: &Row,
        mut act: impl FnMut(&mut [u8], &Row, u32),
    ) -> u32 {
        let Reach { space, width, .. } = reach;
        // A copy may have any size.
        let alignment = if reach.what.ends_with("copy") { (1 << width.trailing_zeros()).min(16) } else { width };
        let misaligned = mask & addresses.lanes_where(|address| address & (alignment - 1) != 0);
        if misaligned != 0 {
            self.fault(Problem::Misaligned, reach, misaligned, addresses);
        }
        let (start, end) = match space {
            Space::Global => return self.visit_arrays(reach, mask, addresses, act),
            Space::Shared => (SHARED_START, self.run.shared_end),
            Space::Local => (0, self.program.stack_bytes),
            Space::Constant => (0, if reach.loads { self.run.memory.constant.len() as u64 } else { 0 }),
        };
        let inside = mask & within(addresses, start, end - start, width);
        // A GPU lets a lane stray from one variable into the next, so here too it gets those bytes.
        let stray = match reach.variable.map(|position| &self.run.memory.variables[position]) {
            Some(&Placed { space: own, address, bytes, .. }) if own == space => {
                mask & !(inside & within(addresses, address, bytes, width))
            }
            _ => mask & !inside,
        };
        if stray != 0 {
            self.fault(Problem::OutOfBounds, reach, stray, addresses);
        }
        match space {
            Space::Shared => {
                if self.shared_reached < end && inside & !within(addresses, 0, self.shared_reached, width) != 0 {
                    self.shared_reached =
                        crate::bits::ones(inside).map(|lane| addresses[lane] + width).fold(0, u64::max);
                }
                act(&mut self.shared, addresses, inside);
            }
            Space::Local => act(
                &mut self.local,
                &Row::from_fn(|lane| addresses[lane] + (reach.warp * LANES + lane) as u64 * end),
                inside,
            ),
            _ => act(&mut self.run.memory.constant, addresses, inside),
        }
        mask & !inside
    }

    #[inline(always)]
    fn visit_arrays(
        &mut self,
        reach: Reach,
        mask: u32,
        addresses: &Row,
        mut act: impl FnMut(&mut [u8], &Row, u32),
    ) -> u32 {
        let (mut left, mut outside) = (mask, 0);
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let near = self.run.memory.array_near(addresses[first]);
            if let Some(position) = near {
                let array = &mut self.run.memory.arrays[position];
                let inside = left & within(addresses, array.address, array.bytes.len() as u64, reach.width);
                let offsets = Row::from_fn(|lane| addresses[lane].wrapping_sub(array.address));
                if reach.loads {
                    array.count_loads(&offsets, inside, reach.stride);
                }
                act(&mut array.bytes, &offsets, inside);
                left &= !inside;
            }
            if left != 0 {
                let stray = left & addresses.lanes_where(|address| self.run.memory.array_near(address) == near);
                if stray != 0 {
                    self.fault(Problem::OutOfBounds, reach, stray, addresses);
                }
                (left, outside) = (left & !stray, outside | stray);
            }
        }
        outside
    }
}
