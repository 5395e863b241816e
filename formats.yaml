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
    names: {torchao: NVFP4Tensor}
    note: An optional float32 scale covers the whole tensor. Libraries differ in how they compute both scales.
    source: torchao, TransformerEngine and TensorRT Model Optimizer

ambiguous:
  e4m3: [float8_e4m3fn, float8_e4m3, float8_e4m3fnuz]
  fp8_e4m3: [float8_e4m3fn, float8_e4m3, float8_e4m3fnuz]
  fp8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  float8: [float8_e4m3fn, float8_e5m2, float8_e4m3, float8_e4m3fnuz, float8_e5m2fnuz]
  fp6: [float6_e2m3fn, float6_e3m2fn]
  mxfp8: [mxfp8_e4m3, mxfp8_e5m2]
  mxfp6: [mxfp6_e2m3, mxfp6_e3m2]
