//! Formats that list only memory accesses, of all warps and launches interleaved.

pub(crate) mod arrays;
pub(super) mod cutracer;
pub(super) mod lane_csv;
pub(super) mod mem_trace;
mod replay;

use hashbrown::HashMap;

use super::{
    recorder::pointing_lanes,
    regroup::Regrouper,
    sass::{Meaning, Opcode},
};
use crate::{
    Error, Result,
    bits::ones,
    trace::{Instruction, LANES, Launch, Operation, Space},
};

/// What the accesses of one instruction have in common.
enum Kind {
    Modelled { instruction: Instruction, generic: bool, addressing_lanes: u32 },
    Unmodelled { opcode: String },
}

/// One warp's execution of one instruction.
struct Access {
    launch: usize,
    block: [u32; 3],
    /// Any number that tells the block's warps apart.
    warp: u64,
    kind: u32,
    mask: u32,
    addresses: [u64; LANES],
}

struct Launched {
    /// Launches run in this order.
    order: u64,
    /// Its grid and block are zero while they are unknown.
    launch: Launch,
    /// The smallest grid that holds its accesses, and the place in the input that last made that larger.
    extent: ([u32; 3], String),
}

/// All accesses so far. Their keys are a launch's order and index, a block's z and y, its x, and a warp.
struct Accesses {
    warps: Regrouper<5>,
    count: u64,
    launches: Vec<Launched>,
    kinds: Vec<Kind>,
    /// Keyed by program counter and opcode.
    kind_ids: HashMap<Vec<u8>, u32>,
    scratch: Vec<u8>,
}

impl Accesses {
    fn new() -> Self {
        let (launches, kinds, scratch) = Default::default();
        Self { warps: Regrouper::new(), count: 0, launches, kinds, kind_ids: HashMap::new(), scratch }
    }

    fn add_launch(&mut self, order: u64, launch: Launch) -> usize {
        self.launches.push(Launched { order, launch, extent: Default::default() });
        self.launches.len() - 1
    }

    fn note(&mut self, launch: usize, note: &str) {
        let notes = &mut self.launches[launch].launch.notes;
        if !notes.iter().any(|known| known == note) {
            notes.push(note.to_owned());
        }
    }

    fn add_kind(&mut self, kind: Kind) -> u32 {
        self.kinds.push(kind);
        self.kinds.len() as u32 - 1
    }

    fn kind_of_opcode(&mut self, opcode: &[u8], pc: Option<u64>) -> u32 {
        self.scratch.clear();
        self.scratch.extend(pc.unwrap_or(u64::MAX).to_ne_bytes().iter().chain(opcode));
        if let Some(&known) = self.kind_ids.get(&self.scratch) {
            return known;
        }
        let name = String::from_utf8_lossy(opcode).to_uppercase();
        let opcode = Opcode::new(&name);
        let kind = match (opcode.meaning(&[], true), opcode.addressing_lanes()) {
            (Meaning::Access { instruction, generic }, addressing_lanes) => {
                let instruction = Instruction { pc, opcode: Some(name), ..instruction };
                Kind::Modelled { instruction, generic, addressing_lanes }
            }
            _ => Kind::Unmodelled { opcode: name },
        };
        let id = self.add_kind(kind);
        self.kind_ids.insert(self.scratch.clone(), id);
        id
    }

    /// Stands in for a mask. Inactive lanes show address 0, which in shared memory is also a real offset.
    fn active_lanes(&mut self, launch: usize, kind: u32, addresses: &[u64; LANES]) -> u32 {
        self.note(launch, "The trace has no masks, so a lane at address 0 counts as inactive.");
        let (mask, Kind::Modelled { instruction, .. }) = (pointing_lanes(addresses), &self.kinds[kind as usize]) else {
            return u32::MAX;
        };
        let has_offsets = matches!(instruction.space, Space::Shared | Space::Constant);
        if mask == u32::MAX || !has_offsets {
            // A copy's shared destination has a line too, which must not vanish.
            return if instruction.operation == Operation::AsyncCopy { mask.max(1) } else { mask };
        }
        self.note(
            launch,
            "Shared counts are approximate: offset 0 counts only where it continues a stride, or is alone.",
        );
        let leads_to_zero = |near: usize, far: usize| match (addresses.get(near), addresses.get(far)) {
            (Some(&near), Some(&far)) => near != 0 && far == near.wrapping_mul(2),
            _ => false,
        };
        let continues = |&lane: &usize| {
            leads_to_zero(lane + 1, lane + 2) || leads_to_zero(lane.wrapping_sub(1), lane.wrapping_sub(2))
        };
        ones(!mask).find(continues).map_or(mask.max(1), |lane| mask | 1 << lane)
    }

    fn push(&mut self, access: &Access, place: impl FnOnce() -> String) -> Result<()> {
        let &Access { launch, block, warp, kind, mask, ref addresses } = access;
        if block.contains(&u32::MAX) {
            return Err(Error::input(format!("block {block:?} is beyond any grid; mend or delete the line")));
        }
        let Launched { order, extent: (sides, widened_at), .. } = &mut self.launches[launch];
        let widened = std::array::from_fn(|axis| sides[axis].max(block[axis] + 1));
        if widened != *sides {
            (*sides, *widened_at) = (widened, place());
        }
        self.scratch.clear();
        self.scratch.extend(ones(mask).flat_map(|lane| addresses[lane].to_ne_bytes()));
        self.count += 1;
        let [x, y, z] = block.map(u64::from);
        let key = [*order, launch as u64, z << 32 | y, x, warp];
        self.warps.push(key, &[&kind.to_ne_bytes(), &mask.to_ne_bytes(), &self.scratch])
    }
}

/// What [`Accesses::push`] stored: a kind, a mask, and the addresses.
fn unpack(item: &[u8]) -> (u32, u32, [u64; LANES]) {
    let (head, active) = item.split_at(size_of::<[u32; 2]>());
    let ([kind, mask], mut addresses) = (bytemuck::pod_read_unaligned::<[u32; 2]>(head), [0; LANES]);
    ones(mask).zip(active.as_chunks().0).for_each(|(lane, bytes)| addresses[lane] = u64::from_ne_bytes(*bytes));
    (kind, mask, addresses)
}
