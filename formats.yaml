# Every format that Floatproof knows. Limits are derived, never declared.
# Each spelling under `names` is also an alias, unless it is listed under `ambiguous`.
# The keys are described in site/docs/manual/catalog.md.
schema_version: 1

formats:
  float32:
    title: IEEE 754 single precision
    known_as: FP32
    common: true
    exponent_bits: 8
    mantissa_bits: 23
    specials: ieee
    c_type: float
    aliases: [single]
    names: {numpy: float32, torch: float32, onnx: FLOAT, apfloat: IEEEsingle, mlir: f32, cuda: float,
            ptx: f32, safetensors: F32, triton: fp32, gfloat: binary32}
    source: IEEE 754, as in LLVM's APFloat and gfloat

  float16:
    title: IEEE 754 half precision (FP16)
    known_as: FP16
    common: true
    exponent_bits: 5
    mantissa_bits: 10
    specials: ieee
    aliases: [half]
    names: {numpy: float16, torch: float16, onnx: FLOAT16, apfloat: IEEEhalf, mlir: f16, cuda: __half,
            ptx: f16, safetensors: F16, triton: fp16, gfloat: binary16}
    source: IEEE 754, as in LLVM's APFloat and gfloat

  bfloat16:
    title: Brain float (BF16)
    known_as: BF16
    common: true
    exponent_bits: 8
    mantissa_bits: 7
    specials: ieee
    names: {ml_dtypes: bfloat16, torch: bfloat16, onnx: BFLOAT16, apfloat: BFloat, mlir: bf16,
            cuda: __nv_bfloat16, ptx: bf16, safetensors: BF16, triton: bf16, gfloat: bfloat16}
    source: LLVM's APFloat; ml_dtypes

  float8_e4m3fn:
    title: OCP FP8 E4M3
    known_as: FP8 E4M3
    common: true
    exponent_bits: 4
    mantissa_bits: 3
    specials: nan_only
    aliases: [e4m3fn, MX_E4M3]
    names: {ml_dtypes: float8_e4m3fn, torch: float8_e4m3fn, onnx: FLOAT8E4M3FN, apfloat: Float8E4M3FN,
            mlir: f8E4M3FN, cuda: __nv_fp8_e4m3, ptx: e4m3, safetensors: F8_E4M3, triton: float8e4nv,
            microfloats: Float8_E4M3FN, gfloat: ocp_e4m3}
    note: >-
      OCP, CUDA, PTX, safetensors and gfloat call this format plain E4M3. In ml_dtypes, LLVM and
      Microfloats.jl that name means float8_e4m3, which has infinities and a smaller range. The glossary of
      the OCP specification, revision 1.0, swaps the biases of E4M3 and E5M2; its Table 1 is right.
    source: OCP 8-bit Floating Point Specification, revision 1.0

  float8_e5m2:
    title: OCP FP8 E5M2
    known_as: FP8 E5M2
    common: true
    exponent_bits: 5
    mantissa_bits: 2
    specials: ieee
    aliases: [MX_E5M2]
    names: {ml_dtypes: float8_e5m2, torch: float8_e5m2, onnx: FLOAT8E5M2, apfloat: Float8E5M2, mlir: f8E5M2,
            cuda: __nv_fp8_e5m2, ptx: e5m2, safetensors: F8_E5M2, triton: float8e5,
            microfloats: Float8_E5M2, gfloat: ocp_e5m2}
    source: OCP 8-bit Floating Point Specification, revision 1.0

  float6_e2m3fn:
    title: OCP FP6 E2M3
    known_as: FP6 E2M3
    common: true
    exponent_bits: 2
    mantissa_bits: 3
    specials: finite
    aliases: [e2m3fn, MX_E2M3]
    names: {ml_dtypes: float6_e2m3fn, onnx: FLOAT6E2M3, apfloat: Float6E2M3FN, mlir: f6E2M3FN,
            cuda: __nv_fp6_e2m3, ptx: e2m3, safetensors: F6_E2M3, microfloats: Float6_E2M3FN,
            gfloat: ocp_e2m3}
    note: At 6 and 4 bits, FN means that there is no NaN either.
    source: OCP Microscaling, as in LLVM's APFloat, the PTX ISA and ml_dtypes

  float6_e3m2fn:
    title: OCP FP6 E3M2
    known_as: FP6 E3M2
    common: true
    exponent_bits: 3
    mantissa_bits: 2
    specials: finite
    aliases: [e3m2fn, MX_E3M2]
    names: {ml_dtypes: float6_e3m2fn, onnx: FLOAT6E3M2, apfloat: Float6E3M2FN, mlir: f6E3M2FN,
            cuda: __nv_fp6_e3m2, ptx: e3m2, safetensors: F6_E3M2, microfloats: Float6_E3M2FN,
            gfloat: ocp_e3m2}
    note: At 6 and 4 bits, FN means that there is no NaN either.
    source: OCP Microscaling, as in LLVM's APFloat, the PTX ISA and ml_dtypes

  float4_e2m1fn:
    title: OCP FP4 E2M1
    known_as: FP4
    common: true
    exponent_bits: 2
    mantissa_bits: 1
    specials: finite
    aliases: [fp4, e2m1fn, MX_E2M1]
    names: {ml_dtypes: float4_e2m1fn, torch: float4_e2m1fn_x2, onnx: FLOAT4E2M1, apfloat: Float4E2M1FN,
            mlir: f4E2M1FN, cuda: __nv_fp4_e2m1, ptx: e2m1, safetensors: F4, microfloats: Float4_E2M1FN,
            gfloat: ocp_e2m1}
    note: >-
      At 6 and 4 bits, FN means that there is no NaN either. torch's type holds a pair of these in each
      byte. P3109's binary4p2sf is another format.
    source: OCP Microscaling, as in ONNX, the PTX ISA and ml_dtypes

  float8_e8m0fnu:
    title: OCP E8M0 scale
    known_as: E8M0
    common: true
    sign_bits: 0
    exponent_bits: 8
    mantissa_bits: 0
    specials: nan_only
    has_zero: false
    aliases: [e8m0, e8m0fnu, MX_E8M0]
    names: {ml_dtypes: float8_e8m0fnu, torch: float8_e8m0fnu, onnx: FLOAT8E8M0, apfloat: Float8E8M0FNU,
            mlir: f8E8M0FNU, cuda: __nv_fp8_e8m0, ptx: ue8m0, safetensors: F8_E8M0,
            microfloats: Float8_E8M0FNU, gfloat: ocp_e8m0}
    note: >-
      There is no zero: code 00 is the smallest power of two. Some published tables give 2^-126 as the
      smallest value, but that is code 01. P3109's binary8p1uf is another format.
    source: OCP Microscaling, as in LLVM's APFloat, the PTX ISA and ml_dtypes

  float64:
    title: IEEE 754 double precision
    known_as: FP64
    exponent_bits: 11
    mantissa_bits: 52
    specials: ieee
    c_type: double
    names: {numpy: float64, torch: float64, onnx: DOUBLE, apfloat: IEEEdouble, mlir: f64, cuda: double,
            ptx: f64, safetensors: F64, triton: fp64, gfloat: binary64}
    source: IEEE 754, as in LLVM's APFloat and gfloat

  tf32:
    title: NVIDIA TensorFloat-32
    known_as: TF32
    exponent_bits: 8
    mantissa_bits: 10
    specials: ieee
    c_type: float
    aliases: [tfloat32, tensorfloat32]
    names: {apfloat: FloatTF32, mlir: tf32, ptx: tf32}
    note: >-
      Codes here hold only the sign, exponent and mantissa, as in LLVM. PTX keeps the value in a 32-bit
      register and leaves the layout open. In C it is the top bits of a float.
    source: LLVM's APFloat; the PTX ISA

  float16_alt:
    title: Arm alternative half precision
    exponent_bits: 5
    mantissa_bits: 10
    specials: finite
    aliases: [arm_alternative_half, arm_half, ahp]
    note: Arm hardware turns a NaN into a zero of the same sign, and raises Invalid.
    source: Arm procedure call standard; QEMU's softfloat

  float8_e4m3:
    title: IEEE-like FP8 E4M3
    exponent_bits: 4
    mantissa_bits: 3
    specials: ieee
    names: {ml_dtypes: float8_e4m3, apfloat: Float8E4M3, mlir: f8E4M3, microfloats: Float8_E4M3}
    note: This is not the E4M3 of OCP, CUDA and safetensors, which is float8_e4m3fn.
    source: LLVM's APFloat; ml_dtypes

  float8_e3m4:
    title: IEEE-like FP8 E3M4
    exponent_bits: 3
    mantissa_bits: 4
    specials: ieee
    aliases: [e3m4]
    names: {ml_dtypes: float8_e3m4, apfloat: Float8E3M4, mlir: f8E3M4, microfloats: Float8_E3M4}
    source: LLVM's APFloat; ml_dtypes

  float8_e4m3fnuz:
    title: FP8 E4M3 FNUZ
    exponent_bits: 4
    mantissa_bits: 3
    specials: fnuz
    aliases: [e4m3fnuz]
    names: {ml_dtypes: float8_e4m3fnuz, torch: float8_e4m3fnuz, onnx: FLOAT8E4M3FNUZ,
            apfloat: Float8E4M3FNUZ, mlir: f8E4M3FNUZ, safetensors: F8_E4M3FNUZ, triton: float8e4b8}
    note: FNUZ also raises the bias by one. The codes are those of P3109's binary8p4sf.
    source: LLVM's APFloat; ml_dtypes

  float8_e5m2fnuz:
    title: FP8 E5M2 FNUZ
    exponent_bits: 5
    mantissa_bits: 2
    specials: fnuz
    aliases: [e5m2fnuz]
    names: {ml_dtypes: float8_e5m2fnuz, torch: float8_e5m2fnuz, onnx: FLOAT8E5M2FNUZ,
            apfloat: Float8E5M2FNUZ, mlir: f8E5M2FNUZ, safetensors: F8_E5M2FNUZ, triton: float8e5b16}
    note: >-
      FNUZ also raises the bias by one. The codes are those of P3109's binary8p3sf. torch 2.13 reports an
      eps that is half the spacing above 1.
    source: LLVM's APFloat; ml_dtypes

  float8_e4m3b11fnuz:
    title: FP8 E4M3 FNUZ with bias 11
    exponent_bits: 4
    mantissa_bits: 3
    bias: 11
    specials: fnuz
    aliases: [e4m3b11fnuz]
    names: {ml_dtypes: float8_e4m3b11fnuz, apfloat: Float8E4M3B11FNUZ, mlir: f8E4M3B11FNUZ}
    source: LLVM's APFloat; ml_dtypes

  float8_e5m3fnu:
    title: Unsigned FP8 E5M3 (UE5M3)
    sign_bits: 0
    exponent_bits: 5
    mantissa_bits: 3
    specials: nan_only
    aliases: [e5m3fnu, ue5m3]
    names: {ml_dtypes: float8_e5m3fnu, apfloat: Float8E5M3FNU, mlir: f8E5M3FNU}
    source: LLVM's APFloat; ml_dtypes

  ue4m3:
    title: Unsigned E4M3, NVFP4's block scale
    sign_bits: 0
    exponent_bits: 4
    mantissa_bits: 3
    specials: nan_only
    names: {cuda: CUDA_R_8F_UE4M3, ptx: ue4m3}
    note: >-
      It is stored in a byte whose top bit is 0. CUDA_R_8F_UE4M3 has the same enum value as CUDA_R_8F_E4M3.
    source: The PTX ISA; the bias is from GGUF and CUDA

  mxint8_element:
    title: MXINT8's element
    exponent_bits: 0
    mantissa_bits: 7
    bias: 0
    specials: finite
    twos_complement: true
    aliases: [MX_INT8]
    names: {ptx: s2f6, gfloat: ocp_int8}
    note: A two's complement integer with a fixed scale. An implementation may leave code 80 unused.
    source: OCP Microscaling, as in gfloat

  float6_e2m3:
    title: IEEE-like FP6 E2M3
    exponent_bits: 2
    mantissa_bits: 3
    specials: ieee
    note: Microfloats.jl 0.1 used this name. The FP6 E2M3 of OCP and of hardware is float6_e2m3fn.
    source: Microfloats.jl 0.1.1

  float6_e3m2:
    title: IEEE-like FP6 E3M2
    exponent_bits: 3
    mantissa_bits: 2
    specials: ieee
    note: Microfloats.jl 0.1 used this name. The FP6 E3M2 of OCP and of hardware is float6_e3m2fn.
    source: Microfloats.jl 0.1.1

  float4_e2m1:
    title: IEEE-like FP4 E2M1
    exponent_bits: 2
    mantissa_bits: 1
    specials: ieee
    note: Microfloats.jl 0.1 used this name. The FP4 of OCP and of hardware is float4_e2m1fn.
    source: Microfloats.jl 0.1.1

blocks:
  mxfp8_e4m3:
    title: OCP MXFP8 with E4M3 elements
    element: float8_e4m3fn
    names: {gfloat: mxfp8_e4m3}
    source: &mx OCP Microscaling 1.0, as in gfloat, torchao and microxcaling
  mxfp8_e5m2:
    title: OCP MXFP8 with E5M2 elements
    element: float8_e5m2
    names: {gfloat: mxfp8_e5m2}
    source: *mx
  mxfp6_e2m3:
    title: OCP MXFP6 with E2M3 elements
    element: float6_e2m3fn
    names: {gfloat: mxfp6_e2m3}
    source: *mx
  mxfp6_e3m2:
    title: OCP MXFP6 with E3M2 elements
    element: float6_e3m2fn
    names: {gfloat: mxfp6_e3m2}
    source: *mx
  mxfp4:
    title: OCP MXFP4
    element: float4_e2m1fn
    names: {gfloat: mxfp4_e2m1, gguf: MXFP4}
    source: *mx
  mxint8:
    title: OCP MXINT8
    element: mxint8_element
    names: {gfloat: mxint8}
    source: *mx
  nvfp4:
    title: NVIDIA NVFP4
    element: float4_e2m1fn
    scale: ue4m3
    size: 16
    tensor_scale: {format: float32, size: tensor}
    names: {torchao: NVFP4Tensor, gguf: NVFP4}
    note: An optional float32 scale covers the whole tensor. Libraries differ in how they compute both scales.
    source: torchao, TransformerEngine and TensorRT Model Optimizer
  # Names like these resolve for any element and size, and with a scale's format at the end.
  float8_e4m3fn_tensor:
    title: FP8 with a scale for the tensor
    element: float8_e4m3fn
    scale: float32
    size: tensor
    source: &fp8 compressed-tensors, TensorRT Model Optimizer, Quark and torchao
  float8_e4m3fn_row:
    title: FP8 with a scale for each row
    element: float8_e4m3fn
    scale: float32
    size: row
    source: *fp8
  float8_e4m3fn_1x128:
    title: FP8 with a scale for each 128 values of a row
    element: float8_e4m3fn
    scale: float32
    size: [1, 128]
    source: DeepGEMM, for activations
  float8_e4m3fn_128x128:
    title: FP8 with a scale for each tile of 128 by 128
    element: float8_e4m3fn
    scale: float32
    size: [128, 128]
    source: DeepSeek-V3, for weights

# x is an input's magnitude, a its block's largest and A its tensor's. s is the block's scale as it is stored, g the
# tensor's, and M the largest element. The keys and the other names are described in site/docs/manual/recipes.md.
recipes:
  float:
    exact:
      note: Rounds only where it stores a scale or an element.
      golden: true
      precision: exact
      scale: stored(a / M) or 1
    compressed_tensors: &compressed_tensors
      writer: compressed-tensors
      version: 0.20.1
      source: quantization/utils/helpers.py and lifecycle/forward_helpers.py
      scale: source(a / M) or eps
      element: source(x / s)
      zeros: quotient_lost
    compressed_tensors_model_free:
      <<: *compressed_tensors
      note: Through llm-compressor's model_free_ptq, which keeps -0.
      zeros: kept
    compressed_tensors_0_12:
      <<: *compressed_tensors
      version: 0.12.2
      note: The scale is from the source alone. The element is taken to be as in 0.20.1.
      scale: max(source(a / M), 2^-23)
    quark:
      writer: &quark AMD Quark
      version: "0.13"
      source: &quark_source observer/observer.py and quantization/utils.py
      scale: source(a / M) or 2^-23
      element: source(x / s)
    modelopt: &modelopt
      writer: &modelopt_writer TensorRT Model Optimizer
      version: 0.49.0
      source: &modelopt_source export/quant_utils.py and qtensor/*_tensor.py
      scale: max(a, 2^-126) / M if a else 1
    modelopt_0_44:
      <<: *modelopt
      version: 0.44.0
      note: With one scale for the tensor.
      element: source(x / s)
    transformers: &transformers
      writer: transformers
      version: 5.21.0
      source: integrations/finegrained_fp8.py
      steps: {r: 1 / a * M if a else 1}
      scale: 1 / r
      element: x * r
    transformers_ue8m0: &transformers_ue8m0
      <<: *transformers
      note: With scale_fmt ue8m0.
      scale: ceil2(1 / r)
      element: x / s
    deepgemm: &deepgemm
      writer: DeepGEMM
      version: commit 0e4266ed
      source: utils/math.py
      note: From the source alone.
      scale: max(a, 1e-4) / M
      element: x * (1 / s)
      per_width: {4: {ties: toward_zero, zeros: lost}}
    deepgemm_ue8m0: &deepgemm_ue8m0
      <<: *deepgemm
      scale: ceil2(max(a, 1e-4) / M)
    torchao:
      writer: torchao
      version: 0.18.0
      source: quantization/quant_primitives.py
      scale: source(a / M)
      keeps_nan: true
      fault: {cause: nan_from_finite, when: s == 0, note: a block of zeros is divided by a scale of zero}
    comfyui:
      writer: &comfyui ComfyUI
      version: &comfyui_version comfy-kitchen 0.2.44
      source: &comfyui_source backends/eager/quantization.py
      note: What a tensor of zeros gives is untested.
      scale: source(a / M)
      element: source(x * source(1 / s))
    vllm: &vllm
      writer: vLLM
      version: 0.36.0
      source: tests/kernels/quant_utils.py
      note: Its rule for each token, from the source alone. It fills E4M3FNUZ only up to 224.
      largest: {float8_e4m3fnuz: 224}
      scale: max(a / M, 1 / (M * 512))
    vllm_per_tensor:
      <<: *vllm
      note: Its rule for a whole tensor, from the source alone. It has no floor, so zeros are divided by zero.
      scale: a / M
      element: x * (1 / s)
    vllm_group: &vllm_group
      <<: *vllm
      note: Its rule for groups, as its tests compute it. From the source alone.
      scale: max(a, 1e-10) / M
    vllm_group_cuda:
      <<: *vllm_group
      source: per_token_group_quant.cu
      note: Its rule for groups, as its CUDA kernel computes it. From the source alone.
      element: x * (1 / s)

  two_level:
    exact:
      note: Rounds only where it stores a scale or an element.
      golden: true
      precision: exact
      scale: a / (M * g)
      element: x / (s * g) if s else 0
    torchao:
      writer: torchao
      version: 0.18.0
      source: prototype/mx_formats/nvfp4_tensor.py
      golden: true
      scale: max(a / M / g, S_normal)
      element: x * (1 / g / s)
    transformer_engine:
      writer: TransformerEngine
      version: commit 0718c01
      source: its reference quantizer for NVFP4
      note: From the source alone.
      golden: true
      tensor_scale: min(M * S / A, float32_max) if A else 1
      tensor_scale_divides: true
      scale: a * (g * (1 / M))
      element: x * min(1 / (s * (1 / g)), float32_max)
    modelopt:
      writer: *modelopt_writer
      version: 0.45 to 0.49.0
      source: *modelopt_source
      golden: true
      scale: max(a / (M * g) or 1, S_least)
      zeros: input_lost
    modelopt_0_44:
      writer: *modelopt_writer
      version: up to 0.44, as at commit 0ad6e5f
      source: *modelopt_source
      note: From the source alone. It has no floor, so a small block gets the scale 0 and is lost.
      golden: true
      scale: a / (M * g) or 1
      zeros: input_lost
    compressed_tensors:
      <<: *compressed_tensors
      steps: {t: source(M * S * source(1 / A))}
      tensor_scale: t if t <= float32_max else 1
      tensor_scale_divides: true
      scale: stored(source(a / M) * g) or 0.125
      element: x / (s / g)
    quark:
      writer: *quark
      version: "0.13"
      source: *quark_source
      scale: stored(a / (M * g)) or 1
      zeros: lost
    comfyui:
      writer: *comfyui
      version: *comfyui_version
      source: *comfyui_source
      tensor_scale: source(A / (M * S))
      scale: a / M / g
      cleared_when: s == 0
    mlx:
      writer: MLX
      version: 0.32.5
      source: fitted to its output
      note: It has no tensor scale.
      tensor_scale: 1
      scale: a / M / g
      cleared_when: s == 0
      zeros: input_lost
    llama_quantize:
      writer: llama.cpp and ggml
      version: b9222
      source: ggml's src/ggml-quants.c and src/ggml-impl.h
      note: It has no tensor scale.
      steps: {t: a / M / g}
      tensor_scale: 1
      scale: S if t >= 248 else min(t, 7 * S_least) if t < S_normal else t
      scale_ties: away
      cleared_when: s == 0
      ties: toward_zero
      zeros: lost
      fault: {cause: scale_wastes_range, when: t >= 248 and stored(t) < S, note: a scale from 248 up becomes 448}

  power_of_two:
    floor:
      writer: OCP Microscaling
      version: "1.0"
      source: *mx
      note: OCP MX 1.0. The largest value may be clamped.
      golden: true
      precision: exact
      scale: floor2(a) / P
    ceil:
      writer: torchao
      version: 0.18.0
      source: &torchao_mx prototype/mx_formats/mx_tensor.py
      note: Rounds log₂ amax up.
      golden: true
      precision: exact
      scale: ceil2(a) / P
    rceil:
      writer: torchao and TransformerEngine
      version: torchao 0.18.0
      source: *torchao_mx
      note: The smallest scale under which nothing is clamped.
      golden: true
      precision: exact
      scale: ceil2(a / M)
      also: {scale: ceil2(float32(a / M)), note: from a float32 quotient}
    even:
      writer: torchao
      version: 0.18.0
      source: *torchao_mx
      note: Rounds amax to the element's precision first.
      golden: true
      precision: exact
      scale: floor2(round(a, p)) / P
    even_v1_1:
      writer: OCP Microscaling
      version: "1.1"
      source: a second-hand account of the specification
      note: As even, and also steps up when amax would round past the largest element.
      golden: true
      precision: exact
      steps: {t: floor2(a) / P}
      scale: 2 * t if overflows(a / t) else t
    torchao:
      writer: torchao
      version: 0.18.0
      source: *torchao_mx
      note: What it writes into a checkpoint. Its logarithm is taken as exact here.
      scale: ceil2(a / M)
      element: x / s if s > S_least else x
      fault: {cause: smallest_scale, when: a and s == S_least, note: the smallest blocks are not scaled at all}
    compressed_tensors: &compressed_tensors_mx
      <<: *compressed_tensors
      source: quantization/utils/mxfp_utils.py
      element_bits: [4, 8]
      scale: floor2(round(a, 1)) / P
    compressed_tensors_mxfp6:
      <<: *compressed_tensors_mx
      element_bits: 6
      scale: floor2(round(a, 3)) / P
      zeros: kept
    quark:
      writer: *quark
      version: "0.13"
      source: observer/observer.py; the smallest scale is fitted to its output
      steps: {t: "floor2(round(a, p)) / P"}
      scale: max(t, 2 * S_least)
      element: x / max(t, S_least)
      zeros: lost
      fault:
        cause: smallest_scale
        when: a and t <= S_least
        note: the smallest blocks are divided by half the scale that is stored
    modelopt_mxfp8: &modelopt_mx
      <<: *modelopt
      element_bits: 8
      scale: ceil2(a / M)
    modelopt_mxfp4:
      <<: *modelopt_mx
      element_bits: 4
      ties: toward_zero
      zeros: negative
    comfyui:
      writer: *comfyui
      version: *comfyui_version
      source: *comfyui_source
      scale: ceil2(a / M)
      element: x / (s if s > S_least else 0)
      cleared_when: a == 0
      keeps_nan: true
      fault: {cause: smallest_scale, when: a and s == S_least, note: the smallest scale is taken for zero}
    mlx_mxfp8: &mlx_mx
      writer: MLX
      version: 0.32.5
      source: fitted to its output
      element_bits: 8
      steps: {t: ceil2(source(a / M))}
      scale: t
      scale_wraps: true
      element: x / t if t else 0
      fault: &wraps
        cause: scale_wraps
        when: t and t < S_least
        note: a scale below the range wraps round to the top
    mlx_mxfp4:
      <<: *mlx_mx
      element_bits: 4
      zeros: input_lost
    mlx_0_31_mxfp8: &mlx_0_31
      writer: MLX
      version: 0.31.2
      source: mlx/ops.cpp at commit 846d17622
      element_bits: 8
      scale: nearest2(source(a / M)) or 1
      fault: {cause: scale_clips, when: a / s >= 2 * P, note: the nearest power of two may be too small a scale}
    mlx_0_31_mxfp4:
      <<: *mlx_0_31
      element_bits: 4
      ties: toward_zero
      zeros: lost
    gguf:
      writer: ggml and gguf
      version: gguf 0.19.0, llama.cpp b9222
      source: ggml's src/ggml-quants.c
      note: Its logarithm is taken as exact here.
      element_bits: 4
      steps: {t: floor2(a) / P}
      scale: t
      scale_wraps: true
      ties: toward_zero
      zeros: lost
      fault: *wraps
    transformers_ue8m0: *transformers_ue8m0
    deepgemm_ue8m0: *deepgemm_ue8m0

# How matrix units add. A path inherits its unit's keys, which are described in site/docs/manual/units.md.
# One with `captures` gives every result that was recorded on those devices. The others only follow their source.
units:
  exact:
    title: The exact sum, rounded once
  fma:
    title: A chain of float32 FMAs
    result: float32
    group: 1
  pairwise:
    title: A pairwise tree in float32
    result: float32
    tree: true

  volta:
    <<: &nvidia
      source: &both Khattak and Mikaitis, Accurate Models of NVIDIA Tensor Cores; MMA-Sim 2.1.1
      result: float32
      rounding: toward_zero
      zero: positive
      nan_all_ones: true
    title: NVIDIA Volta
    instruction: mma.sync
    inputs: float16
    group: 4
    fraction_bits: 23
    captures: V100
    paths:
      - {exponent_floor: -131}
      - {result: float16, rounding: nearest_even, exponent_floor: -19}
  turing:
    <<: &ampere {<<: *nvidia, instruction: mma.sync, group: 8, fraction_bits: 24, exponent_floor: -132}
    title: NVIDIA Turing
    source: &mmasim MMA-Sim 2.1.1
    paths:
      - &float16 {inputs: float16}
      - &ampere_float16 {inputs: float16, result: float16, rounding: nearest_even, exponent_floor: -20}
  ampere:
    <<: *ampere
    title: NVIDIA Ampere
    captures: A100, A2
    paths:
      - &halves {inputs: [float16, bfloat16], mixed: false}
      - *ampere_float16
      - {inputs: tf32, group: 4}
  ada:
    <<: *ampere
    title: NVIDIA Ada Lovelace
    captures: Ada, L40S
    paths:
      - *halves
      - *ampere_float16
      - {inputs: tf32, group: 4}
      - {inputs: &ocp_fp8 [float8_e4m3fn, float8_e5m2], group: 16, fraction_bits: 13, mantissa_bits: 13}
      - {<<: *ampere_float16, inputs: *ocp_fp8, group: 16, fraction_bits: 13, captures: Ada}
  hopper:
    <<: &hopper {<<: *nvidia, group: 16, fraction_bits: 25, exponent_floor: -133}
    title: NVIDIA Hopper
    instruction: mma.sync, wgmma
    paths:
      - {<<: *halves, captures: &h100 "H100, H200"}
      - {<<: &hopper_float16 {<<: *ampere_float16, exponent_floor: -21}, captures: *h100}
      - {inputs: tf32, group: 8, captures: *h100, note: &four_terms The captures have 4 products.}
      - {inputs: *ocp_fp8, group: 32, fraction_bits: 13, mantissa_bits: 13, instruction: wgmma,
         captures: *h100, note: The captures have c = 0.}
      - {<<: *hopper_float16, inputs: *ocp_fp8, group: 32, fraction_bits: 13, instruction: wgmma, source: *mmasim}
  hopper_mma_sync:
    <<: &mma_sync
      <<: *hopper
      source: Khattak and Mikaitis's captures
      instruction: mma.sync
      inputs: *ocp_fp8
      widens_to: float16
      order: [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29,
              2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31]
      promotion: 32
    title: NVIDIA Hopper, FP8 through its float16 unit
    paths:
      - {source: the same instruction on a B200}
      - {<<: *hopper_float16, inputs: *ocp_fp8, captures: *h100}
  blackwell:
    <<: *hopper
    title: NVIDIA Blackwell
    source: *mmasim
    instruction: tcgen05.mma
    paths:
      - {<<: [*halves, &b200 {source: *both, instruction: "mma.sync, tcgen05.mma", captures: B200}]}
      - {<<: [*hopper_float16, *b200]}
      - {<<: *b200, inputs: tf32, group: 8, note: *four_terms}
      - {inputs: &f8f6f4 [float8_e4m3fn, float8_e5m2, float6_e2m3fn, float6_e3m2fn, float4_e2m1fn], group: 32}
      - {<<: *hopper_float16, inputs: *f8f6f4, group: 32}
      - {inputs: [mxfp4, nvfp4], mixed: false, group: 64, fraction_bits: 35, exponents: scales,
         exponent_floor: -139, stages: {terms: 16, fraction_bits: 35}}
      - {inputs: [mxfp8_e4m3, mxfp8_e5m2, mxfp6_e2m3, mxfp6_e3m2, mxfp4], group: 32}
  blackwell_mma_sync:
    <<: *mma_sync
    title: NVIDIA Blackwell, FP8 through its float16 unit
    captures: B200
    paths:
      - {result: float32}
      - {<<: *hopper_float16, inputs: *ocp_fp8}
  blackwell_mxf8f6f4:
    <<: *hopper
    title: NVIDIA Blackwell, MXFP4 through kind::mxf8f6f4
    source: *mmasim
    instruction: tcgen05.mma
    inputs: mxfp4
    group: 32

  cdna1:
    <<: &amd {source: *mmasim, instruction: v_mfma, result: float32}
    title: AMD CDNA 1
    paths:
      - {<<: *float16, group: 4, zero: positive_if_exact}
      - {inputs: bfloat16, group: 2, zero: positive_if_exact}
      - &chain {inputs: float32, group: 1}
  cdna2:
    <<: *amd
    title: AMD CDNA 2
    paths:
      - {<<: [*halves, &pairs {tree: true, flushes: true, zero: positive_operands}], group: 4}
      - *chain
  cdna2_legacy:
    <<: [*amd, *pairs]
    title: AMD CDNA 2, bfloat16 through CDNA 1's instructions
    inputs: bfloat16
    group: 2
  cdna3:
    <<: *amd
    title: AMD CDNA 3
    paths:
      - &cdna3
        <<: *halves
        group: 8
        stages: {terms: 8, fraction_bits: 24}
        fraction_bits: 24
        stage_bits: 32
        sum_bits: 31
        cut: toward_negative
        exponent_floor: -126
        products_overflow: true
        zero: positive_if_exact
        nan_all_ones: true
      - {<<: *cdna3, inputs: tf32, group: 4, stages: {terms: 4, fraction_bits: 24}}
      - <<: *cdna3
        inputs: [float8_e4m3fnuz, float8_e5m2fnuz]
        mixed: true
        group: 16
        order: [0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15]
        stages: [{terms: 8, fraction_bits: 24}, {terms: 2, fraction_bits: 24, cut: toward_negative}]
        reach: 25
      - *chain

  avx512_bf16:
    title: x86's AVX512-BF16
    source: Intel's description of the instruction
    instruction: vdpbf16ps
    captures: AMD EPYC (Zen 4)
    inputs: bfloat16
    result: float32
    group: 1
    order: [1, 0]
    flushes: true

ambiguous:
  e4m3: [float8_e4m3fn, float8_e4m3, float8_e4m3fnuz]
  fp8_e4m3: [float8_e4m3fn, float8_e4m3, float8_e4m3fnuz]
  fp8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  float8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  fp6: [float6_e2m3fn, float6_e3m2fn]
  mxfp8: [mxfp8_e4m3, mxfp8_e5m2]
  mxfp6: [mxfp6_e2m3, mxfp6_e3m2]
