//! Splits PTX into tokens, one at a time.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Token<'a> {
    /// Empty at the end of the text.
    pub text: &'a str,
    pub line: u32,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    rest: &'a str,
    line: u32,
    /// The line on which the inline assembly began that it is in.
    pub assembly_start: Option<u32>,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

/// An opcode or `%tid.x` runs on through its dots. A directive stops at them, for `.reg.b32` is two.
fn word_length(bytes: &[u8]) -> usize {
    let is_decimal = bytes[0].is_ascii_digit() && !bytes.get(1).is_some_and(|second| b"xXfFdD".contains(second));
    let mut length = 1;
    loop {
        length += match bytes[length..] {
            [byte, ..] if is_word(byte) => 1,
            [b'.', ..] if bytes[0] != b'.' => 1,
            [b':', b':', ..] => 2,
            [b'+' | b'-', ..] if is_decimal && bytes[length - 1].eq_ignore_ascii_case(&b'e') => 1,
            _ => return length,
        };
    }
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, assembly_start: None }
    }

    fn cut(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.bytes().filter(|&byte| byte == b'\n').count() as u32;
        taken
    }

    pub(super) fn next(&mut self) -> Token<'a> {
        loop {
            // The driver's copy of a module ends in a zero.
            self.cut(self.rest.len() - self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\0').len());
            let (rest, line) = (self.rest, self.line);
            let through =
                |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
            let length = match rest.as_bytes() {
                [b'/', b'/', ..] => {
                    match self.cut(through("\n", 2)).trim_end() {
                        "// begin inline asm" => self.assembly_start = Some(line),
                        "// end inline asm" => self.assembly_start = None,
                        _ => {}
                    }
                    continue;
                }
                [b'/', b'*', ..] => {
                    self.cut(through("*/", 2));
                    continue;
                }
                [b'"', ..] => through("\"", 1),
                bytes @ [first, ..] if is_word(*first) || *first == b'.' => word_length(bytes),
                [b'<' | b'>' | b'=' | b'!', b'=', ..]
                | [b'<', b'<', ..]
                | [b'>', b'>', ..]
                | [b'&', b'&', ..]
                | [b'|', b'|', ..] => 2,
                _ => rest.chars().next().map_or(0, char::len_utf8),
            };
            return Token { text: self.cut(length), line };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_keep_their_modifiers_and_directives_do_not() {
        let mut lexer = Lexer::new("{.reg.b16 h; /* a\nb */ L: ld.shared::cta.f32 %f1,[x+-4]; 1.5e-3 // c");
        let tokens: Vec<_> = std::iter::from_fn(|| Some(lexer.next()).filter(|token| !token.text.is_empty())).collect();
        let texts: Vec<_> = tokens.iter().map(|token| token.text).collect();
        assert_eq!(texts.join(" "), "{ .reg .b16 h ; L : ld.shared::cta.f32 %f1 , [ x + - 4 ] ; 1.5e-3");
        assert_eq!((tokens[4].line, tokens[5].line), (1, 2));
    }
}
