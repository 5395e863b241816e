"""The vectors folder: which files it has, their text, and its manifest."""

import hashlib
import json
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import Catalog, builtin, builtin_catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.operations.convert import documents
from floatproof.operations.convert.documents import Document

MANIFEST = "manifest.json"


def encode_path(source: Format, target: Format) -> str:
    return f"encode/{source.name}_to_{target.name}.json"


def format_path(format: AnyFormat) -> str:
    return f"{'blocks' if isinstance(format, BlockFormat) else 'decode'}/{format.name}.json"


def planned(catalog: Catalog) -> dict[str, Callable[[], Document]]:
    plan: dict[str, Callable[[], Document]] = {}
    for format in catalog.formats.values():
        plan[format_path(format)] = partial(documents.decode_document, format)
        for source in catalog.sources:
            if not format.holds(source):
                plan[encode_path(source, format)] = partial(documents.encode_document, source, format)
    for block in catalog.blocks.values():
        plan[format_path(block)] = partial(documents.block_document, builtin("float32"), block)
    return dict(sorted(plan.items()))


def to_text(document: Document) -> str:
    """JSON with one case a line."""
    entries = []
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            text = "[\n" + ",\n".join(map(_item_text, value)) + "]"
        else:
            text = json.dumps(value, indent=2 if key == "why" else None).replace("\n}", "}")
        entries.append(f"{json.dumps(key)}: {text}")
    return "{" + ",\n ".join(entries) + "}\n"


def _item_text(item: Document) -> str:
    if "cases" not in item:
        return "  " + json.dumps(item)
    head = json.dumps({key: value for key, value in item.items() if key != "cases"})[:-1]
    return f'  {head}, "cases": [\n' + ",\n".join(map(json.dumps, item["cases"])) + "]}"


def generate(catalog: Catalog) -> Iterator[tuple[str, bytes]]:
    """Each file of the folder, the manifest last."""
    listed = []

    def listing(path: str, content: bytes, count: int | None) -> tuple[str, bytes]:
        counted = {} if count is None else {"count": count}
        listed.append({"path": path, **counted, "bytes": len(content), "sha256": _sha256(content)})
        return path, content

    for path, make in planned(catalog).items():
        document = make()
        yield listing(path, to_text(document).encode(), document["count"])
    for schema in sorted((data_root() / "templates" / "schemas").iterdir()):
        yield listing(f"schemas/{schema.name}", schema.read_bytes(), None)
    yield MANIFEST, to_text({"schema_version": documents.SCHEMA_VERSION, "files": listed}).encode()


def write(catalog: Catalog, folder: Path) -> None:
    for path, content in generate(catalog):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def written_in(folder: Path) -> set[str]:
    """The files that an earlier run wrote to a folder, by its manifest."""
    try:
        return {MANIFEST} | {entry["path"] for entry in json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def differences(catalog: Catalog, folder: Path) -> Iterator[str]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    expected = set()
    for path, content in generate(catalog):
        expected.add(path)
        if not (folder / path).is_file():
            yield f"{path} is missing"
        elif (folder / path).read_bytes() != content:
            yield f"{path} differs from what the engine gives"
    present = {file.relative_to(folder).as_posix() for file in folder.glob("*/*.json")}
    yield from (f"{path} belongs to no format" for path in sorted(present - expected))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _committed() -> tuple[str, dict[str, str]]:
    content = (data_root() / "vectors" / MANIFEST).read_bytes()
    return _sha256(content), {entry["path"]: entry["sha256"] for entry in json.loads(content)["files"]}


def digest() -> str:
    """The SHA-256 of the committed manifest, which covers every file."""
    return _committed()[0]


def _saved(path: str, *formats: AnyFormat) -> Document | None:
    known = builtin_catalog().formats | builtin_catalog().blocks
    if path not in _committed()[1] or any(known.get(format.name) != format for format in formats):
        return None
    file = data_root() / "vectors" / path
    content = file.read_bytes()
    if _sha256(content) != _committed()[1][path]:
        raise InputError(f"{file} does not match its checksum in the manifest. Restore it, or reinstall.")
    return dict(json.loads(content))


@lru_cache(maxsize=4)
def load_encode(source: Format, target: Format, random_bits: int = 0) -> Document:
    """The committed file, or where there is none, the same cases made in memory."""
    saved = None if random_bits else _saved(encode_path(source, target), source, target)
    return saved or documents.encode_document(source, target, random_bits=random_bits)


@lru_cache(maxsize=2)
def load_decode(format: Format) -> Document:
    return _saved(format_path(format), format) or documents.decode_document(format)


@lru_cache(maxsize=2)
def load_block(source: Format, block: BlockFormat, tensor_scale: float | None = None) -> Document:
    has_file = source == builtin("float32") and tensor_scale is None
    saved = _saved(format_path(block), block) if has_file else None
    return saved or documents.block_document(source, block, tensor_scale)
