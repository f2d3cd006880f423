"""Random numbers addressed by two counters, so that no draw depends on a shape or a batch.

The generator is Threefry-2x32 with 20 rounds (Salmon et al. 2011), as in JAX. JAX's own numbers
a draw by its place in the array, and on a CPU runs at half the speed.
"""

from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.numerics import Array, default_float, pad_to_multiple

# Users derive their data's keys from the key that they pass us, with counters of 0 and up.
_PRIVATE = np.uint32(0x73776A78)
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


class Purpose(IntEnum):
    """What numbers are drawn for. One key gives independent numbers for each."""

    DIRECTIONS = 1
    SPLITS = 2
    SHUFFLE = 3
    HOLD_OUT = 4
    RESAMPLES = 6
    SIMULATION = 7
    NOISE = 8
    GROUPS = 9
    INTERVAL = 11
    REFITS = 13
    THINNING = 14
    PICKS = 15


def private_key(key: jax.Array, purpose: Purpose) -> jax.Array:
    """A Threefry key, from a key of any kind, that no ``split`` or ``fold_in`` would give."""
    words = pad_to_multiple(jax.random.key_data(key).ravel(), 2, axis=0).reshape(-1, 2)
    seed = threefry(words[0], _PRIVATE, np.uint32(purpose))
    for more in words[1:]:
        seed = threefry(seed, *more)
    # Without the barrier, XLA derives the key again inside every loop that uses it.
    return jax.random.wrap_key_data(
        jax.lax.optimization_barrier(jnp.stack(seed)), impl="threefry2x32"
    )


def random_words(key: jax.Array, first: Array, second: Array) -> tuple[jax.Array, jax.Array]:
    """Two random uint32 for each pair of counters, from a private key."""
    return threefry(
        jax.random.key_data(key), *(jnp.asarray(c).astype(np.uint32) for c in (first, second))
    )


def random_below(key: jax.Array, first: Array, second: Array, bound: jax.Array) -> jax.Array:
    """An integer under ``bound`` for each pair of counters; each has its chance to 2**-32."""
    word, bound = random_words(key, first, second)[0], bound.astype(np.uint32)
    # The upper half of their 64-bit product.
    (w0, w1), (b0, b1) = ((value & 0xFFFF, value >> 16) for value in (word, bound))
    middle = w1 * b0 + ((w0 * b0) >> 16)
    return (w1 * b1 + (middle >> 16) + (((middle & 0xFFFF) + w0 * b1) >> 16)).astype(np.int32)


def random_uniform(key: jax.Array, first: Array, second: Array) -> jax.Array:
    """A float32 strictly between 0 and 1 for each pair of counters."""
    return ((random_words(key, first, second)[0] >> 8) | 1).astype(np.float32) * 2.0**-24


def random_normal(key: jax.Array, first: Array, second: Array) -> jax.Array:
    """A standard normal for each pair of counters, the same to rounding in either float type."""
    odd = (random_words(key, first, second)[0].astype(np.int32) >> 7) | 1
    return 2**0.5 * jax.lax.erf_inv(odd.astype(default_float()) * 2.0**-24)


@compiled()  # XLA inlines it; this only saves tracing it again
def threefry(seed: Any, first: Array, second: Array) -> tuple[jax.Array, jax.Array]:
    schedule = seed[0], seed[1], seed[0] ^ seed[1] ^ np.uint32(0x1BD11BDA)
    a, b = jnp.broadcast_arrays(first + schedule[0], second + schedule[1])
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            a = jax.lax.add(a, b)
            left = jax.lax.shift_left(b, np.uint32(turn))
            right = jax.lax.shift_right_logical(b, np.uint32(32 - turn))
            b = jax.lax.bitwise_xor(jax.lax.bitwise_or(left, right), a)
        a, b = a + schedule[group % 3], b + (schedule[(group + 1) % 3] + np.uint32(group))
    return a, b
