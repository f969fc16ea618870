//! Tensor-core multiplications. Products are exact and are summed in doubles, so the last bits may differ from a GPU's.

use multiversion::multiversion;

use super::{Machine, paths::Warp, tracer::Outcome};
use crate::{
    Result,
    source::ptx::{
        code::{Op, Product},
        float::Rounding,
        memory,
        rows::{Row, Slot},
        types::Type,
    },
    trace::{LANES, Operand},
};

/// How a matrix is spread over registers: in tiles of eight rows, each of which four lanes share.
#[derive(Clone, Copy)]
struct Fragment {
    rows: usize,
    columns: usize,
    element: Type,
    /// The values of a row that one lane holds in one tile.
    run: usize,
    tiles_go_down_first: bool,
}

impl Fragment {
    /// Calls `visit` for each of a lane's values with its register, its shift, and its row and column for lane 0.
    #[inline(always)]
    fn values(self, mut visit: impl FnMut(usize, u32, usize, usize)) {
        let down = self.rows / 8;
        let across = self.columns / (4 * self.run);
        let in_register = (32 / self.element.bits).max(1) as usize;
        for value in 0..down * across * self.run {
            let tile = value / self.run;
            let (row, column) =
                if self.tiles_go_down_first { (tile % down, tile / down) } else { (tile / across, tile % across) };
            visit(
                value / in_register,
                (value % in_register) as u32 * self.element.bits,
                8 * row,
                4 * self.run * column + value % self.run,
            );
        }
    }

    /// `pitches` are the distances between rows and between columns in `matrix`.
    #[inline(always)]
    fn unpack(self, warp: &Warp, slots: &[Slot], matrix: &mut [f64], pitches: [usize; 2]) {
        self.values(
            #[inline(always)]
            |register, shift, row, column| {
                let (bits, mut numbers) = (warp.row(slots[register]), [0.0; LANES]);
                for lane in 0..LANES {
                    numbers[lane] = self.element.decode(bits[lane] >> shift);
                }
                for lane in 0..LANES {
                    matrix[(row + lane / 4) * pitches[0] + (column + lane % 4 * self.run) * pitches[1]] = numbers[lane];
                }
            },
        );
    }
}

/// An offset in a matrix descriptor, in bytes.
fn descriptor_field(descriptor: u64, shift: u32) -> usize {
    (descriptor >> shift & 0x3fff) as usize * 16
}

/// Where a descriptor's matrix has the element at `along` on its M or N side, and `depth` on its K side.
fn shared_address(descriptor: u64, transposed: bool, size: usize, along: usize, depth: usize) -> usize {
    let [start, leading, stride] = [0, 16, 32].map(|shift| descriptor_field(descriptor, shift));
    let line = [16, 128, 64, 32][(descriptor >> 62) as usize];
    let (across, within) = if transposed { (depth, along * size) } else { (along, depth * size) };
    let (next_eight, next_line) = if transposed && line == 16 { (leading, stride) } else { (stride, leading) };
    let address = start
        + across / 8 * next_eight
        + across % 8 * line
        + (within >> line.ilog2()) * next_line
        + (within & (line - 1));
    address ^ (address >> 7 & (line / 16 - 1)) << 4
}

/// Returns false if a descriptor points outside shared memory.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
fn multiply(warp: &mut Warp, op: &Op, product: &Product, shared: &[u8], reached: &mut usize) -> bool {
    let [m, n, k] = product.shape;
    let [left_registers, right_registers, sum_registers, _] = product.registers();
    let mut scratch = vec![0.0; m * k + k * n + m * n];
    let (left, rest) = scratch.split_at_mut(m * k);
    let (right, sums) = rest.split_at_mut(k * n);
    let (left_slots, rest) = op.reads.split_at(left_registers);
    let (right_slots, rest) = rest.split_at(right_registers);
    for (side, rows, slots, matrix, pitches) in
        [(0, m, left_slots, &mut *left, [k, 1]), (1, n, right_slots, &mut *right, [1, n])]
    {
        let element = product.types[side];
        let Some(transposed) = product.in_shared[side] else {
            let run = (32 / element.bits).max(1) as usize;
            Fragment { rows, columns: k, element, run, tiles_go_down_first: side == 0 }
                .unpack(warp, slots, matrix, pitches);
            continue;
        };
        // Four warps share A's rows.
        let descriptor = warp.row(slots[0])[0];
        let size = element.bytes() as usize;
        let first = if side == 0 { warp.number % 4 * m } else { 0 };
        for (row, depth) in (0..rows).flat_map(|row| (0..k).map(move |depth| (row, depth))) {
            let address = shared_address(descriptor, transposed, size, first + row, depth);
            let Some(bytes) = shared.get(address..address + size) else { return false };
            *reached = (address + size).max(*reached);
            matrix[row * pitches[0] + depth * pitches[1]] = f64::from_bits(memory::read(bytes));
        }
        matrix.iter_mut().for_each(|value| *value = element.decode(value.to_bits()));
    }
    let accumulator = |element| Fragment { rows: m, columns: n, element, run: 2, tiles_go_down_first: true };
    if rest.get(sum_registers).is_none_or(|&adds| warp.row(adds)[0] & 1 == 1) {
        accumulator(product.types[2]).unpack(warp, rest, sums, [n, 1]);
    }
    for (sums, left) in sums.chunks_exact_mut(n).zip(left.chunks_exact(k)) {
        for (column, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let mut own = *sums;
            for (&factor, right) in left.iter().zip(right.chunks_exact(n)) {
                let factor = if product.negates { -factor } else { factor };
                let right = &right[8 * column..][..8];
                (0..8).for_each(|place| own[place] = factor.mul_add(right[place], own[place]));
            }
            *sums = own;
        }
    }
    let (result, int) = (product.types[3], product.types[3].integer());
    let rounding = if result == Type::F32 { Rounding::Zero } else { Rounding::Nearest };
    accumulator(result).values(
        #[inline(always)]
        |register, shift, row, column| {
            let mut bits = Row::from_fn(|lane| sums[(row + lane / 4) * n + column + lane % 4 * 2].to_bits());
            for value in &mut bits.0 {
                *value = match (result.format(), f64::from_bits(*value)) {
                    (Some(format), sum) => format.encode(sum, rounding, product.saturates),
                    (None, sum) if product.saturates => int.saturate((sum as i64).into()),
                    (None, sum) => sum as i64 as u64,
                };
            }
            let target = &mut warp.registers[op.writes[register] as usize];
            *target = if shift == 0 { bits } else { Row::from_fn(|lane| target[lane] | bits[lane] << shift) };
        },
    );
    true
}

impl Machine<'_, '_, '_> {
    pub(super) fn multiply(&mut self, warp: &mut Warp, at: u32, product: &Product, mask: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        self.block.ordering.converge(warp.number, u32::MAX);
        let mut reached = self.shared_reached as usize;
        if !multiply(warp, op, product, &self.block.shared, &mut reached) {
            return Err(self.stopped(
                op,
                warp,
                1,
                "multiplies a matrix that lies outside shared memory; check --shared-bytes",
            ));
        }
        self.shared_reached = reached as u64;
        if !product.is_asynchronous {
            return Ok(());
        }
        let [a, b] = [(0, 0), (1, product.registers()[0])].map(|(side, read)| {
            product.in_shared[side].map_or(0, |_| descriptor_field(warp.row(op.reads[read])[0], 0) as u32)
        });
        self.tracer.record(at, Outcome::Control(product.operation()), mask, &Operand::Matrices { a, b })
    }
}
