//! Accesses that a GPU would stop at or get wrong. Each kind is told once for each line and array.

use std::collections::BTreeMap;

use super::{Machine, regions::Reach};
use crate::{
    base::text::{count, counted, excerpt, file_name, words},
    source::ptx::{memory::SHARED_START, rows::Row},
    trace::Space,
};

const MOST_TOLD: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    OutOfBounds,
    Misaligned,
}

struct Fault {
    first: String,
    lanes: u64,
    blocks: u64,
    /// For each seat, the latest block in it that was counted.
    counted: BTreeMap<usize, u64>,
}

/// The source file and line, the problem, the kind of access, and the array or variable.
type Key<'a> = ((&'a str, u32), Problem, &'static str, Option<usize>);

impl Problem {
    fn name(self) -> &'static str {
        if self == Self::Misaligned { "Misaligned" } else { "Out-of-bounds" }
    }
}

/// Whether one of a launch's notes tells of such an access.
pub(crate) fn tells_of_fault(note: &str) -> bool {
    [Problem::OutOfBounds, Problem::Misaligned].iter().any(|problem| note.starts_with(problem.name()))
}

#[derive(Default)]
pub(super) struct Faults<'a>(BTreeMap<Key<'a>, Fault>);

impl Faults<'_> {
    pub(super) fn describe(&self) -> Vec<String> {
        let describe = |Fault { first, lanes, blocks, .. }: &Fault| match lanes {
            1 => format!("{first}."),
            _ => format!("{first}. It is the first of {} in {}.", count(*lanes), counted(*blocks, "block")),
        };
        let more = self
            .0
            .len()
            .checked_sub(MOST_TOLD + 1)
            .map(|more| format!("And {} with bad accesses.", counted(more as u64 + 1, "more place")));
        self.0.values().take(MOST_TOLD).map(describe).chain(more).collect()
    }
}

impl Machine<'_, '_> {
    #[cold]
    pub(super) fn fault(&mut self, problem: Problem, reach: &Reach, lanes: u32, addresses: &Row) {
        // Every fault is counted, so its block stands for no other.
        self.stand_alone();
        let memory = &*self.run.memory;
        let lane = lanes.trailing_zeros() as usize;
        let space = reach.space;
        let holder = || memory.variables.iter().rposition(|own| own.space == space && own.address <= addresses[lane]);
        let target = match space {
            Space::Global => memory.array_near(addresses[lane]),
            _ => reach.variable.filter(|&position| memory.variables[position].space == space).or_else(holder),
        };
        let place @ (file, line) = self.run.module.source(self.program.ops[reach.at as usize].position);
        let key = (place, problem, reach.what, target);
        if !self.faults.0.contains_key(&key) {
            let named = |name: &str| format!("`{}`", excerpt(name, 60));
            let extent = match (space, target) {
                (Space::Global, Some(at)) => Some((
                    named(&memory.arrays[at].name),
                    memory.arrays[at].address,
                    memory.arrays[at].bytes.len() as u64,
                )),
                (_, Some(at)) => {
                    Some((named(&memory.variables[at].name), memory.variables[at].address, memory.variables[at].bytes))
                }
                (Space::Shared, None) => {
                    Some(("shared memory".into(), SHARED_START, self.run.shared_end - SHARED_START))
                }
                (Space::Local, None) => Some(("its stack".into(), 0, self.program.stack_bytes)),
                _ => None,
            };
            let address = if space == Space::Global { addresses[lane] as i64 } else { (addresses[lane] as i32).into() };
            let location =
                extent.map_or(format!("address {address:#x}, which is in no array"), |(name, start, bytes)| {
                    let offset = address.wrapping_sub(start as i64);
                    format!(
                        "byte {}{} of {name}, which has {}",
                        if offset < 0 { "-" } else { "" },
                        count(offset.unsigned_abs()),
                        counted(bytes, "byte")
                    )
                });
            let problem = problem.name();
            let thread = self.thread(reach.warp, lane);
            let Reach { what, width, .. } = *reach;
            let first = format!(
                "{problem} {} {what} of {width} B at {}:{line}: {thread} is at {location}",
                words(space),
                file_name(file)
            );
            self.faults.0.insert(key, Fault { first, lanes: 0, blocks: 0, counted: BTreeMap::new() });
        }
        if let Some(fault) = self.faults.0.get_mut(&key) {
            fault.lanes += u64::from(lanes.count_ones());
            fault.blocks +=
                u64::from(fault.counted.insert(self.block.seat, self.block.number) != Some(self.block.number));
        }
    }
}
