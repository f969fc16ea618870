//! Blocks that run on several threads leave the same trace, values and faults as on one.

use std::fs;

use super::{Scratch, exec};
use crate::command::{refuses, succeeds};

/// `%r1` is the block's number, `%r2` the thread's in the grid, and `%a2` that thread's word. The loop makes a block
/// long enough to be worth a thread.
const START: &str =
    "mov.u32 %r1, %ctaid.x; mad.lo.u32 %r2, %r1, 64, %r0; mad.wide.u32 %a2, %r2, 4, %a0; mov.u32 %r8, 0;
                     idle: add.u32 %r8, %r8, 1; setp.lt.u32 %p3, %r8, 200; @%p3 bra idle;";
const LAUNCH: &str = "--grid 600 --block 64 --arg d=u32[99999]:random(999)";

#[test]
fn results_do_not_depend_on_the_threads() {
    let bodies = [
        // In place.
        "ld.global.u32 %r3, [%a2]; mad.lo.u32 %r3, %r3, 3, %r1; st.global.u32 [%a2], %r3;",
        // Floats, whose sum depends on their order.
        "cvt.rn.f32.u32 %r3, %r2; sqrt.rn.f32 %r3, %r3; red.global.add.f32 [%a1], %r3;",
        // Each block reads what the one before it wrote, and that decides an address.
        "ld.global.u32 %r3, [%a2]; rem.u32 %r4, %r3, 999; mad.wide.u32 %a3, %r4, 4, %a0; ld.global.u32 %r4, [%a3];
         add.u32 %r3, %r3, %r4; st.global.u32 [%a2+256], %r3;",
        // Only a late block writes, to a word that all read.
        "ld.global.u32 %r3, [%a0]; setp.eq.u32 %p0, %r2, 30000; @%p0 st.global.u32 [%a1], 5000;
         setp.eq.u32 %p1, %r3, 5000; @%p1 st.global.u32 [%a2], 0;",
        // A block reads back its own write, strays, and races in shared memory.
        ".shared .u32 word; st.global.u32 [%a2], %r2; bar.sync 0; ld.global.u32 %r3, [%a2+4]; st.shared.u32 [word], %r3;
         st.global.u32 [%a2+300000], %r3;",
        ".shared .u32 word; st.shared.u32 [word], %r2; ld.global.u32 %r3, [%a2+300000]; st.global.u32 [%a2], %r3;",
    ];
    for body in bodies {
        let scratch = Scratch::new();
        let kernel = scratch.kernel("", &format!("{START} {body}"));
        let [trace, values] = ["k.wtrace", "d.npy"].map(|name| scratch.path(name));
        let [one, several] = [1, 3].map(|threads| {
            let printed =
                succeeds(&exec(&kernel, &format!("{LAUNCH} --threads {threads} -o {trace} --save d={values}")));
            (printed, fs::read(&trace).unwrap(), fs::read(&values).unwrap())
        });
        assert!(one == several, "{body}\n{}\n{}", one.0, several.0);
    }
}

#[test]
fn the_first_block_that_fails_is_named() {
    let scratch = Scratch::new();
    let kernel = scratch.kernel("", &format!("{START} setp.gt.u32 %p0, %r1, 400; @%p0 trap;"));
    assert!(refuses(&exec(&kernel, &format!("{LAUNCH} --threads 3"))).contains("thread 0 of block 401 traps"));
}
