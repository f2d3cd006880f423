"""Every design in one form: rows follow their unit, and units are shuffled within strata.

Free rows are units of one in a single stratum, and pairs are strata of two.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.core.sorting import runs, tie_groups
from swjax.core.xp import gather
from swjax.inputs import pad_rows

MANY = 2**24
"""Counts of splits stop here, which is above any number of permutations."""
_FEW, _MOST_CHOSEN = 467, 15  # 467 choose 3, and 28 choose 14, are both over MANY.


class Layout(NamedTuple):
    """Units are numbered by stratum, those of x first. All arrays have one length, N.

    Attributes:
        mask: Whether each row takes part.
        unit: Each row's unit.
        remaining: For each unit, the units from it to the end of its stratum. 0 for padding.
        quota: For the first unit of a stratum, how many of its units are in x. Otherwise 0.
    """

    mask: Array
    unit: Array
    remaining: Array
    quota: Array

    def padded(self, capacity: int) -> "Layout":
        return Layout(*(pad_rows(array, capacity) for array in self))

    def strata(self) -> tuple[Array, Array, Array]:
        """For each unit: its stratum's first unit, its units in x, and all its units."""
        first, _ = runs(self._opens())
        return first, self.quota[first], self.remaining[first]

    def is_symmetric(self) -> Array:
        """Whether swapping the samples is one of the splits."""
        return (~self._opens() | (2 * self.quota == self.remaining)).all()

    @staged()
    def num_splits(self) -> Array:
        """The number of splits, or ``MANY`` if there are more."""
        size = self.remaining * self._opens()
        fewer = xp.minimum(self.quota, size - self.quota)
        few = size.clip(max=_FEW)
        # Among more units than the table has, three or more can be chosen in too many ways.
        ways = gather(_binomials().ravel(), few * _MOST_CHOSEN + fewer.clip(max=_MOST_CHOSEN - 1))
        size = size.clip(max=MANY).astype(np.float32)
        pairs = (size // 2) * (size - 1 + size % 2)
        ways = xp.where(fewer == 1, size, xp.where(fewer == 2, pairs, ways))
        with np.errstate(over="ignore"):
            return xp.minimum(ways.prod(), MANY).astype(np.int32)

    def _opens(self) -> Array:
        return xp.concatenate([np.ones(1, bool), self.remaining[:-1] <= 1])


class Roles(NamedTuple):
    """For each row, what follows from the layout.

    Attributes:
        rank: How many rows take part, up to this one.
        share: The share of splits that put it in x.
    """

    rank: Array
    stratum: Array
    share: Array
    in_x: Array


@staged()
def roles_in(layout: Layout) -> Roles:
    stratum, units_in_x, units = (of_unit[layout.unit] for of_unit in layout.strata())
    share = xp.where(layout.mask, units_in_x / xp.maximum(units, 1), 0)
    in_x = layout.mask & (layout.unit - stratum < units_in_x)
    return Roles(xp.cumsum(layout.mask, dtype=np.int32), stratum, share, in_x)


@cache
def _binomials() -> np.ndarray:
    return comb(*np.indices((_FEW + 1, _MOST_CHOSEN))).round().clip(max=MANY).astype(np.float32)


@staged()
def first_appearance(ids: Array, mask: Array) -> Array:
    """For each row, the first real row with its id, so that no draw depends on the ids' form."""
    order = xp.lexsort((~mask, ids))
    return order[tie_groups(ids[order])[0]][xp.argsort(order)].astype(np.int32)


@staged()
def lay_out(in_x: Array, mask: Array, stratum: Array = None, cluster: Array = None) -> Layout:
    """The layout of rows, x first, whose strata and clusters are named by their first rows."""
    size = len(mask)
    position = xp.arange(size, dtype=np.int32)
    if stratum is None and cluster is None:
        quota = xp.where(position == 0, in_x.sum(dtype=np.int32), 0)
        unit = xp.where(mask, xp.cumsum(mask, dtype=np.int32) - 1, 0)
        return Layout(mask, unit, xp.maximum(mask.sum(dtype=np.int32) - position, 0), quota)

    # A unit's first row stands for it.
    leader = position if cluster is None else cluster
    rank = xp.where(mask & (leader == position), 0 if stratum is None else stratum, size)
    order = xp.argsort(rank, stable=True)
    used, (first, last) = rank[order] < size, tie_groups(rank[order])
    of_x = in_x[order] & used
    so_far = xp.cumsum(of_x, dtype=np.int32)
    return Layout(
        mask=mask,
        unit=xp.where(mask, xp.argsort(order)[leader], 0).astype(np.int32),
        remaining=xp.where(used, last - position + 1, 0),
        quota=xp.where(first == position, so_far[last] - so_far + of_x, 0),
    )
