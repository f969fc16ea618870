//! Parses a module's directives, variables and function heads.

use super::{Function, Module, Operand, StateSpace, Variable, parser::Parser};
use crate::{Result, source::ptx::types::Type};

const MAX_VARIABLE_BYTES: u64 = 1 << 36;

pub(super) fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        ".reg" => StateSpace::Register,
        ".param" => StateSpace::Parameter,
        ".global" => StateSpace::Global,
        ".const" => StateSpace::Constant,
        ".shared" => StateSpace::Shared,
        ".local" => StateSpace::Local,
        _ => return None,
    })
}

fn flatten(operand: Operand, values: &mut Vec<Operand>) {
    match operand {
        Operand::List(items) => items.into_iter().for_each(|item| flatten(item, values)),
        value => values.push(value),
    }
}

/// What the names of one declaration have in common.
#[derive(Clone, Copy)]
struct Head {
    space: StateSpace,
    element: Type,
    vector: u64,
    alignment: Option<u64>,
    is_pointer: bool,
}

impl Parser<'_> {
    pub(super) fn module(mut self) -> Result<Module> {
        if self.token.text != ".version" {
            return Err(
                self.error("this is no PTX, which starts with .version; CUDA source needs a name that ends in .cu, and a built program goes after `--`")
            );
        }
        let mut stated_linkage = None;
        while !self.token.text.is_empty() {
            let linkage = stated_linkage.take();
            match self.token.text {
                ".visible" | ".extern" | ".weak" | ".common" => stated_linkage = Some(self.advance()),
                ".version" => _ = (self.advance(), self.advance()),
                ".target" => {
                    self.advance();
                    self.module.target = self.name()?;
                    while self.take(",") {
                        self.advance();
                    }
                }
                ".address_size" => {
                    self.advance();
                    if !self.take("64") {
                        return Err(self.error("only 64-bit addresses are supported; compile for a 64-bit machine"));
                    }
                }
                ".file" => self.file()?,
                ".section" => self.skip_past("}")?,
                ".pragma" => self.skip_past(";")?,
                ".alias" => {
                    self.advance();
                    let alias = self.name()?;
                    self.expect(",")?;
                    let function = self.name()?;
                    self.module.aliases.push((alias, function));
                    self.expect(";")?;
                }
                ".entry" | ".func" => {
                    let function = self.function()?;
                    self.module
                        .internal
                        .extend((linkage.is_none() && !function.is_kernel).then(|| function.name.clone()));
                    self.module.functions.push(function);
                }
                _ => {
                    let variables = self.variables()?;
                    let names = variables.iter().map(|variable| variable.name.clone());
                    match linkage {
                        None => self.module.internal.extend(names),
                        Some(".extern") => self.module.external.extend(names),
                        Some(_) => {}
                    }
                    self.module.variables.extend(variables);
                }
            }
        }
        Ok(self.module)
    }

    pub(super) fn file(&mut self) -> Result<()> {
        self.advance();
        let (number, mut path) = (self.integer()?, "");
        // The step_builder may come apart from the name.
        while self.token.text.starts_with('"') {
            path = self.advance().trim_matches('"');
        }
        while self.take(",") {
            self.advance();
        }
        self.module.files.insert(number, path.to_owned());
        Ok(())
    }

    fn function(&mut self) -> Result<Function> {
        let mut function = Function { is_kernel: self.advance() == ".entry", ..Function::default() };
        if self.take(".attribute") {
            self.skip_past(")")?;
            self.take(")");
        }
        function.results = self.parameters()?;
        function.name = self.name()?;
        function.parameters = self.parameters()?;
        while !self.take(";") {
            if self.take("{") {
                (self.source, self.own_file) = (None, None);
                function.body = Some(self.scope()?);
                break;
            }
            match self.token.text {
                ".pragma" => self.skip_past(";")?,
                ".visible" | ".entry" | ".func" | ".extern" | ".weak" => break,
                directive if directive.starts_with('.') => {
                    self.advance();
                    let mut sides = [1; 3];
                    for side in &mut sides {
                        *side = if self.at_number() { self.integer()? } else { 1 };
                        self.take(",");
                    }
                    match directive {
                        ".reqntid" => function.required_block = Some(sides),
                        ".reqnctapercluster" => function.cluster = Some(sides),
                        ".maxntid" => {
                            function.most_threads =
                                Some(sides.iter().fold(1, |all: u32, &n| all.saturating_mul(n)).into())
                        }
                        _ => {}
                    }
                }
                _ => return Err(self.expected("`{`")),
            }
        }
        Ok(function)
    }

    fn parameters(&mut self) -> Result<Vec<Variable>> {
        let parameter = |parser: &mut Self| parser.head().and_then(|head| parser.variable(head));
        if self.take("(") { self.list(")", parameter) } else { Ok(Vec::new()) }
    }

    pub(super) fn variables(&mut self) -> Result<Vec<Variable>> {
        let head = self.head()?;
        self.list(";", |parser| parser.variable(head))
    }

    fn head(&mut self) -> Result<Head> {
        let space = state_space(self.token.text).ok_or_else(|| self.expected("a declaration"))?;
        let mut head = Head { space, element: Type::B8, vector: 1, alignment: None, is_pointer: false };
        let mut element = None;
        self.advance();
        while let Some(word) = self.token.text.strip_prefix('.') {
            self.advance();
            match word {
                "align" => match self.integer::<u32>()? {
                    // After `.ptr` it speaks of what is pointed at.
                    _ if head.is_pointer => {}
                    bytes if bytes.is_power_of_two() && bytes <= 1 << 16 => head.alignment = Some(bytes.into()),
                    _ => return Err(self.error("an alignment must be a power of two up to 65536")),
                },
                "ptr" => head.is_pointer = true,
                "global" | "const" | "shared" | "local" if head.is_pointer => {}
                "attribute" => self.skip_past(")")?,
                "v2" | "v4" | "v8" => head.vector = u64::from(word.as_bytes()[1] - b'0'),
                "texref" | "samplerref" | "surfref" => (head.space, element) = (StateSpace::Opaque, Some(Type::B64)),
                "b128" => (head.vector, element) = (2, Some(Type::B64)),
                _ => element = Some(Type::named(word).ok_or_else(|| self.error(format!("`.{word}` is no type")))?),
            }
        }
        Ok(Head { element: element.ok_or_else(|| self.expected("a type"))?, ..head })
    }

    fn variable(&mut self, Head { space, element, vector, alignment, is_pointer }: Head) -> Result<Variable> {
        let line = self.token.line;
        let name = self.name()?;
        let mut numbered = None;
        let mut initial = Vec::new();
        if self.take("<") {
            numbered = Some(self.integer()?);
            self.expect(">")?;
        }
        let (mut count, mut is_array) = (vector, vector > 1);
        while self.take("[") {
            let side = if self.token.text == "]" { 0 } else { self.expression()?.bits };
            (count, is_array) = (count.saturating_mul(side), true);
            self.expect("]")?;
        }
        if self.take("=") {
            match space {
                StateSpace::Opaque => self.skip_past("}")?,
                _ => flatten(self.operand()?, &mut initial),
            }
        }
        let bytes = count.max(initial.len() as u64).saturating_mul(element.bytes());
        if bytes > MAX_VARIABLE_BYTES {
            return Err(self.error(format!("`{name}` is over 64 GiB; make it smaller")));
        }
        let alignment = alignment.unwrap_or(element.bytes() * vector);
        Ok(Variable { name, space, element, alignment, bytes, is_array, is_pointer, numbered, initial, line })
    }
}
