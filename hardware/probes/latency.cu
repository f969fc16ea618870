// Load latencies at each level, the grain of the partition interleave, TLB reach and L2 associativity.
#include "probe.cuh"

enum Way { THROUGH_L1, PAST_L1, STORE };
// Times each access alone, so that the host can split them by the line's home.
__global__ void time_each(unsigned* data, unsigned sm, int count, size_t stride, Way way, int passes, unsigned* latency) {
    if (sm_id() != sm) return;
    for (int pass = 0; pass < passes; pass++)
#pragma unroll 1
        for (int i = 0; i < count; i++) {
            unsigned *p = data + i * stride, start, end;
            if (way == THROUGH_L1) start = cycles(), end = cycles_after(load_l1(p));
            else if (way == PAST_L1) start = cycles(), end = cycles_after(load_l2(p));
            else start = cycles(), store(p, 0), __threadfence(), end = cycles();
            latency[i] = end - start;
        }
}
// Dependent accesses with no address arithmetic between them.
__global__ void chase(void** self, unsigned* result) {
    __shared__ unsigned cell;
    unsigned at = __cvta_generic_to_shared(&cell), start;
    void* p = *self = self;
    cell = at;
    __syncthreads();
#define TIME(slot, ...)                                          \
    for (int pass = 0; pass < 2; pass++) {                       \
        start = cycles();                                        \
        _Pragma("unroll") for (int i = 0; i < 64; i++) __VA_ARGS__; \
        result[slot] = cycles_after(at + (size_t)p) - start;     \
    }
    TIME(0, asm volatile("ld.volatile.shared.u32 %0, [%0];" : "+r"(at)))
    TIME(1, asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(p)))
    TIME(2, asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(p)))
    TIME(3, asm volatile("atom.shared.exch.b32 %0, [%0], %0;" : "+r"(at)))
}
__global__ void sweep(const uint4* data, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) cycles_after(__ldcg(data + i).x);
}
// Reads the target, then the listed lines, then a run of lines, and times the target again.
__global__ void time_after(const unsigned* data, int target, const int* listed, int count, int run, unsigned* latency) {
    if (sm_id() != 0) return;
    if (threadIdx.x == 0) cycles_after(load_l2(data + size_t(target) * LINE_WORDS));
    __syncthreads();
    unsigned sum = 0;
    if (threadIdx.x < count) sum = load_l2(data + size_t(listed[threadIdx.x]) * LINE_WORDS);
#pragma unroll 4
    for (int i = threadIdx.x; i < run; i += blockDim.x) sum += load_l2(data + size_t(i) * LINE_WORDS);
    cycles_after(sum);
    __syncthreads();
    if (threadIdx.x) return;
    cycles_after(load_l2(data + size_t(target ^ 1) * LINE_WORDS));  // warms the TLB
    unsigned start = cycles();
    *latency = cycles_after(load_l2(data + size_t(target) * LINE_WORDS)) - start;
}

unsigned *data, *spare, *result;
void flush() { sweep<<<1056, 256>>>((uint4*)spare, 128 * MiB / 16); }
std::vector<unsigned> timed(int sm, int count, size_t stride, Way way, int passes) {
    time_each<<<sm_count(), 1, WHOLE_SM>>>(data, sm, count, stride, way, passes, result);
    return download(result, count);
}
void print_split(const char* name, const std::vector<unsigned>& latency, const std::vector<int>& far) {
    std::vector<unsigned> part[2];
    for (size_t i = 0; i < latency.size(); i++) part[far[i]].push_back(latency[i]);
    printf("%s:", name);
    for (int f : {0, 1}) printf(" %s mean %.0f (%u %u %u)", f ? "far" : "near", mean(part[f]), quantile(part[f], 0.05), quantile(part[f], 0.5), quantile(part[f], 0.95));
    puts("");
}
// The shortest run that evicts the target ends in a line of its set. Listing those one by one counts the ways.
void count_ways(int target) {
    std::vector<int> listed;
    int* on_device = zeros<int>(64);
    auto evicts = [&](int run) {
        flush();
        time_after<<<sm_count(), 1024, WHOLE_SM>>>(data, target, on_device, listed.size(), run, result);
        return download(result, 1)[0] > 380;
    };
    int limit = 80 * MiB / 128;
    while (listed.size() < 40 && !evicts(0)) {
        int low = 0;
        while (limit - low > 1) (evicts((low + limit) / 2) ? limit : low) = (low + limit) / 2;
        listed.push_back(--limit);
        cudaMemcpy(on_device, listed.data(), listed.size() * 4, cudaMemcpyHostToDevice);
        if (!limit) break;
    }
    printf("%zu lines evict the target:", listed.size());
    for (int line : listed) printf(" %d", line);
    puts("");
}

int main() {
    const int count = 2048, stride = 1056;
    data = zeros(4096 * MiB), spare = zeros(32 * MiB), result = zeros(1 << 16);
    allow_shared(time_each), allow_shared(time_after);
    chase<<<1, 1>>>((void**)spare, result);
    auto chain = download(result, 4);
    printf("dependent chains: shared %.1f, L1 %.1f, L2 %.1f, shared atomic %.1f\n", chain[0] / 64.0, chain[1] / 64.0, chain[2] / 64.0, chain[3] / 64.0);

    auto side = find_partitions();
    int opposite = std::find(side.begin(), side.end(), 1) - side.begin();
    auto far = far_from(data, 0, count, stride);
    printf("L1 hit, timed alone: %u\n", quantile(timed(0, 8, 32, THROUGH_L1, 2), 0.5));
    print_split("atomic", home_latencies(data, 0, count, stride), far);
    flush(), print_split("DRAM", timed(0, count, stride, PAST_L1, 1), far);
    print_split("L2, read before by this SM", timed(0, count, stride, PAST_L1, 2), far);
    flush(), timed(opposite, count, stride, PAST_L1, 1);
    print_split("L2, read before from the other partition", timed(0, count, stride, PAST_L1, 1), far);
    print_split("store and fence", timed(0, count, stride, STORE, 2), far);
    for (auto& gpc : find_gpcs()) {
        printf("mean L2 hit by TPC of GPC with SM %d:", gpc[0]);
        for (size_t i = 0; i < gpc.size(); i += 2) printf(" %.0f", mean(timed(gpc[i], 512, stride, PAST_L1, 2)));
        puts("");
    }
    for (int bytes : {128, 4096}) {
        printf("home partition every %d B: ", bytes);
        for (int f : far_from(data, 0, 256, bytes / 4)) printf("%d", f);
        puts("");
    }
    printf("L2 hit every 128 B:");
    for (unsigned l : timed(0, 96, LINE_WORDS, PAST_L1, 3)) printf(" %u", l);
    puts("");
    for (int pages : {8, 16, 32, 64, 128, 256, 1024, 4096, 8000})
        printf("L2 hit over %d pages of 2 MiB: %.0f\n", pages, mean(timed(0, pages, 2 * MiB / 4 + LINE_WORDS, PAST_L1, 3)));

    auto candidates = far_from(data + 100 * MiB / 4, 0, 64, stride);
    for (int i = 0, tried = 0; tried < 4; i++)
        if (!candidates[i]) count_ways(100 * MiB / 128 + i * stride / LINE_WORDS), tried++;
}
