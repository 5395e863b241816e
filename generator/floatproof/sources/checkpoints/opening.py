"""From what a user names to a checkpoint's stored tensors."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from floatproof.catalog.errors import InputError, quoted
from floatproof.sources.checkpoints.config import Config, read_json, refuse_pointer
from floatproof.sources.checkpoints.safetensors_file import read_safetensors
from floatproof.sources.checkpoints.stored import Contents, Stored, library

_HUB = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<file>.*))?")
_SHARD = re.compile(r"-[0-9]+-of-(?P<count>[0-9]{1,9})(?=\.)")
_INDEX = ".safetensors.index.json"
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_NO_PICKLES = "a pickle is never opened, as it can run code. Convert it to safetensors."


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Stored]
    config: Config
    absent: dict[str, str]
    """The tensors that are not where the index puts them, each with the file that it names."""
    files: list[Path]
    """All that may be read."""

    @property
    def is_gguf(self) -> bool:
        return bool(self.config.at("header/GGUF.version"))

    def require_whole(self, subject: str) -> None:
        for name, file in self.absent.items():
            if name not in self.tensors:
                raise InputError(f"{subject} is not whole: its index puts {name} in {file}, where it is not")


def open_checkpoint(given: str | os.PathLike[str]) -> Checkpoint:
    if not isinstance(given, str | os.PathLike) or given == "":
        raise InputError(f"a checkpoint is a folder, a file or hf://OWNER/NAME, not {quoted(given)}")
    path = _download(str(given)) if str(given).startswith("hf://") else Path(given)
    if path.is_dir():
        path = _main_file(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() in _PICKLES:
        raise InputError(f"{path}: {_NO_PICKLES}")
    if path.suffix.lower() == ".gguf":
        return _of_files(_with_its_other_shards(path), {}, None)
    for index in [path] if path.name.endswith(_INDEX) else _files(path.parent, _INDEX):
        listed = _listed(index)
        if path == index or path.name in listed.values():
            shards = [path.parent / name for name in dict.fromkeys(listed.values())]
            return _of_files([shard for shard in shards if shard.is_file()], listed, path.parent)
    if path.suffix.lower() != ".safetensors":
        raise InputError(f"{path}: a checkpoint is a folder, or a .safetensors or .gguf file")
    return _of_files(_with_its_other_shards(path), {}, path.parent)


def _files(folder: Path, ending: str) -> list[Path]:
    """Without hidden ones, such as the ._ twins that macOS makes."""
    return sorted(one for one in folder.iterdir() if one.name.lower().endswith(ending) and one.name[0] != ".")


def _main_file(folder: Path) -> Path:
    for ending in (_INDEX, ".safetensors", ".gguf"):
        files = _files(folder, ending)
        models = {_model_of(file) for file in files}
        usual = [file for file in files if _model_of(file) == f"model{ending}"]
        if usual or len(models) == 1:
            return (usual or files)[0]
        if files:
            raise InputError(f"{folder} has several checkpoints. Name one, such as {files[0]}")
    if any(_files(folder, ending) for ending in _PICKLES):
        raise InputError(f"{folder} has no .safetensors or .gguf file, and {_NO_PICKLES}")
    raise InputError(f"{folder} has no .safetensors or .gguf file")


def _model_of(file: Path) -> str:
    """The name without the number of its shard."""
    return _SHARD.sub("", file.name)


def _with_its_other_shards(path: Path) -> list[Path]:
    """Without an index, their names must say that none is missing."""
    shard = _SHARD.search(path.name)
    if not shard:
        return [path]
    found = [one for one in _files(path.parent, path.suffix.lower()) if _SHARD.search(one.name)]
    shards = [one for one in found if _model_of(one) == _model_of(path)]
    if len(shards) < int(shard["count"]):
        raise InputError(f"{path}: only {len(shards)} of its {int(shard['count'])} shards are there")
    return shards


def _listed(index: Path) -> dict[str, str]:
    listed = read_json(index).get("weight_map")
    if not isinstance(listed, dict) or not all(isinstance(file, str) for file in listed.values()):
        raise InputError(f"{index}: it has no weight_map from tensors to files")
    for file in set(listed.values()):
        # By name only: in the Hugging Face cache, every file is a link to another folder.
        path = PurePosixPath(file.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{index}: it points outside its folder, to {quoted(file)}")
    return listed


def _of_files(files: list[Path], listed: dict[str, str], folder: Path | None) -> Checkpoint:
    """`folder` has the config. A GGUF file needs none."""
    tensors: dict[str, Stored] = {}
    header: dict[str, object] = {}
    for file in files:
        contents = _read(file)
        header = contents.header | header
        for tensor in contents.tensors:
            earlier = tensors.setdefault(tensor.name, tensor)
            if earlier is not tensor and tensor.name not in listed:
                raise InputError(f"{file}: {quoted(tensor.name)} is in {earlier.path.name} too")
            if listed.get(tensor.name) == file.name:
                tensors[tensor.name] = tensor
    homes = {name: tensor.path.name for name, tensor in tensors.items()}
    absent = {name: file for name, file in listed.items() if homes.get(name) != PurePosixPath(file).name}
    described = [*_files(folder, ".index.json"), *_files(folder, "config.json")] if folder else []
    return Checkpoint(tensors, Config(folder, header, tensors), absent, files + described)


def _read(file: Path) -> Contents:
    refuse_pointer(file)
    if file.suffix.lower() != ".gguf":
        return read_safetensors(file)
    from floatproof.sources.checkpoints.gguf_file import read_gguf

    return read_gguf(file)


def _download(address: str) -> Path:
    parts = _HUB.fullmatch(address)
    if not parts:
        raise InputError(f"{quoted(address)} is not hf://OWNER/NAME, or hf://OWNER/NAME@REVISION/FILE")
    hub, inner = library("huggingface_hub"), parts["file"] or ""
    repo = {"repo_id": parts["repo"], "revision": parts["revision"]}
    try:
        folder = Path(
            hub.snapshot_download(**repo, allow_patterns=_wanted(inner), ignore_patterns=_unwanted(inner))
        )
        if not inner and not _files(folder, ".safetensors"):
            inner = _only_gguf([name for name in hub.list_repo_files(**repo) if name.endswith(".gguf")])
            hub.snapshot_download(**repo, allow_patterns=_wanted(inner))
    # What its HTTP client raises has no narrower base that stays the same between versions.
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(f"cannot fetch {address}: {reason}") from None
    return folder / inner


def _wanted(inner: str) -> list[str]:
    path = PurePosixPath(inner)
    if path.suffix in (".gguf", ".safetensors"):
        with_shards = re.sub(r"-[0-9]+-of-", "-*-of-", inner)
        return [with_shards, *(str(path.parent / name) for name in ("*config.json", f"*{_INDEX}"))]
    return [str(path / name) for name in ("*config.json", f"*{_INDEX}", "*.safetensors")]


def _unwanted(inner: str) -> list[str]:
    """Other folders hold other copies of the weights."""
    return [] if inner else ["*/*"]


def _only_gguf(names: list[str]) -> str:
    if not names:
        raise InputError("it has no .safetensors or .gguf file")
    if len({_model_of(Path(name)) for name in names}) > 1:
        raise InputError(f"it has several GGUF files. Add one to the address, such as /{names[0]}")
    return names[0]
