schema_version: 1
formats:
  float7_e3m3fn:
    title: Our accelerator's 7-bit float
    exponent_bits: 3
    mantissa_bits: 3
    specials: nan_only
    aliases: [fp7]
blocks:
  mxfp7:
    element: fp7
    size: 16
