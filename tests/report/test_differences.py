"""The report's numbers, against SciPy, statsmodels and their own definitions."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from statsmodels.stats.proportion import confint_proportions_2indep

import swjax
from experiments.tables.differences import STUDIES, coverage
from swjax import Design
from tests.references import normal, report_of


def limits(x, y, design=None):
    return [part[0, 0] for part in report_of(x, y, design).differences[:3]]


def mirrored(size, seed):
    """With no skewness, the interval is the classical one."""
    half = normal(size // 2, seed=seed)
    return np.r_[half, -half]


def test_symmetric_samples_get_welchs_interval_and_pairs_get_students():
    x, y = 1e9 + mirrored(12, 0), 1e9 + 2 + 3 * mirrored(30, 1)
    welch = scipy.stats.ttest_ind(y, x, equal_var=False).confidence_interval()
    np.testing.assert_allclose(limits(x, y), [2, *welch], rtol=1e-5)
    x = normal(30)
    y = x + 1 + mirrored(30, 2)
    student = scipy.stats.ttest_rel(y, x).confidence_interval()
    np.testing.assert_allclose(limits(x, y, Design(paired=True)), [1, *student], rtol=1e-6)


@pytest.mark.parametrize(("first", "second"), [(0, 0), (0, 9), (12, 40), (300, 480)])
def test_rates_get_about_newcombes_interval(first, second):
    x, y = {"on": np.arange(400) < first}, {"on": np.arange(500) < second}
    expected = confint_proportions_2indep(second, 500, first, 400, method="newcomb")
    np.testing.assert_allclose(limits(x, y)[1:], expected, atol=0.02 * np.ptp(expected))


def test_equal_clusters_count_as_their_means():
    ids, means = np.arange(80) // 10, (mirrored(8, 0), 1 + mirrored(8, 1))
    x, y = (own[ids] + np.tile(mirrored(10, 2), 8) for own in means)
    welch = scipy.stats.ttest_ind(*means[::-1], equal_var=False).confidence_interval()
    np.testing.assert_allclose(limits(x, y, Design(clusters=(ids, ids + 8)))[1:], welch, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in STUDIES if not name.startswith("revenue")])
def test_coverage(key, name):
    assert coverage(key, name, 500) >= 0.92


@pytest.mark.slow
def test_coverage_on_revenue(key):
    assert coverage(key, "revenue, 5% buy, σ = 1.5, 20,000 a side", 400) >= 0.92


def sites(rng, share, shift):
    site = rng.random(300) < share
    table = {"site": np.where(site, "b", "a"), "sex": rng.choice(["f", "m"], 300)}
    return pd.DataFrame(
        table
        | {"v": 10 * site + shift + rng.normal(size=300), "age": 40 * site + rng.normal(size=300)}
    )


def test_strata_bring_both_samples_to_one_mix(key):
    rng = np.random.default_rng(0)
    x, y = sites(rng, 0.1, 0), sites(rng, 0.9, -1)
    result = swjax.feature_tests(
        key, x, y, design=Design(strata=["site", "sex"]), num_permutations=99
    )
    frame = result.to_frame().set_index("feature")
    # Least squares with a term for each stratum has Mantel and Haenszel's weights.
    slope = smf.ols("v ~ y + site * sex", pd.concat([x.assign(y=0), y.assign(y=1)])).fit().params.y
    assert frame.difference.v == pytest.approx(slope) == frame.y_mean.v - frame.x_mean.v
    assert frame["size"].v == pytest.approx(1, abs=0.3) and frame["size"].age < 0.4
    said = "4 of 4 strata", "one mix of the strata", "Left out, as part of the design: site, sex"
    assert all(words in result.summary() for words in said)


def test_crossed_strata_are_their_combinations_and_a_continuous_one_is_refused(key):
    rng = np.random.default_rng(0)
    x, y = (sites(rng, share, 0).drop(columns="age") for share in (0.3, 0.7))
    by_hand = Design(strata=[table.site + table.sex for table in (x, y)])
    crossed = swjax.mmd_test(key, x, y, design=Design(strata=["site", "sex"]))
    assert crossed.pvalue == swjax.mmd_test(key, x.v, y.v, design=by_hand).pvalue
    with pytest.raises(ValueError, match="alone in their stratum"):
        swjax.feature_tests(key, x, y.assign(v=np.r_[x.v[:9], y.v[9:]]), design=Design(strata="v"))


def test_opposite_changes_in_two_strata_are_said_to_be_so(key):
    rng = np.random.default_rng(0)
    x, y = sites(rng, 0.5, 0), sites(rng, 0.5, 0)
    y["v"] += np.where(y.site == "a", 2, -2)
    result = swjax.feature_tests(key, x, y, design=Design(strata="site"), num_permutations=99)
    assert "The change in v goes both ways" in result.summary()


@pytest.mark.parametrize("fill", [-999, 1e9, 9.97e36])
def test_a_fill_value_in_each_sample_does_not_set_the_size(fill):
    x, y = normal(400), normal(250, seed=1) + 3
    x[0] = y[0] = fill
    assert report_of(x, y).sizes.max() == pytest.approx(3, rel=0.1)


def test_a_lift_in_revenue_has_about_its_own_size():
    rng = np.random.default_rng(0)
    x = (rng.random(20_000) < 0.05) * rng.lognormal(3, 1.5, 20_000)
    assert 0.1 < report_of(x, 1.17 * x).sizes.max() < 0.2


def test_histograms_hold_true_counts_and_say_what_lies_beyond():
    rng = np.random.default_rng(0)
    samples = [(rng.random(n) < 0.3) * rng.lognormal(0, 2, n) for n in (5000, 3000)]
    edges, counts, _, share = (part[0] for part in report_of(*samples).histograms)
    edges[-1] *= 1 + 1e-12
    for found, values in zip(counts, samples, strict=True):
        assert found.tolist() == [0, *np.histogram(values, edges)[0], np.sum(values > edges[-1])]
    pooled = np.concatenate(samples)
    assert share == pytest.approx(pooled[pooled > edges[-1]].sum() / pooled.sum()) and share > 0.3


def test_pairs_keep_their_interval_beside_a_large_offset():
    x, y = normal(2, 100)
    near, far = (limits(x + offset, y + offset, Design(paired=True)) for offset in (0, 1e9))
    np.testing.assert_allclose(far, near, atol=1e-5)


def test_the_level_that_moved_most_is_not_a_tiny_one_and_times_get_their_units(key):
    start = pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(500), "s")
    x = {"plan": np.repeat(["a", "b", "rare"], [250, 235, 15]), "at": start}
    y = {"plan": np.repeat(["a", "b"], [200, 300]), "at": start + pd.Timedelta("5min")}
    result = swjax.feature_tests(key, x, y, num_permutations=99)
    assert "b: +13." in result.summary() and "+5.00 min" in result.summary()


def test_a_fill_value_and_a_change_of_spread_are_said(key):
    x, y = normal(2, 300, 2)
    y[:10, 0], y[:, 1] = -999, 2 * y[:, 1] - 2 * y[:, 1].mean()
    summary = swjax.feature_tests(key, x, y, num_permutations=99).summary()
    assert "far values, out to -999, in 10 of the rows" in summary
    assert 1.7 < float(re.search(r"feature 1 spans (\S+) times as much in y", summary)[1]) < 2.3
