//! Takes the PTX out of a fat binary, in which nvcc keeps a file's kernels for several architectures.
//!
//! A header of 16 bytes gives its own size and that of the entries. An entry's header has, in bytes from its start:
//!
//! ```text
//!  0  kind, which is 1 for PTX     16  size when compressed           40  flags
//!  4  size of the header           20  where ptxas's options are told 56  size when unpacked
//!  8  size of the content          28  architecture
//! ```

use std::io::Read;

use crate::source::ptx::{MAX_FILE_BYTES, memory};

const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
const PTX: usize = 1;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
/// As `sm_90a` is.
const SPECIFIC: usize = 0x10_0000;

pub(super) struct Ptx {
    pub text: String,
    /// For ptxas.
    pub options: String,
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    bytes.get(at..at.checked_add(size)?).map(|own| memory::read(own) as usize)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}

fn unpack(header: &[u8], content: &[u8]) -> Option<Ptx> {
    let (flags, packed) = (number(header, 40, 8)?, content.get(..number(header, 16, 4)?)?);
    let size = number(header, 56, 8).filter(|&size| size as u64 <= MAX_FILE_BYTES)?;
    let mut unpacked = Vec::new();
    match flags {
        _ if flags & ZSTD != 0 => {
            _ = zstd::Decoder::new(packed).ok()?.take(size as u64).read_to_end(&mut unpacked).ok()?
        }
        _ if flags & LZ4 != 0 => unpacked = lz4_flex::block::decompress(packed, size).ok()?,
        _ => unpacked = content.to_vec(),
    }
    let told = number(header, 20, 4).filter(|&told| told > 0);
    let options = told.and_then(|told| header.get(number(header, told, 4)?..)?.get(..number(header, told + 4, 4)?));
    Some(Ptx { text: text(&unpacked), options: text(options.unwrap_or_default()) })
}

/// That for the newest architecture up to the GPU's, or else for the oldest. An image may also be PTX itself.
pub(super) fn best_ptx(image: &[u8], architecture: u32) -> Option<Ptx> {
    if !image.starts_with(&MAGIC) {
        return (!image.starts_with(b"\x7fELF")).then(|| Ptx { text: text(image), options: String::new() });
    }
    let (mut rest, mut entries) = (image.get(number(image, 6, 2)?..)?.get(..number(image, 8, 8)?)?, Vec::new());
    while !rest.is_empty() {
        let header = rest.split_off(..number(rest, 4, 4)?)?;
        let content = rest.split_off(..number(header, 8, 8)?)?;
        if number(header, 0, 2)? == PTX {
            entries.push((number(header, 28, 4)? as u32, header, content));
        }
    }
    let rank = |own: u32, header| {
        (own > architecture, own.abs_diff(architecture), !number(header, 40, 8).unwrap_or(0) & SPECIFIC)
    };
    let (_, header, content) = entries.into_iter().min_by_key(|&(own, header, _)| rank(own, header))?;
    unpack(header, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fat_binary(entries: &[(usize, u32, usize, &str)]) -> Vec<u8> {
        let mut all = Vec::new();
        for &(kind, architecture, flags, text) in entries {
            let content = match flags {
                ZSTD => zstd::encode_all(text.as_bytes(), 1).unwrap(),
                LZ4 => lz4_flex::block::compress(text.as_bytes()),
                _ => text.into(),
            };
            let [kind, flags, size, unpacked] = [kind, flags, content.len(), text.len()].map(|number| number as u32);
            let header = [kind, 76, size, 0, size, 64, 0, architecture, 0, 0, flags, 0, 0, 0, unpacked, 0, 72, 3];
            all.extend([bytemuck::cast_slice(&header), &b"-O0\0"[..], &content].concat());
        }
        [&MAGIC[..], &[1, 0, 16, 0], &all.len().to_le_bytes(), &all].concat()
    }

    #[test]
    fn the_newest_ptx_that_the_gpu_runs_is_taken() {
        let image =
            fat_binary(&[(2, 90, 0, "cubin"), (PTX, 75, LZ4, "old"), (PTX, 90, ZSTD, "own"), (PTX, 120, 0, "new")]);
        let taken = [60, 89, 90, 120].map(|architecture| best_ptx(&image, architecture).unwrap().text);
        assert_eq!(taken, ["old", "old", "own", "new"]);
        assert_eq!(best_ptx(&image, 90).unwrap().options, "-O0");
        assert!(best_ptx(&fat_binary(&[(2, 90, 0, "cubin")]), 90).is_none());
        assert!((MAGIC.len()..image.len()).all(|cut| best_ptx(&image[..cut], 90).is_none()));
    }
}
