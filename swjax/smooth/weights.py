"""Signed weights over the pooled rows, for the samples themselves and for resamples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array, default_float


class Contrast(NamedTuple):
    """The difference of two empirical measures.

    The weights are whole numbers, so that shared points cancel exactly. A norm of them is
    ``total`` times too large.

    Attributes:
        first, second: The weight of one draw in each measure.
    """

    first: jax.Array
    second: jax.Array
    total: jax.Array

    def weights(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """The weights, given how often each row was drawn for each measure."""
        return first * self.first - second * self.second


def contrast_of(n: Array, m: Array) -> Contrast:
    """For measures of ``n`` and of ``m`` draws. With m = 0 the second has no weight."""
    common = jnp.gcd(n, m)
    first, second = ((size // common).astype(default_float()) for size in (m, n))
    first = jnp.maximum(first, 1)
    return Contrast(first, second, first * n)


def count_draws(drawn: jax.Array, counted: jax.Array) -> jax.Array:
    """How often each row comes up among the draws that count. There is one draw for each row."""
    return jnp.zeros(len(drawn), np.int32).at[drawn].add(counted.astype(np.int32))
