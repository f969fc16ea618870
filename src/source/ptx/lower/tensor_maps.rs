//! Copies by a tensor map, and the instructions that make a map inside a kernel.

use super::{FREE, IDLE, Lowering, atomics::atomic, each, operands::items, sum, unknown, unsupported};
use crate::{
    Error, Result,
    record::tensor_map::{ELEMENTS, Field, MAP_BYTES},
    source::ptx::{
        code::{Access, AccessKind, Action, Exchange, TensorCopy, special},
        memory::window,
        syntax::Operand,
        types::Type,
    },
    trace::{LANES, Operation, Space},
};

impl Lowering<'_, '_> {
    pub(super) fn tensor_copy(&mut self) -> Result<()> {
        let policy = self.take_policy()?;
        self.ignore(&["bulk_group", "tile", "mbarrier::complete_tx::bytes", "L2", "cta_group::1"]);
        let rank = self.take_if(|word| word.strip_suffix('d')?.parse::<usize>().ok()).ok_or_else(unknown)?;
        let (operation, map_at) = match [self.take_space(), self.take_space()] {
            [Some(Space::Global), None] if self.take("prefetch") => (Operation::BulkPrefetch, 0),
            [Some(Space::Shared), Some(Space::Global)] => (Operation::BulkLoad, 1),
            [Some(Space::Global), Some(Space::Shared)] if self.take("reduce") => (Operation::BulkReduction, 0),
            [Some(Space::Global), Some(Space::Shared)] => (Operation::BulkStore, 0),
            _ => return Err(unknown()),
        };
        let (map, coordinates) = match self.operand(map_at)? {
            Operand::Address(parts) if parts.len() == 2 && items(&parts[1]).len() == rank => (&parts[0], &parts[1]),
            _ => return Err(Error::input(format!("it needs a tensor map and {rank} coordinates in brackets"))),
        };
        let mut reads = vec![self.value(map, Type::B64)?];
        for coordinate in items(coordinates) {
            reads.push(self.value(coordinate, Type::B32)?);
        }
        if operation != Operation::BulkPrefetch {
            reads.push(self.whole_address(1 - map_at, Some(Space::Shared))?);
        }
        if operation == Operation::BulkLoad {
            reads.push(self.whole_address(2, Some(Space::Shared))?);
            reads.extend(self.take_multicast(3)?);
        }
        let combination = self.take_any(&["add", "min", "max", "inc", "dec", "and", "or", "xor"]);
        let reduction = |name: &&str| {
            let of = Type::named(name)?;
            Some((of, atomic(combination?, of, false)?))
        };
        let copy = TensorCopy { operation, rank, reductions: ELEMENTS.iter().map(reduction).collect() };
        self.push(Action::TensorCopy(Box::new(copy)), FREE, &reads, &[]).policy = policy;
        Ok(())
    }

    pub(super) fn edit_map(&mut self) -> Result<()> {
        if self.take("cp_fenceproxy") {
            return self.publish_map();
        }
        self.ignore(&["replace", "tile", "b1024", "b32", "b64"]);
        let space = self.take_space();
        let axis = |lowering: &Self, axes: u64| {
            let axis = lowering.immediate(1).ok().filter(|&axis| axis < axes);
            axis.map(|axis| axis as usize).ok_or_else(|| Error::input(format!("it needs an axis below {axes}")))
        };
        let field = match self.take_if(Some).ok_or_else(unknown)? {
            "global_address" => Field::Address,
            "rank" => Field::LastAxis,
            "elemtype" => Field::Element,
            "interleave_layout" => Field::Interleave,
            "swizzle_mode" => Field::Swizzle,
            "fill_mode" => Field::FillsNan,
            "global_dim" => Field::Size(axis(self, 5)?),
            "global_stride" => Field::Pitch(axis(self, 4)?),
            "box_dim" => Field::Side(axis(self, 5)?),
            "element_stride" => Field::Step(axis(self, 5)?),
            _ => return Err(unsupported("this field of a tensor map")),
        };
        let address = self.whole_address(0, space)?;
        let start = space.filter(|&space| space != Space::Global).map(window);
        let generic = each(move |address, _, _| start.map_or(address, |start| start + u64::from(address as u32)));
        let reads = [self.temporary(FREE, &[address], generic), self.source(self.operand_count() - 1, Type::B64)?];
        self.push(Action::EditMap(field), IDLE, &reads, &[]);
        Ok(())
    }

    /// The warp copies a map from shared to global memory, a word in each lane.
    fn publish_map(&mut self) -> Result<()> {
        self.modifiers.clear();
        let (all, unused) = (self.constant(u32::MAX.into()), self.slot());
        self.push(Action::Exchange(Exchange::Gather), IDLE, &[all, special::ZERO], &[unused]);
        self.push(Action::Order, FREE, &[], &[]);
        let (offsets, word) = (self.by_lane(|lane| lane * (MAP_BYTES / LANES) as u64), self.slot());
        for (position, space, kind) in [(1, Space::Shared, AccessKind::Load), (0, Space::Global, AccessKind::Store)] {
            let base = self.whole_address(position, Some(space))?;
            let address = self.temporary(FREE, &[base, offsets], sum());
            let access = Access::plain(kind, Some(space), Type::B32, 1);
            match space {
                Space::Shared => self.push_access(access, &[address], &[word]),
                _ => self.push_access(access, &[address, word], &[]),
            };
        }
        self.push_fence(true);
        Ok(())
    }
}
