import json
from typing import Annotated

from typer import Argument, Option

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, warn_unused
from floatproof.catalog.format import Format
from floatproof.cli import options
from floatproof.cli.terminal import print_fields, print_table, say
from floatproof.cli.values import Input, details, error_texts, read_value, record_of
from floatproof.exact.blocks import Quantizer, dequantize_block
from floatproof.exact.explain import Conversion, explain_number
from floatproof.exact.flags import tininess_named
from floatproof.exact.mode import between, get_mode
from floatproof.exact.number import Number
from floatproof.exact.rounding import is_unspecified, number_of
from floatproof.exact.scalar import checked_code, checked_random
from floatproof.exact.text import exact_text, short_text


def convert(
    values: Annotated[list[str], Argument(help="Decimals, hex floats, fractions a/b, inf or nan.")],
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FORMAT",
            help="Read values as codes (0x7e), or round them to this format first.",
        ),
    ] = None,
    to: options.To = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    scale_rule: options.ScaleRule = None,
    tininess: options.Tininess = None,
    random: Annotated[
        int | None, Option(metavar="R", min=0, help="A stochastic rounding's random number.")
    ] = None,
    random_bits: options.RandomBits = None,
    unspecified: options.Unspecified = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    catalog: options.CatalogFile = None,
) -> None:
    """Convert numbers exactly, and explain the result. Without --to, show the common formats."""
    known = load_catalog(catalog)
    origin = None if source is None else known.scalar(source)
    inputs = [read_value(text, origin) for text in values]
    goal = origin if to is None else known.find(to)
    when = tininess_named(tininess)
    fallback = None if unspecified is None else options.hex_code(unspecified)
    rounding_options = {"tininess": tininess, "random": random, "random_bits": random_bits}
    if isinstance(goal, ScaledFormat):
        if rounding or overflow:
            raise InputError("a block's elements always round to nearest_even and saturate; see --scale-rule")
        checked_code(fallback or 0, goal.element)
        warn_unused("for block formats", **rounding_options, unspecified=unspecified)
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
    for one in inputs:
        formats = [goal] if goal else [format for format in common if not is_unspecified(one.number, format)]
        table.append((one, [explained(one.number, format) for format in formats]))
    if as_json:
        records = [
            {"input": one.text, "read_as": one.reading} | record_of(result)
            for one, results in table
            for result in results
        ]
        print(json.dumps(records, indent=1))
        return
    for index, (one, results) in enumerate(table):
        if index:
            say()
        say(f"{one.label} to {goal.name}" if goal and to else one.label, "bold")
        if goal:
            print_fields(details(results[0])[: None if to else 4])
        else:
            print_table(("format", "code", "value", "relative error", "flags"), map(_row, results))


def _row(result: Conversion) -> list[str]:
    format = result.format
    value = short_text(number_of(result.code, format), 17)
    return [
        format.name,
        "0x" + format.hex(result.code),
        value,
        error_texts(result)[1],
        ", ".join(result.flags),
    ]


def _show_blocks(inputs: list[Input], quantizer: Quantizer, as_json: bool) -> None:
    """The values are one row."""
    block, rule, records = quantizer.format, quantizer.recipe.name, []
    size = block.extent.columns or len(inputs)
    for start in range(0, len(inputs), size):
        part = inputs[start : start + size]
        quantized = quantizer.block([one.number for one in part])
        scale, codes = block.scale.hex(quantized.scale), [block.element.hex(code) for code in quantized.codes]
        values = [exact_text(value) for value in dequantize_block(quantized, block)]
        records.append(
            {"format": block.name, "scale_rule": rule, "scale": scale, "codes": codes, "values": values}
        )
        if not as_json:
            factor = short_text(number_of(quantized.scale, block.scale))
            cost = short_text(block.bits_per_value)
            code = f"0x{scale}" if block.has_wide_scale else f"0x{scale} ({quantized.scale})"
            say(f"{block.name}, {rule}: scale {code} = {factor}; {cost} bits a value", "bold")
            rows = zip((one.label for one in part), ("0x" + code for code in codes), values, strict=True)
            print_table(("input", "element", "value"), rows)
    if as_json:
        print(json.dumps(records, indent=1))
