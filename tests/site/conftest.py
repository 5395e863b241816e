import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from floatproof.catalog.catalog import builtin_catalog
from floatproof.site.build import build_site
from floatproof.site.libraries import load_libraries
from tests.site.samples import saved_reports
from tests.support import ROOT, needs

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The site, built once from the committed vectors, the saved reports and some of a user's."""
    folder = tmp_path_factory.mktemp("site")
    libraries = load_libraries(ROOT / "site" / "results", list(saved_reports(folder)))
    return build_site(builtin_catalog(), libraries, ROOT / "vectors", folder / "project")


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def served(site):
    """The site's address, under a sub-path as on GitHub Pages."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=site.parents[1]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}/project/site/"
    server.shutdown()
    server.server_close()


@pytest.fixture(params=["http", "file"])
def base(request, served, site):
    return served if request.param == "http" else f"{site.as_uri()}/"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-browser") or shutil.which("google-chrome") or needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


@pytest.fixture
def visit(browser, served):
    """Opens a page. A console error, a dialog or a request outside the site fails the test."""
    problems, contexts = [], []

    def open_page(path, base=served, **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1300, "height": 900}} | options))
        contexts[-1].on(
            "request", lambda sent: sent.url.startswith((base, "data:")) or problems.append(sent.url)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(base + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems
