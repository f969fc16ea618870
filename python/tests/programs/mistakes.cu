// Kernels with one mistake each. The argument chooses one that a GPU would stop at.
#include <cassert>
#include <cstdio>

__global__ void no_barrier(int *out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void no_atomic(int *out) { out[0] += threadIdx.x; }

__global__ void no_copy(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void no_bound(int *out) { out[threadIdx.x] = 1; }

__global__ void no_room(int *out, int word) {
    __shared__ volatile int tile[32];
    tile[word] = 1;
    *out = tile[word];
}

__global__ void insist(int most) { assert(threadIdx.x < most); }

int main(int argc, char **argv) {
    int *out, *in, host[64];
    cudaMalloc(&out, sizeof host);
    cudaMalloc(&in, sizeof host);
    cudaMemset(in, 0, 40 * sizeof(int));
    no_barrier<<<1, 64>>>(out);
    no_atomic<<<2, 1>>>(out);
    no_copy<<<1, 64>>>(out, in);
    no_bound<<<1, 65>>>(out);
    if (argc > 1 && argv[1][0] == 'a') insist<<<1, 4>>>(3);
    if (argc > 1 && argv[1][0] == 'h') no_bound<<<1, 64>>>(host);
    if (argc > 1 && argv[1][0] == 's') no_room<<<1, 1>>>(out, 32);
    cudaError_t error = cudaDeviceSynchronize();
    puts(cudaGetErrorName(error));
    return error ? 7 : 0;
}
