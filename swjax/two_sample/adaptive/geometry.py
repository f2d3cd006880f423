"""The shape of the pooled sample, worked out once for all views and without the labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from swjax.distances import sort_with_order
from swjax.numerics import matmul
from swjax.two_sample.adaptive.ranks import normal_scores, tie_groups, unsort
from swjax.two_sample.pairwise import sum_over_features

# Both caps keep the cost linear in the number of rows.
MOST_ANCHORS, _MOST_AXES = 384, 1024
_TRIMMED = 0.04  # the share of each tail that cannot move a feature's centre or scale
_NOISE_VARIANCE = 1e-6  # beside the largest variance, this much is float32's rounding


class Geometry(NamedTuple):
    """The pooled rows in several coordinate systems, each of shape (coordinates, N).

    Attributes:
        raw: Centred, in the user's units.
        balanced: With every feature on a like scale.
        scores: Each feature's ranks as normal quantiles.
        raw_axes, balanced_axes: Principal components, the largest first.
        whitened: The balanced components at like variance, as far as the data show that
            their variances differ.
        neighbour_ranks: For each anchor row, how many rows are closer to it than this one.
        effective_dim: How many equal axes would spread the balanced variance as evenly.
    """

    raw: jax.Array
    balanced: jax.Array
    scores: jax.Array
    raw_axes: jax.Array
    balanced_axes: jax.Array
    whitened: jax.Array
    neighbour_ranks: jax.Array
    effective_dim: jax.Array


def measure_geometry(points: jax.Array) -> Geometry:
    """The geometry of (N, d) rows that are in random order, since the first serve as anchors."""
    ordered, order = sort_with_order(points.T)
    centre, spread = _centre_and_spread(ordered)
    raw = points.T - centre
    balanced = raw / jnp.where(spread > 0, spread, 1)
    # A few far rows would otherwise be the principal axes.
    raw_axes, balanced_axes = jax.vmap(lambda c: _principal_axes(pull_in(c, 2)))(
        jnp.stack([raw, balanced])
    )
    variances = jnp.mean(balanced_axes**2, axis=1)
    return Geometry(
        raw=raw,
        balanced=balanced,
        scores=normal_scores(ordered, order),
        raw_axes=raw_axes,
        balanced_axes=balanced_axes,
        whitened=_whiten(balanced_axes, jnp.sum(spread > 0, dtype=points.dtype)),
        neighbour_ranks=_neighbour_ranks(balanced),
        effective_dim=jnp.fmax(variances.sum() ** 2 / jnp.sum(variances**2), 1),
    )


def lengths(coordinates: jax.Array) -> jax.Array:
    """Each row's distance from the centre."""
    unit = jnp.abs(coordinates).max(axis=0, keepdims=True)
    return unit[0] * jnp.linalg.norm(coordinates / jnp.where(unit > 0, unit, 1), axis=0)


def pull_in(coordinates: jax.Array, multiple: float) -> jax.Array:
    """Rows in units of their median distance from the centre, and at most ``multiple`` from it."""
    distance = lengths(coordinates)
    ordered = sort_with_order(distance)[0]
    median = ordered[(jnp.sum(distance == 0) + len(distance) - 1) // 2]
    unit = jnp.maximum(median, distance / multiple)
    return coordinates / jnp.where(unit > 0, unit, 1)[None]


def _centre_and_spread(ordered: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From sorted (d, N) features. The spread is the deviation weighted by its own size, so all
    0/1 features get one scale, where a standard deviation would blow up the rare ones."""
    size = ordered.shape[1]
    cut = int(_TRIMMED * size)
    low, high = ordered[:, cut, None], ordered[:, -1 - cut, None]
    # More sentinels than the trim removes would still set the scale; the quartiles then serve.
    inner_low, inner_high = ordered[:, size // 4, None], ordered[:, -1 - size // 4, None]
    wild = (inner_low < inner_high) & (high - low > 1000 * (inner_high - inner_low))
    low, high = jnp.where(wild, inner_low, low), jnp.where(wild, inner_high, high)
    kept = jnp.where(low < high, jnp.clip(ordered, low, high), ordered)
    centre = low + (kept - low).mean(axis=1, keepdims=True)
    deviation = jnp.abs(kept - centre)
    total = deviation.sum(axis=1, keepdims=True)
    return centre, jnp.sum(
        deviation * (deviation / jnp.where(total > 0, total, 1)), 1, keepdims=True
    )


def _principal_axes(coordinates: jax.Array) -> jax.Array:
    data = coordinates - coordinates.mean(axis=1, keepdims=True)
    if min(data.shape) > _MOST_AXES:  # keep a leading subspace, from one power iteration
        basis = jnp.linalg.qr(matmul(data, matmul(data.T, data[:, :_MOST_AXES])))[0]
        data = matmul(basis.T, data)
    if len(data) <= data.shape[1]:
        variances, axes = jnp.linalg.eigh(matmul(data, data.T))
        components = matmul(axes.T, data)
    else:
        variances, patterns = jnp.linalg.eigh(matmul(data.T, data))
        components = jnp.sqrt(jnp.maximum(variances, 0))[:, None] * patterns.T
    return jnp.where(variances[:, None] > _NOISE_VARIANCE * variances[-1], components, 0)[::-1]


def _whiten(axes: jax.Array, dim: jax.Array) -> jax.Array:
    """Divide by variances shrunk towards their mean, by the rule of Ledoit and Wolf (2004)."""
    variances = jnp.mean(axes**2, axis=1, keepdims=True)
    mean, square = variances.sum() / jnp.maximum(dim, 1), jnp.sum(variances**2)
    noise = (jnp.mean(jnp.sum(axes**2, axis=0) ** 2) - square) / axes.shape[1]
    shrinkage = jnp.clip(noise / jnp.maximum(square - dim * mean**2, 1e-30), 0, 1)
    shrunk = (1 - shrinkage) * variances + shrinkage * mean
    return axes / jnp.sqrt(jnp.where(shrunk > 0, shrunk, 1))


def _neighbour_ranks(coordinates: jax.Array) -> jax.Array:
    rows = pull_in(coordinates, 1e12).T  # keeps the squares finite
    anchors = rows[:MOST_ANCHORS]
    ordered, order = sort_with_order(jnp.sqrt(sum_over_features(jnp.square, anchors, rows)))
    rounding = 4 * jnp.finfo(rows.dtype).eps * (ordered + lengths(anchors.T)[:, None])
    return unsort(tie_groups(ordered, rounding)[0].astype(rows.dtype), order)
