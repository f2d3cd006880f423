"""Labels packed into words: bit ``j`` of word ``w`` stands for position ``32 * w + j``."""

import jax
import jax.numpy as jnp
import numpy as np

WORD = 32


def num_words(num_bits: int) -> int:
    return -(-num_bits // WORD)


def pad_to_multiple(
    array: jax.Array, multiple: int, axis: int, mode: str = "constant"
) -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, mode=mode)


def pack(labels: jax.Array) -> jax.Array:
    """(..., N) bool to (..., ceil(N / 32)) uint32."""
    bits = pad_to_multiple(labels, WORD, -1).reshape(*labels.shape[:-1], -1, WORD)
    place = jnp.broadcast_to(jnp.arange(WORD, dtype=np.uint32), bits.shape)
    return (bits.astype(np.uint32) << place).sum(axis=-1, dtype=np.uint32)


def unpack(words: jax.Array, num_bits: int) -> jax.Array:
    """The inverse of ``pack``."""
    place = jnp.broadcast_to(jnp.arange(WORD, dtype=np.uint32), (*words.shape, WORD))
    bits = (words[..., None] >> place) & 1
    return bits.reshape(*words.shape[:-1], -1)[..., :num_bits].astype(bool)


def leading_ones(count: int, length: int) -> jax.Array:
    """``length`` words in which the first ``count`` positions are set."""
    whole, rest = divmod(count, WORD)
    word = jnp.arange(length)
    return jnp.where(word < whole, ~np.uint32(0), (word == whole) * np.uint32(2**rest - 1))


def count_ones(words: jax.Array) -> jax.Array:
    return jax.lax.population_count(words).astype(np.int32)


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """``table[index]`` for an index known to be in range, without NumPy's wrapping and checks."""
    kept = tuple(range(index.ndim, index.ndim + table.ndim - 1))
    numbers = jax.lax.GatherDimensionNumbers(kept, (0,), (0,))
    sizes = (1, *table.shape[1:])
    return jax.lax.gather(table, index[..., None], numbers, sizes, mode="promise_in_bounds")


def reorder(labels: jax.Array, order: jax.Array, length: int) -> jax.Array:
    """Pack (splits, words) labels again in each slice's order, as (slices, length, splits).

    Bits past the end of the order are arbitrary.
    """
    order = jnp.pad(order.astype(np.uint32), ((0, 0), (0, length * WORD - order.shape[1])))
    # The barriers keep this one vectorised pass; fused with its neighbours it is far slower.
    # Flattening makes the transpose move the data, where XLA would only relabel the layout.
    flat, order = jax.lax.optimization_barrier((labels.T.ravel(), order.reshape(-1, length, WORD)))
    labels = flat.reshape(-1, len(labels))
    words = jnp.zeros((len(order), length, labels.shape[1]), np.uint32)
    for rows in reversed(jnp.unstack(order, axis=2)):
        words = _push_label(words, labels, rows)
    return jax.lax.optimization_barrier(words)


@jax.jit  # XLA inlines it, and JAX traces it once and not 32 times
def _push_label(words: jax.Array, labels: jax.Array, rows: jax.Array) -> jax.Array:
    return (words + words) | ((take(labels, rows >> 5) >> (rows & 31)[..., None]) & 1)
