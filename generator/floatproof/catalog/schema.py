"""The shape of a catalog file."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def known_version(version: int) -> int:
    if version != 1:
        raise ValueError("this release of Floatproof reads version 1")
    return version


SchemaVersion = Annotated[int, AfterValidator(known_version)]
Spelling = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
Spellings = Annotated[
    tuple[Spelling, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class Entry(Strict):
    title: str = Field("", max_length=200)
    known_as: str = Field("", max_length=40)
    note: str = Field("", max_length=5000)
    source: str = Field("", max_length=1000)
    common: bool = False
    aliases: Spellings = ()
    names: dict[Spelling, Spelling] = {}


class FormatEntry(Entry):
    sign_bits: int = Field(1, ge=0, le=1)
    exponent_bits: int = Field(ge=0, le=11)
    mantissa_bits: int = Field(ge=0, le=52)
    bias: int | None = None
    specials: str
    has_zero: bool = True
    twos_complement: bool = False
    c_type: Annotated[str, AfterValidator(str.lower)] | None = None


class BlockEntry(Entry):
    element: str
    scale: str = "float8_e8m0fnu"
    size: int = 32


class CatalogFile(Strict):
    schema_version: SchemaVersion = 1
    formats: dict[str, FormatEntry] = {}
    blocks: dict[str, BlockEntry] = {}
    ambiguous: dict[Spelling, Spellings] = {}
