from fractions import Fraction

import jax
import numpy as np
import pytest

from swjax.core.xp import share
from swjax.permutation.decision import Limits, Tally, adjusted_pvalues, decide, rank, reaches

NEVER = 10**7


def decide_one(values, alpha, stop_after=NEVER):
    reached, numbers = reaches(values, values[0], 1e-3), np.arange(len(values))
    tally = Tally.empty().plus(reached, numbers, Limits(len(values), stop_after))
    ranked = rank(values, 1e-3, tally)
    return decide(values, ranked, alpha, np.True_)


def on_host(values, *arguments):
    results = [decide_one(row, *arguments) for row in values]
    return jax.tree.map(lambda *fields: np.array(fields), *results)


def traced(values, *arguments):
    return jax.jit(jax.vmap(lambda row: decide_one(row, *arguments)))(values)


both_ways = pytest.mark.parametrize("decide_all", [on_host, traced])


@both_ways
@pytest.mark.parametrize(("total", "percent"), [(20, 5), (100, 29), (200, 10), (1000, 5)])
def test_the_three_forms_of_the_decision_agree_at_every_rank(decide_all, total, percent):
    # Row i observes the (i + 1)-th largest statistic.
    values = np.float32([np.roll(np.arange(total, 0, -1), -i) for i in range(total)])
    result, alpha = decide_all(values, percent / 100), percent / 100
    expected = 100 * np.arange(1, total + 1) <= percent * total
    np.testing.assert_allclose(result.pvalue, np.arange(1, total + 1) / total, rtol=2e-7)
    np.testing.assert_array_equal(result.reject, expected)
    np.testing.assert_array_equal(result.statistic > result.critical_value, expected)
    np.testing.assert_array_equal(result.pvalue <= np.float32(alpha), expected)
    np.testing.assert_array_equal(np.asarray(result.pvalue, float) <= alpha, expected)


@both_ways
def test_stopping_follows_besag_and_clifford(decide_all):
    values = np.random.default_rng(0).permuted(np.tile(np.float32(range(200)), (300, 1)), axis=1)
    result = decide_all(values, 0.05, 4)
    for row, pvalue, null in zip(values, result.pvalue, result.null_distribution, strict=True):
        larger = np.flatnonzero(row > row[0])
        stopped = len(larger) >= 4
        assert pvalue == pytest.approx(4 / larger[3] if stopped else (1 + len(larger)) / 200)
        assert np.isfinite(null).sum() == (larger[3] + 1 if stopped else 200)
    np.testing.assert_array_equal(result.reject, result.statistic > result.critical_value)


@both_ways
def test_a_statistic_within_rounding_ties_and_nan_is_no_rejection(decide_all):
    values = np.zeros((2, 20), np.float32)
    values[0, :2], values[1, :2] = (1.0001, 1), (1, np.nan)
    result = decide_all(values, 0.05)
    np.testing.assert_allclose(result.pvalue, [0.1, np.nan], rtol=2e-7)
    assert result.statistic[0] == result.critical_value[0]
    assert not result.reject.any()


def test_a_pvalue_is_the_largest_float32_that_does_not_exceed_its_fraction():
    totals = np.random.default_rng(0).integers(1, 10**7, 500, np.int32) >> np.arange(500) % 20 | 1
    counts = (1 + (totals - 1) * np.random.default_rng(1).random(500) ** 4).astype(np.int32)
    found = share(counts, totals, np.float32)
    np.testing.assert_array_equal(
        jax.jit(share, static_argnums=2)(counts, totals, np.float32), found
    )
    for value, count, total in zip(found, counts.tolist(), totals.tolist(), strict=True):
        assert (
            Fraction(float(value))
            <= Fraction(count, total)
            < Fraction(float(np.nextafter(value, 2)))
        )


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_adjusted_pvalues_match_single_step_max_t(transform):
    statistics = np.random.default_rng(0).normal(size=(6, 400)).astype(np.float32)
    statistics[:3, 0] = 2, 3, 9
    counted = [
        sum(max(split) >= observed for split in statistics.T[:300]) / 300
        for observed in statistics[:, 0]
    ]
    arguments = statistics[:, 0], statistics.max(axis=0), np.arange(400) < 300, 1e-6
    found = transform(adjusted_pvalues)(*arguments, np.float32(0.01))
    np.testing.assert_allclose(found, np.maximum(counted, 0.01), rtol=1e-6)
