# What the site says of each library, in the order of the matrix's columns. A key is a report's target.
# `file` and `run` say how to run the snippets of findings.yaml, where those are not Python.
schema_version: 1
libraries:
  torch:
    title: PyTorch
    text: Its casts, its elementwise arithmetic and its matrix products.
    tracker: https://github.com/pytorch/pytorch/issues
  jax:
    title: JAX
    text: Its casts, arithmetic and matrix products, compiled by XLA in 64-bit mode.
    tracker: https://github.com/jax-ml/jax/issues
  tensorflow:
    title: TensorFlow
    text: Its eager casts, arithmetic and matrix products.
    tracker: https://github.com/tensorflow/tensorflow/issues
  mlx:
    title: MLX
    text: Apple's array library, in its CPU code. Its Metal and CUDA kernels are other code.
    tracker: https://github.com/ml-explore/mlx/issues
  tinygrad:
    text: Its casts on the CPU device, where it emulates FP8 with integer operations.
    tracker: https://github.com/tinygrad/tinygrad/issues
  numpy:
    title: NumPy
    text: float16, float32 and float64, with their arithmetic.
    tracker: https://github.com/numpy/numpy/issues
  ml_dtypes:
    text: The NumPy types for bfloat16, FP8, FP6 and FP4 that JAX, TensorFlow and ONNX use.
    tracker: https://github.com/jax-ml/ml_dtypes/issues
  onnx:
    title: ONNX reference
    text: The Cast operator in ONNX's reference evaluator. It is held to the tables of ONNX's own specification.
    tracker: https://github.com/onnx/onnx/issues
  onnxruntime:
    title: ONNX Runtime
    text: The Cast operator in the CPU provider. It is held to the tables of ONNX's specification.
    tracker: https://github.com/microsoft/onnxruntime/issues
  torchao:
    text: PyTorch's quantizers for MX, NVFP4 and FP8, in eager mode.
    tracker: https://github.com/pytorch/ao/issues
  compressed_tensors:
    title: compressed-tensors
    text: The weight quantizers behind llm-compressor, whose checkpoints vLLM loads.
    tracker: https://github.com/vllm-project/compressed-tensors/issues
  gguf:
    text: llama.cpp's Python package, which converts checkpoints to GGUF files and reads them.
    tracker: https://github.com/ggml-org/llama.cpp/issues
  ggml:
    text: The C library under llama.cpp, in its reference code, as the source of llama-cpp-python 0.3.38 has it.
    tracker: https://github.com/ggml-org/llama.cpp/issues
    file: snippet.c
    run: >-
      cc -D_GNU_SOURCE -Iggml/include -Iggml/src -ffunction-sections -fdata-sections -Wl,--gc-sections
      snippet.c -lm && ./a.out
    where: Do that in a clone of llama.cpp. The copy that was checked is vendor/llama.cpp in llama-cpp-python 0.3.38.
  cuda:
    title: CUDA
    text: The conversions in NVIDIA's headers. Without a GPU, their host code runs.
    file: snippet.cpp
    run: c++ -I$CUDA_HOME/include -I$CUDA_HOME/include/cccl snippet.cpp && ./a.out
    tags:
      - &software
        device: [NVIDIA H100 80GB HBM3, NVIDIA H200]
        to: &narrowest [float6_e2m3fn, float6_e3m2fn, float4_e2m1fn, float8_e8m0fnu]
        word: software
        text: >-
          This GPU has no instruction for FP6, FP4 or E8M0: those start at sm_100a. They ran the software path
          of CUDA's headers, on the GPU.
      - {<<: *software, from: *narrowest, to: []}
      - <<: *software
        to: &fp8 [float8_e4m3fn, float8_e5m2]
        overflow: nonsaturating
        text: This GPU's FP8 instructions always saturate. The other policy ran in software, on the GPU.
      - <<: *software
        from: float64
        to: *fp8
        overflow: saturate
        text: No instruction converts float64 to FP8. That ran in software, on the GPU.
  cutlass:
    title: CUTLASS
    text: NVIDIA's C++ templates for matrix kernels, in their host code, which makes their tests' references.
    tracker: https://github.com/NVIDIA/cutlass/issues
    file: snippet.cpp
    run: c++ -Wno-template-body -I$CUDA_HOME/include -I$CUDA_HOME/include/cccl snippet.cpp && ./a.out
  x86:
    text: The instructions of F16C and AVX512-BF16, on a real CPU.
    file: snippet.c
    run: cc -mavx512bf16 -mavx512vl snippet.c && ./a.out
    where: It needs a CPU with AVX512-BF16.
  arm:
    title: Arm (emulated)
    text: AArch64's scalar instructions for float16 and bfloat16, as QEMU emulates them. No Arm CPU ran.
    tags:
      - {word: emulated, text: "This ran under QEMU. It shows what the emulator does, and not what a CPU does."}
  gcc:
    title: GCC
    text: The types _Float16 and __bf16 for plain x86-64, where libgcc converts them in software.
  clang:
    title: Clang
    text: The types _Float16 and __bf16 for plain x86-64, where compiler-rt converts them in software.
    tracker: https://github.com/llvm/llvm-project/issues
    file: snippet.c
    run: clang --rtlib=compiler-rt snippet.c && ./a.out
  apfloat:
    title: LLVM APFloat
    text: The software floats with which LLVM and MLIR fold constants.
    tracker: https://github.com/llvm/llvm-project/issues
    file: snippet.cpp
    run: c++ snippet.cpp $(llvm-config --libs) && ./a.out
  eigen:
    title: Eigen
    text: The C++ types Eigen::half and Eigen::bfloat16, compiled for plain x86-64.
    tracker: https://gitlab.com/libeigen/eigen/-/issues
    file: snippet.cpp
    run: c++ snippet.cpp && ./a.out
  imath:
    title: Imath
    text: The C++ type half of OpenEXR, with and without the F16C instructions.
  fp16:
    title: FP16
    text: Maratyszcza's header for float16, which PyTorch and XNNPACK include.
  half-rs:
    text: Rust's crate half, on a CPU that has F16C.
    tracker: https://github.com/VoidStarKat/half-rs/issues
    file: snippet.rs
    run: cargo new -q demo && cp snippet.rs demo/src/main.rs && cd demo && cargo add -q half@=2.7.1 && cargo run -q
  cpython:
    title: Python's struct
    text: The format code e of the standard library. It raises OverflowError for a value that is too large.
  java:
    title: Java
    text: OpenJDK's Float.floatToFloat16, and the class Float16 of its incubating vector module.
    tracker: https://bugs.openjdk.org
    file: Snippet.java
    run: java --add-modules jdk.incubator.vector Snippet.java
  dotnet:
    title: .NET
    text: The type System.Half.
    tracker: https://github.com/dotnet/runtime/issues
    file: snippet.cs
    run: dotnet run --file snippet.cs -p:PublishAot=false
  v8:
    title: V8
    text: JavaScript's own float16 in Node.js 26.10, through DataView and Math.f16round.
  float16-js:
    title: petamoriken/float16
    text: The npm package @petamoriken/float16, for JavaScript engines that have no float16.
  gfloat:
    text: A Python library of generic floats, which serves other projects as a reference.
    tracker: https://github.com/graphcore-research/gfloat/issues
  apytypes:
    title: APyTypes
    text: A Python library that simulates floats of any widths, for hardware design.
  bitstring:
    text: A Python library for binary data, with types for bfloat16 and the MX elements.
    tracker: https://github.com/scott-griffiths/bitstring/issues
