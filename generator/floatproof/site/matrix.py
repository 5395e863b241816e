"""Arranges the reports' results: libraries against conversions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from floatproof.catalog.catalog import SOURCES, Catalog
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES
from floatproof.operations.registry import operations
from floatproof.reports.schema import CONVERT, Report, Result
from floatproof.site.libraries import Library

_POLICY_WORDS = {"saturate": "saturates", "saturate_keep_inf": "keeps inf"}
_WORST_FIRST = ("fail", "error", "missing", "recorded", "pass", "unsupported")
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
        return min(map(shown_verdict, self.results), key=_WORST_FIRST.index)

    @property
    def is_empty(self) -> bool:
        return self.verdict == "unsupported"

    @property
    def entries(self) -> list[str]:
        """A profile's targets: those at fault, if any are."""
        return list(dict.fromkeys(result.entry for result in self.problems or self.results if result.entry))

    @property
    def tags(self) -> list[str]:
        tagged = [{note.tag for note in self.library.notes_on(result) if note.tag} for result in self.ran]
        tags = sorted(set().union(*tagged))
        return [tag if all(tag in found for found in tagged) else f"partly {tag}" for tag in tags]

    @property
    def summary(self) -> str:
        """The policy that it keeps to or, with several settings, how they went."""
        if self.problems:
            count = sum(shown_verdict(result) != "unsupported" for result in self.results)
            unit = "entries" if self.entries else "settings"
            return f"{len(self.problems)} of {count} {unit}" if count > 1 else ""
        if self.verdict == "recorded":
            return rows_text(self.ran)
        policies = {policy_of(result) for result in self.ran} - {""}
        if len(policies) > 1:
            return f"{len(policies)} {'rules' if self.ran[0].scale_rule else 'policies'}"
        return "".join(_POLICY_WORDS.get(policy, policy) for policy in policies)

    @property
    def exhaustive_count(self) -> int:
        return sum(result.exhaustive for result in self.ran)


class Row(NamedTuple):
    names: tuple[str, ...]
    """The formats that the table's title does not name."""
    cells: dict[Library, Cell]


class Table(NamedTuple):
    title: str
    libraries: list[Library]
    rows: list[Row]


class Choice(NamedTuple):
    """A place where conforming libraries differ: for each answer, the cells and results that give it."""

    format: str
    input: str
    answers: dict[str, list[tuple[Cell, list[Result]]]]


def shown_verdict(result: Result) -> str:
    """A capture's rows are not our cases, so their pass shows less. An entry of a profile is a promise."""
    if result.is_missing:
        return "missing"
    return "recorded" if result.verdict == "pass" and result.is_capture else result.verdict


def rows_text(results: list[Result]) -> str:
    count = sum(result.checked for result in results)
    return f"in {count:,} recorded row{'s' if count != 1 else ''}"


def summary_of(report: Report) -> tuple[str, str]:
    """A whole report's verdict, and the words on its badge."""
    deviating = sum(result.deviates for result in report.results)
    missing = sum(result.is_missing for result in report.results)
    count = len(report.ran) + missing
    if missing and not deviating:
        return "fail", f"{missing} of {count} missing"
    if deviating:
        return "fail", f"{deviating} of {count} deviate" + (f", {missing} missing" if missing else "")
    if any(result.is_capture for result in report.ran):
        return "recorded", f"no mismatch {rows_text(report.ran)}"
    return ("pass", f"{count} of {count} conform") if count else ("unsupported", "nothing checked")


def policy_of(result: Result) -> str:
    """Nothing where the policy makes no difference. Of two that fit alike, the first."""
    fitting = result.scale_rule or result.overflow or result.units
    return "" if not fitting or set(fitting) >= set(POLICIES) else fitting[0]


class Matrix:
    def __init__(self, catalog: Catalog, libraries: list[Library]) -> None:
        self.libraries = libraries
        self._operations = {operation.op for operation in operations()}
        self._blocks = set(catalog.blocks)
        self._common = {name: format for name, format in catalog.formats.items() if format.common}
        common_first = self._common | catalog.formats
        in_order = [*common_first, *catalog.blocks, *catalog.scaled]
        self._order = {name: place for place, name in enumerate(in_order)}
        found: dict[tuple[Library, str, str, str], Cell] = {}
        for library in libraries:
            for result in library.report.results:
                key = library, result.op, result.source, result.to
                if key not in found:
                    found[key] = Cell(self._id(*key, len(found)), *key)
                found[key].results.append(result)
        self.cells = sorted(found.values(), key=lambda cell: (self._place(cell.source), self._place(cell.to)))
        self._conversions = [cell for cell in self.cells if cell.op == CONVERT]

    def _id(self, library: Library, op: str, source: str, to: str, serial: int) -> str:
        is_known = source in self._order and to in self._order and op in self._operations
        if not is_known:
            return f"{library.slug}.{serial}"
        return f"{library.slug}.{source}.{to}" if op == CONVERT else f"{library.slug}.{op}.{source}.{to}"

    def _place(self, name: str) -> tuple[int, str]:
        return self._order.get(name, len(self._order)), name

    def _table_of(self, cell: Cell) -> tuple[int, str, tuple[str, ...]]:
        """The table's place and title, and the row's names."""
        pair = cell.source, cell.to
        if cell.op != CONVERT:
            return 4, f"The operation {cell.op}", pair
        if self._blocks.intersection(pair) or any(result.setting.tensors for result in cell.results):
            return 1, "Blocks", pair
        if cell.source in SOURCES:
            return 0, f"From {cell.source}", (cell.to,)
        if cell.to in SOURCES:
            return 2, f"Decoding to {cell.to}", (cell.source,)
        return 3, "Other conversions", pair

    @property
    def tables(self) -> list[Table]:
        found: dict[str, dict[tuple[str, ...], Row]] = {}
        for cell in sorted(self.cells, key=lambda cell: self._table_of(cell)[0]):
            _, title, names = self._table_of(cell)
            found.setdefault(title, {}).setdefault(names, Row(names, {})).cells[cell.library] = cell
        tables = []
        for title, every_row in found.items():
            rows = [row for row in every_row.values() if not all(one.is_empty for one in row.cells.values())]
            active = {cell.library for row in rows for cell in row.cells.values() if not cell.is_empty}
            tables.append(Table(title, [one for one in self.libraries if one in active], rows))
        return [table for table in tables if table.libraries]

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
    if shown_verdict(result) == "pass":
        answers["overflow"] = policy_of(result)
        # A format of powers of two has no usual rounding.
        answers["rounding"] = "" if to.mantissa_bits else result.rounding or ""
    return {question: answer for question, answer in answers.items() if answer}
