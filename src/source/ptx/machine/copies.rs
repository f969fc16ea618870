//! Accesses that move whole rows of bytes: matrices, asynchronous copies and bulk copies.

use super::{Machine, paths::Warp, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{code::AtomicFunction, memory, rows::Row, types::Type},
    trace::{BulkCopy, ClusterAddress, LANES, Mbarrier, Operand, Operation, Rows, Space},
};

const MAX_BULK_BYTES: u32 = 1 << 20;

/// For a lane's two values in the register of a matrix: the lane that names their row, and their offset in it.
#[inline(always)]
fn matrix_places(matrix: usize, lane: usize, transposed: bool) -> [(usize, usize); 2] {
    let (row, column) = (lane / 4, lane % 4 * 2);
    [column, column + 1]
        .map(|column| if transposed { (8 * matrix + column, 2 * row) } else { (8 * matrix + row, 2 * column) })
}

impl Machine<'_, '_> {
    /// The 16 bytes of each lane that is within bounds.
    fn read_rows(&mut self, reach: &Reach, mask: u32, addresses: &Row) -> [[u8; 16]; LANES] {
        let (mut rows, width) = ([[0; 16]; LANES], reach.width as usize);
        self.visit(reach, mask, addresses, |bytes, offsets, lanes| {
            ones(lanes).for_each(|lane| rows[lane][..width].copy_from_slice(&bytes[offsets[lane] as usize..][..width]));
        });
        rows
    }

    fn write_rows(&mut self, reach: &Reach, mask: u32, addresses: &Row, rows: &[[u8; 16]; LANES]) {
        let width = reach.width as usize;
        self.visit(reach, mask, addresses, |bytes, offsets, lanes| {
            ones(lanes).for_each(|lane| bytes[offsets[lane] as usize..][..width].copy_from_slice(&rows[lane][..width]));
        });
    }

    pub(super) fn move_matrices(
        &mut self,
        registers: &mut [Row],
        reach: &Reach,
        transposed: bool,
        mask: u32,
        addresses: &Row,
    ) {
        let op = &self.program.ops[reach.at as usize];
        if reach.loads {
            let rows = self.read_rows(reach, mask, addresses);
            for (matrix, &slot) in op.writes.iter().enumerate() {
                registers[slot as usize] = Row::from_fn(|lane| {
                    let [low, high] =
                        matrix_places(matrix, lane, transposed).map(|(row, at)| memory::read(&rows[row][at..][..2]));
                    low | high << 16
                });
            }
            return;
        }
        let mut rows = [[0; 16]; LANES];
        for ((matrix, &slot), lane) in
            op.reads[1..].iter().enumerate().flat_map(|source| (0..LANES).map(move |lane| (source, lane)))
        {
            for (half, (row, at)) in matrix_places(matrix, lane, transposed).into_iter().enumerate() {
                memory::write(&mut rows[row][at..][..2], registers[slot as usize][lane] >> (16 * half));
            }
        }
        self.write_rows(reach, mask, addresses, &rows);
    }

    /// A copy is done at once, which no kernel that waits for it can tell.
    pub(super) fn copy(&mut self, warp: &Warp, reach: &Reach, mask: u32, source: &Row) -> Result<()> {
        let op = &self.program.ops[reach.at as usize];
        let destination = Row::from_fn(|lane| u64::from(warp.row(op.reads[1])[lane] as u32));
        let sizes = warp.row(op.reads[2]);
        let reading = mask & sizes.lanes_where(|size| size as u32 != 0);
        let whole = mask & sizes.lanes_where(|size| u64::from(size as u32) >= reach.width);
        let mut rows = self.read_rows(reach, whole, source);
        for lane in ones(reading & !whole) {
            rows[lane] =
                self.read_rows(&Reach { width: u64::from(sizes[lane] as u32), ..*reach }, 1 << lane, source)[lane];
        }
        self.write_rows(&Reach { space: Space::Shared, loads: false, ..*reach }, mask, &destination, &rows);
        let operand = Operand::Copy { source: source.0, destination: destination.0 };
        if reading == 0 {
            Ok(())
        } else {
            self.tracer.record(
                reach.at,
                Outcome::Access(Space::Global, warp.policy(op, reading, source[reading.trailing_zeros() as usize])),
                reading,
                &operand,
            )
        }
    }

    pub(super) fn bulk_copy(
        &mut self,
        warp: &Warp,
        at: u32,
        operation: Operation,
        reduction: Option<&(Type, AtomicFunction)>,
        mask: u32,
    ) -> Result<()> {
        let op = &self.program.ops[at as usize];
        if self.run.launch.cluster_blocks() > 1 {
            // The record holds the block's rank, which is in no register.
            self.stand_alone();
        }
        let (_, rank) = self.run.launch.cluster_and_rank(self.block.number);
        for lane in ones(mask) {
            let global = warp.row(op.reads[0])[lane];
            let [bytes, shared, barrier] =
                [1, 2, 3].map(|read| op.reads.get(read).map(|&slot| warp.row(slot)[lane] as u32));
            let bytes = bytes.unwrap_or(0);
            if !(16..=MAX_BULK_BYTES).contains(&bytes) || bytes % 16 != 0 {
                let message = format!("copies {bytes} bytes, which is no multiple of 16 up to 1 MiB");
                return Err(self.stopped(op, warp, 1 << lane, &message));
            }
            if let Some(shared) = shared {
                let mut ends = [(Space::Shared, u64::from(shared)), (Space::Global, global)];
                ends.rotate_left((operation == Operation::BulkLoad).into());
                self.move_bulk((warp.number, lane, at), ends, bytes as usize, reduction);
            }
            if let Some(barrier) = barrier {
                let credit = Mbarrier::Arrive { arrivals: 0, bytes: -(bytes as i32), drops: false };
                self.change_barriers((warp.number, at), 1 << lane, &Row::splat(barrier.into()), |_| credit);
            }
            let [shared, barrier] =
                [shared, barrier].map(|offset| offset.map(|offset| ClusterAddress::new(rank, offset)));
            let copy = BulkCopy { global: vec![Rows::contiguous(global, bytes)], shared, bytes, barrier, multicast: 0 };
            let outcome = Outcome::Bulk(operation, warp.policy(op, 1 << lane, global));
            self.tracer.record(at, outcome, 1 << lane, &Operand::Bulk(copy))?;
        }
        Ok(())
    }

    /// `ends` are the source and the destination.
    fn move_bulk(
        &mut self,
        (warp, lane, at): (usize, usize, u32),
        ends: [(Space, u64); 2],
        length: usize,
        reduction: Option<&(Type, AtomicFunction)>,
    ) {
        let (mut data, width) = (vec![0; length], length as u64);
        for ((space, address), loads) in ends.into_iter().zip([true, false]) {
            let reach = &Reach { at, warp, space, width, what: "bulk copy", variable: None, loads, outline: None };
            self.visit(reach, 1 << lane, &Row::splat(address), |bytes, offsets, _| {
                let bytes = &mut bytes[offsets[lane] as usize..][..length];
                match reduction {
                    _ if loads => data.copy_from_slice(bytes),
                    None => bytes.copy_from_slice(&data),
                    Some((of, apply)) => {
                        let size = of.bytes() as usize;
                        for (word, operand) in bytes.chunks_mut(size).zip(data.chunks(size)) {
                            memory::write(word, apply(memory::read(word), memory::read(operand), 0));
                        }
                    }
                }
            });
        }
    }
}
