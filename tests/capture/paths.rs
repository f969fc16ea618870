//! What a warp is taken to have done between its events.

use warpsim::trace::{Caching, Class, Fetch, Instruction, Marks, Operand, Operation, Space};

use super::rig::*;
use crate::command::*;

const X: u64 = 0x7000_0000;
const LOAD: &str = "LDG.E R0, desc[UR4][R2.64]";

pub(crate) fn records(ended: &Ended) -> Vec<(Instruction, u32, Operand, u64)> {
    let trace = ended.trace();
    let kernel = trace.kernel(0).unwrap();
    let block = kernel.blocks_from(0).next().unwrap().unwrap();
    let awaited = |record: &warpsim::trace::Record| record.steps.iter().fold(0, |all, step| all | step.awaits_memory);
    let all = kernel.warp(&block, 0).unwrap().map(Result::unwrap);
    all.map(|record| (record.instruction.clone(), record.mask, record.operand.clone(), awaited(&record))).collect()
}

pub(crate) fn operations(ended: &Ended) -> Vec<Operation> {
    records(ended).into_iter().map(|(instruction, ..)| instruction.operation).collect()
}

pub(crate) fn marks(ended: &Ended) -> Marks {
    ended.trace().launches().next().unwrap().marks
}

/// Warp instructions, and whether any were guessed.
fn count(code: &str, arguments: &[u32], events: &[Event]) -> (u64, bool) {
    let ended = follow(code, arguments, events);
    (ended.trace().kernel(0).unwrap().warp_instructions(), marks(&ended).cycles_guessed)
}

#[test]
fn arguments_decide_loops_without_accesses() {
    let code = "MOV R4, RZ; .L0:; FFMA R0, R0, R0, R0; VIADD R4, R4, 0x1; ISETP.LT.AND P0, PT, R4, c[0x0][0x210], PT; @P0 BRA `(.L0); EXIT";
    assert_eq!(
        [3, 50_000].map(|rounds| count(code, &[rounds], &[exit(5, ALL)])),
        [(2 + 4 * 3, false), (2 + 4 * 50_000, false)]
    );
}

#[test]
fn lanes_that_part_run_both_sides_and_join() {
    let code = "S2R R4, SR_TID.X; ISETP.GE.AND P0, PT, R4, c[0x0][0x210], PT; @P0 BRA `(.L0); FADD R0, R0, 1; FADD R0, R0, 1; BRA `(.L1)
                .L0:; FMUL R0, R0, 2; .L1:; BSYNC B0; FADD R0, R0, 1; EXIT";
    assert_eq!([0, 10, 32].map(|first| count(code, &[first], &[exit(9, ALL)])), [(7, false), (10, false), (9, false)]);
}

#[test]
fn events_decide_what_depends_on_the_data() {
    let code = format!(".L0:; {LOAD}; STS [R9], R0; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA `(.L0); BSYNC B0; EXIT");
    let round = |mask, base| [global(0, mask, base), event(Kind::Shared, 1, mask, &[0, 4])];
    let events = [&round(ALL, X)[..], &round(0xff, X + 128), &round(1, X + 256), &[exit(5, ALL)]].concat();
    assert_eq!(count(&code, &[], &events), (3 * 4 + 2, false));
}

#[test]
fn a_guess_runs_bodies_and_skips_slow_paths() {
    let code = format!(
        "{LOAD}; FSETP.GT.AND P0, PT, R0, RZ, PT; @P0 BRA `(.L0); FADD R0, R0, 1; .L0:
         FCHK P1, R0, 3; @!P1 BRA `(.L1); MOV R8, 0x80; CALL.REL.NOINC `(slow); .L1:; EXIT
         slow:; FADD R0, R0, 1; RET.REL.NODEC R8 `(add)"
    );
    let ended = follow(&code, &[], &[global(0, ALL, X), exit(8, ALL)]);
    let (text, report) = (succeeds(&["run", &ended.path]), json(&["run", &ended.path]));
    assert!(
        text.contains("7 warp instructions")
            && text.contains("in part on a guess")
            && text.contains("2 of its 2 branches"),
        "{text}"
    );
    assert!(report["kernels"][0]["cycles_guessed"] == true && report["total"]["cycles_guessed"] == true);
}

#[test]
fn a_guess_lets_an_assertion_pass() {
    let code =
        format!("{LOAD}; ISETP.GE.AND P0, PT, R0, RZ, PT; @P0 BRA `(.L0); MOV R8, 0x7; CALL.ABS.NOINC R14; .L0:; EXIT");
    assert_eq!(count(&code, &[], &[global(0, ALL, X), exit(5, ALL)]), (4, true));
}

#[test]
fn steps_have_the_compilers_stalls_and_what_they_fetch() {
    // The words give stalls of 5, 13, 5, 1 and 5 cycles.
    let code =
        "IMAD.WIDE R2, R4, R6, R8; 0x000fca0000000000; ISETP.NE.AND P0, PT, RZ, -c[0x0][0x218], PT; 0x000fda0000000000
                BRA `(.L0); 0x000fea0000000000; NOP; 0x000fe20000000000; .L0:; EXIT; 0x000fea0000000000";
    let trace = follow(code, &[], &[exit(4, ALL)]).trace();
    let kernel = trace.kernel(0).unwrap();
    let block = kernel.blocks_from(0).next().unwrap().unwrap();
    let step = kernel.warp(&block, 0).unwrap().next().unwrap().unwrap().steps[0].clone();
    assert_eq!([step.depth(Class::Idle), step.depth(Class::Control), step.wide_multiplies], [16 * 20, 16, 1]);
    let argument = Fetch::Constant { bank: 0, offset: 0x200, is_loaded: false };
    let code = |start, end| Fetch::Code { start, end };
    assert_eq!(step.fetches, [code(0, 0x20), argument, code(0x20, 0x30), code(0x40, 0x50)]);
}

#[test]
fn retries_for_a_lock_are_kept_as_one() {
    let tries = |opcode: &str| {
        let code =
            format!(".L0:; {opcode} PT, R4, [R2], R6, R7; ISETP.NE.AND P0, PT, R4, RZ, PT; @P0 BRA `(.L0); EXIT");
        count(&code, &[], &[vec![global(0, 1, X); 50], vec![exit(3, ALL)]].concat()).0
    };
    assert_eq!([tries("ATOMG.E.CAS.STRONG.GPU"), tries("ATOMG.E.ADD.STRONG.GPU")], [4, 151]);
}

#[test]
fn functions_return_to_their_callers() {
    let code = format!(
        "MOV R8, 0x20; CALL.REL.NOINC `(get); NOP; MOV R8, 0x50; CALL.REL.NOINC `(get); EXIT; get:; {LOAD}; RET.REL.NODEC R8 `(add)"
    );
    assert_eq!(count(&code, &[], &[global(6, ALL, X), global(6, ALL, X + 128), exit(5, ALL)]), (10, false));
}

#[test]
fn an_event_off_every_route_is_kept_and_marked() {
    let ended = follow(
        &format!("{LOAD}; {LOAD}; EXIT"),
        &[],
        &[global(1, ALL, X), global(0, ALL, X), global(900, 1, X), global(1, ALL, X), exit(2, ALL)],
    );
    assert_eq!(
        operations(&ended),
        [Operation::Load, Operation::Load, Operation::Load, Operation::Load, Operation::Exit]
    );
    assert!(marks(&ended).cycles_guessed && !marks(&ended).traffic_missing);
    assert!(marks(&follow(&format!("{LOAD}; EXIT"), &[], &[exit(1, ALL)])).traffic_missing);
}

#[test]
fn records_have_hints_lines_and_dependencies() {
    let code = "//## File \"/cuda/bin/../include/loads.h\", line 9 inlined at \"k.cu\", line 4
                //## File \"k.cu\", line 4
                LDG.E.64.STRONG.GPU R4, desc[UR4][R2.64]; LDG.E R6, desc[UR4][R2.64]; ST.E desc[UR4][R2.64], R5; EXIT";
    let scattered = Event { details: 0, ..event(Kind::Global, 1, 0b1101, &[X, X + 999, X + 40]) };
    let found = records(&follow(
        code,
        &[],
        &[global(0, ALL, X), scattered, event(Kind::Shared, 2, ALL, &[0x400, 4]), exit(3, ALL)],
    ));
    let first = &found[0].0;
    assert_eq!(
        (first.width, first.hints.caching, first.file.as_deref(), first.line),
        (8, Caching::L2Only, Some("k.cu"), Some(4))
    );
    assert_eq!([0, 2, 3].map(|lane| found[1].2.addresses().unwrap()[lane]), [X, X + 999, X + 40]);
    assert_eq!((found[2].0.space, found[2].3), (Space::Shared, 0b10));
}

#[test]
fn spills_and_arrivals_come_from_the_code() {
    let code = r#"LDC R1, c[0x0][0x28]; VIADD R1, R1, 0xfffffff0; MOV R4, 0x3; STL [R1+0x4], R4 (*"SpillRefill"*); STL [R1+0x8], R0
                  LDL R5, [R1+0x4] (*"SpillRefill"*); BAR.ARV R5, 0x40; BAR.SYNC 0x0; EXIT"#;
    let found = records(&follow(
        code,
        &[],
        &[event(Kind::Local, 4, ALL, &[0xff_faf8, 0]), event(Kind::Barrier, 7, ALL, &[0, 0]), exit(8, ALL)],
    ));
    let stack = |at: usize| (found[at].0.operation, found[at].2.addresses().unwrap()[0]);
    assert_eq!(
        [0, 1, 2].map(stack),
        [(Operation::Store, 0xff_faf4), (Operation::Store, 0xff_faf8), (Operation::Load, 0xff_faf4)]
    );
    let barriers = [(Some(3), Some(64), false), (Some(0), None, true)].map(|(id, threads, waits)| Operation::Barrier {
        id,
        threads,
        waits,
    });
    assert_eq!([found[3].0.operation, found[4].0.operation], barriers);
}

#[test]
fn a_copy_through_l1_takes_a_wavefront_for_each_line() {
    let wavefronts = |modifier: &str, source: [u64; 2]| {
        let code = format!("LDGSTS.E{modifier} [R4], desc[UR4][R2.64]; LDGDEPBAR; DEPBAR.LE SB0, 0x0; EXIT");
        let ended =
            follow(&code, &[], &[event(Kind::AsyncCopy, 0, ALL, &[source[0], source[1], 0x400, 4]), exit(3, ALL)]);
        assert_eq!(operations(&ended)[1..3], [Operation::AsyncCommit, Operation::AsyncWait { pending: 0 }]);
        let total = &json(&["run", &ended.path])["total"];
        [&total["global"]["load"]["requests"], &total["shared"]["wavefronts"]].map(|count| count.as_u64().unwrap())
    };
    assert_eq!(
        [wavefronts("", [X, 4]), wavefronts("", [X, 16]), wavefronts(".BYPASS", [X, 16]), wavefronts("", [0, 0])],
        [[1, 1], [1, 4], [1, 1], [0, 1]]
    );
}

#[test]
fn polling_is_kept_as_one_load() {
    let code = ".L0:; LDG.E.STRONG.SYS R4, desc[UR4][R2.64]; ISETP.NE.AND P0, PT, R4, RZ, PT; @P0 BRA `(.L0); EXIT";
    assert_eq!(count(code, &[], &[vec![global(0, ALL, X); 500], vec![exit(3, ALL)]].concat()), (4, true));
    // A search in which the first lane stays put.
    let search = (1..=100).map(|round| event(Kind::Global, 0, ALL, &[X, 4 * round])).chain([exit(3, ALL)]);
    assert_eq!(count(code, &[], &Vec::from_iter(search)), (301, false));
    assert_eq!(
        count(&code.replace(".STRONG.SYS", ""), &[], &[vec![global(0, ALL, X); 5], vec![exit(3, ALL)]].concat()),
        (16, false)
    );
}

#[test]
fn lanes_that_spin_beside_the_others_do_not_hold_them_up() {
    let code = "S2R R4, SR_TID.X; ISETP.NE.AND P0, PT, R4, RZ, PT; MOV R5, RZ; @P0 BRA `(.L1)
                .L0:; @!P0 LDS R5, [RZ]; ISETP.EQ.AND P1, PT, R5, RZ, PT; @P1 BRA `(.L0); .L1:; STS [RZ], R4; EXIT";
    let store = |mask| event(Kind::Shared, 7, mask, &[0, 0]);
    assert!(count(code, &[], &[store(!1), event(Kind::Shared, 4, 1, &[0, 0, 1]), store(1), exit(8, ALL)]).0 < 20);
}

#[test]
fn events_that_fit_nowhere_count_as_missing_traffic() {
    let child = Event { block_and_warp: (9, 0), ..global(0, ALL, X) };
    for stray in [child, global(0, ALL, X)] {
        assert!(marks(&follow("NEWLOAD R0, [R2]; EXIT", &[], &[stray, exit(1, ALL)])).traffic_missing);
    }
}

#[test]
fn lanes_that_reach_an_exit_together_leave_as_one_however_tracing_splits_them() {
    let records = |groups: &[u32]| {
        let exits = groups.iter().map(|&lanes| exit(2, lanes));
        let events = Vec::from_iter([global(0, ALL, X)].into_iter().chain(exits));
        let trace = follow(&format!("{LOAD}; FADD R0, R0, 1; EXIT"), &[], &events).trace();
        let kernel = trace.kernel(0).unwrap();
        let block = kernel.blocks_from(0).next().unwrap().unwrap();
        Vec::from_iter(kernel.warp(&block, 0).unwrap().map(|record| format!("{:?}", record.unwrap())))
    };
    assert_eq!([records(&[0xffff_0000, 1, 0xfffe]), records(&[2, !2])], [records(&[ALL]), records(&[ALL])]);
}
