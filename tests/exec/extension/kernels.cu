// nvcc -arch=sm_90 -ptx kernels.cu
#include <cuda_pipeline.h>

extern "C" __global__ void naive_product(int n, const float *a, const float *b, float *c) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

template <int TILE> __device__ void tiled(int n, const float *a, const float *b, float *c) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

extern "C" __global__ void tiled_product(int n, const float *a, const float *b, float *c) { tiled<8>(n, a, b, c); }

extern "C" __global__ void add_bias(int n, const float *a, const float *b, float *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    c[i] = a[i] + b[i % n] * b[i / n];
}

extern "C" __global__ void clamped_stencil(int n, const float *a, const float *b, float *c) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    c[y * n + x] = a[y * n + max(x - 1, 0)] + a[y * n + min(x + 1, n - 1)] + (y > 0 ? a[(y - 1) * n + x] : 0);
}

extern "C" __global__ void staged_sum(int n, const float *a, const float *b, float *c) {
    __shared__ float tile[32];
    float sum = 0;
    for (int i = blockIdx.x * 32 + threadIdx.x; i < n; i += gridDim.x * 32) {
        __pipeline_memcpy_async(&tile[threadIdx.x], &a[i], 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        sum += tile[threadIdx.x];
    }
    for (int half = 16; half > 0; half /= 2) sum += __shfl_down_sync(~0u, sum, half);
    if (threadIdx.x == 0) atomicAdd(c, sum);
}

extern "C" __global__ void one_odd_block(int n, const float *a, const float *b, float *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    c[i] = blockIdx.x == n ? b[2 * i] : 0;
}

extern "C" __global__ void gather(int n, const float *a, const float *b, float *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (c[i] > 0.5f) c[i] = a[int(c[i] * 100)];
}
