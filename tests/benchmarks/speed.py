"""`make bench`: every figure on the manual's performance page, in one run."""

# Each lambda is called before its loop moves on.
# ruff: noqa: B023
import os

os.environ |= {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}

import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import gfloat
import jax
import ml_dtypes
import numpy as np
import torch
from gfloat import formats
from torchao.prototype.mx_formats.mx_tensor import to_mx

import floatproof
from floatproof.catalog.catalog import builtin_catalog
from floatproof.reports.schema import cpu_info
from tests.checkpoints import writers
from tests.checkpoints.files import write_safetensors
from tests.support import EXAMPLES

COUNT = 1 << 24
CHUNK = 1 << 17
VALUES = np.random.default_rng(0).standard_normal(COUNT)
SINGLE = VALUES.astype(np.float32)
PROBE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1)[2])"


def seconds(work, repeats=3):
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def each(work, repeats=3):
    return seconds(work, repeats) / COUNT * 1e9


def command(*arguments, repeats=1):
    """Seconds, and the peak memory in MB of its largest process."""
    peaks = []

    def run():
        line = [sys.executable, "-S", "-c", PROBE, sys.executable, "-m", "floatproof", *map(str, arguments)]
        peaks.append(int(subprocess.check_output(line).split()[-1]) / 1024)

    return seconds(run, repeats), max(peaks)


def row(work, figures, ratio=None, target=None, at_most=False):
    holds = (
        "" if target is None else "holds" if (ratio <= target if at_most else ratio >= target) else "MISSED"
    )
    print(f"| {work} | {figures} | {'' if ratio is None else f'{ratio:.2f}×'} | {holds} |", flush=True)


def by_gfloat(info, values):
    return gfloat.encode_ndarray(info, gfloat.round_ndarray(info, values, sat=True))


def gfloat_info(format):
    if name := format.names.get("gfloat"):
        return getattr(formats, f"format_info_{name}")
    return replace(
        formats.format_info_binary16,
        k=format.bits,
        precision=format.mantissa_bits + 1,
        bias=format.bias,
        is_signed=bool(format.sign_bits),
        has_nz=format.has_negative_zero,
        domain=gfloat.Domain.Extended if format.has_inf else gfloat.Domain.Finite,
        num_high_nans=format.rank_mask - format.max_rank - format.has_inf,
    )


def exhaustive():
    loops = []

    def bare_loop():
        # A process of its own, like the check: importing ml_dtypes alone takes about a second.
        loops.append(float(subprocess.check_output([sys.executable, "-m", "tests.benchmarks.bare_loop"])))

    def gfloat_sweep(sample, chunk):
        info = formats.format_info_ocp_e4m3
        for values in sample.view(np.float32).reshape(-1, chunk):
            expected = gfloat.encode_ndarray(info, gfloat.round_ndarray(info, values.astype(np.float64)))
            (expected != values.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)).sum()

    sweep = ("check", "ml_dtypes", "--from", "float32", "--to", "e4m3fn", "--exhaustive", "--jobs")
    # In turns, so that a slow minute on a shared machine does not fall on one side alone.
    runs = [(seconds(bare_loop, 1), command(*sweep, 1), command(*sweep, 2)) for _ in range(7)]
    bare, (one, peak), (two, _) = map(min, zip(*runs, strict=True))
    row(
        "exhaustive, against the bare loop",
        f"{one:.1f} s, {peak:.0f} MB; {bare:.1f} s",
        one / bare,
        1.25,
        at_most=True,
    )
    row("exhaustive, against that loop without its start-up", f"{min(loops):.1f} s", one / min(loops))
    row("exhaustive, two jobs against one", f"{two:.1f} s", one / two, 1.7)
    # A real sweep runs in order, so the target is judged on the ordered sample.
    ordered = np.arange(0, 1 << 32, 256, np.uint32)
    for how, sample, chunk, target in (
        ("in order", ordered, COUNT, 40),
        ("in order, in calls of 2^17", ordered, CHUNK, None),
        ("shuffled", np.random.default_rng(0).permutation(ordered), COUNT, None),
    ):
        theirs = seconds(lambda: gfloat_sweep(sample, chunk)) * 256
        row(f"exhaustive, against gfloat as the oracle, {how}", f"{theirs:.0f} s", theirs / one, target)


def arrays():
    ratios = {}
    for format in builtin_catalog().formats.values():
        if format.bits <= 8 and (name := format.names.get("ml_dtypes")):
            values = SINGLE if format.sign_bits else np.abs(SINGLE)
            ours = each(lambda: floatproof.encode_array(values, format), 5)
            ratios[name] = (each(lambda: values.astype(getattr(ml_dtypes, name))), ours)
    report_range("encode_array from float32, against ml_dtypes", ratios, 2)

    ratios = {}
    for dtype in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16):
        for format in builtin_catalog().formats.values():
            values = (VALUES if format.sign_bits else np.abs(VALUES) + 2**-10).astype(dtype)
            if values.dtype.name == format.name or (
                dtype is np.float32 and "ml_dtypes" in format.names and format.bits <= 8
            ):
                continue
            ours = each(lambda: floatproof.encode_array(values, format))
            # gfloat computes in its input's type, which must hold the target's values.
            wide = values.astype(np.float64 if dtype is np.float64 or format.bits > 32 else np.float32)
            ratios[f"{values.dtype} to {format.name}"] = (
                each(lambda: by_gfloat(gfloat_info(format), wide), 1),
                ours,
            )
    report_range("encode_array, other pairs, against gfloat", ratios, 10)

    tensor = torch.from_numpy(SINGLE).reshape(4096, -1)
    ours = each(lambda: floatproof.quantize(SINGLE.reshape(4096, -1), "mxfp4"))
    theirs = each(lambda: to_mx(tensor, torch.float4_e2m1fn_x2, 32))
    row("quantize MXFP4, against eager torchao", f"{ours:.1f} ns; {theirs:.1f} ns", theirs / ours, 6)


def report_range(work, ratios, target):
    ordered = sorted(ratios, key=lambda name: ratios[name][0] / ratios[name][1])
    for label, name in ((f"worst of {len(ratios)}", ordered[0]), ("median", ordered[len(ordered) // 2])):
        theirs, ours = ratios[name]
        row(f"{work}: {label} ({name})", f"{ours:.1f} ns; {theirs:.1f} ns", theirs / ours, target)


def scalars():
    floats, info = VALUES[:50_000].tolist(), formats.format_info_ocp_e4m3
    ours = seconds(lambda: [floatproof.encode(x, "e4m3fn") for x in floats]) * 20
    theirs = seconds(lambda: [gfloat.encode_float(info, gfloat.round_float(info, x)) for x in floats]) * 20
    row("scalar encode, against gfloat", f"{ours:.1f} µs; {theirs:.1f} µs", theirs / ours, 1)


def compiled_casts():
    tensor, on_jax = torch.from_numpy(SINGLE), jax.numpy.asarray(SINGLE)
    for name in ("float8_e4m3fn", "bfloat16", "float16"):
        cast = jax.jit(lambda x: x.astype(name))
        times = {
            "floatproof": each(lambda: floatproof.encode_array(SINGLE, name)),
            "torch": each(lambda: tensor.to(getattr(torch, name))),
            "jax": each(lambda: cast(on_jax).block_until_ready()),
        }
        row(f"float32 to {name}", ", ".join(f"{who} {time:.2f} ns" for who, time in times.items()))
    row("a plain copy of the float32 array", f"{each(SINGLE.copy):.2f} ns")


def growth():
    large = np.tile(SINGLE, 10)
    for name, work in (
        ("encode_array", lambda x: floatproof.encode_array(x, "e4m3fn")),
        ("quantize", lambda x: floatproof.quantize(x, "mxfp4")),
    ):
        times, peaks = [], []
        for values in (SINGLE, large):
            times.append(seconds(lambda: work(values)))
            tracemalloc.start()
            work(values)
            peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
        figures = f"{times[0]:.3f} s, {peaks[0]:.0f} MB; {times[1]:.3f} s, {peaks[1]:.0f} MB"
        row(f"{name} at ten times the size", figures, times[1] / times[0])


def commands():
    with tempfile.TemporaryDirectory() as scratch:
        capture, inputs = Path(scratch, "capture.txt"), SINGLE[:1_000_000]
        pairs = zip(
            inputs.view(np.uint32).tolist(),
            inputs.astype(ml_dtypes.float8_e4m3fn).view(np.uint8).tolist(),
            strict=True,
        )
        capture.write_text("".join(f"{x:08x} {y:02x}\n" for x, y in pairs) * 10)
        for name, arguments, repeats in [
            ("convert", ("convert", "0.1", "--to", "bfloat16"), 5),
            ("check, one C function", ("check", f"{EXAMPLES}/bf16.c:to_bf16", "--to", "bfloat16"), 3),
            (
                "check --exhaustive, the same",
                ("check", f"{EXAMPLES}/bf16.c:to_bf16", "--to", "bfloat16", "--exhaustive"),
                1,
            ),
            ("check ml_dtypes", ("check", "ml_dtypes"), 1),
            ("verify, ten million rows", ("verify", capture, "--from", "float32", "--to", "e4m3fn"), 1),
            ("build", ("build", "--out", scratch), 1),
        ]:
            row(name, "{:.2f} s, {:.0f} MB".format(*command(*arguments, repeats=repeats)))


def arithmetic():
    for name, arguments in [
        *(
            (f"numpy, float16 {op}", ("numpy", "--op", op, "--from", "float16"))
            for op in ("add", "div", "parse")
        ),
        ("a float16 FMA", (f"{EXAMPLES}/fma.py:through_float64", "--op", "fma", "--from", "float16")),
        ("a wrong one", (f"{EXAMPLES}/fma.py:through_float32", "--op", "fma", "--from", "float16")),
        ("an E5M2 FMA", ("tests.benchmarks.fp8_fma:fused", "--op", "fma", "--from", "e5m2")),
    ]:
        taken, _ = command("check", *arguments, repeats=3)
        row(f"check, {name}", f"{taken:.1f} s", taken / 3, 1, at_most=True)
    taken, peak = command("check", "numpy", "--op", "add", "--from", "float16", "--exhaustive", "--jobs", 2)
    row("all 2^32 float16 additions of NumPy", f"{taken:.0f} s, {peak:.0f} MB", taken / 90, 1, at_most=True)
    halves = VALUES.astype(np.float16).view(np.uint16)
    for op in ("add", "mul", "div"):
        taken = each(lambda: floatproof.compute(op, halves, halves[::-1], format="float16"))
        row(f"compute, float16 {op}", f"{taken:.0f} ns")


def dot_products():
    kernels = f"{EXAMPLES}/kernels.py"
    for function, length in [("in_groups", 64), ("in_float32", 64), ("in_groups", 1024), ("in_groups", 4096)]:
        arguments = ("--op", "dot", "--from", "float16", "--length", length)
        measured = command("check", f"{kernels}:{function}", *arguments, repeats=2)
        row(f"check, {function}, {length} products", "{:.1f} s, {:.0f} MB".format(*measured))
    values = VALUES[: 2 * 128 * 512].reshape(2, 128, 512)
    for unit, format in [
        ("hopper", "e4m3fn"),
        ("ampere", "float16"),
        ("exact", "float16"),
        ("fma", "float16"),
    ]:
        a, b = floatproof.encode_array(values, format)
        taken = seconds(lambda: floatproof.matmul(a, b.T, format, unit=unit), 3) / (128 * 512 * 128) * 1e9
        row(f"matmul, 128×512×128, {format} on {unit}", f"{taken:.1f} ns a product")


def checkpoints():
    """FP8 in tiles, in tensors of 62 million values, beside bfloat16 originals of twice the size."""
    dense = writers.weights(7808, 8000)
    codes, scales = writers.tiles(dense)
    for count in (8, 80):
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = Path(scratch, "fp8"), Path(scratch, "original")
            for folder, parts in ((ours, {"": codes, "_scale_inv": scales}), (theirs, {"": dense})):
                folder.mkdir()
                for number in range(count):
                    tensors = {f"layers.{number}.weight{suffix}": part for suffix, part in parts.items()}
                    write_safetensors(folder / f"model-{number}-of-{count}.safetensors", tensors)
            for name, arguments in (("alone", ()), ("with the original", ("--original", theirs))):
                measured = "{:.1f} s, {:.0f} MB".format(*command("audit", ours, *arguments))
                row(f"audit of {count * codes.nbytes / 1e9:.1f} GB, {name}", measured)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{cpu_info('model name')}, {os.cpu_count()} cores, NumPy {np.__version__}\n")
    print("| work | ours; theirs | ratio | target |\n|---|---|--:|---|")
    every_part = (
        exhaustive,
        arrays,
        scalars,
        compiled_casts,
        growth,
        commands,
        arithmetic,
        dot_products,
        checkpoints,
    )
    parts = {part.__name__: part for part in every_part}
    with np.errstate(all="ignore"):
        for name in sys.argv[1:] or parts:
            parts[name]()
