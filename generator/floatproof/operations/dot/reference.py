"""The judge of dot products. It learns its standard from the results themselves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.summing import TO_INTEGER
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.errors import InputError
from floatproof.catalog.unit import ALL, Accumulator
from floatproof.operations.diagnosis import WHOLE, Model, named
from floatproof.operations.dot import wording
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.behaviour import behaviour_of
from floatproof.operations.dot.diagnosis import diagnose
from floatproof.operations.dot.examples import example_of, expecting, simplest
from floatproof.operations.dot.faults import miscounts
from floatproof.operations.dot.finding import Finding, find, rivals
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, meets
from floatproof.operations.dot.sums import Stream, Sums, quietly
from floatproof.operations.evidence import Evidence, Span
from floatproof.operations.reference import Reference
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.dot.operation import Dot

_CONFIRMED_PRODUCTS = 1 << 12
_MAX_LENGTH_RUN_AGAIN = 256


@dataclass(frozen=True)
class DotReference(Reference[Dots]):
    task: "Dot"
    finding: Finding
    cases: Dots | None = None
    """A few, on which the array path is confirmed. None until it has seen the results."""
    rivals: dict[str, list[Accumulator]] = field(default_factory=dict, compare=False)

    @property
    def standard(self) -> Standard:
        return Bits(self.task.accumulator) if self.task.parameters.unit else self.finding.standard

    @quietly
    def wrong(self, batch: Dots) -> Array:
        return np.asarray(~self.standard.accepts(batch.sums) | batch.is_no_result)

    def misfit(self, batch: Dots) -> tuple[int, ...]:
        return (0,) if self.cases is None else super().misfit(batch)

    @quietly
    def reconsidered(
        self, as_good: Sequence[Self], batches: Callable[[], Iterable[Dots]]
    ) -> list["DotReference"]:
        task, first = self.task, next(iter(batches()))

        def stream() -> Iterator[Sums]:
            yield first.sums
            yield from (batch.sums for batch in islice(batches(), 1, None))

        finding, others = find(stream, task.declared, task.to), {}
        if finding.adds:
            others = rivals(lambda: (sums.ordinary for sums in stream()), finding.adds)
        if first.origin and finding.is_met and not task.parameters.unit:
            finding = _doubted(finding, first, stream)
        cases = first[:: len(first) * task.length // _CONFIRMED_PRODUCTS + 1]
        return [DotReference(task, finding, cases, others)]

    def golden(self) -> Iterator[tuple["DotReference", Dots]]:
        assert self.cases is not None
        adds = expecting(self.standard, self.cases)
        answers = np.array(self.cases.engine_codes_from(adds), self.task.results[0].dtype)
        unasked = self.task.parameters.model_copy(update={"unit": None, "strict_nan": ()})
        plain = replace(self.task, parameters=unasked)
        yield DotReference(plain, Finding(Bits(adds))), replace(self.cases, task=plain).answered([answers])

    @quietly
    def examine(self, batch: Dots) -> Evidence:
        wrong = self.wrong(batch)
        by_kind = {kind: rows & wrong for kind, rows in batch.kinds.items()}
        return Evidence(
            checked=len(batch),
            mismatches=int(wrong.sum()),
            fingerprint=batch[wrong].fingerprint,
            groups={kind: Span.of(batch[rows]) for kind, rows in by_kind.items() if rows.any()},
            behaviour=behaviour_of(batch.sums),
            marks=frozenset(kind for kind, rows in batch.kinds.items() if rows.any()),
        )

    @quietly
    def examples(self, sample: Dots) -> Iterator[tuple[Dots, Example]]:
        return iter([(one, example_of(one, self.standard)) for one in simplest(sample[self.wrong(sample)])])

    @quietly
    def models(self, sample: Dots) -> Iterable[Model]:
        finding = self.finding
        if faulty := diagnose(sample, finding.standard):
            return [Model(WHOLE, {faulty.fault.cause: faulty.fault.words}, faulty.wrong)]
        is_bounded = finding.is_met and isinstance(finding.standard, Bound)
        if finding.adds and not is_bounded and self.task.parameters.unit not in (None, *finding.units):
            return [
                Model(
                    WHOLE, {"other_unit": f"it {self._description}"}, lambda batch: np.zeros(len(batch), bool)
                )
            ]
        return []

    @property
    def _description(self) -> str:
        shows_rounding = len(self.rivals.get("rounding", ())) < len(TO_INTEGER)
        return self.finding.description(self.task.to, shows_rounding)

    @quietly
    def probes(self, batch: Dots) -> Dots:
        """A library may sum in another order in a long array, so only those that no order can change."""
        is_telling = batch.sums.is_certain & (batch.sums.exact != 0)
        return batch[is_telling & (self.task.length <= _MAX_LENGTH_RUN_AGAIN)]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        finding = self.finding
        fields: dict[str, Any] = {
            "groups": [span.group(kind) for kind, span in evidence.groups.items()],
            "units": list(finding.units) if isinstance(finding.standard, Bits) else [],
            "accumulator": None,
            "cause": None,
            "detail": self._description,
        }
        if adds := finding.adds:
            group = self.task.length if adds.group == ALL else adds.group
            fields["accumulator"] = {
                "group": group,
                "fraction_bits": adds.fraction_bits,
                "rounding": adds.rounding,
            }
            fields["behaviour"] = wording.measured(adds)
            if doubts := wording.doubts(self.rivals, self.task.length):
                fields["behaviour"]["cannot_tell_apart"] = doubts
        if (found := named(evidence))["cause"]:
            return fields | found
        if evidence.groups and finding.is_met and isinstance(finding.standard, Bound):
            fields["detail"] = f"its finite sums are within the bound for {finding.standard.format.name}"
        elif evidence.groups and adds:
            fields["detail"] = f"it {fields['detail']}"
        return fields


def _doubted(finding: Finding, first: Dots, stream: Stream) -> Finding:
    """A capture may have none of the cases that leave no room for error, and a narrow bound hides much."""
    standard, narrow = finding.standard, Bound(first.task.to)
    if standard == narrow and not narrow.format.holds(FLOAT32):
        model = diagnose(first, Bound(FLOAT32), miscounts)
        if model and model.standard != narrow:
            return Finding(Bound(FLOAT32), is_met=False)
    if not isinstance(standard, Bits) and meets(stream, standard) and _zeros_would_pass(standard, stream):
        raise InputError(
            "nothing was checked: no declared unit gives these results, and for most of them the bound is so "
            "wide that zeros would pass. Record the cases of `floatproof export --op dot`, or name a --unit."
        )
    return finding


def _zeros_would_pass(standard: Standard, stream: Stream) -> bool:
    passing, count = 0, 0
    for sums in stream():
        telling = sums[sums.exact != 0]
        passes = standard.accepts(replace(telling, got=np.zeros(len(telling))))
        if isinstance(standard, Values):
            passes &= ~telling.is_ordinary
        passing, count = passing + int(passes.sum()), count + len(telling)
    return passing > count / 2
