//! Folds a stretch of statements into the steps of the record that ends it.

use crate::{
    Result,
    record::step_builder::StepBuilder,
    source::capture::code::{Code, Index, Statement},
    trace::{Instruction, KernelWriter, L2Policy, Operation, Site, Space},
};

/// A loop without accesses gets a record this often, so that its folded states recur.
const CARRIED_INSTRUCTIONS: u32 = 1 << 12;

/// How a stretch of code ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Outcome {
    /// Without a record: the warp goes on elsewhere.
    Jumped,
    /// With its last statement's own record.
    Own(Space, Option<L2Policy>),
    /// The same, but with an operation that depends on the values of its operands.
    As(Operation, Space),
    /// With a record that is no statement of this code.
    Extra(Operation, Space, u8),
}

/// What has to be there before a statement can issue.
fn prepare(statement: &Statement, step_builder: &mut StepBuilder) {
    statement.schedule.into_iter().for_each(|schedule| step_builder.await_scoreboards(schedule));
    step_builder.read(&statement.reads);
    statement.schedule.iter().flat_map(|_| statement.fetches()).for_each(|fetch| step_builder.fetch(fetch));
}

#[cold]
pub(super) fn fold(
    code: &Code,
    passed: std::ops::Range<Index>,
    outcome: Outcome,
    step_builder: &mut StepBuilder,
    writer: &mut KernelWriter,
) -> Result<Option<Site>> {
    let last = &code.statements[passed.end];
    for statement in &code.statements[passed] {
        let (class, work) = statement.cost();
        prepare(statement, step_builder);
        match statement.schedule {
            Some(schedule) => step_builder.scheduled_arithmetic(class, work, &statement.writes, schedule),
            None => step_builder.arithmetic(class, work, &statement.writes),
        }
        step_builder.extra_passes(statement.is_wide_multiply, statement.register_conflicts);
    }
    if outcome == Outcome::Jumped && last.schedule.is_some() {
        step_builder.branch();
    }
    let own = || last.instruction().cloned().unwrap_or(Instruction::control(Operation::Nothing));
    let (instruction, statement, writes) = match outcome {
        Outcome::Jumped if step_builder.instructions() < CARRIED_INSTRUCTIONS => return Ok(None),
        Outcome::Jumped => (Instruction::control(Operation::Nothing), None, &[][..]),
        Outcome::Extra(operation, space, width) => (Instruction::access(operation, space, width), None, &[][..]),
        Outcome::Own(space, l2_policy) => {
            let mut instruction = Instruction { space, ..own() };
            instruction.hints.l2_policy = l2_policy;
            (instruction, Some(last), &last.writes[..])
        }
        Outcome::As(operation, space) => (Instruction { operation, space, ..own() }, Some(last), &[][..]),
    };
    statement.into_iter().for_each(|statement| prepare(statement, step_builder));
    let from_shared = instruction.returns_value().then_some(instruction.space == Space::Shared);
    let id = writer.instruction(instruction);
    let site = step_builder.take(|steps| writer.site(id, steps))?;
    from_shared.into_iter().for_each(|from_shared| step_builder.loaded(from_shared, writes));
    if let Some(schedule) = statement.and_then(|statement| statement.schedule) {
        step_builder.scheduled_record(from_shared, schedule);
    }
    Ok(Some(site))
}
