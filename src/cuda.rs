//! Finds and runs the programs of NVIDIA's toolkit.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use crate::{Error, Result};

pub(crate) const INSTALL: &str = "pip install 'nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cuda-crt==13.0.*' \
                       'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*'";
const WHEEL_FOLDERS: [&str; 3] = ["nvidia/cu13/bin", "nvidia/cuda_nvcc/bin", "triton/backends/nvidia/bin"];

/// The Python that has loaded warpsim need not be the one on the `PATH`.
static HOST_PACKAGES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the folders in which that Python has its packages.
pub fn look_for_wheels_in(folders: Vec<PathBuf>) {
    *HOST_PACKAGES.lock().unwrap_or_else(PoisonError::into_inner) = folders;
}

pub(crate) fn wheel_folders() -> impl Iterator<Item = PathBuf> {
    let ask = |python| output(Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"])).ok();
    let packages = ["python3", "python"]
        .into_iter()
        .filter_map(ask)
        .flat_map(|(paths, _)| paths.lines().map(PathBuf::from).collect::<Vec<_>>());
    let hosts = HOST_PACKAGES.lock().unwrap_or_else(PoisonError::into_inner).clone();
    hosts.into_iter().chain(packages).flat_map(|packages| WHEEL_FOLDERS.map(|folder| packages.join(folder)))
}

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    find_all(program).next()
}

/// In the order in which they are to be tried.
pub(crate) fn find_all(program: &str) -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let home = env::var_os("CUDA_HOME").or_else(|| env::var_os("CUDA_PATH"));
    let toolkit = PathBuf::from(home.unwrap_or("/usr/local/cuda".into())).join("bin");
    let listed = Vec::from_iter(env::split_paths(&path));
    let name = format!("{program}{}", env::consts::EXE_SUFFIX);
    let folders = listed.into_iter().chain([toolkit]).chain(wheel_folders());
    let files = folders.filter(|folder| !folder.as_os_str().is_empty()).map(move |folder| folder.join(&name));
    let mut seen = HashSet::new();
    files.filter(move |file| file.is_file() && seen.insert(file.clone()))
}

/// What it printed to standard output and to standard error, or why it failed.
pub(crate) fn output(command: &mut Command) -> std::result::Result<(String, String), String> {
    let ended = command.stdin(Stdio::null()).output().map_err(|cause| cause.to_string())?;
    let [out, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if ended.status.success() { Ok((out, errors)) } else { Err(errors + &out) }
}

pub(crate) fn workspace() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::writing(&env::temp_dir(), cause))
}

/// The folder in the user's cache that `build` fills, once for each value of `inputs`.
pub(crate) fn built_once(
    name: &str,
    inputs: impl std::fmt::Debug,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let caches = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let caches = caches
        .ok_or_else(|| Error::input(format!("there is no home folder for the {name} library; set XDG_CACHE_HOME")))?
        .join("warpsim");
    let folder = caches.join(format!("{name}-{:08x}", crc32fast::hash(format!("{inputs:?}").as_bytes())));
    if !folder.is_dir() {
        let staging = fs::create_dir_all(&caches)
            .and_then(|()| tempfile::tempdir_in(&caches))
            .map_err(|cause| Error::writing(&caches, cause))?;
        build(staging.path())?;
        // Another run may have been quicker.
        fs::rename(staging.path(), &folder)
            .or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(Error::writing(&folder, cause)) })?;
    }
    Ok(folder)
}

/// Changes when a tool is installed anew.
pub(crate) fn stamp(path: &Path) -> impl std::fmt::Debug + use<> {
    (path.to_owned(), path.metadata().and_then(|about| about.modified()).ok())
}

/// Each file's name and text, from a folder beside the calling one.
macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => { &[$(($name, include_str!(concat!($folder, "/", $name)))),*] };
}
pub(crate) use embedded;

pub(crate) fn put(path: PathBuf, content: &str) -> Result<PathBuf> {
    fs::write(&path, content).map_err(|cause| Error::writing(&path, cause)).map(|()| path)
}

/// nvcc hands its arguments on through a shell.
pub(crate) fn check_is_text(argument: &str) -> Result<()> {
    match argument.chars().find(|&c| "$`\"".contains(c) || c.is_control() || c == '\\' && cfg!(unix)) {
        Some(c) => Err(Error::input(format!(
            "nvcc would give the {c:?} in `{argument}` to a shell; do without it, or compile to PTX yourself"
        ))),
        None => Ok(()),
    }
}
