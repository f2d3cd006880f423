"""With one key, an accelerator gives the CPU's statistics. These tests need such a device."""

from functools import partial

import jax
import numpy as np
import pytest

import swjax
from tests.references import normal

pytestmark = pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs a GPU or a TPU")

CLUSTERS = swjax.Design(clusters=(np.arange(150) // 4, 100 + np.arange(170) // 3))
# A test, the rows of x and of y, and their dimension.
DISTANCES = {
    "equal sizes": (swjax.sw_test, 140, 140, 60),
    "p = 1": (partial(swjax.sw_test, p=1), 150, 170, 10),
    "p = 1.5": (partial(swjax.sw_test, p=1.5), 150, 170, 10),
    "clusters": (partial(swjax.sw_test, design=CLUSTERS), 150, 170, 10),
    "jit": (jax.jit(swjax.sw_test), 150, 170, 10),
    "long": (partial(swjax.sw_test, num_projections=8), 50_000, 70_000, 10),
    "long, p = 1": (partial(swjax.sw_test, num_projections=8, p=1), 50_000, 70_000, 10),
}


def on_both(test, n, m, dim):
    """The statistic under every split: on the device, and on the CPU."""
    x, y = normal(n, dim), normal(m, dim, seed=1) + 0.05
    found = test(jax.random.key(0), x, y)
    with jax.default_device("cpu"):
        expected = test(jax.random.key(0), x, y)
    assert found.statistic.devices() != expected.statistic.devices()
    return [np.append(result.statistic, result.null_distribution) for result in (found, expected)]


@pytest.mark.parametrize("name", DISTANCES)
def test_sliced_costs_agree_to_five_digits(name):
    np.testing.assert_allclose(*on_both(*DISTANCES[name]), rtol=1e-5)


@pytest.mark.parametrize(
    "shape", [(150, 170, 10), (150, 170, 500), (5000, 7000, 20), (40_000, 50_000, 1)]
)
def test_adaptive_statistics_agree_within_their_tolerance_for_ties(shape):
    np.testing.assert_allclose(*on_both(swjax.adaptive_test, *shape), atol=1e-3)


def tilted(key, x, y):
    return swjax.mmd_test(key, x, y, design=swjax.Design(log_ratio=(x[:, 0] / 20, y[:, 0] / 20)))


OTHERS = {
    "mmd": swjax.mmd_test,
    "tilted splits": tilted,
    "compare": lambda key, x, y: swjax.compare(key, x[:, :4], np.arange(len(x)) % 3)[:5],
    "feature_tests": lambda key, x, y: swjax.feature_tests(key, x, y, num_permutations=999)[:4],
    "interval": swjax.sliced_wasserstein_interval,
    "closer": lambda key, x, y: swjax.closer(key, x, y, -y),
    "posterior": lambda key, x, y: swjax.posterior_test(
        key, x[:200, :3], y[:, :3].reshape(200, -1, 3), given=x[:200, 3:6]
    )[:5],
    "copying": lambda key, x, y: swjax.copying_test(key, np.r_[y[:50], x], y[:900], y[900:]),
    "gradient": lambda key, x, y: jax.grad(swjax.sliced_wasserstein_distance, 1)(key, x, y).sum(0),
    "bounds": lambda key, x, y: swjax.smooth_w1_bounds(key, x[:600, :2], y[:600, :2], 1.0),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_results_agree(name):
    call = partial(
        OTHERS[name], jax.random.key(0), normal(1500, 40), normal(1800, 40, seed=1) + 0.05
    )
    found = call()
    with jax.default_device("cpu"):
        expected = call()
    for own, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        size = np.nanmax(np.abs(np.float64(other)))
        np.testing.assert_allclose(np.float64(own), np.float64(other), atol=3e-3 * size)
