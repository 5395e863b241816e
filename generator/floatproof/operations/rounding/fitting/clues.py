"""What a guess at a fault is made from."""

from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.models import RoundingModel, Work


class Clues:
    def __init__(self, model: RoundingModel, part: Roundings, whole: Roundings) -> None:
        self.model, self.part, self.whole = model, part, whole
        self.task, self.wrong = part.task, part[model.wrong(part)]
        self.work = model.work(self.wrong)
        """The model's steps on the wrong rows, to which the arrays below belong too."""
        self.to = self.work.to
        self.got, self.due = self.wrong.outputs.astype(np.uint64), self.work.codes.astype(np.uint64)

    @cached_property
    def distinct(self) -> int:
        """The wrong inputs, without their signs."""
        return len(np.unique(self.wrong.sizes))

    @cached_property
    def on_part(self) -> Work:
        return self.model.work(self.part)

    @property
    def source(self) -> Format | None:
        """That of a cast from a float, whose input's bits may be misread."""
        is_cast = self.task.names == ("input",) and not self.task.takes_text
        return self.task.source if is_cast and not isinstance(self.task.source, Integer) else None

    @property
    def inputs(self) -> Array:
        return inputs_of(self.work)

    @property
    def has_fields(self) -> bool:
        """Whether a result is an exponent and a mantissa."""
        return self.to.exponent_bits > 0


def inputs_of(work: Work) -> Array:
    return work.batch.arrays["input"].astype(np.uint64)


def only(values: Array) -> int | None:
    """The one that they all are."""
    return int(values[0]) if (values == values[0]).all() else None


def places_in(mask: int) -> list[int]:
    return [place for place in range(mask.bit_length()) if (mask >> place) & 1]


def bits_text(mask: int) -> str:
    places = places_in(mask)
    if len(places) == 1:
        return f"bit {places[0]}"
    if len(places) == places[-1] - places[0] + 1:
        return f"bits {places[0]} to {places[-1]}" if places[0] else f"the low {len(places)} bits"
    return f"the bits {mask:#x}"


def simplest_edge(below: int, above: int) -> tuple[int, bool]:
    """Where a run starts that has `above` and not `below`: the roundest number, and whether it has that."""
    shared = (below ^ above).bit_length() - 1
    edge = (above >> shared) << shared
    is_just_above = below == 0 or 8 * (above - below) <= (below & -below)
    return (below, False) if is_just_above else (edge, True)
