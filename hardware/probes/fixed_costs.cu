// What tiny kernels cost from cold caches: code, constants, and a last load or store.
// counters: sm__cycles_active.max sm__cycles_elapsed.max
#include "probe.cuh"

__constant__ unsigned table[4096];

__global__ void nothing() {}
// Four independent chains issue one instruction a cycle, so 128 B of warm code takes 8 cycles.
template <int INSTRUCTIONS> __global__ void straight_line(unsigned* out, int passes) {
    float x[4] = {float(threadIdx.x), 1, 2, 3}, factor = x[0];
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++) {
#pragma unroll
        for (int i = 0; i < INSTRUCTIONS; i++) x[i % 4] = fmaf(x[i % 4], factor, 1);
    }
    keep(__float_as_uint(x[0] + x[1] + x[2] + x[3]), out);
}
__global__ void read_constants(unsigned* out, int count, int stride) {
    unsigned at = 0;
#pragma unroll 1
    for (int i = 0; i < count; i++) at += table[at] + stride;
    keep(at, out);
}
__global__ void read_parameter(unsigned* out) { keep((size_t)out + threadIdx.x, out); }
__global__ void load_once(unsigned* data) { keep(data[blockIdx.x * blockDim.x + threadIdx.x], data); }
__global__ void load_chain(unsigned* data, int count, int stride) {
    unsigned at = 0;
#pragma unroll 1
    for (int i = 0; i < count; i++) at += load_l1(data + at) + stride;
    keep(at, data);
}
__global__ void store_once(unsigned* data, int stride) { data[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 0; }
__global__ void reduce_once(unsigned* data) { atomicAdd(data + blockIdx.x * blockDim.x + threadIdx.x, 0); }
// Sleeping leaves the schedulers free for the blocks that arrive later.
__global__ void note_start(uint2* starts) {
    unsigned start = cycles();
    for (auto began = nanoseconds(); nanoseconds() - began < 6000;) __nanosleep(1000);
    if (threadIdx.x == 0) starts[blockIdx.x] = {sm_id(), start};
}

unsigned* data;
void print_starts(const char* name, int blocks) {
    std::vector<unsigned> starts;
    for (uint2 s : download((uint2*)data, blocks))
        if (s.x == 0) starts.push_back(s.y);
    std::sort(starts.begin(), starts.end());
    printf("first wave of %d blocks %s, starts on SM 0:", blocks, name);
    for (unsigned s : starts) printf(" %u", s - starts[0]);
    puts("");
}
template <int INSTRUCTIONS> void run_code() {
    for (auto [blocks, passes] : {std::pair{1, 1}, {1, 2}, {132, 1}})
        counted(label("%d instructions, %d passes, %d blocks", INSTRUCTIONS, passes, blocks), [b = blocks, p = passes] { straight_line<INSTRUCTIONS><<<b, 32>>>(data, p); });
}

int main() {
    data = zeros(16 * MiB);
    for (auto [blocks, threads] : {std::pair{1, 32}, {1, 32}, {1, 1024}, {132, 256}, {1056, 256}, {4096, 256}, {16384, 256}, {16384, 32}})
        counted(label("empty, %d x %d", blocks, threads), [b = blocks, t = threads] { nothing<<<b, t>>>(); });
    run_code<16>(), run_code<64>(), run_code<128>(), run_code<256>(), run_code<512>(), run_code<1024>(), run_code<2048>(), run_code<4096>(), run_code<8192>();
    for (int stride : {16, 64, 256})
        for (int count : {0, 1, 2, 9}) counted(label("%d constants %d B apart", count, 4 * stride), [&] { read_constants<<<1, 32>>>(data, count, stride); });
    for (int stride : {1024, 1 << 19})
        for (int count : {0, 1, 2, 17}) counted(label("%d dependent loads %d B apart", count, 4 * stride), [&] { load_chain<<<1, 32>>>(data, count, stride); });
    for (int blocks : {1, 1, 132, 1056}) {
        counted(label("parameter, %d blocks", blocks), [&] { read_parameter<<<blocks, 32>>>(data); });
        counted(label("load, %d blocks", blocks), [&] { load_once<<<blocks, 32>>>(data); });
        counted(label("store, %d blocks", blocks), [&] { store_once<<<blocks, 32>>>(data, 1); });
        counted(label("reduction, %d blocks", blocks), [&] { reduce_once<<<blocks, 32>>>(data); });
    }
    counted("1024 scattered stores", [] { store_once<<<1, 1024>>>(data, 32); });
    // One block an SM at a time: the time for each wave shows whether a successor waits for the stores.
    allow_shared(read_parameter), allow_shared(store_once), allow_shared(load_once);
    counted("100 waves, parameter", [] { read_parameter<<<13200, 32, WHOLE_SM>>>(data); });
    counted("100 waves, store", [] { store_once<<<13200, 32, WHOLE_SM>>>(data, 1); });
    counted("100 waves, load", [] { load_once<<<13200, 32, WHOLE_SM>>>(data); });
    for (auto [blocks, threads] : {std::pair{264, 1024}, {1056, 256}, {2112, 128}, {4224, 32}}) {
        auto launch = [b = blocks, t = threads] { note_start<<<b, t>>>((uint2*)data); };
        counted(label("first wave, %d x %d", blocks, threads), launch), print_starts("profiled", blocks);
        launch(), print_starts("not profiled", blocks);
    }
}
