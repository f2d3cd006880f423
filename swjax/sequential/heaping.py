"""Marks of round and of repeated values, which ranks hardly show.

A repeat is counted among the batch's pooled rows and some earlier ones. That ignores the batch's
labels, so the mark may be bet on as any slice is.
"""

from typing import NamedTuple

import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, default_float
from swjax.core.xp import gather, sort_with_order, unsort
from swjax.two_sample.adaptive.heaps import count_repeats, find_multiples

_COLUMNS, _RECENT, _FEW_VALUES = 16, 256, 10
_DECADES = np.array([[1], [0], [-1]], np.int32)  # of the steps, from that of a column's spread
VIEWS = *["round values"] * len(_DECADES), "repeats"
"""The view of each of a column's marks."""


class Heaping(NamedTuple):
    """The H columns that are watched, and the power of ten of each one's spread."""

    places: Array
    decades: Array

    @classmethod
    def fit(cls, spreads: Array, distinct: Array) -> tuple["Heaping", Array]:
        """Also gives the places again, with -1 for a column that has too few values to heap."""
        suits = distinct > _FEW_VALUES
        places = xp.argsort(~suits, stable=True)[:_COLUMNS].astype(np.int32)
        own = places.clip(max=len(spreads) - 1)
        decades = xp.floor(xp.log10(gather(spreads, own).clip(1e-30, 1e30))).astype(np.int32)
        return cls(own, decades), xp.where(gather(suits, places), places, -1)

    def nothing_recent(self) -> np.ndarray:
        return np.full((len(self.places), _RECENT), np.inf, default_float())


@staged()
def mark_heaps(
    heaping: Heaping, recent: Array, given: Array, values: Array, members: Array
) -> tuple[Array, Array]:
    """A batch's (marks, N) values between 0 and 1, and the recent values after it.

    Args:
        given, values: Its (N, D) rows in the user's units and in the fitted ones.
    """
    given, values = (gather(own.T, heaping.places) for own in (given, values))
    mask, size = members.any(axis=0), values.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        is_round = find_multiples(abs(given), 10.0 ** (heaping.decades + _DECADES)[..., None])[0]
    pooled = xp.concatenate([xp.where(mask, values, np.inf), recent], axis=1)
    ordered, order = sort_with_order(pooled)
    repeats = unsort(count_repeats(ordered, size)[0], order)[:, :size].clip(max=2) / 2

    # Up to half of the memory goes to rows at even steps through the batch.
    count = mask.sum() * members.any(axis=1).all()
    taken, slots = xp.minimum(count, _RECENT // 2), np.arange(_RECENT)
    rows = xp.searchsorted(xp.cumsum(mask), slots * (count / xp.maximum(taken, 1)), side="right")
    kept = gather(pooled.T, xp.where(slots < taken, rows, size + slots - taken)).T
    return xp.concatenate([is_round.reshape(-1, size), repeats]), kept
