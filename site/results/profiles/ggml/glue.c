#include "ggml-quants.c"

// ggml's FP4 values are doubled, so this function gives half the scale.
float from_ue4m3(uint8_t x) { return 2 * ggml_ue4m3_to_fp32(x); }

void to_mxfp4(const float *in, uint8_t *scales, uint8_t *codes, size_t blocks) {
    for (size_t i = 0; i < blocks; i++) {
        block_mxfp4 block;
        quantize_row_mxfp4_ref(in + 32 * i, &block, 32);
        scales[i] = block.e;
        memcpy(codes + 16 * i, block.qs, 16);
    }
}

void from_mxfp4(const uint8_t *scales, const uint8_t *codes, float *out, size_t blocks) {
    for (size_t i = 0; i < blocks; i++) {
        block_mxfp4 block = {scales[i]};
        memcpy(block.qs, codes + 16 * i, 16);
        dequantize_row_mxfp4(&block, out + 32 * i, 32);
    }
}

// ggml stores four blocks of NVFP4 together. Each of ours is the first of its four.
void to_nvfp4(const float *in, uint8_t *scales, uint8_t *codes, size_t blocks) {
    for (size_t i = 0; i < blocks; i++) {
        float values[64] = {0};
        block_nvfp4 four;
        memcpy(values, in + 16 * i, 16 * sizeof *in);
        quantize_row_nvfp4_ref(values, &four, 64);
        scales[i] = four.d[0];
        memcpy(codes + 8 * i, four.qs, 8);
    }
}

void from_nvfp4(const uint8_t *scales, const uint8_t *codes, float *out, size_t blocks) {
    for (size_t i = 0; i < blocks; i++) {
        float values[64];
        block_nvfp4 four = {{scales[i]}};
        memcpy(four.qs, codes + 8 * i, 8);
        dequantize_row_nvfp4(&four, values, 64);
        memcpy(out + 16 * i, values, 16 * sizeof *out);
    }
}

// The assertions of the integer formats call this function, which is in another of ggml's files.
void ggml_abort(const char *file, int line, const char *format, ...) { abort(); }

#define INTEGERS(kind, size) \
    void from_##kind(const uint8_t *blocks, float *out, size_t count) { \
        dequantize_row_##kind((const block_##kind *)blocks, out, size * count); \
    } \
    int to_##kind(const float *in, size_t rows, size_t columns, ptrdiff_t down, ptrdiff_t across, uint8_t *out) { \
        quantize_row_##kind##_ref(in, (block_##kind *)out, rows * columns); \
        return 0; \
    }
INTEGERS(q8_0, 32)
INTEGERS(q4_0, 32)
INTEGERS(q4_1, 32)
INTEGERS(q5_0, 32)
INTEGERS(q5_1, 32)
INTEGERS(q2_K, 256)
INTEGERS(q3_K, 256)
INTEGERS(q4_K, 256)
INTEGERS(q5_K, 256)
INTEGERS(q6_K, 256)
INTEGERS(iq4_nl, 32)
INTEGERS(iq4_xs, 256)
