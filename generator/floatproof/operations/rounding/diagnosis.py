"""The faults that a search has found, as models in words."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.diagnosis import Model, Shares
from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.models import Fault, RoundingModel
from floatproof.operations.rounding.regions import SPECIAL, Scope, listed
from floatproof.operations.rounding.search import Found, Search
from floatproof.operations.rounding.textbook import through

if TYPE_CHECKING:
    from floatproof.operations.rounding.reference import RoundingReference


def fit(reference: "RoundingReference", batch: Roundings) -> list[Model]:
    search, models = Search(reference, batch), []
    found = search.explanations()
    words = _wording(search)
    for scope, rivals in found.items():
        for model in rivals:
            causes = {fault.cause: words[fault] for fault in model.faults if fault in words}
            shares = partial(_shares_in, scope, model, words, batch.task.parameters.allow)
            has_a_rule = scope == Scope("normal values") and set(model.faults) <= set(search.exact)
            rounding = _rounding_of(model, batch) if has_a_rule else ""
            models.append(
                Model(scope.region, causes, partial(_wrong_in, scope, model), str(scope), shares, rounding)
            )
    return models


def _rounding_of(model: RoundingModel, batch: Roundings) -> str:
    formats = [fault.parameters[0].name for fault in model.faults if fault.change is through]
    return ", after rounding to ".join([model.work(batch[:1]).rule, *formats])


def _wrong_in(scope: Scope, model: RoundingModel, batch: Roundings) -> Array:
    return np.asarray(scope.rows(batch) & model.wrong(batch))


def _shares_in(
    scope: Scope, model: RoundingModel, words: dict[Fault, str], allowed: Sequence[str], batch: Roundings
) -> Shares:
    """The faults are added one by one, the allowed ones first. Each gets the outputs that it makes fit."""
    left, absent = scope.rows(batch), [fault for fault in model.faults if fault in words]
    for fault in sorted(absent, key=lambda one: one.cause not in allowed):
        absent.remove(fault)
        so_far = RoundingModel(model.reference, tuple(one for one in model.faults if one not in absent))
        wrong = so_far.wrong(batch)
        yield {fault.cause: words[fault]}, left & ~wrong
        left = left & wrong


def _wording(search: Search) -> dict[Fault, str]:
    """Each fault in words, which say where it holds unless that is everywhere."""
    scopes_of: dict[Fault, dict[Scope, None]] = {}
    for scope, rivals in search.found.items():
        for fault in chain.from_iterable(model.faults for model in rivals):
            scopes_of.setdefault(fault, {})[scope] = None
    words = {}
    for fault, scopes in scopes_of.items():
        is_local = _is_contradicted(fault, scopes, search)
        is_alone = any(model.faults == (fault,) for scope in scopes for model in search.found[scope])
        # Where another fault hid the policy that a target follows throughout, that policy is no fault.
        if is_local or is_alone or fault.cause != "mixed_policies":
            only = f", but only for {listed(list(scopes))}" if is_local else ""
            words[fault] = fault.words + _other_intermediates(fault, search.found) + only
    return words


def _is_contradicted(fault: Fault, scopes: Collection[Scope], search: Search) -> bool:
    """Whether it would spoil the model of another scope, or an output that is right."""
    batch, right = search.batch, search.right
    # A fault of finite values is not expected of the special ones, which have branches of their own.
    is_of_finite = any(scope.region not in SPECIAL for scope in scopes)
    ignored = np.isin(batch.regions, [REGIONS.index(one) for one in SPECIAL if is_of_finite])
    is_right = ~search.wrong & ~ignored
    for scope, rivals in search.found.items():
        rows = scope.rows(batch) & ~ignored
        is_right &= ~rows
        if any(fault in model.faults for model in rivals):
            continue
        is_other_sign = scope.negative is not None and scope._replace(negative=not scope.negative) in scopes
        if is_other_sign and any(one.cause == fault.cause for one in rivals[0].faults):
            return True
        if right.plus(fault, *rivals[0].faults).wrong(batch[rows]).any():
            return True
    # One fault may undo another.
    others = batch[is_right]
    return bool((right.plus(fault).wrong(others) & right.plus(*search.known).wrong(others)).any())


def _other_intermediates(fault: Fault, found: Found) -> str:
    """The formats that fit wherever the one that it rounds through does."""
    if fault.change is not through:
        return ""
    by_scope = [{one for model in rivals for one in model.faults} for rivals in found.values()]
    everywhere = set.intersection(*(faults for faults in by_scope if fault in faults)) - {fault}
    return "".join(
        sorted(f" or {one.parameters[0].name}" for one in everywhere if one.change is fault.change)
    )
