/* Replace these bodies with calls to your own code.
 *
 * float32 is a float, and float64 a double. Any other format is its code, which is its bit pattern: in an
 * unsigned integer, or in any type of that size, such as _Float16 or a struct.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

uint16_t to_bfloat16(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fc0; /* NaN */
    return (uint16_t)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16); /* to nearest, ties to even */
}

void to_bfloat16_array(const float *in, uint16_t *out, size_t n) {
    for (size_t i = 0; i < n; i++) out[i] = to_bfloat16(in[i]);
}

float from_bfloat16(uint16_t code) {
    uint32_t bits = (uint32_t)code << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}
