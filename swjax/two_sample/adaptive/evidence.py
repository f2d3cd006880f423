"""From slices to one comparable score for each view and split.

Every step treats the observed split as it treats the others, which keeps the test exact.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from swjax.distances import sort_with_order
from swjax.numerics import matmul
from swjax.permutation.kernel import slice_distances
from swjax.permutation.labels import Splits
from swjax.two_sample.adaptive.views import View
from swjax.two_sample.pairwise import map_splits

# Standardised statistics this close count as tied; their rounding is ten times smaller.
TIE = 1e-3


def slice_statistics(
    views: list[View], slices: list[jax.Array], labels: jax.Array, splits: Splits
) -> list[jax.Array]:
    """Each view's (slices, splits) squared distances, from one pass for each way to compare."""

    def mean_gaps(values: jax.Array) -> jax.Array:
        # Taking off one entry makes a constant slice exactly zero.
        values = values - values[:, :1]
        return map_splits(lambda a, b: matmul(values, a - b), labels, splits, values.dtype).T

    passes: dict[str, Callable] = {
        "means": mean_gaps,
        "transport": lambda values: slice_distances(values, labels, splits.n, 2),
    }
    found: dict[tuple[str, Callable], jax.Array] = {}
    for compare, distances in passes.items():
        # Views that differ only in their pooling share their slices.
        own = {v.slices: s for v, s in zip(views, slices, strict=True) if v.compare == compare}
        edges = np.cumsum([len(values) for values in own.values()])[:-1]
        parts = jnp.split(distances(jnp.concatenate(list(own.values()))), edges)
        found |= {(compare, function): part for function, part in zip(own, parts, strict=True)}
    return [found[view.compare, view.slices] ** 2 for view in views]


def standardise(statistics: jax.Array) -> jax.Array:
    """Non-negative statistics as z-scores over the splits, which are the last axis."""
    mean = statistics.mean(axis=-1, keepdims=True)
    relative = statistics / jnp.where(mean > 0, mean, 1) - (mean > 0)
    # Some slices have one statistic for all splits. The floor keeps their rounding from counting.
    return relative / jnp.sqrt(jnp.mean(relative**2, axis=-1, keepdims=True) + 1e-4)


def pool_slices(statistics: jax.Array, pooling: str) -> jax.Array:
    """One statistic for each split, on the scale of a z-score."""
    if pooling == "total":
        return standardise(statistics.sum(axis=0))
    if pooling == "many":
        return standardise(statistics).sum(axis=0) / len(statistics) ** 0.5
    return 2 * jax.nn.logsumexp(standardise(statistics) / 2, axis=0)


def inverse_pvalues(pooled: jax.Array) -> jax.Array:
    """1 / p for each view and split, from (views, splits) pooled statistics."""
    ordered, total = sort_with_order(pooled)[0], pooled.shape[1]
    as_large = total - jax.vmap(jnp.searchsorted)(ordered, pooled - TIE)
    # Ranks stop at 1. Extending the tail past the runner-up lets one clear view beat all the
    # splits that lead another view by chance, so the smallest p-value stays within reach.
    lead = jnp.maximum(pooled - ordered[:, -2:-1] - TIE, 0) / (pooled.std(1, keepdims=True) + TIE)
    return total / as_large.astype(pooled.dtype) * jnp.exp(jnp.minimum(lead, 40))
