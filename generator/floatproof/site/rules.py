"""The rule that a result was judged by, in sentences that a library's maintainer can check."""

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.exact.mode import Policy, Rounding
from floatproof.reports.schema import CONVERT, Result
from floatproof.site.recipes import scale_text

_ROUNDINGS: dict[str, str] = {
    Rounding.NEAREST_EVEN: "to nearest, with ties to even",
    Rounding.NEAREST_AWAY: "to nearest, with ties away from zero",
    Rounding.TOWARD_ZERO: "toward zero",
    Rounding.TOWARD_POSITIVE: "toward +infinity",
    Rounding.TOWARD_NEGATIVE: "toward -infinity",
    Rounding.TO_ODD: "to the neighbour with an odd code",
}
_POLICIES: dict[str, str] = {
    Policy.NONSATURATING: "Overflow gives infinity, or NaN in a format that has no infinity.",
    Policy.SATURATE: "Overflow and infinity give the largest value.",
    Policy.SATURATE_KEEP_INF: "Overflow gives the largest value, and infinity is kept.",
    Policy.WRAP: "Overflow wraps around.",
    Policy.INDEFINITE: "Overflow gives the integer that x86 calls indefinite.",
}


def as_sentence(words: str) -> str:
    return words and f"{words[0].upper()}{words[1:].removesuffix('.')}."


def rule_of(result: Result) -> str:
    """What a failing result was compared with."""
    if result.verdict == "error":
        return "A function must return a result for every input."
    if result.accuracy:
        return (
            f"The result must be finite, with an error of {result.behaviour.get('bound', 'the given limit')}."
        )
    if bound := result.behaviour.get("bound") or result.behaviour.get("judged"):
        return as_sentence(bound)
    if result.scale_rule:
        return _scale_rule(result.to, result.scale_rule[0])
    if result.units:
        return f"The sum must have the same bits as that of the matrix unit {result.units[0]}."
    exact = "input" if result.op == CONVERT else f"result of {result.op}"
    if not result.rounding:
        return f"The result must be the exact {exact}, rounded once if {result.to} cannot hold it."
    rounding = _ROUNDINGS.get(result.rounding, f"by the rule {result.rounding}")
    # Where several policies fit as well, none of them decides the result.
    policy = _POLICIES.get(result.overflow[0], "") if len(result.overflow) == 1 else ""
    return f"The exact {exact} is rounded once to {result.to}: {rounding}. {policy}".strip()


def _scale_rule(to: str, name: str) -> str:
    catalog = builtin_catalog()
    format: ScaledFormat | None = catalog.blocks.get(to) or catalog.scaled.get(to)
    if not format or name not in format.recipes:
        return f"The scale rule is {name}."
    return (
        f"The scale rule {name} computes {scale_text(format.recipes[name])}. Here amax is the block's "
        "largest magnitude. Each element is its input divided by its scales, and then rounded."
    )
