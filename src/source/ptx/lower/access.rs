//! Loads, stores, atomics and asynchronous copies.

use std::sync::Arc;

use super::{FREE, Lowering, each, names::Binding, same, unknown, unsupported};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Access, AccessKind, Action, Algebra, AtomicFunction, Field, special},
        float::{Rounding, double_bits},
        memory::{self, window},
        rows::Slot,
        syntax::Operand,
        types::{Kind, Type},
    },
    trace::{Caching, Class, Hints, Operation, Space, Update},
};

pub(super) const ORDERINGS: [&str; 7] = ["volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "mmio"];
pub(super) const SCOPES: [&str; 4] = ["cta", "cluster", "gpu", "sys"];

fn caching(word: &str) -> Option<Caching> {
    Some(match word {
        "ca" => Caching::AllLevels,
        "cg" | "cv" | "wt" => Caching::L2Only,
        "cs" | "L1::evict_first" => Caching::EvictFirst,
        "L1::evict_last" => Caching::EvictLast,
        "lu" => Caching::LastUse,
        "L1::no_allocate" => Caching::NoAllocate,
        "wb" | "L1::evict_normal" | "L1::evict_unchanged" => Caching::Default,
        _ => return None,
    })
}

pub(super) fn plain(kind: AccessKind, space: Option<Space>, element: Type, elements: usize) -> Access {
    let (hints, elements) = (Hints::default(), elements as u8);
    Access { kind, space, offset: 0, element, elements, hints, is_ordered: false, is_traced: true, variable: None }
}

fn atomic(operation: &str, of: Type, flushes: bool) -> Option<AtomicFunction> {
    let int = of.integer();
    Some(match (operation, of.format()) {
        ("exch", _) => Arc::new(|_, new, _| new),
        ("cas", _) => Arc::new(move |old, expected, new| if (old ^ expected) & int.mask == 0 { new } else { old }),
        ("add", _) if of == Type::F64 => Arc::new(|old, b, _| double_bits(f64::from_bits(old) + f64::from_bits(b))),
        ("add" | "min" | "max", Some(format)) => {
            let combine =
                [("min", f64::min as fn(_, _) -> _), ("max", f64::max)].into_iter().find(|(own, _)| *own == operation);
            let combine =
                combine.map_or((|a, b| Rounding::Nearest.sum(a, b)) as fn(_, _) -> _, |(_, function)| function);
            let flush = move |bits| if flushes { format.flush(bits) } else { bits };
            let one = move |a, b| {
                flush(format.encode(
                    combine(format.decode(flush(a)), format.decode(flush(b))),
                    Rounding::Nearest,
                    false,
                ))
            };
            Arc::new(move |old, b, _| {
                one(old, b) | if of.is_pair { one(old >> of.bits, b >> of.bits) << of.bits } else { 0 }
            })
        }
        ("add", None) => Arc::new(|old, b, _| old.wrapping_add(b)),
        ("min", None) => Arc::new(move |old, b, _| if int.rank(b) < int.rank(old) { b } else { old }),
        ("max", None) => Arc::new(move |old, b, _| if int.rank(b) > int.rank(old) { b } else { old }),
        ("inc", None) => Arc::new(move |old, most, _| if int.rank(old) >= int.rank(most) { 0 } else { old + 1 }),
        ("dec", None) => {
            Arc::new(move |old, most, _| if old == 0 || int.rank(old) > int.rank(most) { most } else { old - 1 })
        }
        ("and", None) => Arc::new(|old, b, _| old & b),
        ("or", None) => Arc::new(|old, b, _| old | b),
        ("xor", None) => Arc::new(|old, b, _| old ^ b),
        _ => return None,
    })
}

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

    pub(super) fn push_access(&mut self, access: Access, reads: &[Slot], writes: &[Slot]) {
        self.push(Action::Access(Box::new(access)), FREE, reads, writes);
    }

    pub(super) fn load_field(&mut self, target: Slot, Field { offset, .. }: Field) {
        let access = Access { offset, is_traced: false, ..plain(AccessKind::Load, Some(Space::Local), Type::B64, 1) };
        self.push_access(access, &[special::FRAME], &[target]);
    }

    pub(super) fn store_field(&mut self, source: Slot, Field { offset, .. }: Field) {
        let access = Access { offset, is_traced: false, ..plain(AccessKind::Store, Some(Space::Local), Type::B64, 1) };
        self.push_access(access, &[special::FRAME, source], &[]);
    }

    /// With whether the access is ordered.
    fn take_hints(&mut self) -> (Hints, bool) {
        let mut hints = Hints::default();
        let (ordering, scope) = (self.take_any(&ORDERINGS), self.take_any(&SCOPES));
        let strength = ordering.map(|_| if scope == Some("cta") { Caching::AllLevels } else { Caching::L2Only });
        let is_volatile = self.modifiers.contains(&"cv");
        while let Some(caching) = self.take_if(caching) {
            hints.caching = caching;
        }
        hints.caching = strength.unwrap_or(hints.caching);
        hints.read_only = self.take("nc");
        hints.l2_prefetch_bytes =
            self.take_if(|word| word.strip_prefix("L2::")?.strip_suffix('B')?.parse().ok()).unwrap_or(0);
        if self.take_if(|word| (word.starts_with("L2::evict") || word == "L2::cache_hint").then_some(())).is_some() {
            self.note("Eviction policies for L2 are not modelled.");
        }
        self.ignore(&["weak", "L2::cache_hint"]);
        (hints, ordering.is_some() || is_volatile)
    }

    pub(super) fn access(&mut self, name: &str) -> Result<()> {
        let parameters = self.take_parameter_space();
        let acquires = self.modifiers.contains(&"acquire");
        let (mut space, (mut hints, is_ordered)) = (self.take_space().or(parameters), self.take_hints());
        let at = usize::from(matches!(name, "ld" | "ldu" | "atom" | "ldmatrix"));
        // A kernel's own parameters are constants, and those of the functions that it calls are in its frame.
        if let (Some(_), (Some(variable), _)) = (parameters, self.address_parts(at)?) {
            space = if matches!(self.find(variable), Some(Binding::Frame(_))) { Some(Space::Local) } else { space };
        }
        let count = self
            .take_if(|word| word.strip_prefix(['v', 'x'])?.parse().ok().filter(|n| [1, 2, 4, 8].contains(n)))
            .unwrap_or(1);
        let element = if name.starts_with("prefetch") { Type::B32 } else { self.take_type()? };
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
            "atom" | "red" => self.take_atomic(element, space, at, &mut data)?,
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
        let is_ordered = is_ordered || matches!(kind, AccessKind::Atomic { .. });
        let is_traced = parameters.is_none() || space == Some(Space::Constant);
        data.insert(0, base);
        self.push_access(
            Access { offset, hints, is_ordered, is_traced, ..plain(kind, space, element, count) },
            &data,
            &targets,
        );
        if acquires {
            self.push(Action::Order, FREE, &[], &[]);
        }
        Ok(())
    }

    fn take_atomic(&mut self, of: Type, space: Option<Space>, at: usize, data: &mut Vec<Slot>) -> Result<AccessKind> {
        let flushes = !self.take("noftz") && of == Type::F32 && space != Some(Space::Shared);
        let (operation, apply) = self.take_if(|word| Some((word, atomic(word, of, flushes)?))).ok_or_else(unknown)?;
        if operation == "cas" {
            data.push(self.source(at + 2, of)?);
        }
        let counts = operation == "add"
            && space == Some(Space::Shared)
            && of.bits == 32
            && self.immediate(at + 1).is_ok_and(|n| n == 1);
        let update = match of.kind {
            Kind::Float(_) => Update::Float,
            _ if counts => Update::CountLanes,
            _ => Update::Integer,
        };
        Ok(AccessKind::Atomic { apply, update, can_reduce: !matches!(operation, "cas" | "exch") })
    }

    /// A constant at a fixed address is an operand of the machine instruction that uses it, and no load.
    fn fold_constant(&mut self, targets: &[Slot], element: Type) -> Result<bool> {
        let ((name, offset), size) = (self.address_parts(1)?, element.bytes());
        let Some(Binding::Symbol(symbol)) = name.and_then(|name| self.find(name)) else { return Ok(false) };
        let (memory, width) = (self.setting.memory, size * targets.len() as u64);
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

    pub(super) fn copy(&mut self) -> Result<()> {
        if !self.take("async") {
            return Err(unknown());
        } else if self.modifiers.contains(&"mbarrier") {
            return self.arrive_after_copies();
        }
        let is_bulk = self.take("bulk");
        let mark = match self.take_any(&["commit_group", "wait_group", "wait_all"]) {
            None if is_bulk => return self.bulk_copy(),
            None => return self.copy_lanes(),
            Some("commit_group") => Operation::AsyncCommit,
            Some("wait_group") => Operation::AsyncWait { pending: self.immediate(0)? as u32 },
            Some(_) => {
                self.push(Action::Mark(Operation::AsyncCommit), FREE, &[], &[]);
                Operation::AsyncWait { pending: 0 }
            }
        };
        self.ignore(&["read"]);
        self.push(Action::Mark(mark), FREE, &[], &[]);
        Ok(())
    }

    fn copy_lanes(&mut self) -> Result<()> {
        let (has_policy, (hints, _)) = (self.modifiers.contains(&"L2::cache_hint"), self.take_hints());
        let (spaces, bytes) = ([self.take_space(), self.take_space()], self.immediate(2)?);
        if spaces != [Some(Space::Shared), Some(Space::Global)] || ![4, 8, 16].contains(&bytes) {
            return Err(Error::input("it must copy 4, 8 or 16 bytes from global to shared memory"));
        }
        let (destination, (source, offset)) = (self.whole_address(0, spaces[0])?, self.address(1, spaces[1])?);
        let size = match self.operand_count() > 3 + usize::from(has_policy) {
            true if self.is_predicate(3) => {
                let skips = self.source(3, Type::PREDICATE)?;
                self.temporary(FREE, &[skips], each(move |skips, _, _| (!skips & 1) * bytes))
            }
            true => self.source(3, Type::B32)?,
            false => self.constant(bytes),
        };
        let access = Access { offset, hints, ..plain(AccessKind::Copy, spaces[1], Type::B32, bytes as usize / 4) };
        self.push_access(access, &[source, destination, size], &[]);
        Ok(())
    }

    fn is_predicate(&self, position: usize) -> bool {
        let Ok(Operand::Name(name, _)) = self.operand(position) else {
            return matches!(self.operand(position), Ok(Operand::Not(_)));
        };
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        self.function.variables().any(|own| own.element == Type::PREDICATE && (own.name == *name || own.name == stem))
    }
}
