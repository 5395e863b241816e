"""Reads a user's YAML file into a pydantic model, with the line of every mistake."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.catalog.migration import migrated

_MAX_BYTES = 1_000_000
_MAX_EXPANDED = 2 * _MAX_BYTES
_QUICK_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
"""The loader of the built-in file. It is much faster, but deep nesting would crash it."""
Model = TypeVar("Model", bound=BaseModel)
Place = tuple[str | int, ...]


class YamlFile:
    """A YAML file in which every scalar is text: `4` and `"4"` are the same, and `no` stays a name."""

    def __init__(self, path: Path, is_built_in: bool = False) -> None:
        self.path, self.is_built_in = path, is_built_in
        self._lines: dict[Place, int] = {}
        self._expanded = 0
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES + 1)
            if len(content) > _MAX_BYTES:
                raise InputError(f"{path}: the file is larger than the limit of 1 MB")
            root = yaml.compose(content, Loader=_QUICK_LOADER if is_built_in else yaml.BaseLoader)
            if not isinstance(root, yaml.MappingNode):
                raise InputError(f"{path}: the file is empty, or is not made of `key: value` lines")
            self._data = self._plain(root, ())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except RecursionError:
            raise InputError(f"{path}: nested too deeply, or an alias refers to itself") from None
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from None
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not UTF-8 text: {str(error).splitlines()[0]}") from None

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self._data)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and the misspelling is the cause.
            first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise self.error(first["loc"], _describe(first, model)) from None

    def error(self, place: Place, message: str) -> InputError:
        known = place
        while known and known not in self._lines:
            known = known[:-1]
        where = ".".join(str(part)[:64] for part in place)
        return InputError(f"{self.path}:{self._lines.get(known, 1)}: {where}: {message}")

    def _plain(self, node: yaml.Node, place: Place) -> Any:
        self._expanded += 10 + len(node.value)
        if self._expanded > _MAX_EXPANDED:
            raise InputError(f"{self.path}: too large once its YAML aliases are expanded")
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        return migrated(node.value, place, self.path)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(place, "a key must be plain text")
            key, line = key_node.value, key_node.start_mark.line + 1
            if place[-1:] == ("largest",):  # The one stored mapping whose keys are formats.
                key = migrated(key, place, self.path)
            first_line, self._lines[*place, key] = self._lines.get((*place, key)), line
            if key in own:
                raise self.error((*place, key), f"repeated key, first given on line {first_line}")
            own[key] = self._plain(value_node, (*place, key))
        parents = own.pop("<<", [])
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise self.error((*place, "<<"), "only a mapping can be merged")
            own = parent | own
        return {key: value for key, value in own.items() if value not in ("", "~", "null")}


def _describe(problem: Any, model: type[BaseModel]) -> str:
    if problem["type"] == "missing":
        return "this key is required"
    if problem["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        parts = (schema, *schema.get("$defs", {}).values())
        keys = {key for part in parts for key in part.get("properties", ())}
        given = str(problem["loc"][-1])
        nearest = get_close_matches(normal_name(given)[:100], keys - {given}, n=1)
        return "unknown key" + (f". Did you mean {nearest[0]}?" if nearest else " in this place")
    if problem["type"] in ("model_type", "dict_type"):
        return f"expected `key: value` lines, not {quoted(problem['input'])}"
    return f"{problem['msg'].removeprefix('Value error, ')}, not {quoted(problem['input'])}"
