"""What the captures of wide rows and of whole tensors share: roles, and the way from arrays to batches."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.batch import Batch
from floatproof.operations.cases import in_groups
from floatproof.operations.parameters import Options
from floatproof.operations.quantize.task import Quantizing
from floatproof.operations.task import Task
from floatproof.operations.tensors.batch import Tensor, Tensors
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.sources.captures.base import Recording, roles_in
from floatproof.sources.captures.headings import listed

MAX_VALUES = 1 << 27
"""In one tensor, or in one array of blocks."""
OPTIONAL = "tensor_scale"
_VALUES_A_BATCH = 1 << 21

Arrays = dict[str, Array]
"""Codes, by role."""


class ScaledCapture(Recording):
    def __init__(self, path: Path, task: Task, options: Options) -> None:
        if isinstance(task, Quantizing) and not task.has_axes and self.has_tensors(path, task, options):
            task = QuantizeTensor.of(task.sources, task.to, options)
        if task.setting.length:
            task = task.of(task.sources, task.to, {**options, "length": self.length_in(path, task, options)})
        super().__init__(path, task)
        self.columns = {column.name: column for column in task.operands + task.results}
        self.required = [name for name in self.columns if name != OPTIONAL]
        self.roles = roles_in(options["columns"], (*self.columns, "skip"))
        if self.roles and (
            set(self.required) - set(self.roles) or max(map(self.roles.count, self.columns)) > 1
        ):
            raise InputError(f"--columns must name {listed(self.required)}, and repeat only skip")

    @abstractmethod
    def has_tensors(self, path: Path, task: Quantizing, options: Options) -> bool:
        """Where --tensors was not given: whether the file is plainly not one of single blocks."""

    @abstractmethod
    def length_in(self, path: Path, task: Task, options: Options) -> int | None:
        """For a task whose rows may have any length: that of the file's."""

    @property
    def width_option(self) -> str:
        """The one that decides how many codes a row has."""
        return "--length" if self.task.setting.length else "--layout"

    @property
    def most_rows(self) -> int:
        """In one batch."""
        return _VALUES_A_BATCH // max(column.width or 1 for column in self.columns.values())

    @abstractmethod
    def blocks(self) -> Iterator[Arrays]:
        """Some rows, with their places under "place"."""

    @abstractmethod
    def tensors(self) -> Iterator[tuple[str, Arrays]]:
        """Each with its place in words. Its input has two axes."""

    def batches(self) -> Iterator[Batch]:
        task = self.task
        if isinstance(task, QuantizeTensor):
            groups = in_groups((self._tensor(*one) for one in self.tensors()), _VALUES_A_BATCH)
            yield from (Tensors.of(task, group) for group in groups)
            return
        for arrays in self.blocks():
            shaped = {
                name: codes.reshape(self.columns[name].shape(len(arrays["place"])))
                for name, codes in self._narrowed(arrays, arrays["place"]).items()
            }
            yield task.batch(self.origin, **shaped, place=arrays["place"])

    def _tensor(self, where: str, arrays: Arrays) -> Tensor:
        codes = self._narrowed(arrays, [where])
        assert isinstance(self.task, QuantizeTensor)
        return self.task.recorded([codes.pop("input")], list(codes.values()), where)

    def _narrowed(self, arrays: Arrays, places: Iterable[object]) -> Arrays:
        """Stray bits above a narrow result are the converter's fault, and more than a byte is the file's."""
        narrowed, places = {}, list(places)
        for name, column in self.columns.items():
            if name not in arrays:
                continue
            codes, bits = arrays[name], column.bits if column in self.task.operands else max(column.bits, 8)
            if int(codes.max(initial=0)) >> bits:
                first = int(np.argmax(codes.ravel() >> bits != 0))
                place = places[first * len(places) // codes.size]
                where = place if isinstance(place, str) else f"{self.origin} {place}"
                code = quoted(f"{int(codes.flat[first]):x}")
                raise InputError(
                    f"{self.path}: {where}: {code} in the {name} has over {bits} bits. "
                    "Check --from, --to, --layout and the order of the columns (--columns)."
                )
            narrowed[name] = codes.astype(column.dtype, copy=False)
        return narrowed
