"""The only loop over splits, the only stopping rule, and the only call of the decision."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.batching import call_budget
from swjax.compilation import compiled
from swjax.devices import Devices, entered, replicate
from swjax.inputs import as_result, on_host, require, working_in
from swjax.numerics import default_float, even_share, is_traced, namespace
from swjax.permutation import batches
from swjax.permutation.batches import Batching, Source
from swjax.permutation.decision import TwoSampleResult, decide, reaches, tally
from swjax.permutation.layout import MANY
from swjax.permutation.plan import Plan
from swjax.permutation.statistic import Evaluation, Statistic, SummedStatistic
from swjax.progress import progress_bar

_LARGEST_BATCH = 1024
_STOPPING_BATCH = 96  # most runs under a true null stop within this many splits
_BATCH_VALUES = 2**24


class Outcome(NamedTuple):
    """A run, for the tests that report more than its result.

    Attributes:
        result: Still in NumPy's arrays after a plain call.
        state, source: What the statistic prepared, and the order that it has the rows in.
        found: The observed split's error and details, and the values and maxima of all splits.
        seen: Which of those splits count.
    """

    result: TwoSampleResult
    state: Any
    source: Source
    found: Evaluation
    seen: Any


def run_test(
    plan: Plan, statistic: Statistic, rows: Any, settings: Any = None, **options: Any
) -> TwoSampleResult:
    """``run``, for a test that reports only its result."""
    return as_result(run(plan, statistic, rows, settings, **options).result)


def run(
    plan: Plan,
    statistic: Statistic,
    rows: Any,
    settings: Any = None,
    *,
    restore: Callable[[Any], Any] = lambda values: values,
    strained: Any = False,
    mesh: Devices | None = None,
) -> Outcome:
    """Compare the observed statistic with those of the plan's other splits.

    Args:
        rows: A pytree of arrays with ``plan.capacity`` rows. The first one's type is the one to
            compute in.
        settings: What else the statistic's ``prepare`` needs.
        restore: An increasing map from the statistic to the user's units, for NumPy or JAX.
        strained: Whether the gate found detail in the data that this type may round away.
        mesh: The devices that the statistic uses.
    """
    reported_type, dtype = default_float(), jax.tree.leaves(rows)[0].dtype
    layout = plan.layout.padded(len(jax.tree.leaves(rows)[0]))
    roles = batches.roles_in(layout)
    arguments = plan.key, rows, settings, layout, roles, plan.num_splits, plan.listed
    arguments = on_host(arguments) if dtype != reported_type else replicate(mesh, arguments)
    total = plan.num_splits if plan.scheme.listed else plan.num_permutations + 1
    stop_after = namespace(plan.listed).where(plan.listed, MANY, plan.stop_after or MANY)

    with working_in(dtype), entered(mesh):
        state, source = batches.prepare(*arguments, statistic.preparer())
        loop = _loop_on_host if plan.plain else _loop_traced
        found = loop(plan, statistic, state, source, int(total), stop_after)

    if plan.scheme.listed is None:
        total = jnp.where(plan.listed, plan.num_splits, total)
    ranked = tally(found.values, found.error, total, stop_after)
    valid = plan.valid & require(
        ~(strained & ranked.is_blurred()),
        "Some rows lie so far from the rest that even float64 cannot rank the splits. Remove "
        "sentinel or fill values, or use adaptive_test, which is robust to them.",
    )
    with np.errstate(over="ignore", invalid="ignore"):
        reported = restore(found.values).astype(reported_type)
    result = decide(reported, ranked, plan.alpha, valid)
    null = result.null_distribution
    if not plan.scheme.listed:
        xp, missing = namespace(null), plan.num_permutations + 1 - len(null)
        null = xp.concatenate([null[1:], xp.full(missing, np.nan, null.dtype)])
    return Outcome(result._replace(null_distribution=null), state, source, found, ranked.seen)


def _batching(plan: Plan, statistic: Statistic, size: int, total: int, short: bool) -> Batching:
    """Equal batches that are bounded in memory and in time."""
    most = min(_LARGEST_BATCH, max(8, _BATCH_VALUES // max(statistic.values_held(size), 1)))
    if not isinstance(statistic, SummedStatistic):
        most = min(most, max(1, int(call_budget() / statistic.nanoseconds(size))))
    if statistic.batch:
        return Batching(statistic, plan.scheme, even_share(statistic.batch, most))
    if short:
        return Batching(statistic, plan.scheme, min(most, _STOPPING_BATCH, total + -total % 8))
    if plan.scheme.listed:  # the count changes with every size, and the batch should not
        total = max(32, 2 ** (total - 1).bit_length())
    batch = even_share(total, most)
    return Batching(statistic, plan.scheme, batch + -batch % 8 if batch > 8 else batch)


def _loop_on_host(
    plan: Plan, statistic: Statistic, state: Any, source: Source, total: int, stop_after: Any
) -> Evaluation:
    size, done, as_large = len(source.order), 0, 0
    parts: list[Evaluation] = []
    with progress_bar(total, "split") as bar:
        while done < total and as_large <= stop_after:
            batching = _batching(
                plan, statistic, size, total, short=done == 0 and stop_after < MANY
            )
            count = min(batching.size, total - done)
            found = _evaluate_in_steps(state, source, done, batching, count, bar.update)
            if is_traced(found):  # the user's statistic closes over a tracer
                return _loop_traced(plan, statistic, state, source, total, stop_after)
            parts.append(jax.device_get(found._replace(details=None) if parts else found))
            observed = parts[0].values[0]
            as_large += reaches(parts[-1].values[:count], observed, parts[0].error).sum()
            done += count

    def joined(field: str) -> Any:
        pieces = [getattr(part, field) for part in parts]
        return None if pieces[0] is None else np.concatenate(pieces, axis=-1)[..., :done]

    return parts[0]._replace(values=joined("values"), maxima=joined("maxima"))


def _evaluate_in_steps(
    state: Any, source: Source, first: int, batching: Batching, count: int, report: Callable
) -> Evaluation:
    """One batch, in several calls if one would keep Python waiting for too long."""
    statistic, number = batching.statistic, np.int32(first)
    time = statistic.nanoseconds(len(source.order)) * (batching.size + statistic.pilot)
    if not isinstance(statistic, SummedStatistic) or time <= call_budget():
        found = jax.block_until_ready(batches.evaluate_now(state, source, number, batching))
        report(count)
        return found

    labels, sums = jax.block_until_ready(batches.begin(state, source, number, batching))
    pieces = int(statistic.num_pieces(state))
    step = statistic.pieces_in_call(len(source.order), batching.size, call_budget() / time)
    for start in range(0, pieces, step):
        stop = min(start + step, pieces)
        sums = batches.add(state, labels, sums, np.int32(start), np.int32(stop), statistic)
        jax.block_until_ready(sums)
        report(count * stop // pieces - count * start // pieces)
    return batches.finish(state, source, labels, sums, batching)


def _loop_traced(
    plan: Plan, statistic: Statistic, state: Any, source: Source, total: int, stop_after: Any
) -> Evaluation:
    short = plan.stop_after is not None and not plan.scheme.listed
    batching = _batching(plan, statistic, len(source.order), total, short)
    return _compiled_loop(state, source, stop_after, batching, total)


@compiled("batching", "total")
def _compiled_loop(
    state: Any, source: Source, stop_after: Any, batching: Batching, total: int
) -> Evaluation:
    # The inner `jit` saves tracing twice.
    evaluate = jax.jit(partial(batches.evaluate, state, source, batching=batching))
    size = batching.size

    def of_splits(function: Callable, found: Evaluation, *more: Evaluation) -> Evaluation:
        values, maxima = jax.tree.map(function, *((e.values, e.maxima) for e in (found, *more)))
        return found._replace(values=values, maxima=maxima)

    def unfinished(run: tuple) -> jax.Array:
        return (run[0] < total) & (run[1] <= stop_after)

    def next_batch(run: tuple) -> tuple:
        done, as_large, found = run
        batch = evaluate(done)
        observed = jax.tree.map(partial(jnp.where, done == 0), batch[1:3], found[1:3])
        found = found._replace(error=observed[0], details=observed[1])
        found = of_splits(
            lambda a, b: jax.lax.dynamic_update_slice_in_dim(a, b, done, -1), found, batch
        )
        as_large += reaches(batch.values, found.values[0], found.error).sum(dtype=np.int32)
        return done + size, as_large, found

    zero = np.int32(0)
    if total <= size:
        found = evaluate(zero)
    else:
        found = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, zero))
        found = of_splits(
            lambda a: jnp.full((*a.shape[:-1], total + -total % size), -jnp.inf, a.dtype), found
        )
        found = jax.lax.while_loop(unfinished, next_batch, (zero, zero, found))[2]
    return of_splits(lambda array: array[..., :total], found)
