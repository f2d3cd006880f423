"""Two samples pool to the same numbers, whatever their type, offset and scale."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from swjax.inputs import pair_samples, pool_pair, read_samples, size_class

X, Y = np.random.default_rng(0).integers(0, 256, (2, 6, 4)).astype(float)


def pool_of(x, y, power):
    return pool_pair(pair_samples(read_samples({"x": x, "y": y})), power=power, for_distance=True)


def assert_holds(pool, x, y):
    """The pool is x and y, up to one shift, and then padding."""
    rows = np.asarray(pool.rows, float) * 2.0 ** int(pool.exponent)
    expected = np.concatenate([x, y])
    np.testing.assert_array_equal(rows[:12] - rows[0], expected - expected[0])
    assert (pool.n, pool.m) == (6, 6)
    assert not rows[12:].any()


@pytest.mark.parametrize(
    "hold",
    [
        jnp.asarray,
        lambda a: a.astype(np.uint8),
        lambda a: jnp.asarray(a, jnp.bfloat16),
        lambda a: a.astype(np.int64) + 2**62,
        lambda a: a.astype(np.int64) - 2**62 - 100,
        lambda a: a.astype(np.uint64) + np.uint64(2**63),
        lambda a: a + 1e12,
    ],
)
def test_types_and_offsets(hold):
    pool = pool_of(hold(X), hold(Y), power=1)
    assert_holds(pool, X, Y)
    assert pool.rows.dtype == np.float32


@pytest.mark.parametrize("scale", [2.0**-100, 1.0, 2.0**119])
def test_traced_data_pool_alike(scale):
    pool = jax.jit(lambda x, y: pool_of(x, y, power=1))(scale * X, -scale * Y)
    assert_holds(pool, scale * X, -scale * Y)


@pytest.mark.parametrize("law", ["normal", "uniform", "exponential", "lognormal", "poisson"])
@pytest.mark.parametrize("shape", [(20, 1), (300, 1), (300, 20), (30_000, 2)])
def test_ordinary_data_stay_in_float32(law, shape):
    x, y = getattr(np.random.default_rng(0), law)(size=(2, *shape))
    assert pool_of(x, y, power=2).rows.dtype == np.float32


def test_size_classes_are_few_and_close():
    classes = sorted({size_class(size) for size in range(1, 2**17, 7)})
    assert all(size_class(size) == size < size_class(size + 1) for size in classes)
    assert all(size % 32 == 0 for size in classes)
    assert len([size for size in classes if size <= 10_240]) <= 18
    assert max(b / a for a, b in itertools.pairwise(classes) if a >= 512) <= 4 / 3
