"""Groups and ids that come as Series or arrays, beside the tables that they describe."""

import datetime
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

import swjax
from swjax import Design
from swjax.permutation.several import read_groups
from tests.references import normal

TABLE = pd.DataFrame({"v": normal(60), "by": np.arange(60) // 20, "litter": np.arange(60) // 5})
SHUFFLED = TABLE.sample(frac=1, random_state=0)
means = partial(swjax.mmd_test, kernel="linear")


@pytest.mark.parametrize("by", [TABLE.by, TABLE.by.to_numpy(), TABLE.by.astype(str)])
def test_a_column_passed_as_the_groups_is_no_feature(key, by):
    design = Design(clusters=TABLE.litter)
    assert read_groups(key, TABLE, by, design, None, 100).features.names == ("v",)


def test_a_column_passed_as_clusters_is_no_feature(key):
    x, y = (part.drop(columns="by") for part in (TABLE[:30], TABLE[30:]))
    given = means(key, x, y, design=Design(clusters=(x.litter, y.litter)))
    assert given.statistic == pytest.approx((x.v.mean() - y.v.mean()) ** 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda key: means(key, TABLE, SHUFFLED, design=Design(paired=True)),
        lambda key: means(key, TABLE.v, SHUFFLED.v, design=Design(paired=True)),
        lambda key: means(key, TABLE.v, TABLE.v, design=Design(strata=(TABLE.by, SHUFFLED.by))),
        lambda key: means(key, {"v": TABLE.v, "w": SHUFFLED.v}, normal(9, 2)),
        lambda key: swjax.compare(key, TABLE[["v"]], SHUFFLED.by),
    ],
)
def test_the_same_labels_in_another_order_are_refused(key, call):
    with pytest.raises(ValueError, match=r"index labels of .* in another order"):
        call(key)


def test_pairs_with_other_labels_are_matched_by_position(key):
    x, y = TABLE.v[:30], TABLE.v[30:]
    paired = partial(means, key, design=Design(paired=True))
    assert paired(x, y).pvalue == paired(x.to_numpy(), y.to_numpy()).pvalue


@pytest.mark.parametrize("hold", [np.asarray, lambda days: days.astype(datetime.date)])
def test_strata_as_dates_meet_strata_as_times(key, hold):
    site = np.arange(30) % 3
    days = site.astype("M8[D]")
    times = pd.Series(days.astype("M8[ns]") + np.arange(30).astype("m8[m]"))
    found, expected = (
        means(key, *normal(2, 30), design=Design(strata=ids)).null_distribution
        for ids in ((hold(days), times), (site, site))
    )
    np.testing.assert_array_equal(found, expected)


def test_a_stratum_that_holds_one_sample_does_not_hide_a_difference(key):
    x, y = np.r_[normal(20), np.full(20, 9)], normal(20, seed=1) + 2
    strata = np.arange(40) // 20, np.zeros(20, int)
    for transform in lambda function: function, jax.jit:
        found = transform(lambda ids: means(key, x, y, design=Design(strata=ids)))(strata)
        assert found.statistic == pytest.approx((x[:20].mean() - y.mean()) ** 2, rel=1e-5)
        assert found.pvalue <= 0.001
