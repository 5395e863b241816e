# A profile lists the quantizers of one library. Run it with: floatproof check profile.yaml
# Paths start from this file's folder.
schema_version: 1
name: mylib # the title of the report
version: "0.1"

conversions:
  - from: bfloat16
    to: e4m3fn_1x128 # FP8, with one float32 scale for each 128 values of a row
    target: "quantizer.py:quantize" # a file or a module, and a function in it
    device: cpu # or cuda. With a device, the function gets torch tensors.
    returns: [codes, scales]
    shape: [64x7168] # the shapes that your model has
    # multiple_of: [1, 128]  # it takes only these multiples of rows and columns
    # contiguous: true       # it takes no views
    # scale_rule: max(amax, 1e-10) / 448
