"""What a checkpoint says of itself: in config.json, in other JSON files beside that, and in its header."""

import json
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from floatproof.catalog.convention import name_for
from floatproof.catalog.errors import InputError, normal_name
from floatproof.catalog.schema import Condition
from floatproof.sources.checkpoints.stored import Stored

_MAX_BYTES = 64_000_000
_LFS = b"version https://git-lfs"


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS)) == _LFS:
            raise InputError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def read_json(path: Path) -> dict[str, Any]:
    refuse_pointer(path)
    return _json_object(str(path), path.stat().st_size, path.read_bytes)


def _json_object(where: str, size: int, read: Callable[[], bytes]) -> dict[str, Any]:
    if size > _MAX_BYTES:
        raise InputError(f"{where}: larger than the limit of {_MAX_BYTES // 10**6} MB")
    try:
        content = json.loads(read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{where}: not a JSON object")
    return content


def word(value: object) -> str:
    return normal_name(str(value))


class Config:
    """A place is keys joined by /, where * is every item. Unless it names a root, it is in config.json."""

    def __init__(self, folder: Path | None, header: dict[str, Any], tensors: Mapping[str, Stored]) -> None:
        self._folder, self._tensors = folder, tensors
        self._roots: dict[str, Any] = {"header": header, "tensors": list(tensors)}
        self._found: dict[str, list[Any]] = {}

    def at(self, place: str, weight: str = "") -> list[Any]:
        if "{" in place:
            return self._find(place, weight)
        if place not in self._found:
            self._found[place] = self._find(place, weight)
        return self._found[place]

    def _find(self, place: str, weight: str) -> list[Any]:
        keys = [name_for(key, weight) for key in place.split("/")]
        root = keys.pop(0) if keys[0] in self._roots or keys[0].endswith(".json") else "config.json"
        if root not in self._roots:
            path = self._folder and self._folder / root
            self._roots[root] = read_json(path) if path and path.is_file() else None
        found = [self._roots[root]]
        if root == "tensors" and keys and keys[0] in self._tensors:
            stored = self._tensors[keys.pop(0)]
            where = f"{stored.path}: {stored.name}"
            found = [_json_object(where, stored.size, lambda: stored.bytes(0, stored.size).tobytes())]
        for key in keys:
            found = [child for parent in found for child in _children(parent, key)]
        return [value for value in found if value is not None]

    def holds(self, condition: Condition) -> bool:
        return any(all(self._has(place, glob) for place, glob in one.items()) for one in condition)

    def _has(self, place: str, glob: str) -> bool:
        return any(fnmatchcase(word(value), word(glob)) for value in self.at(place))


def _children(parent: Any, key: str) -> Iterator[Any]:
    if isinstance(parent, list):
        parent = {str(index): item for index, item in enumerate(parent)}
    if isinstance(parent, dict):
        yield from parent.values() if key == "*" else [parent.get(key)]
