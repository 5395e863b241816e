"""`audit`: from the names of a checkpoint and its original to a report."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np

from floatproof.auditing import overall
from floatproof.auditing.spreading import spread
from floatproof.auditing.subject import audit_subjects
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.reports.audit import AuditReport
from floatproof.reports.schema import current_environment
from floatproof.sources.checkpoints.declared import Declared
from floatproof.sources.checkpoints.opening import open_checkpoint
from floatproof.sources.checkpoints.pairing import Pairing, Subject
from floatproof.sources.checkpoints.recognition import Recognition

Location = str | os.PathLike[str]
_ALONE = (
    "Without --original, a pass shows only that nothing is invalid or out of line. It cannot show that the "
    "codes are the model's: swapped nibbles, misplaced scales and stray codes all look valid."
)
_INFERRED = "No config names a known convention, so the layout was inferred from names and shapes."


def audit(
    checkpoint: Location,
    original: Location | None = None,
    *,
    only: str | Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    catalog: Location | None = None,
) -> AuditReport:
    """Audit a checkpoint. The arguments are those of `floatproof audit`."""
    return Audit(checkpoint, original, only, catalog).run(jobs, scheduler)


class Audit:
    """Making one reads only headers, so that bad input is refused at once."""

    def __init__(
        self,
        checkpoint: Location,
        original: Location | None,
        only: str | Iterable[str],
        catalog: Location | None,
    ) -> None:
        self._declared = declared = Declared.of(load_catalog(catalog))
        self._ours = Recognition(open_checkpoint(checkpoint), declared)
        self._names = os.fspath(checkpoint), None if original is None else str(original)
        self.files: list[Path] = list(self._ours.checkpoint.files)
        self._pairing = None
        if original is None:
            subjects = [Subject(name, weight) for name, weight in self._ours.weights.items()]
        else:
            theirs = Recognition(open_checkpoint(original), declared)
            self.files += theirs.checkpoint.files
            self._pairing = Pairing(self._ours, theirs, declared.layers)
            subjects = self._pairing.subjects()
        self._subjects = sorted(chosen(subjects, only), key=lambda subject: in_natural_order(subject.name))
        self._is_whole = len(self._subjects) == len(subjects)

    def run(
        self, jobs: int | None, scheduler: str | None, progress: Callable[[float], None] = lambda share: None
    ) -> AuditReport:
        items = [(subject, subject.weight.size) for subject in self._subjects]
        work = partial(audit_subjects, sum(size for _, size in items))
        pieces = spread(work, items, jobs, scheduler, progress)
        audited, pairing = [one for found, _ in pieces for one in found], self._pairing
        if pairing:
            uncertain = None if pairing.is_certain else pairing.architecture
            audited = overall.beside_the_original(audited, uncertain, self._is_whole)
        else:
            audited = overall.without_an_original(audited)
        audited = overall.among_themselves(audited, self._declared.layers)
        elements = dict.fromkeys(name for _, counts in pieces for name in counts)
        return AuditReport(
            checkpoint=self._names[0],
            original=self._names[1],
            convention=self._ours.convention and str(self._ours.convention),
            environment=current_environment(""),
            tensors=[one.result() for one in audited],
            code_counts={
                name: np.sum([counts[name] for _, counts in pieces if name in counts], axis=0).tolist()
                for name in elements
            },
            notes=list(self._notes()),
        )

    def _notes(self) -> Iterator[str]:
        if not self._ours.convention and any(subject.weight.scales for subject in self._subjects):
            yield _INFERRED
        if not self._pairing:
            yield _ALONE


def chosen(subjects: list[Subject], only: str | Iterable[str]) -> list[Subject]:
    """A glob may fit the original's name, the checkpoint's, or either without its last part."""
    globs = [only] if isinstance(only, str) else list(only)

    def is_chosen(subject: Subject, glob: str) -> bool:
        names = [subject.name, subject.weight.name, *(one.name for one in [subject.weight.codes] if one)]
        return any(
            fnmatchcase(spelling, glob) for name in names for spelling in (name, name.rpartition(".")[0])
        )

    for glob in globs:
        if not any(is_chosen(subject, glob) for subject in subjects):
            example = f", such as {quoted(subjects[-1].name)}. A * stands for any text" if subjects else ""
            raise InputError(f"--only {quoted(glob)} fits no tensor's whole name{example}")
    return [one for one in subjects if not globs or any(is_chosen(one, glob) for glob in globs)]


def in_natural_order(name: str) -> list[str]:
    """Layer 2 comes before layer 10."""
    return [part.rjust(20, "0") if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]
