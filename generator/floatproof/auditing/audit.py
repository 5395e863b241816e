"""The command `audit`: it opens a checkpoint and its original, judges each weight, and makes the report."""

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
from floatproof.auditing.outcome import combined, failure
from floatproof.auditing.parallel import map_in_parallel
from floatproof.auditing.rescaling import Architecture, is_unsettled, judge_layers
from floatproof.auditing.verdict import Audited, audit_weights
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.unit import element_of
from floatproof.operations.parameters import cause_names, check_allowed
from floatproof.reports.audit import AuditReport
from floatproof.reports.causes import OF_AUDITS
from floatproof.reports.schema import current_environment
from floatproof.reports.wording import counted, grouped
from floatproof.sources.checkpoints.opening import open_checkpoint
from floatproof.sources.checkpoints.pairing import PairedWeight, Pairing
from floatproof.sources.checkpoints.recognition import Declarations, Recognition
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Weight, layer_prefix

Location = str | os.PathLike[str]
Progress = Callable[[float], None]
_NO_ORIGINAL = (
    "Without --original, an audit finds only invalid or implausible values. It cannot show that the "
    "weights are right. Swapped nibbles, misplaced scales and wrong codes all look well-formed."
)
_INFERRED = (
    "No config file names a known checkpoint layout, so the layout was inferred from names and shapes."
)
_OWN_ORIGINAL = "--original is this same checkpoint, so the comparison proves nothing"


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
    """One audit. Making it reads only the headers, so that bad input is refused at once."""

    def __init__(
        self,
        checkpoint: Location,
        original: Location | None,
        activations: Location | None,
        allow: str | Iterable[str],
        only: str | Iterable[str],
        catalog: Location | None,
    ) -> None:
        self._declared = declared = Declarations.of(load_catalog(catalog))
        self._allowed = cause_names(allow)
        check_allowed(self._allowed, declared.catalog, OF_AUDITS)
        if activations is not None and original is None:
            raise InputError(
                "--activations needs --original, because each module's outputs are compared with the "
                "original model's"
            )
        self._ours = Recognition(open_checkpoint(checkpoint), declared)
        self._names = [
            None if path is None else os.fspath(path) for path in (checkpoint, original, activations)
        ]
        self.files: list[Path] = list(self._ours.checkpoint.files)
        self._pairing = None
        if original is None:
            paired_weights = [PairedWeight(name, weight) for name, weight in self._ours.weights.items()]
        else:
            theirs = Recognition(open_checkpoint(original), declared)
            self.files += theirs.checkpoint.files
            self._pairing = Pairing(self._ours, theirs, declared.layers)
            paired_weights = self._pairing.paired_weights()
        self._activations = None if activations is None else Activations(activations, paired_weights)
        paired_weights.sort(key=lambda paired: in_natural_order(paired.name))
        self._chosen = chosen(paired_weights, only)
        self._total = sum(paired.weight.size for paired in self._chosen)
        self._others = paired_weights if len(self._chosen) < len(paired_weights) else []

    def run(
        self, jobs: int | None, scheduler: str | None, progress: Progress = lambda share: None
    ) -> AuditReport:
        self._map = partial(map_in_parallel, jobs=jobs, scheduler=scheduler, progress=progress)
        audited = self._judge_each(self._chosen)
        audited = (
            self._beside_the_original(audited, self._pairing)
            if self._pairing
            else overall.without_an_original(audited)
        )
        audited = overall.with_fused_group_warnings(audited, self._declared.layers)
        if flaw := self._ours.unmet_config():
            audited.insert(0, Audited(PairedWeight("config", Weight(name="config")), failure(*flaw), {}))
        scaled_inputs = [tensor for tensor in audited if tensor.is_scaled and tensor.weight.other_scales]
        return AuditReport(
            checkpoint=self._names[0] or "",
            original=self._names[1],
            activations=self._names[2],
            unselected=max(len(self._others) - len(self._chosen), 0),
            allowed=list(self._allowed),
            convention=self._ours.convention and str(self._ours.convention),
            environment=current_environment(""),
            tensors=[tensor.result() for tensor in audited],
            code_counts=_code_counts(audited),
            unchecked_input_scales=sum(not tensor.has_checked_input_scale for tensor in scaled_inputs),
            notes=list(self._notes(audited)),
        )

    def _judge_each(self, paired_weights: Sequence[PairedWeight]) -> list[Audited]:
        items = [(paired, paired.weight.size) for paired in paired_weights]
        return [tensor for piece in self._map(partial(audit_weights, self._total), items) for tensor in piece]

    def _beside_the_original(self, audited: list[Audited], pairing: Pairing) -> list[Audited]:
        """Revise each weight's own outcome by its layer, by the other weights, and by its inputs."""
        if pairing.is_one_checkpoint():
            own = failure("own_original", _OWN_ORIGINAL)
            return [replace(tensor, outcome=combined(own, tensor.outcome) or own) for tensor in audited]
        # What no recipe gives is judged with the rest of its layer, even where --only leaves that out.
        count, names = len(audited), {tensor.name for tensor in audited}
        open_layers = {layer_prefix(tensor.name) for tensor in audited if not tensor.outcome.recipe}
        others = [
            paired
            for paired in self._others
            if layer_prefix(paired.name) in open_layers and paired.name not in names
        ]
        audited = self._with_factors_undone(audited + self._judge_each(others), pairing)
        if overall.is_plainly_rounded(audited):
            audited = self._with_stray_codes_failed(audited)
        audited = overall.beside_the_original(audited)
        if self._activations:
            audited = self._on_inputs(audited, self._activations.by_weight)
        return overall.with_factors_confirmed(audited)[:count]

    def _with_factors_undone(self, audited: list[Audited], pairing: Pairing) -> list[Audited]:
        work = partial(judge_layers, self._total, Architecture.of(pairing, self._declared.layers))
        layers = filter(is_unsettled, grouped(audited, lambda tensor: layer_prefix(tensor.name)).values())
        items = [(layer, sum(tensor.weight.size for tensor in layer)) for layer in layers]
        return _updated(audited, self._map(work, items))

    def _with_stray_codes_failed(self, audited: list[Audited]) -> list[Audited]:
        """Judge the weights with a few moved codes again, now that calibration is ruled out."""
        doubted = [tensor for tensor in audited if tensor.outcome.may_be_strays]
        again = self._judge_each([replace(tensor.paired, is_uncalibrated=True) for tensor in doubted])
        revised = [replace(old, outcome=new.outcome) for old, new in zip(doubted, again, strict=True)]
        return _updated(audited, [revised])

    def _on_inputs(self, audited: list[Audited], inputs: dict[str, Stored]) -> list[Audited]:
        items = [
            ((tensor, inputs[tensor.name]), tensor.weight.size)
            for tensor in audited
            if tensor.name in inputs and needs_inputs(tensor)
        ]
        return _updated(audited, self._map(judge_on_inputs, items))

    def _notes(self, audited: list[Audited]) -> Iterator[str]:
        if not self._ours.convention and any(paired.weight.scales for paired in self._chosen):
            yield _INFERRED
        if not self._pairing:
            yield _NO_ORIGINAL
            return
        has_failures = any(tensor.outcome.fails for tensor in audited)
        if has_failures and self._pairing.may_be_swapped():
            yield "Only the original is quantized. Are the checkpoint and --original swapped?"
        if self._activations:
            open_ones = (
                tensor.name for tensor in audited if tensor.is_scaled and tensor.outcome.verdict == "unproved"
            )
            if lacking := [name for name in open_ones if name not in self._activations.by_weight]:
                weights = counted(len(lacking), "unproved weight")
                yield f"The --activations file has no inputs for {weights}, such as {lacking[0]}."
        if has_failures and (conversion := self._pairing.conversion) and not conversion.is_declared:
            name = quoted(conversion.architecture)
            yield (
                f"Floatproof does not know how the GGUF converter changes the tensors of {name}. If such a "
                "change causes a failure, declare the change under `gguf_changes` in a --catalog file."
            )
        if self._pairing.left_out:
            tensors = counted(self._pairing.left_out, "tensor")
            yield f"Not audited: {tensors} that GGUF does not store in this file, such as a vision tower's."


def _code_counts(audited: list[Audited]) -> dict[str, list[int]]:
    totals: dict[str, Array] = {}
    for tensor in audited:
        if tensor.code_counts is not None and tensor.weight.format:
            name = element_of(tensor.weight.format).name
            totals[name] = totals.get(name, 0) + tensor.code_counts.astype(np.int64)
    return {name: counts.tolist() for name, counts in totals.items()}


def _updated(audited: list[Audited], pieces: list[list[Audited]]) -> list[Audited]:
    newer = {(tensor.name, tensor.weight.name): tensor for piece in pieces for tensor in piece}
    return [newer.get((tensor.name, tensor.weight.name), tensor) for tensor in audited]


def chosen(paired_weights: list[PairedWeight], only: str | Iterable[str]) -> list[PairedWeight]:
    """The weights that --only selects. A glob may fit either side's name, with or without its last part."""
    globs = [only] if isinstance(only, str) else list(only)

    def is_chosen(paired: PairedWeight, glob: str) -> bool:
        names = [paired.name, paired.weight.name, *(codes.name for codes in [paired.weight.codes] if codes)]
        return any(
            fnmatchcase(spelling, glob) for name in names for spelling in (name, name.rpartition(".")[0])
        )

    for glob in globs:
        if not any(is_chosen(paired, glob) for paired in paired_weights):
            example = (
                f", such as {quoted(paired_weights[-1].name)}. Use * to match any text"
                if paired_weights
                else ""
            )
            raise InputError(f"--only {quoted(glob)} matches no tensor's full name{example}")
    return [
        paired for paired in paired_weights if not globs or any(is_chosen(paired, glob) for glob in globs)
    ]


def in_natural_order(name: str) -> list[str]:
    """A key to sort names by, under which layer 2 comes before layer 10."""
    return [part.rjust(20, "0") if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]
