"""Finds the faults of a rounding, one region of the inputs at a time.

A model is named only if it gives every output in its scope: a region, or failing that one sign or some
binades of it. Faults that have explained one scope are tried first in the next, so that the findings merge.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.causes import fitted_bits, fitted_values, textbook
from floatproof.operations.rounding.causes.models import Fault, Residual, RoundingModel
from floatproof.operations.rounding.criterion import RoundingCriterion

IN_RANGE = ("normal values", "subnormals")
SPECIAL = ("infinities", "zeros", "NaNs")
ADJECTIVES = {None: "", False: "positive ", True: "negative "}
_PROBED = 128
"""How many wrong rows, and as many right ones, a model is tried on before it is tried on all."""
_FEWEST_IN_A_PART, _FEWEST_IN_A_CAPTURE = 3, 8
"""How many wrong inputs a fault must explain, if it holds in only some scopes."""
_SHOWN_IN_RANGE = {
    "different_format",
    "double_rounding",
    "inexact_log2",
    "lost_sticky_bits",
    "wrong_rounding",
}
"""Faults that no converter has beyond the range alone."""
_FOLLOWED = 3
"""How many of the best models get a further fault added."""
_FEWEST_CAPTURED_TO_FIT = 4
_OF_ONE_INPUT = (
    fitted_bits.signs,
    fitted_values.zeros_as_nan,
    fitted_values.plateaus,
    fitted_values.other_formats,
    fitted_values.constants,
)
"""The guesses that even one wrong input can support."""
_OF_THE_ENDS = (fitted_values.logarithms, fitted_bits.lost_sticky_bits, fitted_values.wraps)
"""The guesses for several wrong inputs beyond the range, or special ones."""
_OF_THE_RANGE = (
    fitted_values.scaled,
    fitted_values.hidden_bits,
    fitted_values.logarithms,
    fitted_bits.lost_sticky_bits,
    fitted_bits.lost_carries,
    fitted_bits.other_ties,
    fitted_bits.thresholds,
    fitted_bits.increments,
    fitted_values.wraps,
    fitted_bits.misplaced_fields,
    fitted_bits.stuck_output_bits,
    fitted_bits.stuck_input_bits,
    fitted_bits.stray_bits,
    fitted_bits.offsets,
)
"""The guesses for several wrong inputs within the range."""


class Scope(NamedTuple):
    """The inputs for which a model holds: a region, or only one sign or some binades of it."""

    region: str
    negative: bool | None = None
    exponents: tuple[int, int] | None = None

    def __str__(self) -> str:
        binades = ""
        if self.exponents:
            binades = f" from 2^{self.exponents[0]} up to 2^{self.exponents[1] + 1}"
        return ADJECTIVES[self.negative] + self.region + binades

    def rows(self, batch: Roundings) -> Array:
        rows: Array = batch.is_in(self.region)
        if self.negative is not None:
            rows &= batch.parts.negative == self.negative
        if self.exponents:
            rows &= (batch.parts.exponent >= self.exponents[0]) & (batch.parts.exponent <= self.exponents[1])
        return rows

    def narrowed(self, batch: Roundings, wrong: Array) -> "Scope":
        """The scope without the binades below and above its wrong rows."""
        rows, exponents = self.rows(batch), batch.parts.exponent
        low, high = int(exponents[rows & wrong].min()), int(exponents[rows & wrong].max())
        narrow = self._replace(exponents=(low, high))
        return self if np.array_equal(narrow.rows(batch), rows) else narrow


Explanations = dict[Scope, list[RoundingModel]]
"""The models that explain each scope equally well."""


class Tier(NamedTuple):
    """One round of the search. The likelier faults are tried in the earlier tiers."""

    faults: Callable[[RoundingModel], Iterable[Fault]]
    """The faults that may be added to a model."""
    depth: int = 3
    """The most faults that are added."""
    keeps_ties: bool = False
    """Whether causes that fit equally are in doubt. Otherwise the earlier is the better."""
    given: tuple[Fault, ...] = ()
    """The faults that every model starts with."""


class Search:
    """The search through one batch. `known` has the faults that have explained some scope so far."""

    def __init__(self, criterion: RoundingCriterion, batch: Roundings) -> None:
        self.batch, self.right = batch, RoundingModel(criterion)
        self.wrong = self.right.wrong(batch)
        self.known: list[Fault] = []
        self.explained: Explanations = {}
        self.exact = list(textbook.exact_faults(criterion))

    def explanations(self) -> Explanations:
        """Search each region, the widest first, as those say most about a fault."""
        for region in (*IN_RANGE, "overflows", "underflows", *SPECIAL):
            if not self._explain(Scope(region)):
                for negative in (False, True):
                    self._explain(Scope(region, negative))
        return self.explained

    def _explain(self, whole: Scope) -> bool:
        """Find the models of a scope, and say whether it has some, or needs none."""
        rows = whole.rows(self.batch)
        if not (rows & self.wrong).any():
            return True
        if whole.negative is not None and np.array_equal(rows, Scope(whole.region).rows(self.batch)):
            return False
        scopes = dict.fromkeys([whole, whole.narrowed(self.batch, self.wrong)])
        for search, scope in product((self._known_in, self._best_in), scopes):
            rows = scope.rows(self.batch)
            part = self.batch[rows]
            if models := search(scope, part, part[_spread(self.wrong[rows])]):
                self.explained[scope] = models
                faults = (fault for model in models for fault in model.faults)
                self.known += [fault for fault in faults if fault not in self.known]
                return True
        return False

    def _known_in(self, scope: Scope, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        models = self._fitting(Tier(lambda _: self.known, keeps_ties=True), part, probe)
        # Two faults may explain an output together, and neither any on its own.
        return (
            models or [equals[0] for equals in self.explained.values() if not equals[0].wrong(part).any()][:1]
        )

    def _best_in(self, scope: Scope, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        """The models of the first tier that hold outside the part too, or else of the first that has any."""
        local: list[RoundingModel] = []
        for tier in self._tiers(part):
            models = self._fitting(tier, part, probe)
            if models and not self._breaks_right_rows(models[0]):
                return models
            local = local or [model for model in models if self._may_be_local(model, scope)]
        return local

    def _may_be_local(self, model: RoundingModel, scope: Scope) -> bool:
        """Whether it is more than chance that a model fits in this scope, though it does not elsewhere."""
        is_whole, is_in_range = scope == Scope(scope.region), scope.region in IN_RANGE
        distinct = len(np.unique(self.batch.sizes[scope.rows(self.batch) & self.wrong]))
        fewest = _FEWEST_IN_A_PART if is_in_range and not is_whole else 1
        if distinct < (_FEWEST_IN_A_CAPTURE if self.batch.origin else fewest):
            return False
        new = {fault.cause for fault in model.faults if fault not in self.known}
        # Beyond the range there are so few outputs that many a fault gives them.
        if scope.exponents and not is_in_range:
            return new <= {"exponent_wraps", "shift_wraps", "constant_output", "overflow_threshold"}
        return is_in_range or not new & _SHOWN_IN_RANGE

    def _tiers(self, part: Roundings) -> Iterator[Tier]:
        plain = list(dict.fromkeys([*self.known, *self.exact]))
        yield Tier(lambda _: plain, keeps_ties=True)
        if loose := list(textbook.loose_faults(part)):
            yield Tier(lambda _: [*plain, *loose])
        if not part.task.parameters.fits_parameters:
            return

        def any_fault(model: RoundingModel) -> Iterable[Fault]:
            return chain(plain, fitted_faults(model, part, self.batch))

        # Parameters are fitted to what the known faults leave, or they would bend to cover those too.
        if given := self._known_to_apply(part):
            yield Tier(any_fault, depth=1, given=given)
        yield Tier(any_fault, depth=2)

    def _known_to_apply(self, part: Roundings) -> tuple[Fault, ...]:
        model = self.right
        for fault in self.known:
            tried = model.plus(fault)
            matters = (tried.trace(part).codes != model.trace(part).codes).any()
            spoils = (tried.wrong(part) & ~model.wrong(part)).any()
            if matters and not spoils and fault.cause not in model.causes:
                model = tried
        return model.faults

    def _fitting(self, tier: Tier, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        """The models with the fewest faults that give every output of a part, by a beam search."""
        start = self.right.plus(*tier.given)
        followed = {start: int(start.wrong(probe).sum())}
        for _ in range(tier.depth):
            misses: dict[RoundingModel, int] = {}
            for model, before in followed.items():
                for fault in tier.faults(model):
                    if fault.cause not in model.causes:
                        count = int(model.plus(fault).wrong(probe).sum())
                        if count < before or not count:
                            misses[model.plus(fault)] = count
            hopeful = (model for model, count in misses.items() if not count)
            if fitting := [model for model in hopeful if not model.wrong(part).any()]:
                return self._ranked(fitting, tier)
            by_causes: dict[frozenset[str], RoundingModel] = {}
            for model in sorted(misses, key=misses.__getitem__):
                by_causes.setdefault(model.causes, model)
            followed = {model: misses[model] for model in list(by_causes.values())[:_FOLLOWED]}
        return []

    def _ranked(self, models: list[RoundingModel], tier: Tier) -> list[RoundingModel]:
        """The models that explain the most outputs in all the regions together."""
        misses = [int(model.wrong(self._overview).sum()) for model in models]
        best = [model for model, count in zip(models, misses, strict=True) if count == min(misses)]
        return best if tier.keeps_ties else [model for model in best if model.causes == best[0].causes]

    @cached_property
    def _overview(self) -> Roundings:
        """A sample of the wrong and the right rows of each region."""
        members = (np.flatnonzero(self.batch.regions == region) for region in range(len(REGIONS)))
        return self.batch[np.concatenate([rows[_spread(self.wrong[rows])] for rows in members])]

    def _breaks_right_rows(self, model: RoundingModel) -> bool:
        return bool((model.wrong(self._overview) & ~self.right.wrong(self._overview)).any())


def _spread(wrong: Array) -> Array:
    """The indices of evenly spaced wrong rows, and of as many right ones."""
    # An odd stride, as the cases come in runs of two signs.
    sides = (np.flatnonzero(wrong), np.flatnonzero(~wrong))
    return np.concatenate([rows[:: (len(rows) // _PROBED) | 1] for rows in sides])


def fitted_faults(model: RoundingModel, part: Roundings, whole: Roundings) -> Iterator[Fault]:
    """Guesses at what a model leaves wrong in a part. Of two that explain as much, the earlier is named."""
    residual = Residual(model, part, whole)
    # A capture may lack the cases that would refute a guess.
    if residual.distinct < (_FEWEST_CAPTURED_TO_FIT if part.origin else 1):
        return
    guesses = [] if residual.to.twos_complement else [*_OF_ONE_INPUT]
    # Some guess fits any one input, and many do where all the right outputs are alike.
    if residual.distinct > 1:
        is_in_range = REGIONS[part.regions[0]] in IN_RANGE
        guesses += _OF_THE_RANGE if is_in_range else _OF_THE_ENDS
    for guess in guesses:
        yield from guess(residual)
