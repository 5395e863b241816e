"""No output destroys an input, arrives in part without a word, or leaves litter."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import COMMAND, ROOT, floatproof, refusal, wait_until

BF16 = "--from float32 --to bfloat16"
VERIFY = "verify capture.csv --from float32 --to e4m3fn"
EXPORT = "export --from float16 --to fp4 --as csv"


@pytest.fixture
def folder(examples):
    for name in ("shard-1.json", "shard-2.json", "baseline.json"):
        shutil.copy(ROOT / "tests/release/v1" / name, examples)
    (examples / "soft").symlink_to("bf16.c")
    (examples / "hard").hardlink_to(examples / "bf16.c")
    (examples / "module").hardlink_to(examples / "converters.py")
    for name in ("lib.so", "rom.hex", "included.h"):
        (examples / name).write_text("mine")
    for name, ledger, listed in [
        ("vectors", "manifest.json", '{"path": "c.yaml"}'),
        ("site", "floatproof-files.json", '"r.json"'),
    ]:
        (examples / "build" / name).mkdir(parents=True)
        (examples / "build" / name / ledger).write_text(f'{{"schema_version": 1, "files": [{listed}]}}')
    shutil.copy(examples / "mine.yaml", examples / "build/vectors/c.yaml")
    shutil.copy(examples / "shard-1.json", examples / "build/site/r.json")
    return examples


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        f"check bf16.c:to_bf16 {BF16} --json bf16.c",
        f"check bf16.c:to_bf16 {BF16} --junit soft",
        f"check bf16.c:to_bf16 {BF16} --markdown hard",
        f"check bf16.c:to_bf16 {BF16} --json nowhere/../hard",
        f"check bf16.c:to_bf16 {BF16} --json included.h",
        f"check lib.so:f {BF16} --json lib.so",
        f"check converters.py:to_bf16 {BF16} --json module",
        f"check converters:to_bf16 {BF16} --json module",
        f"check exec:cat\t--rom=rom.hex {BF16} --json rom.hex",
        "check profile.yaml --write-baseline profile.yaml",
        "check profile.yaml --json hard",
        "check profile.yaml --to mxfp4 --json hard",
        "check numpy --catalog mine.yaml --json mine.yaml",
        "check numpy --baseline baseline.json --json baseline.json",
        "check numpy --json both --junit ./both",
        "check numpy --json both --write-baseline both",
        "merge shard-1.json shard-2.json --json shard-1.json",
        "merge shard-1.json shard-2.json --write-baseline shard-2.json",
        f"{VERIFY} --markdown capture.csv",
        f"{VERIFY} --catalog mine.yaml --junit mine.yaml",
        f"{EXPORT} --catalog mine.yaml --out mine.yaml",
        "vectors --out build/vectors --catalog build/vectors/c.yaml",
        "build --report build/site/r.json",
    ],
)
def test_an_output_never_replaces_an_input(folder, command):
    before = contents(folder)
    assert "would be overwritten" in refusal(*command.split(" "), cwd=folder)
    assert contents(folder) == before


def test_the_refusal_comes_before_any_work(tmp_path):
    (tmp_path / "f.py").write_text("open('ran', 'w')")
    for path, words in [("f.py", "overwritten"), ("f.py/report.json", "not a folder"), (".", "is a folder")]:
        assert words in refusal("check", "f.py:f", "--to", "bf16", "--json", path, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_baseline_can_be_brought_up_to_date(folder):
    done = floatproof(
        *VERIFY.split(), "--baseline", "baseline.json", "--write-baseline", "./baseline.json", cwd=folder
    )
    assert done.returncode == 0 and "truncation" not in (folder / "baseline.json").read_text()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (
            f"{VERIFY} --markdown /dev/stdout --junit /dev/stdout >> log",
            ["## Floatproof", "<testsuite", "1 pass"],
        ),
        (f"{VERIFY} --json /dev/stderr 2>> log", ['"verdict"']),
        (f"{EXPORT} --out /dev/fd/5 5>> log", ["input,expected"]),
    ],
)
def test_a_log_that_is_appended_to_stays(examples, command, words):
    (examples / "log").write_text("earlier\n")
    subprocess.run(
        ["sh", "-c", f'"$@" {command}', "sh", *COMMAND], cwd=examples, check=True, capture_output=True
    )
    log = (examples / "log").read_text()
    assert log.startswith("earlier\n") and all(word in log for word in words)


@pytest.mark.parametrize(
    ("command", "unbuffered"),
    [(EXPORT, "1"), (EXPORT, ""), ("convert 1 --json", "1"), (f"{EXPORT} --out old", "1")],
)
def test_output_that_is_cut_short_is_an_error(tmp_path, command, unbuffered):
    (tmp_path / "old").write_text("whole")
    with (tmp_path / "stdout").open("w") as stdout:
        done = subprocess.run(
            [*COMMAND, *command.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
            check=False,
        )
    assert done.returncode == 2 and "too large" in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "old").read_text() == "whole" and len(list(tmp_path.iterdir())) == 2


def test_a_closed_pipe_is_no_verdict(examples):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, *VERIFY.split()], cwd=examples, stdout=writer, stderr=subprocess.PIPE, check=False
    )
    os.close(writer)
    assert done.returncode == 2 and b"Traceback" not in done.stderr


@pytest.mark.parametrize(("command", "mode"), [(f"{VERIFY} --json", 0o600), (f"{EXPORT} --out", 0o775)])
def test_a_rewritten_file_keeps_its_mode_and_its_link(examples, command, mode):
    (examples / "real").touch()
    (examples / "real").chmod(mode)
    (examples / "link").symlink_to("real")
    assert floatproof(*command.split(), "link", cwd=examples).returncode == 0
    assert (examples / "link").readlink() == Path("real") and (examples / "real").read_text()
    assert (examples / "real").stat().st_mode & 0o777 == mode


def test_the_next_run_clears_a_killed_builds_folder_and_no_other(tmp_path):
    def folders():
        return [path for path in tmp_path.iterdir() if path.is_dir()]

    def export_beside_it():
        assert floatproof(*EXPORT.split(), "--out", "v.csv", cwd=tmp_path).returncode == 0

    (tmp_path / ".floatproof-settings").mkdir()
    (tmp_path / ".floatproof-settings.lock").write_text("mine")
    with subprocess.Popen([*COMMAND, "vectors", "--out", tmp_path / "vectors"]) as build:
        try:
            wait_until(lambda: len(folders()) == 2)
            build.send_signal(signal.SIGSTOP)
            export_beside_it()
            assert len(folders()) == 2
        finally:
            build.kill()
    export_beside_it()
    assert {path.stem for path in tmp_path.iterdir()} == {".floatproof-settings", "v"}
    assert (tmp_path / ".floatproof-settings").is_dir() and (tmp_path / ".floatproof-settings.lock").exists()
