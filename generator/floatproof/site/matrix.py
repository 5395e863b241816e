"""Arranges the reports' results: libraries against conversions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from floatproof.catalog.catalog import SOURCES, Catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import INTEGERS
from floatproof.exact.mode import POLICIES
from floatproof.operations.registry import operations
from floatproof.reports.schema import CONVERT, Result
from floatproof.site.libraries import WORST_FIRST, Library
from floatproof.site.summary import rows_text

_POLICY_WORDS = {"saturate": "saturates", "saturate_keep_inf": "keeps inf"}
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
        return [result for result in self.results if result.is_problem]

    @property
    def verdict(self) -> str:
        return self.library.worst_of(self.results)

    @property
    def is_empty(self) -> bool:
        return self.verdict == "unsupported"

    @property
    def entries(self) -> list[str]:
        """A profile's targets: those at fault, if any are."""
        return list(dict.fromkeys(result.entry for result in self.problems or self.results if result.entry))

    @property
    def tags(self) -> list[str]:
        tagged = [{tag.word for tag in self.library.tags_on(result)} for result in self.ran]
        tags = sorted(set().union(*tagged))
        return [tag if all(tag in found for found in tagged) else f"partly {tag}" for tag in tags]

    @property
    def summary(self) -> str:
        """The policy that it keeps to or, with several settings, how they went."""
        if self.problems:
            count = sum(result.verdict != "unsupported" or result.is_missing for result in self.results)
            unit = "entries" if self.entries else "settings"
            return f"{len(self.problems)} of {count} {unit}" if count > 1 else ""
        if self.verdict == "recorded":
            return rows_text(self.ran)
        policies = {policy_of(result) for result in self.ran} - {""}
        if len(policies) > 1:
            return f"{len(policies)} {'rules' if self.ran[0].scale_rule else 'policies'}"
        return "".join(_POLICY_WORDS.get(policy, policy) for policy in policies)

    @property
    def in_full_and_in_brief(self) -> tuple[list[Result], list[Result]]:
        """Of many settings, only the first that shows each set of faults is worth a whole section."""
        in_full, in_brief, shown = [], [], []
        for result in sorted(self.results, key=lambda one: not one.is_problem):
            faults = self.library.faults_of(result)
            is_news = result.deviates and faults not in shown
            if is_news or (result.verdict != "unsupported" and len(self.ran) <= 2):
                in_full.append(result)
                shown.append(faults)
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
    """What the filter by operation finds the table under."""


class Table(NamedTuple):
    title: str
    topics: tuple[str, ...]
    libraries: list[Library]
    rows: list[Row]

    def by_verdict(self, library: Library) -> dict[str, list[Row]]:
        """The rows in which it has a result, the worst first."""
        found: dict[str, list[Row]] = {verdict: [] for verdict in WORST_FIRST}
        for row in self.rows:
            if library in row.cells and not row.cells[library].is_empty:
                found[row.cells[library].verdict].append(row)
        return {verdict: rows for verdict, rows in found.items() if rows}


class Choice(NamedTuple):
    """A place where conforming libraries differ: for each answer, the cells and results that give it."""

    format: str
    input: str
    answers: dict[str, list[tuple[Cell, list[Result]]]]


def policy_of(result: Result) -> str:
    """Nothing where the policy makes no difference. Of two that fit alike, the first."""
    fitting = result.scale_rule or result.overflow or result.units
    return "" if not fitting or set(fitting) >= set(POLICIES) else fitting[0]


class Matrix:
    def __init__(self, catalog: Catalog, libraries: list[Library]) -> None:
        self.libraries = libraries
        self._operations = list(dict.fromkeys(operation.op for operation in operations()))
        self._blocks, self._integers = set(catalog.blocks), {one.name for one in INTEGERS}
        self._common = {name: format for name, format in catalog.formats.items() if format.common}
        common_first = self._common | catalog.formats
        in_order = [
            *common_first,
            *catalog.blocks,
            *catalog.scaled,
            *(one.name for one in INTEGERS),
            "bool",
            "text",
        ]
        self._order = {name: place for place, name in enumerate(in_order)}
        found: dict[tuple[Library, str, str, str], Cell] = {}
        for library in libraries:
            for result in library.report.results:
                key = library, result.op, result.source, result.to
                if key not in found:
                    found[key] = Cell(self._id(*key, len(found)), *key)
                found[key].results.append(result)
        self.cells = sorted(found.values(), key=lambda cell: (self._place(cell.source), self._place(cell.to)))
        self._by_key = found
        self._conversions = [cell for cell in self.cells if cell.op == CONVERT]

    def _id(self, library: Library, op: str, source: str, to: str, serial: int) -> str:
        is_known = source in self._order and to in self._order and op in self._operations
        if not is_known:
            return f"{library.slug}.{serial}"
        return f"{library.slug}.{source}.{to}" if op == CONVERT else f"{library.slug}.{op}.{source}.{to}"

    def _place(self, name: str) -> tuple[int, str]:
        return self._order.get(name, len(self._order)), name

    def _table_of(self, cell: Cell) -> tuple[Heading, tuple[str, ...]]:
        """And the row's names."""
        pair = cell.source, cell.to
        if cell.op != CONVERT:
            known = self._operations
            place = 5 + (known.index(cell.op) if cell.op in known else len(known))
            names = (cell.source,) if cell.to in (cell.source, "bool") else pair
            return Heading(place, f"The operation {cell.op}", (cell.op,)), names
        if self._blocks.intersection(pair) or any(result.setting.tensors for result in cell.results):
            return Heading(2, "Blocks and tensors", (CONVERT, "blocks")), pair
        if self._integers.intersection(pair):
            return Heading(3, "Integers", (CONVERT, "integers")), pair
        if cell.source in SOURCES:
            return Heading(0, f"From {cell.source}", (CONVERT,)), (cell.to,)
        if cell.to in SOURCES:
            return Heading(1, f"Decoding to {cell.to}", (CONVERT,)), (cell.source,)
        return Heading(4, "Other conversions", (CONVERT,)), pair

    @cached_property
    def tables(self) -> list[Table]:
        found: dict[Heading, dict[object, Row]] = {}
        for cell in self.cells:
            heading, names = self._table_of(cell)
            rows = found.setdefault(heading, {})
            rows.setdefault((cell.source, cell.to), Row(names, {})).cells[cell.library] = cell
        tables = []
        for heading in sorted(found, key=lambda one: one.place):
            shown = [
                row for row in found[heading].values() if not all(one.is_empty for one in row.cells.values())
            ]
            active = {cell.library for row in shown for cell in row.cells.values() if not cell.is_empty}
            tables.append(
                Table(heading.title, heading.topics, [one for one in self.libraries if one in active], shown)
            )
        return [table for table in tables if table.libraries]

    @property
    def formats(self) -> list[str]:
        names = {name for table in self.tables for row in table.rows for name in row.formats}
        return sorted(names, key=self._place)

    def cells_showing(self, library: Library, results: list[Result]) -> list[Cell]:
        keys = dict.fromkeys((library, one.op, one.source, one.to) for one in results)
        return [self._by_key[key] for key in keys]

    def involving(self, name: str) -> dict[Library, list[Cell]]:
        """The conversions that ran between a format and those that libraries compute in."""
        found: dict[Library, list[Cell]] = {library: [] for library in self.libraries}
        for cell in self._conversions:
            encodes = cell.to == name and cell.source in SOURCES
            if cell.ran and (encodes or (cell.source == name and cell.to in SOURCES)):
                found[cell.library].append(cell)
        return {library: cells for library, cells in found.items() if cells}

    @property
    def choices(self) -> list[Choice]:
        """Into the common formats from float32, which nearly every library converts from."""
        found: dict[tuple[str, str], dict[str, dict[str, tuple[Cell, list[Result]]]]] = {}
        for cell in self._conversions:
            if cell.source != "float32" or cell.to not in self._common:
                continue
            for result in cell.ran:
                for question, answer in _free_answers(result, self._common[cell.to]).items():
                    answers = found.setdefault((cell.to, question), {})
                    answers.setdefault(answer, {}).setdefault(cell.id, (cell, []))[1].append(result)
        return [
            Choice(*place, {answer: list(givers.values()) for answer, givers in answers.items()})
            for place, answers in found.items()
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
