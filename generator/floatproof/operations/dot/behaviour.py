"""What a dot product was seen to do with subnormals, overflow, NaN, infinity and the sign of zero."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.dot.sums import Sums


def behaviour_of(sums: Sums) -> dict[str, set[str]]:
    got, exact, largest = sums.got, sums.exact, float(sums.to.max)
    has_nan = np.isnan(sums.c) | np.any([np.isnan(factor).any(axis=0) for factor in sums.factors], axis=0)
    is_alone = sums.is_certain & (sums.count == 1)
    beyond = {
        "NaN": np.isnan(got),
        "infinity": np.isinf(got),
        "the largest value": np.abs(got) >= largest * (1 - 2.0**-9),
        "a number": np.isfinite(got),
    }
    small = {"kept": got == exact, "flushed": got == 0, "changed": got != exact}
    zeros = {"-0": (got == 0) & np.signbit(got), "+0": got == 0}
    near = {"kept": np.abs(got - exact) <= sums.coarsest_error, "lost": sums.has_extreme_scales}
    return {
        "subnormal_operands": _seen(is_alone & sums.has_subnormal_operand & ~sums.has_subnormal_sum, small),
        "subnormal_sums": _seen(is_alone & sums.has_subnormal_sum & ~sums.has_subnormal_operand, small),
        "overflow": _seen(
            np.isfinite(exact) & (np.abs(exact) > 1.25 * largest) & (sums.by_sign == 0).any(0), beyond
        ),
        "extreme_scales": _seen(sums.has_extreme_scales & ~sums.can_overflow.any(axis=0), near),
        "nan": _seen(has_nan, beyond),
        "infinity": _seen(np.isinf(exact) & ~sums.can_overflow.all(axis=0), beyond),
        "invalid": _seen(np.isnan(exact) & ~has_nan, beyond),
        "sum_of_negative_zeros": _seen((sums.count == 0) & np.signbit(exact), zeros),
    }


def _seen(rows: Array, outcomes: dict[str, Array]) -> set[str]:
    """Each row has the first outcome that holds for it."""
    return set(np.select(list(outcomes.values()), list(outcomes), "")[rows].tolist()) - {""}
