"""Codes of fewer than eight bits, packed into bytes."""

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, checked_codes
from floatproof.arrays.masks import refuse_mask
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.format import Format
from floatproof.exact.mode import whole_number

LAYOUTS = {
    "low_first": "A little-endian bit stream: FP4 pairs in torch, ONNX and gpt-oss, and FP6 in ONNX.",
    "high_first": "4-bit pairs with the first code in the high nibble, as in the operand order of PTX's cvt.",
    "split_halves": "GGUF: byte j has a block's element j in its low nibble, and j + size/2 in its high.",
}
_GGUF_BLOCK = 32


def layouts_for(element: Format) -> tuple[str, ...]:
    return tuple(LAYOUTS) if element.bits == 4 else ("low_first",) if element.bits < 8 else ()


def layout_named(name: str, format: AnyFormat) -> str:
    return _resolve(format, name)[1]


def packed_size(count: int, format: str | AnyFormat, layout: str) -> int:
    element, _, group = _resolve(format, layout)
    return -(-(count + -count % group) * element.bits // 8)


def pack(codes: ArrayLike, format: str | AnyFormat, layout: str = "low_first") -> Array:
    """Pack the last axis into bytes. Each row is padded with zero bits: for ONNX, pass a flat array."""
    element, layout, group = _resolve(format, layout)
    refuse_mask(codes, "codes to pack")
    rows = np.atleast_1d(checked_codes(codes, element))
    rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % group)])
    if group > 1:
        rows = rows[..., _order(rows.shape[-1], layout, group)]
    bits = np.unpackbits(rows[..., None], axis=-1, count=element.bits, bitorder="little")
    return np.packbits(
        bits.reshape(*rows.shape[:-1], rows.shape[-1] * element.bits), axis=-1, bitorder="little"
    )


def unpack(
    data: ArrayLike | bytes, format: str | AnyFormat, layout: str = "low_first", count: int | None = None
) -> Array:
    """The reverse of `pack`. `count` is the number of codes in a row, if the padding should be left out."""
    element, layout, group = _resolve(format, layout)
    refuse_mask(data, "packed bytes")
    rows = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else np.atleast_1d(data)
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() > 255):
        raise InputError("packed data must be bytes: integers from 0 to 255")
    room = rows.shape[-1] * 8 // element.bits
    count = room if count is None else whole_number(count, "count")
    if count < 0 or packed_size(count, format, layout) != rows.shape[-1]:
        raise InputError(f"{count} codes of {element.name} do not make {rows.shape[-1]} bytes as {layout}")
    bits = np.unpackbits(rows.astype(np.uint8), axis=-1, bitorder="little")[..., : room * element.bits]
    codes = np.packbits(bits.reshape(*rows.shape[:-1], room, element.bits), axis=-1, bitorder="little")[
        ..., 0
    ]
    if group > 1:
        codes = codes[..., np.argsort(_order(room, layout, group))]
    return codes[..., :count]


def _resolve(name: str | AnyFormat, layout: str) -> tuple[Format, str, int]:
    """The element, the layout's name, and the number of codes that the layout reorders together."""
    format = builtin_catalog().find(name)
    element, size = (
        (format.element, format.size) if isinstance(format, BlockFormat) else (format, _GGUF_BLOCK)
    )
    layout = choose("layout", layout, LAYOUTS)
    if layout not in layouts_for(element) or (layout == "split_halves" and size % 2):
        raise InputError(
            f"the layout {layout} does not fit {format.name}, whose codes have {element.bits} bits"
        )
    return element, layout, {"low_first": 1, "high_first": 2, "split_halves": size}[layout]


def _order(count: int, layout: str, group: int) -> Array:
    """For each nibble in memory, the index of its code."""
    index = np.arange(count).reshape(-1, 2, group // 2)
    return (index[:, ::-1] if layout == "high_first" else index.transpose(0, 2, 1)).ravel()
