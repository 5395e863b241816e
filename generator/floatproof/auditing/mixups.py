"""Weights, rows and scales that are right, and are stored in another one's place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.finding import Blamed, Finding, fault
from floatproof.auditing.measures import finite
from floatproof.auditing.pair import BAND, SHORTEST, Band, Pair, energy, row_energies
from floatproof.auditing.subject import Audited
from floatproof.reports.causes import joined
from floatproof.sources.checkpoints.original import Original

_GLANCE = 256
"""So many values tell one weight from all others."""
_MOST_MATRICES, _MOST_RIVALS = 8, 64
_OF_VALUES = {"different_weights", "wrong_codes", "changed", "rescaled", "stray_codes", "permuted_rows"}
_OF_SCALES = {
    "stray_scales",
    "scales_misplaced",
    "wild_scale",
    "scale_off_by_constant",
}


class Matrix(NamedTuple):
    """One weight, or one expert of a stack."""

    audited: Audited
    number: int

    @property
    def name(self) -> str:
        stack = self.audited.weight.sides.matrices > 1
        return f"matrix {self.number} of " * stack + self.audited.subject.name

    @property
    def pair(self) -> Pair:
        assert self.audited.pair
        return self.audited.pair

    def middle(self, values: int, original: Original | None = None, number: int | None = None) -> Band:
        """Some rows of it beside those of an original."""
        source = original or self.pair.source
        matrices = (source.matrices[self.number if number is None else number],) * (self.number + 1)
        return self.pair.against(replace(source, matrices=matrices)).middle(values, self.number)


def with_mixups_named(audited: list[Audited]) -> list[Audited]:
    if not any(one.finding.causes & (_OF_VALUES | _OF_SCALES) for one in audited):
        return audited
    by_shape: dict[tuple[int, int], list[Matrix]] = defaultdict(list)
    for one in audited:
        for number in one.pair.matrices if one.pair else ():
            by_shape[one.weight.sides[1:]].append(Matrix(one, number))
    named: dict[str, list[Finding]] = defaultdict(list)
    with np.errstate(all="ignore"):
        for matrices in by_shape.values():
            for matrix, found in (*_other_weights(matrices), *_other_scales(matrices)):
                is_a_stack = matrix.audited.weight.sides.matrices > 1
                words = f"in matrix {matrix.number}, " * is_a_stack + found.detail
                named[matrix.audited.subject.name].append(replace(found, detail=words))
    return [replace(one, finding=_renamed(one.finding, named[one.subject.name])) for one in audited]


def _renamed(finding: Finding, mixups: list[Finding]) -> Finding:
    """The mix-ups take the place of the vaguer causes, and the other causes stay."""
    if not mixups:
        return finding
    others = finding.causes - _OF_VALUES - _OF_SCALES
    is_all = not others and len(mixups) >= len(finding.matrices)
    details = [one.detail for one in mixups] + ([] if is_all else [finding.detail])
    causes = [one.cause or "" for one in mixups] + sorted(
        others if len(mixups) >= len(finding.matrices) else finding.causes
    )
    blamed = Blamed(finding.blamed.count) if is_all else finding.blamed
    return replace(finding, cause=joined(causes), detail="; also, ".join(details), blamed=blamed)


def _failing(matrices: Sequence[Matrix], causes: set[str]) -> list[Matrix]:
    return [
        one
        for one in matrices
        if one.audited.finding.causes & causes and one.number in one.audited.finding.matrices[:_MOST_MATRICES]
    ]


def _other_weights(matrices: Sequence[Matrix]) -> Iterator[tuple[Matrix, Finding]]:
    failing = _failing(matrices, _OF_VALUES)
    if not failing or failing[0].audited.weight.size < SHORTEST:
        return
    glances = np.array([_glance(one.middle(_GLANCE).original.values) for one in matrices])
    for matrix in failing:
        own = matrix.middle(BAND)
        likeliest = matrices[
            int(row_energies(glances - _glance(matrix.middle(_GLANCE).stored.values)).argmin())
        ]
        candidates = {
            f"it holds the weights of {likeliest.name}": matrix.middle(
                BAND, likeliest.pair.source, likeliest.number
            )
        }
        if turned := _transposed(matrix.pair.source):
            candidates["it is the transpose of its original"] = matrix.middle(BAND, turned)
        for (detail, band), cause in zip(candidates.items(), ("other_weights", "transposed"), strict=False):
            noise = energy(finite(band.errors))
            if 4 * noise < min(energy(band.original.values), energy(finite(own.errors))):
                yield matrix, fault(cause, detail)
                break


def _glance(values: Array) -> Array:
    return finite(values.ravel()[:_GLANCE])


def _transposed(original: Original) -> Original | None:
    sides = original.sides
    if (
        not sides
        or sides.rows != sides.columns
        or any(part.picked != slice(None) for part, *_ in original.matrices)
    ):
        return None
    turned = tuple((part._replace(is_transposed=not part.is_transposed),) for part, *_ in original.matrices)
    return replace(
        original, matrices=turned, row_factors=original.column_factors, column_factors=original.row_factors
    )


def _other_scales(matrices: Sequence[Matrix]) -> Iterator[tuple[Matrix, Finding]]:
    """Two weights have traded their scales, or one has a copy of another's many scales."""
    failing = [one for one in _failing(matrices, _OF_SCALES | _OF_VALUES) if one.audited.is_scaled][
        :_MOST_RIVALS
    ]
    if not failing:
        return
    bands = [one.middle(BAND // 16) for one in failing]
    for field, what in (("scales", "scales"), ("multiplier", "tensor scale")):
        noises = np.array([[_noise_under(band, other, field) for other in bands] for band in bands])
        best = noises.argmin(axis=1)
        for index, other in enumerate(best.tolist()):
            if other != index and best[other] == index and noises[index, other] < noises[index, index]:
                yield (
                    failing[index],
                    fault("other_scales", f"it holds the {what} of {failing[other].name}, and the reverse"),
                )
    passing = [
        one
        for one in matrices
        if one.audited.is_scaled
        and not (one.audited.finding.fails and one.number in one.audited.finding.matrices)
    ]
    owners = {one.middle(BAND // 16).stored.scales.tobytes(): one for one in passing}
    for matrix, band in zip(failing, bands, strict=True):
        # A few scales may be equal by chance.
        if len(np.unique(band.stored.scales)) > 2 and (owner := owners.get(band.stored.scales.tobytes())):
            yield matrix, fault("other_scales", f"it holds the scales of {owner.name}")


def _noise_under(band: Band, other: Band, field: str) -> float:
    if band.stored.format != other.stored.format:
        return np.inf
    return replace(band, stored=replace(band.stored, **{field: getattr(other.stored, field)})).noise
