//! The GPU's memory: global arrays, and the variables in the constant bank and in shared memory.

use super::types::Type;
use crate::{Error, Result, base::text, stats::ArrayUsage, trace::Space};

/// Where the other spaces appear among generic addresses, in units of `1 << WINDOW_BITS`.
const WINDOWS: [(Space, u64); 4] =
    [(Space::Shared, 1), (Space::Local, 2), (Space::Constant, 3), (Space::Constant, PARAMETER_WINDOW >> WINDOW_BITS)];
const WINDOW_BITS: u32 = 40;
/// A kernel's parameters are in the constant bank, but their generic addresses count as global.
pub(crate) const PARAMETER_WINDOW: u64 = 5 << WINDOW_BITS;
pub(crate) const FUNCTIONS_START: u64 = 4 << WINDOW_BITS;
const ARRAYS_START: u64 = 16 << WINDOW_BITS;
/// Arrays lie so far apart that no index strays from one into another.
const ARRAY_BITS: u32 = 38;
const MAX_ARRAY_BYTES: u64 = 64 << 30;
const PAGE_BYTES: u64 = 2 << 20;
/// The driver keeps the start of shared memory for itself.
pub(crate) const SHARED_START: u64 = 1024;

pub(crate) struct Array {
    pub name: String,
    pub address: u64,
    pub bytes: Vec<u8>,
    pub element: Type,
    pub shape: Vec<u64>,
    pub is_argument: bool,
    lane_loads: u64,
    /// A bit for each element at which a load started.
    loaded: Vec<u8>,
    /// Whether some of the blocks that load from it did not run, so that `loaded` lacks their bits.
    has_unseen_loads: bool,
}

/// A variable in the constant bank or in shared memory.
pub(crate) struct Placed {
    pub name: String,
    pub space: Space,
    pub address: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Memory {
    pub arrays: Vec<Array>,
    pub variables: Vec<Placed>,
    pub constant: Vec<u8>,
    /// Where the arrays would end if `cudaMalloc` had packed them. Their low address bits follow that.
    packed_end: u64,
}

/// What turns an offset in `space` into a generic address.
pub(crate) fn window(space: Space) -> u64 {
    WINDOWS.iter().find(|(own, _)| *own == space).map_or(0, |(_, number)| number << WINDOW_BITS)
}

/// The windows among generic addresses start at multiples of 2^32, so dropping the upper bits gives an offset.
#[inline(always)]
pub(crate) fn address_bits(space: Space) -> u64 {
    if space == Space::Global { u64::MAX } else { u32::MAX.into() }
}

/// An address just outside a window counts for it, so that an error names the right space.
#[inline(always)]
pub(crate) fn space_of(generic: u64) -> Space {
    let number = generic.wrapping_add(1 << (WINDOW_BITS - 1)) >> WINDOW_BITS;
    WINDOWS.iter().find(|(_, own)| *own == number).map_or(Space::Global, |(space, _)| *space)
}

pub(crate) fn is_parameter(generic: u64) -> bool {
    generic >> WINDOW_BITS == PARAMETER_WINDOW >> WINDOW_BITS
}

pub(crate) fn zeros<T: bytemuck::Zeroable>(count: u64) -> Result<Vec<T>> {
    let zeros = usize::try_from(count).ok().filter(|_| count <= MAX_ARRAY_BYTES).map(bytemuck::try_zeroed_vec);
    let size = text::bytes(count.saturating_mul(size_of::<T>() as u64));
    zeros.and_then(|zeros| zeros.ok()).ok_or_else(|| Error::input(format!("there is no room for {size}; use less")))
}

/// The little-endian number in up to eight bytes.
#[inline(always)]
pub(crate) fn read(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)),
    }
}

#[inline(always)]
pub(crate) fn write(bytes: &mut [u8], value: u64) {
    // A copy of a length that the compiler does not know is a call.
    let all = value.to_le_bytes();
    match bytes.len() {
        1 => bytes[0] = all[0],
        2 => bytes.copy_from_slice(&all[..2]),
        4 => bytes.copy_from_slice(&all[..4]),
        length => bytes.copy_from_slice(&all[..length]),
    }
}

impl Memory {
    pub(crate) fn allocate(
        &mut self,
        name: String,
        element: Type,
        shape: Vec<u64>,
        bytes: Vec<u8>,
    ) -> Result<&mut Array> {
        let size = bytes.len() as u64;
        let start = self.packed_end.next_multiple_of(if size > PAGE_BYTES / 2 { PAGE_BYTES } else { 512 });
        self.packed_end = (start + size) % (1 << 30);
        let address = ARRAYS_START + ((self.arrays.len() as u64) << ARRAY_BITS) + start;
        let loaded = zeros(size / element.bytes() / 8 + 2)?;
        Ok(self.arrays.push_mut(Array {
            name,
            address,
            bytes,
            element,
            shape,
            is_argument: false,
            lane_loads: 0,
            loaded,
            has_unseen_loads: false,
        }))
    }

    /// The position of the array that `address` is in or near.
    #[inline(always)]
    pub(crate) fn array_near(&self, address: u64) -> Option<usize> {
        let position = address.wrapping_sub(ARRAYS_START - (1 << (ARRAY_BITS - 1))) >> ARRAY_BITS;
        (position < self.arrays.len() as u64).then_some(position as usize)
    }

    /// Adds a variable to the constant bank, and returns its position among the variables.
    pub(crate) fn add_constant(&mut self, name: String, alignment: u64, bytes: &[u8]) -> usize {
        let address = (self.constant.len() as u64).next_multiple_of(alignment);
        self.constant.resize(address as usize, 0);
        self.constant.extend(bytes);
        self.variables.push(Placed { name, space: Space::Constant, address, bytes: bytes.len() as u64 });
        self.variables.len() - 1
    }

    /// The zero-ended text at a global address.
    pub(crate) fn text(&self, address: u64) -> Option<String> {
        let array = &self.arrays[self.array_near(address)?];
        let bytes = array.bytes.get(usize::try_from(address.checked_sub(array.address)?).ok()?..)?;
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }

    /// For each array, so far.
    pub(crate) fn lane_loads(&self) -> Vec<u64> {
        self.arrays.iter().map(|array| array.lane_loads).collect()
    }

    /// Counts the loads since `before` again for each of `blocks` that do not run.
    pub(crate) fn repeat_loads_since(&mut self, before: &[u64], blocks: u64) {
        for (array, before) in self.arrays.iter_mut().zip(before) {
            let unseen = (array.lane_loads - before).saturating_mul(blocks);
            array.lane_loads = array.lane_loads.saturating_add(unseen);
            array.has_unseen_loads |= unseen > 0;
        }
    }

    /// What the launch that just ended loaded from each array. The next one counts from zero.
    pub(crate) fn take_usage(&mut self) -> Vec<ArrayUsage> {
        let usage = |array: &mut Array| {
            let clear = |word: &mut u8| if *word == 0 { 0 } else { u64::from(std::mem::take(word).count_ones()) };
            let is_whole = !std::mem::take(&mut array.has_unseen_loads);
            ArrayUsage {
                name: array.name.clone(),
                space: "global".into(),
                bytes: array.bytes.len() as u64,
                lane_loads: std::mem::take(&mut array.lane_loads),
                distinct_values_loaded: Some(array.loaded.iter_mut().map(clear).sum()).filter(|_| is_whole),
            }
        };
        self.arrays.iter_mut().filter(|array| array.is_argument || array.lane_loads > 0).map(usage).collect()
    }
}

impl Array {
    /// PTX declares most variables as bytes.
    pub(crate) fn retype(&mut self, element: Type) {
        if element.bytes() >= self.element.bytes() {
            (self.element, self.shape) = (element, vec![self.bytes.len() as u64 / element.bytes()]);
        }
    }

    /// Each of `runs` is an offset inside the array, and a bit for each element from there on that a lane loaded.
    #[inline(always)]
    pub(crate) fn count_loads(&mut self, mask: u32, runs: impl Iterator<Item = (u64, u8)>) {
        self.lane_loads += u64::from(mask.count_ones());
        let shift = self.element.bytes().trailing_zeros();
        for (offset, run) in runs {
            let element = (offset >> shift) as usize;
            let bits = u16::from(run) << ((offset >> shift) % 8);
            self.loaded[element / 8] |= bits as u8;
            if run > 1 {
                self.loaded[element / 8 + 1] |= (bits >> 8) as u8;
            }
        }
    }
}
