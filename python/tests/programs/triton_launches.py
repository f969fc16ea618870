"""Launches clusters, a cooperative grid, a dependent kernel and a Gluon kernel."""

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def add_row_numbers(rows, WIDTH: tl.constexpr):
    place = rows + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(place, tl.load(place) + tl.program_id(0))


@triton.jit
def pass_left(arrived, mailboxes, received):
    block, blocks = tl.program_id(0), tl.num_programs(0)
    tl.store(mailboxes + block, 10 * block)
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < blocks:
        pass
    tl.store(received + block, tl.load(mailboxes + (block + 1) % blocks))


@triton.jit
def increment(values):
    tl.extra.cuda.gdc_wait()
    place = values + tl.arange(0, 128)
    tl.store(place, tl.load(place) + 1)
    tl.extra.cuda.gdc_launch_dependents()


@gluon.jit
def negate(values):
    place = values + gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(place, -gl.load(place))


rows = np.ones((3, 2048), np.int32)
add_row_numbers[(3,)](rows, 2048, num_ctas=2)
assert np.all(rows.T == [1, 2, 3])

arrived, mailboxes, received = (np.zeros(size, np.int32) for size in (1, 4, 4))
pass_left[(4,)](arrived, mailboxes, received, launch_cooperative_grid=True)
assert list(received) == [10, 20, 30, 0]

values = np.arange(128, dtype=np.int32)
for _ in range(2):
    increment[(1,)](values, launch_pdl=True)
negate[(1,)](values)
assert np.array_equal(values, -2 - np.arange(128))
print("right")
