# A profile lists the conversions of one library. Run it with: floatproof check profile.yaml
# Paths start from this file's folder.
schema_version: 1
name: mylib # the title of the report
version: "0.1"

conversions:
  # `from` and `to` are formats: `floatproof formats` lists them.
  - from: float32
    to: bfloat16
    target: "exec:python3 program.py" # any command; it is run without a shell
    # rounding: toward_zero # by default, nearest_even
    # overflow: saturate    # by default, any one policy passes if it is kept throughout
    # keep_alive: true      # start it only once; it must then flush after each answer
    # binary: true          # little-endian integers, in place of lines of hex
