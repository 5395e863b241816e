units:
  my_npu:
    title: Our accelerator
    inputs: [float16, bfloat16]
    result: float32
    group: 8
    fraction_bits: 20
    exponents: product
    zero: positive_if_exact
