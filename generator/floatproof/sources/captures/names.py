"""Matches the names in a capture to the task's columns. An ambiguous name is refused."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.operations.batch import Signature

SKIP = "skip"
"""The role of a column that is left out. Every other role is the name of one of the task's columns."""
NAMES = {
    "input": {"input", "inputs", "in", "x", "src", "source", "operand"},
    "output": {"output", "outputs", "out", "got", "result", "results", "actual", "dst"},
    "flags": {"flags", "flag", "fflags", "fflag", "exception", "exceptions", "exc"},
    "scales": {"scales", "scale", "scaling"},
    "codes": {"codes", "code", "elements", "q"},
    "zero_points": {"zero_points", "zero_point", "zeros", "zp"},
    "offsets": {"offsets", "offset", "biases", "bias"},
    "blocks": {"blocks", "block", "bytes"},
    "tensor_scale": {"tensor_scale", "global_scale"},
}
"""The names that people give to each role."""
TYPE_NAME = re.compile(
    r"(?<![a-z0-9])(?:(?:b?f|fp|b?float)(?:4|6|8|16|32|64)|u?e[0-9]m[0-9][a-z0-9]*)(?![a-z0-9])",
    re.IGNORECASE,
)
_INPUT, _OUTPUT = NAMES["input"], NAMES["output"]
_VAGUE = {"y", "code", "codes"}
_DEVICE = {"dut", "hw", "rtl", "device", "observed", "measured", "captured", "res", "dout"}
_GOLDEN = {"expected", "expect", "exp", "golden", "gold", "reference", "ref", "want", "model", "correct"}
_ONE_FLAG = {"inexact", "underflow", "overflow", "invalid", "valid", "ready", "done", "nan", "zero"}
_REMARK = {"note", "notes", "comment", "comments", "remark", "why", "description"}
_BOOKKEEPING = {
    *("time", "timestamp", "t", "cycle", "clk", "index", "idx", "id", "n", "row", "valid", "ready", "status"),
    *("seed", "dtype", "version", "about", "kind", "alternative"),
}
_SPELT_OUT = {"value", "float", "real", "dec", "decimal"}
_FILLER = {"hex", "bits", "bit", "raw", "data", "pattern"}


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def roles_of(headings: Sequence[str], task: Signature, in_order: bool = False) -> list[str]:
    """The role of each heading. Raises InputError unless each required role has just one candidate.

    With `in_order`, the first of two columns is the input, whatever its name.
    """

    def shown(indices: Sequence[int]) -> str:
        return ", ".join(quoted(headings[index]) for index in indices[:20])

    if task.is_scalar:
        candidates = _guessed(headings, operand_names(task), in_order)
        scales = _having(headings, _Kind.SCALE)
    else:
        candidates = _named(headings, task)
        taken = {index for indices in candidates.values() for index in indices}
        of_scales = NAMES["scales"] | NAMES["tensor_scale"]
        scales = [
            at for at, name in enumerate(headings) if normal_name(name) in of_scales and at not in taken
        ]
    if scales:
        why = (
            "verify checks only casts without a scale"
            if task.is_scalar
            else "these formats have no such column"
        )
        raise InputError(f"{shown(scales)} would change every result, and {why}")
    required = required_roles(task)
    if not all(map(candidates.get, required)):
        raise InputError(
            f"expected columns named {listed(required)}, not {shown(range(len(headings))) or 'none'}"
        )

    roles = [SKIP] * len(headings)
    for role, indices in candidates.items():
        if len(indices) > 1:
            raise InputError(f"more than one column could be the {role}: {shown(indices)}")
        if indices:
            roles[indices[0]] = role
    return roles


def operand_names(task: Signature) -> list[str]:
    """The names of the operands, without a stochastic rounding's random number."""
    return [column.name for column in task.operands if column.name != "random"]


def required_roles(task: Signature) -> list[str]:
    return [*operand_names(task), *(column.name for column in task.results if not column.is_optional)]


def roles_by_name(task: Signature) -> dict[str, str]:
    """The role for each name that a column of many codes may have, as in {"scale_a": "a_scales", ...}."""
    own = [column.name for column in task.operands + task.results]
    roles = {name: role for role in own for name in NAMES.get(role, ())}
    if len(task.operands) == 1:
        roles |= dict.fromkeys(_INPUT, own[0])
    if len(task.results) == 1:
        roles |= dict.fromkeys([*_OUTPUT, "y"], own[-1])
    for role in own:
        if (operand := role.removesuffix("_scales")) != role:
            roles |= dict.fromkeys([f"{operand}_scale", f"scale_{operand}"], role)
    return roles | {role: role for role in own}


def _named(headings: Sequence[str], task: Signature) -> dict[str, list[int]]:
    roles, candidates = roles_by_name(task), dict[str, list[int]]()
    for index, heading in enumerate(headings):
        if role := roles.get(normal_name(heading)):
            candidates.setdefault(role, []).append(index)
    return candidates


# A table of single codes has headings in free form, such as `dutOut[7:0]`, which are read word by word.


class _Kind(Enum):
    INPUT = auto()
    MAYBE_INPUT = auto()
    """A name that has an input's word among others, such as `carry_in`."""
    OUTPUT = auto()
    VAGUE_OUTPUT = auto()
    """A name such as `y`, which some benches use for the golden answer."""
    MAYBE_OUTPUT = auto()
    """A name such as `dut` or `hw_result`."""
    ABOUT_OUTPUT = auto()
    """A name such as `out_valid`, or `result (cycle+1)`."""
    GOLDEN = auto()
    FLAGS = auto()
    RANDOM = auto()
    SCALE = auto()
    ASIDE = auto()
    UNKNOWN = auto()


_OUTPUTS = (_Kind.OUTPUT, _Kind.VAGUE_OUTPUT, _Kind.MAYBE_OUTPUT, _Kind.ABOUT_OUTPUT)


def _words(heading: str) -> set[str]:
    """The telling words of a heading: dut and out in `dutOut[7:0]`, and output in `FP8 output (hex)`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    telling = TYPE_NAME.sub(" ", spaced).lower().replace(" in hex", "")
    return set(re.findall(r"[^\W\d_]+", telling)) - _FILLER


def _kind(heading: str) -> _Kind:
    words = _words(heading)
    if "=" in heading or heading.lower().startswith("0x"):
        return _Kind.UNKNOWN
    if words & NAMES["scales"]:
        return _Kind.SCALE
    if not heading or words & _REMARK:
        return _Kind.ASIDE
    if words & NAMES["flags"]:
        return _Kind.ASIDE if words & (_GOLDEN | _ONE_FLAG) else _Kind.FLAGS
    if words & _GOLDEN:
        return _Kind.GOLDEN
    if words & _BOOKKEEPING and not words & _DEVICE:
        return _Kind.ABOUT_OUTPUT if words & (_OUTPUT | _VAGUE) else _Kind.ASIDE
    if words == {"random"}:
        return _Kind.RANDOM
    if words & _INPUT:
        return _Kind.INPUT if words <= (_INPUT | _VAGUE) else _Kind.MAYBE_INPUT
    if words & _OUTPUT and words <= (_OUTPUT | _VAGUE):
        return _Kind.OUTPUT
    if words & (_OUTPUT | _DEVICE):
        return _Kind.MAYBE_OUTPUT
    return _Kind.VAGUE_OUTPUT if words and words <= _VAGUE else _Kind.UNKNOWN


def _having(headings: Sequence[str], *kinds: _Kind) -> list[int]:
    return [index for index, heading in enumerate(headings) if _kind(heading) in kinds]


def _guessed(headings: Sequence[str], operands: Sequence[str], in_order: bool) -> dict[str, list[int]]:
    """For each role, the indices of the headings that could have it."""
    candidates = _possible_operands(headings, operands)
    extras = {"flags": _having(headings, _Kind.FLAGS), "random": _having(headings, _Kind.RANDOM)}
    is_a_pair = len(operands) == 1 and len(headings) - sum(map(len, extras.values())) == 2
    if in_order and is_a_pair and not candidates[operands[0]] and _kind(headings[0]) == _Kind.UNKNOWN:
        candidates[operands[0]] = [0]
    inputs = [index for indices in candidates.values() for index in indices]
    return candidates | {"output": [at for at in _possible_outputs(headings) if at not in inputs]} | extras


def _possible_operands(headings: Sequence[str], operands: Sequence[str]) -> dict[str, list[int]]:
    """A lone operand goes by many names. Each of several needs its own, as in `a` or `in_a`."""
    telling = [_words(heading) - _INPUT - {"op", "i"} for heading in headings]
    named = {name: [index for index, words in enumerate(telling) if words == {name}] for name in operands}
    if len(operands) > 1 or any(named.values()):
        return named
    return {operands[0]: _having(headings, _Kind.INPUT) or _having(headings, _Kind.MAYBE_INPUT)}


def _possible_outputs(headings: Sequence[str]) -> list[int]:
    """The less surely a name means the output, the more columns could be the output instead.

    In `input,expected,result` only `result` can be. In `input,expected,dut` either of the last two can.
    """
    if sure := _having(headings, _Kind.OUTPUT):
        named = _having(headings, _Kind.OUTPUT, _Kind.VAGUE_OUTPUT, _Kind.MAYBE_OUTPUT)
        return [index for index in named if not _spells_out(headings[index], headings[sure[0]])]
    kinds = [*_OUTPUTS, _Kind.UNKNOWN, _Kind.MAYBE_INPUT]
    if not _having(headings, _Kind.VAGUE_OUTPUT):
        kinds.append(_Kind.GOLDEN)
    # Only the first column is nameless by custom, as a table's index.
    return [at for at, heading in enumerate(headings) if _kind(heading) in kinds or (at and not heading)]


def _spells_out(heading: str, output: str) -> bool:
    """Whether a column only shows the output again, as `output_value` does beside `output`."""
    words = _words(heading)
    return bool(words & _SPELT_OUT) and words <= (_words(output) | {"out"} | _SPELT_OUT)


def names_both_sides(headings: Sequence[str], operands: Sequence[str]) -> bool:
    return any(_possible_operands(headings, operands).values()) and any(map(names_an_output, headings))


def names_a_role(heading: str) -> bool:
    return _kind(heading) not in (_Kind.UNKNOWN, _Kind.ASIDE)


def names_an_output(heading: str) -> bool:
    return _kind(heading) in (*_OUTPUTS, _Kind.GOLDEN)


def is_remark(heading: str) -> bool:
    return bool(_words(heading) & _REMARK)


def is_unit(cell: str) -> bool:
    """Whether a cell gives only a unit, such as `hex` or `e4m3` in a second header row."""
    return bool(re.search("[a-z]", cell, re.IGNORECASE)) and not _words(cell)
