#include <stdint.h>
#include <string.h>

uint16_t to_bf16(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits + 0x8000) >> 16;
}
