from collections import namedtuple
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import swjax
from swjax import Design
from swjax.permutation.plan import plan_samples, plan_test
from tests.permutation.test_serial import autoregressive, means
from tests.references import assert_level, normal

CHAINS = Design(chains=(4, 1))


def chains_of(rho, chains, draws, *shape, seed=0):
    return autoregressive(rho, draws, chains, *shape, seed=seed).swapaxes(0, 1)


X, Y = chains_of(0.5, 4, 200, 3), normal(150, 3, seed=2)


def kept(key, x, y, design=CHAINS):
    return plan_test(key, x, y, design, 0.05, 99, None).kept


def nested(rows):
    return {"mu": rows[..., 0], "layer": {"w": rows[..., 1:]}}


Position = namedtuple("Position", ["mu", "w"])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, Y),
        (X, Y[None]),
        (list(X), Y.tolist()),
        (nested(X), nested(Y)),
        (nested(X), nested(Y[None])),
        (Position(X[..., 0], X[..., 1:]), Position(Y[None, :, 0], Y[None, :, 1:])),
        (pd.DataFrame(X.reshape(-1, 3)), pd.DataFrame(Y)),
    ],
)
def test_every_layout_of_chains_gives_the_same_rows(key, x, y):
    found = plan_samples(key, x, y, CHAINS, "effect")
    expected = plan_samples(key, X.reshape(-1, 3), Y, CHAINS, "effect")
    assert 200 < len(expected.kept) < 400
    np.testing.assert_array_equal(found.pair.given, expected.pair.given)


def test_scalar_parameters_masks_and_ids_may_be_shaped_by_chain(key):
    x, y = X[..., 0], Y[:, 0]
    marked = np.arange(200) < np.array([[200], [150], [120], [180]])
    site = np.where(normal(4, 200, seed=2) > 0, "a", "b")
    x = np.where(marked, x, np.nan)

    def design(shape):
        where = marked.reshape(shape), np.ones(150, bool)
        return Design(chains=(4, 1), where=where, strata=(site.reshape(shape), site[0, :150]))

    expected = kept(key, x.ravel(), y, design(-1))
    np.testing.assert_array_equal(kept(key, x, y, design((4, 200))), expected)
    named = Design(chains=(4, 1), where="ok", strata="site")
    x, y = {"v": x, "ok": marked, "site": site}, {"v": y, "ok": y == y, "site": site[0, :150]}
    np.testing.assert_array_equal(kept(key, x, y, named), expected)


@pytest.mark.parametrize(
    ("x", "y", "design", "cause"),
    [
        (nested(X), nested(X), Design(serial=True), r"x looks like 4 chains.*chains=\(4, 1\)"),
        (Y, X, Design(serial=True), "y looks like 4 chains"),
        (X[..., 0], X[..., 1], Design(serial=True), "looks like 4 chains of 200 draws"),
        (X, X, Design(chains=2), "read as 2 chains of 2 draws"),
        (X, X, Design(chains=3), "cannot be 3 equal chains"),
        ({"a": X, "b": X[:, :50]}, Y, CHAINS, "same number of draws"),
        (X, Y, Design(chains=(4, 0)), "chains must"),
        (X, Y, Design(chains=(4, 1.5)), "chains must"),
        (X, Y, Design(chains=True), "chains must"),
        (X, Y, Design(chains=(4, 1, 1)), "how many chains x and y hold"),
        (X, X, Design(chains=(4, 1), paired=True), "same number of chains"),
        (X, Y, Design(chains=(4, 1), clusters="id"), "cannot be combined"),
    ],
)
def test_unclear_chains_are_refused_with_the_cause(key, x, y, design, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.sw_test(key, x, y, design=design)


def test_a_wide_series_is_taken_once_it_is_declared(key):
    assert len(kept(key, *normal(2, 30, 200), Design(chains=1))) > 14


def rejects(key, x, y, design):
    places, pooled = kept(key, x, y, design), np.r_[x.ravel(), y]
    in_x = places < x.size
    return scipy.stats.ttest_ind(pooled[places[in_x]], pooled[places[~in_x]]).pvalue <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_a_stray_chain_is_found_with_chains_and_found_or_refused_without(key, rho):
    found, caught = [], []
    for seed in range(50):
        x, y = chains_of(rho, 4, 1000, seed=seed), normal(1000, seed=1000 + seed)
        x[seed % 4] += 1
        found.append(rejects(key, x, y, CHAINS))
        try:
            caught.append(rejects(key, x.ravel(), y, Design(serial=True)))
        except ValueError as error:
            caught.append("chains=" in str(error))
    assert np.mean(found) >= 0.9 and np.mean(caught) >= 0.96


@pytest.mark.slow
@pytest.mark.parametrize(("rho", "chains", "draws"), [(0.9, 4, 950), (0.9, 50, 40), (0.3, 50, 12)])
def test_honest_chains_keep_the_level(key, rho, chains, draws):
    trials = (
        (chains_of(rho, chains, draws, seed=s), normal(100, seed=s + 999)) for s in range(200)
    )
    assert_level([rejects(key, x, y, Design(chains=(chains, 1))) for x, y in trials])


def test_the_chain_furthest_from_the_other_sample_stands_for_chains_that_disagree(key):
    x, y = chains_of(0.9, 4, 1000), normal(1000, seed=1)
    x[2] += 1
    assert set(kept(key, x, y)[:-1000] // 1000) == {2}
    # An interval is about the whole sample.
    assert set(plan_samples(key, x, y, CHAINS, "effect").kept[:-1000] // 1000) == {0, 1, 2, 3}


def test_a_frozen_chain_is_found(key):
    x = chains_of(0.8, 4, 1000)
    x[1] = 0.1
    assert swjax.sw_test(key, x, normal(500, seed=1), design=CHAINS).reject


@pytest.mark.slow
def test_traced_chains_give_the_plain_result(key):
    stray = X + np.array([0, 0, 1.2, 0])[:, None, None] * [1, 0, 0]
    batch = np.stack([X, stray])

    def pvalue(x, design):
        return means(key, nested(x), nested(Y), design=design).pvalue

    found = jax.jit(jax.vmap(pvalue, (0, None)))(batch, Design(chains=[4, 1]))
    assert found.tolist() == [pvalue(x, CHAINS) for x in batch]


@pytest.mark.slow
def test_other_functions_take_chains_or_refuse_them(key):
    moved = Y + np.array([0, 1, 0])
    features = swjax.feature_tests(key, X, moved, design=CHAINS)
    assert (features.pvalues <= 0.01).tolist() == [False, True, False]
    _, low, high = swjax.sliced_wasserstein_interval(key, X[..., 1], moved[:, 1], design=CHAINS)
    assert 0.5 < low < 1 < high < 1.5
    with pytest.raises(ValueError, match="needs independent rows"):
        swjax.closer(key, X, Y, Y, design=CHAINS)

    rows, by = np.r_[X[..., 0].ravel(), X[..., 1].ravel() + 1], np.arange(1600) // 800
    compare = partial(swjax.compare, key, rows, by, num_permutations=99)
    assert compare(design=Design(chains=4)).reject
    with pytest.raises(ValueError, match="one number"):
        compare(design=Design(chains=(4, 4)))


def test_a_chain_that_stalls_is_not_thinned_into_a_pass(key):
    x = normal(4, 2000)
    x[2, 1500:] = x[2, 1500]
    with pytest.raises(ValueError, match="stalls"):
        plan_samples(key, x, normal(1000, seed=1), CHAINS, "test")
