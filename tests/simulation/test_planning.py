import jax
import pytest
import scipy.stats

import swjax
from tests.references import compilations, normal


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


def test_only_the_sampler_is_compiled_for_each_size(key):
    def shifted(key, n):
        x, y = jax.random.normal(key, (2, n))
        return x, y + 0.9

    def test(key, x, y):
        return swjax.sw_test(key, x, y, p=1, num_permutations=39)

    test(key, normal(20), normal(20, seed=1))
    with compilations() as compiled:
        found = swjax.sample_size(key, shifted, test, num_trials=50, min_n=8, max_n=32)
    assert len(compiled) == len(found.sizes) > 3
