"""Reads the types of a function's parameters from C text, since C has no way to ask for them.

The compiler checks whatever is read here, so a misreading is never called.
"""

import re

_NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | extern\s*"C"\s*\{? | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | ^[ \t]*\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_IN_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_NO_PART_OF_A_TYPE = re.compile(rf"\b(?:register|(?:__)?restrict(?:__)?)\b|__attribute__\s*{_IN_BRACKETS}")
_QUALIFIERS = {"const", "volatile", "struct", "union", "enum"}
_KEYWORDS = {"char", "short", "int", "long", "signed", "unsigned", "float", "double", "const", "volatile"}


def parameter_types(text: str, function: str) -> list[str] | None:
    """The parameter types in the function's first declaration that has any."""
    code = _NOT_CODE.sub(" ", text)
    for match in re.finditer(rf"\b{re.escape(function)}\b[\s)]*({_IN_BRACKETS})", code):
        is_in_a_body = code.count("{", 0, match.start()) > code.count("}", 0, match.start())
        if not is_in_a_body and (listed := _NO_PART_OF_A_TYPE.sub(" ", match[1][1:-1]).strip()):
            return [_without_name(parameter) for parameter in listed.split(",")]
    return None


def _without_name(parameter: str) -> str:
    declarator, arrays = re.subn(r"\[.*\]", "", parameter, flags=re.DOTALL)
    words = re.findall(r"\w+|\S", declarator)
    has_a_type_before = any(word not in _QUALIFIERS for word in words[:-1])
    if has_a_type_before and words[-1].isidentifier() and words[-1] not in _KEYWORDS:
        words.pop()
    return " ".join([*words, "*"] if arrays else words)
