"""The page of functions: which errors count as faults, and the plot behind each cell."""

import numpy as np
import pytest
from playwright.sync_api import expect

from floatproof import check
from floatproof.site.libraries import Library


def coarse(x):
    return np.exp(x) * np.float16(1.004)


def overflows_early(x):
    return np.where(x > 11, np.float16(np.inf), np.exp(x))


def overflows_in_short_arrays(x):
    return overflows_early(x) if len(x) < 4 else np.exp(x)


@pytest.mark.parametrize(
    ("function", "limit", "verdict"),
    [
        (np.exp, None, "pass"),
        (coarse, None, "measured"),
        (coarse, 2, "fail"),
        (overflows_early, None, "fail"),
        (overflows_in_short_arrays, None, "fail"),
    ],
)
def test_only_a_broken_promise_or_a_lost_result_is_a_fault(function, limit, verdict):
    library = Library("mine", check(function, "float16", op="exp", max_ulp=limit, domain="10,11.05"))
    assert library.worst_of(library.report.results) == verdict
    assert bool(library.deviations) == (verdict == "fail")


@pytest.mark.slow
@pytest.mark.xdist_group("site")
def test_a_cell_has_its_error_and_opens_a_plot(visit):
    page = visit("functions.html")
    assert page.locator("figure").count() == 0
    expect(page.locator('[id="jax.exp2.bfloat16.bfloat16"]')).to_have_text("≈ 101")
    page.locator('[id="torch.gelu.bfloat16.bfloat16"] a').click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("img", name="The error in ulps against the input")).to_be_visible()
    expect(dialog.locator("path.lost")).to_be_visible()
    expect(dialog.get_by_role("link", name="gelu returns infinity")).to_be_visible()
