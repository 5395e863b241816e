import os

import numpy as np
import pytest

from floatproof import check
from tests import zoo
from tests.check.test_user_targets import NAN_LINE, ROUNDING_TERM
from tests.support import BF16, checked, edit, floatproof, needs, refusal

SWEEP = ("bf16.c:to_bf16", *BF16, "--exhaustive")
# TF32 is the top 19 bits of a float, so the same C function serves, and a sweep is eight tasks.
SHORT_SWEEP = ("bf16.c:to_bf16", "--from", "tf32", "--to", "bfloat16", "--exhaustive")
THREE = ["091a5", "3f891", "60247"]
POSIX_HEADERS = "#include <signal.h>\n#include <unistd.h>\n"


def plant(examples, statement, inputs=THREE):
    """An input is a float32 or a TF32."""
    condition = " || ".join(f"bits == {int(word, 16) << (13 if len(word) == 5 else 0)}u" for word in inputs)
    edit(examples / "bf16.c", NAN_LINE, f"if ({condition}) {statement};\n{NAN_LINE}")


def assert_exactly_three(result, three=THREE, size=2**19):
    counts = (result["checked"], result["mismatches"], result["exhaustive"], result["cause"])
    assert counts == (size, 3, True, None)
    assert result["sweep"]["ranges"] == [{"first": word, "last": word} for word in three]
    assert sorted(example["input"] for example in result["examples"]) == three


@pytest.mark.slow
def test_three_wrong_inputs_in_four_billion(tmp_path):
    """The one whole sweep of the tests. It also proves `encode_array` on every other float32."""
    three = ["1234abcd", "7f123457", "c0490fdb"]
    (tmp_path / "f.py").write_text(
        "import floatproof\ndef f(x):\n    codes, bits = floatproof.encode_array(x, 'e4m3fn'), x.view('u4')\n"
        f"    for word in {[int(word, 16) for word in three]}:\n"
        "        if bits[0] <= word <= bits[-1]:\n            codes[bits == word] ^= 1\n    return codes"
    )
    assert checked("f.py:f", "--to", "e4m3fn", cwd=tmp_path)[0] == 0
    status, (result,) = checked("f.py:f", "--to", "e4m3fn", "--exhaustive", cwd=tmp_path)
    assert status == 1
    assert_exactly_three(result, three, 2**32)


@pytest.mark.slow
def test_shards_merge_and_bad_sets_are_refused(examples):
    plant(examples, "return 0")
    assert checked(*SHORT_SWEEP[:-1], cwd=examples)[0] == 0
    for index in (1, 2, 3):
        floatproof("check", *SHORT_SWEEP, "--shard", f"{index}/3", "--json", f"{index}.json", cwd=examples)
    status, (result,) = checked("3.json", "1.json", "2.json", command="merge", cwd=examples)
    assert status == 1
    assert_exactly_three(result)
    assert "missing shards: 2 of 3" in refusal("merge", "1.json", "3.json", cwd=examples)
    assert "overlaps" in refusal("merge", "1.json", "2.json", "2.json", "3.json", cwd=examples)
    assert "not a shard" in refusal("merge", "report.json", cwd=examples)
    for old, new in [
        ('"count": 3', '"count": 4'),
        ('"version": null', '"version": "2"'),
        ("nearest_even nonsat", "to_odd nonsat"),
    ]:
        (examples / "other.json").write_text((examples / "3.json").read_text())
        edit(examples / "other.json", old, new)
        assert "not match" in refusal("merge", "1.json", "2.json", "other.json", cwd=examples)


@pytest.mark.slow
def test_the_count_is_exact_and_the_cause_is_confirmed(examples):
    edit(examples / "bf16.c", ROUNDING_TERM, "")
    shard = (*SWEEP, "--overflow", "nonsaturating", "--shard", "33/128")
    _, (result,) = checked(*shard, cwd=examples)
    # Truncation is wrong past each of the 2**9 midpoints, and at every other one.
    assert (result["mismatches"], result["cause"]) == (2**9 * 0x7FFF + 2**8, "truncation")
    assert result["sweep"]["ranges"][:2] == [
        {"first": "40008001", "last": "4000ffff"},
        {"first": "40018000", "last": "4001ffff"},
    ]
    assert result["sweep"]["ranges_capped"] and not result["exhaustive"]
    plant(examples, "return 0", ["41234567"])
    _, (refuted,) = checked(*shard, cwd=examples)
    assert (refuted["mismatches"], refuted["cause"]) == (result["mismatches"] + 1, None)


@pytest.mark.slow
def test_shards_keep_a_fault_that_only_short_arrays_show(examples):
    (examples / "f.py").write_text(
        "from converters import to_bf16\nf = lambda x: to_bf16(x.astype('f4')) ^ (len(x) == 3)"
    )
    arguments = ("f.py:f", "--from", "float16", "--to", "bfloat16", "--exhaustive")
    floatproof("check", *arguments, "--write-baseline", "known.json", cwd=examples)
    for index in (1, 2):
        floatproof("check", *arguments, "--shard", f"{index}/2", "--json", f"{index}.json", cwd=examples)
    status, (merged,) = checked("1.json", "2.json", "--baseline", "known.json", command="merge", cwd=examples)
    assert (status, merged["cause"]) == (0, "position_dependent") and merged["mismatches"] > 0


@pytest.mark.slow
def test_a_range_spans_chunks_and_tasks(examples):
    edit(examples / "bf16.c", NAN_LINE, f"if (bits > 0x40fffff0 && bits < 0x42000010) return 0;\n{NAN_LINE}")
    _, (result,) = checked(*SWEEP, "--shard", "17/64", cwd=examples)
    assert result["sweep"]["ranges"] == [{"first": "40fffff1", "last": "4200000f"}]


@pytest.mark.slow
def test_a_crash_in_the_sweep_names_its_input(examples):
    # Each zero bit costs the bisection a crash and a restart.
    plant(examples, "*(volatile int *)0 = 0", ["1bfdd"])
    status, (result,) = checked(*SHORT_SWEEP, cwd=examples)
    assert (status, result["verdict"], result["examples"][0]["input"]) == (1, "error", "1bfdd")


@pytest.mark.slow
def test_raising_on_unspecified_inputs_does_not_stop_a_sweep(tmp_path):
    (tmp_path / "f.py").write_text(
        "import ml_dtypes, numpy\ndef f(x):\n    assert not numpy.isnan(x).any()\n"
        "    return x.astype(ml_dtypes.float4_e2m1fn)"
    )
    status, (result,) = checked(
        "f.py:f", "--from", "float32", "--to", "fp4", "--exhaustive", "--shard", "128/256", cwd=tmp_path
    )
    assert (status, result["checked"]) == (0, 2**24)


@pytest.mark.slow
def test_programs_in_text_and_in_binary(examples):
    needs("node")
    edit(examples / "e5m2.js", "  if ((bits", "  if (bits === 0x1234) return 0;\n  if ((bits")
    for arguments in (["exec:node e5m2.js"], ["exec:node e5m2.js --binary", "--binary"]):
        _, (result,) = checked(*arguments, "--from", "float16", "--to", "e5m2", "--exhaustive", cwd=examples)
        assert (result["checked"], result["sweep"]["ranges"]) == (2**16, [{"first": "1234", "last": "1234"}])


@pytest.mark.parametrize("target", ["float16", "float32"])
@pytest.mark.slow
def test_float64_is_sampled(target):
    (result,) = check("numpy", "float64", target, exhaustive=True).results
    assert (result.verdict, result.exhaustive, result.sweep.sampled) == ("pass", False, True)
    assert "Not exhaustive" in result.notes[0]


@pytest.mark.slow
def test_the_sample_reaches_a_step_that_the_vectors_skip():
    tie = 1 + 601 * 2.0**-11

    def converter(x):
        return np.where((x > tie) & (x < tie + 2.0**-30), tie, x).astype(np.float16)

    assert check(converter, "float64", "float16").ok
    assert not check(converter, "float64", "float16", exhaustive=True).ok


def test_a_function_with_a_wide_or_narrow_source():
    (result,) = check(zoo.Converter("e4m3fn", "nearest_away"), "float16", "e4m3fn", exhaustive=True).results
    # In both signs: the ties above the even codes from 00 to 7c, and the one at 464.
    assert (result.mismatches, result.cause) == (2 * 64, "wrong_tie_rule")


@pytest.mark.parametrize("shard", ["64/256", "128/256", "129/256"], ids=["near 1", "overflow", "subnormal"])
@pytest.mark.slow
def test_our_own_array_path_to_a_16_bit_format(tmp_path, shard):
    status, (result,) = checked("floatproof", *BF16, "--exhaustive", "--shard", shard, cwd=tmp_path)
    assert (status, result["checked"]) == (0, 2**24)


@pytest.mark.slow
def test_dask_with_a_worker_killed_midway(examples):
    distributed = pytest.importorskip("distributed")
    plant(examples, "return 0")
    # The target's parent is a worker. The fuse can be removed only once, so the retry goes through.
    (fuse := examples / "fuse").touch()
    plant(examples, f'if (unlink("{fuse}") == 0) kill(getppid(), SIGKILL)', ["411a5"])
    edit(examples / "bf16.c", "#include <stddef.h>", POSIX_HEADERS + "#include <stddef.h>")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        status, (result,) = checked(*SHORT_SWEEP, "--scheduler", cluster.scheduler_address, cwd=examples)
        assert len(before - set(client.run(os.getpid).values())) == 1
    assert status == 1
    assert_exactly_three(result)
