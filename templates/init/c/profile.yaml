# A profile lists the conversions of one library. Run it with: floatproof check profile.yaml
# Paths start from this file's folder.
schema_version: 1
name: mylib # the title of the report
version: "0.1"

# For C and C++ sources. Each is compiled once, with $CC or $CXX.
# compiler_flags: -O3 -DNDEBUG
# include_paths: [include]
# library_paths: [build]
# libraries: [mylib] # a name as after -l, or a file such as build/libmylib.a

conversions:
  # `from` and `to` are formats: `floatproof formats` lists them.
  - from: float32
    to: bfloat16
    target: "converter.c:to_bfloat16" # a .c, .cpp or .so file, and a function in it
    # rounding: toward_zero # by default, nearest_even
    # overflow: saturate    # by default, any one policy passes if it is kept throughout
  - from: float32
    to: bfloat16
    target: "converter.c:to_bfloat16_array"
    array: true # it takes an input array, an output array and their length
  - from: bfloat16
    to: float32
    target: "converter.c:from_bfloat16"
