//! Records of bulk and tensor copies.

use super::PathRecorder;
use crate::{
    Result,
    record::tensor_map::{self, TensorMap},
    source::capture::{
        code::{
            Index, TensorCopy,
            registers::{Registers, Source},
        },
        event::Event,
    },
    trace::{BulkCopy, ClusterAddress, LANES, Operand, Operation, Rows},
};

const UNIT_BYTES: u32 = 16;

fn pair(registers: &Registers, [low, high]: [Source; 2], lanes: u32) -> Option<u64> {
    Some(u64::from(registers.value(high, lanes)?) << 32 | u64::from(registers.value(low, lanes)?))
}

/// The low half of `units` is the size, and the high half a mask.
fn plain_copy(address: u64, units: u32) -> BulkCopy {
    let bytes = UNIT_BYTES * u32::from(units as u16);
    BulkCopy {
        global: Vec::from_iter((bytes > 0).then(|| Rows::contiguous(address, bytes))),
        bytes,
        ..BulkCopy::default()
    }
}

impl PathRecorder<'_, '_> {
    /// `None` is a copy that is not known.
    fn copy(&mut self, at: Index, copy: Option<BulkCopy>, registers: &Registers, lanes: u32) -> Result<()> {
        let Some(copy) = copy else {
            self.uncertainty.mark_unknown(at);
            return Ok(());
        };
        self.record(self.global(at, registers, lanes), lanes, &Operand::Bulk(copy))
    }

    pub(super) fn bulk_copy(&mut self, at: Index, event: &Event, registers: &Registers) -> Result<()> {
        let Some(instruction) = self.code.statements[at].instruction() else { return Ok(()) };
        let units = event.word(1) as u32;
        let [shared, barrier] = [0, 32].map(|first| ClusterAddress((event.word(2) >> first) as u32));
        let mut copy = BulkCopy { shared: Some(shared), ..plain_copy(event.word(0), units) };
        if instruction.operation == Operation::BulkClusterCopy {
            copy.global.clear();
        }
        if matches!(instruction.operation, Operation::BulkLoad | Operation::BulkClusterCopy) {
            let is_multicast = instruction.opcode.as_ref().is_some_and(|name| name.contains("MULTICAST"));
            copy = BulkCopy { barrier: Some(barrier), ..copy }.with_mask(is_multicast.then_some((units >> 16) as u16));
        }
        self.copy(at, Some(copy), registers, event.mask)
    }

    pub(super) fn bulk_prefetch(
        &mut self,
        at: Index,
        address: [Source; 2],
        units: Source,
        registers: &Registers,
        lanes: u32,
    ) -> Result<()> {
        let operands = pair(registers, address, lanes).zip(registers.value(units, lanes));
        self.copy(at, operands.map(|(address, units)| plain_copy(address, units)), registers, lanes)
    }

    pub(super) fn tensor_copy(
        &mut self,
        at: Index,
        copy: &TensorCopy,
        registers: &Registers,
        lanes: u32,
    ) -> Result<()> {
        let value = |source: &Source| registers.value(*source, lanes);
        let mut work_out = || {
            let address = pair(registers, copy.map, lanes)
                .filter(|_| self.code.architecture == Some(tensor_map::ARCHITECTURE))?;
            let words = self.tensor_maps.find(address, self.now, self.observed)?;
            let map = TensorMap::decode(&words, copy.coordinates.len(), copy.is_im2col)?;
            let coordinates = copy.coordinates.iter().map(value).collect::<Option<Vec<_>>>()?;
            let extra = value(&copy.offsets_and_mask)?;
            let tile = BulkCopy {
                global: map.rows_at(&coordinates, extra as u16),
                shared: copy.shared.as_ref().and_then(value).map(ClusterAddress),
                bytes: map.bytes(),
                barrier: match &copy.barrier {
                    Some(barrier) => Some(ClusterAddress(value(barrier)?)),
                    None => None,
                },
                multicast: 0,
            };
            Some(tile.with_mask(copy.is_multicast.then_some((extra >> 16) as u16)))
        };
        let worked_out = work_out();
        self.copy(at, worked_out, registers, lanes)
    }

    /// A kernel makes a tensor map in shared memory, and a whole warp then exchanges its words into global memory.
    #[cold]
    pub(super) fn write_tensor_map(&mut self, event: &Event, word: Source, registers: &Registers) {
        let (mut row, addresses) = ([0; LANES], event.addresses());
        if event.mask == u32::MAX && addresses[LANES - 1].wrapping_sub(addresses[0]) == 4 * (LANES as u64 - 1) {
            let is_known = registers.read(word, &mut row) == u32::MAX;
            self.tensor_maps.write(addresses[0], row.first_chunk().copied().filter(|_| is_known), self.now);
        }
    }
}
