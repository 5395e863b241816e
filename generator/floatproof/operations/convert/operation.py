"""The inputs of a scalar check, and the proof that the runner's oracle agrees with the vector files."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import WIDEN
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import SelfCheckError
from floatproof.catalog.format import Format
from floatproof.operations.convert import cases
from floatproof.operations.rounding.reference import Batch, Oracle, agrees
from floatproof.vectors import files


class Inputs(NamedTuple):
    codes: Array
    random: Array | None = None

    @property
    def columns(self) -> list[Array]:
        return [self.codes] if self.random is None else [self.codes, self.random]


def from_hex(words: Iterable[str], bits: int) -> Array:
    return np.array([int(word, 16) for word in words], unsigned(bits))


def scalar_inputs(source: Format, target: Format, random_bits: int = 0) -> Inputs:
    """The file's cases, and what it has no room for: every exponent, or every code of a narrow source."""
    if random_bits:
        rows = [
            row
            for group in files.load_encode(source, target, random_bits)["groups"]
            for row in group["cases"]
        ]
        return Inputs(from_hex((row[0] for row in rows), source.bits), from_hex((row[1] for row in rows), 32))
    if source.bits <= 16:
        return Inputs(np.arange(1 << source.bits, dtype=unsigned(source.bits)))
    document = files.load_decode(source) if target.holds(source) else files.load_encode(source, target)
    listed = from_hex((row[0] for group in document["groups"] for row in group["cases"]), source.bits)
    fields = range((source.max_rank >> source.mantissa_bits) + 1)
    return Inputs(
        np.union1d(listed, np.array(list(cases.exponent_inputs(source, fields, source)), listed.dtype))
    )


def confirm(oracle: Oracle) -> None:
    """The array oracle blames a target only after it has given every answer in the golden file."""
    source, target, mode = oracle.source, oracle.target, oracle.mode._replace(leeway=WIDEN.leeway)
    if target.holds(source):
        inputs, values = _decoded(source)
        widened = shift.recode(shift.recode(inputs, source, target, mode), target, builtin("float64"), WIDEN)
        right = bool(agrees(widened, values, builtin("float64")).all())
    else:
        document = files.load_encode(source, target, mode.random_bits)
        rows = [
            row
            for group in document["groups"]
            if mode.overflow in group["overflow"]
            for row in group["cases"]
        ]
        column = 1 + bool(mode.random_bits) + document["roundings"].index(mode.rounding)
        tokens = [row[column].partition("|")[0] for row in rows]
        nan = target.hex(target.nan_code() or 0)
        batch = Batch(
            source,
            from_hex((row[0] for row in rows), source.bits),
            from_hex((nan if token in ("nan", "any") else token for token in tokens), target.bits),
            from_hex((row[1] for row in rows), 32) if mode.random_bits else None,
        )
        open_cases = shift.unspecified(batch.parts, target).tolist() == [token == "any" for token in tokens]
        right = open_cases and not Oracle(source, target, mode).wrong(batch).any()
    if not right:
        raise SelfCheckError(
            f"Floatproof's array path contradicts its vectors for {source.name} to {target.name}"
        )


@lru_cache(maxsize=8)
def _decoded(format: Format) -> tuple[Array, Array]:
    rows = [row for group in files.load_decode(format)["groups"] for row in group["cases"]]
    values = (row[1].replace("nan", "7ff8000000000000") for row in rows)
    return from_hex((row[0] for row in rows), format.bits), from_hex(values, 64)
