"""Assigns each wrong result to a cause, or to none. An operation supplies the parts, and their models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Batch
from floatproof.operations.criterion import Criterion
from floatproof.reports.causes import joined, place_of

Causes = dict[str, str]
"""Each fault of a model: its name, and the same in words."""
Shares = Iterable[tuple[Causes, Array]]
WHOLE = "whole"
"""The part of a model that accounts for all the others."""


class Attribution(NamedTuple):
    """The cause assigned to a group of wrong results, or None."""

    cause: str | None
    words: str
    unit: str
    """The unit of the count, such as "scales"."""
    part: str
    is_allowed: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    """A faulty implementation of one part of the results, such as the subnormal ones, or a block's scale."""

    part: str
    causes: Causes
    wrong: Callable[[Any], Array]
    """The outputs of a batch that contradict the model. It is named only if there are none."""
    scope: str = ""
    """The region of its part that the model covers. Of those with one part and scope, one is chosen."""
    shares: Callable[[Any], Shares] | None = None
    """The outputs that each fault predicts. Without this, the faults share all of the part."""
    rounding: str = ""
    """How the model rounds normal values, where that has a name."""
    of_runs: "Model | None" = None
    """The model of single blocks from which this model of whole tensors was made, if any."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The models that explain a target's wrong results."""

    criterion: Criterion[Any]
    models: Sequence[Model]
    allowed: frozenset[str]
    """The causes that the user accepts."""
    doubts: dict[str, str]
    """The message for each part that several causes fit equally well."""
    remark: str = ""
    """The words of a model of the whole that fits too."""

    @classmethod
    def among(cls, models: Sequence[Model], criterion: Criterion[Any], sample: Batch) -> Self:
        """The simplest model of each part. A model of the whole serves unless those explain everything."""
        by_scope: dict[tuple[str, str], list[Model]] = {}
        for model in models:
            by_scope.setdefault((model.part, model.scope), []).append(model)
        wholes, chosen, doubts = by_scope.pop((WHOLE, ""), []), [], {}
        for (part, _), alike in by_scope.items():
            simplest = min(alike, key=lambda model: len(model.causes))
            as_simple = (model for model in alike if len(model.causes) == len(simplest.causes))
            names = {joined(model.causes): None for model in as_simple}
            if len(names) == 1:
                chosen.append(simplest)
            else:
                doubts[part] = f"several causes fit these results equally well: {', '.join(map(str, names))}"
        allowed = frozenset(sample.task.parameters.allow)
        by_parts = cls(
            criterion, chosen, allowed, doubts, "; ".join(wholes[0].causes.values()) if wholes else ""
        )
        if wholes and not all(attribution.cause for attribution, _ in by_parts.attributions(sample)):
            return cls(criterion, wholes[:1], allowed, {})
        return by_parts

    def attributions(self, batch: Batch) -> Iterator[tuple[Attribution, Array]]:
        """Each cause with its share of the wrong results, in the form of `Criterion.wrong_parts`."""
        for part, wrong in self.criterion.wrong_parts(batch).items():
            unit = self.criterion.unit_of(part)
            for causes, predicted in self._shares(part, batch, wrong):
                # A fault that only ever sets right what another spoils has an empty share, and is named too.
                share, cause = np.minimum(wrong, predicted), str(joined(causes))
                words = "; ".join(causes[name] for name in sorted(causes, key=place_of))
                yield Attribution(cause, words, unit, part, self.allowed.issuperset(cause.split("+"))), share
                wrong = (wrong ^ share) if wrong.dtype == bool else (wrong - share)
            if wrong.any():
                yield (
                    Attribution(None, self.doubts.get(part) or self.criterion.unexplained(part), unit, part),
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
        for attribution, share in self.attributions(batch):
            if attribution.is_allowed:
                has_allowed |= rows_of(share)
            else:
                has_other |= rows_of(share)
        return np.asarray(has_allowed & ~has_other)


def rows_of(share: Array) -> Array:
    return np.asarray(share.reshape(len(share), -1).any(axis=1))
