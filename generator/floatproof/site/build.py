"""`floatproof build`: the vectors and the site, staged first and then published together."""

import json
import shutil
from pathlib import Path

from floatproof.catalog.catalog import Catalog
from floatproof.catalog.data import data_root
from floatproof.site import downloads, project
from floatproof.site.badge import badge
from floatproof.site.catalog_data import catalog_data
from floatproof.site.libraries import Library, load_libraries
from floatproof.site.manual import manual_pages
from floatproof.site.names import name_index
from floatproof.site.pages import render_pages
from floatproof.vectors import files
from floatproof.vectors.output import Folder, files_in, publish
from floatproof.vectors.staging import staging

LEDGER = "floatproof-files.json"


def build_all(catalog: Catalog, out: Path, reports: list[Path]) -> None:
    project.require_mkdocs()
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
    docs = scratch / "docs"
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
    site = project.build(catalog, libraries, scratch)
    (site / LEDGER).write_text(json.dumps({"schema_version": 1, "files": sorted(files_in(site))}, indent=1))
    return site


def _written_in(site: Path) -> set[str]:
    try:
        ledger = json.loads((site / LEDGER).read_bytes())
        return {LEDGER, *ledger["files"]} if ledger["schema_version"] == 1 else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
