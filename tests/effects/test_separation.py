import jax
import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import swjax
from experiments.effects.interval import crossover
from swjax.effects import separation
from tests.references import normal

ROW = np.arange(500)


@pytest.mark.slow
def test_a_shift_is_near_the_best_and_a_relation_is_found_too(key):
    x, y = normal(2, 500, 3)
    estimate, low, high = swjax.separability(key, x, y + 1 / 3**0.5)
    assert estimate == pytest.approx(ndtr(0.5**0.5), abs=0.03)
    assert low < ndtr(0.5**0.5) < high < low + 0.1
    x[:, 0], y[:, 0] = abs(x[:, 0]) * np.sign(x[:, 1]), -abs(y[:, 0]) * np.sign(y[:, 1])
    assert swjax.separability(key, x, y).low > 0.95
    estimate, low, high = swjax.separability(key, x, y + 100)
    assert estimate == pytest.approx(1) and 0.98 < low < 0.9999


def test_clusters_are_held_out_whole(key):
    """A classifier that saw any row of a cluster would know the others."""
    x, y = normal(2, 50, 3)[:, ROW // 10]
    assert swjax.separability(key, x, y).low > 0.9
    design = swjax.Design(clusters=(ROW // 10, 50 + ROW // 10))
    _, low, high = swjax.separability(key, x, y, design=design)
    assert low < 0.5 < high and high - low > 0.2


def test_many_rows_are_subsampled(key, monkeypatch):
    monkeypatch.setattr(separation, "MOST_ROWS", 500)
    x, y = normal(2, 3000, 3)
    design = swjax.Design(paired=True)
    _, low, high = swjax.separability(key, x, y + np.eye(3)[0], design=design)
    assert low < ndtr(0.5**0.5) < high


def test_the_auc_is_scikit_learns_in_each_fold_and_stratum_with_ties_and_weights():
    rng = np.random.default_rng(0)
    scores, weights = rng.integers(0, 5, 200) * 1.0, rng.random(200)
    in_x, fold, block = rng.integers(0, 2, (3, 200))
    sides = np.stack([weights * in_x, weights * (1 - in_x)])
    weight, share = map(np.array, jax.jit(separation._placements)(sides, scores, fold, block))
    for contest in range(4):
        own = 2 * block + fold == contest
        expected = roc_auc_score(in_x[own], scores[own], sample_weight=weights[own])
        for side in own & (in_x == 0), own & (in_x == 1):
            assert np.average(share[side], weights=weight[side]) == pytest.approx(expected)
    assert weight[block == 0].sum() / 2 == pytest.approx(weights[block == 0].sum() / weights.sum())


def test_clusters_that_hold_both_samples_are_held_out_whole(key):
    """Each unit has its own difference, which says nothing of a new unit's."""
    x, y = normal(2, 50, 3)[:, ROW // 10] + 0.01 * normal(2, 500, 3, seed=1)
    _, low, high = swjax.separability(key, x, y, design=swjax.Design(clusters=(ROW // 10,) * 2))
    assert low < 0.5 < high


@pytest.mark.parametrize("strata", [2, 20])
@pytest.mark.slow
def test_opposite_differences_in_strata_are_learnt(key, strata):
    x, y, design = crossover(np.random.default_rng(0), strata, 1)
    estimate, low, high = swjax.separability(key, x, y, design=design)
    assert estimate == pytest.approx(ndtr(0.5**0.5), abs=0.07)
    assert 0.5 < low < ndtr(0.5**0.5) < high


@pytest.mark.slow
def test_copies_are_held_out_together(key):
    x, other = normal(2, 500, 3)
    assert swjax.separability(key, x, x).estimate == pytest.approx(0.5, abs=1e-4)
    resampled = np.random.default_rng(0).choice(x, 500)
    for first, second in (x, np.r_[x[:250], other[250:]]), (x, resampled), (other, other[::-1]):
        assert swjax.separability(key, first, second).estimate == pytest.approx(0.5, abs=0.05)
    _, low, high = swjax.separability(key, np.r_[x, other[:400]], x[:100])
    assert low < 0.5 < high


def test_rows_that_are_equal_by_chance_keep_their_auc(key):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 200)) < [[0.3], [0.7]]
    expected = 0.5 + (y.mean() - x.mean()) / 2
    assert swjax.separability(key, x, y).estimate == pytest.approx(expected, abs=0.01)
    assert swjax.separability(key, x, x).estimate == pytest.approx(0.5, abs=1e-4)
    even, odd = 2 * rng.integers(0, 20, (2, 200)) + [[0], [1]]
    assert swjax.separability(key, even, odd).estimate > 0.9


@pytest.mark.slow
def test_strata_and_copies_under_jit(key):
    x, y, design = crossover(np.random.default_rng(0), 2, 1)
    traced = jax.jit(swjax.separability)
    expected = swjax.separability(key, x, y, design=design)
    np.testing.assert_allclose(traced(key, x, y, design=design), expected, atol=0.02)
    assert traced(key, x, x, design=design).estimate == pytest.approx(0.5, abs=1e-4)


def test_too_few_rows_are_refused(key):
    with pytest.raises(ValueError, match="y has too few rows"):
        swjax.separability(key, normal(50), normal(10))


@pytest.mark.slow
def test_the_null_averages_one_half_for_a_lopsided_table(key):
    rng, found = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 100):
        x, y = ({"v": rng.normal(size=n), "c": rng.choice(list("abc"), n)} for n in (20, 40))
        found.append(swjax.separability(trial_key, x, y))
    estimate, low, _ = np.transpose(found)
    assert abs(estimate.mean() - 0.5) < 3 * estimate.std() / 10
    assert np.mean(low > 0.5) <= 0.05
