"""What the kernels of a whole program can do under `warpsim exec`, and what the report then says."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nvidia
import pytest

PROGRAMS = Path(__file__).parent / "programs"
CUDA = Path(next(iter(nvidia.__path__))) / "cu13"
FAULTS = ["races", "uninitialized_reads", "out_of_bounds", "misaligned"]


def warpsim(*words):
    environment = os.environ | {"PATH": f"{CUDA / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-m", "warpsim", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def run(tmp_path):
    def run(*words):
        ended = warpsim("exec", "--report", tmp_path / "report.json", "--format", "json", *words)
        assert (tmp_path / "report.json").exists(), ended.stderr
        return ended, json.loads((tmp_path / "report.json").read_text())["kernels"]

    return run


def faults(kernels):
    return {kernel["name"]: found for kernel in kernels if (found := [kind for kind in FAULTS if kernel.get(kind)])}


def test_the_readme_shows_what_its_program_prints():
    ended = warpsim("exec", "examples/saxpy.cu")
    own, empty, title = ended.stdout.splitlines()[:3]
    assert (ended.returncode, empty) == (0, "")
    assert f"{own}\n\n{title}\n" in Path("README.md").read_text()


def test_kernels_that_work_together_are_right_and_draw_no_alarm(run):
    ended, kernels = run(PROGRAMS / "kernel_features.cu")
    assert (ended.returncode, ended.stdout) == (0, "lane 0 has 0.0 and text\nlane 2 has 1.5 and text\n")
    assert (len(kernels), faults(kernels)) == (13, {})
    assert all(kernel["microseconds"] > 0 for kernel in kernels)


def test_textures_give_what_an_h100_does(run):
    def numbers(text):
        return [float(word) for word in text.split() if not word.endswith(":")]

    ended, kernels = run(PROGRAMS / "textures.cu")
    assert numbers(ended.stdout) == pytest.approx(numbers((PROGRAMS / "textures.txt").read_text()), abs=0.004)
    surface = next(kernel for kernel in kernels if kernel["name"] == "use_surface")["global"]
    assert [surface[kind]["requests"] for kind in ["load", "store", "texture_load", "surface_store"]] == [0, 1, 2, 1]


def test_each_mistake_is_a_field_and_the_program_fails_as_on_a_gpu(run):
    ended, kernels = run(PROGRAMS / "mistakes.cu")
    assert (ended.returncode, ended.stdout) == (0, "cudaSuccess\n")
    assert faults(kernels) == {
        "no_barrier": ["races", "uninitialized_reads"],
        "no_atomic": ["races"],
        "no_copy": ["uninitialized_reads"],
        "no_bound": ["out_of_bounds"],
    }
    assert [kernels[2]["uninitialized_reads"][0][key] for key in ["array", "offset", "count"]] == ["in", 160, 24]
    ended, kernels = run(PROGRAMS / "mistakes.cu", "--", "assertion")
    assert (ended.returncode, ended.stdout) == (7, "cudaErrorAssert\n")
    assert "thread: [3,0,0] Assertion `threadIdx.x < most` failed." in ended.stderr
    assert "fails the assertion" in kernels[-1]["failure"]
    for address in ["host pointer", "shared word"]:
        ended, _ = run(PROGRAMS / "mistakes.cu", "--", address)
        assert (ended.returncode, ended.stdout) == (7, "cudaErrorIllegalAddress\n")


def test_kernels_launch_kernels_of_other_files(run):
    ended, kernels = run(PROGRAMS / "linked_main.cu", PROGRAMS / "linked_part.cu")
    assert (ended.returncode, ended.stdout) == (0, "shifting 0\nshifting 1\n200 201\n")
    assert [kernel["name"] for kernel in kernels] == ["parent", "child", "child", "last"]


def test_events_measure_the_time_line_of_a_loop_whose_repeats_do_not_run(run, tmp_path):
    ended, kernels = run(PROGRAMS / "benchmark_loop.cu", "-o", tmp_path / "loop.wtrace")
    assert (ended.returncode, len(kernels)) == (0, 201)
    gap = kernels[1]["start_microseconds"] - kernels[0]["end_microseconds"]
    assert float(ended.stdout) == pytest.approx(kernels[199]["end_microseconds"] + gap, rel=1e-5)
    assert [bool(kernels[index]["notes"]) for index in [2, 199, 200]] == [False, True, False]
    replayed = json.loads(warpsim("run", tmp_path / "loop.wtrace", "--format", "json").stdout)["kernels"]
    assert replayed[199]["end_microseconds"] == pytest.approx(kernels[199]["end_microseconds"], rel=0.01)


def test_a_repeated_launch_keeps_track_of_unwritten_bytes(run):
    _, kernels = run(PROGRAMS / "fresh_buffers.cu")
    assert [len(kernel["uninitialized_reads"]) for kernel in kernels[1::2]] == [1, 1, 1, 1, 0, 0, 1, 1]
