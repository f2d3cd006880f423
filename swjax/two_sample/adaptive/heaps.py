"""Values that heap up: rounded ones, defaults, caps and copies. Ranks hardly show them."""

from typing import Any, NamedTuple

import numpy as np

from swjax.numerics import namespace, numpy_or_jit
from swjax.sorting import sort_with_order, tie_groups, top_places, unsort
from swjax.two_sample.adaptive.relations import prior_of

_COLUMNS = 8  # of each kind
_DECADES = 7
# At float32's precision, so that traced data and a column's stored type change nothing.
_TOLERANCE = 2 * float(np.finfo(np.float32).eps)


class Heaps(NamedTuple):
    """The columns to look at for round values, and then as many for repeated ones.

    Attributes:
        steps: (k, 1) the power of ten whose multiples are round.
    """

    columns: Any
    prior: Any
    steps: Any


@numpy_or_jit()
def find_heaps(values: Any, scores: Any, real: Any) -> Heaps:
    """From the (d, rows) values, in the user's units, and normal scores of the reference rows."""
    xp, count = namespace(values, scores, real), real.sum()
    # Zero is a multiple of everything, so it shows no rounding.
    sizes = abs(values) * real
    counted = (sizes > 0).sum(axis=1)
    typical = xp.log10(xp.where(sizes > 0, sizes, 1)).sum(axis=1) / xp.maximum(counted, 1)
    steps = 10.0 ** (xp.floor(typical.clip(-25, 25)) - np.arange(_DECADES)[:, None])
    multiples, chance = (part.sum(axis=2) for part in _multiples(sizes, steps[..., None]))
    # Of the multiples of one step, a tenth are multiples of the next by chance too.
    found, expected = multiples[:-1], multiples[1:] / 10 + chance[:-1] + 0.5
    salience = 2 * (found * xp.log(xp.maximum(found / expected, 1)) - (found - expected).clip(0))
    salience = xp.where(found < counted, salience, 0)
    rounded, decade = top_places(salience.max(axis=0), _COLUMNS), salience.argmax(axis=0)
    # Chance must give no weight at all, or a change of units would move the p-value.
    round_prior = prior_of(salience.max(axis=0)[rounded] - 10, 1, 2)

    excess = (_excess_repeats(scores, real) ** 2).sum(axis=1)
    repeated = top_places(excess, _COLUMNS)
    excess = excess[repeated].clip(max=0.05 * count) / count
    prior = xp.concatenate([round_prior, excess / (excess.sum() + 0.02)])
    return Heaps(xp.concatenate([rounded, repeated]), prior, steps[decade[rounded], rounded, None])


@numpy_or_jit()
def heap_slices(heaps: Heaps, values: Any, scores: Any, real: Any) -> Any:
    """(2k, N) from the chosen columns' values and normal scores in all rows."""
    half = len(heaps.steps)
    is_round = _multiples(abs(values[:half]), heaps.steps)[0] & real
    repeats = _excess_repeats(scores[half:], real)
    return namespace(is_round, repeats).concatenate([is_round, repeats], dtype=scores.dtype)


def _multiples(sizes: Any, steps: Any) -> tuple[Any, Any]:
    """Whether each is a multiple of the step, and the chance that any number would pass as one."""
    ratios = sizes / steps
    allowed = (_TOLERANCE * ratios).clip(max=0.501)
    return abs(ratios - ratios.round()) < allowed, 2 * allowed


def _excess_repeats(scores: Any, real: Any) -> Any:
    """The log of how much more often each value occurs than the next ones below and above it."""
    xp, last_real = namespace(scores, real), real.sum() - 1
    ordered, order = sort_with_order(xp.where(real, scores, xp.inf))
    first, last = tie_groups(ordered)
    counts = last - first + 1
    beside = (
        xp.where(first > 0, first - 1, last + 1).clip(0, last_real),
        xp.where(last < last_real, last + 1, first - 1).clip(0, last_real),
    )
    usual = xp.maximum(*(xp.take_along_axis(counts, place, axis=1) for place in beside))
    # Among a few levels, each is far from the next and their counts need not be alike.
    many = ((first == xp.arange(len(real))) & (first <= last_real)).sum(axis=1, keepdims=True) > 10
    return unsort(xp.log(xp.maximum(counts / usual, 1)) * many, order) * real
