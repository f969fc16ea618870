//! Turns a kernel's instructions, and those of the functions that it calls, into operations on rows.

mod access;
mod atomics;
mod bits;
mod clusters;
mod comparison;
mod control;
mod conversion;
mod copies;
mod fragments;
mod fusion;
mod hints;
mod integer;
mod names;
mod operands;
mod real;
mod refusals;
mod shared_barriers;
mod special_registers;
mod tensor;
mod tensor_maps;
mod textures;
mod warp;

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use names::Binding;
use real::Mode;

use super::{
    code::{self, Action, Algebra, Cost, Guard, Op, Program, special},
    cubin::MachineCode,
    memory::{Memory, SHARED_START},
    optimise::{self, Facts},
    options::Options,
    rows::{Lanewise, Row, Slot},
    symbols::{Reach, Symbols},
    syntax::{Function, Instruction, Operand, Position, Statement},
    target::Target,
};
use crate::{
    Error, Result,
    base::text::excerpt,
    trace::{Class, Launch, USUAL_REGISTERS},
};

const FREE: Cost = &[];
const INTEGER: Cost = &[(Class::Integer, 1)];
const MULTIPLY: Cost = &[(Class::Multiply, 1)];
const FLOAT: Cost = &[(Class::Float, 1)];
const DOUBLE: Cost = &[(Class::Double, 1)];
const SPECIAL: Cost = &[(Class::Special, 1)];
const IDLE: Cost = &[(Class::Idle, 1)];
/// Beyond the frames of all functions once, for those that call themselves.
const RECURSION_BYTES: u64 = 64 << 10;
const MAX_STACK_BYTES: u64 = 512 << 10;

/// What is known of a launch before it runs.
pub(crate) struct Setting<'a, 'b> {
    pub symbols: &'b Symbols<'a>,
    pub memory: &'b Memory,
    pub launch: &'b Launch,
    /// Whether the kernel declares its clusters.
    pub is_clustered: bool,
    /// The address of the grid's barrier, which is zero unless the launch is cooperative.
    pub grid_barrier: u64,
    pub target: Target,
    pub options: &'b Options,
    /// What ptxas made of it, and whether that spills registers.
    pub code: Option<&'b MachineCode>,
    pub spills: bool,
    /// Up to the start of the dynamic part, and whether there is one.
    pub static_shared_bytes: (u64, bool),
    pub dynamic_shared_bytes: Option<u32>,
}

struct Lowering<'a, 'b> {
    setting: &'b Setting<'a, 'b>,
    slots: Slot,
    constants: HashMap<Row, Slot>,
    labels: u32,
    notes: Vec<String>,
    shared_start: u64,
    uses_cluster: bool,
    /// The registers that are declared as predicates.
    predicates: HashSet<Slot>,
    /// What each `Algebra::Unrounded` is: the instruction's name, and its mode.
    unrounded: Vec<(&'a str, Mode)>,
    /// The function being lowered.
    function: &'a Function,
    position: usize,
    frame: code::Function,
    /// By name, and whether that is the stem of numbered registers: `a` and `a<2>` can both be declared.
    scopes: Vec<HashMap<(&'a str, bool), Binding<'a>>>,
    carry: Slot,
    ops: Vec<Op<'a>>,
    /// The instruction being lowered, and the modifiers that nothing has taken yet.
    instruction: &'a Instruction,
    modifiers: Vec<&'a str>,
    guard: Option<Guard>,
}

/// What surrounds a function's own instructions.
static IMPLIED: Instruction = Instruction {
    guard: None,
    opcode: String::new(),
    operands: Vec::new(),
    position: Position { line: 0, source: None },
};

pub(crate) fn lower<'a>(reach: &Reach<'a>, setting: &Setting<'a, '_>) -> Result<Program<'a>> {
    let mut lowering = Lowering {
        setting,
        slots: special::COUNT,
        constants: HashMap::from([(Row::default(), special::ZERO)]),
        labels: 0,
        notes: Vec::new(),
        shared_start: SHARED_START,
        uses_cluster: false,
        predicates: HashSet::new(),
        unrounded: Vec::new(),
        function: reach.functions[0],
        position: 0,
        frame: code::Function::default(),
        scopes: Vec::new(),
        carry: 0,
        ops: Vec::new(),
        instruction: &IMPLIED,
        modifiers: Vec::new(),
        guard: None,
    };
    let lower = |(position, function)| lowering.function(position, function);
    let (functions, bodies): (Vec<_>, Vec<Vec<Op>>) =
        reach.functions.iter().copied().enumerate().map(lower).collect::<Result<_>>()?;
    let frames: u64 = functions.iter().map(|function| function.frame_bytes).sum();
    if frames > MAX_STACK_BYTES {
        return Err(Error::input("the kernel needs over 512 KiB of local memory a thread, which no GPU has; use less"));
    }
    let mut constants: Vec<_> = lowering.constants.into_iter().map(|(row, slot)| (slot, row)).collect();
    constants.sort_by_key(|(slot, _)| *slot);
    let may_recurse = bodies[1..].iter().flatten().any(|op| matches!(op.action, Action::Call(_)));
    let stack_bytes = frames + if may_recurse { RECURSION_BYTES } else { 0 };
    let slots = lowering.slots as usize;
    let shared_start = lowering.shared_start;
    let notes = lowering.notes;
    let uses_cluster = lowering.uses_cluster;
    let program =
        Program { ops: Vec::new(), functions, slots, constants, stack_bytes, shared_start, uses_cluster, notes };
    let registers = setting.launch.registers.unwrap_or(USUAL_REGISTERS);
    let Setting { memory, code, spills, target, .. } = *setting;
    Ok(optimise::assemble(
        program,
        bodies,
        Facts {
            memory,
            registers,
            architecture: target.architecture,
            code,
            spills,
            is_optimised: !setting.options.is_unoptimised,
        },
    ))
}

impl<'a> Lowering<'a, '_> {
    fn function(&mut self, position: usize, function: &'a Function) -> Result<(code::Function, Vec<Op<'a>>)> {
        (self.function, self.position, self.carry, self.scopes) =
            (function, position, self.slot(), vec![HashMap::new()]);
        (self.instruction, self.guard) = (&IMPLIED, None);
        self.frame.address = self.setting.symbols.function(&function.name).map_or(0, |(address, _)| address);
        self.declare_parameters()?;
        self.scope(function.body.as_deref().unwrap_or_default())?;
        self.guard = None;
        self.leave()?;
        self.fuse();
        self.frame.frame_bytes = self.frame.frame_bytes.next_multiple_of(16);
        Ok((std::mem::take(&mut self.frame), std::mem::take(&mut self.ops)))
    }

    fn scope(&mut self, statements: &'a [Statement]) -> Result<()> {
        self.open_scope(statements);
        for statement in statements {
            match statement {
                Statement::Scope(inner) => self.scope(inner)?,
                Statement::Variable(variable) => self.declare(variable),
                Statement::Label(name) => {
                    let label = self.label(&Operand::Name(name.clone(), 0))?;
                    self.push(Action::Label(label), FREE, &[], &[]).guard = None;
                }
                Statement::Targets(..) => {}
                Statement::Instruction(instruction) => self.instruction(instruction).map_err(|error| {
                    let message = format!("`{}`: {error}", excerpt(&instruction.opcode, 80));
                    self.setting.symbols.module.error(instruction.position, message)
                })?,
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Result<()> {
        let mut words = instruction.opcode.split('.');
        let first = self.ops.len();
        let name = words.next().unwrap_or_default();
        (self.instruction, self.modifiers) = (instruction, words.collect());
        self.guard = instruction.guard.as_ref().map(|guard| self.condition(guard)).transpose()?;
        refusals::check(name, &self.modifiers)?;
        self.uses_cluster |= self.setting.launch.cluster_blocks() > 1 && clusters::needs_cluster(name, &self.modifiers);
        let is_real = self.peek_type().is_some_and(|of| of.format().is_some());
        match name {
            "mov" => self.move_bits(),
            "cvt" => self.convert(),
            "cvta" | "isspacep" => self.convert_address(name),
            "setp" | "set" | "selp" | "slct" | "testp" => self.compare(name),
            "mapa" | "getctarank" => self.cluster_address(name),
            "tex" | "tld4" => self.texture(name),
            "suld" | "sust" => self.surface(name),
            "txq" | "suq" => self.texture_size(),
            "tensormap" => self.edit_map(),
            "prefetch" if self.modifiers.contains(&"tensormap") => self.control(name),
            "ld" | "ldu" | "st" | "atom" | "red" | "prefetch" | "prefetchu" | "ldmatrix" | "stmatrix" => {
                self.access(name)
            }
            "cp" => self.copy(),
            "createpolicy" => self.create_policy(),
            "mbarrier" => self.shared_barrier(),
            "mma" | "wgmma" => self.tensor(name),
            "wmma" => self.fragment(),
            "shfl" | "vote" | "match" | "redux" | "activemask" | "elect" | "movmatrix" => self.exchange(name),
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "bar" | "barrier" | "membar" | "fence" | "nanosleep"
            | "brkpt" | "pmevent" | "griddepcontrol" | "setmaxnreg" | "discard" | "applypriority" => self.control(name),
            "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "prmt" | "popc" | "clz"
            | "brev" | "bfind" | "fns" | "bfe" | "bfi" | "bmsk" | "szext" => self.bits(name),
            _ if is_real => self.real(name),
            _ => self.integer(name),
        }?;
        if let Some(modifier) = self.modifiers.first() {
            return Err(unsupported(&format!("its `.{}`", excerpt(modifier, 40))));
        }
        self.keep_guard(first);
        Ok(())
    }

    /// An instruction of several operations may overwrite its own guard before the last of them.
    fn keep_guard(&mut self, first: usize) {
        let overwrites =
            |guard: &Guard| self.ops[first..].iter().rev().skip(1).any(|op| op.writes.contains(&guard.predicate));
        let Some(guard) = self.guard.filter(overwrites) else { return };
        let mut own = self.ops.split_off(first);
        let predicate = self.copy_of(guard.predicate);
        own.iter_mut().filter_map(|op| op.guard.as_mut()).for_each(|guard| guard.predicate = predicate);
        self.ops.extend(own);
    }

    fn note(&mut self, note: &str) {
        self.notes.push(note.to_owned());
    }

    fn slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    fn constant(&mut self, value: u64) -> Slot {
        self.by_lane(|_| value)
    }

    fn by_lane(&mut self, value: impl Fn(u64) -> u64) -> Slot {
        let slot = *self.constants.entry(Row::from_fn(|lane| value(lane as u64))).or_insert(self.slots);
        self.slots = self.slots.max(slot + 1);
        slot
    }

    fn push(&mut self, action: Action, cost: Cost, reads: &[Slot], writes: &[Slot]) -> &mut Op<'a> {
        let reads = reads.to_vec();
        let writes = writes.to_vec();
        let Instruction { opcode, position, .. } = self.instruction;
        self.ops.push_mut(Op {
            action,
            reads,
            writes,
            guard: self.guard,
            policy: None,
            cost,
            opcode,
            position: *position,
            place: None,
        })
    }

    fn compute(&mut self, cost: Cost, target: Slot, sources: &[Slot], function: Arc<dyn Lanewise>) -> &mut Op<'a> {
        self.push(Action::Compute(function, Algebra::Other), cost, sources, &[target])
    }

    /// A value on the way to the instruction's result.
    fn temporary(&mut self, cost: Cost, sources: &[Slot], function: Arc<dyn Lanewise>) -> Slot {
        let slot = self.slot();
        self.compute(cost, slot, sources, function).guard = None;
        slot
    }

    /// Says what the latest computation is.
    fn call_it(&mut self, algebra: Algebra) {
        if let Some(Op { action: Action::Compute(_, own), .. }) = self.ops.last_mut() {
            *own = algebra;
        }
    }

    fn assign(&mut self, target: Slot, source: Slot) {
        self.compute(FREE, target, &[source], same());
        self.call_it(Algebra::Move);
    }

    fn copy_of(&mut self, source: Slot) -> Slot {
        let slot = self.temporary(FREE, &[source], same());
        self.call_it(Algebra::Move);
        slot
    }
}

fn each(function: impl Fn(u64, u64, u64) -> u64 + Copy + Send + Sync + 'static) -> Arc<dyn Lanewise> {
    Arc::new(function)
}

fn same() -> Arc<dyn Lanewise> {
    each(|a, _, _| a)
}

fn sum() -> Arc<dyn Lanewise> {
    each(|a, b, _| a.wrapping_add(b))
}

fn unsupported(what: &str) -> Error {
    Error::input(format!("{what} is not supported; docs/exec.md lists what is, so rewrite this part without it"))
}

fn unknown() -> Error {
    unsupported("this instruction")
}
