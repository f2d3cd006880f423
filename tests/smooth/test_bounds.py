import numpy as np
import ot
import pytest

from experiments.smooth.references import by_quadrature, with_common_factor
from swjax import smooth_w1_bounds


@pytest.mark.parametrize("sigma", [0.05, 1, 100])
def test_bounds_hold_the_truth_in_ten_dimensions(key, rng, sigma):
    u, v, factor = rng.normal(size=(20, 1)), rng.normal(size=(20, 1)), rng.normal(size=(10, 9))
    low, high = smooth_w1_bounds(key, *(with_common_factor(r, factor) for r in (u, v)), sigma)
    truth = by_quadrature(u, v, sigma)
    assert 0.7 * truth < low <= truth <= high < 1.3 * truth


def test_a_tiny_sigma_pins_plain_w1(key, rng):
    x, y = rng.normal(size=(2, 200, 10))
    plain = ot.emd2([], [], ot.dist(x, y, "euclidean"))
    low, high = smooth_w1_bounds(key, x, y, 1e-9)
    assert 0.98 * plain < low <= plain <= high < 1.02 * plain


def test_identical_samples_and_a_shared_outlier(key, rng):
    x = rng.normal(size=(200, 10))
    assert smooth_w1_bounds(key, x, x, 1.0) == (0, 0)
    y = x + np.eye(10)[:1]
    x[0] = y[0] = 1e4
    low, high = smooth_w1_bounds(key, x, y, 1.0)
    assert 0.9 < low <= 199 / 200 <= high < 1.3


def test_unequal_samples_in_several_blocks(key, rng):
    x, y = rng.normal(size=31), 1.5 * rng.normal(size=1100)
    low, high = smooth_w1_bounds(key, x, y, 0.5)
    truth = by_quadrature(x, y, 0.5)
    assert 0.99 * truth < low <= truth <= high < 1.1 * truth
