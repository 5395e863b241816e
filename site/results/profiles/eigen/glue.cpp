#include <eigen3/Eigen/Core>

using Eigen::bfloat16;
using Eigen::half;

template <class T> T from_float(float x) { return T(x); }
template <class T> T from_double(double x) { return T(x); }
template <class T> T from_int(int x) { return T(x); }
template <class T> float to_float(T x) { return float(x); }
template <class T> T add(T a, T b) { return a + b; }
template <class T> T mul(T a, T b) { return a * b; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T root(T a) { return Eigen::numext::sqrt(a); }
template <class T> T fused(T a, T b, T c) { return Eigen::numext::fma(a, b, c); }

// Arrays take its vectorised code.
template <class T> void from_floats(const float *in, T *out, size_t n) {
    Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(out, n) = Eigen::Map<const Eigen::ArrayXf>(in, n).cast<T>();
}
