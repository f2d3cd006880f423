import jax
import numpy as np
import pytest
import scipy.stats
from jax.extend.random import threefry_2x32

import swjax
from swjax.core.randomness import threefry
from tests.references import splits_of_design

STRATA = [0, 0, 1, 1, 2, 1], [1, 0, 0, 2, 3]
CLUSTERS = [4, 4, 7, 1, 4, 2], [9, 8, 9, 5, 5]
NESTED = [0, 0, 1, 1, 0, 0], [0, 1, 0, 1, 1]
DESIGNS = {
    "free": (3, 4, {}),
    "paired": (5, 5, {"strata": ([*range(5)], [*range(5)])}),
    "strata": (6, 5, {"strata": STRATA}),
    "clusters": (6, 5, {"clusters": CLUSTERS}),
    "clusters in strata": (6, 5, {"strata": NESTED, "clusters": CLUSTERS}),
}


def as_number(rows, in_x):
    """The split itself, when row i holds 2**i."""
    return rows[:, 0].sum(where=in_x)


def splits_used(key, name, **options):
    n, m, fields = DESIGNS[name]
    design = swjax.Design(paired=True) if name == "paired" else swjax.Design(**fields)
    values = 2.0 ** np.arange(n + m)
    test = swjax.permutation_test
    result = test(key, values[:n], values[n:], as_number, design=design, alpha=0.5, **options)
    return np.asarray(result.null_distribution), splits_of_design(n, m, **fields) @ values


@pytest.mark.parametrize("name", DESIGNS)
def test_few_splits_are_each_listed_once_with_the_observed_one_first(key, name):
    listed, expected = splits_used(key, name)
    assert sorted(listed) == sorted(expected)
    assert listed[0] == 2 ** DESIGNS[name][0] - 1


@pytest.mark.parametrize("name", DESIGNS)
def test_draws_are_uniform_over_the_splits_of_the_design(key, name):
    # So few permutations that nothing is listed.
    draw = jax.jit(jax.vmap(lambda key: _drawn(key, name)))
    found, counts = np.unique(draw(jax.random.split(key, 3000)), return_counts=True)
    assert found.tolist() == sorted(splits_used(key, name)[1])
    assert scipy.stats.chisquare(counts).pvalue > 1e-3


def _drawn(key, name):
    n, m, fields = DESIGNS[name]
    design = swjax.Design(paired=True) if name == "paired" else swjax.Design(**fields)
    x, y = np.split(2.0 ** np.arange(n + m), [n])
    options = {"design": design, "alpha": 0.5, "num_permutations": 7}
    return swjax.permutation_test(key, x, y, as_number, **options).null_distribution


def test_more_labels_extend_fewer_and_are_independent(key):
    labels = np.asarray(swjax.random_labels(key, 35_000, 3, 4))
    np.testing.assert_array_equal(swjax.random_labels(key, 9, 3, 4), labels[:9])
    _, split = np.unique(labels, axis=0, return_inverse=True)
    successive = np.bincount(35 * split[::2] + split[1::2], minlength=35**2)
    assert scipy.stats.chisquare(successive).pvalue > 1e-3


def test_three_rows_among_many_land_anywhere(key):
    labels = np.asarray(swjax.random_labels(key, 200, 3, 100_000))
    assert (labels.sum(axis=1) == 3).all()
    assert scipy.stats.kstest(labels.nonzero()[1], "uniform", (0, 100_003)).pvalue > 1e-3


def test_the_generator_is_threefry():
    seed, counters = np.uint32([0x13198A2E, 0x03707344]), np.uint32([0x243F6A88, 0x85A308D3])
    np.testing.assert_array_equal(threefry(seed, *counters), threefry_2x32(seed, counters))
