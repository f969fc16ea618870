//! Accesses that move whole rows of bytes: matrices, asynchronous copies and bulk copies.

use super::{Machine, paths::Warp, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    bits::ones,
    source::ptx::{memory, rows::Row},
    trace::{LANES, Operand, Operation, Space},
};

const MAX_BULK_BYTES: u64 = 1 << 20;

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
        let (destination, sizes) =
            (Row::from_fn(|lane| u64::from(warp.row(op.reads[1])[lane] as u32)), warp.row(op.reads[2]));
        let (reading, whole) = (
            mask & sizes.lanes_where(|size| size as u32 != 0),
            mask & sizes.lanes_where(|size| u64::from(size as u32) >= reach.width),
        );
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
            self.tracer.record(reach.at, Outcome::Access(Space::Global), reading, &operand)
        }
    }

    pub(super) fn bulk_copy(&mut self, warp: &Warp, at: u32, to_shared: bool, mask: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        for lane in ones(mask) {
            let [to, from, width] = [0, 1, 2].map(|position| warp.row(op.reads[position])[lane]);
            let (width, (global, shared)) = (u64::from(width as u32), if to_shared { (from, to) } else { (to, from) });
            if !(16..=MAX_BULK_BYTES).contains(&width) || width % 16 != 0 {
                return Err(self.stopped(
                    op,
                    warp,
                    1 << lane,
                    &format!("copies {width} bytes, which is no multiple of 16 up to 1 MiB"),
                ));
            }
            let mut ends = [(Space::Shared, u64::from(shared as u32)), (Space::Global, global)];
            ends.rotate_left(to_shared.into());
            let mut data = vec![0; width as usize];
            for ((space, address), loads) in ends.into_iter().zip([true, false]) {
                let reach = &Reach {
                    at,
                    warp: warp.number,
                    space,
                    width,
                    what: "bulk copy",
                    variable: None,
                    loads,
                    outline: None,
                };
                self.visit(reach, 1 << lane, &Row::splat(address), |bytes, offsets, lanes| match (lanes, loads) {
                    (0, _) => {}
                    (_, true) => data.copy_from_slice(&bytes[offsets[lane] as usize..][..width as usize]),
                    (_, false) => bytes[offsets[lane] as usize..][..width as usize].copy_from_slice(&data),
                });
            }
            let operation = if to_shared { Operation::BulkLoad } else { Operation::BulkStore };
            let range = Operand::Range { address: global, bytes: width as u32, rows: 1, pitch: 0 };
            self.tracer.record(at, Outcome::Control(operation), 1 << lane, &range)?;
        }
        Ok(())
    }
}
