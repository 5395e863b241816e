"""The exact engine's answers: the table of an export, the JSON made from it, and a test of the array path."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.flags import Quiet
from floatproof.exact.mode import INTEGER_POLICIES, POLICIES, ROUNDINGS, STOCHASTIC, Mode, Policy
from floatproof.exact.rounding import number_of
from floatproof.operations.codes import from_hex, hex_code
from floatproof.operations.golden import Document, new_document
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.task import Case, RoundingTask
from floatproof.operations.table import ANY, CODE, Answer, Row, Table, answerer


def rows_of(
    task: RoundingTask,
    chosen: Iterable[tuple[str, Case]],
    modes: Sequence[Mode],
    flags_under: tuple[str, Quiet] | None = None,
) -> list[Row]:
    """A row for each case, with an answer for each mode.

    `flags_under` is a tininess and the quiet cases. With it, a row gets the last mode's flags and value.
    """
    answerers = [
        (mode.rounding, answerer(task.to, task.in_effect(mode), with_leeway=not task.is_lossless))
        for mode in modes
    ]
    rows = []
    for why, case in chosen:
        numbers = task.numbers(case)
        random = case[-1] if len(case) > len(numbers) else None
        answers, values, flags = [], [], None
        for rounding, answer_for in answerers:
            exact = task.exact(numbers, rounding)
            answers.append(answer_for(exact, random or 0))
        if flags_under:
            tininess, quiet = flags_under
            flags = task.flags_of(numbers, exact, modes[-1], tininess, random or 0, quiet)
            values = [] if answers[-1].kind == ANY else [number_of(answers[-1].expected, task.to)]
        rows.append(Row(why, list(case[: len(numbers)]), answers, numbers, values, flags, random))
    return rows


def table(task: RoundingTask, full: bool) -> Table:
    """The rows under the task's own mode, with their flags."""
    rows = rows_of(task, task.chosen(full), [task.mode], (task.parameters.tininess, task.exported_quiet))
    return Table(_input_bits(task), [task.to.bits], task.to, rows, task.names)


def _input_bits(task: RoundingTask) -> list[int]:
    return [column.bits for column in task.operands[: len(task.names)]]


def lines_of(task: RoundingTask, rows: Iterable[Row]) -> list[list[str]]:
    """Each row as JSON has it: its operands, any random number, and then its answers."""
    widths = [*_input_bits(task), task.parameters.random_bits or 0]
    token = cache(partial(Answer.token, bits=task.to.bits))
    return [[*map(hex_code, _case_of(row), widths), *map(token, row.answers)] for row in rows]


def _case_of(row: Row) -> Case:
    return (*row.inputs,) if row.random is None else (*row.inputs, row.random)


def document(task: RoundingTask, kind: str, full: bool) -> Document:
    """The rows under every rounding and policy, grouped by reason and by the policies that they hold for.

    From float32 to E5M2, 1.0 has one line, which holds for all three policies. 1e6 has a line for each.
    """
    to, random_bits = task.to, task.parameters.random_bits or 0
    roundings = STOCHASTIC if random_bits else ROUNDINGS
    policies = (Policy.UNSPECIFIED, *INTEGER_POLICIES) if isinstance(to, Integer) else POLICIES
    first, *others = ([Mode(rounding, policy, random_bits) for rounding in roundings] for policy in policies)
    order = list(task.whys)
    chosen = sorted(task.chosen(full), key=lambda pair: order.index(pair[0]))
    rows = rows_of(task, chosen, first)
    at_the_ends = [index for index, row in enumerate(rows) if not _is_within_range(row, to)]
    again = [lines_of(task, rows_of(task, (chosen[at] for at in at_the_ends), modes)) for modes in others]
    under_others = dict(zip(at_the_ends, zip(*again, strict=True), strict=True))

    lines: dict[tuple[str, tuple[Policy, ...]], list[list[str]]] = {}
    for index, (row, line) in enumerate(zip(rows, lines_of(task, rows), strict=True)):
        if all(other == line for other in under_others.get(index, ())):
            lines.setdefault((row.why, policies), []).append(line)
        else:
            for policy, own in zip(policies, (line, *under_others[index]), strict=True):
                lines.setdefault((row.why, (policy,)), []).append(own)
    groups = [
        {"why": why, "overflow": list(shared), "cases": cases} for (why, shared), cases in lines.items()
    ]
    extra = {"roundings": list(roundings)} | ({"random_bits": random_bits} if random_bits else {})
    return new_document(kind, task.sources, to, task.whys, extra, groups=groups)


def _is_within_range(row: Row, to: Format) -> bool:
    """Whether every answer is one code below max, which no other overflow policy could change."""
    return all(
        kind == CODE and code == alternative and (code & to.rank_mask) < to.max_rank
        for kind, code, alternative in row.answers
    )


def by_engine(batch: Roundings, mode: Mode, quiet: Quiet) -> Roundings:
    """The batch with the exact engine's results and flags as its outputs."""
    task, cases = batch.task, zip(*(codes.tolist() for codes in batch.operands), strict=True)
    rows = rows_of(task, (("", case) for case in cases), [mode], ("after", quiet))
    flags = np.array([row.flags for row in rows], np.uint8)
    flagged = replace(batch, arrays=batch.arrays | {"flags": flags})
    return with_tokens(flagged, [row.answers[0].token(task.to.bits) for row in rows])


def with_tokens(batch: Roundings, tokens: Sequence[str]) -> Roundings:
    """The batch with the answers of a JSON file as its outputs. Of `7f|80`, it takes the first."""
    to = batch.task.to
    nan = to.hex(to.nan_code() or 0)
    words = (nan if token in ("nan", "any") else token.partition("|")[0] for token in tokens)
    answered = {
        "output": from_hex(words, to.bits),
        "unspecified": np.array([token == "any" for token in tokens]),
    }
    return replace(batch, arrays=batch.arrays | answered)
