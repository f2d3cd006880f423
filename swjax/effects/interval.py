"""An estimate with confidence limits, and the limits that resampled errors give."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs import check_count, check_probability
from swjax.numerics import is_traced, namespace
from swjax.results import short_repr


class Interval(NamedTuple):
    """An estimate from samples, and confidence limits for its value in their populations."""

    estimate: jax.Array
    low: jax.Array
    high: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


def check_confidence(confidence: Any, num_resamples: Any) -> tuple[Any, int]:
    """The confidence, and a number of resamples that reaches both of its tails."""
    confidence = check_probability("confidence", confidence)
    num = check_count("num_resamples", num_resamples)
    if not is_traced(confidence) and num < (needed := math.ceil(2 / (1 - confidence + 1e-7)) - 1):
        raise ValueError(
            f"confidence={confidence:g} needs num_resamples of at least {needed}, not {num}."
        )
    return confidence, num


def margin(errors: Any, confidence: Any) -> Any:
    """The value that one more error exceeds with probability at most (1 - confidence) / 2."""
    xp, num = namespace(errors, confidence), len(errors)
    beyond = xp.floor((1 - confidence + 1e-7) / 2 * (num + 1))
    place = num - xp.clip(xp.nan_to_num(beyond), 1, num).astype(np.int32)
    return xp.where(beyond >= 1, xp.sort(errors)[place], xp.nan)
