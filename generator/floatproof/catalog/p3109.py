"""The formats of the IEEE P3109 draft (interim report 4.0), which resolve by name."""

import re

from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format

DRAFT_NOTICE = (
    "IEEE P3109 is an unapproved draft that forbids its use for conformance: "
    "results for its formats are informative only."
)
NAME = re.compile(r"binary([0-9]{1,4})p([0-9]{1,4})([su])([ef])")


def p3109_format(name: str) -> Format | None:
    match = NAME.fullmatch(name)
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
