"""A sliced form of W1σ, which is cheap in any dimension and at any σ.

A projection of N(0, σ²I) is N(0, σ²), so each direction gives a one-dimensional W1σ that is at
most the full one. Each is taken over a few cells, and is then linear in the weights.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri

from swjax.core.labels import Labels
from swjax.core.numerics import Array, Index, Tree
from swjax.core.xp import matmul, sort_with_order
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.smooth.cloud import Cloud
from swjax.wasserstein.directions import orthogonal_directions, slices_of

_NUM_DIRECTIONS = 128
_NUM_EDGES = 32


@dataclass(frozen=True)
class SlicedNorm(SummedStatistic):
    """The mean of W1σ over directions. It is not W1σ, so its error in ``by_split`` is infinite."""

    dim: int
    degree = 1.0

    @property
    def num_directions(self) -> int:
        return _NUM_DIRECTIONS if self.dim > 1 else 1

    def init(self, key: jax.Array, pooled: Shuffled, sigma: jax.Array) -> tuple[Cloud, Array]:
        # Beyond this only the means matter, and the features would cancel.
        cloud = Cloud(pooled.rows, pooled.mask, jnp.minimum(sigma, 32))
        return cloud, orthogonal_directions(key, self.num_directions, self.dim)

    def num_pieces(self, state: Tree, num_splits: int) -> int:
        return self.num_directions

    def empty_sums(self, state: tuple[Cloud, Tree], labels: Labels) -> tuple[jax.Array, jax.Array]:
        dtype = state[0].rows.dtype
        return jnp.zeros(labels.numbers.shape, dtype), jnp.zeros((), dtype)

    def add(self, state: Tree, labels: Labels, sums: Tree, start: Index, stop: Index) -> Array:
        cloud, directions = state
        weights = jnp.subtract(*labels.weights(cloud.rows.dtype))

        def add_direction(index: jax.Array, sums: tuple) -> tuple:
            features = _cell_integrals(slices_of(cloud.rows, directions[index]), cloud)
            norms = jnp.abs(matmul(features, weights)).sum(axis=0)
            return sums[0] + norms, sums[1] + jnp.abs(features * weights[:, 0]).sum()

        return jax.lax.fori_loop(start, stop, add_direction, sums)

    def finish(self, state: Tree, labels: Labels, sums: Tree) -> Evaluation:
        values, size = (total / self.num_directions for total in sums)
        rounding = np.finfo(values.dtype).eps * (2 * size + 100 * values[0])
        return Evaluation(values, rounding, by_split=jnp.full_like(values, jnp.inf)[:, None])


def _cell_integrals(values: jax.Array, cloud: Cloud) -> jax.Array:
    """(cells, N) integrals of each point's smoothed CDF, less those of a point at 0."""
    sigma, count = cloud.sigma, cloud.size
    levels = (jnp.arange(_NUM_EDGES, dtype=values.dtype) + 0.5) / _NUM_EDGES
    ordered = sort_with_order(jnp.where(cloud.mask, values, jnp.inf))[0]
    inner = ordered[(levels * count).astype(np.int32)] + sigma * ndtri(levels)
    ends = ordered[:1] - 6 * sigma, ordered[count - 1, None] + 6 * sigma
    edges = jnp.concatenate([ends[0], inner, ends[1]])[:, None]
    values = jnp.append(values, 0)
    distance = jnp.minimum(jnp.abs(edges - values) / sigma, 10)
    smoothing = sigma * (jax.scipy.stats.norm.pdf(distance) - distance * ndtr(-distance))
    integrals = jnp.diff(smoothing, axis=0) - jnp.clip(values, edges[:-1], edges[1:])
    return integrals[:, :-1] - integrals[:, -1:]
