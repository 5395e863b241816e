"""One call of an ATen operator, with its arguments by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

PLACES = {"index", "indices", "mask", "condition", "boundaries", "sorted_sequence", "sorter"}
"""The names of the arguments that say where a move reads or writes."""


@dataclass(frozen=True)
class Call:
    function: Any
    args: Any
    kwargs: dict[str, Any]

    @cached_property
    def name(self) -> str:
        """The operator's name, which is also that of its version that works in place."""
        name = str(self.function.overloadpacket.__name__)
        return name if name.endswith("__") else name.removesuffix("_")

    @cached_property
    def named(self) -> dict[str, Any]:
        """Every argument, with the defaults."""
        schema = self.function._schema.arguments
        defaults = {item.name: item.default_value for item in schema if item.has_default_value()}
        return (
            defaults
            | {item.name: value for item, value in zip(schema, self.args, strict=False)}
            | self.kwargs
        )

    @cached_property
    def data(self) -> list[Any]:
        """The tensors whose values are read."""
        return self._tensors_in(lambda name: name not in PLACES)

    @cached_property
    def places(self) -> list[Any]:
        return self._tensors_in(PLACES.__contains__)

    @cached_property
    def tensors(self) -> list[Any]:
        return self.data + self.places

    @cached_property
    def written(self) -> list[Any]:
        """The tensors that the operator changes."""
        items = [
            item for item in self.function._schema.arguments if item.alias_info and item.alias_info.is_write
        ]
        return [x for x in tree_leaves([self.named.get(item.name) for item in items]) if x is not None]

    @cached_property
    def out_names(self) -> list[str]:
        return [item.name for item in self.function._schema.arguments if item.is_out]

    @property
    def is_random(self) -> bool:
        is_off = self.named.get("dropout_p") == 0 or self.named.get("train") is False
        return torch.Tag.nondeterministic_seeded in self.function.tags and not is_off

    def _tensors_in(self, is_wanted: Callable[[str], bool]) -> list[Any]:
        names = [item.name for item in self.function._schema.arguments if not item.is_out]
        leaves = tree_leaves([self.named.get(name) for name in filter(is_wanted, names)])
        return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    @property
    def is_elementwise(self) -> bool:
        return torch.Tag.pointwise in self.function.tags or "shift" in self.name or self.name == "_to_copy"

    @property
    def source(self) -> Any:
        """What a cast or a copy reads."""
        return self.named.get("src", self.args[0])

    @property
    def has_fractions(self) -> bool:
        """Whether a number among the arguments may need rounding. Every type holds the small integers."""
        operands = [
            self.named.get(item.name) for item in self.function._schema.arguments if _is_operand(item)
        ]
        numbers = [number for number in operands if isinstance(number, int | float)]
        has_floats = any(isinstance(x, float) for x in numbers) or any(
            x.is_floating_point() for x in self.tensors
        )
        return has_floats and any(abs(x) not in (*range(9), float("inf")) for x in numbers)

    @cached_property
    def _described(self) -> Any:
        """The result without its values, or None if its shape depends on them."""
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (self.args, self.kwargs))
        try:
            return self.function(*args, **(kwargs | {"device": "meta"} if "device" in self.named else kwargs))
        except (NotImplementedError, RuntimeError):
            return None

    @property
    def result_type(self) -> Any:
        if self.name in ("_to_copy", "copy"):
            return self.kwargs.get("dtype") or self.args[0].dtype
        return tree_leaves(self.run() if self._described is None else self._described)[0].dtype

    @property
    def gives_floats(self) -> bool:
        return any(
            isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
            for leaf in tree_leaves(self._described)
        )

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def with_operands(
        self, convert: Callable[[str, Any], Any], kinds: Any = torch.Tensor | int | float
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with a function of each operand's name and value in the place of that value."""
        schema = {item.name: item for item in self.function._schema.arguments}

        def converted(name: str, value: Any) -> Any:
            is_read = _is_operand(schema[name])
            return tree_map_only(kinds, partial(convert, name), value) if is_read else value

        return list(map(converted, schema, self.args)), {
            name: converted(name, x) for name, x in self.kwargs.items()
        }

    def in_float64(self, convert: Callable[[str, Any], Any]) -> "Call":
        """The same call on the CPU, on copies of other tensors. It changes none of the given ones."""
        args, kwargs = self.with_operands(convert, torch.Tensor)
        if self.written:
            args[0] = args[0].clone()
        if "device" in self.named:
            kwargs |= {"dtype": torch.float64, "device": "cpu"}
        return Call(self.function, args, kwargs)


def _is_operand(argument: Any) -> bool:
    return any(kind in str(argument.type) for kind in ("Tensor", "number"))
