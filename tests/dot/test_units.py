"""Both engines against MMA-Sim, fractions, NumPy's own float32, and results that were recorded on GPUs."""

import os
import sys
from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from floatproof import get_format, matmul
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.unit import Accumulator
from floatproof.operations.dot.batch import Dots
from floatproof.operations.registry import task_for
from tests.dot.units import TYPES, nearest, values
from tests.support import checked

PTX = {
    **{"f16": "float16", "bf16": "bfloat16", "tf32": "tf32", "f32": "float32", "xf32": "tf32"},
    **{"e4m3": "e4m3fn", "e5m2": "e5m2", "e2m3": "e2m3fn", "e3m2": "e3m2fn", "e2m1": "fp4"},
    **{"fp8": "e4m3fnuz", "bf8": "e5m2fnuz"},
}
MX = {"e4m3": "mxfp8_e4m3", "e5m2": "mxfp8_e5m2", "e2m3": "mxfp6_e2m3", "e3m2": "mxfp6_e3m2", "e2m1": "mxfp4"}
NARROW = [("e4m3", "e4m3"), ("e5m2", "e5m2"), ("e4m3", "e5m2")]
NARROWER = [*NARROW, ("e2m3", "e3m2"), ("e2m1", "e2m1"), ("e5m2", "e2m1"), ("e3m2", "e2m3")]


def instructions():
    """Our unit and formats, and MMA-Sim's class, architecture and instruction."""

    def nvidia(unit, kind, architecture, name, a, b, to):
        return unit, PTX[a], PTX[b], PTX[to], kind, architecture, name

    for to in ("f32", "f16"):
        yield nvidia("volta", "MMA", "Volta", f"m8n8k4.{to}.f16.f16.{to}", "f16", "f16", to)
        yield nvidia("turing", "MMA", "Turing", f"m16n8k8.{to}.f16.f16.{to}", "f16", "f16", to)
        for a, b in NARROW:
            yield nvidia("ada", "MMA", "Ada Lovelace", f"m16n8k32.{to}.{a}.{b}.{to}", a, b, to)
            yield nvidia("hopper", "WGMMA", "Hopper", f"m64n8k32.{to}.{a}.{b}", a, b, to)
        for a, b in NARROWER:
            yield nvidia(
                "blackwell", "TCGen05MMA", "Blackwell", f"m64n8k32.kind::f8f6f4.{to}.{a}.{b}", a, b, to
            )
    for a, to, k in [("f16", "f32", 16), ("f16", "f16", 16), ("bf16", "f32", 16), ("tf32", "f32", 8)]:
        for unit, architecture in [("ampere", "Ampere"), ("ada", "Ada Lovelace")]:
            yield nvidia(unit, "MMA", architecture, f"m16n8k{k}.{to}.{a}.{a}.{to}", a, a, to)
        yield nvidia("hopper", "WGMMA", "Hopper", f"m64n8k{k}.{to}.{a}.{a}", a, a, to)
        name = f"m64n8k{k}.kind::{'tf32' if k == 8 else 'f16'}.{to}.{a}.{a}"
        yield nvidia("blackwell", "TCGen05MMA", "Blackwell", name, a, a, to)
    scaled = "TCGen05MMABlockScale", "Blackwell"
    for a, b in NARROWER:
        unit = "blackwell_mxf8f6f4" if a == b == "e2m1" else "blackwell"
        yield unit, MX[a], MX[b], "float32", *scaled, f"m128n8k32.kind::mxf8f6f4.block32.f32.{a}.{b}.ue8m0"
    for block, name in [
        ("mxfp4", "mxf4.block32.f32.e2m1.e2m1.ue8m0"),
        ("nvfp4", "mxf4nvf4.block16.f32.e2m1.e2m1.ue4m3"),
    ]:
        yield "blackwell", block, block, "float32", *scaled, f"m128n8k64.kind::{name}"
    amd = [
        *[("cdna1", "f16", "16x16x16f16"), ("cdna1", "bf16", "16x16x8bf16"), ("cdna1", "f32", "16x16x4f32")],
        *[
            ("cdna2", "f16", "16x16x16f16"),
            ("cdna2", "bf16", "16x16x16bf16_1k"),
            ("cdna2", "f32", "16x16x4f32"),
        ],
        *[("cdna2_legacy", "bf16", "16x16x8bf16"), ("cdna3", "f16", "16x16x16_f16")],
        *[
            ("cdna3", "bf16", "16x16x16_bf16"),
            ("cdna3", "xf32", "16x16x8_xf32"),
            ("cdna3", "f32", "16x16x4_f32"),
        ],
    ]
    for unit, a, name in amd:
        yield unit, PTX[a], PTX[a], "float32", "MFMA", unit[:5].upper(), f"f32_{name}"
    for a, b in product(("fp8", "bf8"), repeat=2):
        yield "cdna3", PTX[a], PTX[b], "float32", "MFMA", "CDNA3", f"f32_16x16x32_{a}_{b}"
    yield "fma", "float32", "float32", "float32", "MFMA", "CDNA1", "f32_16x16x4f32"


@pytest.fixture(scope="module")
def mmasim(tmp_path_factory):
    """It compiles its FMA when it is imported, with the ninja that came with it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("extensions")))
        return vars(pytest.importorskip("mmasim.nv_ptx")) | vars(pytest.importorskip("mmasim.amd"))


@cache
def hard_cases(a, b, to, length=64):
    """Those of a check, and as many of random bits."""
    task = task_for("dot", (get_format(a), get_format(b)), get_format(to), {"length": length})
    (cases,), random = task.cases(), np.random.default_rng(0)
    noise = {
        column.name: random.integers(0, 1 << column.bits, column.shape(500), column.dtype)
        for column in task.operands
    }
    for name in "ab":
        noise[name][:400] *= random.random((400, length)) < 0.1
    return cases + Dots(task, noise)


def simulated(instruction, cases):
    import torch

    def tensor(name, dtype):
        codes, (column,) = cases.arrays[name], [case for case in cases.task.operands if case.name == name]
        if column.bits == 4 and getattr(instruction, "packing", 1) == 2:
            codes = (codes[:, ::2] << 4) | codes[:, 1::2]
        elif column.bits in (4, 19):
            codes = codes << {4: 2, 19: 13}[column.bits]
        return torch.from_numpy(np.ascontiguousarray(codes)).view(dtype)

    a, b, total = (
        tensor("a", instruction.a_type),
        tensor("b", instruction.b_type),
        tensor("c", instruction.d_type),
    )
    if "a_scales" not in cases.arrays:
        return instruction.dpa(a, b, total).numpy()
    scales = [tensor(f"{name}_scales", instruction.s_type) for name in "ab"]
    count = cases.task.length // instruction.k
    for first, second, *theirs in zip(*(operand.chunk(count, 1) for operand in (a, b, *scales)), strict=True):
        total = instruction.dpa(first.contiguous(), second.contiguous(), total, *theirs)
    return total.numpy()


def assert_same(codes, expected):
    is_nan = np.isnan(expected)
    assert (np.isnan(codes.view(expected.dtype)) == is_nan).all()
    assert np.flatnonzero((codes != expected.view(codes.dtype)) & ~is_nan).tolist() == []


def both_engines(cases, unit, stride=47):
    adds = cases.task.declared[unit]
    codes = cases.codes_from(adds)
    assert cases[::stride].engine_codes_from(adds) == codes[::stride].tolist()
    return codes


@pytest.mark.slow
@pytest.mark.xdist_group("mmasim")
@pytest.mark.parametrize("listed", list(instructions()), ids=lambda listed: "-".join(listed[:4]))
def test_a_unit_agrees_with_mmasim(listed, mmasim):
    unit, a, b, to, kind, architecture, name = listed
    cases = hard_cases(a, b, to, 128 if a in ("mxfp4", "nvfp4") else 64)
    codes, expected = both_engines(cases, unit), simulated(mmasim[kind](architecture, name), cases)
    if a.endswith("fnuz"):
        # Where it drops a running sum far below the products, it takes Inf and NaN for small, and loses them.
        is_lost = cases.kinds["nan_or_infinity"] & np.isfinite(expected)
        assert not np.isfinite(codes.view(np.float32)[is_lost]).any()
        codes, expected = codes[~is_lost], expected[~is_lost]
    assert_same(codes, expected)
    if kind != "MFMA":
        assert (codes == expected.view(codes.dtype)).all()


def test_every_path_that_mmasim_has_is_compared():
    compared = {(unit, get_format(a), get_format(to)) for unit, a, _, to, *_ in instructions()}
    others = {"exact", "fma", "pairwise", "hopper_mma_sync", "blackwell_mma_sync", "avx512_bf16"}
    for unit in builtin_catalog().units.values():
        for path in unit.paths if unit.name not in others else ():
            assert {(unit.name, format, path.result) for format in path.inputs} <= compared


@pytest.mark.slow
@pytest.mark.xdist_group("mmasim")
@pytest.mark.parametrize("source, to", [("e4m3fn", "float32"), ("e5m2", "float32"), ("e5m2", "float16")])
def test_fp8_through_mma_sync_is_the_float16_unit_on_two_halves(source, to, mmasim):
    import torch

    cases, name = hard_cases(source, source, to), {"float32": "f32", "float16": "f16"}[to]
    unit = mmasim["MMA"]("Hopper", f"m16n8k16.{name}.f16.f16.{name}")
    a, b = (torch.from_numpy(values(cases.arrays[side], source).astype(np.float16)) for side in "ab")
    total = torch.from_numpy(cases.arrays["c"].view(TYPES[to]))
    for lanes in np.arange(64).reshape(2, 32):
        ordered = [*lanes[lanes % 4 < 2], *lanes[lanes % 4 >= 2]]
        total = total + unit.dpa(a[:, ordered], b[:, ordered], torch.zeros_like(total))
    for ours in ("hopper_mma_sync", "blackwell_mma_sync"):
        assert_same(both_engines(cases, ours), total.numpy())


@pytest.mark.parametrize(
    "source, to",
    [("bfloat16", "float32"), ("float32", "bfloat16"), ("e5m2", "float16"), ("float16", "e4m3fn")],
)
def test_exact_agrees_with_fractions(source, to):
    cases = hard_cases(source, source, to, 12)[::2]
    codes = both_engines(cases, "exact", stride=4).view(TYPES[to])
    with np.errstate(invalid="ignore"):
        a, b, c = (
            values(cases.arrays["a"], source),
            values(cases.arrays["b"], source),
            values(cases.arrays["c"], to),
        )
        rough = (a * b).sum(axis=1) + c
    for row, got in enumerate(codes.astype(np.float64).tolist()):
        if not np.isfinite(rough[row]):
            assert not np.isfinite(got)
            continue
        exact = Fraction(c[row]) + sum(map(Fraction, (a[row] * b[row]).tolist()))
        assert got == nearest(exact, TYPES[to]) or (np.isnan(got) and abs(exact) > 464)


@pytest.mark.parametrize("length", [1, 7, 16])
def test_the_chain_and_the_tree_are_numpys_float32(length):
    cases = hard_cases("float16", "float16", "float32", length)
    with np.errstate(all="ignore"):
        # A product of two float16 values is exact in float32.
        terms = list(
            (values(cases.arrays["a"], "float16") * values(cases.arrays["b"], "float16")).astype("f").T
        )
        c = cases.arrays["c"].view(np.float32)
        assert_same(both_engines(cases, "fma"), sum(terms, c))
        while len(terms) > 1:
            terms = [sum(terms[start + 1 : start + 2], terms[start]) for start in range(0, len(terms), 2)]
        assert_same(both_engines(cases, "pairwise"), c + terms[0])


@pytest.mark.parametrize(
    "keys",
    [
        {"group": 1, "mantissa_bits": 13, "rounding": "toward_zero"},
        {"group": 4, "fraction_bits": 24, "reach": 2},
        {"fraction_bits": 40, "stage_bits": 10, "rounding": "to_odd", "cut": "nearest_away"},
        {"group": 3, "tree": True, "order": (2, 0, 1), "promotion": 7, "c_last": True, "flushes": True},
    ],
)
def test_the_engines_agree_on_units_that_users_may_declare(keys):
    cases = hard_cases("bfloat16", "e5m2", "float32", 12)
    adds = Accumulator(format=cases.task.to, **keys)
    for some in (cases[::5], cases[(cases.arrays["b"] == 0).all(axis=1)]):
        assert some.engine_codes_from(adds) == some.codes_from(adds).tolist()


def test_on_volta_a_smaller_c_can_give_a_larger_sum():
    """Beside 1, each 2^-24 is cut away. Beside the value below 1, all four count."""
    a, b = np.ones((1, 4), np.float16), np.full((4, 1), 2.0**-24, np.float16)
    sums = [
        matmul(a, b, "float16", unit="volta", c=np.float32(c)).view("f").item() for c in (1, 1 - 2.0**-24)
    ]
    assert sums == [1, 1 + 2.0**-23]


GPUS = {"v100": "volta", "a100": "ampere", "a2": "ampere", "ada": "ada", "l40s": "ada", "h100": "hopper"}
GPUS |= {"h200": "hopper", "b200": "blackwell"}
if folder := os.environ.get("FLOATPROOF_TENSOR_CORES"):

    @pytest.mark.parametrize("path", sorted(Path(folder).resolve().glob("*.npz")), ids=lambda path: path.stem)
    def test_a_capture_names_its_architecture(path, tmp_path):
        gpu, source, to = path.stem.split("-")
        status, (result,) = checked(
            path, "--op", "dot", "--from", source, "--to", to, cwd=tmp_path, command="verify"
        )
        assert (status, result["checked"]) == (0, 5000)
        assert GPUS[gpu] in {name.partition("_")[0] for name in result["units"]}
