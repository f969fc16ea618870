//! CUTracer's NDJSON: a file for each launch, with a JSON object on each line.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hashbrown::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Access, Accesses};
use crate::{
    Error, Progress, Result,
    source::{input::each_file, lines::Lines, tokens::Tokens},
    text,
    trace::{LANES, Launch, TraceWriter},
};

const MEMORY_TYPES: [&str; 3] = ["mem_addr_trace", "mem_trace", "mem_value_trace"];

#[derive(Deserialize)]
struct Typed<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    mangled_name: Option<String>,
    unmangled_name: Option<String>,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    nregs: Option<u32>,
    shmem_static: Option<u32>,
    shmem_dynamic: Option<u32>,
    instructions: BTreeMap<u64, Disassembly>,
}

#[derive(Deserialize)]
struct Disassembly {
    sass: Option<String>,
}

#[derive(Deserialize)]
struct MemoryRecord<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    grid_launch_id: u64,
    cta: [u32; 3],
    warp: u64,
    opcode_id: Option<u64>,
    #[serde(borrow)]
    pc: Option<&'a RawValue>,
    sass: Option<String>,
    addrs: [u64; LANES],
    #[serde(borrow)]
    active_mask: Option<&'a RawValue>,
    is_load: Option<bool>,
    access_size: Option<u32>,
    mem_space: Option<u32>,
    static_memory_space: Option<u32>,
}

pub(in crate::source) fn is_record(line: &str) -> bool {
    let keys = ["\"grid_launch_id\"", "\"addrs\"", "\"kernel_metadata\"", "\"kernel_checksum\"", "\"callstack_def\""];
    line.starts_with('{') && keys.iter().any(|key| line.contains(key))
}

pub(in crate::source) fn is_launch_file(name: &str) -> bool {
    name.starts_with("kernel_") && name.contains(".ndjson")
}

fn malformed(error: serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = text::excerpt(message.split(" at line ").next().unwrap_or_default(), 100);
    let problem = if error.is_eof() { "is cut off" } else { "is malformed" };
    Error::input(format!("the record {problem} at column {}: {cause}; mend or delete the line", error.column()))
}

/// Early files have integers where later ones have hexadecimal text.
fn number<T: TryFrom<u64>>(key: &str, value: Option<&RawValue>) -> Result<Option<T>> {
    let Some(text) = value.map(RawValue::get) else { return Ok(None) };
    let number =
        text.parse().ok().or_else(|| Tokens(text.strip_prefix('"')?.strip_suffix('"')?.as_bytes()).hex("").ok());
    let wrong = || Error::input(format!("`{key}` takes a number such as \"0x1f\"; mend or delete the line"));
    number.and_then(|number| number.try_into().ok()).map(Some).ok_or_else(wrong)
}

impl MemoryRecord<'_> {
    /// An opcode that says as much as the record's own fields.
    fn likely_opcode(&self) -> String {
        let operation = if self.is_load == Some(false) { "ST" } else { "LD" };
        let bits = self.access_size.filter(|bytes| bytes.is_power_of_two()).unwrap_or(4).saturating_mul(8);
        match self.mem_space.or(self.static_memory_space) {
            Some(1) => format!("{operation}L.{bits}"),
            Some(2) => format!("{operation}.{bits}"),
            None | Some(0 | 3) => format!("{operation}G.{bits}"),
            Some(4 | 9) => format!("{operation}S.{bits}"),
            Some(5) => format!("LDC.{bits}"),
            Some(6) => format!("LDGSTS.{bits}"),
            Some(space) => format!("space {space}"),
        }
    }
}

/// One file, or one of several that were joined.
#[derive(Default)]
struct Section {
    metadata: Metadata,
    launches: HashMap<u64, usize>,
    /// With both memory modes on, each access comes twice. Only the type that comes first is read.
    has_values: Option<bool>,
}

impl Section {
    fn line(&mut self, accesses: &mut Accesses, lines: &Lines) -> Result<()> {
        let line = lines.line();
        let parsed = serde_json::from_slice::<MemoryRecord>(line);
        let record_type = match &parsed {
            Ok(record) => record.r#type.clone(),
            Err(_) => serde_json::from_slice::<Typed>(line).map_err(malformed)?.r#type,
        };
        if record_type == "kernel_metadata" {
            *self = Self { metadata: serde_json::from_slice(line).map_err(malformed)?, ..Self::default() };
            let launch = self.launch(&lines.path);
            return if launch.block == [0; 3] { Ok(()) } else { launch.check() };
        }
        let has_values = record_type == "mem_value_trace";
        if MEMORY_TYPES.contains(&&*record_type) && *self.has_values.get_or_insert(has_values) == has_values {
            self.access(&parsed.map_err(malformed)?, accesses, lines)?;
        }
        Ok(())
    }

    fn launch(&self, path: &Path) -> Launch {
        let Metadata { mangled_name, unmangled_name, grid, block, nregs, shmem_static, shmem_dynamic, .. } =
            &self.metadata;
        let name = mangled_name.clone().or(unmangled_name.clone()).unwrap_or_else(|| name_in(path));
        let (grid, block) = grid.zip(*block).unwrap_or_default();
        let mut launch = Launch::new(name, grid, block);
        launch.registers = *nregs;
        launch.shared_bytes = shmem_static.map(|bytes| bytes.saturating_add(shmem_dynamic.unwrap_or(0)));
        launch.notes.push("Only CUTracer's memory records are read, so there are no barriers.".into());
        launch
    }

    fn access(&mut self, record: &MemoryRecord, accesses: &mut Accesses, lines: &Lines) -> Result<()> {
        let &MemoryRecord { grid_launch_id: id, cta: block, warp, addrs: addresses, .. } = record;
        let launch = match self.launches.get(&id) {
            Some(&launch) => launch,
            None => accesses.add_launch(id, self.launch(&lines.path)),
        };
        self.launches.insert(id, launch);
        let listed = || self.metadata.instructions.get(&record.opcode_id?)?.sass.as_ref();
        let words = record.sass.as_ref().or_else(listed).map(|sass| sass.split([' ', '\t', ';']));
        let pc = number("pc", record.pc)?;
        let kind = match words.and_then(|mut words| words.find(|word| word.starts_with(char::is_alphabetic))) {
            Some(opcode) => accesses.kind_of_opcode(opcode.as_bytes(), pc),
            None => {
                let note =
                    "Some records have no SASS; where they do not say otherwise, they are global loads of 4 bytes.";
                accesses.note(launch, note);
                accesses.kind_of_opcode(record.likely_opcode().as_bytes(), pc)
            }
        };
        let mask = number("active_mask", record.active_mask)?;
        let mask = mask.unwrap_or_else(|| accesses.active_lanes(launch, kind, &addresses));
        accesses.push(&Access { launch, block, warp, kind, mask, addresses }, || lines.place())
    }
}

/// The last part of `kernel_<checksum>_iter<k>_<name>.ndjson`.
fn name_in(path: &Path) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file.split('.').next().unwrap_or_default();
    stem.split_once("_iter").and_then(|(_, rest)| rest.split_once('_')).map_or(stem, |(_, name)| name).to_owned()
}

fn read(lines: &mut Lines, accesses: &mut Accesses) -> Result<()> {
    let mut section = Section::default();
    while lines.advance()? {
        section.line(accesses, lines).map_err(|error| lines.blame(error))?;
    }
    Ok(())
}

fn check_has_accesses(accesses: &Accesses, path: &Path) -> Result<()> {
    let problem = "this CUTracer output is valid but has no memory records, so there is nothing to simulate; \
                   name a kernel_*.ndjson that was traced with CUTRACER_INSTRUMENT=mem_addr_trace";
    if accesses.count == 0 { Err(Error::input(problem).at(path.display())) } else { Ok(()) }
}

pub(in crate::source) fn import(lines: &mut Lines, writer: &mut TraceWriter) -> Result<()> {
    let mut accesses = Accesses::new();
    read(lines, &mut accesses)?;
    check_has_accesses(&accesses, &lines.path)?;
    accesses.write(writer, &|| lines.check_interruption())
}

pub(in crate::source) fn import_files(
    folder: &Path,
    paths: &[PathBuf],
    writer: &mut TraceWriter,
    progress: Progress,
) -> Result<()> {
    let mut paths = paths.to_vec();
    // A file that was unpacked beside its original is the same launch.
    paths.dedup_by(|packed, plain| packed.with_extension("") == *plain);
    let (mut accesses, mut without_accesses) = (Accesses::new(), 0);
    each_file(&paths, progress, |_, lines| {
        let before = accesses.count;
        read(lines, &mut accesses)?;
        without_accesses += u64::from(accesses.count == before);
        Ok(())
    })?;
    check_has_accesses(&accesses, folder)?;
    if without_accesses > 0 {
        accesses.note(0, &format!("Left out {} without memory records.", text::counted(without_accesses, "file")));
    }
    accesses.write(writer, &|| if progress(u64::MAX, u64::MAX) { Ok(()) } else { Err(Error::interrupted()) })
}
