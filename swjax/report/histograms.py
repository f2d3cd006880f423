"""Counts of rows in equal bins, and of those beyond them."""

from typing import NamedTuple

import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import totals_along
from swjax.report.study import Study, in_safe_units

BINS = 30


class Histograms(NamedTuple):
    """For k lines in K groups. Under strata a row counts by its weight in the one mix.

    Attributes:
        edges: (k, BINS + 1), which hold all but a few far rows.
        counts: (k, K, BINS + 2), from the rows below the first edge to those above the last.
        extremes: (k, 2) the least and the greatest value.
        share_above: (k,) the share of the values' total that lies above the last edge.
    """

    edges: Array
    counts: Array
    extremes: Array
    share_above: Array


def count_in_bins(values: Array, known: Array, study: Study, ends: Array) -> Histograms:
    """For (k, N) values, and the (k, 2) ``ends`` of their profiles."""
    masses = study.masses(known, values.dtype)
    counted, (low, high) = masses.any(axis=1), np.split(ends, 2, axis=1)
    values = np.where(counted, values, low)
    # Every bin of whole numbers holds as many of them, or the bars would alternate.
    whole = (values == values.round()).all(axis=1, keepdims=True) & (high - low < 2**16)
    width = np.maximum(high / BINS - low / BINS, 4 * np.finfo(values.dtype).eps * abs(low))
    width = np.where(whole, np.ceil((high - low + 1) / BINS), width)
    start = low - 0.5 * whole
    with np.errstate(over="ignore", invalid="ignore"):
        places = np.floor((values - start) / width).clip(-1, BINS)
        places = np.where(values <= high, places.clip(max=BINS - 1), places).astype(np.int32) + 1
        totals = masses.sum(axis=1) * in_safe_units(values, counted)[0]
    return Histograms(
        edges=start + width * np.arange(BINS + 1, dtype=np.float32),
        counts=totals_along(places[:, None], masses, BINS + 2),
        extremes=np.stack([values.min(axis=1), values.max(axis=1)], axis=1),
        share_above=ratio((totals * (places > BINS)).sum(axis=1), totals.sum(axis=1)),
    )
