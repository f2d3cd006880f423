"""From sums over batches to e-values that hold at every look.

Put each row of a batch's smaller sample in a group with its share of the larger one's rows. Under
the null it is any of its group with equal chance, so on a slice its distance D from the group's
mean has mean 0 and a known variance σ². Then exp(tD − t²(D² + 2σ²)/6) has a mean of at most 1,
whatever the tails (Delyon 2009). By Jensen's inequality that still holds with the exponent averaged
over all groupings, which leaves exp(tS − t²V/2) for an S and a V that need only the samples' means
and variances. Its product over batches is a supermartingale, and so is any mixture over t and
slices. Ville's inequality bounds the chance that such a process ever reaches 1/α by α.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import matmul

Summed = TypeVar("Summed")

# The bet t is normal with one of these precisions, which suit changes of 0.7 to 0.003 deviations.
_PRECISIONS = np.array([2, 14, 100, 1e3, 1e4, 1e5], np.float32)
_CHANCES = np.array([0.28, 0.39, 0.18, 0.08, 0.04, 0.03], np.float32)
_LARGEST_LOG = 80.0  # Evidence stops growing at e to this power, so that float32 holds it.
# V is a difference of sums. This share of the larger is added, so that rounding cannot shrink it.
_ROUNDING = 1e-4


class Sums(NamedTuple):
    """S and V, for single slices and for each view's vector of K of them.

    Attributes:
        centres: (slices,) the middle of the samples' means, times the batch's ``weight``.
        gaps, variances: (slices,) a positive gap means that y's values are the larger.
        vectors, matrices: (views, K) and (views, K, K).
        means: (2, columns) each sample's means, for the summary, times the batch's ``weight``.
        weight: What S multiplies the difference of a batch's means by: about nm / (n + m).
    """

    centres: Array
    gaps: Array
    variances: Array
    vectors: Array
    matrices: Array
    means: Array
    weight: Array


class Total(NamedTuple, Generic[Summed]):
    """A pytree of running sums, and what rounding has kept out of them so far (Kahan 1965).

    Without that, float32 would stop adding to V after some millions of batches.
    """

    sums: Summed
    lost: Summed

    def plus(self, more: Summed) -> "Total[Summed]":
        owed = jax.tree.map(jnp.add, more, self.lost)
        sums = jax.tree.map(jnp.add, self.sums, owed)
        return Total(sums, jax.tree.map(lambda a, new, old: a - (new - old), owed, sums, self.sums))


class Grouping(NamedTuple):
    """What S and V take from a batch of given sizes. All are 0 if a sample has no row.

    Attributes:
        weight: As in ``Sums``.
        of_gap, of_variances: What V multiplies the squared difference of the means by, and the
            (2,) variances of x and y.
        shares: (2,) one over each sample's size.
    """

    weight: Array
    of_gap: Array
    of_variances: Array
    shares: Array

    @classmethod
    def of(cls, sizes: jax.Array, dtype: np.dtype) -> "Grouping":
        fewer, more = sizes.min(), sizes.max()
        each, extra = jnp.divmod(more, jnp.maximum(fewer, 1))
        # There are two kinds of group, with k rows of the larger sample in each.
        k = jnp.stack([each, each + 1]).clip(1).astype(dtype)
        count = jnp.stack([fewer - extra, extra]).astype(dtype)
        rows, of_gap = more.astype(dtype), count * k * (k + 2) / (3 * (k + 1) ** 2)
        of_larger = of_gap * (rows - k) / k + count * 2 * (k - 1) * rows / (3 * (k + 1))
        of_larger = ratio(of_larger.sum(), rows - 1)
        of_variances = jnp.where(sizes == fewer, of_gap.sum(), of_larger)
        shares = ratio(1, sizes.astype(dtype))
        return cls(jnp.sum(count * k / (k + 1)), of_gap.sum(), of_variances, shares)


class Moments(NamedTuple):
    """Some rows' parts of a batch's (..., 2) means and of its weighted second moments."""

    slice_means: jax.Array
    squares: jax.Array
    vector_means: jax.Array
    products: jax.Array
    column_means: jax.Array

    @classmethod
    def of(
        cls, slices: Array, vectors: Array, columns: Array, members: Array, grouping: Grouping
    ) -> "Moments":
        """From (..., rows) values, and (2, rows) which rows are in x and which in y."""
        shares = members.T * grouping.shares
        weights = jnp.sum(shares * grouping.of_variances, axis=1)
        return cls(
            matmul(slices, shares),
            matmul(slices**2, weights),
            matmul(vectors, shares),
            matmul(vectors * weights, vectors.mT),
            matmul(columns, shares),
        )

    def as_sums(self, grouping: Grouping) -> Sums:
        """The whole batch's S and V."""

        def s_and_v(means: jax.Array, second: jax.Array, square: Callable) -> tuple[Array, Array]:
            x, y = means[..., 0], means[..., 1]
            of_x, of_y = grouping.of_variances
            spread = (1 + _ROUNDING) * second - of_x * square(x) - of_y * square(y)
            return grouping.weight * (y - x), spread + grouping.of_gap * square(y - x)

        return Sums(
            grouping.weight * self.slice_means.mean(axis=1),
            *s_and_v(self.slice_means, self.squares, jnp.square),
            *s_and_v(self.vector_means, self.products, lambda a: a[..., None] * a[:, None]),
            grouping.weight * self.column_means.T,
            grouping.weight,
        )


def evidence_of_slices(gaps: Array, variances: Array) -> jax.Array:
    """Each slice's e-value: the mean of exp(tS − t²V/2) over the bets t."""
    precisions = _PRECISIONS[:, None]
    inverse = 1 / (variances + precisions)
    growth = jnp.exp(jnp.minimum(gaps**2 * inverse / 2, _LARGEST_LOG))
    return jnp.sum(_CHANCES[:, None] * growth * jnp.sqrt(precisions * inverse), axis=0)


def evidence_of_vectors(vectors: Array, matrices: Array) -> jax.Array:
    """For each view, a lower bound on the same mean over vectors t, which needs no inverse.

    Its quadratic form is at least what one step of descent reaches, and by Hadamard's inequality
    its determinant is at most that of the diagonal. Both are close, as the slices are uncorrelated
    among the reference rows.
    """
    precisions = _PRECISIONS[:, None]
    diagonal = jnp.diagonal(matrices, axis1=1, axis2=2)[:, None]
    steps = vectors[:, None] / (diagonal + precisions)
    slope = jnp.sum(steps * vectors[:, None], axis=2)
    curvature = jnp.sum(steps * (matmul(steps, matrices) + precisions * steps), axis=2)
    logs = (slope * ratio(slope, curvature) - jnp.log1p(diagonal / precisions).sum(axis=2)) / 2
    return jnp.sum(_CHANCES * jnp.exp(jnp.minimum(logs, _LARGEST_LOG)), axis=1)
