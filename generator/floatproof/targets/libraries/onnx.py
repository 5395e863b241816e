"""ONNX's Cast operator, as both of its runtimes take it, and the reference evaluator."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx

from floatproof.catalog.format import Format
from floatproof.exact.mode import Leeway
from floatproof.operations.convert.operation import Convert
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.libraries.common import missing_type
from floatproof.targets.snippets import python_offer

_ROUND_MODES = {"nearest_away": "nearest", "toward_positive": "up", "toward_zero": "down"}
# Cast has every 8-bit and 4-bit type from opset 24 on, and the 6-bit ones from 28.
_OPSET, _FP6_OPSET = 24, 28
_E8M0_TABLE = {
    ("toward_positive", "saturate"): Leeway.ZERO_IS_UNDER,
    ("nearest_away", "nonsaturating"): Leeway.ZERO_IS_UNDER | Leeway.NAN_IF_UNDER | Leeway.NAN_IF_OVER,
}
"""The two columns of the table in Cast's specification: what zero gives, and inputs outside the range."""


class Cast(NamedTuple):
    """A model of one Cast, with ONNX's numbers for its two types."""

    setting: Setting
    source: int
    to: int
    model_line: str
    promised: Leeway


def has_type(format: Format) -> bool:
    return format.names.get("onnx") in onnx.TensorProto.DataType.keys()  # noqa: SIM118


def casts(task: Convert) -> Iterator[Cast]:
    names = [side.names.get("onnx", "") for side in (task.source, task.to)]
    if not (has_type(task.source) and has_type(task.to)):
        return
    source, to = task.source, task.to
    if source == to:
        return
    opset = _FP6_OPSET if 6 in (source.bits, to.bits) else _OPSET
    types = [getattr(onnx.TensorProto, name) for name in names]
    saturations = {"saturate": 1, "nonsaturating": 0} if to.bits == 8 else {None: None}
    round_modes = {None: None} if to.has_zero else _ROUND_MODES
    for overflow, saturate in saturations.items():
        for rounding, round_mode in round_modes.items():
            attributes = f"to={types[1]}" + (f", saturate={saturate}" if overflow else "")
            attributes += f', round_mode="{round_mode}"' if rounding else ""
            text = (
                f'<ir_version: 12, opset_import: ["": {opset}]> '
                f"cast ({names[0].lower()}[n] x) => ({names[1].lower()}[n] y) {{ y = Cast<{attributes}>(x) }}"
            )
            yield Cast(
                Setting(rounding=rounding, overflow=overflow),
                types[0],
                types[1],
                f"model = onnx.parser.parse_model({text!r})",
                _E8M0_TABLE.get((str(rounding), str(overflow)), Leeway(0)),
            )


class OnnxReference(Implementation):
    version = onnx.__version__

    def lack(self, task: Task) -> str | None:
        return missing_type(task, "ONNX", has_type)

    def convert(self, task: Convert) -> Iterator[Offer]:
        for cast in casts(task):
            setup = [
                cast.model_line,
                "evaluator = onnx.reference.ReferenceEvaluator(model)",
                f"dtype = onnx.helper.tensor_dtype_to_np_dtype({cast.source})",
            ]
            line = 'y = evaluator.run(None, {"x": x.view(dtype)})[0]'
            yield python_offer(
                task,
                "import onnx, onnx.reference",
                line,
                setup="\n".join(setup),
                setting=cast.setting,
                promised=cast.promised,
            )
