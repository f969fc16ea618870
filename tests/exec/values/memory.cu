#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/barrier>
#include "cases.cuh"

__constant__ short PRIMES[8] = {2, -3, 5, -7, 11, -13, 17, -19};
__device__ double table[4] = {0.5, -1.25, 3, 1e100};
__device__ double* middle = table + 2;

__device__ void fill(void* words, int count) {
    for (int i = T; i < count; i += THREADS) static_cast<unsigned*>(words)[i] = noise(i);
    __syncthreads();
}
__device__ unsigned offset(const void* shared) { return __cvta_generic_to_shared(shared); }
__device__ u64 digest(uint4 v) { return noise(noise(u64(v.x) << 32 | v.y) ^ (u64(v.z) << 32 | v.w)); }
template <class Value> __device__ Value& at(void* base, unsigned index) { return static_cast<Value*>(base)[index]; }

KERNEL(spaces) {
    __shared__ __align__(16) unsigned tile[512];
    __align__(16) unsigned own[16];
    fill(scratch, 2048), fill(tile, 512);
    unsigned x = noise(T) % 128;
    for (int i = 0; i < 16; i++) own[i] = noise(T + i);
    KEEP(EXACT, at<signed char>(scratch, x)), KEEP(EXACT, at<unsigned char>(tile, x)), KEEP(EXACT, at<short>(own, x % 32));
    KEEP(EXACT, at<int>(scratch, T)), KEEP(EXACT, at<u64>(tile, x)), KEEP(EXACT, digest(at<uint4>(own, x % 4)));
    KEEP(EXACT, digest(__ldg(&at<uint4>(scratch, x)))), KEEP(EXACT, __ldcg(&at<char4>(scratch, x)).z), KEEP(EXACT, __ldcs(&at<short2>(scratch, T)).y);
    KEEP(EXACT, tile[4 * x] + 3 * tile[4 * x + 1] + 5 * tile[4 * x + 3] + 7 * tile[4 * x + 2]);
    KEEP(EXACT, PRIMES[x % 8] * PRIMES[3]), KEEP(DOUBLE, table[x % 4] + middle[-1]);
    void* volatile anywhere = x % 3 == 0 ? static_cast<void*>(own) : x % 3 == 1 ? static_cast<void*>(tile + 4 * T) : scratch + 4096 + 16 * T;
    KEEP(EXACT, __isLocal(anywhere) + 2 * __isShared(anywhere) + 4 * __isGlobal(anywhere));
    __syncthreads();
    at<unsigned short>(anywhere, 3) = T, at<char>(anywhere, 1) = x, at<uint2>(anywhere, 1) = {x, T};
    KEEP(EXACT, digest(at<uint4>(anywhere, 0)));
}

// Each thread has words of its own, so that the old values do not depend on the order.
template <class Word, class Update> __device__ u64 updated(void* base, Update update) {
    Word* word = reinterpret_cast<Word*>(&at<uint4>(base, T));
    Word old = update(word), now = *word;
    u64 both[2] = {};
    memcpy(both, &old, sizeof old), memcpy(both + 1, &now, sizeof now);
    return noise(both[0]) ^ both[1];
}
#define UPDATE(Word, call) KEEP(EXACT, updated<Word>(base, [=](Word* word) { return call; }))

__device__ __forceinline__ void update_all(u64*& out, void* base) {
    unsigned x = noise(T + 7);
    u64 y = noise(T + 9);
    fill(base, 512);
    UPDATE(int, atomicAdd(word, x)), UPDATE(int, atomicMin(word, int(x))), UPDATE(unsigned, atomicMax(word, x)), UPDATE(unsigned, atomicInc(word, ~x));
    UPDATE(unsigned, atomicDec(word, x)), UPDATE(int, atomicXor(word, x)), UPDATE(int, atomicAnd(word, ~T)), UPDATE(int, atomicOr(word, T));
    UPDATE(u64, atomicAdd(word, y)), UPDATE(long long, atomicMax(word, (long long)y)), UPDATE(u64, atomicCAS(word, *word + T % 2, y));
    UPDATE(unsigned short, atomicCAS(word, (unsigned short)(*word + T % 2), (unsigned short)x)), UPDATE(u64, atomicExch(word, 0x3ff0000000000000 + T));
    UPDATE(double, atomicAdd(word, T * 0.1)), UPDATE(float, atomicExch(word, T * 1e-39f)), UPDATE(float, atomicAdd(word, T % 2 ? 0.3f : 1e-39f));
    UPDATE(half2, atomicAdd(word, __floats2half2_rn(T, 0.1f))), UPDATE(half, atomicAdd(word, half(0.7f))), UPDATE(nv_bfloat16, atomicAdd(word, nv_bfloat16(3.3f)));
    __syncthreads();
    atomicAdd(&at<int>(base, x % 5), 1), atomicMax(&at<int>(base, 5 + x % 3), int(y));
    __syncthreads();
    KEEP(EXACT, at<int>(base, T % 8));
}

KERNEL(atomics) {
    __shared__ __align__(16) unsigned tile[512];
    update_all(out, scratch), update_all(out, tile);
    void* base = scratch + 8192;
    UPDATE(float2, atomicAdd(word, float2{1.5f, float(T)}));
}

KERNEL(copies) {
    __shared__ __align__(16) uint4 tile[THREADS], other[THREADS];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    fill(scratch, 2048), fill(tile, 512);
    const uint4* source = &at<uint4>(scratch, noise(T) % 512);
#define COPY(text, ...)                                                                                          \
    asm volatile(text "; cp.async.commit_group; cp.async.wait_group 0;" ::"r"(offset(tile + T)), "l"(source), "r"(__VA_ARGS__) : "memory"); \
    KEEP(EXACT, digest(tile[T]));
    COPY("cp.async.cg.shared.global [%0], [%1], 16, %2", T % 17)
    COPY("cp.async.ca.shared.global [%0+4], [%1+8], 4", 0)
    COPY("{.reg .pred skips; setp.eq.u32 skips, %2, 0; cp.async.ca.shared.global.L2::128B [%0+8], [%1], 8, skips;} cp.async.wait_all", T % 3)
    __syncthreads();
#define LOAD(text, registers)                                                                                               \
    {                                                                                                                       \
        uint4 v{};                                                                                                          \
        asm volatile("ldmatrix.sync.aligned.m8n8" text ".shared.b16 " registers ", [%4];" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w) \
                     : "r"(offset(tile + noise(T) % THREADS)) : "memory");                                                  \
        KEEP(EXACT, digest(v));                                                                                             \
    }
    LOAD(".x1", "{%0}") LOAD(".x2.trans", "{%0,%1}") LOAD(".x4", "{%0,%1,%2,%3}") LOAD(".x4.trans", "{%0,%1,%2,%3}")
#define STORE(text)                                                                                                        \
    asm volatile("stmatrix.sync.aligned.m8n8" text ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(offset(other + (T ^ 5))), "r"(source->x), \
                 "r"(source->y), "r"(source->z), "r"(source->w) : "memory");                                               \
    __syncthreads(), KEEP(EXACT, digest(other[T])), __syncthreads();
    STORE(".x4") STORE(".x4.trans")
    if (T == 0) init(&barrier, THREADS);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (T == 0) cuda::memcpy_async(tile, scratch + 1024, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    KEEP(EXACT, digest(tile[127 - T]));
    cuda::memcpy_async(&other[T].y, &source->z, cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    KEEP(EXACT, digest(other[127 - T]));
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (T == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 2048; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     ::"l"(scratch + 16384), "r"(offset(other)) : "memory");
    }
    __syncthreads();
    KEEP(EXACT, digest(__ldcg(&at<uint4>(scratch + 16384, T))));
}
