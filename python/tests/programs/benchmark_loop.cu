// Times many launches of one copy, changes its input, and launches it once more.
#include <cstdio>

__global__ void copy(int *out, const int *in) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

int main() {
    const int n = 1 << 20, rounds = 200;
    int *in, *out, last;
    cudaMalloc(&in, n * sizeof(int));
    cudaMalloc(&out, n * sizeof(int));
    cudaMemset(in, 0, n * sizeof(int));
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    cudaEventRecord(start);
    for (int round = 0; round < rounds; round++) copy<<<n / 256, 256>>>(out, in);
    cudaEventRecord(end);
    cudaMemset(in + n - 1, 1, 1);
    copy<<<n / 256, 256>>>(out, in);
    cudaMemcpy(&last, out + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, end);
    printf("%f\n", 1000 * milliseconds);
    return last != 1;
}
