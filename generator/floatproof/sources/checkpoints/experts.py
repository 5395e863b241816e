"""Experts are stored one by one or as a stack, with their gate and up rows apart or together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from floatproof.sources.checkpoints.claims import bare
from floatproof.sources.checkpoints.original import Original, Part
from floatproof.sources.checkpoints.weight import Weight

_ROLES = {"gate_proj": "gate", "w1": "gate", "up_proj": "up", "w3": "up", "down_proj": "down", "w2": "down"}
_ROLES |= {"gate_up_proj": "gate_up"}
_NAME = re.compile(
    r"(?P<layer>.*?)(?:[A-Za-z_]\w*\.)?(?:experts|switch_mlp)\.(?:(?P<index>[0-9]{1,6})\.)?"
    rf"(?P<role>{'|'.join(_ROLES)})(?:\.weight)?"
)


class Expert(NamedTuple):
    layer: str
    role: str
    number: int | None
    """None for a stack of them all."""

    @classmethod
    def named(cls, name: str) -> "Expert | None":
        parts = _NAME.fullmatch(bare(name)) if "experts." in name or "switch_mlp." in name else None
        if not parts:
            return None
        return cls(parts["layer"], _ROLES[parts["role"]], int(parts["index"]) if parts["index"] else None)


def stack_names(name: str) -> list[str]:
    """The names of the stacks, with gate and up apart, that a tensor belongs to."""
    if not Expert.named(name):
        return [name]
    stack = re.sub(r"(?<=experts\.)[0-9]+\.", "", name)
    return list(dict.fromkeys(stack.replace("gate_up_proj", half) for half in ("gate_proj", "up_proj")))


class Experts:
    """Those of an original."""

    def __init__(self, weights: Iterable[Weight], must_alternate: bool) -> None:
        """`must_alternate`: the model is known to have its gate and up rows by turns, and not in halves."""
        self._must_alternate = must_alternate
        self._matrices: dict[tuple[str, str], dict[int, Part]] = defaultdict(dict)
        for weight in weights:
            if expert := Expert.named(weight.name):
                for matrix in range(weight.sides.matrices):
                    index = matrix if expert.number is None else expert.number
                    self._matrices[expert.layer, expert.role][index] = Part(weight, matrix)

    def originals(self, expert: Expert) -> Iterator[Original]:
        """Every arrangement that is in use. Most of them will not have the right shape."""
        for roles, picked in _sources(expert.role, self._must_alternate):
            stacks = [self._matrices.get((expert.layer, role), {}) for role in roles]
            indices = sorted(stacks[0]) if expert.number is None else [expert.number]
            if not indices or not all(index in stack for stack in stacks for index in indices):
                continue
            is_a_stack = len(stacks[0][indices[0]].weight.shape) == 3
            for is_transposed in (False, True) if is_a_stack else (False,):
                turned = [
                    [one[index]._replace(is_transposed=is_transposed) for one in stacks] for index in indices
                ]
                yield Original(tuple(tuple(_picked(part, picked) for part in parts) for parts in turned))


def _sources(role: str, must_alternate: bool) -> Iterator[tuple[tuple[str, ...], str]]:
    yield (role,), "all"
    if role == "gate_up" and not must_alternate:
        yield ("gate", "up"), "all"
    if role in ("gate", "up"):
        if not must_alternate:
            yield ("gate_up",), "first half" if role == "gate" else "second half"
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
