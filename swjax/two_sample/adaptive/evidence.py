"""From the gaps between two samples' means to evidence that compares across views.

The scales come from the pooled rows and from pilot splits, never from the splits that are ranked.
So the statistic is one fixed function of the labels, and a run may stop at any split.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import matmul

PILOT = 256
FOLDS = 8
TIE = 1e-3
"""Statistics on the scale of a log p-value that are this close count as tied."""

_SOFTNESS = 2 * 2**0.5  # "few" takes a soft maximum of squared z-scores over this
_BANDWIDTH = 0.3  # of the pilot's smoothed tail, in its standard deviations


class Sums(NamedTuple):
    """Sums over rows, for each slice.

    Attributes:
        products: (slices, columns) the slice times each column of ``label_columns``.
        powers: (2, slices) its square and its cube.
    """

    products: jax.Array
    powers: jax.Array

    def plus(self, slices: jax.Array, columns: jax.Array) -> "Sums":
        """With some more rows: (slices, rows) values and their (rows, columns) labels."""
        squares = slices * slices * columns[:, -1]
        powers = jnp.stack([squares.sum(axis=1), (squares * slices).sum(axis=1)])
        return Sums(self.products + matmul(slices, columns), self.powers + powers)


class Gaps(NamedTuple):
    """How far x's sum on each slice is from what the design expects.

    Attributes:
        gaps: (slices, splits), the pilot first.
        folds: (slices, folds) the parts of the gap under the first split after the pilot.
        precision: (slices, 1) one over the gap's variance, or 0 if the slice cannot vary.
        skew: (slices, 1) its skewness over its standard deviation.
    """

    gaps: jax.Array
    folds: jax.Array
    precision: jax.Array
    skew: jax.Array

    def squared_scores(self) -> jax.Array:
        """Squared z-scores, lowered on the side of a long tail as in Bernstein's inequality.

        Otherwise a slice that few rows fill would lead by chance, when the sizes are unequal.
        """
        return self.gaps**2 * self.precision / (1 + jnp.maximum(self.skew * self.gaps, 0) / 3)


def label_columns(in_x: jax.Array, share: jax.Array, fold: jax.Array, real: jax.Array) -> jax.Array:
    """For some rows: each split's labels less their expectation, then the first split after the
    pilot fold by fold, and last which rows are real."""
    centred = in_x - share[:, None]
    by_fold = centred[:, PILOT, None] * (fold[:, None] == jnp.arange(FOLDS))
    return jnp.concatenate([centred, by_fold, real[:, None]], axis=1)


def measure_gaps(
    sums: Sums, n: jax.Array, count: jax.Array, expected: jax.Array, free: bool
) -> Gaps:
    """For splits with ``n`` of ``count`` rows in x, and ``expected`` on average.

    The variance is exact for ``free`` rows, and otherwise the pilot's.
    """
    products, (squares, cubes) = sums.products, sums.powers[..., None]
    mean, share = products[:, -1:] / count, expected / count
    gaps = products[:, : -FOLDS - 1]
    gaps = gaps if len(n) == 1 else gaps - mean * (n - expected)
    spread = squares - count * mean**2
    if_free = spread * share * (1 - share) * count / (count - 1)
    variance = if_free if free else jnp.mean(gaps[:, :PILOT] ** 2, axis=1, keepdims=True)
    varies = (spread > 1e-4 * squares + 1e-12) & (variance > 1e-8 * squares * share * (1 - share))
    third = cubes - 3 * mean * squares + 2 * count * mean**3
    skew = jnp.where(varies, third * (1 - 2 * share) / spread, 0)
    precision = jnp.where(varies, 1 / variance, 0)
    return Gaps(gaps, products[:, -FOLDS - 1 : -1], precision, skew * precision)


def soften(squared_scores: jax.Array) -> jax.Array:
    """About exp(score² / softness), whose sum is led by the largest, but with no overflow."""
    steep = jnp.minimum(squared_scores / _SOFTNESS, 160)
    return (1 + steep / 32) ** 32 * (1 + (squared_scores / _SOFTNESS - steep) / 8)


def log_evidence(pooled: jax.Array, is_soft: np.ndarray) -> jax.Array:
    """-log p for (views, splits) pooled statistics, against the pilot that leads them.

    The pilot's distribution gets exponential tails. That smooths over ties, and lets one clear view
    beat all the splits that lead another by chance, so the smallest p-value stays within reach.
    """
    typical = pooled[:, :PILOT].mean(axis=1, keepdims=True)
    relative = jnp.where(typical > 0, pooled / typical, 1)
    values = jnp.where(is_soft[:, None], jnp.log(relative), relative)
    pilot, values = values[:, :PILOT], values[:, PILOT:]
    width = _BANDWIDTH * pilot.std(axis=1, keepdims=True) + 1e-3
    top = pilot.max(axis=1, keepdims=True)
    heights, lead = jnp.exp((pilot - top) / width), (values - top) / width
    lifts = jnp.exp(jnp.clip(-lead, 0, 60))
    as_large = jnp.minimum(lifts[:, :, None] * heights[:, None], 1).mean(axis=2)
    return jnp.maximum(lead, 0) - jnp.log(as_large)
