//! Branches, calls, barriers and fences.

use super::{FREE, IDLE, INTEGER, Lowering, each, names::Binding, operands::items, unknown, unsupported};
use crate::{
    Error, Result,
    base::text::excerpt,
    source::ptx::{
        code::{Access, AccessKind, Action, Call, Exchange, Field, Service, special},
        syntax::Operand,
        types::Type,
    },
    trace::{Class, Operation, Space},
};

impl<'a> Lowering<'a, '_> {
    pub(super) fn control(&mut self, name: &str) -> Result<()> {
        self.ignore(&["uni"]);
        let (action, reads) = match name {
            "bra" if self.guard.is_some() => {
                (Action::Branch { target: self.label(self.operand(0)?)?, polls: false }, Vec::new())
            }
            "bra" => (Action::Jump(self.label(self.operand(0)?)?), Vec::new()),
            "brx" if self.take("idx") => {
                let list = if let Operand::Name(name, _) = self.operand(1)? { self.find(name) } else { None };
                let Some(Binding::Targets(labels)) = list else {
                    return Err(Error::input("it needs a list of targets"));
                };
                let targets = labels.iter().map(|label| self.label(label)).collect::<Result<_>>()?;
                (Action::Switch(targets), vec![self.source(0, Type::B32)?])
            }
            "call" => return self.call(),
            "ret" => return self.leave(),
            "exit" => (Action::Exit, Vec::new()),
            "trap" => (Action::Trap, Vec::new()),
            "bar" | "barrier" => return self.barrier(),
            "membar" | "fence" => {
                self.fence();
                return Ok(());
            }
            "griddepcontrol" if self.take("wait") => (Action::Mark(Operation::AwaitPrerequisite), Vec::new()),
            "griddepcontrol" if self.take("launch_dependents") => {
                (Action::Mark(Operation::LaunchDependents), Vec::new())
            }
            "griddepcontrol" => return Err(unknown()),
            _ => {
                if name == "nanosleep" {
                    self.note("Time spent in nanosleep is not modelled.");
                } else if name == "discard" || name == "applypriority" {
                    self.note(&format!("What `{name}` does to the lines of L2 is not modelled."));
                }
                self.modifiers.clear();
                (Action::Order, Vec::new())
            }
        };
        let cost = if matches!(action, Action::Order) { IDLE } else { FREE };
        self.push(action, cost, &reads, &[]);
        Ok(())
    }

    pub(super) fn leave(&mut self) -> Result<()> {
        for (result, field) in self.function.results.iter().zip(self.frame.results.clone()) {
            if let Some(Binding::Register(slot)) = self.find(&result.name) {
                self.store_field(slot, field);
            }
        }
        self.push(if self.position == 0 { Action::Exit } else { Action::Return }, &[(Class::Control, 1)], &[], &[]);
        Ok(())
    }

    fn field_of(&mut self, operand: &'a Operand) -> Option<Field> {
        let Operand::Name(name, 0) = operand else { return None };
        if let Some(Binding::Frame(field)) = self.find(name) { Some(field) } else { None }
    }

    fn call(&mut self) -> Result<()> {
        let has_results = matches!(self.operand(0)?, Operand::List(_));
        let results = if has_results { items(self.operand(0)?) } else { &[] };
        let callee = self.operand(has_results.into())?;
        let mut call = Call { caller: self.position, arguments: Vec::new(), results: Vec::new() };
        if let Ok(Operand::List(arguments)) = self.operand(usize::from(has_results) + 1) {
            for argument in arguments {
                let field = self.field_of(argument);
                call.arguments.push(field.unwrap_or_else(|| self.reserve(8, 8)));
                if field.is_none() {
                    let value = self.value(argument, Type::B64)?;
                    self.store_field(value, call.arguments[call.arguments.len() - 1]);
                }
            }
        }
        call.results =
            results.iter().map(|result| self.field_of(result).unwrap_or_else(|| self.reserve(8, 8))).collect();
        let function = if let Operand::Name(name, _) = callee { self.setting.symbols.function(name) } else { None };
        match function.filter(|(_, function)| function.body.is_none()) {
            Some((_, external)) => self.external(&external.name, &call)?,
            None => {
                let address = self.value(callee, Type::B64)?;
                self.push(Action::Call(Box::new(call.clone())), &[(Class::Control, 1)], &[address], &[]);
            }
        }
        for (result, field) in results.iter().zip(call.results) {
            if self.field_of(result).is_none() {
                let target = self.register(result)?;
                self.load_field(target, field);
            }
        }
        Ok(())
    }

    /// The functions that the driver would supply.
    fn external(&mut self, name: &str, call: &Call) -> Result<()> {
        if let ("cudaGraphSetConditional", &[handle, value]) = (name, &call.arguments[..]) {
            // The runtime's handle is the address of the condition.
            let slots = [self.slot(), self.slot()];
            for (slot, field) in slots.into_iter().zip([handle, value]) {
                let element = if field.bytes == 8 { Type::B64 } else { Type::B32 };
                let load = Access::plain(AccessKind::Load, Some(Space::Local), element, 1);
                self.push_access(Access { offset: field.offset, is_traced: false, ..load }, &[special::FRAME], &[slot]);
            }
            self.push_access(Access::plain(AccessKind::Store, Some(Space::Global), Type::B32, 1), &slots, &[]);
            return Ok(());
        }
        let (service, arguments) = match name.trim_start_matches("__cudaCDP2").trim_end_matches("_ptsz") {
            "vprintf" => (Service::Print, 2),
            "__assertfail" => (Service::FailAssertion, 4),
            "malloc" | "__nv_aligned_device_malloc" => (Service::Malloc, 1),
            "Malloc" => (Service::CudaMalloc, 2),
            "free" | "Free" => (Service::Free, 1),
            "GetParameterBufferV2" => (Service::ParameterBuffer, 4),
            "LaunchDeviceV2" => (Service::Launch, 2),
            "MemcpyAsync" => (Service::Copy, 3),
            "GetLastError"
            | "PeekAtLastError"
            | "GetErrorString"
            | "GetErrorName"
            | "StreamCreateWithFlags"
            | "StreamDestroy"
            | "StreamWaitEvent"
            | "EventCreateWithFlags"
            | "EventRecord"
            | "EventDestroy" => (Service::Succeed, 0),
            _ => {
                let name = excerpt(&name.replace("__cudaCDP2", "cuda"), 80);
                return Err(match name.starts_with("cuda") {
                    true => unsupported(&format!("a kernel's call of `{name}`")),
                    false => Error::input(format!(
                        "the file does not define `{name}`; if another does, give both to `exec` with --nvcc-flag=-rdc=true"
                    )),
                });
            }
        };
        if call.arguments.len() < arguments {
            return Err(Error::input(format!("`{name}` takes {arguments} arguments")));
        } else if service != Service::FailAssertion {
            self.note("The time that printf, malloc and the device's runtime take is left out.");
        }
        self.push(Action::Service(service, Box::new(call.clone())), FREE, &[], &[]);
        Ok(())
    }

    fn barrier(&mut self) -> Result<()> {
        self.ignore(&["cta", "aligned"]);
        if self.take("cluster") {
            return self.cluster_barrier();
        } else if self.take("warp") && self.take("sync") {
            let (members, unused) = (self.source(0, Type::B32)?, self.slot());
            self.push(Action::Exchange(Exchange::Gather), IDLE, &[members, special::ZERO], &[unused]);
            self.push(Action::Order, FREE, &[], &[]);
            return Ok(());
        }
        let kind = self.take_any(&["sync", "arrive", "red"]).ok_or_else(unknown)?;
        let first = usize::from(kind == "red");
        let reduction = self.take_any(&["popc", "and", "or"]);
        let has_count = self.operand_count() > 1 + 2 * first;
        let id = self.source(first, Type::B32)?;
        let threads = if has_count { self.source(first + 1, Type::B32)? } else { special::ZERO };
        let Some(reduction) = reduction.filter(|_| kind == "red") else {
            self.push(Action::Barrier { waits: kind != "arrive" }, FREE, &[id, threads, special::ZERO], &[]);
            return Ok(());
        };
        self.ignore(&["u32", "pred"]);
        let vote = self.source(self.operand_count() - 1, Type::PREDICATE)?;
        let count = self.slot();
        // All agree if none objects.
        let flip = u64::from(reduction == "and");
        let counted = self.temporary(FREE, &[vote], each(move |vote, _, _| vote ^ flip));
        self.push(Action::Barrier { waits: true }, FREE, &[id, threads, counted], &[count]);
        let verdict =
            if reduction == "popc" { super::same() } else { each(move |count, _, _| u64::from(count > 0) ^ flip) };
        self.result(INTEGER, &[count], verdict)
    }
}
