"""Decide, from the data alone, which float type can tell them apart."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, float_bits
from swjax.core.xp import sort_with_order

# Rounding may reach this share of the detail that a statistic has to see.
_BLUR = 2.5e-4
_ENOUGH_VISIBLE = 12  # with this many rows in sight, splits seldom agree on all of them


class Profile(NamedTuple):
    """The pooled rows along one direction, which shows far rows and far clusters as any would.

    Attributes:
        values: The projections in order, with the padding last.
        order: The row at each place.
        distinct: Whether a row is real, and differs from the one before.
        span: The size of the largest row.
    """

    values: Array
    order: Array
    distinct: Array
    span: Array


@staged()
def profile_of(rows: Array, mask: Array) -> Profile:
    """The profile of (N, d) rows in normalised units."""
    dim = rows.shape[1]
    rows = xp.stop_gradient(rows)
    bits = float_bits(rows)
    direction, odd = _generic_weights(dim, rows.dtype)
    # Rounding may join two rows' projections, or part equal rows', but not their digests.
    values, digests = xp.row_dots(rows, direction), xp.row_dots(bits, odd)
    values, order = sort_with_order(xp.where(mask, values, np.inf))
    digests, kept = digests[order], xp.isfinite(values)
    values = xp.where(kept, values, 0)
    rounding = 8 * np.finfo(rows.dtype).eps * dim**0.5 * abs(values)
    moved = (digests[1:] != digests[:-1]) | (values[1:] - values[:-1] > rounding[1:])
    distinct = kept & xp.concatenate([kept[:1], moved])
    return Profile(
        values, order, distinct, xp.maximum(abs(values).max(), xp.maximum(rows.max(), -rows.min()))
    )


@lru_cache(maxsize=8)
def _generic_weights(dim: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """A direction, and odd integers. Their steps are irrational, so no pattern cancels in them."""
    steps = np.arange(1, dim + 1) * 0.6180339887498949 % 1
    direction = ((0.5 + steps / 2) * np.where(steps * 2**16 % 1 < 0.5, 1, -1)).astype(dtype)
    return direction, (steps * 2.0 ** (8 * dtype.itemsize - 2)).astype(
        f"int{8 * dtype.itemsize}"
    ) | 1


@staged("dtype", "power")
def is_beyond(dtype: DTypeLike, profile: Profile, power: float) -> Array:
    """Whether rounding in ``dtype`` would hide the detail from a sum of lengths to this power.

    The detail is the width that the distinct rows would fill at their median spacing. It is lost
    if it is near the rounding of the largest values, or if a few far rows make up the whole sum.
    """
    values, _, distinct, span = profile
    eps, count = float(np.finfo(dtype).eps), distinct.sum()
    gaps = xp.maximum(values[1:] - values[:-1], np.finfo(values.dtype).eps * abs(values[1:]))

    def detail_is_under(share: float) -> Array:
        return (count > 1) & (2 * (distinct[1:] & (gaps * count < share * span)).sum() >= count - 1)

    faintest = (eps / (2 * _BLUR)) ** (1 / power)
    if xp.surely(~detail_is_under(max(faintest, eps / _BLUR))):
        return np.False_
    middle = values[xp.argmax(2 * xp.cumsum(distinct) >= count)]
    visible = (distinct & (abs(values - middle) > faintest * span)).sum()
    return detail_is_under(eps / _BLUR) | (detail_is_under(faintest) & (visible < _ENOUGH_VISIBLE))


def are_too_close(dtype: DTypeLike, profile: Profile, in_x: Array, in_y: Array) -> bool:
    """Whether rounding in ``dtype`` would show in the distance between two concrete samples."""
    mask = int(in_x.sum() + in_y.sum())
    values, order = profile.values[:mask], profile.order[:mask]
    heights = np.cumsum((in_x / in_x.sum() - in_y / in_y.sum())[order])
    distance = np.sum(np.abs(heights[:-1]) * np.diff(values))
    return bool(0 < distance * _BLUR < 2 * np.finfo(dtype).eps * np.abs(values).mean())
