"""The smooth 1-Wasserstein distance between two samples."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from swjax.inputs import Data, Pool, check_positive, is_traced, pool_samples
from swjax.smooth.estimate import Shape
from swjax.smooth.refinement import check_resolution, refine
from swjax.smooth.rounding import require_digits
from swjax.smooth.solver import is_accurate, lay_out, normalise_sigma
from swjax.smooth.weights import Contrast


def smooth_w1(
    x: Data, y: Data, sigma: ArrayLike, *, resolution: int | Sequence[int] | None = None
) -> jax.Array:
    """W1 between two samples, after each is convolved with N(0, σ²I).

    The result is within 0.05% for data that span one dimension, 1% for two or three, and 3%
    for four or five. It is differentiable in ``x``, ``y`` and ``sigma``.

    Args:
        x, y: (n, d) and (m, d) samples.
        sigma: The standard deviation of the smoothing, in the data's units.
        resolution: The grid's cells on every axis, or on each of its axes, widest first. By
            default a plain call refines the grid as needed, and a traced call uses one that
            suits standard deviations up to 2σ (σ in four or five dimensions).

    Raises:
        ValueError: If the data span more than five dimensions, or are too spread out for the
            grid at this σ. A traced call gives NaN. ``smooth_w1_bounds`` has neither limit.

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (200, 2))
        >>> round(float(swjax.smooth_w1(x, x + jax.numpy.array([[3, 4]]), sigma=1.0)), 1)
        5.0

    Reference:
        "Limit Distribution Theory for the Smooth 1-Wasserstein Distance with Applications".
    """
    pool = pool_samples(x, y)
    width = check_positive("sigma", sigma)
    distance = distance_of(pool, normalise_sigma(pool, width), resolution)
    require_digits(x, y, pool, width, distance)
    return distance


def distance_of(pool: Pool, sigma: Any, resolution: Any) -> jax.Array:
    """``smooth_w1`` in the user's units, for a pool and a σ in normalised units."""
    check_resolution(resolution, pool.dim)
    if not is_traced(pool, sigma):
        with jax.ensure_compile_time_eval():
            if are_identical(pool):
                return jnp.zeros((), pool.x.dtype)
    return refine(partial(_distance, pool, sigma), pool, sigma, resolution)


def are_identical(pool: Pool) -> Any:
    """Whether the samples match row for row, so that the distance is 0 with no solver."""
    return pool.n == pool.m and (pool.x == pool.y).all()


@partial(jax.jit, static_argnames="shape")
def _distance(pool: Pool, sigma: jax.Array, shape: Shape) -> jax.Array:
    contrast, identical = Contrast(pool.n, pool.m), are_identical(pool)
    # Identical samples go to one point, which any grid holds.
    solver = lay_out(jnp.where(identical, 0, pool.points), sigma, shape)
    estimate = solver.norm(contrast.observed())
    # A product, so that a refused value has a NaN gradient too.
    refusal = jnp.where(is_accurate(solver, estimate, shape), 1, jnp.nan)
    return pool.restore(estimate.value / contrast.total * refusal)
