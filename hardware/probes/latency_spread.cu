// How DRAM latency varies: one warp's dependent loads, then whole lines from a warp on every SM.
#include "probe.cuh"

__global__ void time_loads(const unsigned* data, int count, int stride, unsigned* latency, unsigned* started) {
    unsigned at = (blockIdx.x * count) * stride + threadIdx.x;
    for (int i = 0; i < count; i++) {
        unsigned start = cycles(), value = load_l2(data + at), end = cycles_after(value);
        at += stride + value;
        if (threadIdx.x == 0) latency[blockIdx.x * count + i] = end - start, started[blockIdx.x * count + i] = start;
    }
}

int main() {
    const int count = 4096;
    unsigned *data = zeros(512 * MiB), *other = zeros(64 * MiB), *latency = zeros(count * MAX_SMS), *started = zeros(count * MAX_SMS);
    for (auto [blocks, threads, stride] : {std::tuple{1, 1, 32}, {1, 32, 32}, {1, 1, 1056}, {132, 32, 32}}) {
        cudaMemset(other, 0, 256 * MiB);
        time_loads<<<132, 32>>>(other, count, 96, latency, started);
        time_loads<<<blocks, threads>>>(data, count, stride, latency, started);
        auto cycles = download(latency, blocks * count), starts = download(started, count);
        printf("%d blocks of %d threads, %d B apart: mean %.0f; quantiles", blocks, threads, 4 * stride, mean(cycles));
        for (double q : {0.01, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.95, 0.97, 0.99, 0.999}) printf(" %g:%u", q, quantile(cycles, q));
        printf("\nslowest (start:cycles):");
        unsigned slow = quantile(cycles, 0.95);
        for (int i = 0; i < 1000; i++)
            if (cycles[i] > slow) printf(" %u:%u", starts[i] - starts[0], cycles[i]);
        puts("");
    }
}
