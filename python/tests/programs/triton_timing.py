"""Tunes and times a kernel in simulated time."""

import math

import numpy as np
import triton
import triton.language as tl

SIZE = 1 << 15


@triton.autotune([triton.Config({"BLOCKS": blocks}) for blocks in (1, 32)], key=["size"], reset_to_zero=["total"])
@triton.jit
def add_up(values, total, size, BLOCKS: tl.constexpr):
    partial = tl.zeros((1024,), tl.int32)
    for start in range(tl.program_id(0) * 1024, size, BLOCKS * 1024):
        partial += tl.load(values + start + tl.arange(0, 1024))
    tl.atomic_add(total, tl.sum(partial))


def launch():
    add_up[lambda given: (given["BLOCKS"],)](values, total, SIZE)


values, total = np.ones(SIZE, np.int32), np.zeros(1, np.int32)
launch()
assert total[0] == SIZE and add_up.best_config.kwargs == {"BLOCKS": 32}

median, low, high = triton.testing.do_bench(launch, quantiles=[0.5, 0.2, 0.8])
assert 0.001 < low == median == high < 0.02, median
assert triton.testing.do_bench_cudagraph(launch) < median, "only do_bench empties L2"
assert total[0] == 5 * SIZE
assert math.isnan(triton.testing.do_bench(values.sum))

assert triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"] == 132
assert 3000 < triton.testing.get_dram_gbps(0) < 3500
print("right")
