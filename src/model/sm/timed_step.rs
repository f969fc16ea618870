//! What arithmetic costs on a GPU.

use crate::{
    config::Hardware,
    model::types::{Span, WORD_BYTES},
    trace::{Class, Step},
};

const BOOKED_PIPES: usize = 4;
const OVER_BANKS: [Class; 3] = [Class::Shuffle, Class::System, Class::SkippedAccess];

/// A [`Step`] in cycles. A record's last step also issues the record's own instruction.
#[derive(Clone, Copy)]
pub(super) struct TimedStep {
    pub awaits_memory: u64,
    /// Shared memory answers in order, so only the latest awaited load counts. 1 is the latest, 0 none.
    pub awaits_shared: u8,
    /// The pipes that the step keeps busy longest, and for how long.
    pub pipes: [(Class, Span); BOOKED_PIPES],
    pub used_pipes: u8,
    /// Whether it needs the tensor cores, the constant cache or the banks.
    pub uses_other_units: bool,
    pub async_tensor_span: Span,
    pub slots: u32,
    pub issue_span: Span,
    /// The schedulers share the constant cache.
    pub constant_span: Span,
    /// Instructions that pass over shared memory's banks without being accesses.
    pub bank_passes: u32,
    /// For a warp that has its scheduler to itself.
    pub cycles: u32,
    /// A lane's operations in single and in double precision, then the tensor work.
    pub flops: [u32; 3],
}

/// A multiplication takes the longer of its arithmetic and the passes that read its operands from shared memory.
pub(super) fn multiply_span(gpu: &Hardware, work: u32, shared_bytes: u32) -> Span {
    let passes = shared_bytes.div_ceil(gpu.shared.banks * WORD_BYTES);
    let arithmetic = f64::from(work) * gpu.arithmetic.async_tensor.interval_cycles;
    Span::cycles(arithmetic.max(f64::from(passes) * f64::from(gpu.shared.pass_cycles)).min(u32::MAX.into()))
}

pub(super) fn time_step(gpu: &Hardware, step: &Step, issues_record: bool) -> TimedStep {
    let busy = |class: Class| {
        let units = match class {
            Class::Multiply => step.count(class).saturating_add(step.wide_multiplies),
            _ if class.is_tensor() && step.count(class) > 0 => step.tensor_work,
            _ => step.count(class),
        };
        // A multiply-add in double precision counts as 16 in the work.
        let rate = match class {
            Class::NarrowTensor => gpu.sm.narrow_tensor_rate,
            Class::DoubleTensor => 16.0 * gpu.sm.double_tensor_rate,
            _ => 1.0,
        };
        let own = f64::from(units) * gpu.arithmetic.pipe(class).interval_cycles / rate;
        // Floating point alone alternates between its two pipes, and never waits for either.
        let floats = f64::from(step.count(Class::Float)) * gpu.arithmetic.float.interval_cycles;
        own + if class == Class::Multiply && gpu.sm.float_shares_multiplier { floats.min(own) } else { 0.0 }
    };
    let waited_for = || Class::ALL.into_iter().filter(|&class| class != Class::AsyncTensor);
    let mut used = Vec::from_iter(waited_for().filter(|&class| busy(class) > 0.0));
    used.sort_by(|&a, &b| busy(b).total_cmp(&busy(a)));
    // A record without arithmetic still queues behind skipped accesses, which take the same way.
    used.extend(used.is_empty().then_some(Class::SkippedAccess));
    let pipes: [_; BOOKED_PIPES] = std::array::from_fn(|rank| used.get(rank).copied().unwrap_or(Class::Idle));
    let latency = |class| match class {
        Class::Control if step.has_schedule() => gpu.sm.jump_cycles,
        _ => gpu.arithmetic.pipe(class).latency_cycles,
    };
    let exposed = |class: Class| u64::from(step.depth(class)) * u64::from(latency(class));
    let slots = step.instructions() + u64::from(issues_record);
    let issuing = slots as f64 * gpu.sm.issue_cycles;
    let chain = issuing.ceil() as u64 + waited_for().map(exposed).sum::<u64>() / u64::from(Step::LINK);
    let issuing = issuing + f64::from(step.register_conflicts) * gpu.sm.issue_cycles;
    let cycles = chain.max(busy(pipes[0]) as u64).max(issuing as u64);
    let cycles = cycles.max(u64::from(issues_record) * u64::from(gpu.sm.access_issue_cycles));
    let mut other_units = [Class::AsyncTensor, Class::Constant].into_iter().chain(OVER_BANKS);
    let [fp32, fp64] = step.flops();
    TimedStep {
        flops: [fp32, fp64, step.tensor_work],
        uses_other_units: other_units.any(|class| step.count(class) > 0),
        awaits_memory: step.awaits_memory,
        awaits_shared: if step.awaits_shared == 0 { 0 } else { step.awaits_shared.trailing_zeros() as u8 + 1 },
        used_pipes: used.len().min(BOOKED_PIPES) as u8,
        pipes: pipes.map(|pipe| (pipe, Span::cycles(busy(pipe).min(u32::MAX.into())))),
        async_tensor_span: Span::cycles(busy(Class::AsyncTensor).min(u32::MAX.into())),
        bank_passes: OVER_BANKS.into_iter().fold(0, |sum, class| step.count(class).saturating_add(sum)),
        constant_span: Span::cycles((busy(Class::Constant) / f64::from(gpu.sm.schedulers)).min(u32::MAX.into())),
        issue_span: Span::cycles(issuing.min(u32::MAX.into())),
        slots: slots.try_into().unwrap_or(u32::MAX),
        cycles: cycles.try_into().unwrap_or(u32::MAX),
    }
}
