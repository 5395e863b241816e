"""profile.yaml: all the conversions of one library."""

from pydantic import Field

from floatproof.catalog.schema import SchemaVersion, Strict
from floatproof.reports.schema import Setting


class Entry(Setting, Strict, validate_by_name=False):
    op: str | None = None
    source: str = Field(alias="from")
    to: str
    target: str = Field(description="Any target but a profile. Paths start from the profile's folder.")
    array: bool = False
    binary: bool = False


class Profile(Strict):
    schema_version: SchemaVersion = 1
    name: str | None = None
    version: str | None = None
    conversions: list[Entry] = Field(min_length=1)
