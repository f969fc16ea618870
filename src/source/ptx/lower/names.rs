//! What names mean: registers, labels, variables, parameters and special registers.

use hashbrown::HashMap;

use super::{FREE, Lowering, same, sum, unsupported};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Action, Algebra, Field, Target, special},
        rows::Slot,
        symbols::Symbol,
        syntax::{Operand, StateSpace, Statement, Variable},
    },
    text::excerpt,
    trace::{Class, LANES},
};

#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    Register(Slot),
    /// So many registers, each of which gets a slot when it is first used.
    Numbered(u64),
    /// A local variable or a function's parameter.
    Frame(Field),
    Symbol(Symbol),
    Label(Target),
    Targets(&'a [Operand]),
    Unsupported(&'static str),
}

impl<'a> Lowering<'a, '_> {
    fn bind(&mut self, name: &'a str, binding: Binding<'a>) {
        self.scopes.last_mut().map(|scope| scope.insert(name, binding));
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
        let lacking =
            if variable.space == StateSpace::Opaque { "a texture or surface" } else { "a variable declared here" };
        self.setting.symbols.of(variable).map_or(Binding::Unsupported(lacking), Binding::Symbol)
    }

    pub(super) fn declare(&mut self, variable: &'a Variable) {
        let binding = match variable.space {
            StateSpace::Register if variable.is_array => Binding::Unsupported("a register of over 64 bits"),
            StateSpace::Register => variable.numbered.map_or_else(|| Binding::Register(self.slot()), Binding::Numbered),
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
        let digits = name.len() - name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        for scope in self.scopes.iter_mut().rev() {
            if let Some(&binding) = scope.get(name).filter(|binding| !matches!(binding, Binding::Numbered(_))) {
                return Some(binding);
            }
            let is_numbered = |(stem, number): (&str, &str)| match (scope.get(stem), number.parse::<u64>()) {
                (Some(&Binding::Numbered(count)), Ok(number)) => number < count,
                _ => false,
            };
            if (1..=digits).any(|digits| is_numbered(name.split_at(name.len() - digits))) {
                self.slots += 1;
                return Some(*scope.entry(name).or_insert(Binding::Register(self.slots - 1)));
            }
        }
        self.setting.symbols.variable(name).map(|variable| self.binding_of(variable))
    }

    pub(super) fn label(&self, operand: &Operand) -> Result<Target> {
        let Operand::Name(name, _) = operand else { return Err(Error::input("it needs a label")) };
        match self.scopes.iter().rev().find_map(|scope| scope.get(&**name)) {
            Some(&Binding::Label(target)) => Ok(target),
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

    fn special(&mut self, name: &str) -> Result<Slot> {
        let (stem, axis) = name.split_once('.').unwrap_or((name, "x"));
        let axis = ["x", "y", "z"].iter().position(|own| *own == axis);
        let (grid, block, dynamic) = (self.setting.grid, self.setting.block, self.setting.dynamic_shared_bytes);
        let (class, slot): (&[_], _) = match (stem, axis) {
            ("%tid", Some(axis)) => (&[(Class::System, 1)], special::THREAD[axis]),
            // Every block is a cluster of its own.
            ("%ctaid" | "%clusterid", Some(axis)) => (&[(Class::Uniform, 1)], special::BLOCK[axis]),
            ("%ntid", Some(axis)) => (FREE, self.constant(block[axis].into())),
            ("%nctaid" | "%nclusterid", Some(axis)) => (FREE, self.constant(grid[axis].into())),
            ("%cluster_ctaid" | "%cluster_ctarank" | "%is_explicit_cluster" | "%gridid", _) => (FREE, special::ZERO),
            ("%cluster_nctaid" | "%cluster_nctarank", _) => (FREE, self.constant(1)),
            ("%warpid", _) => (&[(Class::System, 1)], special::WARP),
            ("%nwarpid", _) => (FREE, self.constant(64)),
            ("%laneid", _) => (&[(Class::System, 1)], self.by_lane(|lane| lane)),
            ("%lanemask_eq", _) => (FREE, self.by_lane(|lane| 1 << lane)),
            ("%lanemask_lt", _) => (FREE, self.by_lane(|lane| (1 << lane) - 1)),
            ("%lanemask_le", _) => (FREE, self.by_lane(|lane| (2 << lane) - 1)),
            ("%lanemask_gt", _) => (FREE, self.by_lane(|lane| (1 << LANES) - (2 << lane))),
            ("%lanemask_ge", _) => (FREE, self.by_lane(|lane| (1 << LANES) - (1 << lane))),
            ("%dynamic_smem_size", _) => {
                let bytes =
                    dynamic.ok_or_else(|| Error::input("it reads the size of shared memory; give --shared-bytes"))?;
                (FREE, self.constant(bytes.into()))
            }
            _ if stem.starts_with("%envreg") => return Err(unsupported("a cooperative launch, as grid.sync() needs,")),
            ("%smid" | "%nsmid", _) => {
                self.note("The kernel asks which SM it is on. It is told that there is only one.");
                (FREE, self.constant(u64::from(stem == "%nsmid")))
            }
            ("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo", _) => {
                self.note("The kernel reads a clock. It gets a count of instructions, not the simulated time.");
                let slot = self.slot();
                self.push(Action::Clock, &[(Class::System, 1)], &[], &[slot]).guard = None;
                return Ok(slot);
            }
            _ => {
                return Err(Error::input(format!(
                    "`{}` is not declared, and is no supported special register",
                    excerpt(name, 60)
                )));
            }
        };
        Ok(self.temporary(class, &[slot], same()))
    }
}
