"""Sorts, ties and order statistics along the last axis, for NumPy arrays and traced ones."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from swjax.numerics import float_bits, is_traced, namespace


def sort_with_order(slices: Any) -> tuple[Any, Any]:
    """The last axis sorted, and its order."""
    if not is_traced(slices):
        order: Any = np.argsort(slices)
        return np.take_along_axis(slices, order, axis=-1), order
    keys = _in_integer_order(float_bits(slices))
    positions = jax.lax.broadcasted_iota(np.int32, slices.shape, slices.ndim - 1)
    order = jax.lax.sort((keys, positions), num_keys=1, is_stable=False)[1]
    return _permuted(slices, order), order


@jax.custom_jvp
def sort_values(slices: jax.Array) -> jax.Array:
    """The last axis sorted. Only a derivative needs the order, which takes longer to find."""
    keys = jax.lax.sort(_in_integer_order(float_bits(slices)), is_stable=False)
    return _in_integer_order(keys).view(slices.dtype)


@sort_values.defjvp
def _sort_values_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    values, order = sort_with_order(jnp.asarray(primals[0]))
    return values, _permuted(tangents[0], order)


def _in_integer_order(bits: jax.Array) -> jax.Array:
    """From floats' bits to integers in the floats' order, and back.

    On a CPU, XLA sorts those three times as fast as the floats.
    """
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _permuted(values: jax.Array, order: jax.Array) -> jax.Array:
    return jnp.take_along_axis(values, order, axis=-1, mode="promise_in_bounds")


def unsort(values: Any, order: Any) -> Any:
    """Put each row of sorted (k, N) values back where ``order`` took them from."""
    if is_traced(values, order):
        return jax.vmap(lambda row, at: row.at[at].set(row, unique_indices=True))(values, order)
    restored = np.empty_like(values)
    np.put_along_axis(restored, order, values, axis=-1)
    return restored


def runs(starts: Any) -> tuple[Any, Any]:
    """The first and last position of the run that each position is in, given where runs start."""
    xp, size, axis = namespace(starts), starts.shape[-1], starts.ndim - 1
    positions = xp.arange(size, dtype=np.int32)
    firsts = xp.where(starts, positions, 0)
    ends = xp.concatenate([starts[..., 1:], starts[..., :1]], axis)
    lasts = xp.where(ends, positions, size - 1)
    if xp is jnp:
        return jax.lax.cummax(firsts, axis), jax.lax.cummin(lasts, axis, reverse=True)
    return np.maximum.accumulate(firsts, -1), np.minimum.accumulate(lasts[..., ::-1], -1)[..., ::-1]


def tie_groups(ordered: Any) -> tuple[Any, Any]:
    """For sorted values, the first and last position of those that each is equal to."""
    xp = namespace(ordered)
    return runs((ordered != xp.roll(ordered, 1, -1)) | (xp.arange(ordered.shape[-1]) == 0))


def total_by(ids: Any, values: Any) -> Any:
    """The sum of the values that have each id from 0 to N - 1."""
    if is_traced(ids, values) or isinstance(values, jax.Array):
        return jax.ops.segment_sum(values, ids, len(ids))
    return np.bincount(ids, values, len(ids))


def count_by(places: Any, mask: Any) -> Any:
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


def normal_scores(ordered: Any, order: Any) -> Any:
    """Mid-ranks as normal quantiles: no units and no outliers, but tails still count.

    Takes what ``sort_with_order`` gave for (k, N) values. Infinities are padding, and score 0.
    """
    xp, size = namespace(ordered), ordered.shape[1]
    first, last = tie_groups(ordered)
    count = xp.isfinite(ordered[0]).sum(dtype=np.int32)
    twice_rank = xp.arange(2 * size, dtype=np.int32)
    # Mirrored, so that negating the data negates the scores exactly.
    from_end = xp.minimum(twice_rank, 2 * count - 2 - twice_rank)
    shares = (xp.maximum(from_end, 0) + 2).astype(ordered.dtype) / (2 * count + 2)
    lower = (jax.scipy.special.ndtri if xp is jnp else scipy.special.ndtri)(shares)
    table = xp.where(from_end < 0, 0, lower * xp.sign(count - 1 - twice_rank))
    return unsort(table.astype(ordered.dtype)[first + last], order)


def top_places(values: Any, count: int) -> Any:
    """The flat positions of up to ``count`` of the largest values, largest first."""
    flat, count = values.ravel(), min(count, values.size)
    if is_traced(flat):
        return jax.lax.top_k(flat, count)[1]
    places = np.argpartition(-flat, count - 1)[:count]
    return places[np.argsort(-flat[places])].astype(np.int32)
