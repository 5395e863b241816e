"""Whether a pass is evidence: a recipe that was taken from a library is bound to fit that library."""

from collections.abc import Iterable

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import normal_name
from floatproof.catalog.recipe import Precision
from floatproof.reports.schema import Result, TargetInfo


def passes_by_own_recipe(target: TargetInfo, result: Result) -> bool:
    """Whether a pass rests on a recipe from that same library, and on no exact rule from elsewhere."""
    if result.verdict != "pass" or not result.scale_rule:
        return False
    names = {normal_name(name) for name in (target.name, result.entry) if name}
    fitting = [recipe for recipe in builtin_catalog().recipes if recipe.name in result.scale_rule]
    others = [
        recipe for recipe in fitting if names.isdisjoint(map(normal_name, recipe.writer.split(" and ")))
    ]
    return len(others) < len(fitting) and not any(recipe.precision == Precision.EXACT for recipe in others)


def remarks(target: TargetInfo, results: Iterable[Result]) -> list[str]:
    """All that a reader must know about some results, each once."""
    notes = []
    for result in results:
        notes += result.notes
        if passes_by_own_recipe(target, result):
            notes.append(
                f"A pass by the recipe {' or '.join(result.scale_rule)} is no independent evidence: "
                "Floatproof took that recipe from this same library. It shows that the library is "
                "consistent, and has not changed."
            )
    return list(dict.fromkeys(notes))
