"""A matrix product with four configs, for `warpsim tune examples/triton_matmul.py`."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"TILE": tile}, num_warps=tile // 16, num_stages=stages) for tile in [64, 128] for stages in [1, 3]
]


@triton.autotune(CONFIGS, key=["side"])
@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, side: tl.tensor, TILE: tl.constexpr) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, side, 32):
        inner = first + tl.arange(0, 32)
        sums += tl.dot(tl.load(a + rows * side + inner[None, :]), tl.load(b + inner[:, None] * side + columns))
    tl.store(c + rows * side + columns, sums.to(tl.float16))


def grid(config: dict[str, Any]) -> list[int]:
    return [SIDE // config["TILE"]] * 2


SIDE = 512
left, right = np.random.default_rng(0).random((2, SIDE, SIDE)).astype(np.float16)
matmul[grid](left, right, np.empty_like(left), SIDE)
