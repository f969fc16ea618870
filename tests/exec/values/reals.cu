#include "cases.cuh"

// Zeros, one, infinities, a NaN, the smallest and the largest; then ties, and the edges of narrower types.
__constant__ u64 SINGLES[16] = {0, 0x80000000, 0x3f800000, 0x7f800000, 0xff800000, 0x7fc00001, 0x80000001, 0x7f7fffff,
                                0x3f000000, 0xc0200000, 0x00800000, 0x007fffff, 0x4f000000, 0x477ff000, 0x33000000, 0x3f801000};
__constant__ u64 DOUBLES[16] = {0, 1ull << 63, 0x3ffull << 52, 0x7ffull << 52, 0xfffull << 52, 0x7ff8ull << 48, (1ull << 63) + 1, 0x7fefffffffffffff,
                                0x3feull << 52, 0xc004ull << 48, 1ull << 52, 0xfffffffffffff, 0x43eull << 52, 0x41dfffffffe00000, 0x369ull << 52, 0x3ff0000010000000};
// The halves of a word are edges of half precision and of bfloat16 in turn.
__constant__ u64 HALVES[16] = {0, 0x80008000, 0x3f803c00, 0x7f807c00, 0xff80fc00, 0x7fc07e00, 0x80018001, 0x7f7f7bff,
                               0x38003f00, 0xc100c020, 0x04000080, 0x03ff007f, 0x7c007f80, 0x5f005f80, 0xbc00bf80, 0x7bff7f7f};

__device__ u64 single(int n) { u64 r = noise(T * 3 + n); return pick(SINGLES, n, r & 0x807fffff | (117 + (r >> 40) % 20) << 23); }
__device__ u64 twice(int n) { u64 r = noise(T * 3 + n); return pick(DOUBLES, n, r & 0x800fffffffffffff | (1013 + r % 40) << 52); }
__device__ u64 halves(int n) { return pick(HALVES, n, noise(T * 3 + n) & 0x8fff8fff ^ 0x38003800 + T % 2 * 0x08000800); }
#define START() DECLARE_REGISTERS(); SET(16, halves(0), halves(1), halves(2)); SET(32, single(0), single(1), single(2)); SET(64, twice(0), twice(1), twice(2))
#define WIDE(form, op) form(32, EXACT, op ".f32") form(32, EXACT, op ".ftz.f32") form(64, DOUBLE, op ".f64")
#define COMPARE(w, check, op) TEST(op " p, a" #w ", b" #w)
#define CLASSIFY(kind) TEST("testp." kind ".f32 p, a32") TEST("testp." kind ".f64 p, a64")

KERNEL(rounded) {
    START();
#define ROUNDED(way) WIDE(TWO, "add" way) WIDE(TWO, "sub" way) WIDE(TWO, "mul" way) WIDE(THREE, "fma" way)
#define REFINED(way) WIDE(TWO, "div" way) WIDE(ONE, "rcp" way) WIDE(ONE, "sqrt" way)
    ROUNDED(".rn")
    ROUNDED(".rz")
    ROUNDED(".rm")
    ROUNDED(".rp")
    REFINED(".rn")
    REFINED(".rz")
    REFINED(".rm")
    REFINED(".rp")
    TWO(32, EXACT, "add.rn.sat.f32") TWO(32, EXACT, "mul.rz.sat.f32") THREE(32, EXACT, "fma.rn.ftz.sat.f32") THREE(32, EXACT, "mad.rn.f32")
    WIDE(TWO, "min") WIDE(TWO, "max") TWO(32, EXACT, "min.NaN.f32") TWO(32, EXACT, "max.xorsign.abs.f32")
    WIDE(ONE, "neg")
    WIDE(ONE, "abs")
    TWO(32, EXACT, "copysign.f32") TWO(64, DOUBLE, "copysign.f64")
    WIDE(COMPARE, "setp.lt") WIDE(COMPARE, "setp.eq") WIDE(COMPARE, "setp.ne") WIDE(COMPARE, "setp.geu") WIDE(COMPARE, "setp.neu")
    COMPARE(32, EXACT, "setp.num.f32") COMPARE(64, EXACT, "setp.nan.f64") TESTS("setp.le.and.f32 p|q, a32, b32, r")
    CASE(32, EXACT, "set.gtu.f32.f32 d32, c32, a32") CASE(32, EXACT, "set.ge.s32.f64 d32, a64, b64") THREE(32, EXACT, "slct.b32.f32") THREE(32, EXACT, "slct.ftz.b32.f32")
    CLASSIFY("finite") CLASSIFY("infinite") CLASSIFY("number") CLASSIFY("notanumber") CLASSIFY("normal") CLASSIFY("subnormal")
}

KERNEL(approximated) {
    START();
#define NEAR(form, op) form(32, NEAR_SINGLE, op ".f32") form(32, NEAR_SINGLE, op ".ftz.f32")
    NEAR(ONE, "rcp.approx") NEAR(ONE, "sqrt.approx") NEAR(ONE, "rsqrt.approx") NEAR(ONE, "ex2.approx")
    NEAR(TWO, "div.approx")
    NEAR(TWO, "div.full")
    ONE(32, CLOSE_SINGLE, "lg2.approx.f32") ONE(32, CLOSE_SINGLE, "lg2.approx.ftz.f32")
    ONE(32, NEAR_HALF, "tanh.approx.f32")
    ONE(64, NEAR_DOUBLE, "rsqrt.approx.f64")
    CASE(32, NEAR_SINGLE, "rcp.approx.ftz.f64 d64, a64; cvt.rn.f32.f64 d32, d64") CASE(32, NEAR_SINGLE, "rsqrt.approx.ftz.f64 d64, a64; cvt.rn.f32.f64 d32, d64")
    CASE(32, NEAR_HALF, "ex2.approx.f16 d16, a16; cvt.f32.f16 d32, d16") CASE(32, NEAR_HALF, "tanh.approx.bf16 d16, a16; cvt.f32.bf16 d32, d16")
    float x = (T - 63.5f) * 0.047f;
    KEEP(CLOSE_SINGLE, __sinf(x)), KEEP(CLOSE_SINGLE, __cosf(x));
}

KERNEL(half_precision) {
    START();
    SET(32, halves(0), halves(1), halves(2));
#define NARROW(form, op) form(16, EXACT, op ".f16") form(32, EXACT, op ".f16x2") form(16, EXACT, op ".bf16") form(32, EXACT, op ".bf16x2")
    NARROW(TWO, "add.rn") NARROW(TWO, "sub.rn") NARROW(TWO, "mul.rn") NARROW(THREE, "fma.rn") NARROW(THREE, "fma.rn.relu")
    NARROW(TWO, "min") NARROW(TWO, "max.NaN") NARROW(TWO, "min.xorsign.abs")
    NARROW(ONE, "neg")
    NARROW(ONE, "abs")
    TWO(32, EXACT, "add.rn.sat.f16x2") TWO(16, EXACT, "mul.rn.ftz.f16") THREE(32, EXACT, "fma.rn.ftz.sat.f16x2")
    TEST("setp.lt.f16 p, a16, b16") TEST("setp.equ.bf16 p, a16, b16") TESTS("setp.ge.f16x2 p|q, a32, b32") TESTS("setp.gtu.bf16x2 p|q, a32, b32")
    TWO(16, EXACT, "set.lt.f16.f16") TWO(32, EXACT, "set.le.f16x2.f16x2") TWO(32, EXACT, "set.ne.u32.f16x2") TWO(32, EXACT, "set.gt.bf16x2.bf16x2")
    CASE(16, EXACT, "cvt.rn.satfinite.e4m3x2.f16x2 d16, a32") CASE(16, EXACT, "cvt.rn.satfinite.relu.e5m2x2.f16x2 d16, a32")
    CASE(32, EXACT, "cvt.rn.f16x2.e4m3x2 d32, a16") CASE(32, EXACT, "cvt.rn.f16x2.e5m2x2 d32, a16")
}

KERNEL(conversions) {
    START();
#define TO_INTEGER(way)                                                                                                     \
    ONE(32, EXACT, "cvt" way ".s32.f32") ONE(32, EXACT, "cvt" way ".ftz.u32.f32") CASE(64, EXACT, "cvt" way ".s64.f32 d64, a32")        \
    CASE(32, EXACT, "cvt" way ".s32.f64 d32, a64") ONE(64, EXACT, "cvt" way ".u64.f64") ONE(16, EXACT, "cvt" way ".s16.f16")            \
    ONE(32, EXACT, "cvt" way ".f32.f32") ONE(64, DOUBLE, "cvt" way ".f64.f64") ONE(16, EXACT, "cvt" way ".f16.f16")
    TO_INTEGER(".rni")
    TO_INTEGER(".rzi")
    TO_INTEGER(".rmi")
    TO_INTEGER(".rpi")
    CASE(16, EXACT, "cvt.rzi.u8.f32 d16, a32") CASE(16, EXACT, "cvt.rzi.s8.f32 d16, a32") CASE(32, EXACT, "cvt.rzi.u32.f64 d32, a64")
    CASE(16, EXACT, "cvt.rzi.s16.f64 d16, a64") CASE(64, EXACT, "cvt.rni.u64.f16 d64, a16") CASE(32, EXACT, "cvt.rzi.s32.bf16 d32, a16")
#define NARROWED(way)                                                                                   \
    CASE(32, EXACT, "cvt" way ".f32.f64 d32, a64") CASE(16, EXACT, "cvt" way ".f16.f32 d16, a32") \
    CASE(16, EXACT, "cvt" way ".f16.f64 d16, a64") CASE(16, EXACT, "cvt" way ".bf16.f32 d16, a32")
    NARROWED(".rn")
    NARROWED(".rz")
    NARROWED(".rm")
    NARROWED(".rp")
    CASE(64, DOUBLE, "cvt.f64.f32 d64, a32") CASE(64, DOUBLE, "cvt.ftz.f64.f32 d64, a32") CASE(64, DOUBLE, "cvt.f64.f16 d64, a16")
    CASE(32, EXACT, "cvt.f32.f16 d32, a16") CASE(32, EXACT, "cvt.f32.bf16 d32, a16") CASE(32, EXACT, "cvt.rn.ftz.f32.f64 d32, a64")
    ONE(32, EXACT, "cvt.sat.f32.f32") ONE(32, EXACT, "cvt.ftz.f32.f32") ONE(16, EXACT, "cvt.rn.bf16.f16")
    TWO(32, EXACT, "cvt.rn.f16x2.f32") TWO(32, EXACT, "cvt.rz.relu.bf16x2.f32") TWO(32, EXACT, "cvt.rn.satfinite.f16x2.f32")
    ONE(32, EXACT, "cvt.rna.tf32.f32")
    ONE(32, EXACT, "cvt.rn.tf32.f32")
    CASE(16, EXACT, "cvt.rn.satfinite.e4m3x2.f32 d16, a32, b32") CASE(16, EXACT, "cvt.rn.satfinite.e5m2x2.f32 d16, a32, b32")
}

KERNEL(library) {
    float x = (T - 63.5f) * 0.37f;
    double y = (T - 63.5) * 0.37;
    KEEP(NEAR_SINGLE, expf(x)), KEEP(NEAR_SINGLE, logf(x)), KEEP(NEAR_SINGLE, sinf(x * 1e4f)), KEEP(NEAR_SINGLE, powf(fabsf(x), 1.7f));
    KEEP(NEAR_SINGLE, tanhf(x)), KEEP(NEAR_SINGLE, erff(x / 8)), KEEP(NEAR_SINGLE, atan2f(x, 3)), KEEP(EXACT, fmodf(x * 99, 0.7f));
    KEEP(NEAR_DOUBLE, exp(y)), KEEP(NEAR_DOUBLE, log(y)), KEEP(NEAR_DOUBLE, cos(y * 1e9)), KEEP(NEAR_DOUBLE, pow(fabs(y), 1.7));
}
