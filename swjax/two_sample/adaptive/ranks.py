"""Ranks under which equal values stay equal."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jax.typing import ArrayLike


def tie_groups(ordered: jax.Array, tolerance: ArrayLike = 0) -> tuple[jax.Array, jax.Array]:
    """For sorted (k, N) values, the first and last position of the run that each is tied with."""
    size = ordered.shape[1]
    positions = jax.lax.broadcasted_iota(jnp.int32, ordered.shape, 1)
    starts = jnp.diff(ordered, prepend=-jnp.inf) > tolerance
    first = jax.lax.cummax(jnp.where(starts, positions, 0), axis=1)
    ends = jnp.roll(starts, -1, axis=1)
    return first, jax.lax.cummin(jnp.where(ends, positions, size - 1), axis=1, reverse=True)


def unsort(values: jax.Array, order: jax.Array) -> jax.Array:
    """Put each row of sorted values back where ``order`` took them from."""
    return jax.vmap(lambda row, places: row.at[places].set(row, unique_indices=True))(values, order)


def normal_scores(ordered: jax.Array, order: jax.Array) -> jax.Array:
    """Each row's mid-ranks as normal quantiles: no units and no outliers, but tails still count."""
    first, last = tie_groups(ordered)
    size = ordered.shape[1]
    # Mirrored, so that negating the data negates the scores exactly.
    lower = ndtri(jnp.arange(2, size + 2, dtype=ordered.dtype) / (2 * size + 2))
    table = jnp.concatenate([lower, -lower[-2::-1]])
    return unsort(table[first + last], order)
