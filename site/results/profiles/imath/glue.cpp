#define IMATH_HALF_NO_LOOKUP_TABLE
#include <Imath/half.h>

half from_float(float x) { return x; }
float to_float(half x) { return x; }
half add(half a, half b) { return a += b; }
half mul(half a, half b) { return a *= b; }
half divide(half a, half b) { return a /= b; }
