"""From the names of columns to their roles. Where the names leave a doubt, nothing is chosen."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from floatproof.catalog.errors import InputError, quoted

TYPE_NAME = re.compile(
    r"(?<![a-z0-9])(?:(?:b?f|fp|b?float)(?:4|6|8|16|32|64)|u?e[0-9]m[0-9][a-z0-9]*)(?![a-z0-9])",
    re.IGNORECASE,
)
_INPUT = {"input", "inputs", "in", "x", "src", "source", "operand"}
_OUTPUT = {"output", "outputs", "out", "got", "result", "results", "actual", "dst"}
_VAGUE = {"y", "code", "codes"}
_DEVICE = {"dut", "hw", "rtl", "device", "observed", "measured", "captured", "res", "dout"}
_GOLDEN = {"expected", "expect", "exp", "golden", "gold", "reference", "ref", "want", "model", "correct"}
_FLAGS = {"flags", "flag", "fflags", "fflag", "exceptions"}
_REMARK = {"note", "notes", "comment", "comments", "remark", "why", "description"}
_COUNTER = {"time", "timestamp", "t", "cycle", "clk", "index", "idx", "id", "n", "row", "valid", "ready"}
_FILLER = {"hex", "bits", "bit", "raw", "data", "pattern", "exception"}


class _Kind(Enum):
    INPUT = auto()
    MAYBE_INPUT = auto()
    """Such as `carry_in`."""
    OUTPUT = auto()
    VAGUE_OUTPUT = auto()
    """Such as `y`, which some benches use for the golden answer."""
    MAYBE_OUTPUT = auto()
    """Such as `dut` or `hw_result`."""
    GOLDEN = auto()
    FLAGS = auto()
    RANDOM = auto()
    SCALE = auto()
    ASIDE = auto()
    UNKNOWN = auto()


_INPUTS = (_Kind.INPUT, _Kind.MAYBE_INPUT)
_OUTPUTS = (_Kind.OUTPUT, _Kind.VAGUE_OUTPUT, _Kind.MAYBE_OUTPUT)


def _words(heading: str) -> set[str]:
    """Those that tell something: `dutOut[7:0]` has dut and out, and `FP8 output (hex)` only output."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return set(re.findall(r"[^\W\d_]+", TYPE_NAME.sub(" ", spaced).lower())) - _FILLER


def _kind(heading: str) -> _Kind:
    words = _words(heading)
    if "=" in heading or heading.lower().startswith("0x"):
        return _Kind.UNKNOWN
    if words & {"scale", "scales"}:
        return _Kind.SCALE
    if not heading or words & (_REMARK | _COUNTER):
        return _Kind.ASIDE
    if words & _FLAGS:
        return _Kind.FLAGS if words <= _FLAGS | _OUTPUT | _DEVICE | {"o"} else _Kind.ASIDE
    if words & _GOLDEN:
        return _Kind.GOLDEN
    if words == {"random"}:
        return _Kind.RANDOM
    if words & _INPUT:
        return _Kind.INPUT if words <= _INPUT | _VAGUE else _Kind.MAYBE_INPUT
    if words & _OUTPUT and words <= _OUTPUT | _VAGUE:
        return _Kind.OUTPUT
    if words & (_OUTPUT | _DEVICE):
        return _Kind.MAYBE_OUTPUT
    return _Kind.VAGUE_OUTPUT if words and words <= _VAGUE else _Kind.UNKNOWN


def names_both_sides(headings: Sequence[str]) -> bool:
    return any(_kind(heading) in _INPUTS for heading in headings) and any(map(names_an_output, headings))


def names_a_role(heading: str) -> bool:
    return _kind(heading) not in (_Kind.UNKNOWN, _Kind.ASIDE)


def names_an_output(heading: str) -> bool:
    return _kind(heading) in (*_OUTPUTS, _Kind.GOLDEN)


def is_remark(heading: str) -> bool:
    return bool(_words(heading) & _REMARK)


def is_unit(cell: str) -> bool:
    """As in a second header row: `hex` or `e4m3`."""
    return bool(re.search("[a-z]", cell, re.IGNORECASE)) and not _words(cell)


def roles_of(headings: Sequence[str], in_order: bool = True) -> list[str]:
    """Raises unless each role has just one candidate. `in_order` takes the first of two for the input."""
    kinds = list(map(_kind, headings))

    def having(*wanted: _Kind) -> list[int]:
        return [index for index, kind in enumerate(kinds) if kind in wanted]

    def listed(indices: Sequence[int]) -> str:
        return ", ".join(quoted(headings[index]) for index in indices[:20])

    if scales := having(_Kind.SCALE):
        raise InputError(f"{listed(scales)} would change every answer, and verify judges plain casts only")
    inputs = having(_Kind.INPUT) or having(_Kind.MAYBE_INPUT)
    is_a_pair = len(kinds) - len(having(_Kind.FLAGS, _Kind.RANDOM)) == 2
    if in_order and is_a_pair and not inputs and kinds[0] == _Kind.UNKNOWN:
        kinds[0], inputs = _Kind.INPUT, [0]
    if having(_Kind.OUTPUT):
        # A column such as `output_value` spells the output out, and is no second one.
        outputs = [index for index in having(*_OUTPUTS) if "value" not in _words(headings[index])]
    elif having(_Kind.VAGUE_OUTPUT):
        outputs = having(*_OUTPUTS, _Kind.UNKNOWN)
    else:
        outputs = having(*_OUTPUTS, _Kind.UNKNOWN, _Kind.GOLDEN)
    if not inputs or not outputs:
        raise InputError(
            f"expected columns named input and output, not {listed(range(len(headings))) or 'none'}"
        )

    roles = ["skip"] * len(headings)
    found = {"input": inputs, "output": outputs, "flags": having(_Kind.FLAGS), "random": having(_Kind.RANDOM)}
    for role, candidates in found.items():
        if len(candidates) > 1:
            raise InputError(f"more than one column could be the {role}: {listed(candidates)}")
        if candidates:
            roles[candidates[0]] = role
    return roles
