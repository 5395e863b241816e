# Every format that Floatproof knows. Limits are derived, never declared.
# Each spelling under `names` is also an alias, unless it is listed under `ambiguous`. More are under `libraries`.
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
      OCP, CUDA, PTX, TransformerEngine, OpenVINO and safetensors call this format just E4M3. In ml_dtypes,
      JAX and LLVM, E4M3 means float8_e4m3, a different format with infinities and a smaller range. If you
      read revision 1.0 of the OCP specification, use the biases in its Table 1. Its glossary swaps the biases
      of E4M3 and E5M2 by mistake.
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
    note: This format has no infinity and no NaN, although FN formats of 8 bits do have a NaN.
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
    note: This format has no infinity and no NaN, although FN formats of 8 bits do have a NaN.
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
      This format has no infinity and no NaN, although FN formats of 8 bits do have a NaN. PyTorch's type
      packs two values into each byte. The IEEE P3109 format binary4p2sf is a different format.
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
      This format has no zero. Code 0x00 is the smallest value, 2^-127. Some published tables say that the
      smallest value is 2^-126, which is code 0x01. The IEEE P3109 format binary8p1uf is a different format.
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
      Floatproof's TF32 codes hold only the sign, exponent and mantissa, as LLVM's do. PTX stores a TF32 value
      in a 32-bit register and does not specify the layout. Floatproof's C interface stores it in the top bits
      of a float.
    source: LLVM's APFloat; the PTX ISA

  float16_alt:
    title: Arm alternative half precision
    exponent_bits: 5
    mantissa_bits: 10
    specials: finite
    aliases: [arm_alternative_half, arm_half, ahp]
    note: Arm hardware converts a NaN to a zero of the same sign, and raises the Invalid exception flag.
    source: Arm procedure call standard; QEMU's softfloat

  float8_e4m3:
    title: IEEE-like FP8 E4M3
    exponent_bits: 4
    mantissa_bits: 3
    specials: ieee
    names: {ml_dtypes: float8_e4m3, apfloat: Float8E4M3, mlir: f8E4M3, microfloats: Float8_E4M3}
    note: >-
      OCP, CUDA and safetensors use the name E4M3 for a different format, float8_e4m3fn. OpenVINO's class
      ov::float8_e4m3 is also float8_e4m3fn.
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
    note: >-
      AMD's MI300 GPUs use this format. Its bias is one higher than the bias of float8_e4m3fn. The IEEE P3109
      format binary8p4sf has the same codes.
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
      AMD's MI300 GPUs use this format. Its bias is one higher than the bias of float8_e5m2. The IEEE P3109
      format binary8p3sf has the same codes. PyTorch 2.13 reports an eps for this format that is half the real
      gap between 1 and the next value.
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
      Each value is stored in a byte whose top bit is 0. In CUDA, CUDA_R_8F_UE4M3 and CUDA_R_8F_E4M3 are the
      same enum value.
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
    note: >-
      Each element is a two's complement integer times a fixed scale. An implementation may leave the most
      negative code, 0x80, unused.
    source: OCP Microscaling, as in gfloat

  float6_e2m3:
    title: IEEE-like FP6 E2M3
    exponent_bits: 2
    mantissa_bits: 3
    specials: ieee
    note: >-
      This format comes from Microfloats.jl 0.1. GPUs and the OCP specification use a different FP6 E2M3
      format, float6_e2m3fn.
    source: Microfloats.jl 0.1.1

  float6_e3m2:
    title: IEEE-like FP6 E3M2
    exponent_bits: 3
    mantissa_bits: 2
    specials: ieee
    note: >-
      This format comes from Microfloats.jl 0.1. GPUs and the OCP specification use a different FP6 E3M2
      format, float6_e3m2fn.
    source: Microfloats.jl 0.1.1

  float4_e2m1:
    title: IEEE-like FP4 E2M1
    exponent_bits: 2
    mantissa_bits: 1
    specials: ieee
    note: >-
      This format comes from Microfloats.jl 0.1. GPUs and the OCP specification use a different FP4 format,
      float4_e2m1fn. OpenVINO's class ov::float4_e2m1 is also float4_e2m1fn.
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
    note: >-
      Libraries share the name NVFP4, but they compute its scales differently. Most of them store a float32
      tensor scale as well as the block scales.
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
      note: Floatproof's reference. It rounds only when it stores a scale or an element.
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
      note: This is llm-compressor's model_free_ptq, which keeps the sign of -0.
      zeros: kept
    compressed_tensors_0_12:
      <<: *compressed_tensors
      version: 0.12.2
      note: The scale formula is from the source code, untested. The element formula is assumed to match 0.20.1.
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
      note: Used when the whole tensor has one scale.
      element: source(x / s)
    transformers: &transformers
      writer: transformers
      version: 5.21.0
      source: integrations/finegrained_fp8.py
      steps: {inverse: 1 / a * M if a else 1}
      scale: 1 / inverse
      element: x * inverse
    transformers_ue8m0: &transformers_ue8m0
      <<: *transformers
      note: Used when scale_fmt is ue8m0.
      scale: ceil2(1 / inverse)
      element: x / s
    deepgemm: &deepgemm
      writer: DeepGEMM
      version: commit 0e4266ed
      source: utils/math.py
      note: Based on the library's source code. Not tested against its output.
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
      note: Not tested on a tensor of zeros.
      scale: source(a / M)
      element: source(x * source(1 / s))
    vllm: &vllm
      writer: vLLM
      version: 0.36.0
      source: tests/kernels/quant_utils.py
      note: >-
        Used when each token has its own scale.
        Based on the library's source code. Not tested against its output.
      largest: {float8_e4m3fnuz: 224}
      scale: max(a / M, 1 / (M * 512))
    vllm_per_tensor:
      <<: *vllm
      note: >-
        Used when the whole tensor has one scale. The scale has no minimum, so a tensor of zeros is divided by zero.
        Based on the library's source code. Not tested against its output.
      scale: a / M
      element: x * (1 / s)
    vllm_group: &vllm_group
      <<: *vllm
      note: >-
        Used when each group of values has its own scale. This is the formula in vLLM's tests.
        Based on the library's source code. Not tested against its output.
      scale: max(a, 1e-10) / M
    vllm_group_cuda:
      <<: *vllm_group
      source: per_token_group_quant.cu
      note: >-
        Used when each group of values has its own scale. This is the formula in vLLM's CUDA kernel.
        Based on the library's source code. Not tested against its output.
      element: x * (1 / s)

  two_level:
    exact:
      note: Floatproof's reference. It rounds only when it stores a scale or an element.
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
      source: TransformerEngine's reference quantizer for NVFP4
      note: Based on the library's source code. Not tested against its output.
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
      note: >-
        The scale has no minimum, so a block of tiny values gets the scale 0 and becomes zeros.
        Based on the library's source code. Not tested against its output.
      golden: true
      scale: a / (M * g) or 1
      zeros: input_lost
    compressed_tensors:
      <<: *compressed_tensors
      steps: {raw: source(M * S * source(1 / A))}
      tensor_scale: raw if raw <= float32_max else 1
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
      source: inferred from MLX's output
      note: This library does not use a tensor scale.
      tensor_scale: 1
      scale: a / M / g
      cleared_when: s == 0
      zeros: input_lost
    llama_quantize:
      writer: llama.cpp and ggml
      version: b9222
      source: ggml's src/ggml-quants.c and src/ggml-impl.h
      note: This library does not use a tensor scale.
      steps: {raw: a / M / g}
      tensor_scale: 1
      scale: S if raw >= 248 else min(raw, 7 * S_least) if raw < S_normal else raw
      scale_ties: away
      cleared_when: s == 0
      ties: toward_zero
      zeros: lost
      fault: {cause: scale_wastes_range, when: raw >= 248 and stored(raw) < S, note: a scale from 248 up becomes 448}

  power_of_two:
    floor:
      writer: OCP Microscaling
      version: "1.0"
      source: *mx
      note: The rule of OCP MX 1.0. It rounds amax down to a power of two, so the largest value may be clamped.
      golden: true
      precision: exact
      scale: floor2(a) / P
    ceil:
      writer: torchao
      version: 0.18.0
      source: &torchao_mx prototype/mx_formats/mx_tensor.py
      note: Rounds amax up to a power of two.
      golden: true
      precision: exact
      scale: ceil2(a) / P
    rceil:
      writer: torchao and TransformerEngine
      version: torchao 0.18.0
      source: *torchao_mx
      note: Picks the smallest scale that clamps no value.
      golden: true
      precision: exact
      scale: ceil2(a / M)
      also: {scale: ceil2(float32(a / M)), note: from a float32 quotient}
    even:
      writer: torchao
      version: 0.18.0
      source: *torchao_mx
      note: Like floor, but first rounds amax to as many mantissa bits as an element has.
      golden: true
      precision: exact
      scale: floor2(round(a, p)) / P
    even_v1_1:
      writer: OCP Microscaling
      version: "1.1"
      source: a second-hand account of the specification
      note: Like floor, but doubles the scale if amax would otherwise round past the largest element.
      golden: true
      precision: exact
      steps: {raw: floor2(a) / P}
      scale: 2 * raw if overflows(a / raw) else raw
    torchao:
      writer: torchao
      version: 0.18.0
      source: *torchao_mx
      note: torchao uses this rule for checkpoints. The recipe assumes that torchao's log2 is exact.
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
      source: observer/observer.py; the smallest scale is inferred from Quark's output
      steps: {raw: "floor2(round(a, p)) / P"}
      scale: max(raw, 2 * S_least)
      element: x / max(raw, S_least)
      zeros: lost
      fault:
        cause: smallest_scale
        when: a and raw <= S_least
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
      fault: {cause: smallest_scale, when: a and s == S_least, note: the smallest scale is read as 0}
    mlx_mxfp8: &mlx_mx
      writer: MLX
      version: 0.32.5
      source: inferred from MLX's output
      element_bits: 8
      steps: {raw: ceil2(source(a / M))}
      scale: raw
      scale_wraps: true
      element: x / raw if raw else 0
      fault: &wraps
        cause: scale_wraps
        when: raw and raw < S_least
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
      fault: {cause: scale_clips, when: a / s >= 2 * P, note: the scale can round down so far that it clamps values}
    mlx_0_31_mxfp4:
      <<: *mlx_0_31
      element_bits: 4
      ties: toward_zero
      zeros: lost
    gguf:
      writer: ggml and gguf
      version: gguf 0.19.0, llama.cpp b9222
      source: ggml's src/ggml-quants.c
      note: The recipe assumes that the library's log2 is exact.
      element_bits: 4
      steps: {raw: floor2(a) / P}
      scale: raw
      scale_wraps: true
      ties: toward_zero
      zeros: lost
      fault: *wraps
    transformers_ue8m0: *transformers_ue8m0
    deepgemm_ue8m0: *deepgemm_ue8m0

# A value is (element - zero_point) * scale + offset. The keys are described in site/docs/manual/integer-catalog.md.
integers:
  # Names like these resolve for any width and size. _zp or _offset may follow, and then the scale's format.
  int8_tensor:
    title: INT8 with a scale for the tensor
    element: int8
    size: tensor
    fields: {scales: float32}
    source: &int8 compressed-tensors, TensorRT Model Optimizer and torchao
  int8_row:
    title: INT8 with a scale for each row
    element: int8
    size: row
    fields: {scales: float32}
    note: Checkpoints of this kind are called W8A8 or W8A16, and its scales per-channel or per-token.
    source: *int8
  int8_row_zp:
    title: INT8 with a scale and a zero point for each row
    element: int8
    size: row
    fields: {scales: float32, zero_points: int8}
    zero_point: zero_points
    source: compressed-tensors
  int4_1x128:
    title: INT4 with a scale for each 128 values of a row
    element: int4
    size: 128
    fields: {scales: float32}
    note: Checkpoints of this kind are called W4A16.
    source: compressed-tensors and TensorRT Model Optimizer
  int4_1x128_zp:
    title: INT4 with a scale and a zero point for each 128 values of a row
    element: int4
    size: 128
    fields: {scales: float32, zero_points: int4}
    zero_point: zero_points
    source: compressed-tensors
  uint4_1x128_zp_float16:
    title: The 4-bit format of GPTQ and AWQ
    element: uint4
    size: 128
    fields: {scales: float16, zero_points: uint4}
    zero_point: zero_points
    source: auto-round's GPTQ and AWQ exports
  uint4_1x64_offset_bfloat16:
    title: MLX's 4-bit affine format
    element: uint4
    size: 64
    fields: {scales: bfloat16, offsets: bfloat16}
    offset: offsets
    note: MLX calls the offsets biases.
    source: MLX 0.32.5

  nf4:
    title: 4-bit NormalFloat, as in QLoRA and bitsandbytes
    element: &nf4 [
      -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0, 0.0795803, 0.1609302,
      0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
    size: 64
    flat: true
    fields: {scales: float32}
    allows: &of_bitsandbytes [unrounded_scales, narrow_arithmetic]
    aliases: [bnb_nf4]
    note: A code is an index into a table of 16 values. It has no exponent or mantissa bits, and it is not FP4.
    source: &bitsandbytes bitsandbytes 0.51.0
  nf4_double:
    title: NF4 with double quantization
    element: *nf4
    <<: &double
      size: 64
      fields:
        scales:
          type: [
            -0.99296874, -0.9789063, -0.96484375, -0.9507812, -0.93671876, -0.92265624, -0.9085938, -0.89453125,
            -0.8804687, -0.86640626, -0.85234374, -0.8382813, -0.82421875, -0.8101562, -0.79609376, -0.78203124,
            -0.7679688, -0.75390625, -0.7398437, -0.72578126, -0.7117188, -0.6976563, -0.68359375, -0.6695312,
            -0.65546876, -0.6414063, -0.6273438, -0.61328125, -0.5992187, -0.58515626, -0.5710938, -0.5570313,
            -0.54296875, -0.5289062, -0.5148437, -0.50078124, -0.4867187, -0.47265625, -0.45859373, -0.44453126,
            -0.43046874, -0.41640624, -0.40234375, -0.38828123, -0.37421876, -0.36015624, -0.34609374, -0.33203125,
            -0.31796873, -0.30390626, -0.28984374, -0.27578127, -0.26171875, -0.24765624, -0.23359375, -0.21953125,
            -0.20546874, -0.19140625, -0.17734376, -0.16328125, -0.14921875, -0.13515624, -0.12109375, -0.107031256,
            -0.09859375, -0.09578126, -0.092968754, -0.09015625, -0.08734375, -0.08453125, -0.08171876, -0.07890625,
            -0.07609375, -0.07328125, -0.070468746, -0.067656256, -0.06484375, -0.06203125, -0.059218753,
            -0.05640625, -0.05359375, -0.05078125, -0.04796875, -0.04515625, -0.042343747, -0.03953125,
            -0.036718752, -0.03390625, -0.03109375, -0.028281251, -0.02546875, -0.02265625, -0.019843752,
            -0.01703125, -0.01421875, -0.01140625, -0.00971875, -0.009156249, -0.00859375, -0.00803125, -0.00746875,
            -0.00690625, -0.00634375, -0.00578125, -0.0052187503, -0.0046562497, -0.00409375, -0.0035312497,
            -0.00296875, -0.00240625, -0.00184375, -0.0012812499, -0.0009437501, -0.00083125, -0.00071875006,
            -0.0006062501, -0.00049375003, -0.00038125002, -0.00026875004, -0.00015625001, -8.875e-05, -6.625e-05,
            -4.375e-05, -2.1249998e-05, -7.75e-06, -3.2500002e-06, -5.5000004e-07, 0, 5.5000004e-07, 3.2500002e-06,
            7.75e-06, 2.1249998e-05, 4.375e-05, 6.625e-05, 8.875e-05, 0.00015625001, 0.00026875004, 0.00038125002,
            0.00049375003, 0.0006062501, 0.00071875006, 0.00083125, 0.0009437501, 0.0012812499, 0.00184375,
            0.00240625, 0.00296875, 0.0035312497, 0.00409375, 0.0046562497, 0.0052187503, 0.00578125, 0.00634375,
            0.00690625, 0.00746875, 0.00803125, 0.00859375, 0.009156249, 0.00971875, 0.01140625, 0.01421875,
            0.01703125, 0.019843752, 0.02265625, 0.02546875, 0.028281251, 0.03109375, 0.03390625, 0.036718752,
            0.03953125, 0.042343747, 0.04515625, 0.04796875, 0.05078125, 0.05359375, 0.05640625, 0.059218753,
            0.06203125, 0.06484375, 0.067656256, 0.070468746, 0.07328125, 0.07609375, 0.07890625, 0.08171876,
            0.08453125, 0.08734375, 0.09015625, 0.092968754, 0.09578126, 0.09859375, 0.107031256, 0.12109375,
            0.13515624, 0.14921875, 0.16328125, 0.17734376, 0.19140625, 0.20546874, 0.21953125, 0.23359375,
            0.24765624, 0.26171875, 0.27578127, 0.28984374, 0.30390626, 0.31796873, 0.33203125, 0.34609374,
            0.36015624, 0.37421876, 0.38828123, 0.40234375, 0.41640624, 0.43046874, 0.44453126, 0.45859373,
            0.47265625, 0.4867187, 0.50078124, 0.5148437, 0.5289062, 0.54296875, 0.5570313, 0.5710938, 0.58515626,
            0.5992187, 0.61328125, 0.6273438, 0.6414063, 0.65546876, 0.6695312, 0.68359375, 0.6976563, 0.7117188,
            0.72578126, 0.7398437, 0.75390625, 0.7679688, 0.78203124, 0.79609376, 0.8101562, 0.82421875, 0.8382813,
            0.85234374, 0.86640626, 0.8804687, 0.89453125, 0.9085938, 0.92265624, 0.93671876, 0.9507812, 0.96484375,
            0.9789063, 0.99296874, 1]
        nested_scales: {type: float32, size: 16384, spans_rows: true}
        nested_offset: {type: float32, size: tensor, spans_rows: true}
      scale: scales * nested_scales + nested_offset
      allows: *of_bitsandbytes
      note: Each scale is itself an 8-bit code, under a scale for each 256 blocks and an offset for the tensor.
      source: *bitsandbytes
  bnb_fp4:
    title: The FP4 of bitsandbytes
    element: &bnb_fp4 [
      0, 0.0052083335, 0.6666667, 1, 0.33333334, 0.5, 0.16666667, 0.25, 0, -0.0052083335, -0.6666667, -1,
      -0.33333334, -0.5, -0.16666667, -0.25]
    size: 64
    flat: true
    fields: {scales: float32}
    allows: *of_bitsandbytes
    note: This table is not E2M1. Its codes are in another order, and its smallest value is 1/192 of its largest.
    source: *bitsandbytes
  bnb_fp4_double:
    title: The FP4 of bitsandbytes with double quantization
    element: *bnb_fp4
    <<: *double
  bnb_int8:
    title: The INT8 of bitsandbytes, or LLM.int8()
    element: int8
    size: row
    fields: {scales: float32}
    scale: scales / 127
    allows: *of_bitsandbytes
    note: What is stored for a row is its largest magnitude, which bitsandbytes calls SCB.
    source: *bitsandbytes

  q8_0:
    title: GGUF Q8_0
    element: int8
    <<: &ggml_block
      size: 32
      fields: {d: float16}
      scale: d
      allows: unrounded_scales
      source: &ggml ggml's src/ggml-quants.c, and gguf 0.19.0
    bytes: [d, codes]
    names: {gguf: Q8_0}
  q4_0:
    title: GGUF Q4_0
    element: uint4
    <<: *ggml_block
    zero_point: 8
    bytes: [d, {holds: codes, run: 16}]
    names: {gguf: Q4_0}
  q4_1:
    title: GGUF Q4_1
    element: uint4
    <<: *ggml_block
    fields: {d: float16, m: float16}
    offset: m
    bytes: [d, m, {holds: codes, run: 16}]
    names: {gguf: Q4_1}
  q5_0:
    title: GGUF Q5_0
    element: uint5
    <<: *ggml_block
    zero_point: 16
    bytes: [d, codes bit 4, {holds: codes bits 0-3, run: 16}]
    names: {gguf: Q5_0}
  q5_1:
    title: GGUF Q5_1
    element: uint5
    <<: *ggml_block
    fields: {d: float16, m: float16}
    offset: m
    bytes: [d, m, codes bit 4, {holds: codes bits 0-3, run: 16}]
    names: {gguf: Q5_1}
  q2_k:
    title: GGUF Q2_K
    element: uint2
    <<: &k_quant {size: 256, searched: true, allows: [], source: *ggml}
    fields: {d: float16, dmin: float16, sc: {type: uint4, size: 16}, m: {type: uint4, size: 16}}
    scale: d * sc
    offset: -dmin * m
    bytes: [[sc, m], {holds: codes, run: 32}, d, dmin]
    names: {gguf: Q2_K}
  q3_k:
    title: GGUF Q3_K
    element: uint3
    <<: *k_quant
    fields: {d: float16, sc: {type: uint6, size: 16}}
    scale: d * (sc - 32)
    zero_point: 4
    bytes:
      - {holds: codes bit 2, run: 32}
      - {holds: codes bits 0-1, run: 32}
      - {holds: sc bits 0-3, run: 8}
      - {holds: sc bits 4-5, run: 4}
      - d
    names: {gguf: Q3_K}
  q4_k:
    title: GGUF Q4_K
    element: uint4
    <<: *k_quant
    fields: &of_q4_k {d: float16, dmin: float16, sc: {type: uint6, size: 32}, m: {type: uint6, size: 32}}
    scale: d * sc
    offset: -dmin * m
    bytes:
      - d
      - dmin
      - &low_scales ["sc[0:4]", "sc[4:8] bits 4-5"]
      - &low_offsets ["m[0:4]", "m[4:8] bits 4-5"]
      - &high_nibbles ["sc[4:8] bits 0-3", "m[4:8] bits 0-3"]
      - {holds: codes, run: 32}
    note: Q4_K_M and Q4_K_S are not formats. They name files in which most tensors are Q4_K, and some are wider.
    names: {gguf: Q4_K}
  q5_k:
    title: GGUF Q5_K
    element: uint5
    <<: *k_quant
    fields: *of_q4_k
    scale: d * sc
    offset: -dmin * m
    bytes:
      [d, dmin, *low_scales, *low_offsets, *high_nibbles, {holds: codes bit 4, run: 32}, {holds: codes bits 0-3, run: 32}]
    names: {gguf: Q5_K}
  q6_k:
    title: GGUF Q6_K
    element: uint6
    <<: *k_quant
    fields: {d: float16, sc: {type: int8, size: 16}}
    scale: d * sc
    zero_point: 32
    bytes: [{holds: codes bits 0-3, run: 64}, {holds: codes bits 4-5, run: 32}, sc, d]
    names: {gguf: Q6_K}
  iq4_nl:
    title: GGUF IQ4_NL
    element: &iq4 [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
    <<: *ggml_block
    searched: true
    bytes: [d, {holds: codes, run: 16}]
    names: {gguf: IQ4_NL}
  iq4_xs:
    title: GGUF IQ4_XS
    element: *iq4
    <<: *k_quant
    fields: {d: float16, sc: {type: uint6, size: 32}}
    scale: d * (sc - 32)
    allows: unrounded_scales
    bytes: [d, sc bits 4-5, sc bits 0-3, {holds: codes, run: 16}]
    names: {gguf: IQ4_XS}

# Each step is computed in float32. A step with a field's name is rounded to that field. Without a step named codes,
# each code is the nearest one under the stored fields.
integer_recipes:
  plain:
    note: The largest magnitude maps to the largest code.
    steps: {scales: amax / qmax or 1, codes: x / scales}
  plain_zp:
    note: The range of a group, widened to include 0, fills the range of the element.
    steps:
      scales: (max(high, 0) - min(low, 0)) / (qmax - qmin) or 1
      zero_points: qmin - min(low, 0) / scales
  plain_middle_zp:
    note: The zero point is the middle code, as in a symmetric GPTQ checkpoint.
    elements: uint
    steps:
      scales: amax / (qmax / 2) or 1
      zero_points: (qmax + 1) / 2
  plain_offset:
    note: The range of a group fills the range of the element.
    steps:
      scales: (high - low) / (qmax - qmin) or 1
      offsets: low - qmin * scales
  compressed_tensors:
    <<: &compressed_tensors_integers
      writer: compressed-tensors
      version: 0.20.1
      source: quantization/utils/helpers.py and lifecycle/forward_helpers.py
      elements: int
    steps:
      scales: source(amax / ((qmax - qmin) / 2)) or eps
      codes: source(x / scales)
  compressed_tensors_zp:
    <<: *compressed_tensors_integers
    steps:
      step: source(source(max(high, 0) - min(low, 0)) / (qmax - qmin))
      scales: step or eps
      zero_points: source(qmin - source(min(low, 0) / step))
      codes: source(source(x / scales) + zero_points)
  torchao:
    <<: &torchao_integers {writer: torchao, version: 0.18.0, source: quantization/quant_primitives.py, elements: int}
    note: This is Int8WeightOnlyConfig, which stores float32 scales.
    steps:
      scales: &torchao_scale max(source(amax / ((qmax - qmin) / 2)), 2^-23)
      codes: x * (1 / scales)
  torchao_intx:
    <<: *torchao_integers
    note: This is IntxWeightOnlyConfig, which computes in the weights' type.
    steps:
      scales: *torchao_scale
      codes: source(x * source(1 / scales))
  auto_round:
    <<: &auto_round {writer: auto-round, version: 0.16.1, source: data_type/int.py, elements: uint}
    note: The symmetric rule, without tuning. The scale is negative if the largest magnitude is positive.
    steps:
      step: float16((amax if high < -low else -amax) / ((qmax + 1) / 2))
      scales: min(step, -1e-5) if step < 0 else max(step, 1e-5)
      zero_points: (qmax + 1) / 2
      codes: round(x / scales) + zero_points
  auto_round_asym:
    <<: *auto_round
    note: The asymmetric rule, without tuning.
    steps:
      scales: max(float16(source(source(max(high, 0) - min(low, 0)) / qmax)), 1e-5)
      zero_points: -min(low, 0) / scales
      codes: round(x / scales) + zero_points
  mlx:
    writer: MLX
    version: 0.32.5
    source: inferred from MLX's output
    note: The end of the range that is further from 0 gets the code 0, and the scale is nudged so that 0 has a code.
    elements: uint
    steps:
      edge: low if abs(low) > abs(high) else high
      step: max((high - low) / qmax, 1e-7) * (1 if abs(low) > abs(high) else -1)
      count: round(edge / step)
      nudged: edge / count if count else step
      start: edge if count else 0
      scales: nudged
      offsets: start
      codes: (x - start) / nudged

  bitsandbytes:
    <<: &bitsandbytes_recipe {writer: bitsandbytes, version: 0.51.0, source: backends/default/ops.py}
    formats: [nf4, bnb_fp4]
    steps:
      scales: amax
      codes: &bitsandbytes_codes x * (1 / max(amax, 1e-38))
  bitsandbytes_double:
    <<: *bitsandbytes_recipe
    source: functional.py and csrc/cpu_ops.cpp
    note: On a CPU, each scale is first rounded to one of 65,536 even steps. The codes use the scale before any rounding.
    formats: &doubled [nf4_double, bnb_fp4_double]
    free: nested_offset
    steps:
      nested_offset: mean(amax)
      nested_scales: abs(extreme(amax - nested_offset))
      share: (amax - nested_offset) * (1 / nested_scales) if nested_scales else 0
      scales: 2 * floor((share + 1) * 0.5 * 65535 + 0.5) / 65535 - 1
      codes: *bitsandbytes_codes
  bitsandbytes_double_gpu:
    <<: *bitsandbytes_recipe
    note: Without the CPU's even steps. Based on the library's source code. Not tested against its output.
    formats: *doubled
    free: nested_offset
    steps:
      nested_offset: mean(amax)
      nested_scales: abs(extreme(amax - nested_offset))
      scales: (amax - nested_offset) * (1 / max(nested_scales, 1e-38))
      codes: *bitsandbytes_codes
  bitsandbytes_int8:
    <<: *bitsandbytes_recipe
    formats: bnb_int8
    steps:
      scales: amax
      codes: x * (1 / amax * 127)

  ggml_q8:
    <<: &ggml_recipe {writer: ggml and gguf, version: "gguf 0.19.0, llama.cpp b9222", source: ggml's src/ggml-quants.c}
    formats: q8_0
    steps:
      step: amax / qmax
      d: step
      codes: round_away(x * (1 / step if step else 0))
  ggml_symmetric:
    <<: *ggml_recipe
    note: Used without an importance matrix. The value of the largest magnitude gets the code 0.
    formats: [q4_0, q5_0]
    steps:
      step: peak / -((qmax + 1) / 2)
      d: step
      codes: floor(x * (1 / step if step else 0) + (qmax / 2 + 1))
  ggml_offset:
    <<: *ggml_recipe
    note: Used without an importance matrix.
    formats: [q4_1, q5_1]
    steps:
      step: (high - low) / qmax
      d: step
      m: low
      codes: floor((x - low) * (1 / step if step else 0) + 0.5)

  # llama.cpp searches for these formats' scales. These rules do not, so their error is a little larger.
  plain_q2_k:
    formats: q2_k
    steps:
      step: &k_step (high - min(low, 0)) / qmax
      d: extreme(step) / 15
      dmin: extreme(max(-low, 0)) / 15
      sc: step / d
      m: -low / dmin
  plain_q4_k:
    formats: [q4_k, q5_k]
    steps:
      step: *k_step
      d: extreme(step) / 63
      dmin: extreme(max(-low, 0)) / 63
      sc: step / d
      m: -low / dmin
  plain_q3_k:
    formats: q3_k
    steps: {step: peak / -4, d: extreme(step) / -32, sc: step / d + 32}
  plain_q6_k:
    formats: q6_k
    steps: {step: peak / -32, d: extreme(step) / -128, sc: step / d}
  plain_iq4_nl:
    formats: iq4_nl
    steps: {d: peak / qmin}
  plain_iq4_xs:
    formats: iq4_xs
    steps: {step: peak / qmin, d: extreme(step) / -32, sc: step / d + 32}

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
    devices: [V100, sm_70]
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
    devices: [T4, RTX 2060, RTX 2070, RTX 2080, sm_75]
    source: &mmasim MMA-Sim 2.1.1
    paths:
      - &float16 {inputs: float16}
      - &ampere_float16 {inputs: float16, result: float16, rounding: nearest_even, exponent_floor: -20}
  ampere:
    <<: *ampere
    title: NVIDIA Ampere
    devices: [A100, A800, A2, A10, A10G, A16, A30, A40, RTX A2000, RTX A4000, RTX A5000, RTX A6000,
              RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090, sm_80, sm_86]
    captures: A100, A2
    paths:
      - &halves {inputs: [float16, bfloat16], mixed: false}
      - *ampere_float16
      - {inputs: tf32, group: 4}
  ada:
    <<: *ampere
    title: NVIDIA Ada Lovelace
    devices: [RTX 4090, RTX 4080, RTX 4070, RTX 4060, RTX 6000 Ada, L4, L20, L40, L40S, sm_89]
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
    devices: &hopper_devices [H100, H200, GH200, H800, H20, sm_90, sm_90a]
    instruction: mma.sync, wgmma
    paths:
      - {<<: *halves, captures: &h100 "H100, H200"}
      - {<<: &hopper_float16 {<<: *ampere_float16, exponent_floor: -21}, captures: *h100}
      - {inputs: tf32, group: 8, captures: *h100, note: &four_terms Each recorded sum has only 4 products.}
      - {inputs: *ocp_fp8, group: 32, fraction_bits: 13, mantissa_bits: 13, instruction: wgmma,
         captures: *h100, note: Each recorded sum starts from c = 0.}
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
    title: NVIDIA Hopper, FP8 with mma.sync
    devices: *hopper_devices
    paths:
      - {source: the same instruction on a B200}
      - {<<: *hopper_float16, inputs: *ocp_fp8, captures: *h100}
  blackwell:
    <<: *hopper
    title: NVIDIA Blackwell
    devices: &blackwell_devices [B200, GB200, B100, B300, GB300, sm_100, sm_100a, sm_103]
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
    title: NVIDIA Blackwell, FP8 with mma.sync
    devices: *blackwell_devices
    captures: B200
    paths:
      - {result: float32}
      - {<<: *hopper_float16, inputs: *ocp_fp8}
  blackwell_mxf8f6f4:
    <<: *hopper
    title: NVIDIA Blackwell, MXFP4 with kind::mxf8f6f4
    devices: *blackwell_devices
    source: *mmasim
    instruction: tcgen05.mma
    inputs: mxfp4
    group: 32

  cdna1:
    <<: &amd {source: *mmasim, instruction: v_mfma, result: float32}
    title: AMD CDNA 1
    devices: [MI100, gfx908]
    paths:
      - {<<: *float16, group: 4, zero: positive_if_exact}
      - {inputs: bfloat16, group: 2, zero: positive_if_exact}
      - &chain {inputs: float32, group: 1}
  cdna2:
    <<: *amd
    title: AMD CDNA 2
    devices: &cdna2_devices [MI200, MI210, MI250, MI250X, gfx90a]
    paths:
      - {<<: [*halves, &pairs {tree: true, flushes: true, zero: positive_operands}], group: 4}
      - *chain
  cdna2_legacy:
    <<: [*amd, *pairs]
    title: AMD CDNA 2, bfloat16 with CDNA 1's instructions
    devices: *cdna2_devices
    inputs: bfloat16
    group: 2
  cdna3:
    <<: *amd
    title: AMD CDNA 3
    devices: [MI300, MI300X, MI300A, MI325, MI325X, gfx942]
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
    devices: Zen 4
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
  f8e4m3: [float8_e4m3fn, float8_e4m3, float8_e4m3fnuz]
  fp8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  float8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  fp6: [float6_e2m3fn, float6_e3m2fn]
  mxfp8: [mxfp8_e4m3, mxfp8_e5m2]
  mxfp6: [mxfp6_e2m3, mxfp6_e3m2]

# What each library calls the formats, beyond the one name in a format's own entry. `aliases` has the library's other
# names and the prefixes of its types. A `packed` type holds several values.
libraries:
  torch:
    title: PyTorch
    aliases: [c10, at, aten]
    source: https://github.com/pytorch/pytorch/blob/main/torch/headeronly/core/ScalarType.h
    names:
      float64: [double, kDouble]
      float32: [float, kFloat]
      float16: [half, kHalf]
    packed:
      float4_e2m1fn: float4_e2m1fn_x2
  cuda:
    title: CUDA
    aliases: [nvidia, nv]
    source: https://docs.nvidia.com/cuda/cuda-math-api/
    names:
      float16: [half, nv_half, __half_raw]
      bfloat16: [nv_bfloat16, __nv_bfloat16_raw]
      float8_e4m3fn: __NV_E4M3
      float8_e5m2: __NV_E5M2
      float6_e2m3fn: __NV_E2M3
      float6_e3m2fn: __NV_E3M2
      float4_e2m1fn: __NV_E2M1
    packed:
      float16: [__half2, half2, nv_half2, __half2_raw]
      bfloat16: [__nv_bfloat162, nv_bfloat162, __nv_bfloat162_raw]
      float8_e4m3fn: [__nv_fp8x2_e4m3, __nv_fp8x4_e4m3]
      float8_e5m2: [__nv_fp8x2_e5m2, __nv_fp8x4_e5m2]
      float8_e8m0fnu: [__nv_fp8x2_e8m0, __nv_fp8x4_e8m0]
      float6_e2m3fn: [__nv_fp6x2_e2m3, __nv_fp6x4_e2m3]
      float6_e3m2fn: [__nv_fp6x2_e3m2, __nv_fp6x4_e3m2]
      float4_e2m1fn: [__nv_fp4x2_e2m1, __nv_fp4x4_e2m1]
  cublas:
    title: cuBLAS
    aliases: [cublasLt, cudaDataType, cudaDataType_t]
    source: https://pypi.org/project/nvidia-cuda-runtime/
    note: >-
      These names are the values of cudaDataType_t, in CUDA's header library_types.h.
    names:
      float64: CUDA_R_64F
      float32: CUDA_R_32F
      float16: CUDA_R_16F
      bfloat16: CUDA_R_16BF
      float8_e4m3fn: CUDA_R_8F_E4M3
      float8_e5m2: CUDA_R_8F_E5M2
      float8_e8m0fnu: CUDA_R_8F_UE8M0
      ue4m3: CUDA_R_8F_UE4M3
      float6_e2m3fn: CUDA_R_6F_E2M3
      float6_e3m2fn: CUDA_R_6F_E3M2
      float4_e2m1fn: CUDA_R_4F_E2M1
  ptx:
    title: PTX
    aliases: [cvt]
    source: https://docs.nvidia.com/cuda/parallel-thread-execution/
    packed:
      float16: f16x2
      bfloat16: bf16x2
      float8_e4m3fn: [e4m3x2, e4m3x4]
      float8_e5m2: [e5m2x2, e5m2x4]
      float8_e8m0fnu: ue8m0x2
      float6_e2m3fn: [e2m3x2, e2m3x4]
      float6_e3m2fn: [e3m2x2, e3m2x4]
      float4_e2m1fn: [e2m1x2, e2m1x4]
      mxint8_element: s2f6x2
  cutlass:
    title: CUTLASS
    aliases: [cute]
    source: https://github.com/NVIDIA/cutlass/tree/main/include/cutlass
    names:
      tf32: tfloat32_t
      float16: half_t
      bfloat16: bfloat16_t
      float8_e4m3fn: [float_e4m3_t, e4m3]
      float8_e5m2: float_e5m2_t
      float8_e8m0fnu: float_ue8m0_t
      ue4m3: float_ue4m3_t
      float6_e2m3fn: float_e2m3_t
      float6_e3m2fn: float_e3m2_t
      float4_e2m1fn: float_e2m1_t
      nvfp4: nv_float4_t
      mxfp4: mx_float4_t
      mxfp8_e4m3: mx_float8_t
      mxfp8_e5m2: mx_float8_t
      mxfp6_e2m3: mx_float6_t
      mxfp6_e3m2: mx_float6_t
  cute_dsl:
    title: CUTLASS's Python DSL
    aliases: [cutlass, cute]
    source: https://github.com/NVIDIA/cutlass/blob/main/python/CuTeDSL/cutlass/base_dsl/typing.py
    note: >-
      The Python types follow MLIR's names. The C++ type float_e4m3_t is Float8E4M3FN in Python, not
      Float8E4M3.
    names:
      float64: Float64
      float32: Float32
      tf32: TFloat32
      float16: Float16
      bfloat16: BFloat16
      float8_e4m3fn: Float8E4M3FN
      float8_e5m2: Float8E5M2
      float8_e4m3: Float8E4M3
      float8_e4m3b11fnuz: Float8E4M3B11FNUZ
      float8_e8m0fnu: Float8E8M0FNU
      float6_e2m3fn: Float6E2M3FN
      float6_e3m2fn: Float6E3M2FN
      float4_e2m1fn: Float4E2M1FN
    packed:
      float6_e2m3fn: Float6E2M3FNx4
      float6_e3m2fn: Float6E3M2FNx4
      float4_e2m1fn: Float4E2M1FNx2
  transformer_engine:
    title: TransformerEngine
    aliases: [te, tex, nvte, NVTEDType, TE_DType, transformer_engine_torch]
    source: https://github.com/NVIDIA/TransformerEngine/tree/main/transformer_engine/common
    note: >-
      In TransformerEngine's Python API, Format.E4M3 means kFloat8E4M3. Format.HYBRID uses E4M3 in the forward
      pass and E5M2 in the backward pass.
    names:
      float32: [kFloat32, kNVTEFloat32]
      float16: [kFloat16, kNVTEFloat16]
      bfloat16: [kBFloat16, kNVTEBFloat16]
      float8_e4m3fn: [kFloat8E4M3, kNVTEFloat8E4M3]
      float8_e5m2: [kFloat8E5M2, kNVTEFloat8E5M2]
      float8_e8m0fnu: [kFloat8E8M0, kNVTEFloat8E8M0]
      float4_e2m1fn: [kFloat4E2M1, kNVTEFloat4E2M1]
  transformer_engine_rocm:
    title: TransformerEngine on AMD MI300
    aliases: [mi300, mi300x, mi300a, mi325x, gfx942]
    fork_of: transformer_engine
    source: https://github.com/ROCm/TransformerEngine/blob/dev/transformer_engine/common/recipe/__init__.py
    note: >-
      AMD's ROCm port picks the FP8 formats at run time. On an MI300 (gfx942), it uses the FNUZ formats. On
      other GPUs, the names mean the same as in NVIDIA's version.
    names:
      float8_e4m3fnuz: [kFloat8E4M3, kNVTEFloat8E4M3]
      float8_e5m2fnuz: [kFloat8E5M2, kNVTEFloat8E5M2]
  triton:
    title: Triton
    aliases: [tl]
    source: https://github.com/triton-lang/triton/blob/main/python/triton/language/core.py
    names:
      float64: float64
      float32: float32
      float16: float16
      bfloat16: bfloat16
      float8_e4m3fn: fp8e4nv
      float8_e5m2: fp8e5
      float8_e4m3fnuz: fp8e4b8
      float8_e5m2fnuz: fp8e5b16
    not_in_catalog:
      float8e4b15: &e4b15 >-
        Triton's fp8e4b15 has 4 exponent bits, 3 mantissa bits and a bias of 15. Triton clamps its values to ±1.75.
        It is not E4M3FN or E4M3FNUZ.
      fp8e4b15: *e4b15
  hip:
    title: HIP
    aliases: [rocm, amd, hipblas, hipblasLt, hipDataType]
    source: https://github.com/ROCm/rocm-systems/tree/develop/projects/clr/hipamd/include/hip/amd_detail
    note: >-
      GPU code for an MI300 (gfx942) uses the FNUZ types. BF8 is AMD's informal name for both kinds of E5M2.
      The HIP_R names are in the header hip/library_types.h.
    names:
      float64: HIP_R_64F
      float32: HIP_R_32F
      float16: [__half, HIP_R_16F]
      bfloat16: [__hip_bfloat16, HIP_R_16BF]
      float8_e4m3fn: [__hip_fp8_e4m3, __HIP_E4M3, HIP_R_8F_E4M3]
      float8_e5m2: [__hip_fp8_e5m2, __HIP_E5M2, HIP_R_8F_E5M2, BF8]
      float8_e4m3fnuz: [__hip_fp8_e4m3_fnuz, __HIP_E4M3_FNUZ, HIP_R_8F_E4M3_FNUZ]
      float8_e5m2fnuz: [__hip_fp8_e5m2_fnuz, __HIP_E5M2_FNUZ, HIP_R_8F_E5M2_FNUZ, BF8]
      float8_e8m0fnu: HIP_R_8F_UE8M0
      float6_e2m3fn: [__hip_fp6_e2m3, HIP_R_6F_E2M3]
      float6_e3m2fn: [__hip_fp6_e3m2, HIP_R_6F_E3M2]
      float4_e2m1fn: [__hip_fp4_e2m1, HIP_R_4F_E2M1]
    packed:
      float16: __half2
      bfloat16: __hip_bfloat162
      float8_e4m3fn: [__hip_fp8x2_e4m3, __hip_fp8x4_e4m3]
      float8_e5m2: [__hip_fp8x2_e5m2, __hip_fp8x4_e5m2]
      float8_e4m3fnuz: [__hip_fp8x2_e4m3_fnuz, __hip_fp8x4_e4m3_fnuz]
      float8_e5m2fnuz: [__hip_fp8x2_e5m2_fnuz, __hip_fp8x4_e5m2_fnuz]
      float6_e2m3fn: [__hip_fp6x2_e2m3, __hip_fp6x4_e2m3]
      float6_e3m2fn: [__hip_fp6x2_e3m2, __hip_fp6x4_e3m2]
      float4_e2m1fn: [__hip_fp4x2_e2m1, __hip_fp4x4_e2m1]
  openvino:
    title: OpenVINO
    aliases: [ov]
    source: https://github.com/openvinotoolkit/openvino/blob/master/src/core/include/openvino/core/type/element_type.hpp
    note: >-
      The short names are in ov::element, as in ov::element::f8e4m3. The long names are C++ classes, as in
      ov::float8_e4m3.
    names:
      float64: f64
      float32: f32
      float16: [f16, float16]
      bfloat16: [bf16, bfloat16]
      float8_e4m3fn: [f8e4m3, float8_e4m3]
      float8_e5m2: [f8e5m2, float8_e5m2]
      float8_e8m0fnu: [f8e8m0, float8_e8m0]
      float4_e2m1fn: [f4e2m1, float4_e2m1]
      nf4: nf4
  tensorflow:
    title: TensorFlow
    aliases: [tf]
    source: https://github.com/tensorflow/tensorflow/blob/master/tensorflow/python/framework/dtypes.py
    names:
      float64: [float64, DT_DOUBLE, double]
      float32: [float32, DT_FLOAT]
      float16: [float16, DT_HALF, half]
      bfloat16: [bfloat16, DT_BFLOAT16]
      float8_e4m3fn: [float8_e4m3fn, DT_FLOAT8_E4M3FN]
      float8_e5m2: [float8_e5m2, DT_FLOAT8_E5M2]
      float8_e4m3fnuz: [float8_e4m3fnuz, DT_FLOAT8_E4M3FNUZ]
      float8_e5m2fnuz: [float8_e5m2fnuz, DT_FLOAT8_E5M2FNUZ]
      float8_e4m3b11fnuz: [float8_e4m3b11fnuz, DT_FLOAT8_E4M3B11FNUZ]
      float4_e2m1fn: [float4_e2m1fn, DT_FLOAT4_E2M1FN]
  jax:
    title: JAX
    aliases: [jnp]
    source: https://github.com/jax-ml/jax/blob/main/jax/numpy/__init__.py
    names:
      float64: float64
      float32: float32
      float16: float16
      bfloat16: bfloat16
      float8_e4m3fn: float8_e4m3fn
      float8_e5m2: float8_e5m2
      float8_e4m3: float8_e4m3
      float8_e3m4: float8_e3m4
      float8_e4m3fnuz: float8_e4m3fnuz
      float8_e5m2fnuz: float8_e5m2fnuz
      float8_e4m3b11fnuz: float8_e4m3b11fnuz
      float8_e8m0fnu: float8_e8m0fnu
      float6_e2m3fn: float6_e2m3fn
      float6_e3m2fn: float6_e3m2fn
      float4_e2m1fn: float4_e2m1fn
  xla:
    title: XLA
    source: https://github.com/openxla/xla/blob/main/xla/xla_data.proto
    names:
      float64: F64
      float32: F32
      float16: F16
      bfloat16: BF16
      float8_e4m3fn: F8E4M3FN
      float8_e5m2: F8E5M2
      float8_e4m3: F8E4M3
      float8_e3m4: F8E3M4
      float8_e4m3fnuz: F8E4M3FNUZ
      float8_e5m2fnuz: F8E5M2FNUZ
      float8_e4m3b11fnuz: F8E4M3B11FNUZ
      float8_e8m0fnu: F8E8M0FNU
      float6_e2m3fn: F6E2M3FN
      float6_e3m2fn: F6E3M2FN
      float4_e2m1fn: F4E2M1FN
  gguf:
    title: ggml (llama.cpp)
    aliases: [ggml, llama.cpp, GGMLQuantizationType]
    source: https://github.com/ggml-org/ggml/blob/master/include/ggml.h
    names:
      float64: GGML_TYPE_F64
      float32: GGML_TYPE_F32
      float16: [GGML_TYPE_F16, ggml_fp16_t, ggml_half]
      bfloat16: [GGML_TYPE_BF16, ggml_bf16_t]
      mxfp4: [GGML_TYPE_MXFP4, block_mxfp4]
      nvfp4: [GGML_TYPE_NVFP4, block_nvfp4]
      q8_0: [GGML_TYPE_Q8_0, block_q8_0]
      q4_0: [GGML_TYPE_Q4_0, block_q4_0]
      q4_1: [GGML_TYPE_Q4_1, block_q4_1]
      q5_0: [GGML_TYPE_Q5_0, block_q5_0]
      q5_1: [GGML_TYPE_Q5_1, block_q5_1]
      q2_k: [GGML_TYPE_Q2_K, block_q2_K]
      q3_k: [GGML_TYPE_Q3_K, block_q3_K]
      q4_k: [GGML_TYPE_Q4_K, block_q4_K]
      q5_k: [GGML_TYPE_Q5_K, block_q5_K]
      q6_k: [GGML_TYPE_Q6_K, block_q6_K]
      iq4_nl: [GGML_TYPE_IQ4_NL, block_iq4_nl]
      iq4_xs: [GGML_TYPE_IQ4_XS, block_iq4_xs]
    not_in_catalog:
      q4_k_m: &mixes It names a file whose tensors have several formats. Most are q4_k in Q4_K_M, q5_k in Q5_K_M, and so on.
      q4_k_s: *mixes
      q5_k_m: *mixes
      q5_k_s: *mixes
      q3_k_m: *mixes
    packed:
      float16: ggml_half2
  onnx:
    title: ONNX
    aliases: [TensorProto, onnxruntime, ort]
    source: https://github.com/onnx/onnx/blob/main/onnx/onnx.in.proto
  safetensors:
    title: safetensors
    source: https://github.com/huggingface/safetensors
  numpy:
    title: NumPy
    aliases: [np]
    source: https://github.com/numpy/numpy
    names:
      float64: double
      float32: single
      float16: half
  ml_dtypes:
    title: ml_dtypes
    source: https://github.com/jax-ml/ml_dtypes
  mlir:
    title: MLIR
    aliases: [stablehlo]
    source: https://github.com/llvm/llvm-project/blob/main/mlir/include/mlir/IR/BuiltinTypes.td
  apfloat:
    title: LLVM's APFloat
    aliases: [llvm]
    source: https://github.com/llvm/llvm-project/blob/main/llvm/lib/Support/APFloat.cpp
  gfloat:
    title: gfloat
    source: https://github.com/graphcore-research/gfloat
  microfloats:
    title: Microfloats.jl
    source: https://github.com/MurrellGroup/Microfloats.jl
  torchao:
    title: torchao
    source: https://github.com/pytorch/ao
  # These write recipes, and have no names of their own for formats.
  compressed_tensors:
    title: llm-compressor
    note: >-
      llm-compressor quantizes with the compressed-tensors library, so its recipes are named
      compressed_tensors.
  modelopt:
    title: ModelOpt
    aliases: [TensorRT Model Optimizer, Model Optimizer]
    note: >-
      ModelOpt is short for NVIDIA's TensorRT Model Optimizer.
  quark:
    title: AMD Quark
