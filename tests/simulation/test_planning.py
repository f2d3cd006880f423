import jax
import pytest
import scipy.stats

import swjax


def mean_difference(key, n):
    """All that a z-test sees of two samples 0.3 apart."""
    return 0.0, 0.3 * (n / 2) ** 0.5 + jax.random.normal(key)


def z_test(key, x, y):
    return jax.scipy.stats.norm.sf(y - x)


def test_finds_the_textbook_size(key):
    needed = 2 * (scipy.stats.norm.isf([0.05, 0.2]).sum() / 0.3) ** 2
    found = swjax.sample_size(key, mean_difference, z_test, alpha=0.05, num_trials=2000, min_n=32)
    assert found.low <= needed <= found.high
    assert 0.85 * needed < found.low <= found.n <= found.high < 1.15 * needed


def test_says_when_no_size_is_enough(key):
    with pytest.raises(ValueError, match="No n up to max_n=32"):
        swjax.sample_size(key, mean_difference, z_test, alpha=0.05, min_n=32, max_n=32)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"target": 1}, "target"), ({"target": 0.999}, "num_trials"), ({"max_n": 2}, "max_n")],
)
def test_refusals(key, options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.sample_size(key, mean_difference, z_test, alpha=0.05, **options)


def test_claims_no_lower_end_when_the_first_size_is_enough(key):
    found = swjax.sample_size(key, mean_difference, z_test, alpha=0.05, min_n=900)
    assert (found.low, found.n, found.high) == (1, 900, 900)
