//! Builds the library that stands in for CUDA's runtime and driver, and a program from its source files.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Error, Result,
    base::text,
    cuda::{self, INSTALL},
    source::ptx::{
        MAX_FILE_BYTES, Target, compiler, ends_in,
        options::{Options, RELOCATABLE},
    },
};

const SOURCES: &[(&str, &str)] = cuda::embedded!("library": "allocations.h", "arrays.h", "calls.h", "copies.h", "device.h", "driver.h", "driver_contexts.h", "driver_memory.h", "driver_modules.h", "driver_streams.h", "entry_points.h", "errors.h", "graph_launches.h", "graph_nodes.h", "graphs.h", "host_pages.h", "lacking.cpp", "lacking.h", "launches.h", "library.cpp", "link.h", "managed.h", "memory.h", "modules.h", "pools.h", "properties.h", "streams.h", "textures.h", "transfers.h", "virtual_memory.h", "work.h");
/// Every call that these declare is in the library, if only to say that it is lacking.
const HEADERS: [&str; 3] = ["cuda_runtime_api.h", "cuda.h", "cuda_profiler_api.h"];
const OTHER_NAMES: [&str; 3] = ["libcudart.so", "libcuda.so", "libcuda.so.1"];

pub(super) struct Library {
    pub folder: PathBuf,
    pub file: PathBuf,
    nvcc: PathBuf,
}

/// The names of the functions that a header declares.
fn calls(header: &str) -> impl Iterator<Item = &str> {
    let name = |rest: &'_ str| rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
    let declarations = ["CUDARTAPI ", "CUDAAPI "].into_iter().flat_map(|word| header.split(word).skip(1));
    let split = declarations.map(str::trim_start).map(move |rest| rest.split_at(name(rest)));
    split.filter(|(name, rest)| name.starts_with("cu") && rest.trim_start().starts_with('(')).map(|(name, _)| name)
}

fn compile(nvcc: &Path, folder: &Path) -> Result<()> {
    let run = |command: &mut Command| {
        let complain = |why: String| {
            let why = why[..why.floor_char_boundary(2000)].trim_end();
            Error::input(format!(
                "{} could not build the runtime library, which takes CUDA 12 or later and g++:\n{why}",
                nvcc.display()
            ))
        };
        cuda::output(command.current_dir(folder)).map(|(out, _)| out).map_err(complain)
    };
    SOURCES.iter().try_for_each(|(name, text)| cuda::put(folder.join(name), text).map(drop))?;
    let includes = HEADERS.map(|header| format!("#if __has_include(<{header}>)\n#include <{header}>\n#endif\n"));
    cuda::put(folder.join("headers.cpp"), &includes.concat())?;
    let paths = run(Command::new(nvcc).args(["-M", "headers.cpp"]))?;
    let is_header = |path: &&str| HEADERS.contains(&text::file_name(path));
    let paths = paths.lines().map(|line| line.trim_end_matches('\\').trim()).filter(is_header);
    let headers = paths
        .map(|path| text::read(path.replace("\\ ", " ").as_ref(), "header", MAX_FILE_BYTES))
        .collect::<Result<String>>()?;
    let names = BTreeSet::from_iter(calls(&headers));
    cuda::put(folder.join("names.inc"), &String::from_iter(names.iter().map(|name| format!("LACKING({name})\n"))))?;
    let version =
        headers.split("#define CUDART_VERSION").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    let name = format!("libcudart.so.{}", version.unwrap_or(13_000u32) / 1000);
    cuda::put(folder.join("versions"), &format!("{name} {{ global: cu*; __cuda*; local: *; }};\n"))?;
    run(Command::new(nvcc)
        .args(["-O1", "-std=c++17", "-shared", "-cudart=none", "-cudadevrt=none", "-Xcompiler=-fPIC,-pthread"])
        .arg(format!("-Xlinker=-soname={name},--version-script=versions"))
        .args(["library.cpp", "lacking.cpp", "-o", &name, "-ldl"]))?;
    OTHER_NAMES
        .iter()
        .try_for_each(|other| symlink(&name, folder.join(other)))
        .map_err(|cause| Error::writing(folder, cause))
}

impl Library {
    pub(super) fn prepare(tell: &dyn Fn(&str)) -> Result<Self> {
        let missing = || {
            Error::input(format!("running a CUDA program needs nvcc, which needs no GPU. Install it:\n    {INSTALL}"))
        };
        let nvcc = cuda::find("nvcc").ok_or_else(missing)?;
        let folder = cuda::built_once("runtime", (SOURCES, cuda::stamp(&nvcc)), |folder| {
            tell("Building the runtime library, once");
            compile(&nvcc, folder)
        })?;
        Ok(Self { file: folder.join(OTHER_NAMES[0]), folder, nvcc })
    }

    /// Returns the program, in `folder`, and notes on its kernels. Those stay PTX, and ptxas runs only for the ones that
    /// are launched.
    pub(super) fn link(
        &self,
        files: &[PathBuf],
        flags: &[String],
        target: Target,
        folder: &Path,
    ) -> Result<(PathBuf, Vec<String>)> {
        flags.iter().try_for_each(|flag| cuda::check_is_text(flag))?;
        let mut source = String::new();
        for file in files {
            fs::metadata(file).map_err(|cause| Error::reading(file, cause))?;
            if ends_in(file, &["cu"]) {
                source += &text::read(file, "program", MAX_FILE_BYTES)?;
            }
        }
        let (mut command, architecture, notes) = compiler::prepare(&self.nvcc, &source, target, folder)?;
        let program = folder.join("program").join(files[0].file_stem().unwrap_or_default());
        fs::create_dir(folder.join("program")).map_err(|cause| Error::writing(folder, cause))?;
        // A lone file is CUDA whatever its ending, as it is when one of its kernels is run.
        command.args((files.len() == 1).then_some("-x=cu"));
        command.arg(format!("-gencode=arch=compute_{architecture},code=compute_{architecture}"));
        command.args(["-O2", "-cudart=shared"]).args(flags);
        command.args(files.iter().map(|file| compiler::absolute(file)).collect::<Result<Vec<_>>>()?);
        // NVIDIA's wheels keep the device's runtime in a folder where nvcc does not look.
        let libraries = self.nvcc.parent().map(|programs| programs.join("../lib"));
        for folder in [&self.folder].into_iter().chain(&libraries) {
            command.arg("-L").arg(compiler::absolute(folder)?);
        }
        // The device's linker wants machine code.
        let linking = ["-rdc=true", &format!("-gencode=arch=compute_{architecture},code=sm_{architecture}")];
        let is_linked = Options::among(flags)?.words.iter().any(|word| word == RELOCATABLE);
        command.args(is_linked.then_some(linking[1]));
        compiler::run(command.arg("-o").arg(compiler::absolute(&program)?), &linking, &files[0])?;
        Ok((program, notes))
    }
}
