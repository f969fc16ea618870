//! Coalesces lanes with any addresses. The compiler turns the loops over all lanes into vector instructions.

use multiversion::multiversion;

use super::{AccessTotals, DATA_BANKS, Detail, LineAccess, run_of_ones};
use crate::{
    base::bits::ones,
    model::types::{Geometry, Line, Sectors, WORD_BYTES, WriteMask},
    trace::LANES,
};

#[inline(always)]
fn lanes_that(test: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane)
}

/// For each lane, the lowest of the `candidates` that has its value.
#[inline(always)]
fn lowest_equal<T: Copy + Eq>(values: &[T; LANES], mut candidates: u32) -> [u32; LANES] {
    let mut lowest = [0; LANES];
    while let Some(candidate) = candidates.checked_ilog2() {
        let wanted = values[candidate as usize];
        for (lowest, &value) in lowest.iter_mut().zip(values) {
            *lowest = if value == wanted { candidate } else { *lowest };
        }
        candidates ^= 1 << candidate;
    }
    lowest
}

/// Sorts the lanes of a mask into those with equal values.
struct Equals {
    /// The first lane that has each lane's value.
    first: [u32; LANES],
    /// The lanes that are such a first.
    firsts: u32,
}

impl Equals {
    #[inline(always)]
    fn of(values: &[u64; LANES], mask: u32) -> Self {
        let follows_equal = lanes_that(|lane| lane > 0 && values[lane] == values[lane.saturating_sub(1)]);
        let candidates = mask & !(follows_equal & mask << 1);
        // Twice as many lanes fit a vector if their low halves tell them apart.
        let low_end = values[mask.trailing_zeros() as usize % LANES].wrapping_sub(1 << 31);
        let first = match values.iter().fold(0, |all, value| all | value.wrapping_sub(low_end)) >> u32::BITS {
            0 => lowest_equal(&values.map(|value| value as u32), candidates),
            _ => lowest_equal(values, candidates),
        };
        Self { firsts: lanes_that(|lane| first[lane] == lane as u32) & mask, first }
    }

    #[inline(always)]
    fn first(&self, lane: usize) -> usize {
        self.first[lane % LANES] as usize % LANES
    }
}

/// The lanes of `mask` whose value no lower lane of it has.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+bmi2+popcnt+lzcnt", "x86_64+avx2+bmi2+popcnt+lzcnt"))]
pub(crate) fn first_of_equals(values: &[u64; LANES], mask: u32) -> u32 {
    Equals::of(values, mask).firsts
}

/// Appends the accesses of lanes that are aligned to their `width`, in the order of their first lanes.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+bmi2+popcnt+lzcnt", "x86_64+avx2+bmi2+popcnt+lzcnt"))]
pub(super) fn scattered(
    geometry: Geometry,
    addresses: &[u64; LANES],
    mask: u32,
    width: u8,
    detail: Detail,
    accesses: &mut Vec<LineAccess>,
) -> AccessTotals {
    let (width, sector_bits) = (u32::from(width), geometry.sector_bits);
    let line_numbers = addresses.map(|address| address >> geometry.line_bits);
    let lines = Equals::of(&line_numbers, mask);
    let shared_lines = (lines.firsts != mask).then(|| Equals::of(addresses, mask));
    let elements = shared_lines.as_ref().unwrap_or(&lines);
    let words = match width < WORD_BYTES && lines.firsts != mask {
        true => first_of_equals(&addresses.map(|address| address / u64::from(WORD_BYTES)), mask),
        false => elements.firsts,
    };
    let first_bytes = addresses.map(|address| address as u32 & ((1 << geometry.line_bits) - 1));
    let element_sectors = width.div_ceil(1 << sector_bits);
    let touched = first_bytes.map(|first| ((1 << element_sectors) - 1u32) << (first >> sector_bits));

    // These are indexed by a line's first lane.
    let mut sectors = [0; LANES];
    // An aligned element lies in the banks after its first just as it lies in that one.
    let mut bank_words = [0u8; DATA_BANKS];
    for lane in ones(words).map(|lane| lane % LANES) {
        sectors[lines.first(lane)] |= touched[lane];
        bank_words[(addresses[lane] / u64::from(WORD_BYTES)) as usize % DATA_BANKS] += 1;
    }
    let access = |lane: usize| LineAccess {
        line: Line(line_numbers[lane % LANES]),
        sectors: Sectors(sectors[lane % LANES] as u8),
        ..LineAccess::default()
    };
    let sector = |lane: usize| (first_bytes[lane % LANES] >> sector_bits) as usize % Sectors::MOST;
    let mut in_sector = [[0u8; Sectors::MOST]; LANES];
    accesses.reserve(LANES);
    match detail {
        Detail::None => accesses.extend(ones(lines.firsts).map(access)),
        Detail::WriteMask => {
            let mut written = [WriteMask::NONE; LANES];
            let mut whole = [0; LANES];
            for lane in ones(elements.firsts).map(|lane| lane % LANES) {
                let (line, first, bits) = (lines.first(lane), first_bytes[lane], geometry.mask_bits());
                written[line] |= WriteMask(run_of_ones(first >> bits, (first + width - 1) >> bits));
                let count = &mut in_sector[line][sector(lane)];
                *count += 1;
                whole[line] |= if (u32::from(*count) * width) >> sector_bits > 0 { touched[lane] } else { 0 };
            }
            accesses.extend(ones(lines.firsts).map(|lane| LineAccess {
                mask: written[lane],
                partial: Sectors((sectors[lane] & !whole[lane]) as u8),
                ..access(lane)
            }));
        }
        Detail::Passes => {
            let mut repeats = [0; LANES];
            for lane in ones(mask) {
                let (same, most) =
                    (&mut repeats[elements.first(lane)], &mut in_sector[lines.first(lane)][sector(lane)]);
                *same += 1;
                *most = (*most).max(*same);
            }
            let passes = |lane: usize| in_sector[lane].iter().sum::<u8>() * element_sectors as u8;
            accesses.extend(ones(lines.firsts).map(|lane| LineAccess { passes: passes(lane), ..access(lane) }));
        }
    }
    let moved = sectors.iter().map(|own| own.count_ones()).sum();
    AccessTotals {
        lanes: mask.count_ones(),
        transactions: moved,
        sectors: moved,
        bytes: width * elements.firsts.count_ones(),
        wavefronts: bank_words.into_iter().max().unwrap_or(0).into(),
    }
}
