"""PyTorch and Triton kernels, beyond the calibration set.

Record with PROFILE_FROM_START=off, so that set-up launches are left out.
"""

import os
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch.nn import functional


@triton.jit
def matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: int,
    k: int,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    """Multiply row-major matrices whose sides are whole numbers of tiles."""
    rows = tl.program_id(1) * tile_m + tl.arange(0, tile_m)[:, None]
    columns = tl.program_id(0) * tile_n + tl.arange(0, tile_n)[None, :]
    depth = tl.arange(0, tile_k)
    left = a + rows * k + depth[None, :]
    right = b + depth[:, None] * n + columns
    total = tl.zeros((tile_m, tile_n), tl.float32)
    for _ in range(0, k, tile_k):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += tile_k
        right += tile_k * n
    tl.store(c + rows * n + columns, total.to(tl.float16))


def record(name: str, launch: Callable[[], object]) -> None:
    """Run one launch under the tracer's label and the profiler."""
    launch()  # The first call compiles and allocates, which must not be recorded.
    torch.cuda.synchronize()
    os.environ["TRACE_LABEL"] = name
    torch.cuda.profiler.start()
    launch()
    torch.cuda.synchronize()
    torch.cuda.profiler.stop()
    del os.environ["TRACE_LABEL"]


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Make an input on the GPU."""
    return torch.ones(shape, dtype=dtype, device="cuda")


def main() -> None:
    """Record every case."""
    torch.manual_seed(1)

    tokens, gain, bias = ones(1024, 1024), ones(1024), ones(1024)
    record("torch_layer_norm", lambda: functional.layer_norm(tokens, [1024], gain, bias))

    hidden = ones(768, 3072, dtype=torch.bfloat16)
    record("torch_gelu_bf16", lambda: functional.gelu(hidden, approximate="tanh"))

    batch = ones(64, 96, 1024)
    record("torch_sum_middle", lambda: batch.sum(dim=1))

    parts = [ones(2048, width) for width in (256, 512, 128)]
    record("torch_cat", lambda: torch.cat(parts, dim=1))

    table, ids = ones(32768, 512), torch.randint(32768, (4096,)).cuda()
    record("torch_index_select", lambda: table.index_select(0, ids))

    m, n, k = 1024, 1536, 512
    a, b, c = (ones(*shape, dtype=torch.float16) for shape in ((m, k), (k, n), (m, n)))
    matmul = matmul_kernel[n // 128, m // 64]
    record(
        "triton_matmul_fp16",
        lambda: matmul(a, b, c, n, k, 64, 128, 32, num_warps=4, num_stages=4),
    )


if __name__ == "__main__":
    main()
