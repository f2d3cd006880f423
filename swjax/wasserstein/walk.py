"""W_1 for every split, as one walk along the sorted values.

W_1 is the sum over sorted positions of |F - G| times the gap to the next value. A lane, one
for each (slice, segment, split), carries F - G through a segment, 32 positions a step.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import WORD, Labels, count_ones, num_words
from swjax.core.numerics import multiply_divmod, pad_to_multiple


def walk_distances(
    values: jax.Array, order: jax.Array, labels: Labels, segments: int, skip_padding: bool
) -> jax.Array:
    """W_1 from (slices, N) values sorted by ``order``. Padding comes last, with no gaps.

    ``skip_padding`` ends the loop early, which on a GPU would make each step wait for the host.
    """
    num_slices, size = values.shape
    length = -(-num_words(size) // segments)
    words = labels.in_order(order, segments * length).reshape(num_slices, segments, length, -1)
    gaps = pad_to_multiple(jnp.diff(values, append=values[:, -1:]), segments * length * WORD, 1)
    gaps = gaps.reshape(num_slices, segments, length, WORD)

    # After t positions, c of them set, F - G is (c * total - t * n) / (n * m). The numerator
    # can overflow, so t * n / total comes from a table, as a quotient and a remainder.
    total = labels.n[0] + labels.m[0]
    positions = WORD * jnp.arange(segments * length, dtype=np.int32).reshape(segments, length, 1)
    quotient, remainder = multiply_divmod(jnp.minimum(positions, total), labels.n, total)
    rise, fall = labels.m.astype(values.dtype), -labels.n.astype(values.dtype)

    def step(index: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        count, area = state
        word, gap = words[:, :, index], gaps[:, :, index]
        surplus = (count - quotient[:, index]).astype(values.dtype)
        height = surplus * total.astype(values.dtype) - remainder[:, index].astype(values.dtype)
        strip = jnp.zeros_like(area)
        for j in range(WORD):
            height = height + jnp.where(word & np.uint32(1 << j) != 0, rise, fall)
            strip = strip + jnp.abs(height) * gap[:, :, j, None]
        return count + count_ones(word), area + strip

    before = jnp.zeros_like(words[:, :, 0], np.int32)
    if segments > 1:
        within = count_ones(words).sum(axis=2, dtype=np.int32)
        before = jnp.cumsum(within, axis=1) - within
    stop = jnp.minimum(length, num_words(total)) if skip_padding else np.int32(length)
    start = before, jnp.zeros_like(before, values.dtype)
    _, area = jax.lax.fori_loop(np.uint32(0), stop.astype(np.uint32), step, start)
    return area.sum(axis=1) / (rise * -fall)
