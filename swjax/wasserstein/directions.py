"""Random directions, and projection on them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, nan_unless, public, require
from swjax.core.numerics import Array, default_float
from swjax.core.platforms import unbatched_on_cpu
from swjax.core.randomness import Purpose, private_key, random_normal
from swjax.core.xp import matmul
from swjax.inputs import (
    MOST_VALUES,
    Data,
    Sample,
    check_count,
    check_key,
    check_size,
    read_samples,
    require_finite,
)

MOST_DIRECTIONS = 10**6


@public
def uniform_directions(key: jax.Array, num: int, dim: int) -> jax.Array:
    """Draw ``num`` independent directions, uniform on the unit sphere, as (num, dim) rows.

    Row ``i`` depends on the key and on ``i`` alone, so a larger ``num`` extends a smaller one.

    Example:
        >>> import jax, swjax
        >>> swjax.uniform_directions(jax.random.key(0), 5, 3).shape
        (5, 3)
    """
    key, (num, dim) = check_key(key), _check_shape(num, dim)
    return numbered_directions(key, np.arange(num, dtype=np.int32), dim)


@public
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
    return _orthogonal(check_key(key), *_check_shape(num, dim))


@public
def project(x: Data, directions: Data) -> jax.Array:
    """Project the (n, d) rows of ``x`` on (num, d) directions, giving (num, n) values.

    Example:
        >>> import swjax
        >>> swjax.project([[3, 4], [1, 2]], [[0, 1]]).tolist()
        [[4.0, 2.0]]
    """
    (sample,) = read_samples({"x": x})
    require_finite("x", sample)
    directions = check_directions(directions, sample.high.shape[1], sample.names)
    check_size("The projections", len(directions), len(sample.high))
    rows = sample.high + sample.low if np.ndim(sample.low) else sample.high
    return as_result(slices_of(rows.astype(default_float(), copy=False), directions))


def check_directions(directions: Data, dim: int, names: tuple | None) -> Array:
    """The user's directions as (num, dim) rows, in the order of the features ``names``.

    Their lengths are left as they are.
    """
    (sample,) = read_samples({"directions": directions}, max_rows=MOST_DIRECTIONS)
    if sample.high.shape[1] != dim:
        raise ValueError(
            f"directions must have shape (num, {dim}) to match the data's dimension, "
            f"not {sample.high.shape}."
        )
    rows = _by_name(sample, names)
    require_finite("directions", sample)
    valid = require(rows.any(), "directions are all zero, so every sample would look the same.")
    return nan_unless(valid & xp.isfinite(rows).all(), rows)


class Subspace(NamedTuple):
    """Uniform directions from a private key, in the first ``dim`` columns. The rest are padding."""

    key: jax.Array
    dim: Array


def directions_at(source: jax.Array | Subspace, numbers: jax.Array, dim: int) -> jax.Array:
    """The directions with these numbers, from an array of them or from a private key."""
    if isinstance(source, Subspace):
        rows = _gaussian_rows(source.key, numbers, dim) * (jnp.arange(dim) < source.dim)
        return rows / jnp.linalg.norm(rows, axis=1, keepdims=True)
    if not jnp.issubdtype(source.dtype, jax.dtypes.prng_key):
        return jnp.take(source, numbers, axis=0, mode="clip")
    rows = _gaussian_rows(source, numbers, dim)
    return rows / jnp.linalg.norm(rows, axis=1, keepdims=True)


def slices_of(points: jax.Array, directions: jax.Array) -> jax.Array:
    """``project`` for arrays that have passed the gate."""
    return matmul(directions.astype(points.dtype), points.T)


def _by_name(sample: Sample, names: tuple | None) -> Array:
    rows = sample.high + sample.low
    if names is None or sample.names is None or sample.names == names:
        return rows
    if set(names) != set(sample.names):
        raise ValueError(f"directions has the columns {sample.names}, but the data have {names}.")
    place = {name: index for index, name in enumerate(sample.names)}
    return rows[:, np.array([place[name] for name in names])]


def _check_shape(num: Any, dim: Any) -> tuple[int, int]:
    shape = (
        check_count("num", num, maximum=MOST_DIRECTIONS),
        check_count("dim", dim, 1, MOST_VALUES),
    )
    check_size("The directions", *shape)
    return shape


def _gaussian_rows(key: jax.Array, numbers: jax.Array, dim: int) -> jax.Array:
    # Drawn with the features first, because XLA unrolls a short last axis and compiles slowly.
    columns = random_normal(key, numbers[None], jnp.arange(dim)[:, None])
    return jax.lax.optimization_barrier(columns).T


@compiled("dim")
def numbered_directions(key: jax.Array, numbers: Array, dim: int) -> jax.Array:
    """These rows of ``uniform_directions``."""
    return directions_at(private_key(key, Purpose.DIRECTIONS), numbers, dim)


@compiled("num", "dim")
def _orthogonal(key: jax.Array, num: int, dim: int) -> jax.Array:
    rank, key = min(num, dim), private_key(key, Purpose.DIRECTIONS)
    frames = _gaussian_rows(key, jnp.arange(num + -num % rank), dim).reshape(-1, rank, dim)
    q, r = jax.vmap(unbatched_on_cpu(jnp.linalg.qr))(frames.mT)
    # QR fixes each column's sign by convention; undoing that makes the frame uniform.
    signs = jnp.where(jnp.diagonal(r, axis1=1, axis2=2) < 0, -1, 1).astype(q.dtype)
    return (q.mT * signs[:, :, None]).reshape(-1, dim)[:num]
