// How the request coalescer fares under load: every warp reads its own lines several times, past L1.
// counters: l1tex__m_xbar2l1tex_read_sectors.sum lts__t_sectors_srcunit_tex_op_read.sum sm__cycles_active.max
// counters: lrc__cycles_elapsed.sum lrc__cycles_elapsed.avg lts__cycles_elapsed.sum lts__cycles_elapsed.avg
#include "probe.cuh"

struct Ranks { short of[MAX_SMS]; };

// SMs 2k and 2k+1 of the chosen ones read the same `lines` new lines in the same order, from one warp each.
template <int LOADS> __global__ void read_in_pairs(const unsigned* data, unsigned long long* epoch, const __grid_constant__ Ranks ranks, int delay) {
    int rank = ranks.of[sm_id()];
    if (rank < 0) return void(pause(20000));
    unsigned long long start = 0;
    if (threadIdx.x == 0) {
        unsigned long long mine = (nanoseconds() + 20000) & ~1023ull;
        start = atomicCAS(epoch, 0, mine);
        if (!start) start = mine;
    }
    start = __shfl_sync(~0u, start, 0);
    data += (rank / 2 * 32 * LOADS + threadIdx.x) * LINE_WORDS;
#pragma unroll 1
    for (int r = 0; r < 10; r++, data += 66 * 32 * LOADS * LINE_WORDS) {
        while (nanoseconds() < start + r * 8192) {}
        pause(rank % 2 * delay);
        unsigned v[LOADS], sum = 0;
#pragma unroll
        for (int k = 0; k < LOADS; k++) v[k] = load_l2(data + k * 32 * LINE_WORDS);
#pragma unroll
        for (int k = 0; k < LOADS; k++) sum += v[k];
        cycles_after(sum);
    }
}
template <int REPEATS> __global__ void read_window(unsigned* data, int step) {
    const unsigned* p = data + blockIdx.x * blockDim.x + threadIdx.x;
    unsigned v[REPEATS], sum = 0;
#pragma unroll
    for (int k = 0; k < REPEATS; k++) v[k] = load_l2(p + k * step);
#pragma unroll
    for (int k = 0; k < REPEATS; k++) sum += v[k];
    keep(sum, data);
}

unsigned* data;
template <int LOADS> void run_pairs(const std::vector<int>& sms, size_t count) {
    static auto* epoch = zeros<unsigned long long>(1);
    Ranks ranks;
    std::fill_n(ranks.of, MAX_SMS, -1);
    for (size_t i = 0; i < count; i++) ranks.of[sms[i]] = i;
    allow_shared(read_in_pairs<LOADS>);
    cudaMemset(epoch, 0, 8);
    counted(label("%zu SMs in pairs, %d lines a pair", count, 32 * LOADS), [&] { read_in_pairs<LOADS><<<sm_count(), 32, WHOLE_SM>>>(data, epoch, ranks, 100); });
}

int main() {
    auto gpcs = find_gpcs();
    auto gpc = *std::max_element(gpcs.begin(), gpcs.end(), [](auto& a, auto& b) { return a.size() < b.size(); });
    std::vector<int> all(sm_count());
    std::iota(all.begin(), all.end(), 0);
    data = zeros(16 * MiB);
    for (size_t count : {2, 4, 8, 16, 132}) {
        auto& sms = count > gpc.size() ? all : gpc;
        run_pairs<1>(sms, count), run_pairs<2>(sms, count), run_pairs<4>(sms, count), run_pairs<8>(sms, count), run_pairs<16>(sms, count);
    }
    for (auto [blocks, threads] : {std::pair{1, 256}, {1, 1024}, {132, 32}, {132, 256}, {132, 1024}, {264, 1024}, {4096, 256}}) {
        counted(label("%d x %d threads, one line 4 times", blocks, threads), [b = blocks, t = threads] { read_window<4><<<b, t>>>(data, 0); });
        counted(label("%d x %d threads, window of 10 words", blocks, threads), [b = blocks, t = threads] { read_window<10><<<b, t>>>(data, 1); });
    }
}
