//! Tensor maps: how one is filled in, and the rows that a TMA copy moves by it.
//!
//! NVIDIA documents no layout, and cuBLAS and cuDNN fill theirs in without the driver. Hopper's, in 32-bit words:
//!
//! ```text
//! 0-1   address
//! 2     is_im2col:1 version:3 rank-1:3 element:4 interleave:2 swizzle:2 fills_nan:1 is_tf32:1
//! 3-6   pitches / 16
//! 7     the next four bits of each
//! 8-12  sizes - 1
//! 13    five (step - 1):3, then from bit 24, (the box's first side - 1):8
//! 14    tiled: four (side - 1):8. im2col: the lower corner:16 and the upper corner:16, each shared out among its axes
//! 15    im2col: pixels - 1
//! ```

use serde::Deserialize;

use crate::trace::Rows;

pub(crate) const ARCHITECTURE: u32 = 90;
pub(crate) type Words = [u32; 16];
/// A map takes more room than its words need.
pub(crate) const MAP_BYTES: usize = 128;
const MAX_RANK: usize = 5;
/// As PTX names them, in the order of their codes.
pub(crate) const ELEMENTS: [&str; 11] = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16"];
/// The code for each of the driver's `CUtensorMapDataType`.
const DRIVER_ELEMENTS: [usize; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];
/// These are stored as the two kinds of f32, whose codes are 4 less.
const TF32_ELEMENTS: [u64; 2] = [11, 12];
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];

#[derive(Clone, Debug)]
struct Axis {
    size: i64,
    pitch: u64,
    step: i64,
    /// Of a tile, or of im2col's channels.
    side: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct TensorMap {
    address: u64,
    axes: Vec<Axis>,
    /// For im2col: its corners, and how many pixels a copy takes.
    im2col: Option<(u32, usize)>,
    /// Its position among [`ELEMENTS`].
    pub element: usize,
    /// 0 for none, and 1 to 3 for spans of 32 to 128 bytes.
    swizzle: u32,
    /// Whether what lies outside the tensor reads as NaN, and not as zero.
    pub fills_nan: bool,
    /// Whether a load rounds its f32 elements to tf32.
    pub is_tf32: bool,
}

/// What `tensormap.replace` can set. A number is an axis.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Address,
    /// One less than the rank.
    LastAxis,
    Element,
    Interleave,
    Swizzle,
    FillsNan,
    Size(usize),
    /// Axis 0 is the second, since the first has no pitch.
    Pitch(usize),
    Side(usize),
    Step(usize),
}

/// The arguments of `cuTensorMapEncodeTiled`.
#[derive(Deserialize)]
pub(crate) struct Description {
    address: u64,
    element: usize,
    sizes: Vec<u64>,
    pitches: Vec<u64>,
    #[serde(rename = "box")]
    sides: Vec<u64>,
    steps: Vec<u64>,
    swizzle: u64,
    fills_nan: bool,
}

impl Field {
    /// An axis must be below 5, and below 4 for a pitch.
    pub(crate) fn set(self, words: &mut Words, value: u64) {
        let mut put = |word: usize, first: usize, bits: usize, value: u64| {
            let mask = ((1u64 << bits) - 1) << first;
            words[word] = (u64::from(words[word]) & !mask | value << first & mask) as u32;
        };
        let less_one = value.wrapping_sub(1);
        match self {
            Self::Address => (0..2).for_each(|word| put(word, 0, 32, value >> (32 * word))),
            Self::LastAxis => put(2, 4, 3, value),
            Self::Element => {
                let is_tf32 = TF32_ELEMENTS.contains(&value);
                put(2, 7, 4, if is_tf32 { value - 4 } else { value });
                put(2, 16, 1, is_tf32.into());
            }
            Self::Interleave => put(2, 11, 2, value),
            Self::Swizzle => put(2, 13, 2, value),
            Self::FillsNan => put(2, 15, 1, value),
            Self::Size(axis) => put(8 + axis, 0, 32, less_one),
            Self::Pitch(axis) => {
                put(3 + axis, 0, 32, value >> 4);
                put(7, 4 * axis, 4, value >> 36);
            }
            Self::Side(0) => put(13, 24, 8, less_one),
            Self::Side(axis) => put(14, 8 * (axis - 1), 8, less_one),
            Self::Step(axis) => put(13, 3 * axis, 3, less_one),
        }
    }
}

impl Description {
    /// `None` if the driver would refuse it.
    pub(crate) fn encode(&self) -> Option<Words> {
        let (rank, element) = (self.sizes.len(), *DRIVER_ELEMENTS.get(self.element)?);
        let all_up_to =
            |values: &[u64], most: u64| values.len() == rank && values.iter().all(|n| (1..=most).contains(n));
        let row_bytes = self.sides.first()?.saturating_mul(ELEMENT_BYTES[element]);
        let is_valid = rank <= MAX_RANK
            && all_up_to(&self.sizes, 1 << 32)
            && all_up_to(&self.sides, 256)
            && all_up_to(&self.steps, 8)
            && self.pitches.len() + 1 == rank
            && self.pitches.iter().all(|&pitch| pitch < 1 << 40)
            && self.pitches.iter().chain([&self.address, &row_bytes]).all(|bytes| bytes % 16 == 0)
            && (self.swizzle == 0 || self.swizzle <= 3 && row_bytes <= 16 << self.swizzle);
        is_valid.then(|| {
            let mut words = Words::default();
            Field::Address.set(&mut words, self.address);
            Field::LastAxis.set(&mut words, rank as u64 - 1);
            Field::Element.set(&mut words, element as u64);
            Field::Swizzle.set(&mut words, self.swizzle);
            Field::FillsNan.set(&mut words, self.fills_nan.into());
            let by_axis = [
                (Field::Size as fn(usize) -> Field, &self.sizes),
                (Field::Pitch, &self.pitches),
                (Field::Side, &self.sides),
                (Field::Step, &self.steps),
            ];
            for (field, values) in by_axis {
                values.iter().enumerate().for_each(|(axis, &value)| field(axis).set(&mut words, value));
            }
            words
        })
    }
}

fn field(word: impl Into<u64>, first: usize, bits: usize) -> u64 {
    (word.into() >> first) % (1 << bits)
}

impl Axis {
    /// The offset of an element, unless it lies outside the tensor.
    fn offset(&self, index: i64) -> Option<u64> {
        (0..self.size).contains(&index).then(|| (index as u64).wrapping_mul(self.pitch))
    }

    fn taken(&self) -> i64 {
        (self.side + self.step - 1) / self.step
    }
}

impl TensorMap {
    /// `None` unless it has `rank` axes, is of the expected kind, and is not interleaved.
    pub(crate) fn decode(words: &Words, rank: usize, is_im2col: bool) -> Option<Self> {
        let format = words[2];
        let sides = u64::from(words[14]) << 8 | field(words[13], 24, 8);
        let is_expected = field(format, 0, 1) == u64::from(is_im2col) && field(format, 4, 3) + 1 == rank as u64;
        if !is_expected || field(format, 11, 2) != 0 || !(if is_im2col { 3 } else { 1 }..=5).contains(&rank) {
            return None;
        }
        let element = *ELEMENT_BYTES[..ELEMENTS.len()].get(field(format, 7, 4) as usize)?;
        let axis = |n: usize| Axis {
            size: i64::from(words[8 + n]) + 1,
            pitch: if n == 0 {
                element
            } else {
                (field(words[7], 4 * (n - 1), 4) << 32 | u64::from(words[2 + n])) * 16
            },
            // The hardware takes every element of the innermost axis.
            step: if n == 0 { 1 } else { field(words[13], 3 * n, 3) as i64 + 1 },
            side: field(sides, 8 * n, 8) as i64 + 1,
        };
        let map = Self {
            address: u64::from(words[1]) << 32 | u64::from(words[0]),
            axes: (0..rank).map(axis).collect(),
            im2col: is_im2col.then(|| (words[14], field(words[15], 0, 10) as usize + 1)),
            element: field(format, 7, 4) as usize,
            swizzle: field(format, 13, 2) as u32,
            fills_nan: field(format, 15, 1) == 1,
            is_tf32: field(format, 16, 1) == 1,
        };
        Rows::fit(map.row_bytes(), map.rows()).then_some(map)
    }

    fn row_bytes(&self) -> u64 {
        self.axes[0].side as u64 * self.axes[0].pitch
    }

    fn rows(&self) -> u64 {
        self.im2col.map_or_else(
            || self.axes[1..].iter().map(|axis| axis.taken() as u64).product(),
            |(_, pixels)| pixels as u64,
        )
    }

    /// What a copy fills of shared memory, and credits its barrier with, wherever it lies.
    pub(crate) fn bytes(&self) -> u32 {
        (self.row_bytes() * self.rows()) as u32
    }

    /// Where the byte lies in shared memory that would be at `address` without a swizzle.
    pub(crate) fn swizzled(&self, address: usize) -> usize {
        address ^ (address >> 7 & ((1 << self.swizzle) - 1)) << 4
    }

    /// The part of a copy that lies inside the tensor. `offsets` are im2col's, as its instruction has them.
    pub(crate) fn rows_at(&self, coordinates: &[u32], offsets: u16) -> Vec<Rows> {
        Rows::gather(self.pieces_at(coordinates, offsets).map(|(_, address, bytes)| (address, bytes)))
    }

    /// The same row by row: each one's place in the tile, its address and its length.
    pub(crate) fn pieces_at(&self, coordinates: &[u32], offsets: u16) -> impl Iterator<Item = (usize, u64, u32)> {
        let coordinates = Vec::from_iter(coordinates.iter().map(|&own| i64::from(own as i32)));
        let inner = &self.axes[0];
        let [first, end] =
            [0, inner.side].map(|more| (coordinates[0] + more).clamp(0, inner.size) as u64 * inner.pitch);
        let before = coordinates[0].min(0).unsigned_abs() * inner.pitch;
        let starts = match self.im2col {
            _ if first == end => Vec::new(),
            Some((corners, pixels)) => self.pixels(coordinates, corners, offsets, pixels),
            None => self.tile_rows(&coordinates),
        };
        (0..).zip(starts).filter_map(move |(row, start)| {
            let address = self.address.wrapping_add(start?).wrapping_add(first);
            Some(((row * self.row_bytes() + before) as usize, address, (end - first) as u32))
        })
    }

    /// A row that lies outside the tensor has no offset.
    fn tile_rows(&self, corner: &[i64]) -> Vec<Option<u64>> {
        self.axes.iter().zip(corner).skip(1).fold(vec![Some(0)], |inner, (axis, &first)| {
            let offsets = (0..axis.taken()).map(|n| axis.offset(first + n * axis.step));
            offsets
                .flat_map(|offset| inner.iter().map(move |&start: &Option<u64>| Some(start?.wrapping_add(offset?))))
                .collect()
        })
    }

    /// The filter's base runs from corner to corner along each spatial axis in turn, and then on to the next image.
    fn pixels(&self, mut base: Vec<i64>, corners: u32, offsets: u16, count: usize) -> Vec<Option<u64>> {
        let images = self.axes.len() - 1;
        let bits = 16 / (self.axes.len() - 2);
        let corner = |half: usize, axis: usize| {
            (field(corners, 16 * half + bits * (axis - 1), bits) as i64) << (64 - bits) >> (64 - bits)
        };
        let offset = |axis: usize| if axis < images { field(offsets, bits * (axis - 1), bits) as i64 } else { 0 };
        let next = |_| {
            let start =
                (1..=images).try_fold(0u64, |sum, n| Some(sum.wrapping_add(self.axes[n].offset(base[n] + offset(n))?)));
            for (n, axis) in self.axes.iter().enumerate().skip(1) {
                base[n] += axis.step;
                if n == images || base[n] < axis.size + corner(1, n) {
                    break;
                }
                base[n] = corner(0, n);
            }
            start
        };
        (0..count).map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 100 x 50 x 3 floats with pitches of 512 B and 64 KiB, in tiles of 32 x 8 x 2.
    const TILED: Words = [0x1000, 0, 7 << 7 | 2 << 4, 32, 0x1000, 0, 0, 0, 99, 49, 2, 0, 0, 31 << 24, 1 << 8 | 7, 0];

    #[test]
    fn tiles_are_cut_to_the_tensor() {
        assert!(TensorMap::decode(&TILED, 2, false).is_none() && TensorMap::decode(&TILED, 3, true).is_none());
        let map = TensorMap::decode(&TILED, 3, false).unwrap();
        let rows = |address, bytes, rows| Rows { address, bytes, rows, pitch: 512 };
        assert_eq!(map.rows_at(&[0, 0, 0], 0), [rows(0x1000, 128, 8), rows(0x11000, 128, 8)]);
        assert_eq!(map.rows_at(&[96, -3i32 as u32, 2], 0), [rows(0x21000 + 384, 16, 5)]);
        assert_eq!((map.rows_at(&[100, 0, 0], 0), map.bytes()), (vec![], 2048));
    }

    #[test]
    fn a_description_is_encoded_as_the_driver_does_it() {
        let (sizes, pitches, steps) = (vec![100, 50, 3], vec![512, 64 << 10], vec![1; 3]);
        let sides = vec![32, 8, 2];
        let map =
            Description { address: 0x1000, element: 7, sizes, pitches, sides, steps, swizzle: 0, fills_nan: false };
        assert_eq!(map.encode(), Some(TILED));
        assert_eq!(Description { swizzle: 2, ..map }.encode(), None);
    }

    #[test]
    fn a_step_leaves_out_rows() {
        let mut words = TILED;
        words[13] |= 2 << 3;
        let map = TensorMap::decode(&words, 3, false).unwrap();
        assert_eq!(
            (map.rows_at(&[0, 0, 2], 0), map.bytes()),
            (vec![Rows { address: 0x21000, bytes: 128, rows: 3, pitch: 1536 }], 768)
        );
    }

    #[test]
    fn im2col_takes_one_tap_of_a_padded_filter() {
        // Two images of 3 x 3 pixels of 16 B, for a 3 x 3 filter with a padding of 1: every corner is -1. A copy takes 12 pixels.
        let words = [0, 0, 1 | 3 << 4, 1, 3, 9, 0, 0, 15, 2, 2, 1, 0, 15 << 24, u32::MAX, 11];
        let map = TensorMap::decode(&words, 4, true).unwrap();
        let pixels = |offsets| {
            let parts = map.rows_at(&[0, u32::MAX, u32::MAX, 0], offsets).into_iter();
            Vec::from_iter(parts.flat_map(|part| {
                (0..i64::from(part.rows)).map(move |row| (part.address as i64 + row * part.pitch) / 16)
            }))
        };
        assert_eq!((pixels(0x0101), map.bytes()), (Vec::from_iter(0..12), 192));
        assert_eq!(pixels(0x0000), [0, 1, 3, 4]);
        assert_eq!(pixels(0x0201), [3, 4, 5, 6, 7, 8, 12, 13, 14]);
    }
}
