"""The one place that turns statistics into a p-value, a critical value and a decision.

The same lines run in NumPy for a plain call, and in JAX for a traced one.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import multiply_divmod, namespace, numpy_or_jit
from swjax.results import short_repr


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


class Tally(NamedTuple):
    """How the observed statistic ranks.

    Attributes:
        seen: Which splits count, the observed one first.
        tied: Which of those are within rounding of the observed one.
        as_large, out_of: The p-value, as a fraction.
        stopped: Whether the stopping rule ended the run.
    """

    seen: Any
    tied: Any
    as_large: Any
    out_of: Any
    stopped: Any

    def is_blurred(self) -> Any:
        """Whether the ties could move the p-value by more than its Monte Carlo error."""
        ties = self.tied.sum()
        # The observed split ties with itself, and with its mirror image.
        return ties - 2 > (self.as_large - ties + 1) ** 0.5


@numpy_or_jit()
def tally(values: Any, error: Any, total: Any, stop_after: Any) -> Tally:
    """Rank the first of ``total`` statistics, which is the observed one.

    A run stops at the ``stop_after``-th other statistic that is as large. If that is number L, the
    p-value is ``stop_after / L`` (Besag and Clifford 1991).
    """
    xp = namespace(values, total, stop_after)
    number = xp.arange(len(values), dtype=np.int32)
    so_far = xp.cumsum(reaches(values, values[0], error) & (number < total), dtype=np.int32)
    stopped = so_far[-1] > stop_after
    last = xp.where(stopped, xp.argmax(so_far > stop_after), total - 1).astype(np.int32)
    seen = number <= last
    tied = seen & reaches(values, values[0], error) & reaches(values[0], values, error)
    return Tally(seen, tied, so_far[last] - stopped, last + 1 - stopped, stopped)


def reaches(values: Any, observed: Any, error: Any) -> Any:
    """Rounding counts against the observed statistic, which can only raise a p-value."""
    return values >= observed - error


@numpy_or_jit()
def decide(reported: Any, ranked: Tally, alpha: Any, valid: Any) -> TwoSampleResult:
    """The result, with every split's statistic in ``null_distribution``.

    Args:
        reported: The statistics in the user's units and float type, the observed one first.
        valid: If False, the result is NaN and no rejection.
    """
    xp, dtype = namespace(reported), reported.dtype
    reported = xp.where(ranked.tied, reported[0], reported)
    valid = valid & ~(xp.isnan(reported) & ranked.seen).any() & ~xp.isnan(alpha)
    reported, alpha = xp.where(valid & ranked.seen, reported, xp.nan), xp.asarray(alpha, dtype)
    pvalue = xp.where(valid, share(ranked.as_large, ranked.out_of, dtype), xp.nan)
    reject = pvalue <= alpha

    nearest = xp.round(xp.nan_to_num(alpha) * ranked.out_of).astype(np.int32)
    num_rejected = nearest - (share(nearest, ranked.out_of, dtype) > alpha)
    ordered = xp.sort(xp.where(ranked.seen, reported, -xp.inf))
    critical = ordered[
        len(ordered) - 1 - xp.minimum(num_rejected + ranked.stopped, ranked.seen.sum() - 1)
    ]
    # In the user's units the two can round to one number, or to one that XLA takes for zero.
    tiny, observed = np.finfo(dtype).tiny, reported[0]
    below = xp.where(
        abs(observed) <= tiny, -tiny, xp.nextafter(observed, xp.asarray(-xp.inf, dtype))
    )
    critical = xp.where(reject, xp.minimum(critical, below), xp.maximum(critical, observed))
    return TwoSampleResult(observed, pvalue, reject, critical, reported)


@numpy_or_jit()
def adjusted_pvalues(observed: Any, maxima: Any, seen: Any, error: Any, pvalue: Any) -> Any:
    """A p-value for each of a family of observed statistics on one scale.

    Each is set against the family's largest in every split (Westfall and Young 1993), and none is
    below the test's own ``pvalue``. So a part is flagged only if the test rejects.
    """
    xp = namespace(observed, maxima, seen, pvalue)
    ordered = xp.sort(xp.where(seen, maxima, -xp.inf))
    as_large = len(ordered) - xp.searchsorted(ordered, observed - error)
    shares = share(xp.maximum(as_large, 1), seen.sum(), pvalue.dtype)
    return xp.maximum(shares, pvalue)


def share(count: Any, total: Any, dtype: Any) -> Any:
    """``count / total``, such that comparing it with a level gives the exact answer.

    float32(0.05) exceeds 0.05, so in that type it is rounded down.
    """
    if namespace(count, total) is np:
        exact = np.asarray(count / total)
        nearest = exact.astype(dtype)
        return np.where(nearest > exact, np.nextafter(nearest, nearest * 0), nearest)
    if dtype == np.float64:
        # The barrier stops XLA from multiplying by a rounded reciprocal.
        return jnp.divide(
            *jax.lax.optimization_barrier(jnp.broadcast_arrays(count * 1.0, total * 1.0))
        )
    # In integers, since no device promises to round a quotient one way.
    rest, total = jnp.broadcast_arrays(jnp.int32(count), jnp.int32(total))
    shift = jax.lax.clz(rest) - jax.lax.clz(total)
    shift += (rest << shift) < total
    digits = multiply_divmod(rest << shift, jnp.int32(2**23), total)[0]
    return digits.astype(dtype) * ((127 - 23 - shift) << 23).view(np.float32)
