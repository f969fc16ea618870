//! Users' text on its way from a file or to a terminal, and numbers as people read them.

use std::{fs::File, io::Read, path::Path};

use crate::{Error, Result};

/// The parts between the commas that none of the brackets encloses.
pub(crate) fn between_commas<'a>(text: &'a str, opening: &str, closing: &str) -> Vec<&'a str> {
    let mut depth = 0;
    let is_between = |c: char| {
        depth += i32::from(opening.contains(c)) - i32::from(closing.contains(c));
        c == ',' && depth == 0
    };
    text.split(is_between).collect()
}

/// Launches by number, as in `7`, `3-7` or `100-`.
pub(crate) fn range(text: &str) -> Option<std::ops::RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { u64::MAX - 1 } else { last.trim().parse().ok()? };
    Some(first.trim().parse().ok()?..=last).filter(|range| !range.is_empty())
}

/// The trace may come from another system than this one.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Escapes whatever a terminal would obey instead of showing.
pub(crate) fn printable(text: &str) -> String {
    let obeyed = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The same for whole lines, which may have tabs.
pub(crate) fn printable_lines(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split('\t').map(printable)).join("\t") + "\n").collect()
}

/// At most `limit` printable characters of `text`.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// `1234567` as `1,234,567`.
pub(crate) fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// `1 block`, `1,024 blocks`.
pub(crate) fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// `4194304` as `4 MiB`.
pub(crate) fn bytes(value: u64) -> String {
    let power = (value.max(1).ilog2() / 10).min(4);
    let number = format!("{:.2}", value as f64 / (1u64 << (10 * power)) as f64);
    format!(
        "{} {}",
        number.trim_end_matches('0').trim_end_matches('.'),
        ["B", "KiB", "MiB", "GiB", "TiB"][power as usize]
    )
}

/// `AsyncCopy` as `async copy`.
pub(crate) fn words(name: impl std::fmt::Debug) -> String {
    let spaced = |c: char| c.is_ascii_uppercase().then_some(' ').into_iter().chain([c.to_ascii_lowercase()]);
    format!("{name:?}").chars().flat_map(spaced).skip(1).collect()
}

/// `0.8333` as `83.3%`.
pub(crate) fn percent(ratio: f64) -> String {
    format!("{:.1}%", 100.0 * ratio)
}

/// A paragraph whose first line starts with `lead`, and whose others are indented as far.
pub(crate) fn paragraph(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    textwrap::fill(&printable(text), textwrap::Options::new(110).initial_indent(lead).subsequent_indent(&indent)) + "\n"
}

/// A small text file that a user wrote, with Unix line ends. `kind` says what it should be.
pub(crate) fn read(path: &Path, kind: &str, most_bytes: u64) -> Result<String> {
    let mut content = Vec::new();
    let is_small = |file: File| {
        // A pipe's length shows only in reading it.
        Ok(file.metadata()?.len() <= most_bytes
            && file.take(most_bytes + 1).read_to_end(&mut content)? as u64 <= most_bytes)
    };
    if !File::open(path).and_then(is_small).map_err(|cause| Error::reading(path, cause))? {
        let (path, most) = (path.display(), bytes(most_bytes));
        return Err(Error::input(format!("{path} is over {most}, so it is no {kind}; check the path")));
    }
    Ok(decode(&content))
}

/// UTF-8, or what a byte-order mark says, with Unix line ends.
pub(crate) fn decode(content: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(content).0;
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }
}

/// The cure for a line that TOML refuses. Text from a web page has blanks that only look like blanks.
pub(crate) fn toml_cure<'a>(content: &str, at: usize, usual: &'a str) -> &'a str {
    let start = content[..at].rfind('\n').map_or(0, |end| end + 1);
    let code = content[start..].split(['\n', '#']).next().unwrap_or_default();
    if code.contains('\u{a0}') { "the line has a no-break space, so type its blanks again" } else { usual }
}

/// The candidate that `typed` most likely meant.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|c| (strsim::normalized_damerau_levenshtein(typed, c), c));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, c)| c)
}

/// Aligns rows into columns: the first `left` of them to the left, the rest to the right.
pub(crate) fn table(rows: &[Vec<String>], left: usize) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|c| c.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let align = |(column, (cell, &width)): (usize, (&String, &usize))| {
        if column < left { format!("{cell:width$}") } else { format!("{cell:>width$}") }
    };
    let line = |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(align).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

/// Decimal or hexadecimal. A leading zero, which C takes for octal, is refused.
pub(crate) fn parse_number(word: &str) -> Option<i64> {
    let word = word.to_lowercase().replace('_', "");
    match word.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok().filter(|_| word == "0" || !word.starts_with('0')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_naturally() {
        assert_eq!([count(999), count(1_002_003)], ["999", "1,002,003"]);
        assert_eq!([bytes(0), bytes(100), bytes(1536), bytes(50 << 20)], ["0 B", "100 B", "1.5 KiB", "50 MiB"]);
    }

    #[test]
    fn terminal_escapes_stay_text() {
        assert_eq!(printable("a\x1b[2J\u{202e}é"), "a\\u{1b}[2J\\u{202e}é");
    }
}
