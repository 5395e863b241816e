"""The shapes of cases: reading those that a user gives, and the arithmetic on them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted

Shape = tuple[int, ...]
"""The length of each axis of a task."""
MAX_ASKED = 1 << 26
"""The most values in all the shapes of --shape."""
MAX_SMALL = 1 << 19
"""The most values in one of the many shapes that a check tries first."""
_MAX_MULTIPLE = 1 << 14
_SIDE = r"\s*([1-9][0-9]{0,8})\s*"


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def by_size(shapes: Iterable[Shape]) -> list[Shape]:
    return sorted(set(shapes), key=lambda shape: (math.prod(shape), shape))


def rounded_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def in_multiples(shapes: Iterable[Shape], multiple: Shape) -> list[Shape]:
    return [tuple(map(rounded_up, shape, multiple)) for shape in shapes]


def common_multiple(shapes: Collection[Shape]) -> Shape:
    """The greatest common divisor of each side. A side of 1 often has its own code path, and is ignored."""
    return tuple(math.gcd(*(side for side in sides if side > 1)) or 1 for sides in zip(*shapes, strict=True))


def read_shapes(given: Any, axes: Sequence[str], size_of: Callable[[Shape], int]) -> tuple[Shape, ...]:
    """The shapes of --shape, from "512,1536", "512x1536" or (512, 1536), or from a list of such."""
    is_list = isinstance(given, list | tuple) and not (given and all(str(item).isdigit() for item in given))
    shapes = tuple(dict.fromkeys(_shape("--shape", item, axes) for item in (given if is_list else [given])))
    if (size := sum(map(size_of, shapes))) > MAX_ASKED:
        raise InputError(f"the shapes of --shape may have {MAX_ASKED:,} values in all, not {size:,}")
    return shapes


def read_multiple(given: Any, axes: Sequence[str]) -> Shape:
    """The shape of --multiple-of, from "16,128" or (16, 128). A single number is that of the last axis."""
    sides = (*[1] * (len(axes) - 1), given) if str(given).strip().isdigit() else given
    multiple = _shape("--multiple-of", sides, axes)
    if max(multiple) > _MAX_MULTIPLE or math.prod(multiple) > MAX_SMALL:
        limits = f"{_MAX_MULTIPLE:,} a side, and {MAX_SMALL:,} values"
        raise InputError(f"--multiple-of may have up to {limits}")
    return multiple


def _shape(option: str, given: Any, axes: Sequence[str]) -> Shape:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    if not (sides := re.fullmatch("[xX×,]".join([_SIDE] * len(axes)), text)):
        names, example = [axis.upper() for axis in axes], "128," * (len(axes) - 1) + "4096"
        raise InputError(
            f"{option} must be {'x'.join(names)} or {','.join(names)}, such as {example}, not {quoted(text)}"
        )
    return tuple(map(int, sides.groups()))


def axis_lengths(
    arrays: Iterable[tuple[str, Sequence[str], Shape]], has_batch_axes: bool = False
) -> dict[str, int]:
    """The length of each axis, from each array's name, axes and shape. Raises InputError if they disagree."""
    lengths: dict[str, int] = {}
    for name, axes, shape in arrays:
        due = ", ".join(f"{axis} = {lengths[axis]}" if axis in lengths else axis for axis in axes)
        sides = shape[-len(axes) :] if has_batch_axes else shape
        lengths = dict(zip(axes, sides, strict=False)) | lengths
        if 0 in shape or sides != tuple(lengths.get(axis) for axis in axes):
            raise InputError(f"{name} has the shape {shape}, but should have ({due})")
    return lengths


def flat_result(name: str, result: Array, due: Shape) -> Array:
    """A flat copy of a result. Raises InputError for the right number of codes in a wrong shape.

    Where 2x3 is due, a result may have the shape 2x3, 2x3x1 or 6, but not 3x2.
    """
    sides = result.squeeze().shape
    if result.size == math.prod(due) and len(sides) > 1 and sides != tuple(n for n in due if n > 1):
        raise InputError(f"{name} has the shape {result.shape}, but should have {due}")
    return result.flatten()
