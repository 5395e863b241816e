"""The command `survey`, which measures the error that each format and recipe would give some weights."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import Extremes, IntegerQuantizer
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.nearest import as_float32
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.audit import chosen
from floatproof.auditing.integer_recipes import Inputs
from floatproof.auditing.pair import BAND, Amax, OriginalRows, energy
from floatproof.auditing.parallel import map_in_parallel
from floatproof.auditing.recipes import input_runs, quantized, references_for, task_for
from floatproof.auditing.tally import decibels
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.extent import WHOLE
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.exact.recipes import CAST
from floatproof.reports.audit import SurveyReport, SurveyResult, TensorError
from floatproof.reports.schema import current_environment
from floatproof.sources.checkpoints.opening import open_checkpoint, read_npy
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges
from floatproof.sources.checkpoints.pairing import PairedWeight
from floatproof.sources.checkpoints.recognition import Declarations, Recognition
from floatproof.sources.checkpoints.weight import MAX_ROW, Sides, Weight

SAMPLE = 1 << 23
"""The number of values that are quantized, unless all are asked for."""
_PLAIN = ("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")
_WORST = 5
Choice = tuple[AnyFormat, str]
"""A format, and the name of one of its recipes."""


class WeightErrors(NamedTuple):
    """One weight's energies, scaled up from its sample. The arrays have an item for each recipe."""

    name: str
    measured: int
    signal: float
    noises: Array
    nonfinite: Array


class _Limits(Amax):
    """An original's largest magnitudes, and the extremes of the tall groups of integer formats."""

    def __init__(self, original: Original) -> None:
        super().__init__(original)
        self._inputs = cache(partial(Inputs, original, source=original.format))

    def extremes(self, matrix: int, format: IntegerFormat) -> Extremes:
        if format.is_symmetric and format.group == WHOLE:
            amax = np.full((_sides(self.original).rows, 1), self.in_matrix(matrix), np.float32)
            return Extremes(-amax, amax, amax)
        return self._inputs(format).whole(matrix)


class Survey:
    def __init__(self, given: str, to: Sequence[str], only: Iterable[str], catalog: Catalog) -> None:
        usual: list[AnyFormat] = [
            *map(catalog.scalar, _PLAIN),
            *catalog.scaled.values(),
            *catalog.blocks.values(),
            *(format for format in catalog.integers.values() if format.recipes),
        ]
        self._given, self._formats = given, list(dict.fromkeys(map(catalog.find, to))) or usual
        self._choices = [
            (format, recipe) for format in self._formats for recipe in _recipes(format, bool(to))
        ]
        for format in self._formats:
            element_of(format).require_float64_range()
            if (
                isinstance(format, ScaledFormat)
                and format.tensor_scale
                and format.tensor_scale.extent != WHOLE
            ):
                raise InputError(
                    f"{format.name} has several tensor scales per tensor, which survey does not support"
                )
        self.files, paired_weights = _read_weights(given, catalog)
        paired_weights = chosen(paired_weights, only)
        readable = [paired for paired in paired_weights if paired.originals]
        self._weights = [paired for paired in readable if len(paired.weight.shape) > 1] or readable
        self._left_out = len(paired_weights) - len(self._weights)
        if not self._weights:
            raise InputError(f"{given} has no weights in a float format, in rows of up to {MAX_ROW:,} values")

    def run(
        self, full: bool, jobs: int | None, scheduler: str | None, progress: Callable[[float], None]
    ) -> SurveyReport:
        sides = [_sides(paired.originals[0]) for paired in self._weights]
        total, choices = sum(map(math.prod, sides)), self._choices
        share = 1.0 if full else min(SAMPLE / total, 1.0)
        items = [(paired, int(paired.weight.size * share * len(choices))) for paired in self._weights]
        pieces = map_in_parallel(partial(_measure_all, choices, share), items, jobs, scheduler, progress)
        measured = [weight for piece in pieces for weight in piece]
        if not any(weight.signal for weight in measured):
            raise InputError(f"{self._given} has no finite, nonzero weight")
        results = []
        for index, (format, recipe) in enumerate(choices):
            errors = [
                TensorError(name=weight.name, sqnr_db=decibels(weight.signal, weight.noises[index]))
                for weight in measured
            ]
            inexact = [
                (error.sqnr_db, number) for number, error in enumerate(errors) if error.sqnr_db is not None
            ]
            result = SurveyResult(
                format=format.name,
                recipe=recipe,
                bits_per_weight=round(sum(_bits(format, shape) for shape in sides) / total, 4),
                sqnr_db=decibels(
                    sum(weight.signal for weight in measured),
                    sum(weight.noises[index] for weight in measured),
                ),
                spoilt=sum(int(weight.nonfinite[index]) for weight in measured),
                worst=[errors[number] for _, number in sorted(inexact)[:_WORST]],
            )
            results.append(result)
        return SurveyReport(
            checkpoint=self._given,
            environment=current_environment(""),
            tensors=len(sides),
            weights=total,
            measured=sum(weight.measured for weight in measured),
            results=results,
            notes=list(self._notes(share)),
        )

    def _notes(self, share: float) -> Iterator[str]:
        if share < 1:
            yield (
                "These are estimates from evenly spaced rows of each tensor. "
                "To quantize every row, add --full."
            )
        if searched := [
            format.name
            for format in self._formats
            if isinstance(format, IntegerFormat) and format.is_searched
        ]:
            yield (
                f"The real quantizer searches for the scales of {', '.join(searched)}. "
                "The survey takes them from each "
                "group's extremes, without a search, so the real error is somewhat smaller."
            )
        widths = {_sides(paired.originals[0]).columns for paired in self._weights}
        with_blocks = (
            format for format in self._formats if isinstance(format, IntegerFormat) and format.pieces
        )
        if unfit := [
            format.name for format in with_blocks if any(width % format.multiple for width in widths)
        ]:
            yield (
                f"Some rows are not whole blocks of {', '.join(unfit)}, so the real quantizer would give "
                "those tensors another format. The survey fills their last block with zeros."
            )
        if self._left_out:
            yield f"Skipped {self._left_out:,} tensors that are one-dimensional or cannot be read as floats."
        if any(
            element_of(paired.weight.format).bits < 16 for paired in self._weights if paired.weight.format
        ):
            yield (
                "Some weights are already quantized. "
                "Their errors show the effect of quantizing them a second time."
            )


def _read_weights(given: str, catalog: Catalog) -> tuple[list[Path], list[PairedWeight]]:
    if given.lower().endswith(".npy"):
        arrays = read_npy(Path(given))
        return [Path(given)], [PairedWeight(weight.name, weight, (original,)) for weight, original in arrays]
    checkpoint = open_checkpoint(given)
    checkpoint.require_whole(given)

    def paired(weight: Weight) -> PairedWeight:
        # A vector is stored as a column, and is quantized as a row.
        original = Original.of(weight, len(weight.shape) == 1 and isinstance(weight.format, Format))
        is_readable = weight.format and weight.size and _sides(original).columns <= MAX_ROW
        return PairedWeight(weight.name, weight, (original,) if is_readable else ())

    return checkpoint.files, list(
        map(paired, Recognition(checkpoint, Declarations.of(catalog)).weights.values())
    )


def _recipes(format: AnyFormat, is_named: bool) -> list[str]:
    """The recipes to try. An integer format that the user did not name gets only its default."""
    if isinstance(format, IntegerFormat):
        default = format.recipe().name
        return list(format.recipes) if is_named else [default]
    return list(format.recipes) if isinstance(format, ScaledFormat) else ["cast"]


def _sides(original: Original) -> Sides:
    assert original.sides is not None
    return original.sides


def _bits(format: AnyFormat, sides: Sides) -> int:
    if isinstance(format, Format):
        return format.bits * math.prod(sides)
    if isinstance(format, IntegerFormat):
        if format.pieces:
            return round(format.bits_per_value * math.prod(sides))
        fields = (format.codes, *format.fields)
        return sides.matrices * sum(
            field.format.bits * math.prod(field.counts(sides[1:])) for field in fields
        )
    levels = [(format.scale, format.extent), *filter(None, [format.tensor_scale])]
    matrices, *shape = sides
    scales = sum(8 * -(-scale.bits // 8) * math.prod(extent.counts(tuple(shape))) for scale, extent in levels)
    return format.element.bits * math.prod(sides) + matrices * scales


def _measure_all(
    choices: Sequence[Choice], share: float, paired_weights: Sequence[PairedWeight]
) -> list[WeightErrors]:
    with np.errstate(all="ignore"):
        return [_measure(choices, share, paired) for paired in paired_weights]


def _measure(choices: Sequence[Choice], share: float, paired: PairedWeight) -> WeightErrors:
    (original,), by_format = paired.originals, dict[AnyFormat, list[str]]()
    for format, recipe in choices:
        by_format.setdefault(format, []).append(recipe)
    amaxes, signal, measured = _Limits(original), 0.0, 0
    noises, nonfinite = np.zeros(len(choices)), np.zeros(len(choices), np.int64)
    for inputs in _sample(original, share):
        if not np.isfinite(amaxes.in_matrix(inputs.matrix)):
            raise InputError(f"{paired.name} holds NaN or Inf, so its error cannot be measured")
        signal, measured = signal + energy(inputs.values), measured + inputs.codes.size
        outputs = (
            values for choice in by_format.items() for values in _under_each_recipe(inputs, *choice, amaxes)
        )
        for index, values in enumerate(outputs):
            errors = values - inputs.values
            if not np.isfinite(noise := energy(errors)):
                nonfinite[index] += (~np.isfinite(errors)).sum()
                noise = energy(errors[np.isfinite(errors)])
            noises[index] += noise
    whole = paired.weight.size / measured
    return WeightErrors(paired.name, measured, signal * whole, noises * whole, nonfinite)


def _sample(original: Original, share: float) -> Iterator[OriginalRows]:
    sides = _sides(original)
    # An odd step does not fall into a model's own period, such as the rows of a head.
    step = math.ceil(1 / share) | 1
    for matrix in range(sides.matrices):
        for start, stop in row_ranges(0, sides.rows, sides.columns, min(BAND * step, SLAB)):
            yield OriginalRows(
                matrix, start, original.read(matrix, start, stop)[::step].copy(), original.format, step
            )


def _under_each_recipe(
    inputs: OriginalRows, format: AnyFormat, recipes: list[str], amaxes: _Limits
) -> Iterator[Array]:
    """The values that each of a format's recipes makes of some rows."""
    if isinstance(format, Format):
        yield inputs.values if format.holds(inputs.format) else rounded(inputs.values, format, CAST)
        return
    if isinstance(format, IntegerFormat):
        values = as_float32(inputs.codes, inputs.format)
        extremes = Extremes.in_rows(values, format)
        if format.group.rows != 1:
            extremes = amaxes.extremes(inputs.matrix, format).map(
                lambda rows: rows[inputs.start :: inputs.step][: len(values)]
            )
        for name in recipes:
            quantizer = IntegerQuantizer(format, format.recipes[name], inputs.format)
            yield quantizer.rows(values, quantizer.steps(extremes)).values
        return
    task, tiling = task_for(inputs.format, format), Tiling(inputs.codes.shape, format.extent)
    runs = input_runs(task, inputs, amaxes, format.tensor_scale is not None, tiling)
    for recipe in format.recipes.values():
        yield tiling.joined(quantized(references_for(task, recipe)[0], runs).values)
