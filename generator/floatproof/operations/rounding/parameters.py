"""The options of an operation that rounds one exact value."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from floatproof.catalog.errors import choose
from floatproof.catalog.format import Format
from floatproof.exact.flags import tininess_named
from floatproof.exact.mode import Leeway, Mode, Policy, Rounding, get_mode, policy_named, rounding_named
from floatproof.operations.parameters import NanCodes, Parameters


class RoundingParameters(Parameters):
    rounding: Annotated[Rounding, BeforeValidator(rounding_named)] | None = None
    overflow: Annotated[Policy, BeforeValidator(policy_named)] | None = None
    random_bits: int | None = None
    strict_nan: NanCodes = ()
    tininess: Annotated[str, BeforeValidator(tininess_named)] = "after"
    fp8_flags: Annotated[
        str, BeforeValidator(lambda name: choose("FP8 flags", name, ("quiet", "invalid")))
    ] = "quiet"
    inexact: (
        Annotated[str, BeforeValidator(lambda name: choose("inexact", name, ("raised", "quiet")))] | None
    ) = None
    flags: Annotated[bool | None, AfterValidator(lambda asked: asked or None)] = None
    promised: Leeway = Leeway(0)
    """The choice that a library's own specification makes, where any other library is free."""

    def mode(self, to: Format) -> Mode:
        return get_mode(to, self.rounding, self.overflow, self.random_bits)._replace(leeway=self.promised)
