"""A permutation test for the user's own statistic."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from swjax.footprint import Footprint, footprint
from swjax.inputs import Data, as_result, check_function, pad_rows, pool_pair, require
from swjax.labels import Labels
from swjax.numerics import is_traced, standard_promotion
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic


@standard_promotion
def permutation_test(
    key: jax.Array,
    x: Data,
    y: Data,
    statistic: Callable[..., ArrayLike],
    *,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> TwoSampleResult:
    """Test whether ``x`` and ``y`` come from one distribution, by your own statistic.

    Args:
        key: A PRNG key, for the permutations.
        x, y: Samples of shape (n, d) and (m, d).
        statistic: A traceable ``statistic(rows, in_x)`` that gives one number, large when the
            samples differ. ``rows`` are the (n + m, d) pooled rows, shuffled and in your units,
            and ``in_x`` marks one side of a split. If the design's masks are traced, no row can
            be left out, and it must take the keyword ``where``, which marks the real rows.
        alpha, num_permutations, design, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> def gap(rows, in_x):
        ...     return abs(rows[:, 0].mean(where=in_x) - rows[:, 0].mean(where=~in_x))
        >>> swjax.permutation_test(jax.random.key(0), [1, 2, 3, 4], [5, 6, 7, 8], gap)
        TwoSampleResult(statistic=4, pvalue=0.02857, reject=True, ...)
    """
    function = check_function("statistic", statistic)
    plan = plan_test(key, x, y, design, alpha, num_permutations, stop_after, two_sided=False)
    masked = is_traced(plan.pair.real)
    if masked and "where" not in inspect.signature(function).parameters:
        raise ValueError(
            "With a traced design, which rows take part is not known when the statistic is "
            "compiled. Write it as statistic(rows, in_x, where), and use only the rows in `where`."
        )
    # The statistic gets the user's units, so it is those that the precision has to hold.
    # Float64 is cheap insurance in a plain call, where a traced one could only give up.
    given = plan.pair.given
    pool = pool_pair(plan.pair._replace(rows=given), plain=plan.plain, power=1 + plan.plain)
    dtype = np.float64 if plan.plain and abs(pool.exponent) > 30 else pool.rows.dtype
    strained = pool.strained & (not plan.plain)
    own = OwnStatistic(function, type(statistic), given.shape)
    result = run(plan, own, pad_rows(given, plan.capacity, dtype), strained=strained).result
    if not is_traced(result):
        require(not np.isnan(result.pvalue), "statistic gave NaN for one of the splits.")
    return as_result(result)


@dataclass(frozen=True)
class OwnStatistic(Statistic):
    """The user's function under ``vmap``, so a batch shares whatever ignores the labels."""

    function: Callable
    kind: type  # callable NamedTuples of two classes can compare equal
    shape: tuple[int, int]

    def prepare(self, key: jax.Array, pooled: Shuffled, settings: None) -> tuple[jax.Array, ...]:
        return pooled.rows[: self.shape[0]], pooled.real[: self.shape[0]]

    def evaluate(self, state: tuple[jax.Array, ...], labels: Labels) -> Evaluation:
        rows, real = state
        values = self.on_splits(rows, real, labels.in_x()[: self.shape[0]].T)
        # Its rounding follows the size of its values, which the observed one alone may not show.
        sizes = jnp.where(jnp.isfinite(values[:8]), jnp.abs(values[:8]), 0)
        eps = max(jnp.finfo(rows.dtype).eps, jnp.finfo(values.dtype).eps)
        return Evaluation(values, eps * (32 * sizes[0] + 32 * jnp.median(sizes)))

    def on_splits(self, rows: jax.Array, real: jax.Array, in_x: jax.Array) -> jax.Array:
        extra = {"where": real} if "where" in inspect.signature(self.function).parameters else {}
        try:
            values = jax.vmap(lambda side: jnp.asarray(self.function(rows, side, **extra)))(in_x)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                "statistic must be traceable by JAX, so it cannot index with in_x or use NumPy. "
                "Use masks, as in rows.mean(axis=0, where=in_x[:, None])."
            ) from error
        if values.size != len(in_x):
            raise ValueError(f"statistic must return one number, not shape {values.shape[1:]}.")
        floating = jnp.issubdtype(values.dtype, jnp.floating)
        return values.ravel().astype(
            jnp.promote_types(values.dtype, np.float32) if floating else rows.dtype
        )

    def nanoseconds(self, size: int) -> float:
        return _for_one_split(self).work / 2 + 3 * size

    def values_held(self, size: int) -> int:
        return max(size, _for_one_split(self).largest // 16)


@lru_cache(maxsize=64)
def _for_one_split(statistic: OwnStatistic) -> Footprint:
    """What each further split adds, in batches so large that shared arrays do not hide it."""
    size = statistic.shape[0]
    shared = jax.ShapeDtypeStruct(statistic.shape, np.float32), jax.ShapeDtypeStruct((size,), bool)
    small, large = (
        footprint(statistic.on_splits, *shared, jax.ShapeDtypeStruct((splits, size), bool))
        for splits in (512, 1024)
    )
    return Footprint((large.largest - small.largest) // 512, (large.work - small.work) / 512)
