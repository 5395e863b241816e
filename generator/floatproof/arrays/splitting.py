"""Exact matrix products from BLAS: operands are split into parts so short that float64 adds them exactly.

The method is that of Ozaki, Ogita, Oishi and Rump (Numerical Algorithms 59, 2012).
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.host import slices
from floatproof.arrays.summing import PRECISION, cut
from floatproof.exact.mode import Rounding

_TERMS_AT_ONCE = 1 << 23
_IN_CACHE = 1 << 14


def exact_product(
    a: Array, b: Array, c: Array, precisions: tuple[int, int], add: Callable[[list[Array]], Array]
) -> Array:
    """a @ b + c. `add` rounds the exact sum of some arrays. The operands have so many significant bits."""
    finite = [x if np.isfinite(x).all() else np.nan_to_num(x, posinf=0, neginf=0) for x in (a, b, c)]
    spans = [_span(x, precision) for x, precision in zip(finite, precisions, strict=False)]
    a_bits, b_bits = (top - bottom for top, bottom in spans)
    widths = _widths(a_bits, b_bits, PRECISION - (a.shape[1] - 1).bit_length())
    left, right = (list(_parts(*arguments)) for arguments in zip(finite, spans, widths, strict=False))
    total = np.empty(c.shape)
    for rows in slices(len(a), _TERMS_AT_ONCE // (len(left) * len(right) * c.shape[1])):
        terms = [x[rows] @ y for x, y in product(left, right)] + [finite[2][rows]] * bool(c.any())
        for part in slices(len(terms[0]), _IN_CACHE // c.shape[1]):
            # BLAS may give a zero of either sign. Adding +0 leaves the one that IEEE 754 gives for x - x.
            total[rows][part] = (
                add([term[part] for term in terms]) if len(terms) > 1 else terms[0][part]
            ) + 0.0
    if (is_negative_zero := np.signbit(c) & (total == 0)).any():
        a_signs, b_signs = (np.copysign(1, x) for x in (a, b))
        total[is_negative_zero & (a_signs @ b_signs == -a.shape[1])] = -0.0
    if any(part is not whole for part, whole in zip(finite, (a, b, c), strict=True)):
        plain = a @ b + c
        return np.where(np.isfinite(plain), total, plain)
    return total


def _span(values: Array, precision: int) -> tuple[int, int]:
    """Exponents such that every value is below 2^top, and is a multiple of 2^bottom."""
    sizes = np.abs(values)
    top, least = (
        int(np.frexp(size)[1]) for size in (sizes.max(), sizes.min(where=sizes > 0, initial=np.inf))
    )
    return top, min(least, top) - precision


def _widths(a_bits: int, b_bits: int, room: int) -> tuple[int, int]:
    """The bits in a part of each operand that take the fewest products."""
    width = min(range(1, room), key=lambda width: -(-a_bits // width) * -(-b_bits // (room - width)))
    return width, room - width


def _parts(values: Array, span: tuple[int, int], width: int) -> Iterator[Array]:
    top, bottom = span
    for place in range(top - width, bottom, -width):
        if (leading := cut(values, place, Rounding.TOWARD_ZERO)).any():
            yield leading
            values = values - leading
    yield values
