"""The reports that the site shows, each with what its library documents."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from floatproof.catalog.errors import InputError, warn
from floatproof.catalog.schema import SchemaVersion, Spellings, Strict
from floatproof.catalog.yamlfile import YamlFile
from floatproof.reports.schema import Report, Result, load


class Note(Strict):
    """What is known about some results. A key that is left out matches anything."""

    target: str
    device: str | None = None
    sources: Spellings = Field((), alias="from")
    to: Spellings = ()
    overflow: str | None = None
    cause: str | None = None
    tag: str | None = None
    """A word for the face of the cell. Only a note that has one is about passes too."""
    text: str

    def is_about(self, result: Result) -> bool:
        return (
            (result.deviates or self.tag is not None)
            and (not self.sources or result.source in self.sources)
            and (not self.to or result.to in self.to)
            and self.overflow in (None, result.setting.overflow)
            and self.cause in (None, *_causes_of(result))
        )


def _causes_of(result: Result) -> list[str]:
    joined = filter(
        None, [result.cause, *(one.cause for one in result.findings), *(one.cause for one in result.groups)]
    )
    return list(dict.fromkeys(cause.strip() for several in joined for cause in several.split("+")))


class Documented(Strict):
    schema_version: SchemaVersion = 1
    notes: list[Note] = Field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Library:
    """One report: a column of the matrix."""

    slug: str
    """A unique name that is safe in a path and as an id."""
    report: Report
    notes: list[Note]
    is_twin: bool = False
    """Whether an earlier report has the same target, version and device."""

    @property
    def name(self) -> str:
        return self.report.target.name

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

    def notes_on(self, result: Result) -> list[Note]:
        return [note for note in self.notes if note.is_about(result)]

    def undocumented(self, result: Result) -> list[str]:
        """Of a deviation that has notes, the causes that none of them covers."""
        covered = {note.cause for note in self.notes_on(result) if not note.tag}
        if None in covered:
            return []
        return [cause for cause in _causes_of(result) if cause not in covered]


def load_libraries(results: Path, added: list[Path]) -> list[Library]:
    """The saved reports in a folder, then the user's."""
    documented = results / "documented.yaml"
    notes = YamlFile(documented).parse(Documented).notes if documented.exists() else []
    libraries: dict[str, Library] = {}
    for path in [*sorted(results.glob("*.json")), *added]:
        try:
            report = load(path, Report)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        slug, target = _free_slug(path, libraries), report.target
        about = [
            note for note in notes if note.target == target.name and note.device in (None, target.device)
        ]
        is_twin = any(other.report.target == target for other in libraries.values())
        # The notes speak of the saved reports' versions, so a user's report gets none.
        libraries[slug] = Library(slug, report, [] if path in added else about, is_twin)
    return list(libraries.values())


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
