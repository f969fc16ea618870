//! Changes to what an instruction does, with which a launch is replayed to learn what a cure would gain.

use super::{LANES, Lanes, Layout};
use crate::base::bits::ones;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edit {
    Rearrange(Arrangement),
    /// Shared memory serves it without conflicts.
    AvoidConflicts,
    /// A shared atomic's lanes with one address count as one.
    CombineLanes,
    /// Only this share of its executions remains. The arithmetic before each stays.
    Keep(f64),
    /// The same for a global atomic, whose lanes are combined first.
    CombineAndKeep(f64),
    /// It goes, and so does the arithmetic before it.
    Remove,
    /// The same, and a shuffle and an addition take their place.
    Shuffle,
    /// A warp with holes among its lanes runs it, and what leads to it, only as often as full warps would.
    FillWarps,
}

/// Other addresses for the same work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arrangement {
    /// Memory from `origin` on is `rows` rows, each `pitch` long, and is stored by columns that are `column` wide.
    Transposed { origin: u64, pitch: u64, column: u64, rows: u64 },
    /// Only `share` of the memory from `origin` on is used, and the holes are closed.
    Packed { origin: u64, share: f64 },
    /// Lanes lie side by side, near one of theirs.
    Sorted,
    /// Lanes lie side by side from a boundary on.
    Aligned,
    /// All lanes have the first one's address.
    Uniform,
    /// One lane stands for all that have its address.
    Distinct,
}

impl Arrangement {
    pub(crate) fn apply(self, base: u64, lanes: &Lanes, width: u8) -> (u64, Lanes) {
        let (width, mask, first) = (u64::from(width), lanes.mask, lanes.first_address(base));
        let side_by_side = |near: u64| {
            let (count, layout) = (mask.count_ones(), Layout::strided(width as i64));
            let bytes = (width * u64::from(count)).next_power_of_two();
            (near - near % bytes, Lanes { mask: u32::MAX.unbounded_shr(LANES as u32 - count), layout })
        };
        match self {
            Self::Transposed { origin, pitch, column, rows } => {
                let moved = |address: u64| {
                    let offset = address.wrapping_sub(origin);
                    let (row, byte) = (offset / pitch, offset % pitch);
                    let cell = (byte / column).wrapping_mul(rows).wrapping_add(row);
                    origin.wrapping_add(cell.wrapping_mul(column)).wrapping_add(byte % column)
                };
                match lanes.layout.stride() == Some(pitch as i64) && base >= origin {
                    true => (moved(base), Lanes { mask, layout: Layout::strided(column as i64) }),
                    false => Lanes::fit(mask, &lanes.layout.addresses(base).map(moved)),
                }
            }
            Self::Packed { origin, share } => {
                side_by_side(origin.wrapping_add((first.wrapping_sub(origin) as f64 * share) as u64))
            }
            // As the lanes walk along their rows, each lane's row gets its turn.
            Self::Sorted => {
                let lane = ones(mask).nth((first / width % u64::from(mask.count_ones().max(1))) as usize);
                side_by_side(lanes.layout.addresses(base)[lane.unwrap_or(0)])
            }
            Self::Aligned => side_by_side(first),
            Self::Uniform => (first, Lanes { mask, layout: Layout::strided(0) }),
            Self::Distinct => {
                let addresses = lanes.layout.addresses(base);
                let is_first = |&lane: &usize| ones(mask).find(|&own| addresses[own] == addresses[lane]) == Some(lane);
                Lanes::fit(ones(mask).filter(is_first).map(|lane| 1 << lane).sum(), &addresses)
            }
        }
    }
}
