"""The formats that resolve by name: the integer types, and the IEEE P3109 draft (interim report 4.0)."""

import re
from dataclasses import dataclass

from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format


@dataclass(frozen=True, kw_only=True)
class Integer(Format):
    """An integer type: fixed point with a step of 1, which leaves open what lies beyond its range."""

    def __post_init__(self) -> None:
        """Check nothing: the limits on a declared layout do not apply."""

    @property
    def least(self) -> int:
        return -self.sign_mask


def integer(name: str, bits: int, signed: bool, *aliases: str) -> Integer:
    value_bits = bits - signed
    return Integer(
        name=name,
        title=f"{'Signed' if signed else 'Unsigned'} integer of {bits} bits" if bits > 1 else "0 or 1",
        aliases=aliases,
        names={"numpy": name, "torch": name},
        sign_bits=int(signed),
        exponent_bits=0,
        mantissa_bits=value_bits,
        bias=1 - value_bits,
        specials="finite",
        twos_complement=signed,
    )


INTEGERS = (
    *(integer(f"int{bits}", bits, True, f"i{bits}") for bits in (8, 16, 32, 64)),
    *(integer(f"uint{bits}", bits, False, f"ui{bits}", f"u{bits}") for bits in (8, 16, 32, 64)),
)
BOOL = integer("bool", 1, False)
"""The result of a comparison."""
INTEGERS_BY_NAME = {name: kind for kind in (*INTEGERS, BOOL) for name in (kind.name, *kind.aliases)}


DRAFT_NOTICE = (
    "IEEE P3109 is an unapproved draft that forbids its use for conformance: "
    "results for its formats are informative only."
)
P3109_NAME = re.compile(r"binary([0-9]{1,4})p([0-9]{1,4})([su])([ef])")


def p3109_format(name: str) -> Format | None:
    match = P3109_NAME.fullmatch(name)
    if match is None:
        return None
    width, precision = int(match[1]), int(match[2])
    signed, extended = match[3] == "s", match[4] == "e"
    if not 3 <= width <= 16:
        raise InputError(f"{name}: P3109 formats are supported from 3 to 16 bits")
    if not 1 <= precision <= width - signed:
        raise InputError(f"{name}: the precision must be from 1 to {width - signed}")
    exponent_bits = width - signed - precision + 1
    return Format(
        name=f"binary{width}p{precision}{match[3]}{match[4]}",
        sign_bits=int(signed),
        exponent_bits=exponent_bits,
        mantissa_bits=precision - 1,
        bias=1 << (exponent_bits - 1),
        specials="p3109" if extended else "fnuz" if signed else "nan_only",
        title=f"P3109 draft, {'signed' if signed else 'unsigned'} {'extended' if extended else 'finite'}",
        note=DRAFT_NOTICE,
        source="IEEE P3109 interim report 4.0",
        draft=True,
    )
