"""An estimate with confidence limits, and the limits that resampled errors give."""

from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.edge import require, short_repr
from swjax.core.numerics import Array
from swjax.core.xp import gather
from swjax.inputs import check_count, check_probability

Z_95 = 1.959963984540054


class Interval(NamedTuple):
    """An estimate from samples, and confidence limits for its value in their populations."""

    estimate: jax.Array
    low: jax.Array
    high: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


def check_confidence(confidence: Array, num_resamples: Any, tails: int = 2) -> tuple[Array, int]:
    """The confidence, and a number of resamples that reaches each of its tails."""
    confidence = check_probability("confidence", confidence)
    num = check_count("num_resamples", num_resamples)
    needed = xp.ceil(tails / (1 - confidence + 1e-7)) - 1
    require(
        num >= needed,
        lambda: (
            f"confidence={confidence:g} needs num_resamples of at least {needed:.0f}, not {num}."
        ),
    )
    return confidence, num


def margin(errors: Array, confidence: Array, tails: int = 2) -> Array:
    """The value that one more error exceeds with probability at most (1 - confidence) / tails."""
    num = len(errors)
    beyond = xp.floor((1 - confidence + 1e-7) / tails * (num + 1))
    place = num - xp.clip(xp.nan_to_num(beyond), 1, num).astype(np.int32)
    return xp.where(beyond >= 1, xp.sort(errors, axis=0)[place], np.nan)


def student_quantile(confidence: Array, freedom: Array) -> Array:
    """Half an interval's width in standard errors, which have so many degrees of freedom."""
    z = xp.ndtri((1 + confidence) / 2)
    return (freedom * xp.expm1(z**2 / (freedom - 0.5))) ** 0.5


def student_pvalue(ratio: Array, freedom: Array) -> Array:
    """The two-sided p-value that agrees with it. Both take Student's law as Wallace (1959) does."""
    z = ((freedom - 0.5) * xp.log1p(ratio.clip(-1e9, 1e9) ** 2 / freedom)) ** 0.5
    return xp.maximum(2 * xp.ndtr(-z), np.finfo(np.float32).tiny)


def wilson_interval(rate: Array, count: Array, z: Array = Z_95) -> tuple[Array, Array]:
    """Wilson's score interval, which keeps a width at rates of 0 and 1."""

    def lower(rate: Array) -> Array:
        # The smaller root of the score equation, in a form that is exactly 0 at a rate of 0.
        spread = z * xp.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
        return rate**2 / (rate + z**2 / (2 * count) + spread)

    return lower(xp.asarray(rate)), 1 - lower(1 - xp.asarray(rate))


def require_variation(rows: Array, mask: Array, first: Array = None) -> Array:
    """Refuse rows that are all equal, or flag them if they are traced.

    Args:
        first: For each row, the first of those that it is compared with. By default that is all.
    """
    return require(
        (mask[:, None] & (rows != gather(rows, mask.argmax() if first is None else first))).any(),
        "All the rows are equal, so they show nothing of how far off a rare event could lie, and "
        "no resample can bound the error. Collect more rows, or for the rate of a known event use "
        "a binomial interval, such as scipy.stats.binomtest(0, n).proportion_ci().",
    )
