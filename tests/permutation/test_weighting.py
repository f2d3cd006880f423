import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import swjax
from swjax import Design
from swjax.core.labels import Labels
from swjax.permutation.draws import tilt_splits
from swjax.permutation.layout import lay_out
from swjax.permutation.plan import plan_samples
from tests.references import normal

X, Y = normal(300, 2), normal(300, 2, seed=1) + np.array([1, 0])
WEIGHTS = np.exp(X[:, 0])
DESIGNS = {
    "log_ratio": Design(log_ratio=(X[:, 0], Y[:, 0])),
    "weights": Design(weights=(WEIGHTS, None)),
}


def test_tilted_splits_have_the_product_of_their_ratios_as_their_chance(key):
    row, logs = np.arange(32), np.pad(np.float32([0.5, -1, 0, 1.5, 1]), (0, 27))
    layout, numbers = lay_out(row < 2, row < 5), np.arange(1, 2, dtype=np.int32)

    def draw(key):
        words = tilt_splits(key, layout, jax.numpy.asarray(logs), numbers)
        return Labels(words, layout.unit, layout.mask, 2, 3, numbers).in_x()[:5, 0]

    drawn = np.asarray(jax.jit(jax.vmap(draw))(jax.random.split(key, 5000)))
    in_x = [[*pair] for pair in itertools.combinations(range(5), 2)]
    counts = np.array([drawn[:, pair].all(axis=1).sum() for pair in in_x])
    chances = np.exp([-np.float64(logs[pair].sum()) for pair in in_x])
    assert scipy.stats.chisquare(counts, 5000 * chances / chances.sum()).pvalue > 1e-3


@pytest.mark.parametrize("name", DESIGNS)
def test_thinning_leaves_two_samples_of_one_law(key, name):
    x, y = normal(20_000, 2), normal(30_000, 2, seed=1) + np.array([1.5, 0])
    logs = 1.5 * x[:, 0], 1.5 * y[:, 0]
    design = (
        Design(log_ratio=logs) if name == "log_ratio" else Design(weights=(np.exp(logs[0]), None))
    )
    pair = plan_samples(key, x, y, design, "test").pair
    assert min(pair.in_x.sum(), pair.in_y.sum()) > 5000
    assert scipy.stats.ks_2samp(pair.rows[pair.in_x], pair.rows[pair.in_y]).pvalue.min() > 0.001


@pytest.mark.parametrize("name", DESIGNS)
def test_only_a_difference_beyond_the_weights_is_found_plain_or_traced(key, name):
    design, traced = DESIGNS[name], jax.jit(swjax.mmd_test)
    for shift, differs in (0, False), (0.6, True):
        y = Y + np.array([0, shift])
        plain = swjax.mmd_test(key, X, y, design=design)
        assert plain.reject == differs
        assert traced(key, X, y, design=design).pvalue == pytest.approx(
            float(plain.pvalue), abs=0.002
        )


@pytest.mark.parametrize("name", DESIGNS)
def test_reports_and_intervals_use_all_rows_with_their_weights(key, name):
    result = swjax.feature_tests(key, X, Y, design=DESIGNS[name], num_permutations=99)
    frame = result.to_frame().sort_values("feature")
    np.testing.assert_allclose(frame.difference, Y.mean(0) - np.average(X, 0, WEIGHTS))
    assert (
        f"size: {WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS):.0f} in x, 300 in y" in result.summary()
    )
    interval = swjax.sliced_wasserstein_interval(key, X[:, 0], Y[:, 0], design=DESIGNS[name])
    expected = scipy.stats.wasserstein_distance(X[:, 0], Y[:, 0], WEIGHTS)
    assert interval.estimate == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_part_that_the_weighted_sample_never_saw_is_not_passed_over(key, name):
    y = Y + np.outer(np.arange(300) < 100, [50, 0])
    design = DESIGNS[name] if name == "weights" else Design(log_ratio=(X[:, 0], y[:, 0]))
    with pytest.raises(ValueError, match="% of the other sample lies far beyond"):
        swjax.sw_test(key, X, y, design=design)


def test_columns_zeros_and_equal_weights(key):
    def pvalue(x, y, **design):
        return swjax.mmd_test(key, x, y, design=Design(**design)).pvalue

    x, y = (pd.DataFrame(rows, columns=["a", "b"]) for rows in (X, Y))
    table, expected = x.assign(w=WEIGHTS), pvalue(X, Y, weights=(WEIGHTS, None))
    assert pvalue(table, y, weights=("w", None)) == expected
    assert pvalue(table, y, weights=(table.w, None)) == expected
    assert pvalue(np.r_[[[np.nan, 0]], X], Y, weights=(np.r_[0, WEIGHTS], None)) == expected
    assert pvalue(X, -X, weights=(np.full(300, 7), None)) == pvalue(X, -X)
    design = jax.tree.map(lambda leaf: leaf, Design(weights=("w", WEIGHTS)))
    assert design.weights[0] == "w" and design.weights[1] is WEIGHTS


def test_pairs_and_clusters_are_thinned_whole(key):
    weights, ids = np.repeat(np.linspace(0.3, 1, 100), 3), np.arange(300) // 3
    pairs = plan_samples(key, X, Y, Design(paired=True, weights=(weights, weights)), "test")
    assert 100 < len(pairs.kept) < 500
    np.testing.assert_array_equal(*np.split(pairs.kept % 300, 2))
    design = Design(clusters=(ids, ids + 100), weights=(weights, None))
    assert set(np.bincount(plan_samples(key, X, Y, design, "test").kept // 3)) == {0, 3}


@pytest.mark.slow
def test_compare_weighs_each_group(key):
    table = pd.DataFrame(np.r_[X, Y, Y + np.array([0, 1])], columns=["a", "b"])
    table = table.assign(group=np.repeat(list("xyz"), 300), w=np.r_[WEIGHTS, np.ones(600)])
    result = swjax.compare(key, table, "group", design=Design(weights="w"))
    assert [bool(pvalue <= 0.05) for pvalue in result.pair_pvalues.values()] == [False, True, True]
    means = result.to_frame().set_index("feature").x_mean
    assert means["a"] == pytest.approx(np.average(X[:, 0], weights=WEIGHTS))


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (Design(weights=WEIGHTS), "must be a pair"),
        (Design(weights=(-WEIGHTS, None)), "negative weight"),
        (Design(weights=(None, WEIGHTS * np.inf)), "for y has a missing or infinite"),
        (Design(weights=(WEIGHTS[1:], None)), r"shape \(300,\)"),
        (Design(weights=("w", None)), "no such column"),
        (Design(weights=(np.exp(4 * normal(300, seed=5)), None)), "too uneven"),
        (Design(weights=(WEIGHTS, None), paired=True), "same weight"),
        (Design(log_ratio=(X[:, 0], None)), "both x and y"),
        (Design(log_ratio=(X[:, 0], Y[:, 0] + 30)), "hardly overlap"),
        (Design(log_ratio=(X[:, 0], np.full(300, -np.inf))), "cannot occur"),
        (Design(log_ratio=(X[:, 0] * np.nan, Y[:, 0])), "missing or infinite"),
        (Design(log_ratio=(X[:, 0], Y[:, 0]), paired=True), "pairs or clusters"),
    ],
)
def test_refusals(key, design, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.sw_test(key, X, Y, design=design)


@pytest.mark.slow
@pytest.mark.parametrize("field", ["weights", "log_ratio"])
def test_bad_traced_weights_give_nan(key, field):
    design = Design(**{field: (np.where(X[:, 0] > 1, np.nan, WEIGHTS), np.ones(300))})
    result = jax.jit(swjax.mmd_test)(key, X, Y, design=design)
    assert np.isnan(result.pvalue) and not result.reject
