// What events measure around copies and fills of several sizes, and around an empty kernel.
#include "probe.cuh"

__global__ void nothing() {}

// The median time of one call among `calls` in a row, in microseconds.
template <class Work> float timed(int calls, Work work) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    std::vector<float> times(9);
    for (float& time : times) {
        cudaEventRecord(start);
        for (int call = 0; call < calls; call++) work();
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&time, start, end);
    }
    return quantile(times, 0.5) * 1e3 / calls;
}

int main() {
    const size_t most = 256 * MiB;
    char *device = zeros<char>(most), *other = zeros<char>(most), *pinned;
    std::vector<char> pageable(most, 1);
    cudaMallocHost(&pinned, most);
    printf("an empty kernel: %.2f us alone, %.2f in a row\n", timed(1, [] { nothing<<<1, 32>>>(); }),
           timed(20, [] { nothing<<<1, 32>>>(); }));
    puts("bytes: us for pinned to device, to host, pageable to device, to host, within the device, a fill");
    for (size_t bytes : {KiB, 64 * KiB, MiB, 16 * MiB, most}) {
        auto copy = [=](void* to, void* from) {
            return timed(4, [=] { cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault); });
        };
        printf("%zu: %.1f %.1f %.1f %.1f %.1f %.1f\n", bytes, copy(device, pinned), copy(pinned, device),
               copy(device, pageable.data()), copy(pageable.data(), device), copy(other, device),
               timed(4, [=] { cudaMemsetAsync(device, 1, bytes); }));
    }
    finish();
}
