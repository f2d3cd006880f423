from functools import partial

import jax
import numpy as np
import pytest
import scipy.signal

import swjax
from swjax.permutation.serial import autocorrelation_time
from tests.references import assert_level, normal

SERIAL = swjax.Design(serial=True)
means = partial(swjax.mmd_test, kernel="linear", num_permutations=99)


def autoregressive(rho, *shape, seed=0):
    noise = normal(shape[0] + 500, *shape[1:], seed=seed) * (1 - rho**2) ** 0.5
    return scipy.signal.lfilter([1], [1, -rho], noise, axis=0)[500:]


def time_of(rows):
    return autocorrelation_time(rows.reshape(len(rows), -1), np.ones(len(rows), bool))


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_the_time_matches_the_closed_form(rho):
    assert time_of(autoregressive(rho, 100_000)) == pytest.approx((1 + rho) / (1 - rho), rel=0.12)


def test_one_slow_column_a_slow_spread_and_a_faint_drift_are_seen():
    slow, noise = autoregressive(0.95, 20_000), normal(20_000, 9, seed=1)
    assert time_of(np.column_stack([noise, slow])) > 30
    assert time_of(noise[:, 0] * np.exp(slow)) > 8
    assert time_of(noise[:, 0] + 0.15 * autoregressive(0.998, 20_000)) > 5


def test_independent_rows_are_seldom_thinned():
    assert np.mean([time_of(normal(200, 10, seed=seed)) > 1 for seed in range(200)]) < 0.15


@pytest.mark.slow
def test_chains_are_not_told_apart_by_their_dependence(key):
    keys, chains, draws = (
        jax.random.split(key, 300),
        autoregressive(0.9, 1500, 300),
        normal(500, 300, seed=1),
    )
    trials = list(zip(keys, chains.T, draws.T, strict=True))
    assert np.mean([means(*trial).reject for trial in trials[:50]]) > 0.3
    assert_level([means(*trial, design=SERIAL).reject for trial in trials])
    assert means(key, chains[:, 0] + 1, draws[:, 0], design=SERIAL).reject


def test_traced_series_give_the_plain_result_or_nan_when_too_short(key):
    x, y, walk = (
        autoregressive(0.8, 600, 2),
        autoregressive(0.5, 400, 2, seed=1),
        normal(600, 2).cumsum(0),
    )
    compiled = jax.jit(partial(means, key, design=SERIAL))
    assert compiled(x, y).pvalue == means(key, x, y, design=SERIAL).pvalue
    assert np.isnan(compiled(walk, y).pvalue)
    with pytest.raises(
        ValueError, match=r"x is too short.*600 rows are worth about \d effective rows"
    ):
        means(key, walk, y, design=SERIAL)


def test_a_series_thinned_past_any_rejection_is_refused(key):
    with pytest.raises(ValueError, match=r"too few units.*\d effective rows"):
        means(key, np.arange(12), np.arange(12) + 100, design=SERIAL)
