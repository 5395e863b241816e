conversions:
  - {from: float64, to: float16, target: "exec:node glue.js encode"}
  - {from: float64, to: float16, target: "exec:node glue.js round"}
  - {from: float16, to: float64, target: "exec:node glue.js decode"}
