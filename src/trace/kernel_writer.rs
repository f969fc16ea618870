//! Writes one kernel: gathers what its records share into tables, and its blocks into chunks.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Faults, Instruction, Kernel, Lanes, Launch, Layout, Marks, Operand, OperandKind, Operation, Rows, Slope, Step,
    Steps, Stored, Tables, TraceWriter,
    extension::Extension,
    launch::MAX_BARRIERS,
    relocation::Shifts,
    repeats::{self, Original},
    sections,
    tables::{Chunk, Form},
    varint,
    warp_writer::{Anchors, WarpWriter, put_anchors},
};
use crate::{Error, Result};

const CHUNK_BYTES: usize = 60 << 10;
/// A replay holds one piece for each resident warp.
pub(super) const PIECE_BYTES: usize = 2 << 10;
/// Once the table has this many forms, new lane shapes stay in the streams.
const MAX_SHAPED_FORMS: usize = 1 << 14;
/// A site's number and an operand's kind.
const BARE_KEY_BYTES: usize = 5;
const SIGHTINGS: usize = 1 << 12;

/// An instruction of the kernel being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionId(u32);

/// An instruction together with the steps that lead to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site(u32);

/// The records of a block that is written before its turn has come.
pub(crate) struct Streams(Vec<WarpWriter>);

struct SiteEntry {
    instruction: u32,
    step_list: u32,
    warp_instructions: u64,
    /// The site's latest tabled form. Most sites only ever have one.
    recent: Option<(OperandKind, Lanes, u32)>,
}

/// Takes a kernel's blocks in rising order. Within a block, warps' records may come interleaved.
pub struct KernelWriter<'a> {
    trace: &'a mut TraceWriter,
    /// Where its frames begin in the file.
    start: u64,
    entry: sections::KernelEntry,
    tables: Tables,
    instruction_ids: HashMap<Instruction, InstructionId>,
    step_list_ids: HashMap<Vec<Step>, u32>,
    site_ids: HashMap<(u32, u32), Site>,
    sites: Vec<SiteEntry>,
    /// Keyed by site, operand kind and, for a form with a shape, its encoded lanes.
    form_ids: HashMap<Vec<u8>, u32>,
    /// Checksums of recent form keys. A shape is tabled only when it recurs.
    sightings: Vec<u32>,
    scratch: Vec<u8>,
    warps: Vec<WarpWriter>,
    open_block: Option<u64>,
    /// The records and warp instructions before it.
    counts_before: [u64; 2],
    chunk: Vec<u8>,
    /// The chunk's latest block and its anchors, from which the next is stored as a distance.
    chunk_end: (u64, Anchors),
}

impl<'a> KernelWriter<'a> {
    pub(super) fn new(trace: &'a mut TraceWriter, launch: Launch) -> Self {
        Self {
            start: trace.offset,
            trace,
            warps: (0..launch.warps()).map(|_| WarpWriter::default()).collect(),
            entry: sections::KernelEntry {
                launch,
                blocks: 0,
                records: 0,
                warp_instructions: 0,
                tables_offset: 0,
                repeats: None,
            },
            tables: Tables::default(),
            instruction_ids: HashMap::new(),
            step_list_ids: HashMap::new(),
            site_ids: HashMap::new(),
            sites: Vec::new(),
            form_ids: HashMap::new(),
            sightings: vec![0; SIGHTINGS],
            scratch: Vec::new(),
            open_block: None,
            counts_before: [0; 2],
            chunk: Vec::new(),
            chunk_end: Default::default(),
        }
    }

    /// Says what the source lacked and what stands in for it. Repeats are dropped.
    pub fn note(&mut self, note: &str) {
        if !self.entry.launch.notes.iter().any(|known| known == note) {
            self.entry.launch.notes.push(note.to_owned());
        }
    }

    /// For a source that learns them while it writes.
    pub(crate) fn marks(&mut self) -> &mut Marks {
        &mut self.entry.launch.marks
    }

    pub(crate) fn set_faults(&mut self, faults: Faults) {
        self.entry.launch.faults = Some(Box::new(faults));
    }

    /// For a source that learns it only by running the kernel.
    pub(crate) fn set_shared_bytes(&mut self, bytes: u32) {
        self.entry.launch.shared_bytes = Some(bytes);
    }

    /// For a source that learns it from the first block.
    pub(crate) fn set_cluster(&mut self, cluster: [u32; 3]) -> Result<()> {
        self.entry.launch.cluster = cluster;
        self.entry.launch.check()
    }

    /// Adds an instruction, or finds its equal.
    pub fn instruction(&mut self, instruction: Instruction) -> InstructionId {
        *self.instruction_ids.entry(instruction).or_insert_with_key(|instruction| {
            self.tables.instructions.push(instruction.clone());
            InstructionId(self.tables.instructions.len() as u32 - 1)
        })
    }

    /// Adds the site of `instruction` reached through `steps`, or finds its equal.
    pub fn site(&mut self, instruction: InstructionId, steps: &[Step]) -> Result<Site> {
        let InstructionId(instruction) = instruction;
        let operation = self.tables.instructions.get(instruction as usize).ok_or_else(foreign)?.operation;
        let step_list = *self.step_list_ids.entry_ref(steps).or_insert_with(|| {
            self.tables.step_lists.push(steps.to_vec());
            self.tables.step_lists.len() as u32 - 1
        });
        Ok(*self.site_ids.entry((instruction, step_list)).or_insert_with(|| {
            let own = u64::from(operation != Operation::Nothing);
            let warp_instructions = own + steps.iter().map(Step::instructions).sum::<u64>();
            self.sites.push(SiteEntry { instruction, step_list, warp_instructions, recent: None });
            Site(self.sites.len() as u32 - 1)
        }))
    }

    /// Ends the open block and starts the one at `index`, which counts x fastest.
    pub fn begin_block(&mut self, index: u64) -> Result<()> {
        let blocks = self.entry.launch.blocks();
        if index >= blocks {
            return Err(Error::input(format!("block {index} is outside the grid of {blocks} blocks")));
        }
        if let Some(open) = self.open_block.filter(|&open| open >= index) {
            return Err(Error::input(format!("block {index} follows block {open}; blocks must come in rising order")));
        }
        self.end_block()?;
        (self.open_block, self.counts_before) = (Some(index), [self.entry.records, self.entry.warp_instructions]);
        Ok(())
    }

    /// Lets the open block, which must be whole, stand for the box of `lengths` blocks at whose corner it lies.
    /// The box's other blocks must not be written.
    pub(crate) fn extend_block(&mut self, lengths: Steps, slopes: impl Iterator<Item = (InstructionId, Slope)>) {
        let Some(first_block) = self.open_block.filter(|_| lengths.iter().any(|&length| length > 1)) else { return };
        let mut extension =
            Extension { first_block, lengths, slopes: vec![Slope::default(); self.tables.instructions.len()] };
        slopes.for_each(|(InstructionId(instruction), slope)| extension.slopes[instruction as usize] = slope);
        let counts = [&mut self.entry.records, &mut self.entry.warp_instructions];
        for (count, before) in counts.into_iter().zip(self.counts_before) {
            *count = (*count - before).saturating_mul(extension.blocks()).saturating_add(before);
        }
        self.tables.extensions.push(extension);
    }

    /// Empty streams for one block.
    pub(crate) fn streams(&self) -> Streams {
        Streams(self.warps.iter().map(|_| WarpWriter::default()).collect())
    }

    /// Exchanges the open block's streams for others. A source whose blocks run at once swaps each in while it runs,
    /// and for good once it is the open one.
    pub(crate) fn swap_streams(&mut self, streams: &mut Streams) {
        std::mem::swap(&mut self.warps, &mut streams.0);
    }

    /// Appends a record to a warp of the open block.
    pub fn record(&mut self, warp: usize, site: Site, mask: u32, operand: &Operand) -> Result<()> {
        if self.open_block.is_none() {
            return Err(Error::input("a record came before any block; call begin_block first"));
        }
        if warp >= self.warps.len() {
            return Err(Error::input(format!("there is no warp {warp} in a block of {} warps", self.warps.len())));
        }
        let even = |stride| Lanes { mask, layout: Layout::strided(stride) };
        let (base, lanes) = match *operand {
            Operand::None => (None, even(0)),
            Operand::Strided { base, stride } => (Some(base), even(stride)),
            Operand::Lanes(ref addresses) | Operand::Copy { source: ref addresses, .. } => {
                let (base, lanes) = Lanes::fit(mask, addresses);
                (Some(base), lanes)
            }
            Operand::Range { address, bytes, rows, .. } if Rows::fit(bytes.into(), rows.into()) => {
                (Some(address), even(0))
            }
            Operand::Bulk(ref copy) if copy.fits() => {
                (Some(copy.global.first().map_or(0, |rows| rows.address)), even(0))
            }
            Operand::Range { .. } | Operand::Bulk(_) => {
                return Err(Error::input("a bulk copy must move between 1 byte and 1 MiB, in at most 65,536 rows"));
            }
            Operand::Matrices { b, .. } => (Some(b.into()), even(0)),
        };
        self.begin_record(warp, site, OperandKind::of(operand), base, &lanes)?;
        let stream = &mut self.warps[warp];
        match *operand {
            Operand::Copy { ref destination, .. } => {
                let (base, lanes) = Lanes::fit(mask, destination);
                varint::put(&mut stream.piece, base);
                lanes.encode(&mut stream.piece);
            }
            Operand::Range { address, bytes, rows, pitch } => {
                Rows { address, bytes, rows, pitch }.encode_shape(&mut stream.piece);
            }
            Operand::Bulk(ref copy) => copy.encode(base.unwrap_or(0), &mut stream.piece),
            Operand::Matrices { a, .. } => varint::put(&mut stream.piece, a.into()),
            _ => {}
        }
        self.end_record(warp)
    }

    /// The same for a caller that has fitted the lanes already, and that names only warps of an open block.
    #[inline]
    pub(crate) fn record_lanes(&mut self, warp: usize, site: Site, base: u64, lanes: &Lanes) -> Result<()> {
        self.begin_record(warp, site, OperandKind::Lanes, Some(base), lanes)?;
        self.end_record(warp)
    }

    /// Takes the tables and counts of a kernel whose records will be copied with `record_encoded`.
    pub(super) fn adopt_tables(&mut self, kernel: &Kernel) {
        self.tables = Tables { chunks: Vec::new(), ..kernel.tables.clone() };
        (self.entry.records, self.entry.warp_instructions) = (kernel.records(), kernel.warp_instructions());
    }

    pub(super) fn record_encoded(&mut self, warp: usize, form: u32, base: Option<u64>, rest: &[u8]) -> Result<()> {
        self.warps[warp].begin_record(form, base);
        self.warps[warp].piece.extend_from_slice(rest);
        self.end_record(warp)
    }

    #[inline]
    fn begin_record(
        &mut self,
        warp: usize,
        site: Site,
        operand: OperandKind,
        base: Option<u64>,
        lanes: &Lanes,
    ) -> Result<()> {
        let (form, has_shape) = self.form(site, operand, lanes)?;
        self.entry.records += 1;
        self.entry.warp_instructions += self.sites[site.0 as usize].warp_instructions;
        let stream = &mut self.warps[warp];
        stream.begin_record(form, base);
        if !has_shape {
            // `form` left them encoded behind its key.
            stream.piece.extend_from_slice(&self.scratch[BARE_KEY_BYTES..]);
        }
        Ok(())
    }

    #[inline]
    fn end_record(&mut self, warp: usize) -> Result<()> {
        let stream = &mut self.warps[warp];
        if stream.piece.len() >= PIECE_BYTES {
            stream.end_piece(|piece| self.trace.frame(piece))?;
        }
        Ok(())
    }

    /// Takes the latest record out of the count of instructions: the one before it needed several.
    pub(crate) fn uncount_instruction(&mut self) {
        self.entry.warp_instructions -= 1;
    }

    /// The form for a record, and whether that form holds its lanes.
    fn form(&mut self, site: Site, operand: OperandKind, lanes: &Lanes) -> Result<(u32, bool)> {
        let entry = self.sites.get_mut(site.0 as usize).ok_or_else(foreign)?;
        if let Some((_, _, form)) = entry.recent.as_ref().filter(|recent| recent.0 == operand && recent.1 == *lanes) {
            return Ok((*form, true));
        }
        let key = &mut self.scratch;
        key.clear();
        key.extend(site.0.to_le_bytes());
        key.push(operand as u8);
        lanes.encode(key);
        let has_shape = self.form_ids.contains_key(key) || {
            let checksum = crc32fast::hash(key);
            let recurs = std::mem::replace(&mut self.sightings[checksum as usize % SIGHTINGS], checksum) == checksum;
            recurs && self.tables.forms.len() < MAX_SHAPED_FORMS
        };
        let key = if has_shape { &key[..] } else { &key[..BARE_KEY_BYTES] };
        let form = match self.form_ids.get(key) {
            Some(&form) => form,
            None => {
                let SiteEntry { instruction, step_list, .. } = *entry;
                check_suits(operand, &self.tables.instructions[instruction as usize])?;
                let form = self.tables.forms.len() as u32;
                self.tables.forms.push(Form { instruction, step_list, operand, lanes: key[BARE_KEY_BYTES..].to_vec() });
                self.form_ids.insert(key.to_vec(), form);
                form
            }
        };
        if has_shape {
            entry.recent = Some((operand, lanes.clone(), form));
        }
        Ok((form, has_shape))
    }

    fn end_block(&mut self) -> Result<()> {
        let Some(index) = self.open_block else { return Ok(()) };
        if self.chunk.is_empty() {
            self.tables.chunks.push(Chunk { offset: 0, first_block: index });
            self.chunk_end = (index, Anchors::default());
        }
        let (previous_index, previous_anchors) = self.chunk_end;
        let mut anchors = self.warps[0].first_anchors(&previous_anchors);
        self.chunk_end = (index, anchors);
        varint::put(&mut self.chunk, index - previous_index);
        put_anchors(&mut self.chunk, &previous_anchors, &anchors);
        self.scratch.clear();
        for warp in &mut self.warps {
            warp.end_piece(|piece| self.trace.frame(piece))?;
            warp.finish(&mut self.scratch, &mut anchors);
        }
        varint::put_counted(&mut self.chunk, &self.scratch);
        self.entry.blocks += 1;
        if self.chunk.len() >= CHUNK_BYTES { self.end_chunk() } else { Ok(()) }
    }

    fn end_chunk(&mut self) -> Result<()> {
        if let Some(chunk) = self.tables.chunks.last_mut().filter(|_| !self.chunk.is_empty()) {
            chunk.offset = self.trace.frame(&self.chunk)?;
            self.chunk.clear();
        }
        Ok(())
    }

    fn find_original(&mut self) -> Result<Option<(Original, Shifts)>> {
        let candidates = self.trace.originals.candidates(&self.entry);
        if candidates.is_empty() || self.entry.blocks == 0 {
            return Ok(None);
        }
        self.trace.read_back(|file| {
            for original in candidates {
                if let Some(shifts) = repeats::shifts_from(original, file, &self.entry, &self.tables)? {
                    return Ok(Some((original, shifts)));
                }
            }
            Ok(None)
        })
    }

    /// Writes the tables. If the launch repeats an earlier one, its shifts take the place of its frames.
    fn write_tables(&mut self) -> Result<()> {
        if !self.tables.extensions.is_empty() {
            // It is small already, and comparing all its blocks would take the time that was saved.
            (self.entry.tables_offset, self.trace.needs_version_3) = (self.trace.frame(&self.tables.encode())?, true);
            return Ok(());
        }
        let original = if let Some((original, shifts)) = self.find_original()? {
            self.trace.truncate(self.start)?;
            self.trace.make_repeat(&mut self.entry, original.index, &shifts)?;
            original
        } else {
            self.entry.tables_offset = self.trace.frame(&self.tables.encode())?;
            Original { index: self.trace.launches, tables_offset: self.entry.tables_offset }
        };
        self.trace.originals.prefer(&self.entry, original);
        Ok(())
    }

    /// Ends the open block and adds the kernel to the trace.
    pub fn finish(self) -> Result<()> {
        self.store().map(drop)
    }

    /// The same, for a source that may want to [repeat](TraceWriter::repeat) it.
    pub(crate) fn store(mut self) -> Result<Stored> {
        self.end_block()?;
        self.end_chunk()?;
        self.entry.blocks += self.tables.extensions.iter().map(|extension| extension.blocks() - 1).sum::<u64>();
        self.write_tables()?;
        let taken = |instruction: &Instruction| match instruction.operation {
            Operation::Barrier { id: Some(id @ ..MAX_BARRIERS), .. } => id + 1,
            _ => 0,
        };
        let launch = &mut self.entry.launch;
        launch.barriers = self.tables.instructions.iter().map(taken).fold(launch.barriers, u8::max);
        let index = self.trace.launches;
        self.trace.add_launch(&self.entry);
        Ok(Stored { entry: self.entry, index, instructions: self.tables.instructions.len() })
    }
}

fn foreign() -> Error {
    Error::input("an instruction or site of another kernel was used; add it to this one")
}

fn check_suits(operand: OperandKind, instruction: &Instruction) -> Result<()> {
    let Instruction { operation, space, width, .. } = instruction;
    if operand.suits(instruction) {
        return Ok(());
    }
    Err(Error::input(format!(
        "{operation:?} of {width} bytes a lane in {space:?} memory cannot take the operand {operand:?}"
    )))
}
