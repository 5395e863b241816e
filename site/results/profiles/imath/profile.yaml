conversions:
  - {from: float32, to: float16, target: "glue.cpp:from_float"}
  - {from: float32, to: float16, compiler_flags: -mf16c, target: "glue.cpp:from_float"}
  - {from: float16, to: float32, target: "glue.cpp:to_float"}
  - {op: add, from: float16, target: "glue.cpp:add"}
  - {op: mul, from: float16, target: "glue.cpp:mul"}
  - {op: div, from: float16, target: "glue.cpp:divide"}
