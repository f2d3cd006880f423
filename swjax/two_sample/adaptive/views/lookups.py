"""How a column differs from that of the rows next to it in the order of another.

One column often fixes another by no formula, as a region fixes its tax rate. No regression finds
that, but Chatterjee's (2021) coefficient does, from the steps between neighbours.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.xp import gather, stable_order, unsort
from swjax.two_sample.adaptive.pool import Pool, Rows
from swjax.two_sample.adaptive.views.family import Block, Family, View

_REFERENCE_ROWS, _LOOKUPS = 768, 16
_NEIGHBOURS = np.array([-2, -1, 1, 2], np.int32)


class Lookups(NamedTuple):
    """The columns that others fix best, and those others."""

    targets: jax.Array
    keys: jax.Array


def fit(pool: Pool) -> tuple[Lookups, list[Block]]:
    rows, places = pool.rows.first(_REFERENCE_ROWS), pool.core.places
    z = pool.core.of(rows.values.scores)
    # The last order is the shuffled one, in which no column says anything of another.
    orders = jnp.concatenate([_order_of(z, rows.mask), rows.number[None]])
    steps = abs(jnp.diff(gather(z.T, orders), axis=1)) * rows.mask[1:, None]
    steps = steps.sum(axis=1) + 2
    # The second term takes off what chance could give.
    fixed = jnp.log(steps[-1] / steps[:-1]) - 3 * jax.lax.rsqrt(steps[-1])
    fixed = fixed.clip(0, 4) * (pool.pair_weights(pool.core) > 0)
    if rows.within is not None:  # Columns that no stratum varies in would give only noise.
        varies = (abs(pool.core.of(rows.within)) > 1e-5).any(axis=1)
        fixed *= varies | varies[:, None]
    strength = fixed.max(axis=0) * pool.of_columns(pool.core).weights
    strength, targets = jax.lax.top_k(strength, min(len(z), _LOOKUPS))
    keys = gather(fixed.argmax(axis=0), targets).astype(np.int32)
    columns = gather(places, jnp.stack([targets, keys]))
    return Lookups(*columns), [
        Block({"lookups": strength}, columns),
        Block({"loose lookups": strength}, columns),
    ]


def lines(lookups: Lookups, rows: Rows) -> jax.Array:
    """Each row's mean step from its neighbours, and its smallest."""
    targets, keys = (gather(rows.values.scores, places) for places in lookups)
    order = _order_of(keys, rows.mask)
    targets = jnp.take_along_axis(targets, order, axis=1, mode="promise_in_bounds")
    count = rows.mask.sum(dtype=np.int32)
    beside = jax.lax.rem(rows.number + _NEIGHBOURS[:, None] + count, count)
    steps = targets[:, None] - targets.at[:, beside].get(mode="promise_in_bounds")
    both = jnp.concatenate([steps.mean(axis=1), abs(steps).min(axis=1)])
    return unsort(both, jnp.tile(order, (2, 1)))


def slices(lookups: Lookups, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    return [ranked]


def _order_of(scores: jax.Array, mask: jax.Array) -> jax.Array:
    """Ties keep their shuffled order. Scores take few enough values to be sorted as integers."""
    keys = jnp.where(mask, (scores * 2**24).astype(np.int32), 2**30)
    return stable_order(keys)


FAMILY = Family(
    dict.fromkeys(["lookups", "loose lookups"], View("residuals", "lookup")),
    fit,
    slices,
    lines,
)
