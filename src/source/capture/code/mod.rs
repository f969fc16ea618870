//! A kernel's machine code, prepared for following warps through it.
//!
//! ```text
//! cubin -> nvdisasm -> listing -> computation, integers -> relevance -> Code
//! ```

mod computation;
pub(super) mod cubin;
mod integers;
mod listing;
pub(super) mod registers;
mod relevance;
#[cfg(test)]
mod tests;

pub(super) use computation::{Computation, Scratch};
use listing::{Line, Listing, is_predicate};
use registers::{Place, Source, number};

use crate::{
    source::sass::{Meaning, Opcode},
    trace::{Class, Instruction, Operation},
};

/// A position among a kernel's statements.
pub(super) type Index = usize;

/// What a warp's path has to reckon with. Only `Reported` and `Stack` statements ever raise an event.
#[derive(Debug, PartialEq)]
pub(super) enum Role {
    Plain,
    Branch {
        target: Index,
        is_call: bool,
    },
    /// A return, with the register that says where to, or a jump through a table.
    Indirect {
        targets: Vec<Index>,
        by: Source,
    },
    /// A call to code that is not here, such as `printf`.
    Foreign,
    Trap,
    Reported,
    /// An access at a fixed place in the frame, which goes unreported if it is a spill.
    Stack {
        offset: u32,
    },
    /// A wait, a commit or a fence.
    Mark,
    Arrival {
        id: Source,
        threads: Source,
    },
    BarrierWait {
        address: [Source; 2],
    },
    /// The descriptor's address, the barrier's, and coordinates.
    TensorCopy {
        operands: Vec<Source>,
    },
    Unobservable,
}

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
    pub addressing_lanes: u32,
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
}

/// The general registers in some operands, with the zero register as 255.
fn general_registers(operands: &[&str]) -> Vec<u8> {
    let words = operands.iter().flat_map(|operand| operand.split(|c: char| !c.is_ascii_alphanumeric()));
    words.filter_map(|word| if word == "RZ" { Some(u8::MAX) } else { word.strip_prefix('R')?.parse().ok() }).collect()
}

/// The terms of `[UR8+0x10]`.
fn terms(address: &str) -> impl Iterator<Item = Source> {
    address.trim_matches(['[', ']']).split('+').map(Source::parse).filter(|&term| term != Source::ZERO)
}

fn tensor_copy(line: &Line) -> Option<Role> {
    let rank: usize = line.modifiers().find_map(|modifier| modifier.strip_suffix('D')?.parse().ok())?;
    let [block, descriptor] = [0, 1].map(|position| terms(line.sources.get(position)?).next());
    let (block, descriptor) = (block?, descriptor?);
    // After the shared address, a load has its barrier. A prefetch leaves both places empty.
    let (barrier, first) = match line.mnemonic() {
        "UTMALDG" => (block.word(1), 2),
        "UTMAPF" => (Source::ZERO, 2),
        _ => (Source::ZERO, 1),
    };
    let operands =
        [descriptor, descriptor.word(1), barrier].into_iter().chain((first..first + rank).map(|word| block.word(word)));
    let is_tiled =
        !line.modifiers().any(|modifier| ["IM2COL", "GATHER", "SCATTER"].iter().any(|mode| modifier.starts_with(mode)));
    is_tiled.then(|| Role::TensorCopy { operands: operands.collect() })
}

fn role(listing: &Listing, at: Index, meaning: &Meaning) -> Role {
    let (line, place) =
        (&listing.lines[at], |label: &&str| listing.labels.get(label).copied().filter(|&at| at < listing.lines.len()));
    let source = |position: usize| line.sources.get(position).map_or(Source::UNKNOWN, |text| Source::parse(text));
    match (line.mnemonic(), meaning) {
        // Warps are taken to be whole wherever the compiler has a fast path for that.
        ("BRA", _) if line.has("DIV") => Role::Plain,
        ("BRA" | "JMP" | "CALL", _) => match line.labels.first().and_then(place) {
            Some(target) => Role::Branch { target, is_call: target > 0 && listing.functions.contains(&target) },
            None => Role::Foreign,
        },
        ("BRX" | "BRXU" | "JMX", _) => {
            Role::Indirect { targets: line.labels.iter().filter_map(place).collect(), by: Source::UNKNOWN }
        }
        ("RET", _) => {
            let function = listing.functions.iter().copied().rfind(|&first| first <= at);
            let calls_it = |call: &Line| call.mnemonic() == "CALL" && call.labels.first().and_then(place) == function;
            Role::Indirect {
                targets: (1..listing.lines.len()).filter(|&next| calls_it(&listing.lines[next - 1])).collect(),
                by: source(0),
            }
        }
        ("BPT", _) => Role::Trap,
        ("BAR", _) if line.has("ARV") => Role::Arrival { id: source(0), threads: source(1) },
        ("BAR" | "EXIT" | "UBLKCP" | "UBLKRED", _) => Role::Reported,
        // The other scoreboards count ordinary loads, which their registers already stand for.
        ("DEPBAR", _) if line.sources.first() != Some(&"SB0") => Role::Plain,
        (_, Meaning::Access { .. }) => line.stack_offset().map_or(Role::Reported, |offset| Role::Stack { offset }),
        (_, Meaning::Control(_)) => Role::Mark,
        (_, Meaning::Mbarrier { waits: true }) => {
            let mut terms = line.sources.iter().take(1).flat_map(|address| terms(address));
            Role::BarrierWait { address: [(); 2].map(|()| terms.next().unwrap_or(Source::ZERO)) }
        }
        (_, Meaning::Bulk(_)) => tensor_copy(line).unwrap_or(Role::Unobservable),
        (_, Meaning::Unmodelled) => Role::Unobservable,
        _ => Role::Plain,
    }
}

impl Statement {
    fn new(listing: &Listing, at: Index) -> Self {
        let (line, name) = (&listing.lines[at], listing.lines[at].opcode.to_uppercase());
        let (opcode, immediates) =
            (Opcode::new(&name), Vec::from_iter(line.sources.iter().filter_map(|text| number(text).map(i64::from))));
        let mut meaning = opcode.meaning(&immediates, line.mnemonic() == "SYNCS");
        if let Meaning::Access { instruction, .. } | Meaning::Control(instruction) | Meaning::Bulk(instruction) =
            &mut meaning
        {
            (instruction.pc, instruction.opcode) = (Some(line.pc), Some(name.clone()));
            (instruction.file, instruction.line) =
                line.source_line.as_ref().map(|(file, number)| (file.to_string(), *number)).unzip();
        }
        let is_condition =
            |text: &&&str| matches!(line.mnemonic(), "BRA" | "EXIT") && is_predicate(text.trim_start_matches('!'));
        let guards = [line.guard, line.sources.first().filter(is_condition).copied()]
            .map(|text| text.map_or(Source::TRUE, Source::parse));
        let (reads, writes) = opcode.registers(&general_registers(&line.sources), &general_registers(&line.results));
        Self {
            pc: line.pc,
            mnemonic: line.mnemonic().to_owned(),
            guards,
            is_guarded: guards != [Source::TRUE; 2],
            role: role(listing, at, &meaning),
            meaning,
            reads,
            writes,
            addressing_lanes: opcode.addressing_lanes(),
            computation: Some(Computation::of(line)),
            next_stop: at,
        }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    /// No lane passes it without an event.
    pub(super) fn is_always_reported(&self) -> bool {
        matches!(self.role, Role::Reported) && !self.is_guarded()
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
            Meaning::Arithmetic { class, tensor_work } => (class, tensor_work),
            Meaning::Access { .. } => (Class::SkippedAccess, 0),
            Meaning::Mbarrier { .. } => (Class::Integer, 0),
            _ => (if self.is_exit() { Class::Control } else { Class::Idle }, 0),
        }
    }

    /// The values that following it takes.
    fn decided_by(&self) -> Vec<Source> {
        let own = match &self.role {
            Role::Plain | Role::Reported => return Vec::new(),
            Role::Indirect { by, .. } => vec![*by],
            Role::Stack { .. } => vec![Source::at(Place::Slot(registers::STACK_POINTER))],
            Role::Arrival { id, threads } => vec![*id, *threads],
            Role::BarrierWait { address } => address.to_vec(),
            Role::TensorCopy { operands } => operands.clone(),
            _ => Vec::new(),
        };
        own.into_iter().chain(self.guards).collect()
    }
}

impl Code {
    /// `None` if the listing lacks the kernel.
    pub(super) fn parse(text: &str, kernel: &str) -> Option<Self> {
        let listing = Some(Listing::parse(text, kernel)).filter(|listing| !listing.lines.is_empty())?;
        let mut statements: Vec<_> = (0..listing.lines.len()).map(|at| Statement::new(&listing, at)).collect();
        // What follows the last statement is not code.
        statements.push(Statement {
            pc: u64::MAX,
            role: Role::Trap,
            guards: [Source::TRUE; 2],
            is_guarded: false,
            ..Statement::new(&listing, 0)
        });
        let mut code = Self { architecture: listing.architecture, statements, functions: listing.functions, slots: 0 };
        relevance::prune(&mut code);
        let mut next_stop = 0;
        for (at, statement) in code.statements.iter_mut().enumerate().rev() {
            next_stop = if statement.role == Role::Plain && statement.computation.is_none() { next_stop } else { at };
            statement.next_stop = next_stop;
        }
        Some(code)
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
        match self.statements.get((pc / 16) as usize) {
            Some(statement) if statement.pc == pc => Some((pc / 16) as usize),
            _ => self.statements.binary_search_by_key(&pc, |statement| statement.pc).ok(),
        }
    }
}
