compiler_flags: -D_GNU_SOURCE -Iggml/include -Iggml/src -ffunction-sections -fdata-sections -Wl,--gc-sections
conversions:
  - {from: float32, to: float16, target: "glue.c:ggml_compute_fp32_to_fp16"}
  - {from: float16, to: float32, target: "glue.c:ggml_compute_fp16_to_fp32"}
  - {from: float32, to: bfloat16, target: "glue.c:ggml_compute_fp32_to_bf16"}
  - {from: bfloat16, to: float32, target: "glue.c:ggml_compute_bf16_to_fp32"}
  - {from: float32, to: e4m3fn, target: "glue.c:ggml_fp32_to_f8_e4m3"}
  - {from: e4m3fn, to: float32, target: "glue.c:ggml_f8_e4m3_to_fp32"}
  - {from: float32, to: ue4m3, target: "glue.c:ggml_fp32_to_ue4m3"}
  - {from: ue4m3, to: float32, target: "glue.c:from_ue4m3"}
  - {from: e8m0, to: float32, target: "glue.c:ggml_e8m0_to_fp32"}
  - {from: float32, to: mxfp4, layout: split_halves, target: "glue.c:to_mxfp4"}
  - {from: mxfp4, to: float32, layout: split_halves, target: "glue.c:from_mxfp4"}
  - {from: float32, to: nvfp4, layout: split_halves, target: "glue.c:to_nvfp4"}
  - {from: nvfp4, to: float32, layout: split_halves, target: "glue.c:from_nvfp4"}
