# What is known about the results in these reports. The compatibility matrix shows each note beside them.
notes:
  - target: x86
    to: [bfloat16]
    cause: flushes_subnormals
    text: >-
      This is documented behaviour. The instruction reference for VCVTNEPS2BF16 says that subnormal inputs
      count as zero and that subnormal results are flushed.
  - target: jax
    cause: flushes_subnormals
    text: >-
      JAX documents that its operations flush subnormal numbers to zero on some backends, in the part of its
      Sharp Bits page that lists differences from NumPy.
  - target: torchao
    cause: smallest_scale
    text: >-
      This is deliberate. A comment in to_mx, in mx_tensor.py, says that the divisor is kept at or above the
      smallest normal float32, because compiled kernels lose subnormals (PyTorch issue 125557).
  - target: onnx
    to: [float8_e8m0fnu]
    cause: different_policy
    text: >-
      The specification of Cast gives the largest value for infinity under saturate=1. The reference
      evaluator gives NaN.
  - target: onnxruntime
    to: [float8_e5m2, float8_e4m3fn]
    text: >-
      The specification of Cast asks for one rounding to nearest even. With saturate=0, an overflow is
      infinity in E5M2 and NaN in E4M3FN.
  - target: gguf
    from: [mxfp4]
    text: In the source of gguf's MXFP4, code 8 stands for +0, and there is no case for a NaN scale.
  - &software
    target: cuda
    device: NVIDIA H100 80GB HBM3
    to: &narrowest [float6_e2m3fn, float6_e3m2fn, float4_e2m1fn, float8_e8m0fnu]
    tag: software
    text: >-
      The H100 has no instruction for FP6, FP4 or E8M0: those start at sm_100a. This ran the software path
      of CUDA's headers, on the GPU.
  - {<<: *software, from: *narrowest, to: []}
  - <<: *software
    to: &fp8 [float8_e4m3fn, float8_e5m2]
    overflow: nonsaturating
    text: The H100's FP8 instructions always saturate. This ran the software path of CUDA's headers, on the GPU.
  - <<: *software
    from: [float64]
    to: *fp8
    overflow: saturate
    text: No instruction converts float64 to FP8. This ran the software path of CUDA's headers, on the GPU.
