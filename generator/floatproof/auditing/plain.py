"""The verdict on a weight without scales beside its original: unchanged, or a plain cast."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import compiled_encoder
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.auditing.alone import invalid_values, lacks_its_scale
from floatproof.auditing.attempts import LOADED_AS, converted
from floatproof.auditing.cells import are_outside, cells
from floatproof.auditing.factors import rescaled
from floatproof.auditing.faults import harm_in
from floatproof.auditing.finding import Blamed, Finding, all_of, code_text, fault
from floatproof.auditing.pair import Band, Pair
from floatproof.auditing.permutation import permuted_rows
from floatproof.auditing.tally import Tally
from floatproof.auditing.zeros import ZeroLines
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.judging.judge import judge
from floatproof.operations.batch import Batch
from floatproof.operations.convert.operation import Convert
from floatproof.reports.audit_wording import counted

_CAST = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE_KEEP_INF)
"""One that overflows to Inf or NaN fails in any case."""
_FEW = 200
"""One value in so many. It only chooses between two names of a failure."""


def verdict_on_plain(pair: Pair) -> tuple[Finding, Tally]:
    assert isinstance(pair.weight.format, Format)
    source, to, tally = pair.source.format, pair.weight.format, Tally(pair)
    through, wrong = source, _wrong(pair, tally.counting(pair.slabs()), source)
    if tally.nan_originals:
        return fault(
            "nan_in_original", f"its original is NaN in {counted(tally.nan_originals, 'value')}"
        ), tally
    if found := lacks_its_scale(pair.weight, tally):
        return found, tally
    for loaded in (builtin(name) for name in LOADED_AS if not builtin(name).holds(source)):
        is_worth_trying = wrong.count and loaded != to and not pair.source.rounding
        if is_worth_trying and (other := _wrong(pair, pair.slabs(), loaded)).count < wrong.count:
            through, wrong = loaded, other
    if found := all_of(invalid_values(tally, True), _changed(pair, through, tally) if wrong.count else None):
        return found, tally
    if pair.source.rounding:
        slack = max(
            float(pair.source.tolerance(matrix, 0, pair.weight.sides.rows).max()) for matrix in pair.matrices
        )
        what = "the rescaled original" if pair.source.is_rescaled else "what the converter computes"
        detail = f"each value is the nearest to {what}, give or take {100 * slack:.2g}%"
        return harm_in(tally) or Finding("pass", detail=detail, proof="bounded"), tally
    is_unchanged = through == source and (to.holds(source) or not tally.noise)
    detail = "" if through == source else f"from the weights in {through.name}"
    found = harm_in(tally) or Finding("pass", detail=detail, proof="exact")
    return replace(found, recipe="unchanged" if is_unchanged else "cast"), tally


def _expected(band: Band, through: Format) -> Array:
    codes, to = converted(band.original.codes, band.original.format, through), band.stored.element
    return codes if through == to else nearest_codes(values_of(codes, through), to, _CAST)


def _is_plainly_right(slab: Band, through: Format) -> bool:
    """As far as can be seen at once."""
    codes, source, to = slab.original.codes.ravel(), slab.original.format, slab.stored.element
    if source != through:
        return False
    if source != to:
        if not (uses_started_kernels(codes.size) and (encode := compiled_encoder(source, to, _CAST, 0))):
            return False
        inputs, codes = codes, np.empty(codes.size, unsigned(to.bits))
        encode(inputs, codes)
    return np.array_equal(codes, slab.stored.codes.ravel())


def _wrong(pair: Pair, slabs: Iterable[Band], through: Format, zeros: ZeroLines | None = None) -> Blamed:
    """The values that are not the original's. With `zeros`, they leave out NaNs and the lines of zeros."""
    wrong = Blamed()
    for slab in slabs:
        if _is_plainly_right(slab, through):
            continue
        for band in slab.parts():
            stored, expected = band.stored, _expected(band, through)
            differs = stored.codes != expected
            if pair.source.rounding:
                errors = (
                    np.abs(band.original.values) * pair.source.tolerance(*band.span) + pair.source.underflow
                )
                differs &= are_outside(band.original.values, errors, cells(stored.codes, stored.element))
            if zeros:
                differs &= np.isfinite(stored.values) | ~np.isfinite(band.original.values)
                differs &= ~zeros.add(band, zeros.lanes(band), differs)
            wrong.add(pair, band, differs, partial(_texts, band, expected))
    return wrong


def _texts(band: Band, expected: Array, row: int, column: int) -> tuple[str, str]:
    format, codes = band.stored.element, np.array([band.stored.codes[row, column], expected[row, column]])
    got, due = (
        code_text(code, format.bits, value)
        for code, value in zip(codes, values_of(codes, format), strict=True)
    )
    return got, due


def _changed(pair: Pair, through: Format, tally: Tally) -> Finding | None:
    if tally.signal and not tally.peak.value and not tally.nonfinite and len(pair.weight.shape) > 1:
        return fault("weights_lost", "all its values are zero", tally.size)
    zeros = ZeroLines(pair, pair.bands())
    wrong, found = _wrong(pair, pair.slabs(), through, zeros), None
    if wrong.count:
        original = "rescaled original" if pair.source.is_rescaled else "original"
        detail = f"it differs from the {original} in {wrong.count:,} of {counted(tally.size, 'value')}"
        found = (
            permuted_rows(pair, tally)
            or _offset(pair, wrong)
            or _judged(pair, wrong)
            or rescaled(pair, "column", beyond_one_factor=False)
            or rescaled(pair, "row", beyond_one_factor=False)
            or fault("stray_codes" if _FEW * wrong.count <= tally.size else "changed", detail, wrong)
        )
    return all_of(zeros.rows(), zeros.columns(), found)


def _offset(pair: Pair, wrong: Blamed) -> Finding | None:
    """Some norms are stored with 1 added, and a converter may add it twice or not at all."""
    errors, spacing = pair.sample[0].errors, float(builtin("bfloat16").epsilon)
    for offset in (1, -1):
        if (np.abs(errors - offset) <= spacing * (1 + np.abs(pair.sample[0].stored.values))).all():
            return fault("norm_offset", f"each value is 1 too {'large' if offset > 0 else 'small'}", wrong)
    return None


def _judged(pair: Pair, wrong: Blamed) -> Finding | None:
    """The judge's models of a conversion, such as truncation."""
    assert pair.original is not None and isinstance(pair.weight.format, Format)
    if pair.weight.format.holds(pair.original.format) or pair.original.rounding:
        return None
    task = Convert.of((pair.original.format,), pair.weight.format, {"fits_parameters": False})

    def batches() -> Iterator[Batch]:
        for band in pair.bands():
            yield task.batch(input=band.original.codes.reshape(-1), output=band.stored.codes.reshape(-1))

    evidence, reference = judge(task.references(), batches)
    found = reference.conclusions(evidence)
    return fault(found["cause"], found["detail"], wrong) if found["cause"] else None
