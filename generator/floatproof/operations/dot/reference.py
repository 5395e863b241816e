"""The judge of dot products. It learns its standard from the results themselves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.catalog.unit import ALL, Accumulator
from floatproof.operations.codes import is_code, value_text
from floatproof.operations.dot import wording
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.behaviour import behaviour_of
from floatproof.operations.dot.faults import Fault, faults
from floatproof.operations.dot.finding import Finding, find, rivals
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, is_sane
from floatproof.operations.dot.sums import Sums
from floatproof.operations.evidence import Evidence, Span
from floatproof.operations.reference import Reference
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.dot.operation import Dot

_CONFIRMED_PRODUCTS = 1 << 12
_MAX_LENGTH_RUN_AGAIN = 256
_EXAMPLES = 4
quietly = np.errstate(all="ignore")


@dataclass(frozen=True)
class Faulty:
    """A fault, and the standard that the target meets apart from it."""

    fault: Fault
    standard: Standard

    @quietly
    def wrong(self, batch: Dots) -> Array:
        misread = self.fault.misread(batch.sums)
        is_sound = _is_explained(self.fault, batch.sums, misread) | self.standard.accepts(misread)
        return np.asarray(~is_sound | _is_no_result(batch))


@dataclass(frozen=True)
class DotReference(Reference[Dots]):
    task: "Dot"
    finding: Finding | None = None
    """None until it has seen the results."""
    doubts: str = ""
    cases: Dots | None = None
    """A few, on which the array path is confirmed."""

    @property
    def standard(self) -> Standard:
        if self.task.parameters.unit:
            return Bits(self.task.accumulator)
        return self.finding.standard if self.finding else Bound(self.task.to)

    @quietly
    def wrong(self, batch: Dots) -> Array:
        return np.asarray(~self.standard.accepts(batch.sums) | _is_no_result(batch))

    def misfit(self, batch: Dots) -> tuple[int, ...]:
        return super().misfit(batch) if self.finding else (0,)

    @quietly
    def reconsidered(
        self, as_good: Sequence[Self], batches: Callable[[], Iterable[Dots]]
    ) -> list["DotReference"]:
        def stream() -> Iterator[Sums]:
            return (batch.sums for batch in batches())

        finding, first = find(stream, self.task.declared, self.task.to), next(iter(batches()))
        doubts = ""
        if not isinstance(finding.standard, Bound):
            others = rivals(lambda: (sums.ordinary for sums in stream()), finding.standard.adds)
            doubts = wording.doubts(others, self.task.length)
        elif not self.task.parameters.unit and all(
            _says_nothing(finding.standard, sums) for sums in stream()
        ):
            raise InputError(
                f"nothing was checked: no unit gives these results, and the bound for {self.task.length} "
                f"products in {finding.standard.format.name} is so wide that zeros would pass. Record the "
                "cases of `floatproof export --op dot`, or name a --unit."
            )
        cases = first[:: len(first) * self.task.length // _CONFIRMED_PRODUCTS + 1]
        return [replace(self, finding=finding, doubts=doubts, cases=cases)]

    def golden(self) -> Iterator[tuple["DotReference", Dots]]:
        assert self.cases is not None
        adds = self._expecting
        answers = np.array(self.cases.engine_codes_from(adds), self.task.results[0].dtype)
        plain = replace(
            self.task, parameters=self.task.parameters.model_copy(update={"unit": None, "strict_nan": ()})
        )
        yield DotReference(plain, Finding(Bits(adds))), replace(self.cases, task=plain).answered([answers])

    @property
    def _expecting(self) -> Accumulator:
        """The one whose results an example shows as the right ones."""
        return Accumulator(format=self.task.to) if isinstance(self.standard, Bound) else self.standard.adds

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
        """The fewest terms, where the answer is beyond dispute if that can be."""
        wrong, to = sample[self.wrong(sample)], self.task.to
        sums = wrong.sums
        far_from_one = np.abs(
            np.log2(np.abs(sums.terms), where=sums.terms != 0, out=np.zeros_like(sums.terms))
        )
        ranking = [
            far_from_one.sum(axis=0),
            sums.size / sums.quantum,
            sums.count,
            ~sums.is_certain,
            ~sums.is_ordinary,
        ]
        for row in np.lexsort(ranking)[:_EXAMPLES].tolist():
            one = wrong[row : row + 1]
            got, expected = int(one.results[0][0]), int(one.codes_from(self._expecting)[0])
            example = Example(
                input=one.words(self.task.operands),
                got=to.hex(got),
                expected=to.hex(expected),
                kind=next(kind for kind, rows in one.kinds.items() if rows[0]),
                input_value=one.input_value,
                got_value=value_text(got, to),
                expected_value=value_text(expected, to),
                reason=self._reason(one),
                where=f"{one.origin} {one.arrays['place'][0]}" if one.origin else "",
            )
            yield one, example

    def _reason(self, one: Dots) -> str:
        sums, standard = one.sums, self.standard
        if _is_no_result(one)[0]:
            return "that is no code of the format, or is a NaN that --strict-nan does not list"
        if unit := self.task.parameters.unit:
            return f"{unit} {wording.sentence(self.task.accumulator, sums.to)}"
        if sums.is_special[0]:
            return "a NaN or an infinity among the terms must show in the result"
        if not (sums.is_ordinary[0] and isinstance(standard, Bound)):
            return "a sum past the largest value gives infinity, NaN or the largest value"
        if tolerance := standard.tolerance(sums)[0]:
            return f"summing in {standard.format.name}, in any order, errs by at most {tolerance:.3g} here"
        return "no sum of these terms needs rounding, in any order"

    def models(self, sample: Dots) -> list[Faulty]:
        with np.errstate(all="ignore"):
            sums = sample.sums
            if self.finding and self.finding.standard.accepts(sums).all():
                return []
            found = (self._with_standard(fault, sums) for fault in faults(sums))
            return next(([model] for model in found if model and not model.wrong(sample).any()), [])

    def _with_standard(self, fault: Fault, sums: Sums) -> Faulty | None:
        def rest_of(sums: Sums) -> Sums:
            misread = fault.misread(sums)
            return misread[~_is_explained(fault, sums, misread)]

        if not rest_of(sums.certain).has_certain_sums:
            return None
        rest = rest_of(sums)
        return Faulty(fault, find(lambda: [rest], self.task.declared, sums.to).standard)

    def probes(self, batch: Dots) -> Dots:
        """A library may sum in another order in a long array, so only those that no order can change."""
        with np.errstate(all="ignore"):
            is_telling = batch.sums.is_certain & (batch.sums.exact != 0)
        return batch[is_telling & (self.task.length <= _MAX_LENGTH_RUN_AGAIN)]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        assert self.finding is not None
        standard, units = self.finding
        fields: dict[str, Any] = {
            "groups": [span.group(kind) for kind, span in evidence.groups.items()],
            "units": list(units) if isinstance(standard, Bits) else [],
            "accumulator": None,
        }
        if not isinstance(standard, Bound):
            adds = standard.adds
            group = self.task.length if adds.group == ALL else adds.group
            fields["accumulator"] = {
                "group": group,
                "fraction_bits": adds.fraction_bits,
                "rounding": adds.rounding,
            }
            fields["behaviour"] = wording.measured(adds) | (
                {"cannot_tell_apart": self.doubts} if self.doubts else {}
            )
        return fields | self._cause(evidence)

    def _cause(self, evidence: Evidence) -> dict[str, str | None]:
        assert self.finding is not None
        if models := [model for model in evidence.survivors if isinstance(model, Faulty)]:
            return {"cause": models[0].fault.cause, "detail": models[0].fault.words}
        if not evidence.groups:
            return {"cause": None, "detail": self._description}
        if isinstance(self.finding.standard, Bound):
            return {"cause": None, "detail": ""}
        is_its_own = not self.task.parameters.unit or self.task.parameters.unit in self.finding.units
        return {"cause": None if is_its_own else "other_unit", "detail": f"it {self._description}"}

    @property
    def _description(self) -> str:
        assert self.finding is not None
        standard, units = self.finding
        if isinstance(standard, Bound):
            return (
                "no declared or fitted unit gives every result, but each is within the proven bound for "
                f"summing in {standard.format.name} in any order"
            )
        how = wording.sentence(standard.adds, self.task.to)
        if not units:
            is_loose = isinstance(standard, Values) and standard.is_loose
            apart = ", but for the last bits of subnormal sums" if is_loose else ""
            return f"{how}{apart}: no declared unit fits"
        apart = "" if isinstance(standard, Bits) else ", but for overflow, NaN, infinity or the sign of zero"
        return f"{how}: as {' or '.join(units)}{apart}"


def _is_no_result(batch: Dots) -> Array:
    codes, to, listed = batch.results[0], batch.task.to, batch.task.parameters.strict_nan
    is_unlisted_nan = to.is_nan(codes) & bool(listed) & ~np.isin(codes, listed)
    return np.asarray(~is_code(codes, to) | is_unlisted_nan)


def _is_explained(fault: Fault, sums: Sums, misread: Sums) -> Array:
    return np.asarray(fault.explains(misread) | (~sums.is_ordinary & is_sane(sums)))


def _says_nothing(bound: Bound, sums: Sums) -> bool:
    """Whether the results pass, and zeros would too."""
    zeros = replace(sums, got=np.zeros(len(sums)))
    return bool(bound.accepts(sums).all() and bound.accepts(zeros.ordinary).all())
