// Each kernel is one block of 128 threads. A case is a tag, which holds its line and how to compare, then each thread's value.
#pragma once
#include <cstdint>

using u64 = unsigned long long;
constexpr unsigned THREADS = 128, ALL = ~0u;
// A DOUBLE may be any NaN for another. NEAR allows a relative error. CLOSE is for where PTX bounds the absolute one.
enum Check { EXACT, DOUBLE, NEAR_SINGLE, NEAR_DOUBLE, NEAR_HALF, CLOSE_SINGLE };

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS) name(u64* out, unsigned char* scratch)
#define T threadIdx.x
#define LANE (threadIdx.x % 32)
#define KEEP(check, ...) (out[1 + T] = bits(__VA_ARGS__), out[0] = __LINE__ | check << 16, out += 1 + THREADS)

__device__ inline u64 bits(float x) { return __float_as_uint(x); }
__device__ inline u64 bits(double x) { return __double_as_longlong(x); }
template <class Integer> __device__ u64 bits(Integer x) { return x; }

__device__ inline u64 noise(u64 x) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93;
    return x ^ x >> 29;
}

// The first 64 threads take every pair of eight edges. The others take further edges and ordinary values.
__device__ inline u64 pick(const u64 (&edges)[16], int operand, u64 ordinary) {
    unsigned random = noise(T * 3 + operand + 1000), pair = operand == 0 ? T % 8 : operand == 1 ? T / 8 : random % 8;
    return T < 64 ? edges[pair] : random % 3 == 0 ? edges[8 + random / 3 % 8] : ordinary;
}

// Instructions are written on these registers: operands a, b and c and result d, of each width, and a small n and m.
#define DECLARE_REGISTERS()                                                                            \
    asm volatile(".reg .b16 a16, b16, c16, d16; .reg .b32 a32, b32, c32, d32, n, m; .reg .b64 a64, b64, c64, d64;" \
                 ".reg .pred p, q, r; mov.b32 n, %0; mov.b32 m, %1; setp.gt.u32 r, n, m;" ::"r"(T % 71), "r"(unsigned(noise(T) % 41)))
#define SET(width, a, b, c)                                                                                \
    asm volatile("cvt.u" #width ".u64 a" #width ", %0; cvt.u" #width ".u64 b" #width ", %1; cvt.u" #width \
                 ".u64 c" #width ", %2;" ::"l"(a), "l"(b), "l"(c))
#define CASE(width, check, text)                                                  \
    {                                                                             \
        u64 result;                                                               \
        asm volatile(text "; cvt.u64.u" #width " %0, d" #width ";" : "=l"(result)); \
        KEEP(check, result);                                                      \
    }
#define ONE(w, check, op) CASE(w, check, op " d" #w ", a" #w)
#define TWO(w, check, op) CASE(w, check, op " d" #w ", a" #w ", b" #w)
#define THREE(w, check, op) CASE(w, check, op " d" #w ", a" #w ", b" #w ", c" #w)
#define TEST(text) CASE(16, EXACT, text "; selp.b16 d16, 1, 0, p")
#define TESTS(text) CASE(16, EXACT, text "; selp.b16 d16, 1, 0, p; @q add.u16 d16, d16, 2")
