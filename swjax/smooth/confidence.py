"""Confidence statements from resampling: a radius for one sample, and an interval for two."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from swjax.inputs import (
    Data,
    Pool,
    check_choice,
    check_count,
    check_key,
    check_positive,
    check_probability,
    default_float,
    is_traced,
    pool_samples,
)
from swjax.results import short_repr
from swjax.smooth.distance import distance_of
from swjax.smooth.estimate import Shape
from swjax.smooth.refinement import refine
from swjax.smooth.rounding import require_digits
from swjax.smooth.solver import (
    RESAMPLE_SLACK,
    is_accurate,
    lay_out,
    normalise_sigma,
    resampled_norms,
)
from swjax.smooth.weights import Contrast, bootstrap_counts

MIN_ROWS = 30


class SmoothInterval(NamedTuple):
    """The distance between two samples, and limits for that between their populations."""

    estimate: jax.Array
    low: jax.Array
    high: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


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

    It is a quantile of W1σ between the sample and its bootstrap resamples. The guarantee is
    asymptotic. It needs 30 rows, and has the limits of ``smooth_w1``.

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (200,))
        >>> bool(0.1 < swjax.smooth_w1_radius(jax.random.key(1), x, 1.0) < 0.2)
        True
    """
    key, pool = check_key(key), pool_samples(x, x)
    sigma = normalise_sigma(pool, check_positive("sigma", sigma))
    confidence, num = _check_resampling({"x": pool.n}, confidence, num_resamples, num_tails=1)
    radius = partial(bootstrap_radius, key, pool, sigma, confidence, num)
    return refine(radius, pool, sigma, resolution, start_small=not is_traced(key, confidence))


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
) -> SmoothInterval:
    """A confidence interval for W1σ between the populations of two samples.

    The guarantees are asymptotic. It needs 30 rows in each sample, and refuses where
    ``smooth_w1`` does.

    Args:
        method: ``"norm"`` uses that W1σ is a norm: the estimate is off by at most the norm of
            the two samples' errors, whose quantile it bootstraps. ``"subsampling"`` is
            narrower, but covers too seldom unless the populations are far apart.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(0), (2, 200))
        >>> _, low, high = swjax.smooth_w1_interval(jax.random.key(1), x, y + 2, 1.0)
        >>> bool(1.5 < low < 2 < high < 2.5)
        True
    """
    key, pool = check_key(key), pool_samples(x, y)
    width = check_positive("sigma", sigma)
    sigma = normalise_sigma(pool, width)
    by_norm = check_choice("method", method, ("norm", "subsampling")) == "norm"
    confidence, num = _check_resampling(
        {"x": pool.n, "y": pool.m}, confidence, num_resamples, num_tails=1 if by_norm else 2
    )
    estimate = distance_of(pool, sigma, resolution)
    require_digits(x, y, pool, width, estimate)
    interval = _norm_interval if by_norm else _subsampling_interval
    limits = partial(interval, key, pool, sigma, estimate, confidence, num)
    low, high = refine(limits, pool, sigma, resolution, start_small=not is_traced(key, confidence))
    return SmoothInterval(estimate, low, high)


@partial(jax.jit, static_argnames=("num", "shape"))
def bootstrap_radius(
    key: jax.Array, pool: Pool, sigma: jax.Array, confidence: jax.Array, num: int, shape: Shape
) -> jax.Array:
    """The radius for ``pool.x`` at any sample size, for checked inputs in normalised units."""
    pool = pool._replace(y=pool.y[:0])

    def draw(key: jax.Array) -> jax.Array:
        return bootstrap_counts(key, pool.n, pool.n).astype(default_float()) - 1

    norms = _sorted_norms(key, pool, sigma, draw, num, shape) / pool.n
    return pool.restore(_upper_quantile(norms, confidence) * _bessel(pool.n))


@partial(jax.jit, static_argnames=("num", "shape"))
def _norm_interval(
    key: jax.Array,
    pool: Pool,
    sigma: jax.Array,
    estimate: jax.Array,
    confidence: jax.Array,
    num: int,
    shape: Shape,
) -> tuple[jax.Array, jax.Array]:
    contrast = Contrast(pool.n, pool.m)

    def draw(key: jax.Array) -> jax.Array:
        keys = zip(jax.random.split(key), contrast, strict=True)
        return contrast.of_stacked(*(bootstrap_counts(k, size, size) - 1 for k, size in keys))

    norms = _sorted_norms(key, pool, sigma, draw, num, shape) / contrast.total
    margin = pool.restore(_upper_quantile(norms, confidence) * _bessel(min(contrast)))
    return jnp.maximum(estimate - margin, 0), estimate + margin


@partial(jax.jit, static_argnames=("num", "shape"))
def _subsampling_interval(
    key: jax.Array,
    pool: Pool,
    sigma: jax.Array,
    estimate: jax.Array,
    confidence: jax.Array,
    num: int,
    shape: Shape,
) -> tuple[jax.Array, jax.Array]:
    whole = Contrast(pool.n, pool.m)
    part = Contrast(*(round(size ** (2 / 3)) for size in whole))

    def draw(key: jax.Array) -> jax.Array:
        keys = zip(jax.random.split(key), whole, part, strict=True)
        return part.of_stacked(*(jax.random.permutation(k, size) < kept for k, size, kept in keys))

    distances = pool.restore(_sorted_norms(key, pool, sigma, draw, num, shape) / part.total)
    errors, level = (distances - estimate) * (part.rate / whole.rate), (1 + confidence) / 2
    low, high = (estimate - _upper_quantile(ordered, level) for ordered in (errors, errors[::-1]))
    return jnp.maximum(low, 0), jnp.maximum(high, 0)


def _sorted_norms(
    key: jax.Array,
    pool: Pool,
    sigma: jax.Array,
    draw: Callable[[jax.Array], jax.Array],
    num: int,
    shape: Shape,
) -> jax.Array:
    solver = lay_out(pool.points, sigma, shape, RESAMPLE_SLACK)
    norms = resampled_norms(key, solver, draw, num)
    accurate = is_accurate(solver, norms, shape, RESAMPLE_SLACK)
    return jnp.where(accurate, jnp.sort(norms.value), jnp.nan)


def _upper_quantile(ordered: jax.Array, level: jax.Array) -> jax.Array:
    """The first value that one more draw stays at or before with probability ``level``."""
    rank = jnp.ceil(level * (len(ordered) + 1) * (1 - 1e-6))
    return jnp.where(rank <= len(ordered), ordered[rank.astype(int) - 1], jnp.nan)


def _bessel(size: int) -> float:
    """The factor by which a resample's spread falls short of a sample's."""
    return math.sqrt(size / (size - 1))


def _check_resampling(
    sizes: dict[str, int], confidence: Any, num_resamples: Any, num_tails: int
) -> tuple[Any, int]:
    confidence = check_probability("confidence", confidence)
    num = check_count("num_resamples", num_resamples)
    for name, size in sizes.items():
        if size < MIN_ROWS:
            raise ValueError(
                f"{name} has {size} rows, but resampling needs at least {MIN_ROWS} to come near "
                "its confidence. smooth_w1_test is exact at any size."
            )
    if not is_traced(confidence):
        needed = math.ceil(num_tails / (1 - confidence + 5e-7)) - 1
        if num < needed:
            raise ValueError(
                f"confidence={confidence:g} needs num_resamples of at least {needed}, not {num}."
            )
    return confidence, num
