# Each distinct deviation in the saved reports, the most harmful first. The manual's recording.md describes the keys.
# An id is an address that people link to: never change one.
schema_version: 1
sections:
  - title: Ordinary values
    text: The input occurs in real tensors, and the result is far from right.
    findings:
      - id: torchao-fp8-zeros-become-nan
        library: torchao
        title: An FP8 row, tile or tensor of zeros is quantized to NaN.
        shows_as:
          - {cause: nan_from_finite, to: [float8_e4m3fn_tensor, float8_e4m3fn_row, float8_e4m3fn_1x128, float8_e4m3fn_128x128]}
        input: a 1 × 1 matrix whose value is 0
        snippet: |
          import torch
          from torchao.quantization import Float8Tensor, PerRow
          quantized = Float8Tensor.from_hp(torch.zeros(1, 1), torch.float8_e4m3fn, PerRow())
          print(quantized.dequantize().item())
        got: nan
        right: "0.0"
        engine: stored([0], "e4m3fn_row")
        rule: A finite input must not become NaN.
        working: The largest magnitude is 0, so the scale is 0 / 448 = 0. Each element is then 0 / 0, which is NaN.
        known: To avoid the NaN, pass hp_value_lb=1e-12 to Float8Tensor.from_hp. That option is off by default.
        reported: https://github.com/pytorch/ao/issues/4713
      - id: torchao-nvfp4-zeros-become-nan
        library: torchao
        title: A tensor that is all zeros is quantized to NaN in NVFP4, if the tensor scale is computed from the tensor.
        shows_as: [{cause: nan_from_finite, to: nvfp4}]
        input: one block of 16 zeros
        snippet: |
          import torch
          from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
          x = torch.zeros(1, 16)
          quantized = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
          print(quantized.dequantize()[0, 0].item())
        got: nan
        right: "0.0"
        engine: stored([0], "nvfp4")
        rule: A finite input must not become NaN.
        working: The tensor scale is 0 / (448 × 6) = 0. Each block scale is then 0 / 0, which is NaN.
        known: This API is a prototype. A block of zeros in a tensor that has other values is not affected.
        source: https://github.com/pytorch/ao/blob/v0.18.0/torchao/prototype/mx_formats/nvfp4_tensor.py
      - id: jax-fp4-six-to-integer
        library: jax
        title: On the CPU, casting the FP4 value 6 to an integer returns the integer type's largest value.
        shows_as: [{op: convert, from: float4_e2m1fn, cause: [overflow_threshold, unexplained]}]
        input: 6, from float4_e2m1fn to int32
        snippet: |
          import jax.numpy as jnp
          print(jnp.array(6, jnp.float4_e2m1fn).astype(jnp.int32))
        got: "2147483647"
        right: "6"
        engine: rounded(6, "fp4")
        rule: >-
          JAX compiles a cast to StableHLO's operation convert. StableHLO's specification says that a cast to an integer
          drops the fraction.
        working: 6 has no fraction and fits in int32, so the result is 6.
        source: https://github.com/openxla/stablehlo/blob/3c9301c116f97fbaf696959a0ede32712aec587b/docs/spec.md#convert
      - id: tinygrad-e5m2fnuz-zero
        library: tinygrad
        title: On the CPU, zero is encoded in E5M2FNUZ as 2^-15. Most other values below 2^-14 get wrong codes too.
        shows_as: [{to: float8_e5m2fnuz, cause: [special_to_constant, constant_output, unexplained]}]
        input: 0, to fp8e5m2fnuz
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([0.0], device="CPU")
          print(x.cast(dtypes.fp8e5m2fnuz).bitcast(dtypes.uint8).item())
        got: "4"
        right: "0"
        code_of: float8_e5m2fnuz
        engine: encode(0, "e5m2fnuz")
        rule: A cast must keep zero as zero.
        working: E5M2FNUZ holds 0 exactly, as the code 0. The code 4 is 2^-15.
        known: >-
          This happens where tinygrad emulates FP8 in float16. Pull request 18280 fixes this, and was merged after the
          release of 0.14.0.
        reported: https://github.com/tinygrad/tinygrad/pull/18280
      - id: jax-fp8-activations-become-nan
        library: jax
        title: In the FP8 formats without infinity, sigmoid, silu and gelu return NaN for ordinary inputs.
        shows_as: [{op: [sigmoid, silu, gelu_tanh], cause: intermediate_overflow}]
        input: gelu(8) in float8_e4m3fn, with the default approximate=True
        snippet: |
          import jax, jax.numpy as jnp
          print(float(jax.nn.gelu(jnp.array(8, jnp.float8_e4m3fn))))
        got: nan
        right: "8.0"
        engine: computed("gelu_tanh", "e4m3fn", 8)
        rule: A finite result must not become NaN.
        working: >-
          JAX rounds each step of the formula to FP8. The cube of 8 is 512, which is above 448, so it becomes NaN.
          For sigmoid and silu, exp(-x) overflows in the same way when x is -6.5 or less.
        known: To avoid the NaN, cast the input to float32 first.
        source: https://github.com/jax-ml/jax/blob/jax-v0.10.2/jax/_src/nn/functions.py

  - title: Very small or very large values
    text: The input is infinite or near the end of a range, and the result is far from right.
    findings:
      - id: onnxruntime-e4m3fn-overflow
        library: onnxruntime
        title: >-
          On the CPU, with saturate=0, magnitudes from 480 to just under 496 become 448 in E4M3FN. They should become NaN.
        shows_as: [{to: float8_e4m3fn, cause: [overflow_threshold, unexplained]}]
        input: 480, with saturate=0
        snippet: |
          import numpy as np, onnx, onnxruntime
          model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
              cast (float[1] x) => (float[1] y) {
                  small = Cast<to=17, saturate=0>(x)  # FLOAT8E4M3FN
                  y = Cast<to=1>(small)
              }""")
          session = onnxruntime.InferenceSession(model.SerializeToString())
          print(session.run(None, {"x": np.float32([480])})[0][0])
        got: "448.0"
        right: nan
        engine: rounded(480, "e4m3fn", overflow="nonsaturating")
        rule: With saturate=0, ONNX's specification of Cast requires NaN for a value that rounds to more than 448.
        working: >-
          480 = 1.875 × 2^8 needs no rounding, and is more than 448. ONNX Runtime does return NaN for 470 and for 500.
        known: The default, saturate=1, is not affected. With the default, 448 is the right result.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: onnxruntime-e5m2-overflow
        library: onnxruntime
        title: >-
          On the CPU, with saturate=0, magnitudes from 61440 to just under 65536 become NaN in E5M2. They should become
          infinity.
        shows_as: [{to: float8_e5m2, cause: [constant_output, unexplained]}]
        input: 61440, with saturate=0
        snippet: |
          import numpy as np, onnx, onnxruntime
          model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
              cast (float[1] x) => (float[1] y) {
                  small = Cast<to=19, saturate=0>(x)  # FLOAT8E5M2
                  y = Cast<to=1>(small)
              }""")
          session = onnxruntime.InferenceSession(model.SerializeToString())
          print(session.run(None, {"x": np.float32([61440])})[0][0])
        got: nan
        right: inf
        engine: rounded(61440, "e5m2")
        rule: With saturate=0, ONNX's specification of Cast requires infinity for a value that rounds to more than 57344.
        working: 61440 is halfway between 57344 and 65536. Rounding ties to even picks 65536, which is more than 57344.
        known: The default, saturate=1, is not affected.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: mlx-mx-scale-wraps
        library: mlx
        title: >-
          On the CPU, the MX scale of a block of tiny values wraps around to a huge scale. The values then dequantize to
          NaN, infinity or huge numbers.
        shows_as: [{to: [mxfp4, mxfp8_e4m3], cause: [scale_wraps, unexplained]}]
        input: a block whose values are all 1e-37, to MXFP8. The snippet prints the scale's code.
        snippet: |
          import mlx.core as mx
          codes, scales = mx.quantize(mx.full((1, 32), 1e-37), mode="mxfp8", stream=mx.cpu)
          print(scales.item())
        got: "252"
        right: "0"
        code_of: float8_e8m0fnu
        engine: scale([1e-37], "mxfp8_e4m3", "rceil")
        rule: Tiny values must not dequantize to NaN or infinity.
        working: >-
          The scale's exponent is ceil(log2(1e-37 / 448)) = -131, so its code would be -131 + 127 = -4. A byte wraps -4 to
          252. Clamping gives 0.
        known: >-
          In MXFP8 E4M3, this happens only if the block's largest value is below about 1.3e-36. MLX's Metal source clamps
          the exponent, so Apple's GPUs should not be affected. The Metal code was not run.
        source: https://github.com/ml-explore/mlx/blob/846d176227a0ac13d2667e58d2bb68b322109ab0/mlx/ops.cpp
      - id: compressed-tensors-mx-amax-overflows
        library: compressed_tensors
        title: >-
          The scale of an MX block becomes infinite if the block holds a value close to the maximum of the input's dtype.
        shows_as: [{cause: [amax_overflows, scale_clips]}]
        input: a block whose largest value is 3e38, to MXFP4. The snippet prints the scale's log2.
        snippet: |
          import torch
          from compressed_tensors.quantization import preset_name_to_scheme, utils
          weights = preset_name_to_scheme("MXFP4A16", ["Linear"]).weights
          scale, _ = utils.calculate_qparams(torch.zeros(1), torch.tensor([3e38]), weights)
          print(scale.log2().item())
        got: inf
        right: "126.0"
        engine: scale([3e38], "mxfp4", "even") - 127
        rule: A finite block must get a finite scale.
        working: >-
          3e38 is about 1.76 × 2^127. The library rounds that up to 2^128, which is infinity in float32. Without the
          overflow, the library's own rule gives the scale 2^128 / 4 = 2^126.
        known: >-
          For MXFP4 and MXFP8, the fault needs a value of at least 57344 in float16, or about 2.98e38 in float32. Real
          weights are far smaller.
        source: https://github.com/vllm-project/compressed-tensors/blob/0.21.0/src/compressed_tensors/quantization/utils/mxfp_utils.py
      - id: ggml-ue4m3-top-binade
        library: ggml
        title: The reference NVFP4 quantizer stores every block scale from 248 up as 448.
        shows_as: [{to: ue4m3, cause: overflow_threshold}, {to: nvfp4, cause: unexplained, unit: scales}]
        input: 256, to UE4M3
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%d\n", ggml_fp32_to_ue4m3(256.0f)); }
        got: "126"
        right: "120"
        code_of: ue4m3
        engine: encode(256, "ue4m3")
        rule: A value that the format holds exactly must be stored unchanged.
        working: >-
          UE4M3, the format of NVFP4's block scales, holds 256 exactly. A block's scale is its largest weight / 6, so the
          fault needs a weight of at least 6 × 248 = 1,488.
        known: >-
          The fault needs a weight of at least 1,488, and real weights are far smaller. llama-quantize offers no NVFP4
          file type. llama.cpp's checkpoint converter copies NVFP4 scales unchanged, so it is not affected. A TODO comment
          in ggml plans a fix.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-impl.h#L538
      - id: cutlass-half-toward-zero-overflow
        library: cutlass
        title: In host code only, rounding toward zero into float16 turns 65536 and larger values into infinity.
        shows_as: [{to: float16, cause: overflow_threshold}]
        input: "65536"
        snippet: |
          #include <cstdio>
          #include <cutlass/numeric_conversion.h>
          using namespace cutlass;
          int main() {
              NumericConverter<half_t, float, FloatRoundStyle::round_toward_zero> convert;
              printf("%g\n", float(convert(65536.0f)));
          }
        got: inf
        right: "65504"
        engine: rounded(65536, "float16", rounding="toward_zero")
        rule: A comment on the converter says "Round toward zero", so the result must not be larger than the input.
        working: The largest float16 value that is not above 65536 is 65504.
        known: GPU code calls __float2half_rz instead. The default rounding is not affected.
        source: https://github.com/NVIDIA/cutlass/blob/v4.3.5/include/cutlass/numeric_conversion.h#L448-L476
      - id: torchao-rceil-smallest-scale
        library: torchao
        title: With the scale rule RCEIL, a block that gets the smallest MX scale is not scaled at all, and becomes zeros.
        shows_as: [{cause: smallest_scale, scale_rule: rceil}]
        input: a block whose values are all 2^-120, to MXFP8. The snippet prints an element.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
          x = torch.full((1, 32), 2.0**-120)
          scales, elements = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
          print(elements[0, 0].item())
        got: "0.0"
        right: "128.0"
        engine: stored([2**-120], "mxfp8_e4m3", "rceil") * 2**127
        rule: Each element must be its input divided by the scale that is stored.
        working: >-
          The stored scale is 2^-127, so the element is 2^-120 / 2^-127 = 128. torchao divides by 1 instead, and 2^-120
          rounds to 0.
        known: >-
          This API is a prototype. In MXFP8 E4M3, this happens only if the block's largest value is below about 2.6e-36.
          Pull request 4725 fixes this, and was merged after the release of 0.18.0.
        source: https://github.com/pytorch/ao/blob/v0.18.0/torchao/prototype/mx_formats/mx_tensor.py
        reported: https://github.com/pytorch/ao/pull/4725
      - id: ggml-mxfp4-scale-wraps
        library: ggml
        title: If all of a block's values are below 2^-125, its MXFP4 scale comes from a cast that C leaves undefined.
        shows_as: [{cause: scale_wraps}]
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[32] = {0x1p-126f};
              block_mxfp4 block;
              quantize_row_mxfp4_ref(x, &block, 32);
              printf("%d\n", block.e);
          }
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-quants.c#L365
        <<: &undefined_cast
          input: a block whose largest value is 2^-126. The snippet prints the scale's code.
          got: "255"
          right: "0"
          code_of: float8_e8m0fnu
          engine: scale([2**-126], "mxfp4")
          rule: A finite block must not get the scale code 255, which means NaN. ggml's own validation rejects that code.
          working: >-
            The code is computed as floor(log2(2^-126)) - 2 + 127 = -1, and then cast from a float to a byte. On x86-64
            that cast gives 255. Clamping gives 0.
          known: Other CPUs may give another code. The block dequantizes to zeros, so the error is below 2.4e-38.
      - id: gguf-mxfp4-scale-wraps
        library: gguf
        title: >-
          If all of a block's values are below 2^-125, its MXFP4 scale comes from a cast that NumPy and C leave undefined.
        shows_as: [{cause: scale_wraps}]
        snippet: |
          import gguf, numpy as np
          print(gguf.quantize(np.full(32, 2.0**-126, np.float32), gguf.GGMLQuantizationType.MXFP4)[0])
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/gguf-py/gguf/quants.py#L729
        <<: *undefined_cast
      - id: gfloat-e8m0-underflow
        library: gfloat
        title: Rounding to E8M0 can return a value below the format's range. That value is then encoded as an invalid code.
        shows_as: [{cause: exponent_wraps}]
        input: 2^-128
        snippet: |
          import gfloat, numpy as np
          from gfloat.formats import format_info_ocp_e8m0 as e8m0
          rounded = gfloat.round_ndarray(e8m0, np.array([2.0**-128]), sat=True)
          print(gfloat.encode_ndarray(e8m0, rounded)[0])
        got: "18446744073709551615"
        right: "0"
        code_of: float8_e8m0fnu
        engine: encode(2**-128, "e8m0")
        rule: The docs of round_ndarray say that every result is one of the format's values.
        working: >-
          The smallest E8M0 value is 2^-127, so 2^-128 saturates to 2^-127. gfloat keeps 2^-128, whose code would be -1.
        known: Pull request 66 fixes this, and was merged after the release of 0.5.2.
        reported: https://github.com/graphcore-research/gfloat/issues/62
      - id: onnx-e8m0-infinity
        library: onnx
        title: With the default options, saturate=1 and rounding up, infinity becomes NaN in E8M0.
        shows_as: [{overflow: saturate, rounding: toward_positive, cause: different_policy}]
        input: infinity
        snippet: |
          import numpy as np, onnx, onnx.reference
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (float[1] x) => (float8e8m0[1] y) { y = Cast<to=24, saturate=1, round_mode="up">(x) }""")
          y, = onnx.reference.ReferenceEvaluator(model).run(None, {"x": np.float32([np.inf])})
          print(y.view(np.uint8)[0])
        got: "255"
        right: "254"
        code_of: float8_e8m0fnu
        engine: encode("inf", "e8m0", overflow="saturate")
        rule: For these options, the table in ONNX's specification of Cast requires the largest value.
        working: The largest E8M0 value is 2^127. Its code is 127 + 127 = 254.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: onnx-e8m0-out-of-range
        library: onnx
        title: >-
          With saturate=0 and rounding to nearest, zero and values below the range become 2^-127 in E8M0. They should
          become NaN.
        shows_as: [{overflow: nonsaturating, cause: ignores_own_specification}]
        input: "0"
        snippet: |
          import numpy as np, onnx, onnx.reference
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (float[1] x) => (float8e8m0[1] y) { y = Cast<to=24, saturate=0, round_mode="nearest">(x) }""")
          y, = onnx.reference.ReferenceEvaluator(model).run(None, {"x": np.float32([0])})
          print(y.view(np.uint8)[0])
        got: "0"
        right: "255"
        code_of: float8_e8m0fnu
        engine: encode("nan", "e8m0")
        rule: >-
          For these options, the table in ONNX's specification of Cast requires NaN for 0, and for any value outside the
          range.
        working: E8M0 has no zero. Its range is 2^-127 to 2^127, and its NaN is the code 255.
        known: >-
          Neither option is a default. Values just above the range are also kept finite: they become 2^127.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: mlx-gelu-overflow
        library: mlx
        title: gelu returns infinity for the largest inputs. In float16, that starts at 32768.
        shows_as: [{op: gelu, cause: intermediate_overflow}]
        input: gelu(32768) in float16
        snippet: |
          import mlx.core as mx, mlx.nn as nn
          mx.set_default_device(mx.cpu)
          print(nn.gelu(mx.array([32768], mx.float16)).item())
        got: inf
        right: "32768.0"
        engine: computed("gelu", "float16", 32768)
        rule: A finite result must not become infinity.
        working: MLX computes x * (1 + erf(x / sqrt(2))) / 2. The product is 65536, which overflows float16 before it is halved.
        known: In bfloat16 and float32, the overflow starts at 2^127.
        source: https://github.com/ml-explore/mlx/blob/main/python/mlx/nn/layers/activations.py
      - id: torch-gelu-overflow
        library: torch
        title: On the CPU, gelu returns infinity for bfloat16 and float32 inputs of 2^127 or more.
        shows_as: [{op: gelu, cause: intermediate_overflow}]
        input: gelu(2^127) in bfloat16, in a tensor of two elements
        snippet: |
          import torch
          x = torch.full((2,), 2.0**127, dtype=torch.bfloat16)
          print(torch.nn.functional.gelu(x)[0].item())
        got: inf
        right: "1.7014118346046923e+38"
        engine: computed("gelu", "bfloat16", 2**127)
        rule: A finite result must not become infinity.
        working: For a large x, gelu(x) is x. The inputs that give infinity are exactly those for which 2x overflows float32.
        known: >-
          The fault is on the oneDNN path, which a tensor of one element does not take. That path also returns NaN for +Inf,
          which the linked issue reports.
        source: https://github.com/pytorch/pytorch/issues/185770
      - id: mlx-exp-early-overflow
        library: mlx
        title: On the CPU, exp returns infinity for inputs between 88 and 88.72, in float32 and bfloat16.
        shows_as: [{op: exp, cause: unexplained}]
        input: exp(88.5) in bfloat16
        snippet: |
          import mlx.core as mx
          mx.set_default_device(mx.cpu)
          print(mx.exp(mx.array([88.5], mx.bfloat16)).item())
        got: inf
        right: "2.7249173913590775e+38"
        engine: computed("exp", "bfloat16", 88.5)
        rule: A finite result must not become infinity.
        working: exp(88.5) is 2.72e38, and the largest bfloat16 value is 3.39e38. MLX returns infinity for every input above 88.
        source: https://github.com/ml-explore/mlx/blob/main/mlx/backend/cpu/simd/math.h

  - title: A NaN is lost
    text: A NaN becomes a number or an infinity, which hides an earlier error.
    findings:
      - id: apfloat-e8m0-nan
        library: apfloat
        title: E8M0's NaN, converted to float32, gets the bits of infinity.
        shows_as: [{from: float8_e8m0fnu, cause: nan_lost}]
        input: the code ff
        snippet: |
          #include <cstdio>
          #include <llvm/ADT/APFloat.h>
          using llvm::APFloat;
          int main() {
              APFloat x(APFloat::Float8E8M0FNU(), llvm::APInt(8, 0xff));
              bool inexact;
              x.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven, &inexact);
              printf("%g\n", x.convertToFloat());
          }
        got: inf
        right: nan
        engine: float(decode(0xff, "e8m0"))
        rule: A conversion must keep NaN as NaN.
        working: >-
          The E8M0 code ff is NaN. E8M0 has no mantissa bits, so the float32 gets an exponent of all ones and a mantissa
          of 0. Those are the bits of infinity.
        known: A fix has been merged, but is not in this release.
        reported: https://github.com/llvm/llvm-project/pull/214919

  - title: Wrong finfo or nextafter
    text: A function that describes a format, such as finfo or nextafter, returns a wrong answer.
    findings:
      - id: torch-e5m2fnuz-eps
        library: torch
        title: finfo reports an eps for float8_e5m2fnuz that is half the true value.
        shows_as: [{op: constants, from: float8_e5m2fnuz, cause: [unexplained, wrong_constant]}]
        input: torch.finfo(torch.float8_e5m2fnuz)
        snippet: |
          import torch
          print(torch.finfo(torch.float8_e5m2fnuz).eps)
        got: "0.125"
        right: "0.25"
        engine: computed("next_after", "e5m2fnuz", 1, 2) - 1
        rule: eps is the gap between 1 and the next value. PyTorch's docs also require that 1.0 + eps != 1.0.
        working: >-
          The format has 2 mantissa bits, so the value after 1 is 1.25, and the gap is 0.25. With the reported eps, 1 +
          0.125 rounds back to 1.
        known: >-
          For float8_e5m2, which has the same precision, finfo reports 0.25. The docs of finfo list only the types of 16
          bits or more.
        source: https://github.com/pytorch/pytorch/blob/1f54397e0eacaf279b110cf1ced694dd36ee3740/docs/source/type_info.md
      - id: jax-e8m0-nextafter
        library: jax
        title: On the CPU, nextafter can step the wrong way in E8M0. From 1 toward 2, it returns 0.5.
        shows_as: [{op: next_after, from: float8_e8m0fnu, cause: unexplained}]
        input: from 1 toward 2
        snippet: |
          import jax.numpy as jnp
          one, two = jnp.array([1, 2], jnp.float8_e8m0fnu)
          print(float(jnp.nextafter(one, two)))
        got: "0.5"
        right: "2.0"
        engine: computed("next_after", "e8m0", 1, 2)
        rule: JAX's docs say that nextafter returns the next representable value in the direction of its second argument.
        working: E8M0 holds only powers of two, so the value after 1 is 2.
        source: https://github.com/jax-ml/jax/blob/jax-v0.10.2/jax/_src/lax/lax.py
      - id: jax-fnuz-nextafter
        library: jax
        title: On the CPU, nextafter returns NaN in the FNUZ formats when it steps from a negative value to zero.
        shows_as: [{op: next_after, cause: negative_zero_as_nan}]
        input: from -2^-10 toward 0, in float8_e4m3fnuz
        snippet: |
          import jax.numpy as jnp
          tiny, zero = jnp.array([-2.0**-10, 0], jnp.float8_e4m3fnuz)
          print(float(jnp.nextafter(tiny, zero)))
        got: nan
        right: "0.0"
        engine: computed("next_after", "e4m3fnuz", -2**-10, 0)
        rule: JAX's docs say that nextafter returns the next representable value in the direction of its second argument.
        working: >-
          -2^-10 is the negative value nearest to zero, so the next value is 0. JAX returns the code 0x80. That code is -0
          in most formats, but NaN in the FNUZ formats.
        source: https://github.com/jax-ml/jax/blob/jax-v0.10.2/jax/_src/lax/lax.py

  - title: One step off
    text: >-
      The library promises the right result, and returns the value next to it. This breaks a bit-for-bit comparison, and
      seldom does more harm.
    findings:
      - id: torchao-rceil-log2
        library: torchao
        title: >-
          With the scale rule RCEIL, a scale that is just above a power of two is rounded down. It should be rounded up.
        shows_as: [{cause: inexact_log2}]
        input: a block whose values are all 3.5000002, to MXFP8. The snippet prints the scale's code.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
          x = torch.full((1, 32), 3.5 + 2.0**-22)
          scales, elements = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
          print(scales.view(torch.uint8).item())
        got: "120"
        right: "121"
        code_of: float8_e8m0fnu
        engine: scale([3.5 + 2**-22], "mxfp8_e4m3", "rceil")
        rule: >-
          torchao's docs say that RCEIL rounds up the ratio of the block's largest value to the format's.
        working: >-
          3.5000002 / 448 is just above 2^-7, so the scale should be 2^-6. In float32, the logarithm of that ratio comes
          out as exactly -7, so torchao picks 2^-7.
        known: >-
          This API is a prototype. The harm is tiny: the block's largest value dequantizes about one part in ten million
          too small. Pull request 4725 fixes this, and was merged after the release of 0.18.0.
        source: https://github.com/pytorch/ao/blob/v0.18.0/torchao/prototype/mx_formats/config.py
        reported: https://github.com/pytorch/ao/pull/4725
      - id: torch-e8m0-smallest
        library: torch
        title: Values between 2^-127 and 1.5 × 2^-127 round up to 2^-126 in E8M0, though 2^-127 is nearer.
        shows_as: [{to: float8_e8m0fnu, cause: [underflow_threshold, unexplained]}]
        snippet: |
          import torch
          print(torch.tensor(1.25 * 2.0**-127).to(torch.float8_e8m0fnu).view(torch.uint8).item())
        rule: A comment in Float8_e8m0fnu.h says that the cast rounds to nearest.
        known: These inputs are subnormal in float32, and the result is one step off.
        source: https://github.com/pytorch/pytorch/blob/cf30153c4c131c8164ee7798e5022d810682e2cb/torch/headeronly/util/Float8_e8m0fnu.h
        <<: &smallest_e8m0
          input: 1.25 × 2^-127, which is about 7e-39
          got: "1"
          right: "0"
          code_of: float8_e8m0fnu
          engine: encode(1.25 * 2**-127, "e8m0", "nearest_away")
          working: >-
            The neighbours are 2^-127 and 2^-126. The midpoint between them is 1.5 × 2^-127, and the input is below the
            midpoint.
      - id: onnxruntime-e8m0-direction
        library: onnxruntime
        title: >-
          On the CPU, a cast from float64 to E8M0 can round the wrong way. For example, it can round down when asked to
          round up.
        shows_as: [{to: float8_e8m0fnu, cause: double_rounding}]
        input: 1 + 2^-52, with round_mode="up"
        snippet: |
          import numpy as np, onnx, onnxruntime
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (double[1] x) => (float[1] y) {
                  small = Cast<to=24, round_mode="up">(x)  # FLOAT8E8M0
                  y = Cast<to=1>(small)
              }""")
          session = onnxruntime.InferenceSession(model.SerializeToString())
          print(session.run(None, {"x": np.float64([1 + 2**-52])})[0][0])
        got: "1.0"
        right: "2.0"
        engine: rounded(1 + 2**-52, "e8m0", rounding="toward_positive")
        rule: ONNX's specification of Cast says that the mode "up" rounds away from zero.
        working: >-
          The input is above 1, and the next power of two is 2. ONNX Runtime first rounds the input to float32, which
          gives exactly 1.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: bitstring-bfloat16-sticky-bits
        library: bitstring
        title: Packing a bfloat ignores the low bits of the input, so a value just above a tie is rounded as a tie.
        shows_as: [{to: bfloat16, cause: lost_sticky_bits}]
        input: 1 + 2^-8 + 2^-23, which is a float32
        snippet: |
          import bitstring
          print(bitstring.Bits(bfloat=1 + 2**-8 + 2**-23).bfloat)
        got: "1.0"
        right: "1.0078125"
        engine: rounded(1 + 2**-8 + 2**-23, "bfloat16")
        rule: bitstring's release notes say that bfloat values are rounded to nearest, with ties to even.
        working: >-
          The neighbours are 1 and 1.0078125. The midpoint between them is 1 + 2^-8, and the input is above the midpoint.
        known: The rounding is done by tibs, a dependency of bitstring. tibs 2.0.2 was checked.
        source: https://pypi.org/project/bitstring/5.0.0/
      - id: dotnet-half-fma
        library: dotnet
        title: Half.FusedMultiplyAdd rounds twice, through float32.
        shows_as: [{op: fma, cause: double_rounding}]
        input: 320 × 128.25 + 2^-24
        snippet: |
          Half y = Half.FusedMultiplyAdd((Half)320, (Half)128.25, Half.Epsilon);
          Console.WriteLine((double)y);
        rule: >-
          The docs say that the result is "computed as one ternary operation". The method belongs to the interface
          IFloatingPointIeee754, and IEEE 754's fused multiply-add rounds once.
        source: https://learn.microsoft.com/en-ca/dotnet/api/system.half.fusedmultiplyadd?view=net-6.0
        <<: &fused
          got: "41024"
          right: "41056"
          engine: computed("fma", "float16", 320, 128.25, 2**-24)
          working: >-
            320 × 128.25 = 41040, which is the midpoint of 41024 and 41056. Adding 2^-24 puts the sum above the midpoint.
            float32 loses the 2^-24, and the tie then goes to 41024.
      - id: half-rs-double-rounding
        library: half-rs
        title: On an x86 CPU with F16C, f16::from_f64 rounds twice, through float32.
        shows_as: [{cause: double_rounding}]
        input: 2047.5 - 2^-26
        snippet: |
          fn main() {
              println!("{}", half::f16::from_f64(2047.4999999850988).to_f64());
          }
        got: "2048"
        right: "2047"
        engine: rounded(2047.4999999850988, "float16")
        rule: >-
          The docs of from_f64 say that values are "truncated and rounded to the nearest representable" value. This result
          is too large, so truncation does not explain it.
        working: >-
          The neighbours are 2047 and 2048, and the input is below their midpoint. float32 rounds the input up to 2047.5,
          and that tie then goes to 2048.
        source: https://github.com/VoidStarKat/half-rs/blob/v2.7.1/src/binary16.rs#L88-L92
        reported: https://github.com/VoidStarKat/half-rs/issues/116
      - id: clang-integer-to-bfloat16
        library: clang
        title: On x86-64, a cast from a 32-bit or 64-bit integer to __bf16 rounds twice, through float.
        shows_as: [{cause: double_rounding}]
        input: 2^24 + 2^16 + 1
        snippet: |
          #include <stdio.h>
          int main(void) {
              volatile int x = 16842753;
              volatile __bf16 y = x;
              printf("%.0f\n", (double)y);
          }
        got: "16777216"
        right: "16908288"
        engine: rounded(16842753, "bfloat16")
        rule: LLVM's language reference says that sitofp, the instruction for this cast, rounds to nearest.
        working: >-
          The neighbours are 2^24 and 2^24 + 2^17. The input is 1 above their midpoint. float loses that 1, and the tie
          then goes to 2^24.
        known: Only integers above 2^24 are affected.
        source: https://llvm.org/docs/LangRef.html#sitofp-to-instruction
        reported: https://github.com/llvm/llvm-project/pull/71658
      - id: java-float16-text
        library: java
        title: Float16.valueOf(String) rounds twice, through double, if the result is subnormal.
        shows_as: [{op: parse, cause: double_rounding}]
        input: text that is just above 2^-25
        snippet: |
          import jdk.incubator.vector.Float16;
          public class Snippet {
              public static void main(String[] arguments) {
                  Float16 y = Float16.valueOf("2.98023223876953125000001E-8");
                  System.out.println(Float16.float16ToRawShortBits(y));
              }
          }
        got: "0"
        right: "1"
        code_of: float16
        engine: encode("2.98023223876953125000001E-8", "float16")
        rule: The docs say that the text is rounded once, to the nearest Float16 value.
        working: >-
          The neighbours are 0 and 2^-24, and the text is just above their midpoint. double rounds the text to exactly
          2^-25, and that tie then goes to 0.
        known: The class is in an incubator module.
        source: https://github.com/openjdk/jdk/blob/646b7eca6b9db6dcb2cc8187c07ce9e9287cc6c0/src/jdk.incubator.vector/share/classes/jdk/incubator/vector/Float16.java

  - title: Documented
    text: These results differ from the exact result on purpose. The library's docs or source say so.
    findings:
      - id: jax-flushes-subnormals
        library: jax
        kind: documented
        title: On the CPU, subnormal float32, bfloat16 and float64 values count as zero. So does E8M0's 2^-127.
        shows_as:
          - {cause: flushes_subnormals}
          - {from: float8_e8m0fnu, op: [add, sub, mul, div, sqrt, minimum, maximum], cause: [unexplained, far_operand_dropped]}
          - {from: [float32, bfloat16, float64], op: [next_after, minimum_number, maximum_number], cause: unexplained}
        input: 2^-127 + 0, in float32
        snippet: |
          import jax.numpy as jnp, numpy as np
          tiny, zero = jnp.array(np.float32([2.0**-127, 0]))
          print(float(tiny + zero))
        got: "0.0"
        right: "5.877471754111438e-39"
        engine: computed("add", "float32", 2**-127, 0)
        rule: IEEE 754 keeps subnormal values.
        working: 2^-127 is below 2^-126, the smallest normal float32. So it is subnormal, and is read as 0.
        known: JAX's page "The Sharp Bits" says that some backends flush subnormal numbers to zero.
        source: https://github.com/jax-ml/jax/blob/jax-v0.10.2/docs/notebooks/Common_Gotchas_in_JAX.md
      - id: tensorflow-flushes-subnormals
        library: tensorflow
        kind: documented
        title: On the CPU, subnormal float32, bfloat16 and float64 values count as zero.
        shows_as:
          - {cause: flushes_subnormals}
          - {op: [next_after, maximum], cause: unexplained}
          - {op: [minimum, maximum], from: bfloat16, cause: position_dependent}
          - {op: maximum, from: float64, cause: position_dependent}
        input: 2^-127, from float32 to float64
        snippet: |
          import numpy as np, tensorflow as tf
          print(tf.cast(tf.constant(np.float32([2.0**-127])), tf.float64).numpy()[0])
        got: "0.0"
        right: "5.877471754111438e-39"
        engine: rounded(2**-127, "float64")
        rule: IEEE 754 keeps subnormal values.
        working: 2^-127 is below 2^-126, the smallest normal float32. So it is subnormal, and is read as 0.
        known: TensorFlow's source sets its worker threads to flush subnormals.
        source: https://github.com/openxla/xla/blob/08f16ae825d9ed1342a6bee87d186ee8827cec9b/xla/tsl/platform/threadpool.cc
      - id: tinygrad-flushes-subnormals
        library: tinygrad
        kind: documented
        title: Where tinygrad emulates FP8, subnormal values count as zero. In E4M3, those are the values below 2^-6.
        shows_as: [{cause: flushes_subnormals}, {from: float8_e5m2fnuz, cause: constant_output}]
        input: 2^-7, to fp8e4m3
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([2.0**-7], device="CPU")
          print(x.cast(dtypes.fp8e4m3).bitcast(dtypes.uint8).item())
        got: "0"
        right: "4"
        code_of: float8_e4m3fn
        engine: encode(2**-7, "e4m3fn")
        rule: The FP8 formats have subnormal values.
        working: The subnormals of E4M3 are multiples of 2^-9, and 2^-7 = 4 × 2^-9.
        known: A comment in the source says that subnormals are zero.
        source: https://github.com/tinygrad/tinygrad/blob/v0.14.0/tinygrad/codegen/decomp/dtype.py
      - id: x86-bfloat16-flush
        library: x86
        kind: documented
        title: The instruction that converts to bfloat16 treats subnormal inputs as zero.
        shows_as: [{cause: flushes_subnormals}]
        input: 2^-127
        snippet: |
          #include <immintrin.h>
          #include <stdio.h>
          int main(void) {
              volatile float x = 0x1p-127f;
              printf("%d\n", _mm_extract_epi16((__m128i)_mm_cvtneps_pbh(_mm_set1_ps(x)), 0));
          }
        got: "0"
        right: "64"
        code_of: bfloat16
        engine: encode(2**-127, "bfloat16")
        rule: IEEE 754 keeps subnormal values.
        working: The subnormals of bfloat16 are multiples of 2^-133, and 2^-127 = 64 × 2^-133.
        known: The reference for VCVTNEPS2BF16 says that subnormal inputs count as zero, and that results are flushed.
        source: https://felixcloutier.com/x86/vcvtneps2bf16
      - id: torchao-smallest-scale
        library: torchao
        kind: documented
        title: A block that gets the smallest MX scale is divided by twice that scale, so its values are halved.
        shows_as: [{cause: smallest_scale}]
        input: a block whose values are all 2^-120, to MXFP8. The snippet prints an element.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import to_mx
          scales, elements = to_mx(torch.full((1, 32), 2.0**-120), torch.float8_e4m3fn, 32)
          print(elements[0, 0].item())
        got: "64.0"
        right: "128.0"
        engine: stored([2**-120], "mxfp8_e4m3") * 2**127
        rule: Each element is its input divided by the scale that is stored.
        working: The stored scale is 2^-127, so the element is 2^-120 / 2^-127 = 128. torchao divides by 2^-126.
        known: >-
          A comment in to_mx says that this is a workaround, because compiled kernels lose subnormals. Only tiny blocks
          are affected: in MXFP8 E4M3, those whose values are below about 3e-36. Pull request 4725 removes the workaround,
          and was merged after the release of 0.18.0.
        source: https://github.com/pytorch/ao/blob/v0.18.0/torchao/prototype/mx_formats/mx_tensor.py
        reported: https://github.com/pytorch/ao/pull/4725
      - id: half-rs-bfloat16-sticky-bits
        library: half-rs
        kind: documented
        title: bf16::from_f64 ignores the low 32 bits of the input, so a value just above a tie is rounded as a tie.
        shows_as: [{to: bfloat16, cause: lost_sticky_bits}]
        input: 1 + 2^-8 + 2^-52
        snippet: |
          fn main() {
              println!("{}", half::bf16::from_f64(1.0039062500000002).to_f64());
          }
        got: "1"
        right: "1.0078125"
        engine: rounded(1.0039062500000002, "bfloat16")
        rule: IEEE 754 rounds the whole input to the nearest value.
        working: >-
          The neighbours are 1 and 1.0078125. The midpoint between them is 1 + 2^-8, and the input is above the midpoint.
        known: >-
          The docs say that values are "truncated and rounded to the nearest representable value". A comment in the source
          says that the low 32 bits are truncated.
        source: https://github.com/VoidStarKat/half-rs/blob/v2.7.1/src/bfloat/convert.rs#L28-L29
        reported: https://github.com/VoidStarKat/half-rs/issues/151
      - id: ggml-e8m0-nan
        library: ggml
        kind: documented
        title: An MXFP4 scale that is NaN is read as a number or an infinity.
        shows_as: [{cause: nan_lost, from: [float8_e8m0fnu, mxfp4]}]
        input: the code ff
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%g\n", ggml_e8m0_to_fp32(0xff)); }
        got: inf
        right: nan
        engine: float(decode(0xff, "e8m0"))
        working: The E8M0 code ff is NaN. ggml copies the code into the exponent of a float32, which gives infinity.
        known: Comments in the source say that ggml does not need to handle NaN.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-impl.h#L470
        <<: &nan_scale
          rule: A NaN scale makes every value in its block NaN.
      - id: gguf-e8m0-nan
        library: gguf
        kind: documented
        title: An MXFP4 block whose scale is NaN is read as numbers.
        shows_as: [{cause: nan_lost, from: mxfp4}]
        input: a block with the scale ff, and elements of 0
        snippet: |
          import gguf, numpy as np
          print(gguf.dequantize(np.uint8([0xFF] + [0] * 16), gguf.GGMLQuantizationType.MXFP4)[0])
        got: "0.0"
        right: nan
        engine: float(decode(0xff, "e8m0"))
        working: The E8M0 code ff is NaN, and NaN × 0 is NaN. gguf reads the code as a number.
        known: gguf is written to match ggml, and ggml's comments say that NaN is not handled.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-impl.h#L470
        <<: *nan_scale
      - id: ggml-ue4m3-nan
        library: ggml
        kind: documented
        title: An NVFP4 scale that is NaN is written as zero, and is read as zero.
        shows_as: [{cause: nan_lost, to: ue4m3}, {cause: nan_lost, from: [ue4m3, nvfp4]}]
        input: the code 7f
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%g\n", ggml_ue4m3_to_fp32(0x7f)); }
        got: "0"
        right: nan
        engine: float(decode(0x7f, "ue4m3"))
        working: The UE4M3 code 7f is NaN. ggml returns 0 for that code.
        known: >-
          Comments in the source say that a NaN scale is read as zero, and a TODO comment plans to reject such scales.
          Writing NaN is undocumented. ggml's reference quantizer never computes a NaN scale.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-cuda/common.cuh#L917
        <<: *nan_scale
      - id: gguf-ue4m3-nan
        library: gguf
        kind: documented
        title: An NVFP4 block whose scale is NaN is read as zeros.
        shows_as: [{cause: nan_lost, from: nvfp4}]
        input: four blocks with the scale 7f
        snippet: |
          import gguf, numpy as np
          print(gguf.dequantize(np.uint8([0x7F] * 4 + [0] * 32), gguf.GGMLQuantizationType.NVFP4)[0])
        got: "0.0"
        right: nan
        engine: float(decode(0x7f, "ue4m3"))
        working: The UE4M3 code 7f is NaN, and NaN × 0 is NaN. gguf reads that code as 0.
        known: gguf is written to match ggml, whose comments say that a NaN scale is read as zero.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/gguf-py/gguf/quants.py#L775
        <<: *nan_scale

  - title: "Not promised: rounding twice"
    text: >-
      These libraries first round to a wider format, and then round again. A tie is the midpoint of two neighbouring
      values. The first rounding can move an input onto a tie, and the second can then pick the farther neighbour. No
      clear promise of a single rounding was found in these libraries' docs.
    findings:
      - id: torch-double-rounding
        library: torch
        kind: unpromised
        title: Casts from float64 or from large integers to the small floats round twice, through float32.
        shows_as: [{op: convert, cause: double_rounding}]
        snippet: |
          import torch
          print(torch.tensor(1.0004882812500002, dtype=torch.float64).half().item())
        known: PyTorch's note on numerical accuracy does not promise correctly rounded casts.
        source: https://github.com/pytorch/pytorch/blob/14f77fc8fe0270626be13878dec8c6971c8f2143/docs/source/notes/numerical_accuracy.md
        <<: &just_past_a_tie
          input: 1 + 2^-11 + 2^-52, from float64 to float16
          got: "1.0"
          right: "1.0009765625"
          engine: rounded(1.0004882812500002, "float16")
          rule: IEEE 754 rounds the exact value once.
          working: >-
            The neighbours are 1 and 1.0009765625. The input is just above their midpoint, 1 + 2^-11. float32 rounds the
            input to the midpoint, and that tie then goes to 1.
      - id: jax-double-rounding
        library: jax
        kind: unpromised
        title: >-
          On the CPU, casts from float64 or from large integers to 16 bits round twice, through float32. So do casts from
          large integers to E8M0.
        shows_as: [{op: convert, cause: double_rounding}]
        snippet: |
          import jax, jax.numpy as jnp
          jax.config.update("jax_enable_x64", True)
          print(float(jnp.array(1.0039062500000002, jnp.float64).astype(jnp.bfloat16)))
        input: 1 + 2^-8 + 2^-52, from float64 to bfloat16
        right: "1.0078125"
        engine: rounded(1.0039062500000002, "bfloat16")
        working: >-
          The neighbours are 1 and 1.0078125. The input is just above their midpoint, 1 + 2^-8. float32 rounds the input
          to the midpoint, and that tie then goes to 1.
        known: >-
          JAX compiles a cast to StableHLO, whose specification does not say how a cast rounds. On some CPUs, the cast
          from float64 to float16 rounds only once.
        source: https://github.com/openxla/stablehlo/blob/3c9301c116f97fbaf696959a0ede32712aec587b/docs/spec.md#convert
        <<: *just_past_a_tie
      - id: tensorflow-double-rounding
        library: tensorflow
        kind: unpromised
        title: On the CPU, casts from float64 or from large integers to 16 bits round twice, through float32.
        shows_as: [{cause: double_rounding}]
        snippet: |
          import tensorflow as tf
          print(float(tf.cast(tf.constant(1.0004882812500002, tf.float64), tf.float16)))
        known: The docs of tf.cast do not say how a cast rounds.
        source: https://github.com/tensorflow/tensorflow/blob/v2.22.1/tensorflow/python/ops/math_ops.py
        <<: *just_past_a_tie
      - id: mlx-double-rounding
        library: mlx
        kind: unpromised
        title: On the CPU, casts from float64 or from large integers to 16 bits round twice, through float32.
        shows_as: [{cause: double_rounding}]
        snippet: |
          import mlx.core as mx, numpy as np
          mx.set_default_device(mx.cpu)
          print(mx.array(np.float64([1.0004882812500002]), mx.float64).astype(mx.float16).item())
        known: MLX's docs do not say how a cast rounds.
        source: https://github.com/ml-explore/mlx/blob/846d176227a0ac13d2667e58d2bb68b322109ab0/docs/src/python/data_types.rst
        <<: *just_past_a_tie
      - id: onnxruntime-double-rounding
        library: onnxruntime
        kind: unpromised
        title: On the CPU, casts from float64 to 16 bits or to FP8 round twice, through float32.
        shows_as: [{cause: double_rounding}]
        snippet: |
          import numpy as np, onnx, onnxruntime
          model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
              cast (double[1] x) => (float16[1] y) { y = Cast<to=10>(x) }""")
          session = onnxruntime.InferenceSession(model.SerializeToString())
          print(session.run(None, {"x": np.float64([1.0004882812500002])})[0].item())
        known: >-
          ONNX's specification of Cast does not say how a cast to 16 bits rounds. For FP8 it requires rounding to nearest,
          but ONNX describes that rounding for float32 inputs only. The cast to E8M0 is a separate finding, and is a fault.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
        <<: *just_past_a_tie
      - id: tinygrad-double-rounding
        library: tinygrad
        kind: unpromised
        title: On the CPU, casts from float64 to 16 bits round twice, through float32.
        shows_as: [{to: [float16, bfloat16], cause: double_rounding}]
        snippet: |
          from tinygrad import Tensor, dtypes
          print(Tensor([1.0004882812500002], dtype=dtypes.double, device="CPU").half().numpy().item())
        known: tinygrad's docs do not say how a cast rounds.
        source: https://github.com/tinygrad/tinygrad/blob/v0.14.0/tinygrad/renderer/cstyle.py
        <<: *just_past_a_tie
      - id: tinygrad-fp8-double-rounding
        library: tinygrad
        kind: unpromised
        title: Where tinygrad emulates FP8, casts to FP8 round twice, through float16.
        shows_as: [{cause: double_rounding, to: [float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz]}]
        input: 1.0626, to fp8e4m3
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([1.0626], device="CPU")
          print(x.cast(dtypes.fp8e4m3).bitcast(dtypes.uint8).item())
        got: "56"
        right: "57"
        code_of: float8_e4m3fn
        engine: encode(1.0626, "e4m3fn")
        rule: IEEE 754 rounds the exact value once.
        working: >-
          The neighbours are 1 and 1.125. The input is just above their midpoint, 1.0625. float16 rounds the input to the
          midpoint, and that tie then goes to 1.
        known: >-
          tinygrad's docs do not say how a cast rounds. Pull request 18280 fixes this for float32 inputs, and was merged
          after the release of 0.14.0.
        source: https://github.com/tinygrad/tinygrad/blob/v0.14.0/tinygrad/mixin/dtype.py
        reported: https://github.com/tinygrad/tinygrad/pull/18280
      - id: eigen-double-rounding
        library: eigen
        kind: unpromised
        title: >-
          The constructors of half and bfloat16 round a double twice, through float. bfloat16 does the same with a large
          int.
        shows_as: [{op: convert, cause: double_rounding}]
        snippet: |
          #include <cstdio>
          #include <eigen3/Eigen/Core>
          int main() { printf("%.10f\n", double(Eigen::half(1.0004882812500002))); }
        got: "1.0000000000"
        known: Eigen's headers make no promise about these constructors.
        source: https://gitlab.com/libeigen/eigen/-/blob/5.0.1/Eigen/src/Core/arch/Default/Half.h#L198-L199
        <<: *just_past_a_tie
      - id: eigen-fma
        library: eigen
        kind: unpromised
        title: Without a native instruction, the fused multiply-add of half and of bfloat16 rounds twice, through float32.
        shows_as: [{op: fma, cause: double_rounding}]
        input: 320 × 128.25 + 2^-24, in half
        snippet: |
          #include <cstdio>
          #include <eigen3/Eigen/Core>
          using Eigen::half;
          int main() { printf("%g\n", float(Eigen::numext::fma(half(320.f), half(128.25f), half(0x1p-24f)))); }
        rule: IEEE 754 rounds the exact value once.
        known: Comments in the headers say that the operation is emulated through float.
        source: https://gitlab.com/libeigen/eigen/-/blob/5.0.1/Eigen/src/Core/arch/Default/Half.h#L858
        <<: *fused
      - id: cutlass-double-rounding
        library: cutlass
        kind: unpromised
        title: The constructors of the 16-bit and 8-bit types round a double twice, through float.
        shows_as: [{cause: double_rounding}]
        snippet: |
          #include <cstdio>
          #include <cutlass/half.h>
          int main() { printf("%.10f\n", double(cutlass::half_t(1.0004882812500002))); }
        got: "1.0000000000"
        known: >-
          CUTLASS's authors know of the effect: a comment says that tfloat32_t's constructor from double "rounds twice". A
          comment on bfloat16_t's constructor says "round toward nearest", but does not promise a single rounding.
        source: https://github.com/NVIDIA/cutlass/blob/v4.3.5/include/cutlass/tfloat32.h#L110
        <<: *just_past_a_tie
      - id: bitstring-double-rounding
        library: bitstring
        kind: unpromised
        title: Packing a float16 rounds twice, through float32.
        shows_as: [{cause: double_rounding}]
        snippet: |
          import bitstring
          print(bitstring.Bits(f16=1.0004882812500002).f)
        known: >-
          For float16, bitstring's docs promise IEEE 754's bit layout, and do not say how a value is rounded. The rounding
          is done by tibs, a dependency of bitstring. tibs 2.0.2 was checked. bitstring 4.4.0 rounded once.
        source: https://github.com/scott-griffiths/bitstring/blob/78e6ad529b4a3ab43f1206cf4c9abc4458a6793d/doc/introduction.rst#L253
        <<: *just_past_a_tie
      - id: jax-e3m4-sqrt
        library: jax
        kind: unpromised
        title: On the CPU, the square root in float8_e3m4 rounds twice, through float16.
        shows_as: [{op: sqrt, cause: double_rounding}]
        input: "3.875"
        snippet: |
          import jax.numpy as jnp
          print(float(jnp.sqrt(jnp.array(3.875, jnp.float8_e3m4))))
        got: "2.0"
        right: "1.9375"
        engine: computed("sqrt", "e3m4", 3.875)
        rule: IEEE 754 rounds the exact value once.
        working: >-
          The root is about 1.96850, which is just below 1.96875, the midpoint of 1.9375 and 2. float16 rounds the root to
          the midpoint, and that tie then goes to 2.
        known: JAX compiles to StableHLO, whose specification gives no guarantee of numerical accuracy.
        source: https://github.com/openxla/stablehlo/blob/3c9301c116f97fbaf696959a0ede32712aec587b/docs/spec.md
      - id: numpy-text
        library: numpy
        kind: unpromised
        title: Parsing text as float16 or float32 rounds twice, through float64.
        shows_as: [{op: parse, cause: double_rounding}]
        input: "1.00048828125000000001"
        snippet: |
          import numpy as np
          print(float(np.float16("1.00048828125000000001")))
        got: "1.0"
        right: "1.0009765625"
        engine: rounded("1.00048828125000000001", "float16")
        rule: IEEE 754 rounds the exact value once.
        working: >-
          The neighbours are 1 and 1.0009765625. The text is just above their midpoint. float64 rounds the text to the
          midpoint, and that tie then goes to 1.
        known: >-
          No promise of a single rounding was found in NumPy's docs. An issue in NumPy's tracker discusses the same
          question for integers.
        source: https://github.com/numpy/numpy/issues/20687
      - id: ml-dtypes-text
        library: ml_dtypes
        kind: unpromised
        title: Parsing text rounds twice, through float64.
        shows_as: [{op: parse, cause: double_rounding}]
        input: 1.00390625000000000001, to bfloat16
        snippet: |
          import ml_dtypes
          print(float(ml_dtypes.bfloat16("1.00390625000000000001")))
        got: "1.0"
        right: "1.0078125"
        engine: rounded("1.00390625000000000001", "bfloat16")
        rule: IEEE 754 rounds the exact value once.
        working: >-
          The neighbours are 1 and 1.0078125. The text is just above their midpoint. float64 rounds the text to the
          midpoint, and that tie then goes to 1.
        known: The library's README makes no promise about parsing.
        source: https://github.com/jax-ml/ml_dtypes/blob/b793a6e2864ce20b6680df2fd480a5cd2a75fa82/README.md

  - title: "Not promised: other differences"
    text: >-
      These results differ from IEEE 754 or from the usual rule, but the library does not claim to follow that rule. They
      matter when two libraries must return the same bits.
    findings:
      - id: torch-sqrt
        library: torch
        kind: unpromised
        title: >-
          On x86 CPUs, in builds with Intel's MKL, the square root of a float32 or a float64 is sometimes one step off.
        shows_as: [{op: sqrt, cause: [unexplained, rounding_threshold]}]
        input: 85 × 2^-25, in float64
        snippet: |
          import torch
          print(torch.tensor(85 * 2.0**-25, dtype=torch.float64).sqrt().item())
        got: "0.0015916021497076778"
        right: "0.001591602149707678"
        engine: computed("sqrt", "float64", 85 * 2**-25)
        rule: IEEE 754 rounds the exact root to the nearest value.
        working: The two results are neighbours. The exact root lies 50.6% of the way from the smaller to the larger.
        known: >-
          PyTorch calls Intel's MKL, which allows an error of one step. PyTorch does not promise the same bits on all
          devices.
        source: https://github.com/pytorch/pytorch/blob/14f77fc8fe0270626be13878dec8c6971c8f2143/docs/source/notes/numerical_accuracy.md
        reported: https://github.com/pytorch/pytorch/issues/31250
      - id: torch-bfloat16-matmul-flush
        library: torch
        kind: unpromised
        title: >-
          On a CPU with AVX512-BF16, a large bfloat16 matrix product flushes subnormals to zero. A small product does not.
        shows_as: [{op: dot, cause: flushes_subnormals}]
        input: 2^-64 × 2^-64, in matrices of 64 by 64
        snippet: |
          import torch
          a = torch.eye(64, dtype=torch.bfloat16) * 2.0**-64
          print((a @ a)[0, 0].item())
        got: "0.0"
        right: "2.938735877055719e-39"
        engine: computed("mul", "bfloat16", 2**-64, 2**-64)
        rule: IEEE 754 keeps subnormal values.
        working: The product is 2^-128, which bfloat16 holds as a subnormal.
        known: >-
          PyTorch's note on numerical accuracy says that backends may use different algorithms. Here the CPU's bfloat16
          instructions flush the subnormals. With ONEDNN_MAX_CPU_ISA=AVX2, the result is exact.
        source: https://github.com/pytorch/pytorch/blob/14f77fc8fe0270626be13878dec8c6971c8f2143/docs/source/notes/numerical_accuracy.md
      - id: jax-e8m0-smallest
        library: jax
        kind: unpromised
        title: On the CPU, values between 2^-127 and 1.5 × 2^-127 round up to 2^-126 in E8M0, though 2^-127 is nearer.
        shows_as: [{op: convert, to: float8_e8m0fnu, cause: underflow_threshold}]
        snippet: |
          import jax.numpy as jnp, numpy as np
          x = jnp.array(np.float32(1.25 * 2.0**-127))
          print(x.astype(jnp.float8_e8m0fnu).view(jnp.uint8))
        rule: The other inputs of this cast round to the nearest value.
        known: JAX compiles a cast to StableHLO, whose specification does not say how a cast rounds.
        source: https://github.com/openxla/stablehlo/blob/3c9301c116f97fbaf696959a0ede32712aec587b/docs/spec.md#convert
        <<: *smallest_e8m0
      - id: ml-dtypes-e8m0-underflow
        library: ml_dtypes
        kind: unpromised
        title: >-
          In E8M0 arithmetic, a result of 2^-150 or less becomes NaN. Other results below the range become 2^-127.
        shows_as: [{to: float8_e8m0fnu, cause: [exponent_wraps, unexplained]}]
        input: 2^-75 × 2^-75
        snippet: |
          import ml_dtypes, numpy as np
          x = np.array([2.0**-75], ml_dtypes.float8_e8m0fnu)
          print((x * x).view(np.uint8)[0])
        got: "255"
        right: "0"
        code_of: float8_e8m0fnu
        engine: encode(2**-150, "e8m0")
        rule: Every result below the range should get the same answer. That can be 2^-127 or NaN.
        working: >-
          2^-74 × 2^-75 = 2^-149 becomes 2^-127. But 2^-75 × 2^-75 = 2^-150 is zero in float32, and E8M0 turns zero into
          NaN.
        known: The library's README says nothing about underflow in E8M0.
        source: https://github.com/jax-ml/ml_dtypes/blob/b793a6e2864ce20b6680df2fd480a5cd2a75fa82/ml_dtypes/include/float8.h
      - id: onnx-e8m0-infinity-other-roundings
        library: onnx
        kind: unpromised
        title: With saturate=1, infinity also becomes NaN in E8M0 when rounding down or to nearest.
        shows_as: [{overflow: saturate, cause: different_policy}]
        input: infinity
        snippet: |
          import numpy as np, onnx, onnx.reference
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (float[1] x) => (float8e8m0[1] y) { y = Cast<to=24, saturate=1, round_mode="down">(x) }""")
          y, = onnx.reference.ReferenceEvaluator(model).run(None, {"x": np.float32([np.inf])})
          print(y.view(np.uint8)[0])
        got: "255"
        right: "254"
        code_of: float8_e8m0fnu
        engine: encode("inf", "e8m0", overflow="saturate")
        rule: Saturation turns infinity into the largest value.
        working: The largest E8M0 value is 2^127. Its code is 127 + 127 = 254.
        known: >-
          ONNX's specification of Cast lists results for only two combinations of options. It lists none for saturate=1 with
          these rounding modes.
        source: https://github.com/onnx/onnx/blob/v1.22.0/docs/Operators.md#Cast
      - id: cutlass-tf32-nan
        library: cutlass
        kind: unpromised
        title: >-
          Some signalling NaNs become infinity in tfloat32_t. This happens in the constructor, and when rounding toward
          zero.
        shows_as: [{to: tf32, cause: nan_lost}]
        input: the float32 NaN with the bits 7f800001
        snippet: |
          #include <cstdio>
          #include <cutlass/tfloat32.h>
          int main() { printf("%g\n", float(cutlass::tfloat32_t(__builtin_nansf("1")))); }
        got: inf
        right: nan
        engine: rounded("nan", "tf32")
        working: Clearing the low 13 bits of 7f800001 leaves 7f800000, which is infinity.
        source: https://github.com/NVIDIA/cutlass/blob/v4.3.5/include/cutlass/numeric_conversion.h#L729
        <<: &signalling_nan
          rule: IEEE 754 keeps NaN as NaN.
          known: >-
            No promise about NaN was found for these functions. Arithmetic makes only quiet NaNs, and quiet NaNs are kept.
            The GPU uses the same source code.
      - id: cutlass-bfloat16-nan
        library: cutlass
        kind: unpromised
        title: Rounding toward zero into bfloat16 turns some signalling NaNs into infinity.
        shows_as: [{to: bfloat16, cause: nan_lost}]
        input: the float32 NaN with the bits 7f800001
        snippet: |
          #include <cstdio>
          #include <cutlass/numeric_conversion.h>
          using namespace cutlass;
          int main() {
              NumericConverter<bfloat16_t, float, FloatRoundStyle::round_toward_zero> convert;
              printf("%g\n", float(convert(__builtin_nansf("1"))));
          }
        got: inf
        right: nan
        engine: rounded("nan", "bfloat16")
        working: Dropping the low 16 bits of 7f800001 leaves 7f80, which is infinity.
        source: https://github.com/NVIDIA/cutlass/blob/v4.3.5/include/cutlass/numeric_conversion.h#L591
        <<: *signalling_nan
      - id: apfloat-infinity-becomes-one
        library: apfloat
        kind: unpromised
        title: Converting infinity to FP6 or FP4 is undefined. In this build, the result is 1.
        shows_as: [{cause: special_to_constant}]
        input: infinity, to Float4E2M1FN
        snippet: |
          #include <cstdio>
          #include <llvm/ADT/APFloat.h>
          using llvm::APFloat;
          int main() {
              APFloat x = APFloat::getInf(APFloat::IEEEsingle());
              bool inexact;
              x.convert(APFloat::Float4E2M1FN(), APFloat::rmNearestTiesToEven, &inexact);
              printf("%lu\n", x.bitcastToAPInt().getZExtValue());
          }
        got: "2"
        right: "7"
        code_of: float4_e2m1fn
        engine: encode("inf", "fp4")
        rule: No specification defines this result. Most libraries saturate.
        working: FP4 has no infinity. Its largest value is 6.
        known: LLVM expects its callers to keep infinity out of these formats, and marks the case as unreachable.
        source: https://github.com/llvm/llvm-project/pull/94735
      - id: ggml-ue4m3-rounding
        library: ggml
        kind: unpromised
        title: An NVFP4 scale rounds ties away from zero, and never rounds up from a subnormal to a normal value.
        shows_as: [{to: ue4m3, cause: [wrong_tie_rule, lost_carry, underflow_threshold]}]
        input: 1.0625, to UE4M3
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%d\n", ggml_fp32_to_ue4m3(1.0625f)); }
        got: "57"
        right: "56"
        code_of: ue4m3
        engine: encode(1.0625, "ue4m3")
        rule: The usual rounding is to nearest, with ties to even.
        working: 1.0625 is the midpoint of 1 (code 56) and 1.125 (code 57). The even code is 56.
        known: >-
          ggml promises no rounding rule, and a TODO comment plans to change this rounding. llama-quantize offers no NVFP4
          file type, so its usual options never run this code.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-impl.h#L538
      - id: ggml-nvfp4-huge-values
        library: ggml
        kind: unpromised
        title: >-
          In NVFP4, a value above about 1.7e10 is not clamped to the largest element. It is stored as a smaller element,
          or as zero.
        shows_as: [{to: nvfp4, cause: unexplained, unit: elements}]
        input: a block whose largest value is 1e12
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[64] = {1e12f};
              block_nvfp4 block;
              quantize_row_nvfp4_ref(x, &block, 64);
              dequantize_row_nvfp4(&block, x, 64);
              printf("%g\n", x[0]);
          }
        got: "0"
        right: "2688"
        engine: stored([1e12], "nvfp4")
        rule: Most quantizers saturate a value that is too large.
        working: >-
          The format's limit is 448 × 6 = 2688. ggml picks the element with the smallest error. For 1e12, all the errors
          are equal in float32, so the first element, 0, wins.
        known: >-
          ggml does not promise to clamp, and no real weight is so large. Only the reference quantizer does this, and
          llama-quantize offers no NVFP4 file type.
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-quants.c#L334-L345
      - id: ggml-mxfp4-log2
        library: ggml
        kind: unpromised
        shows_as: [{cause: inexact_log2}]
        input: a block whose largest value is 7.9999995. The snippet prints the scale's code.
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[32] = {7.9999995f};
              block_mxfp4 block;
              quantize_row_mxfp4_ref(x, &block, 32);
              printf("%d\n", block.e);
          }
        got: "128"
        right: "127"
        engine: scale([8 - 2**-21], "mxfp4")
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-quants.c#L365
        <<: &rounded_logarithm
          title: >-
            If a block's largest value is just below a power of two, its MXFP4 scale can be twice the MX specification's
            scale.
          code_of: float8_e8m0fnu
          rule: The MX specification's scale is 2^(floor(log2(largest value)) - 2).
          working: log2(7.9999995) is just below 3, so the scale is 2^(2 - 2) = 1. In float32, the logarithm rounds up to 3.
            This happens only within a few float32 steps of the power of two.
          known: >-
            The library does not claim to follow the specification's rule for the scale. With the library's scale,
            7.9999995 dequantizes to 8. With the specification's scale, it would dequantize to 6.
      - id: gguf-mxfp4-log2
        library: gguf
        kind: unpromised
        shows_as: [{cause: inexact_log2}]
        input: a block whose values are all 7.9999995. The snippet prints the scale's code.
        snippet: |
          import gguf, numpy as np
          print(gguf.quantize(np.full(32, 8 - 2.0**-21, np.float32), gguf.GGMLQuantizationType.MXFP4)[0])
        got: "128"
        right: "127"
        engine: scale([8 - 2**-21], "mxfp4")
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/gguf-py/gguf/quants.py#L729
        <<: *rounded_logarithm
      - id: ggml-fp4-nearest-entry
        library: ggml
        kind: unpromised
        shows_as: [{cause: [wrong_tie_rule, zero_sign_lost, product_overflow]}]
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[32] = {3.5f, 6.0f};
              block_mxfp4 block;
              quantize_row_mxfp4_ref(x, &block, 32);
              dequantize_row_mxfp4(&block, x, 32);
              printf("%.1f\n", x[0]);
          }
        <<: &nearest_entry
          title: FP4 elements round ties toward zero, and are never -0.
          input: 3.5, in an MXFP4 block whose scale is 1
          got: "3.0"
          right: "4.0"
          engine: stored([3.5, 6], "mxfp4")
          rule: The MX specification rounds to nearest, with ties to even.
          working: 3.5 is the midpoint of 3 (code 5) and 4 (code 6). The even code is 6.
          known: >-
            The library promises no rule for ties. It searches a table of the elements, and keeps the first nearest entry.
            Near the largest float32, the right element times the scale overflows, so the search picks a smaller element.
          source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/ggml/src/ggml-quants.c#L334-L345
      - id: gguf-fp4-nearest-entry
        library: gguf
        kind: unpromised
        shows_as: [{cause: [wrong_tie_rule, zero_sign_lost, product_overflow]}]
        snippet: |
          import gguf, numpy as np
          mxfp4 = gguf.GGMLQuantizationType.MXFP4
          print(gguf.dequantize(gguf.quantize(np.float32([3.5] + [6] * 31), mxfp4), mxfp4)[0])
        source: https://github.com/ggml-org/llama.cpp/blob/f5e6915c2/gguf-py/gguf/quants.py
        <<: *nearest_entry
      - id: mlx-mxfp4-negative-zero
        library: mlx
        kind: unpromised
        title: On the CPU, an MXFP4 element of -0 is stored as +0.
        shows_as: [{cause: zero_sign_lost}]
        input: a block whose values are all -0. The snippet prints an element's code.
        snippet: |
          import mlx.core as mx
          codes, scales = mx.quantize(mx.full((1, 32), -0.0), mode="mxfp4", stream=mx.cpu)
          print(codes[0, 0].item() & 15)
        got: "0"
        right: "8"
        code_of: float4_e2m1fn
        engine: encode(-0.0, "fp4")
        rule: FP4 has a code for -0.
        working: The code of -0 is the sign bit alone, which is 8.
        known: MLX's docs say nothing about the sign of zero.
        source: https://github.com/ml-explore/mlx/blob/846d176227a0ac13d2667e58d2bb68b322109ab0/python/src/ops.cpp
      - id: numpy-nextafter-zero
        library: numpy
        kind: unpromised
        title: In float16, nextafter from one zero toward the other zero keeps the first sign.
        shows_as: [{op: next_after, cause: wrong_zero_sign}]
        input: from 0 toward -0
        snippet: |
          import numpy as np
          print(np.nextafter(np.float16(0.0), np.float16(-0.0)))
        got: "0.0"
        right: "-0.0"
        engine: computed("next_after", "float16", 0.0, -0.0)
        rule: If the two arguments are equal, C's nextafter returns the second. NumPy does the same in float32.
        working: 0 and -0 are equal, so the result is the second argument, -0.
        known: The docs of nextafter say nothing about the sign of zero. NumPy 2.5.0 fixes this.
        reported: https://github.com/numpy/numpy/issues/31472
      - id: torch-minimum
        library: torch
        kind: unpromised
        title: >-
          The minimum or maximum of 0 and -0 may be either zero. Also, fmin and fmax may return NaN if one operand is a
          signalling NaN.
        snippet: |
          import torch
          print(torch.minimum(torch.tensor(0.0), torch.tensor(-0.0)).item())
        known: >-
          The Python array API standard does not say which zero is the smaller. PyTorch's docs say that fmin wraps C++'s
          std::fmin, which may return NaN for a signalling NaN.
        reported: https://github.com/pytorch/pytorch/issues/193781
        <<: &minimum
          title: The minimum or maximum of 0 and -0 may be either zero.
          shows_as:
            - {op: [minimum, maximum, minimum_number, maximum_number], cause: [wrong_zero_sign, position_dependent, other_minimum_family]}
          input: the minimum of 0 and -0
          got: "0.0"
          right: "-0.0"
          engine: computed("minimum", "float32", 0.0, -0.0)
          rule: IEEE 754-2019 puts -0 below 0.
          working: -0 is the smaller zero, so the minimum is -0.
          known: The Python array API standard does not say which zero is the smaller, and neither does C's fmin.
          source: https://github.com/data-apis/array-api/pull/751
      - id: numpy-minimum
        library: numpy
        kind: unpromised
        title: >-
          The minimum or maximum of 0 and -0 may be either zero. Also, fmin and fmax may return NaN if one operand is a
          signalling NaN.
        snippet: |
          import numpy as np
          print(np.minimum(np.float16(0.0), np.float16(-0.0)))
        reported: https://github.com/numpy/numpy/issues/26746
        <<: *minimum
      - id: ml-dtypes-minimum
        library: ml_dtypes
        kind: unpromised
        snippet: |
          import numpy as np
          from ml_dtypes import bfloat16
          print(float(np.minimum(bfloat16(-0.0), bfloat16(0.0))))
        <<: *minimum
      - id: jax-minimum
        library: jax
        kind: unpromised
        title: fmin and fmax of 0 and -0 may return either zero.
        snippet: |
          import jax.numpy as jnp
          print(jnp.fmin(jnp.float16(-0.0), jnp.float16(0.0)))
        <<: *minimum
      - id: tensorflow-minimum
        library: tensorflow
        kind: unpromised
        snippet: |
          import numpy as np, tensorflow as tf
          print(tf.minimum(np.float16([0.0]), np.float16([-0.0])).numpy()[0])
        <<: *minimum
      - id: mlx-minimum
        library: mlx
        kind: unpromised
        snippet: |
          import mlx.core as mx
          print(mx.minimum(mx.array(-0.0), mx.array(0.0), stream=mx.cpu).item())
        known: >-
          The Python array API standard does not say which zero is the smaller. MLX closed a report of this with the label
          "wontfix".
        reported: https://github.com/ml-explore/mlx/issues/4063
        <<: *minimum

  - title: Kernels with less precision than float32
    text: >-
      A check of a kernel expects float32 inside it. These kernels keep fewer bits, or use a formula that cancels. None of
      them breaks a promise.
    findings:
      - id: mlx-attention-scores
        library: mlx
        kind: unpromised
        title: On the CPU, attention in float16 or bfloat16 rounds its scores to that type before the softmax.
        shows_as: [{op: attention, cause: [narrow_intermediate, unexplained]}]
        snippet: |
          import mlx.core as mx
          q, k, v = (mx.array(x, mx.float16).reshape(1, 1, -1, 1) for x in ([3], [683, 682.5], [1, 0]))
          print(mx.fast.scaled_dot_product_attention(q, k, v, scale=1, stream=mx.cpu).item())
        known: >-
          MLX's docs say that the softmax is computed in float32. They do not say how precise the scores are that go into
          the softmax.
        source: https://ml-explore.github.io/mlx/build/html/python/_autosummary/mlx.core.fast.scaled_dot_product_attention.html
        <<: &scores
          input: the query 3, the keys 683 and 682.5, and the values 1 and 0, in float16
          got: "0.5"
          right: "0.8173828125"
          engine: rounded(1 / (1 + 2.718281828459045**-1.5), "float16")
          rule: Only the probabilities and the result may be rounded to float16.
          working: >-
            The scores are 2049 and 2047.5, so the first key gets the weight 1 / (1 + exp(-1.5)) = 0.8176. In float16, both
            scores round to 2048, and the keys get equal weights.
      - id: onnxruntime-attention-scores
        library: onnxruntime
        kind: documented
        title: On the CPU, Attention in float16 rounds its scores to float16 before the softmax.
        shows_as: [{op: attention, cause: [narrow_intermediate, unexplained]}]
        snippet: |
          import numpy as np, onnx, onnxruntime
          kind = "float16[?, ?, ?, ?]"
          graph = f"g ({kind} q, {kind} k, {kind} v) => ({kind} y) {{ y = Attention(q, k, v) }}"
          model = onnx.parser.parse_model('<ir_version: 11, opset_import: ["": 23]> ' + graph)
          values = {"q": [3], "k": [683, 682.5], "v": [1, 0]}
          inputs = {name: np.float16(x).reshape(1, 1, -1, 1) for name, x in values.items()}
          print(onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0].item())
        known: >-
          ONNX's specification of Attention says that by default, the softmax has the precision of its inputs.
        source: https://onnx.ai/onnx/operators/onnx__Attention.html
        <<: *scores
      - id: jax-standardize-cancels
        library: jax
        kind: documented
        title: jax.nn.standardize computes the variance as mean(x²) - mean(x)², and in the input's own type.
        shows_as: [{op: layer_norm, cause: [wrong_variance, narrow_intermediate, unexplained]}]
        input: 10,000 and 10,002, in float32
        snippet: |
          import jax, jax.numpy as jnp
          print(round(float(jax.nn.standardize(jnp.array([10000, 10002], jnp.float32))[1])))
        got: "316"
        right: "1"
        engine: round(1 / (1 + 1e-5) ** 0.5)
        rule: A norm must subtract the mean, and divide by the square root of the variance plus epsilon.
        working: >-
          The mean is 10,001 and the variance is 1, so the second result is about 1. In float32, mean(x²) and mean(x)² come
          out equal. The variance is then 0, and the result is 1 / sqrt(1e-5) = 316.
        known: JAX's docs warn of this cancellation. To avoid it, pass algorithm="stable".
        source: https://docs.jax.dev/en/latest/_autosummary/jax.nn.standardize.html
      - id: jax-softmax-narrow
        library: jax
        kind: unpromised
        title: jax.nn.softmax in float16 or bfloat16 rounds its intermediate values to that type.
        shows_as: [{op: softmax, cause: narrow_intermediate}]
        input: 0.05 and 8, in bfloat16
        snippet: |
          import jax, jax.numpy as jnp
          print(float(jax.nn.softmax(jnp.array([0.05, 8], jnp.bfloat16))[0]))
        got: "0.0003566741943359375"
        right: "0.0003528594970703125"
        engine: rounded(1 / (1 + 2.718281828459045 ** (8 - rounded(0.05, "bfloat16"))), "bfloat16")
        rule: Only the result may be rounded to bfloat16.
        working: >-
          The first input less the maximum is -7.94995. In bfloat16 that rounds to -7.9375, so its exp is 1.3% too large.
        known: JAX's docs do not promise a wider type inside softmax. To get one, cast the input to float32.
        source: https://docs.jax.dev/en/latest/_autosummary/jax.nn.softmax.html
