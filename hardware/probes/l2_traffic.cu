// DRAM traffic of ordinary grids, and how addresses spread over the L2 slices.
// counters: dram__sectors_read.sum dram__sectors_write.sum sm__cycles_active.max
// counters: lts__t_sectors_srcunit_tex.sum lts__t_sectors_srcunit_tex.max lts__t_sectors_srcunit_tex.avg
#include "probe.cuh"

template <int KIND> __global__ void copy(const uint4* in, uint4* out) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = KIND == 0 ? in[i] : KIND == 1 ? __ldcg(in + i) : KIND == 2 ? __ldg(in + i) : __ldca(in + i);
}
template <int KIND> __global__ void read(const uint4* in, unsigned* out, unsigned count) {
    const uint4* p = in + (blockIdx.x * blockDim.x + threadIdx.x) % count;
    uint4 v = KIND == 0 ? *p : __ldcg(p);
    keep(v.x + v.y + v.z + v.w, out);
}
// Every store writes one word to each of 32 lines; `words` of the 8 words of each sector get written in the end.
__global__ void write_columns(const unsigned* in, unsigned* out, int pitch, int words) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    if (threadIdx.y < words)
        for (int j = 0; j < 32; j += 8) out[x * pitch + y + j] = in ? in[(y + j) * pitch + x] : 1;
}
__global__ void write_every_sector(unsigned* out) { out[(blockIdx.x * blockDim.x + threadIdx.x) * 8] = 1; }
__global__ void read_strided(unsigned* data, int count, int stride) {
    for (int repeat = 0; repeat < 100; repeat++)
        for (int i = threadIdx.x; i < count; i += blockDim.x) cycles_after(load_l2(data + size_t(i) * stride));
}

int main() {
    unsigned *a = zeros(32 * MiB), *b = zeros(32 * MiB);
    for (int mib : {24, 64}) {
        int blocks = mib * MiB / 4096;
        counted(label("copy %d MiB, plain loads", mib), [&] { copy<0><<<blocks, 256>>>((uint4*)a, (uint4*)b); });
        counted(label("copy %d MiB, .cg", mib), [&] { copy<1><<<blocks, 256>>>((uint4*)a, (uint4*)b); });
        counted(label("copy %d MiB, .nc", mib), [&] { copy<2><<<blocks, 256>>>((uint4*)a, (uint4*)b); });
        counted(label("copy %d MiB, .ca", mib), [&] { copy<3><<<blocks, 256>>>((uint4*)a, (uint4*)b); });
    }
    for (int mib : {24, 28, 32, 36, 40, 48}) {
        counted(label("read %d MiB 3 times, plain loads", mib), [&] { read<0><<<3 * mib * MiB / 4096, 256>>>((uint4*)a, b, mib * MiB / 16); });
        counted(label("read %d MiB 3 times, .cg", mib), [&] { read<1><<<3 * mib * MiB / 4096, 256>>>((uint4*)a, b, mib * MiB / 16); });
    }
    for (bool load : {true, false})
        for (auto [n, pitch] : {std::pair{512, 512}, {1024, 1024}, {1024, 1056}})
            for (int words : {1, 4, 8})
                counted(label("columns of %d, pitch %d, %d words a sector, loads %d", n, pitch, words, load),
                        [&, n = n, pitch = pitch] { write_columns<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(load ? a : nullptr, b, pitch, words); });
    // Which lines share a set depends on the physical pages, so try several.
    for (int from : {0, 2, 4, 6, 8, 16, 32, 64}) {
        unsigned* out = b + from * MiB / 4;
        counted(label("a word a sector of 4 MiB at %d MiB, by columns", from), [&] { write_columns<<<dim3(32, 32), dim3(32, 8)>>>(nullptr, out, 1024, 1); });
        for (int mib : {2, 4, 8})
            counted(label("a word a sector of %d MiB at %d MiB, in order", mib, from), [&] { write_every_sector<<<mib * 128, 256>>>(out); });
    }
    for (int sectors : {2, 4, 8, 16, 32, 64, 128, 256, 1024, 8192})
        counted(label("%d contiguous sectors 100 times", sectors), [&] { read_strided<<<1, 256>>>(a, sectors, 8); });
    for (int stride : {512, 1024, 4096, 8192, 65536})
        counted(label("1024 sectors %d B apart 100 times", stride), [&] { read_strided<<<1, 256>>>(a, 1024, stride / 4); });
}
