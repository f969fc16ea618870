//! The HTML page, and users' text wherever it goes.

use std::{fs, path::Path, process::Command};

use crate::command::*;
use crate::common::*;
use warpsim::trace::{Operation, TraceWriter};

const MARKUP: &str = "</script><script>document.write('<img src=x>')</script>";
const NAMES: [&str; 3] = [MARKUP, "=cmd()", "\u{1b}[2J"];

/// The first kernels have `NAMES`, for themselves, their arrays and their instructions. Later ones are shorter.
fn write_trace(folder: &Path, kernels: u64) -> String {
    let path = folder.join("app.wtrace");
    let mut writer = TraceWriter::create(&path).unwrap();
    for number in 0..kernels {
        let name = NAMES.get(number as usize).map_or_else(|| format!("kernel_{number}"), |name| name.to_string());
        let mut load = global(Operation::Load);
        (load.opcode, load.file, load.line) = (Some(name.clone()), Some("app.cu".into()), Some(2));
        writer.allocation(&name, number << 20, 1 << 20);
        add_kernel(&mut writer, launch(&name, 1, 32), |warp, _| {
            (0..8u64.saturating_sub(3 * number).max(1))
                .for_each(|n| warp.strided(load.clone(), (number << 20) + n * 4096, 64).await_loads().done());
        });
    }
    writer.finish().unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, page) = (write_trace(folder.path(), 3), folder.path().join("page.html"));
    let run = ["run", &trace, "--why", "--by", "instruction,array", "--html", page.to_str().unwrap()];
    let text = succeeds(&run) + &succeeds(&["explain", &trace, "--kernel", "2"]);
    assert!(text.contains("\\u{1b}[2J") && !text.contains('\u{1b}'));
    let csv = succeeds(&[&run[..], &["--format", "csv"]].concat());
    assert!(csv.contains(",'=cmd(),") && !csv.contains(",=") && !csv.contains('\u{1b}'));
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("\\u003c/script>\\u003cscript>") && !page.contains("<img"));
}

/// Opens the page that `arguments` write, runs `script` in it, and returns what that returns.
fn in_chromium(folder: &Path, arguments: &[&str], script: &str) -> String {
    let path = folder.join("page.html");
    succeeds(&[arguments, &["--html", path.to_str().unwrap()]].concat());
    let probe = format!(
        "<script>const all = (query) => [...document.querySelectorAll(query)];
        const texts = (query) => all(query).map((element) => element.textContent).join('|');
        const press = (text) => all('button').find((button) => button.textContent === text).click();
        try {{ document.body.textContent = [{script}].filter((part) => part !== undefined).join(' ; '); }}
        catch (error) {{ document.body.textContent = error; }}</script>"
    );
    fs::write(&path, fs::read_to_string(&path).unwrap() + &probe).unwrap();
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let offline =
        "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(
            ["--headless", "--disable-gpu", "--dump-dom"]
                .into_iter()
                .chain(offline.split(' '))
                .chain(is_root.then_some("--no-sandbox")),
        )
        .args([format!("--user-data-dir={}", folder.join("profile").display()), format!("file://{}", path.display())])
        .output()
        .expect("chromium is on the PATH, or CHROMIUM names it");
    let dom = String::from_utf8(output.stdout).unwrap();
    let body = dom.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    body.trim().replace("&lt;", "<").replace("&gt;", ">")
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_shows_a_thousand_kernels_one_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, source) = (write_trace(folder.path(), 1000), folder.path().join("app.cu"));
    fs::write(&source, "first\r\n<b>second</b>\r\n").unwrap();
    let script =
        "texts('h1'), all('img, td b').length, all('#kernels tbody tr').length, texts('.hot .code'), texts('.finding h3'),
        all('#lanes path').length, texts('h2').includes('L1 miss-ratio curve'),
        press('#'), all('#kernels tbody tr')[0].click(), texts('h1'), press('By array'), texts('#costs tbody .text')";
    let shown = in_chromium(folder.path(), &["run", &trace, "--misses", "--source", source.to_str().unwrap()], script);
    let findings = "Loads are issued one round at a timeapp.cu:2|Loads of 4 B with a stride of 64 Bapp.cu:2";
    assert_eq!(shown, format!("{MARKUP} ; 0 ; 100 ; <b>second</b> ; {findings} ; 32 ; true ; kernel_999 ; kernel_999"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_withholds_and_marks_cycles() {
    let folder = tempfile::tempdir().unwrap();
    let script = "all('#kernels tbody tr').map((row) => row.children[2].textContent.replace(/[0-9,]+/, 'n')), texts('.tiles').includes('guess'),
        all('#kernels tbody tr')[1].click(), texts('h1'), /cycles|DRAM/.test(texts('.tiles')), texts('article').includes('withheld')";
    assert_eq!(
        in_chromium(folder.path(), &["run", "tests/golden/v1_marks.wtrace"], script),
        "~n, ; true ; incomplete ; false ; true"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_comparison_shows_each_column_in_full() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["compare", "traces/h100/overlap_one_warp.wtrace", "--gpu", "h100", "--gpu", "c1060"];
    let script = "texts('svg .name'), press('c1060'), texts('svg .name'), texts('td').includes('l2.size|50 MiB|0 B')";
    assert_eq!(in_chromium(folder.path(), &arguments, script), "Warps|L1|L2|DRAM ; Warps|DRAM ; true");
}

#[test]
#[ignore = "needs Chromium"]
fn a_sweep_plots_the_staircase() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [
        "sweep",
        "examples/constant_work.pattern",
        "--gpu",
        "8800gtx",
        "--registers",
        "28",
        "--vary",
        "grid=32:192:32",
    ];
    let script =
        "all('#plots circle').map((dot) => +dot.getAttribute('cy')).map((y, n, ys) => n > 0 && ys[n - 1] - y > 20)";
    assert_eq!(in_chromium(folder.path(), &arguments, script), "false,false,true,false,true,false");
}
