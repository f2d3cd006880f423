"""Hard data give the answer of exact arithmetic, or NaN when they are traced."""

from fractions import Fraction
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import swjax
from tests.references import assert_level, normal, sliced_cost

TIMESTAMPS = np.r_[np.zeros(60), 1.7e9 + np.random.default_rng(0).uniform(0, 1000, 40)]
TWO_VALUES = np.r_[np.zeros(60), np.full(40, 1.7e9)]
KINDS = (
    "far clusters",
    "fill values",
    "one sentinel",
    "nearly equal",
    "mixed types",
    "offset and fill",
)


def hard_pair(kind, seed, dim):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 30, dim))
    far, rows = 10 ** rng.uniform(2, 6) * rng.choice([-1, 1]), slice(rng.integers(1, 28))
    if kind == "far clusters":
        x[rows] += far
        y[rows] += far
    elif kind == "fill values":
        x[rows, 0] = y[rows, 0] = far
    elif kind == "one sentinel":
        x[0, 0] = far
    elif kind == "nearly equal":
        y = x + y / far
    elif kind == "mixed types":
        x, y = (1000 * x).astype(np.int32), (1000 * y).astype(np.float32)
    else:
        x, y = x + far, y + far
        x[rows] = y[rows] = 0
    return x, y


hard_data = given(kind=st.sampled_from(KINDS), seed=st.integers(0, 2**32))
traced_cost = jax.jit(swjax.sliced_wasserstein_cost, static_argnames="p")


@pytest.mark.parametrize(("dim", "p"), [(1, 1), (3, 2)])
@hard_data
def test_costs_match_float64(dim, p, kind, seed):
    (x, y), directions = hard_pair(kind, seed, dim), normal(4, dim)
    cost = swjax.sliced_wasserstein_cost(x, y, directions, p=p)
    assert cost == pytest.approx(sliced_cost(x, y, directions, p), rel=1e-3)


@hard_data
def test_traced_costs_on_a_line_lose_nothing_more_than_their_input(kind, seed):
    x, y = (rows.astype(np.float32) for rows in hard_pair(kind, seed, 1))
    assert traced_cost(x, y, np.ones((1, 1)), p=1) == pytest.approx(
        sliced_cost(x, y, [[1]], 1), rel=1e-5
    )


def exact_pvalue_on_a_line(key, x, y, p):
    pooled = np.array([Fraction(float(value)) for value in np.concatenate([x, y]).ravel()])
    labels = np.asarray(swjax.random_labels(jax.random.split(key)[1], 99, len(x), len(y)))
    observed, *null = (
        sum(abs(np.sort(pooled[row]) - np.sort(pooled[~row])) ** p)
        for row in [np.arange(len(pooled)) < len(x), *labels]
    )
    return (1 + sum(cost >= observed for cost in null)) / 100


traced_test = jax.jit(swjax.sw_test, static_argnames=("p", "num_permutations"))


@pytest.mark.parametrize("p", [1, 2])
@hard_data
def test_pvalues_match_exact_arithmetic(p, kind, seed):
    key, (x, y) = jax.random.key(0), hard_pair(kind, seed, 1)
    result = swjax.sw_test(key, x, y, p=p, num_permutations=99)
    assert result.pvalue == pytest.approx(exact_pvalue_on_a_line(key, x, y, p), abs=0.011)
    assert result.reject == (result.statistic > result.critical_value)
    x, y = x.astype(np.float32), y.astype(np.float32)
    traced, expected = (
        traced_test(key, x, y, p=p, num_permutations=99),
        exact_pvalue_on_a_line(key, x, y, p),
    )
    # Ties may move it by its Monte Carlo error before it turns NaN.
    assert np.isnan(traced.pvalue) or traced.pvalue == pytest.approx(
        expected, abs=0.011 + expected**0.5 / 10
    )


@pytest.mark.parametrize(
    ("x", "y", "p", "cost"),
    [
        ([0.5, 1e8, 1e8, 1e8], [1.5, 1e8, 1e8, 1e8], 1, 0.25),
        (TIMESTAMPS, TIMESTAMPS + 20, 2, 400),
        (TWO_VALUES, TWO_VALUES + 20 * (TWO_VALUES > 0), 1, 8),
        (np.array([2**60 + 1], object), np.array([2**60 + 4], object), 1, 3),
    ],
)
@pytest.mark.slow
def test_far_rows_keep_the_digits_of_every_cost(key, x, y, p, cost):
    labels = [np.arange(2 * len(x)) < len(x)]
    assert swjax.wasserstein_1d_cost(x, y, p=p) == pytest.approx(cost)
    assert swjax.sliced_wasserstein_cost(x, y, [[1]], p=p) == pytest.approx(cost)
    assert swjax.sliced_wasserstein_distance(key, x, y, p=p) ** p == pytest.approx(cost)
    assert swjax.permutation_statistics(x, y, [[1]], labels, p=p)[0] == pytest.approx(cost)
    assert swjax.sw_test(key, x, y, p=p).statistic == pytest.approx(cost)


def test_a_traced_cost_between_far_clusters_is_right_to_their_rounding():
    x = np.float32(normal(30, 2) + np.where(np.arange(30) < 10, 1e8, -1e8)[:, None] * [1, 0])
    eps = float(np.finfo(np.float32).eps)
    assert traced_cost(x, x + np.float32([0, 30]), np.ones((1, 2)), p=1) == pytest.approx(
        30, abs=eps * 1e8
    )
    weighted = jax.jit(
        lambda w: swjax.wasserstein_1d_cost(TIMESTAMPS, TIMESTAMPS + 2000, p=1, u_weights=w)
    )
    assert weighted(np.ones(100)) == pytest.approx(2000, abs=eps * 1.7e9)


@pytest.mark.slow
def test_the_adaptive_test_sees_a_small_move_in_a_far_cluster(key):
    for x in TWO_VALUES, np.c_[TWO_VALUES, normal(100)]:
        y = x + 20 * (x > 1e9)
        assert swjax.adaptive_test(key, x, y).pvalue <= 0.002


@pytest.mark.parametrize("share", [0.01, 0.1, 0.6])
@pytest.mark.slow
def test_fill_values_in_any_share_do_not_blind_the_adaptive_test(key, share):
    x, y = normal(2, 200, 20)
    y += 0.25
    x[: int(200 * share)] = y[: int(200 * share)] = -999_999
    assert swjax.adaptive_test(key, x, y).pvalue <= 0.01


@pytest.mark.parametrize(
    "test",
    [swjax.sw_test, swjax.projected_wasserstein_test, partial(swjax.mmd_test, kernel="linear")],
)
@pytest.mark.slow
def test_a_sentinel_gives_the_float64_pvalue_or_nan_when_traced(key, test):
    x, y = normal(100), normal(100, seed=1) + 1
    x[0] = -999_999
    with jax.enable_x64():
        expected = float(test(key, x, y).pvalue)
    assert test(key, x, y).pvalue == pytest.approx(expected)
    traced = jax.jit(test)(key, x, y).pvalue
    assert np.isnan(traced) or traced == pytest.approx(expected, abs=0.02)


def test_a_fill_value_beyond_float64_is_refused(key):
    x, y = normal(2, 100)
    x[0] = 1e20
    with pytest.raises(ValueError, match="fill values"):
        swjax.sw_test(key, x, y)


@pytest.mark.parametrize("accelerator", ["gpu", "tpu"])
def test_float64_without_a_cpu_backend_runs_on_a_gpu_or_is_refused(key, monkeypatch, accelerator):
    devices = jax.local_devices()

    def local_devices(backend=None):
        if backend not in (None, accelerator):
            raise RuntimeError(f"Unknown backend {backend}")
        return devices

    monkeypatch.setattr(jax, "local_devices", local_devices)
    observed = [np.arange(2 * len(TIMESTAMPS)) < len(TIMESTAMPS)]
    cost = partial(swjax.permutation_statistics, TIMESTAMPS, TIMESTAMPS + 20, [[1]], observed)
    if accelerator == "gpu":
        assert cost() == pytest.approx(400)
    else:
        with pytest.raises(ValueError, match=r"need float64.*JAX_PLATFORMS"):
            cost()


def test_power_runs_a_trial_in_float64_where_float32_cannot(key):
    def sample(key, n):
        x, y = jax.random.normal(key, (2, n))
        return x.at[0].set(-999_999), y + 1

    pvalues = swjax.power(key, sample, swjax.sw_test, 100, num_trials=4).pvalues
    assert (pvalues < 0.5).all()


def test_samples_stored_at_two_precisions_keep_the_level(key):
    rng, rejects = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 20):
        x, y = np.dstack([rng.choice([9.99, 19.99, 4.99], (2, 200)), rng.normal(size=(2, 200, 2))])
        result = swjax.adaptive_test(trial_key, x, y.astype(np.float32), num_permutations=99)
        same = swjax.adaptive_test(trial_key, *np.float32([x, y]), num_permutations=99)
        assert result.pvalue == same.pvalue
        rejects.append(result.reject)
    assert_level(rejects)


@pytest.mark.parametrize("test", [swjax.sw_test, swjax.mmd_test, swjax.adaptive_test])
@given(seed=st.integers(0, 2**32), reading=st.sampled_from([1, 70, 1000]))
@pytest.mark.slow
def test_rounding_noise_changes_no_pvalue(test, seed, reading):
    rng = np.random.default_rng(seed)
    before = rng.uniform(reading, 2 * reading, (2, 20)).round(1)
    change = (before + rng.integers(0, 3, (2, 20)) / 10).round(1) - before
    key = jax.random.key(0)
    assert test(key, *change).pvalue == test(key, *change.round(1)).pvalue


@pytest.mark.slow
def test_float32_noise_is_no_difference_plain_or_traced(key):
    steps = np.float32(np.random.default_rng(0).choice([9, 13, 18], (2, 100)))
    x, y = steps[0] * np.float32(0.1), steps[1] / np.float32(10)
    assert not set(x) & set(y)
    expected = float(swjax.adaptive_test(key, *steps).pvalue)
    assert swjax.adaptive_test(key, x, y).pvalue == pytest.approx(expected, abs=0.003)
    assert jax.jit(swjax.adaptive_test)(key, x, y).pvalue == pytest.approx(expected, abs=0.003)


def test_noise_does_not_set_the_scale_of_a_kernel(key):
    x, y = (np.r_[[0.3] * 10, [0.1 + 0.2] * 6, [last] * 4][:, None] for last in (2, 9))
    xx, yy, xy = (np.exp(-(cdist(a, b) ** 2) / 2).mean() for a, b in ((x, x), (y, y), (x, y)))
    assert swjax.mmd_test(key, x, y, bandwidth=1).statistic == pytest.approx(
        xx + yy - 2 * xy, rel=1e-5
    )


def test_a_narrow_cluster_beside_a_fill_value_is_not_taken_for_noise(key):
    x, y = 1e12 + normal(2, 100) + np.array([[0], [2]])
    x[0] = y[0] = 0
    assert swjax.adaptive_test(key, x, y).pvalue <= 0.002


def test_close_values_at_a_large_offset_are_not_taken_for_noise(key):
    x, y = 1e9 + normal(2, 30)
    expected = sliced_cost(x - 1e9, y - 1e9, [[1]], 2)
    assert swjax.sw_test(key, x, y).statistic == pytest.approx(expected, rel=1e-5)


def test_half_precision_is_matched_among_its_subnormal_numbers(key):
    x, y = np.random.default_rng(0).choice([1e-6, 2e-6], (2, 20))
    expected = swjax.adaptive_test(key, x, y).pvalue
    assert swjax.adaptive_test(key, x, y.astype(np.float16)).pvalue == expected
