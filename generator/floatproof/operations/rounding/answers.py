"""The exact engine's answers to the chosen cases: as a table, as JSON, and as a test of the array path."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.flags import Quiet
from floatproof.exact.mode import INTEGER_POLICIES, POLICIES, ROUNDINGS, STOCHASTIC, Mode, Policy
from floatproof.exact.number import Number
from floatproof.exact.rounding import locate, number_of
from floatproof.operations.codes import from_hex, hex_code
from floatproof.operations.golden import Document, new_document
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.table import ANY, Answer, Row, Table, answerer

if TYPE_CHECKING:
    from floatproof.operations.rounding.operation import Case, RoundsOnce

_GOLDEN_SAMPLE = 4000


def table(task: "RoundsOnce", full: bool) -> Table:
    rows = _rows(task, task.chosen(full), task.mode, task.parameters.tininess, task.exported_quiet)
    widths = [column.bits for column in task.operands[: len(task.names)]]
    return Table(widths, [task.to.bits], task.to, rows, task.names)


def _rows(
    task: "RoundsOnce", chosen: Iterable[tuple[str, "Case"]], mode: Mode, tininess: str, quiet: Quiet
) -> list[Row]:
    answer_for, rows = _answerer(task, mode), []
    for why, case in chosen:
        numbers, random = _operands(task, case)
        exact = task.exact(numbers, mode.rounding)
        answer = answer_for(exact, random)
        flags = task.flags_of(numbers, exact, mode, tininess, random, quiet)
        values = [] if answer.kind == ANY else [number_of(answer.expected, task.to)]
        codes = list(case[: len(numbers)])
        rows.append(Row(why, codes, [answer], numbers, values, flags, random if mode.random_bits else None))
    return rows


def document(task: "RoundsOnce", kind: str, full: bool) -> Document:
    """A row is its operands, and then an answer for each rounding. Policies that agree share it."""
    to, random_bits = task.to, task.parameters.random_bits or 0
    roundings = STOCHASTIC if random_bits else ROUNDINGS
    policies = (Policy.UNSPECIFIED, *INTEGER_POLICIES) if isinstance(to, Integer) else POLICIES
    answerers = [
        [_answerer(task, Mode(one, policy, random_bits)) for one in roundings] for policy in policies
    ]
    widths = [*(column.bits for column in task.operands[: len(task.names)]), random_bits]
    order, token = list(task.whys), cache(partial(Answer.token, bits=to.bits))
    rows: dict[tuple[str, tuple[Policy, ...]], list[list[str]]] = {}
    for why, case in sorted(task.chosen(full), key=lambda chosen: order.index(chosen[0])):
        numbers, random = _operands(task, case)
        exacts = [task.exact(numbers, rounding) for rounding in roundings]
        start = list(map(hex_code, case, widths))
        in_range = all(_is_in_range(exact, to) for exact in set(exacts))
        results = [
            [token(answer_for(exact, random)) for answer_for, exact in zip(by_rounding, exacts, strict=True)]
            for by_rounding in (answerers[:1] if in_range else answerers)
        ]
        if all(result == results[0] for result in results):
            rows.setdefault((why, policies), []).append(start + results[0])
        else:
            for policy, result in zip(policies, results, strict=True):
                rows.setdefault((why, (policy,)), []).append(start + result)
    groups = [{"why": why, "overflow": list(shared), "cases": found} for (why, shared), found in rows.items()]
    extra = {"roundings": list(roundings)} | ({"random_bits": random_bits} if random_bits else {})
    return new_document(kind, task.sources, to, task.whys, extra, groups=groups)


def _is_in_range(exact: Number, to: Format) -> bool:
    """If it is, no policy matters."""
    has_its_sign = to.sign_bits or not exact.negative
    return bool(exact.denominator and has_its_sign) and 0 <= locate(exact, to)[0] < to.max_rank


def golden_sample(task: "RoundsOnce", mode: Mode, quiet: Quiet) -> Roundings:
    """For an operation without committed files: an even spread of its cases, answered now."""
    (cases,) = task.cases()
    sample = cases[:: (len(cases) // _GOLDEN_SAMPLE) | 1]
    chosen = (("", case) for case in zip(*(codes.tolist() for codes in sample.operands), strict=True))
    rows = _rows(task, chosen, mode, "after", quiet)
    batch = task.batch_with(sample.operands)
    batch.arrays["flags"] = np.array([row.flags for row in rows], np.uint8)
    return with_tokens(batch, [row.answers[0].token(task.to.bits) for row in rows])


def with_tokens(batch: Roundings, tokens: Sequence[str]) -> Roundings:
    to = batch.task.to
    nan = to.hex(to.nan_code() or 0)
    outputs = from_hex((nan if one in ("nan", "any") else one.partition("|")[0] for one in tokens), to.bits)
    unspecified = np.array([token == "any" for token in tokens])
    return replace(batch, arrays=batch.arrays | {"output": outputs, "unspecified": unspecified})


def _answerer(task: "RoundsOnce", mode: Mode) -> Callable[[Number, int], Answer]:
    return answerer(task.to, task.in_effect(mode), with_leeway=not task.is_lossless)


def _operands(task: "RoundsOnce", case: "Case") -> tuple[list[Number], int]:
    """The numbers, and the random one."""
    numbers = task.numbers(case)
    return numbers, case[-1] if len(case) > len(numbers) else 0
