//! The GPU's memory: global arrays, and the variables in the constant bank and in shared memory.

use crate::{Error, Result, bits::ones, report::ArrayUsage, text, trace::Space};

use super::{rows::Row, types::Type};

/// Where the other spaces appear among generic addresses, in units of `1 << WINDOW_BITS`.
const WINDOWS: [(Space, u64); 3] = [(Space::Shared, 1), (Space::Local, 2), (Space::Constant, 3)];
const WINDOW_BITS: u32 = 40;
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
    loaded: Vec<u64>,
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

/// An address just outside a window counts for it, so that an error names the right space.
#[inline(always)]
pub(crate) fn space_of(generic: u64) -> Space {
    let number = generic.wrapping_add(1 << (WINDOW_BITS - 1)) >> WINDOW_BITS;
    WINDOWS.iter().find(|(_, own)| *own == number).map_or(Space::Global, |(space, _)| *space)
}

pub(crate) fn zeros<T: bytemuck::Zeroable>(count: u64) -> Result<Vec<T>> {
    let zeros = usize::try_from(count).ok().filter(|_| count <= MAX_ARRAY_BYTES).map(bytemuck::try_zeroed_vec);
    let size = text::bytes(count.saturating_mul(size_of::<T>() as u64));
    zeros.and_then(|zeros| zeros.ok()).ok_or_else(|| Error::input(format!("there is no room for {size}; use less")))
}

/// The little-endian number in up to eight bytes.
#[inline(always)]
pub(crate) fn read(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[inline(always)]
pub(crate) fn write(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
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
        let loaded = zeros(size / element.bytes() / 64 + 1)?;
        Ok(self.arrays.push_mut(Array {
            name,
            address,
            bytes,
            element,
            shape,
            is_argument: false,
            lane_loads: 0,
            loaded,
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

    /// What the launch that just ended loaded from each array. The next one counts from zero.
    pub(crate) fn take_usage(&mut self) -> Vec<ArrayUsage> {
        let usage = |array: &mut Array| {
            let clear = |word: &mut u64| if *word == 0 { 0 } else { u64::from(std::mem::take(word).count_ones()) };
            ArrayUsage {
                name: array.name.clone(),
                space: "global".into(),
                bytes: array.bytes.len() as u64,
                lane_loads: std::mem::take(&mut array.lane_loads),
                distinct_values_loaded: Some(array.loaded.iter_mut().map(clear).sum()),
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

    /// `offsets` are bytes from the array's start, and lie inside it. They are `stride` apart, if that is known.
    #[inline(always)]
    pub(crate) fn count_loads(&mut self, offsets: &Row, mask: u32, stride: Option<i64>) {
        self.lane_loads += u64::from(mask.count_ones());
        let shift = self.element.bytes().trailing_zeros();
        let mut mark = |offset: u64, run: u32| {
            let (element, words) = (offset >> shift, &mut self.loaded);
            let bits = u128::from(run) << (element % 64);
            words[element as usize / 64] |= bits as u64;
            if bits >> 64 != 0 {
                words[element as usize / 64 + 1] |= (bits >> 64) as u64;
            }
        };
        match stride.filter(|_| mask == u32::MAX) {
            Some(0) => mark(offsets[0], 1),
            Some(stride) if stride == 1 << shift => mark(offsets[0], u32::MAX),
            _ => ones(mask).for_each(|lane| mark(offsets[lane], 1)),
        }
    }
}
