"""Lists what programs may rely on. `python -m tests.release.surface` prints it, to pin a release."""

import dataclasses
import inspect
import json

from typer.main import get_command

import floatproof
from floatproof.cli import app


def signatures():
    floatproof.Report.model_rebuild()
    return {name: _parameters(getattr(floatproof, name)) for name in floatproof.__all__}


def _parameters(function):
    return [
        {"name": parameter.name, "kind": parameter.kind.name, "default": _default(parameter)}
        for parameter in inspect.signature(function).parameters.values()
    ]


def _default(parameter):
    return "required" if parameter.default is parameter.empty else repr(parameter.default)


def commands():
    program = get_command(app)
    return {
        name: {
            _label(parameter): {"required": parameter.required, "flag": _is_flag(parameter)}
            for parameter in command.params
        }
        for name, command in {"": program, **program.commands}.items()
    }


def _label(parameter):
    return parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.name.upper()


def _is_flag(parameter):
    return getattr(parameter, "is_flag", False)


def fields():
    """Those of the objects that the functions return."""
    samples = {
        "Format": floatproof.get_format("e4m3fn"),
        "block format": floatproof.get_format("mxfp4"),
        "Decoded": floatproof.decode(1, "fp4"),
        "Conversion": floatproof.explain(1, "fp4"),
        "quantized": floatproof.quantize([1.0], "mxfp4"),
    }
    return {name: [field.name for field in dataclasses.fields(sample)] for name, sample in samples.items()}


if __name__ == "__main__":
    print(json.dumps({"signatures": signatures(), "commands": commands(), "fields": fields()}, indent=1))
