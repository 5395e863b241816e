struct Half {
    _Float16 value;
};

float widen(_Float16 h) { return h; }

Half add(const Half &a, const Half &b) { return {(_Float16)(a.value + b.value)}; }
