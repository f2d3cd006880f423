"""The shape of the pooled sample, learned without the labels from a bounded number of rows.

It maps any rows to coordinates, so the views can be made for a few rows at a time.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.devices import unbatched_on_cpu
from swjax.labels import take
from swjax.numerics import float_bits, matmul, namespace
from swjax.two_sample.adaptive.relations import prior_of

# These caps keep the cost linear in the number of rows.
REFERENCE_ROWS, _ANCHORS, _NEIGHBOUR_ROWS = 1024, 384, 768
_SMALL, _LARGE, _FEWEST_IN_CLUMP = 8, 32, 5  # rows, among those neighbours
BALLS = {"small": slice(256), "large": slice(256, 320), "clumps": slice(320, 336)}
"""Which balls are of each kind. Large ones overlap more, so fewer of them cover the pool."""
_NOISE_VARIANCE = 1e-6  # beside the largest variance, this much is float32's rounding
# The systems of coordinates. Under strata, the first and the last hold what is left within them.
RAW, BALANCED, WITHIN = 0, 1, -1


class Frames(NamedTuple):
    """Principal axes, for each system of coordinates along the first axis.

    Attributes:
        unit, whitened_unit: The median length of a row, before and after whitening.
        mean, axes: The centre and the (k, d) axes, largest first, of rows that are pulled in.
        gains: What whitening multiplies each component by. It leaves the raw system as it is.
    """

    unit: jax.Array
    whitened_unit: jax.Array
    mean: jax.Array
    axes: jax.Array
    gains: jax.Array


class Geometry(NamedTuple):
    """What the views need to know of the whole pool.

    Attributes:
        line_means, line_spreads: What standardises ``Coordinates.lines``.
        anchors, around: (anchors, d) rows, and (balls,) the one around which each ball lies.
        inner, outer: (balls,) squared radii, between which a ball fades out.
        ball_prior: (balls,) their weights.
    """

    frames: Frames
    line_means: jax.Array
    line_spreads: jax.Array
    anchors: jax.Array
    around: jax.Array
    inner: jax.Array
    outer: jax.Array
    ball_prior: jax.Array


class Coordinates(NamedTuple):
    """Some rows, along the last axis, as the views see them.

    Attributes:
        directions: (systems, k, rows) whitened components, at most 1 from the centre. Pulling
            rows in costs little, and tames heavy tails.
        radii: (3, rows) standardised distances from the centre: raw, balanced and whitened.
        main_axes: (2, rows) standardised first components: raw and balanced.
        balanced: (d, rows) their values in that system.
    """

    directions: jax.Array
    radii: jax.Array
    main_axes: jax.Array
    balanced: jax.Array


def measure_geometry(systems: jax.Array, real: jax.Array) -> Geometry:
    """From (systems, d, N) rows in random order, of which the real ones come first."""
    systems, real = systems[..., :REFERENCE_ROWS], real[:REFERENCE_ROWS]
    weights = real / real.sum().astype(systems.dtype)
    lengths = jnp.linalg.norm(systems, axis=1)
    unit = _median_length(lengths)
    pulled = _pull_in(systems, lengths, unit, 2)
    mean = matmul(pulled, weights)[..., None]
    centred = (pulled - mean) * real
    axes = jax.vmap(_principal_axes)(centred)
    components = matmul(axes, centred)
    dims = jnp.sum(jnp.any(systems != 0, axis=2), axis=1).astype(systems.dtype)
    gains = jax.vmap(_whitening, (0, 0, None))(components, dims, weights).at[RAW].set(1)
    whitened_lengths = jnp.linalg.norm(components * gains, axis=1)
    frames = Frames(unit, _median_length(whitened_lengths), mean, axes, gains)

    lines = _lines(frames, lengths, whitened_lengths, components)
    line_means = matmul(lines, weights)[:, None]
    line_spreads = jnp.sqrt(matmul((lines - line_means) ** 2, weights) + 1e-6)[:, None]
    variances = matmul(components[BALANCED] ** 2, weights)
    effective_dim = jnp.fmax(variances.sum() ** 2 / jnp.sum(variances**2), 1)
    # Neighbours tell less the more dimensions the data fill, and the more strata explain.
    locality = jnp.minimum(unit[WITHIN, 0] / unit[BALANCED, 0], 1) ** 2 / effective_dim
    balls = _balls(systems[BALANCED, :, :_NEIGHBOUR_ROWS], real[:_NEIGHBOUR_ROWS], locality)
    return Geometry(frames, line_means, line_spreads, *balls)


def coordinates_of(geometry: Geometry, systems: jax.Array) -> Coordinates:
    """For any (systems, d, rows) of the pool, in NumPy or JAX."""
    xp, frames = namespace(geometry, systems), geometry.frames
    lengths = xp.linalg.norm(systems, axis=1)
    components = matmul(frames.axes, _pull_in(systems, lengths, frames.unit, 2) - frames.mean)
    whitened = components * frames.gains
    whitened_lengths = xp.linalg.norm(whitened, axis=1)
    lines = _lines(frames, lengths, whitened_lengths, components)
    lines = (lines - geometry.line_means) / geometry.line_spreads
    return Coordinates(
        directions=_pull_in(whitened, whitened_lengths, frames.whitened_unit, 1),
        radii=lines[:3],
        main_axes=lines[3:],
        balanced=systems[BALANCED],
    )


def nearness(geometry: Geometry, balanced: jax.Array, balls: slice) -> jax.Array:
    """(balls, rows) 1 inside each of these balls, and 0 outside."""
    squares = take(_squared_distances(geometry.anchors, balanced), geometry.around[balls])
    inner, outer = geometry.inner[balls, None], geometry.outer[balls, None]
    return ((outer - squares) * (1 / (outer - inner))).clip(0, 1)


def _median_length(lengths: jax.Array) -> jax.Array:
    """Of the positive lengths in each system, or 1 if there is none. Padding has length 0."""
    ordered = jax.lax.sort(float_bits(lengths), is_stable=False).view(lengths.dtype)
    middle = (jnp.sum(lengths == 0, axis=1, keepdims=True) + lengths.shape[1] - 1) // 2
    median = jnp.take_along_axis(ordered, middle, axis=1, mode="clip")
    return jnp.where(median > 0, median, 1)


def _pull_in(rows: jax.Array, lengths: jax.Array, unit: jax.Array, multiple: float) -> jax.Array:
    """Rows in this unit, and at most ``multiple`` from the centre."""
    return rows / namespace(rows).maximum(unit, lengths / multiple)[:, None]


def _lines(
    frames: Frames, lengths: jax.Array, whitened: jax.Array, components: jax.Array
) -> jax.Array:
    xp = namespace(lengths)
    radii = xp.concatenate([(lengths / frames.unit)[:2], (whitened / frames.whitened_unit)[1:2]])
    return xp.concatenate([xp.minimum(radii, 3), components[:2, 0]])


def _principal_axes(centred: jax.Array) -> jax.Array:
    tall = len(centred) <= centred.shape[1]
    moments = matmul(centred, centred.T) if tall else matmul(centred.T, centred)
    variances, vectors = unbatched_on_cpu(partial(jnp.linalg.eigh, symmetrize_input=False))(moments)
    vectors = jnp.where(variances > _NOISE_VARIANCE * variances[-1] + 1e-20, vectors, 0)
    if tall:
        return vectors.T[::-1]
    # The small matrix is put in order first, which saves two copies of wide data.
    return matmul((vectors / jnp.sqrt(jnp.maximum(variances, 1e-30))).T[::-1], centred.T)


def _whitening(components: jax.Array, dim: jax.Array, weights: jax.Array) -> jax.Array:
    """Divide by variances shrunk towards their mean, by the rule of Ledoit and Wolf (2004)."""
    variances = matmul(components**2, weights)[:, None]
    mean, square = variances.sum() / jnp.maximum(dim, 1), jnp.sum(variances**2)
    noise = (matmul(jnp.sum(components**2, axis=0) ** 2, weights) - square) * weights[0]
    shrinkage = jnp.clip(noise / jnp.maximum(square - dim * mean**2, 1e-30), 0, 1)
    shrunk = (1 - shrinkage) * variances + shrinkage * mean
    return jax.lax.rsqrt(jnp.where(shrunk > 0, shrunk, 1))


def _balls(rows: jax.Array, real: jax.Array, locality: jax.Array) -> tuple[jax.Array, ...]:
    """Radii that hold so many of these rows. In a larger pool they hold the same share of it."""
    anchors, count = rows[:, :_ANCHORS].T, real.sum(dtype=np.int32)
    squares = jnp.where(real, _squared_distances(anchors, rows), jnp.inf)
    nearest = -jax.lax.top_k(-squares, min(_LARGE + 1, len(real)))[0]
    nearest = nearest[:, jnp.minimum(jnp.arange(_LARGE + 1), count - 1)]
    clumps, edges, clump_prior = _clumps(nearest, real[:_ANCHORS])

    small, large = (np.arange(len(range(_ANCHORS)[BALLS[kind]])) for kind in ("small", "large"))
    sizes = np.repeat([_SMALL, _LARGE], [len(small), len(large)])
    around = jnp.concatenate([np.r_[small, large] % count, clumps], dtype=np.int32)
    inner = nearest[around, jnp.concatenate([sizes // 4, edges], dtype=np.int32)]
    outer = nearest[around, jnp.concatenate([sizes, edges + 1], dtype=np.int32)]
    # Rows that tie with the inner radius must stay inside it, whatever their rounding.
    slack = 0.01 * outer + 2e-5 * jnp.sum(anchors**2, axis=1)[around] + 1e-12
    even = np.concatenate(
        [np.full(len(kind), 1 / len(kind), rows.dtype) for kind in (small, large)]
    )
    prior = jnp.concatenate([even * (1 + 20 * locality), clump_prior])
    return anchors, around, inner + slack, outer + 2 * slack, prior


def _clumps(nearest: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The anchors whose few nearest rows end at the widest gap: which, at what rank, and a prior.

    Beside the usual gap at its rank, a gap is about exponential if the density is smooth.
    """
    logs = jnp.log(nearest + 0.01 * nearest[:, -1:] + 1e-9)[:, _FEWEST_IN_CLUMP - 1 :]
    gaps = jnp.diff(logs) * real[:, None]
    gaps /= gaps.sum(axis=0) / real.sum() + 1e-3
    widest, clumps = jax.lax.top_k(gaps.max(axis=1), len(range(_ANCHORS)[BALLS["clumps"]]))
    edges = gaps.argmax(axis=1)[clumps] + _FEWEST_IN_CLUMP - 1
    return clumps, edges, prior_of(2.5 * widest, _ANCHORS * gaps.shape[1], 8)


def _squared_distances(anchors: jax.Array, rows: jax.Array) -> jax.Array:
    squares = (anchors**2).sum(axis=1)[:, None] + (rows**2).sum(axis=0)
    return abs(squares - 2 * matmul(anchors, rows))
