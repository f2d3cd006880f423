import itertools
from functools import partial

import jax
import numpy as np
import pytest
from scipy.stats import binom, ks_2samp

from experiments.smooth.references import by_quadrature
from swjax import Design, smooth_w1, smooth_w1_test


def test_tiny_samples_are_enumerated_with_their_ties(key):
    pooled = np.array([0.1, 0.2, 0.2, 0.1, 0.3, 0.3])
    truth = np.array(
        [
            by_quadrature(pooled[list(rows)], np.delete(pooled, rows), 0.05)
            for rows in itertools.combinations(range(6), 3)
        ]
    )
    for offset in 0, 100:
        result = smooth_w1_test(key, pooled[:3] + offset, pooled[3:] + offset, 0.05)
        np.testing.assert_allclose(result.null_distribution, truth, rtol=5e-4)
        assert result.pvalue == pytest.approx(np.mean(truth >= truth[0] - 1e-9))
    constant = smooth_w1_test(key, [0.1] * 3, [0.1] * 3, 1.0)
    assert (constant.statistic, constant.pvalue) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 8])
def test_level_power_and_bad_data_under_vmap(key, rng, dim):
    trials = 100
    pooled = rng.integers(0, 2, size=(trials + 3, 25, dim)).astype(float)  # full of ties
    pooled[trials:, :10] += 3
    pooled[-2, :10] += 1000  # too spread out for the grid
    pooled[-1, 0, 0] = np.nan
    result = jax.vmap(lambda k, z: smooth_w1_test(k, z[:10], z[10:], 1.0, num_permutations=19))(
        jax.random.split(key, len(pooled)), pooled
    )
    assert result.reject[:trials].sum() <= binom.ppf(0.999, trials, 0.05)
    assert 0.43 < result.pvalue[:trials].mean() < 0.64
    assert result.reject[trials:].tolist() == [True, True, False]
    assert np.isnan(result.pvalue[-1])
    assert result.is_distance[trials:].tolist() == [dim == 2, False, False]
    np.testing.assert_array_equal(result.reject, result.statistic > result.critical_value)


@pytest.mark.slow
def test_bootstrap_and_permutation_agree_on_the_null_law(key, rng):
    x, y = rng.normal(size=(2, 200))
    permuted = smooth_w1_test(key, x, y, 1.0)
    resampled = smooth_w1_test(key, x, y, 1.0, calibration="bootstrap")
    for result in permuted, resampled:
        assert result.is_distance
        assert result.statistic == pytest.approx(by_quadrature(x, y, 1.0), rel=5e-4)
    fresh = [float(smooth_w1(*rng.normal(size=(2, 200)), 1.0)) for _ in range(200)]
    assert ks_2samp(resampled.null_distribution, permuted.null_distribution).statistic < 0.08
    assert ks_2samp(resampled.null_distribution, fresh).statistic < 0.15
    assert smooth_w1_test(key, x, y + 1, 1.0, calibration="bootstrap").pvalue == pytest.approx(1e-3)


def test_scale_and_kind_of_key_change_nothing(key, rng):
    x, y = rng.normal(size=(2, 200))
    pvalue = smooth_w1_test(key, x, y, 0.5).pvalue
    assert smooth_w1_test(jax.random.PRNGKey(0), x, y, 0.5).pvalue == pvalue
    for factor in 1e-25, 1e20:
        assert smooth_w1_test(key, x * factor, y * factor, 0.5 * factor).pvalue == pvalue


@pytest.mark.parametrize(
    ("dim", "calibration"),
    [(4, "permutation"), pytest.param(1, "bootstrap", marks=pytest.mark.slow)],
)
def test_plain_traced_and_masked_calls_agree(key, rng, dim, calibration):
    x, y = rng.normal(size=(2, 50, dim))
    where = np.arange(50) % 3 > 0, np.arange(50) < 45
    test = partial(smooth_w1_test, key, sigma=1.0, calibration=calibration, num_permutations=39)
    plain = test(x[where[0]], y[where[1]])
    x[~where[0]] = np.nan
    traced = jax.jit(test)(x, y, design=Design(where=where))
    np.testing.assert_allclose(traced.null_distribution, plain.null_distribution, rtol=1e-4)
    assert (traced.pvalue, traced.is_distance) == (plain.pvalue, dim == 1)


def test_clusters_of_unequal_sizes_move_whole(key, rng):
    ids = np.repeat(np.arange(8), [1, 2, 3, 4, 2, 5, 1, 3])
    rows = rng.normal(size=21)
    design = Design(clusters=(ids[:10], ids[10:]))
    result = smooth_w1_test(key, rows[:10], rows[10:], 1.0, design=design)
    sides = [np.isin(ids, chosen) for chosen in itertools.combinations(range(8), 4)]
    truth = [
        by_quadrature(rows[side], rows[~side], 1.0) * np.sqrt(side.sum() * (~side).sum() / 110)
        for side in sides
    ]
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(truth), rtol=5e-4)


@pytest.mark.slow
def test_an_early_stop_keeps_the_first_resamples(key, rng):
    x, y = rng.normal(size=(2, 200))
    whole = smooth_w1_test(key, x, y, 1.0, calibration="bootstrap")
    stopped = smooth_w1_test(key, x, y, 1.0, calibration="bootstrap", stop_after=5)
    needed = np.flatnonzero(whole.null_distribution >= whole.statistic)[4] + 1
    assert stopped.pvalue == pytest.approx(5 / needed) and stopped.is_distance


def test_refusals(key, rng):
    x, y = rng.normal(size=(2, 200, 10))
    with pytest.raises(ValueError, match="dimension is too high"):
        smooth_w1_test(key, x, y, 1.0, calibration="bootstrap")
    with pytest.raises(ValueError, match=r"at least \d+ rows.*permutation"):
        smooth_w1_test(key, x[:8, 0], y[:, 0], 1.0, calibration="bootstrap")
    with pytest.raises(ValueError, match=r"pairs, strata or clusters.*permutation"):
        smooth_w1_test(key, x, y, 1.0, calibration="bootstrap", design=Design(paired=True))
    with pytest.raises(ValueError, match="at least 999"):
        smooth_w1_test(key, x, y, 1.0, alpha=0.001, num_permutations=99)
    with pytest.raises(ValueError, match="calibration must be one of"):
        smooth_w1_test(key, x, y, 1.0, calibration="normal")
    with pytest.raises(ValueError, match="at most 5 axes"):
        smooth_w1_test(key, x, y, 1.0, resolution=8)
