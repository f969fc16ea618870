//! A program's modules, and what it can learn of their kernels and variables.

use std::{
    collections::BTreeMap,
    fmt::Write,
    path::{Path, PathBuf},
};

use super::{
    fatbin,
    protocol::{Code, Fields},
    server::{Server, fields},
};
use crate::{
    Error, Result,
    base::text,
    model::occupancy::occupancy,
    source::ptx::{
        Kernels, MAX_FILE_BYTES,
        host::signature,
        launch::MAX_THREADS,
        memory::{Memory, SHARED_START, window},
        options::Options,
        symbols::Symbols,
        syntax::{Function, Module, StateSpace},
    },
    trace::{Launch, USUAL_REGISTERS},
};

const NO_PTX: &str = "the program has a file of kernels without PTX, and warpsim cannot run machine code; build it with an option that keeps the PTX, such as -arch=sm_90";

pub(super) struct Loaded<'a> {
    pub file: &'a Kernels,
    pub symbols: Symbols<'a>,
}

/// A kernel that the program has asked for.
pub(super) struct Entry<'a> {
    pub module: usize,
    pub function: &'a Function,
    /// Of its parameters, if its source tells them.
    pub names: Vec<String>,
    pub registers: u32,
    pub static_shared_bytes: u32,
    /// The file that it was compiled from, and that file's text.
    pub source: Option<(PathBuf, String)>,
}

impl<'a> Server<'a> {
    fn link<'i>(&self, images: impl Iterator<Item = &'i [u8]>, ptxas: Option<PathBuf>) -> Result<Kernels> {
        let target = self.setting.target();
        let all = images.filter_map(|image| fatbin::best_ptx(image, target.architecture));
        // NVIDIA's own device runtime is among them, and `services` stands in for that.
        let mut all = all.filter(|ptx| !ptx.text.contains("__cuda_syscall_cnp"));
        let first = all.next().ok_or_else(|| Error::input(NO_PTX))?;
        let parse = |ptx: &str| Module::parse(self.setting.program.name(), true, ptx);
        let (mut module, linked) = (parse(&first.text)?, Vec::from_iter(all.map(|ptx| ptx.text)));
        for (number, ptx) in (1..).zip(&linked) {
            module.link(parse(ptx)?, number);
        }
        let options = Options::among(&["-Xptxas".into(), first.options])?;
        Ok(Kernels { linked, ptxas, ..Kernels::new(None, first.text, module, (target, options), self.notes.clone()) })
    }

    pub(super) fn load(
        &mut self,
        mut data: &[u8],
        sizes: &[usize],
        managed: &BTreeMap<String, u64>,
        ptxas: Option<PathBuf>,
    ) -> Fields {
        let loaded = self.link(sizes.iter().map_while(|&size| data.split_off(..size)), ptxas).and_then(|file| {
            let file = &*self.files.alloc(file);
            Ok(Loaded { file, symbols: Symbols::new(&file.module, &mut self.device.memory, managed)? })
        });
        let loaded = loaded.inspect_err(|error| self.lack(&error.to_string())).map_err(|_| Code::NoKernelImage)?;
        self.modules.push(loaded);
        Ok(fields!(module: self.modules.len() - 1))
    }

    pub(super) fn find_variable(&self, module: usize, name: &str) -> Fields {
        let symbols = &self.modules.get(module).ok_or(Code::InvalidHandle)?.symbols;
        let variable = symbols.variable(name).filter(|own| own.space != StateSpace::Shared).ok_or(Code::NotFound)?;
        let symbol = symbols.of(variable).ok_or(Code::NotFound)?;
        Ok(fields!(address: symbol.address + window(symbol.space), bytes: variable.bytes))
    }

    pub(super) fn find_kernel(&mut self, module: usize, name: &str) -> Result<Fields> {
        let Some(Loaded { file, symbols }) = self.modules.get_mut(module) else { return Ok(Err(Code::InvalidHandle)) };
        let Some(function) = file.module.kernels().find(|kernel| kernel.name == name) else {
            return Ok(Err(Code::NotFound));
        };
        let reach = symbols.reach(function);
        let (static_end, dynamic_start) = symbols.place_shared(&reach, 0, &mut Memory::default());
        let static_shared_bytes = (dynamic_start.unwrap_or(static_end) - SHARED_START) as u32;
        let (registers, spilled_bytes) = match &*file.assemble(name)? {
            Ok(assembled) => (assembled.registers, assembled.spilled_bytes),
            Err(_) => (USUAL_REGISTERS, 0),
        };
        let bytes_in =
            |space| reach.variables.iter().filter(|own| own.space == space).map(|own| own.bytes).sum::<u64>();
        let threads = file.target.most_threads(registers).min(function.most_threads.unwrap_or(MAX_THREADS));
        let mut text = fields!(
            kernel: self.kernels.len(),
            registers,
            static_shared_bytes,
            local_bytes: bytes_in(StateSpace::Local) + u64::from(spilled_bytes),
            constant_bytes: bytes_in(StateSpace::Constant),
            most_threads: threads.min(MAX_THREADS),
            architecture: file.module.architecture().unwrap_or(file.target.architecture)
        );
        for (field, sides) in [("cluster", function.cluster), ("required_block", function.required_block)] {
            sides.into_iter().for_each(|[x, y, z]| _ = writeln!(text, "{field} {x} {y} {z}"));
        }
        for (offset, parameter) in function.parameter_offsets().0.into_iter().zip(&function.parameters) {
            _ = writeln!(text, "parameter {offset} {}", parameter.bytes);
        }
        let first = function.instructions().find(|own| own.position.source.is_some());
        let path = first.map(|own| Path::new(file.module.source(own.position).0)).filter(|path| path.is_file());
        let source = path.and_then(|path| Some((path.to_owned(), text::read(path, "source", MAX_FILE_BYTES).ok()?)));
        let declared = signature::parameters(function, source.as_ref().map(|(_, text)| &**text));
        let names = declared.into_iter().map(|own| own.name).collect();
        self.kernels.push(Entry { module, function, names, registers, static_shared_bytes, source });
        Ok(Ok(text))
    }

    pub(super) fn occupancy(&self, kernel: usize, threads: u32, shared_bytes: u32, cluster_blocks: u32) -> Fields {
        let (entry, gpu) = (self.kernels.get(kernel).ok_or(Code::InvalidHandle)?, &self.setting.config.hardware);
        let mut launch = Launch::new("", [1; 3], [Some(threads).filter(|&n| n > 0).ok_or(Code::InvalidValue)?, 1, 1]);
        launch.registers = Some(entry.registers);
        launch.shared_bytes = Some(entry.static_shared_bytes.saturating_add(shared_bytes));
        let blocks = occupancy(gpu, &launch).map_or(0, |own| own.blocks_per_sm);
        let size = u64::from(cluster_blocks.max(1));
        let clusters: u64 = gpu.gpc_sizes_for_clusters(size).map(|sms| u64::from(sms) * blocks / size).sum();
        Ok(fields!(blocks, clusters))
    }
}
