import numpy as np
import pytest

import swjax
from tests.references import normal


def test_the_fitted_frame_finds_the_one_direction_that_differs(key):
    # A random line would see a fortieth of the squared shift.
    x, y = 0.1 * normal(40, 40), 0.1 * normal(60, 40, seed=1) + 5 * np.eye(40)[7]
    result = swjax.projected_wasserstein_test(key, x, y, rank=1, num_permutations=99)
    assert result.statistic == pytest.approx(25, rel=0.05)
    assert result.pvalue == pytest.approx(0.01)


def test_only_held_out_rows_are_permuted(key):
    result = swjax.projected_wasserstein_test(key, [1] * 8, [3] * 8)
    assert result.statistic == pytest.approx(4)
    assert result.pvalue == pytest.approx(2 / 70)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (2001, {}, "4,000 rows.*sw_test"),
        (1, {}, "too small to split"),
        (9, {"rank": 0}, "rank"),
        (9, {"train_fraction": 1}, "train_fraction"),
    ],
)
def test_refusals(key, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.projected_wasserstein_test(key, np.zeros(rows), np.zeros(rows), **options)
