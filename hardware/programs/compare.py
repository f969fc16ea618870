"""Sets `warpsim exec` of a built program against a GPU, and against `warpsim capture` on that GPU.

    compare.py measure GPU RESULTS.json -- ./program ARGS    on the GPU; needs nvcc, CUPTI and ncu
    compare.py execute GPU RESULTS.json -- ./program ARGS    anywhere; adds to the same file
    compare.py table RESULTS.json...                         a row for each program

GPU is the name of a preset. The program must have PTX and the shared runtime.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

# Tracing and counting are slow, so they stop after this many launches. All launches are timed.
COUNTED_LAUNCHES = 12
TIMED_RUNS = 3
METRICS = [
    f"l1tex__t_{what}_pipe_lsu_mem_global_op_{way}.sum" for what in ["requests", "sectors"] for way in ["ld", "st"]
]
Launches = list[dict[str, Any]]


def run(*command: str | Path, **environment: str) -> str:
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return ended.stdout.decode(errors="replace")


def launches_of(report: str) -> Launches:
    return [
        {"name": own["name"], "microseconds": own["microseconds"], "counts": [own["nsight"][key] for key in METRICS]}
        for own in json.loads(report)["kernels"]
    ]


def measure(gpu: str, program: list[str], folder: Path) -> dict[str, Any]:
    library, times, counters, trace = (folder / name for name in ["times.so", "times", "counters", "own.wtrace"])
    source = Path(__file__).with_name("kernel_times.cpp")
    run("nvcc", "-shared", "-Xcompiler=-fPIC", "-cudart=none", source, "-o", library, "-lcupti")
    runs = []
    for _ in range(TIMED_RUNS):
        run(*program, CUDA_INJECTION64_PATH=str(library), KERNEL_TIMES=str(times))
        runs.append([float(line) for line in times.read_text().split()])
    metrics = ",".join(METRICS)
    run(
        "ncu",
        "-c",
        str(COUNTED_LAUNCHES),
        "--csv",
        "--page=raw",
        "--metrics",
        metrics,
        "--log-file",
        counters,
        *program,
    )
    rows = list(csv.DictReader(line for line in counters.read_text().splitlines() if line.startswith('"')))[1:]
    run("warpsim", "capture", "--launches", f"0-{COUNTED_LAUNCHES - 1}", "-o", trace, "--", *program)
    return {
        "microseconds": [statistics.median(own) for own in zip(*runs, strict=True)],
        "counts": [[float(row[key].replace(",", "")) for key in METRICS] for row in rows],
        "capture": launches_of(run("warpsim", "run", trace, "--gpu", gpu, "--format", "json")),
    }


def execute(gpu: str, program: list[str], folder: Path) -> dict[str, Any]:
    run("warpsim", "exec", "--gpu", gpu, "--format", "json", "--report", folder / "report.json", "--", *program)
    return {"exec": launches_of((folder / "report.json").read_text())}


def time_error(launches: Launches, measured: list[float]) -> float:
    """The mean over kernels, each with the sum of its launches."""
    sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for launch, microseconds in zip(launches, measured):
        sums[launch["name"]][0] += launch["microseconds"]
        sums[launch["name"]][1] += microseconds
    return statistics.mean(abs(own / real - 1) for own, real in sums.values())


def table(paths: list[Path]) -> None:
    print("| Program | Launches | Counted | Equal to `capture` | Equal to the GPU | Error in time |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = []
    for path in paths:
        results = json.loads(path.read_text())
        launches, counts = results["exec"], results["counts"]
        if len(launches) != len(results["microseconds"]):
            sys.exit(f"{path}: the GPU and exec made different numbers of launches")
        equal = [
            sum(launch["counts"] == other for launch, other in zip(launches, others))
            for others in [[own["counts"] for own in results["capture"]], counts]
        ]
        rows.append(([len(launches), len(counts), *equal], time_error(launches, results["microseconds"])))
    total = ([sum(column) for column in zip(*(row[0] for row in rows))], statistics.mean(row[1] for row in rows))
    for name, (numbers, error) in zip([*(f"`{path.stem}`" for path in paths), "All"], [*rows, total]):
        print(f"| {name} | {' | '.join(f'{number:,}' for number in numbers)} | {error:.1%} |")


def main() -> None:
    match sys.argv[1:]:
        case ["measure" | "execute" as step, gpu, name, "--", *program]:
            path = Path(name)
            with tempfile.TemporaryDirectory() as folder:
                results = (measure if step == "measure" else execute)(gpu, program, Path(folder))
            path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | results))
        case ["table", *names]:
            table([Path(name) for name in names])
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
