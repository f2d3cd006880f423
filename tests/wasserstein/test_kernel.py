import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import swjax
from swjax.core.labels import Labels, pack
from swjax.wasserstein import kernel
from tests.references import normal, sliced_cost

DIRECTIONS = normal(3, 2, seed=9)
TUNINGS = {
    "cpu": kernel.CPU,
    "accelerator": kernel.ACCELERATOR,
    # Several blocks of directions and of splits; then many short segments.
    "small blocks": kernel.CPU._replace(lanes=8),
    "short segments": kernel.ACCELERATOR._replace(segment=7),
}


def norms(points, words, directions, n, m, settings):
    rows = jnp.arange(len(points))
    labels = Labels(words, rows, rows < n[0] + m[0], n, m, jnp.arange(words.shape[1]))
    nothing = np.zeros(labels.words.shape[1], points.dtype)
    return kernel.sliced_norms(settings, points, labels, directions, 0, len(directions), nothing)


compiled_norms = jax.jit(
    norms, static_argnums=5, compiler_options={"xla_backend_optimization_level": 3}
)


def kernel_form(points, labels, p, equal, tuning):
    """SW_p, from one compiled kernel for any sizes up to 320."""
    n = labels.sum(axis=1, dtype=np.int32)
    settings, m = kernel.Kernel(p, equal, 3, TUNINGS[tuning]), len(points) - n
    points, labels = (np.pad(a, ((0, 320 - len(a)), (0, 0))) for a in (points, labels.T))
    return compiled_norms(points, pack(labels), DIRECTIONS, n, m, settings) / 3 ** (1 / p)


def plain_form(x, y, p):
    """Sort both sides, and repeat their values until the sizes are equal."""
    size = math.lcm(len(x), len(y))
    u, v = (np.sort(DIRECTIONS @ rows.T).repeat(size // len(rows), axis=1) for rows in (x, y))
    return np.mean(np.abs(u - v) ** p) ** (1 / p)


def hard_labels(rng, points, n):
    """Random splits, and those that leave long runs of one sample in the first direction."""
    size, order = len(points), np.argsort(points @ DIRECTIONS[0])
    labels = rng.permuted(np.tile(np.arange(size) < n, (6, 1)), axis=1)
    labels[:3] = False
    labels[0, order[:n]] = labels[1, order[-n:]] = labels[2, np.roll(order, n // 2)[:n]] = True
    return labels


@pytest.mark.parametrize(
    ("p", "equal", "tuning"),
    [
        *[
            (p, equal, tuning)
            for p, equal in [(2, True), (2, False), (1, False)]
            for tuning in TUNINGS
        ],
        (1.5, False, "cpu"),
        (9, False, "short segments"),
    ],
)
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(["plain", "tied", "apart", "heavy"]),
    size=st.sampled_from([2, 12, 64, 130, 300, 320]),
)
def test_kernel_equals_the_plain_form(p, equal, tuning, seed, kind, size):
    rng = np.random.default_rng(seed)
    points = (rng.standard_cauchy if kind == "heavy" else rng.standard_normal)((size, 2))
    points = points.round() if kind == "tied" else points
    points[: size // 2] += 50 * (kind == "apart")
    # Unless the sizes are equal, they vary from split to split.
    counts = [size // 2] * 3 if equal else [1, *rng.integers(1, size, 2)]
    labels = np.concatenate([hard_labels(rng, points, n) for n in counts])
    expected = [plain_form(points[row], points[~row], p) for row in labels]
    np.testing.assert_allclose(kernel_form(points, labels, p, equal, tuning), expected, 2e-5, 1e-6)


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
    shapes = [((2**21, 60), "float32"), ((2**16, 1000), "uint32"), ((100, 60), "float32")]
    shapes += [((1,), "int32")] * 2
    run = functools.partial(norms, settings=kernel.Kernel(2, True, 100, kernel.ACCELERATOR))
    compiled = jax.jit(run).lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile()
    memory = compiled.memory_analysis()
    assert memory.temp_size_in_bytes + memory.argument_size_in_bytes < 6e9
