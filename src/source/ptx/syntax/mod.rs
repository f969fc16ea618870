//! A PTX module as it was written.

mod declarations;
mod expressions;
mod lexer;
mod link;
mod parser;
mod statements;

use hashbrown::{HashMap, HashSet};

use super::types::Type;
use crate::{Error, Result, base::text::file_name};

#[derive(Default)]
pub(crate) struct Module {
    /// The file that the user named.
    pub path: String,
    /// Whether that is CUDA source, so that the user has not seen these lines.
    pub is_compiled: bool,
    /// As in `sm_90a`.
    pub target: String,
    pub files: HashMap<u32, String>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// Each is a further name, and the function that it stands for.
    pub aliases: Vec<(String, String)>,
    /// The names that other files cannot see, and the variables that another file defines.
    pub internal: HashSet<String>,
    pub external: HashSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StateSpace {
    Register,
    Parameter,
    Global,
    Constant,
    Shared,
    Local,
    /// A texture, sampler or surface.
    Opaque,
}

pub(crate) struct Variable {
    pub name: String,
    pub space: StateSpace,
    pub element: Type,
    pub alignment: u64,
    /// Zero for dynamic shared memory.
    pub bytes: u64,
    pub is_array: bool,
    pub is_pointer: bool,
    /// `%r<5>` declares five registers.
    pub numbered: Option<u64>,
    pub initial: Vec<Operand>,
    pub line: u32,
}

#[derive(Default)]
pub(crate) struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    pub body: Option<Vec<Statement>>,
    pub required_block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    pub most_threads: Option<u64>,
}

pub(crate) enum Statement {
    Scope(Vec<Statement>),
    Variable(Variable),
    Label(String),
    /// A named list of labels, for `brx`.
    Targets(String, Vec<Operand>),
    Instruction(Instruction),
}

/// A line of PTX, and the file number and line that it was compiled from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub line: u32,
    pub source: Option<(u32, u32)>,
}

pub(crate) struct Instruction {
    pub guard: Option<Operand>,
    pub opcode: String,
    pub operands: Vec<Operand>,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    /// A register, variable, function or label, and an offset.
    Name(String, u64),
    Integer(u64),
    Single(u32),
    Double(f64),
    Not(Box<Operand>),
    /// `[a]`, or several parts for a texture.
    Address(Vec<Operand>),
    /// `{a, b}`, a call's `(a, b)`, or `a|b`.
    List(Vec<Operand>),
    /// In an initialiser: `generic(a)+4`.
    Generic(String, u64),
    /// In an initialiser: the byte of an address that a mask selects.
    Byte(u64, Box<Operand>),
}

impl Module {
    pub(crate) fn parse(path: String, is_compiled: bool, text: &str) -> Result<Self> {
        parser::Parser::new(Self { path, is_compiled, ..Self::default() }, text).module()
    }

    /// The compute capability, times ten.
    pub(crate) fn architecture(&self) -> Option<u32> {
        self.target.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel && function.body.is_some())
    }

    /// The source file and line, or the PTX's own where it has no line information.
    pub(crate) fn source(&self, position: Position) -> (&str, u32) {
        let source = position.source.and_then(|(file, line)| Some((self.files.get(&file)?.as_str(), line)));
        source.unwrap_or((if self.is_compiled { "PTX" } else { &self.path }, position.line))
    }

    pub(crate) fn error(&self, position: Position, message: impl std::fmt::Display) -> Error {
        let path = &self.path;
        let line = position.line;
        let (file, source_line) = self.source(position);
        let place = match (self.is_compiled, position.source.is_some()) {
            (true, true) => format!("{}:{source_line} (line {line} of the PTX)", file_name(file)),
            (true, false) => format!("{path} (line {line} of the PTX)"),
            (false, true) => format!("{path}:{line} (from {}:{source_line})", file_name(file)),
            (false, false) => format!("{path}:{line}"),
        };
        Error::input(format!("{place}: {message}"))
    }
}

impl Function {
    /// Where each parameter starts in a launch's buffer, and where the last one ends.
    pub(crate) fn parameter_offsets(&self) -> (Vec<u64>, u64) {
        let mut end = 0u64;
        let place = |parameter: &Variable| {
            end = end.next_multiple_of(parameter.alignment) + parameter.bytes;
            end - parameter.bytes
        };
        (self.parameters.iter().map(place).collect(), end)
    }
}

impl Variable {
    pub(crate) fn position(&self) -> Position {
        Position { line: self.line, source: None }
    }
}
