//! What a SASS opcode means to the memory system, and which registers it really uses.

use crate::trace::{Caching, Class, Hints, Instruction, L2Policy, Mbarrier, Operation, Priority, Space, Update};

#[derive(Debug, PartialEq)]
pub(crate) enum Meaning {
    Arithmetic {
        class: Class,
        /// Its tensor work, or a lane's floating-point operations.
        work: u32,
    },
    /// A generic access has its space decided by each execution's addresses.
    Access {
        instruction: Instruction,
        generic: bool,
    },
    Control(Instruction),
    /// A TMA copy, which has transfers instead of lanes.
    Bulk(Instruction),
    /// An operation on a barrier in shared memory, which bulk loads signal.
    Mbarrier {
        waits: bool,
    },
    /// Moves data in a way that text traces give no lane addresses for.
    Unmodelled,
    /// A tracer's marker, which the GPU never executed.
    Marker,
}

/// Whether a `wgmma` with these general registers reads A from shared memory. If not, A comes before the accumulator.
pub(crate) fn has_shared_a(sources: &[u8], destinations: &[u8]) -> bool {
    sources.len() < 2 || sources[0] == u8::MAX || destinations.contains(&sources[0])
}

/// An opcode in upper case, split at its dots.
pub(crate) struct Opcode<'a> {
    mnemonic: &'a str,
    modifiers: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let mut parts = text.split('.');
        Self { mnemonic: parts.next().unwrap_or_default(), modifiers: parts.collect() }
    }

    fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub(crate) fn meaning(&self, immediates: &[i64], has_addresses: bool) -> Meaning {
        let access = |operation, space: Option<Space>| {
            let mut instruction = Instruction::access(operation, space.unwrap_or(Space::Global), self.width());
            instruction.hints = self.hints();
            instruction.update = self.update();
            Meaning::Access { instruction, generic: space.is_none() }
        };
        let control = |operation| Meaning::Control(Instruction::control(operation));
        let bulk = |operation| Meaning::Bulk(Instruction::control(operation));
        let last_immediate = immediates.iter().rev().find(|&&n| n != 0).map_or(0, |&n| n as u32);
        match self.mnemonic {
            "LDG" => access(Operation::Load, Some(Space::Global)),
            "LDS" => access(Operation::Load, Some(Space::Shared)),
            "LDL" => access(Operation::Load, Some(Space::Local)),
            "LD" => access(Operation::Load, None),
            "STG" => access(Operation::Store, Some(Space::Global)),
            "STS" => access(Operation::Store, Some(Space::Shared)),
            "STL" => access(Operation::Store, Some(Space::Local)),
            "ST" => access(Operation::Store, None),
            "ATOMG" => access(Operation::Atomic, Some(Space::Global)),
            "ATOMS" => access(Operation::Atomic, Some(Space::Shared)),
            "ATOM" => access(Operation::Atomic, None),
            "REDG" => access(Operation::Reduction, Some(Space::Global)),
            "RED" => access(Operation::Reduction, None),
            "LDGSTS" => access(Operation::AsyncCopy, Some(Space::Global)),
            "LDSM" => access(Operation::MatrixLoad, Some(Space::Shared)),
            "STSM" => access(Operation::MatrixStore, Some(Space::Shared)),
            "CCTL" if self.has("PML2") => access(Operation::Prefetch, Some(Space::Global)),
            "CCTL" if self.has("PF1") || self.has("PF2") => access(Operation::Prefetch, None),
            "CCTLL" if self.has("PF1") || self.has("PF2") => access(Operation::Prefetch, Some(Space::Local)),
            "LDC" if has_addresses => access(Operation::Load, Some(Space::Constant)),
            "STAS" => access(Operation::Store, Some(Space::Cluster)),
            "REDAS" => access(Operation::Reduction, Some(Space::Cluster)),
            "UBLKCP" | "UBLKRED" if !self.has("G") => bulk(Operation::BulkClusterCopy),
            // The destination's space comes first.
            "UBLKCP" if self.modifiers.iter().find(|&&m| m == "S" || m == "G") == Some(&"G") => {
                bulk(Operation::BulkStore)
            }
            "UTMALDG" | "UBLKCP" => bulk(Operation::BulkLoad),
            "UTMASTG" => bulk(Operation::BulkStore),
            "UTMAREDG" | "UBLKRED" => bulk(Operation::BulkReduction),
            "UTMAPF" | "UBLKPF" => bulk(Operation::BulkPrefetch),
            "SYNCS" | "ARRIVES" if has_addresses => Meaning::Mbarrier { waits: self.has("PHASECHK") },
            "LDGDEPBAR" | "UTMACMDFLUSH" => control(Operation::AsyncCommit),
            "DEPBAR" => control(Operation::AsyncWait { pending: last_immediate }),
            "WARPGROUP" if self.has("DEPBAR") => {
                control(Operation::MatrixWait { pending: Some(last_immediate).filter(|&n| n > 0) })
            }
            "BAR" => control(self.barrier(immediates)),
            "CCTL" if self.has("IVALL") => control(Operation::Invalidate),
            "MEMBAR" if !self.has("CTA") => control(Operation::Fence),
            "UCGABAR_ARV" => control(Operation::ClusterArrive),
            "UCGABAR_WAIT" => control(Operation::ClusterWait),
            "PREEXIT" => control(Operation::LaunchDependents),
            "ACQBULK" => control(Operation::AwaitPrerequisite),
            "EXIT" => control(Operation::Exit),
            "TEX" | "TEXS" | "TLD" | "TLDS" | "TLD4" | "TLD4S" | "TXD" | "SULD" | "SUST" | "SUATOM" | "SURED"
            | "LDGMC" | "USTGR" | "UREDGR" | "UMEMSETS" | "UTCCP" => Meaning::Unmodelled,
            // Blackwell's tensor cores take their shape and their operands' places from registers.
            other if other.starts_with("UTC") && other.ends_with("MMA") => Meaning::Unmodelled,
            "REPLAY_START" | "REPLAY_END" => Meaning::Marker,
            _ => Meaning::Arithmetic { class: self.class(), work: self.tensor_work() + self.flops() },
        }
    }

    /// Tracers keep one or two of the operands `id, threads`. A thread count is never below 32.
    fn barrier(&self, immediates: &[i64]) -> Operation {
        let id = immediates.first().filter(|id| (0..16).contains(*id)).map(|&id| id as u8);
        let threads = immediates.iter().find(|&&n| (32..=2048).contains(&n) && n % 32 == 0).map(|&n| n as u32);
        Operation::Barrier { id, threads, waits: !self.has("ARV") }
    }

    fn class(&self) -> Class {
        match self.mnemonic {
            "FADD" | "FADD32I" | "FMUL" | "FMUL32I" | "FFMA" | "FFMA32I" | "HADD2" | "HMUL2" | "HFMA2" => Class::Float,
            "IMAD" | "IMAD32I" | "IMUL" | "IMUL32I" | "XMAD" | "IDP" | "IDP4A" | "VIADD" => Class::Multiply,
            "DADD" | "DMUL" | "DFMA" | "DSETP" | "DMNMX" => Class::Double,
            "MUFU" | "FCHK" | "F2F" | "F2I" | "I2F" | "I2I" | "FRND" | "POPC" | "FLO" | "BREV" => Class::Special,
            "HMMA" | "QMMA" if self.has("F32") && !self.has("SF") => Class::Tensor,
            "HMMA" | "QMMA" | "OMMA" | "IMMA" | "BMMA" => Class::NarrowTensor,
            "DMMA" => Class::DoubleTensor,
            "HGMMA" | "IGMMA" | "QGMMA" | "BGMMA" => Class::AsyncTensor,
            "LDC" => Class::Constant,
            "SHFL" | "MATCH" | "MOVM" => Class::Shuffle,
            "S2R" => Class::System,
            "BRA" | "BRX" | "JMP" | "JMX" | "CALL" | "RET" | "BSYNC" | "SYNC" | "BRK" => Class::Control,
            "NOP" | "BSSY" | "SSY" | "WARPSYNC" | "WARPGROUP" | "YIELD" => Class::Idle,
            "S2UR" | "R2UR" | "VOTEU" | "REDUX" => Class::Uniform,
            other if other.starts_with('U') => Class::Uniform,
            _ => Class::Integer,
        }
    }

    fn flops(&self) -> u32 {
        match self.mnemonic {
            "FADD" | "FADD32I" | "FMUL" | "FMUL32I" | "DADD" | "DMUL" => 1,
            "FFMA" | "FFMA32I" | "DFMA" | "HADD2" | "HMUL2" => 2,
            // The other form is mostly ptxas's way to set a register.
            "HFMA2" if !self.has("MMA") => 4,
            _ => 0,
        }
    }

    /// One warp's share of a matrix instruction: `16816` is 16 x 8 x 16, and four warps share a `64x128x16`.
    fn tensor_work(&self) -> u32 {
        let shape = self.modifiers.iter().find(|m| m.starts_with(|c: char| c.is_ascii_digit())).copied().unwrap_or("");
        let side = |text: &str| text.parse::<u32>().unwrap_or(1).min(256);
        let multiply_adds = match (self.class(), shape.strip_prefix("168"), shape.strip_prefix("88")) {
            (Class::AsyncTensor, ..) => shape.splitn(3, 'X').map(side).product::<u32>() / 4,
            (class, ..) if !class.is_tensor() => return 0,
            _ if shape.contains('X') => shape.splitn(3, 'X').map(side).product(),
            (_, Some(k), _) => 16 * 8 * side(k),
            (_, _, Some(k)) => 8 * 8 * side(k),
            _ => 16 * 8 * 8,
        };
        let half_precision_equivalent = match self.mnemonic.chars().next() {
            Some('D') => multiply_adds * 16,
            Some('O') => multiply_adds / 4,
            Some('I') if self.has("S4") || self.has("U4") => multiply_adds / 4,
            Some('I' | 'Q') => multiply_adds / 2,
            Some('B') => multiply_adds / 16,
            _ if self.has("TF32") => multiply_adds * 2,
            _ => multiply_adds,
        };
        // A sparse product skips half of its shape.
        (half_precision_equivalent / (1 + u32::from(self.has("SP")))).div_ceil(256)
    }

    /// How many times `LDSM` or `STSM` moves eight rows of 16 bytes. A 16 x 16 matrix of bytes counts twice.
    fn matrices(&self) -> Option<u8> {
        let count = if self.has("4") { 4 } else { 1 + u8::from(self.has("2")) };
        matches!(self.mnemonic, "LDSM" | "STSM").then_some((count << u8::from(self.has("MT1616"))).min(4))
    }

    /// Only the arrivals that return no state can.
    pub(crate) fn may_arrive_in_another_block(&self) -> bool {
        self.has("ARRIVE") && self.has("RED")
    }

    /// `st.async` and `red.async`, which also tell an mbarrier of their bytes.
    pub(crate) fn is_async_store(&self) -> bool {
        matches!(self.mnemonic, "STAS" | "REDAS")
    }

    /// What `SYNCS` or `ARRIVES` does to a barrier, given the low word of its last operand.
    pub(crate) fn mbarrier(&self, operand: u32) -> Option<Mbarrier> {
        const COUNT_LIMIT: u32 = 1 << 20;
        // `A1T0` gives the arrivals and the bytes: none, one, the operand (R), or its negation (X).
        let amounts = self.modifiers.iter().find_map(|modifier| match modifier.as_bytes() {
            &[b'A', arrivals, b'T', bytes] => Some([arrivals, bytes]),
            _ => None,
        });
        let [arrivals, bytes] = amounts.unwrap_or(*b"1R").map(|amount| match amount {
            b'R' => operand,
            b'X' => operand.wrapping_neg(),
            digit => u32::from(digit == b'1'),
        });
        Some(match self.mnemonic {
            "ARRIVES" if self.has("TRANSCNT") => Mbarrier::ArriveAfterCopies { arrivals: 0, bytes: -1 },
            "ARRIVES" => Mbarrier::ArriveAfterCopies { arrivals: 1, bytes: 0 },
            // A barrier holds its count negated, from bit 1 up.
            "SYNCS" if self.has("EXCH") => {
                Mbarrier::Init { arrivals: (operand >> 1).wrapping_neg() % COUNT_LIMIT, odd: false }
            }
            "SYNCS" if self.has("PHASECHK") => Mbarrier::Wait { odd: operand >> 31 == 1 },
            "SYNCS" if self.has("ARRIVE") => {
                Mbarrier::Arrive { arrivals, bytes: bytes as i32, drops: self.has("OPTOUT") }
            }
            _ => return None,
        })
    }

    /// The operation of a `wgmma`. Whatever its type, a row of A or B has 32 bytes, and of a sparse product's B, 64.
    pub(crate) fn matrix_multiply(&self, has_shared_a: bool, commits: bool) -> Option<Operation> {
        let columns = self.modifiers.iter().find_map(|shape| shape.split('X').nth(1)?.parse::<u32>().ok())?.min(256);
        let sparsity = 1 + u32::from(self.has("SP"));
        (self.class() == Class::AsyncTensor).then(|| Operation::MatrixMultiply {
            work: self.tensor_work(),
            a_bytes: 64 * 32 * u32::from(has_shared_a),
            b_bytes: columns * 32 * sparsity,
            commits,
        })
    }

    /// The lanes whose addresses count: `ldmatrix` uses eight for each matrix.
    pub(crate) fn addressing_lanes(&self) -> u32 {
        self.matrices().map_or(u32::MAX, |matrices| u32::MAX >> (32 - 8 * matrices))
    }

    /// Whether `bytes` is the width, or what Accel-Sim's tracer takes for it.
    pub(crate) fn may_be_listed_as(&self, bytes: i64) -> bool {
        let bits = self.modifiers.iter().find_map(|modifier| modifier.trim_start_matches('U').parse::<i64>().ok());
        bytes == bits.map_or(4, |bits| bits / 8) || bytes == i64::from(self.width())
    }

    /// Bytes per lane. Traces have a column for this, but it is wrong for signed and float types.
    fn width(&self) -> u8 {
        // As in `64`, `S8` or `BF16X4`.
        let bytes = |modifier: &&str| {
            let (bits, count) = modifier.split_once('X').unwrap_or((modifier, "1"));
            let bits = ["U", "S", "F", "BF"].iter().find_map(|kind| bits.strip_prefix(kind)).unwrap_or(bits);
            let bits = bits.parse::<u16>().ok()?.checked_mul(count.parse().ok()?)?;
            (bits.is_power_of_two() && (8..=256).contains(&bits)).then_some((bits / 8) as u8)
        };
        if self.matrices().is_some() { 16 } else { self.modifiers.iter().find_map(bytes).unwrap_or(4) }
    }

    fn update(&self) -> Update {
        let is_float = |modifier: &&str| ["F16", "BF16", "F32", "F64"].iter().any(|float| modifier.starts_with(float));
        match (self.has("POPC"), self.modifiers.iter().any(is_float)) {
            (true, _) => Update::CountLanes,
            (_, true) => Update::Float,
            _ => Update::Integer,
        }
    }

    fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        let policy = |priority| Some(L2Policy { priority, sixteenths: 16, evicts_others_first: false });
        for &modifier in &self.modifiers {
            match modifier {
                "GPU" | "SYS" if self.has("STRONG") => hints.caching = Caching::L2Only,
                "CG" | "CV" | "MMIO" | "BYPASS" | "PF2" => hints.caching = Caching::L2Only,
                "PML2" => (hints.caching, hints.l2_policy) = (Caching::L2Only, policy(Priority::Last)),
                "ELL2" => hints.l2_policy = policy(Priority::Last),
                "EFL2" => hints.l2_policy = policy(Priority::First),
                "SM" | "CTA" | "CA" if hints.caching == Caching::Default => hints.caching = Caching::AllLevels,
                "EF" | "CS" => hints.caching = Caching::EvictFirst,
                "EL" => hints.caching = Caching::EvictLast,
                "LU" => hints.caching = Caching::LastUse,
                "NA" => hints.caching = Caching::NoAllocate,
                "CONSTANT" | "CI" => hints.read_only = true,
                "LTC64B" => hints.l2_prefetch_bytes = 64,
                "LTC128B" => hints.l2_prefetch_bytes = 128,
                "LTC256B" => hints.l2_prefetch_bytes = 256,
                _ => {}
            }
        }
        hints
    }

    /// The registers read and written. A trace names only the first of a wide operand's.
    pub(crate) fn registers(&self, sources: &[u8], destinations: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let data = self.matrices().unwrap_or(self.width().div_ceil(4));
        let is_access = matches!(self.meaning(&[], false), Meaning::Access { .. });
        let class = self.class();
        let source_span = |position: usize| match class {
            _ if is_access && position == 0 => 1 + u8::from(self.has("E")),
            _ if is_access && self.mnemonic == "LDGSTS" => 2,
            _ if is_access => data,
            Class::Double => 2,
            Class::Tensor if self.tensor_work() >= 8 && position == 0 => 4,
            Class::Tensor => 2,
            _ => 1,
        };
        let destination_span = match class {
            _ if is_access || class == Class::Constant => data,
            Class::Double | Class::Tensor => 2,
            _ => 1 + u8::from(self.has("WIDE")),
        };
        // R255 is always zero, and saturation leaves it out.
        let span = |first: u8, count: u8| first..first.saturating_add(count);
        let reads = sources.iter().enumerate().flat_map(|(position, &first)| span(first, source_span(position)));
        (reads.collect(), destinations.iter().flat_map(|&first| span(first, destination_span)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn width_comes_from_a_whole_modifier() {
        let opcodes = ["LDG.E", "LDG.E.S8", "RED.E.ADD.F64.RN", "LDG.E.LTC128B.64", "LDSM.16.M88.4", "RED.E.ADD.F16X2"];
        assert_eq!(opcodes.map(|text| Opcode::new(text).width()), [4, 1, 8, 8, 16, 4]);
    }

    #[test]
    fn vectors_of_any_type_have_their_whole_width() {
        let types = ["BF16X2", "BF16X4", "BF16X8", "F16X8", "F32X2", "F32X4"];
        assert_eq!(types.map(|name| Opcode::new(&format!("REDG.E.ADD.{name}.RN")).width()), [4, 8, 16, 16, 8, 16]);
    }

    #[test]
    fn a_matrix_takes_a_lane_for_each_row() {
        let opcodes = ["LDSM.16.M88.2", "LDSM.8.MT1616", "LDSM.U4X16P64TO8.MT1616.2", "STSM.8.MT168.4"];
        assert_eq!(opcodes.map(|text| Opcode::new(text).addressing_lanes().count_ones()), [16, 16, 32, 32]);
    }

    #[test]
    fn only_strong_scopes_skip_l1() {
        let caching =
            ["LDG.E.SYS", "LDG.E.STRONG.SYS", "LDG.E.STRONG.SM"].map(|text| Opcode::new(text).hints().caching);
        assert_eq!(caching, [Caching::Default, Caching::L2Only, Caching::AllLevels]);
    }

    #[test]
    fn wide_operands_span_registers() {
        assert_eq!(Opcode::new("LDG.E.128").registers(&[2], &[4]), (vec![2, 3], vec![4, 5, 6, 7]));
        assert_eq!(Opcode::new("STS.64").registers(&[255, 8], &[]), (vec![8, 9], vec![]));
    }

    #[test]
    fn tensor_work_follows_shape_and_type() {
        let opcodes = ["HMMA.16816.F32", "HMMA.1688.F32.TF32", "IMMA.16832.S8.S8", "HGMMA.64X64X16.F32.BF16", "FFMA"];
        assert_eq!(opcodes.map(|text| Opcode::new(text).tensor_work()), [8, 8, 8, 64, 0]);
        assert_eq!(Opcode::new("HMMA.SP.16832.F32").tensor_work(), 8);
    }
}
