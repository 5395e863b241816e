"""Names the fault of a writer whose integer codes are not the nearest. A check and an audit both ask here."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.nearest import Slack, fitting_factors, input_range, neighbours
from floatproof.operations.integers.misreadings import integer_misreadings

_MIN_ROWS = 16
"""The fewest rows from which a column's group is told. With fewer, some group fits by chance."""
_MAX_GUESSED = 1 << 25


class Named(NamedTuple):
    cause: str
    words: str


class Suspect(NamedTuple):
    """Some rows beside their inputs. Each eight rows in turn lay together in their matrix."""

    rows: IntegerRows
    inputs: Array
    slack: Slack
    wrong: Array
    """The codes that are not the nearest."""

    def noise(self, values: Array) -> Array:
        """The energy of each group's error, if the rows had these values."""
        return np.nan_to_num(
            self.rows.of_groups(np.add, (values - self.inputs) ** 2), nan=np.inf, posinf=np.inf
        )

    def of_groups(self, of_values: Array) -> Array:
        return self.rows.of_groups(np.add, of_values.astype(float))

    @property
    def shifts(self) -> Array:
        """The mean error of each group."""
        return np.asarray(
            self.of_groups(self.rows.values - self.inputs) / self.of_groups(np.ones(self.inputs.shape))
        )

    @property
    def without_offsets(self) -> tuple[Array, Array]:
        """The values and the inputs, each less its offset."""
        offsets = self.rows.spread(self.rows.offset)
        return self.rows.values - offsets, self.inputs - offsets


def misreading_of(suspect: Suspect) -> Named | None:
    """The other way to read the rows that removes most of their error, if there is one."""
    return _best(suspect, list(_readings(suspect)), only_lost=False)


def refitted_groups(suspect: Suspect, only_lost: bool = False) -> Named | None:
    """The fault of groups whose codes suit another scale or offset than they have.

    Calibration may fit a scale to the weights that matter most. So there, `only_lost` should be true.
    """
    rows, (scaled, target) = suspect.rows, suspect.without_offsets
    gains = np.nan_to_num(suspect.of_groups(scaled * target) / suspect.of_groups(scaled * scaled), nan=1)
    words = "some groups' codes were made for another"
    readings = [(Named("stray_scales", f"{words} scale"), replace(rows, scale=rows.scale * gains).values)]
    if rows.format.offset:
        readings += [
            (
                Named("wrong_offset", f"{words} offset"),
                replace(rows, offset=rows.offset - suspect.shifts).values,
            )
        ]
    return _best(suspect, readings, only_lost)


def _best(suspect: Suspect, readings: list[tuple[Named, Array]], only_lost: bool) -> Named | None:
    """The fault whose reading halves the error of the wrong groups, and leaves them like their inputs.

    In calibrated weights, all groups have a wrong code. So the lost groups are also tried alone:
    those whose error is far larger than their inputs.
    """
    before, signal = suspect.noise(suspect.rows.values), suspect.of_groups(suspect.inputs**2)
    after, is_wrong = [suspect.noise(values) for _, values in readings], suspect.of_groups(suspect.wrong) > 0
    for chosen in (is_wrong, is_wrong & (before > 2 * signal))[only_lost:]:
        noises = [float(noise[chosen].sum()) for noise in after]
        # Those that do about as well as the best stay in their order, which puts the fitted ones last.
        best = next(index for index, noise in enumerate(noises) if noise <= 1.05 * min(noises))
        if 2 * noises[best] < before[chosen].sum() and 4 * noises[best] < signal[chosen].sum():
            return readings[best][0]
    return None


def _readings(suspect: Suspect) -> Iterator[tuple[Named, Array]]:
    rows, inputs, format = suspect.rows, suspect.inputs, suspect.rows.format
    for cause, words, values in integer_misreadings(format):
        yield Named(cause, words), values(rows)
    count, quotients = 1 << format.element.bits, rows.quotients(inputs)
    if not format.codes.table:
        laps = np.rint((quotients - rows.elements) / count)
        laps = np.where(np.abs(quotients - rows.elements - count * laps) <= 1, laps, 0)
        words = "codes beyond the element's range wrap round, where they should be clamped"
        yield Named("code_wraps", words), rows.values_of(rows.elements + count * laps)
    if rows.group_index is not None:
        words = "the codes were made for groups of neighbouring columns, and not for the groups in g_idx"
        yield Named("ignored_group_index", words), replace(rows, group_index=None).values

    if format.has_zero_points:
        steps = np.nan_to_num(np.rint(suspect.shifts / rows.scale), posinf=0, neginf=0)
        yield _of_zero_points(steps, count), replace(rows, zero_point=rows.zero_point + steps).values
    if format.offset:
        offsets, due = rows.offset, rows.offset - suspect.shifts
        gain = (offsets * due).sum() / (offsets * offsets).sum()
        words = f"the offsets are about {1 / gain:.3g} times what the codes were made for"
        yield Named("wrong_offset", words), replace(rows, offset=offsets * gain).values
    scaled, target = suspect.without_offsets
    gain = (scaled * target).sum() / (scaled * scaled).sum()
    if np.isfinite(gain) and gain:
        yield _of_gain(1 / gain), replace(rows, scale=rows.scale * gain).values
        if format.offset:
            gain = (rows.values * inputs).sum() / (rows.values**2).sum()
            yield _of_gain(1 / gain), rows.values * gain
    can_guess = len(inputs) >= _MIN_ROWS and inputs.size * rows.scale.shape[1] <= _MAX_GUESSED
    if can_guess and not format.pieces and 2 * np.mean(suspect.of_groups(suspect.wrong) > 0) > 1:
        groups = _best_groups(suspect)
        if np.count_nonzero(np.diff(groups)) > len(groups) // 4:
            words = "the codes were made for other groups of columns, as if the g_idx of act-order was lost"
            yield Named("ignored_group_index", words), replace(rows, group_index=groups).values


def _of_zero_points(steps: Array, count: int) -> Named:
    sizes = set(np.abs(steps).ravel().tolist()) - {0}
    # A zero point that wraps in a packed word borrows 1 from its neighbour.
    if count in sizes and sizes <= {1, count - 1, count, count + 1}:
        return Named(
            "zero_point_wraps",
            f"some zero points have wrapped round, so their groups are off by {count} steps",
        )
    if sizes == {1}:
        return Named("zero_point_off_by_one", "some zero points are off by one")
    return Named("wrong_offset", "some groups' codes were made for another zero point")


def _of_gain(factor: float) -> Named:
    return Named(
        "scale_off_by_constant", f"the scales are about {factor:.3g} times what the codes were made for"
    )


def _best_groups(suspect: Suspect) -> Array:
    """For each column, the group whose fields give it the least error."""
    rows = suspect.rows
    noises = [
        (
            ((rows.elements - zero_point[:, None]) * scale[:, None] + offset[:, None] - suspect.inputs) ** 2
        ).sum(axis=0)
        for scale, zero_point, offset in zip(rows.scale.T, rows.zero_point.T, rows.offset.T, strict=True)
    ]
    return np.asarray(np.argmin(noises, axis=0))


def common_factor(suspect: Suspect) -> Named | None:
    """The fault of scales under which every code is the nearest, once they are all divided by one number."""
    low, high = fitting_factors(suspect.rows, suspect.inputs, suspect.slack)
    return _of_gain((low.max() + high.min()) / 2) if 0 < low.max() <= high.min() < np.inf else None


def rounding_of(suspect: Suspect) -> Named | None:
    """The rule of rounding that gives every code, if one does."""
    rows, elements = suspect.rows, suspect.rows.elements
    below, above = (table.take(rows.codes) for table in neighbours(rows.format.codes))
    down = np.where(np.isinf(below), below, elements), above
    up = below, np.where(np.isinf(above), above, elements)
    rules = [(Named("wrong_rounding", "the codes are rounded down, and not to nearest"), down)]
    rules += [(Named("wrong_rounding", "the codes are rounded up, and not to nearest"), up)]
    for zero in (rows.spread(rows.zero_point), 0):
        ends = np.where(elements > zero, down[0], up[0]), np.where(elements < zero, up[1], down[1])
        rules.insert(0, (Named("truncation", "the codes are truncated, and not rounded to nearest"), ends))
    # C's cast truncates, so adding 0.5 before it rounds only the positive values.
    halves = (below + elements) / 2, (elements + above) / 2
    ends = np.where(elements > 0, halves[0], halves[0] - 1), np.where(elements < 0, halves[1] - 1, halves[1])
    rules.append(
        (
            Named("wrong_rounding", "0.5 is added and the sum truncated, which is wrong for negative values"),
            ends,
        )
    )
    for named, ends in rules:
        low, high = input_range(rows, suspect.slack, ends)
        if ((low <= suspect.inputs) & (suspect.inputs <= high)).all():
            return named
    return None
