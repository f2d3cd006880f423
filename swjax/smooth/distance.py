"""The smooth 1-Wasserstein distance between two samples."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, on_host, public, working_in
from swjax.core.numerics import Array
from swjax.inputs import Data, Pair, Pool, check_positive
from swjax.smooth.cloud import Cloud, is_lost_in_rounding, pool_cloud, read_pair
from swjax.smooth.estimate import TOLERANCE, Resolution, Shape
from swjax.smooth.refinement import check_resolution, refine
from swjax.smooth.solver import is_accurate, lay_out
from swjax.smooth.weights import contrast_of


@public
def smooth_w1(
    x: Data, y: Data, sigma: ArrayLike, *, resolution: int | Sequence[int] | None = None
) -> jax.Array:
    """W1 between two samples, after each is convolved with N(0, σ²I).

    The result is within 0.05% for data that span one dimension, 1% for two or three, and 3%
    for four or five. It is differentiable in ``x``, ``y`` and ``sigma``. In a traced call, a
    distance under σ is within that share of σ, so that it stays finite as a loss converges.

    Args:
        x, y: (n, d) and (m, d) samples.
        sigma: The standard deviation of the smoothing, in the data's units.
        resolution: The grid's cells on every axis, or on each of its axes, widest first. By
            default an eager call refines the grid as needed, and a traced call uses one that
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
    pair, sigma = read_pair(x, y), check_positive("sigma", sigma)
    pool, cloud = pool_cloud(pair, sigma, for_distance=True)
    distance = distance_of(pair, pool, cloud, resolution, as_loss=True)
    return as_result(pool.restore(distance))


def distance_of(
    pair: Pair, pool: Pool, cloud: Cloud, resolution: Resolution, as_loss: bool = False
) -> Array:
    """``smooth_w1`` in normalised units. A small traced loss may have an absolute error."""
    check_resolution(resolution, pool.dim)
    identical = are_identical(pair)
    if xp.surely(identical & (cloud.sigma > 0)):
        return np.zeros((), pool.rows.dtype)
    compute = partial(_distance, cloud, pool.in_x, identical, pool.imprecise)
    with working_in(pool.rows.dtype):
        return on_host(
            refine(partial(compute, False), cloud, resolution, if_fixed=partial(compute, as_loss))
        )


def are_identical(pair: Pair) -> Array:
    """Whether the samples match row for row, so that the distance is 0 with no solver."""
    x, y = pair.rows[: pair.in_x.sum()], pair.rows[pair.in_x.sum() :]
    return (x == y).all() if len(x) == len(y) else np.False_


@compiled("as_loss", "shape")
def _distance(
    cloud: Cloud,
    in_x: jax.Array,
    identical: jax.Array,
    imprecise: jax.Array,
    as_loss: bool,
    shape: Shape,
) -> jax.Array:
    # Identical samples go to one point, which any grid holds.
    solver = lay_out(cloud._replace(rows=cloud.rows * ~identical), shape)
    in_y = cloud.mask & ~in_x
    contrast = contrast_of(in_x.sum(), in_y.sum())
    estimate = solver.norm(contrast.weights(in_x, in_y))
    distance = estimate.value / contrast.total
    # Samples that nearly coincide differ in fine detail alone, which no fixed grid resolves.
    scale = jnp.maximum(distance, jnp.minimum(cloud.sigma, _spread(cloud))) if as_loss else distance
    accurate = is_accurate(estimate._replace(value=scale * contrast.total), shape)
    blurred = is_lost_in_rounding(scale, TOLERANCE[len(shape)], cloud, imprecise) & ~identical
    # A product, on a path from every input, so that a refused value has a NaN gradient too.
    distance += 0 * (cloud.sigma + cloud.rows.sum())
    return distance * jnp.where(solver.fits & accurate & ~blurred, 1, jnp.nan)


def _spread(cloud: Cloud) -> jax.Array:
    """The rows' mean distance from their mean."""
    return cloud._replace(rows=cloud.rows - cloud.mean(cloud.rows.T)).mean_length()
