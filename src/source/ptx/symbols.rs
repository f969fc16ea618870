//! Gives a module's variables and functions their addresses, and finds what a kernel uses of them.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::{
    memory::{self, FUNCTIONS_START, Memory, Placed, SHARED_START},
    syntax::{Function, Instruction, Module, Operand, StateSpace, Statement, Variable},
    types::{Kind, Type},
};
use crate::{Error, Result, trace::Space};

/// How far apart the addresses of functions lie.
const FUNCTION_BYTES: u64 = 16;
const MAX_CONSTANT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Symbol {
    pub space: Space,
    pub address: u64,
    /// Its position among [`Memory::variables`], unless it is global.
    pub variable: Option<usize>,
}

/// A name need not be unique, but it is on its line.
type Key<'a> = (&'a str, u32);

pub(crate) struct Symbols<'a> {
    pub module: &'a Module,
    placed: HashMap<Key<'a>, Symbol>,
    variables: HashMap<&'a str, &'a Variable>,
    functions: HashMap<&'a str, usize>,
    /// Where its part of the constant bank starts.
    constant_start: u64,
}

/// The functions that a kernel may run, itself first, and the variables that they name.
pub(crate) struct Reach<'a> {
    pub functions: Vec<&'a Function>,
    pub variables: Vec<&'a Variable>,
}

/// The last part of a C++ name, without a function's parameters.
pub(crate) fn plain_name(mangled: &str) -> String {
    let plain = crate::trace::Launch::new(mangled, [1; 3], [1; 3]).plain_name();
    plain.rsplit("::").next().unwrap_or_default().to_owned()
}

fn flattened<'a>(statements: &'a [Statement], all: &mut Vec<&'a Statement>) {
    for statement in statements {
        if let Statement::Scope(inner) = statement { flattened(inner, all) } else { all.push(statement) }
    }
}

fn names<'a>(operand: &'a Operand, found: &mut Vec<&'a str>) {
    match operand {
        Operand::Name(name, _) | Operand::Generic(name, _) => found.push(name),
        Operand::Not(inner) | Operand::Byte(_, inner) => names(inner, found),
        Operand::Address(parts) | Operand::List(parts) => parts.iter().for_each(|part| names(part, found)),
        _ => {}
    }
}

impl Module {
    /// The function that a pointer points to.
    pub(crate) fn function_at(&self, address: u64) -> Option<&Function> {
        self.functions.get((address.checked_sub(FUNCTIONS_START)? / FUNCTION_BYTES) as usize)
    }
}

impl Reach<'_> {
    pub(crate) fn any_instruction(&self, test: impl Fn(&Instruction) -> bool) -> bool {
        self.functions.iter().any(|function| function.instructions().any(&test))
    }
}

impl Function {
    fn statements(&self) -> Vec<&Statement> {
        let mut all = Vec::new();
        flattened(self.body.as_deref().unwrap_or_default(), &mut all);
        all
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.statements()
            .into_iter()
            .filter_map(|own| if let Statement::Variable(own) = own { Some(own) } else { None })
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements()
            .into_iter()
            .filter_map(|own| if let Statement::Instruction(own) = own { Some(own) } else { None })
    }
}

impl Instruction {
    pub(crate) fn names(&self) -> Vec<&str> {
        let mut found = Vec::new();
        self.operands.iter().for_each(|operand| names(operand, &mut found));
        found
    }
}

impl Operand {
    /// A number's bits as a value of `of`.
    pub(crate) fn literal(&self, of: Type) -> Option<u64> {
        let nearest = super::float::Rounding::Nearest;
        Some(match (self, of.kind) {
            (&Self::Integer(n), Kind::Float(format)) if of.bits >= 32 => format.encode(n as i64 as f64, nearest, false),
            (&Self::Integer(n), _) if of == Type::PREDICATE => u64::from(n != 0),
            (&Self::Integer(n), _) => n,
            (&Self::Single(bits), _) if of.bits == 64 => f64::from(f32::from_bits(bits)).to_bits(),
            (&Self::Single(bits), _) => bits.into(),
            (&Self::Double(x), _) if of.bits == 64 => x.to_bits(),
            (&Self::Double(x), _) => of.format().or(Type::F32.format())?.encode(x, nearest, false),
            _ => return None,
        })
    }
}

impl<'a> Symbols<'a> {
    /// Makes the global and constant variables, with their first values. The `managed` ones have an array already.
    pub(crate) fn new(module: &'a Module, memory: &mut Memory, managed: &BTreeMap<String, u64>) -> Result<Self> {
        let mut functions: Vec<_> = module.functions.iter().enumerate().collect();
        functions.sort_by_key(|(_, function)| function.body.is_some());
        let mut symbols = Self {
            module,
            placed: HashMap::new(),
            constant_start: memory.constant.len() as u64,
            variables: module.variables.iter().map(|variable| (&*variable.name, variable)).collect(),
            functions: functions.into_iter().map(|(position, function)| (&*function.name, position)).collect(),
        };
        for (alias, function) in &module.aliases {
            symbols.functions.extend(symbols.functions.get(&**function).map(|&position| (&**alias, position)));
        }
        let all = || module.variables.iter().chain(module.functions.iter().flat_map(Function::variables));
        let at = |variable: &Variable, error: Error| {
            module.error(variable.position(), format!("`{}`: {error}", variable.name))
        };
        all().try_for_each(|variable| {
            symbols.place(variable, memory, managed.get(&variable.name)).map_err(|error| at(variable, error))
        })?;
        all().try_for_each(|variable| symbols.initialise(variable, memory).map_err(|error| at(variable, error)))?;
        Ok(symbols)
    }

    fn place(&mut self, variable: &'a Variable, memory: &mut Memory, managed: Option<&u64>) -> Result<()> {
        let name = plain_name(&variable.name);
        let &Variable { element, bytes, alignment, .. } = variable;
        let symbol = match variable.space {
            StateSpace::Global if let Some(&address) = managed => {
                Symbol { space: Space::Global, address, variable: None }
            }
            StateSpace::Global => {
                let array = memory.allocate(name, element, vec![bytes / element.bytes()], memory::zeros(bytes)?)?;
                Symbol { space: Space::Global, address: array.address, variable: None }
            }
            StateSpace::Constant if memory.constant.len() as u64 - self.constant_start + bytes > MAX_CONSTANT_BYTES => {
                return Err(Error::input("constant memory ends at 64 KiB; make it a global variable"));
            }
            StateSpace::Constant => {
                let position = memory.add_constant(name, alignment, &vec![0; bytes as usize]);
                Symbol::placed(memory, position)
            }
            _ => return Ok(()),
        };
        self.define(variable, symbol);
        Ok(())
    }

    fn initialise(&self, variable: &Variable, memory: &mut Memory) -> Result<()> {
        let Some(symbol) = self.of(variable) else { return Ok(()) };
        for (bytes, operand) in
            symbol.bytes(memory).chunks_exact_mut(variable.element.bytes() as usize).zip(&variable.initial)
        {
            let unknown = || Error::input("its initialiser names something that the file does not define");
            memory::write(bytes, self.value(operand, variable.element).ok_or_else(unknown)?);
        }
        Ok(())
    }

    fn value(&self, operand: &Operand, of: Type) -> Option<u64> {
        let address = |name: &str, generic: bool| match self.variable(name) {
            Some(variable) => {
                self.of(variable).map(|own| own.address + if generic { memory::window(own.space) } else { 0 })
            }
            None => self.function(name).map(|(address, _)| address),
        };
        match operand {
            Operand::Name(name, offset) => Some(address(name, false)?.wrapping_add(*offset)),
            Operand::Generic(name, offset) => Some(address(name, true)?.wrapping_add(*offset)),
            Operand::Byte(mask, inner) => (self.value(inner, Type::B64)? & mask).checked_shr(mask.trailing_zeros()),
            number => number.literal(of),
        }
    }

    pub(crate) fn define(&mut self, variable: &'a Variable, symbol: Symbol) {
        self.placed.insert((&variable.name, variable.line), symbol);
    }

    pub(crate) fn of(&self, variable: &Variable) -> Option<Symbol> {
        self.placed.get(&(&*variable.name, variable.line)).copied()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&'a Variable> {
        self.variables.get(name).copied()
    }

    /// With its address.
    pub(crate) fn function(&self, name: &str) -> Option<(u64, &'a Function)> {
        self.functions
            .get(name)
            .map(|&position| (FUNCTIONS_START + FUNCTION_BYTES * position as u64, &self.module.functions[position]))
    }

    /// A pointer may have been made by any kernel, or by none.
    fn pointed_to(&self) -> Vec<&'a str> {
        let mut found = Vec::new();
        let instructions = self.module.functions.iter().flat_map(Function::instructions);
        let operands = instructions.filter(|own| !own.opcode.starts_with("call")).flat_map(|own| &own.operands);
        let initial = self.module.variables.iter().flat_map(|variable| &variable.initial);
        operands.chain(initial).for_each(|operand| names(operand, &mut found));
        found.retain(|name| self.functions.contains_key(name));
        found
    }

    fn calls_through_pointer(&self, instruction: &Instruction) -> bool {
        let name =
            |operand: &Operand| if let Operand::Name(name, _) = operand { Some(self.function(name)) } else { None };
        instruction.opcode.starts_with("call") && matches!(instruction.operands.iter().find_map(name), Some(None))
    }

    pub(crate) fn reach(&self, kernel: &'a Function) -> Reach<'a> {
        let mut reach = Reach { functions: Vec::new(), variables: Vec::new() };
        let (mut seen, mut waiting) = (HashSet::new(), vec![&*kernel.name]);
        let mut has_pointers = false;
        while let Some(name) = waiting.pop() {
            if !seen.insert(name) {
                continue;
            } else if let Some((_, function)) = self.function(name).filter(|(_, function)| function.body.is_some()) {
                if function.name != name {
                    waiting.push(&function.name);
                    continue;
                } else if function.is_kernel && name != kernel.name {
                    // It is launched, and not called.
                    continue;
                }
                if !has_pointers && function.instructions().any(|own| self.calls_through_pointer(own)) {
                    waiting.splice(0..0, self.pointed_to());
                    has_pointers = true;
                }
                reach.functions.push(function);
                reach.variables.extend(function.variables());
                waiting.extend(function.instructions().flat_map(Instruction::names));
            } else if let Some(variable) = self.variable(name) {
                reach.variables.push(variable);
                variable.initial.iter().for_each(|operand| names(operand, &mut waiting));
            }
        }
        reach
    }

    /// Lays out a launch's shared variables. Returns where the static ones end, and where the dynamic ones start.
    pub(crate) fn place_shared(
        &mut self,
        reach: &Reach<'a>,
        dynamic_bytes: u64,
        memory: &mut Memory,
    ) -> (u64, Option<u64>) {
        let mut shared: Vec<_> =
            reach.variables.iter().filter(|variable| variable.space == StateSpace::Shared).collect();
        shared.sort_by_key(|variable| (variable.bytes == 0, variable.line));
        let alignment = shared.iter().filter(|own| own.bytes == 0).map(|own| own.alignment.max(16)).max();
        let mut end = SHARED_START;
        for variable in shared {
            let is_dynamic = variable.bytes == 0;
            let address = end.next_multiple_of(alignment.filter(|_| is_dynamic).unwrap_or(variable.alignment));
            let name = plain_name(&variable.name);
            let bytes = if is_dynamic { dynamic_bytes } else { variable.bytes };
            end = if is_dynamic { end } else { address + bytes };
            memory.variables.push(Placed { name, space: Space::Shared, address, bytes });
            self.define(variable, Symbol::placed(memory, memory.variables.len() - 1));
        }
        (end, alignment.map(|alignment| end.next_multiple_of(alignment)))
    }
}

impl Symbol {
    pub(crate) fn placed(memory: &Memory, position: usize) -> Self {
        let Placed { space, address, .. } = memory.variables[position];
        Self { space, address, variable: Some(position) }
    }

    /// The contents of a global or constant variable.
    pub(crate) fn bytes(self, memory: &mut Memory) -> &mut [u8] {
        match (self.variable, memory.array_near(self.address)) {
            (Some(position), _) => {
                &mut memory.constant[self.address as usize..][..memory.variables[position].bytes as usize]
            }
            (None, Some(position)) => {
                let array = &mut memory.arrays[position];
                array.bytes.get_mut(self.address.wrapping_sub(array.address) as usize..).unwrap_or_default()
            }
            (None, None) => &mut [],
        }
    }
}
