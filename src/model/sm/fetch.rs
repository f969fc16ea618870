//! An SM's instruction cache, and its first use of each constant.
//!
//! Looking up every instruction would take longer than the rest of a simulation. So an SM notes for each step that all
//! of its code is there, and looks at the lines again only once it has fetched enough to have evicted one of them.

use std::ops::Range;

use bytemuck::Zeroable;
use hashbrown::HashMap;

use super::timed_step::TimedStep;
use crate::{
    config::Hardware,
    model::types::{Cycle, Port, Span},
    trace::Fetch,
};

pub(super) const INSTRUCTION_BYTES: u32 = 16;
const LINE_BYTES: u32 = 128;
/// Code beyond this is taken to be there.
pub(super) const MAX_CODE_BYTES: u32 = 1 << 20;

#[derive(Clone)]
enum Need {
    /// Byte offsets.
    Code(Range<u32>),
    /// A line of one of the two constant caches, numbered within the kernel.
    Constant { line: usize, is_loaded: bool },
}

/// What each step of a kernel needs. Steps are numbered in the order in which they are added.
#[derive(Default)]
pub(super) struct Footprints {
    steps: Vec<Range<usize>>,
    needs: Vec<Need>,
    code_end: u32,
    constant_lines: HashMap<(u8, u64, bool), usize>,
}

impl Footprints {
    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn add_step(&mut self, gpu: &Hardware, fetches: &[Fetch]) {
        let first = self.needs.len();
        for fetch in fetches.iter().filter(|_| gpu.sm.cold_instruction_cycles > 0.0) {
            self.needs.push(match *fetch {
                Fetch::Code { start, end } => {
                    let end = end.min(MAX_CODE_BYTES);
                    self.code_end = self.code_end.max(end);
                    Need::Code(start..end)
                }
                Fetch::Constant { bank, offset, is_loaded } => {
                    let (name, next) =
                        ((bank, u64::from(offset) / gpu.constant.line.0, is_loaded), self.constant_lines.len());
                    Need::Constant { line: *self.constant_lines.entry(name).or_insert(next), is_loaded }
                }
            });
        }
        self.steps.push(first..self.needs.len());
    }
}

/// Something that has been fetched. Zeroed, it has not.
#[derive(Clone, Copy, Zeroable)]
struct Held {
    from: Cycle,
    /// It is gone once the SM has fetched so many lines.
    until_fetches: u64,
}

#[derive(Default)]
pub(super) struct FetchUnit {
    steps: Vec<Held>,
    lines: Vec<Held>,
    constants: Vec<Cycle>,
    fetches: u64,
    port: Port,
    line_span: Span,
    /// The time to get what the launch has not preloaded.
    far_cycles: u32,
}

impl FetchUnit {
    pub(super) fn new(gpu: &Hardware, footprints: &Footprints, far_cycles: u32) -> Self {
        Self {
            steps: bytemuck::zeroed_vec(footprints.len()),
            lines: bytemuck::zeroed_vec(footprints.code_end.div_ceil(LINE_BYTES) as usize),
            constants: bytemuck::zeroed_vec(footprints.constant_lines.len()),
            line_span: Span::cycles(gpu.sm.cold_instruction_cycles * f64::from(LINE_BYTES / INSTRUCTION_BYTES)),
            far_cycles,
            ..Self::default()
        }
    }

    /// When a warp that is ready at `time` has to begin a step so that it never waits within it.
    #[inline(always)]
    pub(super) fn reach(
        &mut self,
        gpu: &Hardware,
        footprints: &Footprints,
        number: usize,
        step: &TimedStep,
        time: Cycle,
    ) -> Cycle {
        let mut held = self.steps[number];
        if held.until_fetches <= self.fetches {
            held = self.walk(gpu, footprints, number, step, time);
        }
        time.max(held.from)
    }

    /// Runs through a step's code at the step's own pace, and adds up the waits.
    #[cold]
    fn walk(&mut self, gpu: &Hardware, footprints: &Footprints, number: usize, step: &TimedStep, start: Cycle) -> Held {
        let mut held = Held { from: start, until_fetches: u64::MAX };
        let mut bytes_run = 0;
        let run = |bytes: u64| {
            (bytes * u64::from(step.cycles) / u64::from(INSTRUCTION_BYTES) / u64::from(step.slots.max(1)))
                .min(step.cycles.into())
        };
        // Loads of constants do not block, so those that follow each other miss together.
        let mut loads_overlap = (0, Cycle::ZERO);
        for need in &footprints.needs[footprints.steps[number].clone()] {
            match *need {
                Need::Code(Range { start, end }) => {
                    for line in (start / LINE_BYTES..end.div_ceil(LINE_BYTES)).filter(|_| start < end) {
                        let needed = held.from + run(bytes_run);
                        let own = self.fetch(gpu, line, needed);
                        held.from += own.from.since(needed);
                        held.until_fetches = held.until_fetches.min(own.until_fetches);
                        bytes_run += u64::from(end.min((line + 1) * LINE_BYTES) - start.max(line * LINE_BYTES));
                    }
                }
                Need::Constant { line, is_loaded } => {
                    let now = held.from + run(bytes_run);
                    if self.constants[line] == Cycle::ZERO {
                        let overlaps = is_loaded && run(bytes_run) < loads_overlap.0;
                        let asked = if overlaps { loads_overlap.1 } else { now };
                        self.constants[line] = asked + gpu.constant.miss_cycles;
                        if is_loaded && !overlaps {
                            loads_overlap = (run(bytes_run) + u64::from(gpu.arithmetic.constant.latency_cycles), now);
                        }
                    }
                    held.from += self.constants[line].since(now);
                }
            }
        }
        self.steps[number] = held;
        held
    }

    /// Asks for a line and for those after it. The oldest lines make room.
    fn fetch(&mut self, gpu: &Hardware, first: u32, time: Cycle) -> Held {
        let [capacity, ahead, preloaded] =
            [gpu.code.size, gpu.code.prefetch, gpu.code.preloaded].map(|size| size.0 / u64::from(LINE_BYTES));
        for (line, held) in (u64::from(first)..).zip(&mut self.lines[first as usize..]).take(1 + ahead as usize) {
            if held.until_fetches <= self.fetches {
                let is_near = line < preloaded || held.until_fetches > 0;
                self.fetches += 1;
                let from = self.port.reserve(time, self.line_span)
                    + if is_near { gpu.code.miss_cycles } else { self.far_cycles };
                *held = Held { from, until_fetches: self.fetches + capacity };
            }
        }
        self.lines[first as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{sm::timed_step::time_step, types::h100},
        trace::Step,
    };

    /// The cycles that one warp loses in each of two passes through steps that issue an instruction a cycle.
    fn waits(steps: &[&[Fetch]]) -> [u64; 2] {
        let (gpu, mut footprints) = (h100(&[]), Footprints::default());
        steps.iter().for_each(|fetches| footprints.add_step(&gpu, fetches));
        let (mut unit, mut time) = (FetchUnit::new(&gpu, &footprints, 700), Cycle(1));
        let slots = |fetch: &Fetch| if let Fetch::Code { start, end } = fetch { (end - start) / 16 } else { 0 };
        let mut wait = |(number, fetches): (usize, &&[Fetch])| {
            let slots = fetches.iter().map(slots).sum();
            let step = TimedStep { slots, cycles: slots, ..time_step(&gpu, &Step::default(), false) };
            let lost = unit.reach(&gpu, &footprints, number, &step, time) - time;
            time += lost + u64::from(slots);
            lost
        };
        [(); 2].map(|()| steps.iter().enumerate().map(&mut wait).sum())
    }

    fn code(start: u32, bytes: u32) -> Fetch {
        Fetch::Code { start, end: start + bytes }
    }

    #[test]
    fn straight_code_streams_in_and_stays_if_it_fits() {
        let cycles_each = |bytes: u32| waits(&[&[code(0, bytes)]]).map(|lost| 10 + 160 * lost / u64::from(bytes));
        assert_eq!([cycles_each(16 << 10), cycles_each(64 << 10)], [[23, 10], [23, 23]]);
    }

    #[test]
    fn a_jump_costs_a_miss_and_more_beyond_what_was_preloaded() {
        let constant = Fetch::Constant { bank: 0, offset: 0, is_loaded: false };
        // The wait for a constant lets the first prefetches end.
        let jump_to = |target| waits(&[&[code(0, 16), constant, code(target, 16)]])[0] - 62 - 70;
        assert_eq!([jump_to(256), jump_to(32 << 10), jump_to(96 << 10)], [0, 62, 700]);
    }

    #[test]
    fn operands_miss_in_turn_and_loads_together() {
        let two_lines = |is_loaded| waits(&[&[0, 32, 64].map(|offset| Fetch::Constant { bank: 0, offset, is_loaded })]);
        assert_eq!([two_lines(false), two_lines(true)], [[140, 0], [70, 0]]);
    }
}
