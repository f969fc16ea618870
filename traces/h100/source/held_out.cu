// Application-like kernels that the model is never tuned on.
// Every loop iteration touches memory or a barrier: the tracer infers the arithmetic between those.
// Build with: nvcc -O3 -std=c++17 -gencode arch=compute_90a,code=sm_90a held_out.cu
#include <cuda_fp16.h>
#include <mma.h>
#include <algorithm>
#include "harness.cuh"

#define LANE (threadIdx.x % 32)
#define WARP (threadIdx.x / 32)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
namespace wmma = nvcuda::wmma;

// Tensor cores. A 3 by 3 convolution of bordered NHWC images, 32 channels to 64. A block makes 64 pixels of one row.
KERNEL __launch_bounds__(128) conv_implicit_wmma(const half* __restrict__ in, const half* __restrict__ filters, float* out, int width) {
    __shared__ __align__(32) half pixels[66][48], weights[3 * 64][40];
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum[4];
    UNROLL for (auto& s : sum) wmma::fill_fragment(s, 0);
    ROLLED for (int dy = 0; dy < 3; dy++) {
        auto row = reinterpret_cast<const uint4*>(in + ((blockIdx.y + dy) * (width + 2) + blockIdx.x * 64) * 32);
        auto taps = reinterpret_cast<const uint4*>(filters + dy * 3 * 64 * 32);
        ROLLED for (unsigned i = threadIdx.x; i < 66 * 4; i += 128) reinterpret_cast<uint4*>(pixels[i / 4])[i % 4] = row[i];
        UNROLL for (int pass = 0; pass < 6; pass++) {
            unsigned i = pass * 128 + threadIdx.x;
            reinterpret_cast<uint4*>(weights[i / 4])[i % 4] = taps[i];
        }
        __syncthreads();
        UNROLL for (int step = 0; step < 6; step++) {
            int dx = step / 2, channel = step % 2 * 16;
            wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> x;
            wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> w;
            wmma::load_matrix_sync(x, &pixels[WARP * 16 + dx][channel], 48);
            UNROLL for (int j = 0; j < 4; j++) {
                wmma::load_matrix_sync(w, &weights[dx * 64 + j * 16][channel], 40);
                wmma::mma_sync(sum[j], x, w, sum[j]);
            }
        }
        __syncthreads();
    }
    out += (blockIdx.y * width + blockIdx.x * 64 + WARP * 16) * 64;
    UNROLL for (int j = 0; j < 4; j++) wmma::store_matrix_sync(out + j * 16, sum[j], 64, wmma::mem_row_major);
}
// A warp finds the nearest centre for each of 16 points of 32 dimensions, from TF32 dot products.
KERNEL __launch_bounds__(128) kmeans_assign_tf32(const float* __restrict__ points, const float* __restrict__ centres,
                                                 const float2* __restrict__ half_norms, int* nearest, int count) {
    int point = THREAD / 32 * 16 + LANE / 4, part = LANE % 4;
    auto upper = reinterpret_cast<const uint2*>(points + point * 32) + part, lower = upper + 8 * 16;
    uint2 a[4], b[4];
    UNROLL for (int i = 0; i < 4; i++) a[i] = upper[4 * i], b[i] = lower[4 * i];
    // A distance's low byte is replaced by its centre's number, so that one minimum finds both.
    auto tagged = [](float score, int centre) { return __int_as_float(__float_as_int(-score) & ~255 | centre); };
    float upper_best = INFINITY, lower_best = INFINITY;
    _Pragma("unroll 2") for (int first = 0; first < count; first += 8) {
        float2 norm = half_norms[first / 2 + part];
        float4 s = {-norm.x, -norm.y, -norm.x, -norm.y};
        UNROLL for (int i = 0; i < 4; i++) {
            uint2 c = reinterpret_cast<const uint2*>(centres + (first + LANE / 4) * 32)[4 * i + part];
            asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(s.x), "+f"(s.y), "+f"(s.z), "+f"(s.w)
                : "r"(a[i].x), "r"(b[i].x), "r"(a[i].y), "r"(b[i].y), "r"(c.x), "r"(c.y));
        }
        int centre = first + 2 * part;
        upper_best = fminf(upper_best, fminf(tagged(s.x, centre), tagged(s.y, centre + 1)));
        lower_best = fminf(lower_best, fminf(tagged(s.z, centre), tagged(s.w, centre + 1)));
    }
    UNROLL for (int step = 1; step < 4; step *= 2) {
        upper_best = fminf(upper_best, __shfl_xor_sync(~0u, upper_best, step));
        lower_best = fminf(lower_best, __shfl_xor_sync(~0u, lower_best, step));
    }
    if (part < 2) nearest[point + 8 * part] = __float_as_int(part ? lower_best : upper_best) & 255;
}

// One stage of dynamic programming: the cheapest path down 16 rows. Blocks overlap by 16 columns on each side.
KERNEL cheapest_path(const int* __restrict__ cost, const int* __restrict__ before, int* after, int width) {
    __shared__ int best[2][256];
    int t = threadIdx.x, column = blockIdx.x * 224 + t;
    best[0][t] = before[column];
    ROLLED for (int row = 0; row < 16; row++) {
        __syncthreads();
        const int* above = best[row % 2];
        best[1 - row % 2][t] = cost[row * width + column] + min(above[t], min(above[max(t - 1, 0)], above[min(t + 1, 255)]));
    }
    if (t >= 16 && t < 240) after[column] = best[0][t];
}

// Signals. A block transforms 1024 points by five radix-4 Stockham passes.
__device__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
KERNEL fft_stockham(const float2* __restrict__ in, float2* out) {
    __shared__ float2 exchange[1024];
    unsigned t = threadIdx.x;
    float2 v[4];
    UNROLL for (int i = 0; i < 4; i++) v[i] = in[blockIdx.x * 1024 + t + 256 * i];
    UNROLL for (int span = 1; span < 1024; span *= 4) {
        float2 turn;
        __sincosf(t % span * (-1.5707963f / span), &turn.y, &turn.x);
        float2 twice = turn * turn, b = v[1] * turn, c = v[2] * twice, d = v[3] * (twice * turn);
        float2 odd = {b.y - d.y, d.x - b.x};
        float2 result[4] = {v[0] + c + (b + d), v[0] - c + odd, v[0] + c - (b + d), v[0] - c - odd};
        UNROLL for (int i = 0; i < 4; i++) exchange[t / span * span * 4 + t % span + i * span] = result[i];
        __syncthreads();
        UNROLL for (int i = 0; i < 4; i++) v[i] = exchange[t + 256 * i];
        __syncthreads();
    }
    UNROLL for (int i = 0; i < 4; i++) out[blockIdx.x * 1024 + t + 256 * i] = v[i];
}
// Interleaved 8-bit RGB to normalised planes.
KERNEL rgb_to_planes(const uchar3* __restrict__ in, half* out, int pixels) {
    uchar3 p = in[THREAD];
    out[THREAD] = p.x * 0.0171f - 2.118f;
    out[THREAD + pixels] = p.y * 0.0175f - 2.036f;
    out[THREAD + 2 * pixels] = p.z * 0.0174f - 1.804f;
}
// The counting pass of a radix sort. Counts are stored digit by digit, ready for a scan.
KERNEL radix_count(const int* __restrict__ keys, int* counts, int shift) {
    __shared__ int bins[4][64];
    bins[threadIdx.x / 64][threadIdx.x % 64] = 0;
    __syncthreads();
    UNROLL for (int i = 0; i < 4; i++) atomicAdd(&bins[WARP / 2][keys[blockIdx.x * 1024 + i * 256 + threadIdx.x] >> shift & 63], 1);
    __syncthreads();
    unsigned digit = threadIdx.x;
    if (digit < 64) counts[digit * gridDim.x + blockIdx.x] = bins[0][digit] + bins[1][digit] + bins[2][digit] + bins[3][digit];
}

// Physics. One D2Q9 lattice Boltzmann step on a torus whose sides are powers of two.
KERNEL lattice_boltzmann(const float* __restrict__ in, float* out, int width, int height, float rate) {
    float f[9], density = 0, flow_x = 0, flow_y = 0;
    UNROLL for (int i = 0; i < 9; i++) {
        int dx = i % 3 - 1, dy = i / 3 - 1;
        f[i] = in[(i * height + (blockIdx.y - dy & height - 1)) * width + (THREAD - dx & width - 1)];
        density += f[i], flow_x += dx * f[i], flow_y += dy * f[i];
    }
    float u = __fdividef(flow_x, density), v = __fdividef(flow_y, density);
    UNROLL for (int i = 0; i < 9; i++) {
        int dx = i % 3 - 1, dy = i / 3 - 1;
        float weight = (dx ? 1.f / 6 : 2.f / 3) * (dy ? 1.f / 6 : 2.f / 3), along = dx * u + dy * v;
        float settled = weight * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (u * u + v * v));
        out[(i * height + blockIdx.y) * width + THREAD] = f[i] + rate * (settled - f[i]);
    }
}
// Over-relaxation, in place, of the red cells of a bordered chequerboard.
KERNEL red_black_relax(double* grid, const double* __restrict__ source, int pitch, double rate) {
    int y = blockIdx.y * blockDim.y + threadIdx.y + 1, i = y * pitch + 2 * THREAD + 1 + y % 2;
    grid[i] += rate * (0.25 * (grid[i - 1] + grid[i + 1] + grid[i - pitch] + grid[i + pitch] - source[i]) - grid[i]);
}
// Short-range forces from lists of 26 neighbours, stored neighbour by neighbour.
KERNEL lennard_jones(const float4* __restrict__ position, const int* __restrict__ neighbours, float4* force, int atoms) {
    float4 self = position[THREAD], sum = {};
    _Pragma("unroll 2") for (int i = 0; i < 26; i++) {
        float4 other = position[neighbours[i * atoms + THREAD]];
        float x = self.x - other.x, y = self.y - other.y, z = self.z - other.z;
        float inverse = __fdividef(1, x * x + y * y + z * z + 1e-6f), sixth = inverse * inverse * inverse;
        float pull = self.w * other.w * inverse * sixth * (48 * sixth - 24);
        sum = {sum.x + pull * x, sum.y + pull * y, sum.z + pull * z, sum.w + sixth * (sixth - 1)};
    }
    force[THREAD] = sum;
}

// Atoms of a cubic crystal. One list in four starts at its second neighbour, so lanes fall out of step.
void attract_atoms(int side) {
    int atoms = side * side * side;
    std::vector<int> neighbours(26 * atoms);
    for (int atom = 0; atom < atoms; atom++) {
        int start = rng() % 4 == 0;
        for (int i = 0; i < 26; i++) {
            int cell = (start + i + 14) % 27, step = (cell / 9 - 1) * side * side + (cell / 3 % 3 - 1) * side + cell % 3 - 1;
            neighbours[i * atoms + atom] = std::clamp(atom + step, 0, atoms - 1);
        }
    }
    lennard_jones<<<atoms / 128, 128>>>(zeros<float4>(atoms), upload(neighbours), zeros<float4>(atoms), atoms);
}

int main(int argc, char** argv) {
    wanted = {argv + 1, argv + argc};
    const int K = 1 << 10, N = 1 << 20;
    CASE(conv_implicit_wmma, conv_implicit_wmma<<<dim3(4, 160), 128>>>(zeros<half>(258 * 162 * 32), zeros<half>(9 * 64 * 32), zeros(256 * 160 * 64), 256));
    CASE(kmeans_assign_tf32, kmeans_assign_tf32<<<640, 128>>>(zeros(640 * 64 * 32), zeros(128 * 32), zeros<float2>(64), zeros<int>(640 * 64), 128));
    CASE(cheapest_path, cheapest_path<<<480, 256>>>(zeros<int>(16 * 107552), zeros<int>(107552), zeros<int>(107552), 107552));
    CASE(fft_stockham, fft_stockham<<<768, 256>>>(zeros<float2>(768 * K), zeros<float2>(768 * K)));
    CASE(rgb_to_planes, rgb_to_planes<<<1280 * 720 / 256, 256>>>(zeros<uchar3>(1280 * 720), zeros<half>(3 * 1280 * 720), 1280 * 720));
    CASE(radix_count, radix_count<<<256, 256>>>(random_below(256 * K, N), zeros<int>(64 * 256), 6));
    CASE(lattice_boltzmann, lattice_boltzmann<<<dim3(8, 512), 128>>>(zeros(9 * N / 2), zeros(9 * N / 2), K, 512, 1.7f));
    CASE(red_black_relax, red_black_relax<<<dim3(12, 256), dim3(64, 4)>>>(zeros<double>(1538 * 1026), zeros<double>(1538 * 1026), 1538, 1.8));
    CASE(lennard_jones, attract_atoms(32));
}
