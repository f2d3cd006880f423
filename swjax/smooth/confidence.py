"""Confidence statements from resampling: a radius for one sample, and an interval for two."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.edge import as_result, on_host, public, working_in
from swjax.core.numerics import Array
from swjax.effects.interval import Interval, check_confidence, margin, require_variation
from swjax.inputs import Data, Pool, check_choice, check_key, check_positive
from swjax.smooth.cloud import Cloud, pool_cloud, read_alone, read_pair
from swjax.smooth.distance import distance_of
from swjax.smooth.estimate import Resolution
from swjax.smooth.refinement import refine
from swjax.smooth.resampling import (
    OwnRows,
    Redraws,
    Subsamples,
    sorted_norms,
    sorted_norms_and_gaps,
    subsample_size,
    tail_errors,
)

MIN_ROWS = 30


@public
def smooth_w1_radius(
    key: jax.Array,
    x: Data,
    sigma: ArrayLike,
    *,
    confidence: ArrayLike = 0.95,
    num_resamples: int = 199,
    resolution: int | Sequence[int] | None = None,
) -> jax.Array:
    """A radius r such that W1σ(sample, population) ≤ r at the given confidence.

    It is a quantile of W1σ between the sample and its bootstrap resamples, which allow for mass
    that the sample missed. The guarantee is asymptotic. It needs 30 rows that are not all equal,
    and has the limits of ``smooth_w1``.

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (200,))
        >>> bool(0.1 < swjax.smooth_w1_radius(jax.random.key(1), x, 1.0) < 0.2)
        True
    """
    key, pair, sigma = check_key(key), read_alone(x), check_positive("sigma", sigma)
    sizes = {"x": len(pair.rows)}
    confidence, num = _check_resampling(sizes, confidence, num_resamples)
    pool, cloud = pool_cloud(pair, sigma)
    radius = error_bound(key, pool, cloud, confidence, num, resolution)
    return as_result(pool.restore(radius))


@public
def smooth_w1_interval(
    key: jax.Array,
    x: Data,
    y: Data,
    sigma: ArrayLike,
    *,
    confidence: ArrayLike = 0.95,
    method: str = "norm",
    num_resamples: int = 199,
    resolution: int | Sequence[int] | None = None,
) -> Interval:
    """A confidence interval for W1σ between the populations of two samples.

    The guarantees are asymptotic. It needs 30 rows in each sample, and refuses where
    ``smooth_w1`` does.

    Args:
        method: ``"norm"`` uses that W1σ is a norm: the estimate is too large by at most the norm
            of the two samples' errors, and too small by at most their error in one function's
            mean. It bootstraps both. ``"subsampling"`` is the paper's, made symmetric, and widened
            to 0 where the samples may have one law. Both refuse if all rows are equal.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(0), (2, 200))
        >>> _, low, high = swjax.smooth_w1_interval(jax.random.key(1), x, y + 2, 1.0)
        >>> bool(1.5 < low < 2 < high < 2.5)
        True
    """
    key, pair, sigma = check_key(key), read_pair(x, y), check_positive("sigma", sigma)
    by_norm = check_choice("method", method, ("norm", "subsampling")) == "norm"
    sizes = {"x": int(pair.in_x.sum()), "y": int(pair.in_y.sum())}
    confidence, num = _check_resampling(sizes, confidence, num_resamples)
    pool, cloud = pool_cloud(pair, sigma, for_distance=True)
    estimate = distance_of(pair, pool, cloud, resolution)
    if by_norm:
        # Each end misses at most half as often as a bound on the error's size, except at P = Q,
        # where the upper one never misses.
        below, above = error_bound(
            key, pool, cloud, confidence, num, resolution, sorted_norms_and_gaps
        )
        low, high = estimate - below, estimate + above
    else:
        distances = _resampled(key, pool, cloud, Subsamples, num, resolution, sorted_norms)
        errors = xp.stack([abs(distances - estimate), distances], axis=1)
        errors *= _shrinking(int(pool.n), int(pool.m))
        # Near P = Q the subsamples err upwards only, so the longer tail must stand for both. At
        # P = Q their whole distance is error, and an estimate within that does not rule out 0.
        reach, if_equal = _with_tails(key, pool, cloud, errors, confidence)
        low, high = xp.where(estimate <= if_equal, 0, estimate - reach), estimate + reach
    limits = (xp.maximum(value, 0) for value in (estimate, low, high))
    return as_result(Interval(*map(pool.restore, limits)))


def error_bound(
    key: jax.Array,
    pool: Pool,
    cloud: Cloud,
    confidence: Array,
    num: int,
    resolution: Resolution,
    measure: Callable[..., Any] = sorted_norms,
) -> Array:
    """A bound on each measure of x's error less y's, at any sample size, in normalised units."""
    norms = _resampled(key, pool, cloud, Redraws, num, resolution, measure)
    # A resample's spread falls short of a sample's by Bessel's factor.
    size = min(int(size) for size in (pool.n, pool.m) if size)
    return _with_tails(key, pool, cloud, norms * math.sqrt(size / (size - 1)), confidence)


def _with_tails(
    key: jax.Array, pool: Pool, cloud: Cloud, errors: Array, confidence: Array
) -> Array:
    """A bound on each column of resampled errors, once tails that the samples missed are added."""
    varies = require_variation(cloud.rows, cloud.mask)
    with working_in(pool.rows.dtype):
        tails = on_host(tail_errors(on_host(key), cloud, pool.in_x, pool.is_binary, len(errors)))
    return xp.where(varies, margin(xp.hypot(errors.T, tails).T, confidence, tails=1), np.nan)


def _resampled(
    key: jax.Array,
    pool: Pool,
    cloud: Cloud,
    resampler: type[OwnRows],
    num: int,
    resolution: Resolution,
    measure: Callable[..., Any],
) -> Array:
    with working_in(pool.rows.dtype):
        norms = partial(measure, resampler(on_host(key), pool.in_x, pool.in_y), cloud, num)
        return refine(norms, cloud, resolution, start_small=True)


def _shrinking(n: int, m: int) -> float:
    """The samples' standard error, over that of subsamples drawn from them without replacement."""
    whole = 1 / n + 1 / m
    return math.sqrt(whole / (1 / int(subsample_size(n)) + 1 / int(subsample_size(m)) - whole))


def _check_resampling(
    sizes: dict[str, int], confidence: Array, num_resamples: Any
) -> tuple[Array, int]:
    for name, size in sizes.items():
        if size < MIN_ROWS:
            raise ValueError(
                f"{name} has {size} rows, but resampling needs at least {MIN_ROWS} to come near "
                "its confidence. smooth_w1_test is exact at any size."
            )
    return check_confidence(confidence, num_resamples, tails=1)
