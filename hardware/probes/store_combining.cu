// When accesses to one line leave L1 as one request. Each case runs 100 rounds on fresh lines, with idle time between.
// counters: l1tex__m_l1tex2xbar_write_sectors.sum lts__t_requests_srcunit_tex_op_write.sum
// counters: l1tex__m_xbar2l1tex_read_sectors.sum lts__t_requests_srcunit_tex_op_read.sum
#include "probe.cuh"

constexpr int ROUNDS = 100, ROUND_WORDS = 256 * LINE_WORDS;

// A backlog of one-word accesses to other lines keeps the path to L2 busy.
template <bool LOAD> DEVICE unsigned access(unsigned* p, unsigned value = 0) { return LOAD ? load_l1(p) : (store(p, value), 0); }
template <bool LOAD> DEVICE unsigned raise_backlog(unsigned* data) { return access<LOAD>(data + (64 + threadIdx.x) * LINE_WORDS); }

// Two sectors of one line. Clock reads keep their place between accesses, so they both make the gap and measure it.
template <bool LOAD, int READS> __global__ void two_sectors(unsigned* data, unsigned* gap) {
    unsigned taken = 0;
#pragma unroll 1
    for (int r = 0; r < ROUNDS; r++, data += ROUND_WORDS) {
        unsigned first = access<LOAD>(data);
        long long now[READS];
#pragma unroll
        for (int i = 0; i < READS; i++) now[i] = clock64();
        unsigned second = access<LOAD>(data + 8);
        taken = clock64() - now[0];
#pragma unroll
        for (int i = 0; i < READS; i++) first += now[i] ^ now[i] >> 32 ^ threadIdx.x;
        cycles_after(first + second);
        pause(2000);
    }
    if (gap) *gap = taken;
}
// A steady stream of pairs of stores, both to the same `lines` lines. They merge if the queue holds that many.
template <int WORDS> __global__ void store_pairs(unsigned* data, int lines) {
    if (threadIdx.x / WORDS >= lines) return;
    data += threadIdx.x / WORDS * LINE_WORDS + threadIdx.x % WORDS * 8;
#pragma unroll 10
    for (int r = 0; r < ROUNDS; r++) store(data + r * ROUND_WORDS, 0), store(data + r * ROUND_WORDS + 1, 0);
}
// COUNT accesses back to back that cycle over LINES lines, to the next sector on each visit.
template <bool LOAD, bool BACKLOG, int LINES, int COUNT> __global__ void cycle_lines(unsigned* data) {
#pragma unroll 1
    for (int r = 0; r < ROUNDS; r++, data += ROUND_WORDS) {
        unsigned v[COUNT], sum = BACKLOG ? raise_backlog<LOAD>(data) : 0;
#pragma unroll
        for (int k = 0; k < COUNT; k++) v[k] = access<LOAD>(data + k % LINES * LINE_WORDS + k / LINES % 4 * 8 + k / LINES / 4);
#pragma unroll
        for (int k = 0; k < COUNT; k++) sum += v[k];
        cycles_after(sum);
        pause(2000);
    }
}
// Each warp touches one sector, as a copy of bytes does.
template <bool LOAD> __global__ void sector_per_warp(unsigned* data) {
    for (int r = 0; r < ROUNDS; r++, data += ROUND_WORDS) {
        __syncthreads();
        cycles_after(access<LOAD>(data + threadIdx.x / 4));
        pause(2000);
    }
}
__global__ void load_store_load(unsigned* data, unsigned before, unsigned written, unsigned after) {
    for (int r = 0; r < ROUNDS; r++, data += ROUND_WORDS) {
        if (before >> threadIdx.x & 1) cycles_after(load_l1(data + threadIdx.x));
        __syncthreads();
        if (written >> threadIdx.x & 1) store(data + threadIdx.x, 1);
        pause(2000);
        __syncthreads();
        if (after >> threadIdx.x & 1) cycles_after(load_l1(data + threadIdx.x));
    }
}

unsigned* data;
template <bool LOAD> const char* KIND = LOAD ? "load" : "store";
template <bool LOAD, int READS> void run_gap() {
    unsigned* gap = zeros(1);
    two_sectors<LOAD, READS><<<1, 1>>>(data, gap);
    counted(label("%s two sectors %u cycles apart", KIND<LOAD>, download(gap, 1)[0]), [] { two_sectors<LOAD, READS><<<1, 1>>>(data, nullptr); });
}
template <bool LOAD, int LINES, int COUNT> void run_cycle() {
    counted(label("%s %d times over %d lines", KIND<LOAD>, COUNT, LINES), [] { cycle_lines<LOAD, false, LINES, COUNT><<<1, 32>>>(data); });
    counted("  behind a backlog of 32", [] { cycle_lines<LOAD, true, LINES, COUNT><<<1, 32>>>(data); });
}
template <bool LOAD, int... READS> void run_all() {
    (run_gap<LOAD, READS>(), ...);
    run_cycle<LOAD, 1, 4>(), run_cycle<LOAD, 1, 5>(), run_cycle<LOAD, 1, 8>(), run_cycle<LOAD, 1, 32>();
    run_cycle<LOAD, 2, 4>(), run_cycle<LOAD, 3, 6>(), run_cycle<LOAD, 4, 8>(), run_cycle<LOAD, 5, 10>(), run_cycle<LOAD, 8, 16>();
    for (int warps : {4, 8, 32}) counted(label("%s a sector from each of %d warps", KIND<LOAD>, warps), [&] { sector_per_warp<LOAD><<<1, 32 * warps>>>(data); });
}

int main() {
    data = zeros(ROUNDS * ROUND_WORDS);
    run_all<false, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24>();
    run_all<true, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24>();
    for (int lines : {2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32})
        counted(label("stream of store pairs over %d lines, a word each", lines), [&] { store_pairs<1><<<1, 32>>>(data, lines); });
    for (int lines : {2, 3, 4, 6, 8})
        counted(label("stream of store pairs over %d lines, 4 sectors each", lines), [&] { store_pairs<4><<<1, 32>>>(data, lines); });
    const unsigned cases[][3] = {{0, 1, 1}, {0, 1, 2}, {0, 0xff, 2}, {1, 0, 2}, {1, 1, 1}, {1, 1, 2}, {~0u, 1, 2}, {~0u, 1, 0x100}, {~0u, 0xff, ~0u}, {~0u, 0x55555555, ~0u}};
    for (auto& lanes : cases)
        counted(label("load %x, store %x, load %x", lanes[0], lanes[1], lanes[2]), [&] { load_store_load<<<1, 32>>>(data, lanes[0], lanes[1], lanes[2]); });
}
