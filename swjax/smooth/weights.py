"""Signed weights over the pooled rows, for the samples themselves and for resamples."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from swjax.inputs import default_float


class Contrast(NamedTuple):
    """The difference of two empirical measures, of ``n`` and of ``m`` draws.

    The weights are whole numbers, so that shared points cancel exactly. A norm of them is
    ``total`` times too large.
    """

    n: int
    m: int

    @property
    def total(self) -> float:
        return float(math.lcm(self.n, self.m))

    @property
    def rate(self) -> float:
        """The factor under which the distance has a limit law."""
        return math.sqrt(self.n * self.m / (self.n + self.m))

    def of_counts(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """The weights, given how often each row was drawn for each measure."""
        first, second = first.astype(default_float()), second.astype(default_float())
        return first * (self.total / self.n) - second * (self.total / self.m)

    def of_labels(self, labels: jax.Array) -> jax.Array:
        return self.of_counts(labels, ~labels)

    def of_stacked(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """The weights, given counts over the rows of x and counts over the rows of y."""
        return self.of_counts(jnp.pad(first, (0, len(second))), jnp.pad(second, (len(first), 0)))

    def observed(self) -> jax.Array:
        return self.of_labels(jnp.arange(self.n + self.m) < self.n)


def bootstrap_counts(key: jax.Array, num_draws: int, num_rows: int) -> jax.Array:
    """How often each row comes up in draws with replacement."""
    return jnp.bincount(jax.random.randint(key, (num_draws,), 0, num_rows), length=num_rows)
