//! What names mean: registers, labels, variables and parameters.

use hashbrown::HashMap;

use super::{FREE, Lowering, same, sum, unsupported};
use crate::{
    Error, Result,
    base::text::excerpt,
    source::ptx::{
        code::{Algebra, Field, Target, special},
        rows::Slot,
        symbols::Symbol,
        syntax::{Operand, StateSpace, Statement, Variable},
        types::Type,
    },
};

#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    Register(Slot),
    /// A vector or a register of 128 bits: its first slot, and how many it has.
    Vector(Slot, u32),
    /// Registers such as `%r<5>`, each of which gets its slots when it is first used.
    Numbered(&'a Variable),
    /// A local variable or a function's parameter.
    Frame(Field),
    Symbol(Symbol),
    Label(Target),
    Targets(&'a [Operand]),
    Unsupported(&'static str),
}

pub(super) fn not_single(name: &str) -> Error {
    Error::input(format!("`{}` is a vector or has 128 bits, and a single value is needed here", excerpt(name, 60)))
}

impl<'a> Lowering<'a, '_> {
    fn bind(&mut self, name: &'a str, binding: Binding<'a>) {
        let is_numbered = matches!(binding, Binding::Numbered(_));
        self.scopes.last_mut().map(|scope| scope.insert((name, is_numbered), binding));
    }

    /// Labels count before the line that they stand on.
    pub(super) fn open_scope(&mut self, statements: &'a [Statement]) {
        self.scopes.push(HashMap::new());
        for statement in statements {
            match statement {
                Statement::Label(name) => {
                    self.bind(name, Binding::Label(self.labels));
                    self.labels += 1;
                }
                Statement::Targets(name, labels) => self.bind(name, Binding::Targets(labels)),
                _ => {}
            }
        }
    }

    pub(super) fn reserve(&mut self, bytes: u64, alignment: u64) -> Field {
        let offset = self.frame.frame_bytes.next_multiple_of(alignment);
        self.frame.frame_bytes = offset + bytes;
        Field { offset, bytes }
    }

    fn binding_of(&self, variable: &Variable) -> Binding<'a> {
        let lacking = if variable.space == StateSpace::Opaque {
            "a texture or surface reference, as opposed to an object,"
        } else {
            "a variable declared here"
        };
        self.setting.symbols.of(variable).map_or(Binding::Unsupported(lacking), Binding::Symbol)
    }

    fn new_register(&mut self, variable: &Variable) -> Binding<'a> {
        let first = self.slot();
        let count = variable.bytes / variable.element.bytes();
        if variable.element == Type::PREDICATE {
            self.predicates.insert(first);
        }
        match count {
            _ if !variable.is_array => Binding::Register(first),
            2..=8 => {
                self.slots += count as u32 - 1;
                Binding::Vector(first, count as u32)
            }
            _ => Binding::Unsupported("an array of registers"),
        }
    }

    pub(super) fn is_predicate(&mut self, operand: &'a Operand) -> bool {
        let Operand::Name(name, _) = operand else { return matches!(operand, Operand::Not(_)) };
        matches!(self.find(name), Some(Binding::Register(slot)) if self.predicates.contains(&slot))
    }

    /// The slots of an operand that names a whole vector.
    pub(super) fn vector(&mut self, operand: &'a Operand) -> Option<Vec<Slot>> {
        let Operand::Name(name, 0) = operand else { return None };
        if ["%tid", "%ntid", "%ctaid", "%nctaid"].contains(&&**name) && self.instruction.opcode.contains(".v4.") {
            return ["x", "y", "z", "w"].iter().map(|axis| self.special(&format!("{name}.{axis}")).ok()).collect();
        }
        let Binding::Vector(first, count) = self.find(name)? else { return None };
        Some((first..first + count).collect())
    }

    pub(super) fn declare(&mut self, variable: &'a Variable) {
        let binding = match variable.space {
            StateSpace::Register if variable.numbered.is_some() => Binding::Numbered(variable),
            StateSpace::Register => self.new_register(variable),
            StateSpace::Local | StateSpace::Parameter => {
                Binding::Frame(self.reserve(variable.bytes, variable.alignment))
            }
            _ => self.binding_of(variable),
        };
        self.bind(&variable.name, binding);
    }

    /// A kernel's parameters are in the constant bank. A function gets its own through its frame.
    pub(super) fn declare_parameters(&mut self) -> Result<()> {
        let function = self.function;
        if self.position == 0 {
            function.parameters.iter().for_each(|parameter| self.bind(&parameter.name, self.binding_of(parameter)));
            return Ok(());
        }
        let mut fields = Vec::new();
        for (position, variable) in function.parameters.iter().chain(&function.results).enumerate() {
            self.declare(variable);
            fields.push(match self.find(&variable.name) {
                Some(Binding::Frame(field)) => field,
                Some(Binding::Vector(..)) => {
                    let error = unsupported("a vector register as a function's parameter or result");
                    return Err(self.setting.symbols.module.error(variable.position(), error));
                }
                binding => {
                    let field = self.reserve(8, 8);
                    if let (Some(Binding::Register(slot)), true) = (binding, position < function.parameters.len()) {
                        self.load_field(slot, field);
                    }
                    field
                }
            });
        }
        (self.frame.results, self.frame.parameters) = (fields.split_off(function.parameters.len()), fields);
        Ok(())
    }

    pub(super) fn find(&mut self, name: &'a str) -> Option<Binding<'a>> {
        if let Some((vector, element)) = name.split_once('.') {
            let Binding::Vector(first, count) = self.find(vector)? else { return None };
            let position = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|own| *own == element)? as u32 % 4;
            return (position < count).then_some(Binding::Register(first + position));
        }
        let digits = name.len() - name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&binding) = scope.get(&(name, false)) {
                return Some(binding);
            }
            let family = |(stem, number): (&'a str, &str)| match (scope.get(&(stem, true)), number.parse::<u64>()) {
                (Some(&Binding::Numbered(family)), Ok(number)) if Some(number) < family.numbered => Some(family),
                _ => None,
            };
            if let Some(family) = (1..=digits).find_map(|digits| family(name.split_at(name.len() - digits))) {
                let binding = self.new_register(family);
                self.scopes[depth].insert((name, false), binding);
                return Some(binding);
            }
        }
        self.setting.symbols.variable(name).map(|variable| self.binding_of(variable))
    }

    pub(super) fn label(&self, operand: &Operand) -> Result<Target> {
        let Operand::Name(name, _) = operand else { return Err(Error::input("it needs a label")) };
        match self.scopes.iter().rev().find_map(|scope| scope.get(&(&**name, false)).copied()) {
            Some(Binding::Label(target)) => Ok(target),
            _ => Err(Error::input(format!("this function has no label `{}`", excerpt(name, 60)))),
        }
    }

    /// A register's value, or the address of anything else.
    pub(super) fn named(&mut self, name: &'a str, offset: u64) -> Result<Slot> {
        let (base, offset) = match self.find(name) {
            Some(Binding::Register(slot)) if offset == 0 => return Ok(slot),
            Some(Binding::Register(slot)) => (slot, offset),
            Some(Binding::Frame(field)) => (special::FRAME, field.offset.wrapping_add(offset)),
            Some(Binding::Symbol(Symbol { address, variable, .. })) => {
                let address = self.constant(address.wrapping_add(offset));
                let slot = self.temporary(FREE, &[address], same());
                self.call_it(variable.map_or(Algebra::Other, |variable| Algebra::Variable(variable, offset)));
                return Ok(slot);
            }
            Some(Binding::Vector(..)) => return Err(not_single(name)),
            Some(Binding::Unsupported(what)) => return Err(unsupported(what)),
            _ => match self.setting.symbols.function(name) {
                Some((address, _)) => return Ok(self.constant(address)),
                None => return self.special(name),
            },
        };
        let offset = self.constant(offset);
        let slot = self.temporary(FREE, &[base, offset], sum());
        self.call_it(Algebra::Add);
        Ok(slot)
    }
}
