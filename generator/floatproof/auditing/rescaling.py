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
from floatproof.arrays.nearest import MAX_ERROR_RATIO
from floatproof.auditing.factors import (
    Line,
    between,
    fitted_factors,
    least_squares,
    normalized_values,
    ratio_bounds,
    residual,
)
from floatproof.auditing.outcome import Outcome, failure
from floatproof.auditing.pair import Pair, energy, is_mostly_noise, rounding_intervals
from floatproof.auditing.verdict import Audited, audit_weight, start_kernels_for
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format
from floatproof.catalog.schema import LayersEntry
from floatproof.sources.checkpoints.integer_weight import DecodedWeight, IntegerWeight
from floatproof.sources.checkpoints.original import Factors, Original
from floatproof.sources.checkpoints.pairing import Link, Pairing, links
from floatproof.sources.checkpoints.weight import module_of

_AS_UNDER_WRONG_FACTORS = {"stray_codes", "stray_scales", "scale_off_by_constant", "rescaled", "changed"}
_QUOTIENT_ROUNDINGS = 2
"""The roundings of a quotient: a recipe may round the scale's reciprocal, and then its product."""
_SOME = 1 / 32
"""The least share of the error that factors must explain to change a calibrated weight's verdict."""
_LOOSE = 1 / 16
"""The relative uncertainty from which a factor is also estimated from the weight that has it."""


class Architecture(NamedTuple):
    """What a model's config says about its layers."""

    layers: LayersEntry
    norm_offset: int
    """1 if a norm multiplies by one more than it stores, as Gemma's do."""
    kv_heads: int

    @classmethod
    def of(cls, pairing: Pairing, layers: LayersEntry) -> "Architecture":
        rescaling = tuple(entry for entry in layers.rescaling if not entry.when or pairing.holds(entry.when))
        adds_one = bool(pairing.model_types.intersection(layers.norms_add_one))
        kv_heads = next((heads for heads in pairing.said("num_key_value_heads") if isinstance(heads, int)), 1)
        return cls(layers.model_copy(update={"rescaling": rescaling}), int(adds_one), max(kv_heads, 1))


def is_unsettled(layer: Sequence[Audited]) -> bool:
    """Whether a layer has anything that factors could explain."""
    return any(tensor.paired.declared or (tensor.pair and not tensor.outcome.recipe) for tensor in layer)


def judge_layers(
    total: int, architecture: Architecture, layers: Sequence[Sequence[Audited]]
) -> list[Audited]:
    """Undo each layer's factors, and judge its deferred weights. The whole audit has `total` values."""
    start_kernels_for(total)
    with np.errstate(all="ignore"):
        return [tensor for layer in layers for tensor in _Layer(architecture, layer).judged()]


class _Layer:
    def __init__(self, architecture: Architecture, audited: Sequence[Audited]) -> None:
        self._architecture, self._audited = architecture, {tensor.name: tensor for tensor in audited}
        self._finder = _FactorFinder(audited)
        self._doubts: dict[str, str] = {}
        """Why a tensor cannot pass whatever its codes, by its name."""
        self._sources: dict[str, str] = {}
        """The partner that gave a tensor its factors, by the tensor's name."""

    def judged(self) -> list[Audited]:
        for link in links(
            {name: tensor.paired for name, tensor in self._audited.items()}, self._architecture.layers
        ):
            partner = self._audited[link.partner]
            for name in (*link.readers, *_biases(link.partner)):
                self._sources.setdefault(name, link.partner)
            if partner.paired.declared and (flaw := self._misshapen(partner, link)):
                self._audited[link.partner] = replace(partner, outcome=flaw)
            elif len(partner.weight.shape) == 1:
                self._undo_norm(partner, link)
            elif partner.pair:
                self._undo_rows(partner, link)
            elif self._unread([link.partner]):
                self._leave_unread([*link.readers, *_biases(link.partner)], link.partner)
        return list(map(self._final, self._audited.values()))

    def _misshapen(self, factors: Audited, link: Link) -> Outcome | None:
        """The failure of a tensor of input factors that does not have one for each input of its weight."""
        readers = (self._audited[name] for name in link.readers)
        for count in (_input_side(tensor)[1] for tensor in readers if tensor.pair):
            if factors.weight.shape != (count,) or not isinstance(factors.weight.format, Format):
                return failure(
                    "misshapen_scale", f"the tensor is {factors.weight.codes}, but should be {count:,} floats"
                )
        return None

    def _undo_norm(self, norm: Audited, link: Link) -> None:
        """Take the factors from a changed norm, and apply them to the weights that read it."""
        is_changed = norm.pair and norm.outcome.fails
        if not (is_changed or norm.paired.declared) or not isinstance(norm.weight.format, Format):
            return
        factors, is_valid = self._finder.factors_of_vector(norm, self._architecture.norm_offset)
        readers = self._readable(link.readers, factors)
        undeclared = [
            tensor
            for tensor in self._readable(link.undeclared, factors)
            if self._finder.has_factors(tensor, factors)
        ]
        # A norm that is damaged leaves its factors to be estimated, so that its readers are not blamed.
        rescaled_readers = [
            tensor
            for tensor in readers
            if self._finder.has_factors(tensor, factors) or not (is_valid or tensor.outcome.recipe)
        ]
        if not (rescaled_readers or undeclared):
            if is_valid and not readers and (unread := self._unread(link.readers)):
                self._leave_unread([link.partner, *_biases(link.partner)], unread)
            elif norm.paired.declared:
                for tensor in readers:
                    self._judge_reader(tensor, factors)
            return
        factors = _refined(factors, (rescaled_readers + undeclared)[0], is_clipped=True)
        for tensor in readers + undeclared:
            self._judge_reader(tensor, factors)
        names = tuple(tensor.name for tensor in readers + undeclared)
        if not is_valid:
            self._doubt(names, f"the rescaling factors are only estimates, because {link.partner} is damaged")
            return
        detail = f"this tensor is divided by the same factors that multiply the columns of {_listed(names)}"
        passed = Outcome("pass", detail=detail, proof="bounded")
        self._audited[link.partner] = replace(
            norm, outcome=passed, measures={"checked": norm.weight.size}, partners=names
        )
        self._judge_bias(link.partner, factors, names)
        if link.undeclared:
            words = (
                "this tensor was rescaled, but Floatproof does not know which tensor feeds "
                f"{link.undeclared[0]}. Declare that under `rescaling` in a --catalog file"
            )
            self._doubt((link.partner, *(tensor.name for tensor in undeclared)), words)

    def _undo_rows(self, partner: Audited, link: Link) -> None:
        """Take the factors from a weight's rows, as from v or up, and apply them to its reader."""
        readers = [self._audited[name] for name in link.readers if self._audited[name].pair]
        outcomes = [tensor.outcome for tensor in (partner, *readers)]
        if not readers and (unread := self._unread(link.readers)):
            self._leave_unread([link.partner, *_biases(link.partner)], unread)
        if (
            not readers
            or all(tensor.passes for tensor in outcomes)
            or any(tensor.recipe for tensor in outcomes)
        ):
            return
        assert partner.pair
        reader, rows = readers[0], _rows_read(partner, readers[0], self._architecture.kv_heads)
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
        along, count = _output_side(partner)
        factors = Factors(*(array[:, rows] for array in divisors))
        if not self._finder.has_factors(reader, factors, are_fitted=True):
            return
        factors, own = _refined(factors, reader, is_clipped=False), _unit_factors(count, len(divisors.values))
        own.values[:, rows], own.errors[:, rows] = factors
        self._judge_reader(reader, factors)
        names = (reader.name,)
        self._defer(partner, names, **{along: own.inverted()})
        self._judge_bias(link.partner, own, names)

    def _readable(self, names: list[str], factors: Factors) -> list[Audited]:
        """The named weights that have an original, and one input for each factor."""
        readers = (self._audited[name] for name in names)
        return [
            tensor for tensor in readers if tensor.pair and _input_side(tensor)[1] == factors.values.shape[1]
        ]

    def _defer(self, tensor: Audited, partners: tuple[str, ...], **factors: Factors) -> None:
        paired = replace(tensor.paired, originals=(self._finder.against(tensor, **factors).source,), fused=())
        self._audited[paired.name] = Audited(
            paired, Outcome("unproved"), {}, is_deferred=True, partners=partners
        )

    def _judge_reader(self, reader: Audited, factors: Factors) -> None:
        self._defer(reader, (), **{_input_side(reader)[0]: factors})

    def _judge_bias(self, partner: str, factors: Factors, readers: tuple[str, ...]) -> None:
        for name in _biases(partner):
            bias = self._audited.get(name)
            if bias and bias.pair and bias.weight.size == factors.values.size:
                self._defer(bias, readers, row_factors=factors.inverted())

    def _unread(self, names: Sequence[str]) -> str | None:
        """The first of some weights that Floatproof cannot read."""
        return next((name for name in names if self._audited[name].outcome.verdict == "unsupported"), None)

    def _leave_unread(self, names: Sequence[str], unread: str) -> None:
        """Call some tensors unsupported, and not failed, as their factors may cancel in an unread weight."""
        detail = (
            "this tensor differs from the original. "
            f"The difference may cancel a rescaling of {unread}, which Floatproof cannot read"
        )
        for tensor in (self._final(self._audited[name]) for name in names if name in self._audited):
            # Any vector is its original under some factors.
            excused = {"rescaled"} if len(tensor.weight.shape) > 1 else {"rescaled", "changed", "stray_codes"}
            is_excused = tensor.outcome.fails and tensor.outcome.causes <= excused
            outcome = Outcome("unsupported", detail=detail) if is_excused else tensor.outcome
            self._audited[tensor.name] = replace(tensor, outcome=outcome)

    def _doubt(self, names: Sequence[str], words: str) -> None:
        self._doubts |= dict.fromkeys(names, words)

    def _final(self, tensor: Audited) -> Audited:
        """A tensor's last outcome in this layer. A deferred one is judged now."""
        if tensor.is_deferred:
            tensor = replace(audit_weight(tensor.paired), partners=tensor.partners)
            source = self._sources.get(tensor.name)
            if (
                source
                and tensor.outcome.causes & _AS_UNDER_WRONG_FACTORS
                and tensor.pair
                and tensor.pair.source.is_rescaled
            ):
                detail = (
                    f"{tensor.outcome.detail}. The rescaling factors come from {source}, so the fault may "
                    "be in that tensor"
                )
                tensor = replace(tensor, outcome=replace(tensor.outcome, detail=detail))
        words = self._doubts.get(tensor.name)
        if not words or tensor.outcome.fails:
            return tensor
        return replace(tensor, outcome=Outcome("unproved", detail=words), is_final=True)


def _biases(weight: str) -> tuple[str, str]:
    return f"{module_of(weight)}.bias", f"{weight}_bias"


def _listed(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")


class _FactorFinder:
    """Finds the factors that the partners in one layer state, and how precisely they state them.

    The types of the layer's unquantized tensors say how finely the writer computed.
    """

    def __init__(self, layer: Sequence[Audited]) -> None:
        self._dtypes = [tensor.weight.format for tensor in layer if isinstance(tensor.weight.format, Format)]

    def factors_of_vector(self, norm: Audited, offset: int) -> tuple[Factors, bool]:
        """The factors of a norm or a bias, as original over stored value, and whether all can be factors."""
        stored = norm.weight.read(0, 0, norm.weight.size)
        before = np.ones(norm.weight.size)
        if not norm.pair or norm.pair.source.function:
            offset = 0
        if norm.pair:
            before = norm.pair.band(0, 0, norm.weight.size).original.values[:, 0]
        # A norm that is stored in float32 may have been computed in the type of the other tensors.
        unit, was_loaded = self._precision(norm)
        low, high = (ends[:, 0] for ends in rounding_intervals(stored.codes, stored.element))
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

    def divisors_of_rows(self, partner: Audited, bias: Audited | None) -> Factors | None:
        """What a weight's outputs were divided by. Under calibration, a bias says more than the codes."""
        (along, count), fitted = _output_side(partner), None
        if _may_have_factors(partner):
            line: Line = "column" if partner.paired.inputs_are_rows else "row"
            fitted = fitted_factors(self.against(partner, **{along: _unit_factors(count)}), line).inverted()
        if not (
            partner.is_scaled and bias and bias.pair and bias.outcome.fails and bias.weight.shape == (count,)
        ):
            return fitted
        estimates = fitted or _unit_factors(count)
        stated, is_valid = self.factors_of_vector(bias, offset=0)
        stated = Factors(*np.where(stated.errors > _LOOSE, estimates, stated))
        by_codes, by_bias = (
            self.against(partner, **{along: divisors.inverted()}) for divisors in (estimates, stated)
        )
        is_as_near = by_bias.sample_noise <= MAX_ERROR_RATIO * by_codes.sample_noise
        return (
            stated
            if is_valid and is_as_near and any(map(by_codes.has_a_far_code, by_codes.sample))
            else fitted
        )

    def has_factors(self, reader: Audited, factors: Factors, are_fitted: bool = False) -> bool:
        """Whether these factors bring a weight nearer to its original, or it is too broken to tell."""
        if reader.outcome.recipe:
            return False
        assert reader.pair
        pairs = reader.pair, self.against(reader, **{_input_side(reader)[0]: factors})
        if are_fitted and isinstance(reader.weight, IntegerWeight | DecodedWeight):
            # Factors near 1 that were fitted to another weight's rounding errors help a little by chance.
            is_settled = reader.is_scaled and [
                any(map(pair.has_a_far_code, pair.sample)) for pair in pairs
            ] == [True, False]
            if (
                not is_settled
                and abs(pairs[1].sample_noise - pairs[0].sample_noise) < _SOME * pairs[0].sample_noise
            ):
                return False
        if pairs[1].sample_noise < pairs[0].sample_noise:
            return True
        # Beside a wrong tensor scale, a NaN, or factors on its rows, only their proportions can show.
        samples = (normalized_values(pair.sample) for pair in pairs)
        before, after = (residual(got, inputs, "row") / (energy(got) or 1) for got, inputs in samples)
        is_varied = factors.values.max() > factors.values.min() * (1 + _LOOSE)
        return bool(is_varied and (after < before or is_mostly_noise(min(before, after), 1)))

    def against(self, tensor: Audited, **factors: Factors) -> Pair:
        """A weight beside its original times some factors, with the roundings that a writer may have made."""
        assert tensor.pair
        original: Original = replace(tensor.pair.source, **factors)  # type: ignore[arg-type]
        unit, was_loaded = self._precision(tensor)
        sides = (original.row_factors is not None) + (original.column_factors is not None)
        # The last rounding of an unquantized tensor is to its own code. An integer format has its own slack.
        roundings = was_loaded + sides + _QUOTIENT_ROUNDINGS * isinstance(tensor.weight.format, ScaledFormat)
        # A value that one step leaves subnormal keeps its error through the next step's factor.
        largest = max(
            1, *(float(side.values.max()) for side in (original.row_factors, original.column_factors) if side)
        )
        coarsest = max((float(format.min_positive) for format in self._dtypes if format.bits > 8), default=0)
        underflow = coarsest / 2 * (sides + was_loaded) * largest ** (sides + was_loaded - 1)
        return tensor.pair.against(
            replace(original, rounding=(1 + unit) ** roundings - 1, underflow=underflow)
        )

    def _precision(self, tensor: Audited) -> tuple[float, bool]:
        """The relative error of one rounding by the writer, and whether loading a tensor took one."""
        formats = [format for format in self._dtypes if format.bits > 8]
        source = tensor.pair.source.first.format if tensor.pair else formats[0]
        narrowest = max((*formats, source), key=lambda format: format.epsilon)
        return float(narrowest.epsilon) / 2, not narrowest.holds(source)


def _rows_read(partner: Audited, reader: Audited, kv_heads: int) -> Array | None:
    """The partner's output that each input of the reader takes. In a joined weight, v and up come last.

    With 2 heads of v, each 2 wide, and 4 heads of o, that is 0 1 0 1 2 3 2 3.
    """
    count, inputs = _output_side(partner)[1], _input_side(reader)[1]
    if partner.weight.sides.matrices != reader.weight.sides.matrices:
        return None
    if count >= inputs:
        return np.arange(count - inputs, count)
    if count % kv_heads or inputs % count:
        return None
    # Several heads of o read one head of v.
    return np.arange(count).reshape(kv_heads, 1, -1).repeat(inputs // count, axis=1).ravel()


def _input_side(tensor: Audited) -> tuple[str, int]:
    """The field of an original for the factors of a weight's inputs, and their number."""
    _, rows, columns = tensor.weight.sides
    return ("row_factors", rows) if tensor.paired.inputs_are_rows else ("column_factors", columns)


def _output_side(tensor: Audited) -> tuple[str, int]:
    """The field of an original for the factors of a weight's outputs, and their number."""
    _, rows, columns = tensor.weight.sides
    return ("column_factors", columns) if tensor.paired.inputs_are_rows else ("row_factors", rows)


def _may_have_factors(partner: Audited) -> bool:
    """Whether a weight's rows may have factors: not if it is unlike its original, or merely calibrated."""
    pair = partner.pair
    assert pair
    if partner.paired.inputs_are_rows or not partner.is_scaled or not pair.is_far_from_nearest:
        return True
    got, inputs = normalized_values(pair.sample)
    left = residual(got, inputs, "row")
    if is_mostly_noise(left, energy(got)):
        return False
    if left < (1 - _SOME) * residual(got, inputs, None) or 2 * left < energy(got - inputs):
        return True
    lows, highs = ratio_bounds(pair.sample[0], pair.source, _LOOSE / 2)
    return bool((lows.max(axis=1) <= highs.min(axis=1)).any())


def _unit_factors(count: int, matrices: int = 1) -> Factors:
    return Factors(np.ones((matrices, count)), np.zeros((matrices, count)))


def _refined(factors: Factors, reader: Audited, is_clipped: bool) -> Factors:
    """The factors, with the uncertain ones estimated from the reader's own values.

    A partner's row of zeros, for example, says nothing of its factor.
    """
    is_loose = factors.errors > _LOOSE
    if not is_loose.any() or reader.paired.inputs_are_rows:
        return factors
    assert reader.pair
    pairs = (replace(reader.pair, only=matrix) for matrix in range(len(factors.values)))
    estimates = np.concatenate([least_squares(*normalized_values(pair.sample), "column") for pair in pairs])
    if is_clipped:
        reach = factors.values * factors.errors
        estimates = np.clip(estimates, factors.values - reach, factors.values + reach)
    errors = np.minimum(2 * factors.errors, 4 * _LOOSE)
    return Factors(np.where(is_loose, estimates, factors.values), np.where(is_loose, errors, factors.errors))
