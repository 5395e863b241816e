# Each distinct fault of the saved reports, the most harmful first. architecture.md describes the keys.
# An id is an address that people link to: never change one.
schema_version: 1
sections:
  - title: Ordinary values
    text: A value that real tensors hold comes out far from right.
    findings:
      - id: torchao-fp8-zeros-become-nan
        library: torchao
        title: An FP8 row, tile or tensor of zeros is quantized to NaN.
        shows_as:
          - cause: nan_from_finite
            to: [float8_e4m3fn_tensor, float8_e4m3fn_row, float8_e4m3fn_1x128, float8_e4m3fn_128x128]
        input: a matrix that holds one 0
        snippet: |
          import torch
          from torchao.quantization import Float8Tensor, PerRow
          quantized = Float8Tensor.from_hp(torch.zeros(1, 1), torch.float8_e4m3fn, PerRow())
          print(quantized.dequantize().item())
        got: nan
        right: "0.0"
        engine: stored([0], "e4m3fn_row")
        known: Passing hp_value_lb=1e-12 avoids it.
        reported: https://github.com/pytorch/ao/issues/4713
      - id: torchao-nvfp4-zeros-become-nan
        library: torchao
        title: A tensor of zeros is quantized to NaN in NVFP4, when its tensor scale comes from its own values.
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
      - id: jax-fp4-six-to-integer
        library: jax
        title: Casting FP4's 6 to an integer gives the integer type's largest value.
        shows_as: [{op: convert, from: float4_e2m1fn, cause: [overflow_threshold, unexplained]}]
        input: 6, from float4_e2m1fn to int32
        snippet: |
          import jax.numpy as jnp
          print(jnp.array(6, jnp.float4_e2m1fn).astype(jnp.int32))
        got: "2147483647"
        right: "6"
        engine: rounded(6, "fp4")
      - id: tinygrad-e5m2fnuz-zero
        library: tinygrad
        title: Zero is encoded in E5M2FNUZ as 2^-15, and the values below 2^-14 get wrong codes too.
        shows_as: [{to: float8_e5m2fnuz, cause: [special_to_constant, constant_output, unexplained]}]
        input: 0, to fp8e5m2fnuz. The snippet prints the code.
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([0.0], device="CPU")
          print(x.cast(dtypes.fp8e5m2fnuz).bitcast(dtypes.uint8).item())
        got: "4"
        right: "0"
        engine: encode(0, "e5m2fnuz")
      - id: ggml-ue4m3-top-binade
        library: ggml
        title: Every NVFP4 block scale from 248 up is stored as 448.
        shows_as: [{to: ue4m3, cause: overflow_threshold}, {to: nvfp4, cause: unexplained, unit: scales}]
        input: 256, to UE4M3. The snippet prints the code, where 120 is 256 and 126 is 448.
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%d\n", ggml_fp32_to_ue4m3(256.0f)); }
        got: "126"
        right: "120"
        engine: encode(256, "ue4m3")
        known: A TODO comment in ggml_fp32_to_ue4m3 lists it as a thing to fix.
      - id: onnxruntime-e4m3fn-overflow
        library: onnxruntime
        title: With saturate=0, magnitudes from 480 up to 496 give 448 in E4M3FN, though 470 and 500 give NaN.
        shows_as: [{to: float8_e4m3fn, cause: [overflow_threshold, unexplained]}]
        input: "480"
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
        known: The specification of Cast requires NaN for what rounds past 448.
      - id: onnxruntime-e5m2-overflow
        library: onnxruntime
        title: With saturate=0, magnitudes from 61440 up to 65536 give NaN in E5M2, in place of infinity.
        shows_as: [{to: float8_e5m2, cause: [constant_output, unexplained]}]
        input: "61440"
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
        known: The specification of Cast requires infinity for what rounds past 57344.
      - id: cutlass-half-toward-zero-overflow
        library: cutlass
        title: Rounding toward zero into float16 takes a finite value to infinity.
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

  - title: The ends of the range
    text: A very small or very large value, or an infinity, comes out far from right.
    findings:
      - id: mlx-mx-scale-wraps
        library: mlx
        title: The MX scale of a tiny block wraps round to the top of its range, so the block comes back as NaN or huge.
        shows_as: [{to: [mxfp4, mxfp8_e4m3], cause: [scale_wraps, unexplained]}]
        input: a block of 1e-37, to MXFP8. The snippet prints the scale's code, where 0 is 2^-127.
        snippet: |
          import mlx.core as mx
          codes, scales = mx.quantize(mx.full((1, 32), 1e-37), mode="mxfp8", stream=mx.cpu)
          print(scales.item())
        got: "252"
        right: "0"
        engine: scale([1e-37], "mxfp8_e4m3", "rceil")
      - id: gguf-mxfp4-scale-wraps
        library: gguf
        title: The MXFP4 scale of a tiny block wraps round to the top of its range, and the block is lost.
        shows_as: [{cause: scale_wraps}]
        input: a block of 2^-126. The snippet prints the scale's code, where 0 is 2^-127 and 255 is NaN.
        snippet: |
          import gguf, numpy as np
          print(gguf.quantize(np.full(32, 2.0**-126, np.float32), gguf.GGMLQuantizationType.MXFP4)[0])
        got: "255"
        right: "0"
        engine: scale([2**-126], "mxfp4")
      - id: ggml-mxfp4-scale-wraps
        library: ggml
        title: The MXFP4 scale of a tiny block wraps round to the top of its range, and the block is lost.
        shows_as: [{cause: scale_wraps}]
        input: a block with 2^-126. The snippet prints the scale's code, where 0 is 2^-127 and 255 is NaN.
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[32] = {0x1p-126f};
              block_mxfp4 block;
              quantize_row_mxfp4_ref(x, &block, 32);
              printf("%d\n", block.e);
          }
        got: "255"
        right: "0"
        engine: scale([2**-126], "mxfp4")
      - id: ggml-nvfp4-huge-values
        library: ggml
        title: A value far past NVFP4's range is stored as a small element or as zero, in place of the largest.
        shows_as: [{to: nvfp4, cause: unexplained, unit: elements}]
        input: a block with 1e12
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
      - id: compressed-tensors-mx-amax-overflows
        library: compressed_tensors
        title: The scale of an MX block with a value near float32's largest overflows to infinity, and the block is lost.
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
      - id: torchao-rceil-smallest-scale
        library: torchao
        title: Under the rule RCEIL, a block with the smallest MX scale is not scaled at all, and becomes zeros.
        shows_as: [{cause: smallest_scale, scale_rule: rceil}]
        input: a block of 2^-120, to MXFP8. The snippet prints an element.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
          x = torch.full((1, 32), 2.0**-120)
          scales, elements = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
          print(elements[0, 0].item())
        got: "0.0"
        right: "128.0"
        engine: stored([2**-120], "mxfp8_e4m3", "rceil") * 2**127
        known: _to_mx_rceil has a branch that multiplies by 1 there, and gives no reason. A later change removes it.
        reported: https://github.com/pytorch/ao/pull/4725
      - id: gfloat-e8m0-underflow
        library: gfloat
        title: A value below E8M0's range is encoded as a number that is no code.
        shows_as: [{cause: exponent_wraps}]
        input: 2^-128. The snippet prints the code.
        snippet: |
          import gfloat, numpy as np
          from gfloat.formats import format_info_ocp_e8m0 as e8m0
          rounded = gfloat.round_ndarray(e8m0, np.array([2.0**-128]), sat=True)
          print(gfloat.encode_ndarray(e8m0, rounded)[0])
        got: "18446744073709551615"
        right: "0"
        engine: encode(2**-128, "e8m0")
        known: A fix has since been merged.
        reported: https://github.com/graphcore-research/gfloat/issues/62
      - id: onnx-e8m0-infinity
        library: onnx
        title: With saturate=1, infinity gives NaN in E8M0.
        shows_as: [{overflow: saturate, cause: different_policy}]
        input: infinity. The snippet prints the code, where 254 is the largest value and 255 is NaN.
        snippet: |
          import numpy as np, onnx, onnx.reference
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (float[1] x) => (float8e8m0[1] y) { y = Cast<to=24, saturate=1, round_mode="up">(x) }""")
          y, = onnx.reference.ReferenceEvaluator(model).run(None, {"x": np.float32([np.inf])})
          print(y.view(np.uint8)[0])
        got: "255"
        right: "254"
        engine: encode("inf", "e8m0", overflow="saturate")
        known: The table in the specification of Cast requires the largest value.
      - id: onnx-e8m0-out-of-range
        library: onnx
        title: With saturate=0 and rounding to nearest, inputs below 2^-127 (zero too) or just above 2^127 give E8M0's end values, not NaN.
        shows_as: [{overflow: nonsaturating, cause: ignores_own_specification}]
        input: 0. The snippet prints the code, where 0 is 2^-127 and 255 is NaN.
        snippet: |
          import numpy as np, onnx, onnx.reference
          model = onnx.parser.parse_model("""<ir_version: 12, opset_import: ["": 24]>
              cast (float[1] x) => (float8e8m0[1] y) { y = Cast<to=24, saturate=0, round_mode="nearest">(x) }""")
          y, = onnx.reference.ReferenceEvaluator(model).run(None, {"x": np.float32([0])})
          print(y.view(np.uint8)[0])
        got: "0"
        right: "255"
        engine: encode("nan", "e8m0")
        known: The table in the specification of Cast requires NaN for 0, below 2^-127 and above 2^127.
      - id: torch-e8m0-smallest
        library: torch
        title: Values just above 2^-127 round up to 2^-126 in E8M0, though they are nearer to 2^-127.
        shows_as: [{to: float8_e8m0fnu, cause: [underflow_threshold, unexplained]}]
        input: 1.25 × 2^-127. The snippet prints the code.
        snippet: |
          import torch
          print(torch.tensor(1.25 * 2.0**-127).to(torch.float8_e8m0fnu).view(torch.uint8).item())
        got: "1"
        right: "0"
        engine: encode(1.25 * 2**-127, "e8m0", "nearest_away")
      - id: jax-e8m0-smallest
        library: jax
        title: Values just above 2^-127 round up to 2^-126 in E8M0, though they are nearer to 2^-127.
        shows_as: [{op: convert, to: float8_e8m0fnu, cause: underflow_threshold}]
        input: 1.25 × 2^-127. The snippet prints the code.
        snippet: |
          import jax.numpy as jnp, numpy as np
          x = jnp.array(np.float32(1.25 * 2.0**-127))
          print(x.astype(jnp.float8_e8m0fnu).view(jnp.uint8))
        got: "1"
        right: "0"
        engine: encode(1.25 * 2**-127, "e8m0", "nearest_away")
      - id: ml-dtypes-e8m0-underflow
        library: ml_dtypes
        title: An E8M0 result below the range is NaN if it is zero in float32, and 2^-127 if it is not.
        shows_as: [{to: float8_e8m0fnu, cause: [exponent_wraps, unexplained]}]
        input: 2^-75 × 2^-75. The snippet prints the code. For 2^-74 × 2^-75 it is 0.
        snippet: |
          import ml_dtypes, numpy as np
          x = np.array([2.0**-75], ml_dtypes.float8_e8m0fnu)
          print((x * x).view(np.uint8)[0])
        got: "255"
        right: "0"
        engine: encode(2**-150, "e8m0")

  - title: A NaN is lost
    text: A NaN becomes a number or an infinity, so an earlier error goes unseen.
    findings:
      - id: cutlass-tf32-nan
        library: cutlass
        title: The constructor of tfloat32_t, and rounding toward zero into it, turn some NaNs into infinity.
        shows_as: [{to: tf32, cause: nan_lost}]
        input: the float32 NaN with the bits 7f800001
        snippet: |
          #include <cstdio>
          #include <cutlass/tfloat32.h>
          int main() { printf("%g\n", float(cutlass::tfloat32_t(__builtin_nansf("1")))); }
        got: inf
        right: nan
        engine: rounded("nan", "tf32")
      - id: cutlass-bfloat16-nan
        library: cutlass
        title: Rounding toward zero into bfloat16 turns some NaNs into infinity.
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
      - id: apfloat-e8m0-nan
        library: apfloat
        title: E8M0's NaN, converted to float32, has the bits of infinity.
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
        known: A fix has since been merged.
        reported: https://github.com/llvm/llvm-project/pull/214919
      - id: gguf-ue4m3-nan
        library: gguf
        title: An NVFP4 block whose scale is NaN is read as zeros.
        shows_as: [{cause: nan_lost, from: nvfp4}]
        input: four blocks with the scale 7f
        snippet: |
          import gguf, numpy as np
          print(gguf.dequantize(np.uint8([0x7F] * 4 + [0] * 32), gguf.GGMLQuantizationType.NVFP4)[0])
        got: "0.0"
        right: nan
        engine: float(decode(0x7f, "ue4m3"))
        known: Its ue4m3_to_fp32 has a case for 7f, as ggml's has, where a TODO comment lists it as a thing to fix.
      - id: ggml-ue4m3-nan
        library: ggml
        title: An NVFP4 scale that is NaN becomes zero, when it is written and when it is read.
        shows_as: [{cause: nan_lost, to: ue4m3}, {cause: nan_lost, from: [ue4m3, nvfp4]}]
        input: the code 7f
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%g\n", ggml_ue4m3_to_fp32(0x7f)); }
        got: "0"
        right: nan
        engine: float(decode(0x7f, "ue4m3"))
        known: A TODO comment in ggml_ue4m3_to_fp32 lists it as a thing to fix.

  - title: Limits and neighbours
    text: A function that describes a format, such as finfo or nextafter, gives a wrong answer.
    findings:
      - id: torch-e5m2fnuz-eps
        library: torch
        title: The eps of float8_e5m2fnuz is half the spacing of its values above 1.
        shows_as: [{op: constants, from: float8_e5m2fnuz, cause: [unexplained, wrong_constant]}]
        input: torch.finfo(torch.float8_e5m2fnuz)
        snippet: |
          import torch
          print(torch.finfo(torch.float8_e5m2fnuz).eps)
        got: "0.125"
        right: "0.25"
        engine: computed("next_after", "e5m2fnuz", 1, 2) - 1
      - id: jax-e8m0-nextafter
        library: jax
        title: In E8M0, nextafter steps down from below 2 toward 2 or more, and from 2 downward it jumps to 2^-126.
        shows_as: [{op: next_after, from: float8_e8m0fnu, cause: unexplained}]
        input: from 1 toward 2
        snippet: |
          import jax.numpy as jnp
          one, two = jnp.array([1, 2], jnp.float8_e8m0fnu)
          print(float(jnp.nextafter(one, two)))
        got: "0.5"
        right: "2.0"
        engine: computed("next_after", "e8m0", 1, 2)
      - id: jax-fnuz-nextafter
        library: jax
        title: In the FNUZ formats, the step from the smallest negative value toward zero gives NaN.
        shows_as: [{op: next_after, cause: negative_zero_as_nan}]
        input: from -2^-10 toward 0, in float8_e4m3fnuz
        snippet: |
          import jax.numpy as jnp
          tiny, zero = jnp.array([-2.0**-10, 0], jnp.float8_e4m3fnuz)
          print(float(jnp.nextafter(tiny, zero)))
        got: nan
        right: "0.0"
        engine: computed("next_after", "e4m3fnuz", -2**-10, 0)

  - title: One step off
    text: >-
      The result is a neighbour of the right one. Most of these round twice: a value just past a tie is first
      rounded onto the tie, and then goes the wrong way. That breaks a comparison of bits, and rarely more.
    findings:
      - id: tinygrad-fp8-double-rounding
        library: tinygrad
        title: Casts to FP8 round twice, through float16.
        shows_as: [{cause: double_rounding, to: [float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz]}]
        input: 1.0626, to fp8e4m3. The snippet prints the code, where 56 is 1 and 57 is 1.125.
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([1.0626], device="CPU")
          print(x.cast(dtypes.fp8e4m3).bitcast(dtypes.uint8).item())
        got: "56"
        right: "57"
        engine: encode(1.0626, "e4m3fn")
      - id: ggml-ue4m3-rounding
        library: ggml
        title: An NVFP4 scale rounds its ties away from zero, and never rounds up from subnormal to normal.
        shows_as: [{to: ue4m3, cause: [wrong_tie_rule, lost_carry, underflow_threshold]}]
        input: 1.0625, to UE4M3. The snippet prints the code, where 56 is 1 and 57 is 1.125.
        snippet: |
          #include <stdio.h>
          #include "ggml-impl.h"
          int main(void) { printf("%d\n", ggml_fp32_to_ue4m3(1.0625f)); }
        got: "57"
        right: "56"
        engine: encode(1.0625, "ue4m3")
        known: A TODO comment in ggml_fp32_to_ue4m3 lists both as things to fix.
      - id: torchao-rceil-log2
        library: torchao
        title: Under the rule RCEIL, a rounded logarithm halves the scale of a block that is just over a threshold.
        shows_as: [{cause: inexact_log2}]
        input: a block of 3.5000002, to MXFP8. The snippet prints the scale's code.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
          x = torch.full((1, 32), 3.5 + 2.0**-22)
          scales, elements = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
          print(scales.view(torch.uint8).item())
        got: "120"
        right: "121"
        engine: scale([3.5 + 2**-22], "mxfp8_e4m3", "rceil")
      - id: gguf-mxfp4-log2
        library: gguf
        title: A rounded logarithm doubles the MXFP4 scale of a block that is just under a power of two.
        shows_as: [{cause: inexact_log2}]
        input: a block of 7.9999995. The snippet prints the scale's code.
        snippet: |
          import gguf, numpy as np
          print(gguf.quantize(np.full(32, 8 - 2.0**-21, np.float32), gguf.GGMLQuantizationType.MXFP4)[0])
        got: "128"
        right: "127"
        engine: scale([8 - 2**-21], "mxfp4")
      - id: ggml-mxfp4-log2
        library: ggml
        title: A rounded logarithm doubles the MXFP4 scale of a block that is just under a power of two.
        shows_as: [{cause: inexact_log2}]
        input: a block with 7.9999995. The snippet prints the scale's code.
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
      - id: bitstring-bfloat16-sticky-bits
        library: bitstring
        title: Packing a bfloat ignores the low bits of its input, so a value just past a tie rounds as the tie.
        shows_as: [{to: bfloat16, cause: lost_sticky_bits}]
        input: 1 + 2^-8 + 2^-23, which is a float32
        snippet: |
          import bitstring
          print(bitstring.Bits(bfloat=1 + 2**-8 + 2**-23).bfloat)
        got: "1.0"
        right: "1.0078125"
        engine: rounded(1 + 2**-8 + 2**-23, "bfloat16")
        known: The rounding is done by its dependency tibs, here 2.0.2. A comment in bitstring says that it rounds once.
      - id: half-rs-bfloat16-sticky-bits
        library: half-rs
        title: bf16::from_f64 ignores the low 32 bits of its input, so a value just past a tie rounds as the tie.
        shows_as: [{to: bfloat16, cause: lost_sticky_bits}]
        input: 1 + 2^-8 + 2^-52
        snippet: |
          fn main() {
              println!("{}", half::bf16::from_f64(1.0039062500000002).to_f64());
          }
        got: "1"
        right: "1.0078125"
        engine: rounded(1.0039062500000002, "bfloat16")
        known: Its documents say that values are "truncated and rounded to the nearest representable value".
        reported: https://github.com/VoidStarKat/half-rs/issues/151
      - id: dotnet-half-fma
        library: dotnet
        title: Half.FusedMultiplyAdd rounds twice, through float32.
        shows_as: [{op: fma, cause: double_rounding}]
        input: 320 × 128.25 + 2^-24
        snippet: |
          Half y = Half.FusedMultiplyAdd((Half)320, (Half)128.25, Half.Epsilon);
          Console.WriteLine((double)y);
        got: "41024"
        right: "41056"
        engine: computed("fma", "float16", 320, 128.25, 2**-24)
      - id: eigen-fma
        library: eigen
        title: The fused multiply-add of half and of bfloat16 rounds twice, through float32.
        shows_as: [{op: fma, cause: double_rounding}]
        input: 320 × 128.25 + 2^-24, in half
        snippet: |
          #include <cstdio>
          #include <eigen3/Eigen/Core>
          using Eigen::half;
          int main() { printf("%g\n", float(Eigen::numext::fma(half(320.f), half(128.25f), half(0x1p-24f)))); }
        got: "41024"
        right: "41056"
        engine: computed("fma", "float16", 320, 128.25, 2**-24)
        known: A comment in Half.h says that it is emulated through float, and not that the result can differ.
      - id: torch-sqrt
        library: torch
        title: On the CPU, the square root of a float32 or a float64 is sometimes one step off.
        shows_as: [{op: sqrt, cause: unexplained}]
        input: 2.25 + 2^-22, in float32
        snippet: |
          import torch
          print(torch.tensor(2.25 + 2.0**-22).sqrt().item())
        got: "1.5"
        right: "1.5000001192092896"
        engine: computed("sqrt", "float32", 2.25 + 2**-22)
        reported: https://github.com/pytorch/pytorch/issues/31250
      - id: jax-e3m4-sqrt
        library: jax
        title: The square root in float8_e3m4 rounds twice, through float16.
        shows_as: [{op: sqrt, cause: double_rounding}]
        input: "3.875"
        snippet: |
          import jax.numpy as jnp
          print(float(jnp.sqrt(jnp.array(3.875, jnp.float8_e3m4))))
        got: "2.0"
        right: "1.9375"
        engine: computed("sqrt", "e3m4", 3.875)
      - id: torch-double-rounding
        library: torch
        title: Casts from float64, and from integers of 32 or 64 bits, round twice, through float32.
        shows_as: [{op: convert, cause: double_rounding}]
        <<: &just_past_a_tie
          input: 1 + 2^-11 + 2^-52, from float64 to float16
          got: "1.0"
          right: "1.0009765625"
          engine: rounded(1.0004882812500002, "float16")
        snippet: |
          import torch
          print(torch.tensor(1.0004882812500002, dtype=torch.float64).half().item())
      - id: jax-double-rounding
        library: jax
        title: Casts to 16 bits or to E8M0 from float64, and from integers of 32 or 64 bits, round twice, through float32.
        shows_as: [{op: convert, cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          import jax, jax.numpy as jnp
          jax.config.update("jax_enable_x64", True)
          print(float(jnp.array(1.0004882812500002, jnp.float64).astype(jnp.float16)))
      - id: tensorflow-double-rounding
        library: tensorflow
        title: Casts to 16 bits from float64, and from integers of 32 or 64 bits, round twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          import tensorflow as tf
          print(float(tf.cast(tf.constant(1.0004882812500002, tf.float64), tf.float16)))
      - id: mlx-double-rounding
        library: mlx
        title: Casts to 16 bits from float64, and from integers of 32 or 64 bits, round twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          import mlx.core as mx, numpy as np
          mx.set_default_device(mx.cpu)
          print(mx.array(np.float64([1.0004882812500002]), mx.float64).astype(mx.float16).item())
      - id: onnxruntime-double-rounding
        library: onnxruntime
        title: Casts from float64 round twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          import numpy as np, onnx, onnxruntime
          model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
              cast (double[1] x) => (float16[1] y) { y = Cast<to=10>(x) }""")
          session = onnxruntime.InferenceSession(model.SerializeToString())
          print(session.run(None, {"x": np.float64([1.0004882812500002])})[0].item())
      - id: tinygrad-double-rounding
        library: tinygrad
        title: Casts from float64 to 16 bits round twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          from tinygrad import Tensor, dtypes
          print(Tensor([1.0004882812500002], dtype=dtypes.double, device="CPU").half().numpy().item())
      - id: eigen-double-rounding
        library: eigen
        title: half and bfloat16 are made from a double, or a large int, by rounding twice, through float.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          #include <cstdio>
          #include <eigen3/Eigen/Core>
          int main() { printf("%.10f\n", double(Eigen::half(1.0004882812500002))); }
        got: "1.0000000000"
      - id: cutlass-double-rounding
        library: cutlass
        title: Its 16-bit and 8-bit types are made from a double by rounding twice, through float.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          #include <cstdio>
          #include <cutlass/half.h>
          int main() { printf("%.10f\n", double(cutlass::half_t(1.0004882812500002))); }
        got: "1.0000000000"
      - id: half-rs-double-rounding
        library: half-rs
        title: On an x86 CPU with F16C, f16::from_f64 rounds twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          fn main() {
              println!("{}", half::f16::from_f64(1.0004882812500002).to_f64());
          }
        got: "1"
        reported: https://github.com/VoidStarKat/half-rs/issues/116
      - id: bitstring-double-rounding
        library: bitstring
        title: Packing a float16 rounds twice, through float32.
        shows_as: [{cause: double_rounding}]
        <<: *just_past_a_tie
        snippet: |
          import bitstring
          print(bitstring.Bits(f16=1.0004882812500002).f)
        known: The rounding is done by its dependency tibs, here 2.0.2.
      - id: clang-integer-to-bfloat16
        library: clang
        title: A cast from an integer of 32 or 64 bits to __bf16 rounds twice, through float.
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
      - id: java-float16-text
        library: java
        title: Float16.valueOf(String) rounds twice, through double, where the result is subnormal.
        shows_as: [{op: parse, cause: double_rounding}]
        input: text that is just above 2^-25, which is half the smallest value. The snippet prints the code.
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
        engine: encode("2.98023223876953125000001E-8", "float16")
        known: Its documents promise that the text is rounded once.
      - id: numpy-text
        library: numpy
        title: Text is read into float16 and float32 by rounding twice, through float64.
        shows_as: [{op: parse, cause: double_rounding}]
        input: "1.00048828125000000001"
        snippet: |
          import numpy as np
          print(float(np.float16("1.00048828125000000001")))
        got: "1.0"
        right: "1.0009765625"
        engine: rounded("1.00048828125000000001", "float16")
      - id: ml-dtypes-text
        library: ml_dtypes
        title: Text is read by rounding twice, through float64.
        shows_as: [{op: parse, cause: double_rounding}]
        input: 1.00390625000000000001, to bfloat16
        snippet: |
          import ml_dtypes
          print(float(ml_dtypes.bfloat16("1.00390625000000000001")))
        got: "1.0"
        right: "1.0078125"
        engine: rounded("1.00390625000000000001", "bfloat16")
      - id: numpy-nextafter-zero
        library: numpy
        title: In float16, nextafter from one zero toward the other keeps the first sign, unlike in float32 and in C.
        shows_as: [{op: next_after, cause: wrong_zero_sign}]
        input: from 0 toward -0
        snippet: |
          import numpy as np
          print(np.nextafter(np.float16(0.0), np.float16(-0.0)))
        got: "0.0"
        right: "-0.0"
        engine: computed("next_after", "float16", 0.0, -0.0)
        known: A fix has since been merged.
        reported: https://github.com/numpy/numpy/issues/31472
      - id: cuda-bfloat16-minimum-zero
        library: cuda
        title: In host code, __hmin_nan and __hmax_nan for bfloat16 do not put -0 below 0.
        shows_as: [{op: [minimum, maximum], from: bfloat16, cause: wrong_zero_sign}]
        input: the minimum of 0 and -0
        snippet: |
          #include <cstdio>
          #include <cuda_bf16.h>
          int main() { printf("%.1f\n", float(__hmin_nan(__nv_bfloat16(0.0f), __nv_bfloat16(-0.0f)))); }
        got: "0.0"
        right: "-0.0"
        engine: computed("minimum", "bfloat16", 0.0, -0.0)
        known: The header's own comment on both functions says that +0.0 is greater than -0.0.

  - title: Documented
    text: These differ from the exact result on purpose, and the library's documents or its source say so.
    findings:
      - id: jax-flushes-subnormals
        library: jax
        kind: documented
        title: Subnormal float32, bfloat16 and float64 values count as zero, and so does E8M0's 2^-127.
        shows_as:
          - cause: flushes_subnormals
          - from: float8_e8m0fnu
            op: [add, sub, mul, div, sqrt, minimum, maximum]
            cause: [unexplained, far_operand_dropped]
          - from: [float32, bfloat16, float64]
            op: [next_after, minimum_number, maximum_number]
            cause: unexplained
        input: 2^-127 + 0, in float32
        snippet: |
          import jax.numpy as jnp, numpy as np
          tiny, zero = jnp.array(np.float32([2.0**-127, 0]))
          print(float(tiny + zero))
        got: "0.0"
        right: "5.877471754111438e-39"
        engine: computed("add", "float32", 2**-127, 0)
        known: >-
          JAX documents that its operations flush subnormal numbers to zero on some backends, in the part of
          its Sharp Bits page that lists differences from NumPy.
      - id: tensorflow-flushes-subnormals
        library: tensorflow
        kind: documented
        title: Subnormal float32, bfloat16 and float64 values count as zero.
        shows_as:
          - cause: flushes_subnormals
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
        known: Its source sets the processor to flush subnormals, with ScopedFlushDenormal, wherever a kernel runs.
      - id: tinygrad-flushes-subnormals
        library: tinygrad
        kind: documented
        title: Where it emulates FP8, subnormal values count as zero. In E4M3 those are all below 0.0156.
        shows_as: [{cause: flushes_subnormals}, {from: float8_e5m2fnuz, cause: constant_output}]
        input: 2^-7, to fp8e4m3. The snippet prints the code.
        snippet: |
          from tinygrad import Tensor, dtypes
          x = Tensor([2.0**-7], device="CPU")
          print(x.cast(dtypes.fp8e4m3).bitcast(dtypes.uint8).item())
        got: "0"
        right: "4"
        engine: encode(2**-7, "e4m3fn")
        known: A comment in codegen/decomp/dtype.py says that denormals are zero.
      - id: x86-bfloat16-flush
        library: x86
        kind: documented
        title: The instruction that converts to bfloat16 takes subnormal inputs as zero.
        shows_as: [{cause: flushes_subnormals}]
        input: 2^-127. The snippet prints the code.
        snippet: |
          #include <immintrin.h>
          #include <stdio.h>
          int main(void) {
              volatile float x = 0x1p-127f;
              printf("%d\n", _mm_extract_epi16((__m128i)_mm_cvtneps_pbh(_mm_set1_ps(x)), 0));
          }
        got: "0"
        right: "64"
        engine: encode(2**-127, "bfloat16")
        known: The reference for VCVTNEPS2BF16 says that subnormal inputs count as zero, and that results are flushed.
      - id: torchao-smallest-scale
        library: torchao
        kind: documented
        title: A block with the smallest MX scale is divided by twice that scale, so its values are halved.
        shows_as: [{cause: smallest_scale}]
        input: a block of 2^-120, to MXFP8. The snippet prints an element.
        snippet: |
          import torch
          from torchao.prototype.mx_formats.mx_tensor import to_mx
          scales, elements = to_mx(torch.full((1, 32), 2.0**-120), torch.float8_e4m3fn, 32)
          print(elements[0, 0].item())
        got: "64.0"
        right: "128.0"
        engine: stored([2**-120], "mxfp8_e4m3") * 2**127
        known: >-
          A comment in to_mx says that the divisor is kept at or above the smallest normal float32, because
          compiled kernels lose subnormals.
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
        known: Comments in ggml-impl.h say that NaNs are not handled, as they are not needed.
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
        known: Its source refers to the same function in ggml, whose comments say that NaNs are not handled.

  - title: Not promised
    text: >-
      These differ from IEEE 754 or from the usual rule, where the library promises neither. They matter when
      two libraries must give the same bits.
    findings:
      - id: torch-bfloat16-matmul-flush
        library: torch
        kind: unpromised
        title: On a CPU with AVX512-BF16, a large bfloat16 matrix product takes subnormals as zero, and a small one does not.
        shows_as: [{op: dot, cause: flushes_subnormals}]
        input: 2^-64 × 2^-64, in matrices of 64 by 64
        snippet: |
          import torch
          a = torch.eye(64, dtype=torch.bfloat16) * 2.0**-64
          print((a @ a)[0, 0].item())
        got: "0.0"
        right: "2.938735877055719e-39"
        engine: computed("mul", "bfloat16", 2**-64, 2**-64)
        known: The CPU's instructions for bfloat16 do so. With ONEDNN_MAX_CPU_ISA=AVX2, the result is exact.
      - id: apfloat-infinity-becomes-one
        library: apfloat
        kind: unpromised
        title: Converting infinity to FP6 or FP4 is undefined, and in this build gives 1.
        shows_as: [{cause: special_to_constant}]
        input: infinity, to Float4E2M1FN. The snippet prints the code, where 2 is 1 and 7 is 6.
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
        engine: encode("inf", "fp4")
        known: LLVM expects its callers to keep infinity out of these formats, and marks the case as unreachable.
      - id: gguf-fp4-nearest-entry
        library: gguf
        kind: unpromised
        title: An FP4 element is the first nearest entry of a table, so ties go toward zero, and there is no -0.
        shows_as: [{cause: [wrong_tie_rule, zero_sign_lost, product_overflow]}]
        <<: &nearest_entry
          input: 3.5, in an MXFP4 block whose scale is 1
          right: "4.0"
          engine: stored([3.5, 6], "mxfp4")
          known: Either neighbour of a tie is as near. Other writers take the even one.
        snippet: |
          import gguf, numpy as np
          mxfp4 = gguf.GGMLQuantizationType.MXFP4
          print(gguf.dequantize(gguf.quantize(np.float32([3.5] + [6] * 31), mxfp4), mxfp4)[0])
        got: "3.0"
      - id: ggml-fp4-nearest-entry
        library: ggml
        kind: unpromised
        title: An FP4 element is the first nearest entry of a table, so ties go toward zero, and there is no -0.
        shows_as: [{cause: [wrong_tie_rule, zero_sign_lost, product_overflow]}]
        <<: *nearest_entry
        snippet: |
          #include "ggml-quants.c"
          int main(void) {
              float x[32] = {3.5f, 6.0f};
              block_mxfp4 block;
              quantize_row_mxfp4_ref(x, &block, 32);
              dequantize_row_mxfp4(&block, x, 32);
              printf("%.1f\n", x[0]);
          }
        got: "3.0"
      - id: mlx-mxfp4-negative-zero
        library: mlx
        kind: unpromised
        title: An MXFP4 element of -0 is stored as +0.
        shows_as: [{cause: zero_sign_lost}]
        input: a block of -0. The snippet prints an element's code.
        snippet: |
          import mlx.core as mx
          codes, scales = mx.quantize(mx.full((1, 32), -0.0), mode="mxfp4", stream=mx.cpu)
          print(codes[0, 0].item() & 15)
        got: "0"
        right: "8"
        engine: encode(-0.0, "fp4")
      - id: torch-minimum
        library: torch
        <<: &minimum
          kind: unpromised
          title: A minimum or a maximum of 0 and -0 may be either zero.
          shows_as:
            - op: [minimum, maximum, minimum_number, maximum_number]
              cause: [wrong_zero_sign, position_dependent, other_minimum_family]
          input: the minimum of 0 and -0
          got: "0.0"
          right: "-0.0"
          engine: computed("minimum", "float32", 0.0, -0.0)
          known: IEEE 754-2019 puts -0 below 0. C's fmin leaves that open.
        title: &with_nan A minimum or a maximum of 0 and -0 may be either zero, and fmin and fmax may pass on a signalling NaN.
        snippet: |
          import torch
          print(torch.minimum(torch.tensor(0.0), torch.tensor(-0.0)).item())
        reported: https://github.com/pytorch/pytorch/issues/193781
      - id: numpy-minimum
        library: numpy
        <<: *minimum
        title: *with_nan
        snippet: |
          import numpy as np
          print(np.minimum(np.float16(0.0), np.float16(-0.0)))
        reported: https://github.com/numpy/numpy/issues/26746
      - id: ml-dtypes-minimum
        library: ml_dtypes
        <<: *minimum
        snippet: |
          import numpy as np
          from ml_dtypes import bfloat16
          print(float(np.minimum(bfloat16(-0.0), bfloat16(0.0))))
      - id: jax-minimum
        library: jax
        <<: *minimum
        title: fmin and fmax of 0 and -0 may be either zero.
        snippet: |
          import jax.numpy as jnp
          print(jnp.fmin(jnp.float16(-0.0), jnp.float16(0.0)))
      - id: tensorflow-minimum
        library: tensorflow
        <<: *minimum
        snippet: |
          import numpy as np, tensorflow as tf
          print(tf.minimum(np.float16([0.0]), np.float16([-0.0])).numpy()[0])
      - id: mlx-minimum
        library: mlx
        <<: *minimum
        snippet: |
          import mlx.core as mx
          print(mx.minimum(mx.array(-0.0), mx.array(0.0), stream=mx.cpu).item())
        reported: https://github.com/ml-explore/mlx/issues/4063
