#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include "cases.cuh"

namespace groups = cooperative_groups;

KERNEL(exchanges) {
    unsigned x = noise(T), by = noise(T + 500) % 40, few = x % 3;
    for (int width = 32; width > 2; width /= 4) {
        KEEP(EXACT, __shfl_sync(ALL, x, by, width)), KEEP(EXACT, __shfl_up_sync(ALL, x, 3, width));
        KEEP(EXACT, __shfl_down_sync(ALL, x, by % 8, width)), KEEP(EXACT, __shfl_xor_sync(ALL, noise(x), 9, width));
    }
    DECLARE_REGISTERS();
    TEST("shfl.sync.up.b32 d32|p, n, 5, 0, -1") TEST("shfl.sync.down.b32 d32|p, n, m, 0x181f, -1") TEST("elect.sync _|p, -1")
    KEEP(EXACT, __ballot_sync(ALL, few)), KEEP(EXACT, __all_sync(ALL, T > 40)), KEEP(EXACT, __any_sync(ALL, T < 40));
    KEEP(EXACT, __uni_sync(ALL, T > 40)), KEEP(EXACT, __ballot_sync(0xffu << (LANE & 24), few));
    int same;
    KEEP(EXACT, __match_any_sync(ALL, few)), KEEP(EXACT, __match_any_sync(ALL, u64(few) << 40));
    KEEP(EXACT, __match_all_sync(ALL, T / 48, &same)), KEEP(EXACT, same);
    KEEP(EXACT, __reduce_add_sync(ALL, x)), KEEP(EXACT, __reduce_min_sync(ALL, int(x))), KEEP(EXACT, __reduce_max_sync(ALL, x));
    KEEP(EXACT, __reduce_and_sync(ALL, ~few)), KEEP(EXACT, __reduce_or_sync(ALL, 1u << by % 32)), KEEP(EXACT, __reduce_xor_sync(ALL, x));
    CASE(32, EXACT, "mad.lo.u32 d32, n, 65536, m; movmatrix.sync.aligned.m8n8.trans.b16 d32, d32")
    CASE(32, EXACT, "mov.u32 d32, %%laneid") CASE(32, EXACT, "mov.u32 d32, %%lanemask_lt") CASE(32, EXACT, "mov.u32 d32, %%lanemask_ge")
    CASE(32, EXACT, "mov.u32 d32, %%lanemask_gt") CASE(32, EXACT, "mov.u32 d32, %%lanemask_le") CASE(32, EXACT, "mov.u32 d32, %%lanemask_eq")
    auto tile = groups::tiled_partition<8>(groups::this_thread_block());
    KEEP(EXACT, groups::reduce(tile, float(by), groups::plus<float>())), KEEP(EXACT, groups::inclusive_scan(tile, x));
    // Lanes on two sides of a branch take part in one shuffle.
    unsigned got;
    if (few) got = 3 * __shfl_xor_sync(ALL, x + 1, 1);
    else got = __shfl_xor_sync(ALL, x * x, 2) / 5;
    KEEP(EXACT, got);
}

KERNEL(barriers) {
    __shared__ unsigned values[THREADS], lock, total;
    __shared__ volatile unsigned ready;
    KEEP(EXACT, __syncthreads_count(noise(T) % 3)), KEEP(EXACT, __syncthreads_and(T < 200)), KEEP(EXACT, __syncthreads_and(T != 70));
    KEEP(EXACT, __syncthreads_or(T == 70)), KEEP(EXACT, __syncthreads_or(T > 200));
    lock = total = ready = 0;
    __syncthreads();
    // The later warps produce, and the earlier ones consume.
    if (T >= 64) {
        values[T - 64] = T * T;
        asm volatile("bar.arrive 1, 128;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 128;" ::: "memory");
        values[64 + T] = values[63 - T] + 1;
        asm volatile("bar.sync 2, 64;" ::: "memory");
    }
    __syncthreads();
    KEEP(EXACT, values[T]);
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    *(volatile unsigned*)&total += T;
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    KEEP(EXACT, total);
    if (T == 127) ready = 5;
    while (!ready) {}
    KEEP(EXACT, ready);
    if (T % 4 == 3) return;
    values[T] = T + 9;
    __syncthreads();
    KEEP(EXACT, values[(T + 40) % THREADS]);
}

struct Pair { float parts[3]; short count; };
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int collatz(int n) {
    int steps = 0;
    for (n++; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}
__device__ __noinline__ Pair changed(Pair pair, int at, int* calls) {
    pair.parts[at] *= 2, pair.count--, ++*calls;
    return pair;
}
struct Shape { __device__ virtual int area(int side) const = 0; };
struct Square : Shape { __device__ int area(int side) const override { return side * side; } };
struct Triangle : Shape { __device__ int area(int side) const override { return side * (side + 1) / 2; } };
__device__ int (*functions[2])(int) = {fibonacci, collatz};

KERNEL(control) {
    unsigned x = noise(T);
    KEEP(EXACT, fibonacci(T % 11)), KEEP(EXACT, collatz(T)), KEEP(EXACT, functions[x % 2](T % 9));
    int calls = T;
    Pair pair = changed(changed({{1, 2.5f, float(T)}, -3}, T % 3, &calls), x % 3, &calls);
    KEEP(EXACT, pair.parts[0] + 10 * pair.parts[1] + 100 * pair.parts[2]), KEEP(EXACT, pair.count + calls);
    Square square;
    Triangle triangle;
    const Shape* volatile shape = x % 4 ? static_cast<Shape*>(&square) : &triangle;
    KEEP(EXACT, shape->area(T));
    unsigned sum = 0;
    for (unsigned i = 0; i < x % 13; i++) {
        if ((x >> i) % 5 == 0) continue;
        for (unsigned j = i; j < 9; j += 1 + x % 2) {
            if (sum % 17 == 3) goto done;
            if ((sum += noise(i * j + x) % 100) > 700) break;
        }
    }
done:
    KEEP(EXACT, sum);
    DECLARE_REGISTERS();
    CASE(32, EXACT, "{table: .branchtargets zero, one, two; rem.u32 d32, n, 3; brx.idx d32, table;"
                    "zero: mov.u32 d32, 50; bra end; one: mov.u32 d32, m; two: add.u32 d32, d32, n; end: } mov.u32 d32, d32")
}
