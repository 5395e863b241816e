// Hands C++ functions their own types. Those that are not taken "as they are" are taken by their bits.
// It keeps to C++11, since the user chooses the standard.
#pragma GCC system_header
#include <stddef.h>
#include <type_traits>
#include <utility>

struct floatproof_type { const char *name; size_t room; };

namespace floatproof {

template <bool condition, class T = void> using If = typename std::enable_if<condition, T>::type;
template <bool condition, class A, class B> using Choice = typename std::conditional<condition, A, B>::type;
template <class T> using Bare = typename std::remove_cv<typename std::remove_reference<T>::type>::type;
template <class A, class B> constexpr bool same() { return std::is_same<A, B>::value; }
template <class T> struct Just { using type = T; };
template <class... T> struct List {};

enum class Kind { Code, Float, Integer, Inputs, Outputs };

// A parameter or a result. `Plain` is its type in the protocol.
template <floatproof_type *table, int index, Kind its_kind, class Type> struct Slot {
    using Plain = Type;
    static constexpr Kind kind = its_kind;
    static constexpr bool is_array = kind == Kind::Inputs || kind == Kind::Outputs;
    static floatproof_type &entry() { return table[index]; }
};

// Which types are taken as they are

// Braces refuse to narrow, which tells a class that stands for an integer from one that stands for a float.
template <class T> auto gives_float(int) -> decltype(double{std::declval<T>()}, std::true_type());
template <class T> std::false_type gives_float(...);
template <class T> void take(T);
template <class T, class Plain>
auto takes_integer(int) -> decltype(take<T>({std::declval<Plain>()}), std::true_type());
template <class T, class Plain> std::false_type takes_integer(...);

template <Kind kind, class Plain, class T, bool is_result> struct AsItIs {
    static constexpr bool is_number = same<T, float>() || same<T, double>() || same<T, long double>();
    static constexpr bool is_wide_enough = sizeof(T) >= sizeof(Plain) && !same<T, bool>();
    static constexpr bool as_integer =
        kind != Kind::Float && (is_wide_enough || (kind == Kind::Integer && is_result));
    static constexpr bool converts =
        is_result ? std::is_convertible<T, Plain>::value : std::is_convertible<Plain, T>::value;
    static constexpr bool acts_as_integer =
        !decltype(gives_float<T>(0))::value && (is_result || decltype(takes_integer<T, Plain>(0))::value);
    static constexpr bool as_class = converts && (kind == Kind::Float
        ? std::is_class<T>::value && (sizeof(T) > sizeof(Plain) || (sizeof(T) == sizeof(Plain) && is_result))
        : sizeof(T) > sizeof(Plain) && acts_as_integer);
    // A narrower float has no other meaning as a result than its value.
    static constexpr bool is_widened =
        kind == Kind::Float && is_result && converts && sizeof(T) < sizeof(Plain);
    static constexpr bool value = is_number ? kind != Kind::Code
        : std::is_integral<T>::value ? as_integer : as_class || is_widened;
};

template <class Slot, class T, bool is_result> constexpr bool as_it_is() {
    return AsItIs<Slot::kind, typename Slot::Plain, Bare<T>, is_result>::value;
}

// The others are listed when the library loads. One of the wrong size is then refused, and never called.

template <class T> const char *name() { return __PRETTY_FUNCTION__; }

template <class Slot, class T> struct Listed {
    static constexpr bool holds_bits =
        !std::is_pointer<T>::value && !std::is_const<T>::value && (Slot::is_array || !same<T, bool>());
    static const bool done;
};
template <class Slot, class T>
const bool Listed<Slot, T>::done = (Slot::entry() = {name<T>(), holds_bits ? sizeof(T) : 0}, true);

template <class Slot, class T> void list() {
    (void)&Listed<Slot, Choice<Slot::kind == Kind::Outputs, T, Bare<T>>>::done;
}

// Arguments, for a parameter of the type P, or for a name whose parameters cannot be asked for

struct AsWritten {};
struct Overloaded {};

template <class Slot, class P, class = void> struct Argument {
    template <class T> static const T &of(const T &value) { return value; }
};

template <class Slot, class P>
struct Argument<Slot, P, If<!Slot::is_array && !same<P, AsWritten>() && !same<P, Overloaded>() &&
                            !as_it_is<Slot, P, false>()>> {
    static P &&of(const typename Slot::Plain &value) {
        list<Slot, Bare<P>>();
        return static_cast<P &&>(*(Bare<P> *)(void *)&value);
    }
};

template <class Slot, class T> struct Argument<Slot, T *, If<Slot::is_array && !std::is_void<T>::value>> {
    static T *of(const typename Slot::Plain *items) {
        list<Slot, T>();
        return (T *)(void *)items;
    }
};

// Among overloads, these two find the one whose type has the right size.
template <class Slot> struct Argument<Slot, Overloaded, If<Slot::kind == Kind::Code>> {
    const typename Slot::Plain &value;
    static Argument of(const typename Slot::Plain &value) { return {value}; }
    template <class T, class = If<(std::is_integral<T>::value ? sizeof(T) >= sizeof(value)
                                                              : sizeof(T) == sizeof(value))>>
    operator T() const { return Argument<Slot, T>::of(value); }
};

template <class Slot> struct Argument<Slot, Overloaded, If<Slot::is_array>> {
    const typename Slot::Plain *items;
    static Argument of(const typename Slot::Plain *items) { return {items}; }
    template <class T, class = If<sizeof(T) == sizeof(*items)>>
    operator T *() const { return Argument<Slot, T *>::of(items); }
};

// Results

template <class Slot, class T> If<as_it_is<Slot, T, true>(), T &&> result(T &&value) {
    return std::forward<T>(value);
}

template <class Slot, class T> If<!as_it_is<Slot, T, true>(), typename Slot::Plain> result(T &&value) {
    list<Slot, Bare<T>>();
    return *(const typename Slot::Plain *)(const void *)&reinterpret_cast<const char &>(value);
}

// The parameters of what a name stands for: a List if it is one function, else AsWritten or Overloaded

template <class Tag, class R, class... P> List<P...> parameters(Tag, R (*)(P...));
template <class Tag, class R, class F, class... P> List<P...> parameters(Tag, R (F::*)(P...));
template <class Tag, class R, class F, class... P> List<P...> parameters(Tag, R (F::*)(P...) const);
template <class Tag, class F> auto parameters(Tag tag, const F &)
    -> decltype(parameters(tag, &F::operator()));

// A set of overloads cannot be a template's argument, so each name gets a class that asks about it.
#define FLOATPROOF_PROBE(Probe, function) struct Probe { \
    template <class FloatproofTag> static auto floatproof_declared(int) \
        -> decltype(floatproof::parameters(FloatproofTag(), function)); \
    template <class> static void floatproof_declared(...); \
    template <class... FloatproofTypes> static auto floatproof_takes(int) \
        -> floatproof::Just<decltype((function)(std::declval<FloatproofTypes>()...))>; \
    template <class...> static void floatproof_takes(...); \
    template <class... FloatproofTypes> static auto floatproof_has(int) -> decltype(static_cast< \
        decltype((function)(std::declval<FloatproofTypes>()...)) (*)(FloatproofTypes...)>(function)); \
    template <class...> static void floatproof_has(...); }

template <class Answer> constexpr bool yes() { return !std::is_void<Answer>::value; }

template <class Plain> struct AnyInteger {
    template <class T, class = If<std::is_integral<T>::value && sizeof(T) >= sizeof(Plain)>>
    operator T() const;
};

// Each question is asked only if the one before failed: a template's body need not compile for an AnyInteger.
template <class Probe, class Integers> struct ByIntegers;
template <class Probe, class... A> struct ByIntegers<Probe, List<A...>>
    : Just<Choice<yes<decltype(Probe::template floatproof_takes<A...>(0))>(), AsWritten, Overloaded>> {};

template <class Probe, class Integers, class... A> struct ByPlainTypes
    : Choice<yes<decltype(Probe::template floatproof_has<A...>(0))>() ||
                 yes<decltype(Probe::template floatproof_has<const A &...>(0))>(),
             Just<AsWritten>, ByIntegers<Probe, Integers>> {};

template <class Probe> using Declared = decltype(Probe::template floatproof_declared<int>(0));
template <class Probe, class Integers, class... A> struct Parameters
    : Choice<yes<Declared<Probe>>(), Just<Declared<Probe>>, ByPlainTypes<Probe, Integers, A...>> {};

struct Macro {};
template <int index, class Found> struct Nth : Just<Found> {};
template <int index> struct Nth<index, List<Macro>> : Just<AsWritten> {};
template <int index> struct Nth<index, List<>> : Just<AsWritten> {};
template <int index, class P, class... Rest>
struct Nth<index, List<P, Rest...>> : Choice<index == 0, Just<P>, Nth<index - 1, List<Rest...>>> {};

}  // namespace floatproof
