// Whether stores to local memory stay in L1 or go through to L2. Each thread rewrites a private array, then reads it.
// counters: l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum lts__t_sectors_srcunit_tex_op_write.sum
// counters: l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum lts__t_sectors_srcunit_tex_op_read.sum
#include "probe.cuh"

__global__ void rewrite(unsigned* out, int words, int passes, int lanes) {
    unsigned array[256], sum = 0;
    if (threadIdx.x % 32 >= lanes) return;
    for (int pass = 0; pass < passes; pass++) {
#pragma unroll 1
        for (int i = 0; i < words; i++) array[i] = pass + i;
        pause(2000);
#pragma unroll 1
        for (int i = 0; i < words; i++) sum += array[i];
    }
    keep(sum, out);
}

int main() {
    unsigned* out = zeros(1);
    for (int warps : {1, 32})
        for (int words : {16, 256})
            for (int passes : {1, 10})
                for (int lanes : {32, 1})
                    counted(label("%d warps, %d lanes, %d words, %d passes", warps, lanes, words, passes), [&] { rewrite<<<1, 32 * warps>>>(out, words, passes, lanes); });
}
