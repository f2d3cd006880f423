"""Thin a series until its rows are nearly independent.

Permuting blocks would keep more rows, but fails when the samples differ in their dependence, as
a chain and independent draws do. So each sample is thinned by its own autocorrelation time τ.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from swjax.inputs import require
from swjax.numerics import is_traced, namespace, numpy_or_jit
from swjax.sorting import normal_scores, sort_with_order

# Rows 1 + 2.5 (τ - 1) apart are left with a correlation of about 0.01.
_STRIDE = 2.5
_FALSE_ALARM = 0.015  # how often each of two checks takes independent rows for dependent ones
_FEWEST_EFFECTIVE, _SHORT_TIME = 15, 5
_BLOCK_VALUES = 2**21


def thinned(rows: Any, real: Any, parts: dict[str, Any], together: bool) -> tuple[Any, Any]:
    """Which rows of each series in turn to keep, and whether traced ones are long enough to tell.

    Args:
        parts: By name, the places of each series' rows.
        together: Whether to keep the same times in all of them, as pairs need.
    """
    xp, valid = namespace(rows, real), True
    times = [autocorrelation_time(rows[part], real[part]) for part in parts.values()]
    masks = []
    for (name, part), time in zip(parts.items(), times, strict=True):
        count = real[part].sum()
        enough = time <= xp.maximum(count / _FEWEST_EFFECTIVE, _SHORT_TIME)
        valid &= enough if is_traced(enough) else require(enough, _too_short(name, count, time))
        stride = 1 + _STRIDE * ((xp.stack(times).max() if together else time) - 1)
        clock = xp.cumsum(real[part] | together, dtype=np.int32) - 1
        # In whole sixteenths of a row, so that rounding seldom changes which rows are kept.
        sixteenths = xp.round(16 * xp.minimum(stride, 2**26)).astype(np.int32)
        masks.append(real[part] & (16 * clock % sixteenths < 16))
    return xp.concatenate(masks), valid


@numpy_or_jit()
def autocorrelation_time(rows: Any, real: Any) -> Any:
    """The longest τ of any column's level or spread, or 1 if the rows look independent."""
    xp, count = namespace(rows, real), real.sum()
    rows = xp.asarray(rows)[xp.argsort(~real, stable=True)]
    blocks = np.array_split(
        np.arange(rows.shape[1]), min(rows.shape[1], 1 + rows.size // _BLOCK_VALUES)
    )
    found = [_column_times(rows[:, block].T, count) for block in blocks]
    times, slow, first_lag, varies = (xp.concatenate(part) for part in zip(*found, strict=True))

    # Chance alone makes the longest of many estimates exceed 1, which would waste rows.
    z = (first_lag + varies / count) * xp.sqrt(count)
    clear = z.max() > ndtri(1 - _FALSE_ALARM / len(z))
    shared = z.sum() > ndtri(1 - _FALSE_ALARM) * xp.sqrt(varies.sum())
    return xp.maximum(xp.where(clear | shared, times.max(), 1), slow.max())


def _column_times(columns: Any, count: Any) -> tuple[Any, Any, Any, Any]:
    """For each column's level and spread: Geyer's τ, the τ of a slow drift if any, the first
    lag's autocorrelation, and whether it varies at all."""
    xp, size = namespace(columns, count), columns.shape[1]
    real = xp.arange(size) < count
    scores = normal_scores(*sort_with_order(xp.where(real, columns, xp.inf)))
    series = xp.concatenate([scores, abs(scores)])
    series = xp.where(real, series - series.sum(axis=1, keepdims=True) / xp.maximum(count, 1), 0)
    length = 2 ** (2 * size - 1).bit_length()
    covariances = xp.fft.irfft(abs(xp.fft.rfft(series, length)) ** 2)[:, : size + size % 2]
    varies = covariances[:, 0] > 1e-6
    correlations = covariances * (varies / xp.where(varies, covariances[:, 0], 1))[:, None]

    # Geyer's (1992) initial positive sequence: add lags two at a time, while their sum is positive.
    in_twos = correlations[:, ::2] + correlations[:, 1::2]
    ended = xp.cumsum(in_twos <= 0, axis=1) > 0
    times = xp.maximum(2 * xp.where(ended, 0, in_twos).sum(axis=1) - 1, 1)

    # A slow drift under much noise hardly shows at first, but stands out in a longer sum.
    lags = 2 ** np.arange(1, length.bit_length() - 1)
    lags = lags[lags < correlations.shape[1]]
    sums = 2 * xp.cumsum(correlations, axis=1)[:, lags] - 1
    margin = 1 + 6 * xp.sqrt(4 * lags / xp.maximum(count, 1))
    longer = xp.where(sums > times[:, None] * margin, sums, times[:, None])
    slow = xp.where((sums > margin) & (4 * lags <= count), longer, 1).max(axis=1, initial=1)
    return times, slow, correlations[:, 1], varies


def _too_short(name: str, count: int, time: float) -> str:
    return (
        f"{name} is too short for its autocorrelation: its {count} rows are worth about "
        f"{count / time:.0f} effective rows, and serial=True needs {_FEWEST_EFFECTIVE}. Run it for "
        "longer. A trend, a burn-in or chains stuck in different places look the same."
    )
