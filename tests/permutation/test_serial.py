from functools import partial

import jax
import numpy as np
import pytest
import scipy.signal
import scipy.stats

import swjax
from swjax import Design
from swjax.permutation.plan import plan_samples
from swjax.permutation.strides import choose_strides
from tests.references import assert_level, normal

SERIAL = Design(serial=True)
means = partial(swjax.mmd_test, kernel="linear", num_permutations=99)


def autoregressive(rho, *shape, seed=0):
    noise = normal(shape[0] + 500, *shape[1:], seed=seed) * (1 - rho**2) ** 0.5
    return scipy.signal.lfilter([1], [1, -rho], noise, axis=0)[500:]


def stride_and_time(rows):
    rows = rows.reshape(len(rows), -1)
    return choose_strides([rows], [np.ones((1, len(rows)), bool)], False)[0]


def seasonal(weight, period, size, seed):
    noise = normal(size + 20 * period, seed=seed)
    return scipy.signal.lfilter([1], np.r_[1, np.zeros(period - 1), -weight], noise)[-size:]


def cycle(seed):
    return scipy.signal.lfilter([1], [1, -0.9, 0.81], normal(600, seed=seed))[100:]


def wave(seed):
    return 1.5 * np.sin(np.arange(240) * np.pi / 6 + seed) + normal(240, seed=seed)


def volatile(seed):
    return normal(600, seed=seed) * np.exp(autoregressive(0.9, 600, seed=seed + 10**6))


def with_gaps(seed):
    return np.where(normal(400, seed=seed + 10**6) < 1, seasonal(0.6, 12, 400, seed), np.nan)


def kept_rows(key, x, y, **fields):
    where = tuple(np.isfinite(rows.reshape(len(rows), -1)[:, 0]) for rows in (x, y))
    pair = plan_samples(key, x, y, Design(serial=True, where=where, **fields), "test").pair
    return pair.given[pair.in_x], pair.given[pair.in_y]


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_the_time_and_the_stride_match_the_closed_form(rho):
    stride, time = stride_and_time(autoregressive(rho, 100_000))
    assert time == pytest.approx((1 + rho) / (1 - rho), rel=0.08)
    assert 0.01 < rho**stride < 0.035


def test_one_slow_column_a_slow_spread_and_a_faint_drift_are_seen():
    slow, noise = autoregressive(0.95, 20_000), normal(20_000, 9, seed=1)
    assert stride_and_time(np.column_stack([noise, slow]))[1] > 30
    assert stride_and_time(noise[:, 0] * np.exp(slow))[1] > 8
    assert stride_and_time(noise[:, 0] + 0.15 * autoregressive(0.998, 20_000))[1] > 5


@pytest.mark.parametrize("period", [7, 12, 24, 52])
def test_the_stride_is_out_of_step_with_a_season(period):
    stride, _ = stride_and_time(seasonal(0.6, period, 40 * period, seed=period))
    assert 0.6 ** (np.lcm(stride, period) / period) < 0.08 and stride < 14


@pytest.mark.parametrize(
    "store",
    [lambda z: z, np.exp, lambda z: z > 2, lambda z: z * [1, 0, 0, 0, 1], lambda z: z[:, [0] * 9]],
    ids=["normal", "skewed", "rare", "constant columns", "copied columns"],
)
def test_independent_rows_are_seldom_thinned(key, store):
    kept = [kept_rows(key, *map(store, normal(2, 300, 5, seed=seed)))[0] for seed in range(50)]
    assert np.mean([len(rows) < 300 for rows in kept]) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "most_refused"),
    [
        pytest.param(partial(seasonal, 0.6, 12, 240), 0.03, id="monthly"),
        pytest.param(partial(seasonal, 0.6, 52, 240), 0.03, id="weekly"),
        pytest.param(with_gaps, 0.03, id="season with gaps"),
        pytest.param(cycle, 0.03, id="cycle"),
        pytest.param(wave, 0.05, id="wave"),
        pytest.param(lambda seed: autoregressive(-0.8, 400, seed=seed), 0.03, id="antithetic"),
        pytest.param(volatile, 0.1, id="volatile"),
        pytest.param(lambda seed: autoregressive(0.3, 50, seed=seed), 0.06, id="short"),
        pytest.param(lambda seed: autoregressive(0.7, 30, seed=seed), 1, id="too short"),
        pytest.param(lambda seed: autoregressive(0.1, 150, 10, seed=seed), 0.03, id="weak"),
        pytest.param(lambda seed: 1.0 * (autoregressive(0.8, 500, seed=seed) > 0), 0.03, id="0/1"),
        pytest.param(lambda seed: autoregressive(0.9, 950, seed=seed), 0.02, id="fifty times"),
    ],
)
def test_classical_tests_of_level_and_spread_hold_on_the_kept_rows(key, draw, most_refused):
    trials, rejects = 200, []
    for trial in range(trials):
        try:
            x, y = kept_rows(key, draw(seed=2 * trial), draw(seed=2 * trial + 1))
        except ValueError as error:
            assert "too short" in str(error) or "not stationary" in str(error)
            continue
        z = scipy.stats.ttest_ind(np.c_[x, abs(x)], np.c_[y, abs(y)]).pvalue.reshape(2, -1)
        rejects.append(scipy.stats.combine_pvalues(z, axis=1).pvalue <= 0.05)
    assert len(rejects) >= trials * (1 - most_refused)
    for of_one_kind in np.transpose(rejects):
        assert_level(of_one_kind)


@pytest.mark.slow
def test_chains_are_not_told_apart_by_their_dependence(key):
    chains, draws = autoregressive(0.9, 1500, 300), normal(500, 300, seed=1)
    trials = list(zip(jax.random.split(key, 300), chains.T, draws.T, strict=True))
    assert np.mean([means(*trial).reject for trial in trials[:50]]) > 0.3
    results = []
    for trial in trials:
        try:
            results.append(means(*trial, design=SERIAL).reject)
        except ValueError as error:
            assert "not stationary" in str(error)
    assert len(results) >= 295
    assert_level(results)
    assert means(key, chains[:, 0] + 1, draws[:, 0], design=SERIAL).reject


def test_pairs_keep_the_same_times_and_are_thinned_by_their_differences(key):
    x = normal(2000)
    y = x + 0.02 * autoregressive(0.9, 2000, seed=1)
    kept_x, kept_y = kept_rows(key, x, y, paired=True)
    assert 30 < len(kept_x) < 80 and abs(kept_x - kept_y).max() < 0.1


def test_padding_changes_nothing(key):
    x, y = autoregressive(0.8, 500, 2), autoregressive(0.4, 300, 2, seed=1)
    padded = (np.pad(rows, [(37, 400), (0, 0)], constant_values=np.nan) for rows in (x, y))
    for found, expected in zip(kept_rows(key, *padded), kept_rows(key, x, y), strict=True):
        np.testing.assert_allclose(found, expected)


@pytest.mark.slow
def test_traced_series_give_the_plain_result_or_nan_when_too_short(key):
    x, y = autoregressive(0.8, 600, 2), autoregressive(0.5, 400, 2, seed=1)
    walk = normal(600, 2).cumsum(0)
    compiled = jax.jit(partial(means, key, design=SERIAL))
    assert compiled(x, y).pvalue == means(key, x, y, design=SERIAL).pvalue
    assert np.isnan(compiled(walk, y).pvalue)
    with pytest.raises(
        ValueError, match=r"x is too short.*600 rows are worth about \d effective rows"
    ):
        means(key, walk, y, design=SERIAL)


def test_a_series_thinned_past_any_rejection_is_refused(key):
    with pytest.raises(ValueError, match=r"too few units.*\d effective rows"):
        means(key, normal(3), normal(3, seed=1) + 100, design=SERIAL)
    with pytest.raises(ValueError, match="too short"):
        means(key, np.arange(12), np.arange(12) + 100, design=SERIAL)


@pytest.mark.parametrize("signs", [[1, 1, 1, 1], [1, -1, 1, -1]])
def test_sliding_windows_of_noise_keep_none_that_overlap(key, signs):
    x, y = np.lib.stride_tricks.sliding_window_view(normal(2, 603), 4, axis=1) * signs
    kept = plan_samples(key, x, y, Design(serial=True), "test").kept
    assert np.diff(kept[kept < 600]).min() >= 4


@pytest.mark.slow
def test_a_few_rejected_moves_are_no_difference(key):
    x, y = normal(100), normal(900, seed=1)
    x[[20, 50, 80]] = x[[19, 49, 79]]
    free, serial = (swjax.adaptive_test(key, x, y, design=d) for d in (None, Design(serial=True)))
    assert free.view_pvalues["heaping"] <= 0.05 < serial.pvalue
