"""profile.yaml: all the conversions of one library."""

from pydantic import Field

from floatproof.catalog.schema import SchemaVersion, Strict


class Entry(Strict):
    source: str = Field(alias="from")
    to: str
    target: str = Field(description="Any target but a profile. Paths start from the profile's folder.")
    array: bool = False
    binary: bool = False
    rounding: str | None = None
    overflow: str | None = None
    random_bits: int | None = None
    scale_rule: str | None = None
    tensor_scale: float | None = None
    layout: str | None = None


class Profile(Strict):
    schema_version: SchemaVersion = 1
    name: str | None = None
    version: str | None = None
    conversions: list[Entry] = Field(min_length=1)
