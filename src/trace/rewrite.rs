//! Copies a trace through the writer, which stores once what an earlier version stored many times.

use super::{DecodeError, Event, Kernel, Trace, TraceWriter, WarpReader, blocks::BlockReader};
use crate::{Error, Result, base::Progress};

impl Trace {
    /// Gives `writer` every event and record.
    pub(crate) fn rewrite(&self, writer: &mut TraceWriter, progress: Progress) -> Result<()> {
        for event in self.events() {
            match *event {
                Event::Launch(index) if !progress(index as u64, self.launches().len() as u64) => {
                    return Err(Error::interrupted());
                }
                Event::Launch(index) => copy_kernel(&self.kernel(index)?, writer)?,
                Event::HostCopy { address, bytes } => writer.host_copy(address, bytes),
                Event::Allocation(ref named) => writer.allocation(&named.name, named.address, named.bytes),
                Event::Order(order) => writer.stream_order(order),
                Event::Transfer(transfer) => writer.transfer(transfer),
            }
        }
        Ok(())
    }
}

fn copy_kernel(kernel: &Kernel, writer: &mut TraceWriter) -> Result<()> {
    let blame = |damage| kernel.blame(damage);
    let mut copy = writer.kernel(kernel.launch().clone())?;
    copy.adopt_tables(kernel);
    let mut reader = WarpReader::default();
    // Extensions come along with the tables.
    let mut blocks = BlockReader::new(kernel.file(), &kernel.tables.chunks, 0);
    while let Some(mut block) = blocks.read().map_err(blame)? {
        block.relocation = kernel.relocation.clone();
        copy.begin_block(block.index()).map_err(|error| kernel.blame(error))?;
        let mut entries = block.warps();
        for warp in 0..kernel.launch().warps() {
            entries.open_next(&mut reader).map_err(blame)?;
            while let Some(number) = reader.next_form(kernel.file()).map_err(blame)? {
                let form = kernel.tables.forms.get(number).ok_or_else(|| blame(DecodeError::Value))?;
                let base = form.has_base().then(|| reader.base()).transpose().map_err(blame)?;
                copy.record_encoded(warp, number as u32, base, reader.rest(form).map_err(blame)?)?;
            }
        }
    }
    copy.finish()
}
