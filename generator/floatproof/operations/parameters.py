"""An operation's options. The command line, the API and profiles all hand theirs to `Parameters.read`."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from floatproof.arrays.scale_layouts import SCALE_LAYOUTS
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError, choose, normal_name, quoted
from floatproof.exact.mode import whole_number
from floatproof.reports.causes import CAUSES, POSITION, UNPROVED
from floatproof.reports.schema import Setting

Options = Mapping[str, Any]
"""What a user has said, unchecked, by the names of the API's keywords."""
SHAPE_OPTIONS = ("shape", "multiple_of", "contiguous")
TENSOR_OPTIONS = ("tensors", "scale_layout", "scales_divide", *SHAPE_OPTIONS)
ONLY_OF_KERNELS = ("b_transposed", "epsilon", "causal")
KERNEL_OPTIONS = (*ONLY_OF_KERNELS, "accumulator", "layout", "scale_layout", "scales_divide", "tensor_scale")


def _nan_codes(codes: Iterable[Any]) -> tuple[int, ...]:
    numbers = tuple(whole_number(code, "a NaN code") for code in codes)
    if any(number < 0 for number in numbers):
        raise InputError("--strict-nan: a code cannot be negative")
    return numbers


def cause_names(given: str | Iterable[str]) -> tuple[str, ...]:
    listed = given if isinstance(given, str) else ",".join(map(str, given))
    return tuple(dict.fromkeys(normal_name(name) for name in re.split(r"[\s,+]+", listed) if name))


def check_allowed(given: str | Iterable[str] | None, catalog: Catalog, also: Iterable[str] = ()) -> None:
    known = [*CAUSES, UNPROVED, *also, *(recipe.fault.cause for recipe in catalog.recipes if recipe.fault)]
    for name in cause_names(given or ()):
        if name == POSITION:
            raise InputError(f"cannot allow {POSITION}: there is no way to predict which results it affects")
        if name not in known:
            nearest = get_close_matches(name[:100], known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else "Use the name that the check prints."
            raise InputError(f"cannot allow {quoted(name)}: there is no such cause. {hint}")


def _scale_layout(name: str) -> str | None:
    layout = choose("scale layout", name, SCALE_LAYOUTS)
    return None if layout == "row_major" else layout


ScaleLayout = Annotated[str | None, AfterValidator(_scale_layout)]
Switch = Annotated[bool | None, BeforeValidator(lambda given: bool(given) or None)]
"""An option that is on or absent, so that a setting names it only when it is on."""
NanCodes = Annotated[tuple[int, ...], BeforeValidator(_nan_codes)]


class Parameters(BaseModel):
    """An operation's options. A subclass declares them with their types, and ignores all others."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    allow: Annotated[tuple[str, ...], BeforeValidator(cause_names)] = ()
    fits_parameters: bool = True
    """Whether to look for faults with parameters too. An audit has its own models of changed values."""

    @classmethod
    def read(cls, options: Options) -> Self:
        if options.get("flags") and "flags" not in cls.model_fields:
            raise InputError(
                "--flags works only with scalar formats. Blocks and tensors have no exception flags"
            )
        try:
            return cls.model_validate({key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            ours = first.get("ctx", {}).get("error")
            raise InputError(str(ours or f"{first['loc'][0]}: {first['msg']}")) from None

    @property
    def setting(self) -> Setting:
        """The options that tell one task from another in a report."""
        return Setting.model_validate(self.model_dump(mode="json"))
