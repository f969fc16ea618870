// Which SM each block gets, how fast blocks start, and how long a freed place stays empty.
#include <map>

#include "probe.cuh"

struct Visit { unsigned sm, start, end, start_ns; };

template <int REGISTERS> __global__ void visit(Visit* visits, unsigned duration) {
    unsigned start = cycles(), start_ns = nanoseconds();
    // The branch is never taken. It only raises the kernel's register count.
    if (REGISTERS && duration == ~0u) {
        unsigned live[REGISTERS + 1];
#pragma unroll
        for (int i = 0; i < REGISTERS; i++) live[i] = ((volatile unsigned*)visits)[i];
#pragma unroll
        for (int i = 0; i < REGISTERS; i++) ((volatile unsigned*)visits)[i] = live[REGISTERS - 1 - i];
    }
    if (duration) while (cycles() - start < duration) {}
    if (threadIdx.x == 0) ((uint4*)visits)[blockIdx.y * gridDim.x + blockIdx.x] = {sm_id(), start, cycles(), start_ns};
}

template <int REGISTERS = 0> std::vector<Visit> visits_of(dim3 grid, int threads, int shared, unsigned duration) {
    static Visit* visits = zeros<Visit>(1 << 16);
    allow_shared(visit<REGISTERS>);
    for (int repeat = 0; repeat < 2; repeat++) visit<REGISTERS><<<grid, threads, shared>>>(visits, duration), finish();
    return download(visits, grid.x * grid.y);
}
std::map<unsigned, std::vector<Visit>> by_sm(const std::vector<Visit>& visits) {
    std::map<unsigned, std::vector<Visit>> result;
    for (Visit v : visits) result[v.sm].push_back(v);
    for (auto& [sm, list] : result) std::sort(list.begin(), list.end(), [](Visit a, Visit b) { return int(a.start - b.start) < 0; });
    return result;
}

void print_order(dim3 grid, int threads, int shared) {
    auto visits = visits_of(grid, threads, shared, 20000);
    printf("order grid=%ux%u threads=%d shared=%d:", grid.x, grid.y, threads, shared);
    for (Visit v : visits) printf(" %u", v.sm);
    printf("\nstart ns of every 33rd block:");
    for (size_t b = 0; b < visits.size(); b += 33) printf(" %d", int(visits[b].start_ns - visits[0].start_ns));
    printf("\nstart cycles on SM 0:");
    auto first = by_sm(visits)[0];
    for (Visit v : first) printf(" %u", v.start - first[0].start);
    puts("");
}
template <int REGISTERS> void print_rate(int threads, int shared) {
    const int blocks = 132 * 200;
    std::vector<unsigned> spans;
    for (auto& [sm, list] : by_sm(visits_of<REGISTERS>(blocks, threads, shared, 0))) spans.push_back(list.back().start - list[0].start);
    // Long blocks end one by one, so the k-th end on an SM frees the place of its (k + resident)-th start.
    int resident;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, visit<REGISTERS>, threads, shared);
    std::vector<int> gaps;
    for (auto& [sm, list] : by_sm(visits_of<REGISTERS>(sm_count() * resident * 6, threads, shared, 20000)))
        for (size_t k = resident; k < list.size(); k++) gaps.push_back(list[k].start - list[k - resident].end);
    printf("threads=%d live_registers=%d shared=%d resident=%d: %.2f cycles a block; end to next start %d/%d/%d\n", threads, REGISTERS, shared,
           resident, double(quantile(spans, 0.5)) / blocks, quantile(gaps, 0.1), quantile(gaps, 0.5), quantile(gaps, 0.9));
}

int main() {
    auto side = find_partitions();
    for (auto& gpc : find_gpcs()) {
        printf("GPC of %zu SMs, partition %d%d:", gpc.size(), side[gpc[0]], side[gpc.back()]);
        for (int sm : gpc) printf(" %d", sm);
        puts("");
    }
    for (int blocks : {1, 16, 64, 128, 132, 144, 264, 1320}) print_order(blocks, 256, 0);
    print_order(dim3(12, 12), 256, 0);
    print_order(396, 128, WHOLE_SM);
    print_order(256, 128, 96 * KiB);
    print_order(396, 1024, 0);
    print_order(660, 512, 0);
    print_order(2244, 128, 0);
    print_order(4356, 32, 0);
    for (int threads : {32, 64, 128, 256, 512, 1024}) print_rate<0>(threads, 0);
    for (int threads : {32, 128, 256, 512}) print_rate<56>(threads, 0), print_rate<112>(threads, 0);
    for (int threads : {32, 256, 1024})
        for (int shared : {4 * KiB, 48 * KiB, 200 * KiB}) print_rate<0>(threads, shared);
}
