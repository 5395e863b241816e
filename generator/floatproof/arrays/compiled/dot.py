"""The kernel of a matrix product, for units that align their terms and truncate them, as tensor cores do."""

from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.dot import Lanes, adds_up_in_float64, groups_of
from floatproof.arrays.host import slices
from floatproof.catalog.unit import Accumulator, Zero
from floatproof.exact.mode import Rounding

_FAR = 900
"""An exponent beyond every product's. Its power of two, and those near it, are normal in float64."""
_COLUMNS = 128
"""So many columns of a group stay in the nearest cache."""
_FIELDS = (
    *("format", "group", "fraction_bits", "rounding", "mantissa_bits", "exponent_floor", "zero"),
    *("widens_to", "order", "promotion", "c_last", "nan_all_ones"),
)
"""Those of an accumulator that the kernel follows, and those that act outside it. Others must not be set."""


class Summing(NamedTuple):
    fraction_bits: int
    exponent_floor: int
    kept_bits: int
    min_exponent: int
    largest: float
    truncates: bool
    zero: float
    """It is added to each sum: -0 changes nothing, and +0 takes the sign from a zero."""


def serves(adds: Accumulator) -> bool:
    served = Accumulator(**{name: getattr(adds, name) for name in _FIELDS})
    return (
        adds == served
        and adds.fraction_bits is not None
        and adds.rounding in (Rounding.TOWARD_ZERO, Rounding.NEAREST_EVEN)
        and adds.zero in (Zero.SIGNED, Zero.POSITIVE, Zero.POSITIVE_OPERANDS)
        and adds_up_in_float64(adds, adds.group)
    )


def accumulated(adds: Accumulator, a: Lanes, b: Lanes, lanes: Array, total: Array) -> Array:
    """As in `arrays/dot.py`, where a has the rows of `total` and b its columns."""
    assert adds.fraction_bits is not None
    summing = Summing(
        fraction_bits=adds.fraction_bits,
        exponent_floor=-_FAR if adds.exponent_floor is None else max(adds.exponent_floor, -_FAR),
        kept_bits=adds.kept_bits,
        min_exponent=adds.format.min_exponent,
        largest=float(adds.format.max),
        truncates=adds.rounding == Rounding.TOWARD_ZERO,
        zero=0.0 if adds.zero == Zero.POSITIVE else -0.0,
    )
    left = _matrix(a.values), _matrix(a.exponents)
    groups = _in_fours(groups_of(adds, lanes, a.is_used | b.is_used), padding=len(a.values) - 1)
    totals = []
    for columns in slices(total.shape[1], _COLUMNS):
        totals.append(total[:, columns].copy())
        right = _matrix(b.values[..., columns]), _matrix(b.exponents[..., columns])
        _accumulate(left, right, groups, summing, totals[-1])
    return np.hstack(totals)


def _in_fours(groups: Array, padding: int) -> Array:
    fours = np.full((len(groups), -(-groups.shape[1] // 4) * 4), padding, np.uintp)
    fours[:, : groups.shape[1]] = groups
    return fours.reshape(len(groups), -1, 4)


def _matrix(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(len(array), -1)


@kernel
def _accumulate(
    a: tuple[Array, Array], b: tuple[Array, Array], groups: Array, adds: Summing, totals: Array
) -> None:
    """Each inner loop runs along one row of the result, in vector registers, four lanes at a time."""
    (a_values, a_exponents), (b_values, b_exponents) = a, b

    def power_of_two(exponent: Any) -> Any:
        return np.int64((exponent + 1023) << 52).view(np.float64)

    def exponent_in_format(value: Any) -> Any:
        exponent = ((np.float64(value).view(np.int64) >> 52) & 0x7FF) - 1023
        return min(max(exponent, adds.min_exponent), _FAR)

    def rounded(value: Any) -> Any:
        place = exponent_in_format(value) - adds.kept_bits
        steps = value * power_of_two(-place)
        result = (np.trunc(steps) if adds.truncates else np.rint(steps)) * power_of_two(place)
        return (result * np.inf if abs(result) > adds.largest else result) + adds.zero

    rows, columns = totals.shape
    tops, scales, sums = np.empty(columns, np.int32), np.empty(columns), np.empty(columns)
    for group in groups:
        for row in range(rows):
            for column in range(columns):
                own = exponent_in_format(totals[row, column]) if totals[row, column] != 0 else -_FAR
                tops[column] = max(own, adds.exponent_floor)
            for p, q, r, s in group:
                of_a = a_exponents[p, row], a_exponents[q, row], a_exponents[r, row], a_exponents[s, row]
                for column in range(columns):
                    tops[column] = max(
                        tops[column],
                        np.int32(of_a[0] + b_exponents[p, column]),
                        np.int32(of_a[1] + b_exponents[q, column]),
                        np.int32(of_a[2] + b_exponents[r, column]),
                        np.int32(of_a[3] + b_exponents[s, column]),
                    )
            for column in range(columns):
                scales[column] = power_of_two(adds.fraction_bits - tops[column])
                sums[column] = np.trunc(totals[row, column] * scales[column])
            for p, q, r, s in group:
                factors = a_values[p, row], a_values[q, row], a_values[r, row], a_values[s, row]
                for column in range(columns):
                    sums[column] += (
                        np.trunc(factors[0] * b_values[p, column] * scales[column])
                        + np.trunc(factors[1] * b_values[q, column] * scales[column])
                        + np.trunc(factors[2] * b_values[r, column] * scales[column])
                        + np.trunc(factors[3] * b_values[s, column] * scales[column])
                    )
            for column in range(columns):
                totals[row, column] = rounded(sums[column] * power_of_two(tops[column] - adds.fraction_bits))
