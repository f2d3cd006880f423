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


def within_strata(values: jax.Array, pooled: Shuffled) -> jax.Array:
    """(N, d) values less their stratum's mean, which needs no labels to find."""
    means = _total(values, pooled) / jnp.maximum(stratum_sizes(pooled), 1)[:, None]
    return (values - means.astype(values.dtype)) * pooled.mask[:, None]


def stratum_sizes(pooled: Shuffled) -> jax.Array:
    """(N,) the number of rows in each row's stratum."""
    return _total(pooled.mask.astype(np.int32), pooled)


def stratum_signs(pooled: Shuffled) -> jax.Array:
    """(sets, N) ±1 in the set that a row's stratum is in, and 0 in the others."""
    # A stratum's own number follows the order of x's rows, which may follow their values. So the
    # strata are dealt as they come up among the shuffled rows.
    row = jnp.arange(len(pooled.mask), dtype=np.int32)
    mixed = pooled.mask & (pooled.share > 0) & (pooled.share < 1)
    first = jax.ops.segment_min(jnp.where(mixed, row, row[-1]), pooled.stratum, len(row))
    first = first[pooled.stratum]
    turn, place = jnp.divmod(jnp.cumsum(first == row)[first] - 1, _SETS)
    # Irregular signs keep strata that share a set from cancelling by any simple pattern.
    odd = jax.lax.population_count((turn * (place + 3)).astype(np.uint32) * np.uint32(0x9E3779B9))
    return (place == jnp.arange(_SETS)[:, None]) * (1 - 2 * (odd & 1).astype(np.int8))


def crossover_slices(within: jax.Array, signs: jax.Array) -> jax.Array:
    """(SLICES, columns, rows) from (columns, rows) values within their strata."""
    both = jnp.stack([within, abs(within)])[:, None] * signs[:, None].astype(within.dtype)
    return both.reshape(SLICES, *within.shape)


def crossover_squares(squares: jax.Array) -> jax.Array:
    """(2, columns, splits) squared z-scores from those slices' own, which the pilot leads."""
    sums = squares.reshape(2, _SETS, -1, squares.shape[-1]).sum(axis=1)
    return jnp.maximum(jax.vmap(score_of_sums)(sums), 0) ** 2


def _total(values: jax.Array, pooled: Shuffled) -> jax.Array:
    return jax.ops.segment_sum(values, pooled.stratum, len(pooled.mask))[pooled.stratum]
