"""Undoes the factors of AWQ and SmoothQuant in one layer, and judges the weights again.

Both multiply a weight's columns by factors, and divide its partner by the same ones: the norm before it, or
the rows of the weight before it. If a norm held 1.0 and now holds 0.25, the column that reads it must be 4
times its original.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.partner_factors import (
    FactorFinder,
    input_side,
    output_side,
    refined,
    rows_read,
    unit_factors,
)
from floatproof.auditing.subject import Audited, audit_subject, start_kernels_for
from floatproof.catalog.format import Format
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.original import Factors
from floatproof.sources.checkpoints.pairing import Pairing
from floatproof.sources.checkpoints.partners import Link, links
from floatproof.sources.checkpoints.weight import module_of

_AS_UNDER_WRONG_FACTORS = {"stray_codes", "stray_scales", "scale_off_by_constant", "rescaled", "changed"}


class Model(NamedTuple):
    """What a model's config says about its layers."""

    layers: LayersEntry
    norm_offset: int
    """1 if a norm multiplies by one more than it stores, as Gemma's do."""
    kv_heads: int

    @classmethod
    def of(cls, pairing: Pairing, layers: LayersEntry) -> "Model":
        rescaling = tuple(entry for entry in layers.rescaling if not entry.when or pairing.holds(entry.when))
        adds_one = bool(pairing.model_types.intersection(layers.norms_add_one))
        kv_heads = next((heads for heads in pairing.said("num_key_value_heads") if isinstance(heads, int)), 1)
        return cls(layers.model_copy(update={"rescaling": rescaling}), int(adds_one), max(kv_heads, 1))


def is_unsettled(layer: Sequence[Audited]) -> bool:
    """Whether a layer has anything that factors could explain."""
    return any(one.subject.declared or (one.pair and not one.finding.recipe) for one in layer)


def judge_layers(total: int, model: Model, layers: Sequence[Sequence[Audited]]) -> list[Audited]:
    """Also judges the weights that were put off. The whole audit has `total` values."""
    start_kernels_for(total)
    with np.errstate(all="ignore"):
        return [one for layer in layers for one in _Layer(model, layer).judged()]


class _Layer:
    def __init__(self, model: Model, audited: Sequence[Audited]) -> None:
        self._model, self._audited = model, {one.subject.name: one for one in audited}
        self._finder = FactorFinder(audited)
        self._doubts: dict[str, str] = {}
        """For the tensors that cannot pass whatever their codes, why not."""
        self._sources: dict[str, str] = {}
        """For the tensors that are judged under factors, the partner that gave those."""

    def judged(self) -> list[Audited]:
        for link in links({name: one.subject for name, one in self._audited.items()}, self._model.layers):
            partner = self._audited[link.partner]
            for name in (*link.readers, *_biases(link.partner)):
                self._sources.setdefault(name, link.partner)
            if partner.subject.declared and (flaw := self._misshapen(partner, link)):
                self._audited[link.partner] = replace(partner, finding=flaw)
            elif len(partner.weight.shape) == 1:
                self._undo_norm(partner, link)
            elif partner.pair:
                self._undo_rows(partner, link)
            elif self._unread([link.partner]):
                self._leave_unread([*link.readers, *_biases(link.partner)], link.partner)
        return list(map(self._final, self._audited.values()))

    def _misshapen(self, factors: Audited, link: Link) -> Finding | None:
        """The failure of a tensor of input factors that does not have one for each input of its weight."""
        readers = (self._audited[name] for name in link.readers)
        for count in (input_side(one)[1] for one in readers if one.pair):
            if factors.weight.shape != (count,) or not isinstance(factors.weight.format, Format):
                return fault(
                    "misshapen_scale", f"it is {factors.weight.codes}, where {count:,} floats are due"
                )
        return None

    def _undo_norm(self, norm: Audited, link: Link) -> None:
        is_changed = norm.pair and norm.finding.fails
        if not (is_changed or norm.subject.declared) or not isinstance(norm.weight.format, Format):
            return
        factors, is_valid = self._finder.factors_of_vector(norm, self._model.norm_offset)
        readers = self._readable(link.readers, factors)
        undeclared = [
            one for one in self._readable(link.undeclared, factors) if self._finder.takes(one, factors)
        ]
        # A norm that is damaged leaves its factors to be estimated, so that its readers are not blamed.
        takers = [
            one for one in readers if self._finder.takes(one, factors) or not (is_valid or one.finding.recipe)
        ]
        if not (takers or undeclared):
            if is_valid and not readers and (unread := self._unread(link.readers)):
                self._leave_unread([link.partner, *_biases(link.partner)], unread)
            elif norm.subject.declared:
                for one in readers:
                    self._judge_reader(one, factors)
            return
        factors = refined(factors, (takers + undeclared)[0], is_clipped=True)
        for one in readers + undeclared:
            self._judge_reader(one, factors)
        names = tuple(one.subject.name for one in readers + undeclared)
        if not is_valid:
            self._doubt(names, f"its factors are estimates, as {link.partner} is damaged")
            return
        detail = f"it is divided by the factors that multiply the columns of {_listed(names)}"
        passed = Finding("pass", detail=detail, proof="bounded")
        self._audited[link.partner] = replace(
            norm, finding=passed, measures={"checked": norm.weight.size}, partners=names
        )
        self._judge_bias(link.partner, factors, names)
        if link.undeclared:
            words = (
                f"it is rescaled, and no catalog declares under `rescaling` what {link.undeclared[0]} reads"
            )
            self._doubt((link.partner, *(one.subject.name for one in undeclared)), words)

    def _undo_rows(self, partner: Audited, link: Link) -> None:
        readers = [self._audited[name] for name in link.readers if self._audited[name].pair]
        findings = [one.finding for one in (partner, *readers)]
        if not readers and (unread := self._unread(link.readers)):
            self._leave_unread([link.partner, *_biases(link.partner)], unread)
        if not readers or all(one.passes for one in findings) or any(one.recipe for one in findings):
            return
        assert partner.pair
        reader, rows = readers[0], rows_read(partner, readers[0], self._model.kv_heads)
        if (
            rows is None
            or (
                divisors := self._finder.divisors_of_rows(
                    partner, self._audited.get(_biases(link.partner)[0])
                )
            )
            is None
        ):
            return
        along, count = output_side(partner)
        factors = Factors(*(array[:, rows] for array in divisors))
        if not self._finder.takes(reader, factors):
            return
        factors, own = refined(factors, reader, is_clipped=False), unit_factors(count, len(divisors.values))
        own.values[:, rows], own.errors[:, rows] = factors
        self._judge_reader(reader, factors)
        names = (reader.subject.name,)
        self._put_off(partner, names, **{along: own.inverted()})
        self._judge_bias(link.partner, own, names)

    def _readable(self, names: list[str], factors: Factors) -> list[Audited]:
        found = (self._audited[name] for name in names)
        return [one for one in found if one.pair and input_side(one)[1] == factors.values.shape[1]]

    def _put_off(self, one: Audited, partners: tuple[str, ...], **factors: Factors) -> None:
        subject = replace(one.subject, originals=(self._finder.against(one, **factors).source,), fused=())
        self._audited[subject.name] = Audited(
            subject, Finding("unproved"), {}, is_put_off=True, partners=partners
        )

    def _judge_reader(self, reader: Audited, factors: Factors) -> None:
        self._put_off(reader, (), **{input_side(reader)[0]: factors})

    def _judge_bias(self, partner: str, factors: Factors, readers: tuple[str, ...]) -> None:
        for name in _biases(partner):
            bias = self._audited.get(name)
            if bias and bias.pair and bias.weight.size == factors.values.size:
                self._put_off(bias, readers, row_factors=factors.inverted())

    def _unread(self, names: Sequence[str]) -> str | None:
        """The first of some weights that is in an integer format."""
        return next((name for name in names if self._audited[name].finding.verdict == "unsupported"), None)

    def _leave_unread(self, names: Sequence[str], unread: str) -> None:
        """Factors are not blamed where the other half of them lies in codes that cannot be read."""
        detail = f"it differs from the original, and may cancel factors in {unread}, which cannot be read"
        for one in (self._final(self._audited[name]) for name in names if name in self._audited):
            # Any vector is its original under some factors.
            excused = {"rescaled"} if len(one.weight.shape) > 1 else {"rescaled", "changed", "stray_codes"}
            is_excused = one.finding.fails and one.finding.causes <= excused
            finding = Finding("unsupported", detail=detail) if is_excused else one.finding
            self._audited[one.subject.name] = replace(one, finding=finding)

    def _doubt(self, names: Sequence[str], words: str) -> None:
        self._doubts |= dict.fromkeys(names, words)

    def _final(self, one: Audited) -> Audited:
        if one.is_put_off:
            one = replace(audit_subject(one.subject), partners=one.partners)
            source = self._sources.get(one.subject.name)
            if (
                source
                and one.finding.causes & _AS_UNDER_WRONG_FACTORS
                and one.pair
                and one.pair.source.is_rescaled
            ):
                detail = f"{one.finding.detail}. Its factors come from {source}, so the fault may lie there"
                one = replace(one, finding=replace(one.finding, detail=detail))
        words = self._doubts.get(one.subject.name)
        if not words or one.finding.fails:
            return one
        return replace(one, finding=Finding("unproved", detail=words), is_final=True)


def _biases(weight: str) -> tuple[str, str]:
    return f"{module_of(weight)}.bias", f"{weight}_bias"


def _listed(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
