//! Clusters, grid-wide barriers and the device's runtime.

use warpsim::trace::{Operation, Space};

use super::{Scratch, exec, records, results, traced};
use crate::command::{refuses, succeeds, warpsim};

#[test]
fn a_block_reads_the_shared_memory_of_its_partner() {
    let (scratch, meet) = (Scratch::new(), "barrier.cluster.arrive; barrier.cluster.wait;");
    let body = format!(
        ".shared .u32 own; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ctaid.y; mad.lo.u32 %r1, %r2, 3, %r1; st.shared.u32 [own], %r1; {meet}
         mov.u32 %r3, %cluster_ctarank; xor.b32 %r3, %r3, 1; mapa.shared::cluster.u32 %r4, own, %r3; ld.shared::cluster.u32 %r5, [%r4];
         mad.wide.u32 %a2, %r1, 4, %a0; st.global.u32 [%a2], %r5; {meet}"
    );
    let path = scratch.kernel("", &body);
    let text = std::fs::read_to_string(&path).unwrap().replace("data) {", "data) .reqnctapercluster 1, 2 {");
    let (path, options) = (scratch.write("k.ptx", text), "--grid 3,2 --block 64 --arg d=u32[6]");
    let trace = traced(&scratch, &path, &format!("{options} --save d={}", scratch.path("d.npy")));
    assert_eq!(scratch.saved::<u32>("d.npy"), [3, 4, 5, 0, 1, 2]);
    let own = records(&trace, 0, 4, 1);
    let count = |operation| own.iter().filter(|(instruction, ..)| instruction.operation == operation).count();
    assert_eq!([Operation::ClusterArrive, Operation::ClusterWait].map(count), [2, 2]);
    assert!(own.iter().any(|(instruction, ..)| instruction.space == Space::Cluster));
    assert!(!succeeds(&exec(&path, options)).contains("Note"));
    let hasty = scratch.write("hasty.ptx", std::fs::read_to_string(&path).unwrap().replacen(meet, "", 1));
    assert!(succeeds(&exec(&hasty, options)).contains("Race in shared memory"));
}

#[test]
fn a_grid_meets_at_the_barrier_that_the_driver_gives_it() {
    let body = "mov.u32 %r1, %envreg2; mov.u32 %r2, %envreg1; mov.b64 %a2, {%r1, %r2}; mov.u32 %r3, %ctaid.x;
                mad.wide.u32 %a3, %r3, 4, %a0; st.global.u32 [%a3], %r3; red.release.gpu.add.u32 [%a2+4], 1;
                wait: ld.acquire.gpu.u32 %r4, [%a2+4]; setp.lt.u32 %p0, %r4, 3; @%p0 bra wait;
                ld.global.u32 %r5, [%a0+8]; st.global.u32 [%a3+12], %r5;";
    assert_eq!(results("", body, "--grid 3 --block 1 --arg u32[6]"), [0, 1, 2, 2, 2, 2]);
    let refusal = refuses(&exec(&Scratch::new().kernel("", body), "--grid 9999 --block 1 --arg u32[6]"));
    assert!(refusal.contains("needs all its blocks at once, and the GPU holds 4,224"), "{refusal}");
}

#[test]
fn printed_text_comes_before_the_report_and_stays_out_of_json() {
    let text = Vec::from_iter(b"lane %d\x1b\n\0".iter().map(u8::to_string)).join(",");
    let declarations = format!(
        ".global .b8 text[] = {{{text}}}; .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);"
    );
    let body = ".local .u32 value; st.local.u32 [value], %r0; cvta.local.u64 %a2, value; cvta.global.u64 %a3, text;
                call (%r1), vprintf, (%a3, %a2);";
    let scratch = Scratch::new();
    let path = scratch.kernel(&declarations, body);
    let printed = succeeds(&exec(&path, "--block 2 --arg 0"));
    assert!(
        printed.starts_with("lane 0")
            && !printed.contains('\x1b')
            && printed.lines().nth(2).unwrap().starts_with("k on"),
        "{printed}"
    );
    let output = warpsim(&exec(&path, "--block 2 --arg 0 --format json")).output().unwrap();
    assert!(output.stdout.starts_with(b"{") && output.stderr.starts_with(b"lane 0"));
}

#[test]
fn the_heap_gives_each_thread_its_own_bytes_until_it_is_full() {
    let declarations = ".extern .func (.param .b64 r) malloc(.param .b64 a);";
    let body = "call (%a2), malloc, (3000000); setp.ne.u64 %p0, %a2, 0; @%p0 st.u32 [%a2], %r0; bar.warp.sync -1;
                mov.u32 %r1, 9; @%p0 ld.u32 %r1, [%a2]; st.global.u32 [%a1], %r1;";
    assert_eq!(results(declarations, body, "--block 3 --arg u32[3]"), [0, 1, 9]);
}
