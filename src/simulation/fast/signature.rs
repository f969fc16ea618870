//! What a launch does, in a form that can be compared with other launches.

use std::hash::{DefaultHasher, Hash, Hasher};

use hashbrown::HashMap;

use crate::{
    base::bits::mix,
    config::Hardware,
    model::{TouchReader, types::Line},
    trace::{DecodeError, Kernel, Launch},
};

/// So many of a warp's records are looked at.
const DEPTH: u64 = 512;
/// An instruction with less of a launch's traffic does not decide its time.
const MINOR_SHARE: f64 = 0.03;

pub(super) struct Signature {
    /// Equal for launches whose first, middle and last blocks move through memory in the same way.
    pub shape: u64,
    /// The first line that each instruction touches.
    pub first_lines: Vec<Line>,
    /// Those of the loads that bring most of the data. What all of a wide grid's blocks read is fetched only once.
    pub inputs: Vec<Line>,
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

impl Signature {
    pub(super) fn of(gpu: &Hardware, kernel: &Kernel) -> Result<Self, DecodeError> {
        let mut reader = TouchReader::new(gpu, kernel);
        // By instruction: its latest line, and its place in `met`.
        let mut latest = vec![None; kernel.instructions().len()];
        let mut met = Vec::<(Line, bool, u64)>::new();
        let (last, mut shape) = (kernel.launch().blocks() - 1, hash_of(kernel.stored_blocks()));
        let mut chosen = vec![0, last / 2, last];
        chosen.dedup();
        // The lines on which the blocks' instructions start, and those on which several blocks' do.
        let (mut starts, mut common) = (HashMap::new(), Vec::new());
        for index in chosen {
            let Some(block) = kernel.blocks_from(index).read()? else { continue };
            let mut has_started = vec![false; latest.len()];
            reader.read(&block, DEPTH, |touch| {
                if !std::mem::replace(&mut has_started[touch.instruction as usize], true)
                    && *starts.entry(touch.line.0).or_insert(index) != index
                {
                    common.push(touch.line);
                }
                let (line, place) = latest[touch.instruction as usize].get_or_insert_with(|| {
                    met.push((touch.line, touch.writes(), 0));
                    (touch.line, met.len() - 1)
                });
                let step = touch.line.0.wrapping_sub(std::mem::replace(line, touch.line).0);
                shape = mix(shape.rotate_left(17) ^ step << 8 ^ u64::from(touch.sectors.count()));
                met[*place].2 += 1;
            })?;
        }
        let least = MINOR_SHARE * met.iter().map(|&(_, _, lines)| lines).sum::<u64>() as f64;
        let is_wide = kernel.stored_blocks() >= u64::from(gpu.sm.count) / 2;
        let inputs = met
            .iter()
            .filter(|&&(line, writes, lines)| !writes && lines as f64 >= least && !(is_wide && common.contains(&line)));
        Ok(Self {
            shape,
            inputs: inputs.map(|own| own.0).collect(),
            first_lines: met.iter().map(|own| own.0).collect(),
        })
    }
}
