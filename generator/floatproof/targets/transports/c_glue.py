"""The code between Floatproof's arrays and a user's functions, and what it finds out about their types.

For the call with the index N, it exports the loop floatproof_loop_N, and the table floatproof_types_N.
That has an entry for each slot, which is filled where the function has a type of its own.
"""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path

from floatproof.catalog.errors import InputError
from floatproof.catalog.families import Integer
from floatproof.targets.c_call import Call, Slot
from floatproof.targets.native import HEADERS, CompileError, OwnTypes

C_HEADER, CPP_HEADER = Path(__file__).with_name("own_types.h"), Path(__file__).with_name("own_types.hpp")
"""The header that goes before the user's file, whose macros could disturb it."""
_EXPORTED = '__attribute__((visibility("default")))'
_MARK = "<call {}>"
"""The file that the compiler names, for an error in a call's own lines."""


class _Entry(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("room", ctypes.c_size_t))


def for_cpp(calls: Sequence[Call]) -> str:
    return _file([_cpp_call(index, call) for index, call in enumerate(calls)])


def for_c(calls: Sequence[Call], declared: Sequence[list[str] | None]) -> str:
    """The glue for a C file. `declared` has each function's parameter types, where those are known."""
    pairs = enumerate(zip(calls, declared, strict=True))
    return _file([_c_call(index, call, types) for index, (call, types) in pairs])


def for_pointers(calls: Sequence[Call]) -> str:
    """The glue for compiled functions. Each loop calls through the pointer floatproof_target_N."""
    through = [call._replace(symbol=f"(*floatproof_target_{index})") for index, call in enumerate(calls)]
    parts = [
        f"{_EXPORTED} {call.prototype};\n{_loop(index, call, call.expression(call.arguments()))}"
        for index, call in enumerate(through)
    ]
    return _file(parts)


def call_at_fault(error: CompileError) -> int | None:
    match = re.search(_MARK.format(r"(\d+)"), str(error))
    return int(match[1]) if match else None


def own_types(library: ctypes.CDLL, index: int, call: Call) -> OwnTypes:
    """The user's own type for each slot that has one. Raises InputError if a type cannot hold the bits."""
    table, found = (_Entry * len(call.slots)).in_dll(library, f"floatproof_types_{index}"), {}
    for position, (slot, entry) in enumerate(zip(call.slots, table, strict=True), 1):
        if slot.column and entry.name:
            found[slot.name] = _type_name(entry.name.decode())
            if entry.room != slot.column.dtype.itemsize:
                where = "its result" if slot == call.returned else f"its parameter {position}"
                raise InputError(_misfit(where, slot, found[slot.name], entry.room))
    return found


def _type_name(text: str) -> str:
    """A type's name. C++ gives it as the argument of a function template."""
    match = re.search(r"\[(?:with )?T = (.*)\]", text)
    return re.sub(r"(\{anonymous\}|\(anonymous namespace\))::", "", match[1] if match else text)


def _misfit(where: str, slot: Slot, name: str, room: int) -> str:
    assert slot.column
    held = slot.column.format.name if slot.column.format else f"the {slot.column.name}"
    shown = "a type" if name.startswith("__typeof__") else f"`{name}`"
    has = f"{where} {'points to' if slot.is_pointer else 'is'} {shown}"
    if room in (0, slot.column.dtype.itemsize):
        return f"{has}, which cannot {'receive' if slot.is_output else 'hold'} {held}"
    noun = (
        "wider signed"
        if isinstance(slot.column.format, Integer) and slot.column.format.sign_bits
        else "wider"
    )
    wider = "" if slot.is_pointer or slot.kind == "Float" else f", or a {noun} integer"
    return f"{has} of {_bytes(room)}, but {held} needs a type of {_bytes(slot.column.dtype.itemsize)}{wider}"


def _bytes(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"


def _file(parts: list[str]) -> str:
    marked = (f'#line 1 "{_MARK.format(index)}"\n{part}\n' for index, part in enumerate(parts))
    return "".join([HEADERS, f"{_EXPORTED} int floatproof_stray;\n", *marked])


def _loop(index: int, call: Call, expression: str) -> str:
    return f"{_EXPORTED} {call.loop(f'floatproof_loop_{index}', expression)}"


def _cpp_call(index: int, call: Call) -> str:
    table, probe, found = (f"floatproof_{word}_{index}" for word in ("types", "probe", "found"))

    def described(position: int, slot: Slot) -> str:
        return f"floatproof::Slot<{table}, {position}, floatproof::Kind::{slot.kind}, {slot.type}>"

    def passed(position: int, slot: Slot, argument: str) -> str:
        parameter = f"floatproof::Nth<{position}, {found}>::type"
        return f"(floatproof::Argument<{described(position, slot)}, {parameter}>::of({argument}))"

    def as_any_integer(slot: Slot) -> str:
        return (
            f"floatproof::AnyInteger<{slot.type}>"
            if slot.column and slot.kind == "Code"
            else slot.declared_type
        )

    pairs = enumerate(zip(call.parameters, call.arguments(), strict=True))
    expression = call.expression([passed(at, slot, one) if slot.column else one for at, (slot, one) in pairs])
    if call.returned:
        expression = f"floatproof::result<{described(len(call.parameters), call.returned)}>({expression})"
    plain = ", ".join(slot.declared_type for slot in call.parameters)
    integers = ", ".join(map(as_any_integer, call.parameters))
    lines = [
        _declaring_a_macro(call.symbol),
        f"FLOATPROOF_PROBE({probe}, {call.symbol});",
        f"using {found} = floatproof::Parameters<{probe}, floatproof::List<{integers}>, {plain}>::type;",
        f"{_EXPORTED} floatproof_type {table}[{len(call.slots)}];",
        f'extern "C" {_loop(index, call, expression)}',
    ]
    return "\n".join(lines)


def _declaring_a_macro(symbol: str) -> str:
    """A declaration that gives a macro with parameters a name, which it otherwise lacks."""
    if not symbol.isidentifier():
        return ""
    return (
        f'#ifdef {symbol}\n#pragma push_macro("{symbol}")\n#undef {symbol}\n'
        f'void {symbol}(floatproof::Macro);\n#pragma pop_macro("{symbol}")\n#endif'
    )


def _c_call(index: int, call: Call, declared: list[str] | None) -> str:
    types = declared or [slot.declared_type for slot in call.parameters]
    lines, entries, arguments = [], [], []

    def taken(slot: Slot, type: str, shown: str) -> tuple[str, str]:
        """A name for the type, and whether it is taken as it is."""
        assert slot.column
        name = f"floatproof_{slot.name}_{index}"
        lines.append(f"typedef {type} {name};")
        as_it_is = f"FLOATPROOF_{slot.kind}({name}, {slot.type}, {slot.column.bits})"
        entries.append(f'{{{as_it_is} ? 0 : "{shown}", FLOATPROOF_ROOM_{slot.kind}({name})}}')
        return name, as_it_is

    for slot, type, argument in zip(call.parameters, types, call.arguments(), strict=True):
        if not slot.column:
            entries.append("{0, 0}")
        elif slot.is_pointer:
            name, _ = taken(slot, f"__typeof__(*({type})0)", _item_type(type, slot))
            argument = f"({name} *){argument}"
        else:
            name, as_it_is = taken(slot, type, _unqualified(type))
            argument = f"FLOATPROOF_RECAST({as_it_is}, {name}, {argument})"
        arguments.append(argument)
    expression = call.expression(arguments)
    if call.returned:
        result = f"__typeof__({call.expression([f'*({type} *)0' for type in types])})"
        name, as_it_is = taken(call.returned, result, result)
        lines.append(f"FLOATPROOF_REQUIRE({call.symbol}, {name} (*)({', '.join(types)}));")
        kept = f"{name} floatproof_result = {expression};"
        recast = f"FLOATPROOF_RECAST({as_it_is}, {call.returned.type}, floatproof_result)"
        expression = f"__extension__({{ {kept} {recast}; }})"
    table = f"{_EXPORTED} struct floatproof_type floatproof_types_{index}[] = {{{', '.join(entries)}}};"
    return "\n".join([*lines, table, _loop(index, call, expression)])


def _unqualified(type: str) -> str:
    return " ".join(word for word in type.split() if word != "const")


def _item_type(pointer: str, slot: Slot) -> str:
    item, star, _ = pointer.rpartition("*")
    if not star:
        return f"__typeof__(((void)0, *({pointer})0))"
    return item.strip() if slot.is_output else _unqualified(item)
