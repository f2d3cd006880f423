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


def leading_ones(count: jax.Array | int, length: int) -> jax.Array:
    """``length`` words in which the first ``count`` positions are set."""
    return pack(jnp.arange(length * WORD) < count)


def count_ones(words: jax.Array) -> jax.Array:
    return jax.lax.population_count(words).astype(np.int32)
