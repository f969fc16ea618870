"""Prints from a kernel, and fails an assertion in it unless it is given an exit status."""

import os
import sys

os.environ["TRITON_DEBUG"] = "1"

import numpy as np
import triton
import triton.language as tl


@triton.jit
def check(values):
    value = tl.load(values)
    tl.device_print("value", value)
    tl.device_assert(value > 0, "the value must be positive")


assert __name__ == "__main__" and sys.path[0] == os.path.dirname(os.path.realpath(__file__))
assert "torch" not in sys.modules
print("before")
check[(1,)](np.array([42], np.int32), num_warps=1)
print("after")
if sys.argv[1:]:
    sys.exit(int(sys.argv[1]))
check[(1,)](np.array([-1], np.int32), num_warps=1)
