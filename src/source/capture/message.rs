//! What the library in the captured program says, and the answers. `library/link.h` is the other end.

use std::io::{self, Read, Write};

/// More than the largest module.
const MOST_BYTES: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject {
    /// Number, module, grid and block; the kernel's name.
    Question,
    /// Module; its cubin.
    Code,
    /// Ring, tag, the kernel's address, device, stream and cluster.
    Launch,
    /// Ring; its next words.
    Words,
    Allocated,
    /// An address and a size for each copy or fill.
    Copied,
    RangeOpened,
    RangeClosed,
    Profiling,
    Failure,
    /// Number; the name of the kernel that is about to be launched.
    Forecast,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    Skip,
    SkipFunction,
    SendCode,
    Trace,
}

#[derive(Default)]
pub(super) struct Message {
    pub numbers: Vec<u64>,
    tail: Vec<u64>,
    tail_bytes: usize,
}

impl Message {
    /// `None` once the process has gone, which it may do at any byte.
    pub(super) fn read(&mut self, input: &mut impl Read) -> Option<Subject> {
        use Subject::*;
        let mut header = [0u64; 2];
        input
            .read_exact(bytemuck::cast_slice_mut(&mut header))
            .ok()
            .filter(|()| header[1].max(header[0] >> 29) < MOST_BYTES)?;
        self.tail_bytes = header[1] as usize;
        self.numbers.resize((header[0] >> 32) as usize, 0);
        self.tail.resize(self.tail_bytes.div_ceil(size_of::<u64>()), 0);
        input.read_exact(bytemuck::cast_slice_mut(&mut self.numbers)).ok()?;
        input.read_exact(&mut bytemuck::cast_slice_mut(&mut self.tail)[..self.tail_bytes]).ok()?;
        let subjects =
            [Question, Code, Launch, Words, Allocated, Copied, RangeOpened, RangeClosed, Profiling, Failure, Forecast];
        subjects.get(header[0] as u32 as usize).copied()
    }

    pub(super) fn first<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|position| self.numbers.get(position).copied().unwrap_or(0))
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.tail
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.tail)[..self.tail_bytes]
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

impl Answer {
    pub(super) fn send(
        self,
        quiet_until: u64,
        arguments: std::ops::Range<usize>,
        output: &mut impl Write,
    ) -> io::Result<()> {
        output.write_all(bytemuck::cast_slice(&[
            self as u64,
            quiet_until,
            arguments.start as u64,
            arguments.end as u64,
        ]))
    }
}
