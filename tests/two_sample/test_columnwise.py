import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, hypergeom

import swjax
from tests.references import assert_level, normal


def test_shifts_and_spreads_are_found_among_exact_null_pvalues(key):
    x, y = normal(2, 50, 2000)
    y[:, 0] += 2
    y[:, 1] *= 4
    result = swjax.feature_tests(key, x, y)
    assert result.pvalues[0] == pytest.approx(1e-6)
    assert np.flatnonzero(result.qvalues <= 0.01).tolist() == [0, 1]
    np.testing.assert_allclose(result.qvalues, false_discovery_control(result.pvalues), rtol=1e-5)
    for alpha in 0.01, 0.05, 0.5:
        assert_level(result.pvalues[2:] <= alpha, alpha, exact=True)
    shift = y[:, 0].mean() - x[:, 0].mean()
    spread = min(abs(v - np.median(v)).mean() for v in (x[:, 0], y[:, 0])) * (np.pi / 2) ** 0.5
    assert result.effect_sizes[0] == pytest.approx(shift / spread)
    assert result.summary(alpha=0.01).startswith("2 of 2,000 features differ")
    swjax.plot.differences(result).canvas.draw()


@pytest.mark.slow
def test_a_stop_counts_as_besag_and_clifford_do_plain_and_traced(key):
    """With two values, every comparison of a column is that of its count of ones in x."""
    ones = np.array([27, 24, 21, 20])
    pooled = np.vstack([np.arange(50)[:, None] < count for count in (ones, 40 - ones)])
    labels = np.asarray(swjax.random_labels(jax.random.split(key)[1], 4999, 50, 50))
    as_large = np.cumsum(abs(labels.astype(int) @ pooled - 20) >= ones - 20, axis=0)
    stops = (as_large >= 50).argmax(axis=0) + 1
    expected = np.where(as_large[-1] >= 50, 50 / stops, (as_large[-1] + 1) / 5000)

    def run(x, y):
        return swjax.feature_tests(key, x, y, num_permutations=4999, stop_after=50).pvalues

    for function in run, jax.jit(run):
        np.testing.assert_allclose(function(pooled[:50], pooled[50:]), expected, rtol=1e-6)


def test_few_rows_are_enumerated(key):
    result = swjax.feature_tests(key, [1, 1, 1, 1, 0], [0, 0, 0, 0, 1])
    assert result.pvalues[0] == pytest.approx(2 * hypergeom.sf(3, 10, 5, 5))


def test_each_column_of_a_table_is_one_feature(key):
    rng = np.random.default_rng(0)
    x, y = (
        pd.DataFrame(
            {
                "same": rng.choice(list("abcdefghijklmnopqrstuvw"), 200),
                "embedding": list(rng.normal(size=(200, 40))),
                "level": rng.choice(list("abc"), 200),
                "gaps": rng.normal(size=200),
                "other": list(rng.normal(size=(200, 40))),
            }
        )
        for _ in "xy"
    )
    y.loc[:30, "level"], y.loc[170:, "gaps"] = "new", None
    y["embedding"] = [row + np.eye(40)[3] for row in y.embedding]
    result = swjax.feature_tests(key, x, y, num_permutations=999)
    assert result.feature_names == tuple(x)
    assert (result.pvalues <= 0.002).tolist() == [False, True, True, True, False]


def test_pairs_keep_the_level_and_gain_power(key):
    shared, (x, y) = 5 * normal(40, 500, seed=1), normal(2, 40, 500)
    y[:, 0] += 1.5
    options = {"design": swjax.Design(paired=True), "num_permutations": 9999}
    pvalues = swjax.feature_tests(key, shared + x, shared + y, **options).pvalues
    assert pvalues[0] <= 0.002
    assert_level(pvalues[1:] <= 0.05, exact=True)


def test_too_few_permutations_to_flag_a_feature_are_refused(key):
    x, y = normal(2, 100, 1000)
    with pytest.raises(ValueError, match="num_permutations of at least 19,999"):
        swjax.feature_tests(key, x, y, num_permutations=999)


def test_five_pairs_get_pvalues_and_the_summary_says_why_none_is_flagged(key):
    x = normal(5, 100)
    y = x + normal(5, 100, seed=1) + 50 * np.eye(100)[0]
    result = swjax.feature_tests(key, x, y, design=swjax.Design(paired=True))
    assert result.pvalues[0] == pytest.approx(2 / 32)
    assert "the smallest p-value that these splits allow, 0.0625" in result.summary()
