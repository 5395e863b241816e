"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from floatproof.catalog.errors import InputError, quoted
from floatproof.exact.mode import MAX_RANDOM_BITS, POLICIES, ROUNDINGS

CatalogFile = Annotated[
    Path | None, Option("--catalog", metavar="FILE", help="A YAML file with your own formats.")
]
From = Annotated[str | None, Option("--from", metavar="FORMAT", help="The format of the inputs.")]
To = Annotated[str | None, Option("--to", metavar="FORMAT", help="The format of the results.")]
RequiredFrom = Annotated[str, Option("--from", metavar="FORMAT", help="The format of the inputs.")]
RequiredTo = Annotated[str, Option("--to", metavar="FORMAT", help="The format of the results.")]
Rounding = Annotated[
    str | None, Option(metavar="NAME", help=f"{', '.join(ROUNDINGS)}, or stochastic_a, _b or _c.")
]
Overflow = Annotated[str | None, Option(metavar="POLICY", help=", ".join(POLICIES) + ".")]
RandomBits = Annotated[
    int | None,
    Option(
        metavar="N", min=1, max=MAX_RANDOM_BITS, help="The width of a stochastic rounding's random number."
    ),
]
ScaleRule = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="MX: floor, ceil, rceil, even, even_v1_1. NVFP4: exact, torchao, transformer_engine, modelopt.",
    ),
]
TensorScale = Annotated[float | None, Option(metavar="NUMBER", help="NVFP4's fixed float32 tensor scale.")]
Layout = Annotated[
    str | None, Option(metavar="NAME", help="Elements are packed: low_first, high_first or split_halves.")
]
Tininess = Annotated[
    str | None,
    Option(metavar="WHEN", help="Judge the underflow flag after (the default) or before rounding."),
]


def hex_code(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise InputError(f"{quoted(text)} is not a code in hex, such as 7f or 0x7f") from None
