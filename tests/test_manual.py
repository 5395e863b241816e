"""Runs the commands and snippets of the manual, in a copy of its examples."""

import re
import shutil

import pytest
from typer.main import get_command

import floatproof
from floatproof.cli import app
from tests.pages import BLOCK, follow, run
from tests.support import EXAMPLES, MANUAL, ROOT, edit

FIRST_PAGES = [ROOT / "README.md", ROOT / "templates" / "site" / "index.md.j2"]
PAGES = [page for page in [*FIRST_PAGES, *sorted(MANUAL.iterdir())] if BLOCK.search(page.read_text())]
PAGES.remove(MANUAL / "quick-start.md")
"""test_installation.py runs that one."""


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_snippets(page, examples):
    follow(page, examples)


def test_every_example_is_in_the_manual():
    text = "".join(page.read_text() for page in MANUAL.iterdir())
    assert set(re.findall(r'"examples/(.*)"', text)) == {
        file.name for file in EXAMPLES.iterdir() if file.is_file()
    }


def test_the_references_are_complete():
    cli, api = (MANUAL / "cli.md").read_text(), (MANUAL / "api.md").read_text()
    for name, command in get_command(app).commands.items():
        options = [
            option for parameter in command.params for option in parameter.opts if option.startswith("--")
        ]
        assert [word for word in (name, *options) if not re.search(f"`{word}[ `]", cli)] == []
    assert [name for name in floatproof.__all__ if not re.search(f"`{name}[(`]", api)] == []


@pytest.mark.slow
def test_the_architecture_page_is_enough_to_add_a_target_and_an_operation(tmp_path):
    package = shutil.copytree(ROOT / "generator" / "floatproof", tmp_path / "generator" / "floatproof")
    for name in ("formats.yaml", "vectors", "templates"):
        (tmp_path / name).symlink_to(ROOT / name)
    page = (MANUAL / "architecture.md").read_text()
    steps = r"as\s`(\S+)`:\n\n```python\n(.*?)```\n\nAdd `(.*?)` to `(\w+)` in `(\S+)`"
    for module, code, line, table, registry in re.findall(steps, page, re.DOTALL):
        (package / module).write_text(code)
        opening = re.search(f"{table} = .", (package / registry).read_text())[0]
        edit(package / registry, opening, opening + line)
    for arguments, verdict in [
        ("struct", "1 pass"),
        ("numpy:negative --op negate --from float16", "1 pass"),
        ("numpy:absolute --op negate --from float32", "1 fail"),
        ("numpy:matmul --op matvec --from float32", "1 pass"),
    ]:
        done = run(f"PYTHONPATH=generator floatproof check {arguments}", tmp_path)
        assert done.stdout.splitlines()[-1].startswith(verdict), done.stdout + done.stderr
