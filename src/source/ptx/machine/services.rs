//! Calls of the functions that the driver would supply: `printf`, `assert`, `malloc` and launches by a kernel.

use std::io::Write;

use super::{Machine, coordinates, paths::Warp, races::Effect, regions::Reach};
use crate::{
    Error, Result,
    base::{bits::ones, text::excerpt},
    source::ptx::{
        code::{Call, Field, Op, Service, special},
        memory::{self, Memory, space_of},
        printf,
        rows::Row,
        services::{Child, ChildLaunch, Trap},
    },
    trace::{LANES, Space},
};

/// `cudaStreamTailLaunch`, and `cudaErrorMemoryAllocation`.
const TAIL_STREAM: u64 = 3;
const OUT_OF_MEMORY: u64 = 2;
const LEAST_ALIGNMENT: u64 = 16;

/// All that one thread can address.
struct Thread<'a> {
    memory: &'a Memory,
    shared: &'a mut [u8],
    stack: &'a mut [u8],
    frame: u64,
}

impl Thread<'_> {
    fn field(&mut self, Field { offset, bytes }: Field) -> &mut [u8] {
        &mut self.stack[(self.frame + offset) as usize..][..bytes as usize]
    }

    fn bytes_from(&self, generic: u64) -> Option<&[u8]> {
        match space_of(generic) {
            Space::Shared => self.shared.get(generic as u32 as usize..),
            Space::Local => self.stack.get(generic as u32 as usize..),
            _ => self.memory.bytes_from(generic),
        }
    }

    /// It ends before the first zero.
    fn text(&self, generic: u64) -> Option<&[u8]> {
        self.bytes_from(generic)?.split(|&byte| byte == 0).next()
    }
}

impl Machine<'_, '_, '_> {
    #[cold]
    pub(super) fn trap(&mut self, warp: &Warp, op: &Op, mask: u32, trap: Trap, what: &str) -> Error {
        self.services.iter_mut().for_each(|services| services.trap = Some(trap));
        self.stopped(op, warp, mask, &format!("{what}; check the launch and its arguments"))
    }

    pub(super) fn serve(&mut self, warp: &Warp, at: u32, service: Service, call: &Call, mask: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        let (mut assertion, stack_bytes) = (String::new(), self.program.stack_bytes as usize);
        for lane in ones(mask) {
            // A block on another thread fails here, and then runs again in its turn.
            let Some(services) = self.services.as_deref_mut() else { return Err(Error::interrupted()) };
            let number = warp.number * LANES + lane;
            let block = &mut *self.block;
            let stack = &mut block.local[number * stack_bytes..][..stack_bytes];
            let frame = warp.row(special::FRAME)[lane];
            let mut thread = Thread { memory: &self.memory, shared: &mut block.shared, stack, frame };
            let arguments = Vec::from_iter(call.arguments.iter().map(|&field| thread.field(field).to_vec()));
            let word = |position: usize| memory::read(&arguments[position][..arguments[position].len().min(8)]);
            let mut stored = None;
            let result = match service {
                Service::Print => {
                    let (format, values) = (thread.text(word(0)), thread.bytes_from(word(1)).unwrap_or_default());
                    let text = |address| thread.text(address);
                    let (printed, count) = printf::format(format.unwrap_or_default(), values, text);
                    services.print(&printed);
                    count
                }
                Service::FailAssertion => {
                    let [condition, file, function] = [0, 1, 3]
                        .map(|position| String::from_utf8_lossy(thread.text(word(position)).unwrap_or_default()));
                    let [block, thread] =
                        [(block.number, self.run.launch.grid), (number as u64, self.run.launch.block)]
                            .map(|(number, sides)| coordinates(number, sides).map(|own| own.to_string()).join(","));
                    let place = format!("{file}:{}: {function}: block: [{block}], thread: [{thread}]", word(2));
                    _ = writeln!(services.assertions, "{place} Assertion `{condition}` failed.");
                    assertion = excerpt(&condition, 200);
                    0
                }
                Service::Malloc => {
                    let alignment = if arguments.len() > 1 { word(1) } else { 0 };
                    services.heap.allocate(word(0), alignment.max(LEAST_ALIGNMENT)).unwrap_or(0)
                }
                Service::CudaMalloc => {
                    stored = services.heap.allocate(word(1), LEAST_ALIGNMENT);
                    if stored.is_some() { 0 } else { OUT_OF_MEMORY }
                }
                Service::Free => {
                    services.heap.free(word(0));
                    0
                }
                Service::ParameterBuffer => {
                    let Some(kernel) =
                        self.run.module.function_at(word(0)).filter(|own| own.is_kernel && own.body.is_some())
                    else {
                        return Err(self.stopped(
                            op,
                            warp,
                            1 << lane,
                            "launches something that is no kernel of this file",
                        ));
                    };
                    let sides = |position: usize| {
                        let mut sides = arguments[position].chunks(4).map(|side| memory::read(side) as u32);
                        [(); 3].map(|()| sides.next().unwrap_or(1))
                    };
                    let parameters = vec![0; kernel.parameter_offsets().1 as usize];
                    let buffer = services.heap.allocate(parameters.len() as u64, LEAST_ALIGNMENT);
                    let child = ChildLaunch {
                        kernel: word(0),
                        grid: sides(1),
                        block: sides(2),
                        shared_bytes: word(3) as u32,
                        parameters,
                    };
                    services.prepared.extend(buffer.map(|buffer| (buffer, child)));
                    buffer.unwrap_or(0)
                }
                Service::Launch => {
                    if let Some(mut child) = services.prepared.remove(&word(0)) {
                        child.parameters =
                            thread.bytes_from(word(0)).unwrap_or_default()[..child.parameters.len()].to_vec();
                        services.children[usize::from(word(1) == TAIL_STREAM)].push(Child::Launch(child));
                        services.heap.free(word(0));
                    }
                    0
                }
                Service::Copy => {
                    services.children[0].push(Child::Copy { to: word(0), from: word(1), bytes: word(2) });
                    0
                }
                Service::Succeed => 0,
            };
            call.results
                .iter()
                .filter(|field| field.bytes <= 8)
                .for_each(|&field| memory::write(thread.field(field), result));
            if let Some(pointer) = stored {
                let space = space_of(word(0));
                let reach = &Reach::plain((warp.number, at), space, 8, Effect::Write);
                let address = &Row::splat(word(0) & memory::address_bits(space));
                self.visit(reach, 1 << lane, address, |bytes, places| {
                    memory::write(&mut bytes[places.of(lane)..][..8], pointer)
                });
            }
        }
        match service {
            Service::FailAssertion => {
                return Err(self.trap(warp, op, mask, Trap::Assertion, &format!("fails the assertion `{assertion}`")));
            }
            // The next owner of those bytes comes after this one.
            Service::Free | Service::Launch => self.tracer.recorder().audit.shadow.forget(),
            _ => {}
        }
        Ok(())
    }
}
