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
from floatproof.auditing.finding import Blamed, Finding, code_text, fault
from floatproof.auditing.pair import Band, Pair
from floatproof.auditing.permutation import permuted_rows
from floatproof.auditing.rescaling import may_hold_factors, rescaled, rescaling_of
from floatproof.auditing.scaled import STRAY_SHARE, harm_in
from floatproof.auditing.tally import Tally
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.judging.judge import judge
from floatproof.operations.batch import Batch
from floatproof.operations.convert.operation import Convert
from floatproof.reports.audit_wording import counted

_CAST = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE_KEEP_INF)
"""One that overflows to Inf or NaN fails in any case."""


def verdict_on_plain(pair: Pair) -> tuple[Finding, Tally]:
    assert pair.original is not None and isinstance(pair.weight.format, Format)
    source, to, tally = pair.original.format, pair.weight.format, Tally(pair)
    wrong = _wrong(pair, tally.counting(pair.slabs()), source)
    if tally.nan_originals:
        return fault(
            "nan_in_original", f"its original is NaN in {counted(tally.nan_originals, 'value')}"
        ), tally
    if found := invalid_values(tally, True) or lacks_its_scale(pair.weight, tally):
        return found, tally
    recipe, detail = "unchanged" if to.holds(source) or not tally.noise else "cast", ""
    for through in (builtin(name) for name in LOADED_AS if not builtin(name).holds(source)):
        if (
            wrong.count
            and through != to
            and (other := _wrong(pair, pair.slabs(), through)).count < wrong.count
        ):
            wrong, recipe, detail = other, "cast", f"from the weights in {through.name}"
    if wrong.count:
        return _changed(pair, wrong, tally), tally
    return replace(harm_in(tally) or Finding("pass", detail=detail), recipe=recipe), tally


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


def _wrong(pair: Pair, slabs: Iterable[Band], through: Format) -> Blamed:
    wrong = Blamed()
    for slab in slabs:
        if _is_plainly_right(slab, through):
            continue
        for band in slab.parts():
            expected = _expected(band, through)
            wrong.add(pair, band, band.stored.codes != expected, partial(_texts, band, expected))
    return wrong


def _texts(band: Band, expected: Array, row: int, column: int) -> tuple[str, str]:
    format, codes = band.stored.element, np.array([band.stored.codes[row, column], expected[row, column]])
    got, due = (
        code_text(code, format.bits, value)
        for code, value in zip(codes, values_of(codes, format), strict=True)
    )
    return got, due


def _changed(pair: Pair, wrong: Blamed, tally: Tally) -> Finding:
    differs = f"{counted(wrong.count, 'value')} of {tally.size:,} differ from the original"
    if found := permuted_rows(pair) or _judged(pair, wrong):
        return found
    are_few = wrong.count <= STRAY_SHARE * tally.size
    if not are_few and (factors := rescaling_of(pair, tally.noise)):
        return rescaled(pair, factors)
    changed = fault("stray_codes" if are_few else "changed", differs, wrong)
    return replace(changed, may_hold_factors=len(pair.weight.shape) == 1 and may_hold_factors(pair))


def _judged(pair: Pair, wrong: Blamed) -> Finding | None:
    """The judge's models of a conversion, such as truncation."""
    assert pair.original is not None and isinstance(pair.weight.format, Format)
    if pair.weight.format.holds(pair.original.format):
        return None
    task = Convert.of((pair.original.format,), pair.weight.format, {"fits_parameters": False})

    def batches() -> Iterator[Batch]:
        for band in pair.bands():
            yield task.batch(input=band.original.codes.reshape(-1), output=band.stored.codes.reshape(-1))

    evidence = judge(task.references(), batches)
    found = evidence.references[0].conclusions(evidence)
    return fault(found["cause"], found["detail"], wrong) if found["cause"] else None
