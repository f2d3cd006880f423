"""The main calls against SciPy.

`run.py versions` runs this file on the lowest and the newest JAX. It does so without conftest.py,
and so at the optimisation level that users run, where XLA rounds differently.
"""

import itertools
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.stats

import swjax

KEY = jax.random.key(0)
X, Y = np.random.default_rng(0).normal(size=(2, 30, 2))
smooth_test = partial(swjax.smooth_w1_test, sigma=0.05)
TESTS = {
    "sw": swjax.sw_test,
    "sw at p = 1": partial(swjax.sw_test, p=1),
    "mmd": swjax.mmd_test,
    "linear mmd": partial(swjax.mmd_test, kernel="linear"),
    "adaptive": swjax.adaptive_test,
    "smooth": smooth_test,
}


@pytest.mark.parametrize("name", TESTS)
def test_rounding_splits_no_ties(name):
    for offset in 0, 100:
        x, y = np.array([[0.1, 0.2, 0.2], [0.1, 0.3, 0.3]]) + offset
        assert TESTS[name](KEY, x, y).pvalue == pytest.approx(0.6)


@pytest.mark.parametrize("name", TESTS)
def test_ties_survive_long_sums(name):
    # On two values every statistic grows with the distance of x's count of ones from 215.
    x, y = np.arange(700) < 210, np.arange(700) < 220
    labels = np.asarray(swjax.random_labels(jax.random.split(KEY)[1], 199, 700, 700))
    as_far = np.abs((labels & np.concatenate([x, y])).sum(axis=1) - 215) >= 5
    assert TESTS[name](KEY, x, y, num_permutations=199).pvalue == pytest.approx(
        (1 + as_far.sum()) / 200
    )


def test_a_saved_sequential_test_goes_on_and_a_new_one_finds_a_shift():
    arrays = dict(np.load(Path(__file__).parent / "sequential/saved/format1.npz"))
    assert "80 rows of x" in swjax.SequentialState.from_arrays(arrays).summary()
    init, update = swjax.sequential_test()
    state = jax.jit(update)(init(KEY, -X), X, Y)
    assert not state.reject
    assert update(state, *np.random.default_rng(1).normal([[[0]], [[1]]], size=(2, 99, 2))).reject


def test_far_clusters_go_to_float64_and_come_back():
    x, y = np.r_[0, 1, 2, 1e9, 1e9], np.r_[2, 3, 4, 1e9 + 7, 1e9 + 9]
    pooled, result = np.concatenate([x, y]), swjax.sw_test(KEY, x, y, p=1)
    null = [
        scipy.stats.wasserstein_distance(pooled[list(rows)], np.delete(pooled, rows))
        for rows in itertools.combinations(range(10), 5)
    ]
    np.testing.assert_allclose(result.null_distribution, null, rtol=1e-6)
    assert result.statistic.dtype == np.float32


def test_frames_with_a_design():
    x, y = (
        pd.DataFrame(rows, columns=["a", "b"]).assign(site=[*"pqr"] * 10) for rows in (X, Y + 3)
    )
    result = swjax.projected_wasserstein_test(
        KEY, x, y, design=swjax.Design(strata="site"), stop_after=5
    )
    assert result.pvalue == pytest.approx(0.001)


def test_power_compiles_a_whole_test():
    def shifted(key, n):
        x, y = jax.random.normal(key, (2, n))
        return x, y[:-3] + 3

    assert swjax.power(KEY, shifted, swjax.sw_test, 20, num_trials=6).rate == 1


def test_distances_and_fitting():
    assert swjax.smooth_w1(X, X + np.array([3, 4]), 1.0) == pytest.approx(5, rel=0.01)

    def generator(key, mean, n):
        return mean + jax.random.normal(key, (n, 2))

    options = {"optimizer": optax.adam(optax.cosine_decay_schedule(0.1, 200)), "num_steps": 200}
    mean, _ = swjax.fit(KEY, generator, 0.0, X + 3, swjax.sliced_wasserstein_distance, **options)
    assert mean == pytest.approx(3 + X.mean(), abs=0.15)
