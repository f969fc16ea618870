//! The parser's place in the text, and the operands and numbers that everything else is made of.

use hashbrown::HashMap;

use super::{
    Module, Operand, Position,
    expressions::TERMS,
    lexer::{Lexer, Token},
};
use crate::{Error, Result, base::text::excerpt};

const MAX_NESTING: u32 = 100;

pub(super) struct Parser<'a> {
    pub module: Module,
    pub token: Token<'a>,
    pub lexer: Lexer<'a>,
    nesting: u32,
    /// The function's own file, and its current line.
    pub source: Option<(u32, u32)>,
    /// For each file, line and column of inlined code, the line of the function's own file that led there.
    pub callers: HashMap<[u32; 3], (u32, u32)>,
    pub own_file: Option<u32>,
    /// The line of PTX that has the latest `.loc`.
    pub located: u32,
    /// Only there do parentheses hold a list.
    pub is_in_call: bool,
}

pub(super) fn literal(text: &str) -> Option<Operand> {
    let integer = |digits, radix| u64::from_str_radix(digits, radix).ok().map(Operand::Integer);
    let text = text.trim_end_matches('U');
    match text.split_at_checked(2).unwrap_or_default() {
        ("0f" | "0F", digits) => u32::from_str_radix(digits, 16).ok().map(Operand::Single),
        ("0d" | "0D", digits) => u64::from_str_radix(digits, 16).ok().map(|bits| Operand::Double(f64::from_bits(bits))),
        ("0x" | "0X", digits) => integer(digits, 16),
        ("0b" | "0B", digits) => integer(digits, 2),
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Operand::Double),
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    }
}

impl<'a> Parser<'a> {
    pub(super) fn new(module: Module, text: &'a str) -> Self {
        let mut lexer = Lexer::new(text);
        Self {
            module,
            token: lexer.next(),
            lexer,
            nesting: 0,
            source: None,
            callers: HashMap::new(),
            own_file: None,
            located: 0,
            is_in_call: false,
        }
    }

    pub(super) fn advance(&mut self) -> &'a str {
        std::mem::replace(&mut self.token, self.lexer.next()).text
    }

    pub(super) fn take(&mut self, text: &str) -> bool {
        self.token.text == text && !self.advance().is_empty()
    }

    pub(super) fn error(&self, message: impl std::fmt::Display) -> Error {
        self.module.error(Position { line: self.token.line, source: None }, message)
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        match self.token.text {
            "" => self.error(format!("the file ends where {what} should be; is it cut short?")),
            text => self.error(format!("expected {what}, and found `{}`", excerpt(text, 40))),
        }
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.take(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn skip_past(&mut self, end: &str) -> Result<()> {
        while !self.token.text.is_empty() && self.token.text != end {
            self.advance();
        }
        self.expect(end)
    }

    pub(super) fn at_name(&self) -> bool {
        self.token.text.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c))
    }

    pub(super) fn at_number(&self) -> bool {
        self.token.text.starts_with(|c: char| c.is_ascii_digit())
    }

    pub(super) fn name(&mut self) -> Result<String> {
        if self.at_name() { Ok(self.advance().to_owned()) } else { Err(self.expected("a name")) }
    }

    pub(super) fn integer<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let Some(Operand::Integer(value)) = literal(self.token.text) else { return Err(self.expected("a number")) };
        let value = T::try_from(value).map_err(|_| self.expected("a smaller number"))?;
        self.advance();
        Ok(value)
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!("this is nested over {MAX_NESTING} deep; flatten it")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Items between commas, up to and including `end`.
    pub(super) fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(",") {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
            items.push(self.nested(&item)?);
        }
        Ok(items)
    }

    fn offset(&mut self) -> Result<u64> {
        let mut sum = 0u64;
        while matches!(self.token.text, "+" | "-") {
            let negative = self.advance() == "-";
            let term = self.operation(TERMS)?.bits;
            sum = if negative { sum.wrapping_sub(term) } else { sum.wrapping_add(term) };
        }
        Ok(sum)
    }

    fn peek(&self) -> &'a str {
        self.lexer.clone().next().text
    }

    fn number(&mut self) -> Result<Operand> {
        let negative = self.token.text == "-";
        let float = match literal(if negative { self.peek() } else { self.token.text }) {
            Some(Operand::Single(bits)) => Operand::Single(bits ^ u32::from(negative) << 31),
            Some(Operand::Double(x)) => Operand::Double(if negative { -x } else { x }),
            _ => {
                let value = self.expression()?.bits;
                if !self.take("(") {
                    return Ok(Operand::Integer(value));
                }
                let address = self.nested(Self::operand)?;
                return self.expect(")").map(|()| Operand::Byte(value, Box::new(address)));
            }
        };
        self.take("-");
        self.advance();
        if ["+", "-", "*", "/"].contains(&self.token.text) {
            return Err(self.error("a constant expression of floats is not supported; write its value"));
        }
        Ok(float)
    }

    pub(super) fn operand(&mut self) -> Result<Operand> {
        let first = if self.take("{") {
            Operand::List(self.list("}", Self::operand)?)
        } else if self.is_in_call && self.take("(") {
            Operand::List(self.list(")", Self::operand)?)
        } else if self.take("[") {
            Operand::Address(self.list("]", Self::operand)?)
        } else if self.token.text == "!" && literal(self.peek()).is_none() && self.peek() != "(" {
            self.advance();
            Operand::Not(Box::new(self.nested(Self::operand)?))
        } else if self.at_name() && self.token.text != "WARP_SZ" {
            match self.name()? {
                name if name == "generic" && self.take("(") => {
                    let name = self.name()?;
                    self.expect(")")?;
                    Operand::Generic(name, self.offset()?)
                }
                _ if self.token.text == "[" => {
                    return Err(self.error("an array's element as an operand is not supported; write [name+offset]"));
                }
                name => Operand::Name(name, self.offset()?),
            }
        } else {
            self.number()?
        };
        Ok(if self.take("|") { Operand::List(vec![first, self.nested(Self::operand)?]) } else { first })
    }
}
