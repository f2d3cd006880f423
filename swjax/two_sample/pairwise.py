"""Matrices over pairs of rows."""

import jax
import jax.numpy as jnp

from swjax.core.numerics import even_share, pad_to_multiple

_FEATURES_IN_PASS = 16
ADVICE = "This test compares all pairs of rows. Use sw_test or adaptive_test, whose cost is linear."


def squared_distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """Between each row of ``a`` and each of ``b``.

    Expanding the square into products would be faster, but would leave equal rows a rounding
    error apart.
    """
    width = even_share(a.shape[1], _FEATURES_IN_PASS)
    passes = [pad_to_multiple(rows.T, width, 0).reshape(-1, width, len(rows)) for rows in (a, b)]

    def add(total: jax.Array, features: list[jax.Array]) -> tuple[jax.Array, None]:
        return total + sum(
            (u[:, None] - v[None]) ** 2 for u, v in zip(*features, strict=True)
        ), None

    return jax.lax.scan(add, jnp.zeros((len(a), len(b)), a.dtype), passes)[0]
