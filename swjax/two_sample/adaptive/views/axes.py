"""Principal axes, for changes that all the columns share: shifts, scale, tails, a new component.

Which axes matter depends on how the columns are scaled, so there are two systems of coordinates:
the user's units, and normal scores.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.platforms import unbatched_on_cpu
from swjax.core.xp import matmul
from swjax.two_sample.adaptive.pool import Pool, Rows, by_chunks, mean_over
from swjax.two_sample.adaptive.shapes import KINDS, SHARES, shapes
from swjax.two_sample.adaptive.views.family import Block, Family, View

SYSTEMS = "raw", "ranked"
# Whitening divides by each axis's variance plus a ridge of this many times the mean variance.
# With more columns than rows, that mean is over the axes that the rows can span.
_LOCATIONS = {"location": 1e4, "shrunk location": 0.5, "whitened location": 0.01}
_RADII = {"radius": 8.0, "whitened radius": 0.01}
_MAIN_AXES, _REFERENCE_ROWS = 2, 1024
_NOISE_VARIANCE = 1e-6  # beside the largest variance, this much is float32's rounding


class Axes(NamedTuple):
    """Each field has an entry for each system. Under strata two more hold what is left within.

    Attributes:
        scales: (D, 1) what the columns are multiplied by.
        length: That of a typical row. Longer ones are pulled in to it, which tames heavy tails.
        vectors: (k, D) the axes, largest first.
        shrinkage: (radii, k) the share of each axis that a radius leaves out.
    """

    scales: jax.Array
    length: jax.Array
    vectors: jax.Array
    shrinkage: jax.Array


def fit(pool: Pool) -> tuple[Axes, list[Block]]:
    rows, weights = pool.rows.first(_REFERENCE_ROWS), pool.columns.weights
    scales = jnp.stack([pool.columns.units, jnp.sqrt(weights)])[..., None]
    points = _coordinates(scales, rows)
    squares = jnp.sum(points**2, axis=1, keepdims=True)
    logs = jnp.log(jnp.where(squares > 0, squares, 1)).sum(axis=2, keepdims=True)
    length = jnp.exp(logs / (2 * jnp.sum(squares > 0, 2, logs.dtype, keepdims=True) + 1e-9))
    pulled = points / _reach(points, 2 * length)
    centred = (pulled - mean_over(rows.mask, pulled)) * rows.mask
    variances, vectors = jax.vmap(principal_axes)(centred)

    shares = variances / (variances.sum(axis=1, keepdims=True) + 1e-30)
    ridges = np.array([*_LOCATIONS.values(), *_RADII.values()], shares.dtype)[:, None]
    rank = jnp.minimum(jnp.sum(weights > 0), rows.mask.sum() - 1).clip(1)
    shrinkage = shares[:, None] / (shares[:, None] + ridges / rank)
    directions, shrinkage = shrinkage[-2:, : len(_LOCATIONS)], shrinkage[:2, len(_LOCATIONS) :]
    directions /= directions.sum(axis=2, keepdims=True) + 1e-30
    locations = [
        Block({f"{system} {view}": prior for view, prior in zip(_LOCATIONS, own, strict=True)})
        for system, own in zip(SYSTEMS, directions, strict=True)
    ]
    return Axes(scales, length, vectors, shrinkage), [*locations, Block(_priors_of_lines())]


def _priors_of_lines() -> dict[str, np.ndarray]:
    """(shapes, lines) weights. The second axis counts a third as much as the first."""
    count = len(_RADII) + _MAIN_AXES
    lines = np.eye(len(SYSTEMS) * count).reshape(len(SYSTEMS), count, -1)
    radii, main = lines[:, : len(_RADII)], [0.75, 0.25] @ lines[:, len(_RADII) :].mean(axis=0)
    shares = dict(zip(KINDS, SHARES, strict=True))
    priors = {
        f"{system} {view}": np.outer(shares["shift"], line)
        for system, own in zip(SYSTEMS, radii, strict=True)
        for view, line in zip(_RADII, own, strict=True)
    }
    priors |= {f"radius {k}": np.outer(shares[k], radii.mean(axis=(0, 1))) for k in KINDS[1:]}
    return priors | {f"main axis {kind}": np.outer(shares[kind], main) for kind in KINDS[:2]}


def lines(axes: Axes, rows: Rows) -> jax.Array:
    return by_chunks(partial(_lines, axes), rows)


def _lines(axes: Axes, rows: Rows) -> jax.Array:
    """In each system, a row's distances from the centre and its places along the main axes."""
    points = _coordinates(axes.scales, rows)[:2] / axes.length[:2]
    components = matmul(axes.vectors[:2], points)
    radii = jnp.sum(points**2, axis=1, keepdims=True) - matmul(axes.shrinkage, components**2)
    main = components[:, np.arange(_MAIN_AXES).clip(max=components.shape[1] - 1)]
    return jnp.concatenate([radii, main], axis=1).reshape(-1, len(rows.mask))


def slices(axes: Axes, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    points = _coordinates(axes.scales, rows)[-2:]
    return [matmul(axes.vectors[-2:], points) / _reach(points, axes.length[-2:]), shapes(ranked)]


def _coordinates(scales: jax.Array, rows: Rows) -> jax.Array:
    """(systems, D, rows). Differences between strata would only add noise to a shift."""
    whole = scales * jnp.stack([rows.values.balanced, rows.values.scores])
    return whole if rows.within is None else jnp.concatenate([whole, scales * rows.within])


def _reach(points: jax.Array, length: jax.Array) -> jax.Array:
    """What a row is divided by, so that it is no longer than 1."""
    return jnp.maximum(length, jnp.linalg.norm(points, axis=1, keepdims=True))


def principal_axes(centred: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sums of squares along the axes of (D, rows) values, largest first, and the axes."""
    tall = len(centred) <= centred.shape[1]
    moments = matmul(centred, centred.T) if tall else matmul(centred.T, centred)
    variances, vectors = unbatched_on_cpu(partial(jnp.linalg.eigh, symmetrize_input=False))(moments)
    variances, vectors = variances[::-1], vectors.T[::-1]
    mask = variances > _NOISE_VARIANCE * variances[0] + 1e-20
    variances, vectors = jnp.where(mask, variances, 0), jnp.where(mask[:, None], vectors, 0)
    if tall:
        return variances, vectors
    return variances, matmul(vectors * jax.lax.rsqrt(variances + 1e-30)[:, None], centred.T)


FAMILY = Family(
    {
        f"{system} {view}": View("location", change="dense")
        for system in SYSTEMS
        for view in _LOCATIONS
    }
    | {f"{system} {view}": View("spread") for system in SYSTEMS for view in _RADII}
    | {f"radius {kind}": View("spread") for kind in KINDS[1:]}
    | {"main axis shift": View("main axis"), "main axis spread": View("covariance")},
    fit,
    slices,
    lines,
)
