"""An operation on matrices with a bounded result, as a module that the registry could list."""

from typing import ClassVar

import numpy as np

from floatproof.operations.bounded import Bounded, Interval


class MatMul(Bounded):
    op = "matmul"
    operand_axes: ClassVar = {"a": ("M", "K"), "b": ("K", "N")}
    result_axes = ("M", "N")
    unit = 2.0**-24

    def interval(self, a, b):
        exact, error = a @ b, 2 * a.shape[1] * self.unit * (np.abs(a) @ np.abs(b))
        return Interval(exact - error, exact + error)


class LooseMatMul(MatMul):
    op, unit = "loose", 2.0**-8
