//! Writes collected accesses as kernels, with rules for the sizes and dependencies that their formats lack.

use hashbrown::HashMap;

use super::{Accesses, Kind, Launched, unpack};
use crate::{
    Error, Result,
    source::{
        recorder::{NO_WINDOWS, Recorder, WINDOW_BYTES},
        regroup::Merge,
    },
    text,
    trace::{Class, InstructionId, LANES, Launch, Operand, Operation, Space, TraceWriter},
};

/// Stand-ins for registers: loads write them in turn, and whatever is no load reads them all.
const REGISTERS: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
const NO_DEPENDENCIES: &str = "The trace has no arithmetic or dependencies, so cycles are rough: \
                               a warp keeps up to 8 loads in flight, and a write waits for them.";
pub(super) const MAX_BLOCK_WARPS: u32 = 32;

type Interruption<'a> = &'a dyn Fn() -> Result<()>;

impl Accesses {
    pub(super) fn write(mut self, writer: &mut TraceWriter, check_interruption: Interruption) -> Result<()> {
        self.fill_in_sizes(check_interruption)?;
        let mut launches: Vec<(usize, Launched)> = self.launches.into_iter().enumerate().collect();
        launches.sort_by_key(|(_, launched)| launched.order);
        let mut warps = self.warps.sorted()?;
        for (index, Launched { mut launch, extent: (sides, place), .. }) in launches {
            if sides.iter().zip(launch.grid).any(|(&side, size)| side > size) {
                let problem = format!("the block is outside its launch's grid of {:?}; trace again", launch.grid);
                return Err(Error::input(problem).at(place));
            }
            let has_accesses = sides != [0; 3];
            launch
                .notes
                .push(if has_accesses { NO_DEPENDENCIES } else { "The trace has no access of this launch." }.into());
            let recorder = Recorder::new(writer.kernel(launch.clone()).map_err(|error| error.at(&place))?);
            let mut replay = Replay { recorder, kinds: &self.kinds, ids: HashMap::new(), loads: 0 };
            replay.launch(&launch, index as u64, &mut warps, check_interruption)?;
            replay.recorder.kernel.finish()?;
        }
        Ok(())
    }

    fn fill_in_sizes(&mut self, check_interruption: Interruption) -> Result<()> {
        if self.launches.iter().all(|launched| launched.launch.block != [0; 3]) {
            return Ok(());
        }
        let (mut warps, mut most_warps) = (self.warps.sorted()?, vec![1; self.launches.len()]);
        let (mut open_block, mut seen) = (None, 0);
        while let Some([_, launch, z_and_y, x, _]) = warps.key() {
            check_interruption()?;
            seen = if open_block.replace([launch, z_and_y, x]) == Some([launch, z_and_y, x]) { seen + 1 } else { 1 };
            most_warps[launch as usize] = seen.clamp(most_warps[launch as usize], MAX_BLOCK_WARPS);
            warps.take_group(|_, _| Ok(()))?;
        }
        for (Launched { launch, extent, .. }, warps) in self.launches.iter_mut().zip(most_warps) {
            if launch.block == [0; 3] {
                (launch.grid, launch.block) = (extent.0.map(|side| side.max(1)), [warps * LANES as u32, 1, 1]);
                launch.notes.push(format!(
                    "The trace gives no dimensions; the grid ends at the last block seen, and a block has {}, the most seen.",
                    text::counted(warps.into(), "warp")
                ));
            }
        }
        Ok(())
    }
}

struct Replay<'a> {
    recorder: Recorder<'a>,
    kinds: &'a [Kind],
    ids: HashMap<u32, InstructionId>,
    loads: usize,
}

impl Replay<'_> {
    fn launch(&mut self, launch: &Launch, index: u64, warps: &mut Merge<5>, check: Interruption) -> Result<()> {
        let ([width, height, _], mut open_block, mut rank) = (launch.grid.map(u64::from), None, 0);
        while let Some([_, _, z_and_y, x, _]) = warps.key().filter(|key| key[1] == index) {
            check()?;
            let block = ((z_and_y >> 32) * height + u64::from(z_and_y as u32)) * width + x;
            if open_block.replace(block) != Some(block) {
                self.recorder.kernel.begin_block(block)?;
                rank = 0;
            }
            if rank == launch.warps() {
                self.recorder
                    .kernel
                    .note("Some blocks show more warps than they hold; the others run after the first.");
            }
            (self.recorder.warp, self.loads, rank) = (rank % launch.warps(), 0, rank + 1);
            warps.take_group(|item, is_last| {
                self.access(item)?;
                self.recorder.end_instruction(is_last)
            })?;
        }
        Ok(())
    }

    fn access(&mut self, item: &[u8]) -> Result<()> {
        let ((kind, mask, addresses), recorder) = (unpack(item), &mut self.recorder);
        let (instruction, generic, mask) = match &self.kinds[kind as usize] {
            Kind::Modelled { instruction, generic, addressing_lanes } => {
                (instruction, *generic, mask & addressing_lanes)
            }
            Kind::Unmodelled { opcode } => {
                recorder.note_not_modelled(opcode);
                recorder.folder.arithmetic(Class::Idle, 0, &[]);
                return Ok(());
            }
        };
        let id = *self.ids.entry(kind).or_insert_with(|| {
            if generic {
                recorder.kernel.note(NO_WINDOWS);
            }
            recorder.kernel.instruction(instruction.clone())
        });
        let highest = || addresses.iter().fold(0, |highest, &address| address.max(highest));
        if recorder.open_copy() == Some(id) && !(1..WINDOW_BYTES).contains(&highest()) {
            return recorder.complete_copy(mask, addresses);
        }
        recorder.abandon_copy()?;
        let own_register = [REGISTERS[self.loads % REGISTERS.len()]];
        match instruction.operation {
            _ if mask == 0 => {
                recorder.folder.arithmetic(Class::SkippedAccess, 0, &[]);
                return Ok(());
            }
            Operation::AsyncCopy if highest() < WINDOW_BYTES => {
                recorder.begin_copy(id, mask, addresses);
                return Ok(());
            }
            Operation::Load | Operation::MatrixLoad => recorder.folder.read(&own_register),
            Operation::AsyncCopy | Operation::Prefetch => {}
            _ => recorder.folder.read(&REGISTERS),
        }
        recorder.record(id, mask, &if instruction.width == 0 { Operand::None } else { Operand::Lanes(addresses) })?;
        if instruction.returns_value() {
            recorder.folder.loaded(instruction.space == Space::Shared, &own_register);
            self.loads += 1;
        }
        Ok(())
    }
}
