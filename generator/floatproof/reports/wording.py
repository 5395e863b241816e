"""A result in plain text, for the terminal, JUnit, Markdown and assertion messages alike."""

from textwrap import indent

from floatproof.reports.schema import Example, Report, Result

_SHOWN_RANGES = 5
_SHOWN_EXAMPLES = 4
_SHOWN_RULES = 5


def nothing_checked(report: Report) -> str:
    words = "nothing was checked: the target has nothing of what was asked for"
    if any(result.setting.flags for result in report.results):
        return f"{words}. No built-in library gives flags."
    if any(result.setting.rounding for result in report.results):
        return f"{words}. It may have no switch for that --rounding."
    return words


def headline(result: Result) -> str:
    if result.verdict != "fail":
        return f"{result.verdict}: {result.detail}" if result.detail else result.verdict
    cause = f"cause {named}" if (named := causes(result)) else "no cause found"
    if not result.mismatches and result.sweep:
        return (
            f"{result.sweep.vector_mismatches:,} wrong among the vectors, none in this shard's sweep, {cause}"
        )
    return f"{result.mismatches:,} of {result.checked:,} wrong, {cause}"


def wrong(result: Result) -> str:
    """A shard fails on the vectors even where its own range has no mismatch."""
    if not result.mismatches and result.sweep and result.sweep.vector_mismatches:
        return f"{result.sweep.vector_mismatches:,} (vectors)"
    return f"{result.mismatches:,}"


def causes(result: Result) -> str:
    """The cause, or failing that, those of the parts of a block that have one."""
    parts = {group.kind: group.cause for group in result.groups if group.cause}
    return result.cause or ", ".join(
        f"{cause} (in part)" if part == cause else f"{cause} ({part} only)" for part, cause in parts.items()
    )


def policy(result: Result) -> str:
    if len(rules := result.scale_rule or result.units) > _SHOWN_RULES:
        return f"{', '.join(rules[: _SHOWN_RULES - 1])} or {len(rules) - _SHOWN_RULES + 1} more"
    if rules:
        return " or ".join(rules)
    if result.setting.length and result.verdict == "pass":
        return "a fitted unit" if result.accumulator else "within the bound"
    if "judged" in result.behaviour:
        return "" if result.deviates else "no recipe"
    return "any" if len(result.overflow) == 3 else " or ".join(result.overflow)


def totals(report: Report) -> str:
    verdicts = [result.verdict for result in report.results]
    counts = {verdict: verdicts.count(verdict) for verdict in ("pass", "fail", "error", "unsupported")}
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)


def title(report: Report) -> str:
    target = report.target
    shard = f"(shard {report.shard.index}/{report.shard.count})" if report.shard else None
    return " ".join(
        filter(None, (target.name, target.version, target.device and f"on {target.device}", shard))
    )


def observations(result: Result) -> list[tuple[str, str]]:
    seen = [(aspect.replace("_", " "), outcome) for aspect, outcome in result.behaviour.items()]
    return seen + [
        (f"unspecified: {case.replace('_', ' ')}", outcome) for case, outcome in result.unspecified.items()
    ]


def findings(result: Result) -> str:
    """Everything about a deviation: its cause, where it shows, and how to see it again."""
    lines = [result.detail] if result.detail and result.verdict == "fail" else []
    if result.verdict == "error":
        lines.append("no other input was judged")
    if result.sweep and result.sweep.ranges:
        shown = [
            one.first if one.first == one.last else f"{one.first}-{one.last}" for one in result.sweep.ranges
        ]
        more = ", ..." if len(shown) > _SHOWN_RANGES else ""
        lines.append(f"wrong inputs: {', '.join(shown[:_SHOWN_RANGES])}{more}")
    if not result.cause:
        lines += [
            f"{group.count:,} {group.kind}, magnitudes {group.smallest} to {group.largest}"
            for group in result.groups
        ]
    if result.examples:
        first, *others = result.examples[:_SHOWN_EXAMPLES]
        lines += _in_full(first)
        lines += map(_in_brief, others)
        lines += ["to reproduce:", indent(first.snippet, "    ")] if first.snippet else []
    return "\n".join([headline(result), *(indent(line, "  ") for line in lines)])


def _result(codes: str | None, value: str) -> str:
    """A whole block is left to the report and the snippet."""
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


def _in_full(example: Example) -> list[str]:
    fields = {
        "input": _input(example),
        "between": " and ".join(example.neighbours) if len(example.neighbours) == 2 else "",
        "got": example.got and _result(example.got, example.got_value),
        "expected": example.expected and _result(example.expected, example.expected_value),
        "flags": example.got_flags and f"got [{example.got_flags}], expected [{example.expected_flags}]",
        "because": example.reason,
    }
    return [f"{label:9} {text}" for label, text in fields.items() if text]
