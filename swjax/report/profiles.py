"""Each column's distribution in each group, in a few numbers, and the size of its change."""

from typing import NamedTuple

import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import sort_with_order
from swjax.inputs import Features, Pair
from swjax.report.study import Study, in_safe_units, within

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95], np.float32)
# A row is far if it is this many typical distances from its group's median, which for Gaussian
# data is 13 deviations. Up to a tenth of the rows that differ from the median count as a few.
_FAR, _FEW = 25, 0.1


class Profiles(NamedTuple):
    """For D columns in K groups, at one mix of strata, and without their missing values.

    Attributes:
        quantiles: (D, K, 5) at the ``LEVELS``.
        means, deviations: (D, K).
        ends: (D, 2) the least and the greatest value, less a few far rows.
        sizes: (D, K) the W1 distance from each group to the rest, in robust standard deviations.
            Under strata those are the deviations within them.
        rows: (D, K) how many have a value that counts.
    """

    quantiles: Array
    means: Array
    deviations: Array
    ends: Array
    sizes: Array
    rows: Array


def profile_columns(pair: Pair, features: Features, study: Study) -> Profiles:
    def of_block(block: slice) -> Profiles:
        known = ~features.filled(block, len(pair.rows))
        return profile(pair.rows[:, block].T, known, study)

    found, offset = xp.by_columns(of_block, pair.rows), pair.offset[:, None]
    quantiles, means = found.quantiles + offset[..., None], found.means + offset
    return found._replace(quantiles=quantiles, means=means, ends=found.ends + offset)


@staged()
def profile(values: Array, known: Array, study: Study) -> Profiles:
    """Of (k, N) values."""
    by_row = study.masses(known, values.dtype)
    counted = by_row.any(axis=1)
    values, unit = in_safe_units(values, counted)
    # Rows that do not count take the place of one that does, where they widen no range.
    stand_in = xp.take_along_axis(values, counted.argmax(axis=1)[:, None], axis=1)
    ordered, order = sort_with_order(xp.where(counted, values, stand_in))
    masses = xp.take_along_axis(by_row, order[:, None], axis=2)
    running = xp.cumsum(masses, axis=2)
    total = running[..., -1:]
    with np.errstate(invalid="ignore", divide="ignore"):
        typical_mass = (masses**2).sum(axis=2, keepdims=True) / total
        quantiles = _quantiles(ordered, running, typical_mass)
        # About one of its own values, so that a constant has no deviation at all.
        centre = quantiles[..., 2:3]
        offsets = ordered[:, None] - centre
        mean = (masses * offsets).sum(axis=2, keepdims=True) / total
        squares = (masses * (offsets - mean) ** 2).sum(axis=2, keepdims=True)
        near, spreads = _without_far_rows(abs(offsets), masses)
        low = xp.where(near.any(axis=1), ordered, ordered[:, -1:]).min(axis=1, keepdims=True)
        high = xp.where(near.any(axis=1), ordered, low).max(axis=1, keepdims=True)

        gaps = xp.diff(ordered.clip(low, high), append=high)
        is_rate = (xp.diff(ordered) > 0).sum(axis=1)[:, None, None] < 2
        gaps = xp.where(is_rate[:, 0], xp.diff(ordered, append=ordered[:, -1:]), gaps)
        if study.stratum is not None:
            spreads *= _share_within(values.clip(low, high)[:, None], by_row, study.stratum)
        spreads = xp.where(is_rate, (squares / total) ** 0.5, spreads)
        return Profiles(
            quantiles * unit[..., None],
            (centre + mean)[..., 0] * unit,
            (squares / (total - typical_mass))[..., 0] ** 0.5 * unit,
            xp.concatenate([low, high], axis=1) * unit,
            _sizes(gaps, running, spreads, is_rate),
            (masses > 0).sum(axis=2),
        )


def _quantiles(ordered: Array, running: Array, typical_mass: Array) -> Array:
    """The mean over a window of one row's mass, which for equal masses is pandas' quantile."""
    total = running[..., -1:]
    start = LEVELS * (total - typical_mass).clip(0)
    end = xp.minimum(start + typical_mass, total)
    first = (running[:, :, None] <= start[..., None]).sum(axis=3)
    last = (running[:, :, None] < end[..., None]).sum(axis=3)
    first = first.clip(max=ordered.shape[1] - 1)
    low, high = (xp.take_along_axis(ordered[:, None], place, axis=2) for place in (first, last))
    beyond = (end - xp.take_along_axis(running, first, axis=2)) / typical_mass
    return low + (high - low) * beyond.clip(0, 1)


def _without_far_rows(distances: Array, masses: Array) -> tuple[Array, Array]:
    """Which rows are near their group's median, and their mean distance from it, as a deviation.

    The typical distance is a geometric mean, which neither ties nor a fill value can set.
    """
    apart = masses * (distances > 0)
    count = apart.sum(axis=2, keepdims=True)
    logs = (apart * xp.log(xp.where(distances > 0, distances, 1))).sum(axis=2, keepdims=True)
    is_far = distances > _FAR * xp.exp(ratio(logs, count))
    few = (apart * is_far).sum(axis=2, keepdims=True) <= 1 + _FEW * count
    near = masses * ~(is_far & few)
    mean = ratio((near * distances).sum(axis=2, keepdims=True), near.sum(axis=2, keepdims=True))
    return near > 0, mean * (np.pi / 2) ** 0.5


def _share_within(values: Array, masses: Array, stratum: Array) -> Array:
    """The spread within strata as a share of the whole, or 1 if they are too small to show it."""

    def mean(of_rows: Array, weights: Array) -> Array:
        return ratio(
            (weights * of_rows).sum(axis=2, keepdims=True), weights.sum(axis=2, keepdims=True)
        )

    totals = within(stratum, masses)
    free = (1 - ratio(masses, totals)) * (masses > 0)
    distances = abs(values - ratio(within(stratum, masses * values), totals))
    inside = ratio(mean(distances, masses), mean(free.clip(0) ** 0.5, masses))
    share = ratio(inside, mean(abs(values - mean(values, masses)), masses))
    return xp.where((mean(free, masses) > 0.25) & (share > 1e-4), share.clip(max=1), 1)


def _sizes(gaps: Array, running: Array, spreads: Array, is_rate: Array) -> Array:
    """In the smaller deviation, so that a size keeps growing as one group widens.

    A rate's deviation follows from the rate itself, so there both groups' count.
    """

    def of_rest(by_group: Array) -> Array:
        return by_group.sum(axis=1, keepdims=True) - by_group

    total, spreads = running[..., -1:], xp.nan_to_num(spreads)
    below = of_rest(running) / of_rest(total)
    heights = running / total - below
    # Equal shares that rounding has parted are no distance, even in a column with no spread.
    heights = xp.where(abs(heights) > 8 * np.finfo(gaps.dtype).eps, abs(heights), 0)
    distances = (heights * gaps[:, None]).sum(axis=2, keepdims=True)
    others = of_rest(total * spreads).clip(0) / of_rest(total)
    of_rate = ((below * (1 - below)).clip(0) ** 0.5 * gaps[:, None]).sum(axis=2, keepdims=True)
    others = xp.where(is_rate, of_rate, others)
    smaller = xp.minimum(spreads, others)
    scale = xp.where(is_rate | (smaller == 0), xp.hypot(spreads, others) / 2**0.5, smaller)
    return xp.where(distances > 0, distances / scale, 0)[..., 0]
