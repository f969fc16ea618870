//! Finds NVIDIA's files, and builds the library from its embedded source on first use.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Error, Result,
    base::text::excerpt,
    cuda::{self, INSTALL},
};

const SOURCES: &[(&str, &str)] = cuda::embedded!("library":
    "library.cpp",
    "patches.cu",
    "drain.h",
    "launches.h",
    "link.h",
    "modules.h",
    "nvtx.h",
    "ring.h",
    "streams.h"
);
const MORE_WHEELS: &str = "'nvidia-cuda-sanitizer-api==13.0.*' 'nvidia-nvtx==13.0.*' nvidia-cuda-nvdisasm";
/// Where a toolkit, a wheel, conda or Debian keeps the Sanitizer, from the folder of a program.
const SANITIZER_FOLDERS: [&str; 6] = [
    "../compute-sanitizer",
    "../compute-sanitizer/include",
    "../lib",
    "../include",
    "../lib/nvidia-cuda-toolkit/compute-sanitizer",
    "../lib/x86_64-linux-gnu",
];

pub(super) struct Tools {
    pub library: PathBuf,
    pub patches: PathBuf,
    pub nvdisasm: PathBuf,
}

fn check_gpu() -> Result<()> {
    let Some(lister) = cuda::find("nvidia-smi") else {
        return Err(Error::input(
            "capturing needs NVIDIA's driver, and its nvidia-smi is not on the PATH. Install it from \
             https://www.nvidia.com/drivers, or give the container `--gpus all`. Without a GPU, use `warpsim exec`",
        ));
    };
    match cuda::output(Command::new(lister).arg("-L")) {
        Ok((list, _)) if list.contains("GPU ") => Ok(()),
        Ok((said, _)) | Err(said) => Err(Error::input(format!(
            "capturing needs an NVIDIA GPU, and the driver finds none ({}). Without one, use `warpsim exec`",
            excerpt(said.trim(), 200)
        ))),
    }
}

fn missing(what: &str) -> Error {
    Error::input(format!(
        "capturing needs {what}. Set CUDA_HOME to a toolkit that has it, or install it:\n    {INSTALL} {MORE_WHEELS}"
    ))
}

/// The folder that has a file of the Sanitizer's.
fn find_beside(nvcc: &Path, file: &str) -> Option<PathBuf> {
    let programs = nvcc.parent().map(Path::to_owned).into_iter().chain(cuda::wheel_folders());
    programs
        .flat_map(|programs| SANITIZER_FOLDERS.map(|folder| programs.join(folder)))
        .find(|folder| folder.join(file).is_file())
}

fn compile(nvcc: &Path, headers: &Path, libraries: &Path, folder: &Path) -> Result<()> {
    let run = |command: &mut Command| {
        cuda::output(command.current_dir(folder).arg("-I").arg(headers)).map_err(|why| {
            let nvcc = nvcc.display();
            let why = &why[..why.floor_char_boundary(2000)];
            Error::input(format!(
                "{nvcc} could not build the capture library, which takes CUDA 12.5 or later and g++:\n{}",
                why.trim_end()
            ))
        })
    };
    SOURCES.iter().try_for_each(|(name, text)| cuda::put(folder.join(name), text).map(drop))?;
    let (codes, _) = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let targets =
        codes.split_whitespace().map(|code| format!("-gencode=arch={},code={code}", code.replace("sm_", "compute_")));
    run(Command::new(nvcc)
        .args(["--fatbin", "--compile-as-tools-patch", "--threads=0", "patches.cu", "-o", "patches.fatbin"])
        .args(targets))?;
    let has_bulk_stores = fs::read_to_string(headers.join("sanitizer_patching.h"))
        .is_ok_and(|text| text.contains("REDUCTION_SHARED_TO_GLOBAL"));
    let mut command = Command::new(nvcc);
    command.args([
        "-O2",
        "-std=c++17",
        "-shared",
        "-cudart=none",
        "-cudadevrt=none",
        "-Xcompiler=-fPIC,-fvisibility=hidden,-pthread",
    ]);
    command.args(has_bulk_stores.then_some("-DHAS_BULK_STORES")).args([
        "library.cpp",
        "-o",
        "library.so",
        "-lsanitizer-public",
        "-ldl",
    ]);
    run(command.arg("-L").arg(libraries).arg(format!("-Xlinker=-rpath={}", libraries.display()))).map(drop)
}

pub(super) fn prepare(announce_build: impl FnOnce()) -> Result<Tools> {
    check_gpu()?;
    let nvcc = cuda::find("nvcc").and_then(|link| link.canonicalize().ok()).ok_or_else(|| missing("nvcc"))?;
    let nvdisasm = cuda::find("nvdisasm").ok_or_else(|| missing("nvdisasm"))?;
    let [libraries, headers] = ["libsanitizer-public.so", "sanitizer_patching.h"]
        .map(|file| find_beside(&nvcc, file).ok_or_else(|| missing(&format!("the Compute Sanitizer's {file}"))));
    let (libraries, headers) = (libraries?, headers?);
    let inputs = (SOURCES, cuda::stamp(&nvcc), cuda::stamp(&libraries.join("libsanitizer-public.so")));
    let folder = cuda::built_once("capture", inputs, |folder| {
        [&headers, &libraries].iter().try_for_each(|path| cuda::check_is_text(&path.to_string_lossy()))?;
        announce_build();
        compile(&nvcc, &headers, &libraries, folder)
    })?;
    Ok(Tools { library: folder.join("library.so"), patches: folder.join("patches.fatbin"), nvdisasm })
}
