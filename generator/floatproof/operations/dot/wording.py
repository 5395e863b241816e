"""An accumulator in words."""

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.catalog.unit import ALL, Accumulator, Exponents, Path
from floatproof.operations.codes import ranges_text
from floatproof.operations.dot.precision import kept_bits, running_bits

_ROUNDINGS = {
    "toward_zero": "toward zero",
    "nearest_even": "to nearest even",
    "nearest_away": "to nearest away",
    "toward_negative": "down",
    "toward_positive": "up",
    "to_odd": "to odd",
}
_SHOWN = 8


def fraction_bits(adds: Accumulator, to: Format, length: int) -> int | None:
    """The fraction bits that are kept, or None for all. A narrow running sum sets the limit."""
    is_narrow = running_bits(adds, to, length) < FLOAT32.mantissa_bits
    return kept_bits(adds, to, length) if is_narrow else adds.fraction_bits


def sentence(adds: Accumulator, to: Format, with_rounding: bool = True, length: int = ALL) -> str:
    parts, bits = [f"adds {group_text(adds)}"], fraction_bits(adds, to, length)
    if bits != adds.fraction_bits:
        parts.append(f"keeps {bits} fraction bits in its running sum")
    elif adds.fraction_bits:
        cut = "" if adds.cut == "toward_zero" else f" (cut {_ROUNDINGS[adds.cut]})"
        parts.append(f"keeps {adds.fraction_bits} fraction bits{cut}")
    elif not adds.tree:
        parts.append("keeps every bit")
    if with_rounding:
        where = "" if adds.format == to else f" in {adds.format.name}"
        parts.append(f"rounds {_ROUNDINGS[adds.rounding]}{where}")
    if adds.promotion:
        parts.append(f"promotes {_every(adds.promotion)}")
    if adds.c_last:
        parts.append("adds c last")
    return ", ".join(parts)


def _every(count: int) -> str:
    return "each product" if count == 1 else f"every {count} products"


def group_text(adds: Accumulator) -> str:
    if adds.group == 1:
        return f"one {'rounded ' if adds.tree else ''}product at a time"
    count = "all products" if adds.group == ALL else f"{adds.group} products"
    if adds.tree:
        return f"{count} in a tree of pairs"
    return f"{count} at once" if adds.group == ALL else f"{count} at a time"


def rounding_text(adds: Accumulator, in_any_format: bool = False) -> str:
    bits = f"{adds.kept_bits} mantissa bits of " if adds.kept_bits < adds.format.mantissa_bits else ""
    return f"{_ROUNDINGS[adds.rounding]}, to {bits}{'any format' if in_any_format else adds.format.name}"


def addend_text(adds: Accumulator) -> str:
    if adds.c_last:
        return "is added last"
    return f"takes in the sum of {_every(adds.promotion)}" if adds.promotion else "starts the running sum"


def order_text(adds: Accumulator) -> str:
    if len(adds.order) == 1:
        return "from the first lane to the last"
    lanes = ", ".join(map(str, adds.order[:_SHOWN])) + (" and so on" if len(adds.order) > _SHOWN else "")
    return f"in each {len(adds.order)} lanes: {lanes}"


def particulars(adds: Accumulator) -> list[str]:
    """What is unusual in an accumulator, beside its group, its fraction bits and its rounding."""
    stages = (
        f"first adds each {stage.terms} terms with {stage.fraction_bits} fraction bits"
        for stage in adds.stages
    )
    phrases = {
        f"widens the operands to {adds.widens_to and adds.widens_to.name}": adds.widens_to,
        "aligns by the products' own exponents": adds.exponents == Exponents.PRODUCT,
        "aligns by the scales' exponents alone": adds.exponents == Exponents.SCALES,
        f"takes the products {order_text(adds)}": len(adds.order) > 1,
        ", and ".join(stages): adds.stages,
        f"cuts terms {_ROUNDINGS[adds.cut]}": adds.cut != "toward_zero",
        "flushes subnormals": adds.flushes,
    }
    return [phrase for phrase, holds in phrases.items() if holds]


def inputs_text(path: Path) -> str:
    return ", ".join(format.name for format in path.inputs) or "any operands"


def evidence_text(path: Path) -> str:
    if path.captures:
        return f"Confirmed on captures: {path.captures}. {path.note}".strip()
    return f"Follows {path.source} only. {path.note}".strip() if path.source else path.note


def measured(adds: Accumulator, to: Format, length: int) -> dict[str, str]:
    """An accumulator's parameters, as entries of a result's `behaviour`."""
    bits = f"{adds.fraction_bits}, cut {_ROUNDINGS[adds.cut]}" if adds.fraction_bits else "all"
    if adds.fraction_bits and (adds.widens_to or adds.exponents != Exponents.OPERANDS):
        bits += f"; it {particulars(adds)[0]}"
    if (kept := fraction_bits(adds, to, length)) != adds.fraction_bits:
        bits += f", in the terms of a group. The running sum keeps {kept}."
    return {
        "group": group_text(adds),
        "fraction_bits": bits,
        "rounding": rounding_text(adds),
        "c": addend_text(adds),
        "order": order_text(adds),
    }


def doubts(alternatives: dict[str, list[Accumulator]], length: int) -> str:
    """The parameters of which more than one value fits."""
    doubtful = []
    groups = [other.group for other in alternatives["group"]]
    if length in groups:
        doubtful.append(f"a group of {ranges_text(groups)} or more products")
    elif len(groups) > 1:
        doubtful.append(f"a group of {ranges_text(groups)} products")
    if len(widths := [other.fraction_bits for other in alternatives["fraction_bits"]]) > 1:
        every = " or all" if None in widths else ""
        doubtful.append(f"{ranges_text([width for width in widths if width])}{every} fraction bits")
    for key, verb in (("cut", "cutting"), ("rounding", "rounding")):
        if len(ways := [_ROUNDINGS[getattr(other, key)] for other in alternatives[key]]) > 1:
            doubtful.append(f"{verb} {'in any way' if len(ways) == len(_ROUNDINGS) else ' or '.join(ways)}")
    if len(alternatives["c_last"]) > 1:
        doubtful.append("c first or last")
    return "; ".join(doubtful)
