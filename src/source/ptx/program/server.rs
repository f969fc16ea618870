//! Answers a program's calls. `modules.rs` and `launches.rs` have those about its kernels.

use std::{collections::BTreeMap, fs::File, path::Path};

use hashbrown::{HashMap, HashSet};
use memmap2::MmapOptions;
use typed_arena::Arena;

use super::{
    Setting,
    modules::{Entry, Loaded},
    protocol::{Call, Code, Fields, Reply},
    repeats::Repeats,
};
use crate::{
    Result, Trace,
    model::occupancy::most_shared,
    record::tensor_map::MAP_BYTES,
    source::ptx::{
        Kernels,
        byte_set::ByteSet,
        launch::Device,
        memory::{self, Role, space_of},
        types::Type,
    },
    trace::{LANES, Space, StreamOrder, TraceWriter, Transfer, TransferKind},
};

const FILL_STEP_BYTES: usize = 1 << 20;

/// Gives the time of each event of a trace, in microseconds.
pub(crate) type Clock<'a> = &'a mut dyn FnMut(&Trace) -> Result<BTreeMap<u64, f64>>;

pub(super) struct Server<'a> {
    pub setting: &'a Setting<'a>,
    pub device: Device,
    pub writer: TraceWriter,
    pub files: &'a Arena<Kernels>,
    pub modules: Vec<Loaded<'a>>,
    pub kernels: Vec<Entry<'a>>,
    pub repeats: Repeats,
    /// For every launch.
    pub notes: Vec<String>,
    pub non_blocking_streams: HashSet<u64>,
    /// What the program needed and did not get.
    pub lacking: HashSet<String>,
    /// The allocations whose names are made up, which a kernel's parameter may replace.
    pub unnamed: HashSet<u64>,
    /// For each allocation and mapping, its process and the bytes that it takes of the GPU's memory.
    owners: HashMap<u64, (usize, u64)>,
    used_bytes: u64,
    allocations: u64,
    /// The latest order among streams, if nothing has come since.
    pub latest_order: Option<StreamOrder>,
    /// The trace at the last question about time, and the events' times if none has been recorded since.
    so_far: Option<Trace>,
    times: Option<BTreeMap<u64, f64>>,
}

/// Lines of a name and a value.
macro_rules! fields {
    ($($name:ident $(: $value:expr)?),*) => {{
        let mut text = String::new();
        $($(let $name = $value;)? _ = std::fmt::Write::write_fmt(&mut text, format_args!("{} {}\n", stringify!($name), $name));)*
        text
    }};
}
pub(super) use fields;

impl<'a> Server<'a> {
    pub(super) fn new(
        setting: &'a Setting,
        files: &'a Arena<Kernels>,
        writer: TraceWriter,
        notes: Vec<String>,
    ) -> Self {
        Self {
            setting,
            device: Device::default(),
            writer,
            files,
            modules: Vec::new(),
            kernels: Vec::new(),
            repeats: Repeats::default(),
            notes,
            non_blocking_streams: HashSet::new(),
            lacking: HashSet::new(),
            unnamed: HashSet::new(),
            owners: HashMap::new(),
            used_bytes: 0,
            allocations: 0,
            latest_order: None,
            so_far: None,
            times: None,
        }
    }

    /// Tells the user once.
    pub(super) fn lack(&mut self, message: &str) {
        if self.lacking.insert(message.to_owned()) {
            (self.setting.tell)(&format!("error: {}", crate::Error::input(message)));
        }
    }

    /// An error is the machine's, and ends the program. The program's own mistakes are in the reply.
    pub(super) fn answer(&mut self, process: usize, call: Call, data: Vec<u8>, clock: Clock) -> Result<Reply> {
        let memory = &mut self.device.memory;
        let done = |done: Option<()>| done.map(|()| String::new()).ok_or(Code::InvalidValue);
        let read = |address, bytes: u64| memory.bytes_from(address)?.get(..bytes as usize).map(<[u8]>::to_vec);
        let text = match call {
            Call::Device {} => Ok(self.properties()),
            Call::Load { sizes, managed, ptxas } => self.load(&data, &sizes, &managed, ptxas),
            Call::Kernel { module, name } => self.find_kernel(module, &name)?,
            Call::Variable { module, name } => self.find_variable(module, &name),
            Call::Allocate { bytes, name } => self.allocate(process, bytes, name),
            Call::Map { address, bytes, file, offset } => {
                self.map(process, address, bytes, &file, offset.unwrap_or(address))
            }
            Call::Free { address } => done(self.free(address)),
            Call::Write { address } => done(memory.store(address, &data)),
            Call::Read { address, bytes } => return Ok(read(address, bytes).ok_or(Code::InvalidValue)),
            Call::Copy { to, from, bytes } => done(read(from, bytes).and_then(|data| memory.store(to, &data))),
            Call::Fill { address, bytes } => done(self.fill(address, bytes as usize, &data)),
            Call::Transfer { stream, kind, address, bytes } => Ok(self.transfer(stream, kind, address, bytes)),
            Call::Launch(launch) => self.launch(&launch, data)?,
            Call::Output {} => return Ok(Ok(std::mem::take(&mut self.device.services.printed))),
            Call::Occupancy { kernel, threads, shared_bytes, cluster_blocks } => {
                self.occupancy(kernel, threads, shared_bytes, cluster_blocks.unwrap_or(1))
            }
            Call::Heap { bytes } => {
                let heap = &mut self.device.services.heap;
                done((!heap.is_placed).then(|| heap.bytes = bytes))
            }
            Call::Stream { stream, non_blocking } => {
                self.non_blocking_streams.remove(&stream);
                self.non_blocking_streams.extend(non_blocking.then_some(stream));
                Ok(String::new())
            }
            Call::Record { stream, event } => Ok(self.order(StreamOrder::Record { stream, event })),
            Call::Wait { stream, event } => Ok(self.order(StreamOrder::Wait { stream, event })),
            Call::Synchronize { stream } => Ok(self.order(StreamOrder::Synchronize { stream })),
            Call::Elapsed { start, end } => self.elapsed(start, end, clock)?,
            Call::Texture(texture) if texture.is_valid() => {
                memory.textures.push(texture);
                Ok(fields!(handle: memory.textures.len()))
            }
            Call::Texture(_) => Err(Code::InvalidValue),
            Call::TensorMap(description) => {
                let padded = |words| [bytemuck::bytes_of(&words), &[0; MAP_BYTES]].concat()[..MAP_BYTES].to_vec();
                return Ok(description.encode().map(padded).ok_or(Code::InvalidValue));
            }
            Call::Lacking { message } => {
                self.lack(&message);
                Ok(String::new())
            }
        };
        Ok(text.map(String::into_bytes))
    }

    fn properties(&self) -> String {
        let gpu = &self.setting.config.hardware;
        let (sm, dram, architecture) = (&gpu.sm, &gpu.dram, self.setting.target().architecture);
        let block_bytes = Some(gpu.shared.block_size.0).filter(|&bytes| bytes > 0).unwrap_or(most_shared(gpu));
        fields!(
            name: gpu.description.lines().next().unwrap_or_default(),
            major: architecture / 10,
            minor: architecture % 10,
            sms: sm.count,
            clock_khz: (gpu.clock_mhz * 1e3).round(),
            // CUDA counts two transfers in a cycle.
            memory_clock_khz: (dram.gigabytes_per_second * 1e6 * 8.0 / f64::from(2 * dram.bus_bits)).round(),
            memory_bus_bits: dram.bus_bits,
            memory_bytes: dram.size.0,
            used_bytes: self.used_bytes,
            l2_bytes: gpu.l2.size.0,
            sm_shared_bytes: most_shared(gpu),
            block_shared_bytes: block_bytes.saturating_sub(gpu.shared.reserved.0),
            reserved_shared_bytes: gpu.shared.reserved.0,
            sm_registers: sm.registers,
            sm_threads: sm.warps * LANES as u32,
            sm_blocks: sm.blocks,
            block_threads: sm.block_threads,
            tensor_cores: u8::from(architecture >= 70)
        )
    }

    fn made_up_name(&mut self) -> String {
        self.allocations += 1;
        format!("allocation {}", self.allocations - 1)
    }

    fn allocate(&mut self, process: usize, bytes: u64, name: Option<String>) -> Fields {
        let fits = self.used_bytes.saturating_add(bytes) <= self.setting.config.hardware.dram.size.0;
        let zeros = fits.then(|| memory::zeros(bytes).ok()).flatten().ok_or(Code::OutOfMemory)?;
        let (is_named, made_up) = (name.is_some(), self.made_up_name());
        let allocated = self.device.memory.allocate(name.unwrap_or(made_up), Type::B8, vec![bytes], zeros);
        let array = allocated.map_err(|_| Code::OutOfMemory)?;
        (array.role, array.is_typed) = (Role::Allocation, false);
        array.written.insert(ByteSet::default()).reset(bytes as usize);
        self.unnamed.extend((!is_named).then_some(array.address));
        self.owners.insert(array.address, (process, bytes));
        self.used_bytes += bytes;
        Ok(fields!(address: array.address))
    }

    fn map(&mut self, process: usize, address: u64, bytes: u64, file: &Path, offset: u64) -> Fields {
        let file = File::options().read(true).write(true).open(file).map_err(|_| Code::InvalidValue)?;
        let has_bytes =
            file.metadata().is_ok_and(|about| offset.checked_add(bytes).is_some_and(|end| end <= about.len()));
        let memory = &self.device.memory;
        if !has_bytes
            || space_of(address) != Space::Global
            || memory.bytes_from(address).is_some_and(|own| !own.is_empty())
        {
            return Err(Code::InvalidValue);
        }
        // SAFETY: these are plain bytes. If the program's other threads change them while a kernel runs, that is the
        // program's own race.
        let mapped = unsafe { MmapOptions::new().offset(offset).len(bytes as usize).map_mut(&file) };
        let name = self.made_up_name();
        self.device.memory.map(name, address, mapped.map_err(|_| Code::OutOfMemory)?).role = Role::Allocation;
        self.unnamed.insert(address);
        self.owners.insert(address, (process, 0));
        Ok(String::new())
    }

    fn free(&mut self, address: u64) -> Option<()> {
        self.used_bytes -= self.owners.remove(&address)?.1;
        self.unnamed.remove(&address);
        self.device.memory.free(address);
        Some(())
    }

    /// Frees what a process has left behind.
    pub(super) fn end_process(&mut self, process: usize) {
        let mut left =
            Vec::from_iter(self.owners.iter().filter(|(_, owner)| owner.0 == process).map(|(&address, _)| address));
        left.sort_unstable();
        left.into_iter().for_each(|address| _ = self.free(address));
    }

    fn fill(&mut self, address: u64, bytes: usize, pattern: &[u8]) -> Option<()> {
        self.device.memory.bytes_from(address)?.get(..bytes)?;
        let step = pattern.repeat(bytes.min(FILL_STEP_BYTES).checked_div(pattern.len())? + 1);
        let store =
            |start: usize| self.device.memory.store(address + start as u64, &step[..step.len().min(bytes - start)]);
        (0..bytes).step_by(step.len()).try_for_each(store)
    }

    fn transfer(&mut self, stream: u64, kind: TransferKind, address: u64, bytes: u64) -> String {
        let is_to_host = matches!(kind, TransferKind::ToHost | TransferKind::PageableToHost);
        if !is_to_host && space_of(address) == Space::Global {
            self.writer.host_copy(address, bytes);
        }
        self.writer.transfer(Transfer {
            kind,
            bytes,
            stream,
            is_stream_non_blocking: self.non_blocking_streams.contains(&stream),
        });
        self.latest_order = None;
        String::new()
    }

    /// A program that polls a stream or an event asks for the same order over and over.
    fn order(&mut self, order: StreamOrder) -> String {
        if self.latest_order.replace(order) != Some(order) {
            self.writer.stream_order(order);
            self.times.take_if(|_| matches!(order, StreamOrder::Record { .. }));
        }
        String::new()
    }

    fn elapsed(&mut self, start: u64, end: u64, clock: Clock) -> Result<Fields> {
        let times = match &mut self.times {
            Some(times) => times,
            unknown => {
                let trace = self.writer.so_far(self.so_far.take())?;
                unknown.insert(clock(self.so_far.insert(trace))?)
            }
        };
        let between = times.get(&start).zip(times.get(&end)).map(|(start, end)| end - start);
        Ok(between.map(|microseconds| fields!(microseconds)).ok_or(Code::InvalidHandle))
    }
}
