from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats

import swjax
from swjax import Design
from tests.references import assert_level, normal, sliced_cost, splits_of_design

X, Y = normal(12, 2), normal(11, 2, seed=1) + 0.7
STRATA = np.arange(12) % 2, np.arange(11) // 6
# Clusters of one to four rows, each within a stratum.
CLUSTERS = (
    np.array([0, 1, 0, 1, 0, 2, 0, 3, 4, 3, 5, 3]),
    np.array([6, 6, 7, 8, 8, 8, 9, 9, 10, 11, 11]),
)
FINE_STRATA = np.arange(12) % 6, np.arange(11) // 3
DIRECTIONS = normal(3, 2, seed=9)
sw_test = partial(swjax.sw_test, directions=DIRECTIONS)


def mean_gap(rows, in_x):
    return abs(rows[:, 0].mean(where=in_x) - rows[:, 0].mean(where=~in_x))


@pytest.mark.parametrize(
    ("test", "statistic"),
    [
        (partial(swjax.sw_test, p=1), scipy.stats.wasserstein_distance),
        (partial(swjax.mmd_test, kernel="linear"), lambda x, y: (x.mean() - y.mean()) ** 2),
        (
            partial(swjax.permutation_test, statistic=mean_gap),
            lambda x, y: abs(x.mean() - y.mean()),
        ),
    ],
)
def test_paired_pvalues_equal_scipys_on_students_sleep_data(key, test, statistic):
    x = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    y = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    expected = scipy.stats.permutation_test(
        (x, y), statistic, permutation_type="samples", alternative="greater"
    )
    result = test(key, x, y, design=Design(paired=True), num_permutations=1023)
    assert result.pvalue == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "fields",
    [
        {"clusters": CLUSTERS},
        {"clusters": CLUSTERS, "strata": STRATA},
        {"strata": (np.repeat([0, 1, 2], [9, 1, 2]), np.repeat([0, 1, 2], [1, 8, 2]))},
    ],
)
def test_pvalues_equal_brute_force(key, fields, p):
    pooled = np.concatenate([X, Y])

    def scaled_cost(in_x):
        balance = in_x.sum() * (~in_x).sum() / (12 * 11)
        return sliced_cost(pooled[in_x], pooled[~in_x], DIRECTIONS, p) * balance ** (p / 2)

    null = [scaled_cost(in_x) for in_x in splits_of_design(12, 11, **fields)]
    observed = sliced_cost(X, Y, DIRECTIONS, p)
    result = sw_test(key, X, Y, p=p, design=Design(**fields), num_permutations=len(null))
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(null), rtol=2e-5)
    assert result.statistic == pytest.approx(observed, rel=1e-5)
    assert result.pvalue == pytest.approx(np.mean(np.array(null) >= observed * (1 - 1e-9)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_named_column_of_text_gives_the_same_result_and_is_no_feature(key, frame):
    x, y = (
        frame({"a": rows[:, 0], "litter": [f"L{99 - i}" for i in ids], "b": rows[:, 1]})
        for rows, ids in zip((X, Y), CLUSTERS, strict=True)
    )
    test = partial(swjax.mmd_test, key, num_permutations=99)
    named, given = (
        test(x, y, design=Design(clusters="litter")),
        test(X, Y, design=Design(clusters=CLUSTERS)),
    )
    np.testing.assert_array_equal(named.null_distribution, given.null_distribution)


@pytest.mark.parametrize("num_permutations", [99, 999], ids=["drawn", "listed"])
@pytest.mark.slow
def test_traced_ids_give_the_plain_result(key, num_permutations):
    test = partial(swjax.mmd_test, key, X, Y, num_permutations=num_permutations)
    design = Design(strata=STRATA, clusters=CLUSTERS)
    compiled = jax.jit(lambda design: test(design=design))
    plain, traced = test(design=design), compiled(design)
    assert traced.pvalue == plain.pvalue
    assert traced.critical_value == pytest.approx(float(plain.critical_value), rel=1e-5)
    shared = compiled(Design(strata=STRATA, clusters=(CLUSTERS[0], CLUSTERS[1] - 6)))
    assert np.isnan(shared.pvalue) and not shared.reject


def test_text_ids_pass_through_jit(key):
    design = Design(strata=tuple([f"site {i}" for i in ids] for ids in STRATA))
    compiled = jax.jit(lambda design: swjax.mmd_test(key, X, Y, kernel="linear", design=design))
    assert (
        compiled(design).pvalue
        == swjax.mmd_test(key, X, Y, kernel="linear", design=Design(strata=STRATA)).pvalue
    )


def masked_mean_gap(rows, in_x, where):
    return abs(rows[:, 0].mean(where=in_x) - rows[:, 0].mean(where=where & ~in_x))


@pytest.mark.slow
@pytest.mark.parametrize(
    "test",
    [
        partial(swjax.sw_test, num_projections=8),
        swjax.mmd_test,
        swjax.adaptive_test,
        swjax.projected_wasserstein_test,
        partial(swjax.smooth_w1_test, sigma=1.0),
        partial(swjax.permutation_test, statistic=masked_mean_gap),
    ],
    ids=["sw", "mmd", "adaptive", "projected", "smooth", "own"],
)
def test_ragged_samples_vmap_and_equal_their_marked_rows(key, test):
    test = partial(test, key, num_permutations=99)
    x, y = normal(2, 3, 30, 4)
    in_x, in_y = np.random.default_rng(0).random((2, 3, 30)) < 0.6
    in_x[1], in_y[1], in_y[2] = np.arange(30) < 4, np.arange(30) > 25, False  # listed; empty
    x[~in_x], y[~in_y] = np.nan, 1e30
    found = jax.jit(jax.vmap(lambda x, y, where: test(x, y, design=Design(where=where))[:3]))
    statistics, pvalues, rejects = found(x, y, (in_x, in_y))
    for i in range(2):
        expected = test(x[i][in_x[i]], y[i][in_y[i]])
        assert statistics[i] == pytest.approx(float(expected.statistic), rel=2e-3)
        assert pvalues[i] == expected.pvalue
        assert test(x[i], y[i], design=Design(where=(in_x[i], in_y[i]))).pvalue == expected.pvalue
    assert np.isnan(pvalues[2]) and not rejects[2]


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (Design(paired=True), "same number of rows, but x has 12 and y has 11"),
        (Design(strata=(STRATA[0], STRATA[0])), "wrong length for y"),
        (Design(strata=np.concatenate(STRATA)), "pair of arrays"),
        (Design(strata="site"), "x is not a table"),
        (Design(strata=(STRATA[0], [*"aaaaabbbbb", None])), "missing id, in row 10 of y"),
        (
            Design(clusters=(CLUSTERS[0], np.where(CLUSTERS[1] == 7, np.nan, CLUSTERS[1]))),
            "row 2 of y",
        ),
        (Design(strata=(STRATA[0], [*"00000111111"])), "mixes text and numbers"),
        (Design(strata=(STRATA[0], STRATA[1] + 2)), "No stratum holds rows of both"),
        (Design(clusters=STRATA), "share are strata.*different ids"),
        (Design(clusters=(STRATA[0], STRATA[1] + 2)), "too few units.*6 splits"),
        (Design(clusters=CLUSTERS, strata=FINE_STRATA), "rows in two strata"),
        (Design(where=(STRATA[0], 0 * STRATA[1])), "mark a row in each"),
        (Design(where=FINE_STRATA), "True or False"),
        (Design(paired=True, strata=STRATA), "cannot be combined"),
        (Design(serial=True, clusters=CLUSTERS), "cannot be combined"),
        (Design(paired="id"), "True or False"),
        ("paired", "must be a swjax.Design"),
    ],
)
def test_bad_designs_are_refused_with_the_cause(key, design, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.sw_test(key, X, Y, design=design)


def litters(key, n):
    """Ten litters a side, of unequal sizes, that differ much more than their pups."""
    litter_key, pup_key, size_key = jax.random.split(key, 3)
    ids = jax.random.randint(size_key, (2, n), 0, 10).at[:, :10].set(jnp.arange(10)) + jnp.array(
        [[0], [10]]
    )
    x, y = jax.random.normal(litter_key, (20, 2))[ids] + 0.2 * jax.random.normal(pup_key, (2, n, 2))
    return x, y, Design(clusters=tuple(ids))


@pytest.mark.slow
@pytest.mark.parametrize(
    "test",
    [
        swjax.adaptive_test,
        swjax.projected_wasserstein_test,
        partial(swjax.sw_test, num_projections=8),
    ],
)
def test_a_sampler_hands_its_design_to_power_and_the_level_holds(key, test):
    result = swjax.power(key, litters, partial(test, num_permutations=39), 48, num_trials=800)
    assert_level(result.pvalues <= 0.05, exact=True)


@pytest.mark.slow
def test_the_adaptive_test_profits_from_pairs(key):
    before = 10 * normal(30, 3)
    after = before + normal(30, 3, seed=1) + np.array([0, 1.5, 0])
    assert swjax.adaptive_test(key, before, after).pvalue > 0.5
    result = swjax.adaptive_test(key, before, after, design=Design(paired=True))
    assert result.pvalue <= 0.002
    assert (result.feature_pvalues <= 0.05).tolist() == [False, True, False]


@pytest.mark.slow
def test_the_adaptive_test_does_not_blame_rows_for_their_strata(key):
    # The first site reads 5 higher, and has a fifth of x but four fifths of y.
    site = np.arange(200) < 40, np.arange(200) < 160
    x, y = normal(2, 200, 3) + 5 * np.array(site)[:, :, None]
    free, blocked = (swjax.adaptive_test(key, x, y, design=d) for d in (None, Design(strata=site)))
    assert free.reject and np.mean(free.y_scores[site[1]]) > 0.2
    assert not blocked.reject and abs(np.mean(blocked.y_scores[site[1]])) < 0.1
    assert min(blocked.feature_pvalues) > 0.05


def test_the_projected_test_holds_out_whole_pairs_and_clusters(key):
    x, y = normal(2, 12, 2)
    paired = swjax.projected_wasserstein_test(key, x, y, design=Design(paired=True))
    assert len(paired.null_distribution) == 2**6
    ids = np.arange(80) // 10, 8 + np.arange(80) // 10
    clustered = swjax.projected_wasserstein_test(
        key, *normal(2, 80, 2), design=Design(clusters=ids)
    )
    assert len(clustered.null_distribution) == 70  # four clusters of each sample are left


means = partial(swjax.mmd_test, jax.random.key(0), kernel="linear")


def test_half_a_pair_takes_no_part():
    x, y = np.r_[X[:, 0], 100], np.r_[X[:, 1] + 3, np.nan]
    result = means(x, y, design=Design(paired=True, where=(np.isfinite(x), np.isfinite(y))))
    assert result.pvalue == means(x[:-1], y[:-1], design=Design(paired=True)).pvalue < 0.01


@pytest.mark.parametrize(
    "forms",
    [
        [lambda ids: ids * 2**32 + 7] * 2,
        [lambda ids: ids + 202401010.0] * 2,
        [lambda ids: ids / 10 + 0.1, lambda ids: np.float32(ids / 10 + 0.1)],
        [lambda ids: ids.astype("M8[D]"), lambda ids: ids.astype("M8[D]").astype("M8[s]")],
    ],
    ids=["wide integers", "wide floats", "two precisions", "two units of time"],
)
def test_ids_keep_their_groups_in_any_type_plain_or_through_jit(forms):
    design = Design(strata=tuple(form(ids) for form, ids in zip(forms, STRATA, strict=True)))
    expected = means(X, Y, design=Design(strata=STRATA)).pvalue
    assert means(X, Y, design=design).pvalue == expected
    assert jax.jit(lambda design: means(X, Y, design=design).pvalue)(design) == expected
    mapped = jax.tree.map(lambda leaf: leaf, design)
    for found, given in zip(mapped.strata, design.strata, strict=True):
        np.testing.assert_array_equal(found, given, strict=True)


def test_tree_map_sees_the_ids_as_they_were_given():
    design = Design(strata=(np.array([10, 20]), np.array([20, 10])), chains=(2, 1))
    assert [leaf.tolist() for leaf in jax.tree.leaves(design)] == [[10, 20], [20, 10]]
    mapped = jax.tree.map(lambda leaf: leaf + 1, design)
    assert mapped.strata[0].tolist() == [11, 21] and mapped.chains == (2, 1)


def test_a_traced_mask_keeps_the_digits_of_host_data():
    marked = np.arange(12) < 9
    x, y = (np.where(marked, 1.7e9 + values, 0) for values in (X[:, 0], X[:, 1] + 1))
    result = jax.jit(lambda mask: means(x, y, design=Design(where=(mask, mask))))(marked)
    assert result.statistic == pytest.approx((x[:9].mean() - y[:9].mean()) ** 2, rel=1e-4)


def test_the_projected_test_keeps_small_strata_whole_beside_others(key):
    design = Design(strata=(np.r_[0, 0, 1:14], np.r_[0, 2:16]))  # 13 strata hold both samples
    result = swjax.projected_wasserstein_test(key, *normal(2, 15, 2), design=design)
    assert len(result.null_distribution) == 2**6
