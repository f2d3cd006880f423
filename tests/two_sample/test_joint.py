"""Changes that no single column shows."""

import re

import jax
import numpy as np
import pandas as pd
import pytest

import swjax
from experiments.adaptive import joint
from experiments.adaptive.tables import shipped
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


@pytest.mark.slow
def test_a_lookup_that_breaks_and_gaps_that_follow_a_column_are_named(key):
    rng = np.random.default_rng(0)
    x, y = (pd.DataFrame(rows, columns=list("abcdefgh")) for rows in normal(2, 500, 8))
    rates = rng.normal(size=100)
    for rows in x, y:
        rows["a"] = rng.integers(100, size=500)
        rows["b"] = rates[rows.a]
    broken = y.assign(b=np.r_[y.b[59::-1], y.b[60:]])
    found = swjax.adaptive_test(key, x, broken, num_permutations=199).summary()
    assert "Also changed: b, given a" in found or "Also changed: a, given b" in found
    x, y = x.assign(c=x.c.mask(x.d > 1)), y.assign(c=y.c.mask(y.index < 80))
    found = swjax.adaptive_test(key, x, y, num_permutations=199).summary()
    assert "the gaps in c, given d" in found


@pytest.mark.slow
def test_no_false_alarms_on_a_real_table_with_text_and_gaps(key):
    penguins, rng, pvalues = shipped("plotnine", "penguins"), np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 400):
        rows = penguins.sample(120, random_state=rng)
        pvalues.append(swjax.adaptive_test(trial_key, rows[:90], rows[90:], num_permutations=19)[1])
    assert_level(np.array(pvalues) <= 0.05, exact=True)
    assert_level(np.array(pvalues) <= 0.5, alpha=0.5, exact=True)


def test_a_relation_comes_with_its_direction_and_amount_and_gets_the_panel(key):
    x, y = one_pair(np.random.default_rng(0), 500, 500)
    result = swjax.adaptive_test(key, x, y, num_permutations=199)
    said = re.search(r"feature 7 is (\S+) in y, against (\S+) in x", result.summary()).groups()
    expected = [np.corrcoef(rows[:, 2], rows[:, 7])[0, 1] for rows in (y, x)]
    np.testing.assert_allclose(np.float64(said), expected, atol=0.02)
    figure = swjax.plot.differences(result)
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes][1:] == ["the pair feature 2 and feature 7"]

    result = swjax.adaptive_test(
        key, *joint.discount(np.random.default_rng(0), 500, 500), num_permutations=199
    )
    (percent,) = re.search(
        r"feature 6 is lower in y than in x by (\d+)%", result.summary()
    ).groups()
    assert 12 <= int(percent) <= 18
    swjax.plot.differences(result).canvas.draw()


@pytest.mark.parametrize("change", ["gaps", "shift", "scale"])
def test_no_relation_is_claimed_when_one_column_changes_alone(key, change):
    rng, claims = np.random.default_rng(0), 0
    for _ in range(10):
        x, y = (
            pd.DataFrame(rows, columns=list("abcdefgh")) for rows in rng.normal(size=(2, 500, 8))
        )
        x, y = (rows.assign(b=rows.a + rows.c + 0.3 * rows.b) for rows in (x, y))
        changed = {"gaps": y.a.mask(rng.random(500) < 0.3), "shift": y.a + 1, "scale": 2 * y.a}
        summary = swjax.adaptive_test(
            key, x, y.assign(a=changed[change]), num_permutations=199
        ).summary()
        assert summary.splitlines()[3].startswith("a ")
        claims += "Also changed" in summary
    assert claims <= 1


def test_one_outlier_does_not_turn_a_sentence_round(key):
    x, y = normal(2, 500, 10)
    for rows, factor in (x, 1), (y, 0.95):
        rows[:, 3] = factor * np.exp(3 + 0.5 * rows[:, 0] + 0.05 * rows[:, 3])
    y[0, 3] = 9999
    summary = swjax.adaptive_test(key, x, y, num_permutations=199).summary()
    assert "feature 3 is lower in y" in summary or "feature 0 is higher in y" in summary
