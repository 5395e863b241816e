"""The script that people write to compare two GGUF files: dequantize each tensor, and subtract."""

import sys

import gguf

checkpoint, original = map(gguf.GGUFReader, sys.argv[1:])
for stored, weight in zip(checkpoint.tensors, original.tensors, strict=True):
    errors = gguf.dequantize(stored.data, stored.tensor_type) - weight.data
    print(stored.name, errors[0, 0])
