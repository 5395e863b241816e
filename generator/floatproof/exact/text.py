"""Exact numbers as text."""

from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Inexact
from fractions import Fraction

from floatproof.catalog.format import Format
from floatproof.exact.number import Number, to_number


def exact_text(value: Number | Fraction) -> str:
    """A number with every digit. A decimal that never ends is cut after more digits than it has bits."""
    number = to_number(value)
    return _text(number, number.numerator.bit_length() + number.denominator.bit_length() + 20)[0]


def short_text(value: Number | Fraction, digits: int = 12) -> str:
    """A number with at most `digits` significant digits, and a leading ~ where some were dropped."""
    text, rounded = _text(to_number(value), digits)
    return "~" + text if rounded else text


def power_text(value: Fraction) -> str | None:
    """The text `2^k` for a power of two, and otherwise None."""
    if value.numerator.bit_count() == 1 and value.denominator.bit_count() == 1 and value > 0:
        return f"2^{value.numerator.bit_length() - value.denominator.bit_length()}"
    return None


def _text(number: Number, digits: int) -> tuple[str, bool]:
    sign = "-" if number.negative else ""
    if not number.denominator:
        return sign + "inf" if number.numerator else "nan", False
    context = Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN)
    decimal = context.divide(Decimal(number.numerator), Decimal(number.denominator)).normalize(context)
    plain = -5 <= decimal.adjusted() < min(max(digits, 6), 21)
    return sign + format(decimal, "f" if plain else "e"), bool(context.flags[Inexact])


def field_widths(format: Format) -> str:
    def counted(width: int, field: str) -> str:
        return f"{width or 'no'} {field} bit{'s' if width > 1 else ''}"

    sign, exponent = counted(format.sign_bits, "sign"), counted(format.exponent_bits, "exponent")
    return f"{sign}, {exponent} and {counted(format.mantissa_bits, 'mantissa')}"


def bit_fields(code: int, format: Format) -> str:
    """Sign, exponent and mantissa in binary, with spaces between."""
    bits, exponent_end = f"{code:0{format.bits}b}", format.bits - format.mantissa_bits
    return " ".join(
        filter(None, (bits[: format.sign_bits], bits[format.sign_bits : exponent_end], bits[exponent_end:]))
    )
