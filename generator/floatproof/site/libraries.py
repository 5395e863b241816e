"""The reports that the site shows, each with what is known of its library."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import Field

from floatproof.catalog.errors import InputError, warn
from floatproof.catalog.schema import SchemaVersion, Strict, Texts
from floatproof.catalog.yamlfile import YamlFile
from floatproof.reports.provenance import passes_by_own_recipe, remarks
from floatproof.reports.schema import Report, Result, load
from floatproof.site.faults import Fault, Findings, Section, Selection, faults_in

Declared = TypeVar("Declared", bound=Strict)
WORST_FIRST = (
    *("fail", "error", "missing", "unproved", "unpromised", "documented"),
    *("recorded", "own", "pass", "unsupported"),
)


class Tag(Selection):
    """A word for the face of some cells, and what it means."""

    device: Texts = ()
    word: str
    text: str


class About(Strict):
    title: str = ""
    text: str = ""
    tracker: str = Field(default="", pattern="^(https://|$)", description="Where its bugs are reported.")
    file: str = Field(default="snippet.py", description="The name under which a finding's snippet is saved.")
    run: str = "python snippet.py"
    where: str = Field(default="", description="What else one must know to run it.")
    tags: tuple[Tag, ...] = ()


class Abouts(Strict):
    schema_version: SchemaVersion = 1
    libraries: dict[str, About] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Library:
    """One report: a column of the matrix, and a page."""

    slug: str
    """A unique name that is safe in a path and as an id."""
    report: Report
    about: About = field(default_factory=About)
    sections: tuple[Section, ...] = ()
    """All the findings that are described, of any library."""
    glue: tuple[Path, ...] = ()
    """The files of its profile."""
    is_twin: bool = False
    """Whether an earlier report has the same target, version and device."""

    @property
    def name(self) -> str:
        return self.about.title or self.report.target.name

    @property
    def label(self) -> str:
        device = self.report.target.device
        return f"{self.name} on {device}" if device else self.name

    @property
    def release(self) -> str:
        """What tells it from another column with the same label."""
        version = self.report.target.version or ""
        return f"{version} ({self.slug})".strip() if self.is_twin else version

    @property
    def title(self) -> str:
        device = self.report.target.device
        return " ".join(filter(None, [self.name, self.release, device and f"on {device}"]))

    @cached_property
    def faults(self) -> dict[Fault, list[Result]]:
        """Those of every kind, each with the results that show it."""
        every = (fault for section in self.sections for fault in section.findings)
        described = [fault for fault in every if fault.library == self.report.target.name]
        return faults_in(self.slug, self.report.results, described)

    @cached_property
    def _faults_by_key(self) -> dict[object, list[Fault]]:
        found: dict[object, list[Fault]] = {}
        for fault, results in self.faults.items():
            for result in results:
                found.setdefault(result.key, []).append(fault)
        return found

    def faults_of(self, result: Result) -> list[Fault]:
        return self._faults_by_key.get(result.key, [])

    def tags_on(self, result: Result) -> list[Tag]:
        device = self.report.target.device
        return [
            tag for tag in self.about.tags if (not tag.device or device in tag.device) and tag.has(result)
        ]

    def remarks_on(self, results: list[Result]) -> list[str]:
        tagged = (tag.text for result in results for tag in self.tags_on(result))
        return list(dict.fromkeys([*tagged, *remarks(self.report.target, results)]))

    def verdict_on(self, result: Result) -> str:
        """As the site shows it. Some passes show less than others, and some deviations are no faults."""
        if result.is_missing:
            return "missing"
        if faults := self.faults_of(result):
            verdicts = [result.verdict if fault.kind == "fault" else fault.kind for fault in faults]
            return min(verdicts, key=WORST_FIRST.index)
        if result.verdict == "pass" and result.is_capture:
            return "recorded"
        return "own" if passes_by_own_recipe(self.report.target, result) else result.verdict

    def worst_of(self, results: list[Result]) -> str:
        return min(map(self.verdict_on, results), key=WORST_FIRST.index)


class Entry(NamedTuple):
    """A fault on the page of findings, and the reports that show it."""

    fault: Fault
    libraries: list[Library]


def entries_by_section(libraries: list[Library]) -> dict[Section | None, list[Entry]]:
    """The most harmful first. Under None are those that only a report describes."""
    showing: dict[Fault, list[Library]] = {}
    for library in libraries:
        for fault in library.faults:
            showing.setdefault(fault, []).append(library)
    found: dict[Section | None, list[Entry]] = {}
    for section in dict.fromkeys(section for library in libraries for section in library.sections):
        found[section] = [Entry(one, showing.pop(one)) for one in section.findings if one in showing]
    found[None] = [Entry(*pair) for pair in showing.items()]
    return {section: entries for section, entries in found.items() if entries}


def load_libraries(results: Path, added: list[Path]) -> list[Library]:
    """The saved reports in a folder, then the user's."""
    abouts = _declared(results / "libraries.yaml", Abouts).libraries
    sections = _declared(results / "findings.yaml", Findings).sections
    places = {name: place for place, name in enumerate(abouts)}
    saved = [(path, _report_in(path)) for path in results.glob("*.json")]
    saved.sort(key=lambda pair: (places.get(pair[1].target.name, len(places)), pair[0].stem))
    libraries: dict[str, Library] = {}
    for path, report in saved:
        slug, name = _free_slug(path, libraries), report.target.name
        glue = sorted(file for file in (results / "profiles" / name).glob("*") if file.is_file())
        libraries[slug] = Library(slug, report, abouts.get(name, About()), sections, tuple(glue))
    # What is known speaks of the saved reports' versions, so a user's report gets none of it.
    for path in added:
        report, slug = _report_in(path), _free_slug(path, libraries)
        is_twin = any(other.report.target == report.target for other in libraries.values())
        libraries[slug] = Library(slug, report, is_twin=is_twin)
    return list(libraries.values())


def _declared(path: Path, model: type[Declared]) -> Declared:
    return YamlFile(path).parse(model) if path.exists() else model()


def _report_in(path: Path) -> Report:
    try:
        return load(path, Report)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _free_slug(path: Path, taken: Container[str]) -> str:
    stem = re.sub(r"[^a-z0-9_]+", "-", path.stem.lower())[:60].strip("-_") or "report"
    slug, copies = stem, 1
    while slug in taken:
        copies += 1
        slug = f"{stem}-{copies}"
    if slug != path.stem:
        reason = "another report has that name" if copies > 1 else "its name is changed to suit an address"
        warn(f"{path} gets the badge badges/{slug}.svg, as {reason}. To choose a name, rename the file.")
    return slug
