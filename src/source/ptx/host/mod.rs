//! What a host program would do: make buffers, pass arguments, set variables, and fetch results.

mod argument;
mod fill;
mod npy;
pub(super) mod signature;

use std::path::Path;

pub(super) use argument::Argument;
use argument::Value;
pub(super) use npy::save;
use signature::Declared;

use super::{
    Kernels, about,
    launch::Parameter,
    memory::{Array, Memory, Role},
    symbols::{Symbols, plain_name},
    syntax::{Function, Variable},
    types::Type,
};
use crate::{
    Error, Result,
    base::text::{counted, excerpt, nearest},
};

const POINTER_BYTES: u64 = 8;
const MAX_PARAMETER_BYTES: u64 = 32 << 10;

/// An array's elements as they lie in memory.
pub(super) struct Data<B = Vec<u8>> {
    pub element: Type,
    pub shape: Vec<u64>,
    pub bytes: B,
}

pub(super) struct Host<'a> {
    pub memory: &'a mut Memory,
    pub seed: &'a mut u64,
}

fn no_such(name: &str, kind: &str, known: Vec<String>) -> Error {
    let cure = match nearest(name, known.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("there are: {}", excerpt(&known.join(", "), 300)),
    };
    Error::input(format!("no {kind} is called `{}`; {cure}", excerpt(name, 60)))
}

/// The compiler's own variables have names that no user would type.
fn is_own(name: &str) -> bool {
    !name.starts_with(['$', '_'])
}

impl Memory {
    /// An argument hides a variable of the same name.
    fn array_named(&self, name: &str) -> Result<&Array> {
        let (arguments, variables): (Vec<_>, _) = self.arrays.iter().partition(|array| array.role == Role::Argument);
        let known = || {
            arguments
                .iter()
                .chain(&variables)
                .filter(|array| is_own(&array.name))
                .map(|array| array.name.clone())
                .collect()
        };
        self.arrays.iter().rfind(|array| array.name == name).ok_or_else(|| no_such(name, "buffer", known()))
    }

    pub(super) fn data(&self, name: &str) -> Result<Data<&[u8]>> {
        self.array_named(name).map(|array| Data {
            element: array.element,
            shape: array.shape.clone(),
            bytes: &array.bytes[..],
        })
    }
}

impl Host<'_> {
    fn contents(&mut self, value: &Value) -> Result<Option<Data>> {
        *self.seed = crate::base::bits::mix(self.seed.wrapping_add(1));
        match value {
            Value::Buffer { element, shape, fill } => fill::filled(*element, shape.clone(), fill, *self.seed).map(Some),
            Value::File(path) => npy::load(path).map(Some),
            _ => Ok(None),
        }
    }

    /// Makes the buffer, if the argument describes one. From then on the argument refers to it.
    fn pointer(&mut self, argument: &mut Argument, usual_name: &str) -> Result<u64> {
        if let Some(Data { element, shape, bytes }) = self.contents(&argument.value)? {
            let stem = argument.file().and_then(Path::file_stem).map(|stem| stem.to_string_lossy().into_owned());
            let is_free = |name: &String| {
                !self.memory.arrays.iter().any(|array| array.role == Role::Argument && array.name == *name)
            };
            let name = argument.name.clone().or(stem.filter(|stem| usual_name.starts_with("arg") && is_free(stem)));
            let name = name.unwrap_or_else(|| usual_name.to_owned());
            if !is_free(&name) {
                return Err(Error::input(format!(
                    "there is a buffer `{name}` already; to pass that one again, write just its name"
                )));
            }
            self.memory.allocate(name.clone(), element, shape, bytes)?.role = Role::Argument;
            argument.value = Value::Reference(name, 0);
        }
        let Value::Reference(name, elements) = &argument.value else { return Err(Error::input("this is no buffer")) };
        let array = self.memory.array_named(name)?;
        Ok(array.address.wrapping_add(elements.wrapping_mul(array.element.bytes())))
    }

    /// Lays fields out as C does, but for the padding at the end.
    fn structure(&mut self, fields: &mut [Argument], name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (position, field) in fields.iter_mut().enumerate() {
            let (size, value) = match &field.value {
                Value::Number(Some(of), text) => (of.bytes(), fill::number(text, *of)?),
                Value::Number(None, text) => {
                    return Err(Error::input(format!(
                        "give the field its type, as in i32:{0} or f32:{0}",
                        excerpt(text, 30)
                    )));
                }
                _ => (POINTER_BYTES, self.pointer(field, &format!("{name}_{position}"))?),
            };
            bytes.resize(bytes.len().next_multiple_of(size as usize), 0);
            bytes.extend(&value.to_le_bytes()[..size as usize]);
        }
        Ok(bytes)
    }

    /// `typed` is what the `arguments` were parsed from.
    pub(super) fn parameters(
        &mut self,
        file: &Kernels,
        kernel: &Function,
        arguments: &mut [Argument],
        typed: &[String],
    ) -> Result<Vec<Parameter>> {
        let declared = signature::parameters(kernel, file.cuda.as_deref());
        let given = arguments.len();
        let needed =
            kernel.parameters.iter().rposition(|own| !signature::is_optional(kernel, own)).map_or(0, |last| last + 1);
        if kernel.parameters.iter().map(|own| own.bytes).sum::<u64>() > MAX_PARAMETER_BYTES {
            return Err(file.refuse(kernel, "has over 32 KiB of parameters, which no GPU takes"));
        } else if given < needed || given > declared.len() {
            let shown = if given < needed { needed } else { declared.len() };
            let list = if shown == 0 {
                String::new()
            } else {
                format!(": {}", signature::describe(kernel, &declared[..shown]))
            };
            let takes = counted(shown as u64, "argument");
            return Err(file.refuse(kernel, &format!("takes {takes}, and got {given}; give one --arg for each{list}")));
        }
        let parameter = |(position, (parameter, declared)): (usize, (&Variable, Declared))| {
            let of = signature::parameter_type(kernel, parameter);
            let value = arguments.get_mut(position).map(|argument| self.argument(parameter, &declared, of, argument));
            let at = |error: Error| error.at(format!("{} for `{}`", about("--arg", &typed[position]), declared.name));
            let value = value.transpose().map_err(at)?;
            Ok((declared.name, value.map_or_else(|| vec![0; parameter.bytes as usize], |data| data.bytes)))
        };
        kernel.parameters.iter().zip(declared).enumerate().map(parameter).collect()
    }

    /// The value of a parameter.
    fn argument(
        &mut self,
        parameter: &Variable,
        declared: &Declared,
        of: Type,
        argument: &mut Argument,
    ) -> Result<Data> {
        let is_file = argument.file().is_some();
        let data = self.value(parameter, of, argument, &declared.name)?;
        match &argument.value {
            Value::Reference(name, _) if is_file => {
                declared.check_reads(self.memory.array_named(name)?.element).map(|()| data)
            }
            _ => Ok(data),
        }
    }

    /// The value of a parameter or variable, whose scalars are of type `of`. It may leave the end of an array out.
    fn value(&mut self, declared: &Variable, of: Type, argument: &mut Argument, name: &str) -> Result<Data> {
        let size = declared.bytes;
        let takes_pointer = declared.bytes == POINTER_BYTES && of.format().is_none();
        let scalar = |element: Type, value: u64| Data {
            element,
            shape: vec![1],
            bytes: value.to_le_bytes()[..element.bytes() as usize].to_vec(),
        };
        let data = match &mut argument.value {
            Value::Number(None, _) if declared.is_array => {
                return Err(Error::input(format!(
                    "it is an array or structure of {}; give the types, as in f16:1.5, f32[4]:1,2,3,4 or {{i32:7,f32:1.5}}",
                    counted(size, "byte")
                )));
            }
            Value::Number(own, text) => scalar(own.unwrap_or(of), fill::number(text, own.unwrap_or(of))?),
            Value::Fields(fields) => {
                let mut bytes = self.structure(fields, name)?;
                bytes.resize(bytes.len().next_multiple_of(declared.alignment as usize), 0);
                Data { element: Type::B8, shape: vec![bytes.len() as u64], bytes }
            }
            value if declared.is_array && !matches!(value, Value::Reference(..)) => {
                self.contents(value)?.ok_or_else(|| Error::input("this is no array"))?
            }
            _ if takes_pointer => scalar(Type::B64, self.pointer(argument, name)?),
            _ => {
                return Err(Error::input(format!(
                    "it is a value of {}, and no pointer; give a number",
                    counted(size, "byte")
                )));
            }
        };
        let may_be_short = declared.is_array && declared.space != super::syntax::StateSpace::Parameter;
        match data.bytes.len() as u64 {
            given if given == size || given < size && may_be_short => Ok(data),
            given => Err(Error::input(format!("it takes {}, and this has {given}", counted(size, "byte")))),
        }
    }

    /// Sets a `__constant__` or `__device__` variable.
    pub(super) fn set(&mut self, symbols: &Symbols, argument: &mut Argument) -> Result<()> {
        let name = argument.name.take().ok_or_else(|| Error::input("write NAME=VALUE, as in scale=2.5"))?;
        let all = || symbols.module.variables.iter().filter_map(|variable| Some((variable, symbols.of(variable)?)));
        let known = || all().map(|(variable, _)| plain_name(&variable.name)).filter(|name| is_own(name)).collect();
        let found = all().find(|(variable, _)| variable.name == name || plain_name(&variable.name) == name);
        let (variable, symbol) = found.ok_or_else(|| no_such(&name, "constant or global variable", known()))?;
        let data = self.value(variable, signature::either_sign(variable.element), argument, &format!("{name}_data"))?;
        if argument.file().is_some() && variable.is_array && data.element.bytes() > variable.alignment {
            let (stored, most) = (data.element.bytes(), variable.alignment);
            return Err(Error::input(format!(
                "it holds numbers of {stored} B, and those of `{name}` have {most} B at most; convert it with array.astype"
            )));
        }
        symbol.bytes(self.memory)[..data.bytes.len()].copy_from_slice(&data.bytes);
        if let Some(position) = self
            .memory
            .array_near(symbol.address)
            .filter(|_| variable.is_array && variable.bytes % data.element.bytes() == 0)
        {
            self.memory.arrays[position].retype(data.element);
        }
        Ok(())
    }
}
