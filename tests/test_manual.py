"""Runs the commands and snippets of the manual, in a copy of its examples.

A command must exit 0, unless its `console` block ends with `$ echo $?` and another status.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import floatproof
from floatproof.cli import app
from tests.support import EXAMPLES, ROOT, edit, needs

MANUAL = ROOT / "site" / "docs" / "manual"
BLOCK = re.compile(r"^```(sh|console|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FIRST_PAGES = [ROOT / "README.md", ROOT / "templates" / "site" / "index.md.j2"]
PAGES = [page for page in [*FIRST_PAGES, *sorted(MANUAL.iterdir())] if BLOCK.search(page.read_text())]


def run(command, folder):
    for program in re.findall(r"\b(?:cc|node|iverilog)\b", command):
        needs(program)
    if ".cpp:" in command:
        needs("c++")
    if "check torch" in command:
        pytest.importorskip("torch")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, check=False, **options)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_snippets(page, examples):
    blocks = BLOCK.findall(page.read_text())
    python = "\n".join(text for kind, text in blocks if kind == "pycon")
    assert (
        not doctest.DocTestRunner()
        .run(doctest.DocTestParser().get_doctest(python, {}, page.name, None, 0))
        .failed
    )
    for line in (line for kind, text in blocks if kind == "sh" for line in text.splitlines()):
        done = run(line, examples)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    for text in (text for kind, text in blocks if kind == "console"):
        session, _, status = text.partition("$ echo $?\n")
        command, *shown = session.splitlines()
        done = run(command.removeprefix("$ "), examples)
        assert done.returncode == int(status or 0), f"{command}\n{done.stdout}{done.stderr}"
        in_order = ".*".join(map(re.escape, "\n".join(shown).split("...\n")))
        assert re.search(in_order, done.stdout, re.DOTALL), done.stdout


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
    ]:
        done = run(f"PYTHONPATH=generator floatproof check {arguments}", tmp_path)
        assert done.stdout.splitlines()[-1].startswith(verdict), done.stdout + done.stderr


@pytest.mark.slow
def test_the_readme_s_first_examples(examples):
    needs("cc")
    rows = re.findall(r"\| `(floatproof .*?)` \| (.*) \|", (ROOT / "README.md").read_text())
    assert len(rows) == 4
    for command, outcome in rows:
        done = run(command, examples)
        assert done.returncode == int("first_try" in command), done.stderr
        assert [words for words in re.findall("`(.*?)`", outcome) if words not in done.stdout] == []
