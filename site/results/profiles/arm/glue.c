// glue INSTRUCTION MODE, for AArch64: for each line of hex operands, the result in hex.
#include <stdio.h>
#include <string.h>

typedef unsigned long Bits;

static Bits next(void) {
    Bits code;
    return scanf("%lx", &code) == 1 ? code : 0;
}

// Each operand is in the low bits of a vector register.
#define RUN(name, count, instruction)                                            \
    if (!strcmp(arguments[1], name)) {                                           \
        Bits b = count > 1 ? next() : 0, c = count > 2 ? next() : 0, y;          \
        asm volatile(instruction : "=w"(y) : "w"(a), "w"(b), "w"(c));            \
        printf("%lx\n", y);                                                      \
    }

int main(int count, char **arguments) {
    const char *modes[] = {"rn", "rp", "rm", "rz"};
    Bits control = strcmp(arguments[2], "ahp") ? 0 : 1 << 26;
    for (int mode = 0; mode < 4; mode++)
        if (!strcmp(arguments[2], modes[mode])) control = mode << 22;
    asm volatile("msr fpcr, %0" : : "r"(control));
    for (Bits a; scanf("%lx", &a) == 1;) {
        RUN("from_float", 1, "fcvt %h0, %s1")
        RUN("from_double", 1, "fcvt %h0, %d1")
        RUN("to_float", 1, "fcvt %s0, %h1")
        RUN("bfcvt", 1, "bfcvt %h0, %s1")
        RUN("fadd", 2, "fadd %h0, %h1, %h2")
        RUN("fmul", 2, "fmul %h0, %h1, %h2")
        RUN("fdiv", 2, "fdiv %h0, %h1, %h2")
        RUN("fsqrt", 1, "fsqrt %h0, %h1")
        RUN("fmadd", 3, "fmadd %h0, %h1, %h2, %h3")
        RUN("fmin", 2, "fmin %h0, %h1, %h2")
    }
}
