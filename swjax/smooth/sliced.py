"""A sliced form of W1σ, which is cheap in any dimension and at any σ.

A projection of N(0, σ²I) is N(0, σ²), so each direction gives a one-dimensional W1σ that is at
most the full one. Each is taken over a few cells, and is then linear in the weights.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri

from swjax.directions import slices_of
from swjax.numerics import matmul
from swjax.smooth.estimate import Estimate

_NUM_EDGES = 32


def sliced_norm(
    points: jax.Array, sigma: jax.Array, directions: jax.Array, weights: jax.Array
) -> Estimate:
    """The mean over directions, and its rounding error. Under ``vmap`` weights share the rest."""
    # Beyond this only the means matter, and the features would cancel.
    sigma = jnp.minimum(sigma, 32)

    def along(direction: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = _cell_integrals(slices_of(points, direction), sigma)
        norm = jnp.abs(matmul(weights, features)).sum()
        return norm, jnp.abs(features).sum(axis=1)

    def add(totals: Any, direction: jax.Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, totals, along(direction)), None

    zeros = jnp.zeros_like(weights[0]), jnp.zeros_like(points[:, 0])
    norm, sizes = jax.lax.scan(add, zeros, directions)[0]
    rounding = 2 * jnp.finfo(points.dtype).eps * jnp.sum(jnp.abs(weights) * sizes)
    return Estimate(norm / len(directions), rounding / len(directions))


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
