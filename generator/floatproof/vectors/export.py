"""Vectors in the forms that C, Verilog, spreadsheets and NumPy read."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from floatproof.arrays.bits import unsigned
from floatproof.arrays.steps import MAX_TABLE_BITS, step_table
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, choose, quoted, warn_unused
from floatproof.catalog.format import Format
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.exact.blocks import rule_named
from floatproof.exact.flags import NONE_QUIET, Quiet, quiet_as_fp8, tininess_named
from floatproof.exact.mode import Mode, between, get_mode, leeways
from floatproof.exact.number import Number
from floatproof.operations import table
from floatproof.operations.convert import documents
from floatproof.operations.parameters import Setting, checked_setting
from floatproof.operations.table import ANY, NAN, Answer, Table
from floatproof.vectors import files

VERSION = 1
EXTENSIONS = {
    "csv": "csv",
    "c": "h",
    "readmemh": "mem",
    "testfloat": "txt",
    "npz": "npz",
    "json": "json",
    "steps": "steps",
}


@dataclass(frozen=True)
class ExportOptions:
    setting: Setting = Setting()  # noqa: RUF009
    tininess: str | None = None
    full: bool = False
    name: str | None = None
    """The prefix of the identifiers in a C header."""
    fp8_flags: str | None = None

    def quiet(self, source: Format, target: Format) -> Quiet:
        return quiet_as_fp8(source, target) if self.fp8_convention == "quiet" else NONE_QUIET

    @property
    def fp8_convention(self) -> str:
        return (
            "quiet" if self.fp8_flags is None else choose("FP8 flags", self.fp8_flags, ("quiet", "invalid"))
        )


def export(source: AnyFormat, target: AnyFormat, kind: str, options: ExportOptions | None = None) -> bytes:
    options = options or ExportOptions()
    kind, setting = choose("export", kind, EXTENSIONS), checked_setting(source, target, options.setting)
    name = options.name or f"{source.name}_to_{target.name}"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(f"--name must be a plain identifier, not {quoted(name)}")
    scalar = isinstance(source, Format) and isinstance(target, Format)
    if kind in ("testfloat", "steps") and (not scalar or setting.random_bits):
        raise InputError(
            f"{kind} has one input for each result, so it cannot hold blocks or stochastic rounding"
        )
    if options.full and isinstance(target, Format) and target.bits > MAX_TABLE_BITS:
        raise InputError(f"--full is for targets of up to 16 bits, and {target.name} has {target.bits}")
    facts = _facts(source, target, setting, options)
    _warn_of_unused(source, target, kind, options)
    if kind == "json":
        return files.to_text(_document(source, target, setting, options.full)).encode()

    titles = [f"{side.name}: {side.title}" for side in (source, target) if side.title]
    about = [", ".join(f"{key} {value}" for key, value in facts.items()), *titles]
    about += [DRAFT_NOTICE] * (source.draft or target.draft)
    if kind == "steps":
        assert isinstance(source, Format) and isinstance(target, Format)
        return _render(kind, about=about, source=source, steps=_steps(source, target, _mode(target, setting)))
    rows = _table(source, target, setting, options)
    if kind == "npz":
        return _npz(rows, facts)
    nan_test = _c_nan_test(rows.nan_format)
    return _render(
        kind,
        about=about,
        name=name,
        table=rows,
        scalar=scalar,
        random_bits=setting.random_bits,
        nan_test=nan_test,
    )


def _warn_of_unused(source: AnyFormat, target: AnyFormat, kind: str, options: ExportOptions) -> None:
    asked = options.setting
    if kind != "c":
        warn_unused("except with --as c", name=options.name)
    if kind == "json":
        rounding = None if asked.random_bits else asked.rounding
        choices = {"rounding": rounding, "overflow": asked.overflow, "scale_rule": asked.scale_rule}
        warn_unused("with --as json, whose form is fixed", **choices, layout=asked.layout)
    elif isinstance(source, BlockFormat):
        warn_unused("for a dequantizer", scale_rule=asked.scale_rule)
    flag_options = {"tininess": options.tininess, "fp8_flags": options.fp8_flags}
    if isinstance(source, BlockFormat) or isinstance(target, BlockFormat):
        warn_unused("for block formats", **flag_options)
        if kind == "json" or isinstance(source, BlockFormat):
            warn_unused("for a dequantizer, or for blocks as json", full=options.full)
        return
    if kind in ("json", "steps"):
        warn_unused(f"with --as {kind}, which has no flags", **flag_options)
    elif not quiet_as_fp8(source, target):
        warn_unused("for these formats", fp8_flags=options.fp8_flags)
    if kind == "steps" or asked.random_bits or target.holds(source):
        warn_unused("for a step table, a stochastic rounding or an exact widening", full=options.full)


def _mode(target: Format, setting: Setting) -> Mode:
    return get_mode(target, setting.rounding, setting.overflow, setting.random_bits)


def _facts(source: AnyFormat, target: AnyFormat, setting: Setting, options: ExportOptions) -> dict[str, Any]:
    tininess, convention = tininess_named(options.tininess), options.fp8_convention
    facts = {"from": source.name, "to": target.name} | setting.model_dump(exclude_none=True)
    if isinstance(target, BlockFormat):
        return facts | {"scale_rule": rule_named(target, setting.scale_rule)}
    if isinstance(source, BlockFormat):
        return facts
    mode = _mode(target, setting)
    facts |= {"rounding": mode.rounding, "overflow": mode.overflow, "tininess": tininess}
    return facts | {"fp8_flags": convention} if quiet_as_fp8(source, target) else facts


def _document(source: AnyFormat, target: AnyFormat, setting: Setting, full: bool) -> documents.Document:
    if isinstance(source, BlockFormat):
        assert isinstance(target, Format)
        return documents.dequantize_document(source, target, setting.tensor_scale)
    if isinstance(target, BlockFormat):
        return files.load_block(source, target, setting.tensor_scale)
    if target == builtin("float64") and target.holds(source) and not setting.random_bits:
        return files.load_decode(source)
    return documents.encode_document(source, target, full, setting.random_bits or 0)


@lru_cache(maxsize=1)  # The site asks for one table in five kinds.
def _table(source: AnyFormat, target: AnyFormat, setting: Setting, options: ExportOptions) -> Table:
    if isinstance(source, BlockFormat):
        assert isinstance(target, Format)
        return table.dequantize_table(source, target, setting.tensor_scale, setting.layout)
    if isinstance(target, BlockFormat):
        rule = rule_named(target, setting.scale_rule)
        return table.quantize_table(source, target, rule, setting.tensor_scale, setting.layout, options.full)
    tininess, quiet = tininess_named(options.tininess), options.quiet(source, target)
    return table.scalar_table(source, target, _mode(target, setting), tininess, quiet, options.full)


def _steps(source: Format, target: Format, mode: Mode) -> Iterator[tuple[int, int, str]]:
    if target.bits > MAX_TABLE_BITS:
        raise InputError(f"step tables are for targets of up to 16 bits, and {target.name} has {target.bits}")
    modes = (mode, mode._replace(leeway=leeways(target, mode.overflow)[-1]))
    tables = [step_table(source, target, between(source, target, one)) for one in modes]
    points = np.union1d(tables[0].starts, tables[1].starts)
    columns = [
        [
            None if free else code
            for code, free in zip(steps.codes[rows].tolist(), steps.unspecified[rows], strict=True)
        ]
        for steps in tables
        for rows in [steps.range_of(points)]
    ]
    tokens = [documents.token(target, *pair) for pair in zip(*columns, strict=True)]
    starts = [(int(points[i]), token) for i, token in enumerate(tokens) if i == 0 or token != tokens[i - 1]]
    ends = [start - 1 for start, _ in starts[1:]] + [(1 << source.bits) - 1]
    return ((start, end, token) for (start, token), end in zip(starts, ends, strict=True))


def _npz(rows: Table, facts: dict[str, Any]) -> bytes:
    def column(values: Iterable[list[int]], bits: list[int]) -> Any:
        array = np.array(list(values), unsigned(max(bits)))
        return array[:, 0] if len(bits) == 1 else array

    arrays = {"input": column((row.inputs for row in rows.rows), rows.input_bits)}
    for field in ("expected", "alternative", "kind"):
        bits = [2] * len(rows.answer_bits) if field == "kind" else rows.answer_bits
        arrays[field] = column(
            ([getattr(answer, field) for answer in row.answers] for row in rows.rows), bits
        )
    for field, dtype in (("flags", np.uint8), ("random", np.uint32), ("why", np.str_)):
        if getattr(rows.rows[0], field) is not None:
            arrays[field] = np.array([getattr(row, field) for row in rows.rows], dtype)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays, schema_version=VERSION, about=json.dumps(facts))
    return buffer.getvalue()


def _c_nan_test(format: Format | None) -> str:
    if format is None or not format.has_nan:
        return "0"
    if format.is_nan(format.sign_mask):
        return f"got == {format.sign_mask:#x}u"
    last_number = format.max_rank + format.has_inf
    return f"got <= {(1 << format.bits) - 1:#x}u && (got & {format.rank_mask:#x}u) > {last_number:#x}u"


def _hex(code: int, bits: int) -> str:
    return f"{code:0{(bits + 3) // 4}x}"


def _hexes(codes: Iterable[int], widths: list[int], prefix: str = "") -> list[str]:
    return [prefix + _hex(code, bits) for code, bits in zip(codes, widths, strict=True)]


def _csv_tokens(answers: list[Answer], widths: list[int]) -> Iterator[str]:
    for answer, bits in zip(answers, widths, strict=True):
        codes = "|".join("0x" + _hex(code, bits) for code in dict.fromkeys(answer[1:]))
        yield {NAN: "nan", ANY: "any"}.get(answer.kind, codes)


def _decimal(number: Number) -> str:
    """The shortest decimal that reads back as the same float64."""
    if number.is_nan:
        return "nan"
    return "-" * number.negative + (repr(float(number.magnitude)) if number.denominator else "inf")


def _comment(text: str) -> str:
    """One line of ASCII that can neither end a comment nor open one, and has no trigraph."""
    return re.sub(r"(?<=[*/?])(?=[*/?])", " ", " ".join(text.encode("unicode_escape").decode().split()))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(data_root() / "templates" / "exports"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"hex": _hex, "hexes": _hexes, "csv_tokens": _csv_tokens, "decimal": _decimal}
    environment.filters |= {"comment": _comment, "c_type": lambda widths: f"{unsigned(max(widths))}_t"}
    return environment


def _render(kind: str, **context: Any) -> bytes:
    return _environment().get_template(f"{kind}.j2").render(version=VERSION, ANY=ANY, **context).encode()
