"""Whether a pass is evidence: a recipe that was taken from a library is bound to fit that library."""

import re

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import normal_name
from floatproof.catalog.recipe import Precision, Recipe
from floatproof.reports.schema import Report, Result


def passes_by_own_recipe(report: Report, result: Result) -> bool:
    """An exact rule from elsewhere that fits too is independent evidence."""
    if result.verdict != "pass":
        return False
    library = normal_name(result.entry or report.target.name)
    fitting = [recipe for recipe in builtin_catalog().recipes if recipe.name in result.scale_rule]
    others = [recipe for recipe in fitting if not _is_taken_from(library, recipe)]
    return len(others) < len(fitting) and not any(one.precision == Precision.EXACT for one in others)


def _is_taken_from(library: str, recipe: Recipe) -> bool:
    return library in map(normal_name, re.split(r" and (?:the )?| package", recipe.writer))


def caveat(report: Report, result: Result) -> str:
    """Nothing, unless it passes by its own recipe."""
    if not passes_by_own_recipe(report, result):
        return ""
    return (
        f"A pass by the recipe {' or '.join(result.scale_rule)} is no independent evidence: Floatproof took "
        "that recipe from this same library. It shows that the library is consistent, and has not changed."
    )


def remarks(report: Report) -> list[str]:
    """All that a reader must know about a report's results, each once."""
    every = (note for result in report.results for note in (*result.notes, caveat(report, result)))
    return list(dict.fromkeys(filter(None, every)))
