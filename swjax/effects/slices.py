"""Random slices of the pooled rows, sorted once and taken a block at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array, Tree, even_share
from swjax.core.platforms import per_platform, sized
from swjax.core.randomness import Purpose, private_key
from swjax.core.xp import matmul, sort_with_order
from swjax.wasserstein.directions import directions_at, slices_of

_BLOCK_VALUES, _LANES = 2**21, 2**15
_ACCELERATOR_VALUES, _ACCELERATOR_LANES = 2**25, 2**31


class Sorted(NamedTuple):
    """(slices, N) the row at each place, and the gap to the next. Padding is last, with no gaps."""

    order: jax.Array
    gaps: jax.Array

    def integrals(self, slopes: jax.Array) -> jax.Array:
        """(slices, k, N) the integral of (k, slices, N) slopes from each row's value upwards."""
        above = jax.lax.cumsum(slopes * self.gaps, axis=2, reverse=True).swapaxes(0, 1)
        restore = jax.vmap(lambda own, at: own.at[:, at].set(own, unique_indices=True))
        return restore(above, self.order)


def mean_projection(dim: int) -> float:
    """The mean length of a unit vector's projection on a uniform direction."""
    return math.exp(math.lgamma(dim / 2) - math.lgamma((dim + 1) / 2)) / math.sqrt(math.pi)


@per_platform
def mean_over_slices(
    measure: Callable[[Sorted], Any],
    key: jax.Array,
    rows: jax.Array,
    mask: jax.Array,
    num: int,
    lanes: int = 1,
    strata: jax.Array | None = None,
) -> Array:
    """The mean of what ``measure`` gives for each of ``uniform_directions(key, num, d)``.

    Args:
        lanes: How many values it keeps in hand for a slice, which should stay in the cache.
        strata: Each row's stratum. They are sorted one after another, with no gap between them.
    """
    source = private_key(key, Purpose.DIRECTIONS)
    most = sized(_BLOCK_VALUES, _ACCELERATOR_VALUES) // max(rows.shape)
    block = even_share(num, min(most, sized(_LANES, _ACCELERATOR_LANES // len(rows)) // lanes))

    def of_block(numbers: jax.Array) -> Array:
        slices = slices_of(rows, directions_at(source, numbers, rows.shape[1]))
        values, order = sort_with_order(jnp.where(mask, slices, jnp.inf))
        joined: Array = True
        if strata is not None:
            ids = jnp.where(mask, strata, len(mask))[order]
            ids, values, order = jax.lax.sort((ids, values, order), is_stable=True)
            joined = jnp.diff(ids, append=ids[:, -1:]) == 0
        gaps = jnp.diff(values, append=values[:, -1:])
        found = measure(Sorted(order, jnp.where(joined & jnp.isfinite(gaps), gaps, 0)))
        weights = (numbers < num).astype(rows.dtype) / num
        return jax.tree.map(lambda leaf: matmul(jnp.moveaxis(leaf, 0, -1), weights), found)

    def add_block(sums: Tree, numbers: Array) -> tuple[Array, None]:
        return jax.tree.map(jnp.add, sums, of_block(numbers)), None

    blocks = np.arange(num + -num % block, dtype=np.int32).reshape(-1, block)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, blocks[0]))
    return jax.lax.scan(add_block, zeros, blocks)[0]
