"""The adaptive test's columns and views, against SciPy and scikit-learn."""

import jax
import numpy as np
import pytest
import scipy.stats
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from experiments.adaptive.tables import table
from swjax.inputs import read_tables
from swjax.two_sample.adaptive.columns import measure_columns
from swjax.two_sample.adaptive.pool import Pool, Rows
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.views import axes, lookups, neighbourhoods, products, residuals
from tests.references import normal


def measured(rows, n=10, padding=4):
    pair, features = read_tables({"x": rows[:n], "y": rows[n:]}).encode()
    return measure_columns(pair, features, len(rows) + padding)


def run(use, points):
    """What ``use`` makes of the pool of these points, with four rows of padding."""
    values, columns = measured(points)
    number = np.arange(len(points) + 4, dtype=np.int32)
    rows = Rows(jax.tree.map(np.transpose, values), None, number < len(points), number)
    return jax.device_get(jax.jit(lambda *given: use(Pool.of(*given)))(rows, columns))


def test_columns_hold_normal_scores_and_repeats():
    points = (3 * normal(60, 3)).round()
    values, columns = measured(points)
    expected = scipy.stats.norm.ppf(scipy.stats.rankdata(points, axis=0) / 61)
    np.testing.assert_allclose(values.scores, np.pad(expected, [(0, 4), (0, 1)]), atol=1e-5)
    counts = (points[:, None] == points).sum(axis=1)
    np.testing.assert_allclose(values.repeats[:60, :3], np.log(counts), rtol=1e-3)
    assert columns.weights.tolist() == pytest.approx([1 / 3] * 3 + [0])


@pytest.mark.parametrize("size", [300, 5000])
def test_columns_know_neither_the_order_nor_the_samples(size):
    rng = np.random.default_rng(0)
    rows, order = rng.choice(table("diamonds").to_numpy(), size), rng.permutation(size)
    values, columns = measured(rows, 100, padding=0)
    expected = jax.tree.map(lambda form: form[order], values), columns
    jax.tree.map(np.testing.assert_array_equal, measured(rows[order], 250, padding=0), expected)


def test_whole_numbers_are_not_round_for_being_small():
    counts = np.random.default_rng(0).poisson([[5]] * 60 + [[12]] * 60)
    assert measured(counts)[1].rounding[0] < 10


def test_waves_are_harmonics_of_the_ranks():
    ranks = np.linspace(0.001, 0.999, 200)
    waves = shapes(np.float32(scipy.stats.norm.ppf(ranks))[None])[2:8, 0]
    turns = np.outer([1, 1, 2, 2, 3, 3], ranks - 0.5) + np.c_[[0, 0.25] * 3]
    np.testing.assert_allclose(waves, np.sin(2 * np.pi * turns), atol=0.06)


@pytest.mark.parametrize("dim", [8, 100], ids=["tall", "wide"])
def test_the_main_axis_is_the_first_principal_component(dim):
    points = normal(60, dim) * 3 + 2 * normal(60, 1, seed=1)
    lines = run(lambda pool: axes.lines(axes.fit(pool)[0], pool.rows), points)[:, :60]
    assert abs(np.corrcoef(lines[2], PCA(1).fit_transform(points)[:, 0])[0, 1]) > 0.99


def test_small_bumps_hold_the_nearest_rows():
    points = normal(60, 8)
    found = run(lambda p: neighbourhoods.slices(neighbourhoods.fit(p)[0], p.rows, None)[0], points)
    balanced = measured(points)[0].balanced[:60]
    ranks, bumps = scipy.stats.rankdata(cdist(balanced, balanced), axis=1) - 1, found[:60, :60]
    assert (bumps[ranks <= 2] == 1).all() and bumps[ranks > 14].mean() < 0.01


def test_residuals_are_those_of_a_regression_that_leaves_each_row_out():
    points = np.exp(normal(40, 4) / 2)
    points[:, 0] = points[:, 1:].sum(axis=1) + 0.05 * points[:, 0]
    found = run(lambda pool: residuals.lines(residuals.fit(pool)[0], pool.rows), points)
    standard = scipy.stats.zscore(points)
    model = Ridge(0.03, fit_intercept=False)
    fitted = cross_val_predict(model, standard[:, 1:], standard[:, 0], cv=LeaveOneOut())
    np.testing.assert_allclose(found[0, :40], standard[:, 0] - fitted, atol=5e-4)


def test_a_product_of_columns_is_a_sum_of_logarithms():
    points = np.exp(normal(200, 4))
    points[:, 0] = points[:, 1] * points[:, 2]
    points[7, 0] *= 1.2
    found = run(lambda pool: residuals.lines(residuals.fit(pool)[0], pool.rows), points)
    assert abs(found[0, :200]).argmax() == 7


def test_a_lookup_is_zero_but_where_it_is_broken():
    points = normal(300, 4)
    points[:, 2] = np.arange(300) % 30
    points[:, 3] = np.tile(normal(30, seed=1), 10)
    points[17, 3] = 9

    def steps(pool):
        fitted = lookups.fit(pool)[0]
        return fitted, lookups.lines(fitted, pool.rows)[4:, :300]

    (targets, keys), smallest = run(steps, points)
    assert {*zip(targets[:2], keys[:2], strict=True)} == {(2, 3), (3, 2)}
    assert smallest[targets.tolist().index(3)].argmax() == 17
    assert np.count_nonzero(smallest[targets.tolist().index(3)]) == 1


def test_a_related_pair_is_chosen_among_very_many_columns():
    rows = normal(100, 1500)
    rows[:, 1400] = rows[:, 30] + 0.2 * rows[:, 1400]
    assert set(run(lambda pool: products.fit(pool)[1][1].columns[:, 0], rows)) == {30, 1400}
