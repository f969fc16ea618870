//! A kernel's machine code, prepared for following warps through it.
//!
//! ```text
//! cubin -> nvdisasm -> listing -> role, computation, integers, register_file -> relevance -> Code
//! ```

mod computation;
pub(super) mod cubin;
mod integers;
mod listing;
mod register_file;
pub(super) mod registers;
mod relevance;
mod role;
#[cfg(test)]
mod tests;

pub(super) use computation::{Computation, Scratch};
use listing::{Line, Listing, is_predicate};
use register_file::RegisterFile;
use registers::{Source, number};
pub(super) use role::{Convergence, Role, TensorCopy};

use crate::{
    record::{
        sass::{Meaning, Opcode},
        step_builder::Schedule,
    },
    trace::{Class, Fetch, Instruction, Mbarrier, Operation, Space},
};

/// A position among a kernel's statements.
pub(super) type Index = usize;

/// From Volta on, each instruction has this size, and its schedule inside it.
const INSTRUCTION_BYTES: u32 = 16;
const VOLTA: u32 = 70;

pub(super) struct Statement {
    pub pc: u64,
    pub mnemonic: String,
    /// Both must hold.
    pub guards: [Source; 2],
    is_guarded: bool,
    pub role: Role,
    pub meaning: Meaning,
    pub reads: Vec<u8>,
    pub writes: Vec<u8>,
    pub schedule: Option<Schedule>,
    constant: Option<Fetch>,
    pub is_wide_multiply: bool,
    /// The issue slots that it loses if the statements before it have issued without a gap.
    pub register_conflicts: u8,
    pub addressing_lanes: u32,
    /// The high word of its L2 policy.
    pub policy: Option<Source>,
    /// What each lane writes, if this is how a kernel copies a tensor map to global memory.
    pub tensor_map_word: Option<Source>,
    /// Kept only if some decision depends on it.
    pub computation: Option<Computation>,
    /// The first statement from here on that is not plain arithmetic.
    pub next_stop: Index,
}

pub(super) struct Code {
    pub architecture: Option<u32>,
    pub statements: Vec<Statement>,
    /// The first statements of the kernel and of the functions that follow it.
    pub functions: Vec<Index>,
    pub slots: usize,
    /// Whether it moves data or synchronises in ways that may raise no event, so that a guess can cost more than cycles.
    pub has_unreported_effects: bool,
}

/// The general registers in some operands, with the zero register as 255.
fn general_registers(operands: &[&str]) -> Vec<u8> {
    let words = operands.iter().flat_map(|operand| operand.split(|c: char| !c.is_ascii_alphanumeric()));
    words.filter_map(|word| if word == "RZ" { Some(u8::MAX) } else { word.strip_prefix('R')?.parse().ok() }).collect()
}

/// What an opcode means once its operands are known too.
fn meaning(line: &Line, opcode: &Opcode) -> Meaning {
    if let Some(action) = opcode.mbarrier(0) {
        // Only an arrival that returns nothing can reach another block.
        let space = if line.has("RED") { Space::Cluster } else { Space::Shared };
        return Meaning::Control(Instruction::access(Operation::Mbarrier(action), space, Mbarrier::BYTES));
    }
    let has_shared_a = line.sources.first().is_some_and(|text| text.starts_with("gdesc"));
    match opcode.matrix_multiply(has_shared_a, line.sources.contains(&"gsb0")) {
        Some(_) if line.results == ["RZ"] => Meaning::Control(Instruction::control(Operation::MatrixCommit)),
        Some(operation) => Meaning::Control(Instruction::control(operation)),
        None => {
            opcode.meaning(&Vec::from_iter(line.sources.iter().filter_map(|text| number(text).map(i64::from))), false)
        }
    }
}

/// Whether the next branch after a try at an mbarrier acts on its outcome, with no record between the two.
fn is_acted_on_at_once(statements: &[Statement]) -> bool {
    let outputs = |statement: &Statement| statement.computation.iter().flat_map(|own| own.outputs.clone()).collect();
    let mut outcomes: Vec<_> = outputs(&statements[0]);
    for next in &statements[1..] {
        let mut inputs = next.computation.iter().flat_map(|own| &own.inputs).chain(&next.guards);
        let depends = inputs.any(|input| input.slot().is_some_and(|slot| outcomes.contains(&slot)));
        match next.role {
            Role::Branch { .. } => return depends,
            _ if depends => outcomes.extend(outputs(next)),
            Role::Plain | Role::Convergence { .. } => {}
            _ => return false,
        }
    }
    false
}

impl Statement {
    fn new(listing: &Listing, at: Index, is_pipelined: bool) -> Self {
        let line = &listing.lines[at];
        let name = listing.lines[at].opcode.to_uppercase();
        let opcode = Opcode::new(&name);
        let mut meaning = meaning(line, &opcode);
        if let Meaning::Access { instruction, .. } | Meaning::Control(instruction) | Meaning::Bulk(instruction) =
            &mut meaning
        {
            (instruction.pc, instruction.opcode) = (Some(line.pc), Some(name.clone()));
            (instruction.file, instruction.line) =
                line.source_line.as_ref().map(|(file, number)| (file.to_string(), *number)).unzip();
        }
        let is_condition = |text: &&&str| {
            matches!(line.mnemonic(), "BRA" | "EXIT" | "BREAK") && is_predicate(text.trim_start_matches('!'))
        };
        let guards = [line.guard, line.sources.first().filter(is_condition).copied()]
            .map(|text| text.map_or(Source::TRUE, Source::parse));
        let (reads, writes) = opcode.registers(&general_registers(&line.sources), &general_registers(&line.results));
        Self {
            pc: line.pc,
            mnemonic: line.mnemonic().to_owned(),
            guards,
            is_guarded: guards != [Source::TRUE; 2],
            role: Role::of(listing, at, &meaning, is_pipelined),
            meaning,
            reads,
            writes,
            schedule: line.high_word.filter(|_| listing.architecture >= Some(VOLTA)).map(Schedule::decode),
            constant: line.constant().map(|(bank, offset)| Fetch::Constant {
                bank,
                offset: offset & !31,
                is_loaded: line.mnemonic().starts_with("LDC"),
            }),
            is_wide_multiply: line.mnemonic() == "IMAD" && (line.has("WIDE") || line.has("HI")),
            register_conflicts: 0,
            addressing_lanes: opcode.addressing_lanes(),
            policy: line
                .sources
                .iter()
                .find_map(|text| Some(Source::parse(text.strip_prefix("desc[")?.split_once(']')?.0).word(1))),
            tensor_map_word: line
                .sources
                .get(1)
                .filter(|_| is_pipelined && name.starts_with("ATOMG.E.EXCH"))
                .map(|text| Source::parse(text)),
            computation: Some(Computation::of(line)),
            next_stop: at,
        }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    pub(super) fn instruction(&self) -> Option<&Instruction> {
        match &self.meaning {
            Meaning::Access { instruction, .. } | Meaning::Control(instruction) | Meaning::Bulk(instruction) => {
                Some(instruction)
            }
            _ => None,
        }
    }

    pub(super) fn is_exit(&self) -> bool {
        self.instruction().is_some_and(|instruction| instruction.operation == Operation::Exit)
    }

    /// Its class and tensor work when it leaves no record.
    pub(super) fn cost(&self) -> (Class, u32) {
        match self.meaning {
            Meaning::Arithmetic { class, work } => (class, work),
            Meaning::Access { .. } => (Class::SkippedAccess, 0),
            _ => (if self.is_exit() { Class::Control } else { Class::Idle }, 0),
        }
    }

    /// Its own code, and the constant that it reads.
    pub(super) fn fetches(&self) -> impl Iterator<Item = Fetch> {
        let start = self.pc as u32;
        [Fetch::Code { start, end: start.saturating_add(INSTRUCTION_BYTES) }].into_iter().chain(self.constant)
    }

    /// The values that following it takes.
    fn decided_by(&self) -> Vec<Source> {
        let guards = self.guards.into_iter().filter(|_| !matches!(self.role, Role::Plain | Role::Reported));
        self.role.operands().into_iter().chain(guards).chain(self.policy).chain(self.tensor_map_word).collect()
    }

    /// What it does to an mbarrier, given its operand's value.
    pub(super) fn mbarrier(&self, operand: u32) -> Option<Mbarrier> {
        Opcode::new(self.instruction()?.opcode.as_ref()?).mbarrier(operand)
    }
}

impl Code {
    /// `None` if the listing lacks the kernel.
    pub(super) fn parse(text: &str, kernel: &str) -> Option<Self> {
        let listing = Some(Listing::parse(text, kernel)).filter(|listing| !listing.lines.is_empty())?;
        let is_pipelined =
            listing.lines.iter().any(|line| ["SYNCS", "UTMA"].iter().any(|lead| line.opcode.starts_with(lead)));
        let mut statements: Vec<_> =
            (0..listing.lines.len()).map(|at| Statement::new(&listing, at, is_pipelined)).collect();
        for at in (0..statements.len()).filter(|&at| listing.lines[at].has("PHASECHK")) {
            let blocks = is_acted_on_at_once(&statements[at..]);
            if let Role::Mbarrier { is_probe, .. } = &mut statements[at].role {
                *is_probe = !blocks;
            }
        }
        let mut register_file = RegisterFile::default();
        for (statement, line) in statements.iter_mut().zip(&listing.lines).filter(|(own, _)| own.schedule.is_some()) {
            let books_banks = matches!(statement.cost().0, Class::Float | Class::Integer | Class::Multiply);
            statement.register_conflicts = register_file.read(line, books_banks);
        }
        // What follows the last statement is not code.
        statements.push(Statement {
            pc: u64::MAX,
            role: Role::Trap,
            guards: [Source::TRUE; 2],
            is_guarded: false,
            ..Statement::new(&listing, 0, false)
        });
        let has_unreported_effects = statements.iter().any(|own| own.role.moves_data() || own.role.synchronises());
        let mut code = Self {
            architecture: listing.architecture,
            statements,
            functions: listing.functions,
            slots: 0,
            has_unreported_effects,
        };
        relevance::prune(&mut code);
        let mut next_stop = 0;
        for (at, statement) in code.statements.iter_mut().enumerate().rev() {
            next_stop = if statement.role == Role::Plain && statement.computation.is_none() { next_stop } else { at };
            statement.next_stop = next_stop;
        }
        Some(code)
    }

    /// The program counters of the loads whose values some decision depends on, and that the GPU can send.
    pub(super) fn wanted_values(&self) -> Vec<u64> {
        let can_send = |instruction: &Instruction| {
            // An atomic's result can be told only if it changes its word.
            let counts = instruction.opcode.as_ref().is_some_and(|name| name.contains(".ADD") || name.contains(".INC"));
            instruction.operation == Operation::Load || instruction.operation == Operation::Atomic && counts
        };
        let wanted =
            self.statements.iter().filter(|own| own.computation.is_some() && own.instruction().is_some_and(can_send));
        wanted.map(|statement| statement.pc).collect()
    }

    /// Where a warp can be after the statement at `at`.
    pub(super) fn successors(&self, at: Index) -> impl Iterator<Item = Index> {
        let statement = &self.statements[at];
        let (targets, leaves) = match &statement.role {
            Role::Branch { target, .. } => (std::slice::from_ref(target), true),
            Role::Indirect { targets, .. } => (&targets[..], true),
            role => (&[][..], *role == Role::Trap || statement.is_exit()),
        };
        (!leaves || statement.is_guarded()).then_some(at + 1).into_iter().chain(targets.iter().copied())
    }

    #[inline]
    pub(super) fn index_of(&self, pc: u64) -> Option<Index> {
        let guess = (pc / u64::from(INSTRUCTION_BYTES)) as usize;
        match self.statements.get(guess) {
            Some(statement) if statement.pc == pc => Some(guess),
            _ => self.statements.binary_search_by_key(&pc, |statement| statement.pc).ok(),
        }
    }
}
