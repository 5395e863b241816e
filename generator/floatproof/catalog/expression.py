"""The formulas of a recipe, such as `max(a, 1e-4) / M`, read into trees."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

from floatproof.catalog.errors import InputError, quoted

Expression = Fraction | str | tuple[Any, ...]
"""A number, a name, or an operation's name followed by its operands."""

CONSTANTS = ("M", "P", "p", "S", "S_normal", "S_least", "eps", "float32_max")
CASTS = ("source", "stored", "float32", "bfloat16", "float16")
_FUNCTIONS = dict.fromkeys((*CASTS, "floor2", "ceil2", "nearest2", "overflows"), 1)
_FUNCTIONS |= {"min": 2, "max": 2, "round": 2}
_OPERATORS = {ast.Add: "add", ast.Mult: "multiply", ast.Div: "divide"}
WORDS = {
    "x": ("x", "The absolute value of one input. The element keeps the input's sign."),
    "a": ("amax", "The largest absolute value in the block."),
    "A": ("tensor_amax", "The largest absolute value in the whole tensor."),
    "s": ("scale", "The block's scale, after it was rounded to the scale format."),
    "g": ("tensor_scale", "The scale of the whole tensor."),
    "M": ("element_max", "The largest value of the element format."),
    "P": ("element_max_pow2", "The largest power of two in the element format."),
    "p": ("element_mantissa_bits", "The number of mantissa bits in the element format."),
    "S": ("scale_max", "The largest value of the scale format."),
    "S_normal": ("scale_min_normal", "The smallest normal value of the scale format."),
    "S_least": ("scale_min", "The smallest positive value of the scale format."),
    "eps": ("input_eps", "The gap between 1 and the next value in the inputs' dtype."),
    "float32_max": ("float32_max", "The largest float32 value."),
    "source": ("to_input_dtype", "Rounds to the inputs' dtype, such as bfloat16."),
    "stored": ("to_scale_format", "Rounds to the scale format."),
    "floor2": ("floor_pow2", "Rounds down to a power of two."),
    "ceil2": ("ceil_pow2", "Rounds up to a power of two."),
    "nearest2": ("nearest_pow2", "Returns 2^round(log2(value)). The log2 is computed in the inputs' dtype."),
    "round": ("round_mantissa", "round_mantissa(value, n) rounds the value to n mantissa bits."),
    "overflows": ("overflows", "True if the argument would round to more than element_max."),
}
"""For each name in a formula, a longer name that explains itself, and its meaning."""
_MAX_TEXT = 500
_MAX_PARTS = 200
_MAX_POWER = 1100


class Language(NamedTuple):
    """What one kind of formula may contain."""

    functions: Mapping[str, int]
    """The number of arguments of each function."""
    constants: tuple[str, ...] = ()
    symbols: Mapping[str, str] = {}
    """The short name that each longer one stands for."""
    is_signed: bool = True


_OF_MAGNITUDES = Language(
    _FUNCTIONS, CONSTANTS, {word: symbol for symbol, (word, _) in WORDS.items()}, is_signed=False
)


def parse_expression(
    text: str, steps: Mapping[str, Expression], variables: Iterable[str], language: Language = _OF_MAGNITUDES
) -> Expression:
    """A formula's tree: `max(a, 1e-4) / M` is ("divide", ("max", "a", Fraction(1, 10000)), "M").

    Each step's name is replaced by its tree. `variables` are the names that may remain.
    """
    if len(text) > _MAX_TEXT:
        raise InputError(f"a formula may have at most {_MAX_TEXT} characters")
    try:
        # Python would read the rest as a comment.
        if "#" in text:
            raise SyntaxError
        parsed = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval")
        tree = _tree(parsed.body, steps, language)
    except (SyntaxError, RecursionError):
        raise InputError(f"{quoted(text)} is not a formula such as max(a, 1e-4) / M") from None
    parts = list(islice(parts_of(tree), _MAX_PARTS + 1))
    if len(parts) > _MAX_PARTS:
        raise InputError(f"with its steps written out, a formula may have at most {_MAX_PARTS} parts")
    known = [*variables, *steps, *language.constants]
    for part in parts:
        if isinstance(part, str) and part not in known:
            raise InputError(f"{quoted(part)} is not known here. The names are {', '.join(known)}.")
    return tree


def in_words(text: str) -> str:
    """A formula with the longer names: `stored(a / M)` is `to_scale_format(amax / element_max)`."""
    return re.sub(r"\b[A-Za-z_]\w*", lambda name: WORDS.get(name[0], (name[0],))[0], text)


def parts_of(tree: Expression) -> Iterator[Expression]:
    yield tree
    for operand in tree[1:] if isinstance(tree, tuple) else ():
        yield from parts_of(operand)


def _tree(node: ast.expr, steps: Mapping[str, Expression], language: Language) -> Expression:
    def trees(*nodes: ast.expr) -> list[Expression]:
        return [_tree(child, steps, language) for child in nodes]

    functions, _, symbols, is_signed = language
    match node:
        case ast.Name(name):
            return steps.get(name, symbols.get(name, name))
        case ast.Constant() | ast.BinOp(op=ast.Pow()):
            return _number(node)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], *trees(left, right)
        case ast.BinOp(left, ast.Sub(), right) if is_signed:
            return "subtract", *trees(left, right)
        case ast.UnaryOp(ast.USub(), operand) if is_signed:
            return "negative", *trees(operand)
        case ast.IfExp(test, then, otherwise):
            return "choose", *trees(test, then, otherwise)
        case ast.BoolOp(ast.Or(), values):
            return reduce(lambda first, second: ("choose", first, first, second), trees(*values))
        case ast.BoolOp(ast.And(), values):
            return reduce(lambda first, second: ("choose", first, second, first), trees(*values))
        case ast.Compare(left, [ast.Lt() | ast.Gt() | ast.LtE() | ast.GtE() | ast.Eq() as relation], [right]):
            operands = trees(right, left) if isinstance(relation, ast.Gt | ast.GtE) else trees(left, right)
            if isinstance(relation, ast.Eq):
                return "equal", *operands
            return ("less" if isinstance(relation, ast.Lt | ast.Gt) else "at_most"), *operands
        case ast.Call(ast.Name(name), arguments, []):
            name = symbols.get(name, name)
            if name not in functions:
                raise InputError(
                    f"unknown function {quoted(name)}. The functions are {', '.join(functions)}."
                )
            if len(arguments) != functions[name]:
                raise InputError(
                    f"{name} takes {'one argument' if functions[name] == 1 else 'two arguments'}"
                )
            return name, *trees(*arguments)
    operators = "has numbers, names, +, -, * and /" if is_signed else "works on magnitudes, with +, * and /"
    raise InputError(f"{quoted(ast.unparse(node))} cannot be used. A formula {operators}")


def _number(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool) and value < 1e308:
            return Fraction(repr(value))
        case ast.BinOp(ast.Constant(int(2 | 10 as base)), _, ast.Constant(int(power))) if power <= _MAX_POWER:
            return Fraction(base) ** power
        case ast.BinOp(base, operator, ast.UnaryOp(ast.USub(), ast.Constant() as power)):
            return 1 / _number(ast.BinOp(base, operator, power))
    raise InputError(
        f"{quoted(ast.unparse(node).replace('**', '^'))} is not a number such as 6, 1e-4 or 2^-9"
    )
