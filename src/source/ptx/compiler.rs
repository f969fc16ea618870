//! Runs NVIDIA's compiler: nvcc for PTX, and ptxas for a kernel's registers.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use crate::{Config, Error, Result, text::excerpt};

const INSTALL: &str = "pip install 'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cuda-crt==13.0.*' \
                       'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*'";
const WHEEL_FOLDERS: [&str; 3] = ["nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "triton/backends/nvidia/bin"];
/// They had no mask of lanes, and ptxas refuses them from Volta on.
const OLD_INTRINSICS: [&str; 7] = ["__all", "__any", "__ballot", "__shfl", "__shfl_up", "__shfl_down", "__shfl_xor"];
const MOST_MESSAGE_CHARACTERS: usize = 3000;
const MOST_REGISTERS: u32 = 255;

/// What a compiler needs to know of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    /// The compute capability, times ten.
    pub architecture: u32,
    most_registers: u32,
    sm_registers: u32,
}

pub(super) struct Compiled {
    pub ptx: String,
    pub notes: Vec<String>,
}

pub(super) struct Resources {
    pub registers: u32,
    pub spilled_bytes: u32,
}

impl Target {
    pub(crate) fn of(config: &Config) -> Self {
        let gpu = &config.hardware;
        Self {
            architecture: (10.0 * gpu.compute_capability).round() as u32,
            most_registers: gpu.sm.thread_registers,
            sm_registers: gpu.sm.registers,
        }
    }

    /// The most for each thread with which a block fits. Early GPUs give them out to pairs of warps.
    pub(super) fn registers_for(self, threads: u64) -> u32 {
        (self.sm_registers / (threads as u32).next_multiple_of(2 * crate::trace::LANES as u32)).min(self.most_registers)
    }
}

/// The Python that hosts the command need not be the one on the `PATH`.
static HOST_PACKAGES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders in which that Python has its packages.
pub fn look_for_wheels_in(folders: Vec<PathBuf>) {
    *HOST_PACKAGES.lock().unwrap_or_else(PoisonError::into_inner) = folders;
}

fn wheel_folders() -> impl Iterator<Item = PathBuf> {
    let ask = |python| output(Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"])).ok();
    let packages = ["python3", "python"]
        .into_iter()
        .filter_map(ask)
        .flat_map(|(paths, _)| paths.lines().map(PathBuf::from).collect::<Vec<_>>());
    let hosts = HOST_PACKAGES.lock().unwrap_or_else(PoisonError::into_inner).clone();
    hosts.into_iter().chain(packages).flat_map(|packages| WHEEL_FOLDERS.map(|folder| packages.join(folder)))
}

fn find(program: &str) -> Option<PathBuf> {
    let (path, home) =
        (env::var_os("PATH").unwrap_or_default(), env::var_os("CUDA_HOME").or_else(|| env::var_os("CUDA_PATH")));
    let toolkit = PathBuf::from(home.unwrap_or("/usr/local/cuda".into())).join("bin");
    let folders =
        env::split_paths(&path).chain([toolkit]).chain(wheel_folders()).filter(|folder| !folder.as_os_str().is_empty());
    folders.map(|folder| folder.join(format!("{program}{}", env::consts::EXE_SUFFIX))).find(|file| file.is_file())
}

/// What it printed to standard output and to standard error, or why it failed.
fn output(command: &mut Command) -> std::result::Result<(String, String), String> {
    let ended = command.stdin(Stdio::null()).output().map_err(|cause| cause.to_string())?;
    let [out, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if ended.status.success() { Ok((out, errors)) } else { Err(errors + &out) }
}

fn workspace() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::writing(&env::temp_dir(), cause))
}

fn put(path: PathBuf, content: &str) -> Result<PathBuf> {
    fs::write(&path, content).map_err(|cause| Error::writing(&path, cause)).map(|()| path)
}

/// nvcc hands its arguments on through a shell.
fn check_is_text(argument: &str) -> Result<()> {
    match argument.chars().find(|&c| "$`\"".contains(c) || c.is_control() || c == '\\' && cfg!(unix)) {
        Some(c) => Err(Error::input(format!(
            "nvcc would give the {c:?} in `{argument}` to a shell; do without it, or compile to PTX yourself"
        ))),
        None => Ok(()),
    }
}

/// The newest architecture that the GPU runs, or the oldest that there is.
fn choose_architecture(nvcc: &Path, target: Target) -> Result<u32> {
    let broken = |why: &str| {
        Error::input(format!(
            "{} lists no architectures, so it is broken or older than CUDA 11: {}",
            nvcc.display(),
            excerpt(why, 200)
        ))
    };
    let (list, _) = output(Command::new(nvcc).arg("--list-gpu-arch")).map_err(|why| broken(&why))?;
    let known = || list.split_whitespace().filter_map(|name| name.strip_prefix("compute_")?.parse::<u32>().ok());
    known().filter(|&own| own <= target.architecture).max().or(known().min()).ok_or_else(|| broken(&list))
}

pub(super) fn compile(path: &Path, source: &str, flags: &[String], target: Target) -> Result<Compiled> {
    let missing = || {
        Error::input(format!(
            "{}: CUDA source needs nvcc, which needs no GPU. Give PTX instead, or install it:\n    {INSTALL}",
            path.display()
        ))
    };
    let (nvcc, file) =
        (find("nvcc").ok_or_else(missing)?, std::path::absolute(path).map_err(|cause| Error::reading(path, cause))?);
    flags.iter().map(String::as_str).chain([&*file.to_string_lossy()]).try_for_each(check_is_text)?;
    let (architecture, folder, mut notes) = (choose_architecture(&nvcc, target)?, workspace()?, Vec::new());
    let (mut command, ptx) = (Command::new(&nvcc), folder.path().join("kernel.ptx"));
    // Hopper's warp-group instructions need the `a`.
    command
        .args(["-x", "cu", "-ptx", "-lineinfo"])
        .arg(format!("-arch=sm_{architecture}{}", if architecture == 90 { "a" } else { "" }));
    let is_used =
        |name: &&str| source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == *name);
    let old: Vec<_> = OLD_INTRINSICS.into_iter().filter(is_used).collect();
    if !old.is_empty() {
        let macros: String =
            old.iter().map(|name| format!("#define {name}(...) {name}_sync(__activemask(), __VA_ARGS__)\n")).collect();
        command.arg("-include").arg(put(folder.path().join("old_intrinsics.h"), &macros)?);
        notes.push(format!("The old {} became today's _sync form, over the active lanes.", old.join(" and ")));
    }
    output(command.args(flags).arg(&file).arg("-o").arg(&ptx)).map_err(|why| {
        let shown = &why[..why.floor_char_boundary(MOST_MESSAGE_CHARACTERS)];
        Error::input(format!(
            "{}: nvcc could not compile it:\n{}",
            path.display(),
            shown.trim_end().replace('\t', "    ")
        ))
    })?;
    Ok(Compiled { ptx: crate::text::read(&ptx, "PTX", super::MAX_FILE_BYTES)?, notes })
}

/// `architecture` is the PTX's own, as in `sm_90a`. Fails with the reason, since a default will do.
pub(super) fn resources(
    ptx: &str,
    kernel: &str,
    architecture: &str,
    target: Target,
) -> Result<std::result::Result<Resources, String>> {
    let Some(ptxas) = find("ptxas") else { return Ok(Err("there is no ptxas to count them".into())) };
    let folder = workspace()?;
    let file = put(folder.path().join("kernel.ptx"), ptx.trim_end_matches('\0'))?;
    let assemble = |architecture: &str| {
        let mut command = Command::new(&ptxas);
        command.args(["-v", &format!("-arch={architecture}"), &format!("--entry={kernel}")]);
        command
            .args((target.most_registers < MOST_REGISTERS).then(|| format!("-maxrregcount={}", target.most_registers)));
        output(command.arg(&file).arg("-o").arg(folder.path().join("kernel.cubin")))
    };
    // Old PTX is assembled for the GPU that it is to run on, as a driver would.
    let (newer, oldest) = (format!("sm_{}", target.architecture), "sm_75");
    let log = assemble(architecture).or_else(|why| assemble(&newer).or_else(|_| assemble(oldest)).map_err(|_| why));
    Ok(log
        .map_err(|why| {
            format!(
                "ptxas said `{}`",
                excerpt(why.lines().next().unwrap_or_default().rsplit(": ").next().unwrap_or_default(), 100)
            )
        })
        .and_then(|(out, errors)| {
            let log = errors + &out;
            let number_before = |unit: &str| log.split_once(unit)?.0.rsplit(' ').next()?.parse().ok();
            let registers = number_before(" registers").ok_or("ptxas did not count them")?;
            Ok(Resources { registers, spilled_bytes: number_before(" bytes spill stores").unwrap_or(0) })
        }))
}
