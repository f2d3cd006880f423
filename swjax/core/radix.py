"""Sort floats along the last axis as integers, in the form that XLA sorts fastest.

On a CPU that is one array of integers, sorted stably: long rows then get a radix sort, which is
fifteen times as fast as comparing floats. So an order is found by sorting digits with positions
packed below them, the lowest digit first.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import float_bits
from swjax.core.platforms import per_platform, runs_on_cpu

# XLA 0.12 takes its radix sort from the second length on, and padding pays from the first.
_SHORTEST_PADDED, _SHORTEST_RADIX = 384, 1024
_FEW_VALUES = 2**15  # For fewer, the passes take longer to compile than they ever save.
_MOST_PASSES = 3


def sorted_floats(values: jax.Array) -> jax.Array:
    """The values in order, without a derivative."""
    keys = _in_integer_order(float_bits(values))
    keys = _sort_long(keys) if _is_long(keys) else jax.lax.sort(keys, is_stable=False)
    return _in_integer_order(keys).view(values.dtype)


def order_of(values: jax.Array) -> jax.Array:
    """The positions that sort floats or signed integers. Equal values keep their order."""
    is_float = jnp.issubdtype(values.dtype, jnp.floating)
    keys = _in_integer_order(float_bits(jax.lax.stop_gradient(values))) if is_float else values
    return _order_long(keys) if _is_long(keys) else _order_by_pairs(keys)


def take_along(values: jax.Array, order: jax.Array) -> jax.Array:
    return jnp.take_along_axis(values, order, axis=-1, mode="promise_in_bounds")


def _is_long(keys: jax.Array) -> bool:
    return keys.shape[-1] >= _SHORTEST_PADDED and keys.size >= _FEW_VALUES


def _in_integer_order(bits: jax.Array) -> jax.Array:
    """From floats' bits to integers in the floats' order, and back."""
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@per_platform
def _sort_long(keys: jax.Array) -> jax.Array:
    if not runs_on_cpu():
        return jax.lax.sort(keys, is_stable=False)
    size, last = keys.shape[-1], np.iinfo(keys.dtype).max
    widths = [(0, 0)] * (keys.ndim - 1) + [(0, max(_SHORTEST_RADIX - size, 0))]
    padded = jnp.pad(keys, widths, constant_values=keys.dtype.type(last))
    return jax.lax.sort(padded, is_stable=True)[..., :size]


def _order_by_pairs(keys: jax.Array) -> jax.Array:
    positions = jax.lax.broadcasted_iota(np.int32, keys.shape, keys.ndim - 1)
    return jax.lax.sort((keys, positions), num_keys=1, is_stable=True)[1]


@per_platform
def _order_long(keys: jax.Array) -> jax.Array:
    width, place_bits = 8 * keys.dtype.itemsize, (keys.shape[-1] - 1).bit_length()
    shifts = range(0, width, width - place_bits)
    if not runs_on_cpu() or len(shifts) > _MOST_PASSES:
        return _order_by_pairs(keys)
    keys = (keys ^ np.iinfo(keys.dtype).min).view(f"uint{width}")
    positions = jax.lax.broadcasted_iota(keys.dtype, keys.shape, keys.ndim - 1)
    order = positions
    for shift in shifts:
        digits = (take_along(keys, order) if shift else keys) >> shift << place_bits
        moved = _sort_long(digits | positions) & (2**place_bits - 1)
        order = take_along(order, moved) if shift else moved
    return order.astype(np.int32)
