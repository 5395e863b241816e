allow: [raises_on_overflow]
conversions:
  - {from: float64, to: float16, target: "glue.py:pack"}
  - {from: float32, to: float16, target: "glue.py:pack"}
  - {from: float16, to: float64, target: "glue.py:unpack"}
