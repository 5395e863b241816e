"""profile.yaml: all the conversions and operations of one library."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from floatproof.catalog.schema import SchemaVersion, Strict, Texts
from floatproof.operations.parameters import SHAPE_OPTIONS
from floatproof.reports.schema import Setting

Listed = Annotated[
    str, BeforeValidator(lambda given: ",".join(map(str, given)) if isinstance(given, list) else given)
]
"""Names with commas between, or as a YAML list."""


Flags = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: shlex.split(given) if isinstance(given, str) else given)
]
"""Compiler flags, as on a command line or as a YAML list."""


class Compiling(Strict):
    """The options for compiling C and C++ sources. An entry's own come after the profile's."""

    compiler_flags: Flags = ()
    include_paths: Texts = Field((), description="Folders of headers.")
    library_paths: Texts = Field((), description="Folders in which libraries are looked up by name.")
    libraries: Texts = Field((), description="Names, as after -l, or files.")


class Entry(Compiling, Setting, validate_by_name=False):
    op: str | None = None
    source: Listed | None = Field(None, alias="from")
    to: str | None = None
    target: str = Field(description="Any target but a profile. Paths start from the profile's folder.")
    array: bool = False
    binary: bool = False
    keep_alive: bool = False
    device: str | None = None
    returns: Listed | None = None
    shape: str | list[str | list[str]] | None = None
    multiple_of: Listed | None = None
    contiguous: bool | None = None
    accumulator: str | None = None
    tininess: str | None = None
    constants: Listed | None = None
    domain: Listed | None = None
    allow: Listed = Field("", description="Causes to accept, beside those of the profile.")

    @model_validator(mode="after")
    def _has_its_formats(self) -> Self:
        if self.op is None and None in (self.source, self.to):
            raise ValueError(f"a conversion needs the key {'from' if self.source is None else 'to'}")
        if self.source is None and self.to is None:
            raise ValueError("this target needs its formats. Add the key from or to")
        return self

    @property
    def label(self) -> str:
        """The entry's name in reports and baselines. One function under two sets of options has two."""
        listed = {"-I": self.include_paths, "-L": self.library_paths, "-l": self.libraries}
        options = [flag + name for flag, names in listed.items() for name in names]
        device = [] if self.device in (None, "cpu") else [f"on {self.device}"]
        return " ".join([self.target, *self.compiler_flags, *options, *device])

    @property
    def given(self) -> dict[str, Any]:
        further = ("tininess", "accumulator", *SHAPE_OPTIONS)
        return super().given | {key: value for key in further if (value := getattr(self, key))}


class Profile(Compiling):
    schema_version: SchemaVersion = 1
    name: str | None = None
    version: str | None = None
    allow: Listed = Field("", description="Causes to accept in every entry.")
    conversions: list[Entry] = Field(min_length=1)
