"""The built-in conventions and facts about layers, with those of a user's catalog."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from floatproof.catalog.catalog import Catalog, builtin_catalog
from floatproof.catalog.convention import Convention, conventions_in
from floatproof.catalog.schema import CatalogFile, LayersEntry
from floatproof.catalog.yamlfile import YamlFile


class Declared(NamedTuple):
    catalog: Catalog
    conventions: list[Convention]
    """The user's come first."""
    layers: LayersEntry

    @classmethod
    def of(cls, catalog: Catalog) -> "Declared":
        conventions, layers = _built_in()
        kept = [one for name, one in conventions.items() if name not in catalog.conventions]
        entries = [*catalog.layers, layers]
        joined = {
            key: [item for one in entries for item in getattr(one, key)] for key in LayersEntry.model_fields
        }
        return cls(catalog, [*catalog.conventions.values(), *kept], LayersEntry.model_validate(joined))


@cache
def _built_in() -> tuple[dict[str, Convention], LayersEntry]:
    file = YamlFile(Path(__file__).with_name("conventions.yaml"), is_built_in=True)
    content = file.parse(CatalogFile)
    assert content.layers is not None
    return conventions_in(file, content, builtin_catalog().find), content.layers
