"""Data that float32 cannot hold, against float64 quadrature."""

import jax
import numpy as np
import optax
import pytest

from experiments.smooth.references import by_quadrature
from swjax import fit, smooth_w1, smooth_w1_interval, smooth_w1_test

traced_distance = jax.jit(smooth_w1)


def far_clusters(rng):
    gap, share = 10 ** rng.uniform(3, 11), rng.uniform(0.05, 0.95)
    return rng.normal(size=(2, 200)) + gap * (np.arange(200) < 200 * share)


def fill_values(rng):
    samples = rng.normal(size=(2, 200))
    samples[:, : rng.integers(1, 199)] = rng.choice([-999, 999999, -2147483647, 1e12])
    return samples


def mixed_types(rng):
    x, y = 10 ** rng.uniform(0, 6) + 3 * rng.normal(size=(2, 200))
    return x.astype(rng.choice([np.float32, np.int64])), y


def close_pairs_far_apart(rng):
    x = rng.uniform(0, 10 ** rng.uniform(3, 9), size=50).repeat(4)
    return x, x + rng.normal(size=200)


@pytest.mark.parametrize("draw", [far_clusters, fill_values, mixed_types, close_pairs_far_apart])
def test_plain_calls_match_float64(rng, draw):
    for _ in range(4):
        x, y = draw(rng)
        truth = by_quadrature(np.float64(x), np.float64(y), 1.0)
        assert smooth_w1(x, y, 1.0) == pytest.approx(truth, rel=5e-4)


@pytest.mark.parametrize("draw", [far_clusters, fill_values, close_pairs_far_apart])
def test_traced_calls_match_plain_ones_or_give_nan(rng, draw):
    for _ in range(12):
        x, y = draw(rng)
        if np.array_equal(np.float32(x), np.float32(y)):  # jit has made them one sample
            continue
        value = traced_distance(x, y, 1.0)
        assert np.isnan(value) or value == pytest.approx(float(smooth_w1(x, y, 1.0)), rel=1e-3)


@pytest.mark.slow
def test_only_the_timestamps_move(key, to_200):
    x = to_200(np.r_[np.zeros(60), np.full(40, 1.7e9)])
    y = x + 20 * (x > 0)
    assert smooth_w1(x, y, 1.0) == pytest.approx(8, rel=5e-4)
    assert np.isnan(jax.jit(lambda sigma: smooth_w1(x, y, sigma))(1.0))
    estimate, low, high = smooth_w1_interval(key, x, y, 1.0)
    assert estimate.dtype == np.float32
    assert low <= estimate == pytest.approx(8, rel=5e-4) and high > 1e7  # the shares are uncertain


@pytest.mark.parametrize("fill", [1e20, 9.97e36])
def test_a_shared_fill_value_only_dilutes(rng, fill):
    x, y = rng.normal(size=(2, 200))
    truth = by_quadrature(x[50:], y[50:], 1.0) * 0.75
    x[:50] = y[:50] = fill
    assert smooth_w1(x, y, 1.0) == pytest.approx(truth, rel=5e-4)
    assert np.isnan(traced_distance(x, y, 1.0))


def test_one_far_row_leaves_the_splits_ranked(key, rng):
    # Once the row is far beyond the rest, moving it on adds the same to every split.
    x, y = 0.01 * rng.normal(size=(2, 100))
    y = np.r_[y[1:] + 0.01, 1]
    near = smooth_w1_test(key, x, y, 0.01, num_permutations=99)
    y[-1] = 999999
    far = smooth_w1_test(key, x, y, 0.01, num_permutations=99)
    assert far.pvalue == near.pvalue == pytest.approx(0.01)
    assert far.statistic == pytest.approx(by_quadrature(x, y, 0.01), rel=1e-6)
    y[-1] = 1e30
    with pytest.raises(ValueError, match="even float64"):
        smooth_w1_test(key, x, y, 0.01, num_permutations=99)


@pytest.mark.parametrize("dim", [1, 2])
def test_a_loss_stays_finite_as_the_samples_meet(rng, dim):
    y, loss = np.float32(rng.normal(size=(30, dim))), jax.jit(jax.value_and_grad(smooth_w1))
    for shift in 1e-3, 1e-5, 1e-6, 1e-7, 0:
        value, gradient = loss(y + np.float32(shift), y, 0.5)
        assert value == pytest.approx(shift * dim**0.5, rel=0.01, abs=5e-7)
        assert np.isfinite(gradient).all()


@pytest.mark.slow
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_fit_moves_a_cloud_onto_its_target(key, rng, dim):
    start, target = rng.normal(size=(2, 30, dim))
    _, losses = fit(
        key,
        lambda key, points, n: points,
        start,
        target,
        lambda key, x, y: smooth_w1(x, y, 0.5),
        optimizer=optax.adam(optax.cosine_decay_schedule(0.1, 200)),
        num_steps=200,
    )
    assert losses[-1] < losses[0] / 50
