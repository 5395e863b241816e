schema_version: 1
name: pinned
version: "1.0"
conversions:
  - {from: float32, to: float16, target: "library.py:to_half", overflow: nonsaturating}
  - {from: float32, to: bfloat16, target: "library.py:chopped", rounding: nearest_even}
  - {from: float16, to: e5m2, target: "library.py:wrong_at_three"}
  - {from: fp7, to: float32, target: "library.py:from_fp7"}
