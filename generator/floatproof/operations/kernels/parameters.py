"""The options of a kernel, and the arithmetic that they allow."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field

from floatproof.arrays.packing import layout_named, layouts_for
from floatproof.catalog.block import FLOAT32, AnyFormat, ScaledFormat
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.batch import Sources
from floatproof.operations.dot.precision import Allowance
from floatproof.operations.parameters import Options, ScaleLayout, Switch
from floatproof.operations.shaped import ShapeParameters


class KernelParameters(ShapeParameters):
    tensors: Switch = None
    layout: str | None = None
    scale_layout: ScaleLayout = None
    scales_divide: Switch = None
    tensor_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    b_transposed: Switch = None
    epsilon: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    causal: Switch = None
    kept_in: Any = FLOAT32
    """The narrowest format that a sum may be kept in."""
    tensor_scales: tuple[float, ...] = ()
    """One for each operand, where they differ."""

    @classmethod
    def read_for(cls, sources: Sources, options: Options) -> Self:
        """Raises InputError for a layout that no operand can have."""
        given = dict(options)
        scaled = [format for format in sources if isinstance(format, ScaledFormat)]
        if layout := given.get("layout"):
            narrow = [format for format in sources if layouts_for(element_of(format))]
            given["layout"] = layout_named(layout, (narrow or sources)[0])
        needs = {
            "scale_layout": ("scales", scaled),
            "scales_divide": ("float scales", [format for format in scaled if format.has_wide_scale]),
            "tensor_scale": ("a tensor scale", [format for format in scaled if format.tensor_scale]),
        }
        for option, (what, formats) in needs.items():
            if given.get(option) and not formats:
                raise InputError(f"--{option.replace('_', '-')} needs an operand whose format has {what}")
        return cls.read(given)


def narrowest_sum(options: Options, factors: Sequence[AnyFormat]) -> Format:
    """The format that --accumulator names, or else that of the least precise unit for two factors."""
    catalog, name = load_catalog(options.get("catalog")), options.get("accumulator")
    a, b = element_of(factors[0]), element_of(factors[-1])
    if name is not None:
        return Allowance.named(str(name), catalog, a, b, FLOAT32).format
    return Allowance.usual(catalog.units.values(), a, b).format if len(factors) > 1 else FLOAT32


def arithmetic(format: Format, kept_in: Format) -> IntervalOps:
    return IntervalOps(format, None if kept_in.holds(FLOAT32) else kept_in)
