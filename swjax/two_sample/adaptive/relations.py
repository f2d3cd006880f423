"""Which relations between columns to compare, chosen from the pooled rows without the labels.

A relation that holds in only one sample still shows in the pool, at reduced strength. So each
candidate's *salience*, its squared z-score there, says which to keep and how to weigh them. Data
with no such structure give these views little weight, and the other views lose little power.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.special

from swjax.devices import unbatched_on_cpu
from swjax.inputs import size_class
from swjax.numerics import namespace, numpy_or_jit
from swjax.sorting import top_places

# These caps bound the work, whatever the rows and columns.
REFERENCE_ROWS, PAIRED_COLUMNS, CORE_COLUMNS = 2048, 1024, 64
_PAIRS, _TRIPLES, _PATTERNS, _ROWS_FOR_SUBGROUP = 1024, 24, 16, 4
KNOTS = np.linspace(-1.5, 1.5, 5)
"""The normal scores around which a column's bands lie."""


class Chosen(NamedTuple):
    """Some relations of one kind.

    Attributes:
        columns: (arity, k) the places of each one's columns among those that are screened.
        settings: (..., k) what else its slice needs.
        prior: (k,) weights, which sum to at most 1.
    """

    columns: Any
    settings: Any
    prior: Any


class Relations(NamedTuple):
    """What the views of relations need to know of the pool.

    Attributes:
        columns: The screened columns. The first ones are the core, which every kind looks at.
        centres, gains: (columns, 1) what standardises their normal scores.
        model: (core, terms + 1) what turns ``terms_of`` the core, and a one, into residuals.
    """

    columns: Any
    centres: Any
    gains: Any
    model: Any
    pairs: Chosen
    triples: Chosen
    patterns: Chosen
    residuals: Chosen
    misfits: Chosen
    subgroups: Chosen


@numpy_or_jit()
def reference_rows(scores: Any, real: Any) -> tuple[Any, Any]:
    """The places of evenly spaced rows in an order that only their values set, and which count."""
    xp, count, size = namespace(scores, real), real.sum(), min(len(real), REFERENCE_ROWS)
    direction = np.sin(np.arange(1, scores.shape[1] + 1) ** 2, dtype=scores.dtype)
    order = xp.argsort(xp.where(real, (scores * direction).sum(axis=1), xp.inf))
    places = ((xp.arange(size) + 0.5) * xp.maximum(count / size, 1)).astype(np.int32)
    return order[xp.minimum(places, count - 1)], xp.arange(size) < count


@numpy_or_jit()
def find_relations(scores: Any, real: Any, families: Any) -> Relations:
    """From the (d, rows) normal scores of the reference rows.

    Args:
        families: (d,) ids. Columns that share one, as a category's do, are related trivially.
    """
    xp = namespace(scores, real)
    with jax.default_matmul_precision("highest"):
        count, real = real.sum().astype(scores.dtype), real.astype(scores.dtype)
        z, centres, gains = _standardise(scores, real, count)
        columns = xp.arange(len(z), dtype=np.int32)
        if len(z) > PAIRED_COLUMNS:
            columns = top_places((z @ (z.T @ z) * z).sum(axis=1), PAIRED_COLUMNS)
        z, families = z[columns], families[columns]
        apart = families[:, None] != families
        correlations = z @ z.T / count
        if len(z) > CORE_COLUMNS:
            order = xp.argsort(-((correlations * apart) ** 2).max(axis=1) - z.any(axis=1))
            z, columns = z[order], columns[order]
            correlations, apart = (square[order][:, order] for square in (correlations, apart))

        core, in_core = scores[columns[:CORE_COLUMNS]], np.s_[:CORE_COLUMNS, :CORE_COLUMNS]
        model, *given_the_rest = _regress(core, real, count, apart[in_core])
        return Relations(
            columns, centres[columns], gains[columns], model,
            _pairs(correlations, count, apart),
            _triples(z[:CORE_COLUMNS], correlations[in_core], count, apart[in_core]),
            _patterns(core, real, count, apart[in_core]),
            *given_the_rest,
        )  # fmt: skip


def band(scores: Any, knot: Any) -> Any:
    """1 at a knot, and falling to 0 at the next ones. The outer bands hold the whole tails."""
    distance = abs(scores.clip(*KNOTS[[0, -1]].tolist()) - knot) / float(KNOTS[1] - KNOTS[0])
    return namespace(scores, knot).maximum(1 - distance, 0)


def terms_of(scores: Any) -> Any:
    """The terms of an additive model of (k, rows) scores: themselves, and then each band."""
    bands = band(scores, KNOTS.astype(scores.dtype)[:, None, None])
    return namespace(scores).concatenate([scores, bands.reshape(-1, scores.shape[1])])


def misfit(residuals: Any) -> Any:
    """From 0 to 1 as a residual goes from 4 to 6 deviations."""
    return (abs(residuals) / 2 - 2).clip(0, 1)


def wave(scores: Any, number: Any) -> Any:
    """Along the ranks, a cosine for an even number and a sine for an odd one, ever faster."""
    xp = namespace(scores, number)
    ranks = (scipy.special.ndtr if xp is np else jax.scipy.special.ndtr)(scores)
    return xp.cos(np.pi * ((number + 3) // 2 * ranks - number % 2 / 2))


def prior_of(salience: Any, candidates: int, doubt: float) -> Any:
    """Weights that sum to nearly 1 if some stand out among so many, and else to about 2 / doubt."""
    xp, against = namespace(salience), doubt * max(candidates, 1)
    odds = xp.exp(xp.minimum(0.4 * salience, float(np.log(8 * against)))) * (salience >= 0)
    return odds / (odds.sum() + against)


def _standardise(rows: Any, real: Any, count: Any) -> tuple[Any, Any, Any]:
    centres = (rows * real).sum(axis=-1, keepdims=True) / count
    centred = (rows - centres) * real
    variances = (centred**2).sum(axis=-1, keepdims=True) / count
    gains = (variances > 1e-8) / (variances + 1e-12) ** 0.5
    return centred * gains, centres, gains


def _strongest(salience: Any, allowed: Any, most: int) -> tuple[Any, Any]:
    """The (axes, k) indices of the most salient entries, and their salience or -1."""
    xp = namespace(salience)
    salience = xp.where(allowed, salience, -1)
    places = top_places(salience, max(most, 1))
    indices = xp.stack(xp.unravel_index(places, salience.shape)).astype(np.int32)
    return indices, salience.ravel()[places]


def _pairs(correlations: Any, count: Any, apart: Any) -> Chosen:
    xp, candidates = namespace(correlations), len(apart) * (len(apart) - 1) // 2
    columns, salience = _strongest(count * correlations**2, xp.triu(apart), min(candidates, _PAIRS))
    rho = correlations[columns[0], columns[1]]
    return Chosen(columns, rho.clip(-0.99, 0.99), prior_of(salience, candidates, 8))


def _triples(z: Any, correlations: Any, count: Any, apart: Any) -> Chosen:
    """Third moments: of three columns, or of one column's square and another."""
    xp, (first, second) = namespace(z), np.triu_indices(len(z))
    z = z.clip(-3, 3)
    products, rho = z[first] * z[second], correlations[first, second, None]
    with_first, with_second = correlations[first], correlations[second]
    variances = 1 + rho**2 + with_first**2 + with_second**2 + 2 * rho * with_first * with_second
    moments = products @ z.T / count / variances
    allowed = apart[first] & apart[second]
    allowed &= (first == second)[:, None] | (
        apart[first, second, None] & (second[:, None] < np.arange(len(z)))
    )
    (pair, third), salience = _strongest(count * moments**2 * variances, allowed, _TRIPLES)
    columns = xp.stack(
        [xp.asarray(first, np.int32)[pair], xp.asarray(second, np.int32)[pair], third]
    )
    opposite = correlations[xp.roll(columns, 1, axis=0), xp.roll(columns, 2, axis=0)]
    return Chosen(columns, opposite, prior_of(salience, len(z) ** 2 * (len(z) + 3) // 6, 30))


def _patterns(scores: Any, real: Any, count: Any, apart: Any) -> Chosen:
    """For pairs of columns, the product of waves that stands out most."""
    xp, dim = namespace(scores), len(scores)
    num = min(12, 6 * CORE_COLUMNS // dim)
    numbers = np.arange(num, dtype=scores.dtype)[:, None, None]
    waves, centres, _ = _standardise(wave(scores, numbers), real, count)
    waves = waves.reshape(num * dim, -1)
    squares = ((waves @ waves.T) ** 2 / count).reshape(num, dim, num, dim)
    candidates = dim * (dim - 1) // 2
    columns, salience = _strongest(
        squares.max(axis=(0, 2)), xp.triu(apart), min(candidates, _PATTERNS)
    )
    best = squares[:, columns[0], :, columns[1]].reshape(-1, num * num).argmax(axis=1)
    numbers = xp.stack([best // num, best % num])
    settings = xp.stack([numbers.astype(scores.dtype), centres[numbers, columns, 0]])
    return Chosen(columns, settings, prior_of(salience, candidates * num**2, 15))


def _solve(matrix: Any, right: Any) -> Any:
    if namespace(matrix) is np:
        return np.linalg.solve(matrix, right)
    return unbatched_on_cpu(jax.numpy.linalg.solve)(matrix, right)


def _regress(scores: Any, real: Any, count: Any, apart: Any) -> tuple[Any, Chosen, Chosen, Chosen]:
    """Predict each column from the others, by an additive model with a ridge."""
    xp, dim, kinds = namespace(scores), len(scores), 1 + len(KNOTS)
    terms, centres, gains = _standardise(terms_of(scores), real, count)
    moments = terms @ terms.T / count
    ridge = np.repeat([1, 40], [dim, dim * len(KNOTS)]).astype(scores.dtype) / count
    precision = _solve(moments + xp.diag(ridge), np.eye(len(ridge), dtype=scores.dtype))
    # One inverse serves every column: its own family's terms are conditioned out of it.
    own, first = ~xp.tile(apart, (kinds, kinds)), np.eye(kinds * dim, dim, dtype=scores.dtype)
    weights = precision @ _solve(precision * own, first)
    residuals = weights.T @ terms

    variances = (residuals**2).sum(axis=1) / count + 1e-6
    freedom = (count - 1 - (1 - ridge * xp.diagonal(precision)) @ ~own[:, :dim]).clip(1)
    # Generalised cross-validation, less its own noise, since a fit to few rows flatters itself.
    unexplained = variances * (count / freedom) ** 2
    gain = xp.maximum(-xp.log(unexplained) - 2 / freedom**0.5, 0) * (gains[:dim, 0] > 0)
    sizes = abs(residuals)
    scales = xp.minimum(sizes, 3 * sizes.sum(axis=1, keepdims=True) / count).sum(axis=1) / count
    scales = 1.28 * scales + 1e-3
    model = (weights * gains / scales).T
    model = xp.concatenate([model, -model @ centres], axis=1)

    each, predictable = xp.arange(dim, dtype=np.int32)[None], gain / (gain.sum() + 1)
    broken = predictable * misfit(residuals / scales[:, None]).sum(axis=1) ** 2

    # A change within a band makes the model use that band, if its column says something new.
    effects = ((moments * own) @ weights)[dim:].reshape(-1, dim, dim)
    salience = count * effects**2 / variances * variances[:, None]
    # Among few values, some bands repeat another or hold most rows.
    heights = (band(scores, KNOTS.astype(scores.dtype)[:, None, None]) * real).max(axis=2)
    distinct = (heights > 0.5) & (centres[dim:].reshape(-1, dim) < 0.5)
    most = min(len(KNOTS) * dim * (dim - 1), size_class(len(real)) // _ROWS_FOR_SUBGROUP)
    (knot, group, target), salience = _strongest(salience, apart & distinct[..., None], most)
    salience = xp.where(np.arange(len(salience)) * _ROWS_FOR_SUBGROUP < count, salience, -1)
    knots = xp.asarray(KNOTS, scores.dtype)[knot]
    return (
        model,
        Chosen(each, None, predictable),
        Chosen(each, None, broken / (broken.sum() + 5)),
        Chosen(xp.stack([target, group]), knots, prior_of(salience, effects.size, 15)),
    )
