"""The ways in which a weight may have been made, each judged by the reference of a quantizer of tensors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import product

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.arrays.magnitudes import nearest_codes, rounded, values_of
from floatproof.arrays.runs import Levels, largest_ranks, write_elements
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.largest import Largest, Shared
from floatproof.auditing.pair import Band, Inputs, Pair
from floatproof.catalog.block import Extent, ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import SelfCheckError
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Recipe
from floatproof.exact.recipes import IEEE
from floatproof.operations.quantize.batch import compare_scales
from floatproof.operations.quantize.recipes import at_fault
from floatproof.operations.quantize.reference import QuantizerReference, references_to
from floatproof.operations.tensors.batch import Runs
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.task import TensorParameters

LOADED_AS = ("bfloat16", "float16", "float32")
"""The types that a writer may have held the weights in, whatever the original's files have."""
_GLANCE = 128
"""So many runs tell most attempts apart."""
_FINALISTS = 6
_SCALE_WEIGHT = 8
"""In codes."""


def converted(codes: Array, source: Format, to: Format) -> Array:
    return codes if source == to else nearest_codes(values_of(codes, source), to, IEEE)


def task_for(source: Format, format: ScaledFormat, divides: bool = False) -> QuantizeTensor:
    return QuantizeTensor((source,), format, TensorParameters(scales_divide=divides, fits_parameters=False))


def input_runs(
    task: QuantizeTensor, inputs: Inputs, largest: Largest, has_tensor_scale: bool, tiling: Tiling
) -> Runs:
    """Without outputs as yet."""
    source, extent = task.source, task.to.extent
    in_a_row, codes = Extent(1, extent.columns), tiling.runs(converted(inputs.codes, inputs.format, source))
    if extent.rows == 1:
        amax = tiling.largest(largest_ranks(codes, source, uses_started_kernels(codes.size)), in_a_row)
    else:
        grid = largest.in_blocks(inputs.matrix, extent)
        rows = np.zeros(1, int)
        if extent.rows:
            rows = (inputs.start + inputs.step * np.arange(len(inputs.codes))) // extent.rows
        amax = nearest_codes(grid[rows[0] : rows[-1] + 1], source, IEEE)[rows - rows[0]]
    tensor_amax = np.array(np.nan)
    if has_tensor_scale:
        tensor_amax = rounded(np.array(largest.in_matrix(inputs.matrix)), source)
    arrays = {
        "input": codes,
        "present": tiling.runs(np.ones(inputs.codes.shape, bool)),
        "amax": tiling.spread(amax, in_a_row),
        "tensor_amax": np.full(len(codes), tensor_amax),
    }
    return Runs(task, arrays)


def own_outputs(reference: QuantizerReference, runs: Runs) -> Runs:
    """What the recipe makes of the inputs, whatever was stored."""
    scaling, task = reference.scaling, runs.task
    held = stored = np.ones(1)
    if runs.tensor_amax[0] > 0:
        held = scaling.derived_tensor(runs.tensor_amax[:1])
        stored = scaling.switched(held, task.tensor_scale_divides)
    scales = scaling.scales(runs.amax, held)
    codes = scaling.elements(runs.values, runs.amax, scales, held, reference.mode)
    outputs = {"scales": scales, "codes": codes, "tensor_scale": np.broadcast_to(stored, len(runs))}
    return Runs(task, runs.arrays | outputs)


def factors_of(runs: Runs) -> Array:
    return np.asarray(runs.scale_values * runs.multiplier)


def decoded(runs: Runs) -> Array:
    return np.where(runs.present, runs.element_values * factors_of(runs)[:, None], 0)


@dataclass(frozen=True, eq=False)
class Attempt:
    reference: QuantizerReference
    largest: Largest

    @property
    def task(self) -> QuantizeTensor:
        assert isinstance(self.reference.task, QuantizeTensor)
        return self.reference.task

    @property
    def recipe(self) -> Recipe:
        return self.reference.scaling.recipe

    @property
    def conditions(self) -> str:
        """How it departs from the recipe on the original as that is stored."""
        is_converted = self.task.source != self.largest.original.format
        found = (f"the weights in {self.task.source.name}" if is_converted else "", self.largest.words)
        return " and ".join(filter(None, found))

    def runs(self, band: Band, long_runs: bool = False) -> Runs:
        stored, tiling = band.stored, Tiling(band.stored.codes.shape, self.task.to.extent, long_runs)
        key = (self.task.source, self.largest, tiling.width)
        if key not in band.runs:
            runs = input_runs(self.task, band.original, self.largest, stored.tensor_scale is not None, tiling)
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
        """Every scale and every code, even those under a scale of zero, which a check leaves free."""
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

    def other_scales(self, runs: Runs) -> int:
        compared = compare_scales(runs, self.reference.scaling)
        return int((compared.wrong_scales | compared.wrong_tensor_scales).sum())

    def distance(self, runs: Runs) -> int:
        """Scales and codes count apart, so that a fault in one leaves the other to tell the recipe."""
        own = own_outputs(self.reference, runs)
        is_used = runs.amax > 0
        other_scales = np.array([own.scales != runs.scales, own.tensor_scale != runs.tensor_scale]) & is_used
        return int(_SCALE_WEIGHT * other_scales.sum() + ((own.codes != runs.codes) & runs.present).sum())


def attempts_at(pair: Pair) -> Iterator[Attempt]:
    """The likeliest first: the writer's own recipes, on the original as it is."""
    weight, format, original = pair.weight, pair.format, pair.original
    assert original is not None
    sharings = _sharings(pair, pair.largest_of(original))
    recipes = list(format.recipes.values())
    writers = [one for glob in weight.recipes for one in recipes if fnmatchcase(one.name, glob)]
    others = [one for one in recipes if one not in writers]
    converting = [builtin(name) for name in LOADED_AS if builtin(name) != original.format]
    if original.is_rescaled:
        converting = []
    stages = [(original.format, writers), (original.format, others)]
    stages += [(source, writers or others) for source in converting]
    return (
        Attempt(reference, largest)
        for source, chosen in stages
        for largest, recipe in product(sharings, chosen)
        for reference in references_for(task_for(source, format, weight.scales_divide), recipe)
    )


def _sharings(pair: Pair, own: Largest) -> list[Largest]:
    weight, found = pair.weight, [own]
    if not (weight.tensor_scale or weight.grid == (1, 1)):
        return found
    group, is_a_stack = [own, *map(pair.largest_of, pair.fused)], weight.sides.matrices > 1
    if pair.fused:
        found.append(Shared(own, group, is_of_the_stack=False))
    if is_a_stack:
        found.append(Shared(own, [own], is_of_the_stack=True))
    if is_a_stack and pair.fused:
        found.append(Shared(own, group, is_of_the_stack=True))
    return found


@lru_cache(maxsize=1024)
def references_for(task: QuantizeTensor, recipe: Recipe) -> list[QuantizerReference]:
    return references_to(task, [recipe])


class Proof:
    """The search for an attempt that gives every band. One that is refuted is never tried again."""

    def __init__(self, pair: Pair, slabs: Iterable[Band], attempts: Iterable[Attempt]) -> None:
        """`slabs` are the pair's. They are all gone through, once."""
        self._untried = iter(attempts)
        self.found: Attempt | None = next(self._untried, None)
        self.telling: list[Band] = []
        """Some bands at which attempts failed."""
        self.shows_its_fault = False
        """Whether some block shows the fault that the recipe is known for."""
        while self._changes_midway(slabs) and self.found:
            slabs = pair.slabs()

    def _changes_midway(self, slabs: Iterable[Band]) -> bool:
        """If so, the attempt that took over has yet to be tried on the earlier slabs."""
        has_changed = False
        for number, slab in enumerate(slabs):
            while self.found and not self.found.gives(slab):
                band = next((band for band in slab.parts() if not self.found.gives(band)), None)
                if band is None:
                    raise SelfCheckError("Floatproof's kernels contradict its NumPy path")
                # One row refutes most attempts, and costs far less than the band.
                row = band[0:1]
                self.found = next((one for one in self._untried if one.gives(row) and one.gives(band)), None)
                self.telling = [*self.telling[-2:], band]
                self.shows_its_fault, has_changed = False, number > 0
            if self.found:
                runs = self.found.runs(slab, long_runs=True)
                self.shows_its_fault |= bool(at_fault(self.found.reference, runs).any())
        return has_changed


def nearest_by_scales(attempts: Iterable[Attempt], band: Band) -> Attempt:
    """Where the codes follow no recipe, only the scales can tell one."""
    counts = {}
    for attempt in attempts:
        counts[attempt] = attempt.other_scales(attempt.runs(band, long_runs=True))
        if not counts[attempt]:
            break
    return min(counts, key=counts.__getitem__)


def nearest(attempts: Sequence[Attempt], bands: Sequence[Band]) -> Attempt:
    """The attempt that gives the most scales and codes of some bands of one matrix."""
    joined: dict[object, Runs] = {}

    def distance(one: Attempt, most: int) -> int:
        key = (one.task.source, one.largest)
        if key not in joined:
            arrays = [one.runs(band).arrays for band in bands]
            joined[key] = Runs(
                one.task, {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
            )
        if (key, most) not in joined:
            joined[key, most] = joined[key][:: (len(joined[key]) // most) | 1]
        return one.distance(joined[key, most])

    finalists = sorted(attempts, key=lambda one: distance(one, _GLANCE))[:_FINALISTS]
    return min(finalists, key=lambda one: (distance(one, _GLANCE**2), attempts.index(one)))
