// Thread i adds up in[i] to in[i+9], in three ways.

// `const` and `__restrict__` let the loads take the read-only path.
__global__ void overlap_global(const float* __restrict__ in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int n = 0; n < 10; n++) sum += in[i + n];
    out[i] = sum;
}

__global__ void overlap_plain(float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int n = 0; n < 10; n++) sum += in[i + n];
    out[i] = sum;
}

// For blocks of 256 threads.
__global__ void overlap_shared(const float* __restrict__ in, float* out) {
    __shared__ float tile[256 + 9];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = in[i];
    if (threadIdx.x < 9) tile[256 + threadIdx.x] = in[i + 256];
    __syncthreads();
    float sum = 0;
    for (int n = 0; n < 10; n++) sum += tile[threadIdx.x + n];
    out[i] = sum;
}
