"""The shape of the pooled sample, learned without the labels from a bounded number of rows.

It maps any rows to coordinates, so the views can be made for a few rows at a time.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import float_bits, matmul

# These caps keep the cost linear in the number of rows.
REFERENCE_ROWS, _ANCHORS, _NEIGHBOUR_ROWS = 1024, 384, 768
NEIGHBOURHOOD_SIZES = 8, 16, 64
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
        anchors: (anchors, d) rows, around which neighbourhoods lie.
        inner, outer: (sizes, anchors) squared radii, between which a neighbourhood fades out.
        locality: Up to 1, how much neighbours can tell. It falls with the number of dimensions
            that the data fill, and with the share of their variance that lies between strata.
    """

    frames: Frames
    line_means: jax.Array
    line_spreads: jax.Array
    anchors: jax.Array
    inner: jax.Array
    outer: jax.Array
    locality: jax.Array


class Coordinates(NamedTuple):
    """Some rows, along the last axis, as the views see them.

    Attributes:
        directions: (systems, k, rows) whitened components, at most 1 from the centre. Pulling
            rows in costs little, and tames heavy tails.
        radii: (3, rows) standardised distances from the centre: raw, balanced and whitened.
        main_axes: (2, rows) standardised first components: raw and balanced.
        nearness: (sizes, anchors, rows) 1 inside each neighbourhood, and 0 outside.
    """

    directions: jax.Array
    radii: jax.Array
    main_axes: jax.Array
    nearness: jax.Array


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
    locality = jnp.minimum(unit[WITHIN, 0] / unit[BALANCED, 0], 1) ** 2 / effective_dim
    neighbourhoods = _neighbourhoods(systems[BALANCED, :, :_NEIGHBOUR_ROWS], real[:_NEIGHBOUR_ROWS])
    return Geometry(frames, line_means, line_spreads, *neighbourhoods, locality)


def coordinates_of(geometry: Geometry, systems: jax.Array) -> Coordinates:
    """For any (systems, d, rows) of the pool."""
    frames, lengths = geometry.frames, jnp.linalg.norm(systems, axis=1)
    components = matmul(frames.axes, _pull_in(systems, lengths, frames.unit, 2) - frames.mean)
    whitened = components * frames.gains
    whitened_lengths = jnp.linalg.norm(whitened, axis=1)
    lines = _lines(frames, lengths, whitened_lengths, components)
    lines = (lines - geometry.line_means) / geometry.line_spreads
    squares = _squared_distances(geometry.anchors, systems[BALANCED])
    inner, outer = geometry.inner[..., None], geometry.outer[..., None]
    return Coordinates(
        directions=_pull_in(whitened, whitened_lengths, frames.whitened_unit, 1),
        radii=lines[:3],
        main_axes=lines[3:],
        nearness=jnp.clip((outer - squares) * (1 / (outer - inner)), 0, 1),
    )


def _median_length(lengths: jax.Array) -> jax.Array:
    """Of the positive lengths in each system, or 1 if there is none. Padding has length 0."""
    ordered = jax.lax.sort(float_bits(lengths), is_stable=False).view(lengths.dtype)
    middle = (jnp.sum(lengths == 0, axis=1, keepdims=True) + lengths.shape[1] - 1) // 2
    median = jnp.take_along_axis(ordered, middle, axis=1, mode="clip")
    return jnp.where(median > 0, median, 1)


def _pull_in(rows: jax.Array, lengths: jax.Array, unit: jax.Array, multiple: float) -> jax.Array:
    """Rows in this unit, and at most ``multiple`` from the centre."""
    return rows / jnp.maximum(unit, lengths / multiple)[:, None]


def _lines(
    frames: Frames, lengths: jax.Array, whitened: jax.Array, components: jax.Array
) -> jax.Array:
    radii = jnp.concatenate([(lengths / frames.unit)[:2], (whitened / frames.whitened_unit)[1:2]])
    return jnp.concatenate([jnp.minimum(radii, 3), components[:2, 0]])


def _principal_axes(centred: jax.Array) -> jax.Array:
    if len(centred) <= centred.shape[1]:
        variances, axes = jnp.linalg.eigh(matmul(centred, centred.T), symmetrize_input=False)
    else:
        variances, patterns = jnp.linalg.eigh(matmul(centred.T, centred), symmetrize_input=False)
        axes = matmul(centred, patterns) / jnp.sqrt(jnp.maximum(variances, 1e-30))
    return jnp.where(variances > _NOISE_VARIANCE * variances[-1] + 1e-20, axes, 0).T[::-1]


def _whitening(components: jax.Array, dim: jax.Array, weights: jax.Array) -> jax.Array:
    """Divide by variances shrunk towards their mean, by the rule of Ledoit and Wolf (2004)."""
    variances = matmul(components**2, weights)[:, None]
    mean, square = variances.sum() / jnp.maximum(dim, 1), jnp.sum(variances**2)
    noise = (matmul(jnp.sum(components**2, axis=0) ** 2, weights) - square) * weights[0]
    shrinkage = jnp.clip(noise / jnp.maximum(square - dim * mean**2, 1e-30), 0, 1)
    shrunk = (1 - shrinkage) * variances + shrinkage * mean
    return jax.lax.rsqrt(jnp.where(shrunk > 0, shrunk, 1))


def _neighbourhoods(rows: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Radii that hold so many of these rows. In a larger pool they hold the same share of it."""
    anchors = rows[:, :_ANCHORS].T
    squares = jnp.where(real, _squared_distances(anchors, rows), jnp.inf)
    ranks = np.outer([1, 4], NEIGHBOURHOOD_SIZES) // 4
    ordered = -jax.lax.top_k(-squares, min(int(ranks.max()) + 1, len(real)))[0]
    inner, outer = ordered.T[jnp.minimum(ranks, real.sum() - 1)]
    # Rows that tie with the inner radius must stay inside it, whatever their rounding.
    slack = 0.01 * outer + 2e-5 * jnp.sum(anchors**2, axis=1) + 1e-12
    inner, outer = inner + slack, outer + 2 * slack
    return anchors, jnp.where(real[:_ANCHORS], inner, -2), jnp.where(real[:_ANCHORS], outer, -1)


def _squared_distances(anchors: jax.Array, rows: jax.Array) -> jax.Array:
    squares = jnp.sum(anchors**2, axis=1)[:, None] + jnp.sum(rows**2, axis=0)
    return jnp.abs(squares - 2 * matmul(anchors, rows))
