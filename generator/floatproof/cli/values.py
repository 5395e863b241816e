"""What `convert` and `compute` share: reading a value, and showing a result."""

import re
from fractions import Fraction
from typing import Any, NamedTuple

from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.format import Format
from floatproof.cli.terminal import complain
from floatproof.exact.explain import Conversion
from floatproof.exact.mode import get_mode
from floatproof.exact.number import Number, parse
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import Decoded, checked_code, code_for
from floatproof.exact.text import bit_fields, short_text

_BASES = {"a binary code": 2, "a hex code": 16}


class Input(NamedTuple):
    text: str
    reading: str
    label: str
    number: Number


def read_value(text: str, source: Format | None) -> Input:
    if text.startswith("--"):
        raise InputError(f"no such option: {quoted(text)}")
    shown = text if len(text) <= 70 else f"{text[:50]}... ({len(text):,} characters)"
    if source is None:
        return Input(text, "a number", shown, parse(text))
    typed = _joined_bits(text.strip().lower(), source)
    reading = _reading_of(typed, source)
    if reading in _BASES:
        code = checked_code(int(typed, _BASES[reading]), source)
        label = f"{shown}, read as {reading}: "
    else:
        code = code_for(parse(text), source, get_mode(source))
        label = f"{shown}, read as {reading}, by way of "
    number = number_of(code, source)
    label += f"{source.name} 0x{source.hex(code)} ({short_text(number, 17)})"
    return Input(text, reading, label, number)


def _joined_bits(text: str, source: Format) -> str:
    """Bits in groups, as in 0 1111 110, with 0b in front and nothing between them."""
    if not re.fullmatch(r"(0b)?[01]*([\s_]+[01]+)+", text):
        return text
    digits = re.sub(r"^0b|[\s_]", "", text)
    if len(digits) != source.bits:
        raise InputError(f"{quoted(text)} has {len(digits)} bits, and {source.name} has {source.bits}")
    return f"0b{digits}"


def _reading_of(text: str, source: Format) -> str:
    """A code has 0x or 0b, or all of its bits, or is in bare hex as the vector files have it."""
    if re.fullmatch(r"[01]+", text) and len(text) == source.bits:
        if text.startswith("1"):
            complain(f"reading {text} as the code 0b{text}; for the number, write +{text}")
        return "a binary code"
    full_width = len(text) == len(source.hex(0))
    if re.fullmatch(r"0[01]+", text) and len(text) > len(source.hex(0)):
        complain(f"reading {text} as a number, as a binary code of {source.name} has {source.bits} bits")
    if re.fullmatch(r"0b[01]+", text):
        if full_width:
            raise InputError(
                f"{text} is ambiguous in {source.name}: write 0x{text} for hex, or 0b0{text[2:]} for binary"
            )
        return "a binary code"
    if not re.fullmatch(r"(0x)?[0-9a-f]+", text):
        return "a number"
    if re.fullmatch(r"[0-9]+(e[0-9]+)?", text):
        if not full_width:
            return "a number"
        complain(f"reading {text} as the code 0x{text}; for the number, write +{text}")
    return "a hex code"


def error_texts(result: Conversion) -> tuple[str, str]:
    def shown(error: Fraction | None) -> str:
        return "" if error is None else short_text(error, 6)

    if result.approximate and result.error is not None:
        tiny = result.result.value == 0
        return "about the size of the input" if tiny else "too large to show", "1" if tiny else ""
    return shown(result.error), shown(result.relative_error)


def _code_and_value(decoded: Decoded | None) -> str:
    if decoded is None:
        return ""
    return f"0x{decoded.format.hex(decoded.code)} = {short_text(number_of(decoded.code, decoded.format), 17)}"


def details(result: Conversion) -> list[tuple[str, object]]:
    error, relative = error_texts(result)
    inexact = "inexact" in result.flags
    dropped = f"guard {result.guard}, round {result.round}, sticky {result.sticky}"
    return [
        ("code", "0x" + result.format.hex(result.code)),
        ("bits", bit_fields(result.code, result.format)),
        ("value", str(result.result)),
        ("class", result.result.kind),
        ("error", error + (f" (relative {relative})" if inexact and relative else "")),
        ("below", inexact and _code_and_value(result.lower)),
        ("above", inexact and _code_and_value(result.upper)),
        ("dropped", inexact and not result.approximate and dropped),
        ("mode", f"{result.rounding}, {result.overflow}"),
        ("why", result.reason),
        ("flags", ", ".join(result.flags)),
        ("note", result.format.draft and result.format.note),
    ]


def record_of(result: Conversion) -> dict[str, Any]:
    def side(decoded: Decoded | None) -> dict[str, str] | None:
        return {"code": result.format.hex(decoded.code), "value": str(decoded)} if decoded else None

    def error(value: Fraction | None) -> str | None:
        return None if value is None or result.approximate else short_text(value, 17).lstrip("~")

    return {
        "format": result.format.name,
        "code": result.format.hex(result.code),
        "value": str(result.result),
        "class": result.result.kind,
        "lower": side(result.lower),
        "upper": side(result.upper),
        "error": error(result.error),
        "relative_error": error(result.relative_error),
        **{
            key: getattr(result, key)
            for key in ("rounding", "overflow", "guard", "round", "sticky", "flags", "reason")
        },
    }
