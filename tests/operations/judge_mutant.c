/* `judge CASES` exits 1 if the mutant is wrong on a case of that file. `judge - COUNT` exits 1 if it differs
   from the original on random operands, which owe nothing to Floatproof. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef uint16_t Operation(const uint16_t *operands, uint8_t *flags);
Operation mutant, original;

static int is_nan(int x) { return (x & 0x7fff) > (0x7fff >> MANTISSA_BITS << MANTISSA_BITS); }

static int differs(const uint16_t *operands, uint16_t expected, uint8_t expected_flags) {
    uint8_t flags = 0;
    uint16_t got = mutant(operands, &flags);
    return (is_nan(expected) ? !is_nan(got) : got != expected) || (FLAGS && flags != expected_flags);
}

static uint64_t draw(void) {
    static uint64_t state = 88172645463325252;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

int main(int count, char **arguments) {
    uint16_t row[5];
    if (count == 2) {
        FILE *cases = fopen(arguments[1], "rb");
        if (!cases) return 2;
        alarm(1);
        while (fread(row, sizeof row, 1, cases))
            if (differs(row, row[3], row[4])) return 1;
        return 0;
    }
    alarm(100);
    for (long i = atol(arguments[2]); i; i--) {
        /* Half are uniform. The others have mostly zeros or mostly ones. */
        uint64_t bits = draw();
        if (i % 4 == 0) bits &= draw() & (draw() | 0xc000c000c000);
        if (i % 4 == 1) bits |= draw() & 0x3fff3fff3fff;
        for (int place = 0; place < 3; place++) row[place] = bits >> (16 * place);
        uint8_t flags = 0;
        uint16_t expected = original(row, &flags);
        if (differs(row, expected, flags)) return 1;
    }
    return 0;
}
