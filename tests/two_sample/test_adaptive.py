import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf

import swjax
from experiments.adaptive.level import LAWS
from experiments.mnist import draw_mixture
from swjax.simulation.trials import _array_bytes
from swjax.two_sample.adaptive import geometry
from tests.references import assert_level, normal


def test_a_mean_shift_flags_its_two_features(key):
    x, y = normal(2, 200, 60)
    y[:, :2] += 0.6
    x[:, 5], y[:, 5], x[:, 7], y[:, 7] = 3, 3, x[:, 6], y[:, 6]  # a constant and a copy
    result = swjax.adaptive_test(key, x, y)
    assert result.pvalue == pytest.approx(0.001)
    assert np.flatnonzero(result.feature_pvalues <= 0.05).tolist() == [0, 1]
    assert set(np.argsort(-result.feature_scores)[:2].tolist()) == {0, 1}
    assert result.view_pvalues["location"] <= 0.05 < result.view_pvalues["spread"]
    assert scipy.stats.ks_2samp(result.x_slice, result.y_slice).pvalue < 1e-3


@pytest.mark.parametrize(
    ("change", "view"),
    [
        (lambda y: 1.08 * y, "spread"),
        (lambda y: 0.96 * y + 0.28 * normal(200, 1, seed=5), "covariance"),
        (lambda y: np.concatenate([y[:1] + 0.2 * y[1:16], y[15:]]), "neighbourhoods"),
    ],
)
def test_each_kind_of_difference_is_named(key, change, view):
    x, y = normal(2, 200, 60)
    result = swjax.adaptive_test(key, x, change(y))
    assert result.reject
    assert result.view_pvalues[view] <= 0.01


def test_the_top_scored_rows_of_the_mnist_mixture_are_nines(key):
    x_key, y_key, test_key = jax.random.split(key, 3)
    (x, _), (y, is_nine) = draw_mixture(x_key, 300, 0.0), draw_mixture(y_key, 300, 0.15)
    result = swjax.adaptive_test(test_key, x, y, num_permutations=199)
    assert is_nine[np.argsort(-result.y_scores)[:30]].mean() > 0.8


@pytest.mark.parametrize("law", LAWS)
def test_no_false_alarms_at_unequal_sizes(key, law):
    """There are more rows than anchors, so anchors or tie-breaks taken by position would leak."""
    rng, found = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 60):
        rows = LAWS[law](rng, 450)
        result = swjax.adaptive_test(trial_key, rows[:390], rows[390:], num_permutations=19)
        found.append(
            [result.pvalue, min(result.view_pvalues.values()), min(result.feature_pvalues)]
        )
    for pvalues in np.transpose(found):
        assert_level(pvalues <= 0.05)
        assert_level(pvalues <= 0.5, alpha=0.5)


class TestOwnViews:
    X, Y = normal(2, 20, 3) + 50

    def run(self, key, view, x=X, y=Y):
        return swjax.adaptive_test(key, x, y, views={"mine": view}, num_permutations=99)

    def test_a_view_finds_what_the_others_cannot(self, key):
        def third_decimal(rows):
            return rows[:, 0] * 100 % 1

        x, y = (
            pd.DataFrame(rows, columns=list("abc")) for rows in (self.X, self.X.round(2) + 1e-4)
        )
        result = self.run(key, third_decimal, x, y[list("cba")])
        assert result.reject
        assert [name for name, p in result.view_pvalues.items() if p <= 0.05] == ["mine"]
        assert result.feature_names == ("a", "b", "c")

    def test_a_view_of_row_positions_learns_nothing(self, key):
        keys = jax.random.split(key, 100)
        assert_level([self.run(k, lambda rows: np.arange(len(rows))).reject for k in keys])

    @pytest.mark.parametrize(
        ("view", "cause"),
        [
            (lambda rows: rows[:5], "must return 40 rows"),
            (lambda rows: rows * np.nan, "view 'mine'.* has a missing"),
            ("embed", "names to functions"),
        ],
    )
    def test_bad_views_are_refused(self, key, view, cause):
        with pytest.raises(ValueError, match=cause):
            self.run(key, view)

    def test_a_traced_view_with_nan_gives_nan_in_x64(self, x64, key):
        run = jax.jit(lambda shift: self.run(key, lambda rows: jnp.log(rows - shift)))
        good, bad = run(0.0), run(50.0)
        assert good.pvalue.dtype == np.float64
        assert good.pvalue > 0.05
        assert np.isnan([bad.pvalue, bad.view_pvalues["mine"], *bad.feature_pvalues]).all()
        assert not bad.reject


def test_geometry_matches_scipy_and_scikit_learn():
    points = (normal(60, 8) @ normal(8, 8, seed=1)).round()
    found = jax.jit(geometry.measure_geometry)(points / 64)
    scores = scipy.stats.norm.ppf(scipy.stats.rankdata(points.T, axis=1) / 61)
    np.testing.assert_allclose(found.scores, scores, atol=1e-5)

    balanced, axes = np.asarray(found.balanced.T, float), np.asarray(found.balanced_axes.T, float)
    ranks = scipy.stats.rankdata(cdist(balanced, balanced).round(5), "min", axis=1) - 1
    assert np.mean(found.neighbour_ranks == ranks) > 0.99
    mahalanobis = np.sum(axes @ np.linalg.inv(ledoit_wolf(axes)[0]) * axes, axis=1)
    np.testing.assert_allclose(np.sum(found.whitened**2, axis=0), mahalanobis, rtol=1e-3)


def test_a_large_problem_keeps_its_leading_axes(monkeypatch):
    monkeypatch.setattr(geometry, "_MOST_AXES", 8)
    data = normal(30, 50) * 0.6 ** np.arange(30)[:, None]
    found = jax.jit(geometry._principal_axes)(data)
    singular_values = np.linalg.svdvals(data - data.mean(axis=1, keepdims=True))
    np.testing.assert_allclose(np.linalg.norm(found[:3], axis=1), singular_values[:3], rtol=1e-3)


def test_no_array_is_as_large_as_all_pairs(key):
    rows = jax.ShapeDtypeStruct((20_000, 60), np.float32)
    jaxpr = jax.make_jaxpr(swjax.adaptive_test)(key, rows, rows).jaxpr
    assert max(_array_bytes(jaxpr)) < 40_000**2 / 2


def test_rows_past_the_limit_are_refused(key):
    with pytest.raises(ValueError, match=r"200,000 rows.*sw_test"):
        swjax.adaptive_test(key, np.zeros(100_001), np.zeros(100_000))
