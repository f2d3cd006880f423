"""Take out the differences that only the input's own rounding made.

A test that ranks values sees the smallest of gaps, so 0.1 + 0.2 must equal 0.3, and a price must
not depend on whether it was stored as float32.
"""

import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.sorting import runs
from swjax.core.xp import sort_with_order, unsort

_EPS32 = np.finfo(np.float32).eps
# A float64 that came from a subtraction has the rounding of its operands, which were larger.
_FLOAT64_NOISE = 2.0**-36
_ISOLATION = 1e4
_DECIMALS = range(6, 11)
_SAMPLE_ROWS = 4000
_MOST_FORMS = 16  # rounding gives a number a few forms; more are a narrow cluster


def at_precision(values: Array, eps: np.ndarray) -> Array:
    """(N, d) values rounded to the type in which each column's machine epsilon is ``eps``."""
    # Below its smallest normal number, a type has a fixed step.
    lowest = np.where(eps == np.finfo(np.float16).eps, -13, -125)
    exponent = xp.maximum(xp.frexp(values)[1], lowest)
    step = (eps / 2).astype(values.dtype)
    return xp.ldexp(xp.round(xp.ldexp(values, -exponent) / step) * step, exponent)


def match_decimals(rows: np.ndarray, ends: np.ndarray, own: np.ndarray) -> None:
    """Round (N, d) float64 rows, in place, to the decimals at which a sample's export cut them off.

    JSON keeps ten, and many files six. Fewer could be the data's own, so they stay a difference.

    Args:
        ends: Where each sample's rows end.
        own: Which cells hold the sample's own values, as (N, d) or (N, 1). The others are
            stand-ins, which may come from another sample.
    """

    def fit(values: np.ndarray, decimals: int) -> np.ndarray:
        return (abs(values.round(decimals) - values) <= 2 * np.spacing(abs(values))).all(axis=0)

    by_sample = (np.split(a, ends[:-1]) for a in (rows, np.broadcast_to(own, rows.shape)))
    with np.errstate(over="ignore", invalid="ignore"):
        for sample, counts in zip(*by_sample, strict=True):
            some = slice(None, None, 1 + len(sample) // 32)
            glimpse = np.where(counts[some], sample[some], 0)
            maybe = fit(glimpse, _DECIMALS[-1]) & ~fit(glimpse, _DECIMALS[0] - 1)
            for column in np.flatnonzero(maybe):
                values = sample[counts[:, column], column]
                decimals = next((k for k in _DECIMALS if fit(values, k)), None)
                if decimals and np.ptp(values) > _ISOLATION * 10.0**-decimals:
                    rows[:, column] = rows[:, column].round(decimals)


def merge_noise(rows: np.ndarray, eps: np.ndarray) -> None:
    """Give each number in a column of (N, d) float64 rows one form, in place."""
    # Continuous values lie close by chance. Only a form that a thousandth of the rows share can
    # move a rank, and evenly spaced ranks show those.
    stride = -(-len(rows) // _SAMPLE_ROWS)
    shared_by = 1 + len(rows) // stride // 1000
    noise, step = _noise(eps)[:, None], max(1, 2**20 // len(rows))
    for start in range(0, len(eps), step):
        ordered = rows[:, start : start + step].T.copy()
        ordered.sort()
        ordered = ordered[:, ::stride]
        low, high = ordered[:, :-shared_by], ordered[:, shared_by:]
        # Around zero the rounding is that of the column's other values.
        sizes = np.where((low > 0) | (high < 0), abs(low), ordered[:, -1:] - ordered[:, :1])
        close = (low < high) & (high - low <= noise[start : start + step] * sizes)
        if close.any():
            suspects = start + np.flatnonzero(close.any(axis=1))
            ordered, order = sort_with_order(rows.T[suspects])
            rows.T[suspects] = unsort(without_noise(ordered, eps[suspects, None]), order)


def without_noise(ordered: Array, eps: Array) -> Array:
    """Sorted (d, N) columns, in which values that differ by rounding alone take the lowest form.

    Infinities at the end are padding.
    """
    ordered = xp.where(xp.isinf(ordered), np.nan, ordered)
    noise, ulps = (share.astype(ordered.dtype) for share in (_noise(eps), 2 * eps))
    # What should be zero has the rounding of the column's other values.
    near_zero = xp.minimum(xp.nanmax(abs(ordered), axis=1, keepdims=True), 1)
    gaps = xp.diff(ordered, prepend=xp.full_like(near_zero, -np.inf))
    first, last = runs(~(gaps <= noise * xp.maximum(abs(ordered), near_zero)))

    def ends(values: Array) -> list[Array]:
        return [xp.take_along_axis(values, end, axis=1) for end in (first, last)]

    (low, high), (before, after) = ends(ordered), ends(xp.cumsum(gaps > 0, axis=1))
    allowed = noise * xp.where((low <= 0) & (high >= 0), near_zero, abs(low))
    # A column that is one narrow run has no coarser detail, so its run is the data.
    alone = (first == 0) & (high == xp.nanmax(ordered, axis=1, keepdims=True))
    allowed = xp.where(alone, xp.minimum(noise, ulps) * abs(low), allowed)
    # Nor is a gap noise if it is like those around it, as it is in data with a large offset.
    following = xp.take_along_axis(xp.roll(gaps, -1, axis=1), last, axis=1)
    allowed = xp.fmin(allowed, xp.fmin(ends(gaps)[0], following) / _ISOLATION)
    whole = (low == xp.round(low)) & (high == xp.round(high))
    merged = xp.where(
        (high - low <= allowed) & (after - before < _MOST_FORMS) & ~whole, low, ordered
    )
    return xp.where(xp.isnan(merged), np.inf, merged)


def _noise(eps: Array) -> Array:
    """Relative gaps that rounding explains. Integers have none; half types are too coarse."""
    return xp.where((eps > 0) & (eps < _EPS32), _FLOAT64_NOISE, xp.where(eps == _EPS32, 2 * eps, 0))
