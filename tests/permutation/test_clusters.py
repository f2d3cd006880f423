"""Clusters whose sizes differ between the samples."""

from functools import partial

import jax
import numpy as np
import pytest

import swjax
from swjax.permutation.plan import match_cluster_sizes
from tests.references import assert_level, normal

means = partial(swjax.mmd_test, kernel="linear", num_permutations=39)


def match(rows, members, ids, strata=None):
    return match_cluster_sizes(rows, members, ids, strata, can_mask=True)


def litters(rng):
    """Many litters of two against a few of eight."""
    ids = np.arange(200) // 2, 100 + np.arange(48) // 8
    effects = rng.normal(size=(106, 2))
    return *(effects[own] + 0.5 * rng.normal(size=(len(own), 2)) for own in ids), ids


def resampled(rng, tilt=0):
    """Independent rows against a resample, whose weights bring it to the same law."""
    x, proposal = rng.normal(size=(2, 150, 2))
    weights = np.exp(tilt * proposal[:, 0])
    ancestors = rng.choice(150, 100, p=weights / weights.sum())
    return x + np.array([tilt, 0]), proposal[ancestors], (np.arange(150), 150 + ancestors)


def kept(x, y, ids, transform=lambda function: function):
    in_x = np.arange(len(x) + len(y)) < len(x)
    arguments = np.concatenate([x, y]), np.stack([in_x, ~in_x]), np.concatenate(ids)
    return np.asarray(transform(match)(*arguments)[0])


def test_large_clusters_are_cut_down_and_like_ones_left_alone():
    x, y, ids = litters(np.random.default_rng(0))
    assert np.bincount(np.concatenate(ids)[kept(x, y, ids)]).tolist() == [2] * 106
    assert kept(y, y, (ids[1], ids[1] + 10)).all()


@pytest.mark.parametrize("study", [litters, resampled])
def test_tracing_keeps_the_same_rows(study):
    drawn = study(np.random.default_rng(0))
    np.testing.assert_array_equal(kept(*drawn, jax.jit), kept(*drawn))


@pytest.mark.parametrize("test", [means, pytest.param(swjax.adaptive_test, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "study", [litters, resampled, partial(resampled, tilt=0.7)], ids=["litters", "even", "tilted"]
)
def test_the_level_holds_and_a_shift_is_found(key, test, study):
    rng, rejects = np.random.default_rng(0), []
    for trial_key in jax.random.split(key, 200):
        x, y, ids = study(rng)
        options = {"design": swjax.Design(clusters=ids), "num_permutations": 39}
        rejects.append(test(trial_key, x, y, **options).reject)
    assert_level(rejects)
    assert test(key, x, y + 2, **options).reject


def test_an_own_statistic_with_no_mask_gives_nan_only_where_traced_rows_must_go(key):
    def gap(rows, in_x):
        return abs(rows.mean(where=in_x[:, None]) - rows.mean(where=~in_x[:, None]))

    @jax.jit
    def pvalue(ids):
        design = swjax.Design(clusters=ids)
        return swjax.permutation_test(key, *normal(2, 48), gap, design=design).pvalue

    row = np.arange(48)
    assert pvalue((row // 4, 50 + row // 4)) > 0
    assert np.isnan(pvalue((row, 50 + row // 4)))


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_sizes_that_differ_within_strata_are_matched_within_them(transform):
    sizes = np.repeat([4, 8, 8, 4], 10)
    ids = np.repeat(np.arange(40), sizes)
    members, site = np.stack([ids < 20, ids >= 20]), ids // 10 % 2
    keep = transform(match)(np.arange(240.0)[:, None], members, ids, site)[0]
    assert (np.bincount(ids, keep) == 4).all()
