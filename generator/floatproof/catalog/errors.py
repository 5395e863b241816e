"""Floatproof's errors and warnings, and the helpers that word them."""

import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class InputError(ValueError):
    """The user's input cannot be used. The message says why, and where."""


class SelfCheckError(RuntimeError):
    """Two parts of Floatproof disagree, so it can blame no converter."""


class OptionWarning(UserWarning):
    """An option does not do what it seems to. It is no error, so that the scripts which pass it still run."""


def missing_extra(need: str, extra: str) -> InputError:
    """The error for a package that one of Floatproof's extras installs. `need` says what needs which."""
    python = shlex.quote(sys.executable)
    return InputError(f"{need}. To install it, run: {python} -m pip install 'floatproof[{extra}]'")


def warn(message: str) -> None:
    warnings.warn(message, OptionWarning, stacklevel=2)


def warn_unused(reason: str, **options: object) -> None:
    """Warn of each option that was given, and does nothing here."""
    for name, value in options.items():
        if value is not None and value is not False:
            warn(f"--{name.replace('_', '-')} does nothing {reason}")


def quoted(text: object, limit: int = 60) -> str:
    """A user's text, cut to fit in a message."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "...")


def printable(text: str) -> str:
    """The text with control characters spelt out, so that it cannot steer a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def normal_name(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def choose(what: str, name: object, choices: Iterable[str]) -> str:
    """The one of `choices` that `name` spells, whatever its case and dashes."""
    known = list(choices)
    key = normal_name(str(name))
    if key in known:
        return key
    nearest = get_close_matches(key[:100], known, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    raise InputError(f"unknown {what} {quoted(name)}. {hint}The choices are {', '.join(known)}.")
