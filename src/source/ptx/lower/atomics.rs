//! What an atomic or a reduction does to a word.

use std::sync::Arc;

use super::{Lowering, hints::Ordering, unknown};
use crate::{
    Result,
    source::ptx::{
        code::{Atomic, AtomicFunction, Change, Senders},
        float::{Rounding, double_bits},
        rows::Slot,
        types::Type,
    },
};

pub(super) fn atomic(operation: &str, of: Type, flushes: bool) -> Option<AtomicFunction> {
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
    /// The operation's name, and what it does in global and in shared memory. Only L2 flushes subnormal numbers.
    pub(super) fn take_combination(&mut self, of: Type) -> Result<(&'a str, AtomicFunction, AtomicFunction)> {
        let flushes = !self.take("noftz") && of == Type::F32;
        self.take_if(|word| Some((word, atomic(word, of, flushes)?, atomic(word, of, false)?))).ok_or_else(unknown)
    }

    /// `at` is the position of the address. Adds a swap's new value to `data`.
    pub(super) fn take_atomic(
        &mut self,
        of: Type,
        ordering: Ordering,
        at: usize,
        data: &mut Vec<Slot>,
    ) -> Result<Atomic> {
        let (operation, in_global, in_shared) = self.take_combination(of)?;
        let change = match operation {
            "cas" => Change::CompareAndSwap,
            "exch" => Change::Exchange,
            _ if of.format().is_some() => Change::Float,
            "add" if self.immediate(at + 1).is_ok_and(|n| n == 1) => Change::AddOne,
            "inc" if self.fixed_number(at + 1).is_some_and(|most| most as u32 == u32::MAX) => Change::AddOne,
            "add" => Change::Add,
            "inc" | "dec" => Change::Wrap,
            _ => Change::Select,
        };
        if change == Change::CompareAndSwap {
            let new = self.values(at + 2, of)?;
            if new.len() != data.len() {
                return Err(crate::Error::input("its registers do not fit its type"));
            }
            data.extend(new);
        }
        let (acquires, senders) = (ordering.acquires(), Senders::Lanes);
        Ok(Atomic { in_global, in_shared, change, acquires, senders })
    }
}
