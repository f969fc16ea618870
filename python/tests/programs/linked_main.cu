// With linked_part.cu: device code in two files, and a kernel that launches others.
#include <cstdio>

extern __device__ int offset;
__device__ int shifted(int value);

__global__ void child(int *out, int value) { out[threadIdx.x] = shifted(value) + offset; }

__global__ void last(int *out) { printf("%d %d\n", out[0], out[2]); }

__global__ void parent(int *out) {
    last<<<1, 1, 0, cudaStreamTailLaunch>>>(out);
    for (int i = 0; i < 2; i++) child<<<1, 2>>>(out + 2 * i, i);
}

int main() {
    int *out;
    cudaMalloc(&out, 4 * sizeof(int));
    parent<<<1, 1>>>(out);
    return cudaDeviceSynchronize();
}
