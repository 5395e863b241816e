from typing import Annotated

from typer import Argument

from floatproof.catalog.catalog import load_catalog
from floatproof.cli.options import CatalogFile
from floatproof.cli.terminal import print_fields, print_table, say


def units(
    name: Annotated[str | None, Argument(help="A unit's name.")] = None, catalog: CatalogFile = None
) -> None:
    """List the matrix units, or say how one of them adds."""
    from floatproof.operations.dot import wording

    known = load_catalog(catalog)
    if name is None:
        print_table(("unit", "is"), ((unit.name, unit.title) for unit in known.units.values()))
        return
    unit = known.unit(name)
    say(f"{unit.name}: {unit.title}" if unit.title else unit.name, "bold")
    for path in unit.paths:
        adds = path.accumulator
        say(f"\n{wording.inputs_text(path)} into {path.result.name if path.result else 'any format'}")
        print_fields(
            [
                ("it", wording.sentence(adds, adds.format)),
                ("rounds", wording.rounding_text(adds) if adds.mantissa_bits else ""),
                ("also", "; ".join(wording.particulars(adds))),
                ("instruction", path.instruction),
                ("evidence", wording.evidence_text(path)),
            ]
        )
