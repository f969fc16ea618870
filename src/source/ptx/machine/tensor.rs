//! Tensor-core multiplications. Products are exact and are summed in doubles, so the last bits may differ from a GPU's.

use multiversion::multiversion;

use super::{Machine, paths::Warp, tracer::Outcome};
use crate::{
    Result,
    source::ptx::{
        code::{Op, Product},
        float::{Format, Rounding, double_bits, single, single_bits},
        memory,
        rows::{Row, Slot},
        types::Type,
    },
    trace::{LANES, Operand},
};

/// Eight rows of one column of a matrix.
pub(super) type Column = [f64; 8];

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
        let (slow, quick) = if self.tiles_go_down_first { (across, down) } else { (down, across) };
        let mut bit = 0;
        for outer in 0..slow {
            for inner in 0..quick {
                let (row, column) = if self.tiles_go_down_first { (inner, outer) } else { (outer, inner) };
                for value in 0..self.run {
                    visit(bit / 32, bit as u32 % 32, 8 * row, 4 * self.run * column + value);
                    bit += self.element.bits.min(32) as usize;
                }
            }
        }
    }

    /// `matrix` has the columns of each eight rows in turn.
    #[inline(always)]
    fn unpack(self, warp: &Warp, slots: &[Slot], matrix: &mut [Column]) {
        self.values(
            #[inline(always)]
            |register, shift, row, column| {
                let bits = warp.row(slots[register]);
                let numbers = decode(self.element, &Row::from_fn(|lane| bits[lane] >> shift));
                for quarter in 0..4 {
                    let own = &mut matrix[row / 8 * self.columns + column + quarter * self.run];
                    (0..8).for_each(|row| own[row] = numbers[4 * row + quarter]);
                }
            },
        );
    }
}

/// The usual types have code of their own, in which their formats are constants.
#[inline(always)]
fn decode(element: Type, bits: &[u64; LANES]) -> [f64; LANES] {
    #[inline(always)]
    fn each(bits: &[u64; LANES], decode: impl Fn(u64) -> f64) -> [f64; LANES] {
        let mut numbers = [0.0; LANES];
        for lane in 0..LANES {
            numbers[lane] = decode(bits[lane]);
        }
        numbers
    }
    match element.format() {
        Some(Format::SINGLE) => each(bits, |bits| single(bits).into()),
        Some(Format::BRAIN) => each(bits, |bits| single(bits << 16).into()),
        Some(Format::TENSOR) => each(bits, |bits| single(bits >> 13 << 13).into()),
        Some(Format::HALF) => each(bits, |bits| Format::HALF.decode(bits)),
        Some(Format::DOUBLE) => each(bits, f64::from_bits),
        Some(format) => each(bits, |bits| format.decode(bits)),
        None => each(bits, |bits| (element.integer().extend(bits) as i32).into()),
    }
}

/// A tensor core rounds a single-precision sum towards zero.
#[inline(always)]
fn encode(result: Type, saturates: bool, sums: &[f64; LANES]) -> Row {
    match result.format() {
        Some(Format::SINGLE) if !saturates => Row::from_fn(|lane| {
            let nearest = sums[lane] as f32;
            single_bits(nearest) - u64::from(f64::from(nearest).abs() > sums[lane].abs())
        }),
        Some(Format::SINGLE) => Row::from_fn(|lane| Format::SINGLE.encode(sums[lane], Rounding::Zero, true)),
        Some(Format::DOUBLE) => Row::from_fn(|lane| double_bits(sums[lane])),
        Some(format) => Row::from_fn(|lane| format.encode(sums[lane], Rounding::Nearest, saturates)),
        None if saturates => Row::from_fn(|lane| result.integer().saturate((sums[lane] as i64).into())),
        // Adding this leaves a whole number in the low bits.
        None => Row::from_fn(|lane| (sums[lane] + 1.5 * (1u64 << 52) as f64).to_bits()),
    }
}

#[inline(always)]
fn add_product(sums: &mut Column, factors: &Column, other: f64) {
    for row in 0..8 {
        sums[row] = factors[row].mul_add(other, sums[row]);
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

/// Reads the rows from `first` on, in the 16 bytes that lie together. Returns where the last of those ends.
#[inline(always)]
fn read_shared<const SIZE: usize>(
    shared: &[u8],
    (descriptor, transposed): (u64, bool),
    first: usize,
    depth: usize,
    matrix: &mut [Column],
) -> Option<usize> {
    let (together, mut reached) = (16 / SIZE, 0);
    for (tile, columns) in matrix.chunks_exact_mut(depth).enumerate() {
        for piece in 0..8 * depth / together {
            let (row, column) =
                if transposed { (piece / depth * together, piece % depth) } else { (piece % 8, piece / 8 * together) };
            let address = shared_address(descriptor, transposed, SIZE, first + 8 * tile + row, column);
            reached = reached.max(address + 16);
            for (step, bytes) in shared.get(address..address + 16)?.as_chunks::<SIZE>().0.iter().enumerate() {
                let (row, column) = if transposed { ((row + step) % 8, column) } else { (row, column + step) };
                columns[column][row] = f64::from_bits(memory::read(bytes));
            }
        }
    }
    Some(reached)
}

/// Returns how far it has read shared memory, or `None` if a descriptor points outside that.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
fn multiply(warp: &mut Warp, op: &Op, product: &Product, shared: &[u8], scratch: &mut Vec<Column>) -> Option<usize> {
    let [m, n, k] = product.shape;
    let [left_registers, right_registers, sum_registers, _] = product.registers();
    scratch.resize(scratch.len().max((m * k + n * k + m * n) / 8), [0.0; 8]);
    let (left, rest) = scratch.split_at_mut(m * k / 8);
    let (right, rest) = rest.split_at_mut(n * k / 8);
    let sums = &mut rest[..m * n / 8];
    let (left_slots, rest) = op.reads.split_at(left_registers);
    let (right_slots, rest) = rest.split_at(right_registers);
    let mut reached = 0;
    for (side, rows, slots, matrix) in [(0, m, left_slots, &mut *left), (1, n, right_slots, &mut *right)] {
        let element = product.types[side];
        let Some(transposed) = product.in_shared[side] else {
            let run = (32 / element.bits).max(1) as usize;
            Fragment { rows, columns: k, element, run, tiles_go_down_first: side == 0 }.unpack(warp, slots, matrix);
            continue;
        };
        // Four warps share A's rows.
        let first = if side == 0 { warp.number % 4 * m } else { 0 };
        let descriptor = (warp.row(slots[0])[0], transposed);
        reached = reached.max(match element.bytes() {
            1 => read_shared::<1>(shared, descriptor, first, k, matrix),
            2 => read_shared::<2>(shared, descriptor, first, k, matrix),
            _ => read_shared::<4>(shared, descriptor, first, k, matrix),
        }?);
        for numbers in matrix.as_flattened_mut().as_chunks_mut::<LANES>().0 {
            *numbers = decode(element, &Row::from_fn(|lane| numbers[lane].to_bits()));
        }
    }
    if product.negates {
        left.as_flattened_mut().iter_mut().for_each(|factor| *factor = -*factor);
    }
    let accumulator = |element| Fragment { rows: m, columns: n, element, run: 2, tiles_go_down_first: true };
    match rest.get(sum_registers).is_none_or(|&adds| warp.row(adds)[0] & 1 == 1) {
        true => accumulator(product.types[2]).unpack(warp, rest, sums),
        false => sums.fill([0.0; 8]),
    }
    for (sums, left) in sums.chunks_exact_mut(n).zip(left.chunks_exact(k)) {
        for (tile, right) in sums.as_chunks_mut::<8>().0.iter_mut().zip(right.chunks_exact(k)) {
            let mut own = *tile;
            for (factors, others) in left.iter().zip(right) {
                // In a loop, the compiler would make vectors of the rows.
                let [a, b, c, d, e, f, g, h] = &mut own;
                add_product(a, factors, others[0]);
                add_product(b, factors, others[1]);
                add_product(c, factors, others[2]);
                add_product(d, factors, others[3]);
                add_product(e, factors, others[4]);
                add_product(f, factors, others[5]);
                add_product(g, factors, others[6]);
                add_product(h, factors, others[7]);
            }
            *tile = own;
        }
    }
    accumulator(product.types[3]).values(
        #[inline(always)]
        |register, shift, row, column| {
            let (columns, mut own) = (&sums[row / 8 * n + column..][..7], [0.0; LANES]);
            for lane in 0..LANES {
                own[lane] = columns[lane % 4 * 2][lane / 4];
            }
            let bits = encode(product.types[3], product.saturates, &own);
            let target = &mut warp.registers[op.writes[register] as usize];
            *target = if shift == 0 { bits } else { Row::from_fn(|lane| target[lane] | bits[lane] << shift) };
        },
    );
    Some(reached)
}

impl Machine<'_, '_, '_> {
    pub(super) fn multiply(&mut self, warp: &mut Warp, at: u32, product: &Product, mask: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        self.block.ordering.converge(warp.number, u32::MAX);
        let Some(reached) = multiply(warp, op, product, &self.block.shared, &mut self.matrices) else {
            return Err(self.stopped(
                op,
                warp,
                1,
                "multiplies a matrix that lies outside shared memory; check --shared-bytes",
            ));
        };
        self.shared_reached = self.shared_reached.max(reached as u64);
        if !product.is_asynchronous {
            return Ok(());
        }
        let [a, b] = [(0, 0), (1, product.registers()[0])].map(|(side, read)| {
            product.in_shared[side].map_or(0, |_| descriptor_field(warp.row(op.reads[read])[0], 0) as u32)
        });
        self.tracer.record(at, Outcome::Control(product.operation()), mask, &Operand::Matrices { a, b })
    }
}
