import errno
import fcntl

import pytest

from floatproof.vectors.output import Folder, files_in, publish, staging


def write(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {name: (folder / name).read_text() for name in files_in(folder)}


def test_only_our_own_files_are_replaced_or_deleted(tmp_path):
    write(tmp_path, **{"out/a": "old", "out/stale": "old", "out/notes": "theirs", "outside": "theirs"})
    with staging(tmp_path) as staged:
        write(staged, a="new")
        publish(Folder(staged, tmp_path / "out", {"a", "stale", "../outside"}))
    assert contents(tmp_path) == {"out/a": "new", "out/notes": "theirs", "outside": "theirs"}


def test_a_file_in_the_way_stops_everything(tmp_path):
    write(tmp_path, **{"out/a": "old", "out/b": "theirs"})
    with pytest.raises(ValueError, match="in the way"), staging(tmp_path) as staged:
        write(staged, a="new", b="new")
        publish(Folder(staged, tmp_path / "out", {"a"}))
    assert contents(tmp_path) == {"out/a": "old", "out/b": "theirs"}


def test_a_scratch_folder_is_removed_only_once_its_run_is_over(tmp_path):
    abandoned = tmp_path / f".floatproof-{'0' * 32}"
    write(abandoned, half_written="")
    with staging(tmp_path) as first, staging(tmp_path) as second:
        assert first.is_dir() and second.is_dir() and not abandoned.exists()
    assert list(tmp_path.iterdir()) == []


def test_a_file_system_without_locks_is_written_to_and_loses_no_folder(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with staging(tmp_path) as first, staging(tmp_path) as second:
        assert first.is_dir() and second.is_dir()
    assert list(tmp_path.iterdir()) == []
