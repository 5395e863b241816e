"""Arranges the reports' results: libraries against conversions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from floatproof.catalog.catalog import SOURCES, Catalog
from floatproof.catalog.families import INTEGERS
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES
from floatproof.operations.registry import operations
from floatproof.reports.schema import CONVERT, Result
from floatproof.site.deviations import is_of_a_function
from floatproof.site.libraries import WORST_FIRST, Library
from floatproof.site.summaries import rows_text

_POLICY_WORDS = {"saturate": "saturates", "saturate_keep_inf": "keeps inf"}
_FUNCTION_FORMATS = ("bfloat16", "float16", "float32")
"""The formats whose tables of functions come first."""
_OPEN_INPUTS = {"nan": "NaN", "zero": "zero", "negative": "a negative number"}


@dataclass
class Cell:
    """What one library does with one operation and its formats, under each of its settings."""

    id: str
    library: Library
    op: str
    source: str
    to: str
    results: list[Result] = field(default_factory=list)

    @property
    def ran(self) -> list[Result]:
        return [result for result in self.results if result.verdict != "unsupported"]

    @property
    def problems(self) -> list[Result]:
        """The results that give the cell its verdict, unless that is a pass."""
        problems = (result for result in self.results if result.is_problem)
        return [result for result in problems if self.library.verdict_on(result) == self.verdict]

    @property
    def anchor(self) -> str:
        """The cell's id on the page of its library's results."""
        return self.id.removeprefix(f"{self.library.slug}.")

    @property
    def page(self) -> str:
        """The page whose table has the cell."""
        return "functions" if is_of_a_function(self.results[0]) else "compatibility"

    @property
    def max_ulp(self) -> float | None:
        return max((result.max_ulp for result in self.ran if result.max_ulp is not None), default=None)

    @cached_property
    def verdict(self) -> str:
        return self.library.worst_of(self.results)

    @property
    def is_empty(self) -> bool:
        return self.verdict == "unsupported"

    @property
    def entries(self) -> list[str]:
        """The targets of a profile that the cell names: those at fault, or all if none is."""
        return list(dict.fromkeys(result.entry for result in self.problems or self.results if result.entry))

    @property
    def tags(self) -> list[str]:
        by_result = [{tag.word for tag in self.library.tags_on(result)} for result in self.ran]
        tags = sorted(set().union(*by_result))
        return [tag if all(tag in words for words in by_result) else f"partly {tag}" for tag in tags]

    @property
    def summary(self) -> str:
        """The words under the verdict, such as "saturates", "2 policies" or "in 1 of 2 settings"."""
        if self.problems:
            count = sum(result.verdict != "unsupported" or result.is_missing for result in self.results)
            unit = "entries" if self.entries else "settings"
            return f"in {len(self.problems)} of {count} {unit}" if count > 1 else ""
        if self.verdict == "recorded":
            return rows_text(self.ran)
        policies = {policy_of(result) for result in self.ran} - {""}
        if len(policies) > 1:
            return f"{len(policies)} {'rules' if self.ran[0].scale_rule else 'policies'}"
        return "".join(_POLICY_WORDS.get(policy, policy) for policy in policies)

    @property
    def in_full_and_in_brief(self) -> tuple[list[Result], list[Result]]:
        """The results that get a whole section, and those that get a line. The worst come first.

        Of many settings, only the first that shows each set of deviations is worth a section.
        """
        in_full, in_brief, shown = [], [], []
        for result in self.library.worst_first(self.results):
            deviations = self.library.deviations_of(result).keys()
            is_news = result.deviates and deviations not in shown
            if is_news or (result.verdict != "unsupported" and len(self.ran) <= 2):
                in_full.append(result)
                shown.append(deviations)
            else:
                in_brief.append(result)
        return in_full, in_brief

    @property
    def exhaustive_count(self) -> int:
        return sum(result.exhaustive for result in self.ran)


class Row(NamedTuple):
    names: tuple[str, ...]
    """The formats that the table's title does not name."""
    cells: dict[Library, Cell]

    @property
    def formats(self) -> list[str]:
        cell = next(iter(self.cells.values()))
        return [*cell.source.split(","), cell.to]


class Heading(NamedTuple):
    place: int
    title: str
    topics: tuple[str, ...]
    """The operation under which the page's filter lists this table."""
    op: str = ""
    """The table's operation, unless that is a conversion."""


class Table(NamedTuple):
    title: str
    short_title: str
    topics: tuple[str, ...]
    libraries: list[Library]
    rows: list[Row]

    def by_verdict(self, library: Library) -> dict[str, list[Row]]:
        """The rows in which a library has a result, by verdict, the worst first."""
        grouped: dict[str, list[Row]] = {verdict: [] for verdict in WORST_FIRST}
        for row in self.rows:
            if library in row.cells and not row.cells[library].is_empty:
                grouped[row.cells[library].verdict].append(row)
        return {verdict: rows for verdict, rows in grouped.items() if rows}


class Choice(NamedTuple):
    """A place where conforming libraries differ: for each answer, the cells and results that give it."""

    format: str
    input: str
    answers: dict[str, list[tuple[Cell, list[Result]]]]


def policy_of(result: Result) -> str:
    """The first scale rule, overflow policy or unit that fits a result, or "" if every policy does."""
    fitting = result.scale_rule or result.overflow or result.units
    return "" if not fitting or set(fitting) >= set(POLICIES) else fitting[0]


class Matrix:
    def __init__(self, catalog: Catalog, libraries: list[Library]) -> None:
        self.libraries = libraries
        self._operations = list(dict.fromkeys(operation.op for operation in operations()))
        self._blocks, self._integers = set(catalog.blocks), {integer.name for integer in INTEGERS}
        self._codebooks = set(catalog.integers)
        self._common = {name: format for name, format in catalog.formats.items() if format.common}
        common_first = self._common | catalog.formats
        in_order = [
            *common_first,
            *catalog.blocks,
            *catalog.scaled,
            *catalog.integers,
            *(integer.name for integer in INTEGERS),
            "bool",
            "text",
        ]
        self._order = {name: place for place, name in enumerate(in_order)}
        cells: dict[tuple[Library, str, str, str], Cell] = {}
        for library in libraries:
            for result in library.report.results:
                key = library, result.op, result.source, result.to
                if key not in cells:
                    cells[key] = Cell(self._id(*key, len(cells)), *key)
                cells[key].results.append(result)
        self.cells = sorted(cells.values(), key=lambda cell: (self._place(cell.source), self._place(cell.to)))
        self._by_key = cells
        self._conversions = [cell for cell in self.cells if cell.op == CONVERT]

    def _id(self, library: Library, op: str, source: str, to: str, serial: int) -> str:
        is_known = source in self._order and to in self._order and op in self._operations
        if not is_known:
            return f"{library.slug}.{serial}"
        return f"{library.slug}.{source}.{to}" if op == CONVERT else f"{library.slug}.{op}.{source}.{to}"

    def _place(self, name: str) -> tuple[int, str]:
        return self._order.get(name, len(self._order)), name

    def _table_of(self, cell: Cell) -> tuple[Heading, tuple[str, ...]]:
        """The heading of the table that a cell is in, and the names of its row."""
        pair = cell.source, cell.to
        if cell.page == "functions":
            place = (
                _FUNCTION_FORMATS.index(cell.to) if cell.to in _FUNCTION_FORMATS else len(_FUNCTION_FORMATS)
            )
            return Heading(place, " to ".join(dict.fromkeys(pair)), ()), (cell.op,)
        if cell.op != CONVERT:
            known = self._operations
            place = 6 + (known.index(cell.op) if cell.op in known else len(known))
            names = (cell.source,) if cell.to in (cell.source, "bool") else pair
            return Heading(place, f"The operation {cell.op}", (cell.op,), cell.op), names
        if self._codebooks.intersection(pair):
            return Heading(3, "Integer and codebook formats", (CONVERT, "blocks")), pair
        if self._blocks.intersection(pair) or any(result.setting.tensors for result in cell.results):
            return Heading(2, "Blocks and tensors", (CONVERT, "blocks")), pair
        if self._integers.intersection(pair):
            return Heading(4, "Integers", (CONVERT, "integers")), pair
        if cell.source in SOURCES:
            return Heading(0, f"From {cell.source}", (CONVERT,)), (cell.to,)
        if cell.to in SOURCES:
            return Heading(1, f"Decoding to {cell.to}", (CONVERT,)), (cell.source,)
        return Heading(5, "Other conversions", (CONVERT,)), pair

    @cached_property
    def tables(self) -> list[Table]:
        return self._tables_of([cell for cell in self.cells if cell.page == "compatibility"])

    @cached_property
    def function_tables(self) -> list[Table]:
        """A table for each format, with a row for each function."""
        cells = (cell for cell in self.cells if cell.page == "functions")
        return self._tables_of(
            sorted(cells, key=lambda cell: (self._place(cell.to), self._operations.index(cell.op)))
        )

    def _tables_of(self, cells: list[Cell]) -> list[Table]:
        by_heading: dict[Heading, dict[object, Row]] = {}
        for cell in cells:
            heading, names = self._table_of(cell)
            rows = by_heading.setdefault(heading, {})
            rows.setdefault((cell.op, cell.source, cell.to), Row(names, {})).cells[cell.library] = cell
        tables = []
        for heading in sorted(by_heading, key=lambda heading: heading.place):
            shown = [
                row
                for row in by_heading[heading].values()
                if not all(cell.is_empty for cell in row.cells.values())
            ]
            active = {cell.library for row in shown for cell in row.cells.values() if not cell.is_empty}
            columns = [library for library in self.libraries if library in active]
            tables.append(Table(heading.title, heading.op or heading.title, heading.topics, columns, shown))
        return [table for table in tables if table.libraries]

    @property
    def formats(self) -> list[str]:
        names = {name for table in self.tables for row in table.rows for name in row.formats}
        return sorted(names, key=self._place)

    def cells_showing(self, library: Library, results: list[Result]) -> list[Cell]:
        keys = dict.fromkeys((library, result.op, result.source, result.to) for result in results)
        return [self._by_key[key] for key in keys]

    def cells_of(self, library: Library) -> list[Cell]:
        """A library's cells, in the order of the tables."""
        rows = (
            row for table in self.tables + self.function_tables for row in table.rows if library in row.cells
        )
        return [row.cells[library] for row in rows if not row.cells[library].is_empty]

    def worst_cast_like(self, library: Library, results: list[Result]) -> tuple[str, Cell]:
        """The worst verdict on these casts' format and settings, from any source, and a cell that has it."""
        alike = {(result.op, result.to, result.setting, result.entry) for result in results}
        casts = [cast for cast in library.report.ran if (cast.op, cast.to, cast.setting, cast.entry) in alike]
        worst = library.worst_first([*results, *casts])[0]
        return library.verdict_on(worst), self.cells_showing(library, [worst])[0]

    def involving(self, name: str) -> dict[Library, list[Cell]]:
        """The conversions that ran between a format and those that libraries compute in."""
        by_library: dict[Library, list[Cell]] = {library: [] for library in self.libraries}
        for cell in self._conversions:
            encodes = cell.to == name and cell.source in SOURCES
            if cell.ran and (encodes or (cell.source == name and cell.to in SOURCES)):
                by_library[cell.library].append(cell)
        return {library: cells for library, cells in by_library.items() if cells}

    @property
    def choices(self) -> list[Choice]:
        """Where libraries differ in casts to the common formats from float32, which nearly all have."""
        by_question: dict[tuple[str, str], dict[str, dict[str, tuple[Cell, list[Result]]]]] = {}
        for cell in self._conversions:
            if cell.source != "float32" or cell.to not in self._common:
                continue
            for result in cell.ran:
                for question, answer in _free_answers(result, self._common[cell.to]).items():
                    answers = by_question.setdefault((cell.to, question), {})
                    answers.setdefault(answer, {}).setdefault(cell.id, (cell, []))[1].append(result)
        return [
            Choice(*place, {answer: list(givers.values()) for answer, givers in answers.items()})
            for place, answers in by_question.items()
            if len(answers) > 1
        ]


def _free_answers(result: Result, to: Format) -> dict[str, str]:
    """What came out where the rules leave a choice. A mode counts only where it was kept throughout."""
    answers = {_OPEN_INPUTS.get(key, key): answer for key, answer in result.unspecified.items()}
    if result.verdict == "pass" and not result.is_capture:
        answers["overflow"] = policy_of(result)
        # A format of powers of two has no usual rounding.
        answers["rounding"] = "" if to.mantissa_bits else result.rounding or ""
    return {question: answer for question, answer in answers.items() if answer}
