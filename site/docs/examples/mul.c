#include <math.h>
#include <stdint.h>
#include <string.h>

static float from_e5m2(uint8_t code) {
    int exponent = code >> 2 & 31, mantissa = code & 3;
    float size = exponent == 31 ? (mantissa ? NAN : INFINITY)
               : exponent == 0  ? ldexpf(mantissa, -16)
                                : ldexpf(4 + mantissa, exponent - 17);
    return code & 0x80 ? -size : size;
}

/* A float holds the product of two E5M2 values exactly, so it is rounded only once. */
uint8_t multiply(uint8_t a, uint8_t b) {
    float product = from_e5m2(a) * from_e5m2(b), size = fabsf(product);
    uint8_t sign = signbit(product) ? 0x80 : 0;
    if (isnan(product)) return 0x7f;
    if (size >= 61440) return sign | 0x7c;
    if (size < 0x1p-14f) return sign | (uint8_t)rintf(size * 0x1p16f);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    return sign | (((bits + 0x0fffff + (bits >> 21 & 1)) >> 21) - (112 << 2));
}
