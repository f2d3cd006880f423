"""The last step of the gate for the adaptive test: each column on common scales, and padded.

An eager call does this in float64, before any rounding. All that follows is one JAX program.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.numerics import Array, Tree, default_float
from swjax.core.sorting import normal_scores, tie_groups
from swjax.core.xp import sort_with_order, unsort
from swjax.inputs import Features, Pair, pad_rows, width_class
from swjax.inputs.rounding import without_noise
from swjax.two_sample.adaptive.heaps import count_repeats, find_round_values

_TRIMMED = 0.04  # the share of each tail that cannot move a feature's centre or scale
_FARTHEST = 1e9  # in spreads; it keeps sums of squares finite


class Values(NamedTuple):
    """Forms of the columns, which are zero in the rows that take no part.

    Attributes:
        scores: Ranks as normal quantiles.
        balanced: Centred, and divided by a spread.
        repeats, is_round: As ``count_repeats`` and ``find_round_values`` give them.
    """

    scores: Array
    balanced: Array
    repeats: Array
    is_round: Array


class Columns(NamedTuple):
    """What is known of each column. Padding has no weight.

    Attributes:
        units: What turns a balanced column into a raw one, as a share of the largest.
        origin: The balanced value from which its logarithm is taken.
        distinct: How many values it has.
        rounding: The squared z-score of its round values.
        weights: They give each feature the same total, and sum to 1. So do an own view's.
        families: Columns that share one, as a category's do, are related trivially.
        is_gap: Whether it marks the rows in which its feature is missing.
    """

    units: Array
    origin: Array
    distinct: Array
    rounding: Array
    weights: Array = None
    families: Array = None
    is_gap: Array = None


def measure_columns(
    pair: Pair, features: Features, capacity: int, own: Sequence[Pair] = (), serial: bool = False
) -> tuple[Values, Columns]:
    """(capacity, D) values and their columns: the features', and then those of each own view."""
    roles = features.shares(), features.families(), features.marks_gaps()
    parts = [_measure_padded(pair, capacity, *roles)]
    for viewed in own:
        dim = viewed.rows.shape[1]
        roles = np.full(dim, 1 / dim), np.arange(dim), np.zeros(dim, bool)
        parts.append(_measure_padded(viewed, capacity, *roles))
    values, columns = jax.tree.map(lambda *own: xp.concatenate(own), *parts) if own else parts[0]
    if serial:  # A chain repeats the rows that it rejects a move from, and thinning leaves a few.
        values = values._replace(repeats=0 * values.repeats)
    return jax.tree.map(xp.transpose, values), columns


def score_columns(pair: Pair, capacity: int) -> Array:
    """The (capacity, d) normal scores alone."""
    return _by_blocks(_scores, pair, capacity, pair.rows.shape[1]).T


def _measure_padded(
    pair: Pair, capacity: int, weights: np.ndarray, families: Array, is_gap: Array
) -> tuple[Values, Columns]:
    width = width_class(len(weights))
    values, columns = _by_blocks(_measure, pair, capacity, width)
    units = columns.units / xp.where(columns.units.any(), columns.units.max(), 1)
    columns = columns._replace(units=units, weights=pad_rows(weights, width))
    columns = jax.tree.map(lambda array: array.astype(default_float()), columns)
    families, is_gap = pad_rows(families, width, np.int32), pad_rows(is_gap, width)
    return values, columns._replace(families=families, is_gap=is_gap)


def _by_blocks(measure: Callable, pair: Pair, capacity: int, width: int) -> Tree:
    """Its (width, capacity) and (width,) results."""
    (size, dim), noise = pair.rows.shape, pair.noise

    def of_block(own: slice) -> Tree:
        eps = None if noise is None else noise[own, None]
        return measure(pair.rows[:, own].T, pair.mask, pair.offset[own, None], eps)

    def padded(array: Array) -> Array:
        return xp.pad(array, [(0, width - dim), (0, capacity - size)][: array.ndim])

    return jax.tree.map(padded, xp.by_columns(of_block, pair.rows))


def _in_order(values: Array, mask: Array, offset: Array, eps: Array | None) -> tuple[Array, Array]:
    ordered, order = sort_with_order(xp.where(mask, values, np.inf))
    if eps is not None:
        merged = without_noise(ordered + offset, eps)
        ordered = xp.where(merged == ordered + offset, ordered, merged - offset)
    return ordered, order


@staged()
def _scores(values: Array, mask: Array, offset: Array, eps: Array) -> Array:
    return normal_scores(*_in_order(values, mask, offset, eps)).astype(default_float())


@staged()
def _measure(values: Array, mask: Array, offset: Array, eps: Array) -> tuple[Values, Columns]:
    count = mask.sum(dtype=np.int32)
    ordered, order = _in_order(values, mask, offset, eps)
    scores, inside = normal_scores(ordered, order), xp.arange(len(mask)) < count
    repeats, distinct = count_repeats(ordered, count)
    ordered = xp.minimum(ordered, ordered[:, count - 1, None])
    lowest = (ordered[:, :1] + offset) / 4
    with np.errstate(over="ignore", invalid="ignore"):
        is_round, rounding = find_round_values(ordered + offset, count)
        # Quarters cannot overflow when they are subtracted.
        ordered = _narrow_wide_gaps(ordered / 4)
        centre, spread = centre_and_spread(ordered, inside, count)
        unit = xp.where(spread > 0, spread, 1)
        balanced = xp.clip((ordered - centre) / unit, -_FARTHEST, _FARTHEST)
        # A positive column's logarithm is taken from zero, which makes a product a sum.
        origin = balanced[:, :1] - xp.where(lowest > 0, (lowest / unit).clip(1e-5, 100), 0.05)

    forms = balanced.astype(default_float()), repeats.astype(np.float16), is_round
    balanced, repeats, is_round = (unsort(form * inside, order) for form in forms)
    by_column = Columns(spread[:, 0], origin[:, 0], distinct, rounding)
    return Values(scores.astype(default_float()), balanced, repeats, is_round), by_column


def _narrow_wide_gaps(ordered: Array) -> Array:
    """Narrow the gaps that dwarf everything else in a column, as those beside a fill value do.

    The values stay in order and apart, but the detail on either side of a gap keeps its weight.
    """
    gaps, span = xp.diff(ordered, prepend=ordered[:, :1]), ordered[:, -1:] - ordered[:, :1]
    wide = gaps > span / 100
    rest = xp.where(wide, 0, gaps).sum(axis=1, keepdims=True)
    dwarfed = (rest > 0) & (rest < span / 1000)
    if xp.surely(~dwarfed.any()):
        return ordered
    closed = xp.cumsum(xp.where(wide, rest, gaps), axis=1)
    # A parallel sum need not give equal values one result.
    return xp.where(dwarfed, xp.take_along_axis(closed, tie_groups(ordered)[0], axis=1), ordered)


def centre_and_spread(ordered: Array, inside: Array, count: Array) -> tuple[Array, Array]:
    """The spread is the deviation weighted by its own size, so all 0/1 features get one scale,
    where a standard deviation would blow up the rare ones."""
    cut = count // round(1 / _TRIMMED)
    low, high = ordered[:, cut, None], ordered[:, count - 1 - cut, None]
    kept = xp.where(low < high, xp.clip(ordered, low, high), ordered)
    centre = low + ((kept - low) * (inside / count)).sum(axis=1, keepdims=True)
    deviation = abs(kept - centre) * inside
    mean = (deviation / count).sum(axis=1, keepdims=True)
    weights = deviation / xp.where(mean > 0, mean, 1) / count
    return centre, (deviation * weights).sum(axis=1, keepdims=True)
