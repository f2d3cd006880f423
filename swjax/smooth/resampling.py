"""The norms of resamples that each sample draws from its own rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from swjax.batching import call_budget, for_each
from swjax.compilation import compiled
from swjax.effects.resampling import centred, ratio
from swjax.effects.tails import unseen_errors, unseen_terms
from swjax.numerics import matmul, namespace, norm
from swjax.randomness import Purpose, private_key, random_below, random_words
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Estimate, Shape
from swjax.smooth.potentials import stand_in_potentials
from swjax.smooth.solver import RESAMPLE_SLACK, is_accurate, solve_each, solve_nanoseconds
from swjax.smooth.weights import contrast_of, count_draws
from swjax.sorting import total_by

Resample: TypeAlias = Callable[[jax.Array, Cloud, jax.Array, jax.Array], tuple[Any, Any]]
"""From a private key, the cloud, which rows are x's and a number, to weights and their total."""

_LARGEST_BATCH = 1024


def bootstrap_errors(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, number: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(resample − sample) of x, less that of y."""
    in_y, row = cloud.real & ~in_x, jnp.arange(len(in_x), dtype=np.int32)
    n, m = in_x.sum(dtype=np.int32), in_y.sum(dtype=np.int32)
    drawn = jnp.where(in_x, 0, n) + random_below(key, number, row, jnp.where(in_x, n, m))
    contrast = contrast_of(n, m)
    errors = (count_draws(drawn, own) - own for own in (in_x, in_y))
    return contrast.weights(*errors), contrast.total


@compiled("num")
def tail_errors(key: jax.Array, cloud: Cloud, in_x: jax.Array, num: int) -> jax.Array:
    """For each resample, the size of the error that comes from tails which the samples missed.

    Smoothing leaves a linear function as it is, so this needs no solve. It looks along two lines:
    to the row that is farthest from its sample's mean, and between the means.
    """
    rows, real, sample = cloud.rows, cloud.real, in_x.astype(np.int32)
    counted = real.astype(rows.dtype)
    mass = ratio(counted, total_by(sample, counted)[sample])
    deviations = (centred(rows.T, sample, mass) * real).T
    farthest = deviations[norm(deviations, 2, axis=1).argmax()]
    between = matmul(jnp.where(in_x, mass, -mass), rows) * (real & ~in_x).any()
    lines = jnp.stack([farthest, between])
    heights = matmul(ratio(lines, norm(lines, 2, axis=1)[:, None]), rows.T)
    terms = unseen_terms(heights, rows, in_x, mass, jnp.arange(len(rows)), sample)
    errors = unseen_errors(private_key(key, Purpose.INTERVAL), terms, jnp.arange(num))
    return abs(errors).max(axis=0)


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


@compiled("resample", "shape")
def _solve(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, numbers: Any, resample: Resample, shape: Shape
) -> Estimate:
    weigh = partial(resample, private_key(key, Purpose.RESAMPLES), cloud, in_x)
    return solve_each(cloud, shape, weigh, numbers)


@compiled("resample")
def _gaps(
    key: jax.Array, cloud: Cloud, in_x: Any, potentials: Any, numbers: Any, resample: Resample
) -> jax.Array:
    weigh = partial(resample, private_key(key, Purpose.RESAMPLES), cloud, in_x)

    def gap(number: jax.Array) -> jax.Array:
        weights, total = weigh(number)
        return matmul(potentials, weights) / total

    return jax.lax.map(gap, numbers)
