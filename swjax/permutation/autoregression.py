"""Sparse autoregressions, which extend a correlogram to the lags where noise hides it.

A series is predicted from a few terms, chosen by forward selection. A term is a single lag, which
follows a Markov chain, a cycle or a season; or a mean of many lags, which follows a slow drift
under noise or a season of uneven length.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.xp import matmul
from swjax.permutation.autocorrelation import Correlogram, transform_length

_MOST_TERMS = 6
# The standard errors by which the cautious filter raises the first lag's term, and any other.
_FIRST_MARGIN, _LATER_MARGIN = 1.0, 0.3
_CORRECTION = 2.3  # the z-score at which a negative mean may follow a season
_TINY = 1e-5


class Autoregression(NamedTuple):
    """(series, lags) filters that turn each series into its errors of prediction.

    Attributes:
        fitted: The least-squares filter.
        cautious: The filter at an upper confidence bound on the dependence.
    """

    fitted: Array
    cautious: Array


class _Candidates(NamedTuple):
    """The terms to choose from: every lag, and then every mean.

    Attributes:
        means: (means, lags) the weights of the means.
        spectrum: Each series' power spectrum.
        noise: (series, terms) the variance of a term's correlation with independent rows.
        thresholds: The z-score that a term needs.
        allowed: (terms,) whether the chains are long enough for a term.
    """

    means: Array
    spectrum: Array
    noise: Array
    thresholds: Array
    allowed: Array
    draws: Array


class _Selection(NamedTuple):
    """The state of the forward selection, which is a pivoted Cholesky factorisation.

    Attributes:
        terms: (chosen, series, lags) the chosen terms, made orthonormal.
        overlaps: (chosen, series, terms) their covariances with every candidate.
        covariances, norms: (series, terms) each candidate's covariance with the series, and its
            variance, beyond what the chosen terms explain.
        residual: (series, 1) the variance of the errors of prediction.
        margin: What the cautious filter takes off the fitted one.
        seasonal: (series, 1) whether a distant lag was chosen.
    """

    terms: Array
    overlaps: Array
    covariances: Array
    norms: Array
    residual: Array
    fitted: Array
    margin: Array
    seasonal: Array


def fit_autoregression(
    found: Correlogram, draws: Array, false_alarm: float, first_threshold: Array = np.inf
) -> Autoregression:
    """Add the most significant term to each series' filter, until none is significant.

    Args:
        draws: The length of a chain, which bounds the terms' reach.
        false_alarm: About how often a series of independent rows may get a term.
        first_threshold: For each series, a z-score at which the first lag enters in any case.
    """
    correlations = found.correlations
    candidates = _list_candidates(found, draws, false_alarm, first_threshold)
    covariances, zeros = _with_means(correlations, candidates.means), xp.zeros_like(correlations)
    state = _Selection(
        terms=xp.zeros((_MOST_TERMS, *zeros.shape), zeros.dtype),
        overlaps=xp.zeros((_MOST_TERMS, *covariances.shape), zeros.dtype),
        covariances=covariances,
        norms=xp.concatenate([zeros + 1, _variances(candidates.spectrum, candidates.means)], 1),
        residual=zeros[:, :1] + 1,
        fitted=zeros + (xp.arange(zeros.shape[1]) == 0),
        margin=zeros,
        seasonal=zeros[:, :1] > 0,
    )

    def add_term(run: tuple[Array, _Selection, Array]) -> tuple[Array, _Selection, Array]:
        state = _add_term(run[1], candidates, run[2])
        return run[0] + 1, state, _surplus(state, candidates)

    start: tuple[Array, _Selection, Array] = np.int32(0), state, _surplus(state, candidates)
    state = xp.while_loop(lambda run: (run[0] < _MOST_TERMS) & (run[2].max() > 0), add_term, start)[
        1
    ]
    fitted = state.fitted
    return Autoregression(fitted, fitted - _short_of_unit_root(fitted, state.margin))


def _list_candidates(
    found: Correlogram, draws: Array, false_alarm: float, first_threshold: Array
) -> _Candidates:
    correlations, variances = found
    size, dtype = correlations.shape[1], correlations.dtype
    windows = 3 * 2 ** np.arange(1, max(size // 6, 1).bit_length())
    means = _means_of_the_past(xp.asarray(windows, dtype), xp.arange(size, dtype=dtype))
    reach = np.r_[:size, windows, windows]
    # Later lags are more numerous, so each needs more proof.
    chances = np.where(reach > 1, 1 / (4 * reach.clip(1)), 1)
    chances[size:] = 1
    thresholds = xp.asarray(-ndtri(false_alarm * chances), dtype)
    mean_noise = matmul(variances, means.T**2) / (means**2).sum(axis=1)
    return _Candidates(
        means=means,
        spectrum=_spectrum(correlations),
        noise=xp.concatenate([variances, mean_noise], axis=1),
        thresholds=xp.where(reach == 1, xp.minimum(thresholds, first_threshold), thresholds),
        allowed=(reach > 0) & (2 * reach <= draws),
        draws=draws,
    )


def _surplus(state: _Selection, candidates: _Candidates) -> Array:
    """(series, terms) by how much each candidate's z-score exceeds what it needs."""
    size = state.fitted.shape[1]
    is_mean = np.arange(state.norms.shape[1]) >= size
    variances = state.norms.clip(_TINY) * state.residual * candidates.noise
    scores = state.covariances / xp.sqrt(variances)
    surplus = xp.where(is_mean, scores, abs(scores)) - candidates.thresholds
    # A cycle that is fitted by its period implies a drift too, which a negative mean takes back.
    surplus = xp.where(is_mean & state.seasonal & (scores < 0), -scores - _CORRECTION, surplus)
    return xp.where(candidates.allowed & (state.norms > _TINY), surplus, -np.inf)


def _add_term(state: _Selection, candidates: _Candidates, surplus: Array) -> _Selection:
    """A series with no significant candidate gets a term of zeros."""
    size, dtype = state.fitted.shape[1], state.fitted.dtype
    best, enters = surplus.argmax(axis=1, keepdims=True), surplus.max(axis=1, keepdims=True) > 0

    def of_best(by_term: Array) -> Array:
        return by_term[..., xp.arange(len(best))[:, None], best]

    is_best = (xp.arange(surplus.shape[1]) == best).astype(dtype)
    term = is_best[:, :size] + matmul(is_best[:, size:], candidates.means)
    by_lag = xp.irfft(candidates.spectrum * _transform(term))[:, :size]
    shared, scale = of_best(state.overlaps), enters / xp.sqrt(of_best(state.norms).clip(_TINY))
    term = scale * (term - (shared * state.terms).sum(axis=0))
    overlaps = scale * (_with_means(by_lag, candidates.means) - (shared * state.overlaps).sum(0))

    slope = scale * of_best(state.covariances)
    residual = (state.residual - slope**2).clip(_TINY)
    errors = xp.where(best == 1, _FIRST_MARGIN, _LATER_MARGIN).astype(dtype) * xp.sign(slope)
    # Least squares also falls short by about three parts in a chain's length.
    rise = errors * xp.sqrt(residual * of_best(candidates.noise)) + 3 * slope / candidates.draws
    return _Selection(
        terms=xp.concatenate([term[None], state.terms[: _MOST_TERMS - 1]]),
        overlaps=xp.concatenate([overlaps[None], state.overlaps[: _MOST_TERMS - 1]]),
        covariances=state.covariances - slope * overlaps,
        norms=state.norms - overlaps**2,
        residual=residual,
        fitted=state.fitted - slope * term,
        margin=state.margin + rise * term,
        seasonal=state.seasonal | (enters & (best > 2) & (best < size)),
    )


def _with_means(by_lag: Array, means: Array) -> Array:
    return xp.concatenate([by_lag, matmul(by_lag, means.T)], axis=1)


def _short_of_unit_root(fitted: Array, margin: Array) -> Array:
    """Past a unit root a filter would describe less dependence, so go at most half way to one."""
    steps = (_transform(margin) / (_transform(fitted) + _TINY)).real
    return margin / (2 * steps.max(axis=1, keepdims=True)).clip(1)


def implied_correlations(filters: Array) -> Array:
    """The autocorrelations of the series that these filters turn into independent rows."""
    covariances = xp.irfft(1 / (_power(filters) + _TINY**2))[:, : filters.shape[1]]
    return covariances / covariances[:, :1]


def prediction_error(filters: Array, correlations: Array) -> Array:
    """The share of each series' variance that its filter leaves."""
    return xp.irfft(_power(filters) * _spectrum(correlations))[:, 0].clip(_TINY)


def _means_of_the_past(windows: Array, lags: Array) -> Array:
    """Weights of the lags: decaying over each window, and then even over each one's far half."""
    windows = windows[:, None]
    inside = ((lags > 0) & (lags <= windows)) / windows
    decaying, far = 3 * inside * (1 - 3 / windows) ** lags, 2 * inside * (2 * lags > windows)
    return xp.concatenate([decaying, far])


def _variances(spectrum: Array, filters: Array) -> Array:
    """(series, filters) the variance of each series after each filter."""
    count = spectrum.shape[1] - 1
    inner = (xp.arange(count + 1) % count > 0).astype(spectrum.dtype)
    return matmul(spectrum * (1 + inner), _power(filters).T) / (2 * count)


def _transform(by_lag: Array) -> Array:
    return xp.rfft(by_lag, transform_length(by_lag.shape[1]))


def _power(filters: Array) -> Array:
    transform = _transform(filters)
    return transform.real**2 + transform.imag**2


def _spectrum(correlations: Array) -> Array:
    return 2 * _transform(correlations).real - correlations[:, :1]
