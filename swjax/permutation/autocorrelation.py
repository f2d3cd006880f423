"""The autocorrelations of each column's level and spread, within chains."""

from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.sorting import normal_scores
from swjax.core.xp import sort_with_order


class Correlogram(NamedTuple):
    """The autocorrelations of several series, at each lag from 0.

    Attributes:
        correlations: (series, lags) values, which are all 0 for a series that never varies.
        variances: (series, lags) their variances if the rows are independent.
    """

    correlations: Array
    variances: Array


def transform_length(lags: int) -> int:
    """An even length of Fourier transform at which no lag wraps around."""
    return 2 * next_fast_len(lags, real=True)


def level_and_spread(columns: Array, mask: Array) -> Array:
    """The normal scores of (columns, rows) values, and then their sizes. Masked rows score 0."""
    scores = normal_scores(*sort_with_order(xp.where(mask, columns, np.inf)))
    return xp.concatenate([scores, abs(scores)])


def correlogram(columns: Array, mask: Array) -> Correlogram:
    """The correlogram of the columns' levels, and then of their spreads.

    Args:
        columns: (columns, chains, draws) values.
        mask: (chains, draws) which take part. The others are gaps in time.
    """
    series = level_and_spread(columns.reshape(len(columns), -1), mask.ravel())
    series = series.reshape(-1, *mask.shape)
    # Taking off the largest value leaves exact zeros in a chain that never moves.
    series = xp.where(mask, series - series.max(2, keepdims=True, where=mask, initial=-9), 0)
    lengths = mask.sum(axis=1, keepdims=True).astype(series.dtype)
    series = xp.where(mask, series - series.sum(axis=2, keepdims=True) / lengths.clip(1), 0)

    products, squares = _lagged_products(series), _lagged_products(series**2)
    varies = products[:, :1] > 1e-6
    total, count = xp.where(varies, products[:, :1], 1), lengths.sum().clip(1)
    # Centring a chain makes even independent rows correlate negatively.
    bias = _lagged_products((mask / xp.sqrt(count * (lengths - 1).clip(1)))[None])
    lags = xp.arange(mask.shape[1])
    # Among thousands of lags, some line up two rare values by chance.
    variances = xp.maximum(null_variances(mask, series.dtype), squares / total**2 * (lags > 1))
    return Correlogram(varies * (products / total + bias * (lags > 0)), variances)


def null_variances(mask: Array, dtype: np.dtype) -> Array:
    """(1, lags) the variances of the autocorrelations of independent rows under this mask."""
    pairs = _lagged_products(mask.astype(dtype)[None]).round().clip(1)
    return pairs / pairs[:, :1] ** 2


def _lagged_products(series: Array) -> Array:
    """(series, lags) sums over chains and times, from (series, chains, draws) values."""
    draws = series.shape[2]
    transform = xp.rfft(series, transform_length(draws))
    return xp.irfft((transform.real**2 + transform.imag**2).sum(axis=1))[:, :draws]


class ColumnSums(NamedTuple):
    """Sums over columns, for their levels and for their spreads.

    Attributes:
        correlations: (2, lags), whose first lag counts the columns that vary.
        variances: (2, lags) theirs, if the columns are independent.
        noise: (2,) the sum of the squared steps from each lag's correlation to the next.
    """

    correlations: Array
    variances: Array
    noise: Array

    @classmethod
    def of(cls, found: Correlogram) -> "ColumnSums":
        correlations, variances = (part.reshape(2, -1, part.shape[1]) for part in found)
        variances = variances * correlations[..., :1]
        return cls(*(part.sum(axis=1) for part in (correlations, variances, _noise(correlations))))

    def average(self, null_variances: Array) -> tuple[Correlogram, Array]:
        """The mean correlograms, and how many independent columns each is worth."""
        columns = self.correlations[:, 0].clip(1)
        # Columns that move together have the same errors, which then fail to cancel in the sum.
        worth = columns * self.noise / _noise(self.correlations).clip(1e-12)
        worth = xp.clip(worth, 1, columns)
        variances = xp.maximum(self.variances / columns[:, None], null_variances) / worth[:, None]
        return Correlogram(self.correlations / columns[:, None], variances), worth


def _noise(correlations: Array) -> Array:
    """Differences between lags leave out what a smooth decay adds."""
    return ((correlations[..., 3:] - correlations[..., 2:-1]) ** 2).sum(axis=-1)
