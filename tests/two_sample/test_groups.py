import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare, f_oneway
from statsmodels.stats.multitest import multipletests

import swjax
from swjax import Design
from swjax.permutation.draws import shuffle_groups
from swjax.permutation.layout import lay_out
from swjax.two_sample.groups import _step_down
from tests.references import assert_level, compilations, normal

ROW = np.arange(120)


def table(groups, seed=0, shift=0.0):
    frame = pd.DataFrame(normal(120, 2, seed=seed), columns=["a", "b"])
    frame["group"] = np.array(list("zyxwvutsrq"))[ROW % groups]
    return frame.assign(b=frame.b + shift * (frame.group == "z"))


def flagged(result):
    return [pair for pair, pvalue in result.pair_pvalues.items() if pvalue <= 0.05]


@pytest.mark.slow
def test_the_odd_group_is_found_and_ten_groups_compile_nothing_more(key):
    two = swjax.compare(key, table(2, shift=2), "group", num_permutations=199)
    assert two.pair_pvalues == {("y", "z"): two.pvalue} and two.reject
    with compilations() as compiled:
        ten = swjax.compare(key, table(10, shift=5), "group", num_permutations=199)
    assert compiled == []
    clearest = sorted(flagged(ten), key=ten.pair_pvalues.get)[:9]
    assert sorted(clearest) == [(other, "z") for other in "qrstuvwxy"]
    assert (ten.feature_pvalues <= 0.05).tolist() == [False, True]
    assert " of 45 pairs flagged\n  q and z" in ten.summary()
    expected = table(10, shift=5).query("group == 'z'").b.median()
    assert ten.to_frame().z_median[0] == pytest.approx(expected)
    swjax.plot.differences(ten).canvas.draw()


@pytest.mark.slow
def test_masks_and_arrays_of_groups_agree_with_dropped_rows(key):
    frame = table(4, shift=0.7).assign(used=ROW % 4 < 3)
    masked = swjax.compare(key, frame, "group", design=Design(where="used"), num_permutations=199)
    kept = frame[frame.used]
    plain = swjax.compare(key, kept[["a", "b"]].to_numpy(), kept.group, num_permutations=199)
    assert masked.pvalue == plain.pvalue and masked.pair_pvalues == plain.pair_pvalues


def test_shuffles_are_uniform_within_strata(key):
    groups, strata = np.array([0, 1, 2, 0, 1, 1]), np.array([0, 0, 0, 3, 3, 3])
    layout = lay_out(groups == 0, np.ones(6, bool), strata)
    drawn = np.asarray(jax.jit(shuffle_groups)(key, layout, groups, np.arange(3601))).T
    assert drawn[0].tolist() == groups.tolist()
    found, counts = np.unique(drawn[1:], axis=0, return_counts=True)
    ways = itertools.product(*(itertools.permutations(part) for part in np.split(groups, 2)))
    assert set(map(tuple, found)) == {a + b for a, b in ways}
    assert chisquare(counts).pvalue > 0.001


def test_the_adjustment_is_holms_with_shaffers_cap():
    pvalues = np.array([0.02, 0.001, 0.3, 0.004, 0.011, 0.9])
    np.testing.assert_allclose(_step_down(pvalues, 6, 0), multipletests(pvalues, method="holm")[1])
    np.testing.assert_allclose(_step_down(pvalues, 3, 0.01), [0.06, 0.01, 0.6, 0.012, 0.033, 0.9])


@pytest.mark.parametrize(
    ("by", "design", "cause"),
    [
        ("missing", None, "no column 'missing'"),
        (ROW * 0, None, "by gives 1 groups"),
        (ROW[1:] % 2, None, "119 entries"),
        (np.where(ROW == 7, np.nan, ROW % 2), None, "missing id, in row 7 of data"),
        ("group", Design(clusters=ROW // 2), "A cluster has rows in two groups"),
        ("group", Design(clusters=ROW % 3), "single cluster"),
        ("group", Design(strata=ROW % 3), "nothing to shuffle"),
        (ROW < 9, Design(paired=True), "same number of rows"),
    ],
)
def test_refusals(key, by, design, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.compare(key, table(3), by, design=design)


@pytest.mark.slow
def test_equal_pairs_are_seldom_flagged_beside_an_odd_group(key):
    errors = []
    for seed, trial_key in enumerate(jax.random.split(key, 120)):
        result = swjax.compare(trial_key, table(4, seed, 3), "group", num_permutations=99)
        errors.append(any("z" not in pair for pair in flagged(result)))
        assert result.reject
    assert_level(errors)


@pytest.mark.slow
@pytest.mark.parametrize("field", ["clusters", "strata"])
def test_a_design_by_name_keeps_the_level(key, field):
    """Each litter or site has an effect, and the groups' shares differ between sites."""
    ids = ROW // 4 if field == "clusters" else ROW // 40
    group, pvalues = ids % 3 if field == "clusters" else np.where(ROW % 2, ids, ROW % 3), []
    for seed, trial_key in enumerate(jax.random.split(key, 100)):
        data = {"v": normal(120, seed=seed) + 3 * normal(30, seed=seed + 999)[ids], "id": ids}
        result = swjax.compare(
            trial_key, data, group, design=Design(**{field: "id"}), num_permutations=19
        )
        pvalues.append(result.pvalue)
    assert_level(np.array(pvalues) <= 0.05)
    assert_level(np.array(pvalues) <= 0.5, alpha=0.5, exact=True)


@pytest.mark.slow
def test_many_small_groups_add_up_as_in_an_anova(key):
    frame = table(2).assign(group=ROW // 5, a=lambda rows: rows.a + 2 * (ROW < 20))
    assert f_oneway(*frame.a[:60].to_numpy().reshape(-1, 5)).pvalue < 1e-4
    assert swjax.compare(key, frame[:60], "group", num_permutations=199).pvalue <= 0.02


@pytest.mark.slow
def test_each_pair_gets_its_difference_and_tiny_groups_are_said_to_be_so(key):
    table = pd.DataFrame({"g": list("abcde") * 3, "v": normal(15) + 9 * np.tile(range(5), 3)})
    result = swjax.compare(key, table, "g")
    pairs, means = result.pair_frame(), table.groupby("g").v.mean()
    expected = means[pairs.second].to_numpy() - means[pairs["first"]].to_numpy()
    np.testing.assert_allclose(pairs.difference, expected)
    assert result.reject and "too small to flag any pair" in result.summary()
    assert result.to_frame().size_of[0] in "ae"


@pytest.mark.slow
def test_each_pair_is_told_its_own_change(key):
    rng, group = np.random.default_rng(0), np.repeat(list("abcd"), 200)
    table = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("uvw")).assign(g=group)
    table.loc[group == "a", "u"] *= 2.5
    table["plan"] = np.where(rng.random(800) < np.where(group == "c", 0.8, 0.45), "free", "paid")
    table["w"] = table.w.mask((group == "d") & (rng.random(800) < 0.3))
    result = swjax.compare(key, table, "g", num_permutations=199)
    lines = {line[2:9]: line for line in result.summary().splitlines()}
    assert "of u spans" in lines["a and b"] and "plan (" in lines["b and c"]
    assert "w is missing" in lines["b and d"]
    assert result.to_frame().set_index("feature").size_of.w == "d"
