"""Undoes the factors of AWQ and SmoothQuant in one layer, and judges the weights again.

Both multiply a weight's columns by factors, and divide its partner by the same ones: the norm before it, or
the rows of the weight before it. If a norm held 1.0 and now holds 0.25, the column that reads it must be 4
times its original.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.cells import cells
from floatproof.auditing.factors import (
    Line,
    between,
    fitted_factors,
    joined,
    least_squares,
    left_over,
    ratio_bounds,
)
from floatproof.auditing.faults import TWICE
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.pair import Pair, energy, is_useless
from floatproof.auditing.subject import Audited, audit_subject, start_kernels_for
from floatproof.catalog.format import Format
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.original import Factors, Original
from floatproof.sources.checkpoints.pairing import Pairing
from floatproof.sources.checkpoints.partners import Link, links
from floatproof.sources.checkpoints.weight import module_of

_QUOTIENT_ROUNDINGS = 2
"""A recipe may round the scale's reciprocal, and then its product with the weight."""
_SOME = 1 / 32
"""Of the error. Factors that explain less change no verdict on a calibrated weight."""
_LOOSE = 1 / 16
"""A factor that its own tensor leaves this uncertain is also estimated from the other side."""
_AS_UNDER_WRONG_FACTORS = {"stray_codes", "stray_scales", "scale_off_by_factor", "rescaled", "changed"}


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
        self._doubts: dict[str, str] = {}
        """For the tensors that cannot pass whatever their codes, why not."""
        self._sources: dict[str, str] = {}
        """For the tensors that are judged under factors, the partner that gave those."""
        self._dtypes = [one.weight.format for one in audited if isinstance(one.weight.format, Format)]

    def judged(self) -> list[Audited]:
        for link in links({name: one.subject for name, one in self._audited.items()}, self._model.layers):
            partner = self._audited[link.partner]
            self._sources = (
                dict.fromkeys([*link.readers, *_biases(link.partner)], link.partner) | self._sources
            )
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
        for count in (_inputs(one)[1] for one in readers if one.pair):
            if factors.weight.shape != (count,) or not isinstance(factors.weight.format, Format):
                return fault(
                    "misshapen_scale", f"it is {factors.weight.codes}, where {count:,} floats are due"
                )
        return None

    def _undo_norm(self, norm: Audited, link: Link) -> None:
        is_changed = norm.pair and norm.finding.fails
        if not (is_changed or norm.subject.declared) or not isinstance(norm.weight.format, Format):
            return
        factors, is_valid = self._factors_of_vector(norm, self._model.norm_offset)
        readers = self._readable(link.readers, factors)
        undeclared = [one for one in self._readable(link.undeclared, factors) if self._takes(one, factors)]
        # A norm that is damaged leaves its factors to be estimated, so that its readers are not blamed.
        takers = [one for one in readers if self._takes(one, factors) or not (is_valid or one.finding.recipe)]
        if not (takers or undeclared):
            if is_valid and not readers and (unread := self._unread(link.readers)):
                self._leave_unread([link.partner, *_biases(link.partner)], unread)
            elif norm.subject.declared:
                for one in readers:
                    self._judge_reader(one, factors)
            return
        factors = _refined(factors, (takers + undeclared)[0], is_clipped=True)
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

    def _factors_of_vector(self, norm: Audited, offset: int) -> tuple[Factors, bool]:
        """For a norm or a bias: the original over the stored value, and whether each can be a factor."""
        stored = norm.weight.read(0, 0, norm.weight.size)
        before = np.ones(norm.weight.size)
        if not norm.pair or norm.pair.source.function:
            offset = 0
        if norm.pair:
            before = norm.pair.band(0, 0, norm.weight.size).original.values[:, 0]
        # A norm that is stored in float32 may have been computed in the type of the other tensors.
        unit, was_loaded = self._precision(norm)
        low, high = (ends[:, 0] for ends in cells(stored.codes, stored.element))
        sizes = np.abs(stored.values[:, 0])
        margin = unit * (sizes * (unit > float(stored.element.epsilon) / 2) + np.abs(sizes + offset) * offset)
        ends = [(end + offset) / (before + offset) for end in (low - margin, high + margin)]
        loading = unit * was_loaded * np.nan_to_num(np.abs(before / (before + offset)))
        least, most = np.minimum(*ends) * (1 - loading), np.maximum(*ends) * (1 + loading)
        # A norm may underflow to zero only where it was subnormal, or nearly.
        is_tiny = np.abs(before + offset) < float(stored.element.min_normal or 0) + unit * offset
        is_valid = ((least > 0) & np.isfinite(most)) | (
            is_tiny & np.isfinite(sizes) & (least < 0) & (most > 0)
        )
        is_valid |= (
            (offset > 0) & (stored.values[:, 0] + offset > 0) & (before + offset > 0) & np.isfinite(most)
        )
        return between(1 / most[None], 1 / least[None]), bool(is_valid.all())

    def _undo_rows(self, partner: Audited, link: Link) -> None:
        readers = [self._audited[name] for name in link.readers if self._audited[name].pair]
        findings = [one.finding for one in (partner, *readers)]
        if not readers and (unread := self._unread(link.readers)):
            self._leave_unread([link.partner, *_biases(link.partner)], unread)
        if not readers or all(one.passes for one in findings) or any(one.recipe for one in findings):
            return
        assert partner.pair
        reader, rows = readers[0], self._rows_read(partner, readers[0])
        if rows is None or (divisors := self._divisors_of_rows(partner)) is None:
            return
        along, count = _outputs(partner)
        factors = Factors(*(array[:, rows] for array in divisors))
        if not self._takes(reader, factors):
            return
        factors, own = _refined(factors, reader, is_clipped=False), _ones(count, len(divisors.values))
        own.values[:, rows], own.errors[:, rows] = factors
        self._judge_reader(reader, factors)
        names = (reader.subject.name,)
        self._put_off(partner, names, **{along: own.inverted()})
        self._judge_bias(link.partner, own, names)

    def _divisors_of_rows(self, partner: Audited) -> Factors | None:
        """What a weight's outputs were divided by. Under calibration, a bias says more than the codes."""
        (along, count), fitted = _outputs(partner), None
        if _may_have_factors(partner):
            line: Line = "column" if partner.subject.inputs_are_rows else "row"
            fitted = fitted_factors(self._against(partner, **{along: _ones(count)}), line).inverted()
        bias = self._audited.get(_biases(partner.subject.name)[0])
        if not (
            partner.is_scaled and bias and bias.pair and bias.finding.fails and bias.weight.shape == (count,)
        ):
            return fitted
        estimates = fitted or _ones(count)
        stated, is_valid = self._factors_of_vector(bias, offset=0)
        stated = Factors(*np.where(stated.errors > _LOOSE, estimates, stated))
        by_codes, by_bias = (self._against(partner, **{along: one.inverted()}) for one in (estimates, stated))
        is_as_near = _noise(by_bias) <= TWICE * _noise(by_codes)
        return (
            stated
            if is_valid and is_as_near and any(map(by_codes.has_a_far_code, by_codes.sample))
            else fitted
        )

    def _rows_read(self, partner: Audited, reader: Audited) -> Array | None:
        """The partner's output for each input of the reader. In a joined weight, v and up come last."""
        count, inputs, heads = _outputs(partner)[1], _inputs(reader)[1], self._model.kv_heads
        if partner.weight.sides.matrices != reader.weight.sides.matrices:
            return None
        if count >= inputs:
            return np.arange(count - inputs, count)
        if count % heads or inputs % count:
            return None
        # Several heads of o read one head of v.
        return np.arange(count).reshape(heads, 1, -1).repeat(inputs // count, axis=1).ravel()

    def _readable(self, names: list[str], factors: Factors) -> list[Audited]:
        found = (self._audited[name] for name in names)
        return [one for one in found if one.pair and _inputs(one)[1] == factors.values.shape[1]]

    def _takes(self, reader: Audited, factors: Factors) -> bool:
        """Whether these factors bring a weight nearer to its original, or it is too broken to tell."""
        if reader.finding.recipe:
            return False
        assert reader.pair
        pairs = reader.pair, self._against(reader, **{_inputs(reader)[0]: factors})
        if _noise(pairs[1]) < _noise(pairs[0]):
            return True
        # Beside a wrong tensor scale, a NaN, or factors on its rows, only their proportions can show.
        samples = (joined(pair.sample) for pair in pairs)
        before, after = (left_over(got, inputs, "row") / (energy(got) or 1) for got, inputs in samples)
        is_varied = factors.values.max() > factors.values.min() * (1 + _LOOSE)
        return bool(is_varied and (after < before or is_useless(min(before, after), 1)))

    def _precision(self, one: Audited) -> tuple[float, bool]:
        """The relative error of one rounding by the writer, and whether loading a tensor took one."""
        formats = [format for format in self._dtypes if format.bits > 8]
        source = one.pair.source.first.format if one.pair else formats[0]
        narrowest = max((*formats, source), key=lambda format: format.epsilon)
        return float(narrowest.epsilon) / 2, not narrowest.holds(source)

    def _against(self, one: Audited, **factors: Factors) -> Pair:
        assert one.pair
        original: Original = replace(one.pair.source, **factors)  # type: ignore[arg-type]
        unit, was_loaded = self._precision(one)
        sides = (original.row_factors is not None) + (original.column_factors is not None)
        # The last rounding of an unquantized tensor is the one to its own cell.
        roundings = was_loaded + sides + (_QUOTIENT_ROUNDINGS if one.is_scaled else 0)
        # A value that one step leaves subnormal keeps its error through the next step's factor.
        largest = max(
            1, *(float(one.values.max()) for one in (original.row_factors, original.column_factors) if one)
        )
        coarsest = max((float(format.min_positive) for format in self._dtypes if format.bits > 8), default=0)
        underflow = coarsest / 2 * (sides + was_loaded) * largest ** (sides + was_loaded - 1)
        return one.pair.against(replace(original, rounding=(1 + unit) ** roundings - 1, underflow=underflow))

    def _put_off(self, one: Audited, partners: tuple[str, ...], **factors: Factors) -> None:
        subject = replace(one.subject, originals=(self._against(one, **factors).source,), fused=())
        self._audited[subject.name] = Audited(
            subject, Finding("unproved"), {}, is_put_off=True, partners=partners
        )

    def _judge_reader(self, reader: Audited, factors: Factors) -> None:
        self._put_off(reader, (), **{_inputs(reader)[0]: factors})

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


def _noise(pair: Pair) -> float:
    return sum(band.noise for band in pair.sample)


def _biases(weight: str) -> tuple[str, str]:
    return f"{module_of(weight)}.bias", f"{weight}_bias"


def _inputs(one: Audited) -> tuple[str, int]:
    """The field of an original for the factors of a weight's inputs, and their number."""
    _, rows, columns = one.weight.sides
    return ("row_factors", rows) if one.subject.inputs_are_rows else ("column_factors", columns)


def _outputs(one: Audited) -> tuple[str, int]:
    _, rows, columns = one.weight.sides
    return ("column_factors", columns) if one.subject.inputs_are_rows else ("row_factors", rows)


def _may_have_factors(partner: Audited) -> bool:
    """False where a sample is unlike its original, or shows calibration and no factors on its rows."""
    pair = partner.pair
    assert pair
    if partner.subject.inputs_are_rows or not partner.is_scaled or not pair.is_far_from_nearest:
        return True
    got, inputs = joined(pair.sample)
    left = left_over(got, inputs, "row")
    if is_useless(left, energy(got)):
        return False
    if left < (1 - _SOME) * left_over(got, inputs, None) or 2 * left < energy(got - inputs):
        return True
    lows, highs = ratio_bounds(pair.sample[0], _LOOSE / 2)
    return bool((lows.max(axis=1) <= highs.min(axis=1)).any())


def _ones(count: int, matrices: int = 1) -> Factors:
    return Factors(np.ones((matrices, count)), np.zeros((matrices, count)))


def _refined(factors: Factors, reader: Audited, is_clipped: bool) -> Factors:
    """Where a partner says little of a factor, as a row of zeros does, the reader's own values say more."""
    is_loose = factors.errors > _LOOSE
    if not is_loose.any() or reader.subject.inputs_are_rows:
        return factors
    assert reader.pair
    pairs = (replace(reader.pair, only=matrix) for matrix in range(len(factors.values)))
    estimates = np.concatenate([least_squares(*joined(pair.sample), "column") for pair in pairs])
    if is_clipped:
        reach = factors.values * factors.errors
        estimates = np.clip(estimates, factors.values - reach, factors.values + reach)
    errors = np.minimum(2 * factors.errors, 4 * _LOOSE)
    return Factors(np.where(is_loose, estimates, factors.values), np.where(is_loose, errors, factors.errors))


def _listed(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
