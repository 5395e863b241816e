"""Weights that are read in several slabs, and the measures of both paths against plain NumPy."""

import resource

import numpy as np
import pytest

import floatproof
from floatproof.auditing import pair
from tests.checkpoints import writers
from tests.checkpoints.files import BF16, E4M3, ORIGINAL, SAMPLES, Model, audited
from tests.support import quick_for

NAME = "model.layers.0.mlp.up_proj.weight"


@pytest.fixture
def small_slabs(monkeypatch):
    """Slabs end inside a row of tiles, and each has two bands."""
    monkeypatch.setattr(pair, "SLAB", 200 * 140)
    monkeypatch.setattr(pair, "BAND", 160 * 140)


def in_tiles(dense, codes, scales, folder):
    model = Model({NAME: codes, f"{NAME}_scale_inv": scales})
    return audited(model, folder, Model({NAME: dense}))[NAME]


@pytest.mark.usefixtures("each_path", "small_slabs")
def test_the_measures_of_a_proved_weight(tmp_path):
    dense = writers.weights(700, 140)
    dense[[450, 650], [139, 7]], dense[500:520] = 300, 0
    codes, scales = writers.tiles(dense)
    found, original = in_tiles(dense, codes, scales, tmp_path), dense.astype("f8")
    values = codes.astype("f8") * scales.repeat(128, 0).repeat(128, 1)[:700, :140]
    errors = abs(values - original)
    assert (found.verdict, found.clipped) == ("pass", 0) and found.recipe
    assert found.sqnr_db == round(10 * np.log10((original**2).sum() / (errors**2).sum()), 3)
    assert found.flushed == ((values == 0) & (original != 0)).mean() > 0
    assert found.largest_error.place == list(divmod(errors.argmax(), 140))
    assert found.largest_error.error == errors.max()


@pytest.mark.usefixtures("each_path", "small_slabs")
@pytest.mark.parametrize("place", [(0, 0), (199, 139), (200, 0), (699, 139)])
def test_one_stray_code_is_found_in_any_slab(place, tmp_path):
    dense = writers.weights(700, 140)
    codes, scales = writers.tiles(dense)
    right = codes.view("u1")[place]
    for code, cause in ((right ^ 0x80, "stray_codes"), (0x7F, "nan_from_finite")):
        codes.view("u1")[place] = code
        found = in_tiles(dense, codes, scales, tmp_path)
        assert (found.cause, [example.place for example in found.examples]) == (cause, [list(place)])


@pytest.mark.usefixtures("each_path", "small_slabs")
def test_a_recipe_that_fits_only_the_later_slabs_proves_nothing(tmp_path):
    dense = writers.weights(700, 140)
    x, scales = dense.astype("f4"), writers.row_scales(dense)
    scales[350:] = scales[350:].astype(BF16)
    model = Model({NAME: writers.to_e4m3(x / scales), f"{NAME}_scale": scales})
    assert audited(model, tmp_path, Model({NAME: dense}))[NAME].recipe is None


@pytest.mark.usefixtures("each_path", "small_slabs")
@pytest.mark.parametrize("dtype", [BF16, np.float16, E4M3])
def test_a_plain_cast_with_one_changed_value(dtype, tmp_path):
    dense = writers.weights(700, 140)
    cast, original = dense.astype(dtype), Model({NAME: dense})
    assert audited(Model({NAME: cast}), tmp_path, original)[NAME].verdict == "pass"
    cast[698, 5] *= -1
    found = audited(Model({NAME: cast}), tmp_path, original)[NAME]
    assert (found.cause, [example.place for example in found.examples]) == ("stray_codes", [[698, 5]])


def test_a_stack_of_many_matrices_keeps_few_files_open(tmp_path):
    dense, limits = writers.weights(300, 2, 8), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        found = audited(Model({NAME: writers.weights(300, 2, 8, seed=1)}), tmp_path, Model({NAME: dense}))[
            NAME
        ]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found.cause == "changed"


@pytest.mark.kernels
@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("name", quick_for({"modelopt-nvfp4", "llmcompressor-fp8_dynamic"}, SAMPLES))
def test_both_paths_give_one_report(name, monkeypatch):
    def reports():
        return [floatproof.audit(SAMPLES[name], original).to_json() for original in (ORIGINAL, None)]

    by_kernels = reports()
    monkeypatch.setenv("FLOATPROOF_KERNELS", "never")
    assert by_kernels == reports()
