// Kernels before and after a change that a finding advises, or that textbooks do.
//
//     pairs               lists them
//     pairs NAME N M      runs the first of a pair N times, and then the second M times
#include <algorithm>
#include <cstdio>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "../../examples/reduction.cu"
#include "../../examples/sgemm.cu"

constexpr int M = 1 << 20;
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)

template <int STRIDE> __global__ void read_field(const float *in, float *out) { out[THREAD] = 2 * in[THREAD * STRIDE]; }

template <bool IS_SPLIT> __global__ void move(float *all) {
    auto field = [&](int number) -> float & { return all[IS_SPLIT ? number * THREADS + THREAD : THREAD * 6 + number]; };
    float moved[3];
    for (int axis = 0; axis < 3; axis++) moved[axis] = field(axis) + field(3 + axis);
    for (int axis = 0; axis < 3; axis++) field(axis) = moved[axis];
}

template <bool IS_TRANSPOSED> __global__ void sum_rows(const float *in, float *out) {
    float sum = 0;
    for (int i = 0; i < 64; i++) sum += in[IS_TRANSPOSED ? i * THREADS + THREAD : THREAD * 64 + i];
    out[THREAD] = sum;
}

__global__ void transpose(const float *in, float *out) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    float own[4];
    for (int i = 0; i < 4; i++) own[i] = in[(y + 8 * i) * 2048 + x];
    for (int i = 0; i < 4; i++) out[x * 2048 + y + 8 * i] = own[i];
}

template <int ROW> __global__ void transpose_tiles(const float *in, float *out) {
    __shared__ float tile[32][ROW];
    int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int i = 0; i < 32; i += 8) tile[y + i][x] = in[(top + y + i) * 2048 + left + x];
    __syncthreads();
    for (int i = 0; i < 32; i += 8) out[(left + y + i) * 2048 + top + x] = tile[x][y + i];
}

__global__ void copy_2d(const float *in, float *out) {
    int at = (blockIdx.y * blockDim.y + threadIdx.y) * 2048 + THREAD;
    out[at] = in[at];
}

template <class T> __global__ void copy(const T *in, T *out) { out[THREAD] = in[THREAD]; }

__global__ void gather(const float *in, const int *indices, float *out) { out[THREAD] = in[indices[THREAD]]; }

template <int STRIDE> __global__ void exchange(const float4 *in, float4 *out) {
    __shared__ float words[256 * STRIDE];
    float4 own = in[THREAD];
    words[threadIdx.x * STRIDE] = own.x;
    __syncthreads();
    own.x = words[(255 - threadIdx.x) * STRIDE];
    out[THREAD] = own;
}

template <int ROW> __global__ void own_rows(const float *in, float *out) {
    __shared__ volatile float rows[256][ROW];
    float sum = in[THREAD];
    for (int i = 0; i < 8; i++) rows[threadIdx.x][i] = sum + i;
    for (int i = 0; i < 32; i++) sum += rows[threadIdx.x][i * 3 % 8];
    out[THREAD] = sum;
}

__constant__ float constants[256];

template <bool IS_GLOBAL> __global__ void look_up(const float *__restrict__ table, float *out) {
    float sum = 0;
    for (int i = 0; i < 8; i++) sum += (IS_GLOBAL ? table : constants)[(threadIdx.x + 33 * i) % 256];
    out[THREAD] = sum;
}

template <bool COMBINES> __global__ void total(const float *in, float *out) {
    float sum = COMBINES ? sum_of_block(in[THREAD]) : in[THREAD];
    if (!COMBINES || threadIdx.x == 0) atomicAdd(out, sum);
}

template <bool COMBINES> __global__ void histogram(const int *in, int *bins) {
    __shared__ int own[256];
    if (COMBINES) own[threadIdx.x] = 0, __syncthreads();
    for (int i = THREAD; i < M; i += THREADS) atomicAdd(&(COMBINES ? own : bins)[in[i] % 256], 1);
    if (COMBINES) __syncthreads(), atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

template <bool IS_SHARED> __global__ void own_table(const int *in, int *out) {
    __shared__ int columns[16][256];
    int row[16], at = in[THREAD];
    auto entry = [&](int i) -> int & { return IS_SHARED ? columns[i][threadIdx.x] : row[i]; };
    for (int i = 0; i < 16; i++) entry(i) = at * i + i;
    for (int i = 0; i < 8; i++) at += entry(at & 15);
    out[THREAD] = at;
}

template <class Literal> __global__ void gelu(const float *in, float *out) {
    float x = in[THREAD] + THREAD * 1e-6f;
    out[THREAD] = Literal(0.5) * x * (Literal(1) + tanh(Literal(0.7978845608) * (x + Literal(0.044715) * x * x * x)));
}

template <class Literal, int ROUNDS> __global__ void logistic(const float *in, float *out) {
    float x = in[THREAD];
    for (int i = 0; i < ROUNDS; i++) x = Literal(3.7) * x * (Literal(1) - x);
    out[THREAD] = x;
}

template <int RUN> __global__ void two_ways(const float *in, float *out) {
    float x = in[THREAD];
    if (THREAD / RUN % 2)
        for (int i = 0; i < 200; i++) x = x * x + 0.1f;
    else
        for (int i = 0; i < 200; i++) x = 0.3f - x * x;
    out[THREAD] = x;
}

template <int RUN> __global__ void uneven_loops(const float *in, float *out) {
    float x = in[THREAD];
#pragma unroll 1
    for (int round = THREAD / RUN % 8 == 0 ? 16 : 2; round > 0; round--)
        for (int i = 0; i < 32; i++) x = x * x + 0.1f;
    out[THREAD] = x;
}

template <int TOGETHER> __global__ void stream(const float *in, float *out, int count) {
#pragma unroll 1
    for (int first = THREAD; first < count; first += TOGETHER * THREADS) {
        float own[TOGETHER];
        for (int i = 0; i < TOGETHER; i++) own[i] = in[first + i * THREADS];
        for (int i = 0; i < TOGETHER; i++) out[first + i * THREADS] = 2 * own[i];
    }
}

template <class T, int SHARED_WORDS> __global__ void hoard(const T *in, T *out) {
    __shared__ volatile float words[SHARED_WORDS];
    words[threadIdx.x] = 0;
    out[THREAD] = in[THREAD];
}

__global__ void compute(float *out, int count) {
#pragma unroll 1
    for (int at = THREAD; at < count; at += THREADS) {
        float x = at;
        for (int i = 0; i < 256; i++) x = x * x + 0.1f;
        out[at] = x;
    }
}

template <bool LOADS_AHEAD> __global__ void stage_tiles(const float *in, float *out) {
    __shared__ float tile[256];
    float sum = 0, next = in[THREAD];
#pragma unroll 1
    for (int round = 0; round < 64; round++) {
        tile[threadIdx.x] = LOADS_AHEAD ? next : in[round * THREADS + THREAD];
        __syncthreads();
        if (LOADS_AHEAD) next = in[(round + 1) * THREADS + THREAD];
        for (int i = 0; i < 32; i++) sum = sum * sum + tile[(threadIdx.x + i / 8) % 256];
        __syncthreads();
    }
    out[THREAD] = sum;
}

// Four by four results, straight from global memory.
__global__ void square_in_registers(const float *a, const float *b, float *c, int n, int k) {
    int row = (blockIdx.y * blockDim.y + threadIdx.y) * 4, column = blockIdx.x * 128 + threadIdx.x;
    float sums[4][4] = {};
    for (int i = 0; i < k; i++)
        for (int y = 0; y < 4; y++)
            for (int x = 0; x < 4; x++) sums[y][x] += a[(row + y) * k + i] * b[i * n + column + 32 * x];
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 4; x++) c[(row + y) * n + column + 32 * x] = sums[y][x];
}

__global__ void square_from_tiles(const float *a, const float *b, float *c, int n, int k) {
    in_registers<64, 4, 4, 32>(a, b, c, n, k);
}

__global__ void scale(const float4 *in, float4 *out) {
    float4 x = in[THREAD];
    out[THREAD] = {2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w};
}

template <int FACTOR> __global__ void add(const float4 *a, const float4 *b, float4 *out) {
    float4 x = a[THREAD], y = b[THREAD];
    out[THREAD] = {FACTOR * x.x + y.x, FACTOR * x.y + y.y, FACTOR * x.z + y.z, FACTOR * x.w + y.w};
}

template <bool IS_STAGED> __global__ void window(const float *in, float *out) {
    __shared__ float tile[265];
    if (IS_STAGED) {
        tile[threadIdx.x] = in[THREAD];
        if (threadIdx.x < 9) tile[256 + threadIdx.x] = in[THREAD + 256];
        __syncthreads();
    }
    float sum = 0;
    for (int i = 0; i < 10; i++) sum += IS_STAGED ? tile[threadIdx.x + i] : in[THREAD + i];
    out[THREAD] = sum;
}

template <bool SKIPS_L1> __global__ void small_table(const float *table, const int *indices, float *out) {
    int at = indices[THREAD];
    float sum = 0;
    for (int i = 0; i < 4; i++) sum += SKIPS_L1 ? __ldcg(&table[(at >> i) % 1024]) : table[(at >> i) % 1024];
    out[THREAD] = sum;
}

// Each of four passes reads PART vectors, before the next part begins.
template <int PART> __global__ void passes(const float4 *in, float *out) {
    if (in[THREAD / (4 * PART) * PART + THREAD % PART].x > 1) *out = 1;
}

struct Pair {
    std::string name, kind;
    std::function<void()> before, after;
};

int main(int argc, char **argv) {
    float *a, *b, *c;
    int *shuffled_indices, *sorted_indices;
    auto four = [](float *own) { return (float4 *)own; };
    const dim3 tiles(64, 64), tile(32, 8), square(32, 32);
#define PAIR(name, kind, before, after) Pair{name, kind, [&] { before; }, [&] { after; }}
#define RUN(...) __VA_ARGS__
    const Pair pairs[] = {
        PAIR("one_field", "strided", RUN(read_field<8><<<2 * M / 256, 256>>>(a, c)),
             RUN(read_field<1><<<2 * M / 256, 256>>>(a, c))),
        PAIR("transpose", "strided", RUN(transpose<<<tiles, tile>>>(a, c)),
             RUN(transpose_tiles<33><<<tiles, tile>>>(a, c))),
        PAIR("particles", "strided", RUN(move<false><<<M / 256, 256>>>(a)), RUN(move<true><<<M / 256, 256>>>(a))),
        PAIR("naive_product", "strided", RUN(naive<<<square, square>>>(a, b, c, 1024, 32)),
             RUN(coalesced<<<square, square>>>(a, b, c, 1024, 32))),
        PAIR("narrow_blocks", "short_rows", RUN(copy_2d<<<dim3(1024, 16), dim3(2, 128)>>>(a, c)),
             RUN(copy_2d<<<dim3(64, 256), tile>>>(a, c))),
        PAIR("row_sums", "strided", RUN(sum_rows<false><<<512, 256>>>(a, c)), RUN(sum_rows<true><<<512, 256>>>(a, c))),
        PAIR("shifted_copy", "misaligned", RUN(copy<<<4 * M / 256, 256>>>(a + 1, c)),
             RUN(copy<<<4 * M / 256, 256>>>(a, c))),
        PAIR("gather", "scattered", RUN(gather<<<M / 256, 256>>>(a, shuffled_indices, c)),
             RUN(gather<<<M / 256, 256>>>(a, sorted_indices, c))),
        PAIR("own_rows", "bank_conflict", RUN(own_rows<8><<<M / 256, 256>>>(a, c)),
             RUN(own_rows<9><<<M / 256, 256>>>(a, c))),
        PAIR("tile_columns", "bank_conflict", RUN(transpose_tiles<32><<<tiles, tile>>>(a, c)),
             RUN(transpose_tiles<33><<<tiles, tile>>>(a, c))),
        PAIR("strided_sum", "bank_conflict", RUN(strided<<<M / 256, 256>>>(a, c)),
             RUN(sequential<<<M / 256, 256>>>(a, c))),
        PAIR("rare_conflict", "bank_conflict", RUN(exchange<2><<<2 * M / 256, 256>>>(four(a), four(c))),
             RUN(exchange<1><<<2 * M / 256, 256>>>(four(a), four(c)))),
        PAIR("constant_table", "constant_divergence", RUN(look_up<false><<<M / 1024, 256>>>(a, c)),
             RUN(look_up<true><<<M / 1024, 256>>>(a, c))),
        PAIR("histogram", "atomic_contention", RUN(histogram<false><<<512, 256>>>(shuffled_indices, (int *)c)),
             RUN(histogram<true><<<512, 256>>>(shuffled_indices, (int *)c))),
        PAIR("total", "atomic_contention", RUN(total<false><<<1024, 256>>>(a, c)),
             RUN(total<true><<<1024, 256>>>(a, c))),
        PAIR("own_table", "local_memory", RUN(own_table<false><<<M / 256, 256>>>(shuffled_indices, (int *)c)),
             RUN(own_table<true><<<M / 256, 256>>>(shuffled_indices, (int *)c))),
        PAIR("gelu", "doubles", RUN(gelu<double><<<2 * M / 256, 256>>>(a, c)),
             RUN(gelu<float><<<2 * M / 256, 256>>>(a, c))),
        PAIR("logistic_map", "doubles", RUN(logistic<double, 32><<<M / 256, 256>>>(a, c)),
             RUN(logistic<float, 32><<<M / 256, 256>>>(a, c))),
        PAIR("one_literal", "doubles", RUN(logistic<double, 1><<<8 * M / 256, 256>>>(a, c)),
             RUN(logistic<float, 1><<<8 * M / 256, 256>>>(a, c))),
        PAIR("two_ways", "divergence", RUN(two_ways<1><<<M / 256, 256>>>(a, c)),
             RUN(two_ways<32><<<M / 256, 256>>>(a, c))),
        PAIR("uneven_loops", "divergence", RUN(uneven_loops<1><<<M / 256, 256>>>(a, c)),
             RUN(uneven_loops<256><<<M / 256, 256>>>(a, c))),
        PAIR("interleaved_sum", "divergence", RUN(interleaved<<<M / 256, 256>>>(a, c)),
             RUN(sequential<<<M / 256, 256>>>(a, c))),
        PAIR("sequential_sum", "barriers", RUN(sequential<<<2 * M / 256, 256>>>(a, c)),
             RUN(shuffled<<<2 * M / 256, 256>>>(a, c))),
        PAIR("shuffled_sum", "short_threads", RUN(shuffled<<<4 * M / 256, 256>>>(a, c)),
             RUN(four_each<<<M / 256, 256>>>(four(a), c))),
        PAIR("scalar_copy", "short_threads", RUN(copy<<<8 * M / 256, 256>>>(a, c)),
             RUN(copy<<<2 * M / 256, 256>>>(four(a), four(c)))),
        PAIR("rolled_loop", "serial_loads", RUN(stream<1><<<256, 256>>>(a, c, 8 * M)),
             RUN(stream<4><<<256, 256>>>(a, c, 8 * M))),
        PAIR("rolled_loop_in_l2", "serial_loads", RUN(stream<1><<<256, 128>>>(a, c, 2 * M)),
             RUN(stream<4><<<256, 128>>>(a, c, 2 * M))),
        PAIR("much_shared", "too_few_warps", RUN(hoard<float, 12000><<<8 * M / 256, 256>>>(a, c)),
             RUN(hoard<float, 6000><<<8 * M / 256, 256>>>(a, c))),
        PAIR("enough_warps", "too_few_warps", RUN(hoard<float4, 11000><<<2 * M / 256, 256>>>(four(a), four(c))),
             RUN(hoard<float4, 5500><<<2 * M / 256, 256>>>(four(a), four(c)))),
        PAIR("few_blocks", "too_few_warps", RUN(stream<1><<<32, 256>>>(a, c, 4 * M)),
             RUN(stream<1><<<1056, 256>>>(a, c, 4 * M))),
        PAIR("last_wave", "last_wave", RUN(compute<<<280, 1024>>>(c, 280 * 1024 * 8)),
             RUN(compute<<<264, 1024>>>(c, 280 * 1024 * 8))),
        PAIR("one_stage", "too_few_stages", RUN(stage_tiles<false><<<264, 256>>>(a, c)),
             RUN(stage_tiles<true><<<264, 256>>>(a, c))),
        PAIR("coalesced_product", "reloaded", RUN(coalesced<<<square, square>>>(a, b, c, 1024, 64)),
             RUN(square_in_registers<<<dim3(8, 64), dim3(32, 4)>>>(a, b, c, 1024, 64))),
        PAIR("tiled_product", "reloaded", RUN(shared_tiles<<<square, square>>>(a, b, c, 1024, 128)),
             RUN(square_from_tiles<<<dim3(16, 16), 256>>>(a, b, c, 1024, 128))),
        PAIR("scale_then_add", "unfused",
             RUN(scale<<<2 * M / 256, 256>>>(four(a), four(c)); add<1><<<2 * M / 256, 256>>>(four(c), four(b), four(c))),
             RUN(add<2><<<2 * M / 256, 256>>>(four(a), four(b), four(c)))),
        PAIR("small_scale_then_add", "unfused",
             RUN(scale<<<512, 256>>>(four(a), four(c)); add<1><<<512, 256>>>(four(c), four(b), four(c))),
             RUN(add<2><<<512, 256>>>(four(a), four(b), four(c)))),
        PAIR("overlapping_loads", "already_merged", RUN(window<false><<<M / 256, 256>>>(a, c)),
             RUN(window<true><<<M / 256, 256>>>(a, c))),
        PAIR("skipped_l1", "bypassed_reuse", RUN(small_table<true><<<M / 256, 256>>>(a, shuffled_indices, c)),
             RUN(small_table<false><<<M / 256, 256>>>(a, shuffled_indices, c))),
        PAIR("four_passes", "working_set", RUN(passes<5 * M / 2><<<10 * M / 256, 256>>>(four(a), c)),
             RUN(passes<5 * M / 8><<<10 * M / 256, 256>>>(four(a), c))),
    };
    for (const Pair &pair : pairs) {
        if (argc < 4) printf("%s %s\n", pair.name.c_str(), pair.kind.c_str());
        if (argc < 4 || pair.name != argv[1]) continue;
        for (float **own : {&a, &b, &c}) cudaMalloc(own, 64 * M), cudaMemset(*own, 0, 64 * M);
        std::vector<int> indices(M);
        for (int i = 0; i < M; i++) indices[i] = i;
        std::mt19937 random;
        for (int **own : {&sorted_indices, &shuffled_indices}) {
            cudaMalloc(own, 4 * M);
            cudaMemcpy(*own, indices.data(), 4 * M, cudaMemcpyDefault);
            std::shuffle(indices.begin(), indices.end(), random);
        }
        for (int i = 0; i < atoi(argv[2]); i++) pair.before();
        for (int i = 0; i < atoi(argv[3]); i++) pair.after();
        return cudaDeviceSynchronize() || cudaGetLastError();
    }
    return argc >= 4;
}
