"""Fills the tensors of a check: with ordinary values, and with blocks of extreme ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.catalog.block import BlockFormat
from floatproof.exact.recipes import CAST
from floatproof.operations.cases import ORDINARY, VIEWS
from floatproof.operations.codes import mix
from floatproof.operations.quantize.operation import Quantize
from floatproof.operations.shaped import Run
from floatproof.operations.shapes import MAX_SMALL, Shape, by_size
from floatproof.operations.tensors.batch import Tensor
from floatproof.operations.tensors.task import TensorTask

WHY = {
    ORDINARY: "Each block has a magnitude of its own, so that any mix-up shows.",
    "zero": "Blocks of +0 and of -0, zeros among other values, and a tensor of zeros.",
    "tiny": "Blocks that reach any floor under the scale, down to the source's subnormals.",
    "huge": "Blocks up to the largest value of the source, or of float32.",
    "outlier": "One value in each block is far larger than the others.",
    "ties": "Elements at and beside each tie, under scales that are powers of two and scales that are not.",
    "flat": "Blocks whose values are all equal, are equal but for their signs, or are all zero but one.",
    "nan": "A NaN among finite values.",
    "infinity": "An infinity among finite values.",
    "blocks": "The cases of a check of single blocks.",
}
_TINY = (-9, -12, -16, -20, -26, -32, -42, -60, -100, -116, -122, -126, -130)
_HUGE = (14, 20, 64, 100, 118)
_ROOMY_ENOUGH = 1 << 16
_MAX_WIDE_VALUE_CASE = 1 << 14


def ordinary(task: TensorTask, shape: Shape) -> Tensor:
    return Tensor.of(_Filler(task, shape).codes(), ORDINARY)


def with_peaks_in_turn(task: TensorTask, shape: Shape, peak: Shape | None = None) -> Tensor:
    """Ordinary values, whose blocks have their largest value in one column after another.

    In 1,152 rows of 1,024, each column holds the amax of some row. So an amax that skips a column shows.
    The first block peaks in its last value, and the next in its first. `peak` is the place in a lone block.
    """
    return Tensor.of(_Filler(task, shape, in_turn=True, peak=peak).codes(), ORDINARY)


def run_further(task: TensorTask, run: Run, answered: Sequence[Tensor], takes_views: bool) -> None:
    """Run wide and tall shapes, views and extreme values, in shapes like those that the target has taken."""
    plan, taken = task.shapes, {tensor.shape for tensor in answered}
    wide = run(with_peaks_in_turn(task, shape) for shape in plan.wide(taken))
    run(with_peaks_in_turn(task, shape) for shape in plan.tall(taken))
    run(with_peaks_in_turn(task, shape, peak) for shape, peak in plan.peaks(taken))

    twins = _first_of_each_shape(answered, plan.viewed) if takes_views else []
    views = run(replace(tensor, view=view, outputs=None) for tensor in twins for view in VIEWS)
    roomy = _roomiest(plan.roomy, taken)
    run(value_cases(task, roomy))
    run(_block_cases(task, roomy))
    run(_values_in_views(task, views))
    # Wide rows often have a path of their own, with its own floor.
    cheap = [tensor.shape for tensor in wide if tensor.size <= _MAX_WIDE_VALUE_CASE]
    if widest := max(cheap, key=lambda shape: shape[1], default=None):
        run(tensor for tensor in value_cases(task, widest, True) if tensor.why in ("zero", "tiny"))


def _first_of_each_shape(tensors: Sequence[Tensor], shapes: Sequence[Shape]) -> list[Tensor]:
    firsts: dict[Shape, Tensor] = {}
    for tensor in tensors:
        firsts.setdefault(tensor.shape, tensor)
    return [tensor for shape, tensor in firsts.items() if shape in shapes]


def _roomiest(roomy: Shape, taken: set[Shape]) -> Shape:
    if roomy in taken and math.prod(roomy) <= MAX_SMALL:
        return roomy
    shapes = by_size(taken)
    return next((shape for shape in reversed(shapes) if math.prod(shape) <= _ROOMY_ENOUGH), shapes[0])


def _values_in_views(task: TensorTask, views: Sequence[Tensor]) -> Iterator[Tensor]:
    """Every kind of value in every view, in the smallest shape of over two rows that the view ran in."""
    filled: dict[Shape, list[Tensor]] = {}
    for view in VIEWS:
        if shapes := [tensor.shape for tensor in views if tensor.view == view]:
            shape = min(shapes, key=lambda shape: (shape[0] < 3, math.prod(shape)))
            if shape not in filled:
                filled[shape] = list(value_cases(task, shape, in_brief=True))
            yield from (replace(tensor, view=view) for tensor in filled[shape])


def value_cases(task: TensorTask, shape: Shape, in_brief: bool = False) -> Iterator[Tensor]:
    """Every kind of extreme value. `in_brief` has fewer sizes of tiny and of huge blocks."""
    source, block, filler = task.source, task.to, _Filler(task, shape)
    largest = min(float(source.max), float(np.finfo(np.float32).max))
    tiny = [1.37 * 2.0**exponent for exponent in _TINY if 2.0**exponent >= 8 * source.min_positive]
    huge = [*(1.37 * 2.0**exponent for exponent in _HUGE if 2.0 ** (exponent + 1) < largest), largest]
    if in_brief:
        tiny, huge = tiny[::-3], huge[::-3]
    sizes, signs = np.abs(filler.fractions), np.sign(filler.fractions)
    sparse = np.where((filler.draws(3) % 4 == 0) & ~filler.is_peak, 0 * signs, filler.fractions)
    # No value of a tiny block rounds to zero, so a scale that vanishes does not make 0 / 0 of it.
    dense = signs * (1 + sizes) / 2

    yield from (Tensor.of(filler.codes(amax, sizes), "zero") for amax in filler.among_others([0.0, -0.0]))
    yield from (
        Tensor.of(codes, "zero")
        for codes in (filler.codes(None, sparse), filler.codes(0 * filler.amax, sizes))
    )
    yield from (Tensor.of(filler.codes(amax, dense), "tiny") for amax in filler.among_others(tiny))
    if block.tensor_scale:
        yield from (Tensor.of(filler.codes(filler.amax * factor, dense), "tiny") for factor in tiny[2:9:3])
    yield from (Tensor.of(filler.codes(amax), "huge") for amax in filler.among_others(huge))
    outliers = np.where(filler.is_peak, filler.fractions, filler.fractions / 1000)
    yield Tensor.of(filler.codes(None, outliers), "outlier")
    yield from (Tensor.of(_ties(task, filler, amax), "ties") for amax in (_steady(task, filler), filler.amax))
    flat = (
        filler.spread(np.where(filler.draws(7, filler.amax.shape) % 2, 1, -1)),
        signs,
        signs * filler.is_peak,
    )
    yield from (Tensor.of(filler.codes(None, fractions), "flat") for fractions in flat)
    for why, code in (("nan", source.nan_code()), ("infinity", source.max_rank + 1)):
        codes = filler.codes()
        codes[shape[0] // 2, shape[1] // 2] = code
        yield Tensor.of(codes, why)


def _block_cases(task: TensorTask, shape: Shape) -> Iterator[Tensor]:
    """The cases of single blocks as tensors, so that a check of tensors is no weaker than one of blocks."""
    if not isinstance(task.to, BlockFormat):
        return
    single = Quantize.of(task.sources, task.to, {"tensor_scale": task.multiplier})
    blocks = np.concatenate([batch.arrays["input"] for batch in single.cases()])
    largest = (blocks & task.source.rank_mask).max(axis=1)
    finite = values_of(largest, task.source) <= np.finfo(np.float32).max
    rows, columns = shape
    for why, chosen in (("blocks", blocks[finite]), ("nan", blocks[task.source.is_nan(largest)])):
        count = -(-chosen.size // (rows * columns))
        yield from (Tensor.of(inputs, why) for inputs in np.resize(chosen, (count, rows, columns)))


class _Filler:
    """Arbitrary values for one shape, the same on every machine: fractions of each block's amax."""

    def __init__(
        self, task: TensorTask, shape: Shape, in_turn: bool = False, peak: Shape | None = None
    ) -> None:
        self._source, self._shape = task.source, shape
        grid = task.to.extent.counts(shape)
        spans = [side or length for side, length in zip(task.to.extent, shape, strict=True)]
        self._block_of = np.ix_(
            *(np.arange(length) // span for length, span in zip(shape, spans, strict=True))
        )

        of_blocks = self.draws(0, grid)
        exponents = (of_blocks % 13).astype(np.int32) - 3
        self.amax = np.ldexp(1 + _fraction(of_blocks), exponents) * (task.multiplier or 1)
        if in_turn and task.to.tensor_scale:
            # Of many blocks, several are near the largest. Then a tensor scale could miss one unseen.
            self.amax[-1, -1] = 2 * self.amax.max()

        # A third of the blocks peak in their last value, which is the one that a faulty loop leaves out.
        peaks = []
        for axis, (length, span) in enumerate(zip(shape, spans, strict=True)):
            starts = np.indices(grid)[axis] * span
            room = np.minimum(span, length - starts)
            anywhere = (self.draws(4 + axis, grid) >> 1).astype(np.int64) % room
            places = np.where((of_blocks >> 8) % 3 == 0, room - 1, anywhere)
            if peak:
                places[:] = peak[axis]
            elif in_turn and (grid != (1, 1) or length.bit_count() > 1):
                turns = np.indices(grid).sum(axis=0)
                places = np.where(turns, (turns - 1) * (span // (sum(grid) - 1) | 1), -1) % room
            peaks.append(starts + places)
        self.is_peak = np.zeros(shape, bool)
        self.is_peak[tuple(peaks)] = True

        of_values = self.draws(1)
        sizes = np.ldexp((1 + _fraction(of_values)) / 2, -((of_values % 4).astype(np.int32) ** 2))
        stands_out = self.spread(((of_blocks >> 12) % 2 == 0) | in_turn)
        sizes = np.where(self.is_peak, 1, np.where(stands_out, 0.45 * sizes, sizes))
        self.fractions = np.where((of_values >> 8) % 2 == 0, sizes, -sizes)

    def draws(self, salt: int, shape: Shape | None = None) -> Array:
        rows, columns = shape or self._shape
        seed = ((self._shape[0] << 20) + self._shape[1]) * 8 + salt
        return mix(mix(np.array([seed], np.uint64)) + np.arange(rows * columns, dtype=np.uint64)).reshape(
            rows, columns
        )

    def spread(self, of_blocks: Array) -> Array:
        return np.asarray(of_blocks[self._block_of])

    def codes(self, amax: Array | None = None, fractions: Array | None = None) -> Array:
        values = self.spread(self.amax if amax is None else amax) * (
            self.fractions if fractions is None else fractions
        )
        return nearest_codes(values, self._source, CAST)

    def among_others(self, special: Sequence[float]) -> Iterator[Array]:
        """An amax for each block, in as many tensors as it takes. Every fourth block stays ordinary."""
        places = np.flatnonzero(np.arange(self.amax.size) % 4 != 3)
        for start in range(0, len(special), len(places)):
            amax = self.amax.copy()
            amax.flat[places] = np.resize(special[start:], len(places))
            yield amax


def _fraction(draws: Array) -> Array:
    return np.asarray((draws >> 12) / 2.0**52)


def _steady(task: TensorTask, filler: _Filler) -> Array:
    """For each block, an amax that makes its scales powers of two."""
    element, scale = task.to.element, task.to.scale
    top = 2.0**element.max_exponent if task.to.is_mx else float(element.max)
    room = task.source.max_exponent - element.max_exponent
    amax = np.ldexp(top, np.minimum((filler.draws(2, filler.amax.shape) % 7).astype(np.int32) - 3, room))
    if task.to.tensor_scale:
        amax.flat[-1] = min(top * float(scale.max), float(task.source.max))
    return np.asarray(amax * (task.multiplier or 1))


def _ties(task: TensorTask, filler: _Filler, amax: Array) -> Array:
    """Codes whose quotients lie on a tie, or as near as the source gets. Half are moved off it by one bit."""
    element, source, draws = task.to.element, task.source, filler.draws(6)
    top = 2.0**element.max_exponent if task.to.is_mx else float(element.max)
    below = draws % element.max_rank
    ties = (values_of(below, element) + values_of(below + 1, element)) / 2
    fractions = np.where(filler.is_peak, 1, np.minimum(ties / top, 1))
    ranks = filler.codes(amax, fractions).astype(np.int64)
    bit = np.int64(1) << ((draws >> 20) % max(source.mantissa_bits - element.mantissa_bits - 1, 1)).astype(
        np.int64
    )
    moved = ranks + np.select([(draws >> 32) % 4 == 0, (draws >> 32) % 4 == 1], [bit, -bit], 0)
    peak = filler.codes(amax, np.ones(1))
    codes = np.where(filler.is_peak, peak, np.clip(moved, 0, peak.astype(np.int64)).astype(peak.dtype))
    return np.where(filler.fractions < 0, codes | source.sign_mask, codes)
