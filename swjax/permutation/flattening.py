"""Make weights more even before they thin the rows, without changing the null.

Samples that stand for one law still do if all their weights are multiplied by one function of the
row. So the weights are predicted from the rows, and divided by any excess of that over a cut. This
keeps many more rows. It also thins the other samples where the weighted one has hardly been, which
plain thinning would take for a difference.
"""

import numpy as np
from scipy.special import ndtr

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.sorting import sort_values
from swjax.core.xp import matmul

_MOST_TERMS, _ROWS_FOR_TERM, _RIDGE = 320, 3, 1e-4
_MOST_IN_PRODUCTS = 12
_SCORES = np.linspace(-3, 3, 13)
_TAIL = 1.0  # the normal score from which each tail may bend by itself
_KNOTS = ndtr(_SCORES)
# Above 1, the weights fall beyond the cut, so a prediction that is too low there does no harm.
_STEEPNESS, _RISE = 2, 20
# The shares of a sample's rows that may lie below its cut. The first leaves the weights alone.
_LEVELS = np.array([np.inf, 1, 0.99, 0.97, 0.93, 0.87, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0])


@staged()
def flattened(rows: Array, weights: Array, members: Array) -> tuple[Array, Array]:
    """Weights for the (K, N) groups, at the cut that promises the smallest standard error, and the
    (K, N) predictions that they were divided by."""
    own = weights * members
    if rows.shape[1] > _MOST_TERMS:
        return own, 0 * own
    fits = (_predict(rows, *group) for group in zip(own, members, strict=True))
    predicted, outside = map(xp.stack, zip(*fits, strict=True))
    ordered = xp.sort(xp.where(members, predicted, np.inf), axis=1)

    def at(level: Array) -> Array:
        place = (xp.minimum(level, 1) * (members.sum(axis=1, keepdims=True) - 1)).astype(np.int32)
        excess = predicted - xp.take_along_axis(ordered, place, axis=1)
        # Weights that are high at the end of a sample's range probably go on rising beyond it.
        excess = (excess * (1 + _RISE * outside)).max(axis=0)
        return own * xp.exp(-_STEEPNESS * excess.clip(0, 30) * (level <= 1))

    def variance(level: Array) -> Array:
        weights = at(level)
        return ratio(weights.max(axis=1), weights.sum(axis=1)).sum()

    levels = xp.asarray(_LEVELS) + 0 * own[0, 0]
    best = levels[xp.map_stacked(variance, levels).argmin()]
    return at(best), predicted * (best <= 1)


def _predict(rows: Array, weights: Array, own: Array) -> tuple[Array, Array]:
    """Every row's log weight in one group, and how far it lies outside the group, in its ranges.

    A row of that group is left out of its own fit.
    """
    logs = xp.log(xp.where(weights > 0, weights / weights.max(), 1))
    if xp.surely(~logs.any()):
        return logs, logs
    ordered, count = sort_values(xp.where(own, rows.T, np.inf)), own.sum()
    terms = _terms(rows.T, ordered, count)
    # Rows of almost no weight would bend the fit where it does not matter.
    say = own / (1 - logs / 8) ** 4
    moments = matmul(terms * say, terms.T) + _RIDGE * say.sum() * xp.eye(len(terms))
    solved = matmul(xp.inverse(moments), terms)
    slopes, leverage = matmul(solved, say * logs), say * (terms * solved).sum(axis=0)
    # Beyond the group's range a weight may go on rising, but the fit may not turn it down.
    low, high = ordered[:, :1], ordered[:, count - 1, None]
    inside = rows.T.clip(low, high)
    at_edge, outside = _terms(inside, ordered, count), ratio(abs(rows.T - inside), high - low)
    fitted = xp.maximum(matmul(slopes, terms), matmul(slopes, at_edge))
    return (fitted - leverage * logs) / (1 - leverage).clip(0.05), outside.max(axis=0)


def _terms(columns: Array, ordered: Array, count: Array) -> Array:
    """(terms, N) functions of (d, N) columns, of which a group has the first ``count`` ``ordered``.

    A ratio of normal densities is quadratic in the values, and ranks serve for skewed columns.
    Terms that so few rows could not fit are zero.
    """
    knots = ordered[:, (xp.asarray(_KNOTS) * (count - 1)).round().astype(np.int32)]
    middle = knots[:, len(_KNOTS) // 2, None]
    values = ratio(columns - middle, abs(knots - middle).mean(axis=1, keepdims=True)).clip(-8, 8)
    kinds, dim = [values, values**2], len(columns)
    if dim <= _MOST_IN_PRODUCTS:
        first, second = np.triu_indices(dim, 1)
        kinds.append(values[first] * values[second])
    if 5 * dim <= _MOST_TERMS:
        scores = xp.interp_rows(columns, knots, _SCORES)
        kinds += [scores, *((side * scores - _TAIL).clip(0) ** 2 for side in (1, -1))]
    kinds = kinds if 2 * dim <= _MOST_TERMS else kinds[:1]
    sizes = [len(kind) for kind in kinds]
    needed = _ROWS_FOR_TERM * np.repeat([0, *np.cumsum(sizes)], [1, *sizes])
    return xp.concatenate([1 + 0 * values[:1], *kinds]) * (needed <= count)[:, None]
