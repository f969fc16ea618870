"""Adds two vectors with Triton, checks the sum, and times two block sizes. It needs no GPU.

pip install triton numpy
warpsim exec examples/triton_add.py
"""

from functools import partial

import numpy as np
import triton
import triton.language as tl

SIZE = 1 << 18


@triton.jit
def add(x: tl.tensor, y: tl.tensor, total: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    tl.store(total + index, tl.load(x + index, inside) + tl.load(y + index, inside), inside)


def main() -> None:
    random = np.random.default_rng(0)
    x, y = random.random(SIZE, np.float32), random.random(SIZE, np.float32)
    for block in (128, 1024):
        total = np.zeros_like(x)
        launch = partial(add[(triton.cdiv(SIZE, block),)], x, y, total, SIZE, BLOCK=block)
        milliseconds = triton.testing.do_bench(launch)
        assert np.array_equal(total, x + y)
        print(f"Blocks of {block} give the right sum at {3 * x.nbytes / milliseconds / 1e6:.0f} GB/s")


if __name__ == "__main__":
    main()
