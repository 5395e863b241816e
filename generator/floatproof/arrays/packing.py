"""`pack` and `unpack`: codes of fewer than eight bits in bytes, and scales in the order of their storing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, checked_codes, raw_bits, unsigned
from floatproof.arrays.codec import decode_array
from floatproof.arrays.foreign import as_numpy, refuse_mask, tensor_bits, torch_only_format
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, gathered, laid_out, reciprocals
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError, choose, normal_name
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.mode import whole_number

LAYOUTS = {
    "low_first": "A little-endian bit stream: FP4 pairs in torch, ONNX and gpt-oss, and FP6 in ONNX.",
    "high_first": "4-bit pairs with the first code in the high nibble, as in the operand order of PTX's cvt.",
    "split_halves": "GGUF: byte j has a block's element j in its low nibble, and j + size/2 in its high.",
}
_DIVIDING = "dividing"
_OF_SCALES = (*SCALE_LAYOUTS, _DIVIDING)
_GGUF_BLOCK = 32


class Packing(NamedTuple):
    """Where narrow codes lie in a row of bytes, for a snippet that must unpack them without Floatproof."""

    bits: int
    first_bit: str
    """The first bit of code number i, as an expression that means the same in Python and in C."""


def packing_of(format: AnyFormat, layout: str) -> Packing:
    element, _, group = _resolve(format, layout)
    half = group // 2
    place = {
        "low_first": "i",
        "high_first": "(i ^ 1)",
        "split_halves": f"(i - i % {group} + i % {half} * 2 + (i % {group} >= {half}))",
    }[layout]
    return Packing(element.bits, f"{place} * {element.bits}")


def layouts_for(element: Format) -> tuple[str, ...]:
    return tuple(LAYOUTS) if element.bits == 4 else ("low_first",) if element.bits < 8 else ()


def layout_named(name: str, format: AnyFormat) -> str:
    if normal_name(str(name)) in _OF_SCALES:
        option = (
            "--scales-divide" if normal_name(name) == _DIVIDING else f"--scale-layout {normal_name(name)}"
        )
        raise InputError(f"--layout applies to the elements. For the scales, use {option}")
    return _resolve(format, name)[1]


def packed_size(count: int, format: str | AnyFormat, layout: str) -> int:
    element, _, group = _resolve(format, layout)
    return -(-(count + -count % group) * element.bits // 8)


def pack(codes: ArrayLike, format: str | AnyFormat, layout: str = "low_first") -> Array:
    """Pack the last axis into bytes. Each row is padded with zero bits: for ONNX, pass a flat array.

    With a layout for scales, `codes` are the scales, and their last two axes become one.
    """
    if (layout := choose("layout", layout, (*LAYOUTS, *_OF_SCALES))) in _OF_SCALES:
        scales = _scales(codes, format)
        return _inverted(scales, format) if layout == _DIVIDING else laid_out(scales, layout)
    element, layout, group = _resolve(format, layout)
    refuse_mask(codes, "codes to pack")
    rows = np.atleast_1d(checked_codes(_low_bits(codes, element), element))
    rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % group)])
    if group > 1:
        rows = rows[..., _order(rows.shape[-1], layout, group)]
    bits = np.unpackbits(rows[..., None], axis=-1, count=element.bits, bitorder="little")
    return np.packbits(
        bits.reshape(*rows.shape[:-1], rows.shape[-1] * element.bits), axis=-1, bitorder="little"
    )


def unpack(
    data: ArrayLike | bytes,
    format: str | AnyFormat,
    layout: str = "low_first",
    count: int | None = None,
    *,
    shape: tuple[int, ...] | None = None,
) -> Array:
    """The reverse of `pack`. `count` is the number of codes in a row, if the padding should be left out.

    `shape` is that of the scales, for a layout that orders them.
    """
    layout = choose("layout", layout, (*LAYOUTS, *_OF_SCALES))
    if (shape is not None) != (layout in SCALE_LAYOUTS):
        raise InputError(f"the scales' shape, as in shape=(33, 2), goes with {', '.join(SCALE_LAYOUTS)}")
    if layout == _DIVIDING:
        return _inverted(_scales(data, format), format)
    if shape is not None:
        sides = tuple(whole_number(side, "each side of shape") for side in np.atleast_1d(shape))
        return gathered(_scales(data, format), sides, layout)
    element, layout, group = _resolve(format, layout)
    refuse_mask(data, "packed bytes")
    rows = np.atleast_1d(_packed_bytes(data, element))
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() > 255):
        raise InputError("packed data must be bytes: integers from 0 to 255")
    room = rows.shape[-1] * 8 // element.bits
    count = room if count is None else whole_number(count, "count")
    if count < 0 or packed_size(count, format, layout) != rows.shape[-1]:
        raise InputError(f"{count} codes of {element.name} do not make {rows.shape[-1]} bytes as {layout}")
    codes = from_stream(rows.astype(np.uint8, copy=False), element.bits, room)
    if group > 1:
        codes = codes.take(np.argsort(_order(room, layout, group)), axis=-1)
    if isinstance(element, Integer) and element.sign_bits:
        codes = ((codes ^ element.sign_mask) - np.uint8(element.sign_mask)).view(np.int8)
    return codes[..., :count]


def _low_bits(codes: ArrayLike, element: Format) -> ArrayLike:
    """The codes of signed integers, which are given as their values: in int4, -1 has the code 0xf."""
    if not (isinstance(element, Integer) and element.sign_bits):
        return codes
    values = as_numpy(codes)
    if values.dtype.kind not in "iu" or (
        values.size and not element.least <= values.min() <= values.max() <= element.max
    ):
        raise InputError(f"codes of {element.name} must be integers from {element.least} to {element.max}")
    return values.astype(np.uint8) & ((1 << element.bits) - 1)


def _packed_bytes(data: ArrayLike | bytes, element: Format) -> Array:
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    return tensor_bits(data) if torch_only_format(data) == element else as_numpy(data)


def from_stream(rows: Array, bits: int, count: int) -> Array:
    """The codes in a little-endian bit stream. Every `bits` bytes hold eight, each within two bytes."""
    padding = [(0, 0)] * (rows.ndim - 1) + [(0, 1)]
    padded = np.pad(rows, padding).astype(np.uint16)
    pairs = padded[..., :-1] | (padded[..., 1:] << 8)
    codes = np.empty((*rows.shape[:-1], count), np.uint8)
    for lane in range(8):
        byte, shift = divmod(lane * bits, 8)
        lanes = codes[..., lane::8]
        lanes[...] = (pairs[..., byte::bits][..., : lanes.shape[-1]] >> shift) & ((1 << bits) - 1)
    return codes


def _resolve(name: str | AnyFormat, layout: str) -> tuple[Format, str, int]:
    """The element, the layout's name, and the number of codes that the layout reorders together."""
    format = builtin_catalog().find(name)
    if isinstance(format, IntegerFormat) and format.pieces:
        raise InputError(f"{format.name} has a layout of its own, so its codes cannot be packed in another")
    if not isinstance(format, Format):
        element, size = format.element, format.extent.columns or _GGUF_BLOCK
    else:
        element, size = format, _GGUF_BLOCK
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


def _scale_format(name: str | AnyFormat) -> Format:
    format = builtin_catalog().find(name)
    if isinstance(format, IntegerFormat):
        raise InputError(f"{format.name} is an integer format. For its scales, pass their own format")
    return format.scale if isinstance(format, ScaledFormat) else format


def _scales(given: ArrayLike | bytes, name: str | AnyFormat) -> Array:
    """The scales as an array. They may be floats if the scale has over 8 bits, and else must be codes."""
    refuse_mask(given, "scales")
    format = _scale_format(name)
    if isinstance(given, bytes | bytearray):
        item = unsigned(format.bits).newbyteorder("<")
        if len(given) % item.itemsize:
            raise InputError(f"{len(given)} bytes are not a whole number of {format.name} scales")
        codes = np.frombuffer(given, item)
        given = decode_array(codes, format).astype(np.float32) if format.bits > 8 else codes
    held = torch_only_format(given)
    scales = tensor_bits(given) if held and held.bits == 8 else as_numpy(given)
    if _is_float(scales) and format.bits > 8:
        return scales
    # NVFP4's scales often come as the signed E4M3.
    is_narrow_float = scales.itemsize == 1 and scales.dtype.kind not in "iub"
    return checked_codes(raw_bits(scales) if is_narrow_float else scales, format)


def _is_float(scales: Array) -> bool:
    return scales.dtype.kind == "f" or scales.dtype.name == "bfloat16"


def _inverted(scales: Array, name: str | AnyFormat) -> Array:
    format = _scale_format(name)
    if _is_float(scales):
        with np.errstate(all="ignore"):
            return rounded(1 / scales.astype(np.float64), format).astype(scales.dtype)
    if format.bits <= 8 and format.mantissa_bits:
        raise InputError(
            f"{format.name} cannot store a scale's reciprocal accurately. "
            "For a tensor scale, pass the format float32."
        )
    return reciprocals(scales, format)
