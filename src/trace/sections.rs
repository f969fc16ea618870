//! Metadata: bincode values in tagged, length-prefixed sections, so that later versions can add some.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{DecodeError, Launch, varint};

pub(super) type Tag = [u8; 4];

pub(super) const KERNEL: Tag = *b"kern";
pub(super) const MARKS: Tag = *b"mark";
pub(super) const GRID: Tag = *b"grid";
pub(super) const BARRIERS: Tag = *b"bars";
pub(super) const NON_BLOCKING: Tag = *b"nblk";
pub(super) const RANGES: Tag = *b"nvtx";
pub(super) const FAILURE: Tag = *b"fail";
pub(super) const FAULTS: Tag = *b"falt";
pub(super) const REPEAT: Tag = *b"rept";
pub(super) const VERSION: Tag = *b"vers";
pub(super) const STREAM_ORDER: Tag = *b"ordr";
pub(super) const TRANSFER: Tag = *b"xfer";
pub(super) const HOST_COPY: Tag = *b"copy";
pub(super) const ALLOCATION: Tag = *b"allo";
pub(super) const INSTRUCTIONS: Tag = *b"inst";
pub(super) const L2_POLICIES: Tag = *b"plcy";
pub(super) const STEPS: Tag = *b"step";
pub(super) const FETCHES: Tag = *b"ftch";
pub(super) const EXTRA_PASSES: Tag = *b"pass";
pub(super) const LANE_WORK: Tag = *b"lane";
pub(super) const FORMS: Tag = *b"form";
pub(super) const CHUNKS: Tag = *b"chnk";
pub(super) const SHIFTS: Tag = *b"shft";
pub(super) const EXTENSIONS: Tag = *b"xtnd";

/// These add to the [`KERNEL`] before them.
pub(super) const OF_LAUNCH: [Tag; 7] = [MARKS, GRID, BARRIERS, NON_BLOCKING, RANGES, FAILURE, FAULTS];

/// A kernel in the file's directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KernelEntry {
    pub launch: Launch,
    /// Blocks stored, which may be fewer than the grid's.
    pub blocks: u64,
    pub records: u64,
    pub warp_instructions: u64,
    pub tables_offset: u64,
    /// The earlier launch whose records it uses. Its own tables then hold only their shifts.
    #[serde(skip)]
    pub repeats: Option<usize>,
}

pub(super) fn put(out: &mut Vec<u8>, tag: Tag, value: &impl Serialize) {
    let bytes = bincode::serde::encode_to_vec(value, bincode::config::standard());
    out.extend(tag);
    varint::put_counted(out, &bytes.expect("metadata is plain data"));
}

pub(super) fn take<'a>(input: &mut &'a [u8]) -> Result<(Tag, &'a [u8]), DecodeError> {
    Ok((varint::take_array(input)?, varint::take_counted(input)?))
}

/// Bytes after the value are fields of a later version, and are passed over.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let config = bincode::config::standard().with_limit::<{ 256 << 20 }>();
    bincode::serde::decode_from_slice(bytes, config).map(|(value, _)| value).map_err(|_| DecodeError::Value)
}
