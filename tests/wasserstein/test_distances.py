import chex
import jax
import jax.numpy as jnp
import numpy as np
import ot
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import swjax
from tests.references import compilations, normal, sliced_cost

X, Y, DIRECTIONS = normal(7, 3), normal(5, 3, seed=1), normal(4, 3, seed=2)


@pytest.mark.parametrize(
    ("u", "v", "options", "cost"),
    [
        ([0], [3], {}, 9),
        ([0, 1], [0, 1, 2], {"p": 1}, 0.5),
        ([0, 1], [0, 1, 2], {"p": 2}, 0.5),
        ([1, 0], [0], {"p": 1, "u_weights": [0.9, 0.1]}, 0.9),
        ([1, 1e30], [0], {"u_weights": [5, 0]}, 1),
        (np.array([0]), np.array([2**32]), {"p": 1}, 2**32),
        (np.array([2**62 + 1]), np.array([2**62 + 4]), {"p": 1}, 3),
        (jnp.array([2**30 + 1]), jnp.array([2**30 + 4]), {"p": 1}, 3),
        ([4096], [4097], {"p": 1}, 1),
        (1e9 + X[:, 0], 1e9 + X[:, 0] + 30, {"p": 1}, 30),
    ],
)
def test_closed_forms(u, v, options, cost):
    assert swjax.wasserstein_1d_cost(u, v, **options) == pytest.approx(cost, rel=1e-6)


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_sliced_cost_matches_pot(x64, p):
    cost = swjax.sliced_wasserstein_cost(X, Y, DIRECTIONS, p=p)
    assert cost == pytest.approx(sliced_cost(X, Y, DIRECTIONS, p), rel=1e-12)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_weighted_cost_matches_scipy_and_pot(x64, transform):
    u, v, a, b = X[:, 0].round(), Y[:, 0], np.abs(X[:, 1]), np.array([1.0, 0, 2, 0, 3])
    costs = transform(
        lambda u, v, a, b: [
            swjax.wasserstein_1d_cost(u, v, p=p, u_weights=a, v_weights=b) for p in (1, 2.5)
        ]
    )(u, v, a, b)
    assert costs[0] == pytest.approx(scipy.stats.wasserstein_distance(u, v, a, b), rel=1e-12)
    assert costs[1] == pytest.approx(ot.wasserstein_1d(u, v, a / a.sum(), b / 6, p=2.5), rel=1e-12)


@pytest.mark.parametrize("weights", [None, np.ones(60_000)])
def test_large_unequal_sizes(weights):
    u, v = normal(60_000), normal(60_001, seed=1)
    cost = swjax.wasserstein_1d_cost(u, v, u_weights=weights)
    assert cost == pytest.approx(ot.wasserstein_1d(u, v, p=2), rel=1e-5)


def test_distance_between_two_points_has_the_closed_form(key):
    # The mean of (theta . v)^2 over the sphere is |v|^2 / d.
    distance = swjax.sliced_wasserstein_distance(
        key, [[0, 0, 0]], [[1, 2, 2]], num_projections=20_000
    )
    assert distance == pytest.approx(3 / 3**0.5, rel=0.01)


@pytest.mark.parametrize("scale", [1e-25, 1e20])
@pytest.mark.parametrize("p", [2, 200])
def test_distance_survives_any_scale_and_order(key, scale, p):
    distance = swjax.sliced_wasserstein_distance(
        key, scale * X[:, 0], scale * (X[:, 0] + 0.01), p=p
    )
    assert float(distance) / scale == pytest.approx(0.01, rel=1e-4)


samples = arrays(float, (6, 2), elements=st.integers(-400, 400).map(lambda value: value / 8))


@pytest.mark.parametrize("p", [1, 2.5])
@given(x=samples, y=samples, z=samples, shift=st.floats(-1e6, 1e6), scale=st.floats(1e-3, 1e3))
def test_distance_is_a_metric_that_follows_shifts_and_scales(p, x, y, z, shift, scale):
    def distance(a, b):
        return float(swjax.sliced_wasserstein_distance(jax.random.key(0), a, b, p=p))

    between = distance(x, y)
    assert distance(x, x[::-1]) == pytest.approx(0, abs=1e-5)
    assert distance(y, x) == pytest.approx(between, rel=1e-5, abs=1e-5)
    assert distance(x + shift, y + shift) == pytest.approx(between, rel=1e-5, abs=1e-5)
    assert distance(scale * x, scale * y) / scale == pytest.approx(between, rel=1e-5, abs=1e-5)
    assert between <= (distance(x, z) + distance(z, y)) * (1 + 1e-5) + 1e-5


@pytest.mark.parametrize("p", [1, 2.5])
def test_gradient_matches_finite_differences(x64, p):
    gradient = jax.grad(lambda x: swjax.sliced_wasserstein_cost(x, Y, DIRECTIONS, p=p))(X)
    step = 1e-6 * normal(7, 3, seed=3)
    change = sliced_cost(X + step, Y, DIRECTIONS, p) - sliced_cost(X - step, Y, DIRECTIONS, p)
    assert np.sum(gradient * step) == pytest.approx(change / 2, rel=1e-6)


def test_gradient_in_the_weights():
    # W_1 from [0, 1] weighted (a, b) to 0 is b / (a + b).
    gradient = jax.grad(lambda w: swjax.wasserstein_1d_cost([0, 1], [0], p=1, u_weights=w))
    np.testing.assert_allclose(gradient(jnp.array([1.0, 3.0])), [-3 / 16, 1 / 16], rtol=1e-5)


@pytest.mark.parametrize("p", [1, 2])
def test_gradient_is_finite_at_equal_samples(key, p):
    def both(x):
        cost = swjax.sliced_wasserstein_cost(x, X, DIRECTIONS, p=p)
        return cost + swjax.sliced_wasserstein_distance(key, x, X, p=p)

    chex.assert_tree_all_finite(jax.jit(jax.grad(both))(X))


def test_vmap_gives_each_cost_and_nan_for_bad_data():
    batch = np.stack([X, 2 * X, np.full_like(X, np.nan)])
    costs = jax.jit(jax.vmap(lambda x: swjax.sliced_wasserstein_cost(x, Y, DIRECTIONS)))(batch)
    expected = [*(sliced_cost(x, Y, DIRECTIONS, 2) for x in batch[:2]), np.nan]
    np.testing.assert_allclose(costs, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"u_weights": [1, -1]}, "negative weight in row 1"),
        ({"u_weights": [0, 0]}, "sum to zero"),
        ({"v_weights": [1, 1]}, "v_weights must have shape"),
        ({"p": 0.5}, "p must be"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        swjax.wasserstein_1d_cost([0, 1], [0], **options)


def test_traced_negative_weights_give_nan():
    cost = jax.jit(lambda w: swjax.wasserstein_1d_cost([0, 1], [0], u_weights=w))
    assert np.isnan(cost(jnp.array([2.0, -1.0])))


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_padding_and_faint_far_values(transform):
    u, v = np.append(normal(40), [1e4, *[1e9] * 90]), normal(10, seed=1)
    weights = np.append(np.ones(40), [1e-6, *[0] * 90])
    cost = transform(lambda u, w: swjax.wasserstein_1d_cost(u, v, u_weights=w))(u, weights)
    assert cost == pytest.approx(
        ot.wasserstein_1d(u[:41], v, weights[:41] / weights.sum(), p=2), rel=1e-5
    )


@pytest.mark.parametrize("name", ["line", "weighted", "cost", "distance"])
def test_a_nan_row_gives_a_nan_gradient(key, name):
    function = {
        "line": lambda x: swjax.wasserstein_1d_cost(x[:, 0], Y[:, 0]),
        "weighted": lambda x: swjax.wasserstein_1d_cost(x[:, 0], Y[:, 0], v_weights=Y[:, 1] ** 2),
        "cost": lambda x: swjax.sliced_wasserstein_cost(x, Y, DIRECTIONS),
        "distance": lambda x: swjax.sliced_wasserstein_distance(key, x, Y),
    }[name]
    value, gradient = jax.jit(jax.value_and_grad(function))(jnp.asarray(X).at[2].set(np.nan))
    assert np.isnan(value) and np.isnan(gradient[:, 0]).all()


@pytest.mark.parametrize(("sizes", "programs"), [((170, 241), 1), ((1030, 1280), 2)])
def test_new_sizes_share_their_compiled_code(key, sizes, programs):
    directions = normal(4, 7)
    with compilations() as compiled:
        for n, m in np.random.default_rng(0).integers(*sizes, (8, 2)):
            x, y = normal(n, 7), normal(m, 7, seed=1)
            cost = swjax.sliced_wasserstein_cost(x, y, directions)
            assert cost == pytest.approx(sliced_cost(x, y, directions, 2), rel=1e-5)
            swjax.sliced_wasserstein_distance(key, x, y)
            swjax.wasserstein_1d_cost(x[:, 0], y[:, 0], u_weights=x[:, 1] ** 2)
    assert len(compiled) == programs


def test_a_frame_of_directions_is_matched_by_name():
    x, y, directions = (pd.DataFrame(rows, columns=[*"abc"]) for rows in (X, Y, DIRECTIONS))
    cost = swjax.sliced_wasserstein_cost(x, y[[*"bca"]], directions[[*"cab"]])
    assert cost == pytest.approx(sliced_cost(X, Y, DIRECTIONS, 2), rel=1e-5)
    np.testing.assert_allclose(swjax.project(x, directions[[*"cab"]]), DIRECTIONS @ X.T, atol=1e-5)


@pytest.mark.parametrize("p", [1, 2])
def test_weighted_rows_match_pot_with_gradients(key, p):
    rng = np.random.default_rng(0)
    x, y, a, b = rng.normal(size=(30, 3)), rng.normal(size=(45, 3)), rng.random(30), rng.random(45)
    x[0], a[0] = 50, 0
    directions = np.asarray(swjax.uniform_directions(key, 16, 3), float)

    def expected(x, a):
        return ot.sliced_wasserstein_distance(
            x, y, a / a.sum(), b / b.sum(), p=p, projections=directions.T
        )

    def distance(x, a):
        return swjax.sliced_wasserstein_distance(
            key, x, y, p=p, num_projections=16, x_weights=a, y_weights=b
        )

    cost = swjax.sliced_wasserstein_cost(x, y, directions, p=p, x_weights=a, y_weights=7 * b)
    np.testing.assert_allclose([cost ** (1 / p), distance(x, a)], expected(x, a), rtol=1e-5)
    step, by_x, by_a = 1e-7, rng.normal(size=x.shape), a * rng.normal(size=30)
    slopes = jax.grad(distance, (0, 1))(x, a)
    change = expected(x + step * by_x, a + step * by_a) - expected(x, a)
    assert np.sum(slopes[0] * by_x) + slopes[1] @ by_a == pytest.approx(change / step, rel=1e-2)


@pytest.mark.parametrize("weighted", [False, True])
def test_long_rows_match_pot_with_their_gradient(weighted):
    x, y, directions = normal(1500, 3), normal(2600, 3, seed=1) * 1.2, normal(24, 3, seed=2)
    a, b = (np.exp(rows[:, 0]) / np.exp(rows[:, 0]).sum() if weighted else None for rows in (x, y))

    def expected(x):
        return ot.sliced_wasserstein_distance(x, y, a, b, projections=directions.T) ** 2

    def cost(x):
        return swjax.sliced_wasserstein_cost(x, y, directions, x_weights=a, y_weights=b)

    value, gradient = jax.jit(jax.value_and_grad(cost))(x)
    np.testing.assert_allclose([value, cost(x)], expected(x), rtol=1e-4)
    step = 1e-6 * x
    change = (expected(x + step) - expected(x - step)) / 2
    assert np.sum(gradient * step) == pytest.approx(change, rel=1e-3)
