"""A capture: cases that were recorded elsewhere, read a bounded chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.errors import InputError, choose, quoted
from floatproof.operations.batch import Batch
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.sources.captures.decimals import PrintedColumn
from floatproof.sources.captures.headings import listed

ROWS = 1 << 16

Chunk = dict[str, Array]
"""The columns of some rows by role, and their places in the file under "place"."""


class Recording(ABC):
    origin = "line"

    def __init__(self, path: Path, task: Task) -> None:
        self.path, self.task = path, task
        self.roles: list[str] = []
        """Each column's. If the user gave none, they are known once reading has begun."""
        self.notes: list[str] = []
        self.doubts, self.doubtful_rows = "", 0
        """Why some rows could not be judged, and how many."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...

    def error(self, place: int | str, message: str) -> InputError:
        return InputError(f"{self.path}:{place}: {message}")


class Capture(Recording):
    """One that has a single code in each cell."""

    width_hint = "Check --from, --to and the order of the columns (--columns)."

    def __init__(self, path: Path, task: Task, options: Options) -> None:
        super().__init__(path, task)
        self.formats = {one.name: one.format for one in task.operands + task.results if one.format}
        """By role: the operands, and last the output."""
        *self.operands, _ = self.formats
        judged = (*self.formats, "flags", "random")
        self.roles = roles_in(options["columns"], (*judged, "skip"))
        if self.roles and (set(self.formats) - set(self.roles) or max(map(self.roles.count, judged)) > 1):
            example = ",".join(["skip", *self.formats])
            raise InputError(
                f"--columns must name {listed(self.formats)}, and repeat only skip, as in {example}"
            )
        self.decimal = roles_in(options["decimal"], judged)
        self.printed = {
            role: PrintedColumn(self.formats[role])
            for role in roles_in(options["values"], list(self.formats))
        }
        """The columns that have values in decimal, by role."""

    def read(self) -> Iterator[Chunk]:
        raise NotImplementedError

    def batches(self) -> Iterator[Batch]:
        return (self.task.batch(self.origin, **self.checked(chunk)) for chunk in self.read())

    def checked(self, chunk: Chunk) -> Chunk:
        """Each column in its own type. Raises InputError for a code that has too many bits."""
        columns = self.task.operands + self.task.results
        held = {column.name: column.bits for column in columns} | {"flags": 8, "place": 64}
        # Stray bits above a narrow code are the converter's fault, and more than a byte is the file's.
        limits = {role: format.bits for role, format in self.formats.items()} | {"flags": 5, "random": 32}
        limits["output"] = max(limits["output"], 8)
        for role, bits in limits.items():
            if role in chunk and (rows := np.flatnonzero(chunk[role] > (1 << bits) - 1)).size:
                raise self.too_wide(chunk["place"][rows[0]], role, int(chunk[role][rows[0]]))
        self._check_random(chunk)
        return {role: column.astype(unsigned(held[role])) for role, column in chunk.items()}

    def _check_random(self, chunk: Chunk) -> None:
        random_bits = self.task.setting.random_bits
        if ("random" in chunk) != bool(random_bits):
            raise InputError(f"{self.path}: a stochastic --rounding and a column named random go together")
        if random_bits and "flags" in chunk:
            raise InputError(f"{self.path}: flags are not checked under stochastic rounding; see --columns")
        if random_bits and (rows := np.flatnonzero(chunk["random"] >> random_bits)).size:
            raise self.error(chunk["place"][rows[0]], f"the random number has over {random_bits} bits")

    def note_columns(self, labels: Sequence[str]) -> None:
        """`labels` name all the columns. Those past the last role are left out too."""
        roles = dict(enumerate(self.roles))
        judged = [f"{labels[index]} as {self.title(role)}" for index, role in roles.items() if role != "skip"]
        left_out = [label for index, label in enumerate(labels) if roles.get(index, "skip") == "skip"]
        self.notes.append(f"Judged: {', '.join(judged)}. Left out: {', '.join(left_out) or 'none'}.")

    def title(self, role: str) -> str:
        return f"the operand {role}" if len(self.operands) > 1 and role in self.operands else f"the {role}"

    def too_wide(self, line: int, role: str, code: int) -> InputError:
        what = self.formats[role].name if role in self.formats else f"the {role}"
        return self.error(
            line, f"{self.title(role)} {quoted(f'{code:x}')} has too many bits for {what}. {self.width_hint}"
        )


def roles_in(names: str | None, choices: Sequence[str]) -> list[str]:
    return [] if names is None else [choose("column", name, choices) for name in names.split(",")]
