//! Every form of load, store, atomic and fence, against what ptxas makes of it. `forms/assemble.py` records that.

use std::collections::HashSet;

use warpsim::trace::{Caching, Instruction, Operation, Space, Update};

use super::{Scratch, records, traced};

/// What the memory system sees of an instruction.
#[derive(Debug, PartialEq)]
struct Seen {
    operation: Operation,
    space: Space,
    width: u8,
    /// The caching, the read-only path, and the bytes that L2 fetches.
    hints: (Caching, bool, u16),
    update: Update,
    lanes: u32,
}

impl Seen {
    fn of(instruction: &Instruction, lanes: u32) -> Self {
        let Instruction { operation, space, width, hints, update, .. } = *instruction;
        Self {
            operation,
            space,
            width,
            hints: (hints.caching, hints.read_only, hints.l2_prefetch_bytes),
            update,
            lanes,
        }
    }

    /// A generic access goes to global memory here.
    fn in_machine_code(opcode: &str, has_leader: bool) -> Option<Self> {
        let words: Vec<_> = opcode.split('.').collect();
        let has = |any: &[&str]| any.iter().any(|word| words.contains(word));
        let operation = match words[0] {
            "LD" | "LDG" | "LDS" => Operation::Load,
            "ST" | "STG" | "STS" => Operation::Store,
            "ATOM" | "ATOMG" | "ATOMS" => Operation::Atomic,
            "RED" | "REDG" => Operation::Reduction,
            "LDGSTS" => Operation::AsyncCopy,
            "CCTL" if has(&["IVALL"]) => return Some(Self::of(&Instruction::control(Operation::Invalidate), 32)),
            "CCTL" => Operation::Prefetch,
            "MEMBAR" if !has(&["CTA"]) => return Some(Self::of(&Instruction::control(Operation::Fence), 32)),
            _ => return None,
        };
        let widths: [(&[_], _); 4] = [
            (&["U8", "S8"], 1),
            (&["U16", "S16"], 2),
            (&["64", "S64", "F64", "F32x2", "F16x4"], 8),
            (&["128", "F32x4"], 16),
        ];
        let cachings: [(&[_], _); 6] = [
            (&["GPU", "SYS", "BYPASS", "PF2", "PML2"], Caching::L2Only),
            (&["EF"], Caching::EvictFirst),
            (&["EL"], Caching::EvictLast),
            (&["LU"], Caching::LastUse),
            (&["NA"], Caching::NoAllocate),
            (&["SM"], Caching::AllLevels),
        ];
        // On Turing, `SYS` without `STRONG` is the plain form.
        let is_plain = has(&["SYS"]) && !has(&["STRONG", "MMIO"]);
        let caching = cachings.into_iter().find(|(any, _)| has(any) && !is_plain).map(|(_, caching)| caching);
        let fetched = words.iter().find_map(|word| word.strip_prefix("LTC")?.strip_suffix('B')?.parse().ok());
        let is_float =
            words.iter().any(|word| ["F16", "BF16", "F32", "F64"].iter().any(|float| word.starts_with(float)));
        Some(Self {
            operation,
            space: if has(&["LDS", "STS", "ATOMS"]) { Space::Shared } else { Space::Global },
            width: widths.into_iter().find(|(any, _)| has(any)).map_or(4, |(_, width)| width),
            hints: (caching.unwrap_or_default(), has(&["CONSTANT"]), fetched.unwrap_or(0)),
            update: if has(&["POPC"]) {
                Update::CountLanes
            } else if is_float {
                Update::Float
            } else {
                Update::Integer
            },
            lanes: if has_leader && matches!(operation, Operation::Atomic | Operation::Reduction) { 1 } else { 32 },
        })
    }
}

/// The instructions that a full warp runs if its generic addresses are global.
fn expected(opcodes: &str) -> Vec<Seen> {
    // From the test for another space up to the store of the result, the code is for that space.
    let (before, other_spaces) = opcodes.split_once("QSPC").unwrap_or((opcodes, ""));
    // A generic atomic of 64 bits is followed by the load and store that stand for it in local memory.
    let is_fallback = |opcode: &&str| opcodes.contains("ATOM.E") && ["LD.E.64", "ST.E.64"].contains(opcode);
    let taken = before
        .split(' ')
        .filter(|opcode| !is_fallback(opcode))
        .chain(other_spaces.split(' ').filter(|opcode| opcode.starts_with("STG")));
    let mut all: Vec<_> = taken.filter_map(|opcode| Seen::in_machine_code(opcode, opcodes.contains("VOTE"))).collect();
    // An atomic may have a second instruction for a warp that is not full, and one fence may be two.
    all.dedup_by(|a, b| a == b && !matches!(a.operation, Operation::Load | Operation::Store));
    by_width(all)
}

/// Without the machine code, the order of loads that leave together is not known.
fn by_width(mut all: Vec<Seen>) -> Vec<Seen> {
    let loads = all.iter().take_while(|seen| seen.operation == Operation::Load).count();
    all[..loads].sort_by_key(|seen| seen.width);
    all
}

fn check(target: &str, gpu: &str, recorded: &str) -> usize {
    let forms: Vec<_> = recorded.lines().map(|line| line.split_once(" =>").unwrap()).collect();
    let mut ptx = format!(".version 9.0 .target {target} .address_size 64 .shared .align 16 .b8 tile[1024];\n");
    let mut options = format!("--gpu {gpu} --arg u32[999] --arg 3");
    for (number, (form, _)) in forms.iter().enumerate() {
        ptx += &include_str!("forms/kernel.ptx").replace("NAME", &format!("k{number}")).replace("FORM", form);
        options += &format!(" --kernel k{number}");
    }
    let scratch = Scratch::new();
    let (trace, mut wrong) = (traced(&scratch, &scratch.write("k.ptx", ptx), &options), String::new());
    for (number, (form, opcodes)) in forms.iter().enumerate() {
        let (mut ours, mut places) = (Vec::new(), HashSet::new());
        for (instruction, mask, _) in records(&trace, number, 0, 0) {
            let is_access = instruction.width > 0 && !matches!(instruction.operation, Operation::Mbarrier(_));
            if (is_access || matches!(instruction.operation, Operation::Fence | Operation::Invalidate))
                && places.insert((instruction.pc, instruction.operation))
            {
                // The load in a leader's loop around a compare-and-swap is the leader's too.
                let is_load = instruction.operation == Operation::Load && opcodes.contains("CAS");
                ours.push(Seen::of(&instruction, if is_load { 32 } else { mask.count_ones() }));
            }
        }
        let ours = by_width(ours);
        if ours != expected(opcodes) {
            wrong += &format!("{form}\n  ptxas:{opcodes}\n  ours: {ours:?}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
    forms.len()
}

#[test]
fn each_form_makes_the_accesses_of_its_machine_code() {
    let count = check("sm_90a", "h100", include_str!("forms/sm_90a.txt"))
        + check("sm_75", "t4", include_str!("forms/sm_75.txt"));
    let claim = format!("{count} forms of");
    assert!(include_str!("../../docs/interpreter.md").contains(&claim), "docs/interpreter.md no longer says {claim}");
}
