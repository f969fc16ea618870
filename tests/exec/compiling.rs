//! CUDA source, through stand-ins for NVIDIA's programs.

use std::{fs, os::unix::fs::PermissionsExt, process::Output};

use serde_json::Value;

use super::Scratch;
use crate::command::warpsim;

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cuda:/usr/bin:/bin");
const OVERLAP: &str = "exec examples/overlap.cu --kernel overlap_global --arg f32[41] --arg f32[32]";

pub(crate) fn run(path: &str, command: &str) -> Output {
    warpsim(&command.split(' ').collect::<Vec<_>>()).env("PATH", path).env("CUDA_HOME", "/nowhere").output().unwrap()
}

pub(crate) fn report(path: &str, command: &str) -> Value {
    let output = run(path, &format!("{command} --format json"));
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn refusal(path: &str, command: &str) -> String {
    let output = run(path, command);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

pub(crate) fn program(scratch: &Scratch, name: &str, script: &str) {
    fs::create_dir_all(scratch.0.path().join(name).parent().unwrap()).unwrap();
    fs::set_permissions(scratch.write(name, format!("#!/bin/sh\n{script}\n")), fs::Permissions::from_mode(0o755))
        .unwrap();
}

#[test]
fn source_gives_names_and_an_old_gpu_gets_the_oldest_code() {
    let kernel = &report(RECORDED, OVERLAP)["kernels"][0];
    assert_eq!([&kernel["arrays"][0]["name"], &kernel["arrays"][1]["name"]], ["in", "out"]);
    assert_eq!((&kernel["l1"]["load"]["merged"], &kernel["notes"]), (&42.into(), &serde_json::json!([])));
    let note = "The code is for sm_75, the oldest that this nvcc has. It runs under the memory rules of compute capability 6.1.";
    assert_eq!(report(RECORDED, &format!("{OVERLAP} --gpu titan-x-pascal"))["kernels"][0]["notes"][0], note);
}

#[test]
fn an_old_gpu_gets_no_more_registers_than_fit() {
    let command = "exec examples/store_rows.cu --kernel store_rows --block 448 --arg f32[3136] --arg 1 --gpu 8800gtx";
    assert!(report(RECORDED, command)["kernels"][0]["notes"][1].as_str().unwrap().ends_with("It is given 18."));
    assert!(refusal(RECORDED, &format!("{command} --registers 30")).contains("`sm.registers` is 8192"));
}

#[test]
fn without_a_compiler_source_gets_the_install_command_and_ptx_runs() {
    assert!(refusal("", OVERLAP).contains("\n    pip install 'nvidia-cuda-nvcc==13.0.*'"));
    let notes = report("", &OVERLAP.replace("overlap.cu", "ptx/overlap.sm_90a.ptx"))["kernels"][0]["notes"].to_string();
    assert!(notes.contains("32 registers, for there is no ptxas"), "{notes}");
}

#[test]
fn a_wheel_is_found_and_its_ptxas_gives_the_registers() {
    let scratch = Scratch::new();
    program(&scratch, "python3", &format!("echo {}", scratch.path("packages")));
    program(
        &scratch,
        "packages/nvidia/cu13/bin/ptxas",
        "echo '0 bytes stack frame, 24 bytes spill stores. Used 200 registers' >&2",
    );
    let command = OVERLAP.replace("overlap.cu", "ptx/overlap.sm_90a.ptx");
    let kernel = &report(&scratch.path(""), &command)["kernels"][0];
    assert_eq!(kernel["occupancy"]["blocks_per_sm"], 8);
    assert!(kernel["notes"][0].as_str().unwrap().contains("spills 24 B"));
    assert_eq!(
        report(&scratch.path(""), &format!("{command} --registers 16"))["kernels"][0]["occupancy"]["blocks_per_sm"],
        32
    );
}

#[test]
fn ptx_that_is_too_new_goes_to_tritons_ptxas_or_is_given_an_older_version() {
    let scratch = Scratch::new();
    let old = "for word; do case $word in *.ptx) file=$word;; esac; done; read -r head <$file
               case $head in '.version 7.8 '*) echo 'Used 64 registers' >&2;; *) echo \"current version is '7.8'\" >&2; exit 1;; esac";
    program(&scratch, "ptxas", old);
    let command = format!("exec {} --block 1024 --arg 0", scratch.kernel("", ""));
    assert_eq!(report(&scratch.path(""), &command)["kernels"][0]["occupancy"]["blocks_per_sm"], 1);
    program(&scratch, "python3", &format!("echo {}", scratch.path("packages")));
    program(&scratch, "packages/triton/backends/nvidia/bin/ptxas", "echo 'Used 124 registers' >&2");
    let kernel = &report(&scratch.path(""), &command.replace("1024", "128"))["kernels"][0];
    assert_eq!((&kernel["occupancy"]["blocks_per_sm"], &kernel["notes"]), (&4.into(), &serde_json::json!([])));
}

#[test]
fn the_compilers_complaint_is_passed_on_and_its_shell_gets_only_text() {
    let scratch = Scratch::new();
    program(
        &scratch,
        "nvcc",
        "[ $1 = --list-gpu-arch ] && echo compute_80 compute_86 compute_100 || { echo \"no: $*\" >&2; exit 1; }",
    );
    let message = refusal(&scratch.path(""), &format!("{OVERLAP} -D N=4 -I headers --nvcc-flag -G"));
    assert!(
        message.contains("nvcc could not compile it:\nno: -lineinfo -x cu -ptx -arch=sm_86 -DN=4 -Iheaders -G /"),
        "{message}"
    );
    let source = scratch.write("$(true).cu", "");
    assert!(refusal(&scratch.path(""), &format!("exec {source}")).contains("to a shell"));
}

#[test]
fn kernels_can_be_compared_and_swept() {
    let kernels =
        "examples/votes.cu@without_store examples/votes.cu@with_store --gpu c1060 --arg f32[32] --arg f32[32]";
    let columns = &report(RECORDED, &format!("compare {kernels}"))["columns"];
    assert!(
        columns[1]["warp_instructions"].as_u64() > Some(200) && columns[0]["warp_instructions"].as_u64() < Some(20)
    );
    let sweep = "sweep examples/overlap.cu --kernel overlap_global --arg f32[999] --arg f32[999] --vary grid=1,3";
    let points = &report(RECORDED, sweep)["points"];
    assert_eq!([&points[0]["load_requests"], &points[1]["load_requests"]], [10, 30]);
    assert!(
        refusal("", "compare examples/overlap.pattern examples/overlap_staged.pattern --arg 1")
            .contains("for CUDA kernels")
    );
}

#[test]
fn a_file_of_other_numbers_than_the_source_reads_is_refused() {
    let scratch = Scratch::new();
    let with = |file: String| OVERLAP.replace("f32[41]", &file);
    let doubles = refusal(RECORDED, &with(scratch.npy("doubles.npy", vec![0f64; 41])));
    assert!(
        doubles.contains("holds float64, and the kernel reads `float`; save array.astype(numpy.float32)"),
        "{doubles}"
    );
    assert!(refusal(RECORDED, &with(scratch.npy("whole.npy", vec![0i32; 41]))).contains("holds int32"));
    let compiled = with(scratch.path("whole.npy")).replace("overlap.cu", "ptx/overlap.sm_90a.ptx");
    assert!(refusal(RECORDED, &compiled).contains("holds int32"));
    for file in [scratch.npy("floats.npy", vec![0f32; 41]), scratch.npy("bytes.npy", vec![0u8; 164])] {
        assert!(run(RECORDED, &with(file)).status.success());
    }
}

#[test]
fn a_file_s_name_reaches_the_terminal_as_text() {
    let scratch = Scratch::new();
    let (kernel, file) = (scratch.kernel("", "st.global.u32 [%a1], %r0;"), scratch.npy("a\x1b[2J.npy", vec![0u32; 32]));
    let printed = crate::command::succeeds(&super::exec(&kernel, &format!("--arg {file} --by array")));
    assert!(printed.contains("[2J") && !printed.contains('\x1b'), "{printed}");
}
