import jax
import numpy as np
import pytest

from swjax import Design
from swjax.effects.interval import margin
from swjax.effects.resampling import Bootstrap, units_of
from swjax.permutation.plan import plan_samples

ROW = np.arange(60)
counts_of = jax.jit(lambda key, units, numbers: Bootstrap(key, units).counts(numbers))
errors_of = jax.jit(lambda key, units, numbers: Bootstrap(key, units).draw(numbers))


def units_for(key, design, weights=1.0):
    plan = plan_samples(key, ROW, ROW, design, "effect")
    return units_of(plan.layout, plan.pair.in_x, weights)[0].padded(128, np.float32)


def draw(key, design):
    return np.asarray(counts_of(key, units_for(key, design), np.arange(2000)))[:120]


def test_free_rows_are_multinomial_within_each_sample(key):
    counts = draw(key, None)
    assert (counts.reshape(2, 60, -1).sum(axis=1) == 60).all()
    assert counts.var() == pytest.approx(59 / 60, abs=0.02)
    units = units_for(key, None).padded(256, np.float32)
    assert (counts_of(key, units, np.array([7, 3]))[:120] == counts[:, [7, 3]]).all()


def test_pairs_clusters_and_many_strata_are_drawn_whole(key):
    pairs = draw(key, Design(paired=True))
    assert (pairs[:60] == pairs[60:]).all()
    clusters = draw(key, Design(clusters=(ROW // 3, 20 + ROW // 3))).reshape(2, 20, 3, -1)
    assert (clusters == clusters[:, :, :1]).all()
    assert (clusters[:, :, 0].sum(axis=1) == 20).all()
    strata = draw(key, Design(strata=(ROW % 20, ROW % 20))).reshape(6, 20, -1)
    assert (strata == strata[:1]).all()
    assert min(pairs.var(), clusters.var(), strata.var()) > 0.9


def test_few_strata_keep_their_sizes_and_get_one_mix(key):
    design = Design(strata=(ROW < 20, ROW < 40))
    sums = np.add.reduceat(draw(key, design), [0, 20, 60, 100])
    assert (sums.T == [20, 40, 40, 20]).all()
    mass = units_for(key, design).mass
    np.testing.assert_allclose(np.add.reduceat(mass, [0, 20, 60, 100]), 0.5, rtol=1e-5)


def test_clusters_that_hold_both_samples_are_drawn_whole(key):
    """Clusters 10 to 19 are shared, and the others lie in one sample."""
    ids = np.r_[ROW // 3, 10 + ROW // 3]
    counts = draw(key, Design(clusters=(ids[:60], ids[60:])))
    _, first = np.unique(ids, return_index=True)
    assert (counts == counts[first[ids]]).all() and (counts[first].sum(axis=0) == 30).all()


def test_errors_give_a_weighted_mean_its_sandwich_variance(key):
    values, weights = np.random.default_rng(0).uniform(1, 3, (2, 120))
    errors = errors_of(key, units_for(key, None, weights), np.arange(2000))[:60]
    share = weights[:60] / weights[:60].sum()
    variance = np.sum((share * (values[:60] - share @ values[:60])) ** 2) * 60 / 59
    assert np.var(values[:60] @ errors) == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    ("design", "weights", "cause"),
    [
        (Design(clusters=(ROW // 6, 20 + ROW // 6)), 1.0, "x has too few rows: it is worth 10 "),
        (None, 0.9 ** np.arange(120), "x has too few rows"),
        (Design(strata=(ROW < 1, ROW < 30)), 1.0, "merge small strata"),
    ],
)
def test_too_few_units_are_refused(key, design, weights, cause):
    with pytest.raises(ValueError, match=cause):
        units_for(key, design, weights)


def test_margin_is_the_order_statistic_that_a_new_error_seldom_passes():
    assert margin(np.arange(999.0, 0, -1), 0.95) == 975
    assert margin(np.arange(1.0, 40), float(np.float32(0.95))) == 39
    assert np.isnan(margin(np.arange(38.0), 0.95))
