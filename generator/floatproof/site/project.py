"""The MkDocs project: its navigation, and its strict build."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import yaml

from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, missing_extra
from floatproof.catalog.format import Format
from floatproof.site.libraries import Library

GUIDES = ("bits", "rounding", "overflow", "bfloat16", "arithmetic", "blocks", "mistakes")
_MANUAL = {
    "Start": ("quick-start",),
    "Check a converter": ("checking", "causes", "profiles", "exhaustive", "integers", "ci"),
    "Check a quantizer or a model": ("blocks", "tensors", "checkpoints"),
    "Check arithmetic": ("arithmetic", "dot", "matmul"),
    "Test hardware": ("exports", "hardware", "captures"),
    "Declare your own": ("catalog", "recipes", "units", "conventions"),
    "Look up": ("cli", "api", "files", "performance", "limits"),
    "Work on Floatproof": ("architecture", "recording"),
}


def page_of(format: AnyFormat) -> str:
    """In lower case, as MkDocs would take a format named README for the folder's index."""
    return f"formats/{format.name.lower()}" if isinstance(format, Format | BlockFormat) else "scaled"


def require_mkdocs() -> None:
    if not (find_spec("mkdocs") and find_spec("material")):
        raise missing_extra("building the site needs MkDocs and its Material theme", "site")


def build(catalog: Catalog, libraries: list[Library], project: Path) -> Path:
    """Build project/docs, and return the folder of the finished site."""
    settings = (data_root() / "site" / "mkdocs.yml").read_text(encoding="utf-8")
    navigation = yaml.safe_dump({"nav": _navigation(catalog, libraries)})
    (project / "mkdocs.yml").write_text(settings + navigation, encoding="utf-8")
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
            {"Scales": ["scaled.md", "recipes.md"]},
            {"Drafts": ["p3109.md"]},
            {"Names": ["names.md"]},
        ],
        "Matrix units": "units.md",
        "Guides": [f"guides/{name}.md" for name in GUIDES],
        "Findings": "findings.md",
        "Compatibility": ["compatibility.md", *(f"libraries/{library.slug}.md" for library in libraries)],
        "Downloads": "downloads.md",
        "Manual": [{task: [f"manual/{name}.md" for name in names]} for task, names in _MANUAL.items()],
    }
    return [{title: content} for title, content in sections.items()]
