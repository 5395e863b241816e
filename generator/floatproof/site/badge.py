"""An SVG badge for a report."""

from floatproof.site.libraries import Library
from floatproof.site.summary import summary_of
from floatproof.site.templating import environment

_CHARACTER_WIDTH, _PADDING, _LONGEST_LABEL = 6.6, 14, 48
_COLOURS = {
    "pass": "#1a7247",
    "fail": "#b3401a",
    "documented": "#2459c4",
    "recorded": "#666",
    "unproved": "#666",
    "unsupported": "#666",
}


def badge(library: Library) -> str:
    report = library.report
    verdict, summary = summary_of(library)
    label = f"floatproof: {library.label[:_LONGEST_LABEL]} {(report.target.version or '')[:_LONGEST_LABEL]}"
    words = [label.strip(), summary]
    widths = [round(len(text) * _CHARACTER_WIDTH) + _PADDING for text in words]
    template = environment().get_template("badge.svg.j2")
    return template.render(words=words, widths=widths, colour=_COLOURS[verdict], padding=_PADDING)
