"""The kernels for integer formats. Each has a twin in NumPy, which the tests compare it with."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import kernel, summing_kernel


@kernel
def unpack_piece(
    blocks: Array,
    start: int,
    size: int,
    run: int,
    shifts: Array,
    low: int,
    width: int,
    codes: Array,
    first: int,
) -> None:
    """Add one piece of each block to the codes of its field."""
    mask = (1 << width) - 1
    for block in range(len(blocks)):
        item = first
        for byte in range(start, start + size, run):
            for shift in shifts:
                for lane in range(run):
                    part = (blocks[block, np.uint64(byte + lane)] >> shift & mask) << low
                    codes[block, np.uint64(item + lane)] |= part
                item += run


@summing_kernel
def measure_groups(
    codes: Array, inputs: Array, of_groups: tuple[Array, ...], limits: Array, measures: Array
) -> None:
    """Add each group's share to the fields of `BlockErrors`. A row of `codes` and of `inputs` is a group."""
    least, most, bottom, top, is_symmetric = limits
    groups, width = inputs.shape
    middle, reach = (least + most) / 2, (most - least + 1) / 2
    in_a_block, bits = groups // measures.shape[1], inputs.view(np.int32)
    for group in range(groups):
        # Floats of one sign order as their bits do, and only integers are compared in vector registers.
        positive, negative = np.int32(0), np.uint32(1 << 31)
        for lane in range(width):
            positive = max(positive, bits[group, lane])
            negative = max(negative, np.uint32(bits[group, lane]))
        low, high = (
            np.float64(np.uint32(negative).view(np.float32)),
            np.float64(np.int32(positive).view(np.float32)),
        )
        amax = max(-low, high)
        step = (2 * amax if is_symmetric else high - low) / (top - bottom)
        origin, per_step = 0.0 if is_symmetric else low - bottom * step, 1 / step if step else 0.0
        scale, zero_point, offset = of_groups[0][group], of_groups[1][group], of_groups[2][group]
        inverse = 1 / scale if scale else 0.0
        relative = of_groups[3][group]
        absolute = of_groups[4][group] * abs(inverse) if scale and relative < 1 else np.inf
        signal = noise = plain_noise = wrong = clipped = flushed = 0.0
        largest = worst = np.int32(0)
        for lane in range(width):
            x, code = np.float64(inputs[group, lane]), np.float64(codes[group, lane])
            value, steps = (code - zero_point) * scale + offset, (x - offset) * inverse
            quotient, room = steps + zero_point, relative * abs(steps) + absolute + 0.5
            plain = min(max(np.rint((x - origin) * per_step), bottom), top) * step + origin
            signal += x * x
            noise += (value - x) * (value - x)
            plain_noise += (plain - x) * (plain - x)
            largest = max(largest, np.float32(abs(value)).view(np.int32))
            worst = max(worst, np.float32(abs(value - x)).view(np.int32))
            has_nearer_code = code != (most if quotient > code else least)
            wrong += 1.0 if (abs(quotient - code) > room) & has_nearer_code else 0.0
            clipped += 1.0 if abs(quotient - middle) > reach else 0.0
            flushed += 1.0 if (value == 0) & (x != 0) else 0.0
        block = group // in_a_block
        measures[0, block] += signal
        measures[1, block] += noise
        measures[2, block] += plain_noise
        measures[3, block] = max(measures[3, block], amax)
        measures[4, block] = max(measures[4, block], np.int32(largest).view(np.float32))
        measures[5, block] = max(measures[5, block], np.int32(worst).view(np.float32))
        measures[6, block] += wrong
        measures[7, block] += clipped
        measures[8, block] += flushed
