import jax
import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import swjax
from swjax.effects import separation
from tests.references import normal

ROW = np.arange(500)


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


def test_a_folds_auc_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    scores, weights, (in_x, held) = (
        rng.integers(0, 5, 90) * 1.0,
        rng.random(90),
        rng.random((2, 90)) < 0.5,
    )
    auc = jax.jit(separation._auc)(np.stack([weights * in_x, weights * ~in_x]), scores, held)[0]
    assert auc == pytest.approx(
        roc_auc_score(in_x[held], scores[held], sample_weight=weights[held])
    )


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
