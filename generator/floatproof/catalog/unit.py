"""A matrix unit: for each kind of operand and result, exactly how it adds the products."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

from floatproof.catalog.block import FLOAT32, AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format

ALL = 1 << 30
"""The number of products that stands for all of them."""
MIN_FRACTION_BITS, MAX_FRACTION_BITS = 10, 40
MAX_STAGED = 32
"""The products that stages may gather into one term, which is then still exact in float64."""


class Exponents(StrEnum):
    """Which exponent a product has, when terms are aligned."""

    OPERANDS = auto()
    """The sum of the factors' exponents. A subnormal has that of its format's smallest normal value."""
    PRODUCT = auto()
    SCALES = auto()


class Zero(StrEnum):
    """The rule for the sign of a sum that is zero."""

    SIGNED = auto()
    """Zeros have the signs that IEEE 754 gives them."""
    POSITIVE = auto()
    POSITIVE_IF_EXACT = auto()
    """Only a negative sum that underflows is -0."""
    POSITIVE_OPERANDS = auto()
    """An operand that is zero, or is flushed, counts as +0."""


class Stage(NamedTuple):
    """A step that aligns and adds so many neighbouring terms. Their sum keeps their largest exponent."""

    terms: int
    fraction_bits: int
    cut: str


@dataclass(frozen=True, kw_only=True)
class Accumulator:
    """One way to compute a dot product. `exact/dot.py` gives each field its meaning."""

    format: Format
    """The format of the running sum."""
    group: int = ALL
    fraction_bits: int | None = None
    cut: str = "toward_zero"
    rounding: str = "nearest_even"
    mantissa_bits: int | None = None
    exponents: Exponents = Exponents.OPERANDS
    exponent_floor: int | None = None
    widens_to: Format | None = None
    order: tuple[int, ...] = (0,)
    promotion: int | None = None
    c_last: bool = False
    tree: bool = False
    stages: tuple[Stage, ...] = ()
    stage_bits: int | None = None
    sum_bits: int | None = None
    reach: int | None = None
    products_overflow: bool = False
    flushes: bool = False
    zero: Zero = Zero.SIGNED
    nan_all_ones: bool = False

    @property
    def is_exact(self) -> bool:
        return self == Accumulator(format=self.format)

    @property
    def kept_bits(self) -> int:
        """The bits of the running sum's mantissa."""
        return min(self.mantissa_bits or self.format.mantissa_bits, self.format.mantissa_bits)


@dataclass(frozen=True, kw_only=True)
class Path:
    """A unit's accumulator for some operand formats and one result format."""

    inputs: tuple[AnyFormat, ...]
    """The formats of the operands. A path that lists none takes all."""
    mixed: bool
    """Whether a and b may have different formats."""
    result: Format | None
    """The format of the sum. A path without one sums in whichever is asked for."""
    accumulator: Accumulator
    source: str = field(compare=False)
    instruction: str = field(compare=False)
    captures: str = field(compare=False)
    """The devices whose recorded results the path gives."""
    note: str = field(compare=False)

    def __post_init__(self) -> None:
        accumulator = self.accumulator
        if sorted(accumulator.order) != list(range(len(accumulator.order))):
            raise InputError("order must list each of 0, 1, 2 and so on once")
        if accumulator.fraction_bits is None:
            for key in ("stages", "stage_bits", "sum_bits", "reach", "exponent_floor"):
                if getattr(accumulator, key) not in (None, ()):
                    raise InputError(f"{key} is about aligned terms, so it needs fraction_bits")
        elif accumulator.tree:
            raise InputError("a tree rounds each of its sums, so it has no fraction_bits")
        if math.prod(stage.terms for stage in accumulator.stages) > MAX_STAGED:
            raise InputError(f"the stages may gather at most {MAX_STAGED} products into one term")
        are_small_blocks = all(
            isinstance(block, BlockFormat) and block.element.max < 8 for block in self.inputs
        )
        if accumulator.exponents == Exponents.SCALES and not (self.inputs and are_small_blocks):
            raise InputError("exponents: scales needs inputs that are blocks of elements below 8, as FP4's")
        if self.result and not can_be_result(self.result):
            raise InputError(f"a result must be {RESULTS}, and {self.result.name} is not")
        for format in self.inputs:
            if not can_be_operand(format):
                raise InputError(f"an input must be {OPERANDS}, and {format.name} is not")

    def takes(self, a: AnyFormat, b: AnyFormat) -> bool:
        return (not self.inputs or {a, b} <= set(self.inputs)) and (self.mixed or a == b)


@dataclass(frozen=True, kw_only=True)
class Unit:
    name: str
    paths: tuple[Path, ...]
    title: str = field(compare=False)
    devices: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The products that have this unit, such as H100."""

    def path(self, a: AnyFormat, b: AnyFormat, to: Format) -> Path | None:
        """The path for these formats. Without one into `to`, that into float32 serves, rounded again."""
        paths = [path for path in self.paths if path.takes(a, b)]
        for path in paths:
            if path.result in (to, None):
                return replace(path, accumulator=replace(path.accumulator, format=to))
        return next((path for path in paths if path.result and path.result.holds(FLOAT32)), None)

    def required_path(self, a: AnyFormat, b: AnyFormat, to: Format) -> Path:
        if path := self.path(a, b, to):
            return path
        inputs = dict.fromkeys(format.name for path in self.paths for format in path.inputs)
        raise InputError(
            f"the unit {self.name} has no path for {a.name} times {b.name} into {to.name}. It supports "
            f"{', '.join(inputs) or 'any operands'}. For details, run `floatproof units {self.name}`."
        )


OPERANDS = (
    "a signed float within float32's range and precision, or a block format of such floats, like MX or NVFP4"
)
RESULTS = "a signed float with a NaN, within float32's range and precision"


def element_of(format: AnyFormat) -> Format:
    return format if isinstance(format, Format) else format.element


def _is_within_float32(format: Format) -> bool:
    is_in_range = format.max <= FLOAT32.max and format.lowest_exponent >= FLOAT32.lowest_exponent
    return is_in_range and format.precision <= FLOAT32.precision


def can_be_operand(format: AnyFormat) -> bool:
    """Whether a unit can take the format. A product of any two such, with scales, is exact in float64."""
    if isinstance(format, ScaledFormat):
        is_short = isinstance(format, BlockFormat)
        return is_short and _is_within_float32(format.element) and _is_within_float32(format.scale)
    return isinstance(format, Format) and bool(format.sign_bits) and _is_within_float32(format)


def can_be_result(format: AnyFormat) -> bool:
    return isinstance(format, Format) and format.has_nan and can_be_operand(format)
