//! Brings blocks that run at once into the rising order of a trace.

use hashbrown::HashMap;

use crate::{
    Result,
    trace::{KernelWriter, Streams},
};

#[derive(Default)]
pub(super) struct Order {
    /// The first block that has not ended. Once it has started, it is the writer's open one.
    first: u64,
    /// The later ones that have started, and whether each has ended.
    later: HashMap<u64, (Streams, bool)>,
}

impl Order {
    /// Block 0 starts first.
    pub(super) fn start(&mut self, writer: &mut KernelWriter, block: u64) -> Result<()> {
        if block == self.first {
            return writer.begin_block(block);
        }
        self.later.insert(block, (writer.streams(), false));
        Ok(())
    }

    /// Sends records to `block` from now on. A second call undoes that.
    pub(super) fn switch(&mut self, writer: &mut KernelWriter, block: u64) {
        if let Some((streams, _)) = self.later.get_mut(&block) {
            writer.swap_streams(streams);
        }
    }

    pub(super) fn end(&mut self, writer: &mut KernelWriter, block: u64) -> Result<()> {
        if let Some((_, has_ended)) = self.later.get_mut(&block) {
            *has_ended = true;
            return Ok(());
        }
        self.first += 1;
        while let Some((mut streams, has_ended)) = self.later.remove(&self.first) {
            writer.begin_block(self.first)?;
            writer.swap_streams(&mut streams);
            if !has_ended {
                break;
            }
            self.first += 1;
        }
        Ok(())
    }
}
