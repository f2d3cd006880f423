"""Ties, ranks and order statistics along the last axis."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array, float_bits
from swjax.core.radix import order_of, sorted_floats, take_along
from swjax.core.xp import total_by, unsort

_sorted_with_slope = jax.custom_jvp(sorted_floats)
sort_values = xp.either(np.sort, _sorted_with_slope)
"""The last axis sorted. Only a derivative needs the order, which takes longer to find."""


@_sorted_with_slope.defjvp
def _sorted_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    order = order_of(primals[0])
    return take_along(primals[0], order), take_along(tangents[0], order)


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


def median_of_positive(values: jax.Array) -> jax.Array:
    """The median of the positive ones among non-negative values, or 0 if there is none.

    Such floats are in the order of their bits, and finding those one at a time beats a sort.
    """
    bits = float_bits(values).ravel()
    width, parts = 8 * bits.dtype.itemsize - 1, bits.reshape(math.gcd(bits.size, 8), -1)

    def count_below(trial: Array) -> jax.Array:
        # A CPU stores what it sums, so the parts are first added in one pass.
        return jnp.sum(sum((part < trial).astype(np.int32) for part in parts), dtype=np.int32)

    def refine(level: jax.Array, found: jax.Array) -> jax.Array:
        trial = found | (jnp.ones_like(found) << (width - 1 - level).astype(bits.dtype))
        return jnp.where(count_below(trial) <= twice_middle // 2, trial, found)

    twice_middle = count_below(1) + (bits.size - 1)
    lower = jax.lax.fori_loop(0, width, refine, jnp.zeros((), bits.dtype))
    repeats = count_below(lower + 1) > jnp.minimum((twice_middle + 1) // 2, bits.size - 1)
    lower = lower.view(values.dtype)
    following = jnp.where(values > lower, values, jnp.inf).min()
    return (lower + jnp.where(repeats, lower, following)) / 2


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
