"""The shape of a catalog file."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
)

from floatproof.catalog.errors import normal_name
from floatproof.catalog.extent import Size
from floatproof.catalog.recipe import Family, Precision, Ties, Zeros
from floatproof.catalog.unit import ALL, MAX_FRACTION_BITS, MAX_STAGED, Exponents, Zero


def known_version(version: int) -> int:
    if version != 1:
        raise ValueError("this release of Floatproof reads version 1")
    return version


def read_size(given: Any) -> Size:
    text = normal_name("x".join(map(str, given)) if isinstance(given, list) else str(given))
    if text in ("row", "tensor"):
        return cast(Size, text)
    if sides := re.fullmatch(r"([0-9]{1,9}) *[x×] *([0-9]{1,9})", text):
        return int(sides[1]), int(sides[2])
    try:
        return TypeAdapter(int).validate_python(given)
    except ValueError:
        raise ValueError("a size must be a number, [rows, columns], row or tensor") from None


def _level(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return None if normal_name(given) in ("none", "false", "no") else {"format": given}


_Size = Annotated[Size, PlainValidator(read_size, json_schema_input_type=Size)]
_AnyCase = BeforeValidator(lambda word: normal_name(word) if isinstance(word, str) else word)
_OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given)
SchemaVersion = Annotated[int, AfterValidator(known_version)]
Spelling = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
Spellings = Annotated[tuple[Spelling, ...], _OneOrMore]
ScaleLayout = Literal["row_major", "column_major", "swizzled"]
Texts = Annotated[tuple[str, ...], _OneOrMore]
Condition = Annotated[tuple[dict[str, str], ...], _OneOrMore]
"""A test of a config. It holds if, in one of the mappings, each place has a value that fits its glob."""


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class Entry(Strict):
    title: str = Field("", max_length=200)
    known_as: str = Field("", max_length=40)
    note: str = Field("", max_length=5000)
    source: str = Field("", max_length=1000)
    common: bool = False
    aliases: Spellings = ()
    names: dict[Spelling, Spelling] = {}


class FormatEntry(Entry):
    sign_bits: int = Field(1, ge=0, le=1)
    exponent_bits: int = Field(ge=0, le=11)
    mantissa_bits: int = Field(ge=0, le=52)
    bias: int | None = None
    specials: str
    has_zero: bool = True
    twos_complement: bool = False
    c_type: Annotated[str, AfterValidator(str.lower)] | None = None


class LevelEntry(Strict):
    format: str = "float32"
    size: _Size = "tensor"


class BlockEntry(Entry):
    element: str
    scale: str = "float8_e8m0fnu"
    size: _Size = 32
    tensor_scale: Annotated[
        LevelEntry | None, BeforeValidator(_level, json_schema_input_type=LevelEntry | str | None)
    ] = Field(None, description="Or none. By default, a scale of up to 8 bits that has a zero gets one.")


def _short_for(key: str) -> BeforeValidator:
    """Lets an entry that needs only one key be written as that key's value."""
    return BeforeValidator(lambda given: given if isinstance(given, dict) else {key: given})


_Table = Annotated[
    tuple[Annotated[float, Field(ge=-1e30, le=1e30)], ...], Field(min_length=2, max_length=256)
]
_Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
Freedom = Literal["unrounded_scales", "narrow_arithmetic", "calibration"]


class FieldEntry(Strict):
    type: str | _Table
    size: _Size | None = None
    spans_rows: bool = False


class BytesEntry(Strict):
    holds: Texts
    run: int = Field(1, ge=1, le=4096)


class IntegerEntry(Entry):
    element: str | _Table
    size: _Size = 32
    fields: Annotated[
        dict[_Name, Annotated[FieldEntry, _short_for("type")]], Field(min_length=1, max_length=8)
    ]
    scale: str = "scales"
    zero_point: str = "0"
    offset: str = "0"
    bytes: tuple[Annotated[BytesEntry, _short_for("holds")], ...] = Field((), max_length=64)
    flat: bool = False
    searched: bool = False
    allows: Annotated[tuple[Annotated[Freedom, _AnyCase], ...], _OneOrMore] = get_args(Freedom)


class IntegerRecipeEntry(Strict):
    writer: str = Field("", max_length=200)
    version: str = Field("", max_length=200)
    source: str = Field("", max_length=1000)
    note: str = Field("", max_length=5000)
    formats: Texts = ()
    elements: Annotated[tuple[Literal["int", "uint", "table"], ...], _OneOrMore] = ()
    steps: Annotated[dict[_Name, str], Field(min_length=1, max_length=20)]
    free: Texts = ()


class LibraryEntry(Strict):
    title: str = Field(default="", max_length=200)
    aliases: Texts = ()
    source: str = Field(default="", max_length=1000, pattern=r"^https?://\S+$")
    note: str = Field(default="", max_length=5000)
    fork_of: str = ""
    names: dict[str, Spellings] = {}
    packed: dict[str, Spellings] = {}
    not_in_catalog: dict[Spelling, str] = {}


class FaultEntry(Strict):
    cause: Spelling
    when: str
    note: str = Field(max_length=500)


class VariantEntry(Strict):
    scale: str
    note: str = Field(max_length=500)


class WidthEntry(Strict):
    ties: Annotated[Ties, _AnyCase] = Ties.EVEN
    zeros: Annotated[Zeros, _AnyCase] = Zeros.KEPT


class RecipeEntry(Strict):
    writer: str = Field("", max_length=200)
    version: str = Field("", max_length=200)
    source: str = Field("", max_length=1000)
    note: str = Field("", max_length=5000)
    precision: Annotated[Precision, _AnyCase] = Precision.FLOAT32
    steps: dict[Spelling, str] = Field({}, max_length=20)
    tensor_scale: str | None = None
    tensor_scale_divides: bool = False
    scale: str
    also: VariantEntry | None = None
    scale_ties: Annotated[Ties, _AnyCase] = Ties.EVEN
    scale_wraps: bool = False
    element: str | None = None
    cleared_when: str | None = None
    ties: Annotated[Ties, _AnyCase] = Ties.EVEN
    zeros: Annotated[Zeros, _AnyCase] = Zeros.KEPT
    keeps_nan: bool = False
    largest: dict[str, Annotated[Decimal, Field(gt=Decimal("1e-70"), lt=Decimal("1e70"))]] = {}
    element_bits: Annotated[tuple[int, ...], _OneOrMore] = ()
    per_width: dict[int, WidthEntry] = {}
    fault: FaultEntry | None = None
    golden: bool = False


_Count = Annotated[
    int,
    Field(ge=1, le=ALL),
    BeforeValidator(
        lambda given: ALL if normal_name(str(given)) == "all" else given,
        json_schema_input_type=int | Literal["all"],
    ),
]
_Bits = Annotated[int, Field(ge=1, le=MAX_FRACTION_BITS)]
_Rounding = Annotated[
    Literal["nearest_even", "nearest_away", "toward_zero", "toward_positive", "toward_negative", "to_odd"],
    _AnyCase,
]


class StageEntry(Strict):
    terms: int = Field(ge=2, le=MAX_STAGED)
    fraction_bits: _Bits
    cut: _Rounding = "toward_zero"


class PathEntry(Strict):
    source: str = Field("", max_length=1000)
    instruction: str = Field("", max_length=200)
    captures: str = Field("", max_length=200)
    note: str = Field("", max_length=5000)
    inputs: Texts = ()
    mixed: bool = True
    result: str | None = None
    group: _Count = ALL
    fraction_bits: _Bits | None = None
    cut: _Rounding = "toward_zero"
    rounding: _Rounding = "nearest_even"
    mantissa_bits: int | None = Field(None, ge=1, le=23)
    exponents: Annotated[Exponents, _AnyCase] = Exponents.OPERANDS
    exponent_floor: int | None = Field(None, ge=-300, le=0)
    widens_to: str | None = None
    order: tuple[int, ...] = Field((0,), min_length=1, max_length=256)
    promotion: int | None = Field(None, ge=1, le=ALL)
    c_last: bool = False
    tree: bool = False
    stages: Annotated[tuple[StageEntry, ...], _OneOrMore] = ()
    stage_bits: _Bits | None = None
    sum_bits: _Bits | None = None
    reach: int | None = Field(None, ge=0, le=600)
    products_overflow: bool = False
    flushes: bool = False
    zero: Annotated[Zero, _AnyCase] = Zero.SIGNED
    nan_all_ones: bool = False


class UnitEntry(PathEntry):
    """A unit, whose paths inherit its keys. Without any paths, it is its own."""

    title: str = Field("", max_length=200)
    devices: Texts = ()
    paths: tuple[PathEntry, ...] = Field((), max_length=50)


class ClaimEntry(Strict):
    what: Annotated[Literal["format", "size", "scale_layout"], _AnyCase]
    at: Texts
    means: dict[str, Texts] = {}


class StorageEntry(Strict):
    """How one field of an integer format is stored."""

    tensor: str = ""
    at: str = ""
    dtypes: Texts = ()
    transposed: bool = False
    packed: Literal["rows", "columns"] | None = None
    order: tuple[int, ...] = Field((), max_length=32)
    offset_binary: bool = False
    minus_one: bool = False
    table: str = ""


class IntegerLayoutEntry(Strict):
    when: Condition = ()
    unless: Condition = ()
    element: str
    bits: Texts = ()
    fields: dict[str, Annotated[StorageEntry, _short_for("tensor")]]
    shape: str = ""
    flat: bool = False
    group_index: str = ""
    zeros: Texts = ()
    contradicted_by: Condition = ()
    symmetric: Texts = ()
    asymmetric: Texts = ()
    act_order: Texts = ()
    input_zero_point: str = ""


class ConventionEntry(Strict):
    writer: str = Field("", max_length=200)
    when: Condition = ()
    codes: Texts = ("{weight}",)
    scale: Texts = ()
    integers: tuple[IntegerLayoutEntry, ...] = Field((), max_length=20)
    tensor_scale: Texts = ()
    needs_tensor_scale: bool = True
    input_scale: Texts = ()
    needs_input_scale: Condition = ()
    scales_divide: bool = False
    layout: Annotated[Literal["low_first", "high_first", "split_halves"], _AnyCase] = "low_first"
    scale_layouts: Annotated[tuple[Annotated[ScaleLayout, _AnyCase], ...], _OneOrMore] = ("row_major",)
    block_axis: bool = False
    stack_layouts: Annotated[tuple[Annotated[Literal["out_in", "in_out"], _AnyCase], ...], _OneOrMore] = (
        "out_in",
    )
    marker: Texts = ()
    recipes: Texts = ()
    claims: tuple[ClaimEntry, ...] = ()
    groups: Texts = ()
    ignored: Texts = ()
    covers_linear: Condition = ()
    simulated: Condition = ()
    calibrated: Condition = ()


class RescalingEntry(Strict):
    weights: Texts
    partners: Texts = ()
    when: Condition = ()


class GgufChangeEntry(Strict):
    architectures: Texts
    tensors: Texts
    change: Annotated[
        Literal[
            "none",
            "add_one",
            "negative_exp",
            "interleave_heads",
            "group_qkv",
            "split_heads",
            "drop_first_rows",
            "drop_last_rows",
            "not_checked",
        ],
        _AnyCase,
    ]


class LayersEntry(Strict):
    fused: tuple[Texts, ...] = ()
    linear: Texts = ()
    either_way: Texts = ()
    optional: Texts = ()
    extra: Texts = ()
    embeddings: Texts = ()
    rescaling: tuple[RescalingEntry, ...] = ()
    input_factors: Texts = ()
    norms_add_one: Texts = ()
    gate_up_alternate: Texts = ()
    gguf_as_they_are: Texts = ()
    gguf_interleaved: Texts = ()
    gguf_changes: tuple[GgufChangeEntry, ...] = ()
    gguf_elsewhere: Texts = ()


class CatalogFile(Strict):
    schema_version: SchemaVersion = 1
    formats: dict[str, FormatEntry] = {}
    blocks: dict[str, BlockEntry] = {}
    recipes: dict[
        Annotated[Family, _AnyCase], Annotated[dict[Spelling, RecipeEntry], Field(max_length=100)]
    ] = {}
    integers: Annotated[dict[str, IntegerEntry], Field(max_length=100)] = {}
    integer_recipes: Annotated[dict[Spelling, IntegerRecipeEntry], Field(max_length=100)] = {}
    units: Annotated[dict[Spelling, UnitEntry], Field(max_length=100)] = {}
    ambiguous: dict[Spelling, Spellings] = {}
    libraries: Annotated[dict[Spelling, LibraryEntry], Field(max_length=100)] = {}
    conventions: Annotated[dict[Spelling, ConventionEntry], Field(max_length=100)] = {}
    layers: LayersEntry | None = None
