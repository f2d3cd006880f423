"""Match the quantiles of two measures on the line, whatever the values are."""

from typing import NamedTuple

import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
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
        return u - v if self.first is None else u[..., self.first] - v[..., self.second]


def match_uniform(n: int, m: int) -> Matching:
    """Equal weights: the steps fall on multiples of 1 / (n * m), counted in int64."""
    edges = np.union1d(np.arange(n + 1, dtype=np.int64) * m, np.arange(m + 1, dtype=np.int64) * n)
    first, second = ((edges[:-1] // step).astype(np.int32) for step in (m, n))
    return Matching(first, second, np.diff(edges) / (n * m))


@staged()
def match_weighted(u_weights: Array, v_weights: Array) -> Matching:
    """For weights in the order of their values.

    Each half is matched from its own end, since a sum near 1 would lose a small weight.
    """
    lower, upper = _match_half(u_weights, v_weights), _match_half(u_weights[::-1], v_weights[::-1])
    upper = Matching(
        len(u_weights) - 1 - upper.first, len(v_weights) - 1 - upper.second, upper.mass
    )
    return Matching(*(xp.concatenate(halves) for halves in zip(lower, upper, strict=True)))


def _match_half(u_weights: Array, v_weights: Array) -> Matching:
    edges = xp.concatenate(
        [running / running[-1] for running in map(xp.cumsum, (u_weights, v_weights))]
    )
    # The edges are in the order of their bits, which sort faster.
    merged = xp.argsort(float_bits(edges), stable=True)
    # A piece belongs to the first value of each sample whose step has not been passed yet.
    from_u = (merged < len(u_weights)).astype(np.int32)
    passed_u = xp.cumsum(from_u, dtype=np.int32) - from_u
    passed_v = xp.arange(len(edges), dtype=np.int32) - passed_u
    edges = edges[merged]
    # Steps of the two samples that only rounding parts are one step. The sliver between them would
    # cross a whole gap, and so outweigh the true distance between samples that nearly coincide.
    gaps = xp.diff(edges, prepend=0.0)
    is_sliver = (from_u != xp.roll(from_u, 1)) & (gaps < 4 * np.finfo(edges.dtype).eps * edges)
    edges -= xp.where(is_sliver, xp.stop_gradient(gaps), 0)
    return Matching(
        xp.minimum(passed_u, len(u_weights) - 1),
        xp.minimum(passed_v, len(v_weights) - 1),
        xp.diff(xp.minimum(edges, 0.5), prepend=0.0),
    )
