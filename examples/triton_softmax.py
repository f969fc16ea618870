"""Compiles a Triton softmax for an H100 and says what its accesses cost. It needs no GPU.

pip install . triton
python examples/triton_softmax.py
"""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import warpsim

ROWS, COLUMNS = 512, 781


@triton.jit
def softmax(out: tl.tensor, scores: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    place, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(scores + place, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + place, weights / tl.sum(weights, axis=0), mask=inside)


def compile_for_h100() -> triton.compiler.CompiledKernel:
    signature = {"out": "*fp32", "scores": "*fp32", "columns": "i32", "BLOCK": "constexpr"}
    source = ASTSource(softmax, signature, constexprs={"BLOCK": triton.next_power_of_2(COLUMNS)})
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def main() -> None:
    scores = np.random.default_rng(0).random((ROWS, COLUMNS), np.float32)
    arguments = {"out": np.zeros_like(scores), "scores": scores, "columns": COLUMNS}
    kernel = warpsim.Kernel.from_triton(compile_for_h100(), grid=ROWS, args=arguments)
    print(warpsim.run(kernel, source_files=[__file__]))


if __name__ == "__main__":
    main()
