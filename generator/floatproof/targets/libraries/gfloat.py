from collections.abc import Iterator
from importlib.metadata import version
from itertools import product
from typing import Any, NamedTuple

import gfloat
import numpy as np
from gfloat import formats

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.format import Format
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.libraries.dtypes import Dtype, dtype_of
from floatproof.targets.snippets import python_snippet

_ROUNDINGS = {
    "nearest_even": "TiesToEven",
    "nearest_away": "TiesToAway",
    "toward_zero": "TowardZero",
    "toward_positive": "TowardPositive",
    "toward_negative": "TowardNegative",
}
_STOCHASTIC = {
    "stochastic_a": "StochasticFastest",
    "stochastic_b": "StochasticFast",
    "stochastic_c": "Stochastic",
}
_IMPORTS = "import gfloat, gfloat.formats"


class _Info(NamedTuple):
    value: Any
    line: str


class Gfloat(Target):
    """gfloat computes in NumPy's floats, so those are its only sources and its only decoded types."""

    version = version("gfloat")

    def offers(self, job: Job) -> Iterator[Offer]:
        source, target = dtype_of(job.source), dtype_of(job.target)
        if source and (info := _info(job.target)):
            yield from [_quantizer(job, source, info)] if job.block else _encoders(job, source, info)
        elif target and (info := _info(job.source)) and job.outputs[0].bits == 64:
            yield _dequantizer(job, info) if job.block else _decoder(job, info)

    def notes(self, job: Job) -> list[str]:
        if not job.quantizes:
            return []
        return [
            "gfloat is fed float64, which holds every input exactly. It takes log2 in the type that it is "
            "given, so narrower arrays can get other scales."
        ]


def _info(format: AnyFormat) -> _Info | None:
    if isinstance(format, Format) and format.draft:
        signed = gfloat.Signedness.Signed if format.sign_bits else gfloat.Signedness.Unsigned
        domain = gfloat.Domain.Extended if format.has_inf else gfloat.Domain.Finite
        sizes = (format.bits, format.mantissa_bits + 1)
        spelling = f"p3109(*{sizes}, gfloat.{signed}, gfloat.{domain})"
        return _Info(
            formats.format_info_p3109(*sizes, signed, domain), f"info = gfloat.formats.format_info_{spelling}"
        )
    name = f"format_info_{format.names.get('gfloat')}"
    return _Info(getattr(formats, name), f"info = gfloat.formats.{name}") if hasattr(formats, name) else None


def _encoders(job: Job, source: Dtype, info: _Info) -> Iterator[Offer]:
    target, random_bits = job.scalars[1], job.setting.random_bits
    # Without `sat`, gfloat raises on an overflow into a format with neither Inf nor NaN.
    policies = ["nonsaturating"] * (target.has_inf or target.has_nan)
    policies += ["saturate"] * (not target.holds(job.scalars[0]))
    for rounding, overflow in product(_STOCHASTIC if random_bits else _ROUNDINGS, policies):
        yield _encoder(
            job, source, info, Setting(rounding=rounding, overflow=overflow, random_bits=random_bits)
        )


def _encoder(job: Job, source: Dtype, info: _Info, setting: Setting) -> Offer:
    mode = gfloat.RoundMode[(_ROUNDINGS | _STOCHASTIC)[str(setting.rounding)]]
    sat, width = setting.overflow == "saturate", setting.random_bits or 0

    def convert(x: Array, random: Array | None = None) -> Any:
        drawn = None if random is None else random.astype(np.int64)
        values = x.view(source.type).astype(np.float64)
        return gfloat.encode_ndarray(
            info.value, gfloat.round_ndarray(info.value, values, mode, sat, drawn, width)
        )

    drawing = f", random.astype(np.int64), {width}" if width else ""
    lines = (
        f"x = x.view({source.spelling}).astype(np.float64)",
        f"y = gfloat.encode_ndarray(info, gfloat.round_ndarray(info, x, gfloat.{mode}, {sat}{drawing}))",
        f'print(*(f"{{code:0{job.outputs[0].digits}x}}" for code in y))',
    )
    # Its calls are slow, and all its modes index their arrays alike, so one of them stands for the rest.
    placements = "strided" if setting.rounding == "nearest_even" and sat else "none"
    return Offer(convert, python_snippet(job, _IMPORTS, info.line, *lines, prints=False), setting, placements)


def _decoder(job: Job, info: _Info) -> Offer:
    snippet = python_snippet(job, _IMPORTS, info.line, "y = gfloat.decode_ndarray(info, x.astype(np.int64))")
    return Offer(lambda x: gfloat.decode_ndarray(info.value, x.astype(np.int64)), snippet)


def _quantizer(job: Job, source: Dtype, info: _Info) -> Offer:
    def convert(x: Array) -> tuple[Array, Array]:
        rows = []
        for values in x.view(source.type).astype(np.float64):
            scale = gfloat.compute_scale_amax(info.value.etype.emax, values)
            rows.append(list(gfloat.encode_block(info.value, float(scale), (values / scale).tolist())))
        return np.array(rows)[:, 0], np.array(rows)[:, 1:]

    snippet = python_snippet(
        job,
        _IMPORTS,
        info.line,
        f"x = x.view({source.spelling})[0].astype(np.float64)",
        "scale = gfloat.compute_scale_amax(info.etype.emax, x)",
        "block = np.array(list(gfloat.encode_block(info, float(scale), (x / scale).tolist())), np.uint8)",
        "scales, codes = block[:1], block[1:]",
    )
    return Offer(convert, snippet)


def _dequantizer(job: Job, info: _Info) -> Offer:
    def convert(scales: Array, codes: Array) -> Array:
        blocks = np.column_stack([scales, codes]).tolist()
        return np.array([list(gfloat.decode_block(info.value, block)) for block in blocks])

    line = "y = np.array(list(gfloat.decode_block(info, scales.tolist() + codes[0].tolist())))"
    return Offer(convert, python_snippet(job, _IMPORTS, info.line, line))


TARGET = Gfloat
