"""What an audit or a survey of a checkpoint saves."""

import re
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from floatproof.catalog.schema import SchemaVersion
from floatproof.reports.schema import Environment, Record, Text

Share = Annotated[float | None, Field(description="Of its values, from 0 to 1.")]
Decibels = Annotated[
    float | None,
    Field(description="10 log10 of the weights' energy over the error's. Null without an error."),
]


def layer_of(name: str) -> int | None:
    """The first number among the parts of a tensor's name."""
    number = re.search(r"(?:^|\.)([0-9]{1,6})\.", name)
    return int(number[1]) if number else None


class Value(Record):
    """One place in a tensor. The numbers are text, as they may be NaN."""

    place: list[int]
    got: Text
    expected: Text = ""


class LargestError(Record):
    error: float
    place: list[int]
    got: float
    original: float


class TensorResult(Record):
    model_config = ConfigDict(frozen=True)

    name: Text = Field(description="The original's, where one is given.")
    stored_as: Text | None = Field(default=None, description="The name of its codes in the checkpoint.")
    shape: list[int] = Field(default=[])
    format: Text | None = None
    quantized: bool = Field(default=False, description="Whether its codes have fewer than 16 bits.")
    verdict: Literal["pass", "fail", "unsupported"]
    recipe: Text | None = Field(default=None, description="One that gives every scale and code.")
    cause: Text | None = None
    detail: Text = ""
    checked: int = 0
    mismatches: int = Field(default=0, description="The values that are blamed.")
    examples: list[Value] = Field(default=[], description="The first of those.")
    sqnr_db: Decibels = None
    largest_error: LargestError | None = None
    clipped: Share = None
    flushed: Share = None
    warnings: dict[Text, Text] = Field(default={})

    def __bool__(self) -> bool:
        return self.verdict == "pass"


class _OfACheckpoint(Record):
    schema_version: SchemaVersion = 1
    checkpoint: Text
    environment: Environment
    notes: list[Text] = Field(default=[])

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


class AuditReport(_OfACheckpoint):
    """It is true, as `ok` is, if something was judged and nothing failed."""

    original: Text | None = None
    convention: Text | None = None
    tensors: list[TensorResult]
    code_counts: dict[Text, list[int]] = Field(
        default={}, description="For each element, the uses of each code."
    )

    def with_verdict(self, verdict: str) -> list[TensorResult]:
        return [tensor for tensor in self.tensors if tensor.verdict == verdict]

    @property
    def judged_nothing(self) -> bool:
        """The norms and embeddings beside a model's integer weights do not make a verdict on it."""
        passed, unsupported = self.with_verdict("pass"), self.with_verdict("unsupported")
        if self.with_verdict("fail") or any(tensor.quantized for tensor in passed):
            return False
        matrices = [tensor for tensor in passed if len(tensor.shape) > 1]
        return not passed or sum(tensor.quantized for tensor in unsupported) > len(matrices)

    @property
    def ok(self) -> bool:
        return not (self.with_verdict("fail") or self.judged_nothing)

    def __bool__(self) -> bool:
        return self.ok


class TensorError(Record):
    name: Text
    sqnr_db: Decibels


class SurveyResult(Record):
    format: Text
    recipe: Text
    bits_per_weight: float = Field(description="Scales included.")
    sqnr_db: Decibels
    spoilt: int = Field(description="The weights that come out as NaN or Inf. The error leaves them out.")
    worst: list[TensorError]


class SurveyReport(_OfACheckpoint):
    tensors: int
    weights: int
    measured: int = Field(description="How many of the weights were quantized for it.")
    results: list[SurveyResult]
