"""Which files are read, which are downloaded, and which are never written."""

import json
import shutil
from fnmatch import fnmatch

import pytest

from floatproof import audit
from tests.checkpoints.files import ORIGINAL, SAMPLES, Model
from tests.support import floatproof, refusal

GOOD = SAMPLES["llmcompressor-nvfp4"]
INDEX, SHARD = "model.safetensors.index.json", "model-00001-of-00001.safetensors"
LISTING = json.dumps({"weight_map": dict.fromkeys(Model.read(GOOD).tensors, SHARD)})


@pytest.mark.parametrize(
    ("files", "address", "revision", "expected"),
    [
        (["model.safetensors", "model.bin", "fp16/model.safetensors"], "@v2", "v2", ["model.safetensors"]),
        (["model.safetensors"], "@refs/pr/1", "refs/pr/1", ["model.safetensors"]),
        ([INDEX, SHARD, "consolidated.safetensors"], "", None, [SHARD]),
        ([INDEX, SHARD, "model.safetensors"], f"/{INDEX}", None, [SHARD]),
        (
            ["a/b/unet.safetensors", "model.safetensors"],
            "@refs/pr/1/a/b",
            "refs/pr/1",
            ["a/b/unet.safetensors"],
        ),
        (["fp4.safetensors", "fp8.safetensors"], "/fp4.safetensors", None, ["fp4.safetensors"]),
        (["fp4.safetensors", "fp8.safetensors"], "", None, []),
    ],
)
def test_one_set_of_weights_is_downloaded(files, address, revision, expected, tmp_path, monkeypatch):
    def download(repo_id, revision, allow_patterns, ignore_patterns):
        asked.add((repo_id, revision))
        for name in [*files, "config.json", "a/b/config.json"]:
            if any(fnmatch(name, pattern) for pattern in allow_patterns) and not any(
                fnmatch(name, pattern) for pattern in ignore_patterns
            ):
                source = GOOD / ("config.json" if name.endswith("config.json") else "model.safetensors")
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(LISTING.encode() if name == INDEX else source.read_bytes())
        return tmp_path

    asked = set()
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda **_: files)
    if expected:
        assert audit(f"hf://owner/name{address}", ORIGINAL).ok
    else:
        with pytest.raises(ValueError, match="ambiguous"):
            audit(f"hf://owner/name{address}", ORIGINAL)
    assert asked == {("owner/name", revision)}
    assert [name for name in files if (tmp_path / name).exists() and name != INDEX] == expected


@pytest.mark.parametrize("others", [[INDEX, SHARD], [SHARD], ["consolidated.safetensors"], ["model.gguf"]])
def test_two_checkpoints_in_one_folder_are_ambiguous(others, tmp_path):
    folder = shutil.copytree(GOOD, tmp_path / "checkpoint")
    for name in others:
        (folder / name).write_bytes(
            LISTING.encode() if name == INDEX else (GOOD / "model.safetensors").read_bytes()
        )
    with pytest.raises(ValueError, match="ambiguous"):
        audit(folder)
    assert audit(folder / "model.safetensors", ORIGINAL).ok


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "pytorch_model.bin", "tokenizer.json"])
def test_no_report_replaces_a_file_of_the_checkpoint(name, tmp_path):
    folder = shutil.copytree(GOOD, tmp_path / "checkpoint")
    for other in ("pytorch_model.bin", "tokenizer.json"):
        (folder / other).write_text("{}")
    before = (folder / name).read_bytes()
    assert name in refusal("audit", folder, "--json", folder / name)
    assert (folder / name).read_bytes() == before


def test_a_report_beside_the_checkpoint_may_be_written_again(tmp_path):
    folder = shutil.copytree(GOOD, tmp_path / "checkpoint")
    reports = ["--json", "audit.json", "--html", "audit.html", "--junit", "audit.xml"]
    assert [floatproof("audit", ".", *reports, cwd=folder).returncode for _ in range(2)] == [0, 0]
