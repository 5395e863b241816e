"""A capture: conversions that were recorded elsewhere, read a bounded chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, choose, quoted
from floatproof.catalog.format import Format

ROWS = 1 << 16
JUDGED = ("input", "output", "flags", "random")

Chunk = dict[str, Array]
"""The columns of some rows by role, and their places in the file under "line"."""


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file's shape."""

    columns: str | None = None
    pattern: str | None = None
    decimal: str | None = None

    @property
    def roles(self) -> list[str]:
        if self.columns is None:
            return []
        roles = [choose("column", name, (*JUDGED, "skip")) for name in self.columns.split(",")]
        if "input" not in roles or "output" not in roles or any(roles.count(role) > 1 for role in JUDGED):
            raise InputError(
                "--columns must name input and output, and repeat only skip, as in skip,input,output"
            )
        return roles

    @property
    def decimal_roles(self) -> list[str]:
        return (
            []
            if self.decimal is None
            else [choose("column", name, JUDGED) for name in self.decimal.split(",")]
        )


class Capture:
    place = "line"
    width_hint = "Check --from, --to and the order of the columns (--columns)."

    def __init__(self, path: Path, source: Format, target: Format, reading: Reading) -> None:
        self.path, self.source, self.target = path, source, target
        self.formats = {"input": source, "output": target}
        self.roles = reading.roles
        """Each column's. If the user gave none, they are known once reading has begun."""
        self.notes: list[str] = []

    def read(self) -> Iterator[Chunk]:
        raise NotImplementedError

    def chunks(self) -> Iterator[Chunk]:
        # Stray bits above a narrow code are the converter's fault, and more than a byte is the file's.
        limits = {"input": self.source.bits, "output": max(self.target.bits, 8), "flags": 5, "random": 32}
        for chunk in self.read():
            for role, bits in limits.items():
                if role in chunk and (rows := np.flatnonzero(chunk[role] > (1 << bits) - 1)).size:
                    raise self.too_wide(chunk["line"][rows[0]], role, int(chunk[role][rows[0]]))
            yield chunk

    def note_columns(self, labels: Sequence[str]) -> None:
        """`labels` name all the columns. Those past the last role are left out too."""
        roles = dict(enumerate(self.roles))
        judged = [f"{labels[index]} as the {role}" for index, role in roles.items() if role != "skip"]
        left_out = [label for index, label in enumerate(labels) if roles.get(index, "skip") == "skip"]
        self.notes.append(f"Judged: {', '.join(judged)}. Left out: {', '.join(left_out) or 'none'}.")

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}:{line}: {message}")

    def too_wide(self, line: int, role: str, code: int) -> InputError:
        what = self.formats[role].name if role in self.formats else f"the {role}"
        return self.error(
            line, f"the {role} {quoted(f'{code:x}')} has too many bits for {what}. {self.width_hint}"
        )
