"""The extent of the values that share a scale."""

from typing import Literal, NamedTuple

from floatproof.catalog.errors import InputError

Size = int | tuple[int, int] | Literal["row", "tensor"]
MAX_SIDE = 1 << 16


class Extent(NamedTuple):
    """The rows and the columns that share a scale. None stands for all that there are."""

    rows: int | None
    columns: int | None

    @classmethod
    def of(cls, size: Size) -> "Extent":
        if isinstance(size, str):
            return cls(1 if size == "row" else None, None)
        sides = (1, size) if isinstance(size, int) else size
        if not all(1 <= side <= MAX_SIDE for side in sides):
            raise InputError(f"size must be from 1 to {MAX_SIDE:,} each way")
        return cls(*sides)

    def counts(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The blocks down and across a tensor, short ones included."""
        rows, columns = (-(-length // side) if side else 1 for length, side in zip(shape, self, strict=True))
        return rows, columns

    def is_made_of(self, part: "Extent") -> bool:
        pairs = zip(self, part, strict=True)
        return all(side is None or (inner is not None and side % inner == 0) for side, inner in pairs)

    def __str__(self) -> str:
        if self.rows and self.columns:
            return f"{self.rows}x{self.columns}"
        return "row" if self.rows else "column" if self.columns else "tensor"


WHOLE = Extent(None, None)
