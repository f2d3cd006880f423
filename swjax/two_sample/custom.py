"""A permutation test for the user's own statistic."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import ArrayLike

from swjax.devices import unbatched_on_cpu
from swjax.footprint import Footprint, footprint
from swjax.inputs import Data, Pair, as_result, check_function, pad_rows, require, working_in
from swjax.labels import Labels
from swjax.numerics import default_float, is_traced, namespace, standard_promotion
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic
from swjax.programs import fingerprint
from swjax.sharding import as_recorded

_LARGEST_OFFSET = 16  # in ranges; beyond it float32 has too few digits left for the differences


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
    takes_mask = "where" in inspect.signature(function).parameters
    plan = plan_test(
        key, x, y, design, alpha, num_permutations, stop_after, two_sided=False, can_mask=takes_mask
    )
    require(
        takes_mask or not is_traced(plan.pair.real),
        "With a traced design, which rows take part is not known when the statistic is "
        "compiled. Write it as statistic(rows, in_x, where), and use only the rows in `where`.",
    )
    # The statistic gets the user's units, so the precision has to hold their offset and scale too.
    pool, offset = plan.pool(), _offset_in_ranges(plan.pair)
    awkward = plan.plain and (offset > _LARGEST_OFFSET or abs(pool.exponent) > 30)
    rows = pad_rows(plan.pair.given, plan.capacity, np.float64 if awkward else pool.rows.dtype)
    # Rounding is a share of the values, and a statistic's size is about their range over √N.
    rounding = 32 + 8 * offset * len(plan.pair.rows) ** 0.5
    strained = pool.strained | (rounding * np.finfo(rows.dtype).eps > 1e-2)

    own, constants = _record(function, takes_mask, plan.pair.rows.shape, rows.dtype)
    result = run(plan, own, rows, (constants, rounding), strained=strained).result
    if not is_traced(result):
        require(not np.isnan(result.pvalue), "statistic gave NaN for one of the splits.")
    return as_result(result)


class _State(NamedTuple):
    rows: jax.Array
    real: jax.Array
    constants: list
    rounding: jax.Array


@dataclass(frozen=True)
class OwnStatistic(Statistic):
    """The user's function under ``vmap``, so a batch shares whatever ignores the labels.

    Attributes:
        fingerprint: Of the recorded program. A function that reads a changed global has another,
            and so is compiled again.
    """

    function: Callable
    fingerprint: Hashable
    program: Any = field(compare=False)

    def prepare(self, key: jax.Array, pooled: Shuffled, settings: Any) -> _State:
        size = self.program.invars[0].aval.shape[0]
        return _State(pooled.rows[:size], pooled.real[:size], settings[0], settings[1])

    def evaluate(self, state: _State, labels: Labels) -> Evaluation:
        in_x = labels.in_x()[: len(state.rows)].T
        in_turn = _for_one_split(self).matrices > 0
        values = self.on_splits(state.constants, state.rows, state.real, in_x, in_turn)
        # Its rounding follows the size of its values, which the observed one alone may not show.
        sizes = jnp.where(jnp.isfinite(values[:8]), jnp.abs(values[:8]), 0)
        in_rows, in_result = (jnp.finfo(array.dtype).eps for array in (state.rows, values))
        share = jnp.maximum(in_rows * state.rounding, 32 * in_result).astype(values.dtype)
        return Evaluation(values, share * (sizes[0] + sizes.mean()))

    def on_splits(
        self, constants: list, rows: Any, real: Any, in_x: Any, in_turn: bool = False
    ) -> jax.Array:
        def on_split(constants: list, *arguments: Any) -> jax.Array:
            constants = list(map(as_recorded, constants, (v.aval for v in self.program.constvars)))
            return jaxpr_as_fun(ClosedJaxpr(self.program, constants))(*arguments)[0]

        function = unbatched_on_cpu(on_split) if in_turn else on_split
        values = jax.vmap(function, (None, None, None, 0))(constants, rows, real, in_x).ravel()
        floating = jnp.issubdtype(values.dtype, jnp.floating)
        return values.astype(
            jnp.promote_types(values.dtype, np.float32) if floating else rows.dtype
        )

    def nanoseconds(self, size: int) -> float:
        return _for_one_split(self).work / 2 + 3 * size

    def values_held(self, size: int) -> int:
        return max(size, _for_one_split(self).largest // 16)


def _offset_in_ranges(pair: Pair) -> Any:
    xp = namespace(pair.rows)
    ranges = abs(pair.rows).max(axis=0)
    return xp.where(ranges > 0, abs(pair.offset) / xp.where(ranges > 0, ranges, 1), 0).max()


def _record(
    function: Callable, takes_mask: bool, shape: tuple, dtype: Any
) -> tuple[OwnStatistic, list]:
    """Trace the function as it is now, and take out the arrays that it closes over."""

    def statistic(rows: jax.Array, real: jax.Array, in_x: jax.Array) -> jax.Array:
        return jnp.asarray(function(rows, in_x, **({"where": real} if takes_mask else {})))

    mask, widened = jax.ShapeDtypeStruct(shape[:1], bool), dtype != default_float()
    try:
        with working_in(dtype):
            recorded = jax.make_jaxpr(statistic)(jax.ShapeDtypeStruct(shape, dtype), mask, mask)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            "statistic must be traceable by JAX, so it cannot index with in_x or use NumPy. "
            "Use masks, as in rows.mean(axis=0, where=in_x[:, None])."
        ) from error
    except TypeError as error:
        if widened:
            error.add_note("These data need float64. Cast your own arrays to rows.dtype.")
        raise
    require(
        not (
            widened and any(jax.typeof(own).sharding.mesh.explicit_axes for own in recorded.consts)
        ),
        "These data need float64, which runs on the CPU, but statistic closes over an array that "
        "lies on a mesh. Close over a NumPy array instead.",
    )
    (value,) = recorded.out_avals
    require(value.size == 1, f"statistic must return one number, not shape {value.shape}.")
    return OwnStatistic(function, fingerprint(recorded.jaxpr), recorded.jaxpr), list(
        recorded.consts
    )


@lru_cache(maxsize=64)
def _for_one_split(statistic: OwnStatistic) -> Footprint:
    """What each further split adds, in batches so large that shared arrays do not hide it."""
    constants, (rows, real, _) = (
        [jax.ShapeDtypeStruct(variable.aval.shape, variable.aval.dtype) for variable in variables]
        for variables in (statistic.program.constvars, statistic.program.invars)
    )
    record = jax.make_jaxpr(statistic.on_splits)
    small, large = (
        footprint(record(constants, rows, real, jax.ShapeDtypeStruct((splits, *real.shape), bool)))
        for splits in (512, 1024)
    )
    return Footprint._make((more - less) // 512 for less, more in zip(small, large, strict=True))
