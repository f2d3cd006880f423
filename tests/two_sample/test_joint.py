"""Changes that no single column shows."""

import jax
import numpy as np
import pytest

import swjax
from experiments.adaptive import joint
from experiments.adaptive.tables import shipped, table
from swjax.inputs import read_tables
from swjax.two_sample.adaptive.relations import terms_of
from swjax.two_sample.adaptive.screening import screen
from tests.references import assert_level, normal


def one_pair(rng, n, m):
    x, y = joint.gaussians(rng, n, m, 10)
    y[:, 7] = 0.6 * y[:, 2] + 0.8 * y[:, 7]
    return x, y


def rounded(rng, n, m):
    x, y = joint.gaussians(rng, n, m, 10)
    y[:40, 4] = y[:40, 4].round(2)
    return x, y


def bad_join(rng, n, m):
    x, y = joint.gaussians(rng, n, m, 10)
    for rows in x, y:
        rows[:, 6] = 0.1 * rows[:, 6] + rows[:, :3].sum(axis=1)
    y[:40, 6] = y[39::-1, 6]
    return x, y


@pytest.mark.parametrize(
    ("sample", "view", "words"),
    [
        (one_pair, "covariance", "the pair feature 2 and feature 7"),
        (joint.parity, "interactions", "feature 2, feature 5 and feature 8 together"),
        (rounded, "heaping", "round values of feature 4"),
        (bad_join, "residuals", "feature 6, given the other columns"),
        (joint.discount, "subgroups", "feature 6, at some values of feature 1"),
    ],
)
def test_the_change_is_found_and_named_in_any_order_of_columns(key, sample, view, words):
    x, y = sample(np.random.default_rng(0), 500, 500)
    result = swjax.adaptive_test(key, x, y, num_permutations=199)
    assert result.view_pvalues[view] <= 0.02
    assert f"Also changed: {words}" in result.summary()
    assert (result.feature_pvalues > result.view_pvalues[view]).all()
    flipped = swjax.adaptive_test(key, x[:, ::-1], y[:, ::-1], num_permutations=199)
    assert flipped.statistic == pytest.approx(float(result.statistic), rel=0.02)


def screened(rows, n):
    pair, features = read_tables({"x": rows[:n], "y": rows[n:]}).encode()
    return screen(pair, features, len(rows))


@pytest.mark.parametrize("size", [300, 5000])
def test_screening_knows_neither_the_order_nor_the_samples(size):
    rng = np.random.default_rng(0)
    rows = rng.choice(table("diamonds").to_numpy(), size)
    first, second = screened(rows, 100)[1], screened(rng.permutation(rows), 250)[1]
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_a_related_pair_is_chosen_among_very_many_columns():
    rows = normal(100, 1500)
    rows[:, 1400] = rows[:, 30] + 0.2 * rows[:, 1400]
    relations = screened(rows, 50)[1].relations
    assert set(relations.columns[relations.pairs.columns[:, 0]]) == {30, 1400}


def test_residuals_are_those_of_a_regression_on_the_other_columns():
    rows = normal(2000, 3) @ np.triu(np.ones((3, 3)))
    (scores, *_), found = screened(rows, 50)
    model = found.relations.model
    residuals = model[:, :-1] @ terms_of(scores.T) + model[:, -1:]
    expected = rows @ np.linalg.inv(np.cov(rows.T))
    assert (np.diag(np.corrcoef(residuals, expected.T), 3) > 0.99).all()
    np.testing.assert_allclose(residuals.std(axis=1), 1, atol=0.05)


@pytest.mark.slow
def test_no_false_alarms_on_a_real_table_with_text_and_gaps(key):
    penguins, rng, pvalues = shipped("plotnine", "penguins"), np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 400):
        rows = penguins.sample(120, random_state=rng)
        pvalues.append(swjax.adaptive_test(trial_key, rows[:90], rows[90:], num_permutations=19)[1])
    assert_level(np.array(pvalues) <= 0.05, exact=True)
    assert_level(np.array(pvalues) <= 0.5, alpha=0.5, exact=True)


def test_whole_numbers_are_not_round_for_being_small():
    counts = np.random.default_rng(0).poisson([[5]] * 60 + [[12]] * 60)
    assert screened(counts, 60)[1].heaps.prior[0] == 0
