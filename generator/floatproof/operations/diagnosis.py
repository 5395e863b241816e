"""Lays each wrong result to a cause, or to none. An operation supplies the parts, and the models of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Batch
from floatproof.operations.evidence import Charge, Evidence
from floatproof.reports.causes import POSITION, joined, place_of

if TYPE_CHECKING:
    from floatproof.operations.reference import Reference

Causes = dict[str, str]
"""Each fault of a model: its name, and the same in words."""
Shares = Iterable[tuple[Causes, Array]]
WHOLE = "whole"
"""The part of a model that accounts for all the others."""
NO_MODEL = "no model fits"


@dataclass(frozen=True, eq=False)
class Model:
    """A faulty implementation of one part of the results, such as the subnormal ones, or a block's scale."""

    part: str
    causes: Causes
    wrong: Callable[[Any], Array]
    """The outputs of a batch that contradict it. It is named only if there are none."""
    scope: str = ""
    """Where it is of only some of its part. Models with the same part and scope are rivals."""
    shares: Callable[[Any], Shares] | None = None
    """The outputs that each of its faults predicts. Without this, they share all of its part."""
    rounding: str = ""
    """How it rounds normal values, where that has a name."""
    of_runs: "Model | None" = None
    """For a model of whole tensors that is one of their runs: that one."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    reference: "Reference[Any]"
    models: Sequence[Model]
    allowed: frozenset[str]
    """The causes that the user accepts."""
    doubts: dict[str, str]
    """For a part that several causes fit equally, that in words."""
    remark: str = ""
    """The words of a model of the whole that fits too."""

    @classmethod
    def among(cls, models: Sequence[Model], reference: "Reference[Any]", sample: Batch) -> Self:
        """The simplest model of each part. A model of the whole serves unless those explain everything."""
        rivals: dict[tuple[str, str], list[Model]] = {}
        for model in models:
            rivals.setdefault((model.part, model.scope), []).append(model)
        wholes, chosen, doubts = rivals.pop((WHOLE, ""), []), [], {}
        for (part, _), alike in rivals.items():
            simplest = min(alike, key=lambda one: len(one.causes))
            names = {joined(one.causes): None for one in alike if len(one.causes) == len(simplest.causes)}
            if len(names) == 1:
                chosen.append(simplest)
            else:
                doubts[part] = f"the inputs cannot tell these causes apart: {', '.join(map(str, names))}"
        allowed = frozenset(sample.task.parameters.allow)
        by_parts = cls(
            reference, chosen, allowed, doubts, "; ".join(wholes[0].causes.values()) if wholes else ""
        )
        if wholes and not all(charge.cause for charge, _ in by_parts.charges(sample)):
            return cls(reference, wholes[:1], allowed, {})
        return by_parts

    def charges(self, batch: Batch) -> Iterator[tuple[Charge, Array]]:
        """Each with the wrong results that are laid to it, as in `Reference.wrong_parts`."""
        for part, wrong in self.reference.wrong_parts(batch).items():
            unit = self.reference.unit_of(part)
            for causes, predicted in self._shares(part, batch, wrong):
                # A fault that only ever sets right what another spoils has an empty share, and is named too.
                share, cause = np.minimum(wrong, predicted), str(joined(causes))
                words = "; ".join(causes[name] for name in sorted(causes, key=place_of))
                yield Charge(cause, words, unit, part, self.allowed.issuperset(cause.split("+"))), share
                wrong = (wrong ^ share) if wrong.dtype == bool else (wrong - share)
            if wrong.any():
                yield (
                    Charge(None, self.doubts.get(part) or self.reference.unexplained(part), unit, part),
                    wrong,
                )

    def _shares(self, part: str, batch: Batch, wrong: Array) -> Shares:
        for model in self.models:
            if model.part in (part, WHOLE):
                yield from model.shares(batch) if model.shares else [(model.causes, wrong)]

    def excused(self, batch: Batch) -> Array:
        """The wrong rows in which nothing is wrong but what is allowed."""
        if not (self.allowed and len(batch)):
            return np.zeros(len(batch), bool)
        has_allowed, has_other = np.zeros((2, len(batch)), bool)
        for charge, share in self.charges(batch):
            if charge.is_allowed:
                has_allowed |= rows_of(share)
            else:
                has_other |= rows_of(share)
        return np.asarray(has_allowed & ~has_other)

    def tally(self, batch: Batch) -> Evidence:
        return sum(
            (Evidence(charges={one: int(share.sum())}) for one, share in self.charges(batch)), Evidence()
        )

    def illustrated(self, batch: Batch) -> Evidence:
        """An example of each charge."""
        found = ((charge, share) for charge, share in self.charges(batch) if share.any())
        return Evidence(
            instances={one: self.reference.instance(batch, share, one, self) for one, share in found}
        )


def rows_of(share: Array) -> Array:
    return np.asarray(share.reshape(len(share), -1).any(axis=1))


def _is_against(charge: Charge) -> bool:
    """Wrong flags leave the cause of the wrong results standing. A position is added to that afterwards."""
    return not (
        charge.is_allowed or charge.cause == POSITION or (charge.unit == "flags" and not charge.cause)
    )


def named(evidence: Evidence) -> dict[str, Any]:
    """The `cause` and `detail` of a result. There is a cause only if it explains every wrong result."""
    counted = [one for one in evidence.all_charges if _is_against(one)]
    if not any(evidence.count_of(one) for one in counted):
        return {"cause": None, "detail": ""}
    charges = sorted(counted, key=lambda one: (one.cause is None, place_of(one.cause or ""), one.words))
    causes = [one.cause for one in charges if one.cause]
    words = [one.words for one in charges if one.words != NO_MODEL]
    if causes and any(one.words == NO_MODEL for one in charges):
        words.append(f"{NO_MODEL} the rest")
    cause = joined(causes) if len(causes) == len(charges) else None
    return {"cause": cause, "detail": "; ".join(dict.fromkeys(words))}
