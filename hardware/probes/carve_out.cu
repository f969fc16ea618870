// How much of an SM's 256 KiB the driver sets aside as shared memory when the program states no preference.
// counters: launch__shared_mem_config_size launch__registers_per_thread launch__occupancy_limit_registers
#include "probe.cuh"

template <int LIVE> __global__ void hold_registers(volatile unsigned* data) {
    if (!data) return;
    unsigned live[LIVE];
#pragma unroll
    for (int i = 0; i < LIVE; i++) live[i] = data[i];
#pragma unroll
    for (int i = 0; i < LIVE; i++) data[i] = live[LIVE - 1 - i];
}
template <int LIVE> void run(int blocks, int threads, int shared) {
    if (shared > 48 * KiB) allow_shared(hold_registers<LIVE>, shared);
    counted(label("blocks=%d threads=%d shared=%d", blocks, threads, shared), [&] { hold_registers<LIVE><<<blocks, threads, shared>>>(nullptr); });
}

int main() {
    for (int threads : {32, 64, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024})
        for (int shared : {0, 128, 1024, 1152, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152}) run<1>(1024, threads, shared);
    for (int threads : {128, 256, 512})
        for (int shared : {0, 1024, 2048, 4096, 8192, 16384, 32768}) run<56>(1024, threads, shared), run<112>(1024, threads, shared);
    for (int blocks : {1, 132, 100000})
        for (int shared : {0, 4096}) run<1>(blocks, 256, shared);
    for (int kib : {64, 80, 100, 116, 140}) run<1>(1024, 1024, kib * KiB), run<112>(1024, 384, kib * KiB);
}
