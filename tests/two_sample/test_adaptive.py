import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import swjax
from experiments.adaptive.level import LAWS
from experiments.mnist import draw_mixture
from swjax.core.footprint import footprint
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


@pytest.mark.slow
def test_the_top_scored_rows_of_the_mnist_mixture_are_nines(key):
    x_key, y_key, test_key = jax.random.split(key, 3)
    (x, _), (y, is_nine) = draw_mixture(x_key, 300, 0.0), draw_mixture(y_key, 300, 0.15)
    result = swjax.adaptive_test(test_key, x, y, num_permutations=199)
    assert is_nine[np.argsort(-result.y_scores)[:30]].mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS)
def test_no_false_alarms_at_unequal_sizes(key, law):
    """There are more rows than anchors, so anchors or tie-breaks taken by position would leak."""
    rng, found = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 600):
        rows = LAWS[law](rng, 450)
        result = swjax.adaptive_test(trial_key, rows[:390], rows[390:], num_permutations=19)
        found.append(
            [
                result.pvalue,
                np.min([*result.view_pvalues.values()]),
                np.min(np.asarray(result.feature_pvalues)),
            ]
        )
    overall, *parts = np.transpose(found)
    assert_level(overall <= 0.05, exact=True)
    assert_level(overall <= 0.5, alpha=0.5, exact=True)
    assert all((part >= overall).all() for part in parts)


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

    @pytest.mark.slow
    def test_a_view_of_row_positions_learns_nothing(self, key):
        keys = jax.random.split(key, 400)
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

    @pytest.mark.slow
    def test_a_traced_view_with_nan_gives_nan_in_x64(self, x64, key):
        run = jax.jit(lambda shift: self.run(key, lambda rows: jnp.log(rows - shift)))
        good, bad = run(0.0), run(50.0)
        assert good.pvalue.dtype == np.float64
        assert good.pvalue > 0.05
        assert np.isnan([bad.pvalue, bad.view_pvalues["mine"], *bad.feature_pvalues]).all()
        assert not bad.reject


def test_feature_pvalues_are_near_bonferronis_on_binary_features(key):
    """With two values, every comparison of a feature is that of its count of ones in x."""
    rng = np.random.default_rng(0)
    pooled = rng.permuted(np.tile(np.arange(200) < 80, (6, 1)), axis=1).T
    for column, ones in enumerate((52, 50, 48)):
        pooled[:, column] = np.r_[np.arange(100) < ones, np.arange(100) < 80 - ones]
    expected = 6 * 2 * scipy.stats.hypergeom.sf([51, 49, 47], 200, 80, 100)
    result = swjax.adaptive_test(key, pooled[:100], pooled[100:], num_permutations=9999)
    np.testing.assert_allclose(
        result.feature_pvalues[:3], np.maximum(expected, result.pvalue), rtol=0.25
    )


@pytest.mark.slow
def test_unchanged_features_are_seldom_flagged_when_only_their_correlations_change(key):
    rng, flagged = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 150):
        x, shared = rng.normal(size=(40, 100)), rng.normal(size=(470, 1))
        y = 0.99**0.5 * shared + 0.1 * rng.normal(size=(470, 100))
        result = swjax.adaptive_test(trial_key, x, y, num_permutations=199)
        assert result.reject
        flagged.append(np.min(np.asarray(result.feature_pvalues)) <= 0.05)
    assert_level(flagged)


@pytest.mark.parametrize("sites", [2, 20])
@pytest.mark.slow
def test_a_change_that_crosses_over_between_strata_is_found(key, sites):
    site = np.arange(100) % sites
    x, y = normal(2, 100, 2)
    x[:, 0], y[:, 0] = x[:, 0] + 5 * (site % 2), y[:, 0] + 5 * (1 - site % 2)
    options = {"design": swjax.Design(strata=(site, site)), "num_permutations": 199}
    for pvalues in (
        swjax.adaptive_test(key, x, y, **options).feature_pvalues,
        swjax.feature_tests(key, x, y, **options).pvalues,
    ):
        assert (pvalues <= 0.01).tolist() == [True, False]


def test_no_array_grows_faster_than_the_data(key):
    rows = jax.ShapeDtypeStruct((100_000, 60), np.float32)
    program = jax.make_jaxpr(swjax.adaptive_test)(key, rows, rows)
    assert footprint(program).largest <= 3 * 200_000 * 60 * 4


@pytest.mark.slow
def test_widths_in_one_class_share_their_compiled_code(key, caplog):
    swjax.adaptive_test(key, *normal(2, 20, 9))
    with jax.log_compiles():
        for dim in range(10, 17):
            assert len(swjax.adaptive_test(key, *normal(2, 20, dim)).feature_pvalues) == dim
    assert "Compiling" not in caplog.text


def test_rows_past_the_limit_are_refused(key):
    with pytest.raises(ValueError, match=r"1,000,000 rows.*sw_test"):
        swjax.adaptive_test(key, np.zeros(500_001), np.zeros(500_000))


@pytest.mark.slow
def test_strata_that_come_in_the_order_of_their_gaps_keep_the_level(key):
    rng, pvalues = np.random.default_rng(0), []
    options = {"design": swjax.Design(strata=(np.arange(392),) * 2), "num_permutations": 39}
    for trial_key in jax.random.split(key, 150):
        x, y = rng.normal(size=(2, 392))
        x, y = (rows[np.argsort(x - y)] for rows in (x, y))
        whole = swjax.adaptive_test(trial_key, x, y, **options).pvalue
        pvalues.append([whole, swjax.feature_tests(trial_key, x, y, **options).pvalues[0]])
    for own in np.transpose(pvalues):
        assert_level(own <= 0.05)


@pytest.mark.slow
def test_a_paired_sample_does_not_differ_from_itself(key):
    for x in normal(10, 30, 12):
        assert swjax.adaptive_test(key, x, x, design=swjax.Design(paired=True)).pvalue == 1


@pytest.mark.slow
def test_a_long_column_is_tested_in_cells_with_the_power_of_its_rows(key):
    x, y = normal(40_000), normal(30_001, seed=1)
    assert not swjax.adaptive_test(key, x, y).reject
    shifted = swjax.adaptive_test(key, x, y + 0.04)
    z = abs(scipy.stats.ttest_ind(x, y + 0.04).statistic)
    assert shifted.reject and shifted.feature_scores[0] == pytest.approx(z, abs=0.3)
    clump = swjax.adaptive_test(key, x, np.r_[y[400:], 1 + normal(400, seed=2) / 100])
    assert clump.reject and np.isfinite(clump.x_scores).all()
    rounded = swjax.adaptive_test(key, x, np.r_[y[300:], y[:300].round(2)])
    assert rounded.view_pvalues["heaping"] <= 0.01 and "differ" in rounded.summary()


@pytest.mark.slow
def test_rare_values_in_a_long_column_stay_apart(key):
    x, y = np.zeros(200), np.zeros(69_800)
    x[:10] = 1
    result = swjax.adaptive_test(key, x, y)
    assert result.pvalue <= 0.001 and result.x_scores[:10].min() > 0.1
    x, y = np.zeros((2, 35_000))
    x[:16], y[:16] = 100 + normal(16), 1 + normal(16, seed=1) / 10
    assert swjax.adaptive_test(key, x, y).pvalue <= 0.01
