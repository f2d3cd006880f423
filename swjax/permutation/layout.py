"""Every design in one form: rows follow their unit, and units are shuffled within strata.

Free rows are units of one in a single stratum, and pairs are strata of two.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from swjax.inputs import pad_rows
from swjax.numerics import is_traced, multiply_divmod, namespace, numpy_or_jit
from swjax.sorting import runs, tie_groups

MANY = 2**24
"""Counts of splits stop here, which is above any number of permutations."""


class Layout(NamedTuple):
    """Units are numbered by stratum, those of x first. All arrays have one length, N.

    Attributes:
        real: Whether each row takes part.
        unit: Each row's unit.
        remaining: For each unit, the units from it to the end of its stratum. 0 for padding.
        quota: For the first unit of a stratum, how many of its units are in x. Otherwise 0.
    """

    real: Any
    unit: Any
    remaining: Any
    quota: Any

    def padded(self, capacity: int) -> "Layout":
        return Layout(*(pad_rows(array, capacity) for array in self))

    def strata(self) -> tuple[Any, Any, Any]:
        """For each unit: its stratum's first unit, its units in x, and all its units."""
        first, _ = runs(self._opens())
        return first, self.quota[first], self.remaining[first]

    def is_symmetric(self) -> Any:
        """Whether swapping the samples is one of the splits."""
        return (~self._opens() | (2 * self.quota == self.remaining)).all()

    @numpy_or_jit()
    def num_splits(self) -> Any:
        """The number of splits, or ``MANY`` if there are more."""
        size = self.remaining * self._opens()
        fewer = namespace(self).minimum(self.quota, size - self.quota)
        # 28 choose 14 is over MANY already.
        if not is_traced(self):
            pairs = zip(size[fewer > 0][:25].tolist(), fewer[fewer > 0].tolist(), strict=False)
            return np.int32(min(MANY, math.prod(math.comb(n, min(k, 14)) for n, k in pairs)))
        ways = jnp.ones_like(size)
        for k in range(1, 15):
            factor = size - (k - 1)
            fits = ways.astype(np.float32) * factor < k * float(MANY)
            more = jnp.where(fits, multiply_divmod(ways, factor, np.int32(k))[0], MANY)
            ways = jnp.where(k <= fewer, more, ways)
        return jnp.minimum(ways.astype(np.float32).prod(), MANY).astype(np.int32)

    def _opens(self) -> Any:
        return namespace(self).concatenate([np.ones(1, bool), self.remaining[:-1] <= 1])


@numpy_or_jit()
def first_appearance(ids: Any, real: Any) -> Any:
    """For each row, the first real row with its id, so that no draw depends on the ids' form."""
    xp = namespace(ids, real)
    order = xp.lexsort((~real, ids))
    return order[tie_groups(xp.asarray(ids)[order])[0]][xp.argsort(order)].astype(np.int32)


@numpy_or_jit()
def lay_out(in_x: Any, real: Any, stratum: Any = None, cluster: Any = None) -> Layout:
    """The layout of rows, x first, whose strata and clusters are named by their first rows."""
    xp, size = namespace(in_x, real, stratum, cluster), len(real)
    position = xp.arange(size, dtype=np.int32)
    if stratum is None and cluster is None:
        quota = xp.where(position == 0, in_x.sum(dtype=np.int32), 0)
        unit = xp.where(real, xp.cumsum(real, dtype=np.int32) - 1, 0)
        return Layout(real, unit, xp.maximum(real.sum(dtype=np.int32) - position, 0), quota)

    # A unit's first row stands for it.
    leader = position if cluster is None else cluster
    rank = xp.where(real & (leader == position), 0 if stratum is None else stratum, size)
    order = xp.argsort(rank, stable=True)
    used, (first, last) = rank[order] < size, tie_groups(rank[order])
    of_x = xp.asarray(in_x)[order] & used
    so_far = xp.cumsum(of_x, dtype=np.int32)
    return Layout(
        real=real,
        unit=xp.where(real, xp.argsort(order)[leader], 0).astype(np.int32),
        remaining=xp.where(used, last - position + 1, 0),
        quota=xp.where(first == position, so_far[last] - so_far + of_x, 0),
    )
