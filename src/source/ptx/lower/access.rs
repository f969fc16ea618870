//! Addresses, and the instructions that access memory at them.

use super::{FREE, Lowering, names::Binding, same, unknown, unsupported};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Access, AccessKind, Action, Algebra, Field, Op, Signal, special},
        memory::{self, window},
        rows::Slot,
        syntax::Operand,
        types::Type,
    },
    trace::{Caching, Class, Space},
};

impl<'a> Lowering<'a, '_> {
    /// The name in `[name+offset]`, if there is one, and the offset.
    fn address_parts(&self, position: usize) -> Result<(Option<&'a str>, u64)> {
        match self.operand(position)? {
            Operand::Address(parts) => match &parts[..] {
                [Operand::Name(name, offset)] => Ok((Some(name), *offset)),
                [Operand::Integer(address)] => Ok((None, *address)),
                _ => Err(unsupported("this kind of address")),
            },
            _ => Err(Error::input(format!("operand {} must be an address in brackets", position + 1))),
        }
    }

    /// A base and an offset. A variable's name stands for its generic address where `space` is none.
    pub(super) fn address(&mut self, position: usize, space: Option<Space>) -> Result<(Slot, u64)> {
        let (Some(name), offset) = self.address_parts(position)? else {
            return Ok((special::ZERO, self.address_parts(position)?.1));
        };
        let start = |own: Space| if space.is_none() { window(own) } else { 0 };
        Ok(match self.find(name) {
            Some(Binding::Frame(field)) => (special::FRAME, offset.wrapping_add(field.offset + start(Space::Local))),
            Some(Binding::Symbol(symbol)) => (self.named(name, 0)?, offset.wrapping_add(start(symbol.space))),
            _ => (self.named(name, 0)?, offset),
        })
    }

    /// The whole of an address, in one register.
    pub(super) fn whole_address(&mut self, position: usize, space: Option<Space>) -> Result<Slot> {
        let (base, offset) = self.address(position, space)?;
        if offset == 0 {
            return Ok(base);
        }
        let offset = self.constant(offset);
        let slot = self.temporary(FREE, &[base, offset], super::sum());
        self.call_it(Algebra::Add);
        Ok(slot)
    }

    pub(super) fn push_access(&mut self, access: Access, reads: &[Slot], writes: &[Slot]) -> &mut Op<'a> {
        self.push(Action::Access(Box::new(access)), FREE, reads, writes)
    }

    pub(super) fn load_field(&mut self, target: Slot, Field { offset, .. }: Field) {
        let access =
            Access { offset, is_traced: false, ..Access::plain(AccessKind::Load, Some(Space::Local), Type::B64, 1) };
        self.push_access(access, &[special::FRAME], &[target]);
    }

    pub(super) fn store_field(&mut self, source: Slot, Field { offset, .. }: Field) {
        let access =
            Access { offset, is_traced: false, ..Access::plain(AccessKind::Store, Some(Space::Local), Type::B64, 1) };
        self.push_access(access, &[special::FRAME, source], &[]);
    }

    pub(super) fn access(&mut self, name: &str) -> Result<()> {
        let parameters = self.take_parameter_space();
        let credits_barrier = self.take("async") && self.take("mbarrier::complete_tx::bytes");
        let is_volatile = self.modifiers.contains(&"volatile") || self.modifiers.contains(&"mmio");
        let is_uncached = self.modifiers.contains(&"cv");
        let mut space = self.take_space().or(parameters);
        let ordering = self.take_ordering("gpu");
        let policy = self.take_policy()?;
        if !ordering.is_strong() && matches!(space, None | Some(Space::Global)) {
            self.apply_cache_options(name);
        }
        let mut hints = self.take_hints(ordering);
        let at = usize::from(matches!(name, "ld" | "ldu" | "atom" | "ldmatrix"));
        // A kernel's own parameters are constants, and those of the functions that it calls are in its frame.
        if let (Some(_), (Some(variable), _)) = (parameters, self.address_parts(at)?) {
            space = if matches!(self.find(variable), Some(Binding::Frame(_))) { Some(Space::Local) } else { space };
        }
        let count = self
            .take_if(|word| word.strip_prefix(['v', 'x'])?.parse().ok().filter(|n| [1, 2, 4, 8].contains(n)))
            .unwrap_or(1);
        let (element, count) = match name {
            "prefetch" | "prefetchu" => (Type::B32, count),
            _ if self.take("b128") => (Type::B64, 2 * count),
            _ => (self.take_type()?, count),
        };
        let targets = if at == 1 { self.targets()? } else { Vec::new() };
        let mut data =
            if matches!(name, "st" | "atom" | "red" | "stmatrix") { self.values(at + 1, element)? } else { Vec::new() };
        let mismatched = [&targets, &data].iter().any(|registers| !registers.is_empty() && registers.len() != count);
        if mismatched
            || element.bytes() * count as u64 > 32
            || targets.len() + data.len() == 0 && !name.starts_with("prefetch")
        {
            return Err(Error::input("its registers do not fit its type"));
        }
        let kind = match name {
            "ld" | "ldu" if space == Some(Space::Constant) && self.fold_constant(&targets, element)? => return Ok(()),
            "ld" | "ldu" => AccessKind::Load,
            _ if space == Some(Space::Constant) => return Err(Error::input("it writes to memory that is read-only")),
            "st" => AccessKind::Store,
            "atom" | "red" => {
                hints.caching = ordering.caching();
                AccessKind::Atomic(self.take_atomic(element, ordering, at, &mut data)?)
            }
            "ldmatrix" | "stmatrix" if self.take("m8n8") && element.bits == 16 && count <= 4 => {
                self.ignore(&["sync", "aligned"]);
                let transposed = self.take("trans");
                if at == 1 { AccessKind::MatrixLoad { transposed } } else { AccessKind::MatrixStore { transposed } }
            }
            "prefetch" | "prefetchu" => {
                hints.caching =
                    if self.take_any(&["L1", "L2"]) == Some("L1") { Caching::Default } else { Caching::L2Only };
                AccessKind::Prefetch
            }
            _ => return Err(unknown()),
        };
        let (base, offset) = self.address(at, space)?;
        let is_ordered = ordering.is_strong() || is_uncached || matches!(kind, AccessKind::Atomic(_));
        let is_traced = parameters.is_none() || space == Some(Space::Constant);
        let access =
            Access { offset, hints, is_ordered, is_volatile, is_traced, ..Access::plain(kind, space, element, count) };
        data.insert(0, base);
        self.release(ordering);
        let width = access.width();
        self.push_access(access, &data, &targets).policy = policy;
        if credits_barrier {
            let reads = [self.whole_address(2, space)?, special::ZERO, self.constant(width.wrapping_neg())];
            self.push(Action::Signal(Signal::Arrive { drops: false }), FREE, &reads, &[]);
        }
        self.acquire(ordering, &targets);
        Ok(())
    }

    /// A constant at a fixed address is an operand of the machine instruction that uses it, and no load.
    fn fold_constant(&mut self, targets: &[Slot], element: Type) -> Result<bool> {
        let (name, offset) = self.address_parts(1)?;
        let size = element.bytes();
        let Some(Binding::Symbol(symbol)) = name.and_then(|name| self.find(name)) else { return Ok(false) };
        let memory = self.setting.memory;
        let width = size * targets.len() as u64;
        let variable = symbol.variable.map(|position| &memory.variables[position]);
        if !variable
            .is_some_and(|own| own.space == Space::Constant && offset < own.bytes && offset + width <= own.bytes)
        {
            return Ok(false);
        }
        let values = memory.constant[(symbol.address + offset) as usize..].chunks(size as usize).map(memory::read);
        for (&target, value) in targets.iter().zip(values) {
            let value = self.constant(if element.is_pair { value } else { element.integer().extend(value) });
            self.compute(if size == 8 { &[(Class::Constant, 1)] } else { FREE }, target, &[value], same());
        }
        Ok(true)
    }
}
