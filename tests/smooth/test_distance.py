import jax
import jax.numpy as jnp
import numpy as np
import ot
import pandas as pd
import pytest
from scipy.special import ndtr

from experiments.smooth.accuracy import hard_pairs
from experiments.smooth.references import (
    by_exact_transport,
    by_quadrature,
    random_rotation,
    with_common_factor,
)
from swjax import smooth_w1

LINE_SAMPLES = {
    "null": lambda rng: rng.normal(size=(2, 200)),
    "heavy tails": lambda rng: rng.standard_t(2, size=(2, 200)),
    "lattice": lambda rng: rng.integers(0, 4, size=(2, 200)),
    "shared outlier": lambda rng: np.c_[rng.normal(size=(2, 199)), [1e9, 1e9]],
    "nearly equal": lambda rng: rng.normal(size=200) + 0.02 * rng.normal(size=(2, 200)),
}


@pytest.mark.parametrize("kind", LINE_SAMPLES)
@pytest.mark.parametrize("sigma", [0.05, 1, 1000])
def test_line_matches_quadrature(rng, kind, sigma):
    x, y = LINE_SAMPLES[kind](rng)
    assert smooth_w1(x, y, sigma) == pytest.approx(by_quadrature(x, y, sigma), rel=5e-4)


@pytest.mark.parametrize(("dim", "tolerance"), [(1, 5e-4), (2, 0.01)])
@pytest.mark.parametrize("sigma", [0.5, 1, 20])
def test_closed_form_for_a_split_point(to_200, dim, tolerance, sigma):
    # Half the mass moves each way by a, so W1σ = E|a + σZ| - E|σZ|. The flow has a kink at 0.
    a, axis = 0.8, np.eye(dim)[:1]
    t = a / sigma
    truth = a * (2 * ndtr(t) - 1) + sigma * np.sqrt(2 / np.pi) * np.expm1(-(t**2) / 2)
    x, y = to_200(0 * axis), to_200(np.r_[a * axis, -a * axis])
    # A tuple keeps both axes, though these data span one.
    value = smooth_w1(x, y, sigma, resolution=(64, 64) if dim == 2 else None)
    assert value == pytest.approx(truth, rel=tolerance)


@pytest.mark.parametrize("size", [0.01, 0.5, 5])
@pytest.mark.parametrize("sigma", [0.5, 1, 1e4])
def test_shift_gives_its_length(rng, size, sigma):
    x = rng.normal(size=(200, 2))
    assert smooth_w1(x, x + size * np.array([0.6, 0.8]), sigma) == pytest.approx(size, rel=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1.6, 0), (0.7, 0.4)])
def test_plane_matches_exact_transport(rng, to_200, scale, shift):
    x, y = 0.7 * rng.normal(size=(2, 20, 2))
    y = y * scale + shift
    truth = by_exact_transport(x, y, 1.0, size=56)
    assert smooth_w1(to_200(x), to_200(y), 1.0) == pytest.approx(truth, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "sigma", "tolerance"), [(3, 0.5, 0.01), (5, 1.0, 0.03)])
def test_unequal_sizes_in_full_rank_match_the_line(rng, dim, sigma, tolerance):
    u, v, factor = rng.normal(size=(12, 1)), rng.normal(size=(17, 1)), rng.normal(size=(9, dim - 1))
    rotation = random_rotation(rng, dim)
    x, y = (with_common_factor(rows, factor) @ rotation for rows in (u, v))
    # Traced, so that the default grid is what must serve.
    value = jax.jit(smooth_w1)(x, y, sigma)
    assert value == pytest.approx(by_quadrature(u, v, sigma), rel=tolerance)


@pytest.mark.slow
def test_five_dimensions_refine_past_the_default_grid():
    # Equal means and variances leave a difference too fine for 14 cells an axis.
    rng = np.random.default_rng([0, 0, 5])
    u, v = hard_pairs(rng, 30, 1)["equal moments"]
    frames = [(rng.normal(size=(8, 4)), random_rotation(rng, 5)) for _ in range(2)]
    factor, rotation = frames[1]
    x, y = (with_common_factor(rows, factor) @ rotation for rows in (u, v))
    assert smooth_w1(x, y, 1.0) == pytest.approx(by_quadrature(u, v, 1.0), rel=0.03)


def test_line_in_many_dimensions_keeps_the_accuracy_of_the_line(rng):
    u, v = rng.normal(size=(2, 200, 1))
    direction = random_rotation(rng, 10)[:1]
    value = smooth_w1(u @ direction + 5, v @ direction + 5, 0.5)
    assert value == pytest.approx(by_quadrature(u, v, 0.5), rel=5e-4)


def test_falls_with_sigma_within_the_stability_bounds(rng):
    x, y = rng.normal(size=(2, 200, 2))
    plain, sigmas = ot.emd2([], [], ot.dist(x, y, "euclidean")), np.array([0.05, 0.2, 0.5, 1, 2])
    values = np.array([smooth_w1(x, y, sigma) for sigma in sigmas])  # the first needs refining
    assert (np.diff(values) < 0).all()
    assert (plain - 2 * sigmas * np.sqrt(2) <= values).all() and values[0] <= plain
    assert smooth_w1(x, y, 1e30) == pytest.approx(np.linalg.norm((x - y).mean(axis=0)), rel=0.01)


@pytest.mark.parametrize("dim", [1, 2])
def test_identical_samples_give_zero_in_any_order(rng, dim):
    x = rng.normal(size=(200, dim))
    assert smooth_w1(x, x[::-1], 0.5) == 0
    assert smooth_w1(np.full_like(x, 0.1), np.full_like(x, 0.1), 1e-9) == 0


def test_identical_samples_give_zero_in_any_dimension(rng):
    x = rng.normal(size=(200, 10))
    assert smooth_w1(x, x, 1.0) == 0


def test_units_offsets_and_containers_change_nothing(rng):
    x, y = rng.normal(size=(2, 200, 2))
    plain = float(smooth_w1(x, y, 1.0))
    for factor in 1e-25, 1e20:
        assert smooth_w1(x * factor, y * factor, factor) / factor == pytest.approx(plain, rel=1e-3)
    assert smooth_w1(x + 1e9, y + 1e9, 1) == pytest.approx(plain, rel=1e-3)
    frames = pd.DataFrame(x, columns=["a", "b"]), pd.DataFrame(y[:, ::-1], columns=["b", "a"])
    assert smooth_w1(*frames, 1.0) == plain


def test_large_unequal_samples_with_ties(rng):
    x, y = rng.random(60_000) < 0.5, rng.random(60_001) < 0.505
    # On two points all the mass moves one way, whatever σ is.
    assert smooth_w1(x, y, 0.7) == pytest.approx(abs(x.mean() - y.mean()), rel=5e-4)


def test_refuses_what_no_grid_holds(rng):
    x, y = rng.normal(size=(2, 200, 2))
    with pytest.raises(ValueError, match=r"spread out.*small sigma.*smooth_w1_bounds"):
        smooth_w1(x, y, 1e-4)
    with pytest.raises(ValueError, match=r"resolution=64.*smooth_w1_bounds"):
        smooth_w1(x, y, 0.03, resolution=64)
    x[0] = y[0] = 1e5
    with pytest.raises(ValueError, match=r"outlier.*smooth_w1_bounds"):
        smooth_w1(x, y, 1.0)
    with pytest.raises(ValueError, match=r"dimension is too high.*smooth_w1_bounds"):
        smooth_w1(*rng.normal(size=(2, 200, 10)), 1.0)


def test_traced_calls_give_nan_for_what_they_cannot_do(rng):
    plane = random_rotation(rng, 6)[:2]
    x, shift = rng.normal(size=(200, 2)) @ plane, 0.5 * plane[0]
    with_nan, full_rank = np.r_[x[1:], np.full((1, 6), np.nan)], rng.normal(size=x.shape)
    xs, sigmas = np.stack([x, x, x, x, with_nan, full_rank]), np.array([1, 1e-3, -1, np.inf, 1, 1])
    values = jax.vmap(lambda x, s: smooth_w1(x, x + shift, s, resolution=(32, 32)))(xs, sigmas)
    assert values[0] == pytest.approx(0.5, rel=0.01)
    assert np.isnan(values[1:]).all()


@pytest.mark.parametrize(("dim", "for_x", "for_sigma"), [(1, 0.01, 0.003), (2, 0.03, 0.1)])
@pytest.mark.slow
def test_gradient_matches_finite_differences(rng, dim, for_x, for_sigma):
    x, y, move = rng.normal(size=(3, 200, dim))
    x = np.round(x, 1)  # with ties
    move, step = move + x, 0.03
    both = jax.jit(jax.value_and_grad(smooth_w1, (0, 2)))

    def gradient(*arguments):
        return both(*arguments)[1]

    in_x, in_sigma = gradient(x, 1.5 * y, 0.7)
    along = smooth_w1(x + step * move, 1.5 * y, 0.7) - smooth_w1(x - step * move, 1.5 * y, 0.7)
    assert np.sum(in_x * move) == pytest.approx(float(along) / (2 * step), rel=for_x)
    along = smooth_w1(x, 1.5 * y, 0.7 + step) - smooth_w1(x, 1.5 * y, 0.7 - step)
    assert in_sigma == pytest.approx(float(along) / (2 * step), rel=for_sigma)
    assert all(np.isfinite(part).all() for part in gradient(x, x, 0.7))
    x[3] = np.nan
    for other in y, x:
        (in_x, in_sigma), value = gradient(x, other, 0.7), both(x, other, 0.7)[0]
        assert np.isnan(value) and np.isnan(in_sigma) and np.isnan(np.delete(in_x, 3, 0)).all()


def test_float64_resolves_what_float32_cannot(x64, rng):
    x = rng.normal(size=(200, 2))
    value = smooth_w1(x, x + np.array([3e-10, 4e-10]), 1.0)
    assert value.dtype == jnp.float64
    assert value / 5e-10 == pytest.approx(1, rel=0.01)
