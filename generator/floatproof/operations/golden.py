"""The committed vector files, and what the JSON of every operation has in common."""

import hashlib
import json
from functools import cache
from typing import Any

from floatproof.arrays.codec import WIDEN
from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import builtin, builtin_catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError
from floatproof.catalog.families import DRAFT_NOTICE
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.number import Number
from floatproof.exact.scalar import code_for

SCHEMA_VERSION = 1
MANIFEST = "manifest.json"
FLOAT64_NAN = "7ff8000000000000"
Document = dict[str, Any]


def encode_path(source: Format, to: Format) -> str:
    return f"encode/{source.name}_to_{to.name}.json"


def format_path(format: AnyFormat) -> str:
    if isinstance(format, IntegerFormat):
        return f"integers/{format.name}.json"
    return f"{'blocks' if isinstance(format, BlockFormat) else 'decode'}/{format.name}.json"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _committed() -> tuple[str, dict[str, str]]:
    content = (data_root() / "vectors" / MANIFEST).read_bytes()
    return sha256(content), {entry["path"]: entry["sha256"] for entry in json.loads(content)["files"]}


def digest() -> str:
    """The SHA-256 of the committed manifest, which covers every file."""
    return _committed()[0]


def saved(path: str, *formats: AnyFormat) -> Document | None:
    """The committed file, if there is one for these very formats."""
    known = builtin_catalog().formats | builtin_catalog().blocks
    if path not in _committed()[1] or any(known.get(format.name) != format for format in formats):
        return None
    file = data_root() / "vectors" / path
    content = file.read_bytes()
    if sha256(content) != _committed()[1][path]:
        raise InputError(f"{file} does not match its checksum in the manifest. Restore it, or reinstall.")
    return dict(json.loads(content))


def tensors_path(format: ScaledFormat) -> str:
    return f"tensors/float32_to_{format.name}.json"


def describe(format: AnyFormat) -> Document:
    if isinstance(format, IntegerFormat):
        fields = {
            field.name: {"type": field.format.name, "size": str(field.extent)}
            | ({"table": field.table} if field.table else {})
            for field in (format.codes, *format.fields)
        }
        sizes = {"size": format.multiple, "bytes": format.block_bytes} if format.pieces else {}
        return {"name": format.name, **sizes, "value": format.formula, "fields": fields}
    if isinstance(format, ScaledFormat):
        parts = {"element": describe(format.element), "scale": describe(format.scale)}
        if (outer := format.tensor_scale) and not isinstance(format, BlockFormat):
            parts["tensor_scale"] = {"format": describe(outer.format), "size": str(outer.extent)}
        return {"name": format.name, "size": format.size, **parts}
    keys = ("name", "bits", "sign_bits", "exponent_bits", "mantissa_bits", "bias", "specials")
    return {key: getattr(format, key) for key in (*keys, "has_zero", "twos_complement")}


def new_document(
    kind: str,
    sources: tuple[AnyFormat, ...],
    to: AnyFormat,
    whys: dict[str, str],
    extra: Document,
    **sections: list[Document],
) -> Document:
    groups = [group for section in sections.values() for group in section]
    return {
        "schema_version": SCHEMA_VERSION,
        "kind": kind,
        **({"draft": DRAFT_NOTICE} if any(format.draft for format in (*sources, to)) else {}),
        "from": list(map(describe, sources)) if len(sources) > 1 else describe(sources[0]),
        "to": describe(to),
        "count": sum(len(group["cases"]) for group in groups),
        **extra,
        "why": {group["why"]: whys[group["why"]] for group in groups},
        **sections,
    }


def float64_token(number: Number) -> str:
    float64 = builtin("float64")
    return "nan" if number.is_nan else float64.hex(code_for(number, float64, WIDEN))
