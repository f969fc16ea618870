// What L2 keeps, copies and writes back. A launch is a list of sweeps with a barrier across the GPU between them.
// counters: dram__sectors_read.sum dram__sectors_write.sum lts__t_sectors_srcunit_ltcfabric_op_read.sum
// counters: lts__t_sectors_srcunit_ltcfabric_op_write.sum lts__t_sectors_srcunit_tex_op_read_lookup_miss.sum
#include "probe.cuh"

enum Action { NOTHING, READ, WRITE, COPY, WAIT };
enum Side { FIRST, SECOND, BOTH };
constexpr unsigned WHOLE = ~0u, SECTOR = 0xff, EVEN_WORDS = 0x55555555, WORD = 1;
// `mib` is the span; `words` selects the words of each line.
struct Sweep { Action action; double mib; unsigned words = WHOLE; Side side = BOTH; int from_mib = 0; bool scattered = false; };
struct Plan { Sweep sweeps[4]; unsigned char side[MAX_SMS], rank[MAX_SMS], members[2]; };
constexpr unsigned LINES_PER_MIB = MiB / 128, SPACE_LINES = 512 * LINES_PER_MIB;

DEVICE unsigned scatter(unsigned line) {  // a permutation of the lines
    for (int round = 0; round < 3; round++) line = line * 0x9e3779b1 % SPACE_LINES, line ^= line >> 11;
    return line;
}
__global__ void sweep(unsigned* data, unsigned* arrived, const __grid_constant__ Plan plan) {
    unsigned sm = sm_id(), lane = threadIdx.x % 32, sum = 0;
    for (int s = 0; s < 4 && plan.sweeps[s].action; s++) {
        Sweep now = plan.sweeps[s];
        unsigned rank = now.side == BOTH ? sm : plan.rank[sm], members = now.side == BOTH ? gridDim.x : plan.members[now.side];
        unsigned lines = now.mib * LINES_PER_MIB;
        if (now.action == WAIT) pause(2000000);
        else if ((now.side == BOTH || now.side == plan.side[sm]) && now.words >> lane & 1)
            for (unsigned i = rank * 32 + threadIdx.x / 32; i < lines; i += members * 32) {
                unsigned* p = data + size_t(now.scattered ? scatter(i) : now.from_mib * LINES_PER_MIB + i) * LINE_WORDS + lane;
                if (now.action == READ) sum += load_l2(p);
                else store(p, now.action == COPY ? load_l2(p + 64 * MiB) : i);
            }
        cycles_after(sum);
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0)
            for (atomicAdd(arrived, 1); atomicOr(arrived, 0) < (s + 1) * gridDim.x;) pause(1000);
        __syncthreads();
    }
}

int main() {
    unsigned *data = zeros(size_t(SPACE_LINES) * LINE_WORDS), *arrived = zeros(1);
    Plan plan{};
    auto side = find_partitions();
    for (size_t sm = 0; sm < side.size(); sm++) plan.side[sm] = side[sm], plan.rank[sm] = plan.members[side[sm]]++;
    allow_shared(sweep);
    auto run = [&](const std::string& name, std::vector<Sweep> sweeps) {
        sweeps.resize(4);
        std::copy(sweeps.begin(), sweeps.end(), plan.sweeps);
        cudaMemset(arrived, 0, 4);
        counted(name, [&] { sweep<<<sm_count(), 1024, WHOLE_SM>>>(data, arrived, plan); });
    };
    for (double m : {4, 8, 12, 16, 20, 22, 24, 26, 28, 32, 48, 96}) run(label("write %g MiB", m), {{WRITE, m}});
    for (double m : {8, 16, 24, 32, 48}) {
        run(label("write %g MiB from one partition", m), {{WRITE, m, WHOLE, FIRST}});
        run(label("write %g MiB twice", m), {{WRITE, m}, {WRITE, m}});
        run(label("write %g MiB, wait", m), {{WRITE, m}, {WAIT}});
        run(label("copy %g MiB", m), {{COPY, m}});
        run(label("write a sector a line of %g MiB", m), {{WRITE, m, SECTOR}});
        run(label("write %g MiB of scattered lines", m), {{WRITE, m, WHOLE, BOTH, 0, true}});
        run(label("write and read %g MiB from one partition", m), {{WRITE, m, WHOLE, FIRST}, {READ, m, WHOLE, FIRST}});
    }
    // The profiler leaves dirty lines of its own. Reading first pushes them out, at a cost that the empty case shows.
    for (double m : {0, 16, 20, 24, 28, 32, 48}) run(label("read 100 MiB, write %g MiB", m), {{READ, 100, WHOLE, BOTH, 256}, {WRITE, m}});
    for (double m : {8, 16, 24, 32, 48, 64}) run(label("write 8 MiB, read %g MiB more", m), {{WRITE, 8}, {READ, m, WHOLE, BOTH, 256}});
    for (double m : {0, 24, 28, 32, 36, 40, 44, 48}) run(label("read 100 MiB, write 2 MiB, read %g MiB", m), {{READ, 100, WHOLE, BOTH, 256}, {WRITE, 2}, {READ, m, WHOLE, BOTH, 128}});
    for (double m : {16, 24, 48}) run(label("read 100 MiB, copy %g MiB", m), {{READ, 100, WHOLE, BOTH, 128}, {COPY, m}});
    for (double m : {1, 2, 3, 4, 5, 6, 8, 12, 24}) {
        run(label("write even words of %g MiB", m), {{WRITE, m, EVEN_WORDS}});
        run(label("write a word a line of %g MiB", m), {{WRITE, m, WORD}});
    }
    for (double m : {2, 4, 12}) {
        run(label("write even words of %g MiB, wait", m), {{WRITE, m, EVEN_WORDS}, {WAIT}});
        run(label("write even then odd words of %g MiB", m), {{WRITE, m, EVEN_WORDS}, {WRITE, m, ~EVEN_WORDS}});
        run(label("read, then write even words of %g MiB", m), {{READ, m}, {WRITE, m, EVEN_WORDS}});
        run(label("write even words of %g MiB, read them", m), {{WRITE, m, EVEN_WORDS}, {READ, m, EVEN_WORDS}});
        run(label("write a word a line of %g MiB scattered", m), {{WRITE, m, WORD, BOTH, 0, true}});
    }
    run("write 4 MiB from one partition, read from the other", {{WRITE, 4, WHOLE, FIRST}, {READ, 4, WHOLE, SECOND}});
    run("read 4 MiB, write from the other partition, read", {{READ, 4, WHOLE, FIRST}, {WRITE, 4, WHOLE, SECOND}, {READ, 4, WHOLE, FIRST}});
    run("write sector 0 of 4 MiB, read sector 1", {{WRITE, 4, SECTOR}, {READ, 4, SECTOR << 8}});
    for (double m : {16, 20, 22, 24, 26, 28, 32, 36, 40, 48}) {
        run(label("read %g MiB 3 times from one partition", m), {{READ, m, WHOLE, FIRST}, {READ, m, WHOLE, FIRST}, {READ, m, WHOLE, FIRST}});
        run(label("read %g MiB 3 times, each line from one SM", m), {{READ, m}, {READ, m}, {READ, m}});
        run(label("read %g MiB from alternate partitions", m), {{READ, m, WHOLE, FIRST}, {READ, m, WHOLE, SECOND}, {READ, m, WHOLE, FIRST}});
    }
}
