import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import tomllib

import warpsim
from warpsim import Access, Addresses, Pattern

ONE_WARP = "traces/h100/overlap_one_warp.wtrace"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "warpsim", *arguments], check=False, capture_output=True, text=True)


def test_a_report_is_the_commands():
    report = warpsim.run(ONE_WARP, "a100")
    arguments = ["run", ONE_WARP, "--gpu", "a100", "--why"]
    assert report.to_dict() == json.loads(command(*arguments, "--format", "json").stdout)
    assert f"{report}\n" == command(*arguments).stdout
    assert (report.kernels[0].l1.load.merged, report.total.global_.load["requests"]) == (42, 10)
    assert pickle.loads(pickle.dumps(report)) == report


def test_a_config_is_a_name_a_file_or_a_mapping(tmp_path):
    file = tmp_path / "no, merging.toml"
    file.write_text('extends = "a100"\nl1.mshr.merge = false')
    gpus = [file, str(file), {"extends": "a100", "l1": {"mshr.merge": False}}, {"extends": file, "l1.mshr.merge": True}]
    assert [warpsim.run(ONE_WARP, gpu).total.l1.read_sectors for gpu in gpus] == [48, 48, 48, 6]


def test_frames_add_up():
    report = warpsim.run(Pattern("load f32 a[2 * i]\nstore f32 b[i]", grid=(2, 2), block=64))
    assert report.by_kernel()[["name", "global.load.transactions"]].values.tolist() == [["pattern", 64]]
    assert report.by_line()[["line", "sectors"]].values.tolist() == [[1, 64], [2, 32]]
    assert report.by_array()[["name", "ideal_sectors"]].values.tolist() == [["a", 32], ["b", 32]]
    assert report.by_instruction()["requests"].sum() == 16
    assert [own["kind"].tolist() for own in [report.findings(), report.remarks()]] == [[], ["strided"]]
    assert warpsim.run("traces/h100/transpose_naive.wtrace").findings()["kind"].tolist() == ["strided"]


def test_a_notebook_gets_the_page_and_names_stay_text():
    name = '"><script>alert(1)</script>'
    shown = warpsim.run(Addresses([Access([0])], name=name))._repr_html_()
    assert shown.startswith("<iframe sandbox=") and shown.count("<") == 2 and "drawRunPage" in shown
    assert warpsim.run(ONE_WARP, why=False)._repr_html_() is None


def test_arrays_of_addresses_count_as_the_pattern_does(tmp_path):
    i = np.arange(100)
    loads = Access((1 << 20) + 4 * (i + np.arange(10)[:, None]), array="in")
    stores = Access(np.where(i < 50, (2 << 20) + 8 * i, -1), "store", bytes=8, array="out")
    trace = Addresses([loads, Access(i, "barrier"), stores], block=64).write(tmp_path / "mine.wtrace")
    typed = Pattern("load f32 in[i + n] for n in 0..10 if i < 100; store f64 out[i] if i < 50", grid=2, block=64)
    report = warpsim.run(trace)
    assert report.total.global_ == warpsim.run(typed).total.global_
    assert report.by_array()["name"].tolist()[:2] == ["in", "out"]


@pytest.mark.parametrize(
    ("accesses", "words"),
    [
        ([Access([0.5])], "must be integers"),
        ([Access([0]), Access([0, 4])], r"\[1, 2\] threads"),
        ([Access([0]), Access([0], "lod")], "access 2: there is no `lod`"),
        ([Access([0], bytes=3)], "no access has 3 bytes"),
        ([Access(np.arange(0))], "no grid has 0 threads"),
    ],
)
def test_bad_addresses_are_named_and_leave_no_file(tmp_path, accesses, words):
    with pytest.raises(warpsim.InputError, match=words):
        Addresses(accesses).write(tmp_path / "bad.wtrace")
    assert not list(tmp_path.iterdir())


def test_errors_and_warnings_are_the_commands():
    with pytest.raises(warpsim.InputError) as raised:
        warpsim.run(ONE_WARP, {"l1.siz": 1})
    refused = command("run", ONE_WARP, "--set", "l1.siz=1")
    assert (refused.returncode, refused.stderr) == (2, f"error: {raised.value}\n")
    with pytest.raises(warpsim.InputError, match="--threads"):
        warpsim.run(ONE_WARP, threads=0)
    with pytest.warns(UserWarning, match="approximated"):
        warpsim.run(ONE_WARP, "tests/fixtures/gpgpusim.config")


@pytest.mark.parametrize(("name", "value"), [("grid", 0), ("registers", -1), ("shared_bytes", "4 KB"), ("seed", 0.5)])
def test_a_bad_launch_is_refused_in_the_commands_words(name, value):
    with pytest.raises(warpsim.InputError) as raised:
        warpsim.run(Pattern("barrier", **{name: value}))
    refused = command("pattern", "barrier", f"--{name.replace('_', '-')}={value}")
    assert refused.stderr.startswith(f"error: {raised.value}\n")


def test_a_comparison_has_every_pair():
    gpus = ["h100", {"l1.mshr.merge": False, "shared.carveouts": ["8 KiB", "16 KiB"]}]
    table = warpsim.compare(ONE_WARP, Pattern("load f32 a[i]", name="plain"), gpus=gpus).frame()
    assert table["trace"].tolist() == ["overlap_one_warp"] * 2 + ["plain"] * 2
    assert table["l2_read_sectors"].tolist() == [6, 48, 4, 4]


@pytest.mark.parametrize(
    "work",
    [
        lambda: warpsim.run(Pattern("load f32 a[random(100000000)] for n in 0..1000", grid=100000, block=256)),
        lambda: warpsim.sweep("traces/h100/l2_reread_64mib.wtrace", vary={"l1.mshr.entries": range(1, 2000)}),
    ],
)
def test_another_thread_runs_meanwhile_and_can_interrupt(work):
    """The work would take many minutes, and the timer could not fire while it held the GIL."""
    # A shell makes its background jobs ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        work()
    assert warpsim.run(ONE_WARP).total.l1.load.miss == 6


def test_the_schema_takes_every_preset_and_refuses_mistakes():
    checker = jsonschema.Draft7Validator(json.loads(command("schema").stdout))
    for file in Path("configs").glob("*.toml"):
        checker.validate(tomllib.loads(file.read_text()))
    mistakes = [{"l1": {"siz": 1}}, {"l1": {"size": "64 KB"}}, {"l2": {"write": "no"}}, {"extends": "h1000"}]
    assert not any(map(checker.is_valid, mistakes))


def test_a_program_has_groups_and_a_timeline(tmp_path):
    report = warpsim.run("tests/golden/v1.wtrace", why=False, timeline=tmp_path / "timeline.json")
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    launches = report.by_kernel()
    starts = [event["ts"] for event in events if event.get("cat") == "kernel"]
    assert starts == pytest.approx(list(launches["start_microseconds"]), abs=1e-3)
    assert report.by_group()["microseconds"].sum() == pytest.approx(report.total.microseconds)
    assert set(report.by_group("bounds")["bound.by"]) == set(launches["bound.by"])
    assert list(report.by_group("operators")["name"]) == []
    with pytest.raises(warpsim.InputError, match="choose one of kernels"):
        report.by_group("streams")


def test_a_fast_run_says_what_it_extended():
    copy = Pattern("load f32x4 a[i]; store f32x4 b[i]", grid=8000, block=256)
    fast, full = (warpsim.run(copy, fast=flag).total for flag in [True, False])
    assert fast.fast.sampled == 1 and "fast" not in full
    assert abs(fast.microseconds - full.microseconds) <= fast.fast.microseconds_error
    assert "scaled-down GPU" in repr(warpsim.compare(copy, gpus=["h100", "a100"], fast=True))
    assert "scaled-down GPU" in repr(warpsim.sweep(copy, vary={"l1.mshr.entries": [64, 128]}, fast=True))
