//! Copies that the TMA unit makes, and tensor maps. A copy is done at once, which no kernel that waits for it can tell.

use super::{Machine, paths::Warp, races::Effect, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    base::bits::ones,
    record::tensor_map::{ELEMENTS, Field, MAP_BYTES, TensorMap, Words},
    source::ptx::{
        code::{Action, AtomicFunction, TensorCopy},
        float::Rounding,
        memory,
        rows::Row,
        types::Type,
    },
    trace::{BulkCopy, ClusterAddress, Mbarrier, Operand, Operation, Rows, Space},
};

const MAX_BULK_BYTES: u32 = 1 << 20;
/// A swizzle moves pieces of this size, within rows of 128 bytes.
const PIECE_BYTES: usize = 16;
const SWIZZLED_ROW_BYTES: usize = 128;

type Reduction<'a> = Option<&'a (Type, AtomicFunction)>;

/// The thread that asks for a copy, and its operation.
#[derive(Clone, Copy)]
struct Issuer {
    warp: usize,
    lane: usize,
    at: u32,
}

impl Machine<'_, '_, '_> {
    fn visit_range(
        &mut self,
        by: Issuer,
        (space, address): (Space, u64),
        length: usize,
        effect: Effect,
        mut act: impl FnMut(&mut [u8]),
    ) {
        let reach = Reach::plain((by.warp, by.at), space, length as u64, effect);
        // A tensor's edge can cut a row anywhere.
        let is_row = space == Space::Global && matches!(self.program.ops[by.at as usize].action, Action::TensorCopy(_));
        let alignment = if is_row { 1 } else { reach.alignment };
        let reach = &Reach { is_strong: effect == Effect::Update, alignment, ..reach };
        self.visit(reach, 1 << by.lane, &Row::splat(address), |bytes, places| {
            act(&mut bytes[places.of(by.lane)..][..length])
        });
    }

    fn read_range(&mut self, by: Issuer, from: (Space, u64), data: &mut [u8]) {
        self.visit_range(by, from, data.len(), Effect::Read, |bytes| data.copy_from_slice(bytes));
    }

    fn write_range(&mut self, by: Issuer, to: (Space, u64), data: &[u8], reduction: Reduction) {
        let Some((of, apply)) = reduction else {
            return self.visit_range(by, to, data.len(), Effect::Write, |bytes| bytes.copy_from_slice(data));
        };
        self.visit_range(by, to, data.len(), Effect::Update, |bytes| {
            for (word, operand) in bytes.chunks_mut(of.bytes() as usize).zip(data.chunks(of.bytes() as usize)) {
                memory::write(word, apply(memory::read(word), memory::read(operand), 0));
            }
        });
    }

    /// Takes the operands from the shared address on.
    fn describe_copy(&mut self, global: Vec<Rows>, bytes: u32, operands: &[u64]) -> BulkCopy {
        if self.run.launch.cluster_blocks() > 1 {
            // The record holds the block's rank, which is in no register.
            self.stand_alone();
        }
        let [shared, barrier] = [0, 1].map(|position| operands.get(position).map(|&address| self.in_cluster(address)));
        BulkCopy { global, shared, bytes, barrier, multicast: 0 }.with_mask(operands.get(2).map(|&mask| mask as u16))
    }

    /// Puts `data` into the shared memory of each block that `copy` goes to, and credits their barriers.
    fn deliver(&mut self, by: Issuer, copy: &BulkCopy, data: &[u8], reduction: Reduction) {
        let (Some(shared), Some(barrier)) = (copy.shared, copy.barrier) else { return };
        let credit = Mbarrier::Arrive { arrivals: 0, bytes: -(copy.bytes as i32), drops: false };
        let ranks = ones(copy.multicast).map(|rank| [rank as u32; 2]);
        for [rank, its_rank] in ranks.chain((copy.multicast == 0).then_some([shared.rank(), barrier.rank()])) {
            self.write_range(
                by,
                (Space::Cluster, ClusterAddress::new(rank, shared.offset()).0.into()),
                data,
                reduction,
            );
            let barrier = Row::splat(ClusterAddress::new(its_rank, barrier.offset()).0.into());
            self.change_barriers((by.warp, by.at), 1 << by.lane, &barrier, |_| credit);
        }
    }

    fn record_copy(&mut self, warp: &Warp, by: Issuer, operation: Operation, copy: BulkCopy) -> Result<()> {
        let first = copy.global.first().map_or(0, |rows| rows.address);
        let outcome = Outcome::Bulk(operation, warp.policy(&self.program.ops[by.at as usize], 1 << by.lane, first));
        self.tracer.record(by.at, outcome, 1 << by.lane, &Operand::Bulk(copy))
    }

    pub(super) fn bulk_copy(
        &mut self,
        warp: &Warp,
        at: u32,
        operation: Operation,
        reduction: Reduction,
        mask: u32,
    ) -> Result<()> {
        let op = &self.program.ops[at as usize];
        for by in ones(mask).map(|lane| Issuer { warp: warp.number, lane, at }) {
            let operands = Vec::from_iter(op.reads.iter().map(|&slot| warp.row(slot)[by.lane]));
            let (first, bytes) = (operands[0], operands[1] as u32);
            if !(16..=MAX_BULK_BYTES).contains(&bytes) || bytes % 16 != 0 {
                let message = format!("copies {bytes} bytes, which is no multiple of 16 up to 1 MiB");
                return Err(self.stopped(op, warp, 1 << by.lane, &message));
            }
            let is_local = operation == Operation::BulkClusterCopy;
            let copy = self.describe_copy(
                Vec::from_iter((!is_local).then(|| Rows::contiguous(first, bytes))),
                bytes,
                &operands[2..],
            );
            let mut data = vec![0; bytes as usize];
            match (copy.shared, copy.barrier) {
                (Some(_), Some(_)) => {
                    let from = if is_local {
                        (Space::Cluster, self.in_cluster(first).0.into())
                    } else {
                        (Space::Global, first)
                    };
                    self.read_range(by, from, &mut data);
                    self.deliver(by, &copy, &data, reduction);
                }
                (Some(shared), None) => {
                    self.read_range(by, (Space::Cluster, shared.0.into()), &mut data);
                    self.write_range(by, (Space::Global, first), &data, reduction);
                }
                (None, _) => {}
            }
            self.record_copy(warp, by, operation, copy)?;
        }
        Ok(())
    }

    fn tensor_map(&mut self, by: Issuer, address: u64, rank: usize) -> Option<TensorMap> {
        let mut words = Words::default();
        let space = memory::space_of(address);
        self.read_range(by, (space, address & memory::address_bits(space)), bytemuck::bytes_of_mut(&mut words));
        TensorMap::decode(&words, rank, false)
    }

    pub(super) fn tensor_copy(&mut self, warp: &Warp, at: u32, tensor: &TensorCopy, mask: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        for by in ones(mask).map(|lane| Issuer { warp: warp.number, lane, at }) {
            let operands = Vec::from_iter(op.reads.iter().map(|&slot| warp.row(slot)[by.lane]));
            let Some(map) = self.tensor_map(by, operands[0], tensor.rank).filter(|map| map.bytes() % 16 == 0) else {
                let message = format!("copies by something that is no tiled tensor map of rank {}", tensor.rank);
                return Err(self.stopped(op, warp, 1 << by.lane, &message));
            };
            let coordinates = Vec::from_iter(operands[1..=tensor.rank].iter().map(|&own| own as u32));
            let copy = self.describe_copy(map.rows_at(&coordinates, 0), map.bytes(), &operands[1 + tensor.rank..]);
            if let Some(shared) = copy.shared {
                let (mut tile, pieces) = (vec![0; map.bytes() as usize], map.pieces_at(&coordinates, 0));
                if tensor.operation == Operation::BulkLoad {
                    fill_with_nans(&mut tile, &map);
                    for (place, address, bytes) in pieces {
                        self.read_range(by, (Space::Global, address), &mut tile[place..][..bytes as usize]);
                    }
                    if map.is_tf32 {
                        round_to_tf32(&mut tile);
                    }
                    self.deliver(by, &copy, &swizzled(&tile, &map, shared), None);
                } else {
                    self.read_range(by, (Space::Cluster, shared.0.into()), &mut tile);
                    let (tile, reduction) = (swizzled(&tile, &map, shared), tensor.reductions[map.element].as_ref());
                    for (place, address, bytes) in pieces {
                        self.write_range(by, (Space::Global, address), &tile[place..][..bytes as usize], reduction);
                    }
                }
            }
            self.record_copy(warp, by, tensor.operation, copy)?;
        }
        Ok(())
    }

    pub(super) fn edit_map(&mut self, warp: &Warp, at: u32, field: Field, mask: u32) {
        let [addresses, values] = [0, 1].map(|position| warp.row(self.program.ops[at as usize].reads[position]));
        for lane in ones(mask) {
            let space = memory::space_of(addresses[lane]);
            let place = (space, addresses[lane] & memory::address_bits(space));
            self.visit_range(Issuer { warp: warp.number, lane, at }, place, MAP_BYTES, Effect::Signal, |bytes| {
                let bytes = &mut bytes[..size_of::<Words>()];
                let mut words = bytemuck::pod_read_unaligned(bytes);
                field.set(&mut words, values[lane]);
                bytes.copy_from_slice(bytemuck::bytes_of(&words));
            });
        }
    }
}

fn fill_with_nans(tile: &mut [u8], map: &TensorMap) {
    if let Some((of, Some(format))) =
        Type::named(ELEMENTS[map.element]).map(|of| (of, of.format())).filter(|_| map.fills_nan)
    {
        let nan = format.encode(f64::NAN, Rounding::Nearest, false);
        tile.chunks_mut(of.bytes() as usize).for_each(|element| memory::write(element, nan));
    }
}

/// To the nearest, and a tie to the even one.
fn round_to_tf32(tile: &mut [u8]) {
    for element in tile.as_chunks_mut().0.iter_mut().filter(|own| f32::from_le_bytes(**own).is_finite()) {
        let bits = u32::from_le_bytes(*element);
        *element = ((bits + 0xfff + (bits >> 13 & 1)) & !0x1fff).to_le_bytes();
    }
}

/// A swizzle undoes itself, so this serves both ways.
fn swizzled(tile: &[u8], map: &TensorMap, start: ClusterAddress) -> Vec<u8> {
    let start = start.offset() as usize / SWIZZLED_ROW_BYTES * SWIZZLED_ROW_BYTES;
    let (pieces, _) = tile.as_chunks::<PIECE_BYTES>();
    let source = |piece: usize| pieces.get((map.swizzled(start + piece * PIECE_BYTES) - start) / PIECE_BYTES);
    (0..pieces.len()).flat_map(|piece| *source(piece).unwrap_or(&pieces[piece])).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_load_of_tf32_rounds_ties_to_even_and_keeps_nans() {
        let mut tile = [0x3f80_1000u32, 0x3f80_3000, 0x3f80_1001, 0x7f80_0001];
        super::round_to_tf32(bytemuck::cast_slice_mut(&mut tile));
        assert_eq!(tile, [0x3f80_0000, 0x3f80_4000, 0x3f80_2000, 0x7f80_0001]);
    }
}
