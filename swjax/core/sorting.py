"""Ties, ranks and order statistics along the last axis."""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array, float_bits
from swjax.core.xp import in_integer_order, sort_with_order, total_by, unsort


@jax.custom_jvp
def sort_values(slices: jax.Array) -> jax.Array:
    """The last axis sorted. Only a derivative needs the order, which takes longer to find."""
    keys = jax.lax.sort(in_integer_order(float_bits(slices)), is_stable=False)
    return in_integer_order(keys).view(slices.dtype)


@sort_values.defjvp
def _sort_values_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    values, order = sort_with_order(jnp.asarray(primals[0]))
    return values, jnp.take_along_axis(tangents[0], order, axis=-1, mode="promise_in_bounds")


def runs(starts: Array) -> tuple[Array, Array]:
    """The first and last position of the run that each position is in, given where runs start."""
    size, axis = starts.shape[-1], starts.ndim - 1
    positions = xp.arange(size, dtype=np.int32)
    firsts = xp.where(starts, positions, 0)
    ends = xp.concatenate([starts[..., 1:], starts[..., :1]], axis)
    lasts = xp.where(ends, positions, size - 1)
    return xp.cummax(firsts, axis), xp.cummin(lasts[..., ::-1], axis)[..., ::-1]


def tie_groups(ordered: Array) -> tuple[Array, Array]:
    """For sorted values, the first and last position of those that each is equal to."""
    return runs((ordered != xp.roll(ordered, 1, -1)) | (xp.arange(ordered.shape[-1]) == 0))


def count_by(places: Array, mask: Array) -> Array:
    """For each place from 0 to N - 1, how many of the N entries in the mask have it."""
    return total_by(places, mask.astype(np.int32)).astype(np.int32)


def order_statistic(values: jax.Array, rank: jax.Array) -> jax.Array:
    """The non-negative value that has ``rank`` others before it, for each row of values.

    Such floats are in the order of their bits, and finding those one at a time beats a sort.
    """
    bits = float_bits(values)
    width = 8 * bits.dtype.itemsize - 1

    def refine(level: jax.Array, found: jax.Array) -> jax.Array:
        trial = found | (jnp.ones_like(found) << (width - 1 - level).astype(bits.dtype))
        below = jnp.sum(bits < trial[..., None], axis=-1, dtype=np.int32)
        return jnp.where(below <= rank, trial, found)

    start = jnp.zeros(jnp.broadcast_shapes(bits.shape[:-1], jnp.shape(rank)), bits.dtype)
    return jax.lax.fori_loop(0, width, refine, start).view(values.dtype)


def median_of_positive(values: jax.Array) -> jax.Array:
    """The median of the positive ones among non-negative values, or 0 if there is none."""
    flat = values.ravel()
    twice_middle = jnp.sum(flat == 0, dtype=np.int32) + (flat.size - 1)
    lower = order_statistic(flat, twice_middle // 2)
    repeats = jnp.sum(flat <= lower, dtype=np.int32) > jnp.minimum(
        (twice_middle + 1) // 2, flat.size - 1
    )
    return (lower + jnp.where(repeats, lower, jnp.where(flat > lower, flat, jnp.inf).min())) / 2


def normal_scores(ordered: Array, order: Array) -> Array:
    """Mid-ranks as normal quantiles: no units and no outliers, but tails still count.

    Takes what ``sort_with_order`` gave for (k, N) values. Infinities are padding, and score 0.
    """
    size = ordered.shape[1]
    first, last = tie_groups(ordered)
    count = xp.isfinite(ordered[0]).sum(dtype=np.int32)
    twice_rank = xp.arange(2 * size, dtype=np.int32)
    # Mirrored, so that negating the data negates the scores exactly.
    from_end = xp.minimum(twice_rank, 2 * count - 2 - twice_rank)
    shares = (xp.maximum(from_end, 0) + 2).astype(ordered.dtype) / (2 * count + 2)
    lower = xp.ndtri(shares)
    table = xp.where(from_end < 0, 0, lower * xp.sign(count - 1 - twice_rank))
    return unsort(table.astype(ordered.dtype)[first + last], order)
