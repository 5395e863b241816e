conversions:
  - {from: float32, to: mxfp4, target: "library.py:no_smallest_scale"}
  - {from: float32, to: mxfp4, target: "library.py:rceil_from_a_quotient", scale_rule: rceil}
