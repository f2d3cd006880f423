from functools import partial

import jax
import numpy as np
import pytest
import scipy.stats

import swjax
from tests.references import assert_level, every_split, exact_pvalue, normal, sliced_cost

DIRECTIONS = normal(4, 2, seed=9)


@pytest.mark.parametrize("p", [1, 2, 40])
@pytest.mark.parametrize("tied", [False, True])
def test_enumeration_matches_brute_force(key, p, tied):
    for seed in range(4):
        pooled = normal(9, 2, seed=seed).round(0 if tied else 9) / 10 + 100
        x, y = pooled[:4], pooled[4:]
        costs = every_split(
            lambda a, b: sliced_cost(10 * a, 10 * b, DIRECTIONS, p), x - 100, y - 100
        )
        result = swjax.sw_test(key, 10 * x, 10 * y, p=p, directions=DIRECTIONS, alpha=0.1)
        # At p = 40 one move decides the cost, and float32 ties those that share it.
        assert result.pvalue == pytest.approx(exact_pvalue(costs), abs=0.05 if p == 40 else 1e-6)
        np.testing.assert_allclose(result.null_distribution, costs, rtol=2e-5 * p)
        critical = np.quantile(costs, 0.9, method="inverted_cdf")  # the paper's equation 5
        assert result.critical_value == pytest.approx(critical, rel=2e-5 * p)


def test_enumeration_matches_scipy_in_x64(x64, key):
    x, y = normal(5), normal(6, seed=1) + 1
    expected = scipy.stats.permutation_test(
        (x, y), scipy.stats.wasserstein_distance, alternative="greater"
    )
    result = swjax.sw_test(key, x, y, p=1)
    assert result.statistic.dtype == np.float64
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-12)
    assert result.pvalue == pytest.approx(expected.pvalue, rel=1e-12)


def test_random_splits_follow_algorithm_1(key):
    x, y = normal(20, 2), normal(31, 2, seed=1)
    result = swjax.sw_test(key, x, y, num_permutations=99)
    direction_key, label_key = jax.random.split(key)
    directions, pooled = swjax.uniform_directions(direction_key, 256, 2), np.concatenate([x, y])
    labels = np.asarray(swjax.random_labels(label_key, 99, 20, 31))
    observed = sliced_cost(x, y, directions, 2)
    null = np.array([sliced_cost(pooled[row], pooled[~row], directions, 2) for row in labels])
    np.testing.assert_allclose(result.null_distribution, null, rtol=1e-5)
    assert result.pvalue == pytest.approx((1 + np.sum(null >= observed)) / 100)
    assert result.critical_value == pytest.approx(np.sort([observed, *null])[94], rel=1e-5)


@pytest.mark.parametrize(
    ("n", "m", "dim", "count"),
    [(9, 9, 2, 256), (300, 900, 2, 300), (1100, 1100, 2, 1024), (9, 9, 1, 1)],
)
@pytest.mark.slow
def test_default_directions_follow_the_smaller_sample(key, n, m, dim, count):
    x, y, options = (
        normal(n, dim),
        normal(m, dim, seed=1),
        {"p": 1, "alpha": 0.5, "num_permutations": 1},
    )
    directions = swjax.uniform_directions(jax.random.split(key)[0], count, dim)
    expected = sliced_cost(x, y, directions, 1)
    assert swjax.sw_test(key, x, y, **options).statistic == pytest.approx(expected, rel=1e-5)


def test_level_is_exact_on_continuous_data_and_holds_on_tied_data(key):
    test = jax.jit(jax.vmap(partial(swjax.sw_test, num_projections=4, num_permutations=19)))
    keys, pooled = jax.random.split(key, 3000), normal(3000, 30, 2)
    assert_level(test(keys, pooled[:, :10], pooled[:, 10:]).reject, exact=True)
    for tied in pooled.round(), 1.0 * (pooled > 1.9):
        assert_level(test(keys, tied[:, :10], tied[:, 10:]).reject)


def test_given_directions_set_the_count(key):
    with pytest.raises(ValueError, match="num_projections is 3"):
        swjax.sw_test(key, normal(5, 2), normal(5, 2), directions=DIRECTIONS, num_projections=3)


def test_data_drawn_from_the_same_key_are_not_the_directions():
    def reject(key):
        x, y = (
            jax.random.normal(jax.random.fold_in(key, i), (n, 60)) for i, n in enumerate((50, 200))
        )
        return swjax.sw_test(key, x, y, p=1, num_projections=64, num_permutations=19).reject

    assert_level(jax.lax.map(reject, jax.random.split(jax.random.key(0), 200)))
