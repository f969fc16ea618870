//! A launch's sizes, as people type them.

use crate::config::Size;

pub(crate) fn dimensions(text: &str) -> Result<[u32; 3], &'static str> {
    let (mut sides, cure) = ([1; 3], "write one to three positive numbers, as in 256, 16,16 or 16x16");
    for (axis, side) in text.split([',', 'x', 'X']).enumerate() {
        let is_thousands = axis > 0 && side.starts_with('0');
        *sides.get_mut(axis).ok_or(cure)? = side.trim().parse().ok().filter(|&n| n > 0 && !is_thousands).ok_or(cure)?;
    }
    Ok(sides)
}

pub(crate) fn shared_bytes(text: &str) -> Result<u32, String> {
    Size::parse(text)?.0.try_into().map_err(|_| "no block has that much shared memory".into())
}
