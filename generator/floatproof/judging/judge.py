"""Judges a stream of conversions in bounded memory: the mode that fits best, and what is wrong under it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.exact.flags import NONE_QUIET, Quiet
from floatproof.exact.mode import POLICIES, Mode
from floatproof.operations.parameters import Setting
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.batch import KINDS, is_kind, kinds_of
from floatproof.operations.rounding.behaviour import Behaviour
from floatproof.operations.rounding.examples import examples_of, simplest, value_text
from floatproof.operations.rounding.models import Model
from floatproof.operations.rounding.reference import Batch, Oracle, allowed_modes, fingerprint, is_right_nan
from floatproof.reports.schema import Group

Stream = Callable[[], Iterable[Batch]]
_SAMPLE_PER_KIND = 400
_ORDINARY = ("exact", "tie_after_even", "tie_after_odd", "near_tie", "carry", "inexact")


@dataclass
class Groups:
    """Mismatches by kind, with the range of their inputs' magnitudes."""

    format: Format
    _found: dict[str, tuple[int, int, int]] = field(default_factory=dict)

    def add(self, kind: str, inputs: Array) -> None:
        if inputs.size:
            ranks = inputs & self.format.rank_mask
            count, low, high = self._found.get(kind, (0, int(ranks.min()), 0))
            self._found[kind] = (count + len(ranks), min(low, int(ranks.min())), max(high, int(ranks.max())))

    def listed(self) -> list[Group]:
        return [
            Group(
                kind=kind,
                count=count,
                smallest=value_text(low, self.format),
                largest=value_text(high, self.format),
            )
            for kind, (count, low, high) in sorted(self._found.items(), key=lambda item: -item[1][0])
        ]


class Judgement:
    def __init__(
        self,
        stream: Stream,
        source: Format,
        target: Format,
        setting: Setting,
        nan_codes: tuple[int, ...] = (),
        tininess: str = "after",
        quiets: Sequence[Quiet] = (NONE_QUIET,),
    ) -> None:
        self.allowed = allowed_modes(source, target, setting)
        self.counts = {
            Oracle(source, target, mode, nan_codes, tininess, quiet): 0
            for quiet in quiets
            for mode in self.allowed
        }
        for batch in stream():
            for oracle in self.counts:
                self.counts[oracle] += int(oracle.wrong(batch).sum())
        self.oracle = min(self.counts, key=self.counts.__getitem__)
        self.mismatches = self.counts[self.oracle]
        self.best: list[Mode] = [one.mode for one, count in self.counts.items() if count == self.mismatches]

        self.checked = self.fingerprint = 0
        self.kinds_seen: set[str] = set()
        self.behaviour, self.groups = Behaviour(self.oracle), Groups(source)
        self.simplest: Batch | None = None
        self._sample: Batch | None = None
        self._rounds_wrongly = self._wrong_nan_code = False
        for batch in stream():
            self._add(batch)
        self.models = self._confirmed_models(stream) if self.mismatches else []

    def _add(self, batch: Batch) -> None:
        source, target = self.oracle.source, self.oracle.target
        kinds, wrong = kinds_of(batch.inputs, source, target), self.oracle.wrong(batch)
        self.checked += len(batch)
        self.kinds_seen.update(KINDS[kind] for kind in np.flatnonzero(np.bincount(kinds)))
        self.kinds_seen.update(["negative"] * int((batch.parts.negative & batch.parts.finite).any()))
        self.behaviour.add(batch, kinds)
        if not self.mismatches:
            return
        for kind in np.unique(kinds[wrong]):
            self.groups.add(KINDS[kind], batch.inputs[wrong & (kinds == kind)])
        self.fingerprint += fingerprint(batch.inputs[wrong], batch.outputs[wrong], target)
        self._rounds_wrongly |= bool((wrong & is_kind(kinds, *_ORDINARY)).any())
        self._wrong_nan_code |= bool(self.oracle.nan_codes) and bool(
            (wrong & target.is_nan(self.oracle.expected(batch)) & is_right_nan(batch.outputs, target)).any()
        )
        if wrong.any():
            self.simplest = simplest(batch[wrong] + self.simplest if self.simplest else batch[wrong], target)
        self._sample = self._thinned(self._sample + batch) if self._sample else batch

    def _thinned(self, batch: Batch) -> Batch:
        """An even spread of right and of wrong rows, from each kind."""
        strata = 2 * kinds_of(batch.inputs, batch.source, self.oracle.target) + self.oracle.wrong(batch)
        members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
        return batch[np.concatenate([rows[:: len(rows) // _SAMPLE_PER_KIND + 1] for rows in members])]

    def _confirmed_models(self, stream: Stream) -> list[Model]:
        assert self._sample is not None
        models = diagnosis.fit(self._sample, self.oracle.target, self.allowed)
        for batch in stream():
            values_wrong = self.oracle.wrong(replace(batch, flags=None))
            if (self.oracle.wrong(batch) & ~values_wrong).any():
                return []
            models = [model for model in models if model.reproduces(batch)]
        return models

    def cause(self, models: list[Model]) -> tuple[str | None, str]:
        cause, detail = diagnosis.name_cause(models, self.allowed)
        if models and self._wrong_nan_code and (cause or not detail):
            words = "it gives a NaN other than the pinned one"
            return "+".join(filter(None, (cause, "different_nan_code"))), "; ".join(
                filter(None, (detail, words))
            )
        return cause, detail

    def fields(self) -> dict[str, Any]:
        """The judgement as the fields of a Result."""
        oracle = self.oracle
        roundings = list(dict.fromkeys(mode.rounding for mode in self.best))
        if oracle.target.holds(oracle.source):
            rounding = "none needed"
        elif self._rounds_wrongly:
            model = self.models[0] if self.cause(self.models)[0] else None
            twice = f", after rounding to {model.through.name}" if model and model.through else ""
            rounding = model.rule + twice if model else "irregular"
        else:
            rounding = " or ".join(roundings)
        cause, detail = self.cause(self.models)
        policies = dict.fromkeys(mode.overflow for mode in self.best if mode.rounding == roundings[0])
        return {
            "verdict": "fail" if self.mismatches else "pass",
            "rounding": roundings[0],
            "overflow": list(POLICIES if oracle.target.holds(oracle.source) else policies),
            "checked": self.checked,
            "mismatches": self.mismatches,
            "cause": cause,
            "detail": detail,
            "behaviour": {"rounding": rounding} | self.behaviour.seen(),
            "unspecified": self.behaviour.unspecified(),
            "groups": self.groups.listed(),
            "examples": examples_of(self.simplest, oracle) if self.simplest else [],
            "fingerprint": fingerprint_text(self.fingerprint) if self.mismatches else None,
        }


def fingerprint_text(total: int) -> str:
    return f"{total % 2**64:016x}"
