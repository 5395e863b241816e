"""Finds the faults of a rounding, one region of the inputs at a time.

A model is named only if it gives every output in its scope: a region, or failing that one sign or some
binades of it. Faults that have explained one scope are tried first in the next, so that the findings merge.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.rounding import textbook
from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.fitting import fitted_faults
from floatproof.operations.rounding.models import Fault, RoundingModel
from floatproof.operations.rounding.regions import IN_RANGE, SPECIAL, Scope

if TYPE_CHECKING:
    from floatproof.operations.rounding.reference import RoundingReference

Found = dict[Scope, list[RoundingModel]]
"""For each scope that is explained, the models that do so equally well."""
_PROBED = 128
"""The wrong rows, and as many right ones, on which a model is tried before it is tried on all."""
_FEWEST_IN_A_PART, _FEWEST_IN_A_CAPTURE = 3, 8
"""The wrong inputs that a fault must explain, if it holds in only some scopes."""
_SHOWN_IN_RANGE = {
    "different_format",
    "double_rounding",
    "inexact_log2",
    "lost_sticky_bits",
    "wrong_rounding",
}
"""Faults that no converter has beyond the range alone."""
_FOLLOWED = 3
"""The models that explain most, to which a further fault is added."""


class Tier(NamedTuple):
    faults: Callable[[RoundingModel], Iterable[Fault]]
    """Those that may be added to a model."""
    depth: int = 3
    """The most that are added."""
    has_rivals: bool = False
    """Whether causes that fit equally are in doubt. Otherwise the earlier is the better."""
    given: tuple[Fault, ...] = ()
    """Those that every model has."""


class Search:
    def __init__(self, reference: "RoundingReference", batch: Roundings) -> None:
        self.batch, self.right = batch, RoundingModel(reference)
        self.wrong = self.right.wrong(batch)
        self.known: list[Fault] = []
        self.found: Found = {}
        self.exact = list(textbook.exact_faults(reference))

    def explanations(self) -> Found:
        """The widest regions come first, as they say most about a fault."""
        for region in (*IN_RANGE, "overflows", "underflows", *SPECIAL):
            if not self._explain(Scope(region)):
                for negative in (False, True):
                    self._explain(Scope(region, negative))
        return self.found

    def _explain(self, whole: Scope) -> bool:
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
                self.found[scope] = models
                self.known += [one for model in models for one in model.faults if one not in self.known]
                return True
        return False

    def _known_in(self, scope: Scope, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        models = self._fitting(Tier(lambda _: self.known, has_rivals=True), part, probe)
        # Two faults may explain an output together, and neither any on its own.
        return models or [rivals[0] for rivals in self.found.values() if not rivals[0].wrong(part).any()][:1]

    def _best_in(self, scope: Scope, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        """A model that holds outside the part too is better than a likelier one that does not."""
        local: list[RoundingModel] = []
        for tier in self._tiers(part):
            models = self._fitting(tier, part, probe)
            if models and not self._breaks_right_rows(models[0]):
                return models
            local = local or [one for one in models if self._may_be_local(one, scope)]
        return local

    def _may_be_local(self, model: RoundingModel, scope: Scope) -> bool:
        """Whether it is more than chance that it fits here, though it does not elsewhere."""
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
        yield Tier(lambda _: plain, has_rivals=True)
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
            matters = (tried.work(part).codes != model.work(part).codes).any()
            spoils = (tried.wrong(part) & ~model.wrong(part)).any()
            if matters and not spoils and fault.cause not in _causes(model):
                model = tried
        return model.faults

    def _fitting(self, tier: Tier, part: Roundings, probe: Roundings) -> list[RoundingModel]:
        """Those with the fewest faults that give all of a part."""
        start = self.right.plus(*tier.given)
        followed = {start: int(start.wrong(probe).sum())}
        for _ in range(tier.depth):
            misses: dict[RoundingModel, int] = {}
            for model, before in followed.items():
                for fault in tier.faults(model):
                    if fault.cause not in _causes(model):
                        count = int(model.plus(fault).wrong(probe).sum())
                        if count < before or not count:
                            misses[model.plus(fault)] = count
            if fitting := [one for one, count in misses.items() if not count and not one.wrong(part).any()]:
                return self._ranked(fitting, tier)
            by_causes: dict[frozenset[str], RoundingModel] = {}
            for model in sorted(misses, key=misses.__getitem__):
                by_causes.setdefault(_causes(model), model)
            followed = {model: misses[model] for model in list(by_causes.values())[:_FOLLOWED]}
        return []

    def _ranked(self, models: list[RoundingModel], tier: Tier) -> list[RoundingModel]:
        """Those that explain the most in all regions."""
        misses = [int(model.wrong(self._overview).sum()) for model in models]
        best = [model for model, count in zip(models, misses, strict=True) if count == min(misses)]
        return best if tier.has_rivals else [one for one in best if _causes(one) == _causes(best[0])]

    @cached_property
    def _overview(self) -> Roundings:
        """Some wrong and some right rows of each region."""
        members = (np.flatnonzero(self.batch.regions == region) for region in range(len(REGIONS)))
        return self.batch[np.concatenate([rows[_spread(self.wrong[rows])] for rows in members])]

    def _breaks_right_rows(self, model: RoundingModel) -> bool:
        return bool((model.wrong(self._overview) & ~self.right.wrong(self._overview)).any())


def _causes(model: RoundingModel) -> frozenset[str]:
    return frozenset(fault.cause for fault in model.faults)


def _spread(wrong: Array) -> Array:
    # An odd stride, as the cases come in runs of two signs.
    sides = (np.flatnonzero(wrong), np.flatnonzero(~wrong))
    return np.concatenate([rows[:: (len(rows) // _PROBED) | 1] for rows in sides])
