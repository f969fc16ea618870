//! Runs ptxas, for a kernel's registers and its machine code.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{Arc, PoisonError},
};

use super::{Kernels, cubin::MachineCode};
use crate::{
    Result,
    base::text::excerpt,
    cuda::{find_all, output, put, workspace},
};

const MOST_REGISTERS: u32 = 255;
const OLDEST_ARCHITECTURE: &str = "sm_75";

/// Or why a default has to do.
pub(super) type Assembly = std::result::Result<Assembled, String>;

pub(super) struct Assembled {
    pub registers: u32,
    pub spilled_bytes: u32,
    pub code: Option<MachineCode>,
}

/// The same PTX with the version that a complaint says ptxas knows. That fails only if it uses something newer.
fn with_known_version(ptx: &str, complaint: &str) -> Option<String> {
    let known = complaint.split_once("current version is '")?.1.split_once('\'')?.0;
    let (before, rest) = ptx.split_once(".version")?;
    let rest = rest.trim_start_matches([' ', '\t']).trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some(format!("{before}.version {known}{rest}"))
}

impl Kernels {
    fn run_ptxas(&self, ptxas: &Path, file: &Path, kernel: &str) -> Assembly {
        let cubin = file.with_extension("cubin");
        let most = self.target.most_registers;
        let assemble = |architecture: &str| {
            let mut command = Command::new(ptxas);
            command.args(["-v", "-lineinfo", &format!("-arch={architecture}"), &format!("--entry={kernel}")]);
            command.args((most < MOST_REGISTERS).then(|| format!("-maxrregcount={most}")));
            output(command.args(&self.options.words).arg(file).arg("-o").arg(&cubin))
        };
        // Old PTX is assembled for the GPU that it is to run on, as a driver would.
        let own = format!("sm_{}", self.target.architecture);
        let (out, errors) = assemble(&self.module.target)
            .or_else(|why| assemble(&own).or_else(|_| assemble(OLDEST_ARCHITECTURE)).map_err(|_| why))?;
        let log = errors + &out;
        let before = |unit: &'static str| {
            log.match_indices(unit).filter_map(|(at, _)| log[..at].rsplit(' ').next()?.parse().ok())
        };
        let architecture = log
            .split_once("for 'sm_")
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        // The code says little about an older GPU, whose own compiler made other choices.
        let architecture = architecture.filter(|&architecture| architecture <= self.target.architecture);
        Ok(Assembled {
            registers: before(" registers").next().ok_or("it did not count them")?,
            spilled_bytes: before(" bytes spill stores").max().unwrap_or(0),
            code: architecture
                .and_then(|architecture| MachineCode::read(&fs::read(&cubin).ok()?, kernel, architecture)),
        })
    }

    /// Runs ptxas only once for each kernel.
    pub(super) fn assemble(&self, kernel: &str) -> Result<Arc<Assembly>> {
        let mut assembled = self.assembled.lock().unwrap_or_else(PoisonError::into_inner);
        if !assembled.contains_key(kernel) {
            assembled.insert(kernel.to_owned(), Arc::new(self.ask_each_ptxas(kernel)?));
        }
        Ok(assembled[kernel].clone())
    }

    /// Triton brings a newer one than the toolkit's.
    fn ask_each_ptxas(&self, kernel: &str) -> Result<Assembly> {
        let mut programs = self.ptxas.clone().into_iter().chain(find_all("ptxas")).peekable();
        let defines = |ptx: &&String| {
            ptx.split(&format!(".entry {kernel}("))
                .skip(1)
                .any(|rest| rest.find('{').unwrap_or(usize::MAX) < rest.find(';').unwrap_or(0))
        };
        let ptx = self.linked.iter().find(defines).unwrap_or(&self.ptx).trim_end_matches('\0');
        let Some(first) = programs.peek().cloned() else { return Ok(Err("there is no ptxas to count them".into())) };
        let folder = workspace()?;
        let file = put(folder.path().join("kernel.ptx"), ptx)?;
        let mut complaint = None;
        for ptxas in programs {
            match self.run_ptxas(&ptxas, &file, kernel) {
                Ok(assembled) => return Ok(Ok(assembled)),
                Err(why) => _ = complaint.get_or_insert(why),
            }
        }
        let mut complaint = complaint.unwrap_or_default();
        if let Some(older) = with_known_version(ptx, &complaint) {
            match self.run_ptxas(&first, &put(file, &older)?, kernel) {
                Ok(assembled) => return Ok(Ok(assembled)),
                Err(why) => complaint = why,
            }
        }
        let reason = complaint.lines().next().unwrap_or_default().rsplit(": ").next().unwrap_or_default();
        Ok(Err(format!("ptxas said `{}`", excerpt(reason, 100))))
    }
}
