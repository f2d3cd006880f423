"""Match the quantiles of two measures on the line, whatever the values are."""

from typing import NamedTuple

import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.numerics import Array, float_bits


class Matching(NamedTuple):
    """The pieces on which two quantile functions are constant: a rank in each, and a mass.

    The ranks are None where piece i is the i-th value of both.
    """

    first: Array
    second: Array
    mass: Array

    def moves(self, u: Array, v: Array) -> Array:
        """How far each piece moves, between values that are sorted along the last axis."""
        if self.first is None:
            return u - v
        return _at(u, self.first) - _at(v, self.second)


def match_uniform(n: int, m: int, dtype: DTypeLike) -> Matching:
    """Equal weights: the steps fall on multiples of 1 / (n * m), counted in int64."""
    if n == m:
        return Matching(None, None, np.full(n, 1 / n, dtype))
    steps = np.arange(n, dtype=np.int64) * m, np.arange(1, m, dtype=np.int64) * n
    edges = np.sort(np.concatenate(steps), stable=True)  # This merges the two runs.
    first, second = ((edges // step).astype(np.int32) for step in (m, n))
    return Matching(first, second, (np.diff(edges, append=n * m) / (n * m)).astype(dtype))


def match_weighted(u_weights: Array, v_weights: Array) -> Matching:
    """For (slices, rows) weights in the order of their values.

    A step in the upper half is placed by the mass above it, since a sum near 1 would lose a small
    weight. So a step's place is its half, plus a signed height.
    """
    heights = xp.concatenate([_heights(u_weights), _heights(v_weights)], axis=-1)
    # Among floats' bits, the negative ones come first and in reverse. So this puts them last.
    bits = float_bits(xp.stop_gradient(heights))
    merged = xp.stable_order(xp.where(bits < 0, ~bits, bits + np.iinfo(bits.dtype).min))
    heights, size = xp.take_along(heights, merged), u_weights.shape[-1]
    # A piece belongs to the first value of each sample whose step has not been passed yet.
    from_u = (merged < size).astype(np.int32)
    passed_u = xp.cumsum(from_u, axis=-1, dtype=np.int32) - from_u
    passed_v = xp.arange(merged.shape[-1], dtype=np.int32) - passed_u

    def steps(heights: Array) -> Array:
        return xp.diff(heights, prepend=xp.zeros_like(heights[:, :1]))

    turns = steps(xp.signbit(heights).astype(heights.dtype))
    # Steps of the two samples that only rounding parts are one step. The sliver between them would
    # cross a whole gap, and so outweigh the true distance between samples that nearly coincide.
    gaps = xp.stop_gradient(steps(heights) + turns)
    is_sliver = (steps(from_u) != 0) & (gaps < 4 * np.finfo(gaps.dtype).eps * abs(heights))
    mass = steps(heights) + turns - steps(xp.where(is_sliver, gaps, 0))
    return Matching(
        xp.minimum(passed_u, size - 1),
        xp.minimum(passed_v, v_weights.shape[-1] - 1),
        xp.where(mass < 0, 0, mass),  # The sums from the two ends may overlap by their rounding.
    )


def _heights(weights: Array) -> Array:
    """For each value, the share of the mass up to it, or else minus the share beyond it."""
    below = xp.cumsum(weights, axis=-1)
    above = xp.cumsum(weights[:, :0:-1], axis=-1)[:, ::-1]
    above = xp.concatenate([above, xp.zeros_like(below[:, :1])], axis=-1)
    return xp.where(below < above, below, -above) / below[:, -1:]


def _at(values: Array, ranks: Array) -> Array:
    """For ranks that all slices share, or those of each."""
    return (
        xp.take(values, ranks, -1, mode="clip") if ranks.ndim == 1 else xp.take_along(values, ranks)
    )
