"""What commit 3ee51b5 offered and wrote keeps working. The files in v1/ are never recorded again."""

import json
import shutil
from pathlib import Path

import pytest

import floatproof as api
from tests.release import surface
from tests.support import checked, edit, floatproof

V1 = Path(__file__).parent / "v1"
PROFILE = ("profile.yaml", "--catalog", "catalog.yaml")


def stored(name):
    return json.loads((V1 / name).read_text())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(V1, tmp_path / "v1")


@pytest.mark.parametrize("name", stored("surface.json")["signatures"])
def test_a_released_call_still_binds(name):
    def positional(parameters):
        return [one for one in parameters if one["kind"] == "POSITIONAL_OR_KEYWORD"]

    old, new = stored("surface.json")["signatures"][name], surface.signatures()[name]
    assert positional(new)[: len(positional(old))] == positional(old)
    assert [one for one in old if one not in new] == []
    assert [one for one in new if one["default"] == "required" and one not in old] == []


@pytest.mark.parametrize("name", stored("surface.json")["commands"])
def test_a_released_command_line_still_parses(name):
    old, new = stored("surface.json")["commands"][name], surface.commands()[name]
    assert {label: new[label]["flag"] for label in old} == {label: old[label]["flag"] for label in old}
    required = [{label for label, one in side.items() if one["required"]} for side in (old, new)]
    assert required[1] <= required[0]


def test_returned_objects_keep_their_fields():
    for name, fields in stored("surface.json")["fields"].items():
        assert set(fields) <= set(surface.fields()[name]), name


def test_the_catalog_opens():
    assert api.get_format("fp7", V1 / "catalog.yaml").max == 28
    assert api.get_format("mxfp7", V1 / "catalog.yaml").size == 16


@pytest.mark.parametrize("name", ["report.json", "blocks-report.json", "shard-1.json", "shard-2.json"])
def test_a_report_opens_whole(name):
    assert json.loads(api.Report.model_validate_json((V1 / name).read_text()).to_json()) == stored(name)


def test_the_profile_gives_the_same_report(folder):
    assert checked(*PROFILE, cwd=folder)[0] == 1
    done = floatproof("diff", V1 / "report.json", "report.json", cwd=folder)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Nothing changed.")


def test_the_shards_merge(folder):
    status, (result,) = checked("shard-1.json", "shard-2.json", command="merge", cwd=folder)
    assert (status, result["checked"], result["exhaustive"]) == (1, 2**16, True)
    assert result["sweep"]["ranges"] == [{"first": "4200", "last": "4200"}]


def test_the_vector_file_is_still_written():
    done = floatproof("export", "--from", "float16", "--to", "fp4", "--as", "json")
    assert json.loads(done.stdout) == stored("vectors.json")


@pytest.mark.parametrize(
    ("command", "file", "old", "new"),
    [
        (["check", *PROFILE, "--baseline", "baseline.json"], "library.py", "x == 3", "x == 5"),
        (["check", "blocks.yaml", "--baseline", "blocks-baseline.json"], "library.py", "-126", "-125"),
        (
            [
                "verify",
                "capture.txt",
                "--from",
                "f32",
                "--to",
                "e4m3fn",
                "--baseline",
                "capture-baseline.json",
            ],
            "capture.txt",
            "7E 00",
            "7D 00",
        ),
    ],
    ids=["scalars", "blocks", "capture"],
)
@pytest.mark.slow
def test_a_baseline_accepts_its_converter_and_no_other(folder, command, file, old, new):
    assert floatproof(*command, cwd=folder).returncode == 0
    edit(folder / file, old, new)
    done = floatproof(*command, cwd=folder)
    assert done.returncode == 1 and "the deviation has changed" in done.stdout


@pytest.mark.slow
def test_a_withdrawn_false_alarm_hides_no_fault_that_only_newer_cases_show(folder):
    tie = "np.where((exponents == -50)[:, None] & (scaled == 2.5), 3, scaled)"
    edit(folder / "library.py", "codes = scaled.", f"codes = {tie}.")
    done = floatproof("check", "blocks.yaml", "--baseline", "blocks-baseline.json", cwd=folder)
    assert done.returncode == 1 and "rceil_from_a_quotient): the deviation has changed" in done.stdout


@pytest.mark.slow
def test_a_deviation_without_a_cause_does_not_excuse_another_in_a_sweep(folder):
    edit(
        folder / "library.py",
        "np.where(x == 3, 0, x.astype(ml_dtypes.float8_e5m2).view(np.uint8))",
        "x.view('u2') >> 8",
    )
    done = floatproof(
        "check", *PROFILE, "--to", "e5m2", "--exhaustive", "--baseline", "baseline.json", cwd=folder
    )
    assert done.returncode == 1 and "the deviation has changed" in done.stdout


@pytest.mark.slow
def test_a_sweep_that_is_now_judged_by_another_policy_is_still_pinned(folder):
    command = ("check", "clamping.py:encode", "--from", "tf32", "--to", "e4m3fnuz", "--exhaustive")
    assert floatproof(*command, "--baseline", "sweep-baseline.json", cwd=folder).returncode == 0
    for index in "12":
        floatproof(*command, "--shard", f"{index}/2", "--json", f"{index}.json", cwd=folder)
    merging = ("merge", "1.json", "2.json", "--baseline", "sweep-baseline.json")
    assert floatproof(*merging, cwd=folder).returncode == 0
    # No vector has this input.
    edit(folder / "clamping.py", "return clamped", "return np.where(codes == 0x20123, 0, clamped)")
    assert floatproof(*command, "--baseline", "sweep-baseline.json", cwd=folder).returncode == 1
