"""One way in which a user's C function is called: its parameters, and the loop that is compiled around it."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from floatproof.catalog.families import INTEGERS, Integer
from floatproof.operations.batch import Column
from floatproof.operations.shaped import ShapedTask
from floatproof.operations.task import Task

OURS = "floatproof_"
"""Starts the name of each variable in a compiled loop, so that none hides the user's function."""


class Form(Enum):
    SCALAR = auto()
    ARRAYS = auto()
    TENSOR = auto()


class Slot(NamedTuple):
    """A parameter or the result, as the protocol has it."""

    name: str
    """The loop's own parameter: an array such as in0 or out0, or a size."""
    type: str
    """The C type or, for a pointer, the type of an item."""
    column: Column | None = None
    """The slot's column. It is None for sizes and text, which are handed over as they are."""
    is_pointer: bool = False

    @property
    def is_output(self) -> bool:
        return self.name.startswith("out")

    @property
    def kind(self) -> str:
        """What the slot holds, as own_types.h and own_types.hpp call it."""
        assert self.column
        if self.is_pointer:
            return "Outputs" if self.is_output else "Inputs"
        if isinstance(self.column.format, Integer):
            return "Integer"
        return "Code" if self.type.endswith("_t") else "Float"

    @property
    def pointer_type(self) -> str:
        if self.is_output:
            return f"{self.type} *"
        return f"const {self.type} *" if self.column else f"{self.type}const *"

    @property
    def declared_type(self) -> str:
        return self.pointer_type if self.is_pointer else self.type


class Call(NamedTuple):
    symbol: str
    form: Form
    operands: tuple[Column, ...]
    results: tuple[Column, ...]
    axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, symbol: str, task: Task, array: bool) -> Self:
        if isinstance(task, ShapedTask):
            return cls(symbol, Form.TENSOR, (*task.operands,), (*task.results,), task.axes)
        form = Form.ARRAYS if array or not task.is_scalar else Form.SCALAR
        return cls(symbol, form, (*task.operands,), (*task.results,))

    @property
    def sizes(self) -> list[Slot]:
        """The parameters between the operands and the results: each axis's length, and then each stride."""
        strides = [f"{column.name}_{axis}_stride" for column in self.operands for axis in column.axes]
        return [*(Slot(axis, "size_t") for axis in self.axes), *(Slot(name, "ptrdiff_t") for name in strides)]

    @property
    def returned(self) -> Slot | None:
        """The slot of the return value. A scalar function returns its first result, and writes the rest."""
        return Slot("out0", c_type(self.results[0]), self.results[0]) if self.form is Form.SCALAR else None

    @property
    def parameters(self) -> list[Slot]:
        inputs = [
            Slot(
                f"in{index}", c_type(column), None if column.is_text else column, self.form is not Form.SCALAR
            )
            for index, column in enumerate(self.operands)
        ]
        outputs = [
            Slot(f"out{index}", c_type(column), column, True) for index, column in enumerate(self.results)
        ]
        if self.form is Form.TENSOR:
            return [*inputs, *self.sizes, *outputs]
        return [*inputs, *outputs[1:]] if self.returned else [*inputs, *outputs, Slot("n", "size_t")]

    @property
    def slots(self) -> list[Slot]:
        return [*self.parameters, *filter(None, [self.returned])]

    @property
    def prototype(self) -> str:
        result = self.returned.type if self.returned else "int" if self.form is Form.TENSOR else "void"
        return f"{result} {self.symbol}({', '.join(slot.declared_type for slot in self.parameters)})"

    def arguments(self, prefix: str = OURS) -> list[str]:
        if not self.returned:
            return [prefix + slot.name for slot in self.parameters]
        return [f"{'&' if slot.is_pointer else ''}{prefix}{slot.name}[{prefix}i]" for slot in self.parameters]

    def expression(self, arguments: Sequence[str]) -> str:
        return f"{self.symbol}({', '.join(arguments)})"

    @property
    def statement(self) -> str:
        """The call as a statement of a snippet, in which CALLED stands for the function."""
        expression = self._replace(symbol=CALLED).expression(self.arguments(""))
        return (
            f"for (size_t i = 0; i < n; i++) out0[i] = {expression};" if self.returned else f"{expression};"
        )

    def loop(self, name: str, expression: str) -> str:
        """A function over arrays. It also notes a result that a wider return type would hide."""
        if self.returned:
            parameters, body = self._replace(form=Form.ARRAYS).parameters, self._keeping(expression)
        else:
            parameters, body = self.parameters, f"{expression};"
        listed = ", ".join(f"{slot.declared_type} {OURS}{slot.name}" for slot in parameters)
        if self.form is Form.TENSOR:
            return f"int {name}({listed}) {{ return {body} }}"
        return f"void {name}({listed}) {{ floatproof_stray = 0; {body} }}"

    def _keeping(self, expression: str) -> str:
        result, output = c_type(self.results[0]), f"{OURS}out0[{OURS}i]"
        each = f"for (size_t {OURS}i = 0; {OURS}i < {OURS}n; {OURS}i++)"
        # Beyond an integer type's range, the low bits are what a cast would keep.
        if not result.endswith("_t") or self.results[0].format in INTEGERS:
            return f"{each} {output} = {expression};"
        fits = " || ".join(
            f"floatproof_code == (long long)({kind})floatproof_code" for kind in (result, result[1:])
        )
        keep = f"long long floatproof_code = {expression}; {output} = floatproof_code;"
        return f"{each} {{ {keep} floatproof_stray |= !({fits}); }}"


CALLED = "<function>"
"""Stands for the user's function in a snippet, until `calling` puts its name there."""


def c_type(column: Column) -> str:
    if column.is_text:
        return "const char *"
    if isinstance(column.format, Integer) and column.format.sign_bits:
        return f"int{column.bits}_t"
    return (column.format and column.format.c_type) or f"{column.dtype}_t"
