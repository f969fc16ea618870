//! Accel-Sim's grouped text traces (`.traceg`): a header, then blocks of warps of instruction lines.

mod addresses;
mod header;
mod statement;
mod tokens;
mod warp;

use super::input::Lines;
use crate::{Error, Result, text, trace::TraceWriter};
use header::Header;
use warp::WarpImporter;

pub(super) fn import_kernel(lines: &mut Lines, writer: &mut TraceWriter) -> Result<()> {
    let (header, has_body) = Header::read(lines)?;
    let kernel = writer.kernel(header.launch.clone()).map_err(|error| lines.blame(error))?;
    let mut body = Body { importer: WarpImporter::new(&header, kernel), header: &header, next: Next::Index, blocks: 0 };
    if has_body {
        while let Some(line) = lines.next()? {
            body.line(line).map_err(|error| lines.blame(error))?;
        }
    } else {
        body.next = Next::Begin;
    }
    body.finish().map_err(|error| lines.blame(error))
}

/// What the body must bring next.
#[derive(Clone, Copy)]
enum Next {
    Begin,
    Index,
    Warp { lowest: usize },
    Count { warp: usize },
    Instructions { warp: usize, left: u64 },
}

struct Body<'a> {
    header: &'a Header,
    importer: WarpImporter<'a>,
    next: Next,
    blocks: u64,
}

impl Body<'_> {
    #[inline]
    fn line(&mut self, line: &[u8]) -> Result<()> {
        let Next::Instructions { warp, left } = self.next else {
            return self.structure(&String::from_utf8_lossy(line));
        };
        self.next = Self::instructions(warp, left - 1);
        self.importer.line(warp, line, left == 1).map_err(|error| {
            let ends_warp = line.eq_ignore_ascii_case(b"#END_TB") || line.contains(&b'=');
            let shortfall = text::counted(left, "line");
            if ends_warp {
                Error::input(format!("warp {warp} has {shortfall} fewer than its `insts`; correct that"))
            } else {
                error
            }
        })
    }

    fn instructions(warp: usize, left: u64) -> Next {
        if left == 0 { Next::Warp { lowest: warp + 1 } } else { Next::Instructions { warp, left } }
    }

    fn skip_warps(&mut self, warps: std::ops::Range<usize>) {
        if !warps.is_empty() {
            self.importer.kernel.note("Some blocks lack some of their warps, which therefore do nothing.");
        }
    }

    fn structure(&mut self, line: &str) -> Result<()> {
        let (key, value) = header::key_and_value(line);
        self.next = match (self.next, key.as_str()) {
            (Next::Begin, "#begin_tb") => Next::Index,
            (Next::Index, "thread block") => {
                self.importer.kernel.begin_block(self.header.block_index(value)?)?;
                self.blocks += 1;
                Next::Warp { lowest: 0 }
            }
            (Next::Warp { lowest }, "warp") => {
                let (warp, warps) = (header::number(&key, value)?, self.header.launch.warps());
                if !(lowest..warps).contains(&warp) {
                    let last = warps - 1;
                    return Err(Error::input(format!(
                        "warp {warp} is out of place; a block has warps 0 to {last}, in order"
                    )));
                }
                self.skip_warps(lowest..warp);
                Next::Count { warp }
            }
            (Next::Count { warp }, "insts") => Self::instructions(warp, header::number(&key, value)?),
            (Next::Warp { lowest }, "#end_tb") => {
                self.skip_warps(lowest..self.header.launch.warps());
                Next::Begin
            }
            (next @ Next::Warp { lowest: 0 }, "cluster id" | "cluster cta" | "cluster rank") => next,
            (next, comment) if comment.starts_with('#') && !comment.ends_with("_tb") => next,
            (next, _) => {
                let expected = match next {
                    Next::Begin => "`#BEGIN_TB`",
                    Next::Index => "`thread block = x,y,z`",
                    Next::Count { .. } => "`insts = N`",
                    _ => "`warp = N` or `#END_TB` (is the last `insts` too low?)",
                };
                return Err(Error::input(format!("expected {expected}, found `{}`", text::excerpt(line, 60))));
            }
        };
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        if !matches!(self.next, Next::Begin) || self.blocks == 0 {
            return Err(Error::input("the file is cut off before its `#END_TB`; copy or trace it again"));
        }
        if self.blocks < self.header.launch.blocks() {
            let (stored, all) = (text::count(self.blocks), text::count(self.header.launch.blocks()));
            self.importer
                .kernel
                .note(&format!("The trace has only {stored} of the grid's {all} blocks; it may be cut off."));
        }
        self.importer.kernel.finish()
    }
}
