# What the site says of each library, in the order of the matrix's columns. A key is a report's target.
# `file` and `run` say how to run the snippets of findings.yaml, where those are not Python.
schema_version: 1
libraries:
  torch:
    title: PyTorch
    text: These checks cover PyTorch's casts, elementwise arithmetic, matrix products and other kernels, in eager mode.
    tracker: https://github.com/pytorch/pytorch/issues
  inductor:
    title: torch.compile
    text: These checks cover PyTorch's kernels under torch.compile, as its backend Inductor compiles them for the CPU.
    tracker: https://github.com/pytorch/pytorch/issues
  jax:
    title: JAX
    text: >-
      These checks cover JAX's casts, arithmetic and kernels. They were compiled by XLA, with 64-bit types enabled.
      Its layer norm is jax.nn.standardize, followed by the weight and the bias.
    tracker: https://github.com/jax-ml/jax/issues
  tensorflow:
    title: TensorFlow
    text: These checks cover TensorFlow's casts, arithmetic and matrix products, in eager mode.
    tracker: https://github.com/tensorflow/tensorflow/issues
  mlx:
    title: MLX
    text: MLX is Apple's array library. Only its CPU code was checked. Its Metal and CUDA kernels may behave differently.
    tracker: https://github.com/ml-explore/mlx/issues
  tinygrad:
    text: These checks cover tinygrad's casts on the CPU. On the CPU, tinygrad emulates FP8 with integer operations.
    tracker: https://github.com/tinygrad/tinygrad/issues
  numpy:
    title: NumPy
    text: These checks cover NumPy's casts and arithmetic in float16, float32 and float64.
    tracker: https://github.com/numpy/numpy/issues
  ml_dtypes:
    text: ml_dtypes adds bfloat16, FP8, FP6 and FP4 types to NumPy. JAX, TensorFlow and ONNX use these types.
    tracker: https://github.com/jax-ml/ml_dtypes/issues
  onnx:
    title: ONNX reference
    text: >-
      These checks cover the Cast operator in ONNX's reference evaluator. Its results are compared with ONNX's
      specification of Cast.
    tracker: https://github.com/onnx/onnx/issues
  onnxruntime:
    title: ONNX Runtime
    text: >-
      These checks cover ONNX Runtime's Cast operator and some kernels, on the CPU. The casts are compared with ONNX's
      specification of Cast.
    tracker: https://github.com/microsoft/onnxruntime/issues
  torchao:
    text: torchao is PyTorch's quantization library. These checks cover its MX, NVFP4 and FP8 quantizers, in eager mode.
    tracker: https://github.com/pytorch/ao/issues
  compressed_tensors:
    title: compressed-tensors
    text: >-
      compressed-tensors has the weight quantizers that llm-compressor uses. vLLM loads the checkpoints that they write.
    tracker: https://github.com/vllm-project/compressed-tensors/issues
  gguf:
    text: >-
      gguf is llama.cpp's Python package. It writes and reads GGUF files, and llama.cpp uses it to convert checkpoints.
    tracker: https://github.com/ggml-org/llama.cpp/issues
  bitsandbytes:
    text: bitsandbytes has the NF4, FP4 and INT8 quantizers of QLoRA and LLM.int8(). Only its CPU code was checked.
    tracker: https://github.com/bitsandbytes-foundation/bitsandbytes/issues
  ggml:
    text: >-
      ggml is the C library that llama.cpp is built on. Only its plain C reference code was checked. The source came from
      llama-cpp-python 0.3.38.
    tracker: https://github.com/ggml-org/llama.cpp/issues
    file: snippet.c
    run: >-
      cc -D_GNU_SOURCE -Iggml/include -Iggml/src -ffunction-sections -fdata-sections -Wl,--gc-sections
      snippet.c -lm && ./a.out
    where: >-
      Run the command in a clone of llama.cpp. Floatproof checked the copy in llama-cpp-python 0.3.38, under
      vendor/llama.cpp.
  cuda:
    title: CUDA
    text: >-
      These checks cover the conversions in NVIDIA's CUDA headers. If a report names no GPU, the headers' host code ran on
      the CPU.
    file: snippet.cpp
    run: c++ -I$CUDA_HOME/include -I$CUDA_HOME/include/cccl snippet.cpp && ./a.out
    tags:
      - &software
        device: [NVIDIA H100 80GB HBM3, NVIDIA H200]
        to: &narrowest [float6_e2m3fn, float6_e3m2fn, float4_e2m1fn, float8_e8m0fnu]
        word: software
        text: >-
          This GPU has no instruction for FP6, FP4 or E8M0. Such instructions need sm_100a or later. So these casts
          ran on the GPU in software, with the fallback code in CUDA's headers.
      - {<<: *software, from: *narrowest, to: []}
      - <<: *software
        to: &fp8 [float8_e4m3fn, float8_e5m2]
        overflow: nonsaturating
        text: This GPU's FP8 instructions always saturate. So the casts that do not saturate ran on the GPU in software.
      - <<: *software
        from: float64
        to: *fp8
        overflow: saturate
        text: No instruction converts float64 to FP8. So these casts ran on the GPU in software.
  cutlass:
    title: CUTLASS
    text: >-
      CUTLASS is NVIDIA's C++ template library for matrix kernels. Only its host code was checked. CUTLASS's own tests use
      that code to compute their expected results.
    tracker: https://github.com/NVIDIA/cutlass/issues
    file: snippet.cpp
    run: c++ -Wno-template-body -I$CUDA_HOME/include -I$CUDA_HOME/include/cccl snippet.cpp && ./a.out
  x86:
    text: These checks cover the F16C and AVX512-BF16 instructions. They ran on a real CPU.
    file: snippet.c
    run: cc -mavx512bf16 -mavx512vl snippet.c && ./a.out
    where: You need a CPU that has AVX512-BF16.
  arm:
    title: Arm (emulated)
    text: >-
      These checks cover AArch64's scalar instructions for float16 and bfloat16. They ran in the emulator QEMU, and not on
      an Arm CPU.
    tags:
      - {word: emulated, text: "These checks ran in the emulator QEMU. A real Arm CPU may behave differently."}
  gcc:
    title: GCC
    text: >-
      These checks cover GCC's types _Float16 and __bf16. The code was compiled for baseline x86-64, so libgcc does the
      conversions in software.
  clang:
    title: Clang
    text: >-
      These checks cover Clang's types _Float16 and __bf16. The code was compiled for baseline x86-64, so compiler-rt does
      the conversions in software.
    tracker: https://github.com/llvm/llvm-project/issues
    file: snippet.c
    run: clang --rtlib=compiler-rt snippet.c && ./a.out
  apfloat:
    title: LLVM APFloat
    text: APFloat is LLVM's software floating-point library. LLVM and MLIR use it to fold constants.
    tracker: https://github.com/llvm/llvm-project/issues
    file: snippet.cpp
    run: c++ snippet.cpp $(llvm-config --libs) && ./a.out
  eigen:
    title: Eigen
    text: These checks cover the C++ types Eigen::half and Eigen::bfloat16. The code was compiled for baseline x86-64.
    tracker: https://gitlab.com/libeigen/eigen/-/issues
    file: snippet.cpp
    run: c++ snippet.cpp && ./a.out
  imath:
    title: Imath
    text: Imath has the C++ type half that OpenEXR uses. It was checked with and without the F16C instructions.
  fp16:
    title: FP16
    text: FP16 is a header-only float16 library by Maratyszcza. PyTorch and XNNPACK include it.
  half-rs:
    text: These checks cover the Rust crate half. They ran on a CPU that has the F16C instructions.
    tracker: https://github.com/VoidStarKat/half-rs/issues
    file: snippet.rs
    run: cargo new -q demo && cp snippet.rs demo/src/main.rs && cd demo && cargo add -q half@=2.7.1 && cargo run -q
  cpython:
    title: Python's struct
    text: >-
      These checks cover the float16 format code "e" of Python's struct module. Packing a value that is too large raises
      OverflowError.
  java:
    title: Java
    text: >-
      These checks cover OpenJDK's method Float.floatToFloat16, and the class Float16 in the module jdk.incubator.vector.
    tracker: https://bugs.openjdk.org
    file: Snippet.java
    run: java --add-modules jdk.incubator.vector Snippet.java
  dotnet:
    title: .NET
    text: These checks cover System.Half, which is .NET's float16 type.
    tracker: https://github.com/dotnet/runtime/issues
    file: snippet.cs
    run: dotnet run --file snippet.cs -p:PublishAot=false
  v8:
    title: V8
    text: These checks cover JavaScript's built-in float16 support in Node.js 26.10. They call DataView and Math.f16round.
  float16-js:
    title: petamoriken/float16
    text: The npm package @petamoriken/float16 adds float16 to JavaScript engines that do not have it.
  gfloat:
    text: gfloat is a Python library of generic floating-point formats. Other projects use it as a reference.
    tracker: https://github.com/graphcore-research/gfloat/issues
  apytypes:
    title: APyTypes
    text: >-
      APyTypes is a Python library for hardware design. It simulates floats with any number of exponent and mantissa bits.
  bitstring:
    text: bitstring is a Python library for binary data. It has types for bfloat16 and for the elements of the MX formats.
    tracker: https://github.com/scott-griffiths/bitstring/issues
