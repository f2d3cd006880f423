import jax
import numpy as np
import ot
import pytest

from experiments.smooth.references import by_quadrature, with_common_factor
from swjax import smooth_w1_bounds
from swjax.smooth.coupling import couple, split_in_blocks


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [0.05, 1, 100])
def test_bounds_hold_the_truth_in_ten_dimensions(key, rng, sigma):
    u, v, factor = rng.normal(size=(3, 1)), rng.normal(size=(6, 1)), rng.normal(size=(10, 9))
    low, high = smooth_w1_bounds(key, *(with_common_factor(r, factor) for r in (u, v)), sigma)
    truth = by_quadrature(u, v, sigma)
    assert 0.7 * truth < low <= truth <= high < 1.3 * truth


@pytest.mark.slow
def test_a_tiny_sigma_pins_plain_w1(key, rng):
    x, y = rng.normal(size=(30, 10)), rng.normal(size=(60, 10))
    plain = ot.emd2([], [], ot.dist(x, y, "euclidean"))
    low, high = smooth_w1_bounds(key, x, y, 1e-9)
    assert 0.98 * plain < low <= plain <= high < 1.02 * plain


@pytest.mark.slow
def test_equal_measures(key, rng):
    x = rng.normal(size=(25, 10))
    low, high = smooth_w1_bounds(key, x, x.repeat(2, axis=0), 1.0)
    assert low == 0 and high < 1e-4


def test_a_shared_outlier(key, rng):
    x = rng.normal(size=(25, 10))
    y = x + np.eye(10)[:1]
    x[0] = y[0] = 1e4
    low, high = smooth_w1_bounds(key, x, y.repeat(2, axis=0), 1.0)
    assert 0.87 < low <= 0.96 <= high < 1.3


def test_far_clusters(key):
    x = np.outer(np.r_[np.zeros(30), np.full(20, 1.7e9)], np.eye(10)[0])
    low, high = smooth_w1_bounds(key, x, x + 20 * (x > 0), 1.0)
    assert 7.99 < low <= 8 <= high < 8.01


def test_a_coupling_over_several_blocks_keeps_both_marginals(rng):
    x, y = np.sort(rng.normal(size=(31, 1)), axis=0), np.sort(rng.normal(size=(1100, 1)), axis=0)
    source, target, mass = jax.device_get(
        jax.jit(couple)(x, y, *split_in_blocks([31, 1100], [64, 1280]))
    )
    np.testing.assert_allclose(np.bincount(source, mass), 1 / 31, rtol=1e-3)
    np.testing.assert_allclose(np.bincount(target, mass), 1 / 1100, rtol=1e-3)
    cost = np.sum(mass * np.abs(x[source] - y[target])[:, 0])
    assert cost == pytest.approx(ot.wasserstein_1d(x[:, 0], y[:, 0]), rel=0.05)
