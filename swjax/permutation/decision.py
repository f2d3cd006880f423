"""The one place that turns statistics into a p-value, a critical value and a decision."""

from typing import NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.compilation import staged
from swjax.core.edge import short_repr
from swjax.core.numerics import Array
from swjax.core.xp import share
from swjax.permutation.layout import MANY


class TwoSampleResult(NamedTuple):
    """The outcome of a two-sample test.

    Attributes:
        statistic: The observed statistic.
        pvalue: The share of splits, the observed one included, with a statistic as large.
        reject: Whether ``pvalue <= alpha``, which is whether ``statistic > critical_value``.
        critical_value: The ``1 - alpha`` quantile of the statistic over those splits.
        null_distribution: The statistic on each random split, or on every split if the test
            enumerated them. NaN stands for the splits after an early stop.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


class Limits(NamedTuple):
    """A run ends after ``total`` splits, or when ``stop_after`` others reach the observed one."""

    total: Array
    stop_after: Array


class Schedule(NamedTuple):
    """Which splits a test takes, and its level. The fields are as in ``Plan``."""

    alpha: Array
    valid: Array
    num_permutations: int
    stop_after: int | None
    num_splits: Array = np.int32(MANY)
    enumerated: Array = np.False_

    @property
    def most(self) -> int:
        """How many splits to make room for, the observed one included."""
        return int(self.num_splits) if xp.surely(self.enumerated) else self.num_permutations + 1

    @property
    def limits(self) -> Limits:
        """When a run ends. An enumeration is in no random order, so it cannot stop early."""
        total = xp.where(self.enumerated, self.num_splits, self.num_permutations + 1)
        stop_after = xp.where(self.enumerated, MANY, self.stop_after or MANY)
        return Limits(total.astype(np.int32), stop_after.astype(np.int32))


class Tally(NamedTuple):
    """The only stopping rule, for one hypothesis or an array of them.

    A run stops at the ``stop_after``-th other statistic that is as large. If that is number L, the
    p-value is ``stop_after / L`` (Besag and Clifford 1991).

    Attributes:
        as_large, drawn: How many other splits reached the observed one, out of how many.
    """

    as_large: Array
    drawn: Array
    stopped: Array

    @classmethod
    def empty(cls, *shape: int) -> "Tally":
        return cls(xp.zeros(shape, np.int32), xp.zeros(shape, np.int32), xp.zeros(shape, bool))

    def plus(self, reached: Array, numbers: Array, limits: Limits) -> "Tally":
        """After the splits with these numbers, which lie along the last axis of ``reached``."""
        others = (numbers > 0) & (numbers < limits.total)
        reached &= others
        as_large = self.as_large + reached.sum(axis=-1, dtype=np.int32)
        stopped = as_large >= limits.stop_after

        def until_stop() -> Array:
            before = self.as_large[..., None] + xp.cumsum(reached, -1, dtype=np.int32) - reached
            return xp.sum(others & (before < limits.stop_after), axis=-1, dtype=np.int32)

        # Most batches stop nothing, and a running sum for each hypothesis would be slow.
        more = xp.cond(stopped.any(), until_stop, lambda: 0 * as_large + others.sum(dtype=np.int32))
        return Tally(xp.minimum(as_large, limits.stop_after), self.drawn + more, stopped)

    def fraction(self) -> tuple[Array, Array]:
        """The p-value's numerator and denominator. The observed split counts in a full run."""
        return self.as_large + ~self.stopped, self.drawn + ~self.stopped


class Ranking(NamedTuple):
    """How the observed statistic ranks.

    Attributes:
        seen: Which splits count, the observed one first.
        tied: Which of those are within rounding of the observed one.
    """

    seen: Array
    tied: Array
    tally: Tally

    def has_many_ties(self) -> Array:
        """Whether the ties could move the p-value by more than its Monte Carlo error."""
        ties = self.tied.sum()
        # The observed split ties with itself, and with its mirror image.
        return ties - 2 > xp.maximum(self.tally.fraction()[0] - ties + 1, 0) ** 0.5


@staged()
def rank(values: Array, error: Array, tally: Tally) -> Ranking:
    """From the splits' statistics, the observed one first, and their tally."""
    seen = xp.arange(len(values)) <= tally.drawn
    return Ranking(
        seen, seen & reaches(values, values[0], error) & reaches(values[0], values, error), tally
    )


def reaches(values: Array, observed: Array, error: Array) -> Array:
    """Rounding counts against the observed statistic, which can only raise a p-value."""
    return values >= observed - error


@staged()
def decide(reported: Array, ranked: Ranking, alpha: Array, valid: Array) -> TwoSampleResult:
    """The result, with every split's statistic in ``null_distribution``.

    Args:
        reported: The statistics in the user's units and float type, the observed one first.
        valid: If False, the result is NaN and no rejection.
    """
    dtype = reported.dtype
    reported = xp.where(ranked.tied, reported[0], reported)
    valid = valid & ~(xp.isnan(reported) & ranked.seen).any() & ~xp.isnan(alpha)
    reported, alpha = xp.where(valid & ranked.seen, reported, np.nan), xp.asarray(alpha, dtype)
    as_large, out_of = ranked.tally.fraction()
    pvalue = xp.where(valid, share(as_large, out_of, dtype), np.nan)
    reject = pvalue <= alpha

    nearest = xp.round(xp.nan_to_num(alpha) * out_of).astype(np.int32)
    num_rejected = nearest - (share(nearest, out_of, dtype) > alpha)
    ordered = xp.sort(xp.where(ranked.seen, reported, -np.inf))
    critical = ordered[
        len(ordered) - 1 - xp.minimum(num_rejected + ranked.tally.stopped, ranked.seen.sum() - 1)
    ]
    # In the user's units the two can round to one number, or to one that XLA takes for zero.
    tiny, observed = np.finfo(dtype).tiny, reported[0]
    below = xp.where(
        abs(observed) <= tiny, -tiny, xp.nextafter(observed, xp.asarray(-np.inf, dtype))
    )
    critical = xp.where(reject, xp.minimum(critical, below), xp.maximum(critical, observed))
    return TwoSampleResult(observed, pvalue, reject, critical, reported)


@staged()
def adjusted_pvalues(
    observed: Array, maxima: Array, seen: Array, error: Array, pvalue: Array
) -> Array:
    """A p-value for each of a family of observed statistics on one scale.

    Each is set against the family's largest in every split (Westfall and Young 1993), and none is
    below the test's own ``pvalue``. So a part is flagged only if the test rejects.
    """
    ordered = xp.sort(xp.where(seen, maxima, -np.inf))
    as_large = len(ordered) - xp.searchsorted(ordered, observed - error)
    shares = share(xp.maximum(as_large, 1), seen.sum(), pvalue.dtype)
    return xp.maximum(shares, pvalue)
