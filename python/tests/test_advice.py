"""Findings and searches on compiled kernels."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import warpsim
from warpsim import Kernel

BLUR = {"args": ["f32[1052672]:random", "f32[1048576]"]}
GRID = ["1024 / blockDim.x", "1024 / (blockDim.y * ROWS)"]


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "warpsim", *words], text=True)


def first_kinds(reports):
    return [next((own.kind for own in report.kernels[0].attribution.findings), None) for report in reports]


def test_each_step_of_the_reduction_points_to_a_later_one():
    steps = {"interleaved": 4096, "strided": 4096, "sequential": 4096, "shuffled": 4096, "four_each": 1024}
    args = ["f32[1048576]", "f32[4096]"]
    reports = [
        warpsim.run(Kernel("examples/reduction.cu", name, grid=grid, block=256, args=args))
        for name, grid in steps.items()
    ]
    assert first_kinds(reports) == ["divergence", "barriers", "barriers", "short_threads", None]
    times = [report.total.microseconds for report in reports]
    assert times == sorted(times, reverse=True)


def test_each_step_of_the_product_points_to_a_later_one():
    steps = {"naive": ((32, 32), 32), "coalesced": ((32, 32), 32), "shared_tiles": ((32, 32), 32)}
    steps |= {"column_in_registers": (512, 64), "tile_in_registers": (256, 128), "vectors": (256, 128)}
    args = ["f32[2048,256]", "f32[256,2048]", "f32[2048,2048]", 2048, 256]
    reports = [
        warpsim.run(Kernel("examples/sgemm.cu", name, grid=[2048 // side] * 2, block=block, args=args), fast=True)
        for name, (block, side) in steps.items()
    ]
    # At this depth the tile's stores weigh more than its conflicts. Vectors cure both.
    assert first_kinds(reports) == ["strided", "reloaded", "reloaded", "reloaded", "strided", "bank_conflict"]
    assert all(report.total.flops.fp32 == pytest.approx(2 * 2048 * 2048 * 256, rel=0.03) for report in reports)


@pytest.mark.parametrize("name", ["logistic_map", "two_ways", "one_stage"])
def test_a_predicted_gain_is_near_the_measured_one(name):
    rows = csv.DictReader(Path("hardware/advice/h200.csv").read_text().splitlines())
    row = next(row for row in rows if row["pair"] == name)
    report = command("exec", "hardware/advice/pairs.cu", "--gpu=h200", "--why", "--format=json", "--", name, "2", "0")
    findings = json.loads(report)["kernels"][-1]["attribution"]["findings"]
    measured = float(row["microseconds_before"]) / float(row["microseconds_after"])
    assert [own["speedup"] for own in findings if own["kind"] == row["kind"]] == [pytest.approx(measured, rel=0.35)]


def test_a_search_gives_the_same_on_dask_and_leaves_out_what_differs():
    search = {"define": {"ROWS": [1, 3, 4]}, "vary": {"block": [(32, 4), (1024, 2)]}, "grid": GRID}
    search |= {"where": "blockDim.x * blockDim.y <= 1024"}
    ranking = warpsim.tune(Kernel("examples/blur.cu", **BLUR), **search)
    assert ranking.best == {"ROWS": 4, "block": "32x4"}
    assert ranking.frame()[["ROWS", "same_values"]].values.tolist() == [[4, True], [1, True], [3, False]]
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        assert warpsim.tune(Kernel("examples/blur.cu", **BLUR), **search, client=client) == ranking


def test_a_mistyped_constant_gets_a_note():
    ranking = warpsim.tune(Kernel("examples/blur.cu", **BLUR), define={"RWOS": [1, 2]}, block=32, grid=1)
    assert ranking.notes == ["Neither the file nor a formula names `RWOS`, so check its spelling."]


def test_a_script_s_configs_are_ranked(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    variants = json.loads(command("tune", "examples/triton_matmul.py", "--format=json"))["variants"]
    assert [(own["settings"]["num_stages"], own["same_values"]) for own in variants] == [(3, True)] * 2 + [
        (1, True)
    ] * 2


def test_triton_s_autotuner_takes_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = Path("examples/triton_matmul.py").read_text().replace("import triton\n", "import triton, warpsim\n")
    pruning = "matmul.perf_model, matmul.configs_top_k = warpsim.perf_model(matmul.fn), 1\n"
    script = tmp_path / "pruned.py"
    script.write_text(source.replace("SIDE = ", pruning + "SIDE = ") + "print(matmul.best_config.num_stages)")
    assert command("exec", script, "--report", tmp_path / "report").split() == ["3"]


def test_kernel_tuner_gets_simulated_times_and_checks_answers():
    source = """__global__ void scale(float *out, const float *in) {
        int i = blockIdx.x * block_size_x + threadIdx.x;
        out[i] = FACTOR * in[i];
    }"""
    values = np.arange(1 << 18, dtype=np.float32)
    arguments = ("scale", source, len(values), [np.zeros_like(values), values])
    options = {"answer": [2 * values, None], "quiet": True}
    results, about = warpsim.tune_kernel(*arguments, {"block_size_x": [32, 256], "FACTOR": [2]}, **options)
    assert about["best_config"]["block_size_x"] == 256 and results[0]["time"] > 2 * results[1]["time"] > 0
    with pytest.raises(RuntimeError, match="verification failed"):
        warpsim.tune_kernel(*arguments, {"block_size_x": [256], "FACTOR": [3]}, **options)
