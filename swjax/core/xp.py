"""One array namespace for the steps before and after a program, so that each is written once.

``xp.where`` and every other NumPy name run in JAX if an argument is traced. Otherwise they run now
in NumPy, which has float64 and compiles nothing, and so keeps a first eager call short. The
functions below are those that the two libraries spell differently.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.typing import ArrayLike, DTypeLike

from swjax.core import radix
from swjax.core.numerics import Array, default_float, multiply_divmod
from swjax.core.platforms import unbatched_on_cpu
from swjax.core.tracing import is_in_program, is_traced

Function: TypeAlias = Callable[..., Any]
State = TypeVar("State")

# As NumPy's, these would put a large constant into a program.
_CREATORS = "arange", "asarray", "full", "zeros"


def __getattr__(name: str) -> Function:
    return _named(name)


@cache
def _named(name: str) -> Function:
    if name.startswith("_"):
        raise AttributeError(name)
    return either(getattr(np, name), getattr(jnp, name), name in _CREATORS)


def either(numpy_form: Function, jax_form: Function, creates: bool = False) -> Function:
    """One function, which takes its JAX form if an argument is traced."""

    def call(*args: object, **kwargs: object) -> object:
        in_jax = is_traced(args, kwargs) or (creates and is_in_program())
        return (jax_form if in_jax else numpy_form)(*args, **kwargs)

    return call


ndtr = either(scipy.special.ndtr, jax.scipy.special.ndtr)
ndtri = either(scipy.special.ndtri, jax.scipy.special.ndtri)
rfft = either(np.fft.rfft, jnp.fft.rfft)
irfft = either(np.fft.irfft, jnp.fft.irfft)
inverse = either(np.linalg.inv, unbatched_on_cpu(jnp.linalg.inv))
cummax = either(np.maximum.accumulate, jax.lax.cummax)
cummin = either(np.minimum.accumulate, jax.lax.cummin)
stop_gradient = either(np.asarray, jax.lax.stop_gradient)
take_along = either(partial(np.take_along_axis, axis=-1), radix.take_along)
stable_order = either(partial(np.argsort, stable=True), radix.order_of)
interp_rows = either(
    np.vectorize(np.interp, signature="(n),(k),(k)->(n)"), jax.vmap(jnp.interp, (0, 0, None))
)
dots = either(np.vecdot, lambda a, b: jnp.sum(a * b, axis=-1))
row_dots = either(partial(np.einsum, "ij,j"), lambda rows, weights: jnp.sum(rows * weights, 1))


def finest_float(*values: object) -> np.dtype:
    """Float64 for concrete values, and JAX's default type for traced ones."""
    return default_float() if is_traced(values) else np.dtype(np.float64)


def surely(condition: ArrayLike) -> bool:
    """Whether a condition is known to hold already, so that some work can be skipped."""
    return not is_traced(condition) and bool(condition)


def possibly(mask: Array) -> np.ndarray:
    """Where a mask is not yet known to be False."""
    return np.ones(mask.shape, bool) if is_traced(mask) else np.asarray(mask)


def cond(holds: Array, if_true: Callable[[], State], if_false: Callable[[], State]) -> State:
    if is_traced(holds):
        return jax.lax.cond(holds, if_true, if_false)
    return if_true() if holds else if_false()


def while_loop(
    go_on: Callable[[State], Array], step: Callable[[State], State], state: State
) -> State:
    if is_traced(state):
        return jax.lax.while_loop(go_on, step, state)
    while go_on(state):
        state = step(state)
    return state


def map_stacked(function: Callable[[Array], State], blocks: Array) -> State:
    """The function's results on each entry of the first axis in turn, stacked."""
    if is_traced(blocks):
        return jax.lax.map(function, blocks)
    return jax.tree.map(lambda *parts: np.stack(parts), *map(function, blocks))


def by_blocks(function: Callable[[slice], State], count: int, each: int, data: object) -> State:
    """The function's results for slices of ``count`` items of ``each`` values, joined.

    NumPy is fastest on blocks that fit the cache. If the ``data`` are traced, XLA takes them whole.
    """
    step = count if is_traced(data) else max(1, 2**18 // each)
    parts = [function(slice(start, start + step)) for start in range(0, count, step)]
    return jax.tree.map(lambda *blocks: _named("concatenate")(blocks), *parts)


def by_columns(function: Callable[[slice], State], rows: Array) -> State:
    """``by_blocks`` for the columns of (N, d) rows."""
    return by_blocks(function, rows.shape[1], len(rows), rows)


def column_extremes(rows: Array, mask: Array | None = None) -> tuple[Array, Array]:
    """Each column's least and greatest value among the rows in the mask, with no derivative."""
    rows = stop_gradient(rows)
    if isinstance(rows, np.ndarray) and rows.shape[1] <= 32:
        rows = np.asfortranarray(rows)  # NumPy is slow to reduce over short rows.
    if mask is None:
        return rows.min(axis=0), rows.max(axis=0)
    least, most = (_named("where")(mask[:, None], rows, fill) for fill in (np.inf, -np.inf))
    return least.min(axis=0), most.max(axis=0)


def matmul(a: Array, b: Array) -> Any:
    """``a @ b``. GPUs and TPUs default to 10 or 7 bits, which cannot tell 4096 from 4097."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    return jnp.matmul(a, b, precision="highest")


def gather(table: Array, index: Array) -> Any:
    """``table[index]`` for an index known to be in range, without NumPy's wrapping and checks."""
    if not isinstance(table, jax.Array) and not isinstance(index, jax.Array):
        return table[index]
    kept = tuple(range(index.ndim, index.ndim + table.ndim - 1))
    numbers = jax.lax.GatherDimensionNumbers(kept, (0,), (0,))
    sizes = (1, *table.shape[1:])
    return jax.lax.gather(table, index[..., None], numbers, sizes, mode="promise_in_bounds")


def total_by(ids: Array, values: Array, count: int | None = None) -> Any:
    """The sum of the values that have each id below ``count``, which is N by default."""
    count = len(ids) if count is None else count
    if is_traced(ids) or isinstance(values, jax.Array):
        return jax.ops.segment_sum(values, ids, count)
    return np.bincount(ids, values, count)


def totals_along(ids: Array, values: Array, count: int) -> Any:
    """(..., count) sums over the last axis, by ids below ``count`` that broadcast to the values."""
    lines = math.prod(values.shape[:-1])
    starts = count * np.arange(lines, dtype=np.int32).reshape(*values.shape[:-1], 1)
    places = _named("broadcast_to")(ids + starts, values.shape).ravel()
    return total_by(places, values.ravel(), lines * count).reshape(*values.shape[:-1], count)


def largest_by(ids: np.ndarray, values: Array) -> Any:
    """The largest of the values that have each id, where the ids ascend from 0 with no gap."""
    count = int(ids[-1]) + 1
    if is_traced(values):
        return jax.ops.segment_max(values, ids, count, indices_are_sorted=True)
    return np.maximum.reduceat(np.asarray(values), np.searchsorted(ids, range(count)))


def sort_with_order(slices: Array) -> tuple[Any, Any]:
    """The last axis sorted, and its order."""
    order = radix.order_of(slices) if is_traced(slices) else np.argsort(slices)
    return take_along(slices, order), order


def unsort(values: Array, order: Array) -> Any:
    """Put each row of sorted (k, N) values back where ``order`` took them from."""
    if is_traced(values, order):
        return jax.vmap(lambda row, at: row.at[at].set(row, unique_indices=True))(values, order)
    restored = np.empty_like(values)
    np.put_along_axis(restored, np.asarray(order), values, axis=-1)
    return restored


def share(count: Array, total: Array, dtype: DTypeLike) -> Any:
    """``count / total``, such that comparing it with a level gives the exact answer.

    float32(0.05) exceeds 0.05, so in that type it is rounded down.
    """
    if not is_traced(count, total):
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
