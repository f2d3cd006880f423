"""A permutation test for the user's own statistic."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import ArrayLike, DTypeLike

from swjax.core import xp
from swjax.core.edge import as_result, public, require, working_in
from swjax.core.footprint import footprint
from swjax.core.labels import Labels
from swjax.core.numerics import Tree, default_float
from swjax.core.platforms import unbatched_on_cpu
from swjax.core.programs import fingerprint
from swjax.core.sharding import as_recorded
from swjax.inputs import Data, check_function
from swjax.inputs.pool import in_own_units
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run
from swjax.permutation.plan import plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic


@public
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
    rows, rounding, imprecise = in_own_units(plan.pair, plan.pool())
    own, constants = _record(function, takes_mask, plan.pair.rows.shape, rows.dtype)
    result = run(plan, own, rows, (constants, rounding), imprecise=imprecise).result
    require(~xp.isnan(result.pvalue), "statistic gave NaN for one of the splits.")
    return as_result(result)


class _State(NamedTuple):
    rows: jax.Array
    mask: jax.Array
    constants: list
    rounding: jax.Array


@dataclass(frozen=True)
class OwnStatistic(Statistic):
    """The user's function under ``vmap``, so a batch shares whatever ignores the labels.

    Attributes:
        fingerprint: Of the recorded program. Functions with one program share their code, and one
            that reads a changed global is compiled again.
    """

    fingerprint: Hashable
    program: Any = field(compare=False)

    def init(self, key: jax.Array, pooled: Shuffled, settings: Tree) -> _State:
        size = self.program.invars[0].aval.shape[0]
        return _State(pooled.rows[:size], pooled.mask[:size], settings[0], settings[1])

    def evaluate(self, state: _State, labels: Labels) -> Evaluation:
        in_x = labels.in_x()[: len(state.rows)].T
        values = self._on_splits(state, in_x)
        # Its rounding follows the size of its values, which the observed one alone may not show.
        sizes = jnp.where(jnp.isfinite(values[:8]), jnp.abs(values[:8]), 0)
        in_rows, in_result = (jnp.finfo(array.dtype).eps for array in (state.rows, values))
        share = jnp.maximum(in_rows * state.rounding, 32 * in_result).astype(values.dtype)
        return Evaluation(values, share * (sizes[0] + sizes.mean()))

    def _on_splits(self, state: _State, in_x: jax.Array) -> jax.Array:
        def on_split(constants: list, *arguments: jax.Array) -> jax.Array:
            constants = list(map(as_recorded, constants, (v.aval for v in self.program.constvars)))
            return jaxpr_as_fun(ClosedJaxpr(self.program, constants))(*arguments)[0]

        def over(function: Callable, in_x: jax.Array) -> jax.Array:
            return jax.vmap(function, (None, None, None, 0))(constants, rows, mask, in_x).ravel()

        rows, mask, constants, _ = state
        # A factorisation that ignores the labels is not batched, and is best shared by the splits.
        one, two = (
            footprint(jax.make_jaxpr(partial(over, on_split))(jnp.tile(in_x[:1], (k, 1)))).matrices
            for k in (1, 2)
        )
        values = over(unbatched_on_cpu(on_split) if two > one else on_split, in_x)
        floating = jnp.issubdtype(values.dtype, jnp.floating)
        return values.astype(
            jnp.promote_types(values.dtype, np.float32) if floating else rows.dtype
        )


def _record(
    function: Callable, takes_mask: bool, shape: tuple, dtype: DTypeLike
) -> tuple[OwnStatistic, list]:
    """Trace the function as it is now, and take out the arrays that it closes over."""

    def statistic(rows: jax.Array, mask: jax.Array, in_x: jax.Array) -> jax.Array:
        return jnp.asarray(function(rows, in_x, **({"where": mask} if takes_mask else {})))

    by_row, widened = jax.ShapeDtypeStruct(shape[:1], bool), dtype != default_float()
    try:
        with working_in(dtype):
            recorded = jax.make_jaxpr(statistic)(jax.ShapeDtypeStruct(shape, dtype), by_row, by_row)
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
    return OwnStatistic(fingerprint(recorded.jaxpr), recorded.jaxpr), list(recorded.consts)
