"""The reference and conformance suite for the small floats of machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Conversion",
    "Decoded",
    "Format",
    "Report",
    "assert_close",
    "assert_conforms",
    "audit",
    "check",
    "compute",
    "decode",
    "decode_array",
    "dequantize",
    "encode",
    "encode_array",
    "explain",
    "get_format",
    "kernel_inputs",
    "matmul",
    "pack",
    "quantize",
    "unpack",
]

if TYPE_CHECKING:
    from floatproof.arrays.blocks import quantize
    from floatproof.arrays.codec import decode_array, encode_array
    from floatproof.arrays.integer_blocks import dequantize
    from floatproof.arrays.matmul import matmul
    from floatproof.arrays.packing import pack, unpack
    from floatproof.auditing.audit import audit
    from floatproof.catalog.catalog import get_format
    from floatproof.catalog.format import Format
    from floatproof.exact.explain import Conversion, explain
    from floatproof.exact.scalar import Decoded, decode, encode
    from floatproof.judging.api import assert_conforms, check
    from floatproof.judging.closeness import assert_close
    from floatproof.judging.inputs import kernel_inputs
    from floatproof.operations.arithmetic.compute import compute
    from floatproof.reports.schema import Report
else:
    # Names load on first use, so that the scalar commands start without NumPy.
    _MODULES = {
        "arrays.blocks": ("quantize",),
        "arrays.codec": ("decode_array", "encode_array"),
        "arrays.integer_blocks": ("dequantize",),
        "arrays.matmul": ("matmul",),
        "arrays.packing": ("pack", "unpack"),
        "auditing.audit": ("audit",),
        "catalog.catalog": ("get_format",),
        "catalog.format": ("Format",),
        "judging.api": ("assert_conforms", "check"),
        "judging.closeness": ("assert_close",),
        "judging.inputs": ("kernel_inputs",),
        "operations.arithmetic.compute": ("compute",),
        "reports.schema": ("Report",),
        "exact.explain": ("Conversion", "explain"),
        "exact.scalar": ("Decoded", "decode", "encode"),
    }

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"floatproof.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'floatproof' has no attribute {name!r}")

    def __dir__():
        return __all__
