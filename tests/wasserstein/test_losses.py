"""The sliced costs as losses: finite on finite data, and right to the rounding of their input."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import swjax
from swjax.wasserstein import slicing
from tests.references import normal, sliced_cost

KEY = jax.random.key(0)
X, Y = np.float32(normal(2, 30, 2))
WEIGHTS = np.float32(np.random.default_rng(0).uniform(0.1, 1, 30))
DIRECTIONS = np.float32([[1, 0], [0.6, 0.8], [-0.8, 0.6]])
OBSERVED = [np.arange(60) < 30]
COSTS = {
    "line": lambda x, y, p: swjax.wasserstein_1d_cost(x[:, 0], y[:, 0], p=p),
    "cost": lambda x, y, p: swjax.sliced_wasserstein_cost(x, y, DIRECTIONS, p=p),
    "weighted": lambda x, y, p: swjax.sliced_wasserstein_cost(
        x, y, DIRECTIONS, p=p, x_weights=WEIGHTS, y_weights=3 * WEIGHTS
    ),
    "splits": lambda x, y, p: swjax.permutation_statistics(x, y, DIRECTIONS, OBSERVED, p=p)[0],
}
distance = partial(swjax.sliced_wasserstein_distance, KEY, num_projections=16)


def by_sorting(x, y, directions, p):
    moves = jnp.sort(directions @ x.T) - jnp.sort(directions @ y.T)
    return jnp.mean(abs(moves) ** p)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_a_tiny_shift_has_its_distance_and_its_gradient(transform):
    value, gradient = transform(jax.value_and_grad(distance))(Y[:, 0] + 1e-5, Y[:, 0])
    assert value == pytest.approx(1e-5, rel=0.005)
    np.testing.assert_allclose(gradient, 1 / 30, rtol=0.02)


@pytest.mark.parametrize("name", COSTS)
@pytest.mark.parametrize("p", [2, *(pytest.param(p, marks=pytest.mark.slow) for p in (1, 50))])
def test_costs_are_never_nan_and_are_right_to_rounding(name, p):
    loss = jax.jit(jax.value_and_grad(partial(COSTS[name], p=p)))
    directions = DIRECTIONS[: 1 if name == "line" else 3]
    for scale in np.float32([1e-30, 1, 1e15, 1e38]):
        for shift in 0, 1e-7, 1e-5, 0.3:
            value, gradient = loss(scale * (Y + np.float32([shift, 0])), scale * Y)
            assert not np.isnan(value) and np.isfinite(gradient).all()
            expected = float(scale) * shift * np.mean(abs(directions[:, 0]) ** p) ** (1 / p)
            if expected and abs(p * np.log10(expected)) < 35:
                assert float(value) ** (1 / p) == pytest.approx(expected, abs=5e-7 * float(scale))


@pytest.mark.parametrize("p", [1.5, 200])
def test_the_gradient_of_a_distance_is_the_same_in_any_unit(p):
    loss = jax.jit(jax.value_and_grad(partial(distance, p=p, x_weights=WEIGHTS)))
    value, gradient = loss(X / 8, Y / 8)
    for scale in np.float32([2.0**-110, 2.0**127]):
        scaled = loss(X / 8 * scale, Y / 8 * scale)
        assert float(scaled[0]) / float(scale) == pytest.approx(float(value), rel=1e-5)
        np.testing.assert_allclose(scaled[1], gradient, atol=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_adam_moves_a_cloud_onto_its_target(weights):
    loss = partial(distance, y=Y, x_weights=weights, y_weights=weights)
    optimizer = optax.adam(optax.exponential_decay(0.02, 100, 0.1))

    def step(state, _):
        value, gradient = jax.value_and_grad(loss)(state[0])
        updates, memory = optimizer.update(gradient, state[1])
        return (state[0] + updates, memory), value

    start = jnp.asarray(Y + X / 100)
    (points, _), losses = jax.lax.scan(step, (start, optimizer.init(start)), length=700)
    assert np.isfinite(losses).all()
    np.testing.assert_allclose(points, Y, atol=2e-6)


@pytest.mark.slow
def test_fit_moves_a_cloud_onto_its_target():
    optimizer = optax.adam(optax.exponential_decay(0.1, 100, 0.1, transition_begin=600))
    points, losses = swjax.fit(
        KEY,
        lambda key, points, n: points,
        X,
        Y,
        partial(swjax.sliced_wasserstein_distance, num_projections=32),
        optimizer=optimizer,
        num_steps=1400,
    )
    assert losses[-1] < 1e-6
    assert abs(points[:, None] - Y).max(axis=-1).min(axis=0).max() < 2e-6


@pytest.mark.parametrize(
    ("transform", "p"), [(jax.jit, 2), pytest.param(lambda f: f, 8, marks=pytest.mark.slow)]
)
def test_a_row_of_weight_zero_is_left_out(transform, p):
    def loss(x, weights):
        return distance(x, Y, p=p, x_weights=weights, y_weights=WEIGHTS)

    both = transform(jax.value_and_grad(loss, (0, 1)))
    value, (by_rows, by_weights) = both(X, WEIGHTS[::-1])
    for fill in 1e6, 1e30, np.nan:
        x, weights = np.insert(X, 3, fill, axis=0), np.insert(WEIGHTS[::-1], 3, 0)
        found, slopes = both(x, weights)
        np.testing.assert_allclose([found, transform(loss)(x, weights)], value, rtol=1e-5)
        np.testing.assert_allclose(slopes[0], np.insert(by_rows, 3, 0, axis=0), atol=1e-5)
        np.testing.assert_allclose(slopes[1], np.insert(by_weights, 3, 0), atol=1e-5)
        # Nor does it part samples that coincide.
        assert both(np.insert(Y, 3, fill, axis=0), np.insert(WEIGHTS, 3, 0))[0] < 1e-6


def test_traced_weights_take_rows_too_small_for_float32():
    cost = jax.jit(lambda w: swjax.wasserstein_1d_cost([1e-50, 2], [0], p=1, u_weights=w))
    assert cost(np.ones(2)) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("batch_values", [2**22, 60])
def test_both_modes_and_second_derivatives_match_plain_sorting(x64, monkeypatch, batch_values):
    monkeypatch.setattr(slicing, "_BATCH_VALUES", batch_values)
    size = 5 + batch_values % 7  # a shape of its own, so that no compiled code is shared
    at = normal(size, 2), normal(size, 2, seed=1), normal(7, 2, seed=2)

    def derivatives(cost):
        return jax.jacfwd(cost, (0, 1, 2))(*at), jax.hessian(cost)(*at)

    found = jax.jit(lambda: derivatives(partial(swjax.sliced_wasserstein_cost, p=3)))()
    expected = jax.jit(lambda: derivatives(partial(by_sorting, p=3)))()
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-10), found, expected)


def test_the_costs_of_splits_have_their_gradient():
    labels = np.asarray(swjax.random_labels(KEY, 3, 30, 20))

    def expected(x):
        rows = np.concatenate([x, Y[:20]])
        return sum(sliced_cost(rows[row], rows[~row], DIRECTIONS, 2) for row in labels)

    gradient = jax.jit(
        jax.grad(lambda x: swjax.permutation_statistics(x, Y[:20], DIRECTIONS, labels).sum())
    )(X)
    step = 1e-7 * normal(30, 2, seed=3)
    change = (expected(X + step) - expected(X - step)) / 2
    assert np.sum(gradient * step) == pytest.approx(change, rel=1e-3)


def test_only_a_differentiated_sample_is_sorted_with_its_positions():
    def operands_of_sorts(function):
        lines = jax.jit(function).lower(X, Y).as_text().splitlines()
        return sorted(line.split(")")[0].count(",") + 1 for line in lines if '.sort"(' in line)

    assert set(operands_of_sorts(distance)) == {1}
    assert operands_of_sorts(jax.grad(distance)) == [1, 2]
