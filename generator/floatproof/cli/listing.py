"""The commands that show what the catalog declares: formats and units."""

from fractions import Fraction
from typing import Annotated

from typer import Argument

from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, load_catalog
from floatproof.catalog.expression import in_words
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Field, IntegerFormat, IntegerRecipe
from floatproof.catalog.recipe import Recipe
from floatproof.cli.options import CatalogFile
from floatproof.cli.terminal import print_fields, print_table, say
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import decode
from floatproof.exact.text import bit_fields, exact_text, field_widths, power_text, short_text

_MAX_BINADES = 40


def formats(
    name: Annotated[str | None, Argument(help="A format's name or alias.")] = None,
    catalog: CatalogFile = None,
) -> None:
    """List the formats with their limits, or show one format and its codes."""
    known = load_catalog(catalog)
    if name is None:
        _list(known)
        return
    format = known.find(name)
    say(f"{format.name}: {format.title}" if format.title else format.name, "bold")
    if isinstance(format, ScaledFormat):
        print_fields([*_block_facts(format).items(), *_about(known, format)])
        say()
        print_table(
            ("scale rule", "library", "version", "formulas"), map(_recipe_row, format.recipes.values())
        )
    elif isinstance(format, IntegerFormat):
        print_fields([*_integer_facts(format).items(), *_about(known, format)])
        say()
        print_table(("field", "type", "one for each"), map(_field_row, (format.codes, *format.fields)))
        if format.codes.table:
            say("\ntable: " + ", ".join(f"{value:.7g}" for value in format.codes.table))
        if format.recipes:
            say()
            print_table(
                ("scale rule", "library", "version", "formulas"), map(_recipe_row, format.recipes.values())
            )
    else:
        print_fields([*_limits(format), *_about(known, format)])
        say()
        (_print_codes if format.bits <= 8 else _print_binades)(format)


def _list(catalog: Catalog) -> None:
    headers = ("format", "S/E/M", "bias", "max", "min normal", "min sub.", "epsilon", "digits", "specials")
    print_table(headers, map(_summary, catalog.formats.values()))
    say()
    rows = [
        {"block format": block.name} | _block_facts(block)
        for block in (catalog.blocks | catalog.scaled).values()
    ]
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    say()
    rows = [{"integer format": format.name} | _integer_facts(format) for format in catalog.integers.values()]
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    say("\nYou can also combine any element, block size and scale, as in e5m2_row or e4m3fn_128x128_e8m0.")
    say("Integers combine too, and _zp adds a zero point, as in int3_1x32 or uint8_tensor_zp_float16.")
    say("The formats of the IEEE P3109 draft work too, under names such as binary8p4se.")


def _summary(format: Format) -> list[object]:
    small = (format.min_normal, format.min_subnormal, format.epsilon)
    return [
        format.name,
        f"{format.sign_bits}/{format.exponent_bits}/{format.mantissa_bits}",
        format.bias,
        short_text(format.max, 7 if format.max < 10**6 else 3),
        *("-" if value is None else power_text(value) for value in small),
        f"{format.decimal_digits:.2f}",
        _specials(format),
    ]


def _specials(format: Format) -> str:
    has = {"Inf": format.has_inf, "NaN": format.has_nan, "-0": format.has_negative_zero}
    return " ".join(name for name, present in has.items() if present) or "-"


def _block_facts(block: ScaledFormat) -> dict[str, object]:
    outer = block.tensor_scale
    return {
        "element": block.element.name,
        "scale": block.scale.name,
        "size": block.size if isinstance(block, BlockFormat) else str(block.extent),
        "tensor scale": f"{outer.format.name} for each {outer.extent}" if outer else "",
        "bits per value": short_text(block.bits_per_value),
    }


def _integer_facts(format: IntegerFormat) -> dict[str, object]:
    return {
        "value": format.formula,
        "size": str(format.extent),
        "bits per value": short_text(format.bits_per_value),
    }


def _field_row(field: Field) -> list[str]:
    return [field.name, field.type_name, field.shared_by]


def _recipe_row(recipe: Recipe | IntegerRecipe) -> list[str]:
    spelt_out = in_words if isinstance(recipe, Recipe) else str
    formulas = "; ".join(f"{name}: {spelt_out(text)}" for name, text in recipe.formulas.items())
    return [recipe.name, recipe.writer, recipe.version, formulas]


def _about(catalog: Catalog, format: AnyFormat) -> list[tuple[str, object]]:
    names = (
        f"{library.types_of(format)[0].spelling} ({library.name})"
        for library in catalog.libraries_with(format)
    )
    return [
        ("aliases", ", ".join(format.aliases)),
        ("names", ", ".join(names)),
        ("note", format.note),
    ]


def _limit(value: Fraction | None) -> str:
    if value is None:
        return "none"
    power = power_text(value)
    return short_text(value, 17) + (f" ({power})" if power else "")


def _limits(format: Format) -> list[tuple[str, object]]:
    tie = "overflows" if format.threshold_overflows else "rounds down to max"
    return [
        ("layout", f"{field_widths(format)}, bias {format.bias}"),
        ("max", _limit(format.max)),
        ("min normal", _limit(format.min_normal)),
        ("max subnormal", _limit(format.max_subnormal)),
        ("min subnormal", _limit(format.min_subnormal)),
        ("epsilon", _limit(format.epsilon)),
        ("decimal digits", f"{format.decimal_digits:.2f}"),
        ("special values", _specials(format)),
        ("overflow threshold", f"{short_text(format.overflow_threshold, 17)} (exactly this value {tie})"),
    ]


def _print_codes(format: Format) -> None:
    rows = (
        (format.hex(code), bit_fields(code, format), decode(code, format).kind, _value(code, format))
        for code in range(1 << format.bits)
    )
    print_table(("code", "bits", "class", "value"), rows)


def _value(code: int, format: Format) -> str:
    number = number_of(code, format)
    text = exact_text(number)
    return text if len(text) <= 24 else short_text(number)


def _print_binades(format: Format) -> None:
    size = 1 << format.mantissa_bits
    rows = []
    starts = range(0, format.max_rank + 1, size)
    cut = len(starts) > _MAX_BINADES
    for first in [*starts[: _MAX_BINADES // 2], *starts[-_MAX_BINADES // 2 :]] if cut else starts:
        last = min(first + size - 1, format.max_rank)
        step = power_text(format.magnitude(first + 1) - format.magnitude(first))
        rows.append(
            [f"{format.hex(first)}-{format.hex(last)}", _value(first, format), _value(last, format), step]
        )
    if cut:
        rows.insert(_MAX_BINADES // 2, ["...", "", "", ""])
    print_table(("codes", "from", "to", "step"), rows)


def units(
    name: Annotated[str | None, Argument(help="A unit's name.")] = None, catalog: CatalogFile = None
) -> None:
    """List the known matrix units (tensor cores), or show how one of them adds products."""
    from floatproof.operations.dot import wording

    known = load_catalog(catalog)
    if name is None:
        print_table(("unit", "description"), ((unit.name, unit.title) for unit in known.units.values()))
        return
    unit = known.unit(name)
    say(f"{unit.name}: {unit.title}" if unit.title else unit.name, "bold")
    for path in unit.paths:
        adds = path.accumulator
        say(f"\n{wording.inputs_text(path)} into {path.result.name if path.result else 'any format'}")
        print_fields(
            [
                ("behaviour", wording.sentence(adds, adds.format)),
                ("rounds", wording.rounding_text(adds) if adds.mantissa_bits else ""),
                ("also", "; ".join(wording.particulars(adds))),
                ("instruction", path.instruction),
                ("evidence", wording.evidence_text(path)),
            ]
        )
