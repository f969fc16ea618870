//! LEB128 integers, the unit of every record stream.

use super::DecodeError;

pub(super) fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Zigzag order keeps small negative numbers short.
pub(super) fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline(always)]
pub(super) fn take(input: &mut &[u8]) -> Result<u64, DecodeError> {
    if let [byte @ ..0x80, rest @ ..] = *input {
        *input = rest;
        return Ok(u64::from(*byte));
    }
    let (mut value, mut shift) = (0, 0);
    while let [byte, rest @ ..] = *input {
        *input = rest;
        value |= u64::from(byte & 0x7f).wrapping_shl(shift);
        if *byte < 0x80 {
            return Ok(value);
        }
        shift = shift.wrapping_add(7);
    }
    Err(DecodeError::Short)
}

#[inline(always)]
pub(super) fn take_signed(input: &mut &[u8]) -> Result<i64, DecodeError> {
    take(input).map(signed)
}

#[inline(always)]
pub(super) fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

pub(super) fn take_bytes<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8], DecodeError> {
    input.split_off(..usize::try_from(length).map_err(|_| DecodeError::Short)?).ok_or(DecodeError::Short)
}

pub(super) fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (array, rest) = input.split_first_chunk().ok_or(DecodeError::Short)?;
    *input = rest;
    Ok(*array)
}

/// Bytes behind their own length.
pub(super) fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(super) fn take_counted<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let length = take(input)?;
    take_bytes(input, length)
}
