"""What the other columns leave of each one, for a relation that moved, loosened or broke.

Real tables are full of near identities, such as totals and products, and a change that breaks one
is far plainer in its residual than in any column.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.platforms import unbatched_on_cpu
from swjax.core.xp import gather, matmul
from swjax.two_sample.adaptive.pool import Pool, Rows, Standard, by_chunks, mean_over, standardise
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

_SUBGROUPS = 384
_KNOTS = np.linspace(-1.5, 1.5, 5, dtype=np.float32)  # the normal scores at which bands peak
# The ridges, in rows, of each model's own columns and of their bends. Only the last one bends.
_RIDGES = np.array([[0.03, 1e9, 1e9], [0.03, 1e9, 1e9], [2, 10, 10]])
_ROUNDING = 2e-4  # in deviations; smaller residuals are all alike


class Models(NamedTuple):
    """Three ridge regressions of each column: on the values, their logarithms and their scores.

    Attributes:
        origin: As in ``Columns``.
        centres, gains: (models, terms, 1) what standardises the terms.
        precision: (models, terms, terms) the inverse of their moments.
        within: The inverse of its blocks for each family of columns.
        own: (columns, terms) which terms are of each column's family, and cannot predict it.
        fitted: The number of rows that the models have seen.
    """

    core: Standard
    origin: jax.Array
    centres: jax.Array
    gains: jax.Array
    precision: jax.Array
    within: jax.Array
    own: jax.Array
    fitted: jax.Array


class Residuals(NamedTuple):
    """The models, and for each column the best one.

    Attributes:
        cuts: (columns, 1) the normal score of a residual's size from which it is an outlier.
        subgroups: (2, slices) a column, and a band of another.
    """

    models: Models
    best: jax.Array
    cuts: jax.Array
    subgroups: jax.Array


def fit(pool: Pool) -> tuple[Residuals, list[Block]]:
    rows, places, columns = pool.rows, pool.core.places, pool.of_columns(pool.core)
    models, terms = _fit_models(pool)
    left, dim = _left_by(models, rows), len(places)
    sizes = mean_over(rows.mask, abs(left))
    shares = sizes / (mean_over(rows.mask, abs(terms[:, :dim])) + 1e-9)
    best = (shares.argmin(axis=0) == np.arange(3)[:, None, None]).astype(terms.dtype)
    strength = -jnp.log(shares.min(axis=0)[:, 0].clip(0.01, 1)) * columns.weights
    left = jnp.sum(best * left / (sizes + _ROUNDING), axis=0) * rows.mask

    outliers = jnp.sum((abs(left) / 2.5 - 2).clip(0, 1), axis=1)
    share = (outliers[:, None] + 0.5) / (pool.size + 1)
    cuts = 2**0.5 * jax.lax.erf_inv(1 - 2 * share)

    bands = standardise(bands_of(pool.core.of(rows.values.scores)), rows.mask)[0]
    # Among few values, some bands repeat another.
    useful = (columns.distinct > np.array([0, 4, 2, 4, 2])[:, None]).ravel()
    even = (
        jnp.tile(pool.pair_weights(pool.core), len(_KNOTS))
        * useful
        * (columns.distinct > 3)[:, None]
    )
    salience = salience_of(left.clip(-2, 2), bands)
    _, subgroups = strongest(even * odds_of(salience, 100), _SUBGROUPS)
    odds = odds_of(at(salience, subgroups), 30 * count_of(even))
    even = at(even, subgroups)

    each, groups = places[None], gather(places, jax.lax.rem(subgroups, np.int32(dim)))
    return Residuals(models, best, cuts, subgroups), [
        Block({"residuals": columns.weights * (strength > 0), "strong residuals": strength}, each),
        Block({"looseness": strength}, each),
        Block({"outliers": strength * outliers.clip(max=10) ** 2}, each),
        Block({"subgroups": even, "salient subgroups": even * odds}, groups),
    ]


def lines(residuals: Residuals, rows: Rows) -> jax.Array:
    """The residuals, and then their sizes."""

    def of_chunk(rows: Rows) -> jax.Array:
        left = jnp.sum(residuals.best * _left_by(residuals.models, rows), axis=0)
        return jnp.where(abs(left) > _ROUNDING, left, 0)

    left = by_chunks(of_chunk, rows)
    return jnp.concatenate([left, abs(left)])


def slices(residuals: Residuals, rows: Rows, ranked: jax.Array) -> list[jax.Array]:
    (signed, sizes), (target, band) = jnp.split(ranked, 2), residuals.subgroups
    bands = bands_of(residuals.models.core.of(rows.values.scores))
    outliers = (0.5 + 4 * (sizes - residuals.cuts)).clip(0, 1)
    return [ranked, outliers, gather(signed, target) * gather(bands, band)]


def predictions(residuals: Residuals, rows: Rows, targets: jax.Array) -> tuple[jax.Array, ...]:
    """For some places in the core: the (k, N) columns in their best models' forms, what is left of
    those, and (k, core) how heavily each prediction leans on each column."""
    models, best = residuals.models, residuals.best[:, targets]

    def of_chunk(rows: Rows) -> jax.Array:
        terms = (_terms(models.core, models.origin, rows) - models.centres) * models.gains
        both = terms[:, targets], _left_by(models, rows)[:, targets]
        return jnp.concatenate([jnp.sum(best * part, axis=0) for part in both])

    slopes = jnp.sum(best * matmul(models.within[:, targets], models.precision), axis=0)
    reliance = abs(slopes * (1 - models.own[targets])).reshape(len(targets), 3, -1).sum(axis=1)
    return *jnp.split(by_chunks(of_chunk, rows), 2), reliance


def _fit_models(pool: Pool) -> tuple[Models, jax.Array]:
    """The models, and the standardised terms of the reference rows."""
    columns = pool.of_columns(pool.core)
    dim, origin = len(columns.origin), columns.origin[:, None]
    terms, centres, gains = standardise(_terms(pool.core, origin, pool.rows), pool.rows.mask)
    ridges = (np.repeat(_RIDGES, dim, axis=1)[:, None] * np.eye(3 * dim)).astype(terms.dtype)
    precision = inverse(matmul(terms, terms.mT) + ridges * (pool.size / 400).clip(1))
    # One inverse serves every column: its own family's terms are conditioned out of it.
    own = jnp.tile(columns.families[:, None] == columns.families, (3, 3)).astype(terms.dtype)
    within = inverse(precision * own)
    return Models(pool.core, origin, centres, gains, precision, within, own[:dim], pool.size), terms


def _terms(core: Standard, origin: jax.Array, rows: Rows) -> jax.Array:
    """(models, terms, rows): each model's form of the columns, and two bends of their scores."""
    values, z = core.of(rows.values.balanced), core.of(rows.values.scores)
    model, term = np.indices((3, 3))[..., None, None]
    logs = jnp.log(jnp.maximum(values - origin, 1e-6))
    forms = jnp.where(model == 0, values.clip(-50, 50), jnp.where(model == 1, logs, z))
    terms = jnp.where(term == 0, forms, jnp.where(term == 1, z**2, z / (0.5 + abs(z))))
    return terms.reshape(3, -1, len(rows.mask))


def _left_by(models: Models, rows: Rows) -> jax.Array:
    """(models, columns, rows) residuals. A row that the models saw is left out of its own fit."""
    terms = (_terms(models.core, models.origin, rows) - models.centres) * models.gains
    scores = matmul(models.precision, terms)
    left = matmul(models.within, scores)
    leverage = jnp.sum(terms * scores, axis=1, keepdims=True) - matmul(models.own, scores * left)
    left = left[:, : len(models.own)] / (1 - leverage * (rows.number < models.fitted)).clip(0.02)
    # Rounding can spoil the inverse for very many equal columns. That model then predicts nothing.
    return jnp.where(jnp.isfinite(left), left, terms[:, : len(models.own)])


def bands_of(scores: jax.Array) -> jax.Array:
    """1 at a knot, and falling to 0 at the next ones. The outer bands hold the whole tails."""
    distances = abs(scores.clip(_KNOTS[0], _KNOTS[-1]) - _KNOTS[:, None, None])
    return (1 - distances / (_KNOTS[1] - _KNOTS[0])).clip(0).reshape(-1, scores.shape[1])


@jax.vmap
@unbatched_on_cpu
def inverse(matrix: jax.Array) -> jax.Array:
    """Of a positive definite matrix. Without pivots it compiles to two calls of LAPACK."""
    root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    root = jax.lax.linalg.triangular_solve(
        root, np.eye(len(root), dtype=root.dtype), left_side=True, lower=True
    )
    return matmul(root.T, root)


_GIVEN = View("residuals", "residual")
_SUBGROUP = View("subgroups", "subgroup")
FAMILY = Family(
    dict.fromkeys(["residuals", "strong residuals", "outliers"], _GIVEN)
    | {"looseness": _GIVEN._replace(change="dense")}
    | dict.fromkeys(["subgroups", "salient subgroups"], _SUBGROUP),
    fit,
    slices,
    lines,
)
