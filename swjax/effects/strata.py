"""The rows that are compared with each other under strata, and folds that respect them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.randomness import random_below
from swjax.core.sorting import tie_groups
from swjax.core.xp import unsort
from swjax.permutation.draws import random_order


class Strata(NamedTuple):
    """Three nested sets of rows. For each row, each array gives the first row of its set.

    Attributes:
        block: The rows that are compared with each other, as a rule one stratum. A stratum with
            one unit on a side, such as a pair, cannot tell a difference from noise. All such
            strata form one block, in which their margins are compared.
        cell: One side of a block, or all of it if its units hold both samples.
        unit: The rows that are held out together: a cluster, or a stratum that shares its block.
    """

    block: jax.Array
    cell: jax.Array
    unit: jax.Array


def deal_folds(key: jax.Array, strata: Strata, mask: jax.Array, num: int) -> jax.Array:
    """Each row's fold, from a private key. A fold has both samples of a block, or neither."""
    row = jnp.arange(len(mask), dtype=np.int32)
    # The draws go by the count of real rows, so that the others change nothing.
    counter = jnp.cumsum(mask, dtype=np.int32)
    cell = jnp.where(mask & (strata.unit == row), strata.cell, len(row))
    order = random_order(key, cell, counter)
    first, last = tie_groups(cell[order])
    turn, size = unsort(jnp.stack([row - first, last - first + 1]), jnp.stack([order, order]))
    sizes = jnp.where(mask, size[strata.unit], num)
    filled = jax.ops.segment_min(sizes, strata.block, len(row)).clip(1, num)[strata.block]
    start = random_below(key, counter[strata.block], 1, jnp.int32(num))
    return (start + turn[strata.unit] % filled) % num
