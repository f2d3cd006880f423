import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy.spatial.distance import cdist

import swjax
from swjax.checks.neighbours import nearest
from tests.references import normal


@pytest.mark.parametrize("dim", [2, 40])
def test_neighbours_match_scipy(dim):
    rows = np.float32(normal(300, dim))
    rows[5], queries = rows[4], np.concatenate([rows[:70], np.float32(normal(30, dim, seed=1))])
    distances = cdist(queries, rows)
    for distinct in False, True:
        expected = np.where(distinct & (distances == 0), np.inf, distances)
        found, places = nearest(queries, rows, distinct)
        np.testing.assert_allclose(
            [found, expected[range(100), places]], [expected.min(1)] * 2, 1e-5
        )


def with_copies():
    generated, training, held_out = normal(3, 300, 10)
    generated[100:130] = training[:30] + 0.05 * normal(30, 10, seed=1)
    return generated, training, held_out


def test_copies_are_found_and_named_in_any_units_and_under_jit(key):
    samples = with_copies()
    for test, units in (swjax.copying_test, [1e6] + [1] * 9), (jax.jit(swjax.copying_test), 1):
        result = test(key, *(rows * np.array(units) for rows in samples))
        assert result.pvalue <= 0.001 and result.share == pytest.approx(0.1, abs=0.01)
        assert np.flatnonzero(result.copied).tolist() == [*range(100, 130)]
        assert result.nearest[100:130].tolist() == [*range(30)]
        assert result.scores[100:130].min() > 0.8


def test_copies_of_held_out_rows_are_no_fault(key):
    generated, training, held_out = with_copies()
    result = swjax.copying_test(key, generated, held_out, training)
    assert (result.pvalue, result.share, result.copied.sum()) == (1, 0, 0)


def test_a_few_rows_that_are_copied_often_are_shown(key):
    generated, training, held_out = normal(3, 300, 10)
    generated[:200] = training[np.arange(200) % 2]
    result = swjax.copying_test(key, generated, training, held_out)
    assert result.copied.sum() == 200 and result.share == pytest.approx(2 / 3)


def test_common_rows_are_no_copies_under_an_uneven_split(key):
    rng, shares = np.random.default_rng(0), []
    for own in jax.random.split(key, 10):
        samples = (1.0 * rng.integers(5, size=(size, 4)) for size in (300, 540, 60))
        shares.append(swjax.copying_test(own, *samples).share)
    assert np.mean(shares) < 0.05


def test_tables_with_text_and_gaps(key):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(normal(900, 4) * [1, 1e4, 1, 1]).add_prefix("c")
    table = table.assign(shop=rng.choice(list("abc"), 900)).mask(rng.random((900, 5)) < 0.05)
    generated = pd.concat([table[:30], table[630:]])
    result = swjax.copying_test(key, generated, table[:300], table[300:600])
    assert result.reject and (result.scores[:30] == 1).all()


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ((np.ones((9, 2)), np.ones((9, 2)), np.ones((9, 3))), "same number of features"),
        ((normal(9), np.ones(9), np.ones(9)), "real rows are equal"),
        ([np.broadcast_to(1.0, 200_000)] * 3, "limit of 500,000"),
    ],
)
def test_refusals(key, samples, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.copying_test(key, *samples)


@pytest.mark.slow
def test_the_level_holds_on_tied_and_unbalanced_rows(key):
    rng, rejected = np.random.default_rng(0), 0
    for own in jax.random.split(key, 300):
        samples = np.split(rng.lognormal(size=(400, 2)).round(1), [150, 350])
        rejected += int(swjax.copying_test(own, *samples, num_permutations=99).reject)
    assert rejected <= scipy.stats.binom.isf(0.001, 300, 0.05)
