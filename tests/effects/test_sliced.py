import jax
import numpy as np
import pytest
from scipy.stats import wasserstein_distance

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
    assert found.high - found.estimate == pytest.approx(1.96 * (2 / 200) ** 0.5, rel=0.15)
    assert 0.19 < found.estimate - found.low < 0.28


def test_few_directions_give_the_mean_over_all_and_tracing_changes_nothing(key):
    x, y = normal(2, 200, 10)
    y[:, 0] += 20
    found = sliced_wasserstein_interval(key, x, y)
    directions = normal(20_000, 10, seed=1)
    expected = sliced_cost(x, y, directions / np.linalg.norm(directions, axis=1)[:, None], 1)
    assert found.estimate == pytest.approx(expected, rel=0.015)
    assert found.high - found.low < 0.25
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
    assert low == 0 and estimate < 1e-6 and 0.015 < high < 0.06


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
def test_coverage(key):
    rates = [interval.shifted(key, law, 1, size, 150) for law in interval.LAWS for size in (0, 0.2)]
    rates += [interval.dependent(key, kind, 150) for kind in ("pairs", "clusters", "weights")]
    assert min(rate["coverage"] for rate in rates) >= 0.93
    assert {rate["runs"] for rate in rates} == {150}
