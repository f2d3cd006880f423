"""Changes that point opposite ways in different strata, and so cancel in a sum over all rows.

The strata are dealt into a few sets. Each set has its own gap, and their squares are added.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.evidence import score_of_sums

_SETS = 8
SLICES = 2 * _SETS
"""How many slices a column gains: its level and its spread in each set."""
WEIGHTS = 0.2, 0.05
"""How likely those two changes are, beside shapes whose weights sum to 1."""


def within_strata(values: jax.Array, pooled: Shuffled) -> jax.Array:
    """(N, d) values less their stratum's mean, which needs no labels to find."""
    means = _total(values, pooled) / jnp.maximum(stratum_sizes(pooled), 1)[:, None]
    return (values - means.astype(values.dtype)) * pooled.real[:, None]


def stratum_sizes(pooled: Shuffled) -> jax.Array:
    """(N,) the number of rows in each row's stratum."""
    return _total(pooled.real.astype(np.int32), pooled)


def stratum_signs(pooled: Shuffled) -> jax.Array:
    """(sets, N) ±1 in the set that a row's stratum is in, and 0 in the others."""
    # Strata that hold one sample add nothing, so they are dealt last.
    mixed = (pooled.share > 0) & (pooled.share < 1)
    number = pooled.stratum + len(mixed) * ~mixed
    used = jnp.zeros(2 * len(mixed), np.int32).at[number].max(pooled.real.astype(np.int32))
    turn, place = jnp.divmod(jnp.cumsum(used)[number] - 1, _SETS)
    # Irregular signs keep strata that share a set from cancelling by any simple pattern.
    odd = jax.lax.population_count((turn * (place + 3)).astype(np.uint32) * np.uint32(0x9E3779B9))
    return (place == jnp.arange(_SETS)[:, None]) * (1 - 2 * (odd & 1).astype(np.int8))


def crossover_slices(within: jax.Array, signs: jax.Array) -> jax.Array:
    """(SLICES, columns, rows) from (columns, rows) values within their strata."""
    both = jnp.stack([within, abs(within)])[:, None] * signs[:, None].astype(within.dtype)
    return both.reshape(SLICES, *within.shape)


def crossover_scores(squares: jax.Array) -> jax.Array:
    """(2, columns, splits) z-scores from those slices' squared ones, which the pilot leads."""
    sums = squares.reshape(2, _SETS, -1, squares.shape[-1]).sum(axis=1)
    return jax.vmap(score_of_sums)(sums)


def _total(values: jax.Array, pooled: Shuffled) -> jax.Array:
    return jax.ops.segment_sum(values, pooled.stratum, len(pooled.real))[pooled.stratum]
