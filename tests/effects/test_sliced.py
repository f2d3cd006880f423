from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import beta, ttest_1samp, wasserstein_distance

import swjax
from experiments.effects import interval
from swjax import sliced_wasserstein_interval
from tests.references import normal, sliced_cost


def test_on_a_line_it_is_scipys_distance_with_a_normal_margin(key):
    x, y = normal(2, 200)
    weights = np.random.default_rng(0).uniform(1, 2, 200)
    found = sliced_wasserstein_interval(key, x, y + 3, y_weights=weights)
    assert found.estimate == pytest.approx(wasserstein_distance(x, y + 3, None, weights), rel=1e-5)
    # Far apart, the distance is a difference of means.
    # The allowance for unseen tails adds to the normal margin.
    assert 1 < (found.high - found.estimate) / (1.96 * (2 / 200) ** 0.5) < 1.25
    # The lower end allows for the distance between two samples of one law.
    apart = [wasserstein_distance(*pair, None, weights) for pair in normal(2000, 2, 200, seed=1)]
    assert 1 < (found.estimate - found.low) / np.quantile(apart, 0.975) < 1.25


@pytest.mark.slow
def test_few_directions_give_the_mean_over_all_and_tracing_changes_nothing(key):
    x, y = normal(2, 200, 10)
    y[:, 0] += 20
    found = sliced_wasserstein_interval(key, x, y)
    directions = normal(20_000, 10, seed=1)
    expected = sliced_cost(x, y, directions / np.linalg.norm(directions, axis=1)[:, None], 1)
    assert found.estimate == pytest.approx(expected, rel=0.015)
    assert found.high - found.low < 0.27
    traced = jax.jit(sliced_wasserstein_interval)
    np.testing.assert_allclose(traced(key, {"v": x}, {"v": y}), found, rtol=1e-4)
    assert np.isnan(traced(key, {"v": x * np.nan}, {"v": y})).all()


def test_units_and_offsets_carry_through(key):
    x, y = normal(2, 200)
    found = np.array(sliced_wasserstein_interval(key, x, y + 1))
    for unit, offset in (1e-25, 0), (30, 1.7e9):
        moved = sliced_wasserstein_interval(key, unit * x + offset, unit * (y + 1) + offset)
        np.testing.assert_allclose(moved, unit * found, rtol=1e-3)


def test_one_event_on_each_side_leaves_room_for_a_difference(key):
    once = np.arange(200) == 0
    estimate, low, high = sliced_wasserstein_interval(key, once, once)
    # A lone event may come from a heavy tail, whose mean is up to six times as large.
    assert low == 0 and estimate < 1e-6 and 0.015 < high < 6 * beta.ppf(0.975, 2, 199)


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (np.zeros(50), {}, "rows are equal"),
        (normal(19), {}, "too few rows"),
        (normal(50), {"x_weights": np.arange(50) < 5}, "worth 5 "),
        (normal(50), {"y_weights": -np.ones(50)}, "negative weight"),
        (normal(50), {"confidence": 0.9999}, "num_resamples of at least"),
    ],
)
def test_refusals(key, x, options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.sliced_wasserstein_interval(key, x, x, **options)


@pytest.mark.slow
def test_rows_that_take_no_part_change_nothing_under_jit(key):
    x, y = normal(2, 100, 3)
    kept = np.arange(101) != 7
    weights = np.random.default_rng(0).uniform(1, 2, 100)
    options = {"num_resamples": 39, "num_projections": 16}
    expected = sliced_wasserstein_interval(key, x, y, x_weights=weights, **options)

    def call(weight, design):
        rows, padded = np.insert(x, 7, 1e6, axis=0), jnp.insert(weights, 7, weight)
        return sliced_wasserstein_interval(
            key, jnp.asarray(rows) + 0 * padded[0], y, x_weights=padded, design=design, **options
        )

    everything = np.ones(100, bool)
    traced = jax.jit(call)
    for weight, mask in (0.0, kept | True), (np.nan, kept):
        design = swjax.Design(where=(mask, everything))
        np.testing.assert_allclose(traced(weight, design), expected, rtol=1e-3)
        np.testing.assert_allclose(call(weight, design), expected, rtol=1e-3)
    assert np.isnan(traced(np.nan, swjax.Design(where=(kept | True, everything)))).all()


def test_clusters_may_hold_both_samples_except_in_a_test(key):
    """Far apart within each of 40 units, the distance is the mean of the units' differences."""
    ids, (effects, differences) = np.arange(200) // 5, normal(2, 40)
    x = 3 * effects[ids] + normal(200, seed=1)
    y, design = x + 10 + differences[ids], swjax.Design(clusters=(ids, ids))
    estimate, low, high = sliced_wasserstein_interval(key, x, y, design=design)
    _, top = ttest_1samp(10 + differences, 0).confidence_interval()
    assert estimate == pytest.approx(10 + differences.mean(), rel=1e-4)
    assert 1 <= (high - estimate) / (top - estimate) < 1.6 and 8 < low < 10
    with pytest.raises(ValueError, match="cluster has rows in both x and y"):
        swjax.sw_test(key, x, y, design=design)


@pytest.mark.parametrize(("strata", "lowest", "highest"), [(2, 0.5, 1.5), (20, 0, 1.5)])
def test_opposite_differences_in_strata_do_not_cancel(key, strata, lowest, highest):
    x, y, design = interval.crossover(np.random.default_rng(0), strata, 1)
    estimate, low, high = sliced_wasserstein_interval(key, x, y, design=design)
    each = [wasserstein_distance(x[s::strata, 0], y[s::strata, 0]) for s in range(strata)]
    assert estimate == pytest.approx(np.mean(each), rel=1e-4)
    assert lowest < low < 1 < high < highest


@pytest.mark.slow
def test_strata_in_many_dimensions_under_jit(key):
    x, y, design = interval.crossover(np.random.default_rng(0), 4, 6, dim=3)
    call = partial(sliced_wasserstein_interval, key, num_resamples=39, num_projections=64)
    found = call(x, y, design=design)
    assert 2.5 < found.low < 3 < found.high < 3.5  # a projection halves a length on average
    np.testing.assert_allclose(jax.jit(call)(x, y, design=design), found, rtol=1e-3)


def test_pairs_compare_their_margins_however_they_are_given(key):
    x, y = normal(2, 200)
    ids = np.arange(200)
    for design in swjax.Design(paired=True), swjax.Design(strata=(ids, ids)):
        estimate, low, high = sliced_wasserstein_interval(key, x, y, design=design)
        assert estimate == pytest.approx(wasserstein_distance(x, y), rel=1e-4)
        assert low == 0 and high < 0.5


def test_pairs_that_all_agree_leave_room_for_one_that_does_not(key):
    x = np.arange(200) % 2
    assert sliced_wasserstein_interval(key, x, x, design=swjax.Design(paired=True)).high > 0.005


@pytest.mark.slow
def test_coverage(key):
    rates = [interval.shifted(key, law, 1, size, 100) for law in interval.LAWS for size in (0, 0.2)]
    kinds = "pairs", "clusters", "shared clusters"
    rates += [interval.dependent(key, kind, 100) for kind in kinds]
    rates += [interval.stratified(key, strata, 0, 1, 100) for strata in (2, 20, 100)]
    assert min(rate["coverage"] for rate in rates) >= 0.93
    assert {rate["refused"] for rate in rates} == {0}


@pytest.mark.slow
@pytest.mark.parametrize(("tilt", "most_refused"), [(1, 0.03), (1.5, 0.2), (2, 0.7)])
def test_importance_weights_seldom_show_a_false_difference(key, tilt, most_refused):
    rates = interval.tilted(key, tilt, 1, 300)
    assert rates["low misses"] <= 0.04 and rates["refused"] < most_refused


@pytest.mark.slow
def test_the_upper_end_allows_for_a_heavy_tail(key):
    rates = interval.on_a_line(key, "lognormal(2) and lognormal(1)", 1000)
    assert rates["high misses"] <= 0.04 and rates["refused"] == 0


def test_one_event_in_a_rate_is_not_a_heavy_tail(key):
    # Clopper and Pearson's 95% interval for 1 event in 200 ends at 2.75%.
    once, never = np.arange(200) == 0, np.zeros(200)
    assert 0.02 < sliced_wasserstein_interval(key, once, never).high < 0.04
    # One sale says little of how large the next will be.
    assert sliced_wasserstein_interval(key, 30.0 * once, never).high > 30 * 0.08


@pytest.mark.slow
def test_revenue_from_a_few_rows_is_covered(key):
    rng, truth, covered = np.random.default_rng(0), 0.018 * np.exp(1.5**2 / 2), []
    for trial_key in jax.random.split(key, 200):
        x, y = (rng.random((2, 200)) < [[0.02], [0.002]]) * rng.lognormal(0, 1.5, (2, 200))
        if x.any() or y.any():
            _, low, high = sliced_wasserstein_interval(trial_key, x, y, num_resamples=199)
            covered.append(low <= truth <= high)
    assert np.mean(covered) > 0.9
