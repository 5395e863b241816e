"""The files that the site offers: the vectors, their archive, exports, the catalog, schemas and examples."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from floatproof.catalog.catalog import Catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.format import Format
from floatproof.catalog.schema import CatalogFile
from floatproof.operations.convert.operation import Convert
from floatproof.operations.golden import MANIFEST, encode_path
from floatproof.reports.audit import AuditReport, SurveyReport
from floatproof.reports.baseline import Baseline
from floatproof.reports.schema import Report
from floatproof.site.facts import catalog_data
from floatproof.targets.transports.profile import Profile
from floatproof.vectors.export import EXTENSIONS, export
from floatproof.vectors.files import pinned

_SCHEMAS: dict[str, type[BaseModel]] = {
    "catalog": CatalogFile,
    "profile": Profile,
    "report": Report,
    "baseline": Baseline,
    "audit": AuditReport,
    "survey": SurveyReport,
}
_UNIX = 3


class Download(NamedTuple):
    path: str
    size: int
    sha256: str
    cases: int | None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Downloads(NamedTuple):
    vectors: dict[str, Download]
    """The vector files, by their path in the vectors folder."""
    archive: Download
    catalog: Download
    schemas: list[Download]
    export_source: Format
    exports: dict[str, dict[str, Download]]
    """The exports, by the format converted to and then by kind."""
    sample: dict[str, Any]
    """A few cases of one file, in that file's form."""

    def has_vectors(self, folder: str) -> bool:
        return any(path.startswith(folder) for path in self.vectors)


def gather(catalog: Catalog, vectors: Path, docs: Path) -> Downloads:
    """Write every download into the site's sources."""

    def offer(path: str, content: bytes, cases: int | None = None) -> Download:
        (docs / path).parent.mkdir(parents=True, exist_ok=True)
        (docs / path).write_bytes(content)
        return Download(path, len(content), hashlib.sha256(content).hexdigest(), cases)

    def offer_json(path: str, data: object) -> Download:
        return offer(path, json.dumps(data, indent=1).encode() + b"\n")

    def offer_exports(to: Format) -> dict[str, Download]:
        kinds = [kind for kind in EXTENSIONS if kind != "json" and (kind != "steps" or to.bits <= 16)]
        made = dict(zip(kinds, export(Convert.between(source, to), *kinds), strict=True))
        path = f"exports/{source.name}_to_{to.name}"
        return {kind: offer(f"{path}.{EXTENSIONS[kind]}", made[kind], _count(kind, made)) for kind in made}

    counts = {
        entry["path"]: entry.get("count") for entry in json.loads((vectors / MANIFEST).read_bytes())["files"]
    }
    contents = {path: (vectors / path).read_bytes() for path in (*counts, MANIFEST)}
    for path, (content, count) in pinned(catalog).items():
        contents[path], counts[path] = content, count
    source = catalog.scalar("float32")
    narrower = [format for format in catalog.formats.values() if format.common and not format.holds(source)]
    listed = [*filter(Path.is_file, (docs / "examples").iterdir()), *docs.glob("examples/checkpoints/*/*")]
    examples = {path.relative_to(docs).as_posix(): path.read_bytes() for path in listed}
    offer("floatproof-examples.zip", archive(examples))
    archived = {f"vectors/{path}": data for path, data in contents.items()} | _about_the_archive(examples)
    return Downloads(
        vectors={path: offer(f"vectors/{path}", data, counts.get(path)) for path, data in contents.items()},
        archive=offer("floatproof-vectors.zip", archive(archived), sum(filter(None, counts.values()))),
        catalog=offer_json("catalog.json", catalog_data(catalog)),
        schemas=[
            offer_json(f"schemas/{name}.schema.json", model.model_json_schema())
            for name, model in _SCHEMAS.items()
        ],
        export_source=source,
        exports={to.name: offer_exports(to) for to in narrower},
        sample=_sample(json.loads(contents[encode_path(source, catalog.scalar("float8_e4m3fn"))])),
    )


def _count(kind: str, exports: dict[str, bytes]) -> int:
    """The cases in an export. Every kind but testfloat and steps has the rows of the CSV."""
    if kind in ("testfloat", "steps"):
        return sum(not line.startswith(b"#") for line in exports[kind].splitlines())
    return len(exports["csv"].splitlines()) - 1


def _sample(document: dict[str, Any]) -> dict[str, Any]:
    """A vector file cut down to two inputs: a tie, and one whose result depends on the overflow policy."""

    def cases(why: str) -> Iterator[list[str]]:
        return (case for group in document["groups"] if group["why"] == why for case in group["cases"])

    tie = next(cases("tie"))
    too_large = next(case for case in cases("overflow") if case[1] == "nan")
    groups = [
        group | {"cases": [case]}
        for chosen in (tie, too_large)
        for group in document["groups"]
        for case in group["cases"]
        if case[0] == chosen[0]
    ]
    return document | {"groups": groups}


def _about_the_archive(examples: dict[str, bytes]) -> dict[str, bytes]:
    readme = (data_root() / "templates" / "archive" / "README.md").read_bytes()
    return {
        "README.md": readme.replace(b"EXAMPLE\n", examples["examples/use_json.py"]),
        "LICENSE": (data_root() / "LICENSE").read_bytes(),
    }


def archive(contents: Mapping[str, bytes]) -> bytes:
    """A zip file with a fixed order, date and permissions, so that the same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for path in sorted(contents):
            entry = zipfile.ZipInfo(path)
            entry.create_system, entry.external_attr = _UNIX, 0o100644 << 16
            zipped.writestr(entry, contents[path], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
