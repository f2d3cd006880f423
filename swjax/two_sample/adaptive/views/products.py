"""Products of two or three columns, for changed correlations, funnels, parity and checkerboards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.xp import gather, matmul
from swjax.two_sample.adaptive.pool import Pool, Rows, Standard, standardise
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.views.family import (
    Block,
    Family,
    View,
    at,
    count_of,
    odds_of,
    salience_of,
    strongest,
)

_PAIRS, _RELATED_PAIRS, _GAP_PAIRS, _PATTERNS, _TRIPLES = 1024, 96, 48, 48, 48
_SMOOTH_SHAPES = 8
_CHANCE = 5  # the most that standing out in the pool adds to a pair's odds of being looked at


class Products(NamedTuple):
    """Which factors are multiplied.

    Attributes:
        pairs: (2, slices) places among the paired columns.
        correlations: (slices, 1) those of related pairs, and 0 for the others.
        centres: Of the core's smooth shapes, which are the factors of patterns and triples.
        patterns, triples: (2, slices) and (3, slices) places among those.
    """

    paired: Standard
    pairs: jax.Array
    correlations: jax.Array
    core: Standard
    centres: jax.Array
    patterns: jax.Array
    triples: jax.Array


def fit(pool: Pool, breadth: int = 1) -> tuple[Products, list[Block]]:
    """``breadth`` multiplies the number of patterns and of triples."""
    pairs, correlations, of_pairs = _choose_pairs(pool)
    smooth, centres, _ = standardise(_smooth_shapes(pool.core, pool.rows), pool.rows.mask)
    dim, weights = len(pool.core.places), pool.pair_weights(pool.core)

    is_shift = np.arange(len(smooth)) < dim
    varied = is_shift | jnp.tile(pool.of_columns(pool.core).distinct > 3, _SMOOTH_SHAPES)
    allowed = np.triu(np.ones((len(smooth),) * 2, bool)) & ~is_shift & varied & varied[:, None]
    even = jnp.tile(weights, (_SMOOTH_SHAPES,) * 2) * allowed / _SMOOTH_SHAPES**2
    of_patterns, patterns = strongest(
        even * odds_of(salience_of(smooth, smooth), 30 * count_of(even)), breadth * _PATTERNS
    )

    z, both = smooth[:dim], np.array(np.triu_indices(dim, min(dim - 1, 1)), np.int32)
    first, second = both
    apart = (gather(weights, first) > 0) & (gather(weights, second) > 0)
    even = at(weights, both)[:, None] * pool.of_columns(pool.core).weights
    even *= apart & (second[:, None] < np.arange(dim))
    odds = odds_of(salience_of(gather(z, first) * gather(z, second), z), 30 * count_of(even))
    of_triples, (pair, third) = strongest(even * odds, breadth * _TRIPLES)
    triples = jnp.concatenate([gather(jnp.asarray(both.T), pair).T, third[None]])

    return Products(pool.paired, pairs, correlations, pool.core, centres, patterns, triples), [
        *of_pairs,
        Block(
            {"patterns": of_patterns},
            gather(pool.core.places, jax.lax.rem(patterns, np.int32(dim))),
        ),
        Block({"triples": of_triples}, gather(pool.core.places, triples)),
    ]


def slices(products: Products, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    z, rho = _clipped(products.paired, rows), products.correlations
    smooth = _smooth_shapes(products.core, rows) - products.centres
    a, b = (gather(z, own) for own in products.pairs)
    c, d, e, f, g = (gather(smooth, own) for own in (*products.patterns, *products.triples))
    # The first is the score for the correlation of a bivariate normal law.
    return [(a - rho * b) * (b - rho * a), c * d, e * f * g]


def _choose_pairs(pool: Pool) -> tuple[jax.Array, jax.Array, list[Block]]:
    """Any pairs, then the most strongly related, then those of a column and another's gaps."""
    z, weights = _clipped(pool.paired, pool.rows), pool.pair_weights(pool.paired)
    salience, most = salience_of(z, z), max(len(z) * (len(z) - 1) // 2, 1)
    once = weights * np.triu(np.ones(weights.shape, bool))
    _, pairs = strongest(once * odds_of(salience, _CHANCE), min(most, _PAIRS))
    even = at(once, pairs)
    of_any = {
        "pairs": even,
        "salient pairs": even * odds_of(at(salience, pairs), 30 * count_of(once)),
    }

    rho = (matmul(z, z.T) / pool.size).clip(-0.99, 0.99)
    of_related, related = strongest(once * rho**2 / (1.05 - rho**2), min(most, _RELATED_PAIRS))
    # The variance of a gap's indicator tells whether it has enough gaps to show anything.
    gaps = pool.of_columns(pool.paired).is_gap[:, None] * (4 / pool.paired.gains.clip(4)) ** 2
    of_gaps, with_gaps = strongest(
        weights * gaps * odds_of(salience, 30), min(2 * most, _GAP_PAIRS)
    )

    chosen = pairs, related, with_gaps
    priors = of_any, {"related pairs": of_related}, {"gap pairs": of_gaps}
    correlations = jnp.pad(at(rho, related), (len(even), len(of_gaps)))[:, None]
    blocks = [
        Block(own, gather(pool.paired.places, places))
        for own, places in zip(priors, chosen, strict=True)
    ]
    return jnp.concatenate(chosen, axis=1), correlations, blocks


def _clipped(columns: Standard, rows: Rows) -> jax.Array:
    return columns.scores(rows).clip(-3, 3) * rows.mask


def _smooth_shapes(core: Standard, rows: Rows) -> jax.Array:
    return shapes(core.of(rows.values.scores), _SMOOTH_SHAPES).reshape(-1, len(rows.mask))


_PAIR = View("covariance", "pair")
FAMILY = Family(
    {
        "pairs": _PAIR,
        "salient pairs": _PAIR,
        "related pairs": _PAIR,
        "gap pairs": View("covariance", "gaps"),
        "patterns": View("interactions", "pattern"),
        "triples": View("interactions", "triple"),
    },
    fit,
    slices,
)
