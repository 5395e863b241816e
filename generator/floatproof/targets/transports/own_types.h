/* Hands C functions their own types. Those that are not taken "as they are" are taken by their bits. */
#pragma GCC system_header

struct floatproof_type { const char *name; __SIZE_TYPE__ room; };

#define FLOATPROOF_SOME(T) (*(T *)0)
#define FLOATPROOF_SAME(T, U) __builtin_types_compatible_p(T, U)
#define FLOATPROOF_IS_SIGNED(T) _Generic(FLOATPROOF_SOME(T), \
    char: (char)-1 < 0, signed char: 1, short: 1, int: 1, long: 1, long long: 1, default: 0)
#define FLOATPROOF_IS_INTEGER(T) _Generic(FLOATPROOF_SOME(T), char: 1, unsigned char: 1, unsigned short: 1, \
    unsigned: 1, unsigned long: 1, unsigned long long: 1, default: FLOATPROOF_IS_SIGNED(T))
#define FLOATPROOF_IS_NUMBER(T) (FLOATPROOF_SAME(T, float) || FLOATPROOF_SAME(T, double))
#define FLOATPROOF_IS_POINTER(T) (__builtin_classify_type(FLOATPROOF_SOME(T)) == __builtin_classify_type(""))

/* For each kind of slot, whether T is taken as it is. `Plain` is the protocol's type. */
#define FLOATPROOF_Float(T, Plain, bits) FLOATPROOF_SAME(T, Plain)
#define FLOATPROOF_Code(T, Plain, bits) (FLOATPROOF_IS_INTEGER(T) && sizeof(T) >= sizeof(Plain))
/* A negative number would become a large one in a wider unsigned type. */
#define FLOATPROOF_Integer(T, Plain, bits) ((bits == 1 && FLOATPROOF_SAME(T, _Bool)) || \
    (FLOATPROOF_Code(T, Plain, bits) && \
     (sizeof(T) == sizeof(Plain) || FLOATPROOF_IS_SIGNED(T) || !FLOATPROOF_IS_SIGNED(Plain))))
#define FLOATPROOF_Inputs(T, Plain, bits) (FLOATPROOF_SAME(T, Plain) || FLOATPROOF_SAME(T, void))
#define FLOATPROOF_Outputs(T, Plain, bits) (FLOATPROOF_SAME(T *, Plain *) || FLOATPROOF_SAME(T, void))

/* The bytes in which T can hold a slot's bits. */
#define FLOATPROOF_ROOM(T) (FLOATPROOF_IS_POINTER(T) || FLOATPROOF_SAME(T, _Bool) ? 0 : sizeof(T))
#define FLOATPROOF_ROOM_Float FLOATPROOF_ROOM
#define FLOATPROOF_ROOM_Code FLOATPROOF_ROOM
#define FLOATPROOF_ROOM_Integer(T) (FLOATPROOF_IS_NUMBER(T) ? 0 : FLOATPROOF_ROOM(T))
#define FLOATPROOF_ROOM_Inputs(T) sizeof(T)
#define FLOATPROOF_ROOM_Outputs(T) (FLOATPROOF_SAME(T *, const T *) ? 0 : sizeof(T))

#define FLOATPROOF_RECAST(as_it_is, To, value) __extension__({ \
    __typeof__(value) floatproof_value = value; \
    __builtin_choose_expr(as_it_is, floatproof_value, *(To *)(void *)&floatproof_value); })
#define FLOATPROOF_REQUIRE(function, Type) \
    _Static_assert(FLOATPROOF_SAME(__typeof__(&function), Type), "it has other types")
