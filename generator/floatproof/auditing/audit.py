"""`audit`: from the names of a checkpoint and its original to a report."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing import overall
from floatproof.auditing.activations import Activations, judge_on_inputs, needs_inputs
from floatproof.auditing.finding import all_of, fault
from floatproof.auditing.rescaling import Model, is_unsettled, judge_layers
from floatproof.auditing.spreading import spread
from floatproof.auditing.subject import Audited, audit_subjects
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.parameters import cause_names, check_allowed
from floatproof.reports.audit import AuditReport
from floatproof.reports.audit_wording import counted, grouped
from floatproof.reports.causes import OF_AUDITS
from floatproof.reports.schema import current_environment
from floatproof.sources.checkpoints.declared import Declared
from floatproof.sources.checkpoints.opening import open_checkpoint
from floatproof.sources.checkpoints.pairing import Pairing, Subject
from floatproof.sources.checkpoints.recognition import Recognition
from floatproof.sources.checkpoints.weight import Weight, element_of, layer_prefix

Location = str | os.PathLike[str]
Progress = Callable[[float], None]
_ALONE = (
    "Without --original, an audit finds only what is invalid or out of line. It cannot show that the codes "
    "are the model's: swapped nibbles, misplaced scales and stray codes all look well-formed."
)
_INFERRED = "No config names a known convention, so the layout was inferred from names and shapes."
_OWN_ORIGINAL = "the original is this same checkpoint, so nothing shows that it was quantized rightly"


def audit(
    checkpoint: Location,
    original: Location | None = None,
    *,
    activations: Location | None = None,
    allow: str | Iterable[str] = (),
    only: str | Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    catalog: Location | None = None,
) -> AuditReport:
    """Audit a checkpoint. The arguments are those of `floatproof audit`."""
    return Audit(checkpoint, original, activations, allow, only, catalog).run(jobs, scheduler)


class Audit:
    """Making one reads only headers, so that bad input is refused at once."""

    def __init__(
        self,
        checkpoint: Location,
        original: Location | None,
        activations: Location | None,
        allow: str | Iterable[str],
        only: str | Iterable[str],
        catalog: Location | None,
    ) -> None:
        self._declared = declared = Declared.of(load_catalog(catalog))
        self._allowed = cause_names(allow)
        check_allowed(self._allowed, declared.catalog, OF_AUDITS)
        if activations is not None and original is None:
            raise InputError(
                "--activations needs --original, as the outputs are compared with the original's"
            )
        self._ours = Recognition(open_checkpoint(checkpoint), declared)
        self._names = [None if one is None else os.fspath(one) for one in (checkpoint, original, activations)]
        self.files: list[Path] = list(self._ours.checkpoint.files)
        self._pairing = None
        if original is None:
            subjects = [Subject(name, weight) for name, weight in self._ours.weights.items()]
        else:
            theirs = Recognition(open_checkpoint(original), declared)
            self.files += theirs.checkpoint.files
            self._pairing = Pairing(self._ours, theirs, declared.layers)
            subjects = self._pairing.subjects()
        self._activations = None if activations is None else Activations(activations, subjects)
        subjects.sort(key=lambda subject: in_natural_order(subject.name))
        self._chosen = chosen(subjects, only)
        self._total = sum(subject.weight.size for subject in self._chosen)
        self._others = subjects if len(self._chosen) < len(subjects) else []

    def run(
        self, jobs: int | None, scheduler: str | None, progress: Progress = lambda share: None
    ) -> AuditReport:
        self._spread = partial(spread, jobs=jobs, scheduler=scheduler, progress=progress)
        audited = self._each(self._chosen)
        audited = (
            self._beside_the_original(audited, self._pairing)
            if self._pairing
            else overall.without_an_original(audited)
        )
        audited = overall.among_themselves(audited, self._declared.layers)
        if flaw := self._ours.unmet_config():
            audited.insert(0, Audited(Subject("config", Weight(name="config")), fault(*flaw), {}))
        scaled_inputs = [one for one in audited if one.is_scaled and one.weight.other_scales]
        return AuditReport(
            checkpoint=self._names[0] or "",
            original=self._names[1],
            activations=self._names[2],
            unselected=max(len(self._others) - len(self._chosen), 0),
            allowed=list(self._allowed),
            convention=self._ours.convention and str(self._ours.convention),
            environment=current_environment(""),
            tensors=[one.result() for one in audited],
            code_counts=_code_counts(audited),
            unchecked_input_scales=sum(not one.has_checked_input_scale for one in scaled_inputs),
            notes=list(self._notes(audited)),
        )

    def _each(self, subjects: Sequence[Subject]) -> list[Audited]:
        items = [(subject, subject.weight.size) for subject in subjects]
        return [one for piece in self._spread(partial(audit_subjects, self._total), items) for one in piece]

    def _beside_the_original(self, audited: list[Audited], pairing: Pairing) -> list[Audited]:
        if pairing.is_one_checkpoint():
            own = fault("own_original", _OWN_ORIGINAL)
            return [replace(one, finding=all_of(own, one.finding) or own) for one in audited]
        # What no recipe gives is judged with the rest of its layer, even where --only leaves that out.
        count, names = len(audited), {one.subject.name for one in audited}
        open_layers = {layer_prefix(one.subject.name) for one in audited if not one.finding.recipe}
        others = [
            one for one in self._others if layer_prefix(one.name) in open_layers and one.name not in names
        ]
        audited = audited + self._each(others)

        work = partial(judge_layers, self._total, Model.of(pairing, self._declared.layers))
        layers = filter(is_unsettled, grouped(audited, lambda one: layer_prefix(one.subject.name)).values())
        pieces = self._spread(work, [(layer, sum(one.weight.size for one in layer)) for layer in layers])
        audited = _updated(audited, pieces)
        if overall.is_plainly_rounded(audited):
            doubted = [one for one in audited if one.finding.may_be_strays]
            again = self._each([replace(one.subject, is_plain=True) for one in doubted])
            audited = _updated(
                audited,
                [[replace(one, finding=new.finding) for one, new in zip(doubted, again, strict=True)]],
            )
        audited = overall.beside_the_original(audited)
        if self._activations:
            inputs = self._activations.by_weight
            items = [
                ((one, inputs[one.subject.name]), one.weight.size)
                for one in audited
                if one.subject.name in inputs and needs_inputs(one)
            ]
            audited = _updated(audited, self._spread(judge_on_inputs, items))
        return overall.confirmed(audited)[:count]

    def _notes(self, audited: list[Audited]) -> Iterator[str]:
        if not self._ours.convention and any(subject.weight.scales for subject in self._chosen):
            yield _INFERRED
        if not self._pairing:
            yield _ALONE
            return
        has_failures = any(one.finding.fails for one in audited)
        if has_failures and self._pairing.may_be_swapped():
            yield "Only the original is quantized. Are the checkpoint and --original the wrong way round?"
        if self._activations:
            open_ones = (
                one.subject.name for one in audited if one.is_scaled and one.finding.verdict == "unproved"
            )
            if lacking := [name for name in open_ones if name not in self._activations.by_weight]:
                weights = counted(len(lacking), "unproved weight")
                yield f"The activations have no inputs for {weights}, such as {lacking[0]}."
        if has_failures and (conversion := self._pairing.conversion) and not conversion.is_declared:
            name = quoted(conversion.architecture)
            yield (
                f"No catalog declares what GGUF's converter does to the tensors of {name}. "
                "If a failure is such a change, declare it under `gguf_changes`."
            )
        if self._pairing.left_out:
            tensors = counted(self._pairing.left_out, "tensor")
            yield f"Not audited: {tensors} that GGUF keeps out of this file, such as a vision tower's."


def _code_counts(audited: list[Audited]) -> dict[str, list[int]]:
    totals: dict[str, Array] = {}
    for one in audited:
        if one.code_counts is not None and one.weight.format:
            name = element_of(one.weight.format).name
            totals[name] = totals.get(name, 0) + one.code_counts.astype(np.int64)
    return {name: counts.tolist() for name, counts in totals.items()}


def _updated(audited: list[Audited], pieces: list[list[Audited]]) -> list[Audited]:
    newer = {(one.subject.name, one.weight.name): one for piece in pieces for one in piece}
    return [newer.get((one.subject.name, one.weight.name), one) for one in audited]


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
