"""The report: what a check saw, in the form that is saved, compared, merged and published."""

import operator
import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from floatproof.catalog.errors import InputError
from floatproof.catalog.schema import SchemaVersion
from floatproof.operations.parameters import Setting, Text
from floatproof.vectors.files import digest

Verdict = Literal["pass", "fail", "unsupported", "error"]


class Record(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)


class Example(Record):
    """One wrong result. `input`, `got` and `expected` are in hex; a block's are separated by spaces."""

    input: Text
    got: Text | None = None
    expected: Text | None = None
    kind: Text = ""
    input_value: Text = ""
    got_value: Text = ""
    expected_value: Text = ""
    neighbours: list[Text] = []
    reason: Text = ""
    where: Text = Field(default="", description="A capture's line, an array position or a block's lane.")
    snippet: Text = Field(default="", description="Code that shows the result without Floatproof.")


class Group(Record):
    """The mismatches of one kind of case, and the smallest and largest magnitude among their inputs."""

    kind: Text
    count: int
    smallest: Text
    largest: Text
    cause: Text | None = Field(
        default=None, description="For a block's scale or elements: that part's model."
    )


class Range(Record):
    first: Text
    last: Text


class Sweep(Record):
    """What `--exhaustive` adds."""

    sampled: bool = Field(description="True where the source is too wide, and a seeded sample ran.")
    mode: Text = Field(description="What the outputs were judged by. Shards must agree on it.")
    vector_mismatches: int = Field(description="The count on the vectors, before the sweep.")
    vector_fingerprint: Text | None = None
    ranges: list[Range] = Field(default=[], description="Runs of consecutive wrong inputs.")
    ranges_capped: bool = False


class Result(Record):
    source: Text = Field(alias="from")
    target: Text = Field(alias="to")
    setting: Setting = Setting()
    entry: Text | None = Field(default=None, description="The target of a profile's entry.")
    rounding: Text | None = Field(default=None, description="The rounding that the outputs were judged by.")
    overflow: list[Text] = Field(
        [], description="Every policy that fits best, or the one that was asked for."
    )
    scale_rule: list[Text] = Field(default=[], description="Likewise, for a block format.")
    verdict: Verdict
    checked: int = 0
    mismatches: int = 0
    exhaustive: bool = Field(default=False, description="Whether every possible input ran.")
    cause: Text | None = Field(
        default=None, description="A model that gives every output. Several are joined by +."
    )
    detail: Text = Field(default="", description="The cause, the error or what is unsupported, in words.")
    behaviour: dict[Text, Text] = {}
    unspecified: dict[Text, Text] = Field(default={}, description="What came out where nothing is required.")
    groups: list[Group] = []
    examples: list[Example] = []
    sweep: Sweep | None = None
    recorded: bool = Field(
        default=False, exclude_if=operator.not_, description="Whether the cases are a capture's own rows."
    )
    not_covered: list[Text] = Field(default=[], description="The kinds of case that a capture never has.")
    notes: list[Text] = []
    fingerprint: Text | None = Field(
        default=None, description="A hash of the wrong inputs and their outputs."
    )
    former_fingerprints: list[Text] = Field(
        default=[],
        exclude_if=operator.not_,
        description="Those that earlier releases gave the same outputs, so that their baselines still hold.",
    )

    @property
    def name(self) -> str:
        setting = ", ".join(filter(None, (str(self.setting), self.entry)))
        return f"{self.source} to {self.target}" + (f" ({setting})" if setting else "")

    @property
    def deviates(self) -> bool:
        return self.verdict in ("fail", "error")

    @property
    def is_missing(self) -> bool:
        """A profile promises each of its entries, where a library is only asked what it has."""
        return self.verdict == "unsupported" and self.entry is not None

    @property
    def is_capture(self) -> bool:
        """The first release did not write `recorded`."""
        return self.recorded or bool(self.not_covered)

    @property
    def is_problem(self) -> bool:
        return self.deviates or self.is_missing


class TargetInfo(Record):
    name: Text
    version: Text | None = None
    device: Text | None = None


class Environment(Record):
    floatproof: Text = ""
    date: Text = ""
    python: Text = ""
    platform: Text = ""
    cpu: Text = ""
    vectors_digest: Text = ""


class Shard(Record):
    index: int
    count: int


class Report(Record):
    """The results of one check. It is true, as `ok` is, if it checked something and all of it conforms."""

    schema_version: SchemaVersion = 1
    target: TargetInfo
    environment: Environment
    shard: Shard | None = None
    results: list[Result]

    @property
    def ran(self) -> list[Result]:
        return [result for result in self.results if result.verdict != "unsupported"]

    @property
    def ok(self) -> bool:
        return bool(self.ran) and not any(result.is_problem for result in self.results)

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


Saved = TypeVar("Saved", bound=BaseModel)


def load(path: str | os.PathLike[str], model: type[Saved]) -> Saved:
    try:
        return model.model_validate_json(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise InputError(f"{path}: not a {model.__name__.lower()}: {where}{first['msg']}") from None


def current_environment() -> Environment:
    return Environment(
        floatproof=version("floatproof"),
        date=datetime.now(UTC).date().isoformat(),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        cpu=cpu_info("model name") or platform.processor() or platform.machine(),
        vectors_digest=digest(),
    )


def cpu_info(key: str) -> str:
    file = Path("/proc/cpuinfo")
    match = re.search(rf"^{key}\s*: (.*)$", file.read_text(), re.MULTILINE) if file.exists() else None
    return match[1] if match else ""
