"""The commands on single values, convert and compute: reading a value, and explaining a result."""

import json
import re
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted, warn_unused
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.cli import options
from floatproof.cli.terminal import complain, print_fields, print_table, say
from floatproof.exact.blocks import Quantizer, dequantize_block
from floatproof.exact.explain import Conversion, explain_number
from floatproof.exact.flags import tininess_named
from floatproof.exact.functions import DEFINITIONS, beyond_float64
from floatproof.exact.mode import between, get_mode
from floatproof.exact.number import Number, parse
from floatproof.exact.recipes import IEEE
from floatproof.exact.rounding import is_unspecified, number_of
from floatproof.exact.scalar import Decoded, checked_code, checked_random, code_for
from floatproof.exact.text import bit_fields, exact_text, short_text

_EXACT_DIGITS = 30
_BASES = {"a binary code": 2, "a hex code": 16}

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Unspecified = Annotated[
    str | None,
    Option(
        metavar="CODE", help="The code to return for an input with no specified result, such as NaN to FP4."
    ),
]


class Input(NamedTuple):
    """A value from the command line, with the way in which it was read."""

    text: str
    reading: str
    label: str
    number: Number


def convert(
    values: Annotated[list[str], Argument(help="Decimals, hex floats, fractions a/b, inf or nan.")],
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FORMAT",
            help=(
                "The input format. A code such as 0x7e is decoded in it, and a number is first rounded to it."
            ),
        ),
    ] = None,
    to: options.To = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    scale_rule: options.ScaleRule = None,
    tininess: options.Tininess = None,
    random: Annotated[
        int | None, Option(metavar="R", min=0, help="The random number for stochastic rounding.")
    ] = None,
    random_bits: options.RandomBits = None,
    unspecified: Unspecified = None,
    as_json: AsJson = False,
    catalog: options.CatalogFile = None,
) -> None:
    """Convert numbers exactly, and explain the result. Without --to, show the common formats."""
    known = load_catalog(catalog)
    origin = None if source is None else known.scalar(source)
    inputs = [_read_value(text, origin) for text in values]
    goal = origin if to is None else known.find(to)
    when = tininess_named(tininess)
    fallback = None if unspecified is None else options.hex_code(unspecified)
    rounding_options = {"tininess": tininess, "random": random, "random_bits": random_bits}
    if isinstance(goal, ScaledFormat | IntegerFormat):
        if rounding or overflow:
            raise InputError(
                "--rounding and --overflow do not apply to a block format. Choose a recipe with --scale-rule"
            )
        checked_code(fallback or 0, goal.element)
        warn_unused("for block formats", **rounding_options, unspecified=unspecified)
        if isinstance(goal, IntegerFormat):
            _show_integers(inputs, goal, scale_rule, origin or known.scalar("float32"), as_json)
        else:
            _show_blocks(inputs, Quantizer(goal, goal.recipe(scale_rule), origin), as_json)
        return
    if scale_rule is not None:
        raise InputError("--scale-rule needs a block format after --to")
    if to is None:
        warn_unused("without --to", unspecified=unspecified)
    if origin and to is None:
        warn_unused("with --from and no --to", rounding=rounding, overflow=overflow, **rounding_options)

    def explained(number: Number, format: Format) -> Conversion:
        mode = get_mode(format, rounding, overflow, random_bits)
        drawn = checked_random(random, mode)
        mode = between(origin, format, mode) if origin else mode
        return explain_number(number, format, mode, when, drawn, fallback)

    common = [format for format in known.formats.values() if format.common]
    table = []
    for given in inputs:
        formats = (
            [goal] if goal else [format for format in common if not is_unspecified(given.number, format)]
        )
        table.append((given, [explained(given.number, format) for format in formats]))
    if as_json:
        records = [
            {"input": given.text, "read_as": given.reading} | _record_of(result)
            for given, results in table
            for result in results
        ]
        print(json.dumps(records, indent=1))
        return
    for index, (given, results) in enumerate(table):
        if index:
            say()
        joint = ", then converted to" if origin else " to"
        say(f"{given.label}{joint} {goal.name}" if goal and to else given.label, "bold")
        if goal:
            print_fields(_details(results[0])[: None if to else 4])
        else:
            print_table(("format", "code", "value", "relative error", "flags"), map(_row, results))


def _row(result: Conversion) -> list[str]:
    format = result.format
    value = short_text(number_of(result.code, format), 17)
    return [
        format.name,
        "0x" + format.hex(result.code),
        value,
        _error_texts(result)[1],
        ", ".join(result.flags),
    ]


def _show_blocks(inputs: list[Input], quantizer: Quantizer, as_json: bool) -> None:
    """Quantize the values as one row, and print each block."""
    block, rule, records = quantizer.format, quantizer.recipe.name, []
    size = block.extent.columns or len(inputs)
    for start in range(0, len(inputs), size):
        part = inputs[start : start + size]
        quantized = quantizer.block([given.number for given in part])
        scale, codes = block.scale.hex(quantized.scale), [block.element.hex(code) for code in quantized.codes]
        values = [exact_text(value) for value in dequantize_block(quantized, block)]
        records.append(
            {"format": block.name, "scale_rule": rule, "scale": scale, "codes": codes, "values": values}
        )
        if not as_json:
            factor = short_text(number_of(quantized.scale, block.scale))
            cost = short_text(block.bits_per_value)
            code = f"0x{scale}" if block.has_wide_scale else f"0x{scale} ({quantized.scale})"
            say(f"{block.name}, {rule}: scale {code} = {factor}; {cost} bits per value", "bold")
            rows = zip((given.label for given in part), ("0x" + code for code in codes), values, strict=True)
            print_table(("input", "element", "value"), rows)
    if as_json:
        print(json.dumps(records, indent=1))


def _show_integers(
    inputs: list[Input], format: IntegerFormat, rule: str | None, source: Format, as_json: bool
) -> None:
    """Quantize the values as one row, which zeros fill up to whole blocks, and print each group."""
    from floatproof.arrays.integer_blocks import quantize_row

    recipe, records = format.recipe(rule), []
    rows = quantize_row([code_for(given.number, source, IEEE) for given in inputs], source, format, rule)
    for start in range(0, len(inputs), rows.width):
        part = slice(start, min(start + rows.width, len(inputs)))
        fields = {name: float(values[0, start // rows.width]) for name, values in rows.fields.items()}
        codes = [int(code) for code in (rows.codes if format.codes.table else rows.elements)[0, part]]
        values = [repr(value + 0.0) for value in rows.values[0, part].tolist()]
        records.append(
            {
                "format": format.name,
                "scale_rule": recipe.name,
                "fields": fields,
                "codes": codes,
                "values": values,
            }
        )
        if not as_json:
            stored = ", ".join(f"{name} = {value:.9g}" for name, value in fields.items())
            say(
                f"{format.name}, {recipe.name}: {stored}; {short_text(format.bits_per_value)} bits per value",
                "bold",
            )
            print_table(
                ("input", "q", format.formula),
                zip((given.label for given in inputs[part]), codes, values, strict=True),
            )
    if as_json:
        print(json.dumps(records, indent=1))


def compute(
    op: Annotated[str, Argument(help="An operation, such as add or fma.")],
    values: Annotated[
        list[str],
        Argument(help="The operands: codes such as 0x3c00, or numbers, which are first rounded to --from."),
    ],
    source: options.RequiredFrom,
    to: options.To = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    tininess: options.Tininess = None,
    unspecified: Unspecified = None,
    as_json: AsJson = False,
    catalog: options.CatalogFile = None,
) -> None:
    """Compute one operation exactly, and explain the result."""
    from floatproof.operations.arithmetic.compute import task_on_codes

    if unknown := [text for text in (op, *values) if text.startswith("--")]:
        raise InputError(f"no such option: {quoted(unknown[0])}")
    asked = {"rounding": rounding, "overflow": overflow, "tininess": tininess}
    task = task_on_codes(op, len(values), load_catalog(catalog), source, to, asked)
    operands = dict(zip(task.names, map(_read_value, values, task.sources), strict=True))
    numbers = [operand.number for operand in operands.values()]
    fallback = None if unspecified is None else options.hex_code(unspecified)
    result = task.explained(numbers, task.mode, unspecified=fallback)
    unrounded = task.exact(numbers, task.mode.rounding)
    exact = beyond_float64(unrounded) if unrounded.approximate else short_text(unrounded, _EXACT_DIGITS)
    # A function's value is known to so many digits only, so a smaller error is not known at all.
    if task.op in DEFINITIONS and (
        unrounded.approximate or 0 < (result.relative_error or 0) < 10**-_EXACT_DIGITS
    ):
        result = replace(result, error=None, relative_error=None)
    if as_json:
        read = [
            {
                "input": given.text,
                "read_as": given.reading,
                "format": format.name,
                "value": exact_text(given.number),
            }
            for given, format in zip(operands.values(), task.sources, strict=True)
        ]
        print(json.dumps({"op": task.op, "operands": read, "exact": exact} | _record_of(result), indent=1))
        return
    say(f"{task.op} to {task.to.name}", "bold")
    shown = [(label, text) for label, text in _details(result) if label != "mode" or not task.is_lossless]
    labels = [(name, given.label) for name, given in operands.items()]
    print_fields([*labels, ("exact", exact + _side_of(unrounded, exact)), *shown])


def _side_of(number: Number, text: str) -> str:
    """Where a number is, if its rounded text ends early and so may look like a tie."""
    if number.value is None or not text.startswith("~") or text != short_text(number, _EXACT_DIGITS - 3):
        return ""
    return f" (just {'above' if number.value > Fraction(text[1:]) else 'below'} {text[1:]})"


def _read_value(text: str, source: Format | None) -> Input:
    if text.startswith("--"):
        raise InputError(f"no such option: {quoted(text)}")
    shown = text if len(text) <= 70 else f"{text[:35]}...{text[-15:]} ({len(text):,} characters)"
    if source is None:
        return Input(text, "a number", shown, parse(text))
    typed = _joined_bits(text.strip().lower(), source)
    reading = _reading_of(typed, source)
    if reading in _BASES:
        code = checked_code(int(typed, _BASES[reading]), source)
        label = f"{shown}, read as {reading}: "
    else:
        code = code_for(parse(text), source, get_mode(source))
        label = f"{shown}, read as {reading} and rounded to "
    number = number_of(code, source)
    label += f"{source.name} 0x{source.hex(code)} ({short_text(number, 17)})"
    return Input(text, reading, label, number)


def _joined_bits(text: str, source: Format) -> str:
    """Join bits in groups, so that `0 1111 110` becomes `0b01111110`. Any other text stays as it is."""
    if not re.fullmatch(r"(0b)?[01]*([\s_]+[01]+)+", text):
        return text
    digits = re.sub(r"^0b|[\s_]", "", text)
    if len(digits) != source.bits:
        raise InputError(f"{quoted(text)} has {len(digits)} bits, and {source.name} has {source.bits}")
    return f"0b{digits}"


def _reading_of(text: str, source: Format) -> str:
    """How to read a text. A code has 0x or 0b, or all of its bits, or is in bare hex as in the vectors."""
    if re.fullmatch(r"[01]+", text) and len(text) == source.bits:
        if text.startswith("1"):
            complain(f"reading {text} as the code 0b{text}. If you mean the decimal number, write +{text}")
        return "a binary code"
    full_width = len(text) == len(source.hex(0))
    if re.fullmatch(r"0[01]+", text) and len(text) > len(source.hex(0)):
        complain(f"reading {text} as a number, because a binary code of {source.name} has {source.bits} bits")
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
        complain(f"reading {text} as the code 0x{text}. If you mean the decimal number, write +{text}")
    return "a hex code"


def _error_texts(result: Conversion) -> tuple[str, str]:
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


def _details(result: Conversion) -> list[tuple[str, object]]:
    error, relative = _error_texts(result)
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


def _record_of(result: Conversion) -> dict[str, Any]:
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
