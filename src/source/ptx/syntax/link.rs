//! Joins the modules of files that were compiled separately, as NVIDIA's device linker does.

use hashbrown::{HashMap, HashSet};

use super::{Module, Operand, Statement};

/// What changes in a module as it joins another.
struct Changes {
    names: HashMap<String, String>,
    first_file: u32,
}

impl Changes {
    fn name(&self, name: &mut String) {
        if let Some(new) = self.names.get(name) {
            name.clone_from(new);
        }
    }

    fn operand(&self, operand: &mut Operand) {
        match operand {
            Operand::Name(name, _) | Operand::Generic(name, _) => self.name(name),
            Operand::Not(inner) | Operand::Byte(_, inner) => self.operand(inner),
            Operand::Address(parts) | Operand::List(parts) => parts.iter_mut().for_each(|part| self.operand(part)),
            _ => {}
        }
    }

    fn statement(&self, statement: &mut Statement) {
        match statement {
            Statement::Scope(inner) => inner.iter_mut().for_each(|own| self.statement(own)),
            Statement::Instruction(instruction) => {
                instruction.operands.iter_mut().for_each(|operand| self.operand(operand));
                instruction
                    .position
                    .source
                    .iter_mut()
                    .for_each(|(file, _)| *file = file.saturating_add(self.first_file));
            }
            _ => {}
        }
    }
}

impl Module {
    /// `number` tells `other` from the modules that have joined before.
    pub(crate) fn link(&mut self, mut other: Self, number: usize) {
        let variables = self.variables.iter().map(|own| &own.name);
        let taken: HashSet<_> = variables.chain(self.functions.iter().map(|own| &own.name)).cloned().collect();
        let clashing = other.internal.iter().filter(|name| taken.contains(*name));
        let changes = Changes {
            names: clashing.map(|name| (name.clone(), format!("{name}${number}"))).collect(),
            first_file: self.files.keys().max().map_or(0, |last| last.saturating_add(1)),
        };
        self.files.extend(other.files.into_iter().map(|(file, path)| (file.saturating_add(changes.first_file), path)));
        self.aliases.extend(other.aliases);
        for function in &mut other.functions {
            changes.name(&mut function.name);
            function.body.iter_mut().flatten().for_each(|statement| changes.statement(statement));
        }
        let defined: HashSet<_> =
            self.functions.iter().filter(|own| own.body.is_some()).map(|own| own.name.clone()).collect();
        self.functions.extend(other.functions.into_iter().filter(|function| !defined.contains(&function.name)));
        for mut variable in other.variables {
            changes.name(&mut variable.name);
            variable.initial.iter_mut().for_each(|operand| changes.operand(operand));
            let is_external = other.external.contains(&variable.name);
            match self.variables.iter_mut().find(|own| own.name == variable.name) {
                Some(own) if !is_external && self.external.remove(&own.name) => *own = variable,
                Some(_) => {}
                None => {
                    self.external.extend(is_external.then(|| variable.name.clone()));
                    self.variables.push(variable);
                }
            }
        }
    }
}
