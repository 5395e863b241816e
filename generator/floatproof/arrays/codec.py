"""`encode_array` and `decode_array`."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, checked_codes, float_bits, is_host_float, unsigned
from floatproof.arrays.chunks import KERNEL_CHUNK, map_chunks, write_in_threads
from floatproof.arrays.compiled import codes as compiled
from floatproof.arrays.compiled.loading import uses_kernels
from floatproof.arrays.foreign import as_numpy, filled, masked_like, refuse_mask
from floatproof.arrays.host import LARGEST_PART
from floatproof.arrays.tables import MAX_TABLE_BITS, lookup_for
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding, get_mode
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import checked_code, checked_random, no_code_error, unspecified_input

WIDEN = Mode(Rounding.NEAREST_EVEN, Policy.NONSATURATING)
_FEWEST_FOR_A_WIDE_TABLE = 1 << 16


def encode_array(
    values: ArrayLike,
    format: str | Format,
    rounding: str = "nearest_even",
    overflow: str | None = None,
    *,
    random: ArrayLike | None = None,
    random_bits: int | None = None,
    unspecified: int | None = None,
) -> Array:
    """`encode` for each element of an array of floats. The codes come in the narrowest unsigned type."""
    to = builtin(format)
    to.require_float64_range()
    mode = get_mode(to, rounding, overflow, random_bits)
    inputs, source = float_bits(filled(values, 1))
    fallback = to.nan_code() if unspecified is None else checked_code(unspecified, to)
    columns = [inputs, *_random_column(random, mode, inputs.shape)]
    if uses_kernels(inputs.size) and (quick := compiled_encoder(source, to, mode, fallback)):
        chunk = LARGEST_PART if is_host_float(source) else KERNEL_CHUNK
        return masked_like(values, write_in_threads(quick, columns, unsigned(to.bits), chunk))
    # The engine takes a second to make the table of a 16-bit format, which a small array would not repay.
    may_look_up = min(source.bits, to.bits) <= 8 or inputs.size >= _FEWEST_FOR_A_WIDE_TABLE
    encode = encoder(source, to, mode, fallback, may_look_up)
    return masked_like(values, map_chunks(encode, columns, unsigned(to.bits)))


def decode_array(codes: ArrayLike, format: str | Format) -> Array:
    """The value of each code, as float64, which is exact."""
    source = builtin(format)
    source.require_float64_range()
    inputs = checked_codes(filled(codes, 0), source)
    if source.bits <= 32 and uses_kernels(inputs.size) and compiled.can_widen(source):
        values = write_in_threads(partial(compiled.widen, source), [inputs], np.dtype(float), LARGEST_PART)
        return masked_like(codes, values)
    return masked_like(codes, _decode_checked(inputs, source))


def decode_in_integers(codes: ArrayLike, format: Format) -> Array:
    """`decode_array` without kernels, which no check relies on."""
    return _decode_checked(checked_codes(codes, format), format)


def _decode_checked(codes: Array, format: Format) -> Array:
    def widen(chunk: Array) -> Array:
        if format.bits <= MAX_TABLE_BITS:
            return value_table(format).take(chunk)
        return shift.recode(chunk, format, builtin("float64"), WIDEN)

    return map_chunks(widen, [codes], unsigned(64)).view(np.float64)


def encoder(
    source: Format, to: Format, mode: Mode, fallback: int | None, may_look_up: bool = True
) -> Callable[..., Array]:
    """NumPy's fastest exact way from a chunk of bit patterns to codes."""
    lookup = lookup_for(source, to, mode, fallback) if may_look_up else None

    def refusal(inputs: Array, where: Array) -> InputError:
        return no_code_error(to, unspecified_input(number_of(int(inputs[where][0]), source), to))

    def by_table(inputs: Array) -> Array:
        assert lookup is not None
        codes = lookup(inputs)
        if lookup.missing is not None and codes.max(initial=0) == lookup.missing:
            raise refusal(inputs, codes == lookup.missing)
        return codes

    def by_shifting(inputs: Array, random: Array | None = None) -> Array:
        parts = shift.parts_of(inputs, source)
        codes = shift.round_parts(parts, to, mode, random)
        if (where := shift.unspecified(parts, to, mode)).any():
            if fallback is None:
                raise refusal(inputs, where)
            codes[where] = fallback
        return codes

    return by_table if lookup else by_shifting


def compiled_encoder(
    source: Format, to: Format, mode: Mode, fallback: int | None
) -> Callable[[Array, Array], None] | None:
    """An encoder that is a kernel, if one serves. It writes the codes to its second argument."""
    if (by_kernel := compiled.encoder(source, to, mode, fallback)) is None:
        return None

    def encode(inputs: Array, codes: Array) -> None:
        if by_kernel(inputs, codes):
            # NumPy's encoder words the refusal.
            map_chunks(encoder(source, to, mode, fallback, may_look_up=False), [inputs], codes.dtype)

    return encode


def _random_column(random: ArrayLike | None, mode: Mode, shape: tuple[int, ...]) -> list[Array]:
    if random is None:
        checked_random(None, mode)
        return []
    refuse_mask(random, "random numbers")
    drawn = as_numpy(random)
    for extreme in (drawn.min(), drawn.max()) if drawn.size else (0,):
        checked_random(extreme, mode)
    try:
        return [np.broadcast_to(drawn, shape)]
    except ValueError:
        raise InputError(f"random has shape {drawn.shape}, and the values have {shape}") from None


@lru_cache(maxsize=64)
def value_table(format: Format) -> Array:
    return shift.recode(np.arange(1 << format.bits), format, builtin("float64"), WIDEN)
