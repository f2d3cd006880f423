"""Each column's distribution in each group, in a few numbers, and the size of its change."""

from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.tracing import is_traced
from swjax.core.xp import sort_with_order
from swjax.inputs import Features, Pair

_BLOCK_VALUES = 2**18


class Profiles(NamedTuple):
    """For D encoded columns in K groups, without their missing values and in the user's units.

    Attributes:
        quantiles: (D, K, Q) evenly spaced, from the least value to the greatest. The quartiles
            are interpolated, and the others are values that occur.
        means, deviations: (D, K).
        sizes: (D,) the largest W1 distance from a group to the rest, in standard deviations.
    """

    quantiles: Any
    means: Any
    deviations: Any
    sizes: Any


def profile_columns(pair: Pair, features: Features, members: Any) -> Profiles:
    """``members`` is (K, N): which rows are in each group."""
    (size, dim) = pair.rows.shape
    # Percentiles, or for very wide data only the quartiles.
    steps = 100 if features.is_value.sum() * len(members) < 50_000 else 4
    width, parts = dim if is_traced(pair.rows, members) else max(1, _BLOCK_VALUES // size), []
    for block in (slice(start, start + width) for start in range(0, dim, width)):
        known = members.any(axis=0) & ~features.filled(block, size)
        parts.append(_profile(pair.rows[:, block].T, known, members, steps))
    found = jax.tree.map(lambda *blocks: xp.concatenate(blocks), *parts)
    return found._replace(
        quantiles=found.quantiles + pair.offset[:, None, None],
        means=found.means + pair.offset[:, None],
    )


@staged("steps")
def _profile(values: Any, known: Any, members: Any, steps: int) -> Profiles:
    with np.errstate(invalid="ignore", divide="ignore"):
        unit = xp.where(known, abs(values), 0).max(axis=1, keepdims=True)
        unit = 2.0 ** (xp.frexp(unit)[1] - 1).astype(values.dtype)  # so that no square overflows
        ordered, order = sort_with_order(xp.where(known, values / unit, np.inf))
        known = xp.isfinite(ordered)
        ordered = xp.where(known, ordered, 0)
        gaps = xp.diff(ordered, prepend=ordered[:, :1]) * known
        groups = [own[order] & known for own in members]
        moments = [_moments(ordered, own) for own in groups]

        sizes = []
        for own, (_, deviation) in zip(
            groups[: -1 if len(groups) == 2 else None], moments, strict=False
        ):
            rest = known & ~own
            heights = _share_below(own) - _share_below(rest)
            distance = (abs(heights[:, :-1]) * gaps[:, 1:]).sum(axis=1)
            spread = _spread(deviation, _moments(ordered, rest)[1], (gaps > 0).sum(axis=1) < 2)
            sizes.append(xp.where(distance > 0, distance / spread, 0))

        quantiles = xp.stack([_quantiles(ordered, own, steps) for own in groups], axis=1)
        means, deviations = (xp.stack(part, axis=1) * unit for part in zip(*moments, strict=True))
        return Profiles(quantiles * unit[..., None], means, deviations, xp.stack(sizes).max(axis=0))


def _share_below(own: Any) -> Any:
    counts = own.cumsum(axis=1, dtype=np.int32)
    return counts / counts[:, -1:]


def _moments(values: Any, own: Any) -> tuple[Any, Any]:
    # About one of its own values, so that a constant has no deviation at all.
    count, first = own.sum(axis=1), values[np.arange(len(own)), own.argmax(axis=1)]
    moved = (values - first[:, None]) * own
    mean = moved.sum(axis=1) / count
    return first + mean, (((moved - mean[:, None]) ** 2 * own).sum(axis=1) / count) ** 0.5


def _spread(first: Any, second: Any, two_valued: Any) -> Any:
    """The smaller deviation, so that a size keeps growing as one group widens.

    A rate's deviation follows from the rate itself, so there both groups' count.
    """
    smaller = xp.minimum(first, second)
    return xp.where(two_valued | (smaller == 0), ((first**2 + second**2) / 2) ** 0.5, smaller)


def _quantiles(ordered: Any, own: Any, steps: int) -> Any:
    values, last = xp.sort(xp.where(own, ordered, np.inf)), own.sum(axis=1, keepdims=True) - 1
    whole, part = divmod(last * np.arange(steps + 1, dtype=np.int32), steps)
    low, high = (
        xp.take_along_axis(values, place.clip(0), axis=1) for place in (whole, whole + (part > 0))
    )
    return low + (high - low) * (part / steps * (np.arange(steps + 1) % (steps // 4) == 0))
