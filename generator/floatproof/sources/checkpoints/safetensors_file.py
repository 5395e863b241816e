"""The tensors of a .safetensors file. The library checks the header, but cannot give NumPy these types."""

import json
from pathlib import Path
from typing import Any

from floatproof.catalog.errors import InputError
from floatproof.sources.checkpoints.stored import Contents, Stored, library


def read_safetensors(path: Path) -> Contents:
    safetensors = library("safetensors")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing header: ")[:200]
        raise InputError(f"{path}: cut short, corrupt or not safetensors: {reason}") from None
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.tell()
    entries.pop("__metadata__", None)
    tensors = []
    for name, entry in entries.items():
        start, stop = entry["data_offsets"]
        tensors.append(
            Stored(name, entry["dtype"], tuple(entry["shape"]), path.absolute(), data + start, stop - start)
        )
    return Contents(tensors, {key: _parsed(text) for key, text in metadata.items()})


def _parsed(text: str) -> Any:
    """The header's values are text, in which writers keep JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
