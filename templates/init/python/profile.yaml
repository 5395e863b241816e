# A profile lists the conversions of one library. Run it with: floatproof check profile.yaml
# Paths start from this file's folder.
schema_version: 1
name: mylib # the title of the report
version: "0.1"

conversions:
  # `from` and `to` are formats: `floatproof formats` lists them.
  - from: float32
    to: bfloat16
    target: "converter.py:to_bfloat16" # a file or a module, and a function in it
    # rounding: toward_zero # by default, nearest_even
    # overflow: saturate    # by default, any one policy passes if it is kept throughout
  - from: bfloat16
    to: float32
    target: "converter.py:from_bfloat16"
