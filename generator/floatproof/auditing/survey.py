"""`survey`: the error that each format and recipe would give some weights."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.attempts import decoded, input_runs, own_outputs, references_for, task_for
from floatproof.auditing.audit import chosen
from floatproof.auditing.largest import Largest
from floatproof.auditing.pair import BAND, Inputs, energy
from floatproof.auditing.spreading import spread
from floatproof.auditing.tally import decibels
from floatproof.catalog.block import WHOLE, AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.recipes import CAST
from floatproof.reports.audit import SurveyReport, SurveyResult, TensorError
from floatproof.reports.schema import current_environment
from floatproof.sources.checkpoints.declared import Declared
from floatproof.sources.checkpoints.npy_file import read_npy
from floatproof.sources.checkpoints.opening import open_checkpoint
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges
from floatproof.sources.checkpoints.pairing import Subject
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.weight import MAX_ROW, Sides, Weight, element_of

SAMPLE = 1 << 23
"""The values that are quantized, unless all are asked for."""
_PLAIN = ("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")
_WORST = 5


class Measured(NamedTuple):
    """Of one weight, scaled up from its sample. The arrays have an item for each format and recipe."""

    name: str
    measured: int
    signal: float
    noises: Array
    spoilt: Array


class Survey:
    def __init__(self, given: str, to: Sequence[str], only: Iterable[str], catalog: Catalog) -> None:
        usual: list[AnyFormat] = [
            *map(catalog.scalar, _PLAIN),
            *catalog.scaled.values(),
            *catalog.blocks.values(),
        ]
        self._given, self._formats = given, list(dict.fromkeys(map(catalog.find, to))) or usual
        for format in self._formats:
            element_of(format).require_float64_range()
            if (
                isinstance(format, ScaledFormat)
                and format.tensor_scale
                and format.tensor_scale.extent != WHOLE
            ):
                raise InputError(
                    f"{format.name} has several tensor scales in a tensor, which is not surveyed"
                )
        self.files, subjects = _subjects(given, catalog)
        subjects = chosen(subjects, only)
        readable = [one for one in subjects if one.originals]
        self._subjects = [one for one in readable if len(one.weight.shape) > 1] or readable
        self._left_out = len(subjects) - len(self._subjects)
        if not self._subjects:
            raise InputError(f"{given} has no weights in a float format, in rows of up to {MAX_ROW:,} values")

    def run(
        self, full: bool, jobs: int | None, scheduler: str | None, progress: Callable[[float], None]
    ) -> SurveyReport:
        sides = [_sides(subject.originals[0]) for subject in self._subjects]
        total, choices = sum(map(math.prod, sides)), list(_choices(self._formats))
        share = 1.0 if full else min(SAMPLE / total, 1.0)
        items = [(one, int(one.weight.size * share * len(choices))) for one in self._subjects]
        pieces = spread(partial(_measure_all, self._formats, share), items, jobs, scheduler, progress)
        measured = [one for piece in pieces for one in piece]
        if not any(one.signal for one in measured):
            raise InputError(f"{self._given} has no finite weight but zero")
        results = []
        for index, (format, recipe) in enumerate(choices):
            errors = [
                TensorError(name=one.name, sqnr_db=decibels(one.signal, one.noises[index]))
                for one in measured
            ]
            inexact = [
                (error.sqnr_db, number) for number, error in enumerate(errors) if error.sqnr_db is not None
            ]
            result = SurveyResult(
                format=format.name,
                recipe=recipe,
                bits_per_weight=round(sum(_bits(format, one) for one in sides) / total, 4),
                sqnr_db=decibels(
                    sum(one.signal for one in measured), sum(one.noises[index] for one in measured)
                ),
                spoilt=sum(int(one.spoilt[index]) for one in measured),
                worst=[errors[number] for _, number in sorted(inexact)[:_WORST]],
            )
            results.append(result)
        return SurveyReport(
            checkpoint=self._given,
            environment=current_environment(""),
            tensors=len(sides),
            weights=total,
            measured=sum(one.measured for one in measured),
            results=results,
            notes=list(self._notes(share)),
        )

    def _notes(self, share: float) -> Iterator[str]:
        if share < 1:
            yield "These are estimates from evenly spaced rows of each tensor. --full quantizes every row."
        if self._left_out:
            yield f"Left out: {self._left_out:,} tensors that are vectors, or cannot be read as floats."
        if any(element_of(one.weight.format).bits < 16 for one in self._subjects if one.weight.format):
            yield "Some weights are quantized already, so the errors are those of quantizing them again."


def _subjects(given: str, catalog: Catalog) -> tuple[list[Path], list[Subject]]:
    if given.lower().endswith(".npy"):
        found = read_npy(Path(given))
        return [Path(given)], [Subject(weight.name, weight, (original,)) for weight, original in found]
    checkpoint = open_checkpoint(given)
    checkpoint.require_whole(given)

    def subject(weight: Weight) -> Subject:
        # A vector is stored as a column, and is quantized as a row.
        original = Original.of(weight, len(weight.shape) == 1 and isinstance(weight.format, Format))
        is_readable = weight.format and weight.size and _sides(original).columns <= MAX_ROW
        return Subject(weight.name, weight, (original,) if is_readable else ())

    return checkpoint.files, list(
        map(subject, Recognition(checkpoint, Declared.of(catalog)).weights.values())
    )


def _choices(formats: Sequence[AnyFormat]) -> Iterator[tuple[AnyFormat, str]]:
    for format in formats:
        yield from (
            (format, name) for name in (format.recipes if isinstance(format, ScaledFormat) else ["cast"])
        )


def _sides(original: Original) -> Sides:
    assert original.sides is not None
    return original.sides


def _bits(format: AnyFormat, sides: Sides) -> int:
    if isinstance(format, Format):
        return format.bits * math.prod(sides)
    levels = [(format.scale, format.extent), *filter(None, [format.tensor_scale])]
    matrices, *shape = sides
    scales = sum(8 * -(-scale.bits // 8) * math.prod(extent.counts(tuple(shape))) for scale, extent in levels)
    return format.element.bits * math.prod(sides) + matrices * scales


def _measure_all(formats: Sequence[AnyFormat], share: float, subjects: Sequence[Subject]) -> list[Measured]:
    with np.errstate(all="ignore"):
        return [_measure(formats, share, subject) for subject in subjects]


def _measure(formats: Sequence[AnyFormat], share: float, subject: Subject) -> Measured:
    (original,), choices = subject.originals, len(list(_choices(formats)))
    largest, signal, measured = Largest(original), 0.0, 0
    noises, spoilt = np.zeros(choices), np.zeros(choices, np.int64)
    for inputs in _sample(original, share):
        if not np.isfinite(largest.in_matrix(inputs.matrix)):
            raise InputError(f"{subject.name} holds NaN or Inf, so its error cannot be measured")
        signal, measured = signal + energy(inputs.values), measured + inputs.codes.size
        outputs = (values for format in formats for values in _quantized(inputs, format, largest))
        for index, values in enumerate(outputs):
            errors = values - inputs.values
            if not np.isfinite(noise := energy(errors)):
                spoilt[index] += (~np.isfinite(errors)).sum()
                noise = energy(errors[np.isfinite(errors)])
            noises[index] += noise
    whole = subject.weight.size / measured
    return Measured(subject.name, measured, signal * whole, noises * whole, spoilt)


def _sample(original: Original, share: float) -> Iterator[Inputs]:
    sides = _sides(original)
    # An odd step does not fall into a model's own period, such as the rows of a head.
    step = math.ceil(1 / share) | 1
    for matrix in range(sides.matrices):
        for start, stop in row_ranges(0, sides.rows, sides.columns, min(BAND * step, SLAB)):
            yield Inputs(
                matrix, start, original.read(matrix, start, stop)[::step].copy(), original.format, step
            )


def _quantized(inputs: Inputs, format: AnyFormat, largest: Largest) -> Iterator[Array]:
    """Under each recipe."""
    if isinstance(format, Format):
        yield inputs.values if format.holds(inputs.format) else rounded(inputs.values, format, CAST)
        return
    task, tiling = task_for(inputs.format, format), Tiling(inputs.codes.shape, format.extent)
    runs = input_runs(task, inputs, largest, format.tensor_scale is not None, tiling)
    for recipe in format.recipes.values():
        yield tiling.joined(decoded(own_outputs(references_for(task, recipe)[0], runs)))
