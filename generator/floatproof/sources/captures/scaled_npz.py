"""Wide rows and whole tensors in .npz files. The arrays `NAME/input`, `NAME/scales`... go together."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.operations.outputs import codes_in
from floatproof.operations.parameters import Options
from floatproof.operations.quantize.task import Quantizing
from floatproof.operations.task import Task
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.sources.captures.base import ROWS, roles_in
from floatproof.sources.captures.headings import listed
from floatproof.sources.captures.npz import npy_header
from floatproof.sources.captures.scaled import MAX_VALUES, OPTIONAL, Arrays, ScaledCapture

_ROLES = {
    "input": ("input", "inputs", "in", "x"),
    "scales": ("scales", "scale"),
    "codes": ("codes", "code", "elements", "q"),
    "tensor_scale": ("tensor_scale", "global_scale"),
    "output": ("output", "outputs", "out", "y"),
}
_DOT_ROLES = {
    **{name: (name,) for name in "abc"},
    **{f"{name}_scales": (f"{name}_scales", f"{name}_scale", f"scale_{name}") for name in "ab"},
    "d": ("d", "result", *_ROLES["output"]),
}
_OF_AN_EXPORT = ("about", "schema_version", "swizzled_scales")


class ScaledNpz(ScaledCapture):
    def __init__(self, path: Path, task: Task, options: Options) -> None:
        super().__init__(path, task, options)
        self.origin = task.row_noun

    def has_tensors(self, path: Path, task: Quantizing, options: Options) -> bool:
        roles = roles_in(options["columns"], (*_ROLES, "skip"))
        with _opened(path) as archive:
            for members in _groups(archive).values():
                shapes = {
                    role: _shape(archive, name) for role, name in _by_role(members, roles, _ROLES).items()
                }
                is_a_block_a_row = shapes.get("input", ())[-1:] in ((), (task.to.size,))
                counts = (
                    {math.prod(shapes["input"][:-1]), math.prod(shapes["scales"])}
                    if {"input", "scales"} <= set(shapes)
                    else set()
                )
                if OPTIONAL in shapes or not is_a_block_a_row or len(counts) > 1:
                    return True
        return False

    def length_in(self, path: Path, task: Task, options: Options) -> int | None:
        roles = roles_in(options["columns"], (*_DOT_ROLES, "skip"))
        length: int | None = options["length"]
        with _opened(path) as archive:
            for members in _groups(archive).values():
                for role, member in _by_role(members, roles, _DOT_ROLES).items():
                    if role in ("a", "b"):
                        shape = _shape(archive, member)
                        length = shape[-1] if length is None and shape else length
                        if shape[-1:] != (length,):
                            raise InputError(
                                f"{path}: {role} has the shape {shape}, and a row for each case, "
                                f"of {length or 'all its'} codes, was due"
                            )
        return length

    def blocks(self) -> Iterator[Arrays]:
        done = 0
        for name, arrays in self._records():
            counted = next(role for role, column in self.columns.items() if column.width is None)
            count = arrays[counted].size
            for role, codes in arrays.items():
                if codes.size != math.prod(due := self.columns[role].shape(count)):
                    found = f"the {role} of {name} has the shape {codes.shape}"
                    raise InputError(
                        f"{self.path}: {found}, where {due} goes with its {counted}. "
                        f"Check {self.width_option}."
                    )
            rows: Arrays = {role: codes.reshape(count, -1) for role, codes in arrays.items() if count}
            rows["place"] = done + np.arange(count)
            done += count
            step = min(ROWS, self.most_rows)
            for start in range(0, count, step):
                yield {role: codes[start : start + step] for role, codes in rows.items()}

    def tensors(self) -> Iterator[tuple[str, Arrays]]:
        assert isinstance(self.task, QuantizeTensor)
        for name, arrays in self._records():
            inputs = np.atleast_2d(arrays["input"])
            if not inputs.size or (inputs.ndim > 2 and self.task.to.extent.rows not in (1, None)):
                raise InputError(
                    f"{self.path}: the input of {name} has the shape {inputs.shape}, not rows and columns"
                )
            yield name, arrays | {"input": inputs.reshape(-1, inputs.shape[-1])}

    def _records(self) -> Iterator[tuple[str, Arrays]]:
        left_out: list[str] = []
        known = next(roles for roles in (_ROLES, _DOT_ROLES) if set(self.columns) <= set(roles))
        with _opened(self.path) as archive:
            for prefix, members in _groups(archive).items():
                chosen = _by_role(members, self.roles, known)
                name = quoted(prefix) if prefix else "the file"
                if set(self.required) - set(chosen) or set(chosen) - set(self.columns):
                    raise InputError(
                        f"{self.path}: expected arrays named {listed(self.required)}, not "
                        f"{quoted(', '.join(members))}. Give each array's role, in the order of saving, "
                        f"as in --columns {','.join(self.required)},skip."
                    )
                left_out += [
                    quoted(short) for short, member in members.items() if member not in chosen.values()
                ]
                yield name, {role: self._codes(archive, member, role) for role, member in chosen.items()}
        if left_out:
            self.notes.append(f"Left out: the arrays {', '.join(dict.fromkeys(left_out))}.")

    def _codes(self, archive: zipfile.ZipFile, member: str, role: str) -> Array:
        name = quoted(member.removesuffix(".npy"))
        if math.prod(_shape(archive, member)) > MAX_VALUES:
            raise InputError(
                f"{self.path}: the array {name} has over {MAX_VALUES:,} items. Record it in parts."
            )
        try:
            return codes_in(np.lib.format.read_array(archive.open(member)), self.columns[role])
        except ValueError as error:
            raise InputError(f"{self.path}: the array {name}: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path}: not a readable .npz file: {error}") from None


def _shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    return npy_header(archive.open(member))[0]


def _groups(archive: zipfile.ZipFile) -> dict[str, dict[str, str]]:
    """For each prefix, its members by their short names."""
    groups: dict[str, dict[str, str]] = {}
    for member in archive.namelist():
        prefix, _, short = member.removesuffix(".npy").rpartition("/")
        if short not in _OF_AN_EXPORT:
            groups.setdefault(prefix, {})[short] = member
    return groups


def _by_role(
    members: dict[str, str], roles: list[str], known: Mapping[str, tuple[str, ...]]
) -> dict[str, str]:
    """By --columns, or else by name. A role that two arrays could have goes to neither."""
    if roles:
        return {role: member for role, member in zip(roles, members.values(), strict=False) if role != "skip"}
    found = {
        role: [member for short, member in members.items() if normal_name(short) in names]
        for role, names in known.items()
    }
    return {role: candidates[0] for role, candidates in found.items() if len(candidates) == 1}
