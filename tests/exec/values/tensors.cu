// The operands are small whole numbers, so that every sum is exact in any order.
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <mma.h>
#include "cases.cuh"

using namespace nvcuda::wmma;

template <class Value> __device__ __noinline__ void fill(void* values, int bytes) {
    __syncthreads();
    for (int i = T; i < bytes / sizeof(Value); i += THREADS) static_cast<Value*>(values)[i] = Value(float(int(noise(i) % 9) - 4));
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
}
template <class Word> __device__ __noinline__ u64 digest(const Word* words, int count) {
    u64 all = 0;
    for (int i = 0; i < count; i++) all = noise(all ^ bits(words[i] + 0));
    return all;
}

#define SUMS(kind, sum) "+" kind(sum[0]), "+" kind(sum[1]), "+" kind(sum[2]), "+" kind(sum[3])
#define MULTIPLY(Value, Sum, sum_kind, Word, kind, text)                                                                 \
    {                                                                                                                    \
        fill<Value>(scratch, 8192);                                                                                      \
        const Word* in = reinterpret_cast<Word*>(scratch) + 6 * T;                                                       \
        Sum sum[4] = {Sum(T % 5), 1, 2, 3};                                                                              \
        asm volatile("mma.sync.aligned." text ";" : SUMS(sum_kind, sum)                                                  \
                     : kind(in[0]), kind(in[1]), kind(in[2]), kind(in[3]), kind(in[4]), kind(in[5]));                    \
        KEEP(EXACT, digest(sum, 4));                                                                                     \
    }
#define LONG " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}"
#define SHORT " {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3}"
#define SMALL " {%0,%1}, {%4}, {%8}, {%0,%1}"
#define REAL(Value, text) MULTIPLY(Value, float, "f", unsigned, "r", text)
#define WHOLE(text) MULTIPLY(signed char, int, "r", unsigned, "r", text)

KERNEL(warp_products) {
    REAL(half, "m16n8k16.row.col.f32.f16.f16.f32" LONG) REAL(half, "m16n8k8.row.col.f32.f16.f16.f32" SHORT)
    REAL(nv_bfloat16, "m16n8k16.row.col.f32.bf16.bf16.f32" LONG)
    REAL(float, "m16n8k8.row.col.f32.tf32.tf32.f32" LONG) REAL(float, "m16n8k4.row.col.f32.tf32.tf32.f32" SHORT)
    REAL(__nv_fp8_e4m3, "m16n8k32.row.col.f32.e4m3.e4m3.f32" LONG)
    MULTIPLY(half, int, "r", unsigned, "r", "m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%4,%5,%6,%7}, {%8,%9}, {%5,%8}")
    WHOLE("m16n8k32.row.col.s32.s8.u8.s32" LONG) WHOLE("m16n8k16.row.col.satfinite.s32.s8.s8.s32" SHORT) WHOLE("m8n8k16.row.col.s32.u8.s8.s32" SMALL)
    WHOLE("m16n8k64.row.col.s32.s4.u4.s32" LONG)
    MULTIPLY(double, double, "d", double, "d", "m8n8k4.row.col.f64.f64.f64.f64" SMALL)
    MULTIPLY(double, double, "d", double, "d", "m16n8k8.row.col.f64.f64.f64.f64" LONG)
}

// Reads the operands from `in`, and digests the product as it lies in memory.
template <int M, int N, int K, class Value, class Stored, class Sum, class Left, class Right>
__device__ __forceinline__ u64 product(void* in, unsigned char* scratch, layout_t layout) {
    fill<Stored>(in, 16384);
    fill<Sum>(scratch + 16384, 32768);
    fragment<matrix_a, M, N, K, Value, Left> a;
    fragment<matrix_b, M, N, K, Value, Right> b;
    fragment<accumulator, M, N, K, Sum> sum;
    Sum* own = reinterpret_cast<Sum*>(scratch + 16384) + T / 32 * 1024;
    load_matrix_sync(a, static_cast<Stored*>(in) + T / 32 * 64, 48), load_matrix_sync(b, static_cast<Stored*>(in) + 512, 32);
    load_matrix_sync(sum, own, 32, layout == mem_row_major ? mem_col_major : mem_row_major);
    mma_sync(sum, a, b, sum);
    __syncwarp();
    store_matrix_sync(own, sum, 32, layout);
    __syncwarp();
    return digest(reinterpret_cast<unsigned*>(own + 32 * LANE), 8 * sizeof(Sum));
}
#define LAYOUTS(...)                                                                           \
    KEEP(EXACT, product<__VA_ARGS__, row_major, col_major>(scratch, scratch, mem_row_major)), \
    KEEP(EXACT, product<__VA_ARGS__, col_major, row_major>(scratch, scratch, mem_col_major)), \
    KEEP(EXACT, product<__VA_ARGS__, row_major, row_major>(tile, scratch, mem_row_major))

KERNEL(fragments) {
    __shared__ __align__(128) unsigned char tile[16384];
    LAYOUTS(16, 16, 16, half, half, float);
    LAYOUTS(32, 8, 16, half, half, half);
    LAYOUTS(8, 32, 16, nv_bfloat16, nv_bfloat16, float);
    LAYOUTS(16, 16, 8, precision::tf32, float, float);
    LAYOUTS(16, 16, 16, signed char, signed char, int);
    LAYOUTS(8, 8, 4, double, double, double);
}

#define GROUP(Value, Sum, kind, text)                                                                                     \
    {                                                                                                                     \
        fill<Value>(tile, sizeof tile);                                                                                   \
        const unsigned* in = reinterpret_cast<unsigned*>(tile) + 4 * T;                                                   \
        Sum sum[8] = {Sum(T % 5), 1, 2, 3};                                                                               \
        asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text ";"                                   \
                     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"                                  \
                     : SUMS(kind, sum), SUMS(kind, (sum + 4))                                                             \
                     : "l"(left), "l"(right), "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3]) : "memory");                 \
        KEEP(EXACT, digest(sum, 8));                                                                                      \
    }
#define RESULT " {%0,%1,%2,%3,%4,%5,%6,%7}, "

KERNEL(group_products) {
    __shared__ __align__(1024) unsigned char tile[32768];
#pragma unroll 1
    for (u64 swizzle = 0; swizzle < 4; swizzle++) {
        u64 left = __cvta_generic_to_shared(tile) / 16 | 128ull << 16 | 64ull << 32 | swizzle << 62, right = left + 256;
        GROUP(half, float, "f", "m64n16k16.f32.f16.f16" RESULT "%8, %9, 1, 1, 1, 0, 0")
        GROUP(half, float, "f", "m64n16k16.f32.f16.f16" RESULT "%8, %9, 0, -1, 1, 1, 1")
        GROUP(nv_bfloat16, float, "f", "m64n16k16.f32.bf16.bf16" RESULT "{%10,%11,%12,%13}, %9, 1, 1, -1, 1")
        GROUP(float, float, "f", "m64n16k8.f32.tf32.tf32" RESULT "%8, %9, 1, 1, 1")
        GROUP(signed char, int, "r", "m64n16k32.s32.s8.u8" RESULT "%8, %9, 1")
    }
}
