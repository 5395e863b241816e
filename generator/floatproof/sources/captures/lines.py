"""The numbered lines of a text file, one by one or many at a time."""

import io
from collections.abc import Iterator
from typing import NamedTuple, TextIO

MAX_LINE = 10_000
_PASSAGE = 1 << 17
Line = tuple[int, str]


class Passage(NamedTuple):
    """Some whole lines."""

    first: int
    text: str

    def lines(self) -> Iterator[Line]:
        return Lines(io.StringIO(self.text), self.first)


class Lines(Iterator[Line]):
    """A line that is longer than the limit comes in pieces."""

    def __init__(self, file: TextIO, first: int = 1) -> None:
        self._file, self._next = file, first

    def __next__(self) -> Line:
        if not (text := self._file.readline(MAX_LINE)):
            raise StopIteration
        self._next += 1
        return self._next - 1, text

    def passages(self) -> Iterator[Passage]:
        """All the lines that are left."""
        while text := self._file.read(_PASSAGE) + self._file.readline(MAX_LINE):
            yield Passage(self._next, text)
            self._next += text.count("\n")
