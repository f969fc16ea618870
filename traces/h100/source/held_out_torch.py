"""Library kernels that the model is never tuned on.

Record with PROFILE_FROM_START=off. With arguments, only the named cases run.
"""

import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch.nn import functional

from extra_torch import ones, record

Launch = Callable[[], object]
CASES: dict[str, Callable[[], Launch]] = {}


def case(prepare: Callable[[], Launch]) -> Callable[[], Launch]:
    """Register a function that makes a case's inputs and returns its one launch."""
    CASES[prepare.__name__] = prepare
    return prepare


@triton.jit
def swiglu_kernel(
    x: tl.tensor, gate: tl.tensor, up: tl.tensor, y: tl.tensor, n: tl.constexpr, k: tl.constexpr, tile: tl.constexpr
) -> None:
    """Multiply x by two matrices and gate one product with the other."""
    steps = tl.arange(0, tile)
    rows = tl.program_id(0) * tile + steps[:, None]
    columns = tl.program_id(1) * tile + steps[None, :]
    gates = tl.zeros((tile, tile), tl.float32)
    values = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, tile):
        left = tl.load(x + rows * k + start + steps[None, :])
        right = (start + steps[:, None]) * n + columns
        gates = tl.dot(left, tl.load(gate + right), gates)
        values = tl.dot(left, tl.load(up + right), values)
    tl.store(y + rows * n + columns, (values * gates * tl.sigmoid(gates)).to(tl.bfloat16))


@triton.jit
def block_sparse_kernel(
    blocks: tl.tensor,
    places: tl.tensor,
    dense: tl.tensor,
    y: tl.tensor,
    per_row: tl.constexpr,
    n: tl.constexpr,
    side: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Multiply one row of square blocks, whose columns are listed in places, by a dense matrix."""
    steps = tl.arange(0, side)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((side, tile), tl.float32)
    for i in range(per_row):
        block = tl.program_id(0) * per_row + i
        left = tl.load(blocks + (block * side + steps[:, None]) * side + steps[None, :])
        right = tl.load(dense + (tl.load(places + block) * side + steps[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(y + (tl.program_id(0) * side + steps[:, None]) * n + columns, total.to(tl.float16))


@triton.jit
def rotary_kernel(x: tl.tensor, cos: tl.tensor, sin: tl.tensor, heads: tl.constexpr, half: tl.constexpr) -> None:
    """Rotate the two halves of each of one token's heads, in place."""
    token, steps = tl.program_id(0), tl.arange(0, half)[None, :]
    c, s = tl.load(cos + token * half + steps), tl.load(sin + token * half + steps)
    first = x + (token * heads + tl.arange(0, heads)[:, None]) * 2 * half + steps
    a, b = tl.load(first), tl.load(first + half)
    tl.store(first, a * c - b * s)
    tl.store(first + half, b * c + a * s)


@case
def triton_swiglu() -> Launch:
    """Gated feed-forward layer with both products in one kernel."""
    m, n, k = 512, 2816, 512
    x, gate, up, y = (ones(*s, dtype=torch.bfloat16) for s in ((m, k), (k, n), (k, n), (m, n)))
    swiglu = swiglu_kernel[m // 64, n // 64]
    return lambda: swiglu(x, gate, up, y, n, k, 64)


@case
def triton_block_sparse() -> Launch:
    """Block-sparse matrix times a dense one."""
    rows, per_row, n, side, tile = 128, 12, 512, 32, 128
    places = torch.rand(rows, rows).topk(per_row).indices.sort().values.int().cuda()
    blocks = ones(rows, per_row, side, side, dtype=torch.float16)
    dense, y = (ones(rows * side, n, dtype=torch.float16) for _ in range(2))
    multiply = block_sparse_kernel[rows, n // tile]
    return lambda: multiply(blocks, places, dense, y, per_row, n, side, tile)


@case
def cublas_tf32_unaligned() -> Launch:
    """TF32 product with a transposed left side. Odd rows keep cuBLAS from using TMA."""
    torch.set_float32_matmul_precision("high")
    a, b = ones(191, 901), ones(191, 1153)
    return lambda: a.T @ b


@case
def triton_rotary() -> Launch:
    """Rotary position embedding."""
    tokens, heads, half = 2048, 32, 64
    x, cos, sin = ones(tokens, heads, 2 * half, dtype=torch.bfloat16), ones(tokens, half), ones(tokens, half)
    rotate = rotary_kernel[(tokens,)]
    return lambda: rotate(x, cos, sin, heads, half)


@case
def torch_grid_sample() -> Launch:
    """Bilinear sampling of sheared images."""
    images = ones(4, 6, 160, 160)
    shear = torch.tensor([[0.75, 0.125, 0.0], [0.25, 0.75, 0.0]]).expand(4, 2, 3)
    grid = functional.affine_grid(shear, list(images.shape), align_corners=False).cuda()
    return lambda: functional.grid_sample(images, grid, align_corners=False)


@case
def torch_unfold() -> Launch:
    """Copy of every 3 by 3 patch of an image into a column."""
    image = ones(1, 48, 70, 70)
    return lambda: functional.unfold(image, 3, padding=1)


@case
def torch_argmax_rows() -> Launch:
    """Position of the largest element of each row."""
    scores = ones(2048, 2000)
    return lambda: scores.argmax(dim=1)


def main() -> None:
    """Record the named cases, or all of them."""
    for name in sys.argv[1:] or CASES:
        torch.manual_seed(1)
        record(name, CASES[name]())


if __name__ == "__main__":
    main()
