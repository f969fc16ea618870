"""Sets the speed-ups that findings predict against those of a GPU.

    pairs.py measure TIMES.csv         on the GPU; needs nvcc and CUPTI
    pairs.py table TIMES.csv GPU       anywhere; needs nvcc, and warpsim on the PATH

GPU is the name of a preset. Every third pair is blind: no cure was changed after a look at its time.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ROUNDS = 21


def run(*command: str | Path, **environment: str) -> str:
    return subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(path: Path, folder: Path) -> None:
    program, library, times = (folder / name for name in ["pairs", "times.so", "times"])
    run("nvcc", "-arch=native", HERE / "pairs.cu", "-o", program)
    timer = HERE.parent / "programs" / "kernel_times.cpp"
    run("nvcc", "-shared", "-Xcompiler=-fPIC", "-cudart=none", timer, "-o", library, "-lcupti")
    rows = ["pair,kind,microseconds_before,microseconds_after"]
    for name, kind in map(str.split, run(program).splitlines()):
        run(program, name, str(ROUNDS), str(ROUNDS), CUDA_INJECTION64_PATH=str(library), KERNEL_TIMES=str(times))
        launches = [float(line) for line in times.read_text().split()]
        each = len(launches) // ROUNDS - 1
        before = sum(statistics.median(launches[first:-ROUNDS:each]) for first in range(each))
        rows.append(f"{name},{kind},{before:.2f},{statistics.median(launches[-ROUNDS:]):.2f}")
    path.write_text("\n".join(rows) + "\n")


def predicted(name: str, kind: str, gpu: str) -> float:
    """For the second round, which finds the caches as the measured rounds do. No finding promises no gain."""
    options = ["--gpu", gpu, "--why", "--format", "json"]
    last = json.loads(run("warpsim", "exec", HERE / "pairs.cu", *options, "--", name, "2", "0"))["kernels"][-1]
    return max((own["speedup"] for own in last["attribution"]["findings"] if own["kind"] == kind), default=1.0)


def table(path: Path, gpu: str) -> None:
    print("| Pair | Finding | Blind | Measured | Predicted | Error |\n|---|---|---|--:|--:|--:|")
    errors = []
    for number, row in enumerate(csv.DictReader(path.read_text().splitlines()), 1):
        real = float(row["microseconds_before"]) / float(row["microseconds_after"])
        own = predicted(row["pair"], row["kind"], gpu)
        errors.append(abs(own / real - 1))
        blind = "" if number % 3 else "yes"
        print(f"| `{row['pair']}` | `{row['kind']}` | {blind} | {real:.2f} | {own:.2f} | {own / real - 1:+.0%} |")
    print(f"| Mean of all | | | | | {statistics.mean(errors):.1%} |")
    print(f"| Mean of the blind | | | | | {statistics.mean(errors[2::3]):.1%} |")


def main() -> None:
    match sys.argv[1:]:
        case ["measure", path]:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(path), Path(folder))
        case ["table", path, gpu]:
            table(Path(path), gpu)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
