"""Builds integer formats and their recipes from the entries of a catalog file, or from a name."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from keyword import iskeyword
from typing import Any

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.catalog.expression import Expression, Language, parse_expression, parts_of
from floatproof.catalog.extent import Extent
from floatproof.catalog.families import Integer, integer
from floatproof.catalog.format import Format
from floatproof.catalog.integer import (
    CODES,
    OF_A_GROUP,
    OF_RECIPES,
    SCALES,
    Field,
    IntegerFormat,
    IntegerRecipe,
    Piece,
)
from floatproof.catalog.schema import BytesEntry, Entry, IntegerEntry, IntegerRecipeEntry, read_size

Finder = Callable[[str], Format]
INTEGER_NAME = re.compile(r"(u?)int([1-8])")
_SLICE = re.compile(r"(\w+) *(?:\[([0-9]{1,5}):([0-9]{1,5})\])?(?: +bits? +([0-9]{1,2})(?:-([0-9]{1,2}))?)?")
_FORM = re.compile(r"(?:(?P<zp>zp|asym|zero_points?)|(?P<offset>offset|bias))(?:_|$)")
_TAKEN = (CODES, "x", "input", "output", "blocks", *OF_A_GROUP, *OF_RECIPES.constants)
_MAX_BLOCK = 4096


def integer_format_of(
    name: str, entry: IntegerEntry, find: Finder, recipes: Sequence[IntegerRecipe], base: str = ""
) -> IntegerFormat:
    extent, codes = Extent.of(entry.size), _field(CODES, entry.element, Extent(1, 1), find)
    if codes.is_float:
        raise InputError("the element must be int2 to int8, uint1 to uint8, or a list of values")
    if taken := [key for key in entry.fields if key in _TAKEN or iskeyword(key)]:
        raise InputError(f"a field cannot be named {taken[0]}")
    fields = tuple(
        _field(key, own.type, extent if own.size is None else Extent.of(own.size), find, own.spans_rows)
        for key, own in entry.fields.items()
    )
    if entry.scale == SCALES and SCALES not in entry.fields:
        raise InputError(f"add the key scale, with a formula of the fields, as in `scale: {fields[0].name}`")
    scale, zero_point, offset = (
        _linear(text, list(entry.fields)) for text in (entry.scale, entry.zero_point, entry.offset)
    )
    for part in fields:
        if not any(IntegerFormat.uses(formula, part) for formula in (scale, zero_point, offset)):
            raise InputError(f"the field {part.name} is in none of scale, zero_point and offset")
    return IntegerFormat(
        name=name,
        codes=codes,
        fields=fields,
        extent=extent,
        scale=scale,
        zero_point=zero_point,
        offset=offset,
        pieces=tuple(_pieces(entry.bytes, [codes, *fields], extent)) if entry.bytes else (),
        is_flat=entry.flat,
        is_searched=entry.searched,
        allows=frozenset(entry.allows),
        formula=_formula(entry),
        known_recipes=tuple(recipes),
        base=base,
        **entry.model_dump(include=set(Entry.model_fields)),
    )


def _field(
    name: str, kind: str | tuple[float, ...], extent: Extent, find: Finder, spans_rows: bool = False
) -> Field:
    if not isinstance(kind, str):
        if len(kind).bit_count() != 1 or len(set(kind)) < 2:
            raise InputError(
                f"the table of {name} needs 2, 4, 8 or up to 256 values, which are not all the same"
            )
        bits = len(kind).bit_length() - 1
        in_float32 = struct.unpack(f"{len(kind)}f", struct.pack(f"{len(kind)}f", *kind))
        return Field(name, integer(f"uint{bits}", bits, False), extent, in_float32, spans_rows)
    if (parts := INTEGER_NAME.fullmatch(normal_name(kind))) and parts[0] != "int1":
        return Field(name, integer(parts[0], int(parts[2]), not parts[1]), extent, (), spans_rows)
    format = find(kind)
    if (
        isinstance(format, Integer)
        or format.bits not in (16, 32)
        or not (FLOAT32.holds(format) and format.has_inf)
    ):
        raise InputError(
            f"{name} cannot be {format.name}. Use float16, bfloat16, float32, an integer of up to 8 bits, "
            "or a list of values"
        )
    return Field(name, format, extent, (), spans_rows)


def _linear(text: str, names: list[str]) -> Expression:
    """A formula of the fields in which each stands once, and none divides. Error bounds rely on that."""
    tree = parse_expression(text, {}, names, Language({}))
    for part in parts_of(tree):
        is_allowed = not isinstance(part, tuple) or part[0] in ("add", "subtract", "multiply", "negative")
        divides_by_a_number = (
            isinstance(part, tuple) and part[0] == "divide" and isinstance(part[2], Fraction) and part[2]
        )
        if not (is_allowed or divides_by_a_number) or (
            part in names and list(parts_of(tree)).count(part) > 1
        ):
            raise InputError(
                f"{quoted(text)} may use each field once, with +, - and *, and may divide by a number"
            )
    return tree


def _formula(entry: IntegerEntry) -> str:
    def term(text: str) -> str:
        return f"({text})" if re.search(r"[+-]", re.sub(r"\(.*\)", "", text)) else text

    element = "q" if isinstance(entry.element, str) else "table[q]"
    element = element if entry.zero_point == "0" else f"({element} - {term(entry.zero_point)})"
    offset = "" if entry.offset == "0" else f" + {entry.offset}".replace("+ -", "- ")
    return f"{element} * {term(entry.scale)}{offset}"


def _pieces(sections: Sequence[BytesEntry], fields: list[Field], block: Extent) -> Iterator[Piece]:
    """The pieces of a block. Raises InputError unless they hold each bit of each field once."""
    if not all(part.extent.rows == 1 and part.extent.columns and not part.spans_rows for part in fields):
        raise InputError("with bytes, each size must be a number, and no field can span rows")
    if block.rows != 1 or not block.columns or block.columns > _MAX_BLOCK:
        raise InputError(f"with bytes, the size must be a number up to {_MAX_BLOCK:,}")
    sizes = {part.name: (part.counts((1, block.columns))[1], part.format.bits) for part in fields}
    start, uses = 0, Counter[tuple[str, int, int]]()
    for section in sections:
        slices = [_slice(text, sizes) for text in section.holds]
        (_, items, bits), widths = slices[0], [len(bits) for _, _, bits in slices]
        shared = len(slices) > 1
        stop = start + len(items) * sum(widths) // 8
        if shared and (sum(widths) != 8 or {len(items) for _, items, _ in slices} != {len(items)}):
            raise InputError(
                f"{quoted(', '.join(section.holds))} must have equally many items, and 8 bits together"
            )
        if len(bits) > 8 and (len(bits) != sizes[slices[0][0]][1] or section.run > 1):
            raise InputError(f"{quoted(section.holds[0])} is a float, which must be stored whole")
        if not shared and len(bits) <= 8 and 8 % len(bits):
            raise InputError(f"{quoted(section.holds[0])} must have 1, 2, 4 or 8 bits, not {len(bits)}")
        if not shared and (total := len(items) * len(bits)) % (8 * section.run):
            raise InputError(
                f"{quoted(section.holds[0])} has {total} bits, which is not a multiple of {8 * section.run}"
            )
        for index, (name, items, bits) in enumerate(slices):
            if sizes[name][1] > 8 >= len(bits):
                raise InputError(f"{name} is a float, which must be stored whole")
            shifts = (sum(widths[:index]),) if shared else tuple(range(0, 8, len(bits)))
            yield Piece(name, items, bits, range(start, stop), len(items) if shared else section.run, shifts)
            uses.update((name, item, bit) for item in items for bit in bits)
        start = stop
    for name, (count, width) in sizes.items():
        for item, bit in ((item, bit) for item in range(count) for bit in range(width)):
            if (times := uses[name, item, bit]) != 1:
                raise InputError(f"bytes must hold bit {bit} of {name}[{item}] once, not {times} times")


def _slice(text: str, sizes: Mapping[str, tuple[int, int]]) -> tuple[str, range, range]:
    """The field, the items and the bits of a text such as `sc[4:8] bits 4-5`."""
    parts = _SLICE.fullmatch(text)
    if not parts or parts[1] not in sizes:
        raise InputError(
            f"{quoted(text)} is not a part of a field, such as codes, codes bits 0-3 or sc[4:8] bit 5. "
            f"The fields are {', '.join(sizes)}"
        )
    name, first, stop, low, high = parts.groups()
    count, width = sizes[name]
    items = range(int(first), int(stop)) if first else range(count)
    bits = range(int(low), int(high or low) + 1) if low else range(width)
    if not (items and bits) or items.stop > count or bits.stop > width:
        raise InputError(f"{quoted(text)} is out of range: {name} has {count} items of {width} bits")
    return name, items, bits


def integer_recipe_of(name: str, entry: IntegerRecipeEntry) -> IntegerRecipe:
    known, steps = list(OF_A_GROUP), []
    for step, text in entry.steps.items():
        if step in _TAKEN and (step != CODES or step != list(entry.steps)[-1]):
            raise InputError(f"a step cannot be named {step}" + ", unless it is the last" * (step == CODES))
        steps.append((step, parse_expression(text, {}, known + ["x"] * (step == CODES), OF_RECIPES)))
        known.append(step)
    if unknown := set(entry.free) - set(entry.steps):
        raise InputError(f"free names {quoted(min(unknown))}, which is not a step")
    formats = tuple(map(normal_name, entry.formats))
    about = entry.model_dump(exclude={"steps", "formats"})
    return IntegerRecipe(normal_name(name), tuple(steps), formats=formats, formulas=entry.steps, **about)


def entry_named(
    element: str, size: str, rest: str, declared: Mapping[str, IntegerEntry], find: Finder
) -> tuple[str, IntegerEntry] | None:
    """The name and the entry for the parts of a name such as uint4_1x128_zp_float16 or nf4_1x128."""
    base, form = declared.get(element), _FORM.match(rest)
    if not (base and not base.bytes and not form) and not INTEGER_NAME.fullmatch(element):
        return None
    scale = find(rest[form.end() if form else 0 :] or "float32").name
    keys: dict[str, Any] = (
        base.model_dump(exclude_none=True) if base else {"element": element, "fields": {SCALES: scale}}
    )
    fields, new_size = keys["fields"], Extent.of(read_size(size)).columns
    for own in fields.values() if base and isinstance(base.size, int) and new_size else ():
        # A field that spans rows keeps its number of blocks.
        if own["spans_rows"] and isinstance(own.get("size"), int):
            own["size"] = own["size"] * new_size // keys["size"]
    if base and scale != "float32":
        raise InputError(f"only the size of {element} can be changed, as in {element}_1x128")
    if form and form["zp"]:
        fields, keys["zero_point"] = fields | {"zero_points": element}, "zero_points"
    elif form:
        fields, keys["offset"] = fields | {"offsets": scale}, "offsets"
    name = "_".join(filter(None, [element, size, form and form.lastgroup, scale * (scale != "float32")]))
    keys |= {"size": size, "fields": fields, "aliases": (), "names": {}}
    return name, IntegerEntry.model_validate(keys)
