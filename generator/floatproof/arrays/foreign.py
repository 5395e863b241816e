"""Users' arrays as plain NumPy arrays: other libraries' tensors, and masked arrays.

No library is imported here: whoever has its tensors has imported it. A masked place holds no value, so it
changes no result, and stays masked.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format


def as_numpy(given: Any) -> NDArray[Any]:
    """Any array as NumPy's. A torch type that NumPy lacks becomes float32, exactly. Raises InputError."""
    format = torch_only_format(given)
    if format and format.bits < 8:
        raise InputError(f"{given.dtype} packs several codes into each item. Use unpack to separate them")
    return _converted(given, "float32" if format else None)


def torch_only_format(given: Any) -> Format | None:
    """The format of a torch tensor whose type NumPy lacks, such as bfloat16."""
    if not is_tensor(given):
        return None
    formats = builtin_catalog().formats.values()
    format = next(
        (known for known in formats if f"torch.{known.names.get('torch')}" == str(given.dtype)), None
    )
    return None if format is None or "numpy" in format.names else format


def tensor_bits(tensor: Any) -> NDArray[Any]:
    return _converted(tensor, f"uint{8 * tensor.element_size()}", by_bits=True)


def is_tensor(given: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def _converted(given: Any, torch_type: str | None, by_bits: bool = False) -> NDArray[Any]:
    try:
        if not is_tensor(given):
            return np.asarray(given)
        tensor = given.detach().cpu().resolve_neg()
        dtype = getattr(sys.modules["torch"], torch_type) if torch_type else tensor.dtype
        return np.asarray((tensor.view(dtype) if by_bits else tensor.to(dtype)).numpy())
    except (TypeError, ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"cannot read this {type(given).__name__} as one dense array of numbers: {reason}"
        ) from None


def filled(values: ArrayLike, harmless: int) -> ArrayLike:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), values.dtype.type(harmless), values.data)
    return values


def masked_like(values: ArrayLike, result: NDArray[Any]) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, np.ma.getmaskarray(values).copy())
    return result


def refuse_mask(values: object, what: str) -> None:
    if np.ma.is_masked(values):
        raise InputError(f"{what} cannot be masked. Fill the masked items first, for example with .filled(0)")


def leaves_of(given: Any, place: str = "") -> dict[str, Any]:
    """What nested tuples, lists and dicts hold, but for None. Each key is an index, such as "[0]['loss']"."""
    if not isinstance(given, dict | tuple | list):
        return {} if given is None else {place: given}
    if not isinstance(given, dict) and len(given) == 1:
        return leaves_of(given[0], place)
    items = given.items() if isinstance(given, dict) else enumerate(given)
    return {at: leaf for key, item in items for at, leaf in leaves_of(item, f"{place}[{key!r}]").items()}
