"""Sweeps L1 size and MSHR count over bundled traces, locally and on Dask, and plots the result.

pip install '.[dask]' matplotlib
python examples/sweep_l1.py sweep.png
"""

import sys
from pathlib import Path

from distributed import Client
from matplotlib.figure import Figure

import warpsim

NAMES = ["spmv_row_per_thread", "gather_32kib", "l1_reread_256kib", "local_array_scattered"]
TRACES = [Path(__file__).parent.parent / "traces" / "h100" / f"{name}.wtrace" for name in NAMES]
KIB = [32, 64, 128, 256, 512]
VARY = {"l1.size": [f"{size} KiB" for size in KIB], "l1.mshr.entries": [16, 64, 256, 2048]}
H100 = {"l1.size": "256 KiB", "l1.mshr.entries": 2048}


def plot(result: warpsim.Sweep, path: str) -> None:
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    traces = result.frame().groupby("trace", sort=False)
    for axes, (trace, points) in zip(figure.subplots(1, len(traces), sharey=True), traces, strict=True):
        for entries, line in points.groupby("l1.mshr.entries"):
            axes.plot(KIB, line["normalised.speedup"], marker="o", label=str(entries))
        axes.set_xscale("log")
        axes.set_xticks(KIB, map(str, KIB))
        axes.minorticks_off()
        axes.set(title=trace, xlabel="L1 and shared memory, KiB")
    figure.axes[0].set(ylabel="speed over an H100", ylim=0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), title="MSHR entries", loc="outside right center")
    figure.savefig(path)


def main(path: str) -> None:
    local = warpsim.sweep(*TRACES, vary=VARY, baseline=H100)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        spread = warpsim.sweep(*TRACES, vary=VARY, baseline=H100, client=client)
    if not spread.frame().equals(local.frame()):
        sys.exit("Dask gave another table.")
    plot(spread, path)
    print(f"{len(spread.points)} points, the same locally and on Dask, are plotted in {path}.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "sweep.png")
