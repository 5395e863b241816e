"""Loads catalogs, and finds formats by name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from floatproof.catalog import p3109
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.catalog.format import Format
from floatproof.catalog.schema import CatalogFile
from floatproof.catalog.yamlfile import Place, YamlFile

SOURCES = ("float64", "float32", "float16", "bfloat16")
"""The formats that vector files encode from, and that libraries compute in."""


class Catalog:
    def __init__(self, *paths: Path) -> None:
        self.formats: dict[str, Format] = {}
        self.blocks: dict[str, BlockFormat] = {}
        self._spellings: dict[str, AnyFormat] = {}
        self._ambiguous: dict[str, tuple[str, ...]] = {}
        for path in paths:
            self._add(YamlFile(path))

    @property
    def sources(self) -> list[Format]:
        return [self.formats[name] for name in SOURCES]

    @property
    def ambiguous(self) -> dict[str, list[AnyFormat]]:
        """The names that are refused, each with the formats that it could mean."""
        return {name: [self.find(one) for one in candidates] for name, candidates in self._ambiguous.items()}

    def spellings(self, format: AnyFormat) -> list[str]:
        """Every name that resolves to a format, as `normal_name` writes it."""
        return [spelling for spelling, found in self._spellings.items() if found is format]

    def find(self, name: str | AnyFormat) -> AnyFormat:
        if isinstance(name, Format | BlockFormat):
            return name
        if not isinstance(name, str):
            raise InputError(f"a format is a name or a Format, not {quoted(name)}")
        key = normal_name(name)
        if found := self._spellings.get(key) or p3109.p3109_format(key):
            return found
        if key in self._ambiguous:
            candidates = ", ".join(map(_with_max, self.ambiguous[key]))
            raise InputError(f"{quoted(name)} is ambiguous. Choose one of {candidates}.")
        close = get_close_matches(key[:100], self._spellings, n=6, cutoff=0.5)
        nearest = list(dict.fromkeys(self._spellings[spelling].name for spelling in close))[:3]
        hint = f"The nearest names are {', '.join(nearest)}. " if nearest else ""
        raise InputError(f"unknown format {quoted(name)}. {hint}`floatproof formats` lists them all.")

    def scalar(self, name: str | AnyFormat) -> Format:
        found = self.find(name)
        if isinstance(found, BlockFormat):
            raise InputError(f"{found.name} is a block format; its element is {found.element.name}")
        return found

    def block(self, name: str | AnyFormat) -> BlockFormat:
        found = self.find(name)
        if isinstance(found, Format):
            raise InputError(f"{found.name} is not a block format. Those are {', '.join(self.blocks)}.")
        return found

    def _add(self, file: YamlFile) -> None:
        content = file.parse(CatalogFile)
        if not content.formats and not content.blocks:
            raise file.error(("formats",), "the catalog declares no format")
        for name, candidates in content.ambiguous.items():
            if normal_name(name) in self._spellings:
                raise file.error(("ambiguous", name), "this name already resolves")
            self._ambiguous[normal_name(name)] = candidates
        for name, entry in content.formats.items():
            with _at(file, ("formats", name)):
                format = Format(name=name, **entry.model_dump())
                if not format.fits_float64:
                    raise InputError(f"with bias {format.bias}, some values lie beyond float64's range")
                self._register(format)
            self.formats[name] = format
        for name, block_entry in content.blocks.items():
            with _at(file, ("blocks", name)):
                element, scale = self.scalar(block_entry.element), self.scalar(block_entry.scale)
                about = block_entry.model_dump(exclude={"element", "scale"})
                draft = element.draft or scale.draft
                block = BlockFormat(name=name, element=element, scale=scale, draft=draft, **about)
                self._register(block)
            self.blocks[name] = block
        for name, candidates in content.ambiguous.items():
            with _at(file, ("ambiguous", name)):
                if unknown := [one for one in candidates if normal_name(one) not in self._spellings]:
                    raise InputError(f"unknown format {quoted(unknown[0])}")

    def _register(self, format: AnyFormat) -> None:
        library_names = [name for name in format.names.values() if normal_name(name) not in self._ambiguous]
        for spelling in (format.name, *format.aliases, *library_names):
            key = normal_name(spelling)
            if key in self._ambiguous or p3109.NAME.fullmatch(key):
                raise InputError(f"the name {quoted(spelling)} is reserved: other formats are known by it")
            owner = self._spellings.setdefault(key, format)
            if owner is not format:
                raise InputError(f"the name or alias {quoted(spelling)} already belongs to {owner.name}")


@contextmanager
def _at(file: YamlFile, place: Place) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.error(place, str(error)) from None


def _with_max(format: AnyFormat) -> str:
    return f"{format.name} (max {float(format.max):g})" if isinstance(format, Format) else format.name


@cache
def builtin_catalog() -> Catalog:
    return Catalog(data_root() / "formats.yaml")


def load_catalog(path: str | os.PathLike[str] | None = None) -> Catalog:
    """The built-in formats, and those of the user's file."""
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"a catalog is the path of a YAML file, not {quoted(path)}")
    builtin = data_root() / "formats.yaml"
    if path is None or Path(path).resolve() == builtin:
        return builtin_catalog()
    return Catalog(builtin, Path(path))


def get_format(name: str, catalog: str | os.PathLike[str] | None = None) -> AnyFormat:
    """Find a format or a block format by name or alias. `catalog` is a YAML file with further formats."""
    return load_catalog(catalog).find(name)


def builtin(name: str | AnyFormat) -> Format:
    return builtin_catalog().scalar(name)
