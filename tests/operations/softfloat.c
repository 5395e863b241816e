/* An ordinary software adder, multiplier and FMA, for EXPONENT_BITS and MANTISSA_BITS. It shares nothing with
   Floatproof. The tests check it as it is, with faults put in, and with one token changed at a time. */
#include <stdint.h>

#ifndef MANTISSA_BITS
#define EXPONENT_BITS 5
#define MANTISSA_BITS 10
#endif
#ifndef ROUNDING
#define ROUNDING NEAREST_EVEN
#endif
enum { M = MANTISSA_BITS, TOP = (1 << EXPONENT_BITS) - 1, BIAS = TOP / 2, SIGN = 1 << (EXPONENT_BITS + M) };
enum { HIDDEN = 1 << M, INFINITE = TOP << M, QUIET = HIDDEN / 2 };
enum { NEAREST_EVEN, NEAREST_AWAY, TOWARD_ZERO, TOWARD_POSITIVE, TOWARD_NEGATIVE, TO_ODD };
enum { INEXACT = 1, UNDERFLOW = 2, OVERFLOW = 4, INVALID = 16 };

// part: all
static int is_nan(int x) { return (x & (SIGN - 1)) > INFINITE; }
static int is_infinite(int x) { return (x & (SIGN - 1)) == INFINITE; }

static int nan_from(int a, int b, uint8_t *flags) {
    if ((is_nan(a) && !(a & QUIET)) || (is_nan(b) && !(b & QUIET))) *flags |= INVALID;
    return INFINITE | QUIET;
}

static int invalid(uint8_t *flags) {
    *flags |= INVALID;
    return INFINITE | QUIET;
}

static uint64_t shift_right_jam(uint64_t x, int distance) {
    if (distance >= 63) return x != 0;
    return (x >> distance) | ((x & ((1ULL << distance) - 1)) != 0);
}

/* The significand has the hidden bit, and a guard, a round and a sticky bit at its end. */
static int rounds_up(int sign, uint64_t significand) {
    int rest = significand & 7, odd = (significand >> 3) & 1;
    if (ROUNDING == NEAREST_EVEN) return rest > 4 || (rest == 4 && odd);
    if (ROUNDING == NEAREST_AWAY) return rest >= 4;
    if (ROUNDING == TO_ODD) return rest != 0 && !odd;
    return rest != 0 && ROUNDING == (sign ? TOWARD_NEGATIVE : TOWARD_POSITIVE);
}

static int round_and_pack(int sign, int exponent, uint64_t significand, uint8_t *flags) {
    while (significand >= 16 * HIDDEN) {
        significand = shift_right_jam(significand, 1);
        exponent += 1;
    }
    while (significand < 8 * HIDDEN) {
        significand <<= 1;
        exponent -= 1;
    }
    int tiny = 0;
    if (exponent < 1) {
        tiny = exponent < 0 || (significand >> 3) + rounds_up(sign, significand) < 2 * HIDDEN;
        significand = shift_right_jam(significand, 1 - exponent);
        exponent = 1;
    }
    if (significand & 7) *flags |= tiny ? INEXACT | UNDERFLOW : INEXACT;
    int magnitude = ((exponent - 1) << M) + (significand >> 3) + rounds_up(sign, significand);
    if (magnitude >= INFINITE) {
        *flags |= OVERFLOW | INEXACT;
        magnitude = rounds_up(sign, 15) ? INFINITE : INFINITE - 1;
    }
    return sign | magnitude;
}

static int unpack(int x, uint64_t *significand) {
    int exponent = (x >> M) & TOP;
    *significand = x & (HIDDEN - 1);
    if (exponent == 0) return 1;
    *significand |= HIDDEN;
    return exponent;
}

// part: add
uint16_t add(uint16_t a, uint16_t b, uint8_t *flags) {
    if (is_nan(a) || is_nan(b)) return nan_from(a, b, flags);
    if ((a & (SIGN - 1)) < (b & (SIGN - 1))) {
        uint16_t larger = b;
        b = a;
        a = larger;
    }
    int subtracts = (a ^ b) & SIGN;
    if (is_infinite(a)) return is_infinite(b) && subtracts ? invalid(flags) : a;
    uint64_t x, y;
    int exponent = unpack(a, &x), gap = exponent - unpack(b, &y);
    x <<= 3;
    y = shift_right_jam(y << 3, gap);
    uint64_t sum = subtracts ? x - y : x + y;
    if (sum == 0) return subtracts ? (ROUNDING == TOWARD_NEGATIVE ? SIGN : 0) : a;
    return round_and_pack(a & SIGN, exponent, sum, flags);
}

// part: mul fma
static int is_zero(int x) { return (x & (SIGN - 1)) == 0; }

static int unpack_normalised(int x, uint64_t *significand) {
    int exponent = unpack(x, significand);
    while (*significand < HIDDEN) {
        *significand <<= 1;
        exponent -= 1;
    }
    return exponent;
}

// part: mul
uint16_t mul(uint16_t a, uint16_t b, uint8_t *flags) {
    int sign = (a ^ b) & SIGN;
    if (is_nan(a) || is_nan(b)) return nan_from(a, b, flags);
    if (is_infinite(a) || is_infinite(b)) return is_zero(a) || is_zero(b) ? invalid(flags) : sign | INFINITE;
    if (is_zero(a) || is_zero(b)) return sign;
    uint64_t x, y;
    int exponent = unpack_normalised(a, &x) + unpack_normalised(b, &y) - BIAS;
    return round_and_pack(sign, exponent, shift_right_jam((x * y) << 3, M), flags);
}

// part: fma
uint16_t fused(uint16_t a, uint16_t b, uint16_t c, uint8_t *flags) {
    int sign = (a ^ b) & SIGN, subtracts = sign != (c & SIGN);
    if (is_nan(a) || is_nan(b)) return nan_from(a, b, flags) | nan_from(c, c, flags);
    if (is_infinite(a) || is_infinite(b)) {
        if (is_zero(a) || is_zero(b)) return invalid(flags);
        if (is_nan(c)) return nan_from(c, c, flags);
        return is_infinite(c) && subtracts ? invalid(flags) : sign | INFINITE;
    }
    if (is_nan(c)) return nan_from(c, c, flags);
    if (is_infinite(c)) return c;
    if (is_zero(a) || is_zero(b)) {
        if (is_zero(c) && subtracts) return ROUNDING == TOWARD_NEGATIVE ? SIGN : 0;
        return c;
    }
    uint64_t x, y, addend = 0;
    int exponent = unpack_normalised(a, &x) + unpack_normalised(b, &y) - BIAS;
    uint64_t product = (x * y) << 3;
    if (!is_zero(c)) {
        int gap = exponent - unpack_normalised(c, &addend);
        addend <<= M + 3;
        if (gap > 0) {
            addend = shift_right_jam(addend, gap);
        } else {
            product = shift_right_jam(product, -gap);
            exponent -= gap;
        }
    }
    uint64_t sum = product + addend;
    if (subtracts) {
        if (product == addend) return ROUNDING == TOWARD_NEGATIVE ? SIGN : 0;
        sum = product - addend;
        if (product < addend) {
            sum = addend - product;
            sign ^= SIGN;
        }
    }
    return round_and_pack(sign, exponent - M, sum, flags);
}
