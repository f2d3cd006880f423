"""Axes for the grid. W1σ is unchanged by a rotation, and by dropping axes that the data miss."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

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


def find_frames(points: jax.Array, num_axes: int) -> Frames:
    """Both frames of (N, d) points. The axes are constants to differentiation."""
    fixed = jax.lax.stop_gradient(points)
    # The point nearest the mean, with far points clipped so that it lies in the bulk.
    reach = 10 * jnp.median(jnp.abs(fixed[:: -(-len(fixed) // 63)]).max(axis=1))
    middle = jnp.clip(fixed, -reach, reach).mean(axis=0, keepdims=True)
    origin = fixed[jnp.abs(fixed - middle).sum(axis=1).argmin()]
    points = points - origin[None]
    rounding = 4 * jnp.finfo(points.dtype).eps * (row_lengths(fixed) + row_lengths(origin))

    def take_axis(rest: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        fixed = jax.lax.stop_gradient(rest)
        lengths = row_lengths(fixed)
        axis = fixed[lengths.argmax(), None] / jnp.where(lengths.max() > 0, lengths.max(), 1)
        along = jnp.sum(rest * axis, axis=1)
        rest = rest - along[:, None] * axis
        return rest, (along, jnp.maximum(row_lengths(jax.lax.stop_gradient(rest)) - rounding, 0))

    _, (fitted, left_out) = jax.lax.scan(take_axis, points, length=num_axes)
    if num_axes == points.shape[1]:
        left_out = left_out.at[-1].set(0)
    given = points[:, jnp.argsort(-spans(points))] if points.shape[1] <= MAX_DIM else None
    return Frames(given, fitted.T, left_out)


def spans(points: jax.Array) -> jax.Array:
    """The width of the points along each axis."""
    return jnp.ptp(jax.lax.stop_gradient(points), axis=0)


def row_lengths(rows: jax.Array) -> jax.Array:
    """Euclidean lengths whose squares may be too small for a float."""
    largest = jnp.maximum(jnp.abs(rows).max(axis=-1), jnp.finfo(rows.dtype).tiny)
    return largest * jnp.linalg.norm(rows / largest[..., None], axis=-1)
