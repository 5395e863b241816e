integers:
  acme_q3:
    element: uint3
    size: 64
    fields:
      d: float16
      sc: {type: uint4, size: 16}
    scale: d * (sc + 1)
    zero_point: 4
    bytes: [d, sc, codes bit 2, {holds: codes bits 0-1, run: 16}]

integer_recipes:
  acme:
    formats: acme_q3
    steps:
      step: amax / 3
      d: extreme(step) / 16
      sc: ceil(step / d) - 1
