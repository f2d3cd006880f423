"""Bumps at several scales around some of the rows, for modes, rare clumps and local structure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.sorting import sort_values
from swjax.core.xp import gather, matmul
from swjax.two_sample.adaptive.pool import Pool, Rows
from swjax.two_sample.adaptive.views.family import Block, Family, View, odds_of

_ANCHORS, _REFERENCE_ROWS, _CLUMPS = 384, 768, 16
_FEWEST_IN_CLUMP, _MOST_IN_CLUMP = 5, 32
# For each scale: its number of bumps, and the least number and share of rows that one holds.
# Larger bumps overlap more, so fewer of them cover the pool.
_SCALES = {"small bumps": (192, 10, 0.02), "bumps": (128, 12, 0.06), "large bumps": (64, 12, 0.18)}


class Bumps(NamedTuple):
    """Some rows, the one that each bump lies around, and the (bumps, 1) squared radii between
    which it fades out. Each row is held once, since it may be very long."""

    anchors: jax.Array
    centres: jax.Array
    inner: jax.Array
    outer: jax.Array


def fit(pool: Pool) -> tuple[Bumps, list[Block]]:
    rows = pool.rows.first(_REFERENCE_ROWS)
    points, count = rows.values.balanced, rows.mask.sum(dtype=np.int32)
    anchors, in_turn = points.T[:_ANCHORS], jax.lax.rem(np.arange(_ANCHORS, dtype=np.int32), count)
    nearest = sort_values(jnp.where(rows.mask, _squared_distances(anchors, points), jnp.inf))
    nearest = gather(nearest, in_turn)
    clumps, edges, clump_prior = _clumps(nearest, count)

    numbers, fewest, shares = np.transpose([*_SCALES.values()])
    scale = np.repeat(np.arange(len(numbers)), numbers.astype(int))
    around = np.concatenate([np.arange(number, dtype=np.int32) for number in numbers])
    held = jnp.maximum(fewest[scale], shares[scale] * count).astype(np.int32)
    ranks = jnp.concatenate([jnp.stack([held // 4, held]), jnp.stack([edges, edges + 1])], axis=1)
    chosen = jnp.concatenate([around, clumps])
    places = chosen * nearest.shape[1] + jnp.minimum(ranks, count - 1)
    centres, (inner, outer) = gather(in_turn, chosen), gather(nearest.ravel(), places)[..., None]
    # Rows that tie with the inner radius must stay inside it, whatever their rounding.
    slack = 0.01 * outer + 2e-5 * gather(jnp.sum(anchors**2, axis=1), centres)[:, None] + 1e-12

    # Neighbours tell more, the more the distances between rows vary.
    near, far = jnp.log(nearest[:, jnp.stack([count // 20 + 1, count // 2])] + 1e-3).mean(axis=0)
    locality = (far - near + 0.02).clip(0.02)
    even = locality * (around < count) / jnp.minimum(count, numbers[scale])
    by_scale = jnp.split(even, np.cumsum(numbers[:-1]).astype(int))
    blocks = [Block({name: prior}) for name, prior in zip(_SCALES, by_scale, strict=True)]
    blocks[-1].priors["one large bump"] = by_scale[-1]
    blocks.append(Block({"clumps": clump_prior}))
    return Bumps(anchors, centres, inner + slack, outer + 2 * slack), blocks


def slices(bumps: Bumps, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    squares = gather(_squared_distances(bumps.anchors, rows.values.balanced), bumps.centres)
    return [((bumps.outer - squares) * (1 / (bumps.outer - bumps.inner))).clip(0, 1)]


def _clumps(nearest: jax.Array, count: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The anchors whose few nearest rows end at the widest gap: which, at what rank, and a prior.

    Beside the usual gap at its rank, a gap is about exponential if the density is smooth.
    """
    ranks = np.arange(_FEWEST_IN_CLUMP - 1, _MOST_IN_CLUMP + 1)
    nearest = nearest[:, jnp.minimum(ranks, count - 1)]
    distinct = jnp.arange(_ANCHORS)[:, None] < count
    gaps = jnp.diff(jnp.log(nearest + 0.01 * nearest[:, -1:] + 1e-9)) * distinct
    gaps /= gaps.sum(axis=0) / distinct.sum() + 1e-3
    widest, clumps = jax.lax.top_k(gaps.max(axis=1), _CLUMPS)
    edges = gather(gaps.argmax(axis=1), clumps).astype(np.int32) + _FEWEST_IN_CLUMP - 1
    return clumps, edges, odds_of(2.5 * widest, 30 * gaps.size) / gaps.size


def _squared_distances(centres: jax.Array, points: jax.Array) -> jax.Array:
    squares = (centres**2).sum(axis=1)[:, None] + (points**2).sum(axis=0)
    return abs(squares - 2 * matmul(centres, points))


FAMILY = Family(
    dict.fromkeys(_SCALES, View("neighbourhoods", change="dense"))
    | dict.fromkeys(["one large bump", "clumps"], View("neighbourhoods")),
    fit,
    slices,
)
