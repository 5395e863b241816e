"""Builds scaled formats, recipes, units and libraries from the entries of a catalog file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import Any

from floatproof.catalog.block import FLOAT32, AnyFormat, Level, ScaledFormat, scaled_format
from floatproof.catalog.errors import InputError, normal_name
from floatproof.catalog.expression import CONSTANTS, Expression, parse_expression
from floatproof.catalog.extent import Extent
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.catalog.library import Library, TypeName
from floatproof.catalog.recipe import Family, KnownFault, Recipe
from floatproof.catalog.schema import BlockEntry, LevelEntry, LibraryEntry, PathEntry, RecipeEntry, UnitEntry
from floatproof.catalog.unit import Accumulator, Path, Stage, Unit
from floatproof.catalog.yamlfile import Place, YamlFile

Finder = Callable[[str], Format]


@contextmanager
def at(file: YamlFile, place: Place) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.error(place, str(error)) from None


def scaled_format_of(name: str, entry: BlockEntry, find: Finder, recipes: list[Recipe]) -> ScaledFormat:
    element, scale, outer = find(entry.element), find(entry.scale), entry.tensor_scale
    for part in (element, scale, outer and find(outer.format)):
        if isinstance(part, Integer):
            raise InputError(f"{part.name} is an integer type, which cannot be part of a scaled format")
    if "tensor_scale" not in entry.model_fields_set and scale.has_zero and scale.bits <= 8:
        outer = LevelEntry()
    return scaled_format(
        name=name,
        element=element,
        scale=scale,
        size=entry.size,
        tensor_scale=Level(find(outer.format), Extent.of(outer.size)) if outer else None,
        known_recipes=tuple(recipes),
        draft=element.draft or scale.draft,
        **entry.model_dump(exclude={"element", "scale", "size", "tensor_scale"}),
    )


def recipe_of(file: YamlFile, family: Family, name: str, entry: RecipeEntry, find: Finder) -> Recipe:
    place, two_levels = ("recipes", family, name), family == Family.TWO_LEVEL
    of_a_block = "ag" if two_levels else "a"
    steps: dict[str, Expression] = {}

    def formula(text: str, variables: str, *keys: str) -> Expression:
        with at(file, (*place, *keys)):
            return parse_expression(text, steps, variables)

    for step, text in entry.steps.items():
        if step in (*"Aagsx", *CONSTANTS):
            raise file.error((*place, "steps", step), "this name already has a meaning")
        steps[step] = formula(text, "Aagsx", "steps", step)
    if not two_levels and (entry.tensor_scale or entry.tensor_scale_divides):
        raise file.error((*place, "tensor_scale"), "only a two_level recipe has a tensor scale")
    if entry.scale_wraps and family != Family.POWER_OF_TWO:
        raise file.error((*place, "scale_wraps"), "only a power of two can wrap")
    with at(file, (*place, "largest")):
        largest = tuple(_largest(find(element), Fraction(value)) for element, value in entry.largest.items())

    tensor_scale, element = entry.tensor_scale, entry.element or "x / s"
    if two_levels and entry.tensor_scale_divides:
        tensor_scale, element = tensor_scale or "M * S / A", entry.element or "x / (s / g)"
    elif two_levels:
        tensor_scale, element = tensor_scale or "A / (M * S)", entry.element or "x / (s * g)"
    written = entry.steps | {"tensor_scale": tensor_scale, "scale": entry.scale, "element": element}
    written |= {"cleared_when": entry.cleared_when}
    fault = entry.fault
    read: dict[str, Any] = {
        "tensor_scale": tensor_scale and formula(tensor_scale, "A", "tensor_scale"),
        "scale": formula(entry.scale, of_a_block, "scale"),
        "element": formula(element, of_a_block + "sx", "element"),
        "cleared_when": entry.cleared_when and formula(entry.cleared_when, of_a_block + "s", "cleared_when"),
        "fault": fault
        and KnownFault(fault.cause, formula(fault.when, of_a_block + "s", "fault"), fault.note),
        "largest": largest,
        "per_width": tuple((bits, own.ties, own.zeros) for bits, own in entry.per_width.items()),
        "formulas": {key: text for key, text in written.items() if text},
    }
    recipe = Recipe(
        name=normal_name(name), family=family, **(entry.model_dump(exclude={"steps", "also"}) | read)
    )
    if not entry.also:
        return recipe
    variant = replace(recipe, scale=formula(entry.also.scale, of_a_block, "also"), variant=entry.also.note)
    return replace(recipe, also=variant)


def _largest(element: Format, value: Fraction) -> tuple[str, Fraction]:
    if value > element.max:
        raise InputError(f"the largest value of {element.name} is {float(element.max):g}")
    return element.name, value


def unit_of(
    file: YamlFile, name: str, entry: UnitEntry, find: Callable[[str], AnyFormat], scalar: Finder
) -> Unit:
    def path_of(own: PathEntry) -> Path:
        keys = {
            key: getattr(own if key in own.model_fields_set else entry, key) for key in PathEntry.model_fields
        }
        about = {key: keys.pop(key) for key in ("source", "instruction", "captures", "note", "mixed")}
        inputs, result = tuple(map(find, keys.pop("inputs"))), keys.pop("result")
        for format in inputs:
            if isinstance(format, Integer):
                raise InputError(f"{format.name} is an integer type, and a unit adds floats")
        keys["widens_to"] = keys["widens_to"] and scalar(keys["widens_to"])
        keys["stages"] = tuple(Stage(**dict(stage)) for stage in keys["stages"])
        accumulator = Accumulator(format=scalar(result) if result else FLOAT32, **keys)
        return Path(
            inputs=inputs, result=accumulator.format if result else None, accumulator=accumulator, **about
        )

    paths = []
    for index, own in enumerate(entry.paths or [entry]):
        with at(file, ("units", name, "paths", index) if entry.paths else ("units", name)):
            paths.append(path_of(own))
    return Unit(name=normal_name(name), paths=tuple(paths), title=entry.title, devices=entry.devices)


def library_of(
    name: str, entry: LibraryEntry, formats: list[AnyFormat], find: Callable[[str], AnyFormat]
) -> Library:
    """A library with all its types: those in the formats' own entries, and those in its entry."""
    types = {
        spelling: TypeName(spelling, format)
        for format in formats
        for library, spelling in format.names.items()
        if normal_name(library) == name
    }
    listed = [
        TypeName(spelling, find(format), is_packed)
        for table, is_packed in ((entry.names, False), (entry.packed, True))
        for format, spellings in table.items()
        for spelling in spellings
    ]
    repeated = {type_name.spelling for type_name in listed}
    return Library(
        name=name,
        title=entry.title or name,
        types=(*(types[spelling] for spelling in types if spelling not in repeated), *listed),
        **entry.model_dump(exclude={"title", "names", "packed"}),
    )
