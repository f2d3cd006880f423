"""The one place that turns statistics into a p-value, a critical value and a decision."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.results import short_repr


class TwoSampleResult(NamedTuple):
    """The outcome of a two-sample test.

    Attributes:
        statistic: The observed statistic.
        pvalue: The share of splits, the observed one included, with a statistic as large.
        reject: Whether ``pvalue <= alpha``, which is whether ``statistic > critical_value``.
        critical_value: The ``1 - alpha`` quantile of the statistic over those splits.
        null_distribution: The statistic on each random split, or on every split if the test
            enumerated them.
    """

    statistic: jax.Array
    pvalue: jax.Array
    reject: jax.Array
    critical_value: jax.Array
    null_distribution: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


def decide(
    statistics: jax.Array,
    alpha: ArrayLike,
    *,
    tolerance: ArrayLike,
    exact: bool,
    restore: Callable[[jax.Array], jax.Array],
) -> TwoSampleResult:
    """Compare the observed statistic, which comes first, with those of the other splits.

    Args:
        statistics: One for each split, in normalised units.
        alpha: The level; NaN marks a bad traced one.
        tolerance: The rounding error of a statistic. Anything this close to the observed
            one ties with it, which can only raise the p-value.
        exact: Whether the splits are all that there are.
        restore: An increasing map to the user's units, which gives NaN for invalid data.
    """
    observed = statistics[0]
    statistics = jnp.where(jnp.abs(statistics - observed) <= tolerance, observed, statistics)
    reported = restore(statistics)
    valid = ~(jnp.isnan(reported).any() | jnp.isnan(alpha))
    reported = jnp.where(valid, reported, jnp.nan)

    pvalue = jnp.where(valid, _share(jnp.sum(statistics >= observed), statistics, alpha), jnp.nan)
    total = len(statistics)
    num_rejected = jnp.sum(_share(jnp.arange(1, total), statistics, alpha) <= alpha)
    critical = jnp.sort(reported)[total - 1 - num_rejected]
    # In the user's units the two can round to one number.
    below = jnp.minimum(critical, jnp.nextafter(reported[0], -jnp.inf))
    return TwoSampleResult(
        statistic=reported[0],
        pvalue=pvalue,
        reject=pvalue <= alpha,
        critical_value=jnp.where(pvalue <= alpha, below, critical),
        null_distribution=reported if exact else reported[1:],
    )


def adjusted_pvalues(statistics: jax.Array, alpha: ArrayLike, tolerance: float) -> jax.Array:
    """A p-value for each row of (hypotheses, splits) statistics on one scale.

    Each is set against the largest over all rows (Westfall and Young 1993), so under the null
    the chance that any is at most alpha is at most alpha.
    """
    largest = statistics.max(axis=0)
    as_large = jnp.sum(largest[None] >= statistics[:, :1] - tolerance, axis=1)
    return _share(as_large, largest, alpha)


def _share(count: jax.Array, statistics: jax.Array, alpha: ArrayLike) -> jax.Array:
    """``count / len(statistics)`` as a p-value that compares rightly with ``alpha``."""
    # A table, because XLA's division can miss by one unit and put 5/100 above 0.05.
    exact = np.arange(len(statistics) + 1) / len(statistics)
    nearest = exact.astype(statistics.dtype)
    below = np.where(nearest > exact, np.nextafter(nearest, nearest.dtype.type(0)), nearest)
    # float32(0.05) exceeds 0.05, so at the edge `float(pvalue) <= alpha` needs rounding down.
    return jnp.where(jnp.asarray(nearest) == alpha, below, nearest)[count]
