/* Right converters in the styles that people write. Each takes and gives raw bits.
   A part's heading has its source and its result format. */
#include <math.h>
#include <stdint.h>
#include <string.h>

static float as_float(uint32_t bits) { float f; memcpy(&f, &bits, 4); return f; }
static uint32_t as_bits(float f) { uint32_t bits; memcpy(&bits, &f, 4); return bits; }

// part: float32 float16
uint32_t half_by_fields(uint32_t x) {
    uint32_t sign = (x >> 16) & 0x8000;
    int exponent = (x >> 23) & 0xff;
    uint32_t mantissa = x & 0x7fffff;
    if (exponent == 0xff) return sign | 0x7c00 | (mantissa ? 0x200 : 0);
    exponent = exponent - 127 + 15;
    if (exponent >= 31) return sign | 0x7c00;
    if (exponent <= 0) {
        if (exponent < -10) return sign;
        mantissa |= 0x800000;
        int shift = 14 - exponent;
        uint32_t kept = mantissa >> shift, rest = mantissa & ((1u << shift) - 1), half = 1u << (shift - 1);
        if (rest > half || (rest == half && (kept & 1))) kept += 1;
        return sign | kept;
    }
    uint32_t code = (exponent << 10) | (mantissa >> 13), rest = mantissa & 0x1fff;
    if (rest > 0x1000 || (rest == 0x1000 && (code & 1))) code += 1;
    return sign | code;
}

// part: float32 bfloat16
uint32_t brain_by_adding(uint32_t x) {
    if ((x & 0x7fffffff) > 0x7f800000) return (x >> 16) | 0x40;
    uint32_t odd = (x >> 16) & 1;
    return (x + 0x7fff + odd) >> 16;
}

// part: float32 float8_e4m3fn
uint32_t e4m3_by_a_magic_sum(uint32_t x) {
    uint32_t sign = x & 0x80000000, code;
    x ^= sign;
    if (x >= (1087u << 20)) {
        code = 0x7f;
    } else if (x < (121u << 23)) {
        uint32_t magic = 141u << 23;
        code = as_bits(as_float(x) + as_float(magic)) - magic;
    } else {
        uint32_t odd = (x >> 20) & 1;
        x += ((uint32_t)(7 - 127) << 23) + 0x7ffff + odd;
        code = x >> 20;
    }
    return code | (sign >> 24);
}

// part: float32 float8_e5m2
uint32_t e5m2_by_libm(uint32_t x) {
    float value = as_float(x), size = fabsf(value);
    uint32_t sign = signbit(value) ? 0x80 : 0;
    if (value != value) return 0x7f;
    if (size > 57344) size = 57344;
    if (size == 0) return sign;
    int exponent;
    frexpf(size, &exponent);
    exponent -= 1;
    if (exponent < -14) exponent = -14;
    int steps = (int)rint(ldexp(size, 2 - exponent));
    return sign | (((exponent + 14) << 2) + steps);
}

// part: float16 float8_e4m3fnuz
uint32_t fnuz_with_guard_and_sticky(uint32_t x) {
    uint32_t sign = (x >> 15) << 7, field = (x >> 10) & 31, significand = x & 1023;
    if (field == 31) return 0x80;
    if (field > 0) significand |= 1024;
    int exponent = (int)field - 7, shift = 7;
    if (exponent < 1) { shift += 1 - exponent; exponent = 1; }
    uint32_t guard = (significand >> (shift - 1)) & 1, sticky = (significand & ((1u << (shift - 1)) - 1)) != 0;
    uint32_t code = ((exponent - 1) << 3) + (significand >> shift);
    code += guard & (sticky | (code & 1));
    if (code > 127) code = 127;
    return code == 0 ? 0 : sign | code;
}

// part: float16 float32
uint32_t half_by_normalising(uint32_t x) {
    uint32_t sign = (x & 0x8000) << 16, mantissa = x & 0x3ff;
    int exponent = (x >> 10) & 0x1f;
    if (exponent == 31) return sign | 0x7f800000 | (mantissa << 13);
    if (exponent == 0) {
        if (mantissa == 0) return sign;
        int shift = __builtin_clz(mantissa) - 21;
        mantissa = (mantissa << shift) & 0x3ff;
        exponent = 1 - shift;
    }
    return sign | ((exponent + 112) << 23) | (mantissa << 13);
}

// part: float8_e4m3fn float32
uint32_t e4m3_by_ldexp(uint32_t x) {
    int exponent = (x >> 3) & 15, mantissa = x & 7;
    if ((x & 0x7f) == 0x7f) return 0x7fc00000;
    float size = exponent == 0 ? ldexpf(mantissa, -9) : ldexpf(8 + mantissa, exponent - 10);
    return as_bits(x & 0x80 ? -size : size);
}
