"""What the site adds to the manual's pages: a name for each listing, and the address to install from."""

import os
import re
from pathlib import Path

from floatproof.catalog.errors import InputError, quoted

_LISTING = re.compile(r'^```\w+\n--8<-- "examples/(.+)"\n```$', re.MULTILINE)
_GIT_URL = "FLOATPROOF_GIT_URL"


def manual_pages(docs: Path) -> dict[str, str]:
    """Each page's text, by its path among the site's sources."""
    pages = {}
    for path in (docs / "manual").glob("*.md"):
        text = path.read_text(encoding="utf-8").replace("git+URL", f"git+{git_url()}")
        link = r'<a class="listing" href="../examples/\1" download>\1</a>'
        pages[f"manual/{path.name}"] = _LISTING.sub(link + r"\n\n\g<0>", text)
    return pages


def git_url() -> str:
    url = os.environ.get(_GIT_URL) or "URL"
    if not re.fullmatch(r"[\w.:/@%+~-]+", url):
        raise InputError(f"{_GIT_URL} is not a URL that pip can install from: {quoted(url)}")
    return url
