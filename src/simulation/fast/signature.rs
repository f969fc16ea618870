//! What a launch does, in a form that can be compared with other launches.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{
    base::bits::mix,
    config::Hardware,
    model::{TouchReader, types::Line},
    trace::{DecodeError, Kernel, Launch},
};

/// So many of a warp's records are looked at.
const DEPTH: u64 = 512;
/// A load whose range is so much smaller than another's, or than L2, brings too little to matter.
const MINOR_SHARE: f64 = 0.01;

pub(super) struct Signature {
    /// Equal for launches whose first, middle and last blocks move through memory in the same way.
    pub shape: u64,
    /// The first line that each instruction touches.
    pub first_lines: Vec<Line>,
    /// Those of the loads that matter, each with the bytes that it ranges over.
    pub inputs: Vec<(Line, f64)>,
}

pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Equal for launches of one kernel with the same dimensions and resources.
pub(super) fn kind_of(launch: &Launch) -> u64 {
    let Launch { name, grid, block, cluster, registers, shared_bytes, barriers, marks, notes, .. } = launch;
    hash_of((
        name,
        grid,
        block,
        cluster,
        registers,
        shared_bytes,
        barriers,
        notes,
        marks.traffic_missing,
        marks.cycles_guessed,
    ))
}

/// What one instruction touches.
struct Stream {
    first: u64,
    latest: u64,
    lowest: u64,
    highest: u64,
    writes: bool,
}

impl Signature {
    pub(super) fn of(gpu: &Hardware, kernel: &Kernel) -> Result<Self, DecodeError> {
        let mut reader = TouchReader::new(gpu, kernel);
        // Launches can number their instructions differently, so the streams are in the order in which they start.
        let (mut streams, mut places) = (Vec::new(), vec![None; kernel.instructions().len()]);
        let (last, mut shape) = (kernel.launch().blocks() - 1, hash_of(kernel.stored_blocks()));
        let mut chosen = vec![0, last / 2, last];
        chosen.dedup();
        for index in chosen {
            let Some(block) = kernel.blocks_from(index).read()? else { continue };
            reader.read(&block, DEPTH, |touch| {
                let line = touch.line.0;
                let place = *places[touch.instruction as usize].get_or_insert_with(|| {
                    streams.push(Stream {
                        first: line,
                        latest: line,
                        lowest: line,
                        highest: line,
                        writes: touch.writes(),
                    });
                    streams.len() - 1
                });
                let Stream { latest, lowest, highest, .. } = &mut streams[place];
                let step = line.wrapping_sub(std::mem::replace(latest, line));
                shape = mix(shape.rotate_left(17) ^ step << 8 ^ u64::from(touch.sectors.count()));
                (*lowest, *highest) = (line.min(*lowest), line.max(*highest));
            })?;
        }
        let input = |own: &Stream| (Line(own.first), ((own.highest - own.lowest) as f64 + 1.0) * gpu.line.0 as f64);
        let mut inputs = Vec::from_iter(streams.iter().filter(|own| !own.writes).map(input));
        let widest = inputs.iter().map(|&(_, bytes)| bytes).fold(0.0, f64::max).min(gpu.l2.size.0 as f64);
        inputs.retain(|&(_, bytes)| bytes >= MINOR_SHARE * widest);
        Ok(Self { shape, inputs, first_lines: streams.iter().map(|own| Line(own.first)).collect() })
    }
}
