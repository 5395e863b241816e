"""A finding as Markdown, to paste into a library's tracker."""

from pathlib import PurePath
from textwrap import indent

from floatproof.site.libraries import Entry

_NAMED_IN_FULL = 8


def bug_report(entry: Entry) -> str:
    fault, first = entry.fault, entry.libraries[0]
    about, environment = first.about, first.report.environment
    touched = list(dict.fromkeys(result.subject for result in first.faults[fault]))
    if len(touched) > _NAMED_IN_FULL + 1:
        touched[_NAMED_IN_FULL:] = [f"and {len(touched) - _NAMED_IN_FULL} more"]
    # Nothing in a report's own snippet can close an indented block.
    code = indent(fault.snippet.strip(), "    ")
    if fault.shows_as:
        language = PurePath(about.file).suffix.removeprefix(".")
        how_to_run = f"Save it as `{about.file}`, and run `{about.run}`. {about.where}".strip()
        code = f"```{language}\n{fault.snippet.strip()}\n```\n\n{how_to_run}"
    facts = {
        "Version": "; ".join(library.title for library in entry.libraries if library.release),
        "System": ", ".join(filter(None, [environment.platform, environment.cpu])),
        "Input": fault.input,
        "Actual": fault.got,
        "Expected": fault.right,
        "Already reported": fault.reported,
        "Affects": "; ".join(touched),
    }
    listed = "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)
    basis = "The expected result comes from exact arithmetic, by the conformance suite Floatproof."
    return "\n\n".join(filter(None, [f"### {fault.title}", code, listed, fault.known, basis]))
