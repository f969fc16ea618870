//! What the launches so far have probably left in L2, as far as their counters tell.

use std::{collections::VecDeque, ops::Range};

use hashbrown::HashMap;

use super::{
    signature::Signature,
    tally::{l2_fills, l2_writes},
};
use crate::{config::Hardware, model::types::Line, stats::Counters};

const MOST_COPIES: usize = 64;
/// While L2 first fills, write-backs grow. Launches are taken to be alike only within one such step of it.
const FILLING_STEPS: f64 = 12.0;
/// With fewer writes among the fills, there are too few write-backs to matter.
const FEW_WRITES: f64 = 0.02;

pub(super) struct History<'a> {
    gpu: &'a Hardware,
    /// Bytes that have taken a place in L2. This is the clock by which lines age.
    fills: f64,
    written: f64,
    dirty_bytes: f64,
    /// When some lines were last touched, and when the host's latest copies ended.
    touched: HashMap<u64, f64>,
    copies: VecDeque<(Range<u64>, f64)>,
}

/// How likely a line is to be in L2.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Residence {
    Recent,
    /// By its age, in eighths of L2.
    Ageing(u8),
    Gone,
}

impl<'a> History<'a> {
    pub(super) fn new(gpu: &'a Hardware) -> Self {
        Self { gpu, fills: 0.0, written: 0.0, dirty_bytes: 0.0, touched: HashMap::new(), copies: VecDeque::new() }
    }

    fn l2_bytes(&self) -> f64 {
        self.gpu.l2.size.0.max(1) as f64
    }

    pub(super) fn add_launch(&mut self, signature: &Signature, counters: &Counters) {
        self.touched.extend(signature.first_lines.iter().map(|line| (line.0, self.fills)));
        let written = l2_writes(self.gpu, counters);
        let most_dirty = self.gpu.l2.dirty_share * self.l2_bytes();
        self.dirty_bytes = (self.dirty_bytes + written - counters.dram.write_bytes as f64).clamp(0.0, most_dirty);
        let fills = l2_fills(self.gpu, counters);
        if fills > self.l2_bytes() {
            self.dirty_bytes = self.dirty_bytes.min(written);
        }
        self.fills += fills;
        self.written += written;
    }

    pub(super) fn add_copy(&mut self, address: u64, bytes: u64) {
        if self.gpu.l2.host_copies_warm {
            self.fills += bytes as f64;
            self.copies.push_front((address..address.saturating_add(bytes), self.fills));
            self.copies.truncate(MOST_COPIES);
        }
    }

    fn residence(&self, line: Line) -> Residence {
        let address = line.0.wrapping_mul(self.gpu.line.0);
        let copy = self.copies.iter().find(|(range, _)| range.contains(&address));
        let copied = copy.map(|(range, ended)| ended - (range.end - address) as f64);
        let latest = copied.into_iter().chain(self.touched.get(&line.0).copied()).reduce(f64::max);
        match latest.map(|latest| (self.fills - latest) / self.l2_bytes()) {
            Some(..0.5) => Residence::Recent,
            Some(age @ ..1.5) => Residence::Ageing((8.0 * age) as u8),
            _ => Residence::Gone,
        }
    }

    pub(super) fn inputs(&self, signature: &Signature) -> Vec<Residence> {
        signature.inputs.iter().map(|&(line, _)| self.residence(line)).collect()
    }

    /// The traffic by which a launch may differ from one that finds L2 empty: what is dirty, and its inputs there.
    pub(super) fn inherited_bytes(&self, signature: &Signature) -> f64 {
        let resident = signature.inputs.iter().filter(|&&(line, _)| self.residence(line) != Residence::Gone);
        self.dirty_bytes + resident.map(|&(_, bytes)| bytes).sum::<f64>().min(self.l2_bytes())
    }

    /// Changes for as long as write-backs have yet to reach their steady rate.
    pub(super) fn filling_step(&self) -> u8 {
        let turnovers = self.fills / self.l2_bytes();
        let dirtied = self.written / self.l2_bytes() / self.gpu.l2.dirty_share;
        match turnovers.max(dirtied) {
            _ if self.written < FEW_WRITES * self.fills => 0,
            ..0.5 => 0,
            filled => (FILLING_STEPS * filled.min(1.5)) as u8,
        }
    }
}
