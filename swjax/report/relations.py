"""Tables of counts for the relations between columns that a test flagged."""

import math
from typing import NamedTuple

import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import totals_along
from swjax.report import histograms
from swjax.report.histograms import Histograms, count_in_bins
from swjax.report.profiles import profile
from swjax.report.study import Study

KINDS = "pair", "gaps", "pattern", "triple", "residual", "subgroup", "lookup", "round", "repeats"
"""What a slice of a joint view may say of its columns."""
MOST_RELATIONS = 4

# Bins end at these pooled quantiles, which are finest in the tails.
_UPPER = np.array([0.6, 0.7, 0.8, 0.88, 0.94, 0.975, 0.992], np.float32)
_QUANTILES = np.r_[1 - _UPPER[::-1], np.float32(0.5), _UPPER]
BINS = len(_QUANTILES) + 1


class Tables(NamedTuple):
    """For R relations in K groups, at one mix of strata.

    Each has five axes: three columns, a *line* that says most of it, and the line's size. The line
    is the first column's residual, its marks of round or repeated values, or that column itself.

    Attributes:
        edges: (R, 5, BINS - 1) the upper ends of the bins, which belong to them.
        centres: (R, 5, BINS) the mean value in each bin.
        joint: (R, K, BINS, BINS, 2) counts by the first two columns, and the halves of the third.
        by_second: (R, K, BINS, BINS) counts by the line and the second column.
        sums: (R, K, BINS) the line's total in each bin of the second column, with far rows
            pulled in.
        by_size: (R, K, BINS) counts by the line's size.
        correlations: (R, K) of the first two columns' normal scores.
        histograms: Of the line.
    """

    edges: Array
    centres: Array
    joint: Array
    by_second: Array
    sums: Array
    by_size: Array
    correlations: Array
    histograms: Histograms

    @classmethod
    def empty(cls, groups: int) -> "Tables":
        def zeros(*shape: int) -> Array:
            return np.zeros((MOST_RELATIONS, *shape))

        bins = histograms.BINS
        return cls(
            *(zeros(5, BINS - 1), zeros(5, BINS), zeros(groups, BINS, BINS, 2)),
            *(zeros(groups, BINS, BINS), zeros(groups, BINS), zeros(groups, BINS), zeros(groups)),
            Histograms(zeros(bins + 1), zeros(groups, bins + 2), zeros(2), zeros()),
        )


class Relations(NamedTuple):
    """The clearest relations of a few kinds, the strongest first.

    Attributes:
        kinds: (R,) places among the ``KINDS``.
        features: (R, 3) those involved, with the first repeated if they are fewer.
        labels: (R, 3, bytes) what each column is called, if it is only a part of its feature.
        pvalues: (R,) adjusted p-values, or 1 if a relation shows no more than its columns alone.
        alone: (R,) the least p-value of any feature that the relation depends on.
        in_percent: (R,) whether the line is a residual relative to the prediction.
    """

    kinds: Array
    features: Array
    labels: Array
    pvalues: Array
    alone: Array
    in_percent: Array
    tables: Tables


def tabulate(columns: Array, line: Array, scores: Array, known: Array, study: Study) -> Tables:
    """From (R, 3, N) columns, their normal scores, and (R, N) lines and marks of complete rows."""
    masses = study.masses(known, line.dtype)
    counted, ends = masses.any(axis=1)[:, None], profile(line, known, study).ends
    axes = np.concatenate([columns, line[:, None], abs(line)[:, None]], axis=1)
    axes = np.where(counted, axes, 0)
    ranks = (_QUANTILES * (counted.sum(axis=2, keepdims=True) - 1)).round().astype(np.int32)
    ordered = np.sort(np.where(counted, axes, np.inf))
    edges = np.take_along_axis(ordered, ranks.clip(0), axis=2)
    bins = (axes[:, :, None] > edges[..., None]).sum(axis=2, dtype=np.int32)
    first, second, third, of_line, of_size = np.split(bins, 5, axis=1)

    def count(places: Array, *shape: int, weights: Array = masses) -> Array:
        totals = totals_along(places, weights, math.prod(shape))
        return totals.reshape(*totals.shape[:2], *shape)

    present = np.broadcast_to(counted, axes.shape).astype(line.dtype)
    shares = ratio(masses, masses.sum(axis=2, keepdims=True))[:, :, None]
    centred = scores[:, None, :2] - (shares * scores[:, None, :2]).sum(axis=3, keepdims=True)
    covariances = (shares[:, :, 0] * centred.prod(axis=2)).sum(axis=2)
    return Tables(
        edges=edges,
        centres=ratio(count(bins, BINS, weights=axes), count(bins, BINS, weights=present)),
        joint=count((first * BINS + second) * 2 + third // (BINS // 2), BINS, BINS, 2),
        by_second=count(of_line * BINS + second, BINS, BINS),
        sums=count(second, BINS, weights=masses * line.clip(*np.split(ends, 2, axis=1))[:, None]),
        by_size=count(of_size, BINS),
        correlations=ratio(covariances, (shares * centred**2).sum(axis=3).prod(axis=2) ** 0.5),
        histograms=count_in_bins(line, known, study, ends),
    )
