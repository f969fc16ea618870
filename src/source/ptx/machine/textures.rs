//! Texture fetches. The trace gets the first and the last texel that each lane reads, as read-only loads.

use super::{
    Machine,
    audit::Attention,
    paths::Warp,
    tracer::{Outcome, Sink},
};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{rows::Row, texture::Fetch},
    trace::Operand,
};

/// The layer, three coordinates and two gradients.
const POINT_WORDS: usize = 10;

impl Machine<'_, '_, '_> {
    pub(super) fn fetch_texels(&mut self, warp: &mut Warp, at: u32, fetch: Fetch, mut left: u32) -> Result<()> {
        let op = &self.program.ops[at as usize];
        while let Some(handle) = ones(left).next().map(|first| warp.row(op.reads[0])[first]) {
            let lanes = left & warp.row(op.reads[0]).lanes_where(|own| own == handle);
            let memory = &*self.memory;
            let Some(texture) = memory.texture(handle) else {
                return Err(self.stopped(op, warp, lanes, "reads a texture that no cudaCreateTextureObject has made"));
            };
            for position in texture.addresses().filter_map(|address| memory.array_near(address)) {
                match &mut self.tracer.sink {
                    Sink::Direct(recorder) => recorder.audit.uses[position].is_sampled = true,
                    Sink::Journal(journal) => {
                        journal.is_void |= journal.attention[position] == Attention::Written;
                        journal.sampled.insert(position);
                    }
                }
            }
            let (width, mut reading, mut ends) = (texture.texel_bytes(), 0, [Row::default(); 2]);
            for lane in ones(lanes) {
                let mut point = [0; POINT_WORDS];
                point.iter_mut().zip(&op.reads[1..]).for_each(|(word, &slot)| *word = warp.row(slot)[lane] as u32);
                let texel = texture.sample(fetch, &point, |address| {
                    let bytes = memory.bytes_from(address)?.get(..width)?;
                    if reading >> lane & 1 == 0 {
                        ends[0][lane] = address;
                    }
                    (ends[1][lane], reading) = (address, reading | 1 << lane);
                    Some(bytes)
                });
                op.writes
                    .iter()
                    .zip(texel)
                    .for_each(|(&slot, value)| warp.registers[slot as usize][lane] = value.into());
            }
            let filtering =
                reading & Row::from_fn(|lane| ends[0][lane] ^ ends[1][lane]).lanes_where(|apart| apart != 0);
            for (addresses, mask) in ends.into_iter().zip([reading, filtering]).filter(|&(_, mask)| mask != 0) {
                self.tracer.record(at, Outcome::Texel(width as u8), mask, &Operand::Lanes(addresses.0))?;
            }
            left &= !lanes;
        }
        Ok(())
    }
}
