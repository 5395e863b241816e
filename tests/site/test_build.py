"""`floatproof build`: a user's catalog, and the promises about its output folder."""

import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.site import build, downloads
from floatproof.vectors.output import files_in
from tests.site.document import read
from tests.site.samples import HOSTILE
from tests.support import COMMAND, ROOT, floatproof, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

ABOUT = {"title": HOSTILE, "note": HOSTILE, "source": HOSTILE}
CATALOG = {
    "formats": {
        "my_fp7_": {"exponent_bits": 3, "mantissa_bits": 3, "specials": "nan_only", "common": True, **ABOUT},
        "README": {"sign_bits": 0, "exponent_bits": 1, "mantissa_bits": 0, "specials": "finite", "bias": -3},
        "no_normals": {"exponent_bits": 1, "mantissa_bits": 8, "specials": "ieee"},
    },
    "blocks": {
        "my_block": {"element": "my_fp7_", "size": 3, **ABOUT},
        "drafted": {"element": "binary4p2sf", "size": 4},
    },
}


@pytest.fixture(scope="module")
def built(tmp_path_factory, installed):
    """The one whole build of the tests: it alone makes the vectors anew."""
    folder = tmp_path_factory.mktemp("build")
    (folder / "mine.yaml").write_text(json.dumps(CATALOG))
    subprocess.run([*installed, "build", "--catalog", "mine.yaml"], cwd=folder, check=True)
    return folder / "build"


@pytest.fixture
def out(built, tmp_path):
    """An earlier build to run over."""
    return shutil.copytree(built, tmp_path / "build")


@pytest.fixture
def quick(monkeypatch, site):
    """Copies in place of the two slow steps, so that a test is only of staging and publishing."""
    monkeypatch.setattr(build.files, "write", lambda _, folder: shutil.copytree(ROOT / "vectors", folder))
    monkeypatch.setattr(build, "build_site", lambda *arguments: shutil.copytree(site, arguments[-1]))


def snapshot(folder):
    return {
        path: path.is_file() and (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*")
    }


def test_a_build_writes_only_its_two_folders(built):
    assert sorted(path.name for path in built.parent.iterdir()) == ["build", "mine.yaml"]
    assert sorted(path.name for path in built.iterdir()) == ["site", "vectors"]
    assert "encode/float32_to_my_fp7_.json" in files_in(built / "vectors")


def test_the_committed_vectors_are_what_the_engine_gives(built):
    assert (built / "site/formats/float8_e4m3fn.html").is_file()
    for name in files_in(ROOT / "vectors") - {"manifest.json"}:
        assert (built / "vectors" / name).read_bytes() == (ROOT / "vectors" / name).read_bytes(), name


@pytest.mark.parametrize("name", ["my_fp7_", "my_block"])
def test_titles_notes_and_sources_stay_text(built, name):
    assert read(built / "site" / "formats" / f"{name}.html").text.count(" ".join(HOSTILE.split())) == 3


def test_odd_formats_get_pages(built):
    assert read(built / "site" / "formats" / "readme.html").by_name("Limits")["Largest value"][0] == "16"
    assert "Smallest normal" not in read(built / "site" / "formats" / "no_normals.html").by_name("Limits")
    assert "unapproved draft" in read(built / "site" / "formats" / "drafted.html").text


def test_a_users_formats_are_in_the_converter_and_the_search(built, visit):
    page = visit("converter.html?value=1000&format=my_fp7_", f"{(built / 'site').as_uri()}/")
    expect(page.locator("#exact-value")).to_have_text("28")
    expect(page.locator("#about")).to_contain_text(HOSTILE)
    page.select_option("#format", "my_block")
    expect(page.locator("#blocks section")).to_have_count(2)
    page.get_by_role("textbox", name="Search").press_sequentially("tick")
    expect(page.locator(".md-search-result")).to_contain_text("<img src=x")
    page.get_by_role("textbox", name="Search").fill("lib.my_fp7_")
    expect(page.locator(".by-name")).to_contain_text(f"{HOSTILE}. Its largest value is 28.")


def test_a_rebuild_removes_its_own_stale_files_and_no_others(out, quick, site):
    for folder in ("site", "site/formats", "vectors"):
        (out / folder / "notes.txt").write_text("mine")
    build.build_all(builtin_catalog(), out, [])
    assert files_in(out / "site") == files_in(site) | {"notes.txt", "formats/notes.txt"}
    assert files_in(out / "vectors") == files_in(ROOT / "vectors") | {"notes.txt"}


def test_a_file_in_the_way_is_not_overwritten(tmp_path, quick):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "index.html").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=r"index\.html is in the way"):
        build.build_all(builtin_catalog(), tmp_path, [])
    assert snapshot(tmp_path) == before


def test_a_broken_link_fails_the_build_and_leaves_the_earlier_one(out, quick, monkeypatch):
    def site_with_broken_link(catalog, libraries, vectors, scratch):
        (scratch / "docs").mkdir(parents=True)
        (scratch / "docs" / "index.md").write_text("[there](#nowhere)")
        return build.run_mkdocs(catalog, [], scratch)

    monkeypatch.setattr(build, "build_site", site_with_broken_link)
    monkeypatch.setattr(build, "_navigation", lambda *_: ["index.md"])
    before = snapshot(out)
    with pytest.raises(InputError, match="#nowhere"):
        build.build_all(builtin_catalog(), out, [])
    assert snapshot(out) == before


def test_an_interrupted_build_leaves_the_earlier_one(out):
    before = snapshot(out)
    with subprocess.Popen([*COMMAND, "build", "--out", out]) as process:
        wait_until(lambda: process.poll() is not None or any(out.glob(".floatproof-*/vectors")))
        process.terminate()
    assert process.returncode == 143
    assert snapshot(out) == before


def test_a_bad_report_is_refused_before_any_work(tmp_path):
    (tmp_path / "bad.json").write_text('{"results": 1}')
    done = floatproof("build", "--report", "bad.json", cwd=tmp_path)
    assert done.returncode == 2
    assert "bad.json: not a report" in done.stderr
    assert not (tmp_path / "build").exists()


def test_without_mkdocs_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mkdocs", None)
    with pytest.raises(InputError, match=r"floatproof\[site\]"):
        build.build_all(builtin_catalog(), tmp_path / "build", [])
    assert not (tmp_path / "build").exists()


def test_a_site_without_reports_builds_and_has_the_same_archive(tmp_path, site, monkeypatch):
    monkeypatch.setattr(downloads, "EXTENSIONS", {})
    bare = build.build_site(builtin_catalog(), [], ROOT / "vectors", tmp_path)
    assert "This build has no reports" in read(bare / "compatibility.html").text
    assert (bare / "floatproof-vectors.zip").read_bytes() == (site / "floatproof-vectors.zip").read_bytes()
