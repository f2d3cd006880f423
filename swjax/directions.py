"""Random directions, and projection on them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs import Data, check_count, check_key, default_float, is_traced, read_sample
from swjax.numerics import matmul


def uniform_directions(key: jax.Array, num: int, dim: int) -> jax.Array:
    """Draw ``num`` independent directions, uniform on the unit sphere, as (num, dim) rows.

    Row ``i`` depends on the key and on ``i`` alone, so a larger ``num`` extends a smaller one.

    Example:
        >>> import jax, swjax
        >>> swjax.uniform_directions(jax.random.key(0), 5, 3).shape
        (5, 3)
    """
    return _uniform(check_key(key), check_count("num", num), check_count("dim", dim))


def orthogonal_directions(key: jax.Array, num: int, dim: int) -> jax.Array:
    """Draw ``num`` directions as stacked random orthonormal frames, as (num, dim) rows.

    Each row is uniform on the sphere, and each run of ``dim`` rows is orthonormal, which
    lowers the Monte Carlo error of a sliced cost.

    Example:
        >>> import jax, swjax
        >>> frame = swjax.orthogonal_directions(jax.random.key(0), 3, 3)
        >>> bool(jax.numpy.allclose(swjax.project(frame, frame), jax.numpy.eye(3), atol=1e-5))
        True
    """
    return _orthogonal(check_key(key), check_count("num", num), check_count("dim", dim))


def project(x: Data, directions: Data) -> jax.Array:
    """Project the (n, d) rows of ``x`` on (num, d) directions, giving (num, n) values.

    Example:
        >>> import swjax
        >>> swjax.project([[3, 4], [1, 2]], [[0, 1]]).tolist()
        [[4.0, 2.0]]
    """
    rows = read_sample(x)
    return slices_of(
        jnp.asarray(rows, default_float()), check_directions(directions, rows.shape[1])
    )


def check_directions(directions: Data, dim: int) -> jax.Array:
    """The user's directions as a (num, dim) array. Their lengths are left as they are."""
    rows = read_sample(directions, "directions")
    if rows.shape[1] != dim:
        raise ValueError(
            f"directions must have shape (num, {dim}) to match the data's dimension, "
            f"not {np.shape(directions)}."
        )
    if is_traced(rows):
        return jnp.where(jnp.isfinite(rows).all(), rows, jnp.nan)
    if not rows.any():
        raise ValueError("directions are all zero, so every sample would look the same.")
    return rows.astype(default_float())


def slices_of(points: jax.Array, directions: jax.Array) -> jax.Array:
    """``project`` for arrays that have passed the gate."""
    return matmul(directions, points.T)


def _gaussian_rows(key: jax.Array, num: int, dim: int) -> jax.Array:
    # Drawn flat, because XLA unrolls a short last axis and then compiles three times as long.
    flat = jax.random.normal(key, (num * dim,), default_float())
    return jax.lax.optimization_barrier(flat).reshape(num, dim)


@partial(jax.jit, static_argnums=(1, 2))
def _uniform(key: jax.Array, num: int, dim: int) -> jax.Array:
    rows = _gaussian_rows(key, num, dim)
    return rows / jnp.linalg.norm(rows, axis=1, keepdims=True)


@partial(jax.jit, static_argnums=(1, 2))
def _orthogonal(key: jax.Array, num: int, dim: int) -> jax.Array:
    rank = min(num, dim)
    frames = _gaussian_rows(key, -(-num // rank) * rank, dim).reshape(-1, rank, dim)
    q, r = jnp.linalg.qr(frames.mT)
    # QR fixes each column's sign by convention; undoing that makes the frame uniform.
    signs = jnp.where(jnp.diagonal(r, axis1=1, axis2=2) < 0, -1, 1).astype(q.dtype)
    return (q.mT * signs[:, :, None]).reshape(-1, dim)[:num]
