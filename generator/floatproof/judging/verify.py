"""Judges conversions that were recorded elsewhere."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import unsigned
from floatproof.catalog.errors import InputError, warn_unused
from floatproof.catalog.format import Format
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.exact.flags import NONE_QUIET, quiet_choices, tininess_named
from floatproof.judging.judge import Judgement, Stream, fingerprint_text
from floatproof.operations.convert import operation as golden
from floatproof.operations.parameters import Setting, checked_setting
from floatproof.operations.rounding.batch import KINDS, kinds_of
from floatproof.operations.rounding.reference import Batch, fingerprint
from floatproof.operations.task import Job
from floatproof.reports.schema import Report, TargetInfo, current_environment
from floatproof.sources.captures.base import Capture, Chunk, Reading
from floatproof.sources.captures.npz import NpzCapture
from floatproof.sources.captures.pattern import PatternCapture
from floatproof.sources.captures.table import TableCapture


def open_capture(
    path: Path,
    source: Format,
    target: Format,
    columns: str | None = None,
    pattern: str | None = None,
    decimal: str | None = None,
) -> Capture:
    reading = Reading(columns, pattern, decimal)
    if path.suffix.lower() == ".npz":
        warn_unused("for an .npz file", pattern=pattern, decimal=reading.decimal_roles or None)
        return NpzCapture(path, source, target, reading)
    return (TableCapture if pattern is None else PatternCapture)(path, source, target, reading)


def verify(
    capture: Capture, asked: Setting, nan_codes: tuple[int, ...] = (), tininess: str | None = None
) -> Report:
    source, target, when = capture.source, capture.target, tininess_named(tininess)
    job = Job(source, target, checked_setting(source, target, asked))
    with _parsed(capture, job.setting) as stream:
        quiets = [NONE_QUIET]
        if "flags" in capture.roles:
            quiets = quiet_choices(source, target)
        else:
            warn_unused("for a capture without flags", tininess=tininess)
        judgement = Judgement(stream, source, target, job.setting, nan_codes, when, quiets)
        result = job.result(**judgement.fields(), former_fingerprints=_former_fingerprints(judgement, stream))
        other = replace(judgement.oracle, tininess="before" if when == "after" else "after")
        if judgement.mismatches and not any(other.wrong(batch).any() for batch in stream()):
            result.cause = "different_tininess"
            result.detail = (
                f"it judges underflow {other.tininess} rounding, as IEEE 754 allows: see --tininess"
            )
    golden.confirm(judgement.oracle)
    result.recorded = True
    result.not_covered = [
        kind for kind in _possible_kinds(source, target) if kind not in judgement.kinds_seen
    ]
    for example in result.examples:
        example.where = example.where.replace("line", capture.place)
    result.notes += capture.notes
    result.notes += [DRAFT_NOTICE] * (source.draft or target.draft)
    return Report(
        target=TargetInfo(name=capture.path.name), environment=current_environment(), results=[result]
    )


def _former_fingerprints(judgement: Judgement, stream: Stream) -> list[str]:
    """The first release let no input be quiet."""
    if judgement.oracle.quiet == NONE_QUIET:
        return []
    oracle = min(
        (one for one in judgement.counts if one.quiet == NONE_QUIET), key=judgement.counts.__getitem__
    )
    wrong = (batch[oracle.wrong(batch)] for batch in stream())
    return [fingerprint_text(sum(fingerprint(rows.inputs, rows.outputs, oracle.target) for rows in wrong))]


@contextmanager
def _parsed(capture: Capture, setting: Setting) -> Iterator[Stream]:
    """Judging takes several passes, so the capture is parsed once, into a scratch file."""
    source, target = capture.source, capture.target
    bits = {"input": source.bits, "output": target.bits, "random": 32, "flags": 8, "line": 64}
    with tempfile.TemporaryFile() as scratch:
        saved: list[list[str]] = []
        any_specified = False
        for chunk in capture.chunks():
            _check_random(capture, chunk, setting)
            any_specified = (
                any_specified or not shift.unspecified(shift.parts_of(chunk["input"], source), target).all()
            )
            saved.append(list(chunk))
            for role, column in chunk.items():
                np.save(scratch, column.astype(unsigned(bits[role])))
        if not any_specified:
            found = "only inputs whose result is unspecified" if saved else "no rows"
            raise InputError(f"{capture.path}: nothing was checked: it has {found}")

        def stream() -> Iterator[Batch]:
            scratch.seek(0)
            for roles in saved:
                columns = {role: np.load(scratch) for role in roles}
                yield Batch(
                    source,
                    columns["input"],
                    columns["output"],
                    *map(columns.get, ("random", "flags", "line")),
                )

        yield stream


def _check_random(capture: Capture, chunk: Chunk, setting: Setting) -> None:
    if ("random" in chunk) != bool(setting.random_bits):
        raise InputError(f"{capture.path}: a stochastic --rounding and a column named random go together")
    if setting.random_bits and "flags" in chunk:
        raise InputError(f"{capture.path}: flags are not checked under stochastic rounding; see --columns")
    if setting.random_bits and (rows := np.flatnonzero(chunk["random"] >> setting.random_bits)).size:
        raise capture.error(chunk["line"][rows[0]], f"the random number has over {setting.random_bits} bits")


def _possible_kinds(source: Format, target: Format) -> list[str]:
    inputs = golden.scalar_inputs(source, target).codes
    inputs = inputs[~shift.unspecified(shift.parts_of(inputs, source), target)]
    kinds = [KINDS[kind] for kind in np.unique(kinds_of(inputs, source, target))]
    return kinds + ["negative"] * (source.sign_bits * target.sign_bits)
