"""The norms of resamples that each sample draws from its own rows."""

from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import Bound, bind, compiled
from swjax.core.driver import Resampler, map_batches, size_batches
from swjax.core.numerics import Array
from swjax.core.powers import norm, ratio
from swjax.core.randomness import Purpose, private_key, random_below, random_words
from swjax.core.xp import matmul, total_by
from swjax.effects.resampling import centred
from swjax.effects.tails import unseen_errors, unseen_terms
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import Estimate, Shape
from swjax.smooth.potentials import stand_in_potentials
from swjax.smooth.solver import RESAMPLE_SLACK, is_accurate, solve_each
from swjax.smooth.weights import contrast_of, count_draws

Output = TypeVar("Output")


class OwnRows(NamedTuple):
    """A resampler whose replicates are signed weights over the pooled rows, with their totals."""

    key: jax.Array
    in_x: Array
    in_y: Array

    def draw(self, numbers: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Of one number, since a solver takes one replicate at a time."""
        raise NotImplementedError

    def sizes(self) -> tuple[Array, Array]:
        return self.in_x.sum(dtype=np.int32), self.in_y.sum(dtype=np.int32)


class Redraws(OwnRows):
    """The bootstrap's errors: (resample − sample) of x, less that of y."""

    def draw(self, numbers: jax.Array) -> tuple[jax.Array, jax.Array]:
        (key, in_x, in_y), (n, m) = self, self.sizes()
        key, row = private_key(key, Purpose.RESAMPLES), jnp.arange(len(in_x), dtype=np.int32)
        drawn = jnp.where(in_x, 0, n) + random_below(key, numbers, row, jnp.where(in_x, n, m))
        contrast = contrast_of(n, m)
        errors = (count_draws(drawn, own) - own for own in (in_x, in_y))
        return contrast.weights(*errors), contrast.total


class Subsamples(OwnRows):
    """The difference of subsamples of x and of y, drawn without replacement."""

    def draw(self, numbers: jax.Array) -> tuple[jax.Array, jax.Array]:
        (key, in_x, in_y), (n, m) = self, self.sizes()
        key, row = private_key(key, Purpose.RESAMPLES), jnp.arange(len(in_x), dtype=np.int32)
        lots = random_words(key, numbers, row)[0]
        shuffled = jax.lax.sort((~(in_x | in_y), ~in_x, lots, row), num_keys=3)[-1]
        kept = subsample_size(n), subsample_size(m)
        first = count_draws(shuffled, row < kept[0])
        second = count_draws(shuffled, (row >= n) & (row < n + kept[1]))
        contrast = contrast_of(*kept)
        return contrast.weights(first, second), contrast.total


@compiled("num")
def tail_errors(
    key: jax.Array, cloud: Cloud, in_x: jax.Array, is_binary: jax.Array, num: int
) -> jax.Array:
    """For each resample, the size of the error that comes from tails which the samples missed.

    Smoothing leaves a linear function as it is, so this needs no solve. It looks along two lines:
    to the row that is farthest from its sample's mean, and between the means.
    """
    rows, mask, sample = cloud.rows, cloud.mask, in_x.astype(np.int32)
    counted = mask.astype(rows.dtype)
    mass = ratio(counted, total_by(sample, counted)[sample])
    deviations = (centred(rows.T, sample, mass) * mask).T
    farthest = deviations[norm(deviations, 2, axis=1).argmax()]
    between = matmul(jnp.where(in_x, mass, -mass), rows) * (mask & ~in_x).any()
    lines = jnp.stack([farthest, between])
    heights = matmul(ratio(lines, norm(lines, 2, axis=1)[:, None]), rows.T)
    terms = unseen_terms(heights, rows, in_x, mass, jnp.arange(len(rows)), sample, is_binary)
    errors = unseen_errors(private_key(key, Purpose.INTERVAL), terms, jnp.arange(num))
    return abs(errors).max(axis=0)


def subsample_size(size: Array) -> Array:
    return xp.round(size ** (2 / 3)).astype(np.int32)


def sorted_norms(resampler: OwnRows, cloud: Cloud, num: int, shape: Shape) -> Array:
    """The norms of ``num`` resamples in order, or NaN if the grid is too coarse for them."""
    norms = _for_each(bind(_solve, resampler, cloud, shape=shape), num)
    return xp.where(is_accurate(norms, shape, RESAMPLE_SLACK), xp.sort(norms.value), np.nan)


def sorted_norms_and_gaps(resampler: OwnRows, cloud: Cloud, num: int, shape: Shape) -> Array:
    """(num, 2): ``sorted_norms``, and the sizes of their gaps in a stand-in potential, in order."""
    norms = sorted_norms(resampler, cloud, num, shape)
    if xp.surely(xp.isnan(norms).any()):
        return xp.stack([norms, norms], axis=1)
    potentials = stand_in_potentials(resampler.key, cloud, resampler.in_x, shape)
    gaps = xp.sort(abs(_for_each(bind(_gaps, resampler, potentials), num)).T)
    # No gap is above its norm, but a grid's potentials are only nearly 1-Lipschitz.
    return xp.stack([norms, xp.minimum(gaps.max(axis=0), norms)], axis=1)


def _for_each(compute: Bound[Output], num: int) -> Output:
    return map_batches(compute, num, partial(size_batches, compute, num), "resample")


@compiled("shape")
def _solve(resampler: Resampler, cloud: Cloud, numbers: Array, shape: Shape) -> Estimate:
    return solve_each(cloud, shape, resampler.draw, numbers)


@compiled()
def _gaps(resampler: Resampler, potentials: Array, numbers: Array) -> jax.Array:
    def gap(number: jax.Array) -> jax.Array:
        weights, total = resampler.draw(number)
        return matmul(potentials, weights) / total

    return jax.lax.map(gap, numbers)
