#include "cases.cuh"

__constant__ u64 EDGES[16] = {0, 1, ~0ull, 0x8000000080008000, 0x7fffffff7fff7fff, 0x8000000000000000, 0x80000000, 7,
                              2, 31, 32, 0xffffffff, 0x800000, 0xff, 0x7fffffff, 0x8000};
__device__ u64 operand(int n) { return pick(EDGES, n, noise(T * 3 + n) >> noise(T + n) % 3 * 20); }
#define START() DECLARE_REGISTERS(); u64 a = operand(0), b = operand(1), c = operand(2); SET(16, a, b, c); SET(32, a, b, c); SET(64, a, b, c)
#define SIGNED(form, op) form(16, EXACT, op ".s16") form(32, EXACT, op ".s32") form(64, EXACT, op ".s64")
#define BOTH(form, op) SIGNED(form, op) form(16, EXACT, op ".u16") form(32, EXACT, op ".u32") form(64, EXACT, op ".u64")
#define WORDS(form, op) form(32, EXACT, op ".s32") form(32, EXACT, op ".u32")
#define BITS(form, op) form(16, EXACT, op ".b16") form(32, EXACT, op ".b32") form(64, EXACT, op ".b64")
#define SHIFT(w, check, op) CASE(w, check, op " d" #w ", a" #w ", n")
#define FIELD(w, op) CASE(w, EXACT, op " d" #w ", a" #w ", n, m")
#define COMPARE(w, check, op) TEST(op " p, a" #w ", b" #w)

KERNEL(arithmetic) {
    START();
    SIGNED(TWO, "add") SIGNED(TWO, "sub") SIGNED(ONE, "neg") SIGNED(ONE, "abs")
    TWO(32, EXACT, "add.sat.s32") TWO(32, EXACT, "sub.sat.s32") TWO(32, EXACT, "add.u16x2")
    BOTH(TWO, "min") BOTH(TWO, "max")
    TWO(32, EXACT, "min.s16x2") TWO(32, EXACT, "max.u16x2") TWO(32, EXACT, "min.relu.s32") TWO(32, EXACT, "max.relu.s16x2")
    SIGNED(TWO, "mul.lo") BOTH(TWO, "mul.hi")
    SIGNED(THREE, "mad.lo") BOTH(THREE, "mad.hi") CASE(32, EXACT, "mad.hi.sat.s32 d32, c32, a32, b32")
    CASE(64, EXACT, "mul.wide.s32 d64, a32, b32") CASE(64, EXACT, "mad.wide.u32 d64, a32, b32, c64")
    CASE(32, EXACT, "mul.wide.u16 d32, a16, b16") CASE(32, EXACT, "mad.wide.s16 d32, a16, b16, c32")
    WORDS(TWO, "mul24.lo") WORDS(TWO, "mul24.hi") WORDS(THREE, "mad24.lo") WORDS(THREE, "mad24.hi")
    BOTH(THREE, "sad")
    BOTH(TWO, "div")
    BOTH(TWO, "rem")
    CASE(32, EXACT, "div.s32 d32, a32, -7") CASE(64, EXACT, "rem.u64 d64, a64, 10")
    CASE(32, EXACT, "add.cc.u32 d32, a32, b32; addc.cc.u32 d32, d32, c32; addc.u32 d32, d32, 0")
    CASE(64, EXACT, "sub.cc.u64 d64, a64, b64; subc.cc.u64 d64, d64, c64; subc.u64 d64, d64, 0")
    CASE(32, EXACT, "mad.lo.cc.u32 d32, a32, b32, c32; madc.hi.cc.u32 d32, a32, b32, d32; addc.u32 d32, d32, 0")
    CASE(64, EXACT, "mad.hi.cc.s64 d64, a64, b64, c64; madc.lo.s64 d64, a64, c64, d64")
    WORDS(THREE, "dp4a.s32") WORDS(THREE, "dp4a.u32") WORDS(THREE, "dp2a.lo.s32") WORDS(THREE, "dp2a.hi.u32")
    THREE(32, EXACT, "vabsdiff4.u32.u32.u32") THREE(32, EXACT, "vabsdiff4.s32.s32.s32.add") THREE(32, EXACT, "vabsdiff2.u32.s32.s32")
    TWO(32, EXACT, "vabsdiff.u32.s32.s32")
}

KERNEL(bit_fields) {
    START();
    BITS(TWO, "and") BITS(TWO, "or") BITS(TWO, "xor") BITS(ONE, "not") BITS(ONE, "cnot")
    CASE(32, EXACT, "lop3.b32 d32, a32, b32, c32, 0xB2") CASE(32, EXACT, "lop3.b32 d32, a32, b32, c32, 0x1D")
    BITS(SHIFT, "shl") BOTH(SHIFT, "shr") TWO(32, EXACT, "shl.b32") TWO(32, EXACT, "shr.s32")
    CASE(32, EXACT, "shf.l.wrap.b32 d32, a32, b32, n") CASE(32, EXACT, "shf.l.clamp.b32 d32, a32, b32, n")
    CASE(32, EXACT, "shf.r.wrap.b32 d32, a32, b32, n") CASE(32, EXACT, "shf.r.clamp.b32 d32, a32, b32, n")
    THREE(32, EXACT, "prmt.b32") THREE(32, EXACT, "prmt.b32.f4e") THREE(32, EXACT, "prmt.b32.b4e") THREE(32, EXACT, "prmt.b32.rc8")
    THREE(32, EXACT, "prmt.b32.ecl") THREE(32, EXACT, "prmt.b32.ecr") THREE(32, EXACT, "prmt.b32.rc16")
    ONE(32, EXACT, "popc.b32") ONE(32, EXACT, "clz.b32") ONE(32, EXACT, "brev.b32") ONE(64, EXACT, "brev.b64")
    CASE(32, EXACT, "popc.b64 d32, a64") CASE(32, EXACT, "clz.b64 d32, a64")
    WORDS(ONE, "bfind") WORDS(ONE, "bfind.shiftamt") CASE(32, EXACT, "bfind.s64 d32, a64") CASE(32, EXACT, "bfind.shiftamt.u64 d32, a64")
    CASE(32, EXACT, "{.reg .b32 at, by; and.b32 at, n, 31; shr.u32 by, m, 2; sub.s32 by, by, 5; fns.b32 d32, a32, at, by;} mov.b32 d32, d32")
    FIELD(32, "bfe.u32") FIELD(32, "bfe.s32") FIELD(64, "bfe.u64") FIELD(64, "bfe.s64")
    CASE(32, EXACT, "bfi.b32 d32, a32, b32, n, m") CASE(64, EXACT, "bfi.b64 d64, a64, b64, n, m")
    CASE(32, EXACT, "bmsk.clamp.b32 d32, n, m") CASE(32, EXACT, "bmsk.wrap.b32 d32, n, m")
    WORDS(SHIFT, "szext.clamp") WORDS(SHIFT, "szext.wrap")
    CASE(64, EXACT, "mov.b64 d64, {b32, a32}") CASE(64, EXACT, "mov.b64 d64, {a16, b16, c16, a16}")
    CASE(16, EXACT, "mov.b32 {_, d16}, a32") CASE(32, EXACT, "mov.b64 {_, d32}, a64")
}

KERNEL(integer_tests) {
    START();
    BOTH(COMPARE, "setp.lt") BOTH(COMPARE, "setp.ge") WORDS(COMPARE, "setp.le") WORDS(COMPARE, "setp.gt")
    BITS(COMPARE, "setp.eq") COMPARE(32, EXACT, "setp.ne.s32") COMPARE(32, EXACT, "setp.lo.u32") COMPARE(64, EXACT, "setp.hs.u64")
    TESTS("setp.lt.s32 p|q, a32, b32") TESTS("setp.gt.and.u32 p|q, a32, b32, r") TESTS("setp.eq.or.b64 p|q, a64, b64, !r")
    TEST("setp.ne.xor.s16 p, a16, b16, r") TEST("and.pred p, p, r") TEST("or.pred p, q, r") TEST("xor.pred p, p, r") TEST("not.pred p, r")
    TESTS("@p setp.lt.s32 p|q, a32, c32")
    TWO(32, EXACT, "set.lt.u32.s32") TWO(32, EXACT, "set.ge.f32.u32") CASE(32, EXACT, "set.eq.or.s32.b64 d32, a64, b64, r")
    CASE(64, EXACT, "selp.b64 d64, a64, b64, r") THREE(32, EXACT, "slct.u32.s32")
    CASE(64, EXACT, "cvt.s64.s32 d64, a32") CASE(64, EXACT, "cvt.u64.s16 d64, a16") CASE(64, EXACT, "cvt.s64.u32 d64, a32")
    ONE(32, EXACT, "cvt.s32.s8") ONE(32, EXACT, "cvt.u32.u8") ONE(32, EXACT, "cvt.s16.s32") ONE(16, EXACT, "cvt.s8.u16")
    ONE(32, EXACT, "cvt.sat.u8.s32") ONE(32, EXACT, "cvt.sat.s16.u32") CASE(32, EXACT, "cvt.sat.s32.s64 d32, a64") ONE(64, EXACT, "cvt.sat.u64.s64")
    TWO(32, EXACT, "cvt.pack.sat.s16.s32") THREE(32, EXACT, "cvt.pack.sat.u8.s32.b32") THREE(32, EXACT, "cvt.pack.sat.s4.s32.b32")
#define TO_REAL(way)                                                                                        \
    ONE(32, EXACT, "cvt" way ".f32.s32") ONE(32, EXACT, "cvt" way ".f32.u32") CASE(32, EXACT, "cvt" way ".f32.s64 d32, a64") \
    CASE(32, EXACT, "cvt" way ".f32.u64 d32, a64") ONE(64, EXACT, "cvt" way ".f64.s64") ONE(64, EXACT, "cvt" way ".f64.u64")  \
    ONE(16, EXACT, "cvt" way ".f16.s16") CASE(16, EXACT, "cvt" way ".f16.u32 d16, a32") CASE(16, EXACT, "cvt" way ".bf16.s32 d16, a32")
    TO_REAL(".rn")
    TO_REAL(".rz")
    TO_REAL(".rm")
    TO_REAL(".rp")
    CASE(64, EXACT, "cvt.rn.f64.s32 d64, a32") CASE(32, EXACT, "cvt.rn.f32.s8 d32, a16")
}
