// Application-like kernels, beyond the calibration set.
// Every loop iteration touches memory or a barrier: the tracer infers the arithmetic between those.
// Build with: nvcc -O3 -std=c++17 -gencode arch=compute_90a,code=sm_90a extra.cu
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <algorithm>
#include <cstdint>
#include "harness.cuh"

#define LANE (threadIdx.x % 32)
#define WARP (threadIdx.x / 32)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
constexpr unsigned ALL_LANES = ~0u;

__device__ float warp_sum(float x) {
    UNROLL for (int step = 16; step; step /= 2) x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}
__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
__device__ unsigned pack_halves(float low, float high) {
    half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<unsigned&>(pair);
}

// Tensor cores. Each GEMM multiplies a (m by k) with the transpose of b (n by k).
KERNEL gemm_wmma_global(const half* a, const half* b, float* c, int n, int k) {
    using namespace nvcuda::wmma;
    int row = blockIdx.y * 64 + WARP / 2 * 32, column = blockIdx.x * 64 + WARP % 2 * 32;
    fragment<accumulator, 16, 16, 16, float> sum[4];
    UNROLL for (auto& tile : sum) fill_fragment(tile, 0);
    for (int at = 0; at < k; at += 16) {
        fragment<matrix_a, 16, 16, 16, half, row_major> left[2];
        fragment<matrix_b, 16, 16, 16, half, col_major> right[2];
        UNROLL for (int i = 0; i < 2; i++) {
            load_matrix_sync(left[i], a + (row + 16 * i) * k + at, k);
            load_matrix_sync(right[i], b + (column + 16 * i) * k + at, k);
        }
        UNROLL for (int i = 0; i < 4; i++) mma_sync(sum[i], left[i / 2], right[i % 2], sum[i]);
    }
    UNROLL for (int i = 0; i < 4; i++)
        store_matrix_sync(c + (row + i / 2 * 16) * n + column + i % 2 * 16, sum[i], n, mem_row_major);
}

// Rows of CHUNKS 16-byte chunks, swizzled so that eight rows of one column fall in different banks.
template <int ROWS, int CHUNKS> struct Tile {
    uint4 chunks[ROWS * CHUNKS];
    __device__ uint4* at(unsigned row, unsigned chunk) { return chunks + row * CHUNKS + (chunk ^ row * CHUNKS / 8 % CHUNKS); }
    template <int THREADS> __device__ void fetch(const half* source, int pitch) {
        UNROLL for (int i = 0; i < ROWS * CHUNKS / THREADS; i++) {
            unsigned row = i * THREADS / CHUNKS + threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
            __pipeline_memcpy_async(at(row, chunk), source + row * pitch + chunk * 8, 16);
        }
    }
};
__device__ unsigned shared_offset(const void* p) { return __cvta_generic_to_shared(p); }
__device__ uint4 load_fragments(const uint4* row) {
    uint4 r;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(shared_offset(row)) : "memory");
    return r;
}
__device__ uint4 load_fragments_transposed(const uint4* row) {
    uint4 r;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(shared_offset(row)) : "memory");
    return r;
}
__device__ void mma_16x8x16(float4& sum, uint4 a, unsigned b_low, unsigned b_high) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}
// Stores a warp's 16 by 8 accumulator as halves.
__device__ void store_accumulator(half* corner, int pitch, float4 sum) {
    half* p = corner + LANE / 4 * pitch + LANE % 4 * 2;
    *reinterpret_cast<unsigned*>(p) = pack_halves(sum.x, sum.y);
    *reinterpret_cast<unsigned*>(p + 8 * pitch) = pack_halves(sum.z, sum.w);
}

KERNEL __launch_bounds__(256) gemm_mma_pipelined(const half* a, const half* b, half* c, int n, int k) {
    constexpr int STAGES = 3;
    __shared__ Tile<128, 4> left[STAGES], right[STAGES];
    int row = WARP / 4 * 64, column = WARP % 4 * 32, steps = k / 32;
    auto fetch = [&](int step) {
        if (step < steps) {
            left[step % STAGES].fetch<256>(a + blockIdx.y * 128 * k + step * 32, k);
            right[step % STAGES].fetch<256>(b + blockIdx.x * 128 * k + step * 32, k);
        }
        __pipeline_commit();
    };
    float4 sum[4][4] = {};
    fetch(0), fetch(1);
    ROLLED for (int step = 0; step < steps; step++) {
        __pipeline_wait_prior(1);
        __syncthreads();
        fetch(step + 2);
        UNROLL for (int chunk = 0; chunk < 4; chunk += 2) {
            uint4 y[2];
            UNROLL for (int j = 0; j < 2; j++) y[j] = load_fragments(right[step % STAGES].at(column + 16 * j + LANE % 16, chunk + LANE / 16));
            UNROLL for (int i = 0; i < 4; i++) {
                uint4 x = load_fragments(left[step % STAGES].at(row + 16 * i + LANE % 16, chunk + LANE / 16));
                UNROLL for (int j = 0; j < 2; j++) {
                    mma_16x8x16(sum[i][2 * j], x, y[j].x, y[j].z);
                    mma_16x8x16(sum[i][2 * j + 1], x, y[j].y, y[j].w);
                }
            }
        }
    }
    c += (blockIdx.y * 128 + row) * n + blockIdx.x * 128 + column;
    UNROLL for (int i = 0; i < 16; i++) store_accumulator(c + i / 4 * 16 * n + i % 4 * 8, n, sum[i / 4][i % 4]);
}

// Describes rows of 128 bytes under the 128-byte swizzle, in groups of eight that lie 1024 bytes apart.
__device__ uint64_t matrix_descriptor(const uint4* start) { return shared_offset(start) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62; }
#define ACCUMULATOR(i) "+f"(sum[i].x), "+f"(sum[i].y), "+f"(sum[i].z), "+f"(sum[i].w)
__device__ void wgmma_64x64x16(float4 (&sum)[8], const uint4* a, const uint4* b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
                 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
                 "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, %32, %33, 1, 1, 1, 0, 0;"
                 : ACCUMULATOR(0), ACCUMULATOR(1), ACCUMULATOR(2), ACCUMULATOR(3),
                   ACCUMULATOR(4), ACCUMULATOR(5), ACCUMULATOR(6), ACCUMULATOR(7)
                 : "l"(matrix_descriptor(a)), "l"(matrix_descriptor(b)) : "memory");
}
KERNEL __launch_bounds__(256) gemm_wgmma(const half* a, const half* b, half* c, int n, int k) {
    __shared__ __align__(1024) Tile<128, 8> left[2];
    __shared__ __align__(1024) Tile<64, 8> right[2];
    int steps = k / 64;
    auto fetch = [&](int step) {
        left[step % 2].fetch<256>(a + blockIdx.y * 128 * k + step * 64, k);
        right[step % 2].fetch<256>(b + blockIdx.x * 64 * k + step * 64, k);
        __pipeline_commit();
    };
    float4 sum[8] = {};
    fetch(0);
    ROLLED for (int step = 0; step < steps; step++) {
        __pipeline_wait_prior(0);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        if (step + 1 < steps) fetch(step + 1);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        UNROLL for (int chunk = 0; chunk < 8; chunk += 2)
            wgmma_64x64x16(sum, left[step % 2].at(WARP / 4 * 64, chunk), right[step % 2].at(0, chunk));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
    c += (blockIdx.y * 128 + WARP * 16) * n + blockIdx.x * 64;
    UNROLL for (int j = 0; j < 8; j++) store_accumulator(c + 8 * j, n, sum[j]);
}

// Heads of 64 dimensions, 64 queries a block. Scores are taken to be small, so no running maximum is kept.
KERNEL __launch_bounds__(128) attention_mma(const half* q, const half* k, const half* v, half* out, int length) {
    __shared__ Tile<64, 8> queries, keys[2], values[2];
    int head = blockIdx.y * length * 64, steps = length / 64;
    auto fetch = [&](int step) {
        keys[step % 2].fetch<128>(k + head + step * 64 * 64, 64);
        values[step % 2].fetch<128>(v + head + step * 64 * 64, 64);
        __pipeline_commit();
    };
    queries.fetch<128>(q + head + blockIdx.x * 64 * 64, 64);
    fetch(0);
    float4 sum[8] = {};
    float upper_total = 0, lower_total = 0;
    ROLLED for (int step = 0; step < steps; step++) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (step + 1 < steps) fetch(step + 1);
        float4 score[8] = {};
        UNROLL for (int i = 0; i < 4; i++) {
            uint4 x = load_fragments(queries.at(WARP * 16 + LANE % 16, 2 * i + LANE / 16));
            UNROLL for (int j = 0; j < 4; j++) {
                uint4 y = load_fragments(keys[step % 2].at(16 * j + LANE % 16, 2 * i + LANE / 16));
                mma_16x8x16(score[2 * j], x, y.x, y.z);
                mma_16x8x16(score[2 * j + 1], x, y.y, y.w);
            }
        }
        UNROLL for (float4& s : score) {
            s = {__expf(s.x / 8), __expf(s.y / 8), __expf(s.z / 8), __expf(s.w / 8)};
            upper_total += s.x + s.y, lower_total += s.z + s.w;
        }
        UNROLL for (int i = 0; i < 4; i++) {
            float4 s = score[2 * i], t = score[2 * i + 1];
            uint4 x = {pack_halves(s.x, s.y), pack_halves(s.z, s.w), pack_halves(t.x, t.y), pack_halves(t.z, t.w)};
            UNROLL for (int j = 0; j < 4; j++) {
                uint4 y = load_fragments_transposed(values[step % 2].at(16 * i + LANE % 16, 2 * j + LANE / 16));
                mma_16x8x16(sum[2 * j], x, y.x, y.y);
                mma_16x8x16(sum[2 * j + 1], x, y.z, y.w);
            }
        }
    }
    UNROLL for (int step = 1; step < 4; step *= 2) {
        upper_total += __shfl_xor_sync(ALL_LANES, upper_total, step);
        lower_total += __shfl_xor_sync(ALL_LANES, lower_total, step);
    }
    float upper = __fdividef(1, upper_total), lower = __fdividef(1, lower_total);
    out += head + (blockIdx.x * 64 + WARP * 16) * 64;
    UNROLL for (int j = 0; j < 8; j++)
        store_accumulator(out + 8 * j, 64, {sum[j].x * upper, sum[j].y * upper, sum[j].z * lower, sum[j].w * lower});
}

// Dense arithmetic. A block makes 64 by 64 results, 8 by 4 to a thread; b is k by n.
KERNEL __launch_bounds__(128) sgemm_register_tiled(const float* __restrict__ a, const float* __restrict__ b, float* c, int n, int k) {
    __shared__ __align__(16) float left[16][68], right[16][64];
    int row = threadIdx.x / 16 * 8, column = threadIdx.x % 16 * 4;
    float4 sum[8] = {};
    ROLLED for (int at = 0; at < k; at += 16) {
        UNROLL for (int pass = 0; pass < 2; pass++) {
            int i = pass * 128 + threadIdx.x, r = i / 4, d = i % 4 * 4;
            float4 x = *reinterpret_cast<const float4*>(a + (blockIdx.y * 64 + r) * k + at + d);
            left[d][r] = x.x, left[d + 1][r] = x.y, left[d + 2][r] = x.z, left[d + 3][r] = x.w;
            *reinterpret_cast<float4*>(&right[i / 16][column]) = *reinterpret_cast<const float4*>(b + (at + i / 16) * n + blockIdx.x * 64 + column);
        }
        __syncthreads();
        UNROLL for (int d = 0; d < 16; d++) {
            float4 y = *reinterpret_cast<float4*>(&right[d][column]);
            UNROLL for (int i = 0; i < 8; i++) {
                float x = left[d][row + i];
                sum[i].x += x * y.x, sum[i].y += x * y.y, sum[i].z += x * y.z, sum[i].w += x * y.w;
            }
        }
        __syncthreads();
    }
    UNROLL for (int i = 0; i < 8; i++) *reinterpret_cast<float4*>(c + (blockIdx.y * 64 + row + i) * n + blockIdx.x * 64 + column) = sum[i];
}
KERNEL gemv(const float4* __restrict__ matrix, const float4* __restrict__ x, float* y, int width) {
    int row = THREAD / 32;
    float sum = 0;
    for (int i = LANE; i < width; i += 32) sum += dot(matrix[row * width + i], x[i]);
    sum = warp_sum(sum);
    if (LANE == 0) y[row] = sum;
}
// A warp holds one row of 768 floats in registers.
KERNEL layer_norm(const float4* __restrict__ in, const float4* __restrict__ gain, const float4* __restrict__ bias, float4* out) {
    int first = THREAD / 32 * 192 + LANE;
    float4 x[6];
    float total = 0, squares = 0;
    UNROLL for (int i = 0; i < 6; i++) x[i] = in[first + 32 * i], total += x[i].x + x[i].y + x[i].z + x[i].w;
    float mean = warp_sum(total) * (1.f / 768);
    UNROLL for (float4& v : x) v = {v.x - mean, v.y - mean, v.z - mean, v.w - mean}, squares += dot(v, v);
    float scale = rsqrtf(warp_sum(squares) * (1.f / 768) + 1e-5f);
    UNROLL for (int i = 0; i < 6; i++) {
        float4 g = gain[LANE + 32 * i], b = bias[LANE + 32 * i], v = x[i];
        out[first + 32 * i] = {v.x * scale * g.x + b.x, v.y * scale * g.y + b.y, v.z * scale * g.z + b.z, v.w * scale * g.w + b.w};
    }
}

// Neighbourhoods. Both inputs carry a border, so rows are not aligned to sectors.
KERNEL stencil_3d(const float* __restrict__ in, float* out, int pitch, int depth) {
    int plane = pitch * pitch;
    int i = plane + (blockIdx.y * blockDim.y + threadIdx.y + 1) * pitch + THREAD + 1;
    float below = in[i - plane], centre = in[i];
    for (int z = 0; z < depth; z++, i += plane) {
        float above = in[i + plane];
        out[i] = 0.4f * centre + 0.1f * (below + above + in[i - 1] + in[i + 1] + in[i - pitch] + in[i + pitch]);
        below = centre, centre = above;
    }
}
struct Filter { float weight[5][5]; };
KERNEL convolution_5x5(const float* __restrict__ in, float* out, int width, Filter filter) {
    __shared__ float tile[36][36];
    int left = blockIdx.x * 32, top = blockIdx.y * 32;
    ROLLED for (unsigned i = threadIdx.x; i < 36 * 36; i += 256) tile[i / 36][i % 36] = in[(top + i / 36) * (width + 4) + left + i % 36];
    __syncthreads();
    UNROLL for (int r = 0; r < 4; r++) {
        float sum = 0;
        UNROLL for (int tap = 0; tap < 25; tap++) sum += filter.weight[tap / 5][tap % 5] * tile[WARP * 4 + r + tap / 5][LANE + tap % 5];
        out[(top + WARP * 4 + r) * width + left + LANE] = sum;
    }
}

// Indirect reads. A warp sums one bag of 128-float rows.
KERNEL embedding_bag(const float4* __restrict__ table, const int* __restrict__ ids, float4* out, int bag_size) {
    float4 sum = {};
    for (int i = 0; i < bag_size; i++) {
        float4 v = table[ids[THREAD / 32 * bag_size + i] * 32 + LANE];
        sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
    }
    out[THREAD] = sum;
}
KERNEL spmv_row_per_warp(const int* __restrict__ start, const int* __restrict__ column, const double* __restrict__ value,
                         const double* __restrict__ x, double* y) {
    int row = THREAD / 32, end = start[row + 1];
    double sum = 0;
    ROLLED for (int i = start[row] + LANE; i < end; i += 32) sum += value[i] * x[column[i]];
    UNROLL for (int step = 16; step; step /= 2) sum += __shfl_down_sync(ALL_LANES, sum, step);
    if (LANE == 0) y[row] = sum;
}

// Cooperation within a block.
KERNEL dot_product_atomic(const float* __restrict__ a, const float* __restrict__ b, float* total, int n) {
    float sum = 0;
    ROLLED for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
    sum = warp_sum(sum);
    if (LANE == 0) atomicAdd(total, sum);
}
KERNEL block_scan(const int4* __restrict__ in, int4* out, int* block_totals) {
    __shared__ int warp_totals[8];
    int4 v = in[THREAD];
    v.y += v.x, v.z += v.y, v.w += v.z;
    int running = v.w;
    UNROLL for (int step = 1; step < 32; step *= 2) {
        int earlier = __shfl_up_sync(ALL_LANES, running, step);
        running += LANE >= step ? earlier : 0;
    }
    if (LANE == 31) warp_totals[WARP] = running;
    __syncthreads();
    int offset = running - v.w + __reduce_add_sync(ALL_LANES, LANE < WARP ? warp_totals[LANE] : 0);
    out[THREAD] = {v.x + offset, v.y + offset, v.z + offset, v.w + offset};
    if (threadIdx.x == 255) block_totals[blockIdx.x] = v.w + offset;
}
KERNEL bitonic_sort(int* data) {
    __shared__ int keys[512];
    unsigned t = threadIdx.x;
    data += blockIdx.x * 512;
    keys[t] = data[t], keys[t + 256] = data[t + 256];
    UNROLL for (int size = 2; size <= 512; size *= 2) {
        UNROLL for (int stride = size / 2; stride; stride /= 2) {
            __syncthreads();
            unsigned i = 2 * t - t % stride;
            int x = keys[i], y = keys[i + stride];
            bool swap = (x > y) != bool(i & size);
            keys[i] = swap ? y : x, keys[i + stride] = swap ? x : y;
        }
    }
    __syncthreads();
    data[t] = keys[t], data[t + 256] = keys[t + 256];
}

// Streaming.
struct Particle { float position[3], velocity[3], force[3], inverse_mass; int kind; };
KERNEL move_particles(Particle* particles, float dt) {
    Particle& p = particles[THREAD];
    UNROLL for (int axis = 0; axis < 3; axis++) {
        p.velocity[axis] += p.force[axis] * p.inverse_mass * dt;
        p.position[axis] += p.velocity[axis] * dt;
    }
}
KERNEL triad(double2* a, const double2* __restrict__ b, const double2* __restrict__ c, double scale) {
    double2 x = b[THREAD], y = c[THREAD];
    a[THREAD] = {x.x + scale * y.x, x.y + scale * y.y};
}

// Small ids are far more common, as in text and click logs.
int* skewed_ids(size_t n, int bits) {
    std::vector<int> ids(n);
    for (int& id : ids) {
        int limit = 2 << rng() % bits;
        id = rng() % limit;
    }
    return upload(ids);
}
// Rows hold runs of 12 columns near the diagonal, as a finite-element matrix does.
void multiply_sparse(int rows) {
    std::vector<int> start{0}, column;
    for (int row = 0; row < rows; row++) {
        int at = std::clamp(row - 1024, 0, rows - 2048);
        for (int runs = 2 + rng() % 7; runs; runs--) {
            at += rng() % 4 * 64;
            for (int i = 0; i < 12; i++) column.push_back(at++);
        }
        start.push_back(column.size());
    }
    spmv_row_per_warp<<<rows / 8, 256>>>(upload(start), upload(column), zeros<double>(column.size()), zeros<double>(rows), zeros<double>(rows));
}

int main(int argc, char** argv) {
    wanted = {argv + 1, argv + argc};
    const int K = 1 << 10, N = 1 << 20;
    CASE(gemm_wmma_global, gemm_wmma_global<<<dim3(16, 16), 128>>>(zeros<half>(K * 400), zeros<half>(K * 400), zeros(N), K, 400));
    CASE(gemm_mma_pipelined, gemm_mma_pipelined<<<dim3(8, 16), 256>>>(zeros<half>(2 * K * 320), zeros<half>(K * 320), zeros<half>(2 * N), K, 320));
    CASE(gemm_wgmma, gemm_wgmma<<<dim3(16, 16), 256>>>(zeros<half>(2 * K * 448), zeros<half>(K * 448), zeros<half>(2 * N), K, 448));
    CASE(attention_mma, attention_mma<<<dim3(6, 24), 128>>>(zeros<half>(N), zeros<half>(N), zeros<half>(N), zeros<half>(N), 384));
    CASE(sgemm_register_tiled, sgemm_register_tiled<<<dim3(8, 16), 128>>>(zeros(K * 96), zeros(96 * 512), zeros(K * 512), 512, 96));
    CASE(gemv, gemv<<<4 * K / 8, 256>>>(zeros<float4>(2 * N), zeros<float4>(512), zeros(4 * K), 512));
    CASE(layer_norm, layer_norm<<<4 * K / 4, 128>>>(zeros<float4>(4 * K * 192), zeros<float4>(192), zeros<float4>(192), zeros<float4>(4 * K * 192)));
    CASE(stencil_3d, stencil_3d<<<dim3(8, 32), dim3(32, 8)>>>(zeros(258 * 258 * 34), zeros(258 * 258 * 34), 258, 32));
    CASE(convolution_5x5, convolution_5x5<<<dim3(32, 24), 256>>>(zeros(1028 * 772), zeros(K * 768), K, Filter{}));
    CASE(embedding_bag, embedding_bag<<<4 * K / 8, 256>>>(zeros<float4>(8 * N), skewed_ids(4 * K * 16, 18), zeros<float4>(4 * K * 32), 16));
    CASE(spmv_row_per_warp, multiply_sparse(16 * K));
    CASE(dot_product_atomic, dot_product_atomic<<<512, 256>>>(zeros(3 * N), zeros(3 * N), zeros(1), 3 * N));
    CASE(block_scan, block_scan<<<3 * K, 256>>>(zeros<int4>(3 * K * 256), zeros<int4>(3 * K * 256), zeros<int>(3 * K)));
    CASE(bitonic_sort, bitonic_sort<<<384, 256>>>(zeros<int>(384 * 512)));
    CASE(move_particles, move_particles<<<N / 2 / 256, 256>>>(zeros<Particle>(N / 2), 0.01f));
    CASE(triad_96mib, triad<<<2 * N / 256, 256>>>(zeros<double2>(2 * N), zeros<double2>(2 * N), zeros<double2>(2 * N), 3));
}
