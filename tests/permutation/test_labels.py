import numpy as np
import pytest
import scipy.stats

import swjax
from swjax.permutation.labels import Splits


def test_every_split_is_equally_likely(key):
    labels = np.asarray(swjax.random_labels(key, 35_000, 3, 4))
    splits, counts = np.unique(labels, axis=0, return_counts=True)
    assert splits.sum(axis=1).tolist() == [3] * 35
    assert scipy.stats.chisquare(counts).pvalue > 1e-3
    np.testing.assert_array_equal(swjax.random_labels(key, 9, 3, 4), labels[:9])


def test_three_rows_among_many_land_anywhere(key):
    labels = np.asarray(swjax.random_labels(key, 200, 3, 100_000))
    assert (labels.sum(axis=1) == 3).all()
    assert scipy.stats.kstest(labels.nonzero()[1], "uniform", (0, 100_003)).pvalue > 1e-3


@pytest.mark.parametrize(("n", "m"), [(2, 4), (4, 2)])
def test_few_splits_are_enumerated_with_the_observed_one_first(key, n, m):
    assert not Splits(n, m, 13).exact
    labels = np.asarray(Splits(n, m, 14).labels(key))
    assert labels[0].tolist() == [True] * n + [False] * m
    assert np.unique(labels, axis=0).sum(axis=1).tolist() == [n] * 15
