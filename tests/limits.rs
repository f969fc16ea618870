//! Input beyond the limits of `docs/limits.md` is refused, within 1 GiB of memory.
#![cfg(target_os = "linux")]

use std::{fs, process::Command};

const KERNEL: &str = include_str!("fixtures/pair_sum.traceg");
const TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/traces/h100/overlap_one_warp.wtrace");
const MILLION: usize = 1_000_000;

/// `words` end in the name of a file, which gets `content` unless that is empty.
#[track_caller]
fn assert_refused(words: &[&str], content: impl AsRef<[u8]>, message: &str) {
    let folder = tempfile::tempdir().unwrap();
    if !content.as_ref().is_empty() {
        fs::write(folder.path().join(words[words.len() - 1]), content).unwrap();
    }
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 1048576; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_warpsim")]);
    let output = command.args(words).current_dir(&folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && said.contains(message) && said.len() < 1000, "{words:?}: {said:.1000}");
}

fn header() -> &'static str {
    KERNEL.split("#BEGIN_TB").next().unwrap()
}

/// Unpacks to `start`, and then 64 GiB of `unit`.
fn bomb(start: &str, unit: &str) -> Vec<u8> {
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    [pack(start), pack(&unit.repeat((16 << 20) / unit.len())).repeat(4096)].concat()
}

#[test]
fn sizes_and_counts() {
    assert_refused(&["run", TRACE, "--set=l2.size=1073741824GiB"], "", "make it 0 B to 4 GiB");
    assert_refused(&["run", TRACE, "--set=l1.size=1073741824GiB"], "", "`l1.size` is 1048576 TiB");
    assert_refused(&["run", TRACE, "--set=l2.size=4GiB"], "", "no room for the caches' 1.01 GiB of tags");
    let (sides, too_many) = ("2097152,2097152,2097152", "it must have 1 to 2^48");
    assert_refused(&["pattern", "load f32 a[0]", "--grid", sides], "", too_many);
    assert_refused(&["run", "a"], KERNEL.replace("1,1,1", sides), too_many);
    assert_refused(&["pattern", "load f32 a[0]", "--grid=65536,65536,65536"], "", "use a smaller grid");
    assert_refused(&["sweep", TRACE, "--vary=l1.ways=1:999999999999"], "", "over 100,000 points");
    let numbered = |line: fn(usize) -> String| (0..50_000).map(line).collect::<String>();
    assert_refused(&["gpus", "a.toml"], numbered(|n| format!("k{n}=1\n")), "a.toml:1: there is no key");
    let long_table = format!("[{}]\n{}", "t".repeat(400_000), numbered(|n| format!("k{n}=1\n")));
    assert_refused(&["gpus", "a.toml"], long_table, "a.toml:2: no key is this long");
    assert_refused(&["gpus", "a.config"], numbered(|n| format!("-gpgpu_{n} 1\n")), "a.config:2001: ");
}

#[test]
fn nesting() {
    let ptx = |body: &str| format!(".version 8 .target sm_80 .entry k() {{ {body}");
    assert_refused(&["pattern", "a.pattern"], format!("load u8 a[{}", "(".repeat(MILLION)), "too long");
    assert_refused(&["pattern", "a.pattern"], "if 1{".repeat(MILLION / 5), "nested over 32 deep");
    assert_refused(&["exec", "a.ptx"], ptx(&"{".repeat(MILLION)), "nested over 100 deep");
    assert_refused(&["exec", "a.ptx"], ptx(&format!("mov.b32 {}", "[".repeat(MILLION))), "nested over 100 deep");
    for command in ["gpus", "sweep"] {
        assert_refused(&[command, "a.toml"], format!("a={}", "[".repeat(MILLION)), "a.toml:1: cannot recurse");
        assert_refused(&[command, "a.toml"], "a.".repeat(MILLION / 2) + "a=1", "a.toml:1: cannot recurse");
    }
    let record = format!("{{\"type\":\"mem_trace\",\"grid_launch_id\":0,\"pc\":{}", "[".repeat(MILLION));
    assert_refused(&["run", "a"], record, "a:1: the record is cut off");
}

#[test]
fn endless_lines() {
    assert_refused(&["run", "/dev/zero"], "", "the line is over 64 MiB");
    assert_refused(&["pattern", "-f", "/dev/zero"], "", "is over 1 MiB");
    assert_refused(&["gpus", "/dev/zero"], "", "is over 1 MiB");
    assert_refused(&["validate", TRACE, "--ncu", "/dev/zero"], "", "is over 256 MiB");
    assert_refused(&["exec", "/dev/zero"], "", "is over 256 MiB");
    assert_refused(&["run", TRACE, "--source", "/dev/zero"], "", "is over 16 MiB");
    assert_refused(&["run", "a"], format!("thread,address\n{}", ",".repeat(60 << 20)), "a:2: the row is over 1 MiB");
    assert_refused(&["run", "a"], format!("thread,address{}", ",x".repeat(30 << 20)), "no trace that warpsim knows");
    let record = format!("{{\"type\":\"mem_trace\",\"grid_launch_id\":0,\"pc\":[{}0]}}", "0,".repeat(16 << 20));
    assert_refused(&["run", "a"], record, "a:1: the record is malformed");
}

#[test]
fn packed_text_without_records() {
    let ungrouped = format!("{}0 0 0 0 0000 ffffffff 0 EXIT 0 0\n", header());
    for (start, unit) in [
        ("", "\n"),
        (header(), "-unknown = 1\n"),
        (KERNEL, "# A comment\n"),
        (&ungrouped, "# A comment\n"),
        ("NVidia Binary Instrumentation Tool\n", "some output\n"),
        ("thread,address\n", ",\n"),
    ] {
        assert_refused(&["run", "a"], bomb(start, unit), "unpacks to over 100 times its size");
    }
    assert_refused(&["run", "a"], bomb("", "some text\n"), "no trace that warpsim knows");
    assert_refused(&["run", "a"], bomb("", "\0"), "the line is over 64 MiB");
    assert_refused(&["run", "a"], bomb("", "MemcpyHtoD,0x0,1\n"), "a:1048577: the list is over");
}

#[test]
fn records_may_pack_as_well_as_they_can() {
    let (line, count) = ("0030 ffffffff 0 NOP 0 0\r\n", 5 * MILLION);
    let text = format!("{}#BEGIN_TB\nthread block = 0,0,0\nwarp = 0\ninsts = {count}\n", header());
    let packed = zstd::encode_all((text + &line.repeat(count) + "#END_TB\n").as_bytes(), 1).unwrap();
    assert!(packed.len() < line.len() * count / 5000);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, packed).unwrap();
    assert_eq!(warpsim::open(&file).unwrap().kernel(0).unwrap().warp_instructions(), count as u64);
}

/// Its last frame is the directory. Each comes with the length that it claims to unpack to, if that is another.
fn wtrace(frames: &[(&[u8], Option<u32>)]) -> Vec<u8> {
    let (mut file, mut offset) = (b"\x89WTRACE\n\x01\0\0\0".to_vec(), [0; 8]);
    for &(stored, claimed) in frames {
        let [length, claimed] = [None, claimed].map(|length| length.unwrap_or(stored.len() as u32).to_le_bytes());
        offset = (file.len() as u64).to_le_bytes();
        let checksum = crc32fast::hash(&[&offset[..], &claimed, stored].concat());
        file.extend([&length, &claimed, &checksum.to_le_bytes(), stored].concat());
    }
    [&file[..], &offset, b"\nECARTW\x89"].concat()
}

#[test]
fn parts_of_a_wtrace() {
    let too_large = "larger than warpsim reads";
    assert_refused(&["run", "a"], wtrace(&[(&vec![0; 4 << 20], Some(1000 << 20))]), too_large);
    assert_refused(&["run", "a"], wtrace(&[(&b"copy\x02\0\0".repeat(3 * MILLION), None)]), too_large);
    let name_of_a_gigabyte = b"kern\x05\xfc\0\0\0\x3f";
    assert_refused(&["run", "a"], wtrace(&[(name_of_a_gigabyte, None)]), "a value is out of range");
    // One block of one warp, whose tables are the first frame.
    let launch = (&b"kern\x11\x01k\x01\x01\x01\x20\x01\x01\0\0\0\0\0\x01\0\0\x0c"[..], None);
    assert_refused(&["run", "a"], wtrace(&[(b"step\x05\xfc\0\0\0\x04", None), launch]), too_large);
    let (tables, chunk) = (b"chnk\x03\x01\x20\0", b"\0\0\0\0\0\x07\0\0\0\0\x01\x39\0");
    let long_piece = wtrace(&[(tables, None), (chunk, None), (&[0; 65537], None), launch]);
    assert_refused(&["run", "a"], long_piece, too_large);
}

#[test]
fn pieces_of_a_tracez() {
    let words = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let start = [header().as_bytes(), &[0], &words(&[0, 1])].concat();
    let frame = [&b"\x28\xb5\x2f\xfd\xa0"[..], &words(&[1 << 30])].concat();
    let warp = [words(&[1, 1, frame.len() as u32]), frame].concat();
    let index = words(&[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, start.len() as u32, 0, 1]);
    let end = words(&[(start.len() + warp.len()) as u32, 0]);
    assert_refused(&["run", "a"], [start, warp, index, end].concat(), "unpacks to over 256 MiB");
}
