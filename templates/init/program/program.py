"""Replace this with a program in any language, and name its command in profile.yaml.

It reads one input a line until stdin ends, and writes one result a line. Both are bit patterns in hex: it
answers 3f800000, which is 1 in float32, with 3f80. Anything else that it has to say goes to stderr.
"""

import sys


def to_bfloat16(bits):
    is_nan = (bits & 0x7FFFFFFF) > 0x7F800000
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return 0x7FC0 if is_nan else nearest_even


for line in sys.stdin:
    print(f"{to_bfloat16(int(line, 16)):04x}", flush=True)
