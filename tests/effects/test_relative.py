import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import swjax
from experiments.effects.relative import level
from tests.references import normal


def energy(data, sample):
    return 2 * cdist(data, sample).mean() - pdist(sample).mean() - pdist(data).mean()


@pytest.mark.parametrize(("dim", "tolerance"), [(1, 1e-4), (4, 0.1)])
def test_the_estimate_is_a_difference_of_unbiased_energy_distances(key, dim, tolerance):
    data, first, second = np.split(normal(500, dim), [200, 250])
    first, second = 1.2 * first, second + 1.2
    result = swjax.closer(key, data, first, second)
    expected = energy(data, first) - energy(data, second)
    assert result.estimate == pytest.approx(expected, rel=tolerance)
    assert result.low < expected < result.high < 0 and result.pvalue < 0.05
    estimate, low, high, pvalue = swjax.closer(key, data, second, first)
    np.testing.assert_allclose([-estimate, -high, -low, pvalue], result, rtol=1e-3)
    edge = swjax.closer(key, data, first, second, confidence=1 - float(result.pvalue))
    assert abs(edge.high) < 0.01 * abs(expected)


def test_traced_calls_agree_and_flag_bad_rows(key):
    data, first, second = normal(3, 40)
    seconds = np.stack([second, second * np.nan])
    found = np.array(jax.vmap(lambda rows: swjax.closer(key, data, first, rows))(seconds))
    np.testing.assert_allclose(found[:, 0], swjax.closer(key, data, first, second), rtol=1e-3)
    assert np.isnan(found[:, 1]).all()


def test_refusals(key):
    rows = normal(30)
    with pytest.raises(ValueError, match=r"second has a missing.*row 29"):
        swjax.closer(key, rows, rows, np.r_[rows[1:], np.nan])
    with pytest.raises(ValueError, match="first has too few rows"):
        swjax.closer(key, rows, rows[:5], rows)
    with pytest.raises(ValueError, match="takes no design"):
        swjax.closer(key, rows, rows, rows, design=swjax.Design(paired=True))


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 0.3, 1])
def test_level_at_unequal_sizes(key, shift):
    assert level(key, "Gaussian", 1, [1000, 100, 1000], shift, 1000) < 0.065


def test_an_event_that_the_data_missed_is_no_evidence(key):
    """At a true rate of 2%, no event in 100 rows is likely, and both samples are equally far."""
    assert swjax.closer(key, np.zeros(100), np.zeros(200), np.arange(200) < 8).pvalue > 0.1
    with pytest.raises(ValueError, match="fill values"):
        swjax.closer(key, np.r_[1e30, normal(99)], normal(200), normal(200) + 1)


def test_a_traced_key_gives_nan_where_only_float64_would_do(key):
    data, first, second = np.r_[1e7, normal(99)], normal(200, seed=1), normal(200, seed=2) + 1
    assert swjax.closer(key, data, first, second).estimate < 0
    assert np.isnan(jax.jit(lambda key: swjax.closer(key, data, first, second))(key).pvalue)
