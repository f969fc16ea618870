//! The GPU's memory: global arrays, and the variables in the constant bank and in shared memory.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use memmap2::MmapMut;

use super::{byte_set::ByteSet, texture::Texture, types::Type};
use crate::{Error, Result, base::text, trace::Space};

/// Where the other spaces appear among generic addresses, in units of `1 << WINDOW_BITS`.
const WINDOWS: [(Space, u64); 4] =
    [(Space::Shared, 1), (Space::Local, 2), (Space::Constant, 3), (Space::Constant, PARAMETER_WINDOW >> WINDOW_BITS)];
const WINDOW_BITS: u32 = 40;
/// A kernel's parameters are in the constant bank, but their generic addresses count as global.
pub(crate) const PARAMETER_WINDOW: u64 = 5 << WINDOW_BITS;
pub(crate) const FUNCTIONS_START: u64 = 4 << WINDOW_BITS;
const ARRAYS_START: u64 = 16 << WINDOW_BITS;
/// The first arrays each have a region so large that no index strays from one into another.
const REGION_BITS: u32 = 38;
const REGIONS: usize = 256;
/// Strings and other small variables leave the other regions to arrays of at least this size.
const SMALL_REGIONS: usize = 64;
const SMALL_BYTES: u64 = 4 << 10;
/// Further arrays follow the regions, this far apart, and end below the addresses of a program's own memory.
const FURTHER_GAP: u64 = 64 << 10;
const FURTHER_START: u64 = ARRAYS_START + ((REGIONS as u64) << REGION_BITS);
const FURTHER_END: u64 = 84 << WINDOW_BITS;
const MAX_ARRAY_BYTES: u64 = 64 << 30;
pub(crate) const PAGE_BYTES: u64 = 2 << 20;
/// The driver keeps the start of shared memory for itself.
pub(crate) const SHARED_START: u64 = 1024;

pub(crate) enum Bytes {
    Own(Vec<u8>),
    /// Memory that a running program shares with the GPU.
    Mapped(MmapMut),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The launch is given a pointer to it.
    Argument,
    Variable,
    Allocation,
    /// Its position is free for another array.
    Freed,
}

pub(crate) struct Array {
    pub name: String,
    pub address: u64,
    pub bytes: Bytes,
    pub element: Type,
    pub shape: Vec<u64>,
    pub role: Role,
    /// Whether anyone has said what its elements are, so that they can be counted.
    pub is_typed: bool,
    /// Whether the trace knows it by its present name.
    pub is_announced: bool,
    /// The bytes that have been written, as long as some have not.
    pub written: Option<ByteSet>,
    /// Changes whenever its contents may have.
    pub version: u64,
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
    pub constant_version: u64,
    /// A handle is a position plus one.
    pub textures: Vec<Texture>,
    /// The position of the array in each region, and of each other array by its address.
    regions: Vec<usize>,
    others: BTreeMap<u64, usize>,
    freed: Vec<usize>,
    /// Where the arrays would end if `cudaMalloc` had packed them. Their low address bits follow that.
    packed_end: u64,
    further_bytes: u64,
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl DerefMut for Bytes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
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

/// An address in another block's shared memory has that block's rank, plus one, in these bits.
const RANK_SHIFT: u32 = 24;

pub(crate) fn in_block_of_rank(address: u64, rank: u32) -> u64 {
    address & !(0xff << RANK_SHIFT) | u64::from(rank.wrapping_add(1) as u8) << RANK_SHIFT
}

/// There is none in a block's plain address of its own shared memory.
#[inline(always)]
pub(crate) fn rank_in_address(address: u64) -> Option<u32> {
    (address as u32 >> RANK_SHIFT).checked_sub(1)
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
        let alignment = if size > PAGE_BYTES / 2 { PAGE_BYTES } else { 512 };
        // As from `cudaMalloc`, a loop that allocates and frees gets the same addresses in every round.
        let is_alike = |position: &usize| self.arrays[*position].shape == shape && self.regions.contains(position);
        if let Some(position) = self.freed.iter().copied().filter(is_alike).min() {
            self.freed.retain(|&own| own != position);
            let array = Array::new(name, self.arrays[position].address, Bytes::Own(bytes));
            return Ok(self.put(position, Array { element, shape, is_typed: true, ..array }));
        }
        let position = self.freed.last().copied().unwrap_or(self.arrays.len());
        let most = if size < SMALL_BYTES { SMALL_REGIONS } else { REGIONS };
        let region = self.regions.iter().position(|&own| own == position).or_else(|| {
            (self.regions.len() < most).then(|| self.regions.push(position)).map(|()| self.regions.len() - 1)
        });
        let address = if let Some(region) = region {
            let start = self.packed_end.next_multiple_of(alignment);
            self.packed_end = (start + size) % (1 << 30);
            ARRAYS_START + ((region as u64) << REGION_BITS) + start
        } else {
            let start = (self.further_bytes + FURTHER_GAP).next_multiple_of(alignment);
            if FURTHER_START + start + size > FURTHER_END {
                return Err(Error::input("the GPU's addresses are used up; allocate less often"));
            }
            self.further_bytes = start + size;
            self.others.insert(FURTHER_START + start, position);
            FURTHER_START + start
        };
        self.freed.pop();
        let array = Array { element, shape, is_typed: true, ..Array::new(name, address, Bytes::Own(bytes)) };
        Ok(self.put(position, array))
    }

    /// Adds an array at an address of the host's.
    pub(crate) fn map(&mut self, name: String, address: u64, bytes: MmapMut) -> &mut Array {
        let vacant = self.freed.iter().rposition(|position| !self.regions.contains(position));
        let position = vacant.map_or(self.arrays.len(), |place| self.freed.remove(place));
        self.others.insert(address, position);
        self.put(position, Array::new(name, address, Bytes::Mapped(bytes)))
    }

    fn put(&mut self, position: usize, array: Array) -> &mut Array {
        if position == self.arrays.len() {
            return self.arrays.push_mut(array);
        }
        self.arrays[position] = Array { version: self.arrays[position].version + 1, ..array };
        &mut self.arrays[position]
    }

    /// Returns the array's size, if one starts at `address`. It keeps its name, for the note on a later use.
    pub(crate) fn free(&mut self, address: u64) -> Option<u64> {
        let position = self.array_near(address)?;
        let array = Some(&mut self.arrays[position]).filter(|own| own.address == address && own.role != Role::Freed)?;
        let size = std::mem::replace(&mut array.bytes, Bytes::Own(Vec::new())).len();
        (array.role, array.written, array.version) = (Role::Freed, None, array.version + 1);
        self.others.remove(&address);
        self.freed.push(position);
        Some(size as u64)
    }

    /// The position of the array that `address` is in or near.
    #[inline(always)]
    pub(crate) fn array_near(&self, address: u64) -> Option<usize> {
        let region = address.wrapping_sub(ARRAYS_START - (1 << (REGION_BITS - 1))) >> REGION_BITS;
        self.regions.get(region as usize).copied().or_else(|| self.other_near(address))
    }

    #[inline(never)]
    fn other_near(&self, address: u64) -> Option<usize> {
        let (_, &position) = self.others.range(..=address).next_back()?;
        let array = &self.arrays[position];
        (address - array.address < array.bytes.len() as u64 + FURTHER_GAP).then_some(position)
    }

    /// From a generic address in an array or in the constant bank to the end of that.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        if space_of(address) == Space::Constant {
            return self.constant.get(address as u32 as usize..);
        }
        let array = &self.arrays[self.array_near(address)?];
        array.bytes.get(usize::try_from(address.checked_sub(array.address)?).ok()?..)
    }

    /// What the host's copy does. Returns `None` if the bytes do not fit there.
    pub(crate) fn store(&mut self, address: u64, data: &[u8]) -> Option<()> {
        let mut is_change = self.bytes_from(address)?.get(..data.len())? != data;
        let (bytes, version) = if space_of(address) == Space::Constant {
            (&mut self.constant[address as u32 as usize..], &mut self.constant_version)
        } else {
            let array = self.array_near(address).map(|position| &mut self.arrays[position])?;
            let offset = (address - array.address) as usize;
            is_change |= array.written.as_mut().is_some_and(|written| written.insert(offset..offset + data.len()));
            array.written.take_if(|written| written.is_full());
            (&mut array.bytes[offset..], &mut array.version)
        };
        if is_change {
            bytes[..data.len()].copy_from_slice(data);
            *version += 1;
        }
        Some(())
    }

    pub(crate) fn texture(&self, handle: u64) -> Option<&Texture> {
        self.textures.get((handle as usize).wrapping_sub(1))
    }

    /// Adds a variable to the constant bank, and returns its position among the variables.
    pub(crate) fn add_constant(&mut self, name: String, alignment: u64, bytes: &[u8]) -> usize {
        let address = (self.constant.len() as u64).next_multiple_of(alignment);
        self.constant.resize(address as usize, 0);
        self.constant.extend(bytes);
        self.variables.push(Placed { name, space: Space::Constant, address, bytes: bytes.len() as u64 });
        self.variables.len() - 1
    }
}

impl Array {
    fn new(name: String, address: u64, bytes: Bytes) -> Self {
        Self {
            name,
            address,
            shape: vec![bytes.len() as u64],
            bytes,
            element: Type::B8,
            role: Role::Variable,
            is_typed: false,
            is_announced: false,
            written: None,
            version: 0,
        }
    }

    /// PTX declares most variables as bytes.
    pub(crate) fn retype(&mut self, element: Type) {
        if element.bytes() >= self.element.bytes() {
            (self.element, self.shape) = (element, vec![self.bytes.len() as u64 / element.bytes()]);
        }
    }
}
