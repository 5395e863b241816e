conventions:
  acme:
    when: {quantization_config/quant_method: acme}
    codes: "{layer}.fp8"
    scale: "{layer}.divisor"
    scales_divide: true
    claims:
      - what: size
        at: quantization_config/granularity
        means: {per_row: row, per_tensor: tensor}
