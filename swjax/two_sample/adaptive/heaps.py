"""Values that heap up in a column: rounded ones, defaults, caps and copies.

Ranks hardly show them, and only the user's own digits can, so they are marked with the columns.
"""

import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.sorting import tie_groups

_DECADES, _SAMPLE_ROWS = 7, 2048
# At float32's precision, so that traced data and a column's stored type change nothing.
_TOLERANCE = 2 * float(np.finfo(np.float32).eps)


def find_round_values(ordered: Array, count: Array) -> tuple[Array, Array]:
    """Which of a column's first ``count`` sorted values are round, and its squared z-score for it.

    A column's round values are the multiples of the power of ten that has most beyond chance.
    """
    size = min(ordered.shape[1], _SAMPLE_ROWS)
    places = ((xp.arange(size) + 0.5) * xp.maximum(count / size, 1)).astype(np.int32)
    # Zero is a multiple of everything, so it shows no rounding.
    sizes = xp.where(places < count, abs(ordered[:, xp.minimum(places, count - 1)]), 0)
    counted = (sizes > 0).sum(axis=1)
    typical = xp.log10(xp.where(sizes > 0, sizes, 1)).sum(axis=1) / xp.maximum(counted, 1)
    steps = 10.0 ** (xp.floor(typical.clip(-25, 25)) - np.arange(_DECADES)[:, None])
    multiples, chance = (part.sum(axis=2) for part in find_multiples(sizes, steps[..., None]))
    # Of the multiples of one step, a tenth are multiples of the next by chance too.
    found, expected = multiples[:-1], multiples[1:] / 10 + chance[:-1] + 0.5
    salience = 2 * (found * xp.log(xp.maximum(found / expected, 1)) - (found - expected).clip(0))
    salience = xp.where(found < counted, salience, 0)
    step = xp.take_along_axis(steps, salience.argmax(axis=0)[None], axis=0).T
    return find_multiples(abs(ordered), step)[0], salience.max(axis=0)


def count_repeats(ordered: Array, count: Array) -> tuple[Array, Array]:
    """For sorted columns, the log of how often each value occurs, and how many values each has."""
    (first, last) = tie_groups(ordered)
    position = xp.arange(ordered.shape[1])
    distinct = ((first == position) & (position < count)).sum(axis=1)
    return xp.log((last - first + 1).astype(np.float32)), distinct


def find_multiples(sizes: Array, steps: Array) -> tuple[Array, Array]:
    """Whether each is a multiple of the step, and the chance that any number would pass as one."""
    ratios = sizes / steps
    allowed = (_TOLERANCE * ratios).clip(max=0.501)
    return abs(ratios - ratios.round()) < allowed, 2 * allowed
