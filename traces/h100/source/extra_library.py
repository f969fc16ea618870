"""More library kernels, beyond the calibration set.

Record with PROFILE_FROM_START=off. With arguments, only the named cases run.
"""

import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from extra_torch import ones, record

Launch = Callable[[], object]
CASES: dict[str, Callable[[], Launch]] = {}


def case(prepare: Callable[[], Launch]) -> Callable[[], Launch]:
    """Register a function that makes a case's inputs and returns its one launch."""
    CASES[prepare.__name__] = prepare
    return prepare


@triton.jit
def linear_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    total_type: tl.constexpr,
) -> None:
    """Multiply x by the transpose of weight. Sides are whole numbers of tiles."""
    rows = tl.program_id(0) * tile_m + tl.arange(0, tile_m)[:, None]
    columns = tl.program_id(1) * tile_n + tl.arange(0, tile_n)[None, :]
    depth = tl.arange(0, tile_k)
    total = tl.zeros((tile_m, tile_n), total_type)
    for start in range(0, k, tile_k):
        left = tl.load(x + rows * k + start + depth[None, :])
        right = tl.load(weight + columns * k + start + depth[:, None])
        total = tl.dot(left, right, total, out_dtype=total_type)
    tl.store(y + rows * n + columns, total.to(y.dtype.element_ty))


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    width: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Attend causally with one tile of one head's queries, by online softmax."""
    first = tl.program_id(0) * tile
    steps = tl.arange(0, tile)
    head = tl.program_id(1) * length * width
    offsets = head + steps[:, None] * width + tl.arange(0, width)[None, :]
    queries = tl.load(q + offsets + first * width)
    peak = tl.full((tile,), float("-inf"), tl.float32)
    mass = tl.zeros((tile,), tl.float32)
    total = tl.zeros((tile, width), tl.float32)
    for start in range(0, first + tile, tile):
        scores = tl.dot(queries, tl.trans(tl.load(k + offsets + start * width)))
        visible = first + steps[:, None] >= start + steps[None, :]
        scores = tl.where(visible, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        values = tl.load(v + offsets + start * width)
        total = tl.dot(weights.to(tl.float16), values, total * decay[:, None])
        peak = new_peak
    tl.store(out + offsets + first * width, (total / mass[:, None]).to(tl.float16))


@case
def triton_linear_int8() -> Launch:
    """Quantised linear layer on integer tensor cores."""
    m, n, k = 1024, 2048, 768
    x, weight = ones(m, k, dtype=torch.int8), ones(n, k, dtype=torch.int8)
    y = ones(m, n, dtype=torch.int32)
    linear = linear_kernel[m // 128, n // 128]
    return lambda: linear(x, weight, y, n, k, 128, 128, 64, tl.int32, num_warps=8)


@case
def triton_linear_skinny() -> Launch:
    """Linear layer for 16 tokens, which streams its weights once."""
    m, n, k = 16, 6144, 1024
    x, weight, y = (ones(*s, dtype=torch.bfloat16) for s in ((m, k), (n, k), (m, n)))
    linear = linear_kernel[1, n // 32]
    return lambda: linear(x, weight, y, n, k, 16, 32, 128, tl.float32, num_warps=2)


@case
def triton_causal_attention() -> Launch:
    """Attention whose blocks do unequal amounts of work."""
    heads, length, width, tile = 24, 512, 64, 64
    q, k, v, out = (ones(heads, length, width, dtype=torch.float16) for _ in range(4))
    attention = attention_kernel[length // tile, heads]
    return lambda: attention(q, k, v, out, length, width, tile)


@case
def torch_efficient_attention() -> Launch:
    """CUTLASS's memory-efficient attention."""
    q, k, v = (ones(4, 8, 256, 64, dtype=torch.float16) for _ in range(3))

    def launch() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return functional.scaled_dot_product_attention(q, k, v)

    return launch


@case
def torch_depthwise_conv() -> Launch:
    """One 3 by 3 filter for each channel."""
    images, filters = ones(4, 32, 56, 56), ones(32, 1, 3, 3)
    return lambda: functional.conv2d(images, filters, padding=1, groups=32)


@case
def torch_max_pool() -> Launch:
    """Overlapping 3 by 3 windows."""
    images = torch.randn(4, 64, 56, 56).cuda()
    return lambda: functional.max_pool2d(images, 3, stride=2, padding=1)


@case
def torch_upsample_bilinear() -> Launch:
    """Doubling of each side of an image."""
    images = ones(2, 8, 128, 128)
    return lambda: functional.interpolate(images, scale_factor=2, mode="bilinear")


@case
def torch_batch_norm_stats() -> Launch:
    """Mean and variance of each channel."""
    images = ones(16, 192, 28, 28)
    return lambda: torch.batch_norm_stats(images, 1e-5)


@case
def torch_channels_last() -> Launch:
    """Copy of half-precision images from NCHW to NHWC."""
    images = ones(8, 96, 40, 40, dtype=torch.float16)
    return lambda: images.contiguous(memory_format=torch.channels_last)


@case
def torch_log_softmax_wide() -> Launch:
    """Rows as long as a vocabulary, one block each."""
    logits = ones(96, 32000)
    return lambda: logits.log_softmax(dim=1)


@case
def torch_cumsum_rows() -> Launch:
    """Prefix sums along the innermost dimension."""
    rows = ones(384, 1024)
    return lambda: rows.cumsum(dim=1)


@case
def torch_topk() -> Launch:
    """Radix selection in each row."""
    scores = torch.randn(160, 1024).cuda()
    return lambda: scores.topk(16, sorted=False)


@case
def torch_gather() -> Launch:
    """Random elements of each row."""
    rows, ids = ones(256, 8192), torch.randint(8192, (256, 512)).cuda()
    return lambda: rows.gather(1, ids)


@case
def torch_index_add() -> Launch:
    """Atomic accumulation of rows into a smaller table."""
    table, rows = ones(2048, 128), ones(8192, 128)
    ids = torch.randint(2048, (8192,)).cuda()
    return lambda: table.index_add_(0, ids, rows)


@case
def cublas_gemv() -> Launch:
    """Matrix times vector."""
    matrix, vector = ones(3072, 1024), ones(1024)
    return lambda: matrix.mv(vector)


@case
def cublas_hgemm_unaligned() -> Launch:
    """Half-precision product. Rows off 16-byte alignment keep cuBLAS from using TMA."""
    a, b = ones(770, 258, dtype=torch.float16), ones(258, 1026, dtype=torch.float16)
    return lambda: a @ b


@case
def cublas_bmm_unaligned() -> Launch:
    """Batch of small bfloat16 products, also off 16-byte alignment."""
    a, b = (ones(48, *s, dtype=torch.bfloat16) for s in ((196, 66), (66, 196)))
    return lambda: a.bmm(b)


def main() -> None:
    """Record the named cases, or all of them."""
    for name in sys.argv[1:] or CASES:
        torch.manual_seed(1)
        record(name, CASES[name]())


if __name__ == "__main__":
    main()
