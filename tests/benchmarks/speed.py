"""`make bench`: every figure on the manual's performance page, in one run. Arguments name some parts."""

# isort: off
from tests.benchmarks import timing  # It keeps the libraries below to one core.

# isort: on
import sys

import numba
import numpy as np

from floatproof.reports.schema import cpu_info
from tests.benchmarks import arrays, commands, kernels

PARTS = (
    arrays.casts,
    arrays.blocks,
    arrays.operations,
    arrays.products,
    arrays.growth,
    commands.exhaustive,
    commands.checkpoints,
    commands.integers,
    commands.captures,
    commands.others,
    commands.arithmetic,
    commands.dot_products,
    kernels.closeness,
    kernels.exact_products,
    kernels.kernel_checks,
)

versions = f"NumPy {np.__version__}, Numba {numba.__version__}"
print(f"{cpu_info('model name')}, {len(timing.CORES)} cores, {versions}\n")
print("| work | figures | ratio |\n|---|---|--:|")
parts = {part.__name__: part for part in PARTS}
with np.errstate(all="ignore"):
    for name in sys.argv[1:] or parts:
        parts[name]()
