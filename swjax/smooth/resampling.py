"""The norms of resamples that each sample draws from its own rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from swjax.batching import call_budget, for_each
from swjax.numerics import matmul, namespace
from swjax.randomness import Purpose, private_key, random_below, random_normal, random_words
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Estimate, Shape
from swjax.smooth.potentials import stand_in_potentials
from swjax.smooth.solver import RESAMPLE_SLACK, is_accurate, solve_each, solve_nanoseconds
from swjax.smooth.weights import contrast_of, count_draws

Resample: TypeAlias = Callable[[jax.Array, Cloud, jax.Array, jax.Array], tuple[Any, Any]]
"""From a private key, the cloud, which rows are x's and a number, to weights and their total."""

_LARGEST_BATCH = 1024


def bootstrap_errors(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, number: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(resample − sample) of x, less that of y, allowing for mass that each sample missed.

    A plain resample never holds more of a tail than chance repeats of the rows seen there, so it
    understates the error just when a rare event came up too seldom. Here the rows at two opposite
    edges of a sample also stand for one unseen observation each, as a uniform prior on a rate does.
    """
    draw_key, *edge_keys = jax.random.split(key, 3)
    in_y, row = cloud.real & ~in_x, jnp.arange(len(in_x), dtype=np.int32)
    n, m = in_x.sum(dtype=np.int32), in_y.sum(dtype=np.int32)
    first = jnp.where(in_x, 0, n)
    drawn = first + random_below(draw_key, number, row, jnp.where(in_x, n, m))
    for edge_key, own in zip(edge_keys, (in_x, in_y), strict=True):
        edges, repeats = _unseen_mass(edge_key, cloud, own, number)
        edge = jnp.where(row - first < repeats[0], edges[0], edges[1])
        drawn = jnp.where(own & (row - first < repeats.sum()), edge, drawn)
    contrast = contrast_of(n, m)
    errors = (count_draws(drawn, own) - own for own in (in_x, in_y))
    return contrast.weights(*errors), contrast.total


def _unseen_mass(
    key: jax.Array, cloud: Cloud, own: jax.Array, number: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A sample's farthest rows each way in a random direction, and how many draws go to each."""
    dim = cloud.rows.shape[1]
    heights = matmul(cloud.rows, random_normal(key, number, jnp.arange(dim)))
    # A constant sample has no edge, so the other one shows where its missed mass may lie.
    varies = (own[:, None] & (cloud.rows != cloud.rows[own.argmax()])).any()
    edges = jnp.where(jnp.where(varies, own, cloud.real), jnp.stack([heights, -heights]), -jnp.inf)
    # What one prior observation adds to a new sample is geometric, with mean 1.
    repeats = jax.lax.clz(jnp.stack(random_words(key, number, dim)))
    return edges.argmax(axis=1).astype(np.int32), repeats.astype(np.int32)


def subsample_size(size: Any) -> Any:
    return namespace(size).round(size ** (2 / 3)).astype(np.int32)


def subsamples(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, number: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The difference of subsamples of x and of y, drawn without replacement."""
    in_y, row = cloud.real & ~in_x, jnp.arange(len(in_x), dtype=np.int32)
    n, m = in_x.sum(dtype=np.int32), in_y.sum(dtype=np.int32)
    shuffled = jax.lax.sort(
        (~cloud.real, ~in_x, random_words(key, number, row)[0], row), 0, True, 3
    )
    kept = subsample_size(n), subsample_size(m)
    first = count_draws(shuffled[-1], row < kept[0])
    second = count_draws(shuffled[-1], (row >= n) & (row < n + kept[1]))
    contrast = contrast_of(*kept)
    return contrast.weights(first, second), contrast.total


def sorted_norms(
    key: jax.Array, cloud: Cloud, in_x: Any, resample: Resample, num: int, plain: bool, shape: Shape
) -> Any:
    """The norms of ``num`` resamples in order, or NaN if the grid is too coarse for them."""
    solve = partial(_solve, key, cloud, in_x, resample=resample, shape=shape)
    nanoseconds = solve_nanoseconds(len(in_x), shape) + cloud.rows.size
    norms = for_each(solve, num, _batch(num, nanoseconds, plain), plain)
    xp = np if plain else jnp
    return xp.where(is_accurate(norms, shape, RESAMPLE_SLACK), xp.sort(norms.value), xp.nan)


def sorted_norms_and_gaps(
    key: jax.Array, cloud: Cloud, in_x: Any, resample: Resample, num: int, plain: bool, shape: Shape
) -> Any:
    """(num, 2): ``sorted_norms``, and the sizes of their gaps in a stand-in potential, in order."""
    norms, xp = sorted_norms(key, cloud, in_x, resample, num, plain, shape), np if plain else jnp
    if plain and np.isnan(norms).any():
        return norms
    potentials = stand_in_potentials(key, cloud, in_x, shape)
    measure = partial(_gaps, key, cloud, in_x, potentials, resample=resample)
    batch = _batch(num, 60 * len(in_x) + cloud.rows.size, plain)
    gaps = xp.sort(abs(for_each(measure, num, batch, plain)).T)
    # No gap is above its norm, but a grid's potentials are only nearly 1-Lipschitz.
    return xp.stack([norms, xp.minimum(gaps.max(axis=0), norms)], axis=1)


def _batch(num: int, nanoseconds: float, plain: bool) -> float:
    return min(_LARGEST_BATCH, call_budget() / nanoseconds) if plain else num


@partial(jax.jit, static_argnames=("resample", "shape"))
def _solve(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, numbers: Any, resample: Resample, shape: Shape
) -> Estimate:
    weigh = partial(resample, private_key(key, Purpose.RESAMPLES), cloud, in_x)
    return solve_each(cloud, shape, weigh, numbers)


@partial(jax.jit, static_argnames="resample")
def _gaps(
    key: jax.Array, cloud: Cloud, in_x: Any, potentials: Any, numbers: Any, resample: Resample
) -> jax.Array:
    weigh = partial(resample, private_key(key, Purpose.RESAMPLES), cloud, in_x)

    def gap(number: jax.Array) -> jax.Array:
        weights, total = weigh(number)
        return matmul(potentials, weights) / total

    return jax.lax.map(gap, numbers)
