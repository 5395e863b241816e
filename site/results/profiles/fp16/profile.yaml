compiler_flags: -I.
conversions:
  - {from: float32, to: float16, target: "glue.c:fp16_ieee_from_fp32_value"}
  - {from: float16, to: float32, target: "glue.c:fp16_ieee_to_fp32_value"}
  - {from: float32, to: float16_alt, target: "glue.c:fp16_alt_from_fp32_value"}
  - {from: float16_alt, to: float32, target: "glue.c:fp16_alt_to_fp32_value"}
