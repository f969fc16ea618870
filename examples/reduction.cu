// Sums in five steps, each faster than the one before. A block has 256 threads, and writes one sum.

// The threads that add lie further and further apart.
__global__ void interleaved(const float *in, float *out) {
    __shared__ float sums[256];
    unsigned thread = threadIdx.x;
    sums[thread] = in[blockIdx.x * 256 + thread];
    __syncthreads();
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        if (thread % (2 * step) == 0) sums[thread] += sums[thread + step];
        __syncthreads();
    }
    if (thread == 0) out[blockIdx.x] = sums[0];
}

// The first threads add, and their words lie further and further apart.
__global__ void strided(const float *in, float *out) {
    __shared__ float sums[256];
    unsigned thread = threadIdx.x;
    sums[thread] = in[blockIdx.x * 256 + thread];
    __syncthreads();
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        unsigned at = 2 * step * thread;
        if (at < blockDim.x) sums[at] += sums[at + step];
        __syncthreads();
    }
    if (thread == 0) out[blockIdx.x] = sums[0];
}

// The first threads add neighbouring words.
__global__ void sequential(const float *in, float *out) {
    __shared__ float sums[256];
    unsigned thread = threadIdx.x;
    sums[thread] = in[blockIdx.x * 256 + thread];
    __syncthreads();
    for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        if (thread < step) sums[thread] += sums[thread + step];
        __syncthreads();
    }
    if (thread == 0) out[blockIdx.x] = sums[0];
}

__device__ float sum_of_warp(float sum) {
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    return sum;
}

// Only thread 0 gets it.
__device__ float sum_of_block(float sum) {
    __shared__ float sums[8];
    sum = sum_of_warp(sum);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int warp = 1; warp < 8; warp++) sum += sums[warp];
    return sum;
}

// Warps add with shuffles, and the block has one barrier.
__global__ void shuffled(const float *in, float *out) {
    float sum = sum_of_block(in[blockIdx.x * 256 + threadIdx.x]);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// A thread takes four elements, so the grid is a quarter as large.
__global__ void four_each(const float4 *in, float *out) {
    float4 own = in[blockIdx.x * 256 + threadIdx.x];
    float sum = sum_of_block(own.x + own.y + own.z + own.w);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
