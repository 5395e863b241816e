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
from floatproof.reports.schema import Report, Result, load
from floatproof.reports.wording import passes_by_own_recipe, remarks
from floatproof.site.deviations import (
    Deviation,
    FindingsFile,
    Section,
    Selection,
    Sighting,
    WrongOutputs,
    deviations_in,
)

Declared = TypeVar("Declared", bound=Strict)
WORST_FIRST = (
    *("fail", "error", "missing", "unproved", "unpromised", "documented", "measured"),
    *("recorded", "own", "pass", "unsupported"),
)


class Tag(Selection):
    """A word, such as "emulated", to show on some cells of the matrix, and its explanation."""

    device: Texts = ()
    word: str
    text: str


class Description(Strict):
    """What libraries.yaml says of one library."""

    title: str = ""
    text: str = ""
    tracker: str = Field(default="", pattern="^(https://|$)", description="Where its bugs are reported.")
    file: str = Field(default="snippet.py", description="The name under which a finding's snippet is saved.")
    run: str = "python snippet.py"
    where: str = Field(default="", description="What else is needed to run a snippet.")
    tags: tuple[Tag, ...] = ()


class LibrariesFile(Strict):
    """The contents of libraries.yaml."""

    schema_version: SchemaVersion = 1
    libraries: dict[str, Description] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Library:
    """One report: a column of the matrix, and a page."""

    slug: str
    """A unique name that is safe in a path and as an id."""
    report: Report
    about: Description = field(default_factory=Description)
    sections: tuple[Section, ...] = ()
    """The sections of findings.yaml, with the deviations of every library."""
    glue: tuple[Path, ...] = ()
    """The files of the profile that drives the library."""
    is_duplicate: bool = False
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
        """The version and, where another column has that too, the slug."""
        version = self.report.target.version or ""
        return f"{version} ({self.slug})".strip() if self.is_duplicate else version

    @property
    def title(self) -> str:
        device = self.report.target.device
        return " ".join(filter(None, [self.name, self.release, device and f"on {device}"]))

    @property
    def versions(self) -> dict[str, str]:
        """The versions of everything else that took part in the check."""
        environment = self.report.environment
        named = {**environment.versions, "Python": environment.python, "Floatproof": environment.floatproof}
        return {
            name: version for name, version in named.items() if version and name != self.report.target.name
        }

    @cached_property
    def _sightings(self) -> dict[Deviation, list[Sighting]]:
        described = [
            deviation
            for section in self.sections
            for deviation in section.findings
            if deviation.library == self.report.target.name
        ]
        return deviations_in(self.slug, self.report.results, described)

    @cached_property
    def deviations(self) -> dict[Deviation, list[Result]]:
        """The results that show each of the library's deviations."""
        return {deviation: [result for result, _ in seen] for deviation, seen in self._sightings.items()}

    @cached_property
    def _deviations_by_key(self) -> dict[object, dict[Deviation, WrongOutputs]]:
        by_key: dict[object, dict[Deviation, WrongOutputs]] = {}
        for deviation in sorted(self._sightings, key=lambda deviation: deviation.kind != "fault"):
            for result, wrong in self._sightings[deviation]:
                by_key.setdefault(result.key, {})[deviation] = wrong
        return by_key

    def deviations_of(self, result: Result) -> dict[Deviation, WrongOutputs]:
        """The deviations that a result shows, the faults first, each with its wrong outputs."""
        return self._deviations_by_key.get(result.key, {})

    def tags_on(self, result: Result) -> list[Tag]:
        device = self.report.target.device
        return [
            tag for tag in self.about.tags if (not tag.device or device in tag.device) and tag.has(result)
        ]

    def remarks_on(self, results: list[Result]) -> list[str]:
        tagged = (tag.text for result in results for tag in self.tags_on(result))
        return list(dict.fromkeys([*tagged, *remarks(self.report.target, results)]))

    def verdict_on(self, result: Result) -> str:
        """The verdict that the site shows, which sets apart weak passes and deviations that are no faults."""
        if result.is_missing:
            return "missing"
        if kinds := [deviation.kind for deviation in self.deviations_of(result)]:
            verdicts = [result.verdict if kind == "fault" else kind for kind in kinds]
            return min(verdicts, key=WORST_FIRST.index)
        if result.verdict == "fail":
            return "measured"
        if result.verdict == "pass" and result.is_capture:
            return "recorded"
        return "own" if passes_by_own_recipe(self.report.target, result) else result.verdict

    def worst_first(self, results: list[Result]) -> list[Result]:
        return sorted(results, key=lambda result: WORST_FIRST.index(self.verdict_on(result)))

    def worst_of(self, results: list[Result]) -> str:
        return min(map(self.verdict_on, results), key=WORST_FIRST.index)


class Listing(NamedTuple):
    """A deviation on the page of findings, and the reports that show it."""

    deviation: Deviation
    libraries: list[Library]


def listings_by_section(libraries: list[Library]) -> dict[Section | None, list[Listing]]:
    """The page of findings, the most harmful first. Deviations that no section describes are under None."""
    showing: dict[Deviation, list[Library]] = {}
    for library in libraries:
        for deviation in library.deviations:
            showing.setdefault(deviation, []).append(library)
    by_section: dict[Section | None, list[Listing]] = {}
    for section in dict.fromkeys(section for library in libraries for section in library.sections):
        shown = [deviation for deviation in section.findings if deviation in showing]
        by_section[section] = [Listing(deviation, showing.pop(deviation)) for deviation in shown]
    by_section[None] = [Listing(*pair) for pair in showing.items()]
    return {section: listings for section, listings in by_section.items() if listings}


def load_libraries(results: Path, added: list[Path]) -> list[Library]:
    """The saved reports in a folder, then the user's."""
    descriptions = _declared(results / "libraries.yaml", LibrariesFile).libraries
    sections = _declared(results / "findings.yaml", FindingsFile).sections
    places = {name: place for place, name in enumerate(descriptions)}
    saved = [(path, _report_in(path)) for path in results.glob("*.json")]
    saved.sort(key=lambda pair: (places.get(pair[1].target.name, len(places)), pair[0].stem))
    libraries: dict[str, Library] = {}
    for path, report in saved:
        slug, name = _free_slug(path, libraries), report.target.name
        glue = sorted(file for file in (results / "profiles" / name).glob("*") if file.is_file())
        libraries[slug] = Library(slug, report, descriptions.get(name, Description()), sections, tuple(glue))
    # What is known speaks of the saved reports' versions, so a user's report gets none of it.
    for path in added:
        report, slug = _report_in(path), _free_slug(path, libraries)
        is_duplicate = any(other.report.target == report.target for other in libraries.values())
        libraries[slug] = Library(slug, report, is_duplicate=is_duplicate)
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
