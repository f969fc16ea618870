//! A program's launches: CUDA's checks, the names of its arrays, and what the program hears of a failure.

use std::fmt::Write;

use super::{
    Setting,
    modules::Loaded,
    protocol::{Code, Fields, LaunchCall},
    repeats::Key,
    server::{Server, fields},
};
use crate::{
    Result,
    model::occupancy::{check_cluster_fits, occupancy},
    source::ptx::{
        launch::{Blocks, Configuration, Launcher, MAX_THREADS, Parameter, unpack},
        machine::Fatal,
        memory::{self, Role},
        services::Trap,
    },
    stats::{BlockNeed, Failure},
    trace::Launch,
};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK_DEPTH: u32 = 64;

impl Server<'_> {
    /// The launch as a trace has it, unless CUDA would refuse it.
    fn accept(&self, call: &LaunchCall, configuration: &Configuration) -> Result<std::result::Result<Launch, Code>> {
        let (entry, gpu) = (&self.kernels[call.kernel], &self.setting.config.hardware);
        let (kernel, threads) = (entry.function, Launch::new("", call.grid, call.block).threads());
        let is_grid = call.grid.into_iter().zip(MAX_GRID).all(|(side, most)| (1..=most).contains(&side));
        let cluster = call.cluster.or(kernel.cluster).unwrap_or([1; 3]);
        if !is_grid
            || !(1..=MAX_THREADS.min(gpu.sm.block_threads.into())).contains(&threads)
            || call.block[2] > MAX_BLOCK_DEPTH
        {
            return Ok(Err(Code::InvalidConfiguration));
        } else if kernel.required_block.is_some_and(|own| own != call.block)
            || kernel.most_threads.is_some_and(|most| threads > most)
        {
            return Ok(Err(Code::InvalidValue));
        } else if kernel.cluster.is_some_and(|own| own != cluster)
            || (Launch { cluster, ..Launch::new("", call.grid, call.block) }).check().is_err()
        {
            return Ok(Err(Code::InvalidClusterSize));
        }
        let mut launch = self.modules[entry.module].file.describe(kernel, configuration)?;
        launch.shared_bytes = Some(entry.static_shared_bytes.saturating_add(call.shared_bytes));
        (launch.stream, launch.is_dependent) = (Some(call.stream), call.dependent);
        launch.is_stream_non_blocking = self.non_blocking_streams.contains(&call.stream);
        Ok(match occupancy(gpu, &launch).map(|own| own.blocks_per_sm) {
            Err(Failure::BlockTooLarge { need: BlockNeed::Registers(_) | BlockNeed::ThreadRegisters(_), .. }) => {
                Err(Code::OutOfResources)
            }
            Err(_) => Err(Code::InvalidValue),
            Ok(each) if check_cluster_fits(gpu, &launch, each).is_err() => Err(Code::InvalidClusterSize),
            Ok(each) if call.cooperative && launch.blocks() > each * u64::from(gpu.sm.count) => {
                Err(Code::CooperativeLaunchTooLarge)
            }
            Ok(_) => Ok(launch),
        })
    }

    /// An allocation is called after the first parameter that points into it.
    fn name_arrays(&mut self, parameters: &[Parameter]) {
        let memory = &mut self.device.memory;
        memory
            .arrays
            .iter_mut()
            .filter(|array| array.role == Role::Argument)
            .for_each(|array| array.role = Role::Allocation);
        for (name, value) in parameters {
            for (word, pointer) in value.chunks_exact(8).map(memory::read).enumerate() {
                let position = memory
                    .array_near(pointer)
                    .filter(|_| memory.bytes_from(pointer).is_some_and(|own| !own.is_empty()));
                let Some(array) =
                    position.map(|own| &mut memory.arrays[own]).filter(|own| own.role == Role::Allocation)
                else {
                    continue;
                };
                let name = if word == 0 { name.clone() } else { format!("{name}+{}", 8 * word) };
                if self.unnamed.contains(&array.address) && array.name != name {
                    (array.name, array.is_announced) = (name, false);
                }
                array.role = Role::Argument;
            }
        }
    }

    pub(super) fn launch(&mut self, call: &LaunchCall, buffer: Vec<u8>) -> Result<Fields> {
        let Some(entry) = self.kernels.get(call.kernel) else { return Ok(Err(Code::InvalidHandle)) };
        let kernel = entry.function;
        if (buffer.len() as u64) < kernel.parameter_offsets().1 {
            return Ok(Err(Code::InvalidValue));
        }
        let parameters = unpack(kernel, &buffer, &entry.names);
        let configuration = Configuration {
            grid: Some(call.grid),
            block: Some(call.block),
            cluster: call.cluster,
            registers: None,
            dynamic_shared_bytes: Some(call.shared_bytes),
            is_cooperative: call.cooperative,
        };
        let launch = match self.accept(call, &configuration)? {
            Ok(launch) => launch,
            Err(code) => return Ok(Err(code)),
        };
        self.name_arrays(&parameters);
        self.latest_order = None;
        let versions = Vec::from_iter(self.device.memory.arrays.iter().map(|own| own.version));
        let failure = self.run((call.kernel, configuration, buffer), launch, &parameters)?;
        let mut text = fields!(output: self.device.services.printed.len());
        for (array, _) in
            self.device.memory.arrays.iter().zip(versions).filter(|(array, before)| array.version != *before)
        {
            _ = writeln!(text, "written {}", array.address);
        }
        failure.into_iter().for_each(|code| text += &fields!(failure: code as u32));
        Ok(Ok(text))
    }

    /// Returns the code of its failure.
    fn run(&mut self, key: Key, launch: Launch, parameters: &[Parameter]) -> Result<Option<Code>> {
        let (entry, device, setting) = (&self.kernels[key.0], &mut self.device, self.setting);
        let copies = match self.repeats.repeat(&key, &mut device.memory) {
            Ok(earlier) => {
                device.usage.push(device.usage[earlier.index].clone());
                return self.writer.repeat(&mut earlier.stored, &launch).map(|()| None);
            }
            Err(copies) => copies,
        };
        let (Loaded { file, symbols }, index) = (&mut self.modules[entry.module], self.writer.launches());
        let Setting { max_instructions, threads, progress, .. } = *setting;
        let mut launcher = Launcher {
            file,
            symbols,
            device,
            writer: &mut self.writer,
            max_instructions,
            threads,
            check: None,
            progress,
        };
        match launcher.launch(entry.function, (launch.clone(), &key.1), parameters, Blocks::All) {
            Ok(Some(launched)) => {
                let fatal = launched.fatal;
                self.repeats.remember(key, launched, index, copies, &self.device.memory);
                Ok(fatal.map(|fatal| {
                    if fatal == Fatal::IllegalAddress { Code::IllegalAddress } else { Code::MisalignedAddress }
                }))
            }
            Err(error) if error.is_bad_input() => self.fail(launch, &error.to_string()).map(Some),
            ended => ended.map(|_| None),
        }
    }

    /// Returns the code that the program gets.
    fn fail(&mut self, launch: Launch, cause: &str) -> Result<Code> {
        self.writer.failed_kernel(launch, cause)?;
        self.device.usage.push(Vec::new());
        let services = &mut self.device.services;
        services.children = Default::default();
        Ok(match services.trap.take() {
            Some(Trap::Assertion) => {
                (self.setting.tell)(String::from_utf8_lossy(&std::mem::take(&mut services.assertions)).trim_end());
                Code::Assertion
            }
            Some(Trap::Plain) => Code::LaunchFailure,
            None => {
                self.lack(cause);
                Code::LaunchFailure
            }
        })
    }
}
