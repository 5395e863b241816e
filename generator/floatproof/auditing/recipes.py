"""The search for a recipe that gives every scale and code of a weight, or else for the nearest one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import product
from typing import Generic, Protocol, TypeVar

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.arrays.magnitudes import nearest_codes, rounded, values_of
from floatproof.arrays.runs import Levels, largest_ranks, write_elements
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.pair import Amax, Band, OriginalRows, Pair, SharedAmax
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import SelfCheckError
from floatproof.catalog.extent import Extent
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Recipe
from floatproof.exact.recipes import IEEE
from floatproof.operations.quantize.batch import compare_scales
from floatproof.operations.quantize.recipes import at_fault
from floatproof.operations.quantize.reference import QuantizerReference, references_to
from floatproof.operations.tensors.batch import Runs
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.task import TensorParameters
from floatproof.sources.checkpoints.weight import Rows

LOADED_AS = ("bfloat16", "float16", "float32")
"""The types that a writer may have held the weights in, whatever the original's files have."""
_FEW_RUNS = 128
"""The number of runs that tells most candidates apart."""
_FINALISTS = 6
_SCALE_WEIGHT = 8
"""The number of wrong codes that count as much as one wrong scale."""


def converted(codes: Array, source: Format, to: Format) -> Array:
    return codes if source == to else nearest_codes(values_of(codes, source), to, IEEE)


def task_for(source: Format, format: ScaledFormat, divides: bool = False) -> QuantizeTensor:
    return QuantizeTensor((source,), format, TensorParameters(scales_divide=divides, fits_parameters=False))


def input_runs(
    task: QuantizeTensor, inputs: OriginalRows, amaxes: Amax, has_tensor_scale: bool, tiling: Tiling
) -> Runs:
    """Some rows of an original as a quantizer's input: runs, each with its block's largest magnitude."""
    source, extent = task.source, task.to.extent
    in_a_row, codes = Extent(1, extent.columns), tiling.runs(converted(inputs.codes, inputs.format, source))
    if extent.rows == 1:
        amax = tiling.largest(largest_ranks(codes, source, uses_started_kernels(codes.size)), in_a_row)
    else:
        grid = amaxes.in_blocks(inputs.matrix, extent)
        rows = np.zeros(1, int)
        if extent.rows:
            rows = (inputs.start + inputs.step * np.arange(len(inputs.codes))) // extent.rows
        amax = nearest_codes(grid[rows[0] : rows[-1] + 1], source, IEEE)[rows - rows[0]]
    tensor_amax = np.array(np.nan)
    if has_tensor_scale:
        tensor_amax = rounded(np.array(amaxes.in_matrix(inputs.matrix)), source)
    arrays = {
        "input": codes,
        "present": tiling.runs(np.ones(inputs.codes.shape, bool)),
        "amax": tiling.spread(amax, in_a_row),
        "tensor_amax": np.full(len(codes), tensor_amax),
    }
    return Runs(task, arrays)


def quantized(reference: QuantizerReference, runs: Runs) -> Rows:
    """What a recipe makes of some runs, whatever was stored. Each run is one row of the result."""
    scaling, divides = reference.scaling, runs.task.tensor_scale_divides
    held = stored = np.ones(1)
    if runs.tensor_amax[0] > 0:
        held = scaling.derived_tensor(runs.tensor_amax[:1])
        stored = scaling.switched(held, divides)
    scales = scaling.scales(runs.amax, held)
    codes = scaling.elements(runs.values, runs.amax, scales, held, reference.mode)
    return Rows(scaling.block, codes, scales[:, None], stored[0], 1 / stored[0] if divides else stored[0])


def stored_rows(runs: Runs) -> Rows:
    """What the checkpoint stores for some runs of one matrix. Each run is one row of the result."""
    return Rows(runs.task.to, runs.codes, runs.scales[:, None], runs.tensor_scale[0], runs.multiplier[0])


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way in which a weight may have been made: a recipe, a type of the weights, and an amax."""

    reference: QuantizerReference
    amaxes: Amax

    @property
    def task(self) -> QuantizeTensor:
        assert isinstance(self.reference.task, QuantizeTensor)
        return self.reference.task

    @property
    def recipe(self) -> Recipe:
        return self.reference.scaling.recipe

    @property
    def conditions(self) -> str:
        """What the candidate assumes beyond its recipe, in words, such as another type of the weights."""
        is_converted = self.task.source != self.amaxes.original.format
        words = (f"the weights in {self.task.source.name}" if is_converted else "", self.amaxes.words)
        return " and ".join(filter(None, words))

    def runs(self, band: Band, long_runs: bool = False) -> Runs:
        """A band as the judge of a check takes it: its original and its stored codes, cut into runs."""
        stored, tiling = band.stored, Tiling(band.stored.codes.shape, self.task.to.extent, long_runs)
        key = (self.task.source, self.amaxes, tiling.width)
        if key not in band.runs:
            runs = input_runs(self.task, band.original, self.amaxes, stored.tensor_scale is not None, tiling)
            outputs = {
                "codes": tiling.runs(stored.codes),
                "scales": tiling.spread(stored.scales, Extent(1, self.task.to.extent.columns)),
                "tensor_scale": np.full(
                    len(runs), 1.0 if stored.tensor_scale is None else stored.tensor_scale
                ),
            }
            band.runs[key] = Runs(self.task, runs.arrays | outputs)
        return band.runs[key]

    def gives(self, band: Band) -> bool:
        """Whether it gives every scale and code, even under a scale of zero, where a check allows any."""
        runs, scaling = self.runs(band, long_runs=True), self.reference.scaling
        compared = compare_scales(runs, scaling)
        if compared.wrong_tensor_scales.any() or compared.wrong_scales.any():
            return False
        levels = Levels(runs.amax, compared.chosen, compared.held)
        codes = np.empty(runs.inputs.shape, unsigned(scaling.block.element.bits))
        write_elements(
            codes, scaling, runs.inputs, levels, uses_started_kernels(codes.size), self.reference.mode
        )
        differs = codes != runs.codes
        return not (differs.any() and (differs & runs.present).any())

    def shows_its_fault(self, band: Band) -> bool:
        return bool(at_fault(self.reference, self.runs(band, long_runs=True)).any())

    def other_scales(self, runs: Runs) -> int:
        """The number of runs whose scale, or tensor scale, is not this candidate's."""
        compared = compare_scales(runs, self.reference.scaling)
        return int((compared.wrong_scales | compared.wrong_tensor_scales).sum())

    def distance(self, runs: Runs) -> int:
        """A count of the scales and codes that are not this candidate's.

        The codes are made under the candidate's own scales, so a fault in one leaves the other to tell it.
        """
        expected = quantized(self.reference, runs)
        differs = [expected.scales[:, 0] != runs.scales, expected.tensor_scale != runs.tensor_scale]
        other_scales = (np.array(differs) & (runs.amax > 0)).sum()
        return int(_SCALE_WEIGHT * other_scales + ((expected.codes != runs.codes) & runs.present).sum())


def candidates_for(pair: Pair) -> Iterator[Candidate]:
    """The candidates for a weight. First come its writer's own recipes, on the original as it is."""
    weight, format, original = pair.weight, pair.format, pair.original
    assert original is not None
    sharings = _sharings(pair, pair.amax_of(original))
    recipes = list(format.recipes.values())
    writers = [recipe for glob in weight.recipes for recipe in recipes if fnmatchcase(recipe.name, glob)]
    others = [recipe for recipe in recipes if recipe not in writers]
    converting = [builtin(name) for name in LOADED_AS if builtin(name) != original.format]
    if original.is_rescaled:
        converting = []
    stages = [(original.format, writers), (original.format, others)]
    stages += [(source, writers or others) for source in converting]
    return (
        Candidate(reference, amaxes)
        for source, chosen in stages
        for amaxes, recipe in product(sharings, chosen)
        for reference in references_for(task_for(source, format, weight.scales_divide), recipe)
    )


def _sharings(pair: Pair, own: Amax) -> list[Amax]:
    """The largest magnitudes that a scale may come from: the weight's, its fused group's or its stack's."""
    weight, sharings = pair.weight, [own]
    if not (weight.tensor_scale or weight.grid == (1, 1)):
        return sharings
    group, is_a_stack = [own, *map(pair.amax_of, pair.fused)], weight.sides.matrices > 1
    if pair.fused:
        sharings.append(SharedAmax(own, group, is_of_the_stack=False))
    if is_a_stack:
        sharings.append(SharedAmax(own, [own], is_of_the_stack=True))
    if is_a_stack and pair.fused:
        sharings.append(SharedAmax(own, group, is_of_the_stack=True))
    return sharings


@lru_cache(maxsize=1024)
def references_for(task: QuantizeTensor, recipe: Recipe) -> list[QuantizerReference]:
    return references_to(task, [recipe])


class Testable(Protocol):
    def gives(self, band: Band) -> bool: ...
    def shows_its_fault(self, band: Band) -> bool: ...


C = TypeVar("C", bound=Testable)


class RecipeSearch(Generic[C]):
    """The search for a candidate that gives every band. One that is refuted is never tried again."""

    def __init__(self, pair: Pair, slabs: Iterable[Band], candidates: Iterable[C]) -> None:
        """Search in the pair's slabs. It takes them all, even after the last candidate has failed."""
        self._untried = iter(candidates)
        self.match: C | None = next(self._untried, None)
        self.refuting_bands: list[Band] = []
        """The last few bands at which candidates failed."""
        self.shows_its_fault = False
        """Whether some block shows the fault that the recipe is known for."""
        while self._changes_midway(slabs) and self.match:
            slabs = pair.slabs()

    def _changes_midway(self, slabs: Iterable[Band]) -> bool:
        """Go through the slabs, and say whether the match has yet to be tried on the earlier ones."""
        has_changed = False
        for number, slab in enumerate(slabs):
            while self.match and not self.match.gives(slab):
                band = next((band for band in slab.parts() if not self.match.gives(band)), None)
                if band is None:
                    raise SelfCheckError("Floatproof's compiled kernels disagree with its NumPy code")
                # One row refutes most candidates, and costs far less than the band.
                row = band[0:1]
                self.match = next(
                    (other for other in self._untried if other.gives(row) and other.gives(band)), None
                )
                self.refuting_bands = [*self.refuting_bands[-2:], band]
                self.shows_its_fault, has_changed = False, number > 0
            if self.match:
                self.shows_its_fault |= self.match.shows_its_fault(slab)
        return has_changed


def nearest_by_scales(candidates: Iterable[Candidate], band: Band) -> Candidate:
    """The candidate that gives the most scales of a band. It serves where the codes follow no recipe."""
    counts = {}
    for candidate in candidates:
        counts[candidate] = candidate.other_scales(candidate.runs(band, long_runs=True))
        if not counts[candidate]:
            break
    return min(counts, key=counts.__getitem__)


def nearest(candidates: Sequence[Candidate], bands: Sequence[Band]) -> Candidate:
    """The candidate that gives the most scales and codes of some bands of one matrix."""
    joined: dict[object, Runs] = {}

    def distance(candidate: Candidate, run_count: int) -> int:
        key = (candidate.task.source, candidate.amaxes)
        if key not in joined:
            arrays = [candidate.runs(band).arrays for band in bands]
            joined[key] = Runs(
                candidate.task,
                {name: np.concatenate([of_band[name] for of_band in arrays]) for name in arrays[0]},
            )
        if (key, run_count) not in joined:
            joined[key, run_count] = joined[key][:: (len(joined[key]) // run_count) | 1]
        return candidate.distance(joined[key, run_count])

    finalists = sorted(candidates, key=lambda candidate: distance(candidate, _FEW_RUNS))[:_FINALISTS]
    return min(
        finalists, key=lambda candidate: (distance(candidate, _FEW_RUNS**2), candidates.index(candidate))
    )
