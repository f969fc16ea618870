//! Frames: the checksummed, optionally compressed pieces that a trace file consists of.

use std::{fmt, io, io::Write};

use super::varint::{take_array, take_bytes};

pub(crate) const MAGIC: [u8; 8] = *b"\x89WTRACE\n";
pub(super) const END_MAGIC: [u8; 8] = *b"\nECARTW\x89";
pub(super) const VERSION: u32 = 3;
/// A trace in which nothing repeats needs no more, and earlier releases can read it.
pub(super) const VERSION_WITHOUT_REPEATS: u32 = 2;
const MAX_BYTES: usize = 256 << 20;
/// LZ4 cannot expand its input further, so a frame that claims to is refused before memory is taken.
const MAX_EXPANSION: usize = 255;

/// How a file departs from the format. Small, because it travels the hottest paths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DecodeError {
    Short,
    Checksum,
    Value,
    TooLarge,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symptom = match self {
            Self::Short => "data ends early",
            Self::Checksum => "a checksum does not match",
            Self::Value => "a value is out of range",
            Self::TooLarge => {
                return f.write_str("a part of the trace is larger than warpsim reads; trace less at a time");
            }
        };
        write!(f, "the trace is corrupt ({symptom}); copy or convert it again")
    }
}

impl From<DecodeError> for crate::Error {
    fn from(damage: DecodeError) -> Self {
        Self::input(damage.to_string())
    }
}

/// The offset takes part, so that a frame read from the wrong place fails too.
fn checksum(offset: u64, content_bytes: u32, stored: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&offset.to_le_bytes());
    crc.update(&content_bytes.to_le_bytes());
    crc.update(stored);
    crc.finalize()
}

/// Appends a frame at `offset` and returns its length in the file.
pub(super) fn write(out: &mut impl Write, offset: u64, content: &[u8]) -> io::Result<u64> {
    if content.len() > MAX_BYTES {
        return Err(io::Error::other("one block or table of the trace is over 256 MiB; trace less at a time"));
    }
    let compressed = lz4_flex::compress(content);
    let stored = if compressed.len() < content.len() { &compressed } else { content };
    let head = [stored.len() as u32, content.len() as u32, checksum(offset, content.len() as u32, stored)];
    out.write_all(head.map(u32::to_le_bytes).as_flattened())?;
    out.write_all(stored)?;
    Ok((size_of_val(&head) + stored.len()) as u64)
}

/// Replaces `content` with that of the frame at `offset`.
pub(super) fn read(file: &[u8], offset: u64, content: &mut Vec<u8>) -> Result<(), DecodeError> {
    read_up_to(MAX_BYTES, file, offset, content)
}

pub(super) fn read_up_to(
    most_bytes: usize,
    file: &[u8],
    offset: u64,
    content: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let mut input = file;
    take_bytes(&mut input, offset)?;
    let mut word = || take_array(&mut input).map(u32::from_le_bytes);
    let stored_bytes = word()?;
    let content_bytes = word()?;
    let expected = word()?;
    let stored = take_bytes(&mut input, stored_bytes.into())?;
    if checksum(offset, content_bytes, stored) != expected {
        return Err(DecodeError::Checksum);
    }
    let length = content_bytes as usize;
    if length > stored.len().saturating_mul(MAX_EXPANSION) {
        return Err(DecodeError::Value);
    } else if length > most_bytes {
        return Err(DecodeError::TooLarge);
    }
    content.reserve_exact(length.saturating_sub(content.len()));
    content.resize(length, 0);
    if length == stored.len() {
        content.copy_from_slice(stored);
    } else if lz4_flex::decompress_into(stored, content).ok() != Some(length) {
        return Err(DecodeError::Value);
    }
    Ok(())
}
