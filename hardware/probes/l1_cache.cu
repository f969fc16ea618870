// L1 capacity and replacement, the order in which it answers, its throughput, and how many misses it keeps in flight.
#include "probe.cuh"

// A stride of 0 stands for lines at random among a million.
DEVICE size_t word_of(unsigned i, int stride) {
    if (stride) return size_t(i) * stride;
    for (int round = 0; round < 3; round++) i = i * 0x9e3779b1 % (1 << 20), i ^= i >> 10;
    return size_t(i) * LINE_WORDS;
}
// Counts the hits of the last pass over a cycle of lines. Results wait in registers so that no store takes a line.
__global__ void count_hits(const unsigned* data, int lines, int stride, int passes, unsigned* result) {
    unsigned hits = 0;
    for (int pass = 0; pass < passes; pass++) {
        hits = 0;
#pragma unroll 1
        for (int i = 0; i < lines; i++) {
            unsigned start = cycles();
            hits += cycles_after(load_l1(data + word_of(i, stride))) - start < 200;
        }
    }
    *result = hits;
}
// Streams new lines and, after every `period` of them, reads one of 64 old ones again. LRU would keep those.
__global__ void keep_hot(const unsigned* data, int period, unsigned* result) {
    unsigned hits = 0, next = 64;
    for (int visit = 0; visit < 64 * 20; visit++) {
        unsigned start = cycles();
        hits += cycles_after(load_l1(data + visit % 64 * LINE_WORDS)) - start < 150 && visit >= 64 * 4;
        for (int i = 0; i < period; i++) cycles_after(load_l1(data + next++ * LINE_WORDS));
    }
    *result = hits;
}
// Warp 0 misses; every warp then reads a line that is in L1, or shared memory. No branch may come between the two loads.
template <bool SHARED> __global__ void hit_behind_miss(const unsigned* data, unsigned* result) {
    __shared__ volatile unsigned cell;
    cell = 0;
    unsigned taken = 0;
#pragma unroll 1
    for (int r = 1; r < 8; r++) {
        cycles_after(load_l1(data));
        __syncthreads();
        unsigned missed = load_l1(data + (threadIdx.x < 32 ? r * 1024 : 2)), start = cycles();
        taken = cycles_after(SHARED ? cell : load_l1(data + 1)) - start;
        cycles_after(missed);
    }
    result[threadIdx.x / 32] = taken;
}
// Every thread has LOADS loads in flight at once. The lanes of a warp are `lane_words` apart.
template <class T, int LOADS> __global__ void stream(const unsigned* data, int lane_words, int load_words, int wrap, int rounds, unsigned* result) {
    unsigned sum = 0, start = cycles(), at = threadIdx.x / 32 * LOADS;
    data += threadIdx.x % 32 * lane_words;
#pragma unroll 1
    for (int r = 0; r < rounds; r++, at += blockDim.x / 32 * LOADS) {
        const unsigned* p = data + size_t(at & wrap) * load_words;
        T v[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; k++) v[k] = __ldca((const T*)(p + k * load_words));
        __syncwarp();
#pragma unroll
        for (int k = 0; k < LOADS; k++)
            for (size_t w = 0; w < sizeof(T) / 4; w++) sum += ((unsigned*)&v[k])[w];
    }
    cycles_after(sum);
    __syncthreads();
    atomicMax(result, cycles() - start);
}
__global__ void sweep(const uint4* data, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) cycles_after(__ldcg(data + i).x);
}

unsigned *data, *result;
unsigned fetch() { return download(result, 1)[0]; }
// The shared memory that a block asks for pins the carve-out.
template <class Kernel> int carve(Kernel kernel, int kib) {
    allow_shared(kernel, (kib - 2) * KiB);
    cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
    return (kib - 2) * KiB;
}
int hits(int kib, int lines, int stride = LINE_WORDS, int passes = 4) {
    count_hits<<<1, 1, carve(count_hits, kib)>>>(data, lines, stride, passes, result);
    return fetch();
}
int capacity(int kib, int stride) {
    int fits = 1, fails = 2200;
    while (fails - fits > 1) {
        int lines = (fits + fails) / 2;
        (hits(kib, lines, stride) >= lines - 1 ? fits : fails) = lines;
    }
    return fits;
}
enum Level { L1, L2, DRAM };
template <class T, int LOADS> double cycles_a_load(Level level, int kib, int warps, int lane_words, int load_words) {
    int rounds = (level == L1 ? 1 << 16 : 4 * MiB / load_words) / warps / LOADS, wrap = level == L1 ? 0 : ~0;
    sweep<<<1056, 256>>>((uint4*)data + 16 * MiB, 128 * MiB / 16);
    for (int pass = 0; pass < (level == DRAM ? 1 : 2); pass++) {
        cudaMemset(result, 0, 4);
        stream<T, LOADS><<<1, 32 * warps, carve(stream<T, LOADS>, kib)>>>(data, lane_words, load_words, wrap, rounds, result);
    }
    return double(fetch()) / (rounds * warps * LOADS);
}
template <class T> void print_in_flight(const char* name, int lane_words, int load_words) {
    for (Level level : {L2, DRAM})
        for (int kib : {8, 228}) {
            printf("%s from %s, carve-out %d, cycles a load; 1 warp x 1,4,16,32 loads:", name, level == L2 ? "L2" : "DRAM", kib);
            printf(" %.1f", cycles_a_load<T, 1>(level, kib, 1, lane_words, load_words));
            printf(" %.1f", cycles_a_load<T, 4>(level, kib, 1, lane_words, load_words));
            printf(" %.1f", cycles_a_load<T, 16>(level, kib, 1, lane_words, load_words));
            printf(" %.1f; 2,4,8,16,32 warps x 8:", cycles_a_load<T, 32>(level, kib, 1, lane_words, load_words));
            for (int warps : {2, 4, 8, 16, 32}) printf(" %.1f", cycles_a_load<T, 8>(level, kib, warps, lane_words, load_words));
            if (sizeof(T) == 4) printf("; 32 x 16: %.1f, 32 x 32: %.1f", cycles_a_load<T, 16>(level, kib, 32, lane_words, load_words), cycles_a_load<T, 32>(level, kib, 32, lane_words, load_words));
            puts("");
        }
}

int main() {
    data = zeros(128 * MiB), result = zeros(8);
    for (int kib : {8, 16, 32, 64, 100, 132, 164, 196, 228}) {
        int lines = (256 - kib) * 8;
        printf("carve-out %d: %d of %d lines fit; hit %% at 90,95,100,105,110,120,130,150,200%% of that:", kib, capacity(kib, LINE_WORDS), lines);
        for (int percent : {90, 95, 100, 105, 110, 120, 130, 150, 200}) printf(" %.0f", 100.0 * hits(kib, lines * percent / 100) / (lines * percent / 100));
        puts("");
    }
    for (int stride : {256, 512, 1024, 4096, 4224, 65536}) printf("carve-out 32, lines %d B apart: %d fit\n", stride, capacity(32, stride / 4));
    for (int lines : {217, 434, 868, 1302, 1736, 2170, 2604, 3472}) printf("carve-out 32, %d random lines: %.1f%% hit\n", lines, 100.0 * hits(32, lines, 0) / lines);
    for (int period : {8, 16, 20, 24, 26, 28, 32, 40}) {
        keep_hot<<<1, 1, carve(keep_hot, 32)>>>(data, period, result);
        printf("carve-out 32, reuse after %d lines: %.0f%% hit\n", 64 * (period + 1), fetch() / 10.24);
    }
    for (bool shared : {false, true}) {
        sweep<<<1056, 256>>>((uint4*)data + 16 * MiB, 128 * MiB / 16);
        (shared ? hit_behind_miss<true> : hit_behind_miss<false>)<<<1, 160>>>(data, result);
        auto taken = download(result, 5);
        printf("%s behind a miss: same warp %u, other warps %u %u\n", shared ? "shared load" : "hit", taken[0], taken[1], taken[4]);
    }
    for (int lane_words : {0, 1, 2, 4, 8, 16, 32, 33, 64, 65, 129, 257})
        printf("hits, 4 B lanes %d words apart: %.2f cycles a load\n", lane_words, cycles_a_load<unsigned, 8>(L1, 8, 32, lane_words, 32));
    for (int lane_words : {0, 2, 34}) printf("hits, 8 B lanes %d words apart: %.2f\n", lane_words, cycles_a_load<uint2, 8>(L1, 8, 32, lane_words, 64));
    for (int lane_words : {0, 4, 36}) printf("hits, 16 B lanes %d words apart: %.2f\n", lane_words, cycles_a_load<uint4, 8>(L1, 8, 32, lane_words, 128));
    print_in_flight<unsigned>("1 sector", 0, 32);
    print_in_flight<unsigned>("1 line", 1, 32);
    print_in_flight<uint4>("4 lines", 4, 128);
    print_in_flight<unsigned>("32 lines, a sector each", 32, 1024);
}
