"""What the site adds to the manual's pages: a name for each listing, and the address to install from."""

import os
import re
from pathlib import Path

from floatproof.catalog.errors import InputError, quoted

_LISTING = re.compile(r'^```\w+\n--8<-- "examples/(.+)"\n```$', re.MULTILINE)
_NAMED_LISTING = r'<a class="listing" href="../examples/\1" download>\1</a>\n\n\g<0>'
_GIT_URL = "FLOATPROOF_GIT_URL"


def manual_pages(docs: Path) -> dict[str, str]:
    """Each page's text, by its path among the site's sources."""
    return {
        f"manual/{path.name}": _with_git_url(_LISTING.sub(_NAMED_LISTING, path.read_text(encoding="utf-8")))
        for path in (docs / "manual").glob("*.md")
    }


def _with_git_url(text: str) -> str:
    url = os.environ.get(_GIT_URL)
    if not url:
        return text
    if not re.fullmatch(r"[\w.:/@%+~-]+", url):
        raise InputError(f"{_GIT_URL} is not a URL that pip can install from: {quoted(url)}")
    return text.replace("git+URL", f"git+{url}").replace(", which goes in place of `URL`", "")
