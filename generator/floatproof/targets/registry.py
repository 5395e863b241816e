"""One small module for each library or transport. A library is imported only by its own module."""

from difflib import get_close_matches
from importlib import import_module

from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.targets.base import Target, TargetSpec

BUILT_IN = (
    *("numpy", "ml_dtypes", "torch", "jax", "onnx", "onnxruntime", "gfloat", "cuda", "x86"),
    *("torchao", "gguf", "floatproof"),
)
DEVICE_TARGETS = ("torch", "cuda")
_ALIASES = {"f16c": "x86", "avx512_bf16": "x86", "nvidia": "cuda"}
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".so", ".dylib")


def module_for(spec: TargetSpec) -> str:
    if not isinstance(spec.what, str):
        return "python"
    if spec.what.startswith("exec:"):
        return "program"
    if ":" in spec.what:
        file = spec.what.rpartition(":")[0]
        return "c" if file.endswith(_COMPILED) or ".so." in file else "python"
    name = _ALIASES.get(normal_name(spec.what), normal_name(spec.what))
    if name in BUILT_IN:
        return name
    if spec.what.endswith((".py", *_COMPILED)):
        raise InputError(f"name the function too, as in {spec.what}:convert")
    nearest = get_close_matches(name[:100], BUILT_IN, n=1)
    raise InputError(
        f"unknown target {quoted(spec.what)}. {f'Did you mean {nearest[0]}? ' if nearest else ''}"
        f"A target is one of {', '.join(BUILT_IN)}; or file.py:function, module:function, file.c:symbol, "
        "lib.so:symbol, exec:COMMAND or profile.yaml."
    )


def open_target(spec: TargetSpec) -> Target:
    name = module_for(spec)
    folder = "libraries" if name in BUILT_IN else "transports"
    try:
        kind: type[Target] = import_module(f"floatproof.targets.{folder}.{name}").TARGET
    except ImportError as error:
        needed = (error.name or name).partition(".")[0]
        raise InputError(
            f"the {name} target needs the package {needed}: pip install {needed} ({error})"
        ) from None
    if spec.device not in (None, "cpu") and name not in DEVICE_TARGETS:
        raise InputError("only the torch and cuda targets take --device")
    return kind(spec)
