"""The choices that go with a conversion, in a check or in an export."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from floatproof.arrays.packing import layout_named
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.errors import InputError, printable
from floatproof.catalog.format import Format
from floatproof.exact.blocks import checked_tensor_scale, rule_named
from floatproof.exact.mode import get_mode

Text = Annotated[str, AfterValidator(printable)]


class Setting(BaseModel):
    """What was asked for, or what a library was switched to. An absent key leaves the choice open."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    rounding: Text | None = None
    overflow: Text | None = None
    random_bits: int | None = None
    scale_rule: Text | None = None
    tensor_scale: float | None = None
    layout: Text | None = None

    def __str__(self) -> str:
        given = self.model_dump(exclude_none=True)
        return ", ".join(
            value if isinstance(value, str) else f"{key}={value}" for key, value in given.items()
        )


def checked_setting(source: AnyFormat, target: AnyFormat, asked: Setting) -> Setting:
    """The setting in canonical names. Raises if a part of it means nothing for this conversion."""
    sides = [side for side in (source, target) if isinstance(side, Format)]
    for side in sides:
        side.require_float64_range()
    if not sides:
        raise InputError("one side of a conversion must be a scalar format")
    block = next((side for side in (source, target) if isinstance(side, BlockFormat)), None)
    if block is None:
        if asked.scale_rule or asked.layout or asked.tensor_scale is not None:
            raise InputError(f"a scale rule, a layout and a tensor scale are for blocks, not {target.name}")
        mode = get_mode(sides[1], asked.rounding, asked.overflow, asked.random_bits)
        rounding, overflow = asked.rounding and mode.rounding, asked.overflow and mode.overflow
        return Setting(rounding=rounding, overflow=overflow, random_bits=asked.random_bits)
    if block is target and not (sides[0].specials == "ieee" and sides[0].has_nan and sides[0].sign_bits):
        raise InputError(
            f"blocks are quantized from a signed format with Inf and NaN, not from {source.name}"
        )
    mode = get_mode(block.element, asked.rounding, asked.overflow or "saturate", asked.random_bits)
    if (mode.rounding, mode.overflow) != ("nearest_even", "saturate"):
        raise InputError(f"the elements of {block.name} always round to nearest_even, and saturate")
    if asked.tensor_scale is not None:
        checked_tensor_scale(block, asked.tensor_scale)
    rule = asked.scale_rule and rule_named(block, asked.scale_rule)
    return Setting(
        scale_rule=rule if block is target else None,
        tensor_scale=asked.tensor_scale,
        layout=asked.layout and layout_named(asked.layout, block),
    )
