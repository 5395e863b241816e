"""Whole commands, with their start."""

import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.benchmarks.timing import (
    Process,
    best,
    command,
    command_row,
    on_two_cores,
    row,
    runs,
    without_kernels,
)
from tests.checkpoints import writers
from tests.checkpoints.files import GATE, write_safetensors
from tests.integers.files import ORIGINAL, gguf_tensors, write_gguf
from tests.support import EXAMPLES


def exhaustive():
    sweep = command("check", "ml_dtypes", "--from", "float32", "--to", "e4m3fn", "--exhaustive")
    bare, one, two = runs(Process("-m", "tests.benchmarks.bare_loop"), sweep, on_two_cores(sweep))
    ratios = sorted(ours / theirs for ours, theirs in zip(one, bare, strict=True))
    figures = f"{min(one):.1f} s, {sweep.peak:.0f} MB; run by run {np.round(ratios, 2)}"
    row("exhaustive, over its bare casts: the median", figures, np.median(ratios))
    row("exhaustive, on two cores", f"{min(two):.1f} s", min(one) / min(two))
    # What a second core can give on this machine at all.
    loop = f"{sweep.line[0]} -m tests.benchmarks.bare_loop"
    (both,) = best(on_two_cores(Process("-c", f"import os; os.system('{loop} & {loop}; wait')")), repeats=3)
    row("two bare loops at once", f"{both:.1f} s", 2 * min(bare) / both)


def write_checkpoints(scratch, count):
    """FP8 in tiles, in tensors of 2^24 values, beside bfloat16 originals."""
    dense = writers.weights(4096, 4096)
    codes, scales = writers.tiles(dense)
    ours, theirs = Path(scratch, "fp8"), Path(scratch, "original")
    for folder, parts in ((ours, {"": codes, "_scale_inv": scales}), (theirs, {"": dense})):
        folder.mkdir()
        for number in range(count):
            tensors = {f"layers.{number}.weight{suffix}": part for suffix, part in parts.items()}
            write_safetensors(folder / f"model-{number}-of-{count}.safetensors", tensors)
    return ours, theirs


def checkpoints():
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = write_checkpoints(scratch, 16)
        audit, script = command("audit", ours, "--original", theirs), "tests.benchmarks.torch_audit"
        works = without_kernels(audit), Process("-m", script, ours, theirs), on_two_cores(audit), audit
        plain, torch, two, one = best(*works)
        figures = f"kernels {one:.1f} s, {audit.peak:.0f} MB; NumPy {plain:.1f} s; torch {torch:.1f} s"
        row("audit of 268 million weights", figures, torch / one)
        row("that on two cores", f"{two:.1f} s", one / two)
        (alone,) = best(command("audit", ours))
        row("that without the original", f"{alone:.1f} s")
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = write_checkpoints(scratch, 160)
        audit = command("audit", ours, "--original", theirs)
        two, tenfold = best(on_two_cores(audit), audit, repeats=3)
        row("audit at ten times the size", f"{tenfold:.1f} s, {audit.peak:.0f} MB", tenfold / one)
        row("that on two cores", f"{two:.1f} s", tenfold / two)


def integers():
    """A billion Q4_K weights, in tensors of 2^24, beside float16 originals. They repeat a real sample."""
    data, kind = gguf_tensors("llamacpp-q4_k_m")[GATE]
    blocks, dense = (np.tile(x, (16, 16)) for x in (data, ORIGINAL.tensors[f"{GATE}.weight"].astype("f2")))
    names = [f"blk.{layer}.ffn_up.weight" for layer in range(60)]
    with tempfile.TemporaryDirectory() as scratch:
        ours = write_gguf(Path(scratch, "q4_k.gguf"), dict.fromkeys(names, (blocks, kind)))
        theirs = write_gguf(Path(scratch, "f16.gguf"), dict.fromkeys(names, (dense, None)))
        audit = command("audit", ours, "--original", theirs)
        plain, both = without_kernels(audit), on_two_cores(command("audit", ours, "--original", theirs))
        script = Process("-m", "tests.benchmarks.gguf_subtraction", ours, theirs)
        by_numpy, by_gguf, two, one = best(plain, script, both, audit, repeats=2)
        figures = f"kernels {one:.1f} s, {audit.peak:.0f} MB; NumPy {by_numpy:.1f} s; gguf {by_gguf:.1f} s"
        row("audit of a billion Q4_K weights", figures, by_gguf / one)
        row("that on two cores", f"{two:.1f} s", one / two)


def captures():
    inputs = np.random.default_rng(0).standard_normal(1_000_000).astype(np.float32)
    outputs = inputs.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    pairs = zip(inputs.view(np.uint32).tolist(), outputs.tolist(), strict=True)
    text = "".join(f"{x:08x} {y:02x}\n" for x, y in pairs)
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch, "capture.txt")
        for millions in (10, 100):
            capture.write_text(text * millions)
            verify = command("verify", capture, "--from", "float32", "--to", "e4m3fn")
            (taken,) = best(verify, repeats=3)
            row(f"verify, {millions} million rows", f"{taken:.1f} s, {verify.peak:.0f} MB")


def others():
    in_c = ("check", f"{EXAMPLES}/bf16.c:to_bf16", "--to", "bfloat16")
    command_row("convert", "convert", "0.1", "--to", "bfloat16", repeats=5)
    command_row("check, one C function", *in_c, repeats=3)
    command_row("check --exhaustive, the same", *in_c, "--exhaustive")
    command_row("check ml_dtypes", "check", "ml_dtypes")
    with tempfile.TemporaryDirectory() as scratch:
        command_row("build", "build", "--out", scratch)


def arithmetic():
    for name, target, op, source in [
        ("numpy, float16 add", "numpy", "add", "float16"),
        ("numpy, float16 parse", "numpy", "parse", "float16"),
        ("a float16 FMA", f"{EXAMPLES}/fma.py:through_float64", "fma", "float16"),
        ("a wrong one", f"{EXAMPLES}/fma.py:through_float32", "fma", "float16"),
        ("an E5M2 FMA", "tests.benchmarks.fp8_fma:fused", "fma", "e5m2"),
        ("numpy, float16 exp", "numpy", "exp", "float16"),
        ("numpy, float32 exp", "numpy", "exp", "float32"),
        ("a wrong float16 SiLU", f"{EXAMPLES}/activations.py:silu_in_half", "silu", "float16"),
    ]:
        command_row(f"check, {name}", "check", target, "--op", op, "--from", source, repeats=3)
    command_row("all float16 additions", "check", "numpy", "--op", "add", "--from", "float16", "--exhaustive")
    command_row("all float32 logs", "check", "numpy", "--op", "log", "--from", "float32", "--exhaustive")


def dot_products():
    fitted = [("in_groups", length) for length in (64, 1024, 4096)]
    for function, length in [*fitted, ("in_float32", 64), ("in_float32", 16384)]:
        arguments = (
            f"{EXAMPLES}/kernels.py:{function}",
            "--op",
            "dot",
            "--from",
            "float16",
            "--length",
            length,
        )
        command_row(f"check, {function}, {length} products", "check", *arguments, repeats=2)
