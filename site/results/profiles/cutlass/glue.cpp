// Its host code. On a GPU, most of these are single instructions.
#include <cutlass/numeric_conversion.h>

using namespace cutlass;

template <class T> T from_float(float x) { return T(x); }
template <class T> T from_double(double x) { return T(x); }
template <class T> float to_float(T x) { return float(x); }
template <class T> T to_nearest(float x) {
    return NumericConverter<T, float, FloatRoundStyle::round_to_nearest>()(x);
}
template <class T> T toward_zero(float x) {
    return NumericConverter<T, float, FloatRoundStyle::round_toward_zero>()(x);
}
