"""The list of built-in targets, and the way from what a user names to an Implementation."""

from difflib import get_close_matches
from importlib import import_module

from floatproof.catalog.errors import InputError, normal_name, quoted
from floatproof.targets.base import Implementation, Target

BUILT_IN = {
    "numpy": "NumPy",
    "ml_dtypes": "MlDtypes",
    "torch": "Torch",
    "jax": "Jax",
    "tensorflow": "TensorFlow",
    "mlx": "Mlx",
    "onnx": "OnnxReference",
    "onnxruntime": "OnnxRuntime",
    "gfloat": "Gfloat",
    "cuda": "Cuda",
    "x86": "X86",
    "compiler": "Compiler",
    "torchao": "Torchao",
    "compressed_tensors": "CompressedTensors",
    "gguf": "Gguf",
    "bitsandbytes": "Bitsandbytes",
    "floatproof": "OwnArrayPath",
}
"""Each built-in target's module in libraries/, with the name of its class."""
_TRANSPORTS = {"python": "PythonFunction", "c": "CFunction", "program": "Program"}
DEVICE_TARGETS = ("torch", "cuda", "python")
TAKING_DEVICES = "torch, cuda and Python functions"
_ALIASES = {"f16c": "x86", "avx512_bf16": "x86", "nvidia": "cuda", "_float16": "compiler"}
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".so", ".dylib")


def module_for(target: Target) -> str:
    if not isinstance(target.what, str):
        return "python"
    if target.what.startswith("exec:"):
        return "program"
    if ":" in target.what:
        file = target.file
        return "c" if file.endswith(_COMPILED) or ".so." in file else "python"
    name = _ALIASES.get(normal_name(target.what), normal_name(target.what))
    if name in BUILT_IN:
        return name
    if target.what.endswith((".py", *_COMPILED)):
        raise InputError(f"name the function too, as in {target.what}:convert")
    nearest = get_close_matches(name[:100], BUILT_IN, n=1)
    raise InputError(
        f"unknown target {quoted(target.what)}. {f'Did you mean {nearest[0]}? ' if nearest else ''}"
        f"A target is one of {', '.join(BUILT_IN)}; or file.py:function, module:function, file.c:symbol, "
        "lib.so:symbol, exec:COMMAND or profile.yaml."
    )


def open_target(target: Target) -> Implementation:
    name = module_for(target)
    folder, classes = ("libraries", BUILT_IN) if name in BUILT_IN else ("transports", _TRANSPORTS)
    try:
        module = import_module(f"floatproof.targets.{folder}.{name}")
    except ImportError as error:
        needed = (error.name or name).partition(".")[0]
        raise InputError(
            f"the {name} target needs the package {needed}: pip install {needed} ({error})"
        ) from None
    if target.device not in (None, "cpu") and name not in DEVICE_TARGETS:
        raise InputError(f"only the targets {TAKING_DEVICES} support --device")
    kind: type[Implementation] = getattr(module, classes[name])
    return kind(target)
