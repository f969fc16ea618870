"""errors.py WARPSIM: sets the traces that check.py left in this folder against their profiles. It needs no GPU."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

# Heading, trace, and whether caches stay warm from one kernel to the next.
SETS = [
    ("`calibration.cu`", "calibration", False),
    ("Transformer, fp32", "transformer", False),
    ("Transformer, bf16", "transformer_bf16", False),
    ("Triton", "triton", False),
    ("PyTorch graph", "graph", False),
    ("Graph of 3, warm", "chain", True),
    ("Transformer, fp32, warm", "transformer", True),
    ("Transformer, bf16, warm", "transformer_bf16", True),
]
L1_LOADS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
L1_HITS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum"
L2_READS = "lts__t_sectors_srcunit_tex_op_read.sum"
L2_HITS = "lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum"
DRAM_READS = "dram__sectors_read.sum"
CYCLES = "sm__cycles_active.max"

# Simulated and measured, by metric.
Kernel = dict[str, tuple[float, float]]
Measure = Callable[[Kernel], float | None]


def relative(metric: str, least: int) -> Measure:
    def error(kernel: Kernel) -> float | None:
        simulated, measured = kernel.get(metric, (0, 0))
        return 100 * abs(simulated / measured - 1) if measured >= least else None

    return error


def rate(hits: str, lookups: str) -> Measure:
    def error(kernel: Kernel) -> float | None:
        if hits not in kernel or kernel[lookups][1] < 1000:
            return None
        return 100 * abs(kernel[hits][0] / max(kernel[lookups][0], 1) - kernel[hits][1] / kernel[lookups][1])

    return error


MEASURES = {
    "Instructions, %": relative("smsp__inst_executed.sum", 1),
    "Shared wavefronts, %": relative("memory_l1_wavefronts_shared", 1),
    "L1 hit rate, points": rate(L1_HITS, L1_LOADS),
    "L2 hit rate, points": rate(L2_HITS, L2_READS),
    "L2 reads, %": relative(L2_READS, 1000),
    "DRAM reads, %": relative(DRAM_READS, 8000),
    "Cycles, %": relative(CYCLES, 3000),
}


def profile_of(name: str, is_warm: bool) -> Path:
    return Path(f"{name}_warm.csv" if is_warm else f"{name}.csv")


def validate(warpsim: str, name: str, is_warm: bool) -> list[Kernel]:
    command = [warpsim, "validate", f"{name}.wtrace", "--ncu", str(profile_of(name, is_warm)), "--format", "json"]
    result = json.loads(subprocess.check_output([*command, "--set", f"l2.keep_between_kernels={is_warm}".lower()]))
    assert not result["unmatched"], f"{name}: the profile lacks kernels {result['unmatched']}"
    return [{own["metric"]: (own["simulated"], own["measured"]) for own in k["metrics"]} for k in result["kernels"]]


def has_exact_counts(kernel: Kernel) -> bool:
    counts = [values for metric, values in kernel.items() if metric.startswith("l1tex__t_") and "lookup" not in metric]
    return all(simulated == measured for simulated, measured in counts)


def summary(measure: Measure, kernels: list[Kernel]) -> str:
    errors = [error for error in map(measure, kernels) if error is not None]
    return f"{sum(errors) / len(errors):.1f} ({max(errors):.1f})" if errors else ""


def print_table(warpsim: str) -> bool:
    """Return whether the calibration kernels' requests and sectors are the hardware's."""
    rows = [["Mean error (worst)", "Kernels", "Withheld", "Exact counts", *MEASURES]]
    rows.append(["---", *["--:"] * (len(rows[0]) - 1)])
    for heading, name, is_warm in SETS:
        kernels = validate(warpsim, name, is_warm)
        withheld, exact = sum(CYCLES not in kernel for kernel in kernels), sum(map(has_exact_counts, kernels))
        errors = [summary(measure, kernels) for measure in MEASURES.values()]
        rows.append([heading, str(len(kernels)), str(withheld), "" if is_warm else str(exact), *errors])
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)
    return rows[2][1] == rows[2][3]


if __name__ == "__main__":
    sys.exit(not print_table(sys.argv[1]))
