"""W_1 for every split, as one walk along the sorted values.

W_1 is the sum over sorted positions of |F - G| times the gap to the next value. A lane, one
for each (slice, segment, split), carries F - G through a segment, 32 positions a step.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.permutation.bits import WORD, count_ones, num_words, pad_to_multiple, reorder


def walk_distances(
    values: jax.Array, order: jax.Array, labels: jax.Array, n: int, segments: int
) -> jax.Array:
    """W_1 from (slices, N) values sorted by ``order``, and packed labels with n bits set."""
    num_slices, total = values.shape
    length = -(-num_words(total) // segments)
    words = reorder(labels, order, segments * length).reshape(num_slices, segments, length, -1)
    gaps = pad_to_multiple(jnp.diff(values, append=values[:, -1:]), segments * length * WORD, 1)
    gaps = gaps.reshape(num_slices, segments, length, WORD)

    # After t positions, c of them set, F - G is (c * total - t * n) / (n * m). The numerator
    # can overflow, so t * n / total comes from a table, as a quotient and a remainder.
    positions = WORD * np.arange(segments * length, dtype=np.int64).reshape(segments, length)
    quotient, remainder = (jnp.asarray(t.astype(np.int32)) for t in divmod(positions * n, total))
    rise, fall = (np.asarray(step, values.dtype) for step in (total - n, -n))

    def step(index: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        count, area = state
        word, gap = words[:, :, index], gaps[:, :, index]
        surplus = (count - quotient[None, :, index, None]).astype(values.dtype)
        height = surplus * total - remainder[None, :, index, None].astype(values.dtype)
        strip = jnp.zeros_like(area)
        for j in range(WORD):
            height = height + jnp.where(word & np.uint32(1 << j) != 0, rise, fall)
            strip = strip + jnp.abs(height) * gap[:, :, j, None]
        return count + count_ones(word), area + strip

    before = jnp.zeros_like(words[:, :, 0], np.int32)
    if segments > 1:
        within = count_ones(words).sum(axis=2, dtype=np.int32)
        before = jnp.cumsum(within, axis=1) - within
    _, area = jax.lax.fori_loop(
        np.uint32(0), np.uint32(length), step, (before, jnp.zeros_like(before, values.dtype))
    )
    return area.sum(axis=1) / float(n * (total - n))
