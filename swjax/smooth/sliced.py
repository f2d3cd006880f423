"""A sliced form of W1σ, which is cheap in any dimension and at any σ.

A projection of N(0, σ²I) is N(0, σ²), so each direction gives a one-dimensional W1σ that is at
most the full one. Each is taken over a few cells, and is then linear in the weights.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri

from swjax.directions import slices_of

_NUM_EDGES = 32


def sliced_norms(
    points: jax.Array, sigma: jax.Array, directions: jax.Array, weights: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The mean over directions for each row of (B, N) weights, and its rounding error."""
    # Beyond this only the means matter, and the features would cancel.
    sigma = jnp.minimum(sigma, 32)
    heaviest = jnp.abs(weights).mean(axis=0)

    def along(values: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = _cell_integrals(values, sigma)
        norms = jnp.abs(jnp.matmul(weights, features, precision="highest")).sum(axis=1)
        return norms, jnp.sum(heaviest * jnp.abs(features).sum(axis=1))

    norms, sizes = jax.lax.map(along, slices_of(points, directions))
    return norms.mean(axis=0), 2 * jnp.finfo(points.dtype).eps * sizes.mean()


def _cell_integrals(values: jax.Array, sigma: jax.Array) -> jax.Array:
    """(N, cells) integrals of each point's smoothed CDF, less those of a point at 0."""
    levels = (jnp.arange(_NUM_EDGES, dtype=values.dtype) + 0.5) / _NUM_EDGES
    ordered = jnp.sort(values)
    inner = ordered[(levels * len(values)).astype(int)] + sigma * ndtri(levels)
    edges = jnp.concatenate([ordered[:1] - 6 * sigma, inner, ordered[-1:] + 6 * sigma])[None]
    values = jnp.append(values, 0)[:, None]
    distance = jnp.minimum(jnp.abs(edges - values) / sigma, 10)
    smoothing = sigma * (jax.scipy.stats.norm.pdf(distance) - distance * ndtr(-distance))
    integrals = jnp.diff(smoothing, axis=1) - jnp.clip(values, edges[:, :-1], edges[:, 1:])
    return integrals[:-1] - integrals[-1:]
