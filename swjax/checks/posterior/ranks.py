"""From the truths' ranks among their draws to a posterior's bias, width and coverage.

A right posterior gives uniform ranks, whatever its shape. The bias and the width are those of the
normal posterior whose ranks would have the mean and the variance that these have.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import ndtri, owens_t

from swjax.checks.posterior.cases import Ranks
from swjax.checks.posterior.statistic import Details
from swjax.core import xp
from swjax.core.numerics import Array
from swjax.effects.interval import Z_95, wilson_interval
from swjax.report import Texts

COVERED = 0.9
_WIDTHS = np.geomspace(0.01, 100, 400)


class Record(NamedTuple):
    """What a result keeps for its summary. ``inputs`` names the columns of ``given``."""

    ranks: Ranks
    num_draws: Array
    alpha: Array
    details: Details
    inputs: Texts


class Estimates(NamedTuple):
    """Each is (3, d): the estimate, and its 95% limits.

    Attributes:
        bias: How far the posterior lies above the truth, in deviations of its own error.
        width: Its deviation over that of its error. NaN with one draw a case, or a gross bias.
        coverage: The share of truths in its central 90%.
    """

    bias: Array
    width: Array
    coverage: Array


def read_record(result: Any) -> Any:
    """One test's result in NumPy."""
    if not hasattr(result, "record"):
        raise ValueError("result must come from posterior_test.")
    if np.ndim(result.pvalue) or not xp.surely(~xp.isnan(result.pvalue)):
        raise ValueError("result must be one test with a p-value, not a batch, a tracer or NaN.")
    return jax.tree.map(np.asarray, result)


def names_of(result: Any) -> list[str]:
    return [*result.parameter_names] or [f"parameter {j}" for j in range(result.ranks.shape[1])]


def share_below(record: Record, levels: Array) -> Array:
    """(levels, n, d) the chance that each truth lies below its posterior's quantile at each level.

    The truth is spread evenly over the places that it could have among the draws. So for a right
    posterior the mean is the level, with any number of draws or of ties.
    """
    (below, ties), places = record.ranks, np.reshape(levels, (-1, 1, 1)) * (record.num_draws + 1)
    return ((places - below) / (ties + 1)).clip(0, 1)


def estimates_of(record: Record, cases: Array = slice(None), together: bool = False) -> Estimates:
    """For each parameter in these cases, or for all ``together``."""
    size, (below, ties) = float(record.num_draws), (own[cases] * 1.0 for own in record.ranks)
    middle = below + ties / 2
    # Unbiased for u and for u(1 - u), where u is the truth's place in the whole posterior.
    inside = (middle * (size - middle) - ties * (ties + 2) / 12) / (size * max(size - 1, 1))
    lower, upper = share_below(record, [0.5 - COVERED / 2, 0.5 + COVERED / 2])[:, cases]
    by_case = np.stack([middle / size, inside, upper - lower])
    count = len(middle)

    def fitted(moments: Array) -> Array:
        both = _bias_and_log_width(moments[0], moments[1], 0.5 / (count * (size + 1)), size > 1)
        return both.mean(axis=1, keepdims=True) if together else both

    # Each case's own pull on the estimates gives their standard errors.
    means = by_case.mean(axis=1)
    found, pulls = fitted(means), np.zeros((2, count, 1 if together else means.shape[1]))
    for moment, column in np.ndindex(2, means.shape[1] if together else 1):
        step, own = np.zeros_like(means), slice(column, column + 1) if together else slice(None)
        step[moment, own] = 1e-4
        slopes = (fitted(means + step) - fitted(means - step)) / 2e-4
        pulls += slopes[:, None] * (by_case[moment] - means[moment])[:, own]
    errors = np.sqrt(np.sum(pulls**2, axis=1) / (count * max(count - 1, 1))) + 1 / count
    bias, log_width = np.moveaxis(found + np.reshape([0, -Z_95, Z_95], (3, 1, 1)) * errors, 1, 0)
    # If the truths lie beyond all their draws on one side, the ranks cannot say how far.
    sides = np.array([means[0] * count > count - 0.5, means[0] * count < 0.5])
    beyond = sides.any(axis=1, keepdims=True) if together else sides
    bias[1:] = np.where(beyond, [[-np.inf], [np.inf]], bias[1:])
    log_width = np.where(beyond.any(axis=0), np.nan, log_width)
    covered = means[2].mean(keepdims=True) if together else means[2]
    width = np.exp(log_width.clip(-10, 10)) if size > 1 else np.nan * log_width
    return Estimates(bias, width, np.stack([covered, *wilson_interval(covered, count)]))


def _bias_and_log_width(mean: Array, inside: Array, least: float, has_width: bool) -> Array:
    """If the truth is normal beside the posterior, the mean of u(1 - u) is twice Owen's T."""
    heights = ndtri(mean.clip(least, 1 - least))
    curves = 2 * owens_t(heights[:, None], _WIDTHS / np.sqrt(_WIDTHS**2 + 2))
    logs = has_width * np.array([*map(np.interp, inside, curves, [np.log(_WIDTHS)] * len(mean))])
    return np.stack([-heights * np.sqrt(1 + np.exp(2 * logs)), logs])
