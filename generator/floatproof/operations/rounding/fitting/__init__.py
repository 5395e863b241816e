"""Faults whose parameters are read from the wrong outputs. Each is only a guess, which the search tests."""

from collections.abc import Iterator

from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.fitting import bits, ends, steps, values
from floatproof.operations.rounding.fitting.clues import Clues
from floatproof.operations.rounding.models import Fault, RoundingModel
from floatproof.operations.rounding.regions import IN_RANGE

_FEWEST_CAPTURED_TO_FIT = 4
_OF_ONE_INPUT = (bits.signs, ends.zeros_as_nan, ends.plateaus, values.other_formats, ends.constants)
_OF_THE_ENDS = (values.logarithms, steps.lost_sticky_bits, ends.wraps)
_OF_THE_RANGE = (
    values.scaled,
    values.hidden_bits,
    values.logarithms,
    steps.lost_sticky_bits,
    steps.lost_carries,
    steps.other_ties,
    steps.thresholds,
    steps.increments,
    ends.wraps,
    bits.misplaced_fields,
    bits.stuck_output_bits,
    bits.stuck_input_bits,
    bits.stray_bits,
    bits.offsets,
)


def fitted_faults(model: RoundingModel, part: Roundings, whole: Roundings) -> Iterator[Fault]:
    """For what a model leaves wrong in a part. Of two that explain as much, the earlier is named."""
    clues = Clues(model, part, whole)
    # A capture may lack the cases that would refute a guess.
    if clues.distinct < (_FEWEST_CAPTURED_TO_FIT if part.origin else 1):
        return
    guesses = [] if clues.to.twos_complement else [*_OF_ONE_INPUT]
    # Some guess fits any one input, and many do where all the right outputs are alike.
    if clues.distinct > 1:
        is_in_range = REGIONS[part.regions[0]] in IN_RANGE
        guesses += _OF_THE_RANGE if is_in_range else _OF_THE_ENDS
    for guess in guesses:
        yield from guess(clues)
