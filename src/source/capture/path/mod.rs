//! Turns a launch's events into its records, with the arithmetic between them.

mod doubts;
mod polling;
mod routes;
mod scribe;
mod stretch;
mod walk;

use polling::Polling;
use scribe::Scribe;
use walk::{Goal, Walker};

use super::{
    code::{Code, Role},
    event::{self, Event, Kind},
    recording::Recording,
};
use crate::{
    Error, Result,
    trace::{Class, LANES, TraceWriter},
};

/// From Hopper on, a kernel's own shared memory follows this much of the driver's.
const RESERVED_SHARED_BYTES: u32 = 1024;

pub(super) fn write(recording: &mut Recording, code: &Code, trace: &mut TraceWriter) -> Result<()> {
    let Recording { launch, function, cluster, observed, events, .. } = recording;
    let reserved = if code.architecture >= Some(90) { RESERVED_SHARED_BYTES } else { 0 };
    launch.shared_bytes =
        Some(function.facts.static_shared_bytes.saturating_sub(reserved) + observed.dynamic_shared_bytes);
    (launch.architecture, launch.registers) = (code.architecture, function.facts.registers);
    if code.statements.iter().any(|statement| statement.cost().0 == Class::AsyncTensor) {
        launch.notes.push("What wgmma reads from shared memory is not among the wavefronts.".into());
    }
    let mut walker = Walker::new(code, &observed.constants, Scribe::new(trace.kernel(launch.clone())?, code, observed));
    let (mut events, mut open_block, mut polling) = (events.sorted.sorted()?, None, Polling::default());
    while let Some([key]) = events.key() {
        let (block, warp) = event::block_and_warp(key);
        if warp >= launch.warps() || block >= launch.blocks() {
            walker.scribe.doubts.miss("the kernels that it launches");
            events.take_group(|_, _| Ok(()))?;
            continue;
        }
        if open_block.replace(block) != Some(block) {
            walker.scribe.writer.begin_block(block)?;
        }
        walker.begin_warp(u32::MAX >> ((warp + 1) * LANES).saturating_sub(launch.threads() as usize));
        walker.registers.begin_warp(launch, *cluster, block, warp);
        walker.scribe.begin_warp(warp);
        polling.begin_warp();
        events.take_group(|bytes, is_last| {
            let event =
                &Event::read(bytes).ok_or_else(|| Error::input("a temporary file was damaged; capture again"))?;
            let is_reportable = |&at: &usize| matches!(code.statements[at].role, Role::Reported | Role::Stack { .. });
            match code.index_of(event.pc.into()) {
                None => walker.scribe.foreign_event(event),
                Some(at) if !is_reportable(&at) => {
                    if event.kind() == Kind::Global {
                        walker.scribe.doubts.miss(&code.statements[at].mnemonic);
                    }
                    Ok(())
                }
                Some(at) if polling.is_repeat(at, &code.statements[at], event) => {
                    walker.load(at, event);
                    Ok(())
                }
                Some(at) => {
                    let goal = Goal { at, lanes: event.mask };
                    walker.approach(goal)?;
                    walker.leave(goal);
                    walker.load(at, event);
                    walker.scribe.event(at, event, is_last)
                }
            }
        })?;
    }
    polling.finish(&mut walker.scribe.writer);
    walker.scribe.finish()
}
