//! A kernel's `printf`. As in CUDA, the host's C library formats each value.

use std::ffi::CString;

/// What one value can take up, whatever width it asks for.
const MOST_FIELD_BYTES: usize = 1 << 12;
const MOST_WIDTH: u32 = 1 << 16;

struct Arguments<'a> {
    bytes: &'a [u8],
    next: usize,
    count: u64,
}

impl Arguments<'_> {
    /// Each is aligned to its size. One that is missing is zero.
    fn take(&mut self, size: usize) -> u64 {
        let start = self.next.next_multiple_of(size);
        (self.next, self.count) = (start + size, self.count + 1);
        self.bytes.get(start..start + size).map_or(0, super::memory::read)
    }
}

/// Formats the one value of a conversion such as `-8.3f`, and returns that conversion's length too.
fn convert<'a>(
    rest: &[u8],
    arguments: &mut Arguments,
    text: impl Fn(u64) -> Option<&'a [u8]>,
) -> Option<(Vec<u8>, usize)> {
    let options = rest.iter().take_while(|byte| b"-+ #0123456789.*".contains(byte)).count();
    let sizes = &rest[options..][..rest[options..].iter().take_while(|byte| b"hlLzjt".contains(byte)).count()];
    let letter = *rest.get(options + sizes.len()).filter(|letter| b"diouxXcpeEfFgGaAs".contains(letter))?;
    let mut format = String::from("%");
    for &byte in &rest[..options] {
        format += &if byte == b'*' { (arguments.take(4) as i32).to_string() } else { char::from(byte).into() };
    }
    let mut numbers = format.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.all(|digits| digits.parse().is_ok_and(|number: u32| number <= MOST_WIDTH)).then_some(())?;
    let is_integer = b"diouxX".contains(&letter);
    let is_long = is_integer && sizes.iter().any(|&size| size != b'h');
    let size = if is_long { "ll" } else { ["", "h", "hh"][if is_integer { sizes.len().min(2) } else { 0 }] };
    let format = CString::new(format!("{format}{size}{}", char::from(letter))).ok()?;
    let value = arguments.take(if is_integer && !is_long || letter == b'c' { 4 } else { 8 });
    let string = CString::new(if letter == b's' { text(value).unwrap_or(b"(null)") } else { b"" }).ok()?;
    let mut field = vec![0u8; MOST_FIELD_BYTES + string.count_bytes()];
    let (into, room, format) = (field.as_mut_ptr().cast(), field.len(), format.as_ptr());
    // SAFETY: `format` has one conversion, without `*`, `$` or `n`, and each arm passes the type that its letter takes.
    let length = unsafe {
        match letter {
            b's' => libc::snprintf(into, room, format, string.as_ptr()),
            _ if is_long || letter == b'p' => libc::snprintf(into, room, format, value),
            _ if is_integer || letter == b'c' => libc::snprintf(into, room, format, value as i32),
            _ => libc::snprintf(into, room, format, f64::from_bits(value)),
        }
    };
    field.truncate(usize::try_from(length).ok()?.min(room - 1));
    Some((field, options + sizes.len() + 1))
}

/// Returns the text and the count of arguments. `text` gives the string at an address.
pub(crate) fn format<'a>(mut format: &[u8], values: &[u8], text: impl Fn(u64) -> Option<&'a [u8]>) -> (Vec<u8>, u64) {
    let (mut printed, mut arguments) = (Vec::new(), Arguments { bytes: values, next: 0, count: 0 });
    while let Some(&byte) = format.split_off_first() {
        let (field, length) = match (byte, format.first()) {
            (b'%', Some(b'%')) => (vec![byte], 1),
            (b'%', _) => convert(format, &mut arguments, &text).unwrap_or((vec![byte], 0)),
            _ => (vec![byte], 0),
        };
        printed.extend(field);
        format = &format[length..];
    }
    (printed, arguments.count)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_formats_as_c_does() {
        let words = [-7i32 as u32 as u64 | 5 << 32, 1.5f64.to_bits(), 1 << 40, 64, 0x141 | 65 << 32];
        let format = b"%04d %*.2f %llx [%-4s] %hhu%c 100%% %n %";
        let (printed, count) = super::format(format, bytemuck::cast_slice(&words), |at| (at == 64).then_some(b"ab"));
        assert_eq!((&*String::from_utf8_lossy(&printed), count), ("-007  1.50 10000000000 [ab  ] 65A 100% %n %", 7));
    }
}
