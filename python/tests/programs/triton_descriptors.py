"""Multiplies matrices through tensor descriptors that the host makes, and through those that the kernel makes."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# No size is a multiple of the tile, so loads are padded and stores are cut.
M, N, K, TILE = 100, 72, 136, 64


@triton.jit
def multiply(a, b, c, depth, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(0, depth, TILE):
        total = tl.dot(a.load([row, step]), b.load([step, column]), total)
    c.store([row, column], total)


@triton.jit
def describe_and_multiply(a, b, c, m, n, k, TILE: tl.constexpr):
    a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, TILE])
    b = tl.make_tensor_descriptor(b, [k, n], [n, 1], [TILE, TILE])
    c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    multiply(a, b, c, k, TILE)


random = np.random.default_rng(0)
a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(M, K), (K, N)])
expected = a.astype(np.float32) @ b.astype(np.float32)
grid = (triton.cdiv(M, TILE), triton.cdiv(N, TILE))

c = np.zeros((M, N), np.float32)
multiply[grid](*(TensorDescriptor.from_tensor(matrix, [TILE, TILE]) for matrix in (a, b, c)), K, TILE)
assert np.array_equal(c, expected)

c = np.zeros((M, N), np.float32)
triton.set_allocator(lambda size, alignment, stream: np.empty(size, np.int8))
describe_and_multiply[grid](a, b, c, M, N, K, TILE)
assert np.array_equal(c, expected)
print("right")
