//! Runs nvcc, which makes PTX of CUDA source.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::target::Target;
use crate::{
    Error, Result,
    base::text::excerpt,
    cuda::{INSTALL, check_is_text, find, output, put, workspace},
};

/// They had no mask of lanes, and ptxas refuses them from Volta on.
const OLD_INTRINSICS: [&str; 7] = ["__all", "__any", "__ballot", "__shfl", "__shfl_up", "__shfl_down", "__shfl_xor"];
const MOST_MESSAGE_CHARACTERS: usize = 3000;

#[derive(Default)]
pub(super) struct Compiled {
    pub ptx: String,
    pub notes: Vec<String>,
    /// Whether it had to be compiled for linking, although nobody asked for that.
    pub is_relocatable: bool,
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

pub(super) fn find_nvcc(path: &Path) -> Result<PathBuf> {
    find("nvcc").ok_or_else(|| {
        let path = path.display();
        Error::input(format!(
            "{path}: CUDA source needs nvcc, which needs no GPU. Give PTX instead, or install it:\n    {INSTALL}"
        ))
    })
}

/// Starts a command that compiles `source` for `target`, and returns the architecture's name, as in `90a`, and any note.
/// The command may need a file in `folder`.
pub(super) fn prepare(
    nvcc: &Path,
    source: &str,
    target: Target,
    folder: &Path,
) -> Result<(Command, String, Vec<String>)> {
    let architecture = choose_architecture(nvcc, target)?;
    let (mut command, mut notes) = (Command::new(nvcc), Vec::new());
    command.arg("-lineinfo");
    let is_used =
        |name: &&str| source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == *name);
    let old: Vec<_> = OLD_INTRINSICS.into_iter().filter(is_used).collect();
    if !old.is_empty() {
        let macros: String =
            old.iter().map(|name| format!("#define {name}(...) {name}_sync(__activemask(), __VA_ARGS__)\n")).collect();
        command.arg("-include").arg(put(folder.join("old_intrinsics.h"), &macros)?);
        notes.push(format!("The old {} became today's _sync form, over the active lanes.", old.join(" and ")));
    }
    // Hopper's warp-group instructions need the `a`.
    Ok((command, format!("{architecture}{}", if architecture == 90 { "a" } else { "" }), notes))
}

/// As nvcc can be given it.
pub(super) fn absolute(path: &Path) -> Result<PathBuf> {
    let file = std::path::absolute(path).map_err(|cause| Error::reading(path, cause))?;
    check_is_text(&file.to_string_lossy()).map(|()| file)
}

fn failure(path: &Path, complaint: &str) -> Error {
    let shown = &complaint[..complaint.floor_char_boundary(MOST_MESSAGE_CHARACTERS)];
    Error::input(format!("{}: nvcc could not compile it:\n{}", path.display(), shown.trim_end().replace('\t', "    ")))
}

/// Runs the command, and again with the flags for `linking` if the code turns out to need that. Returns whether it did.
pub(super) fn run(command: &mut Command, linking: &[&str], path: &Path) -> Result<bool> {
    let ended = match output(command) {
        Err(complaint) if complaint.contains("requires separate compilation mode") => {
            output(command.args(linking)).map(|_| true)
        }
        ended => ended.map(|_| false),
    };
    ended.map_err(|complaint| failure(path, &complaint))
}

pub(super) fn compile(path: &Path, source: &str, flags: &[String], target: Target) -> Result<Compiled> {
    let (nvcc, file) = (find_nvcc(path)?, absolute(path)?);
    flags.iter().try_for_each(|flag| check_is_text(flag))?;
    let folder = workspace()?;
    let (mut command, architecture, notes) = prepare(&nvcc, source, target, folder.path())?;
    let ptx = folder.path().join("kernel.ptx");
    command.args(["-x", "cu", "-ptx", &format!("-arch=sm_{architecture}")]).args(flags).arg(&file).arg("-o").arg(&ptx);
    let is_relocatable = run(&mut command, &["-rdc=true"], path)?;
    Ok(Compiled { ptx: crate::base::text::read(&ptx, "PTX", super::MAX_FILE_BYTES)?, notes, is_relocatable })
}
