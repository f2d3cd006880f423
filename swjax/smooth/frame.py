"""Axes for the grid. W1σ is unchanged by a rotation, and by dropping axes that the data miss."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from swjax.core.powers import norm
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import MAX_DIM


class Frames(NamedTuple):
    """The points in two sets of axes, with one of the points as the origin.

    Attributes:
        given: (N, d) in the user's axes, widest first; None above five dimensions.
        fitted: (N, k), each axis pointing at the point farthest from those before it.
        left_out: (k, N) distances from the first 1 to k fitted axes, less rounding error.
    """

    given: jax.Array | None
    fitted: jax.Array
    left_out: jax.Array


def find_frames(cloud: Cloud, num_axes: int) -> Frames:
    """Both frames of the cloud's points. The axes are constants to differentiation."""
    points = cloud.points
    fixed = jax.lax.stop_gradient(points)
    # The point nearest the mean, with far points clipped so that it lies in the bulk.
    reach = 10 * jnp.median(jnp.abs(fixed[jnp.arange(63) * cloud.size // 63]).max(axis=1))
    middle = cloud.mean(jnp.clip(fixed, -reach, reach).T)
    origin = fixed[jnp.abs(fixed - middle).sum(axis=1).argmin()]
    points = points - origin[None]
    rounding = 4 * jnp.finfo(points.dtype).eps * (norm(fixed, 2, axis=1) + norm(origin, 2, axis=0))

    def take_axis(rest: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        fixed = jax.lax.stop_gradient(rest)
        lengths = norm(fixed, 2, axis=1)
        axis = fixed[lengths.argmax(), None] / jnp.where(lengths.max() > 0, lengths.max(), 1)
        along = jnp.sum(rest * axis, axis=1)
        rest = rest - along[:, None] * axis
        left_out = norm(jax.lax.stop_gradient(rest), 2, axis=1)
        return rest, (along, jnp.maximum(left_out - rounding, 0))

    _, (fitted, left_out) = jax.lax.scan(take_axis, points, length=num_axes)
    if num_axes == points.shape[1]:
        left_out = left_out.at[-1].set(0)
    given = points[:, jnp.argsort(-spans(points))] if points.shape[1] <= MAX_DIM else None
    return Frames(given, fitted.T, left_out)


def spans(points: jax.Array) -> jax.Array:
    """The width of the points along each axis."""
    return jnp.ptp(jax.lax.stop_gradient(points), axis=0)
