"""Find the shortest stride that leaves a series' rows nearly independent.

A stride is judged by the rows that it keeps: by how much their correlations, under a fitted
autoregression, add to the variance of their mean. So one that falls in step with a season fails.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.permutation.autocorrelation import ColumnSums, Correlogram, correlogram, null_variances
from swjax.permutation.autoregression import (
    fit_autoregression,
    implied_correlations,
    prediction_error,
)

# A variance that is too large by this share raises a level of 0.05 to 0.057. The spread weighs
# less in a test than the level does, so it may keep more dependence, and needs more proof of any.
_TOLERANCES, _MORE_PROOF = np.array([[0.06], [0.1]], np.float32), 0.7
_FALSE_ALARM = 0.001
# The first lag counts unless its correlation is, by half a standard error, below this.
_NEGLIGIBLE = 0.15
_DISAGREEMENT = 6.0  # twice the log of a likelihood ratio, beyond its mean of 1 a sample
_FEWEST_DRAWS, _FEWEST_STRIDES = 10, 3
_BLOCK_VALUES = 2**19


class Dependence(NamedTuple):
    """What is known of one sample's dependence.

    Attributes:
        fair: For each of ``_strides``, whether it leaves nearly independent rows.
        time: The longest autocorrelation time of any column's level or spread.
        average: The columns' mean autocorrelations, of level and of spread.
        worth: (2,) how many independent columns those means are worth.
        size, draws: The number of rows that take part, and the most time that one chain spans.
    """

    fair: Array
    time: Array
    average: Correlogram
    worth: Array
    size: Array
    draws: Array


@staged("paired")
def choose_strides(samples: list, masks: list, paired: bool) -> list[tuple[Array, Array]]:
    """Each sample's stride and autocorrelation time, from its rows and (chains, draws) mask."""
    found = _with_averages_judged([*map(_judge_columns, samples, masks)])
    if paired:
        # What the rows of a pair share may hide the dependence of their differences.
        gaps = xp.concatenate([sample - samples[0] for sample in samples[1:]], axis=1)
        every = [*found, *_with_averages_judged([_judge_columns(gaps, masks[0])])]
        fair = reduce(xp.logical_and, (one.fair for one in every))
        time = reduce(xp.maximum, (one.time for one in every))
        found = [one._replace(fair=fair, time=time) for one in found]
    return [(_shortest(one, mask), one.time) for one, mask in zip(found, masks, strict=True)]


def _shortest(found: Dependence, mask: Array) -> Array:
    (chains, size) = mask.shape
    stride = xp.where(found.fair, _strides(size), size).min()
    if chains == 1:
        return stride
    # A short chain hides its dependence in its own mean, but its last draw is always fair.
    short = (found.draws < _FEWEST_DRAWS) | (found.draws < _FEWEST_STRIDES * stride)
    return xp.where(short, size, stride)


def _judge_columns(rows: Array, mask: Array) -> Dependence:
    """The dependence that shows in any one column."""
    dim = rows.shape[1]
    spans = (mask.shape[1] - mask.argmax(axis=1) - mask[:, ::-1].argmax(axis=1)) * mask.any(axis=1)
    count, draws = (n.clip(1).astype(rows.dtype) for n in (mask.sum(), spans.max()))

    def judge(block: Array) -> tuple[Array, Array, ColumnSums]:
        found = correlogram(block, mask)
        filters = fit_autoregression(found, draws, _FALSE_ALARM / dim).cautious
        excess = _excess_variance(filters, draws).reshape(2, len(block), -1).max(axis=1)
        return _is_tolerable(excess), 1 + excess[:, 0].max(), ColumnSums.of(found)

    fair, times, sums = _by_blocks(judge, rows.T.reshape(dim, *mask.shape))
    fair, time = fair.all(axis=0), times.max().clip(1)
    if dim > 1:
        echoes = judge(_mixtures(rows, mask.reshape(-1, 1)).reshape(-1, *mask.shape))
        fair, time = fair & echoes[0], xp.maximum(time, echoes[1])
    total = ColumnSums(*(part.sum(axis=0) for part in sums))
    average, worth = total.average(null_variances(mask, rows.dtype))
    return Dependence(fair, time, average, worth, count, draws)


def _mixtures(rows: Array, mask: Array) -> Array:
    """The sum of the columns, and their sum with alternating signs.

    A column may only echo another's earlier values, as in sliding windows. Each alone then looks
    independent, but a sum of them does not.
    """
    count = mask.sum().clip(1)
    centred = xp.where(mask, rows - xp.where(mask, rows, 0).sum(axis=0) / count, 0)
    typical = abs(centred).sum(axis=0) / count
    scaled = (centred / xp.where(typical > 0, typical, 1)).clip(-3, 3)
    return xp.stack([scaled.sum(axis=1), scaled[:, ::2].sum(axis=1) - scaled[:, 1::2].sum(axis=1)])


def _by_blocks(function: Any, columns: Array) -> Array:
    """The function's stacked results on blocks of columns that are small enough for memory."""
    blocks = min(len(columns), 1 + columns.size // _BLOCK_VALUES)
    # Columns of zeros fill the last block, and show no dependence.
    columns = xp.pad(columns, [(0, -len(columns) % blocks), (0, 0), (0, 0)])
    columns = columns.reshape(blocks, -1, *columns.shape[1:])
    return xp.map_stacked(function, columns)


def _with_averages_judged(samples: list[Dependence]) -> list[Dependence]:
    """Add the dependence that is too weak to show in one column, or in one sample."""
    # A sample's dependence harms a test in proportion to the variance of its mean.
    weights = [1 / one.size / sum(1 / other.size for other in samples) for one in samples]
    shared = _weighted_mean([one.average for one in samples], weights)
    error = sum(weight**2 / one.size for weight, one in zip(weights, samples, strict=True)) ** 0.5
    threshold = xp.clip(_NEGLIGIBLE / error - 0.5, 0, 2.3)
    thresholds = threshold + xp.asarray([np.inf, np.inf, 0, _MORE_PROOF], threshold.dtype)[:, None]

    excesses, misfits = zip(
        *(_fit_averages(one, shared, thresholds) for one in samples), strict=True
    )
    agree = sum(misfits) < _DISAGREEMENT + len(samples)

    def judge(one: Dependence, excess: Array) -> Dependence:
        # A sample borrows from the others only if all agree, or if it is the more dependent.
        first = slice(1, 2)
        above = (one.average.correlations[:, first] >= shared.correlations[:, first]).all(axis=1)
        excess = xp.maximum(excess[0], xp.where((agree | above)[:, None], excess[1], 0))
        # A test adds up evidence over columns, so it feels what they all have more keenly.
        fair = _is_tolerable(excess * xp.sqrt(one.worth)[:, None])
        time = xp.maximum(one.time, 1 + excess[:, 0].max())
        return one._replace(fair=one.fair & fair, time=time)

    return [*map(judge, samples, excesses)]


def _fit_averages(one: Dependence, shared: Correlogram, thresholds: Array) -> tuple[Array, Array]:
    """The (2, 2, strides) excess variances under a sample's own filters and under the shared ones,
    and twice the log of the ratio of their likelihoods, for level and for spread."""
    own = one.average.correlations
    found = jax.tree.map(lambda a, b: xp.concatenate([a, b[:, : a.shape[1]]]), one.average, shared)
    fitted, cautious = fit_autoregression(found, one.draws, _FALSE_ALARM, thresholds)
    errors = prediction_error(fitted, xp.tile(own, (2, 1))).reshape(2, 2)
    misfit = one.size * one.worth * xp.log(errors[1] / errors[0])
    return _excess_variance(cautious, one.draws).reshape(2, 2, -1), misfit


def _weighted_mean(found: list[Correlogram], weights: list) -> Correlogram:
    longest = max(one.variances.shape[1] for one in found)
    correlations: Array = 0
    variances: Array = 0
    for weight, one in zip(weights, found, strict=True):
        widths = (0, 0), (0, longest - one.variances.shape[1])
        correlations += weight * xp.pad(one.correlations, widths)
        variances += weight**2 * xp.pad(one.variances, widths, mode="edge")
    return Correlogram(correlations, variances)


def _is_tolerable(excess: Array) -> Array:
    """For each stride, from the (2, strides) excess variances of level and of spread."""
    return (excess <= _TOLERANCES).all(axis=0)


def _strides(size: int) -> np.ndarray:
    """Every stride up to 50, and then steps of 2%."""
    strides = np.unique(np.round(1.02 ** np.arange(51 * np.log(size) + 1))).astype(np.int32)
    return strides[strides <= size]


def _excess_variance(filters: Array, draws: Array) -> Array:
    """(series, strides) the share that dependence adds to the variance of the kept rows' mean."""
    size = filters.shape[1]
    lags = xp.arange(size)
    correlations = implied_correlations(filters) * ((lags > 0) & (lags < draws))
    # The long strides come first, so that their small sums are not lost in a large total.
    multiples = [np.arange(0, size, stride) for stride in _strides(size)[::-1]]
    totals = xp.cumsum(correlations[:, np.concatenate(multiples)], axis=1)
    ends = np.cumsum([len(part) for part in multiples]) - 1
    return 2 * xp.diff(totals[:, np.r_[0, ends]], axis=1)[:, ::-1]
