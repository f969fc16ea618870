//! The `-key = value` lines that open a kernel's file.

use std::str::FromStr;

use super::tokens;
use crate::{
    Error, Result,
    source::input::Lines,
    text,
    trace::{Launch, Space},
};

/// The size of the shared and local windows in the generic address space.
const WINDOW_BYTES: u64 = 16 << 20;

pub(super) struct Header {
    pub launch: Launch,
    pub has_line_numbers: bool,
    shared_base: Option<u64>,
    local_base: Option<u64>,
}

/// A line's key, in lower case with single blanks, and what follows its `=`.
pub(super) fn key_and_value(line: &str) -> (String, &str) {
    let (key, value) = line.trim_start_matches('\u{feff}').split_once('=').unwrap_or((line, ""));
    (key.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase(), value.trim())
}

pub(super) fn number<T: FromStr>(key: &str, value: &str) -> Result<T> {
    value
        .trim()
        .parse()
        .map_err(|_| Error::input(format!("`{key}` takes a whole number, not `{}`", text::excerpt(value, 40))))
}

fn triple(key: &str, value: &str) -> Result<[u32; 3]> {
    let numbers: Vec<u32> = value.trim_matches(['(', ')']).split(',').map(|n| number(key, n)).collect::<Result<_>>()?;
    numbers.try_into().map_err(|_| Error::input(format!("`{key}` takes three numbers: x,y,z")))
}

impl Header {
    /// Reads through the first `#BEGIN_TB`, and says whether there was one.
    pub(super) fn read(lines: &mut Lines) -> Result<(Self, bool)> {
        let launch = Launch::new("", [0; 3], [0; 3]);
        let mut header = Self { launch, has_line_numbers: false, shared_base: None, local_base: None };
        let mut has_body = false;
        while !has_body && let Some(line) = lines.next()? {
            has_body = header.line(&String::from_utf8_lossy(line)).map_err(|error| lines.blame(error))?;
        }
        let Launch { name, grid, block, .. } = &header.launch;
        let problem = match (name.is_empty(), *grid == [0; 3], *block == [0; 3]) {
            (true, true, true) => {
                let problem = "this is neither a .wtrace nor one kernel's .traceg from Accel-Sim; name one of those";
                return Err(Error::input(problem).at(lines.path.display()));
            }
            _ if name.contains('\r') => "its lines end in CR alone; save it with LF or CRLF",
            (true, ..) => "the header has no `-kernel name = NAME` line; add one",
            (_, true, _) => "the header has no `-grid dim = (x,y,z)` line; add one",
            (.., true) => "the header has no `-block dim = (x,y,z)` line; add one",
            _ => return Ok((header, has_body)),
        };
        Err(lines.blame(Error::input(problem)))
    }

    fn line(&mut self, line: &str) -> Result<bool> {
        let ((key, value), launch) = (key_and_value(line), &mut self.launch);
        let base =
            || tokens::Tokens(value.as_bytes()).hex("a hexadecimal address").map(|a| Some(a).filter(|&a| a != 0));
        match key.as_str() {
            "#begin_tb" => return Ok(true),
            "-kernel name" => launch.name = value.to_owned(),
            "-grid dim" => launch.grid = triple(&key, value)?,
            "-block dim" => launch.block = triple(&key, value)?,
            "-shmem" => launch.shared_bytes = Some(number(&key, value)?),
            "-nregs" => launch.registers = Some(number(&key, value)?),
            "-binary version" => launch.architecture = Some(number(&key, value)?),
            "-cuda stream id" => launch.stream = Some(number::<i128>(&key, value)? as u64),
            "-shmem base_addr" => self.shared_base = base()?,
            "-local mem base_addr" => self.local_base = base()?,
            "-enable lineinfo" => self.has_line_numbers = number::<u8>(&key, value)? != 0,
            _ if launch.block != [0; 3] && key.starts_with(|c: char| c.is_ascii_digit()) => {
                return Err(Error::input(
                    "an instruction comes before any `#BEGIN_TB`; group the trace with Accel-Sim's post-traces-processing",
                ));
            }
            _ => {}
        }
        Ok(false)
    }

    pub(super) fn block_index(&self, coordinates: &str) -> Result<u64> {
        let (at, grid) = (triple("thread block", coordinates)?, self.launch.grid);
        if at.iter().zip(grid).any(|(&at, size)| at >= size) {
            return Err(Error::input(format!("block {at:?} is outside the grid of {grid:?}; correct `-grid dim`")));
        }
        Ok(at.iter().zip(grid).rev().fold(0, |index, (&at, size)| index * u64::from(size) + u64::from(at)))
    }

    pub(super) fn has_windows(&self) -> bool {
        self.shared_base.is_some() && self.local_base.is_some()
    }

    /// The space that a generic address falls in, and where that space starts.
    pub(super) fn window(&self, address: u64) -> (Space, u64) {
        let holds = |&base: &u64| address.wrapping_sub(base) < WINDOW_BYTES;
        let shared = self.shared_base.filter(holds).map(|base| (Space::Shared, base));
        shared.or(self.local_base.filter(holds).map(|base| (Space::Local, base))).unwrap_or((Space::Global, 0))
    }

    pub(super) fn is_shared(&self, address: u64) -> bool {
        address < WINDOW_BYTES || self.window(address).0 == Space::Shared
    }
}
