"""The source of a check of whole tensors: it runs shapes, views and extreme values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from floatproof.catalog.errors import InputError
from floatproof.operations.batch import Batch
from floatproof.operations.codes import hex_words
from floatproof.operations.evidence import Evidence, too_little
from floatproof.operations.tensors import cases
from floatproof.operations.tensors.batch import Tensors
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.reference import MAX_SHOWN
from floatproof.operations.tensors.shapes import by_size, steps
from floatproof.operations.tensors.tensor import VIEWS, Outputs, Shape, Tensor, in_groups, shape_text
from floatproof.reports.schema import Example, Shapes
from floatproof.sources.salvage import error_of
from floatproof.targets.failure import TargetException, TargetFailure
from floatproof.workers.binding import Binding

_VALUES_A_CALL = 1 << 19
_ROOMY_ENOUGH = 1 << 16
_MAX_WIDE_VALUE_CASE = 1 << 14
_SPECIAL = ("nan", "infinity")
_TO_DECLARE = (
    "If the target takes only multiples of some size, declare that with --multiple-of ROWS,COLUMNS. "
    "--shape ROWS,COLUMNS adds one shape."
)
_TO_GET_TORCH = "The function got a NumPy array. To give it torch tensors, add --device cpu."
_TO_REFUSE = (
    "Or the target may refuse the tensor: by AssertionError, ValueError or NotImplementedError in Python, "
    "by a status other than 0 in C, and by the answer `unsupported` in a program."
)


def run_shapes(binding: Binding) -> tuple[Batch, Evidence]:
    """The tensors that got an answer, and what is known of the others."""
    calls = TensorCalls(binding)
    task, plan = calls.task, calls.task.shapes
    (first,) = task.cases()
    calls.run(first.tensors)
    calls.run(cases.with_peaks_in_turn(task, shape) for shape in task.parameters.shape)
    if not (taken := calls.shapes):
        tensor, failure = next(call for call in calls.failed if call[0].shape == plan.roomy)
        words = f"the target failed or refused on every shape. On {tensor}, {failure.message}"
        wants_torch = "numpy.ndarray" in failure.message
        raise calls.located(tensor, f"{words}\n{_TO_GET_TORCH if wants_torch else _TO_DECLARE}")
    wide = calls.run(cases.with_peaks_in_turn(task, shape) for shape in plan.wide(taken))
    calls.run(cases.with_peaks_in_turn(task, shape) for shape in plan.tall(taken))
    calls.run(cases.with_peaks_in_turn(task, shape, peak) for shape, peak in plan.peaks(taken))

    views = []
    if binding.placements == "strided" and not task.parameters.contiguous:
        twins = [tensor for tensor in first.tensors if tensor.shape in taken & {*plan.viewed}]
        views = calls.run(replace(tensor, view=view) for tensor in twins for view in VIEWS)
    roomy = _roomiest(plan.roomy, taken)
    calls.run(cases.value_cases(task, roomy))
    calls.run(cases.block_cases(task, roomy))
    calls.run(_values_in_views(task, views))
    # Wide rows often have a path of their own, with its own floor.
    cheap = [tensor.shape for tensor in wide if tensor.inputs.size <= _MAX_WIDE_VALUE_CASE]
    if widest := max(cheap, key=lambda shape: shape[1], default=None):
        calls.run(
            tensor for tensor in cases.value_cases(task, widest, True) if tensor.why in ("zero", "tiny")
        )
    # The judge drops a recipe at its first wrong tensor, which is seldom one of the large ones.
    ran = sorted(calls.ran, key=lambda tensor: tensor.why == "shape" and tensor.inputs.size > _ROOMY_ENOUGH)
    return Tensors.of(task, ran), _errors(calls) + _coverage(calls)


class TensorCalls:
    """Calls a target on tensors, and keeps each tensor with its answer or with the way in which it failed."""

    def __init__(self, binding: Binding) -> None:
        assert isinstance(binding.task, QuantizeTensor)
        self.binding, self.task = binding, binding.task
        self.ran: list[Tensor] = []
        self.failed: list[tuple[Tensor, TargetFailure]] = []

    @property
    def shapes(self) -> set[Shape]:
        """Those that the target has taken."""
        return {tensor.shape for tensor in self.ran}

    def run(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """The tensors that got an answer. Raises TargetFailure if the target dies, other than by refusing."""
        before = len(self.ran)
        for group in in_groups(tensors, _VALUES_A_CALL):
            for tensor, outcome in zip(group, self._outcomes(group), strict=True):
                if isinstance(outcome, TargetFailure):
                    self.failed.append((tensor, outcome))
                else:
                    self.ran.append(replace(tensor, outputs=outcome))
        return self.ran[before:]

    def _outcomes(self, group: list[Tensor]) -> list[Outputs | TargetFailure]:
        """An abort or an exit ends the whole call, so the tensors then go one at a time."""
        try:
            return self.binding.call_on_tensors(Tensors.of(self.task, group))
        except TargetFailure as failure:
            if failure.how == "unusable":
                raise InputError(f"cannot run {self.binding.worker.target.what}: {failure.message}") from None
            if len(group) == 1:
                if failure.is_refusal or (failure.how == "raised" and group[0].why in _SPECIAL):
                    return [failure]
                raise self.crash(group[0], failure) from None
            outcomes = [outcome for tensor in group for outcome in self._outcomes([tensor])]
            died = (
                isinstance(one, TargetFailure) and not isinstance(one, TargetException) for one in outcomes
            )
            if not any(died):
                words = f"{failure.message}; no single tensor does that on its own"
                raise TargetFailure("located", words) from None
            return outcomes

    def crash(self, tensor: Tensor, failure: TargetFailure) -> TargetFailure:
        """The error for a tensor that the target neither answered nor refused."""
        if failure.how not in ("raised", "crashed"):
            return self.located(tensor, failure.message)
        if tensor.why != "shape":
            return self.located(tensor, f"{failure.message}, though it takes other values of this shape")
        if self.is_asked_for(tensor):
            return self.located(tensor, f"{failure.message}, on a shape that --shape says it must take")
        rows, columns = steps(self.shapes)
        if not (tensor.shape[0] % rows or tensor.shape[1] % columns):
            rows, columns = 1, 128
        return self.located(
            tensor,
            f"{failure.message}\nA crash is no refusal. If the target is not meant for this tensor, declare "
            f"the shapes that it takes. --multiple-of ROWS,COLUMNS, as in --multiple-of {rows},{columns}, "
            f"gives it only multiples of that size. --contiguous gives it no views. {_TO_REFUSE}",
        )

    def is_asked_for(self, tensor: Tensor) -> bool:
        return tensor.shape in self.task.parameters.shape and not tensor.view

    def located(self, tensor: Tensor, message: str) -> TargetFailure:
        example = Example(
            input=hex_words(tensor.inputs.ravel()[:MAX_SHOWN], self.task.source.bits),
            input_value=f"{tensor.inputs.size:,} values" if tensor.inputs.size > 1 else "",
            where=f"in {tensor}",
            reason="" if tensor.why == "shape" else cases.WHY[tensor.why],
            snippet=self.binding.snippet(Tensors.of(self.task, [tensor])),
        )
        return TargetFailure("located", message, example)


def _roomiest(roomy: Shape, taken: set[Shape]) -> Shape:
    if roomy in taken and math.prod(roomy) <= _VALUES_A_CALL:
        return roomy
    shapes = by_size(taken)
    return next((shape for shape in reversed(shapes) if math.prod(shape) <= _ROOMY_ENOUGH), shapes[0])


def _values_in_views(task: QuantizeTensor, views: Sequence[Tensor]) -> Iterator[Tensor]:
    """Every kind of value in every view, in the smallest shape of over two rows that the view ran in."""
    filled: dict[Shape, list[Tensor]] = {}
    for view in VIEWS:
        if shapes := [tensor.shape for tensor in views if tensor.view == view]:
            shape = min(shapes, key=lambda shape: (shape[0] < 3, math.prod(shape)))
            if shape not in filled:
                filled[shape] = list(cases.value_cases(task, shape, in_brief=True))
            yield from (replace(tensor, view=view) for tensor in filled[shape])


def _errors(calls: TensorCalls) -> Evidence:
    """A target may refuse a shape or a view, and may raise on NaN or Inf. Any other failure is an error."""
    unspecified = {
        tensor.why: {failure.message} for tensor, failure in calls.failed if tensor.why in _SPECIAL
    }
    evidence = Evidence(unspecified=unspecified)
    for tensor, failure in calls.failed:
        is_required = tensor.why != "shape" or calls.is_asked_for(tensor)
        if tensor.why not in _SPECIAL and (is_required or not failure.is_refusal):
            return error_of(calls.crash(tensor, failure)) + evidence
    return evidence


def _coverage(calls: TensorCalls) -> Evidence:
    """What ran and what was refused, and whether that is enough for a pass."""
    ran, parameters, round_shapes = calls.shapes, calls.task.parameters, calls.task.shapes.round
    refused = {
        tensor.shape: failure.message
        for tensor, failure in calls.failed
        if failure.is_refusal and tensor.shape not in ran
    }
    seen = {"shapes": f"{len(ran)} ran"}
    if parameters.shape_options:
        seen["shapes"] += f", under {parameters.shape_options}"
    if refused:
        listed = ", ".join(map(shape_text, list(refused)[:3]))
        seen["unsupported_shapes"] = f"{len(refused)}, such as {listed}: {next(iter(refused.values()))}"
    if views := [view for view in VIEWS if view not in {tensor.view for tensor in calls.ran}]:
        reasons = [failure.message for tensor, failure in calls.failed if tensor.view in views]
        seen["unsupported_views"] = ": ".join([", ".join(views), *reasons[:1]])
    evidence = Evidence(
        behaviour={aspect: {words} for aspect, words in seen.items()},
        facts={"shapes": Shapes(ran=len(ran), refused=len(refused), options=parameters.shape_options)},
    )
    if missing := [shape for shape in round_shapes if shape in refused]:
        words = (
            f"too little ran. A pass needs the shapes {' and '.join(map(shape_text, round_shapes))}. "
            f"On {shape_text(missing[0])}, {refused[missing[0]]}\n{_TO_DECLARE}"
        )
        evidence += too_little(words, len(refused), "shapes", len(refused) + len(ran), parameters.allow)
    return evidence
