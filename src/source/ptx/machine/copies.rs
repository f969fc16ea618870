//! Accesses that move a row of bytes for each lane: matrices and asynchronous copies.

use super::{Machine, paths::Warp, races::Effect, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{memory, rows::Row},
    trace::{LANES, Operand, Space},
};

/// For a lane's two values in the register of a matrix: the lane that names their row, and their offset in it.
#[inline(always)]
fn matrix_places(matrix: usize, lane: usize, transposed: bool) -> [(usize, usize); 2] {
    let (row, column) = (lane / 4, lane % 4 * 2);
    [column, column + 1]
        .map(|column| if transposed { (8 * matrix + column, 2 * row) } else { (8 * matrix + row, 2 * column) })
}

impl Machine<'_, '_, '_> {
    /// The 16 bytes of each lane that is within bounds.
    fn read_rows(&mut self, reach: &Reach, mask: u32, addresses: &Row) -> [[u8; 16]; LANES] {
        let (mut rows, width) = ([[0; 16]; LANES], reach.width as usize);
        self.visit(reach, mask, addresses, |bytes, places| {
            ones(places.lanes).for_each(|lane| rows[lane][..width].copy_from_slice(&bytes[places.of(lane)..][..width]));
        });
        rows
    }

    fn write_rows(&mut self, reach: &Reach, mask: u32, addresses: &Row, rows: &[[u8; 16]; LANES]) {
        let width = reach.width as usize;
        self.visit(reach, mask, addresses, |bytes, places| {
            ones(places.lanes).for_each(|lane| bytes[places.of(lane)..][..width].copy_from_slice(&rows[lane][..width]));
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
        if reach.effect == Effect::Read {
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
        self.write_rows(&Reach { space: Space::Shared, effect: Effect::Write, ..*reach }, mask, &destination, &rows);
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
}
