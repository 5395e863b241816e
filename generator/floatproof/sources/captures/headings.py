"""From the names of columns to their roles. Where the names leave a doubt, nothing is chosen."""

import re
from collections.abc import Iterable, Sequence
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
_FLAGS = {"flags", "flag", "fflags", "fflag", "exception", "exceptions", "exc"}
_ONE_FLAG = {"inexact", "underflow", "overflow", "invalid", "valid", "ready", "done", "nan", "zero"}
_REMARK = {"note", "notes", "comment", "comments", "remark", "why", "description"}
_BOOKKEEPING = {
    *("time", "timestamp", "t", "cycle", "clk", "index", "idx", "id", "n", "row", "valid", "ready", "status"),
    *("seed", "dtype", "version", "about", "kind", "alternative"),
}
_SPELT_OUT = {"value", "float", "real", "dec", "decimal"}
_FILLER = {"hex", "bits", "bit", "raw", "data", "pattern"}


class _Kind(Enum):
    INPUT = auto()
    MAYBE_INPUT = auto()
    """Such as `carry_in`."""
    OUTPUT = auto()
    VAGUE_OUTPUT = auto()
    """Such as `y`, which some benches use for the golden answer."""
    MAYBE_OUTPUT = auto()
    """Such as `dut` or `hw_result`."""
    ABOUT_OUTPUT = auto()
    """Such as `out_valid`, or `result (cycle+1)`."""
    GOLDEN = auto()
    FLAGS = auto()
    RANDOM = auto()
    SCALE = auto()
    ASIDE = auto()
    UNKNOWN = auto()


_INPUTS = (_Kind.INPUT, _Kind.MAYBE_INPUT)
_OUTPUTS = (_Kind.OUTPUT, _Kind.VAGUE_OUTPUT, _Kind.MAYBE_OUTPUT, _Kind.ABOUT_OUTPUT)


def _words(heading: str) -> set[str]:
    """Those that tell something: `dutOut[7:0]` has dut and out, and `FP8 output (hex)` only output."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    telling = TYPE_NAME.sub(" ", spaced).lower().replace(" in hex", "")
    return set(re.findall(r"[^\W\d_]+", telling)) - _FILLER


def _kind(heading: str) -> _Kind:
    words = _words(heading)
    if "=" in heading or heading.lower().startswith("0x"):
        return _Kind.UNKNOWN
    if words & {"scale", "scales", "scaling"}:
        return _Kind.SCALE
    if not heading or words & _REMARK:
        return _Kind.ASIDE
    if words & _FLAGS:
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


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _operand_columns(headings: Sequence[str], operands: Sequence[str]) -> dict[str, list[int]]:
    """A lone operand goes by many names. One of several needs its own, as in `a` or `in_a`."""
    words = [_words(heading) - _INPUT - {"op", "i"} for heading in headings]
    named = {name: [index for index, found in enumerate(words) if found == {name}] for name in operands}
    if len(operands) > 1 or any(named.values()):
        return named
    by_kind = ([index for index, one in enumerate(headings) if _kind(one) == kind] for kind in _INPUTS)
    return {operands[0]: next(filter(None, by_kind), [])}


def names_both_sides(headings: Sequence[str], operands: Sequence[str]) -> bool:
    return any(_operand_columns(headings, operands).values()) and any(map(names_an_output, headings))


def names_a_role(heading: str) -> bool:
    return _kind(heading) not in (_Kind.UNKNOWN, _Kind.ASIDE)


def names_an_output(heading: str) -> bool:
    return _kind(heading) in (*_OUTPUTS, _Kind.GOLDEN)


def is_remark(heading: str) -> bool:
    return bool(_words(heading) & _REMARK)


def is_unit(cell: str) -> bool:
    """As in a second header row: `hex` or `e4m3`."""
    return bool(re.search("[a-z]", cell, re.IGNORECASE)) and not _words(cell)


def _spells_out(heading: str, output: str) -> bool:
    """`output_value` is no second output beside `output`."""
    words = _words(heading)
    return bool(words & _SPELT_OUT) and words <= (_words(output) | {"out"} | _SPELT_OUT)


def _possible_outputs(headings: Sequence[str], kinds: list[_Kind]) -> list[int]:
    """The less surely a name means the output, the more columns could be it instead."""
    if _Kind.OUTPUT in kinds:
        sure = headings[kinds.index(_Kind.OUTPUT)]
        named = (_Kind.OUTPUT, _Kind.VAGUE_OUTPUT, _Kind.MAYBE_OUTPUT)
        return [i for i, kind in enumerate(kinds) if kind in named and not _spells_out(headings[i], sure)]
    rivals = {*_OUTPUTS, _Kind.UNKNOWN, _Kind.MAYBE_INPUT}
    if _Kind.VAGUE_OUTPUT not in kinds:
        rivals.add(_Kind.GOLDEN)
    # Only the first column is nameless by custom, as a table's index.
    return [index for index, kind in enumerate(kinds) if kind in rivals or (index and not headings[index])]


def roles_of(headings: Sequence[str], operands: Sequence[str], in_order: bool = True) -> list[str]:
    """Raises unless each role has just one candidate. `in_order` takes the first of two for the input."""
    kinds = list(map(_kind, headings))

    def having(*wanted: _Kind) -> list[int]:
        return [index for index, kind in enumerate(kinds) if kind in wanted]

    def shown(indices: Sequence[int]) -> str:
        return ", ".join(quoted(headings[index]) for index in indices[:20])

    if scales := having(_Kind.SCALE):
        raise InputError(f"{shown(scales)} would change every answer, and verify judges plain casts only")
    found = _operand_columns(headings, operands)
    is_a_pair = len(operands) == 1 and len(kinds) - len(having(_Kind.FLAGS, _Kind.RANDOM)) == 2
    if in_order and is_a_pair and not found[operands[0]] and kinds[0] == _Kind.UNKNOWN:
        found[operands[0]] = [0]
    inputs = [index for candidates in found.values() for index in candidates]
    found["output"] = [index for index in _possible_outputs(headings, kinds) if index not in inputs]
    if not all(found.values()):
        raise InputError(
            f"expected columns named {listed(found)}, not {shown(range(len(headings))) or 'none'}"
        )

    roles = ["skip"] * len(headings)
    found |= {"flags": having(_Kind.FLAGS), "random": having(_Kind.RANDOM)}
    for role, candidates in found.items():
        if len(candidates) > 1:
            raise InputError(f"more than one column could be the {role}: {shown(candidates)}")
        if candidates:
            roles[candidates[0]] = role
    return roles
