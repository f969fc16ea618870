//! Turns a launch's events into its records, with the arithmetic between them.

mod polling;
mod recorder;
mod regions;
mod routes;
mod stretch;
mod tensor_maps;
mod uncertainty;
mod walk;

use std::collections::BTreeSet;

use polling::Polling;
use recorder::{PathRecorder, Waits};
use walk::{Goal, Walker};

use super::{
    code::{Code, Role},
    event::{self, Event, Kind},
    recording::Recording,
};
use crate::{
    Error, Result,
    trace::{LANES, TraceWriter},
};

/// From Hopper on, a kernel's own shared memory follows this much of the driver's.
const RESERVED_SHARED_BYTES: u32 = 1024;

pub(super) fn write(recording: &mut Recording, code: &Code, trace: &mut TraceWriter) -> Result<()> {
    let Recording { launch, function, observed, .. } = recording;
    let reserved = if code.architecture >= Some(90) { RESERVED_SHARED_BYTES } else { 0 };
    launch.shared_bytes =
        Some(function.facts.static_shared_bytes.saturating_sub(reserved) + observed.dynamic_shared_bytes);
    (launch.architecture, launch.registers) = (code.architecture, function.facts.registers);
    // One arrival too few or too many would keep warps waiting for ever, so one that is uncertain costs the launch its waits.
    let recorder = follow(recording, code, trace, Waits::Kept, |recorder| recorder.uncertainty.may_unbalance_barrier)?;
    if !recorder.uncertainty.may_unbalance_barrier {
        return recorder.finish();
    }
    trace.abandon_kernel();
    follow(recording, code, trace, Waits::LeftOut, |_| false)?.finish()
}

/// The addresses of the tensor maps that a launch used and that are not among its arguments.
/// It is taken to have none if its first block with a tensor copy has none.
pub(super) fn global_tensor_maps(recording: &mut Recording, code: &Code) -> Result<BTreeSet<u64>> {
    let mut scratch = TraceWriter::temporary()?;
    let has_none =
        |recorder: &PathRecorder| recorder.tensor_maps.has_used_any && recorder.tensor_maps.read_later.is_empty();
    Ok(follow(recording, code, &mut scratch, Waits::Kept, has_none)?.tensor_maps.read_later)
}

/// Follows every warp, or stops after a block if that `is_enough`.
fn follow<'a, 'w>(
    Recording { launch, observed, events, .. }: &'a mut Recording,
    code: &'a Code,
    trace: &'w mut TraceWriter,
    waits: Waits,
    is_enough: impl Fn(&PathRecorder) -> bool,
) -> Result<PathRecorder<'a, 'w>> {
    let mut walker =
        Walker::new(code, observed, PathRecorder::new(trace.kernel(launch.clone())?, launch, code, observed, waits));
    let mut events = events.sorted.sorted()?;
    let mut open_block = None;
    let mut polling = Polling::default();
    while let Some([key]) = events.key() {
        let (block, warp) = event::block_and_warp(key);
        if warp >= launch.warps() || block >= launch.blocks() {
            walker.recorder.uncertainty.miss("the kernels that it launches");
            events.take_group(|_, _| Ok(()))?;
            continue;
        }
        if open_block.replace(block) != Some(block) {
            walker.recorder.end_block();
            if is_enough(&walker.recorder) {
                break;
            }
            walker.recorder.begin_block(block)?;
        }
        walker.begin_warp(u32::MAX >> ((warp + 1) * LANES).saturating_sub(launch.threads() as usize));
        walker.registers.begin_warp(launch, block, warp);
        walker.recorder.begin_warp(warp);
        polling.begin_warp();
        let mut exiting = 0;
        events.take_group(|bytes, is_last| {
            let event =
                &mut Event::read(bytes).ok_or_else(|| Error::input("a temporary file was damaged; capture again"))?;
            let is_reportable = |&at: &usize| {
                let role = &code.statements[at].role;
                matches!(role, Role::Reported | Role::Stack { .. } | Role::Mark) || role.synchronises()
            };
            match code.index_of(event.pc.into()) {
                None => walker.recorder.foreign_event(event),
                Some(at) if !is_reportable(&at) => {
                    if event.kind() == Kind::Global {
                        walker.recorder.uncertainty.miss(&code.statements[at].mnemonic);
                    }
                    Ok(())
                }
                Some(at) if polling.is_repeat(at, &code.statements[at], event, || walker.can_spin_at(at)) => {
                    walker.load(at, event);
                    Ok(())
                }
                Some(at) => {
                    let goal = Goal { at, lanes: event.mask };
                    walker.approach(goal)?;
                    walker.leave(goal);
                    // Tracing splits the lanes that reach an exit together, and in another way each time.
                    if event.kind() == Kind::Exit && !code.statements[at].is_guarded() {
                        exiting |= event.mask;
                        if !is_last && walker.has_lanes_at(at) {
                            return Ok(());
                        }
                        event.mask = std::mem::take(&mut exiting);
                    }
                    walker.recorder.event(at, event, &walker.registers, is_last)?;
                    walker.load(at, event);
                    Ok(())
                }
            }
        })?;
    }
    walker.recorder.end_block();
    polling.finish(&mut walker.recorder.writer);
    Ok(walker.recorder)
}
