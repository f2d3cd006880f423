import jax
import numpy as np
import pytest
import scipy.stats

import swjax

X, Y = np.random.default_rng(0).normal(size=(2, 20))


def key_of(kind, seed=0):
    try:
        return jax.random.key(seed, impl=kind)
    except ValueError:
        pytest.skip(f"this JAX has no {kind}")


@pytest.mark.parametrize("kind", ["philox2x32", "rbg"])
def test_keys_of_other_kinds_work_typed_and_raw(kind):
    key = key_of(kind)
    typed, raw, other = (
        swjax.sw_test(own, X, Y + 3, p=1, num_permutations=99)
        for own in (key, jax.random.key_data(key), key_of(kind, 1))
    )
    assert typed.pvalue == pytest.approx(0.01)
    np.testing.assert_array_equal(raw.null_distribution, typed.null_distribution)
    assert not np.array_equal(other.null_distribution, typed.null_distribution)
    heights = swjax.uniform_directions(key, 1000, 3)[:, 0]
    assert scipy.stats.kstest(heights, "uniform", (-1, 2)).pvalue > 1e-3


def test_a_raw_key_outlives_a_change_of_the_default_kind():
    raw, expected = jax.random.PRNGKey(0), swjax.uniform_directions(jax.random.key(0), 2, 3)
    with jax.default_prng_impl("rbg"):
        np.testing.assert_array_equal(swjax.uniform_directions(raw, 2, 3), expected)
