//! Joins two launches into one, in which a thread keeps what it would have stored and loaded again.

use hashbrown::{HashMap, HashSet};

use crate::{
    Result, Trace,
    report::Finding,
    trace::{
        Block, Instruction, Kernel, KernelWriter, Launch, Operand, OperandKind, Operation, Record, Site, Space, Step,
        TraceWriter,
    },
};

/// Addresses in one stretch of this size are taken to be of one array.
const NEAR_BYTES: u64 = 256;

/// A warp's regular access to global memory: its lanes, address, stride and width.
type Span = (u32, u64, i64, u8);

fn span(record: &Record, operation: Operation) -> Option<Span> {
    let Instruction { operation: own, space, width, .. } = *record.instruction;
    let Operand::Strided { base, stride } = record.operand else { return None };
    (own == operation && space == Space::Global).then_some((record.mask, base, stride, width))
}

/// Two launches, of which the second reads what the first one's same threads have written.
pub(crate) struct Fusion<'a> {
    kernels: [&'a Kernel<'a>; 2],
    load: &'a Instruction,
}

impl<'a> Fusion<'a> {
    /// It is judged by the first warp.
    pub(crate) fn of(first: &'a Kernel<'a>, second: &'a Kernel<'a>) -> Result<Option<Self>> {
        let shape = |own: &Kernel| (own.launch().grid, own.launch().block, own.launch().stream, own.stored_blocks());
        let is_plain = |own: &Kernel| {
            own.launch().cluster_blocks() == 1
                && own.tables.forms.iter().all(|form| matches!(form.operand, OperandKind::None | OperandKind::Lanes))
        };
        if shape(first) != shape(second) || !is_plain(first) || !is_plain(second) {
            return Ok(None);
        }
        let Some((one, other)) = first.blocks_from(0).zip(second.blocks_from(0)).next() else { return Ok(None) };
        let written = spans(first, &one?, 0, Operation::Store)?;
        let near = HashSet::<u64>::from_iter(written.iter().map(|own| own.1 / NEAR_BYTES));
        let mut load = None;
        for record in second.warp(&other?, 0)? {
            let record = record?;
            match span(&record, Operation::Load) {
                Some(own) if written.contains(&own) => load = load.or(Some(record.instruction)),
                // It needs what other threads have written, too.
                Some((_, base, ..)) if near.contains(&(base / NEAR_BYTES)) => return Ok(None),
                _ => {}
            }
        }
        Ok(load.map(|load| Self { kernels: [first, second], load }))
    }

    pub(crate) fn finding(&self) -> Finding {
        let [first, _] = self.kernels;
        let name = crate::base::text::excerpt(&first.launch().plain_name(), 60);
        let evidence = format!(
            "Each thread loads what the same thread of kernel {} ({name}) has just stored. The times are those of both.",
            first.index
        );
        let remedy = "Fuse the two kernels, and keep the value in a register. The gain assumes that nothing else needs it in memory.";
        Finding::new(
            "unfused",
            Some(self.load),
            ["Data passes through memory between two kernels".into(), evidence, remedy.into()],
        )
    }

    /// Has one launch. The accesses that fusion spares are there without lanes, so that later waits keep their numbers.
    pub(crate) fn trace(&self) -> Result<Trace> {
        let [first, second] = self.kernels;
        let (one, other) = (first.launch(), second.launch());
        let shared_bytes = one.shared_bytes.max(other.shared_bytes);
        let mut file = TraceWriter::temporary()?;
        let mut writer =
            file.kernel(Launch { registers: one.registers.max(other.registers), shared_bytes, ..one.clone() })?;
        let mut sites = Sites::new();
        for (one, other) in first.blocks_from(0).zip(second.blocks_from(0)) {
            let (one, other) = (one?, other?);
            writer.begin_block(one.index())?;
            for warp in 0..first.launch().warps() {
                let kept =
                    &spans(first, &one, warp, Operation::Store)? & &spans(second, &other, warp, Operation::Load)?;
                for (kernel, block, spared) in [(first, &one, Operation::Store), (second, &other, Operation::Load)] {
                    for record in kernel.warp(block, warp)? {
                        let record = record?;
                        let is_spared = span(&record, spared).is_some_and(|own| kept.contains(&own));
                        let site = site_of(&mut sites, &mut writer, &record)?;
                        writer.record(warp, site, if is_spared { 0 } else { record.mask }, &record.operand)?;
                    }
                }
            }
        }
        writer.finish()?;
        file.finish()
    }
}

/// By the addresses of a record's instruction and steps, which are quicker to hash than those are.
type Sites = HashMap<(*const Instruction, *const [Step]), Site>;

fn site_of(sites: &mut Sites, writer: &mut KernelWriter, record: &Record) -> Result<Site> {
    let key = (std::ptr::from_ref(record.instruction), std::ptr::from_ref(record.steps));
    if let Some(&site) = sites.get(&key) {
        return Ok(site);
    }
    let instruction = writer.instruction(record.instruction.clone());
    Ok(*sites.entry(key).or_insert(writer.site(instruction, record.steps)?))
}

fn spans(kernel: &Kernel, block: &Block, warp: usize, operation: Operation) -> Result<HashSet<Span>> {
    kernel.warp(block, warp)?.filter_map(|record| record.map(|own| span(&own, operation)).transpose()).collect()
}
