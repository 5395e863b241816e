"""Experts are stored one by one or as a stack, with their gate and up rows apart or together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from floatproof.sources.checkpoints.original import Original, Part
from floatproof.sources.checkpoints.weight import Sides, Weight, bare

_ROLES = {"gate_proj": "gate", "w1": "gate", "up_proj": "up", "w3": "up", "down_proj": "down", "w2": "down"}
_ROLES |= {"gate_up_proj": "gate_up", "input_linear": "gate_up", "output_linear": "down"}
_HINT = re.compile("experts|switch_mlp|_moe")
_NAME = re.compile(
    r"(?P<layer>.*?)(?:(?:[A-Za-z_]\w*\.)?(?:experts|switch_mlp)|block_sparse_moe)\.(?:(?P<index>[0-9]{1,6})\.)?"
    rf"(?P<role>{'|'.join(_ROLES)})(?:\.weight|(?P<bias>[._]bias))?"
)


class Expert(NamedTuple):
    """What the name of an expert's tensor, or of a stack of them, says."""

    layer: str
    role: str
    number: int | None
    """The expert's number, or None for a stack of them all."""
    is_bias: bool

    @classmethod
    def named(cls, name: str) -> "Expert | None":
        parts = _NAME.fullmatch(bare(name)) if _HINT.search(name) else None
        if not parts:
            return None
        number = int(parts["index"]) if parts["index"] else None
        return cls(parts["layer"], _ROLES[parts["role"]], number, bool(parts["bias"]))


def with_a_matrix_for_each_expert(weight: Weight) -> Weight:
    """The weight, but a stack of biases gets a column for each expert, as if each were stored alone."""
    expert = Expert.named(weight.name)
    is_a_stack = expert and expert.is_bias and expert.number is None and len(weight.shape) == 2
    return replace(weight, view=Sides(weight.shape[0], weight.shape[1], 1)) if is_a_stack else weight


def stack_names(name: str) -> list[str]:
    """The names of the stacks, with gate and up apart, that a tensor belongs to."""
    if not Expert.named(name):
        return [name]
    stack = re.sub(r"(?<=experts\.)[0-9]+\.", "", name).replace("_proj_bias", "_proj.bias")
    stack = stack.replace("block_sparse_moe.input_linear", "mlp.experts.gate_up_proj")
    return list(dict.fromkeys(stack.replace("gate_up_proj", half) for half in ("gate_proj", "up_proj")))


class Experts:
    """The experts' matrices in an original, from which any arrangement can be put together."""

    def __init__(self, weights: Iterable[Weight], alternates: bool | None) -> None:
        """Index the experts. `alternates` says whether gate and up rows come by turns, if that is known."""
        self._alternates = alternates
        self._matrices: dict[tuple[str, str, bool], dict[int, Part]] = defaultdict(dict)
        for weight in map(with_a_matrix_for_each_expert, weights):
            if expert := Expert.named(weight.name):
                for matrix in range(weight.sides.matrices):
                    index = matrix if expert.number is None else expert.number
                    self._matrices[expert.layer, expert.role, expert.is_bias][index] = Part(weight, matrix)

    def originals(self, expert: Expert) -> Iterator[Original]:
        """An expert's original in every arrangement that is in use. Most will not have the right shape."""
        for roles, picked in _sources(expert.role, self._alternates):
            stacks = [self._matrices.get((expert.layer, role, expert.is_bias), {}) for role in roles]
            indices = sorted(stacks[0]) if expert.number is None else [expert.number]
            if not indices or not all(index in stack for stack in stacks for index in indices):
                continue
            is_a_stack = len(stacks[0][indices[0]].weight.shape) == 3
            for is_transposed in (False, True) if is_a_stack else (False,):
                turned = [
                    [stack[index]._replace(is_transposed=is_transposed) for stack in stacks]
                    for index in indices
                ]
                yield Original(tuple(tuple(_picked(part, picked) for part in parts) for parts in turned))


def _sources(role: str, alternates: bool | None) -> Iterator[tuple[tuple[str, ...], str]]:
    yield (role,), "all"
    if role == "gate_up" and not alternates:
        yield ("gate", "up"), "all"
    if role in ("gate", "up"):
        if not alternates:
            yield ("gate_up",), "first half" if role == "gate" else "second half"
        if alternates is not False:
            yield ("gate_up",), "even" if role == "gate" else "odd"


def _picked(part: Part, which: str) -> Part:
    half = len(part.rows) // 2
    slices = {
        "all": slice(None),
        "first half": slice(half),
        "second half": slice(half, None),
        "even": slice(0, None, 2),
        "odd": slice(1, None, 2),
    }
    return part._replace(picked=slices[which])
