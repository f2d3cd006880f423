"""From the gaps between two samples' means to evidence that adds up across slices and views.

Evidence is roughly a Bayes factor: about 1 on average under the null, whatever the slices' number
and correlation. Its scales come from the pooled rows and from pilot splits, never from the splits
that are ranked. So the statistic is one fixed function of the labels, and may stop at any split.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from swjax.core.numerics import Array, Scalar
from swjax.core.xp import matmul

PILOT = 256
FOLDS = 8
TIE = 1e-3
"""Statistics on the scale of log evidence that are this close count as tied."""

_SIGNAL = 0.9  # the share of a changed slice's variance that is the change: z-scores of about 3


class Sums(NamedTuple):
    """Sums over rows, for each slice.

    Attributes:
        products: (slices, columns) the slice times each column of ``label_columns``.
        powers: (3, slices) its square, its cube and its fourth power.
    """

    products: jax.Array
    powers: jax.Array

    def plus(self, slices: jax.Array, columns: jax.Array) -> "Sums":
        """With some more rows: (slices, rows) values and their (rows, columns) labels."""
        powers = powers_of(slices, columns[:, -1])
        return Sums(self.products + matmul(slices, columns), self.powers + powers)


def powers_of(slices: jax.Array, sizes: Scalar = 1.0) -> jax.Array:
    squares = slices * sizes * slices
    return jnp.stack([squares, squares * slices, squares * slices * slices]).sum(axis=-1)


class Scales(NamedTuple):
    """How the gap on each slice varies over splits. Each field is (slices, 1).

    Attributes:
        precision: One over its variance, or 0 if the slice cannot vary.
        skew: Its skewness over its standard deviation.
        sparsity: One over the number of rows that make it up, where the sizes are about equal.
    """

    precision: jax.Array
    skew: jax.Array
    sparsity: jax.Array

    def squared_scores(self, gaps: jax.Array) -> jax.Array:
        """Squared z-scores, bent towards the exact tail of a slice that few rows fill.

        That tail is long on the side of the smaller sample, as in Bernstein's inequality. At
        equal sizes it is short: k rows all fall in x with chance 2**-k, and not exp(-k / 2).
        """
        squares = gaps**2 * self.precision
        filled = jnp.minimum(squares * self.sparsity, 1)
        gain = 1 + filled * (1 / 6 + 0.22 * filled)
        return squares * gain / (1 + jnp.maximum(self.skew * gaps, 0) / 3)


def measure_scales(
    total: Array, powers: jax.Array, count: jax.Array, share: jax.Array, pilot: Array
) -> Scales:
    """From the slices' sums and ``powers_of``, when ``share`` of ``count`` rows are in x.

    The variance is that of the (slices, splits) ``pilot`` gaps, or if None the one for free rows.
    """
    mean, (squares, cubes, fourths) = total / count, powers[..., None]
    spread, balance = squares - count * mean**2, share * (1 - share)
    if pilot is None:
        variance = spread * balance * count / (count - 1)
    else:
        variance = jnp.mean(pilot**2, axis=1, keepdims=True)
    varies = (spread > 1e-4 * squares + 1e-12) & (variance > 1e-8 * squares * balance)
    third = cubes - 3 * mean * squares + 2 * count * mean**3
    fourth = fourths - 4 * mean * cubes + 6 * mean**2 * squares - 3 * count * mean**4
    precision, per_spread = (jnp.where(varies, 1 / value, 0) for value in (variance, spread))
    return Scales(
        precision,
        skew=third * (1 - 2 * share) * per_spread * precision,
        sparsity=jnp.maximum(fourth, 0) * per_spread**2 * jnp.maximum(12 * balance - 2, 0),
    )


class Gaps(NamedTuple):
    """How far x's sum on each slice is from what the design expects.

    Attributes:
        gaps: (slices, splits), the pilot first.
        folds: (slices, folds) the parts of the gap under the first split after the pilot.
    """

    gaps: jax.Array
    folds: jax.Array
    scales: Scales


def label_columns(in_x: jax.Array, share: jax.Array, fold: jax.Array, sizes: Array) -> jax.Array:
    """For some rows: each split's labels less their expectation, then the first split after the
    pilot fold by fold, and last how many rows each stands for."""
    centred = in_x - share[:, None]
    by_fold = centred[:, PILOT, None] * (fold[:, None] == jnp.arange(FOLDS))
    return jnp.concatenate([centred, by_fold, sizes[:, None]], axis=1)


def measure_gaps(
    sums: Sums, n: jax.Array, count: jax.Array, expected: jax.Array, free: bool
) -> Gaps:
    """For splits with ``n`` of ``count`` rows in x, and ``expected`` on average."""
    last = sums.products.shape[1] - 1
    gaps, folds, total = jnp.split(sums.products, [last - FOLDS, last], axis=1)
    gaps = gaps if len(n) == 1 else gaps - total / count * (n - expected)
    pilot = None if free else gaps[:, :PILOT]
    return Gaps(gaps, folds, measure_scales(total, sums.powers, count, expected / count, pilot))


def evidence_of(squared_scores: jax.Array) -> jax.Array:
    """The evidence that each slice has changed. It keeps growing, but cannot overflow."""
    exponent = _SIGNAL / 2 * squared_scores
    beyond = jnp.maximum(exponent - 30, 0)
    return (1 - _SIGNAL) ** 0.5 * jnp.exp(jnp.minimum(exponent, 30) + 40 * beyond / (beyond + 100))


def score_of_sums(sums: jax.Array) -> jax.Array:
    """z-scores for (views, splits) sums of squares, against the pilot that leads them."""
    # The cube root of such a sum is nearly normal (Wilson and Hilferty 1931).
    roots = jnp.cbrt(sums)
    typical = roots[:, :PILOT].mean(axis=1, keepdims=True)
    spread = roots[:, :PILOT].std(axis=1, keepdims=True) + 1e-4 * typical
    return jnp.where(typical > 0, (roots - typical) / spread, -jnp.inf)


def evidence_of_excess(scores: jax.Array) -> jax.Array:
    """The evidence in z-scores of which only large ones count, which doubles it."""
    return 2 * evidence_of(jnp.maximum(scores, 0) ** 2) * jnp.exp(jnp.minimum(scores, 0))


def evidence_of_sums(sums: jax.Array) -> jax.Array:
    """The evidence in (views, splits) sums of squares, for the splits after the pilot."""
    return evidence_of_excess(score_of_sums(sums)[:, PILOT:])


def exceedances(squared_scores: jax.Array) -> jax.Array:
    """The squares of what z-scores have beyond 1.5.

    Where one slice in twenty has changed, a plain sum of squares is mostly the others' noise.
    """
    return jnp.maximum(jnp.sqrt(squared_scores) - 1.5, 0) ** 2


def evidence_of_exceedances(sums: jax.Array) -> jax.Array:
    """The evidence in (views, splits) sums of ``exceedances``, for the splits after the pilot."""
    # Such sums are often zero, so no root of them is normal. The signed root of the deviance of a
    # gamma law with the pilot's moments is, and it errs on the low side when the slices are few.
    mean, variance = (moment(sums[:, :PILOT], axis=1)[:, None] for moment in (jnp.mean, jnp.var))
    ratios = (sums[:, PILOT:] / (mean + 1e-15)).clip(1e-6)
    deviances = 2 * mean**2 / (variance + 1e-8 * mean**2 + 1e-30) * (ratios - 1 - jnp.log(ratios))
    return evidence_of_excess(jnp.sign(ratios - 1) * jnp.sqrt(deviances.clip(0))) * (mean > 0)
