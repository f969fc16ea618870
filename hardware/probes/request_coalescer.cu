// When reads of one line merge before L2. Chosen SMs read a new line in each of 100 rounds, a set time apart.
// counters: l1tex__m_xbar2l1tex_read_sectors.sum lts__t_sectors_srcunit_tex_op_read.sum
// counters: lts__t_requests_srcunit_tex_op_read.sum lts__t_sectors_srcunit_tex_op_read_lookup_hit.sum
#include "probe.cuh"

constexpr int ROUNDS = 100, ROUND_NS = 4096, ROUND_LINES = 2081;
struct Reader { int sm, delay = 0; unsigned lanes = ~0u; };
struct Plan { int delay[MAX_SMS]; unsigned lanes[MAX_SMS]; int warmer; };

__global__ void read_in_step(const unsigned* data, unsigned long long* epoch, const __grid_constant__ Plan plan) {
    unsigned sm = sm_id(), lane = threadIdx.x, lanes = plan.lanes[sm], delay = plan.delay[sm], sum = 0;
    if (!lanes) return void(pause(20000));
    // Clocks differ between GPCs, so rounds start on the global timer. Atomics keep this out of the read counters.
    unsigned long long start = 0;
    if (lane == 0) {
        unsigned long long mine = (nanoseconds() + 200000) & ~1023ull;
        start = atomicCAS(epoch, 0, mine);
        if (!start) start = mine;
    }
    start = __shfl_sync(~0u, start, 0);
    data += lane;
    if (sm == plan.warmer)
        for (int r = 0; r < ROUNDS; r++) sum += load_l2(data + r * ROUND_LINES * LINE_WORDS);
    for (int r = 0; r < ROUNDS; r++) {
        while (nanoseconds() < start + r * ROUND_NS) {}
        pause(delay);
        if (lanes >> lane & 1) sum += load_l2(data + r * ROUND_LINES * LINE_WORDS);
        cycles_after(sum);
    }
}

unsigned* data;
// With `warm`, the first reader fetches every line beforehand, which adds 100 whole-line reads to the counts.
void run(const std::string& name, bool warm, const std::vector<Reader>& readers) {
    static auto* epoch = zeros<unsigned long long>(1);
    Plan plan{{}, {}, warm ? readers[0].sm : -1};
    for (Reader r : readers) plan.delay[r.sm] = r.delay, plan.lanes[r.sm] = r.lanes;
    cudaMemset(epoch, 0, 8);
    counted((warm ? "hit " : "miss ") + name, [&] { read_in_step<<<sm_count(), 32, WHOLE_SM>>>(data, epoch, plan); });
}

int main() {
    auto gpcs = find_gpcs();
    auto gpc = *std::max_element(gpcs.begin(), gpcs.end(), [](auto& a, auto& b) { return a.size() < b.size(); });
    auto side = find_partitions();
    data = zeros(ROUNDS * ROUND_LINES * LINE_WORDS);
    allow_shared(read_in_step);
    for (size_t i : {1, 2, 4, 6, 15}) run(label("SM 0 and %zu of one GPC", i), false, {{gpc[0]}, {gpc[i]}});
    for (auto& other : gpcs)
        if (other != gpc && other.size() > 1) run(label("two GPCs, partitions %d %d", side[gpc[0]], side[other[0]]), false, {{gpc[0]}, {other[0]}});
    for (bool warm : {false, true}) {
        for (int delay : {0, 60, 80, 100, 120, 300, 350, 400, 500, 550, 600, 800}) run(label("delay %d", delay), warm, {{gpc[0]}, {gpc[2], delay}});
        for (size_t n : {3, 4, 5, 6, 8, 12, 16}) {
            std::vector<Reader> readers;
            for (size_t i = 0; i < n; i++) readers.push_back({gpc[i]});
            run(label("%zu SMs of one GPC", n), warm, readers);
        }
        std::vector<Reader> all;
        for (int sm = 0; sm < sm_count(); sm++) all.push_back({sm});
        run("all SMs", warm, all);
    }
    for (auto [first, second] : {std::pair{~0u, 0xffu}, {0xffu, ~0u}, {0xffu, 0xff00u}, {0xffu, 0xff0000u}, {0xffffu, 0xffff00u}, {1u, 2u}, {0xffffu, 0xffu}})
        run(label("lanes %x then %x", first, second), false, {{gpc[0], 0, first}, {gpc[2], 100, second}});
    // A and B are two sector masks on one line, asked for in this order by different SMs while the first miss is pending.
    for (std::string order : {"AAB", "ABA", "ABB", "ABAB", "ABBA", "AABB", "ABAA", "ABBB", "AAAAAB", "AAAAAA", "AAAABB"}) {
        std::vector<Reader> readers;
        for (size_t i = 0; i < order.size(); i++) readers.push_back({gpc[i], int(60 * i), order[i] == 'A' ? ~0u : 0xffu});
        run("masks " + order, false, readers);
    }
    // Does a request from another GPC in between matter?
    for (auto& other : gpcs)
        if (other != gpc && other.size() > 1 && side[other[0]] == side[gpc[0]])
            for (unsigned lanes : {~0u, 0xffu}) run(label("A, %x from another GPC, A", lanes), false, {{gpc[0]}, {other[0], 100, lanes}, {gpc[1], 200}});
}
