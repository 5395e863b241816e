"""`floatproof build`: the vectors and the site, staged first and then published together."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import yaml

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, missing_extra
from floatproof.site import downloads
from floatproof.site.facts import catalog_data, page_of
from floatproof.site.libraries import Library, load_libraries
from floatproof.site.names import name_index
from floatproof.site.pages import GUIDES, badge, manual_pages, render_pages
from floatproof.vectors import files
from floatproof.vectors.output import Folder, files_in, publish, staging

LEDGER = "floatproof-files.json"
"""The list of the files that a build wrote, which the next build may replace."""
_MANUAL = {
    "Start": ("quick-start",),
    "Check a converter": ("checking", "causes", "profiles", "exhaustive", "integers", "ci"),
    "Check a quantizer or a model": ("blocks", "tensors", "integer-formats", "checkpoints"),
    "Test a kernel": ("kernels",),
    "Check arithmetic": ("arithmetic", "functions", "dot", "matmul"),
    "Test hardware": ("exports", "hardware", "captures"),
    "Declare your own": ("catalog", "integer-catalog", "recipes", "units", "conventions"),
    "Look up": ("cli", "api", "files", "performance", "limits"),
    "Work on Floatproof": ("architecture", "recording"),
}


def build_all(catalog: Catalog, out: Path, reports: list[Path]) -> None:
    _require_mkdocs()
    libraries = load_libraries(data_root() / "site" / "results", reports)
    with staging(out) as staged:
        files.write(catalog, staged / "vectors")
        site = build_site(catalog, libraries, staged / "vectors", staged / "project")
        publish(
            Folder(staged / "vectors", out / "vectors", files.written_in(out / "vectors")),
            Folder(site, out / "site", _written_in(out / "site")),
        )


def earlier_files(out: Path) -> list[Path]:
    """The files that a build would replace or delete."""
    vectors = [out / "vectors" / name for name in files.written_in(out / "vectors")]
    return vectors + [out / "site" / name for name in _written_in(out / "site")]


def build_site(catalog: Catalog, libraries: list[Library], vectors: Path, scratch: Path) -> Path:
    """Build the site from an existing vectors folder, and return its folder, which is inside `scratch`."""
    write_project(catalog, libraries, vectors, scratch)
    site = run_mkdocs(scratch)
    (site / LEDGER).write_text(json.dumps({"schema_version": 1, "files": sorted(files_in(site))}, indent=1))
    return site


def write_project(catalog: Catalog, libraries: list[Library], vectors: Path, project: Path) -> None:
    """Write mkdocs.yml and the folder docs, from which MkDocs or Zensical builds the site."""
    docs = project / "docs"
    # copyfile leaves out permissions, so that a read-only installation gives writable copies.
    shutil.copytree(data_root() / "site" / "docs", docs, copy_function=shutil.copyfile)
    for folder in (docs, *(path for path in docs.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    offered = downloads.gather(catalog, vectors, docs)
    sources = render_pages(catalog, libraries, offered) | manual_pages(docs)
    sources["assets/converter/catalog.js"] = f"const CATALOG = {json.dumps(catalog_data(catalog))};\n"
    sources["assets/names.js"] = f"const NAMES = {json.dumps(name_index(catalog))};\n"
    for library in libraries:
        sources[f"reports/{library.slug}.json"] = library.report.to_json()
        sources[f"badges/{library.slug}.svg"] = badge(library)
        sources |= {f"profiles/{library.slug}/{file.name}": file.read_text("utf-8") for file in library.glue}
    for name, text in sources.items():
        (docs / name).parent.mkdir(parents=True, exist_ok=True)
        (docs / name).write_bytes(text.encode())
    settings = (data_root() / "site" / "mkdocs.yml").read_text(encoding="utf-8")
    navigation = yaml.safe_dump({"nav": _navigation(catalog, libraries)})
    (project / "mkdocs.yml").write_text(settings + navigation, encoding="utf-8")


def _written_in(site: Path) -> set[str]:
    try:
        ledger = json.loads((site / LEDGER).read_bytes())
        return {LEDGER, *ledger["files"]} if ledger["schema_version"] == 1 else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _require_mkdocs() -> None:
    if not (find_spec("mkdocs") and find_spec("material")):
        raise missing_extra("building the site needs MkDocs and its Material theme", "site")


def run_mkdocs(project: Path) -> Path:
    """Build a project, and return the folder of the finished site."""
    # With --quiet, --strict would let a broken link pass.
    command = [sys.executable, "-P", "-m", "mkdocs", "build", "--strict", "--site-dir", "site"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        problems = [line for line in lines if line.startswith(("WARNING", "ERROR"))] or lines[-1:]
        raise InputError("\n".join(["MkDocs could not build the site:", *problems[:20]]))
    return project / "site"


def _navigation(catalog: Catalog, libraries: list[Library]) -> list[object]:
    scalars = catalog.formats.values()
    groups: dict[str, list[AnyFormat]] = {
        "Common formats": [format for format in scalars if format.common],
        "Block formats": list(catalog.blocks.values()),
        "Integers and codebooks": list(catalog.integers.values()),
        "More formats": [format for format in scalars if not format.common],
    }
    formats = [
        {title: [{format.name: f"{page_of(format)}.md"} for format in group]}
        for title, group in groups.items()
    ]
    sections: dict[str, object] = {
        "Overview": "index.md",
        "Converter": "converter.md",
        "Formats": [
            *formats,
            {"Scales": ["scaled.md", "recipes.md", "four_bits.md"]},
            {"Drafts": ["p3109.md"]},
            {"Names": ["names.md"]},
        ],
        "Matrix units": "units.md",
        "Guides": [f"guides/{name}.md" for name in GUIDES],
        "Findings": "findings.md",
        "Compatibility": [
            "compatibility.md",
            "functions.md",
            *(f"libraries/{library.slug}.md" for library in libraries),
        ],
        "Downloads": "downloads.md",
        "Manual": [{task: [f"manual/{name}.md" for name in names]} for task, names in _MANUAL.items()],
    }
    return [{title: content} for title, content in sections.items()]
