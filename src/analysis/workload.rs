//! What a comparison or a sweep runs: a trace, or a pattern that becomes one for each launch.

use std::{ffi::OsStr, path::Path, sync::Arc};

use crate::{
    Error, Progress, Result, Trace,
    config::Size,
    report::PatternArray,
    source::{
        self,
        pattern::{Pattern, Text},
    },
    text,
    trace::{Launch, TraceWriter},
};

const MAX_PATTERN_BYTES: u64 = 1 << 20;
const USUAL_REGISTERS: u32 = 16;

/// How a pattern is launched. `None` is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PatternLaunch {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub registers: Option<u32>,
    pub shared_bytes: Option<u32>,
    /// Of two with one name, the later counts.
    pub defines: Vec<(String, i64)>,
    pub seed: Option<u64>,
}

pub(crate) enum Workload {
    Trace(Arc<Trace>),
    Pattern(Text),
}

pub(crate) fn is_pattern(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pattern"))
}

pub(crate) fn read_pattern(path: &Path) -> Result<Text> {
    let content = text::read(path, "pattern", MAX_PATTERN_BYTES)?.replace("\r\n", "\n").replace('\r', "\n");
    Ok(Text { file: Some(path.display().to_string()), content })
}

impl PatternLaunch {
    /// A mistyped constant would look like one that has no effect.
    pub(crate) fn check_defines(&self, texts: &[Text]) -> Result<()> {
        let words = || texts.iter().flat_map(|text| text.content.split(|c: char| !c.is_alphanumeric() && c != '_'));
        self.defines.iter().find(|(name, _)| !words().any(|word| word == name)).map_or(Ok(()), |(name, _)| {
            Err(Error::input(format!("no pattern uses the constant `{}`; check its spelling", text::excerpt(name, 40))))
        })
    }

    /// Takes over whatever `other` sets.
    pub(crate) fn overlay(&mut self, other: &Self) {
        (self.grid, self.block) = (other.grid.or(self.grid), other.block.or(self.block));
        (self.registers, self.shared_bytes) =
            (other.registers.or(self.registers), other.shared_bytes.or(self.shared_bytes));
        self.seed = other.seed.or(self.seed);
        self.defines.extend_from_slice(&other.defines);
    }

    pub(crate) fn write(
        &self,
        text: &Text,
        mut writer: TraceWriter,
        progress: Progress,
    ) -> Result<(Trace, Vec<PatternArray>)> {
        let stem = text.file.as_ref().and_then(|file| Path::new(file).file_stem());
        let name = stem.map_or("pattern".into(), |stem| stem.to_string_lossy());
        let mut launch = Launch::new(name, self.grid.unwrap_or([1; 3]), self.block.unwrap_or([32, 1, 1]));
        (launch.registers, launch.shared_bytes) = (self.registers.or(Some(USUAL_REGISTERS)), self.shared_bytes);
        let arrays = Pattern::parse(text.clone(), &self.defines, self.seed.unwrap_or(0))?.write(
            launch,
            &mut writer,
            progress,
        )?;
        Ok((writer.finish()?, arrays))
    }

    pub(crate) fn trace(&self, text: &Text, progress: Progress) -> Result<(Trace, Vec<PatternArray>)> {
        let (mut trace, arrays) = self.write(text, TraceWriter::temporary()?, progress)?;
        trace.path = text.file.as_deref().unwrap_or("the pattern").into();
        Ok((trace, arrays))
    }
}

impl Workload {
    pub(crate) fn open(path: &Path, progress: Progress) -> Result<Self> {
        match is_pattern(path) {
            true => read_pattern(path).map(Self::Pattern),
            false => Ok(Self::Trace(source::open_with_progress(path, progress)?.into())),
        }
    }

    /// Changes with its content, which may come from more files than the one named.
    pub(crate) fn stamp(&self) -> (u64, u32) {
        match self {
            Self::Trace(trace) => (trace.file_bytes(), trace.checksum()),
            Self::Pattern(text) => (text.content.len() as u64, crc32fast::hash(text.content.as_bytes())),
        }
    }

    pub(crate) fn trace(&self, launch: &PatternLaunch, progress: Progress) -> Result<Arc<Trace>> {
        match self {
            Self::Trace(trace) => Ok(trace.clone()),
            Self::Pattern(text) => Ok(launch.trace(text, progress)?.0.into()),
        }
    }
}

/// Short names for `paths`: their files' names without endings, unless two would be alike.
pub(crate) fn labels(paths: &[&Path]) -> Vec<String> {
    let stem = |path: &Path| {
        let is_packed = path.extension().is_some_and(|ending| ["xz", "zst", "gz"].map(OsStr::new).contains(&ending));
        let plain = if is_packed { path.with_extension("") } else { path.to_owned() };
        plain.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
    };
    let is_ambiguous = |path: &Path| paths.iter().any(|other| *other != path && stem(other) == stem(path));
    paths.iter().map(|path| if is_ambiguous(path) { path.display().to_string() } else { stem(path) }).collect()
}

pub(crate) fn dimensions(text: &str) -> std::result::Result<[u32; 3], &'static str> {
    let (mut sides, cure) = ([1; 3], "write one to three positive numbers, as in 256, 16,16 or 16x16");
    for (axis, side) in text.split([',', 'x', 'X']).enumerate() {
        let is_thousands = axis > 0 && side.starts_with('0');
        *sides.get_mut(axis).ok_or(cure)? = side.trim().parse().ok().filter(|&n| n > 0 && !is_thousands).ok_or(cure)?;
    }
    Ok(sides)
}

pub(crate) fn shared_bytes(text: &str) -> std::result::Result<u32, String> {
    Size::parse(text)?.0.try_into().map_err(|_| "no block has that much shared memory".into())
}
