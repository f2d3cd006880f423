"""Each feature on a common scale. A plain call does this in float64, before any rounding."""

from typing import Any, NamedTuple

import numpy as np

from swjax.inputs import Pair, pad_rows
from swjax.inputs.rounding import without_noise
from swjax.numerics import default_float, is_traced, namespace, numpy_or_jit
from swjax.sorting import normal_scores, sort_with_order, tie_groups, unsort

_TRIMMED = 0.04  # the share of each tail that cannot move a feature's centre or scale
_FARTHEST = 1e9  # in spreads; it keeps sums of squares finite
_BLOCK_VALUES = 2**18


class Columns(NamedTuple):
    """Two (N, d) forms of the features, which are zero in the rows that take no part.

    Attributes:
        scores: Ranks as normal quantiles.
        balanced: Centred, and divided by a spread.
    """

    scores: Any
    balanced: Any


def measure_columns(pair: Pair, capacity: int) -> tuple[Columns, Any]:
    """The columns, padded to ``capacity`` rows, and their spreads as shares of the largest."""
    traced, (size, dim) = is_traced(pair.rows), pair.rows.shape
    step = dim if traced else max(1, _BLOCK_VALUES // size)
    parts = []
    for block in (slice(start, start + step) for start in range(0, dim, step)):
        values = pair.rows[:, block].T
        *forms, spread = _measure(
            values, pair.real, pair.offset[block, None], pair.eps[block, None]
        )
        parts.append([*(pad_rows(form.T, capacity, default_float()).T for form in forms), spread])
    xp = namespace(parts)
    scores, balanced, spreads = (xp.concatenate(part) for part in zip(*parts, strict=True))
    shares = spreads[:, 0] / xp.where(spreads.max() > 0, spreads.max(), 1)
    return Columns(scores.T, balanced.T), shares.astype(default_float())


@numpy_or_jit()
def _measure(values: Any, real: Any, offset: Any, eps: Any) -> tuple[Any, Any, Any]:
    xp, count = namespace(values), real.sum(dtype=np.int32)
    ordered, order = sort_with_order(xp.where(real, values, xp.inf))
    if xp is not np:  # the gate has done this for concrete data
        merged = without_noise(ordered + offset, eps)
        ordered = xp.where(merged == ordered + offset, ordered, merged - offset)
    scores, inside = normal_scores(ordered, order), xp.arange(len(real)) < count
    # Quarters cannot overflow when they are subtracted.
    ordered = _close_chasms(xp.minimum(ordered, ordered[:, count - 1, None]) / 4)
    centre, spread = _centre_and_spread(ordered, inside, count)
    with np.errstate(over="ignore"):
        balanced = xp.clip(
            (ordered - centre) / xp.where(spread > 0, spread, 1), -_FARTHEST, _FARTHEST
        )
    return scores, unsort(xp.where(inside, balanced, 0), order), spread


def _close_chasms(ordered: Any) -> Any:
    """Narrow the gaps that dwarf everything else in a column, as those beside a fill value do.

    The values stay in order and apart, but the detail on either side of a gap keeps its weight.
    """
    xp = namespace(ordered)
    gaps, span = xp.diff(ordered, prepend=ordered[:, :1]), ordered[:, -1:] - ordered[:, :1]
    chasms = gaps > span / 100
    rest = xp.where(chasms, 0, gaps).sum(axis=1, keepdims=True)
    dwarfed = (rest > 0) & (rest < span / 1000)
    if xp is np and not dwarfed.any():
        return ordered
    closed = xp.cumsum(xp.where(chasms, rest, gaps), axis=1)
    # A parallel sum need not give equal values one result.
    return xp.where(dwarfed, xp.take_along_axis(closed, tie_groups(ordered)[0], axis=1), ordered)


def _centre_and_spread(ordered: Any, inside: Any, count: Any) -> tuple[Any, Any]:
    """The spread is the deviation weighted by its own size, so all 0/1 features get one scale,
    where a standard deviation would blow up the rare ones."""
    xp, cut = namespace(ordered), count // round(1 / _TRIMMED)
    low, high = ordered[:, cut, None], ordered[:, count - 1 - cut, None]
    kept = xp.where(low < high, xp.clip(ordered, low, high), ordered)
    centre = low + ((kept - low) * (inside / count)).sum(axis=1, keepdims=True)
    deviation = abs(kept - centre) * inside
    mean = (deviation / count).sum(axis=1, keepdims=True)
    weights = deviation / xp.where(mean > 0, mean, 1) / count
    return centre, (deviation * weights).sum(axis=1, keepdims=True)
