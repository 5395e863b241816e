"""The operation d = a · b + c, on rows of `length` products."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, InstanceOf

from floatproof.arrays.bits import Array
from floatproof.arrays.host import require_nearest
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import Catalog, builtin, load_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.unit import (
    OPERANDS,
    RESULTS,
    Accumulator,
    Unit,
    can_be_operand,
    can_be_result,
    element_of,
)
from floatproof.exact.rounding import number_of
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.batch import Batch, Column, Sources
from floatproof.operations.codes import hex_lines
from floatproof.operations.dot import cases
from floatproof.operations.dot.batch import KINDS, Dots, row_keys
from floatproof.operations.dot.finding import Finding
from floatproof.operations.dot.precision import Allowance
from floatproof.operations.dot.reference import DotReference
from floatproof.operations.dot.standards import Bound
from floatproof.operations.dot.subject import Subject
from floatproof.operations.dot.wording import sentence
from floatproof.operations.golden import Document, new_document
from floatproof.operations.parameters import TENSOR_OPTIONS, NanCodes, Options, Parameters
from floatproof.operations.table import Row, Table, answer_of
from floatproof.operations.task import Task

USUAL_LENGTH, MAX_LENGTH = 64, 4096
_MAX_EXPORTED_LENGTH = 256
_FULL_EFFORT = 8
_EXACT = "exact"


class DotParameters(Parameters):
    length: int
    unit: str | None = None
    strict_nan: NanCodes = ()
    units: tuple[Unit, ...] = Field(exclude=True)
    """All that the catalog declares."""
    allowance: InstanceOf[Allowance] | None = Field(default=None, exclude=True)
    """What --accumulator names."""


class Dot(Task):
    op = method = "dot"
    noun, row_noun, width_option = "dot product", "row", "length"
    takes = f"--from is one format, or one for a and one for b, each {OPERANDS}. --to is {RESULTS}"
    batch_type: ClassVar[type[Dots]] = Dots
    to: Format
    parameters: DotParameters

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        sources, _ = super().completed(sources, to)
        return (sources * 2 if len(sources) == 1 else sources), to or builtin("float32")

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == 2 and all(map(can_be_operand, sources)) and can_be_result(to)

    @classmethod
    def read_parameters(cls, sources: Sources, to: Format, options: Options) -> DotParameters:
        require_nearest("dot products")
        if options.get("flags") or any(map(options.get, TENSOR_OPTIONS)):
            raise InputError(
                "a dot product has no exception flags, and is checked on rows, not on whole tensors"
            )
        if "units" in options:
            return DotParameters.read(options)
        catalog, name = load_catalog(options.get("catalog")), options.get("unit")
        if name is not None:
            unit = catalog.unit(name)
            unit.required_path(sources[0], sources[1], to)
            name = unit.name
        step = math.lcm(*(format.size for format in sources if isinstance(format, BlockFormat)))
        length = USUAL_LENGTH + (-USUAL_LENGTH % step) if options.get("length") is None else options["length"]
        found = {"length": length, "unit": name, "units": (*catalog.units.values(),)}
        if (kept_in := options.get("accumulator")) is not None:
            found["allowance"] = Allowance.named(str(kept_in), catalog, sources[0], sources[1], to)
        parameters = DotParameters.read({**options, **found})
        if not 1 <= parameters.length <= MAX_LENGTH or parameters.length % step:
            blocks = f", in whole blocks of {step}" if step > 1 else ""
            raise InputError(f"a dot product's length is from {step} to {MAX_LENGTH:,}{blocks}, not {length}")
        return parameters

    @property
    def caveats(self) -> tuple[str, ...]:
        words = (
            f"Only rows of {self.length} products were tried. A kernel that sums longer rows in tiles "
            "may keep fewer bits between them. To check that, give a --length of several tiles, such as 512."
        )
        return (words,) * (self.length == USUAL_LENGTH)

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        """Each into float32, and into itself if it has 16 bits."""
        usual = [one for one in catalog.formats.values() if one.common or one.c_type]
        operands = [one for one in dict.fromkeys([*usual, *named]) if can_be_operand(one)]
        return [
            ((one, one), to)
            for one in operands
            for to in dict.fromkeys([catalog.scalar("float32"), one, *named])
            if can_be_result(to) and element_of(to).bits in (16, 32)
        ]

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], bytes]]:
        return {path: partial(_text_of, task) for path, task in pinned_tasks(catalog).items()}

    @property
    def length(self) -> int:
        return self.parameters.length

    @cached_property
    def operands(self) -> list[Column]:
        columns = []
        for name, format in zip("ab", self.sources, strict=True):
            if isinstance(format, BlockFormat):
                columns.append(
                    Column(f"{name}_scales", format.scale, format.scale.bits, self.length // format.size)
                )
            columns.append(Column(name, element_of(format), element_of(format).bits, self.length))
        return [*columns, Column("c", self.to, self.to.bits)]

    @cached_property
    def results(self) -> list[Column]:
        return [Column("d", self.to, self.to.bits)]

    @cached_property
    def declared(self) -> dict[str, Accumulator]:
        """By unit. The one that was asked for comes first, and then those that captures confirm."""
        paths = {
            unit.name: unit.path(self.sources[0], self.sources[1], self.to) for unit in self.parameters.units
        }
        found = {name: path for name, path in paths.items() if path}
        ranked = sorted(found, key=lambda name: (name != self.parameters.unit, not found[name].captures))
        return {name: found[name].accumulator for name in ranked}

    @cached_property
    def allowance(self) -> Allowance:
        return self.parameters.allowance or Allowance.usual(self.parameters.units, *self.sources)

    @property
    def accumulator(self) -> Accumulator:
        return self.declared[self.parameters.unit or _EXACT]

    def chosen(self, full: bool = False) -> tuple[list[str], Dots]:
        """The cases, and the reason for each."""
        whys, arrays = _chosen(self.sources, self.to, self.length, full)
        return whys, Dots(self, arrays)

    def cases(self) -> list[Batch]:
        return [self.chosen()[1]]

    def references(self, flags: bool = False) -> list[DotReference]:
        return [DotReference(self, Finding(Bound(self.to)))]

    def table(self, full: bool) -> Table:
        if self.length > _MAX_EXPORTED_LENGTH:
            raise InputError(
                f"an export has at most {_MAX_EXPORTED_LENGTH} products in a case: lower --length"
            )
        whys, batch = self.chosen(full)
        inputs = np.column_stack(batch.operands).tolist()
        rows = [
            Row(why, codes, [answer_of(code, code, self.to)], [], [number_of(code, self.to)])
            for why, codes, code in zip(whys, inputs, batch.engine_codes_from(self.accumulator), strict=True)
        ]
        bits = [column.bits for column in self.operands for _ in range(column.width or 1)]
        return Table(bits, [self.to.bits], self.to, rows, columns=tuple(self.operands))

    def document(self, full: bool) -> Document:
        table, to = self.table(full), self.to

        def case(row: Row) -> Iterator[Any]:
            for column, codes in table.by_column(row):
                words = [f"{code:0{column.digits}x}" for code in codes]
                yield words if column.width else words[0]
            yield row.answers[0].token(to.bits)

        groups = [
            {"why": why, "cases": [list(case(row)) for row in rows]}
            for why, rows in groupby(table.rows, lambda row: row.why)
        ]
        extra = {
            "unit": self.parameters.unit or _EXACT,
            "length": self.length,
            "columns": [column.name for column in self.operands + self.results],
        }
        return new_document(self.op, self.sources, to, cases.WHY, extra, groups=groups)

    def defaults(self) -> dict[str, str]:
        return {"unit": self.parameters.unit or _EXACT}

    def table_facts(self) -> dict[str, str]:
        return {"which": sentence(self.accumulator, self.to)}

    def open_choices(self) -> set[str]:
        return {"length", "unit"}

    def possible_kinds(self) -> list[str]:
        is_scaled = any(isinstance(format, BlockFormat) for format in self.sources)
        return [kind for kind in KINDS if kind != "extreme_scales" or is_scaled]

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        of_scalars = ("rounding", "overflow", "random_bits", "tininess", "fp8_flags", "inexact", "constants")
        of_blocks = ("scale_rule", "tensor_scale", "layout", "strict_blocks")
        idle = dict.fromkeys((*of_scalars, *of_blocks, "jobs"), "for a dot product")
        return idle | ({"accumulator": "with --unit, whose bits are due"} if self.parameters.unit else {})


@lru_cache(maxsize=8)
def _chosen(sources: Sources, to: Format, length: int, full: bool) -> tuple[list[str], dict[str, Array]]:
    """They are the same for every unit."""
    subject = Subject(sources[0], sources[1], to, length, Draws(_FULL_EFFORT if full else 1))
    whys, parts = zip(*cases.cases(subject), strict=True)
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    reasons = np.repeat(whys, [len(part["c"]) for part in parts])
    distinct = np.sort(np.unique(row_keys(list(arrays.values())), return_index=True)[1])
    return reasons[distinct].tolist(), {name: codes[distinct] for name, codes in arrays.items()}


def pinned_tasks(catalog: Catalog) -> dict[str, Dot]:
    """By their file. Each path of each unit has one, for the first of its inputs."""
    tasks = {}
    for unit in catalog.units.values():
        for path in unit.paths:
            source, to = next(iter(path.inputs), builtin("float16")), path.result or builtin("float32")
            size = source.size if isinstance(source, BlockFormat) else 0
            length = size * max(USUAL_LENGTH // size, 2) if size else USUAL_LENGTH // 2
            parameters = DotParameters(length=length, unit=unit.name, units=(unit,))
            name = f"{unit.name}_{source.name}_to_{to.name}.txt"
            tasks[f"dot/{unit.name}/{name}"] = Dot((source, source), to, parameters)
    return tasks


def _text_of(task: Dot) -> bytes:
    """What `export --as testfloat` writes. It comes from the array path, as the engine would be slow."""
    _, batch = task.chosen()
    columns: list[Array] = [*batch.operands, batch.codes_from(task.accumulator)]
    return hex_lines(columns, [column.bits for column in task.operands + task.results]).upper()
