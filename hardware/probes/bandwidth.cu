// Sustained rates of loads, stores and atomics from chosen SMs, in sectors (or lanes) a cycle.
#include "probe.cuh"

enum Action { LOAD, STORE, COPY, REDUCE, ATOMIC, REDUCE_FLOAT };
// A warp's step covers `step_words`; its lanes come in groups of `group` adjacent ones, `group_words` apart or at random.
struct Pattern { unsigned span_words, step_words, group, group_words; bool random = false; };
struct Ranks { short of[MAX_SMS]; int count; };

DEVICE unsigned mix(unsigned x) { return x *= 0x9e3779b1, x ^= x >> 15, x *= 0x85ebca6b, x ^ x >> 13; }
template <Action ACTION, class T>
__global__ void __launch_bounds__(1024) stream(unsigned* data, const unsigned* chunks, Pattern pattern, const __grid_constant__ Ranks ranks, int rounds, unsigned* taken) {
    constexpr int BATCH = 8;
    int rank = ranks.of[sm_id()];
    if (rank < 0) return void(pause(20000));
    unsigned lane = threadIdx.x % 32, group = lane / pattern.group, within = lane % pattern.group * (sizeof(T) / 4), sum = 0, start = cycles();
#pragma unroll 1
    for (int r = 0; r < rounds; r++) {
        T v[BATCH]{};
        unsigned* p[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            unsigned step = ((r * ranks.count + rank) * 32 + threadIdx.x / 32) * BATCH + k;
            unsigned at = pattern.random ? mix(step * 32 + group) * pattern.group_words : step * pattern.step_words + group * pattern.group_words;
            at = (at + within) & (pattern.span_words - 1);
            p[k] = data + (chunks ? __ldg(chunks + at / 1024) * 1024 + at % 1024 : at);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            if (ACTION == LOAD || ACTION == COPY) v[k] = __ldcg((T*)p[k]);
            if (ACTION == STORE) *(T*)p[k] = v[k];
            if (ACTION == REDUCE) asm volatile("red.global.add.u32 [%0], %1;" ::"l"(p[k]), "r"(lane));
            if (ACTION == REDUCE_FLOAT) atomicAdd((float*)p[k], lane);
            if (ACTION == ATOMIC) *(unsigned*)&v[k] = atomicAdd(p[k], lane);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            if (ACTION == COPY) *(T*)(p[k] + pattern.span_words) = v[k];
            for (size_t w = 0; w < sizeof(T) / 4; w++) sum += ((unsigned*)&v[k])[w];
        }
    }
    cycles_after(sum);
    __threadfence();
    __syncthreads();
    if (lane == 0) atomicMax(taken, cycles() - start);
}
// The address arithmetic of `stream` holds one SM below its port's rate. This loop has next to none.
__global__ void __launch_bounds__(1024) read_in_order(const uint4* data, const __grid_constant__ Ranks ranks, unsigned* taken) {
    int rank = ranks.of[sm_id()];
    if (rank < 0) return void(pause(20000));
    unsigned sum = 0, start = cycles();
#pragma unroll 1
    for (int r = 0; r < 128; r++) {
        const uint4* p = data + (r + rank * 7) % 128 * 8192 + threadIdx.x;
        uint4 v[8];
#pragma unroll
        for (int k = 0; k < 8; k++) v[k] = __ldcg(p + k * 1024);
#pragma unroll
        for (int k = 0; k < 8; k++) sum += v[k].x + v[k].y + v[k].z + v[k].w;
    }
    atomicMax(taken, cycles_after(sum) - start);
}
template <bool RETURNS> __global__ void shared_atomics(int lane_words, unsigned* taken) {
    __shared__ unsigned bins[2048];
    unsigned sum = 0, start = cycles();
#pragma unroll 8
    for (int i = 0; i < 256; i++) sum += RETURNS * atomicAdd(bins + threadIdx.x % 32 * lane_words + i % 8 * 32, threadIdx.x);
    cycles_after(sum);
    __syncthreads();
    atomicMax(taken, cycles() - start);
}
__global__ void fill(unsigned* data, unsigned mask) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = mix(i) & mask;
}
__global__ void clock_rate(unsigned* megahertz) {
    unsigned long long start = nanoseconds();
    pause(1000000);
    *megahertz = 1e9 / (nanoseconds() - start);
}

unsigned *data, *taken;
using Sms = std::vector<int>;
Ranks ranks_of(const Sms& sms) {
    Ranks ranks{{}, int(sms.size())};
    std::fill_n(ranks.of, MAX_SMS, -1);
    for (size_t i = 0; i < sms.size(); i++) ranks.of[sms[i]] = i;
    return ranks;
}
double port_rate(const Sms& sms) {
    allow_shared(read_in_order);
    for (int pass = 0; pass < 2; pass++) {
        cudaMemset(taken, 0, 4);
        read_in_order<<<sm_count(), 1024, WHOLE_SM>>>((uint4*)data, ranks_of(sms), taken);
    }
    return 16.0 * MiB / 32 * sms.size() / download(taken, 1)[0];
}
// Cycles for each warp instruction, over all the chosen SMs.
template <Action ACTION, class T = unsigned> double cost(const Sms& sms, Pattern pattern, int rounds = 32, const unsigned* chunks = nullptr) {
    allow_shared(stream<ACTION, T>);
    for (int pass = 0; pass < 2; pass++) {
        cudaMemset(taken, 0, 4);
        stream<ACTION, T><<<sm_count(), 1024, WHOLE_SM>>>(data, chunks, pattern, ranks_of(sms), rounds, taken);
    }
    return download(taken, 1)[0] / (256.0 * rounds * sms.size());
}
void print_l2_rates(const std::string& name, const Sms& sms) {
    const unsigned span = 1 << 21;
    printf("%-22s loads %.2f %.2f %.2f", name.c_str(), 16 / cost<LOAD, uint4>(sms, {span, 0, 8, 32, true}, 128),
           16 / cost<LOAD, uint4>(sms, {span, 0, 4, 16, true}, 128), 32 / cost<LOAD>(sms, {span, 0, 1, 8, true}));
    printf("  stores %.2f %.2f %.2f %.2f %.2f", 16 / cost<STORE, uint4>(sms, {span, 128, 32, 0}), 16 / cost<STORE, uint4>(sms, {span, 0, 4, 16, true}),
           16 / cost<STORE, uint4>(sms, {span, 0, 2, 8, true}), 32 / cost<STORE>(sms, {span, 0, 1, 8, true}), 32 / cost<STORE>(sms, {span, 256, 1, 8}));
    printf("  copy %.2f\n", 16 / cost<COPY, uint4>(sms, {span, 128, 32, 0}));
}
void print_atomics(const char* name, const Sms& all, Pattern pattern) {
    printf("%-34s", name);
    for (const Sms& sms : {Sms{0}, all})
        printf("  %zu SMs: %.3f %.3f %.3f", sms.size(), cost<REDUCE>(sms, pattern, 16), cost<ATOMIC>(sms, pattern, 16), cost<REDUCE_FLOAT>(sms, pattern, 16));
    puts("");
}

int main() {
    data = zeros(512 * MiB), taken = zeros(1);
    auto gpcs = find_gpcs();
    auto gpc = *std::max_element(gpcs.begin(), gpcs.end(), [](auto& a, auto& b) { return a.size() < b.size(); });
    auto side = find_partitions();
    Sms all, half;
    for (int sm = 0; sm < sm_count(); sm++) {
        all.push_back(sm);
        if (!side[sm]) half.push_back(sm);
    }
    clock_rate<<<1, 1>>>(taken);
    printf("SM clock %u MHz\n", download(taken, 1)[0]);

    for (unsigned mask : {~0u, 0u}) {
        fill<<<4096, 1024>>>(data, mask);
        printf("%s lines in order, sectors a cycle: one SM %.2f, one TPC %.2f, two TPCs %.2f, one CPC %.2f, one GPC %.2f\n", mask ? "Nonzero" : "Zero",
               port_rate({gpc[0]}), port_rate({gpc[0], gpc[1]}), port_rate({gpc[0], gpc[1], gpc[2], gpc[3]}),
               port_rate({gpc[0], gpc[1], gpc[6], gpc[7], gpc[12], gpc[13]}), port_rate(gpc));
    }
    puts("L2 hits, sectors a cycle. Loads: lines, 64 B, 32 B. Stores: lines, 64 B, 32 B, a word a line, a word in each sector of a line");
    for (size_t n : {1, 2, 4, 6, 8, 12, 16, 18}) print_l2_rates(label("%zu SMs of a GPC", n), Sms(gpc.begin(), gpc.begin() + std::min(n, gpc.size())));
    for (size_t other = 2; other < gpc.size(); other += 2) print_l2_rates(label("TPCs 0 and %zu", other / 2), {gpc[0], gpc[1], gpc[other], gpc[other + 1]});
    print_l2_rates("one partition", half);
    print_l2_rates("all SMs", all);
    // Merged requests share one reply, so these can pass the limits above.
    for (size_t n : {4, 8, 16})
        printf("%zu SMs of a GPC on the same 128 KiB: %.2f sectors a cycle\n", n, 16 / cost<LOAD, uint4>(Sms(gpc.begin(), gpc.begin() + n), {32768, 128, 32, 0}, 128));
    printf("all SMs on the same 128 KiB: %.2f, on one line %.2f\n", 16 / cost<LOAD, uint4>(all, {32768, 128, 32, 0}), 4 / cost<LOAD>(all, {32, 0, 32, 0}, 4));

    const int pages = 8192;
    auto far = far_from(data, 0, pages, 1024);
    for (int wanted : {0, 1}) {
        std::vector<unsigned> chunks;
        for (int i = 0; i < pages; i++)
            if (far[i] == wanted) chunks.push_back(i);
        unsigned* table = upload(chunks);
        Pattern lines{1 << 20, 128, 32, 0}, words{1 << 20, 0, 1, 8, true}, sectors{1 << 20, 0, 2, 8, true};
        printf("one partition to %s lines, sectors a cycle: loads %.2f, stores %.2f, of single sectors %.2f, of words %.2f, atomics on lines %.2f, on words %.2f\n", wanted ? "far" : "near",
               16 / cost<LOAD, uint4>(half, lines, 32, table), 16 / cost<STORE, uint4>(half, lines, 32, table), 16 / cost<STORE, uint4>(half, sectors, 8, table),
               32 / cost<STORE>(half, words, 8, table), 4 / cost<ATOMIC>(half, {1 << 20, 32, 32, 0}, 8, table), 32 / cost<ATOMIC>(half, words, 8, table));
    }

    const unsigned huge = 256 * MiB;
    for (const Sms& sms : {half, all}) {
        printf("DRAM from %zu SMs, sectors a cycle: read %.1f, write %.1f, copy (both ways) %.1f", sms.size(), 16 / cost<LOAD, uint4>(sms, {huge, 128, 32, 0}, 60),
               16 / cost<STORE, uint4>(sms, {huge, 128, 32, 0}, 60), 32 / cost<COPY, uint4>(sms, {huge, 128, 32, 0}, 60));
        printf("; random reads of 128 B %.1f, 64 B %.1f; 64 B of each line %.1f", 16 / cost<LOAD, uint4>(sms, {huge, 0, 8, 32, true}),
               16 / cost<LOAD, uint4>(sms, {huge, 0, 4, 16, true}), 16 / cost<LOAD, uint4>(sms, {huge, 256, 4, 32}, 30));
        printf("; random writes of 128 B %.1f, 64 B %.1f, 32 B %.1f, 4 B %.1f; 4 B of each line %.1f\n", 16 / cost<STORE, uint4>(sms, {huge, 0, 8, 32, true}),
               16 / cost<STORE, uint4>(sms, {huge, 0, 4, 16, true}), 16 / cost<STORE, uint4>(sms, {huge, 0, 2, 8, true}), 32 / cost<STORE>(sms, {huge, 0, 1, 8, true}, 8),
               32 / cost<STORE>(sms, {huge, 1024, 1, 32}, 7));
    }

    puts("Global atomics, cycles a warp instruction: integer reduction, integer with a result, float reduction");
    print_atomics("32 lanes on one word", all, {1, 0, 32, 0});
    print_atomics("32 lanes on one sector", all, {8, 0, 32, 0});
    print_atomics("32 lanes on one line", all, {32, 0, 32, 0});
    for (unsigned words : {32, 64, 128, 256, 1024, 8192, 65536, 1 << 20}) print_atomics(label("random among %u words", words).c_str(), all, {words, 0, 1, 1, true});
    print_atomics("a line a warp, 4 MiB", all, {1 << 20, 32, 32, 0});
    print_atomics("a line a warp, 1 KiB", all, {256, 32, 32, 0});
    for (int lane_words : {1, 2, 32, 0}) {
        cudaMemset(taken, 0, 4);
        shared_atomics<false><<<1, 1024>>>(lane_words, taken);
        printf("shared atomics %d words apart: %.2f", lane_words, download(taken, 1)[0] / 8192.0);
        cudaMemset(taken, 0, 4);
        shared_atomics<true><<<1, 1024>>>(lane_words, taken);
        printf(", with a result %.2f cycles\n", download(taken, 1)[0] / 8192.0);
    }
}
