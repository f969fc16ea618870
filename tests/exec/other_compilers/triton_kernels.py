"""Compiles two Triton kernels to the PTX beside this file. Needs no GPU."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(out: tl.tensor, rows: tl.tensor, length: tl.tensor, width: tl.constexpr) -> None:
    """Normalise one row."""
    columns = tl.arange(0, width)
    offsets = tl.program_id(0) * length + columns
    row = tl.load(rows + offsets, mask=columns < length, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, powers / tl.sum(powers, axis=0), mask=columns < length)


@triton.jit
def product(out: tl.tensor, left: tl.tensor, right: tl.tensor, scale: tl.tensor, width: tl.constexpr) -> None:
    """Multiply two square matrices and a number."""
    offsets = tl.arange(0, width)[:, None] * width + tl.arange(0, width)[None, :]
    tl.store(out + offsets, tl.dot(tl.load(left + offsets), tl.load(right + offsets)) * scale)


def save(kernel: triton.JITFunction, types: list[str], width: int) -> None:
    """Compile for Hopper, with pointers and lengths that are multiples of 16."""
    signature = dict(zip(kernel.arg_names, [*types, "constexpr"], strict=True))
    aligned = {(position,): [["tt.divisibility", 16]] for position, name in enumerate(types) if name != "fp32"}
    compiled = triton.compile(ASTSource(kernel, signature, {"width": width}, aligned), GPUTarget("cuda", 90, 32))
    # The debugging sections and the files' folders would tell where it was compiled.
    ptx = re.sub(r'(\.file\s+\d+ ").*/', r"\1", compiled.asm["ptx"].split("\t.section")[0])
    Path(__file__).with_name(f"{kernel.__name__}.ptx").write_text(ptx)


if __name__ == "__main__":
    save(softmax, ["*fp32", "*fp32", "i32"], 1024)
    save(product, ["*fp32", "*fp16", "*fp16", "fp32"], 64)
