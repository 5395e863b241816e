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
from floatproof.operations.diagnosis import WHOLE, Model
from floatproof.operations.dot import wording
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.behaviour import behaviour_of
from floatproof.operations.dot.diagnosis import Faulty, diagnose
from floatproof.operations.dot.examples import example_of, expecting, simplest
from floatproof.operations.dot.fault import Fault
from floatproof.operations.dot.faults import miscounts
from floatproof.operations.dot.finding import Finding, find, rivals
from floatproof.operations.dot.precision import Allowance, kept_bits, precision_text
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, meets
from floatproof.operations.dot.sums import Stream, Sums, quietly
from floatproof.operations.evidence import Evidence, Span, named, too_little
from floatproof.operations.reference import Reference
from floatproof.reports.causes import UNPROVED
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.dot.operation import Dot

NARROW = "narrow_accumulator"

_CONFIRMED_PRODUCTS = 1 << 12
_FEWEST_NARROW_RESULTS = 64
"""Each result that only the narrow unit gives confirms at least one bit of the fit.

The fit has far fewer than 64 bits of choice, so it cannot have been bent to match so many.
"""
_MAX_LENGTH_RUN_AGAIN = 256


@dataclass(frozen=True)
class DotReference(Reference[Dots]):
    task: "Dot"
    finding: Finding
    cases: Dots | None = None
    """A few, on which the array path is confirmed. None until it has seen the results."""
    rivals: dict[str, list[Accumulator]] = field(default_factory=dict, compare=False)
    wide_enough: Standard | None = None
    """What a narrow sum is held to. None where too few results show that it is narrow."""

    @property
    def standard(self) -> Standard:
        if self.task.parameters.unit:
            return Bits(self.task.accumulator)
        return self.wide_enough or self.finding.standard

    @quietly
    def wrong(self, batch: Dots) -> Array:
        return np.asarray(~self.standard.accepts(batch.sums) | batch.is_no_result)

    def fault_counts(self, batch: Dots) -> tuple[int, ...]:
        return (0,) if self.cases is None else super().fault_counts(batch)

    @quietly
    def reconsidered(
        self, as_good: Sequence[Self], batches: Callable[[], Iterable[Dots]]
    ) -> list["DotReference"]:
        task, first = self.task, next(iter(batches()))

        def stream() -> Iterator[Sums]:
            yield first.sums
            yield from (batch.sums for batch in islice(batches(), 1, None))

        finding, others = find(stream, task.declared, task.allowance), {}
        if finding.adds and not finding.fitted_in_range:
            others = rivals(lambda: (sums.ordinary for sums in stream()), finding.adds)
        if first.origin and finding.is_met and not (task.parameters.unit or finding.is_narrow):
            finding = _for_a_capture(finding, first, stream)
        wide_enough = _wide_enough(finding, task.allowance, stream) if finding.is_narrow else None
        cases = first[:: len(first) * task.length // _CONFIRMED_PRODUCTS + 1]
        return [DotReference(task, finding, cases, others, wide_enough)]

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
        return self._doubt(batch) + Evidence(
            checked=len(batch),
            mismatches=int(wrong.sum()),
            fingerprint=batch[wrong].fingerprint,
            groups={kind: Span.of(batch[rows]) for kind, rows in by_kind.items() if rows.any()},
            behaviour=behaviour_of(batch.sums),
            marks=frozenset(kind for kind, rows in batch.kinds.items() if rows.any()),
        )

    def _doubt(self, batch: Dots) -> Evidence:
        """The verdict `unproved`, where a few results may fit a narrow unit by chance."""
        parameters = self.task.parameters
        if not self.finding.is_narrow or self.wide_enough or parameters.unit:
            return Evidence()
        words = (
            f"the results fit a narrow unit, which {self._description}. But they are too few to show that "
            "the sum is narrow. To decide, run the cases of `floatproof export --op dot`."
        )
        allowed = (*parameters.allow, UNPROVED) if NARROW in parameters.allow else parameters.allow
        return too_little(words, len(batch), "results", len(batch), allowed)

    @quietly
    def examples(self, sample: Dots) -> Iterator[tuple[Dots, Example]]:
        shown = simplest(sample[self.wrong(sample)], self.finding.is_narrow)
        return iter([(one, example_of(one, self.standard, self.finding.is_narrow)) for one in shown])

    @quietly
    def models(self, sample: Dots) -> Iterable[Model]:
        finding, asked = self.finding, self.task.parameters.unit
        alone = Faulty(Fault("", ""), finding)
        is_only_narrow = finding.is_narrow and not alone.wrong(sample).any()
        # A bound is loose enough for other faults, so those are tried first. A unit that fits is not.
        faulty = alone if is_only_narrow and finding.adds else diagnose(sample, self._missed)
        # The model of an overflow excuses every rounding in its format too, and so would hide the sum's.
        if is_only_narrow and (
            not faulty or faulty.rest.is_narrow or faulty.fault.cause == "product_overflow"
        ):
            faulty = alone
        if faulty:
            causes = {faulty.fault.cause: faulty.fault.words} if faulty.fault.cause else {}
            if faulty.rest.is_narrow:
                causes[NARROW] = self._too_narrow(faulty.rest)
            return [Model(WHOLE, causes, faulty.wrong)]
        is_bounded = isinstance(finding.standard, Bound)
        if finding.adds and not is_bounded and asked not in (None, *finding.units):
            return [
                Model(
                    WHOLE, {"other_unit": f"it {self._description}"}, lambda batch: np.zeros(len(batch), bool)
                )
            ]
        return []

    @property
    def _missed(self) -> Standard:
        """The standard that the results miss, whatever --unit asks for."""
        is_loose = self.finding.is_narrow and not self.finding.adds
        return Bound(self.task.allowance.format) if is_loose else self.finding.standard

    def _too_narrow(self, finding: Finding) -> str:
        to, length, standard = self.task.to, self.task.length, finding.standard
        bits = (
            standard.format.mantissa_bits
            if isinstance(standard, Bound)
            else kept_bits(standard.adds, to, length)
        )
        how = self._description if finding is self.finding else finding.description(to, length, True)
        return f"it {how.removesuffix(': no declared unit fits')}. {self.task.allowance.verdict_on(bits)}"

    @property
    def _description(self) -> str:
        shows_rounding = len(self.rivals.get("rounding", ())) < len(TO_INTEGER)
        return self.finding.description(self.task.to, self.task.length, shows_rounding)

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
                "fraction_bits": wording.fraction_bits(adds, self.task.to, self.task.length),
                "rounding": adds.rounding,
            }
            fields["behaviour"] = wording.measured(adds, self.task.to, self.task.length)
            if self.rivals and (doubts := wording.doubts(self.rivals, self.task.length)):
                fields["behaviour"]["cannot_tell_apart"] = doubts
        elif isinstance(finding.standard, Bound) and not evidence.groups:
            fields["behaviour"] = {"bound": finding.standard.in_numbers(self.task.to, self.task.length)}
        if (found := named(evidence))["cause"]:
            return fields | found
        if evidence.groups and finding.is_met and isinstance(finding.standard, Bound):
            fields["detail"] = (
                f"its finite sums are within the bound for summing {precision_text(finding.standard.format)}"
            )
        elif evidence.groups and adds:
            fields["detail"] = f"it {fields['detail']}"
        return fields


def _wide_enough(finding: Finding, allowed: Allowance, stream: Stream) -> Standard | None:
    """The standard that a narrow sum misses, or None if too few results show that.

    That is the allowed bound. Random operands may all stay within it. They are then held to the fitted unit,
    with as many bits as it should have.
    """
    if not meets(stream, Bound(allowed.format)):
        return Bound(allowed.format)
    if not finding.adds:
        return None
    wider = Values(allowed.widened(finding.adds))
    return (
        wider
        if sum(int((~wider.accepts(sums)).sum()) for sums in stream()) >= _FEWEST_NARROW_RESULTS
        else None
    )


def _for_a_capture(finding: Finding, first: Dots, stream: Stream) -> Finding:
    """A stricter finding for a capture, which may lack the cases that leave no room for error.

    Raises InputError if a result of zeros would pass too.
    """
    standard = finding.standard
    if isinstance(standard, Bound) and not standard.format.holds(FLOAT32):
        model = diagnose(first, Bound(FLOAT32), miscounts)
        if model and model.rest.standard != standard:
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
