"""Read (slices, words, splits) packed labels from lanes that each have their own position.

The small functions are inlined by XLA; ``jit`` only saves tracing each many times.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.labels import WORD, count_ones
from swjax.core.xp import gather

OFFSETS_IN_WORD = 6  # a place within a window takes five bits


def lane_index(lanes: jax.Array, axis: int) -> jax.Array:
    return jax.lax.broadcasted_iota(np.uint32, lanes.shape, axis)


@compiled()
def window_at(words: jax.Array, position: jax.Array) -> jax.Array:
    """The 32 labels from ``position`` on."""
    index, shift = position >> 5, position & 31
    # In two steps, because a shift by all 32 bits is not defined on every device.
    return (_word_at(words, index) >> shift) | ((_word_at(words, index + 1) << 1) << (31 - shift))


@compiled()
def with_offset(offsets: jax.Array, window: jax.Array, slot: int) -> jax.Array:
    """``offsets`` with the place of the window's lowest set bit in its five-bit ``slot``."""
    # A float's exponent gives the place. With no bit left it gives 1, which is harmless.
    lowest = (window & -window).astype(np.int32).astype(np.float32)
    place = ((jax.lax.bitcast_convert_type(lowest, np.uint32) >> 23) + 1) & 31
    return offsets | (place << jnp.uint32(5 * slot))


@compiled()
def values_at(flat: jax.Array, start: jax.Array, offsets: jax.Array) -> list[jax.Array]:
    return [gather(flat, start + ((offsets >> 5 * slot) & 31)) for slot in range(OFFSETS_IN_WORD)]


def lowest_place(window: jax.Array) -> jax.Array:
    """The place of the lowest set bit, or 32 if there is none."""
    return jax.lax.population_count(~window & (window - 1))


def select(words: jax.Array, rank: jax.Array, bit: bool, unroll: bool) -> jax.Array:
    """The position of the label equal to ``bit`` that has ``rank`` like it before it."""
    ones = count_ones(words)
    before = jnp.cumsum(ones, axis=1) - ones
    depth = (words.shape[1] * WORD - 1).bit_length()

    def refine(level: jax.Array, position: jax.Array) -> jax.Array:
        trial = position + (np.uint32(1 << (depth - 1)) >> jnp.uint32(level))
        trial = jnp.minimum(trial, words.shape[1] * WORD - 1)
        below = _word_at(words, trial >> 5) & ((np.uint32(1) << (trial & 31)) - 1)
        count = _word_at(before, trial >> 5) + count_ones(below)
        count = count if bit else trial.astype(np.int32) - count
        return jnp.where(count <= rank, trial, position)

    return jax.lax.fori_loop(0, depth, refine, jnp.zeros_like(rank, np.uint32), unroll=unroll)


def _word_at(words: jax.Array, index: jax.Array) -> jax.Array:
    row = lane_index(index, 0) * words.shape[1] + index
    return gather(words.ravel(), row * words.shape[2] + lane_index(index, 2))
