"""Models of faulty functions. A cause is named only for the wrong results that its model gives."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, product
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.functions import in_float64
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.exact.mode import ROUNDINGS, Mode
from floatproof.intervals.ops import FUNCTION_ULPS
from floatproof.operations.codes import agrees
from floatproof.operations.diagnosis import Model, Shares
from floatproof.operations.functions.batch import Evaluations
from floatproof.operations.functions.criterion import FunctionCriterion
from floatproof.operations.functions.formulas import TEXTBOOK, Outcome, Part, Program, formulas_of

Rows = Callable[[Evaluations], Array]
_ULPS_OFF = np.array(sorted(range(-FUNCTION_ULPS, FUNCTION_ULPS + 1), key=abs))
"""The errors that a model's float32 math library may have."""
_FEW = 256
_NEAR_UNDERFLOW = 2.0**-100
"""Below this, a step in float32 may or may not be flushed to zero."""
_OTHER_GELUS = {
    "gelu": (
        "gelu_tanh",
        "tanh_form",
        "this is the tanh form of GELU. If that is intended, use --op gelu_tanh",
    ),
    "gelu_tanh": ("gelu", "erf_form", "this is the erf form of GELU. If that is intended, use --op gelu"),
}


class Guess(NamedTuple):
    """A fault, with the rows for which it predicts a result, and those in which the target gave that."""

    causes: dict[str, str]
    claims: Rows
    gives: Rows

    def wrong(self, batch: Evaluations) -> Array:
        claimed = self.claims(batch)
        wrong = np.zeros(len(batch), bool)
        wrong[claimed] = ~self.gives(batch[claimed])
        return wrong


def fit(criterion: FunctionCriterion, sample: Evaluations) -> Iterator[Model]:
    """The models that hold. Each explains wrong results that those before it leave."""
    regions = criterion.regions(sample)
    left = criterion.wrong(sample) & ~criterion.has_right_output(sample, criterion.expected(sample))
    flushes = [guess for guess in _flushes(criterion, sample) if not guess.wrong(sample).any()]
    searches = (
        lambda: _other_rounding(criterion, sample),
        lambda: _other_gelu(criterion, sample, left),
        lambda: _whole_program(criterion, sample, left, flushes),
        lambda: flushes,
        lambda: _overflow_alone(criterion, sample, left),
        lambda: _clamps(sample, left),
        lambda: _lost_reduction(sample, left),
    )
    for index, guess in enumerate(chain.from_iterable(search() for search in searches if left.any())):
        share = left & _explained(criterion, guess, sample)
        for part, rows in regions.items():
            if (share & rows).any():
                yield Model(part, guess.causes, guess.wrong, str(index), partial(_shares, criterion, guess))
        left &= ~share


@lru_cache(maxsize=8)
def _explained_by(criterion: FunctionCriterion, claims: Rows, gives: Rows, batch: Evaluations) -> Array:
    rows = criterion.wrong(batch)
    rows[rows] = claims(batch[rows])
    rows[rows] = gives(batch[rows])
    return rows


def _explained(criterion: FunctionCriterion, guess: Guess, batch: Evaluations) -> Array:
    return _explained_by(criterion, guess.claims, guess.gives, batch)


def _shares(criterion: FunctionCriterion, guess: Guess, batch: Evaluations) -> Shares:
    return [(guess.causes, _explained(criterion, guess, batch))]


def _same(values: Array, got: Array) -> Array:
    return np.asarray((values == got) | (np.isnan(values) & np.isnan(got)))


def _other_rounding(criterion: FunctionCriterion, sample: Evaluations) -> Iterator[Guess]:
    for rounding in ROUNDINGS:
        gives = partial(_is_expected, replace(criterion, mode=criterion.mode._replace(rounding=rounding)))
        if (gives(sample) | ~_is_judged(sample)).all():
            words = f"every result is correctly rounded, but in the mode {rounding}"
            yield Guess({"wrong_rounding": words}, _is_judged, gives)
            return


def _is_expected(criterion: FunctionCriterion, batch: Evaluations) -> Array:
    return agrees(batch.outputs, criterion.expected(batch), batch.task.to)


# Flushed subnormals.


def _flushes(criterion: FunctionCriterion, sample: Evaluations) -> Iterator[Guess]:
    sides: dict[str, tuple[bool, Rows]] = {
        "subnormal inputs are read as zero": (True, partial(_is_that_of_zero, criterion)),
        "subnormal results are flushed to zero": (False, partial(_of_results, _is_zero)),
    }
    for words, (of_inputs, gives) in sides.items():
        # A fault that goes on above the subnormals is another one.
        just_normal = sample[_is_tiny(of_inputs, 4, sample) & ~_is_tiny(of_inputs, 1, sample)]
        if not (len(just_normal) and (gives(just_normal) & criterion.wrong(just_normal)).all()):
            yield Guess({"flushes_subnormals": words}, partial(_is_tiny, of_inputs, 1), gives)


def _is_tiny(of_inputs: bool, times_normal: int, batch: Evaluations) -> Array:
    values, format = (batch.x, batch.task.source) if of_inputs else (batch.exact, batch.task.to)
    limit: Array | float = times_normal * 2.0**format.min_exponent
    if not of_inputs:
        # Next to the smallest normal value, the target's own error decides whether a result is subnormal.
        limit += np.where(batch.got == 0, 1, -1) * max(float(format.min_positive), limit * 2.0**-16)
    return np.asarray((np.abs(values) < limit) & (values != 0) & batch.is_asked)


def _is_zero(values: Array) -> Array:
    return np.asarray(values == 0)


def _of_results(test: Callable[[Array], Array], batch: Evaluations) -> Array:
    return test(batch.got)


def _is_that_of_zero(criterion: FunctionCriterion, batch: Evaluations) -> Array:
    zeros = batch.operands[0] & (batch.task.source.sign_mask * batch.task.source.has_negative_zero)
    flushed = Evaluations(batch.task, batch.arrays | {"a": zeros})
    return criterion.has_right_output(flushed, criterion.expected(flushed))


# Formulas.


def _other_gelu(criterion: FunctionCriterion, sample: Evaluations, left: Array) -> Iterator[Guess]:
    if other := _OTHER_GELUS.get(sample.task.op):
        name, cause, words = other
        guess = Guess({cause: words}, _is_ordinary, partial(_is_right_for, name, criterion.limit))
        # Both forms have the same tails, where a fault shows nothing about the form.
        if (left & (np.abs(sample.x) < 4)).any() and not guess.wrong(sample).any():
            yield guess


def _is_ordinary(batch: Evaluations) -> Array:
    is_normal = ~(_is_tiny(True, 1, batch) | (_is_tiny(False, 1, batch) & (batch.got == 0)))
    return np.asarray(batch.is_measured & np.isfinite(batch.got) & is_normal)


def _is_right_for(name: str, limit: float, batch: Evaluations) -> Array:
    with np.errstate(all="ignore"):
        is_near = batch.errors_from(in_float64(name, batch.x)) <= limit
    return np.asarray(is_near | batch.is_within(TEXTBOOK[name], ~is_near))


def _programs(batch: Evaluations, name: str) -> Iterator[Program]:
    """The ways to compute a function. Those with fewer narrow parts come first."""
    source, to, formulas = batch.task.source, batch.task.to, formulas_of(name)
    yield from map(Program, formulas[1:])
    formats = dict.fromkeys([source, to, *map(builtin, ("float16", "bfloat16", "tf32"))])
    choices = sorted(product((False, True), repeat=len(Part)), key=sum)[1:]
    for chosen, format, formula in product(choices, formats, formulas):
        has_steps = formula != formulas[0]
        matters = (not format.holds(source), has_steps, has_steps, format != to)
        if format.precision < FLOAT32.precision and all(compress(matters, chosen)):
            yield Program(formula, format, tuple(compress(Part, chosen)))


@lru_cache(maxsize=4)
def _outcome(program: Program, mode: Mode, batch: Evaluations) -> Outcome:
    """What a program does with each input. Its value is the target's result, if it can be."""
    first = program.run(batch.x, _ULPS_OFF[: len(_ULPS_OFF) if len(batch) <= _FEW else 1])
    values = rounded(first.values, batch.task.to, mode)
    fits = np.asarray(_same(values, batch.got).any(axis=0))
    if len(batch) > _FEW and not fits.all():
        others = program.run(batch.x[~fits], _ULPS_OFF[1:]).values
        fits[~fits] = _same(rounded(others, batch.task.to, mode), batch.got[~fits]).any(axis=0)
    return Outcome(np.where(fits, batch.got, values[0]), first.overflows[0], first.cancels[0])


def _reproduces(program: Program, mode: Mode, batch: Evaluations) -> Array:
    return _same(_outcome(program, mode, batch).values, batch.got)


def _has_fault(cause: str, program: Program, mode: Mode, batch: Evaluations) -> Array:
    outcome = _outcome(program, mode, batch)
    # An overflow or a cancellation is the cause only where the other is not.
    rows = {"intermediate_overflow": outcome.overflows, "cancellation": outcome.cancels & ~outcome.overflows}
    return np.asarray(rows.get(cause, ~(outcome.overflows | outcome.cancels)) & _is_judged(batch))


def _is_judged(batch: Evaluations) -> Array:
    return np.asarray(batch.is_asked & ~batch.free & ~batch.is_reported_apart & ~np.isnan(batch.x))


def _guesses(program: Program, mode: Mode, also: dict[str, str]) -> Iterator[Guess]:
    faults = {
        "intermediate_overflow": "an intermediate value overflows",
        "cancellation": "nearly equal numbers cancel",
        "narrow_intermediate": "an intermediate value has too few bits",
    }
    for cause, words in faults.items():
        causes = also | {cause: f"{words}. The results match {program}"}
        yield Guess(causes, partial(_has_fault, cause, program, mode), partial(_reproduces, program, mode))


def _whole_program(
    criterion: FunctionCriterion, sample: Evaluations, left: Array, flushes: list[Guess]
) -> Iterator[Guess]:
    """A program that gives every ordinary result, right or wrong."""
    rows = _is_clear_of_underflow(sample) & ~sample.any_of(guess.claims(sample) for guess in flushes)
    if not (left & rows).any():
        return
    screen, whole = _a_few_rows(sample[left & rows]), sample[rows]
    # Errors that one call of a float32 library can have would fit any formula.
    plain = partial(_reproduces, Program(formulas_of(sample.task.op)[0]), criterion.mode)
    if plain(screen).all() and plain(whole).all():
        if sample.task.to.precision < FLOAT32.precision:
            causes = {"double_rounding": "the result is computed in float32, and then rounded again"}
            yield Guess(causes, partial(_where_it_must_fit, _is_judged, plain), plain)
        return
    forms: dict[str, dict[str, str]] = {sample.task.op: {}}
    if other := _OTHER_GELUS.get(sample.task.op):
        forms[other[0]] = dict([other[1:]])
    for name, also in forms.items():
        for program in _programs(sample, name):
            for batch in (screen, whole[::61], whole):
                if not (fits := _reproduces(program, criterion.mode, batch)).all():
                    # What refutes one program will refute its like.
                    screen = screen if batch is screen else screen + _a_few_rows(batch[~fits])
                    break
            else:
                for causes, claims, gives in _guesses(program, criterion.mode, also):
                    yield Guess(causes, partial(_where_it_must_fit, claims, gives), gives)
                return


def _a_few_rows(batch: Evaluations) -> Evaluations:
    return batch[:: len(batch) // 16 + 1]


def _is_clear_of_underflow(batch: Evaluations) -> Array:
    size = np.minimum(np.abs(batch.x), np.abs(batch.exact))
    return np.asarray(batch.is_measured & (size >= _NEAR_UNDERFLOW))


def _where_it_must_fit(claims: Rows, gives: Rows, batch: Evaluations) -> Array:
    """Special values and subnormals may have their own branches, so they cannot refute a program."""
    return np.asarray(claims(batch) & (gives(batch) | (_is_ordinary(batch) & _is_clear_of_underflow(batch))))


def _overflow_alone(criterion: FunctionCriterion, sample: Evaluations, left: Array) -> Iterator[Guess]:
    """A program that overflows for just the inputs whose results are lost. Its other results may differ."""
    for is_lost in (_is_not_finite, _is_zero):
        rows = _can_be_lost(is_lost, sample) & (left | ~is_lost(sample.got))
        ordered = sample[sample.order[rows[sample.order]]]
        if not (edges := np.flatnonzero(np.diff(is_lost(ordered.got)))[:16]).size:
            continue
        screen = ordered[np.append(edges, edges + 1)]
        for program in _programs(sample, sample.task.op):
            claims = partial(_is_lost_in, is_lost, program, criterion.mode)
            if program.narrow in ((), (Part.STEPS,)) and all(
                (claims(batch) == is_lost(batch.got)).all() for batch in (screen, ordered)
            ):
                words = f"an intermediate value overflows, for the same inputs as in {program}"
                yield Guess({"intermediate_overflow": words}, claims, partial(_of_results, is_lost))
                break


def _can_be_lost(is_lost: Callable[[Array], Array], batch: Evaluations) -> Array:
    least = float(batch.task.to.min_positive) if is_lost is _is_zero else 0
    return np.asarray(batch.is_measured & (np.abs(batch.exact) >= least))


def _is_not_finite(values: Array) -> Array:
    return ~np.isfinite(values)


def _is_lost_in(is_lost: Callable[[Array], Array], program: Program, mode: Mode, batch: Evaluations) -> Array:
    values, overflows, _ = program.run(batch.x, _ULPS_OFF[:1])
    return np.asarray(
        overflows[0] & is_lost(rounded(values[0], batch.task.to, mode)) & _can_be_lost(is_lost, batch)
    )


# Tails.


def _clamps(sample: Evaluations, left: Array) -> Iterator[Guess]:
    """Past some input, every result is one constant, or is the input itself."""
    rows = sample.order[(np.isfinite(sample.x) & sample.parts.finite & sample.is_asked)[sample.order]]
    for sign, tail in ((1, rows[::-1]), (-1, rows)) if len(rows) else ():
        x, got = sample.x[tail], sample.got[tail]
        constant = None if got[0] == x[0] and got[0] != got[min(1, len(got) - 1)] else float(got[0])
        length = int(np.argmin(got == (x if constant is None else constant)))
        # Coarse results too end in a constant, but those just before it are already as wrong.
        errors = np.where(left[tail], sample.errors[tail], 0)
        if errors[:length].max(initial=0) <= 4 * errors[length : length + _FEW].max(initial=0):
            continue
        if np.isfinite(got[0]) and len(np.unique(x[:length][left[tail[:length]]])) > 1:
            edge, result = float(x[length - 1]), "x itself" if constant is None else f"{constant:.9g}"
            words = f"the result is {result} for every x {'>=' if sign > 0 else '<='} {edge:.9g}"
            if constant is not None and abs(constant) == sample.task.to.max:
                words += ". If overflow is meant to saturate, add --overflow saturate"
            yield Guess(
                {"clamped": words}, partial(_is_past, sign, edge, constant), partial(_has_result, constant)
            )


def _is_past(sign: int, edge: float, constant: float | None, batch: Evaluations) -> Array:
    is_judged = (~batch.is_special | _has_result(constant, batch)) & batch.is_asked
    return np.asarray((sign * batch.x >= sign * edge) & is_judged)


def _has_result(constant: float | None, batch: Evaluations) -> Array:
    return np.asarray(batch.got == (batch.x if constant is None else constant))


def _lost_reduction(sample: Evaluations, left: Array) -> Iterator[Guess]:
    """sin or cos with an error that grows in step with x, as where 2 pi has too few bits."""
    if sample.task.op not in ("sin", "cos") or not len(wrong := sample[left & _is_reduced(sample)]):
        return
    distance, size = _distance(wrong), np.abs(wrong.x)
    drift = (distance / size).max()
    # The errors that show the drift, before they level off at the function's own range.
    growing = size[(4 * distance >= drift * size) & (distance < 1 / 2)]
    if len(growing) and growing.max() > 8 * growing.min():
        exponent = int(np.ceil(np.log2(drift))) + 1
        words = (
            "x is reduced modulo pi with too few bits. The error grows with x, "
            f"as if x were off by up to 2^{exponent} of its size"
        )
        yield Guess({"lost_range_reduction": words}, partial(_is_drifted, exponent), _is_reduced)


def _is_reduced(batch: Evaluations) -> Array:
    """The rows that need a reduction, and whose result some angle has."""
    return np.asarray(batch.is_measured & (np.abs(batch.x) > np.pi / 4) & (np.abs(batch.got) <= 1))


def _distance(batch: Evaluations) -> Array:
    return np.asarray(np.abs(batch.got - batch.exact))


def _is_drifted(exponent: int, batch: Evaluations) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(_is_reduced(batch) & (_distance(batch) <= np.ldexp(np.abs(batch.x), exponent)))
