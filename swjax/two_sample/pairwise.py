"""Matrices over pairs of rows."""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import even_share, pad_to_multiple
from swjax.core.xp import matmul

_FEATURES_IN_PASS = 16
ADVICE = "This test compares all pairs of rows. Use sw_test or adaptive_test, whose cost is linear."


def squared_distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """Between each row of ``a`` and each of ``b``.

    Expanding the square into products would be faster, but would leave equal rows a rounding
    error apart.
    """
    width = even_share(a.shape[1], _FEATURES_IN_PASS)
    passes = [pad_to_multiple(rows.T, width, 0).reshape(-1, width, len(rows)) for rows in (a, b)]

    def add(total: jax.Array, features: list[jax.Array]) -> tuple[jax.Array, None]:
        return total + sum(
            (u[:, None] - v[None]) ** 2 for u, v in zip(*features, strict=True)
        ), None

    return jax.lax.scan(add, jnp.zeros((len(a), len(b)), a.dtype), passes)[0]


def squared_distances_among(rows: jax.Array, mask: jax.Array) -> jax.Array:
    """Between all the rows in the mask.

    Wide rows take one matrix product. Those with a neighbour so near that the product would lose
    over four bits of its distance are then done again by differences.
    """
    size, dim = rows.shape
    if dim <= 2 * _FEATURES_IN_PASS:
        return squared_distances(rows, rows)
    centred = rows - rows.mean(axis=0, where=mask[:, None])
    lengths = jnp.sum(centred**2, axis=1)
    both, is_self = lengths[:, None] + lengths, jnp.eye(size, dtype=bool)
    squares = jnp.where(is_self, 0, both - 2 * matmul(centred, centred.T))
    is_near = mask & ((16 * squares < both) & mask & ~is_self).any(axis=1)
    step = even_share(size, max(64, size // 16))
    near = jnp.nonzero(is_near, size=size + -size % step)[0].reshape(-1, step)

    def mend(block: jax.Array, squares: jax.Array) -> jax.Array:
        return squares.at[near[block]].set(squared_distances(rows[near[block]], rows))

    return jax.lax.fori_loop(0, (is_near.sum(dtype=np.int32) + step - 1) // step, mend, squares)


def each_pair_once(matrix: jax.Array) -> jax.Array:
    """The entries on one side of a symmetric matrix of even size, with half of its diagonal."""
    half = len(matrix) // 2
    folded = jnp.where(jnp.tri(half, dtype=bool), matrix[:half, :half], matrix[half:, half:])
    return jnp.concatenate([folded, matrix[:half, half:]])
