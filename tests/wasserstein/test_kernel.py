import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import swjax
from swjax.permutation import kernel
from swjax.permutation.bits import pack
from tests.references import normal, sliced_cost

DIRECTIONS = normal(3, 2, seed=9)
TUNINGS = {
    "cpu": kernel.CPU,
    "accelerator": kernel.ACCELERATOR,
    # Several blocks of directions and of splits; then many short segments.
    "small blocks": kernel.CPU._replace(lanes=8),
    "short segments": kernel.ACCELERATOR._replace(segment=7),
}


@functools.partial(jax.jit, static_argnums=(2, 3))
def plain_form(points, labels, n, p):
    """The sliced cost, with a sort for each permutation."""

    def cost(row):
        order = jnp.argsort(~row)
        return swjax.sliced_wasserstein_cost(points[order[:n]], points[order[n:]], DIRECTIONS, p=p)

    return jax.vmap(cost)(labels)


@functools.partial(
    jax.jit, static_argnums=(2, 3, 4), compiler_options={"xla_backend_optimization_level": 3}
)
def kernel_form(points, labels, n, p, tuning):
    directions = jnp.asarray(DIRECTIONS)
    return kernel.sliced_distances(points, directions, pack(labels), n, p, None, TUNINGS[tuning])


def hard_labels(rng, points, n):
    """Random splits, and those that leave long runs of one sample in the first direction."""
    size, order = len(points), np.argsort(points @ DIRECTIONS[0])
    labels = rng.permuted(np.tile(np.arange(size) < n, (19, 1)), axis=1)
    labels[:3] = False
    labels[0, order[:n]] = labels[1, order[-n:]] = labels[2, np.roll(order, n // 2)[:n]] = True
    return labels


@pytest.mark.parametrize(
    ("n", "m", "p", "tuning"),
    [
        *[(150, 150, 2, tuning) for tuning in TUNINGS],
        *[(107, 193, 1, tuning) for tuning in TUNINGS],
        (107, 193, 1.5, "cpu"),
        (107, 193, 1.5, "short segments"),
        (285, 15, 3, "accelerator"),
        (63, 65, 2, "cpu"),
        (1, 95, 2, "short segments"),
        (40, 40, 9, "short segments"),
        (5, 7, 9, "cpu"),
    ],
)
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(["plain", "tied", "apart", "heavy"]))
def test_kernel_equals_the_plain_form(n, m, p, tuning, seed, kind):
    rng = np.random.default_rng(seed)
    points = (rng.standard_cauchy if kind == "heavy" else rng.standard_normal)((n + m, 2))
    points = points.round() if kind == "tied" else points
    points[:n] += 50 * (kind == "apart")
    labels = hard_labels(rng, points, n)
    expected = np.asarray(plain_form(points, labels, n, p), float) ** (1 / p)
    np.testing.assert_allclose(kernel_form(points, labels, n, p, tuning), expected, 2e-5, 1e-6)


@pytest.mark.parametrize("p", [1, 2])
def test_statistics_match_pot_when_n_times_m_overflows_int32(key, p):
    points = normal(120_001, 1)
    labels = np.array(swjax.random_labels(key, 3, 60_000, 60_001))
    labels[0] = points[:, 0] < np.median(points)
    costs = swjax.permutation_statistics(points[:60_000], points[60_000:], [[1]], labels, p=p)
    expected = [sliced_cost(points[row], points[~row], [[1]], p) for row in labels]
    np.testing.assert_allclose(costs, expected, rtol=1e-5)


@pytest.mark.parametrize("p", [1, 2.5])
def test_statistics_match_pot_in_x64(x64, key, p):
    points, labels = normal(50, 2), np.asarray(swjax.random_labels(key, 5, 20, 30))
    costs = swjax.permutation_statistics(points[:20], points[20:], DIRECTIONS, labels, p=p)
    expected = [sliced_cost(points[row], points[~row], DIRECTIONS, p) for row in labels]
    np.testing.assert_allclose(costs, expected, rtol=1e-12)


def test_labels_with_the_wrong_count_are_refused_or_give_nan():
    labels = np.array([[1, 1, 0, 0], [0, 0, 0, 0]], bool)
    statistics = functools.partial(swjax.permutation_statistics, [0, 1], [4, 5], [[1]])
    with pytest.raises(ValueError, match="row 1"):
        statistics(labels)
    np.testing.assert_allclose(jax.jit(statistics)(labels), [16, np.nan])


def test_rows_past_the_limit_are_refused(key):
    rows = jax.ShapeDtypeStruct((2**24 + 1,), np.float32)
    with pytest.raises(ValueError, match="limit"):
        jax.eval_shape(swjax.sw_test, key, rows, rows)


def test_a_million_rows_fit_a_small_gpu():
    shapes = [((2 * 10**6, 60), "float32"), ((100, 60), "float32"), ((1000, 62_500), "uint32")]
    run = functools.partial(kernel.sliced_distances, n=10**6, p=2, tuning=kernel.ACCELERATOR)
    compiled = jax.jit(run).lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile()
    memory = compiled.memory_analysis()
    assert memory.temp_size_in_bytes + memory.argument_size_in_bytes < 6e9
