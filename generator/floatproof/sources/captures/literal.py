"""Captures whose operand is text, such as a decimal: each line has it, a code, and perhaps flags."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from floatproof.catalog.errors import InputError, quoted, warn_unused
from floatproof.operations.batch import Batch
from floatproof.operations.parameters import Options
from floatproof.operations.text import OnText
from floatproof.sources.captures.base import Recording
from floatproof.sources.captures.headings import names_an_output, roles_of
from floatproof.sources.captures.splitting import split
from floatproof.sources.captures.text import code_in, not_text, opened

_MAX_LINE = 2000
_ROWS = 1 << 14


class LiteralCapture(Recording):
    task: OnText

    def __init__(self, path: Path, task: OnText, options: Options) -> None:
        super().__init__(path, task)
        if path.suffix.lower() == ".npz":
            raise InputError(
                f"{path}: for {task.op}, a capture is a text file, with a text and a code on each line"
            )
        warn_unused(
            f"with --op {task.op}",
            **{key: options[key] for key in ("columns", "pattern", "decimal", "values")},
        )
        self._name = task.names[0]

    def batches(self) -> Iterator[Batch]:
        rows = self._rows()
        while found := list(islice(rows, _ROWS)):
            batch = self.task.batch_with([[text for text, _ in found]])
            codes = {role: np.array([row[role] for _, row in found], np.uint64) for role in found[0][1]}
            yield replace(batch, arrays=batch.arrays | codes, origin=self.origin)

    def _rows(self) -> Iterator[tuple[str, dict[str, int]]]:
        header = None
        with opened(self.path) as file:
            for number, text in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                if why := not_text(number, text, _MAX_LINE):
                    raise self.error(number, why)
                line = split(number, text, header)
                if line.is_comment or not line.cells:
                    continue
                try:
                    if not self.roles and any(map(names_an_output, line.cells)):
                        self.roles, header = roles_of(line.cells, [self._name]), line
                        continue
                    self.roles = self.roles or [self._name, "output", "flags"][: max(len(line.cells), 2)]
                    yield self._row(number, line.cells)
                except InputError as error:
                    raise self.error(number, str(error)) from None

    def _row(self, number: int, cells: list[str]) -> tuple[str, dict[str, int]]:
        if len(cells) != len(self.roles):
            raise InputError(
                f"expected the columns {', '.join(self.roles)}, and found {quoted(' '.join(cells))}"
            )
        found = dict(zip(self.roles, cells, strict=True))
        self.task.number(found[self._name])
        if not found[self._name].isascii():
            raise InputError(f"{quoted(found[self._name])} has a character that is not ASCII")
        row = {"place": number}
        for role, bits in (("output", max(self.task.to.bits, 8)), ("flags", 5)):
            if role in found:
                code = code_in(found[role])
                if code is None or code >> bits:
                    raise InputError(
                        f"the {role} {quoted(found[role])} is not a bit pattern of {bits} bits, in hex"
                    )
                row[role] = code
        return found[self._name], row
