//! Parses a function's body, and follows its line information.

use super::{Instruction, Position, Statement, declarations::state_space, parser::Parser};
use crate::Result;

impl Parser<'_> {
    /// The statements up to and including the closing brace.
    pub(super) fn scope(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while !self.take("}") {
            match self.token.text {
                "{" => {
                    self.advance();
                    statements.push(Statement::Scope(self.nested(Self::scope)?));
                }
                ";" | ".extern" => _ = self.advance(),
                ".loc" => self.location()?,
                ".file" => self.file()?,
                ".pragma" => self.skip_past(";")?,
                word if state_space(word).is_some() => {
                    statements.extend(self.variables()?.into_iter().map(Statement::Variable));
                }
                _ => statements.extend(self.label_or_instruction()?),
            }
        }
        Ok(statements)
    }

    fn label_or_instruction(&mut self) -> Result<Option<Statement>> {
        let position = Position { line: self.token.line, source: self.source };
        let guard = if self.take("@") { Some(self.operand()?) } else { None };
        let mut word = self.name().map_err(|_| self.expected("an instruction"))?;
        if guard.is_none() && self.take(":") {
            return match self.token.text {
                ".callprototype" | ".calltargets" => self.skip_past(";").map(|()| None),
                ".branchtargets" => {
                    self.advance();
                    Ok(Some(Statement::Targets(word, self.list(";", Self::operand)?)))
                }
                _ => Ok(Some(Statement::Label(word))),
            };
        }
        while self.token.text.starts_with('.') {
            word += self.advance();
        }
        self.is_in_call = word.starts_with("call");
        let operands = self.list(";", Self::operand)?;
        self.is_in_call = false;
        Ok(Some(Statement::Instruction(Instruction { guard, opcode: word, operands, position })))
    }

    fn file_line_column(&mut self) -> Result<[u32; 3]> {
        Ok([self.integer()?, self.integer()?, self.integer()?])
    }

    /// Code inlined from a header counts for the line that called it, which is the one that the user can change.
    fn location(&mut self) -> Result<()> {
        // Triton 3.9 counts each line of inline assembly as one more line of the script, so only the first is right.
        let earlier = std::mem::replace(&mut self.located, self.token.line);
        let is_miscounted = self.lexer.assembly_start.is_some_and(|start| start < earlier);
        self.advance();
        let here @ [file, line, _] = self.file_line_column()?;
        let own_file = *self.own_file.get_or_insert(file);
        let mut source = (file, line);
        while self.take(",") {
            if self.take("inlined_at") {
                let caller = self.file_line_column()?;
                if file != own_file {
                    source = self.callers.get(&caller).copied().unwrap_or((caller[0], caller[1]));
                }
            } else {
                self.expect("function_name")?;
                self.operand()?;
            }
        }
        self.callers.insert(here, source);
        // Line 0 is code that the compiler made up.
        self.source = Some(source).filter(|&(_, line)| line > 0 && !is_miscounted).or(self.source);
        Ok(())
    }
}
