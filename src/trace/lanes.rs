//! The shape of an access: which lanes take part, and where they point relative to a base address.

use super::{DecodeError, LANES, varint};
use crate::base::bits::ones;

const WARP_BITS: u8 = LANES.ilog2() as u8;
const SCATTERED: u8 = 0;
const PARTIAL_MASK: u8 = 0x80;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lanes {
    pub mask: u32,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every record")]
pub(crate) enum Layout {
    /// Rows of `1 << row_bits` lanes: `stride` apart within a row, and `pitch` from row to row.
    Rows { stride: i64, pitch: i64, row_bits: u8 },
    /// Inactive lanes have offset 0.
    Offsets([u64; LANES]),
}

impl Layout {
    pub(crate) const fn strided(stride: i64) -> Self {
        Self::Rows { stride, pitch: 0, row_bits: WARP_BITS }
    }

    /// The distance between lanes, if the warp is a single row.
    pub(crate) fn stride(&self) -> Option<i64> {
        match *self {
            Self::Rows { stride, row_bits: WARP_BITS, .. } => Some(stride),
            _ => None,
        }
    }

    #[inline(always)]
    fn address(&self, base: u64, lane: usize) -> u64 {
        match *self {
            Self::Rows { stride, pitch, row_bits } => {
                let row = (lane >> row_bits) as i64;
                let column = (lane & ((1 << row_bits) - 1)) as i64;
                base.wrapping_add_signed(row.wrapping_mul(pitch).wrapping_add(column.wrapping_mul(stride)))
            }
            Self::Offsets(ref offsets) => base.wrapping_add(offsets[lane]),
        }
    }

    #[inline]
    pub(crate) fn addresses(&self, base: u64) -> [u64; LANES] {
        match *self {
            Self::Rows { stride, pitch, row_bits } => {
                // Each bit of a lane's number adds a distance, which spares the multiplications.
                let mut addresses = [base; LANES];
                for bit in 0..WARP_BITS {
                    let distance = if bit < row_bits { stride << bit } else { pitch << (bit - row_bits) };
                    let (low, high) = addresses.split_at_mut(1 << bit);
                    high.iter_mut().zip(low).for_each(|(high, low)| *high = low.wrapping_add_signed(distance));
                }
                addresses
            }
            Self::Offsets(ref offsets) => offsets.map(|offset| base.wrapping_add(offset)),
        }
    }
}

impl Lanes {
    pub(crate) const NONE: Self = Self { mask: 0, layout: Layout::strided(0) };

    /// The base address and the most regular shape that give the active lanes these addresses.
    pub(crate) fn fit(mask: u32, addresses: &[u64; LANES]) -> (u64, Self) {
        let distance = |from: usize, to: usize| addresses[to].wrapping_sub(addresses[from]) as i64;
        let fits = |base: u64, layout: &Layout| ones(mask).all(|lane| layout.address(base, lane) == addresses[lane]);
        let mut active = ones(mask);
        let first = active.next().unwrap_or(0);
        let stride = active.next().map_or(0, |second| distance(first, second) / (second - first) as i64);
        let base = addresses[first].wrapping_sub((stride as u64).wrapping_mul(first as u64));
        let row_end = (2..LANES).find(|&lane| distance(lane - 1, lane) != stride).filter(|n| n.is_power_of_two());
        let rows = row_end.map(|n| Layout::Rows { stride, pitch: distance(0, n), row_bits: n.ilog2() as u8 });
        if let Some(layout) = [Layout::strided(stride)].into_iter().chain(rows).find(|layout| fits(base, layout)) {
            return (base, Self { mask, layout });
        }
        let lowest = ones(mask).map(|lane| addresses[lane]).min().unwrap_or(0);
        let offsets = std::array::from_fn(|lane| if mask >> lane & 1 == 1 { addresses[lane] - lowest } else { 0 });
        (lowest, Self { mask, layout: Layout::Offsets(offsets) })
    }

    /// The address of the first active lane.
    #[inline]
    pub(crate) fn first_address(&self, base: u64) -> u64 {
        match (self.mask.trailing_zeros() as usize % LANES, &self.layout) {
            (0, Layout::Rows { .. }) => base,
            (lane, Layout::Offsets(offsets)) => base.wrapping_add(offsets[lane]),
            (lane, layout) => layout.addresses(base)[lane],
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let kind = if let Layout::Rows { row_bits, .. } = self.layout { row_bits } else { SCATTERED };
        if self.mask == u32::MAX {
            out.push(kind);
        } else {
            out.push(kind | PARTIAL_MASK);
            out.extend(self.mask.to_le_bytes());
        }
        match self.layout {
            Layout::Rows { stride, pitch, row_bits } => {
                varint::put_signed(out, stride);
                if row_bits != WARP_BITS {
                    varint::put_signed(out, pitch);
                }
            }
            Layout::Offsets(ref offsets) => pack(self.mask, offsets, out),
        }
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let mut lanes = Self::NONE;
        lanes.decode_in_place(input).map(|()| lanes)
    }

    /// Spares the copying of a large result.
    pub(crate) fn decode_in_place(&mut self, input: &mut &[u8]) -> Result<(), DecodeError> {
        let [head] = varint::take_array(input)?;
        self.mask = if head & PARTIAL_MASK == 0 { u32::MAX } else { u32::from_le_bytes(varint::take_array(input)?) };
        match head & !PARTIAL_MASK {
            SCATTERED => self.layout = Layout::Offsets([0; LANES]),
            WARP_BITS => self.layout = Layout::strided(varint::take_signed(input)?),
            row_bits @ ..WARP_BITS => {
                let stride = varint::take_signed(input)?;
                self.layout = Layout::Rows { stride, pitch: varint::take_signed(input)?, row_bits };
            }
            _ => return Err(DecodeError::Value),
        }
        match &mut self.layout {
            Layout::Offsets(offsets) => unpack(self.mask, input, offsets),
            Layout::Rows { .. } => Ok(()),
        }
    }
}

/// Stores only the bit positions in which some offset has a one.
fn pack(mask: u32, offsets: &[u64; LANES], out: &mut Vec<u8>) {
    let used = offsets.iter().fold(0, |all, offset| all | offset);
    let shift = used.trailing_zeros() % 64;
    let bits = (used >> shift).max(1).ilog2() + 1;
    out.extend([shift as u8, bits as u8]);
    let (mut held, mut held_bits) = (0u128, 0);
    for lane in ones(mask) {
        held |= u128::from(offsets[lane] >> shift) << held_bits;
        held_bits += bits;
        if held_bits >= 64 {
            out.extend((held as u64).to_le_bytes());
            (held, held_bits) = (held >> 64, held_bits - 64);
        }
    }
    out.extend(&held.to_le_bytes()[..held_bits.div_ceil(8) as usize]);
}

fn unpack(mask: u32, input: &mut &[u8], offsets: &mut [u64; LANES]) -> Result<(), DecodeError> {
    let [shift @ ..64, bits @ 1..=64] = varint::take_array(input)? else { return Err(DecodeError::Value) };
    let packed = varint::take_bytes(input, u64::from(mask.count_ones() * u32::from(bits)).div_ceil(8))?;
    let (bits, kept) = (usize::from(bits), u64::MAX >> (64 - bits));
    let mut padded = [0; 8 * LANES + 16];
    padded[..packed.len()].copy_from_slice(packed);
    let word = |byte: usize| u64::from_le_bytes(bytemuck::pod_read_unaligned(&padded[byte % (8 * LANES)..][..8]));
    if mask == u32::MAX && bits <= 56 {
        (0..LANES).for_each(|lane| offsets[lane] = (word(lane * bits / 8) >> (lane * bits % 8) & kept) << shift);
        return Ok(());
    }
    for (lane, at) in ones(mask).zip((0..).step_by(bits)) {
        let window = u128::from_le_bytes(bytemuck::pod_read_unaligned(&padded[at / 8..][..16]));
        offsets[lane] = ((window >> (at % 8)) as u64 & kept) << shift;
    }
    Ok(())
}
