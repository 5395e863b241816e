"""The integer types, which resolve by name."""

from dataclasses import dataclass

from floatproof.catalog.format import Format


@dataclass(frozen=True, kw_only=True)
class Integer(Format):
    """An integer type: fixed point with a step of 1, which leaves open what lies beyond its range."""

    def __post_init__(self) -> None:
        """Check nothing: the limits on a declared layout do not apply."""

    @property
    def least(self) -> int:
        return -self.sign_mask


def _integer(name: str, bits: int, signed: bool, *aliases: str) -> Integer:
    value_bits = bits - signed
    return Integer(
        name=name,
        title=f"{'Signed' if signed else 'Unsigned'} integer of {bits} bits" if bits > 1 else "0 or 1",
        aliases=aliases,
        names={"numpy": name, "torch": name},
        sign_bits=int(signed),
        exponent_bits=0,
        mantissa_bits=value_bits,
        bias=1 - value_bits,
        specials="finite",
        twos_complement=signed,
    )


INTEGERS = (
    *(_integer(f"int{bits}", bits, True, f"i{bits}") for bits in (8, 16, 32, 64)),
    *(_integer(f"uint{bits}", bits, False, f"ui{bits}", f"u{bits}") for bits in (8, 16, 32, 64)),
)
BOOL = _integer("bool", 1, False)
"""The result of a comparison."""
INTEGERS_BY_NAME = {name: kind for kind in (*INTEGERS, BOOL) for name in (kind.name, *kind.aliases)}
