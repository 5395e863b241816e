#include <math.h>
#include <stddef.h>
#include <stdint.h>

int to_mxint8(const float *x, size_t rows, size_t columns, ptrdiff_t row_stride, ptrdiff_t column_stride,
              uint8_t *scales, uint8_t *codes) {
    for (ptrdiff_t r = 0; r < (ptrdiff_t)rows; r++)
        for (ptrdiff_t start = 0; start < (ptrdiff_t)columns; start += 32) {
            const float *block = x + r * row_stride + start * column_stride;
            ptrdiff_t size = (ptrdiff_t)columns - start < 32 ? (ptrdiff_t)columns - start : 32;
            double amax = 0;
            for (ptrdiff_t i = 0; i < size; i++) {
                float value = block[i * column_stride];
                amax = isfinite(value) ? fmax(amax, fabs(value)) : INFINITY;
            }
            int exponent = amax < 0x1p-127 ? -127 : isinf(amax) ? 128 : ilogb(amax);
            *scales++ = (uint8_t)(exponent + 127);
            for (ptrdiff_t i = 0; i < size; i++)
                *codes++ = (uint8_t)(int)fmin(fmax(rint(ldexp(block[i * column_stride], 6 - exponent)), -128), 127);
        }
    return 0;
}
