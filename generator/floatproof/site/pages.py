"""Renders the generated pages as Markdown."""

from collections.abc import Mapping

from floatproof.catalog.catalog import Catalog
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.site.downloads import Downloads
from floatproof.site.libraries import Library, entries_by_section
from floatproof.site.matrix import Matrix
from floatproof.site.project import GUIDES, page_of
from floatproof.site.templating import environment

_SINGLE_PAGES = (
    "index",
    "converter",
    "compatibility",
    "findings",
    "downloads",
    "names",
    "p3109",
    "scaled",
    "recipes",
    "units",
)


def render_pages(catalog: Catalog, libraries: list[Library], downloads: Downloads) -> dict[str, str]:
    """Each page's text, by its path among the site's sources."""
    shared = {
        "catalog": catalog,
        "downloads": downloads,
        "matrix": Matrix(catalog, libraries),
        "findings": entries_by_section(libraries),
        "DRAFT_NOTICE": DRAFT_NOTICE,
    }
    planned: list[tuple[str, str, Mapping[str, object]]] = [
        *((name, name, {}) for name in (*_SINGLE_PAGES, *(f"guides/{guide}" for guide in GUIDES))),
        *((page_of(format), "format", {"format": format}) for format in catalog.formats.values()),
        *((page_of(block), "block", {"format": block}) for block in catalog.blocks.values()),
        *((f"libraries/{library.slug}", "library", {"library": library}) for library in libraries),
    ]
    return {
        f"{page}.md": environment()
        .get_template(f"{template}.md.j2")
        .render({**shared, **subject}, root="../" * page.count("/"))
        for page, template, subject in planned
    }
