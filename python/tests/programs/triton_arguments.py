"""Passes every kind of argument, and checks what the kernels leave in the arrays."""

import ctypes
from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl


@triton.jit
def scale(source, target, size, factor, STEP: tl.constexpr = 1):
    index = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(target + index, tl.load(source + index * STEP, index < size) * factor, index < size)


@triton.jit
def scalars(integers, floats, flag, small: tl.int8, short: tl.uint16, word, long, huge, nothing, half: tl.float16,
            brain: tl.bfloat16, single, double: tl.float64):  # fmt: skip
    whole = (flag, small, short, word, long, huge)
    for index in tl.static_range(6):
        tl.store(integers + index, whole[index].to(tl.int64))
    real = (half, brain, single, double)
    for index in tl.static_range(4):
        tl.store(floats + index, real[index].to(tl.float64))
    tl.static_assert(nothing is None)


class Line(NamedTuple):
    slope: float
    offsets: tuple


@triton.jit
def apply(arrays, line):
    index = tl.arange(0, 32)
    tl.store(arrays[1] + index, tl.load(arrays[0] + index) * line.slope + line.offsets[0] + line.offsets[1])


@triton.jit
def address_of(array, addresses):
    tl.store(addresses, array.to(tl.int64))


class Words:
    dtype = tl.int32

    def __init__(self, values):
        self.memory = (ctypes.c_int32 * len(values))(*values)
        self.nbytes = 4 * len(values)

    def data_ptr(self):
        return ctypes.addressof(self.memory)


for dtype in (np.int8, np.uint16, np.int64, np.float16, np.float32, np.float64):
    source, target = np.arange(40).astype(dtype), np.zeros(40, dtype)
    kernel = scale[(1,)](source, target, np.int64(40), 3)
    assert np.array_equal(target, 3 * source), dtype
assert 0 < kernel.n_regs <= 255 and kernel.n_spills == 0 and kernel.n_max_threads >= 128

shared = np.arange(400, dtype=np.float32)
scale[lambda given: (triton.cdiv(given["target"].size, 64),)](shared[1:200:2], shared[203:303], 100, 0.5, STEP=2)
assert np.array_equal(shared, np.r_[0:203, np.arange(1, 200, 2) / 2, 303:400])

backwards = np.arange(8, dtype=np.int32)[::-1]
scale[(1,)](backwards, target := np.zeros(8, np.int32), 8, 2, STEP=-1)
assert np.array_equal(target, 2 * backwards)

values = np.ones(64, np.int32)
scale[(1,)](values, values, 64, 2)
values[5] = 7
scale[(1,)](values, values, 64, 2)
scale[(0,)](values, values, 64, 2)
scale[(1,)](np.zeros(0, np.int32), values, 0, 2)
assert values.sum() == 63 * 4 + 14

words = Words([1, 2, 3])
scale[(1,)](words, words, 3, -2)
assert list(words.memory) == [-2, -4, -6]

integers, floats = np.zeros(6, np.int64), np.zeros(4)
scalars[(1,)](integers, floats, True, -5, 65000, -70000, -(2**40), 2**64 - 3, None, 1.5, -2.5, 0.1, 0.1)
assert list(integers) == [1, -5, 65000, -70000, -(2**40), -3]
assert list(floats) == [1.5, -2.5, np.float32(0.1), 0.1]

source, target = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
apply[(1,)]((source, target), Line(2.0, (1, 10)))
assert np.array_equal(target, 2 * source + 11)

addresses = np.zeros(3, np.int64)
for place, array in enumerate([shared, shared[3:], shared]):
    address_of[(1,)](array, addresses[place:])
assert addresses[0] % 256 == 0 and list(addresses - addresses[0]) == [0, 12, 0]
print("right")
