"""Loads catalogs, and finds formats by name."""

import os
import re
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path

from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.convention import Convention, conventions_in
from floatproof.catalog.data import data_root
from floatproof.catalog.entries import at, library_of, recipe_of, scaled_format_of, unit_of
from floatproof.catalog.errors import InputError, choose, normal_name, quoted
from floatproof.catalog.families import INTEGERS_BY_NAME, P3109_NAME, p3109_format
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat, IntegerRecipe
from floatproof.catalog.integer_entries import INTEGER_NAME, entry_named, integer_format_of, integer_recipe_of
from floatproof.catalog.library import Library, distinct, squashed
from floatproof.catalog.recipe import Precision, Recipe
from floatproof.catalog.schema import BlockEntry, CatalogFile, IntegerEntry, LayersEntry, LibraryEntry
from floatproof.catalog.unit import Unit
from floatproof.catalog.yamlfile import YamlFile

SOURCES = ("float64", "float32", "float16", "bfloat16")
"""The formats that vector files encode from, and that libraries compute in."""
_SCALED_NAME = re.compile(
    r"(?P<element>.+?)[_-](?P<size>tensor|row|[0-9]{1,9}x[0-9]{1,9})(?:[_-](?P<scale>.+))?", re.IGNORECASE
)


class Catalog:
    """The built-in formats, recipes and units, and those of the user's files."""

    def __init__(self, *paths: Path) -> None:
        self.formats: dict[str, Format] = {}
        self.blocks: dict[str, BlockFormat] = {}
        self.scaled: dict[str, ScaledFormat] = {}
        """The scaled formats that are not in `blocks`, and are checked on whole tensors."""
        self.integers: dict[str, IntegerFormat] = {}
        self.recipes: list[Recipe] = []
        self.integer_recipes: list[IntegerRecipe] = []
        self._integer_entries: dict[str, IntegerEntry] = {}
        self.units: dict[str, Unit] = {}
        self.conventions: dict[str, Convention] = {}
        """The user's conventions. The built-in ones, like the layers, are loaded only for a checkpoint."""
        self.layers: list[LayersEntry] = []
        self._spellings: dict[str, AnyFormat] = {}
        self._ambiguous: dict[str, tuple[str, ...]] = {}
        self._library_entries: dict[str, LibraryEntry] = {}
        files = [_builtin_file(), *(_parsed(YamlFile(path)) for path in paths)]
        # Every scaled format gets the recipes of all the files.
        for add in (
            self._add_formats,
            self._add_recipes,
            self._add_scaled_formats,
            self._add_integer_formats,
            self._add_libraries,
            self._add_units,
            self._add_conventions,
        ):
            for file, content in files:
                add(file, content)

    @property
    def sources(self) -> list[Format]:
        return [self.formats[name] for name in SOURCES]

    @property
    def ambiguous(self) -> dict[str, list[AnyFormat]]:
        """The names that are refused, each with the formats that it could mean."""
        return {name: list(map(self.find, candidates)) for name, candidates in self._ambiguous.items()}

    @property
    def every_format(self) -> list[AnyFormat]:
        return [*self.formats.values(), *self.blocks.values(), *self.scaled.values(), *self.integers.values()]

    @cached_property
    def libraries(self) -> dict[str, Library]:
        """The declared libraries, and any other that a format has a name in."""
        formats = self.every_format
        undeclared = {normal_name(name): LibraryEntry() for format in formats for name in format.names}
        entries = self._library_entries | undeclared | self._library_entries
        return {name: library_of(name, entry, formats, self._declared) for name, entry in entries.items()}

    def libraries_with(self, format: AnyFormat) -> list[Library]:
        return [library for library in self.libraries.values() if library.types_of(format)]

    def spellings(self, format: AnyFormat) -> list[str]:
        """Every name that resolves to a format, as `normal_name` writes it, unless its capitals matter."""
        spellings = [spelling for spelling, owner in self._spellings.items() if owner is format]
        for library in self.libraries.values():
            for spelling, _, _ in library.types_of(format):
                key = normal_name(spelling)
                if self._meanings(spelling) == [format]:
                    spellings.append(spelling if key in self._ambiguous else key)
        return list(dict.fromkeys(spellings))

    def find(self, name: str | AnyFormat) -> AnyFormat:
        if isinstance(name, AnyFormat):
            return name
        if not isinstance(name, str):
            raise InputError(f"a format must be a name or a Format, not {quoted(name)}")
        key = normal_name(name)
        declared = self._spellings.get(key) or INTEGERS_BY_NAME.get(key)
        if format := declared or p3109_format(key) or self._named_by_its_parts(name.strip()):
            return format
        *prefixes, bare = re.split(r"[\s.:]+", name.strip()[:200])
        named = [lib for lib in self.libraries.values() if set(map(squashed, prefixes)) & set(lib.prefixes)]
        candidates = self._meanings_in(named, bare) if named else self._meanings(name)
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            choices = ", ".join(map(_with_max, candidates))
            raise InputError(f"{quoted(name)} is ambiguous. Choose one of {choices}.{self._who_means(bare)}")
        for library in self.libraries.values():
            if text := library.not_in_catalog.get(normal_name(bare)):
                raise InputError(f"{quoted(name)} is not a built-in format. {text}")
        if INTEGER_NAME.fullmatch(key):
            raise InputError(f"{key} alone is not a format. Add the size of its groups, as in {key}_1x128_zp")
        close = get_close_matches(key[:100], self._spellings, n=6, cutoff=0.5)
        nearest = list(dict.fromkeys(self._spellings[spelling].name for spelling in close))[:3]
        hint = f"The nearest names are {', '.join(nearest)}. " if nearest else ""
        raise InputError(f"unknown format {quoted(name)}. {hint}`floatproof formats` lists them all.")

    def scalar(self, name: str | AnyFormat) -> Format:
        format = self.find(name)
        if isinstance(format, ScaledFormat):
            raise InputError(f"{format.name} is a block format; its element is {format.element.name}")
        if isinstance(format, IntegerFormat):
            raise InputError(
                f"{format.name} cannot be used here, because its codes have no value without their scale"
            )
        return format

    def block(self, name: str | AnyFormat) -> ScaledFormat:
        format = self.find(name)
        if isinstance(format, IntegerFormat):
            raise InputError(f"{format.name} is an integer format, and this takes a float format with scales")
        if isinstance(format, Format):
            listed = ", ".join([*self.blocks, *self.scaled])
            raise InputError(f"{format.name} is not a block format. Examples of block formats are {listed}.")
        return format

    def unit(self, name: str) -> Unit:
        """The unit of that name, or the one that a product such as A100 has."""
        if normal_name(str(name)) not in self.units:
            units = [
                unit for unit in self.units.values() if squashed(str(name)) in map(squashed, unit.devices)
            ]
            if len(units) == 1:
                return units[0]
            if units:
                choices = ", ".join(f"{unit.name} ({unit.title})" for unit in units)
                raise InputError(f"{quoted(name)} has several matrix units. Choose one of {choices}.")
        return self.units[choose("unit", name, self.units)]

    def _declared(self, name: str) -> AnyFormat:
        if (
            format := self._spellings.get(normal_name(name))
            or self.scaled.get(name)
            or self.integers.get(name)
        ):
            return format
        raise InputError(f"unknown format {quoted(name)}")

    def _meanings(self, name: str) -> list[AnyFormat]:
        """What a name without a library's prefix can mean. A name in a format's own entry comes first."""
        key = normal_name(name)
        if key in self._spellings:
            return [self._spellings[key]]
        libraries = [library for library in self.libraries.values() if not library.fork_of]
        if key not in self._ambiguous:
            return distinct(format for library in libraries for format in library.meanings(key))
        # MLIR's capitals tell its f8E4M3 from OpenVINO's f8e4m3. Lower case may be just a habit of typing.
        types = [type_name for library in libraries for type_name in library.types]
        exact = distinct(format for spelling, format, _ in types if spelling == name.strip())
        return exact if len(exact) == 1 and not name.islower() else self.ambiguous[key]

    def _meanings_in(self, libraries: list[Library], name: str) -> list[AnyFormat]:
        """What a name can mean after a prefix, as in `ov::element::f8e4m3` or `cuda.e4m3`."""
        for library in sorted(libraries, key=lambda library: not library.fork_of):
            if meanings := library.meanings(name):
                return meanings
        theirs = {format.name for library in libraries for format in library.formats}
        return [format for format in self._meanings(name) if format.name in theirs]

    def _who_means(self, name: str) -> str:
        return "".join(
            f" In {library.title}, it is {meanings[0].name}."
            for library in self.libraries.values()
            if len(meanings := library.meanings(name)) == 1
        )

    def _named_by_its_parts(self, text: str) -> ScaledFormat | IntegerFormat | None:
        """The format of a name such as e4m3fn_row or e5m2_128x128_e8m0: an element, a size and any scale."""
        parts = _SCALED_NAME.fullmatch(text[:200])
        if not parts:
            return None
        element, size, rest = (normal_name(part or "") for part in parts.groups())
        declared = self._spellings.get(element)
        base = declared.name if isinstance(declared, IntegerFormat) else ""
        if (base or not declared) and (
            named := entry_named(base or element, size, rest, self._integer_entries, self.scalar)
        ):
            format = integer_format_of(*named, self.scalar, self.integer_recipes, base)
            return next(
                (old for old in self.integers.values() if replace(format, name=old.name) == old), format
            )
        element, scale = self.scalar(parts["element"]).name, self.scalar(parts["scale"] or "float32").name
        name = f"{element}_{parts['size'].lower()}" + ("" if scale == "float32" else f"_{scale}")
        entry = BlockEntry.model_validate({"element": element, "scale": scale, "size": parts["size"]})
        made = scaled_format_of(name, entry, self.scalar, self.recipes)
        return self.scaled[name] if self.scaled.get(name) == made else made

    def _add_formats(self, file: YamlFile, content: CatalogFile) -> None:
        sections = ("formats", "blocks", "recipes", "units", "conventions", "layers", "libraries")
        if not any(getattr(content, section) for section in (*sections, "integers", "integer_recipes")):
            raise file.error(("formats",), "the catalog declares no format, recipe, unit or convention")
        for name, candidates in content.ambiguous.items():
            if normal_name(name) in self._spellings:
                raise file.error(("ambiguous", name), "this name already refers to a format")
            self._ambiguous[normal_name(name)] = candidates
        for name, entry in content.formats.items():
            with at(file, ("formats", name)):
                format = Format(name=name, **entry.model_dump())
                if not format.fits_float64:
                    raise InputError(f"with bias {format.bias}, some values lie beyond float64's range")
                self._register(format)
            self.formats[name] = format

    def _add_recipes(self, file: YamlFile, content: CatalogFile) -> None:
        is_built_in = not self.recipes
        for family, entries in content.recipes.items():
            for name, entry in entries.items():
                place = ("recipes", family, name)
                if any((old.family, old.name) == (family, normal_name(name)) for old in self.recipes):
                    raise file.error(place, "there is a recipe of this name already")
                if entry.golden and not is_built_in:
                    raise file.error(place, "golden is allowed only in built-in recipes")
                # On arrays it is float64, which gives the same bits only for some formulas.
                if entry.precision == Precision.EXACT and not is_built_in:
                    raise file.error(
                        (*place, "precision"), "exact is allowed only in built-in recipes. Use float64"
                    )
                self.recipes.append(recipe_of(file, family, name, entry, self.scalar))
        for name, own in content.integer_recipes.items():
            with at(file, ("integer_recipes", name)):
                if any(old.name == normal_name(name) for old in self.integer_recipes):
                    raise InputError("there is a recipe of this name already")
                self.integer_recipes.append(integer_recipe_of(name, own))

    def _add_scaled_formats(self, file: YamlFile, content: CatalogFile) -> None:
        for name, entry in content.blocks.items():
            with at(file, ("blocks", name)):
                format = scaled_format_of(name, entry, self.scalar, self.recipes)
                # One that its name describes needs no spelling, which leaves that to a user's older catalog.
                if entry.aliases or entry.names or not self._is_described_by_its_name(format):
                    self._register(format)
            self.scaled.pop(name, None)
            if isinstance(format, BlockFormat):
                self.blocks[name] = format
            elif self._spellings.get(normal_name(name), format) is format:
                self.scaled[name] = format
        for name, candidates in content.ambiguous.items():
            if unknown := [meant for meant in candidates if normal_name(meant) not in self._spellings]:
                raise file.error(("ambiguous", name), f"unknown format {quoted(unknown[0])}")

    def _add_integer_formats(self, file: YamlFile, content: CatalogFile) -> None:
        for name, entry in content.integers.items():
            with at(file, ("integers", name)):
                format = integer_format_of(name, entry, self.scalar, self.integer_recipes)
                self._register(format, yields=file.is_built_in)
            self.integers[name], self._integer_entries[name] = format, entry
        declared = set(map(normal_name, self.integers))
        for name, own in content.integer_recipes.items():
            with at(file, ("integer_recipes", name)):
                if unknown := [text for text in own.formats if normal_name(text) not in declared]:
                    raise InputError(f"no integer format is declared as {quoted(unknown[0])}")
                for format in (
                    known for known in self.integers.values() if normal_name(name) in known.recipes
                ):
                    if missing := [part.name for part in format.fields if part.name not in own.steps]:
                        raise InputError(
                            f"the recipe needs a step for the field {missing[0]} of {format.name}"
                        )

    def _add_libraries(self, file: YamlFile, content: CatalogFile) -> None:
        for name, entry in content.libraries.items():
            with at(file, ("libraries", name)):
                if normal_name(name) in self._library_entries:
                    raise InputError("there is a library of this name already")
                if entry.fork_of:
                    entry = entry.model_copy(
                        update={"fork_of": choose("library", entry.fork_of, self._library_entries)}
                    )
                for format in (*entry.names, *entry.packed):
                    self._declared(format)
            self._library_entries[normal_name(name)] = entry

    def _add_units(self, file: YamlFile, content: CatalogFile) -> None:
        for name, entry in content.units.items():
            if normal_name(name) in self.units:
                raise file.error(("units", name), "there is a unit of this name already")
            self.units[normal_name(name)] = unit_of(file, name, entry, self.find, self.scalar)

    def _add_conventions(self, file: YamlFile, content: CatalogFile) -> None:
        self.conventions |= conventions_in(file, content, self.find)
        self.layers += filter(None, [content.layers])

    def _is_described_by_its_name(self, format: ScaledFormat) -> bool:
        is_named_so = format.name == f"{format.element.name}_{format.extent}"
        return is_named_so and self._named_by_its_parts(format.name) == format

    def _register(self, format: AnyFormat, yields: bool = False) -> None:
        """Give a format its names. One that `yields` does without those that a user's catalog has taken."""
        library_names = [name for name in format.names.values() if normal_name(name) not in self._ambiguous]
        for spelling in (format.name, *format.aliases, *library_names):
            key = normal_name(spelling)
            if yields and (key in self._ambiguous or key in self._spellings):
                continue
            if key in self._ambiguous or P3109_NAME.fullmatch(key):
                raise InputError(
                    f"the name {quoted(spelling)} is reserved, because it is a common name for other formats"
                )
            owner = self._spellings.setdefault(key, format)
            if owner is not format:
                raise InputError(f"the name or alias {quoted(spelling)} already belongs to {owner.name}")


def _with_max(format: AnyFormat) -> str:
    return f"{format.name} (max {float(format.max):g})" if isinstance(format, Format) else format.name


def _parsed(file: YamlFile) -> tuple[YamlFile, CatalogFile]:
    return file, file.parse(CatalogFile)


@cache
def _builtin_file() -> tuple[YamlFile, CatalogFile]:
    return _parsed(YamlFile(data_root() / "formats.yaml", is_built_in=True))


@cache
def builtin_catalog() -> Catalog:
    return Catalog()


def load_catalog(path: str | os.PathLike[str] | None = None) -> Catalog:
    """The built-in formats, and those of the user's file."""
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"a catalog must be the path of a YAML file, not {quoted(path)}")
    if path is None or Path(path).resolve() == data_root() / "formats.yaml":
        return builtin_catalog()
    return Catalog(Path(path))


def get_format(name: str, catalog: str | os.PathLike[str] | None = None) -> AnyFormat:
    """Find a format, scalar or scaled, by name or alias. `catalog` is a YAML file with more."""
    return load_catalog(catalog).find(name)


def builtin(name: str | AnyFormat) -> Format:
    return builtin_catalog().scalar(name)
