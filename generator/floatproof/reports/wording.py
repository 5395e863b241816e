"""A result in plain text, for the terminal, JUnit, Markdown and assertion messages alike."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from textwrap import fill, indent
from typing import TypeVar

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import normal_name
from floatproof.catalog.recipe import Precision
from floatproof.reports.accuracy import error_text, inputs_text, measurements
from floatproof.reports.causes import UNPROVED
from floatproof.reports.schema import Example, Finding, Group, Report, Result, Shapes, TargetInfo

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)
WIDTH = 100
_KINDS = {
    "exact": "where no rounding is needed",
    "inexact": "between two values",
    "rounded": "where the sum needs rounding",
    "tie_after_even": "on a tie whose lower neighbour is even",
    "tie_after_odd": "on a tie whose lower neighbour is odd",
    "near_tie": "near a tie",
    "carry": "where rounding up carries into the exponent",
    "above_max": "just above the largest value",
    "overflow": "on overflow",
    "underflow": "on underflow",
    "zero": "on +0",
    "negative_zero": "on -0",
    "infinity": "on infinity",
    "quiet_nan": "on a quiet NaN",
    "signalling_nan": "on a signalling NaN",
    "nan_or_infinity": "with a NaN or an infinity in the input",
    "subnormal_input": "with a subnormal input",
    "subnormal_operand": "with a subnormal operand",
    "subnormal_result": "with a subnormal result",
    "subnormal_sum": "with a subnormal sum",
    "extreme_scales": "with very large or very small scales",
    "scale": "with a wrong scale",
    "tensor_scale": "with a wrong tensor scale",
    "elements": "in the elements",
    "nan_from_finite": "where finite inputs became NaN or Inf",
    "layout": "where the outputs have the wrong size or layout",
    "position": "that depend on the position in the array",
}
_ASPECTS = {
    "finite_overflow": "overflow gives",
    "overflow": "overflow gives",
    "infinity": "infinity gives",
    "nan": "NaN gives",
    "negative_zero": "-0 gives",
    "zero_block": "a block of zeros gives",
    "invalid": "Inf * 0 or Inf - Inf gives",
    "sum_of_negative_zeros": "a sum of -0s gives",
    "invalid_flag_for_zero_times_infinity_plus_nan": "invalid flag for 0 * Inf + NaN",
    "flags_for_signalling_nan": "flags for a signalling NaN",
    "judged": "tolerance",
    "bound": "error bound",
    "floor": "minimum scale",
    "near_ties": "elements very near a tie",
    "tensor_floor": "minimum tensor scale",
    "unsupported_shapes": "rejected shapes",
    "unsupported_views": "views not checked",
    "group": "adds",
    "fraction_bits": "fraction bits kept",
    "c": "the addend c",
    "order": "order of products",
    "cannot_tell_apart": "results would also fit",
}
"""The labels of a result's `behaviour`, where the key alone would be obscure."""
_OUTCOMES = {
    "max": "the largest finite value",
    "raises": "an exception",
    "no code": "an invalid code",
    "keeps to no rule": "follows no consistent rule",
    "gives x86's indefinite": "gives x86's integer indefinite value",
}
"""Plainer words for stored outcomes. Those stay as they are, because `diff` compares old reports with new."""
_UNSPECIFIED = {
    "nan": "NaN gives",
    "negative": "a negative number gives",
    "beyond_range": "overflow gives",
    "out_of_range": "out of range gives",
    "nan_or_infinity": "NaN or infinity gives",
    "extreme_scales": "an extreme scale gives",
}
_SINGULAR = {"are": "is", "have": "has", "differ": "differs"}
_ANY_CRITERION = "compared with"
_SHOWN_RANGES = 5
_SHOWN_EXAMPLES = 4
_SHOWN_RULES = 5
_SHOWN_REASONS = 5


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    """The items by their keys, with the largest group first."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nothing_checked(report: Report) -> str:
    reasons = [*dict.fromkeys(result.detail for result in report.results if result.detail)]
    shown = (
        "\n  ".join(reasons[:_SHOWN_REASONS])
        or "the target supports none of the requested formats and operations"
    )
    return f"nothing was checked: {shown}"


def first_line(report: Report) -> str:
    """The title, and for passes on whole tensors, how many shapes were checked."""
    shapes = [result.shapes for result in report.results if result.shapes and result.verdict == "pass"]
    total = Shapes(ran=sum(counts.ran for counts in shapes), refused=sum(counts.refused for counts in shapes))
    return f"{title(report)}: {total}" if shapes else title(report)


def headline(result: Result) -> str:
    if result.verdict == "pass" and result.allowed:
        return f"pass, allowing {', '.join(result.allowed)}"
    if result.verdict != "fail":
        words = f"{result.verdict}: {result.detail}" if result.detail else result.verdict
        return (
            f"{words}. Among the results that it did return: {_wrong_counts(result)}"
            if result.mismatches
            else words
        )
    return _wrong_counts(result)


def _wrong_counts(result: Result) -> str:
    cause = f"cause {named}" if (named := causes(result)) else "no cause found"
    if not result.mismatches and result.sweep:
        return (
            f"{counted(result.sweep.vector_mismatches, 'test vector')} wrong, but no input of this shard, "
            f"{cause}"
        )
    counts = [f"{count:,} of {total:,} {unit}" for unit, (count, total) in _in_blocks(result).items()]
    return f"{' and '.join(counts) or f'{result.mismatches:,} of {result.checked:,}'} wrong, {cause}"


def _in_blocks(result: Result) -> dict[str, tuple[int, int]]:
    """The wrong and the judged number of each unit, where a case is a block."""
    counts: dict[str, tuple[int, int]] = {}
    for finding in result.findings:
        if not (finding.allowed or finding.unit in ("results", "flags") or result.setting.tensors):
            counts[finding.unit] = counts.get(finding.unit, (0,))[0] + finding.count, finding.out_of
    return counts


def wrong(result: Result) -> str:
    """The count of wrong results. A shard whose own range has none gives that of the vectors."""
    if not result.mismatches and result.sweep and result.sweep.vector_mismatches:
        return f"{result.sweep.vector_mismatches:,} (vectors)"
    counts = [f"{count:,} {unit}" for unit, (count, _) in _in_blocks(result).items()]
    return ", ".join(counts) or f"{result.mismatches:,}{' values' * bool(result.setting.tensors)}"


def max_ulp(result: Result) -> str:
    return "" if result.max_ulp is None else error_text(result.max_ulp)


def causes(result: Result) -> str:
    """A result's causes, the largest first. What no cause explains has its place among them."""
    named = [finding.cause for finding in result.findings if not finding.allowed]
    if result.cause:
        return "+".join(dict.fromkeys("+".join(filter(None, [*named, result.cause])).split("+")))
    if any(named):
        return ", ".join(dict.fromkeys(cause or "unexplained" for cause in named))
    # A stored report may have no findings.
    parts = {group.kind: group.cause for group in result.groups if group.cause}
    return ", ".join(
        f"{cause} (in part)" if part == cause else f"{cause} ({part} only)" for part, cause in parts.items()
    )


def verdict(result: Result) -> str:
    return "pass (allowed)" if result.verdict == "pass" and result.allowed else result.verdict


def policy(result: Result) -> str:
    """What a result was judged by: its recipes, its units, a bound, or its overflow policies."""
    if len(rules := result.scale_rule or result.units) > _SHOWN_RULES:
        return f"{', '.join(rules[: _SHOWN_RULES - 1])} or {len(rules) - _SHOWN_RULES + 1} more"
    if rules:
        return " or ".join(rules)
    if result and result.accumulator:
        return "an unlisted unit"
    if (result or result.accuracy) and result.is_bounded:
        return "an error bound"
    if "judged" in result.behaviour:
        return "" if result.deviates else "a tolerance"
    return "any" if len(result.overflow) == 3 else " or ".join(result.overflow)


def policy_heading(results: Iterable[Result]) -> str:
    """The heading of a column of `policy`, as specific as its cells allow."""

    def heading(result: Result) -> str:
        if result.scale_rule:
            return "scale recipe"
        if result.units or result.accumulator:
            return "matrix unit"
        return _ANY_CRITERION if result.is_bounded or "judged" in result.behaviour else "overflow policy"

    headings = {heading(result) for result in results if policy(result)}
    return headings.pop() if len(headings) == 1 else _ANY_CRITERION


def totals(report: Report) -> str:
    verdicts = [result.verdict for result in report.results]
    counts = {
        verdict: verdicts.count(verdict) for verdict in ("pass", "fail", "error", "unproved", "unsupported")
    }
    words = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    return f"{words}, allowing {', '.join(report.allowed)}" if report.allowed else words


def title(report: Report) -> str:
    target = report.target
    shard = f"(shard {report.shard.index}/{report.shard.count})" if report.shard else None
    return " ".join(
        filter(None, (target.name, target.version, target.device and f"on {target.device}", shard))
    )


def observations(result: Result) -> list[tuple[str, str]]:
    """What the target did, with a label for each. What no rule specifies comes last."""
    # Truncation, for one, turns some tiny values into zero without flushing anything.
    has_zeros_from_another_cause = result.cause and "flushes_subnormals" not in result.cause
    seen = [
        (
            _ASPECTS.get(aspect, aspect.replace("_", " ")),
            " or ".join(_OUTCOMES.get(word, word) for word in outcome.split(" or ")),
        )
        for aspect, outcome in result.behaviour.items()
        if not (outcome == "flushed or kept" and has_zeros_from_another_cause)
    ]
    if result.accuracy:
        seen += measurements(result.accuracy)
    if result.bound and not result.mismatches:
        seen.append(
            ("bound used", f"{result.bound.used:.0%} at most, not counting the rounding of the result")
        )
    return seen + [
        (f"{_UNSPECIFIED.get(case, f'{case} gives')} (unspecified)", outcome)
        for case, outcome in result.unspecified.items()
    ]


def sentence(finding: Finding) -> str:
    if finding.cause:
        return f"{finding.cause}{' (allowed)' * finding.allowed}: {finding.detail}"
    return f"{'wrong flags' if finding.unit == 'flags' else 'unexplained'}: {finding.detail}"


def extent(finding: Finding) -> str:
    """How many results it is about and, if it has no cause, where they lie."""
    unit, state = finding.unit, "differ" if finding.allowed else "are wrong"
    if finding.cause == UNPROVED:
        state = "could not be checked"
    elif unit == "flags":
        unit, state = "results", "have other flags" if finding.allowed else "have wrong flags"
    if (finding.count or finding.vector_count) == 1:
        verb, _, rest = state.partition(" ")
        state = f"{_SINGULAR.get(verb, verb)} {rest}".strip()
    count = f"{finding.count:,} of {finding.out_of:,} {unit} {state}"
    if finding.vector_count and not finding.count:
        count = f"{finding.vector_count:,} of the test vectors {state}"
    elif not finding.count:
        count = "its results are counted under the other causes"
    is_told = finding.cause or finding.unit != "results" or finding.where == ["results"]
    return count if is_told else f"{count} ({', '.join(finding.where)})"


def findings(result: Result) -> str:
    """Everything about a deviation: its causes, where they show, and how to see one again."""
    lines = [f"{sentence(finding)}. {extent(finding)}" for finding in result.findings]
    if result.verdict == "fail" and not any(finding.cause for finding in result.findings) and result.detail:
        lines.append(result.detail)
    if result.accuracy:
        inputs = (f"{f.cause or 'unexplained'}: {inputs_text(f.inputs)}" for f in result.findings if f.inputs)
        lines += [f"wrong inputs, {line}" for line in inputs]
        lines += [f"{label}: {value}" for label, value in observations(result)]
    elif result.sweep and result.sweep.ranges:
        shown = [
            span.first if span.first == span.last else f"{span.first}-{span.last}"
            for span in result.sweep.ranges
        ]
        more = ", ..." if len(shown) > _SHOWN_RANGES else ""
        lines.append(f"wrong inputs: {', '.join(shown[:_SHOWN_RANGES])}{more}")
    if result.sweep and result.groups:
        lines.append("The next counts cover only the test vectors, not the exhaustive run.")
    lines += map(_group, result.groups)
    snippet = []
    if result.examples:
        first, *others = result.examples[:_SHOWN_EXAMPLES]
        lines += in_full(first)
        lines += map(_in_brief, others)
        snippet = ["  to reproduce:", indent(first.snippet, "      ")] if first.snippet else []
    return "\n".join([headline(result), *(wrapped(line, "  ") for line in lines), *snippet])


def wrapped(line: str, margin: str = "") -> str:
    """A line wrapped to the page. If it has a label, which two spaces end, it goes on under its text."""
    label = re.match(r".{1,40}?  +", line)
    hanging = margin + " " * (label.end() if label else len(margin))
    return "\n".join(
        fill(part, WIDTH, initial_indent=margin, subsequent_indent=hanging, break_on_hyphens=False)
        for part in line.split("\n")
    )


def _group(group: Group) -> str:
    words = " ".join(filter(None, [counted(group.count, "wrong case"), _KINDS.get(group.kind)]))
    ends = {group.smallest, group.largest}
    if "nan" in ends or ends in ({"0"}, {"inf"}):
        return words
    if len(ends) == 1:
        return f"{words} (magnitude {group.smallest})"
    return f"{words} (magnitudes from {group.smallest} to {group.largest})"


def _result(codes: str | None, value: str) -> str:
    """A code with its value. A whole block's codes are left to the report and the snippet."""
    return value if " " in (codes or "") else f"{codes} ({value})"


def _input(example: Example) -> str:
    shown = _result(example.input, example.input_value) if example.input_value else example.input
    return shown + (f", {example.where}" if example.where else "")


def _in_brief(example: Example) -> str:
    if example.got is None:
        return f"also      {_input(example)}: {example.reason}"
    got, expected = _result(example.got, example.got_value), _result(example.expected, example.expected_value)
    if example.got_flags != example.expected_flags:
        got, expected = f"{got} [{example.got_flags}]", f"{expected} [{example.expected_flags}]"
    return f"also      {_input(example)}: got {got}, expected {expected}"


def in_full(example: Example) -> list[str]:
    fields = {
        "input": _input(example),
        "between": " and ".join(example.neighbours) if len(example.neighbours) == 2 else "",
        "got": example.got and _result(example.got, example.got_value),
        "expected": example.expected and _result(example.expected, example.expected_value),
        "flags": example.got_flags and f"got [{example.got_flags}], expected [{example.expected_flags}]",
        "because": example.reason,
        "wrong": example.extent,
    }
    lines = [f"{label:9} {text}" for label, text in fields.items() if text]
    return lines + [f"{'' if index else 'map':9} {line}" for index, line in enumerate(example.map)]


def passes_by_own_recipe(target: TargetInfo, result: Result) -> bool:
    """Whether a pass rests on a recipe from that same library, and on no exact rule from elsewhere."""
    if result.verdict != "pass" or not result.scale_rule or "judged" in result.behaviour:
        return False
    names = {normal_name(name) for name in (target.name, result.entry) if name}
    fitting = [recipe for recipe in builtin_catalog().recipes if recipe.name in result.scale_rule]
    others = [
        recipe for recipe in fitting if names.isdisjoint(map(normal_name, recipe.writer.split(" and ")))
    ]
    return len(others) < len(fitting) and not any(recipe.precision == Precision.EXACT for recipe in others)


def remarks(target: TargetInfo, results: Iterable[Result]) -> list[str]:
    """The notes of some results, each once."""
    notes = []
    for result in results:
        notes += result.notes
        if passes_by_own_recipe(target, result):
            notes.append(
                f"The recipe {' or '.join(result.scale_rule)} was derived from this same library. "
                "So a match with that recipe shows only that the library has not changed. "
                "It is not an independent check."
            )
    return list(dict.fromkeys(notes))
