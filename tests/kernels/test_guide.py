"""The guide to tolerances says what its figures show."""

from floatproof.site.tolerances import product, softmax_of_zeros


def test_each_tolerance_fails_a_right_kernel_and_passes_a_wrong_one():
    right = [product(4096, deviation) for deviation in (0.015, 1, 1000)]
    wrong = [product(4096, deviation, 64) for deviation in (1, 0.015, 0.0004)]
    zeros = list(map(softmax_of_zeros, (16, 256, 4096)))
    assert [[count > 0 for count in trial.failing] for trial in right + wrong + zeros] == [
        *([False, False, False], [True, False, False], [True, True, False]),
        *([True, True, True], [True, False, True], [False, False, True]),
        *([True, True, True], [True, False, True], [True, False, True]),
    ]
