// A whole CUDA program: it computes y = a * x + y twice, checks the result, and times the kernel with events.
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 1 << 24;
    size_t bytes = n * sizeof(float);
    std::vector<float> ones(n, 1.0f), result(n);
    float *x, *y;
    cudaMalloc(&x, bytes);
    cudaMalloc(&y, bytes);
    cudaMemcpy(x, ones.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(y, ones.data(), bytes, cudaMemcpyHostToDevice);

    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    saxpy<<<(n + 255) / 256, 256>>>(n, 2.0f, x, y);  // The first launch warms the GPU up.
    cudaEventRecord(start);
    saxpy<<<(n + 255) / 256, 256>>>(n, 2.0f, x, y);
    cudaEventRecord(end);
    cudaMemcpy(result.data(), y, bytes, cudaMemcpyDeviceToHost);

    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, end);
    bool is_right = result == std::vector<float>(n, 5.0f);
    printf("%s, %.0f GB/s\n", is_right ? "Right" : "Wrong", 3 * bytes / milliseconds / 1e6);
    return is_right ? 0 : 1;
}
