"""The report: what a check saw, in the form that is saved, compared, merged and published."""

import operator
import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_serializer

from floatproof.catalog.errors import InputError, printable
from floatproof.catalog.schema import SchemaVersion

Verdict = Literal["pass", "fail", "unproved", "unsupported", "error"]
Text = Annotated[str, AfterValidator(printable)]
CONVERT = "convert"
"""The `op` of every conversion, to and from blocks too."""


class Record(BaseModel):
    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, defer_build=True, ser_json_inf_nan="strings"
    )


class Setting(Record):
    """What was asked for, or what a library was switched to. An absent key leaves the choice open."""

    model_config = ConfigDict(frozen=True)

    rounding: Text | None = None
    overflow: Text | None = None
    random_bits: int | None = None
    scale_rule: Text | None = None
    tensor_scale: float | None = None
    layout: Text | None = None
    tensors: bool | None = Field(default=None, exclude_if=operator.not_)
    scale_layout: Text | None = Field(default=None, exclude_if=operator.not_)
    scales_divide: bool | None = Field(default=None, exclude_if=operator.not_)
    flags: bool | None = Field(default=None, exclude_if=operator.not_)
    constants: Text | None = Field(default=None, exclude_if=operator.not_)
    length: int | None = Field(default=None, exclude_if=operator.not_)
    unit: Text | None = Field(default=None, exclude_if=operator.not_)
    b_transposed: bool | None = Field(default=None, exclude_if=operator.not_)
    epsilon: float | None = Field(default=None, exclude_if=lambda epsilon: epsilon is None)
    causal: bool | None = Field(default=None, exclude_if=operator.not_)
    max_ulp: float | None = Field(default=None, exclude_if=operator.not_)
    domain: Text | None = Field(default=None, exclude_if=operator.not_)

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key in Setting.model_fields if (value := getattr(self, key)) is not None}

    def __str__(self) -> str:
        def word(key: str, value: Any) -> str:
            if isinstance(value, str) and key != "domain":
                return value
            return key if value is True else f"{key}={value}"

        return ", ".join(word(key, value) for key, value in self.given.items())


class TaskKey(Record):
    """Which task a result, or an entry of a baseline, is about."""

    model_config = ConfigDict(frozen=True)

    op: Text = Field(default=CONVERT, description="The operation. Without it, a conversion.")
    source: Text = Field(alias="from", description="Operands' formats that differ are joined by commas.")
    to: Text
    setting: Setting = Setting()
    entry: Text | None = Field(default=None, description="The target of a profile's entry.")

    @model_serializer(mode="wrap")
    def _as_stored(self, serialize: Any) -> Any:
        """Leave out `op`, `units` and `accumulator` where they were never set, as in a stored file."""
        absent = {"op", "units", "accumulator"} - self.model_fields_set
        return {key: value for key, value in serialize(self).items() if key not in absent}

    @property
    def key(self) -> tuple[object, ...]:
        return self.op, self.source, self.to, self.setting, self.entry

    @property
    def target(self) -> str:
        """Another name for `to`."""
        return self.to

    @property
    def op_label(self) -> str:
        """The operation's name, or nothing for a conversion."""
        return "" if self.op == CONVERT else self.op

    @property
    def subject(self) -> str:
        return f"{self.op_label} {self.source} to {self.to}".lstrip()

    @property
    def name(self) -> str:
        setting = ", ".join(filter(None, (str(self.setting), self.entry)))
        return f"{self.subject} ({setting})" if setting else self.subject


class Example(Record, revalidate_instances="always"):
    """One wrong result. `input`, `got` and `expected` are in hex; several codes are separated by spaces."""

    input: Text
    got: Text | None = None
    expected: Text | None = None
    kind: Text = ""
    input_value: Text = ""
    got_value: Text = ""
    expected_value: Text = ""
    got_flags: Text = Field(default="", exclude_if=operator.not_, description="Where flags were judged.")
    expected_flags: Text = Field(default="", exclude_if=operator.not_)
    neighbours: list[Text] = []
    reason: Text = ""
    where: Text = Field(default="", description="A capture's line, an array position or a block's lane.")
    extent: Text = Field(default="", exclude_if=operator.not_, description="All the case's wrong outputs.")
    map: list[Text] = Field(default=[], exclude_if=operator.not_, description="Where those lie, and a key.")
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


class Inputs(Record):
    """Some inputs of a function that lie in one range. The range may hold other inputs too."""

    first: Text
    last: Text
    count: int
    places: tuple[int, int] = Field(description="Those of the ends among the format's values. +0 is at 0.")


class Accuracy(Record):
    """A function's errors, over the finite inputs whose exact result is in range."""

    largest_error: float = Field(default=0.0, description="In ulps. A NaN or Inf result makes it Infinity.")
    input: Text = Field(default="", description="The code and value of an input with that error.")
    measured: int = 0
    correctly_rounded: int = 0
    not_monotonic: list[Inputs] = Field(default=[], description="Where a result moves against the function.")
    by_band: list[float | None] = Field(default=[], description="The largest error in each band of inputs.")


class Finding(Record):
    """Wrong results that one cause explains or, without a cause, that none does."""

    cause: Text | None = Field(description="Several that cannot be counted apart are joined by +.")
    detail: Text
    count: int
    unit: Text = Field(description="What is counted: results, a block's scales or elements, or flags.")
    out_of: int = Field(description="How many of that unit were judged.")
    vector_count: int | None = Field(
        default=None, exclude_if=lambda count: count is None, description="After a sweep, that before it."
    )
    where: list[Text] = Field(description="The regions of the inputs, or the parts of a block.")
    allowed: bool = Field(default=False, description="Whether `--allow` names its cause.")
    example: Example | None = None
    inputs: list[Inputs] = Field(default=[], exclude_if=operator.not_, description="Those of a function.")


class Range(Record):
    first: Text
    last: Text


class Sweep(Record, extra="allow"):
    """The part of a result that `--exhaustive` adds."""

    sampled: bool = Field(description="True where only a seeded sample ran, or only a function's domain.")
    mode: Text = Field(description="What the outputs were judged by. Shards must agree on it.")
    vector_mismatches: int = Field(description="The count on the vectors, before the sweep.")
    vector_fingerprint: Text | None = None
    operand_bits: list[int] = Field(
        default=[], exclude_if=lambda bits: len(bits) < 2, description="The widths of several operands."
    )
    ranges: list[Range] = Field(default=[], description="Runs of consecutive wrong inputs.")
    ranges_capped: bool = False


class Accumulator(Record):
    """How a dot product adds."""

    group: int = Field(description="The products that it adds at a time.")
    fraction_bits: int | None = Field(
        description="Those kept below the largest exponent, or null for all. A narrow sum's own count."
    )
    rounding: Text = Field(description="That of each group's sum.")


class Bound(Record):
    """How tight a kernel's error bound is."""

    noticed: float = Field(description="Errors above this share of a typical output do not pass.")
    used: float = Field(description="The largest share of its bound that an output needed.")


class Shapes(Record):
    """Which shapes of whole tensors a target was given."""

    ran: int
    refused: int
    options: Text = Field(default="", description="Those of the check's options that change the shapes.")

    def __str__(self) -> str:
        if not self.refused:
            return f"all {self.ran:,} shapes were checked"
        return f"the target rejected {self.refused:,} of {self.refused + self.ran:,} shapes"


class Result(TaskKey, extra="allow"):
    """The result of one task. It is true only for a pass. A stored file's unknown keys are kept."""

    rounding: Text | None = Field(default=None, description="The rounding that the outputs were judged by.")
    overflow: list[Text] = Field(
        [], description="Every policy that fits best, or the one that was asked for."
    )
    scale_rule: list[Text] = Field(default=[], description="Likewise, for a block format.")
    units: list[Text] = Field(
        default=[], description="For a dot product: all the declared ones that give every output."
    )
    accumulator: Accumulator | None = Field(default=None, description="One that gives its finite results.")
    verdict: Verdict
    checked: int = 0
    mismatches: int = 0
    exhaustive: bool = Field(default=False, description="Whether every possible input ran.")
    cause: Text | None = Field(
        default=None, description="The causes, joined by +, if they explain every wrong result."
    )
    detail: Text = Field(default="", description="The cause, the error or what is unsupported, in words.")
    findings: list[Finding] = Field(default=[], exclude_if=operator.not_, description="The largest first.")
    behaviour: dict[Text, Text] = {}
    unspecified: dict[Text, Text] = Field(default={}, description="What came out where nothing is required.")
    groups: list[Group] = []
    examples: list[Example] = []
    sweep: Sweep | None = None
    shapes: Shapes | None = Field(default=None, exclude_if=operator.not_)
    bound: Bound | None = Field(default=None, exclude_if=operator.not_)
    max_ulp: float | None = Field(
        default=None, exclude_if=lambda error: error is None, description="A function's largest error."
    )
    accuracy: Accuracy | None = Field(default=None, exclude_if=operator.not_)
    recorded: bool = Field(
        default=False, exclude_if=operator.not_, description="Whether the cases are a capture's own rows."
    )
    not_covered: list[Text] = Field(default=[], description="The kinds of case that a capture never has.")
    notes: list[Text] = []
    fingerprint: Text | None = Field(
        default=None, description="A hash of the wrong inputs and their outputs."
    )

    @property
    def deviates(self) -> bool:
        return self.verdict in ("fail", "error")

    @property
    def culprit(self) -> Example | None:
        """The case that causes an error, if one does."""
        first = self.examples[0] if self.verdict == "error" and self.examples else None
        return first if first and not first.kind else None

    @property
    def allowed(self) -> list[str]:
        """The causes that were found, and that `--allow` has excused."""
        return list(dict.fromkeys(str(finding.cause) for finding in self.findings if finding.allowed))

    @property
    def is_missing(self) -> bool:
        """Whether a profile's entry is unsupported. A profile promises each, unlike a library."""
        return self.verdict == "unsupported" and self.entry is not None

    @property
    def lacks_a_verdict(self) -> bool:
        return self.is_missing or self.verdict == "unproved"

    @property
    def is_capture(self) -> bool:
        """Whether the cases are a capture's. A stored report may lack `recorded`."""
        return self.recorded or bool(self.not_covered)

    @property
    def is_bounded(self) -> bool:
        """Whether it was judged by a bound. A stored report may say only that no accumulator fits."""
        return "bound" in self.behaviour or ("accumulator" in self.model_fields_set and not self.accumulator)

    @property
    def is_problem(self) -> bool:
        return self.deviates or self.lacks_a_verdict

    def __bool__(self) -> bool:
        return self.verdict == "pass"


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
    versions: dict[Text, Text] = Field(
        default={}, exclude_if=operator.not_, description="The packages or compilers that the target ran on."
    )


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
    def allowed(self) -> list[str]:
        """The causes that `--allow` has excused in any result."""
        return list(dict.fromkeys(cause for result in self.results for cause in result.allowed))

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


def current_environment(vectors_digest: str) -> Environment:
    return Environment(
        floatproof=version("floatproof"),
        date=datetime.now(UTC).date().isoformat(),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        cpu=cpu_info("model name") or platform.processor() or platform.machine(),
        vectors_digest=vectors_digest,
    )


def cpu_info(key: str) -> str:
    file = Path("/proc/cpuinfo")
    match = re.search(rf"^{key}\s*: (.*)$", file.read_text(), re.MULTILINE) if file.exists() else None
    return match[1] if match else ""
