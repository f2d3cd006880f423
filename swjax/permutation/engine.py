"""A permutation test of any statistic: shuffle the rows, evaluate the splits, and decide."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.devices import Devices, entered
from swjax.core.driver import (
    BATCH_BYTES,
    LARGEST_BATCH,
    add_pieces,
    can_pause,
    scan_batches,
    size_batches,
)
from swjax.core.edge import as_result, on_host, require, working_in
from swjax.core.numerics import Array, Index, Tree, default_float, even_share
from swjax.core.platforms import sized
from swjax.core.sharding import replicate
from swjax.core.xp import gather, total_by
from swjax.inputs import pad_rows
from swjax.permutation.decision import (
    Limits,
    Ranking,
    Schedule,
    Tally,
    TwoSampleResult,
    decide,
    rank,
    reaches,
)
from swjax.permutation.draws import shuffle_order
from swjax.permutation.layout import Roles, roles_in
from swjax.permutation.plan import Plan
from swjax.permutation.splits import OfLayout, OfTest, Splits
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic, SummedStatistic

_STOPPING_BATCH = 96  # Most runs under a true null stop within this many splits.
# XLA otherwise fills half of an AVX-512 register. Only an outermost `jit` can take options.
_WIDEST_VECTORS = {"xla_cpu_prefer_vector_width": 512}


class Prepared(NamedTuple):
    """What all batches of a run share.

    Attributes:
        state: The statistic's.
        order: Which of the pooled rows stands at each place of the state.
        in_x: The observed labels, in that order.
    """

    state: Tree
    resampler: OfLayout
    order: jax.Array
    in_x: jax.Array


class Outcome(NamedTuple):
    """A run, for the tests that report more than its result.

    Attributes:
        result: Still in NumPy's arrays after an eager call.
        found: The observed split's error and details, and the values of all splits.
        seen: Which of those splits count.
    """

    result: TwoSampleResult
    prepared: Prepared
    found: Evaluation
    seen: Array


class _Progress(NamedTuple):
    """The observed split's value, error and details, and how the splits so far compare with it."""

    observed: Evaluation
    tally: Tally


def run_test(
    plan: Plan, statistic: Statistic, rows: Tree, settings: Tree = None, **options: Any
) -> TwoSampleResult:
    """``run``, for a test that reports only its result."""
    return as_result(run(plan, statistic, rows, settings, **options).result)


def run(
    plan: Plan,
    statistic: Statistic,
    rows: Tree,
    settings: Tree = None,
    *,
    resampler: OfLayout | None = None,
    restore: Callable[[Array], Array] = lambda values: values,
    imprecise: bool | Array = False,
    mesh: Devices | None = None,
    batch_for: int | None = None,
) -> Outcome:
    """Compare the observed statistic with those of the plan's other splits.

    Args:
        rows: A pytree of arrays with ``plan.capacity`` rows. The first one's type is the one to
            compute in.
        settings: What else the statistic's ``init`` needs.
        resampler: By default the plan's splits.
        restore: An increasing map from the statistic to the user's units.
        imprecise: Whether the gate found detail in the data that this type may round away.
        mesh: The devices that the statistic uses.
        batch_for: The splits to size the batches for, so that runs of any length share their code.
    """
    reported_type, dtype = default_float(), jax.tree.leaves(rows)[0].dtype
    with working_in(dtype), entered(mesh):
        prepared = prepare(plan, statistic, rows, settings, resampler, mesh)
        found, tally = evaluate_splits(plan.schedule, statistic, *prepared[:2], batch_for)

    ranking = rank(found.values, found.error, tally)
    valid = plan.valid & require(
        ~(imprecise & ranking.has_many_ties()),
        "Some rows lie so far from the rest that even float64 cannot rank the splits. Remove "
        "sentinel or fill values, or use adaptive_test, which is robust to them.",
    )
    with np.errstate(over="ignore", invalid="ignore"):
        reported = restore(found.values).astype(reported_type)
    result = conclude(plan.schedule._replace(valid=valid), reported, ranking)
    return Outcome(result, prepared, found, ranking.seen)


def evaluate_splits(
    schedule: Schedule,
    statistic: Statistic,
    state: Tree,
    resampler: OfTest,
    batch_for: int | None = None,
) -> tuple[Evaluation, Tally]:
    """The observed split's error and details with the values of all splits, and their tally."""
    enumerated = xp.surely(schedule.enumerated)
    size = partial(_batch_size, statistic, state, resampler, batch_for or schedule.most, enumerated)
    stops = schedule.stop_after and not enumerated and not batch_for
    step = bind(_step, state, resampler, schedule.limits, statistic=statistic)
    (observed, tally), (values, by_split) = scan_batches(
        step, schedule.most, size, "split",
        first_size=_STOPPING_BATCH if stops else None, is_finished=_has_stopped,
    )  # fmt: skip
    return observed._replace(values=values, by_split=by_split), tally


def conclude(schedule: Schedule, reported: Array, ranking: Ranking) -> TwoSampleResult:
    """The result, from the splits' statistics in the user's units."""
    result = decide(reported, ranking, schedule.alpha, schedule.valid)
    null = result.null_distribution
    if not xp.surely(schedule.enumerated):
        null = xp.pad(null[1:], (0, schedule.most - len(null)), constant_values=np.nan)
    return result._replace(null_distribution=null)


def prepare(
    plan: Plan,
    statistic: Statistic,
    rows: Tree,
    settings: Tree = None,
    resampler: OfLayout | None = None,
    mesh: Devices | None = None,
) -> Prepared:
    """Shuffle the rows, and let the statistic do what needs no labels."""
    layout = plan.layout.padded(len(jax.tree.leaves(rows)[0]))
    roles, log_ratio = roles_in(layout), None
    if plan.tilt is not None:
        by_row, share = (pad_rows(array, len(layout.mask)) for array in plan.tilt)
        roles, log_ratio = roles._replace(share=share), total_by(layout.unit, by_row)
    if resampler is None:
        counts = roles.in_x.sum(dtype=np.int32), plan.num_splits, plan.enumerated
        resampler = Splits(plan.key, layout, *counts, plan.scheme, statistic.pilot > 0, log_ratio)
    arguments = rows, settings, replace(resampler, layout=layout), roles
    is_widened = jax.tree.leaves(rows)[0].dtype == np.float64
    return _prepare(*replicate(mesh, on_host(arguments) if is_widened else arguments), statistic)


def with_pilot(numbers: Array, statistic: Statistic) -> Array:
    """A batch's numbers, led by those of the statistic's pilot."""
    return jnp.concatenate([np.arange(-statistic.pilot, 0, dtype=np.int32), numbers])


@compiled("statistic")
def _prepare(
    rows: Tree, settings: Tree, resampler: OfLayout, roles: Roles, statistic: Statistic
) -> Prepared:
    key, layout = resampler.key, resampler.layout
    order, mask, unit = jnp.arange(len(layout.mask)), layout.mask, layout.unit
    if not statistic.ignores_order:
        order = shuffle_order(key, mask, roles.rank)
        rows, mask, unit, roles = jax.tree.map(
            lambda a: gather(a, order), (rows, mask, unit, roles)
        )
    pooled = Shuffled(rows, mask, unit, roles.stratum, roles.share)
    state = statistic.init(jax.random.split(key)[0], pooled, settings)
    resampler = replace(resampler, layout=layout._replace(mask=mask, unit=unit))
    return Prepared(state, resampler, order, roles.in_x)


def _batch_size(
    statistic: Statistic, state: Tree, resampler: OfTest, total: int, enumerated: bool
) -> int:
    if enumerated:  # The count changes with every size, and the batch should not.
        total = max(32, 2 ** (total - 1).bit_length())
    size, summed = even_share(total, LARGEST_BATCH), isinstance(statistic, SummedStatistic)
    # The driver pauses a sum by itself, so only very many rows make one worth measuring.
    if not summed or 4 * size * resampler.num_rows > sized(*BATCH_BYTES):
        evaluate = bind(_evaluate, state, resampler, statistic=statistic)
        size = size_batches(evaluate, total, in_time=not summed)
    return size + -size % 8 if size > 8 else size


def _step(
    state: Tree,
    resampler: OfTest,
    limits: Limits,
    progress: _Progress | None,
    numbers: Array,
    statistic: Statistic,
) -> tuple[_Progress, tuple[Array, Array | None]]:
    found = on_host(_evaluate_with_pauses(state, resampler, numbers, statistic))
    observed, tally = found._replace(values=found.values[0], by_split=None), Tally.empty()
    if progress is not None:
        observed = jax.tree.map(
            lambda new, old: xp.where(numbers[0] == 0, new, old), observed, progress.observed
        )
        tally = progress.tally
    tally = tally.plus(reaches(found.values, observed.values, observed.error), numbers, limits)
    return _Progress(observed, tally), (found.values, found.by_split)


def _has_stopped(progress: _Progress) -> Array:
    return progress.tally.stopped


def _evaluate_with_pauses(
    state: Tree, resampler: OfTest, numbers: Array, statistic: Statistic
) -> Evaluation:
    if not (isinstance(statistic, SummedStatistic) and can_pause()):
        return _evaluate_now(state, resampler, numbers, statistic=statistic)
    count = statistic.num_pieces(state, statistic.pilot + len(numbers))
    if isinstance(count, int) and count == 1:
        return _evaluate_now(state, resampler, numbers, statistic=statistic)
    batch, sums = _begin(state, resampler, numbers, statistic)
    sums = add_pieces(bind(_add, state, batch, statistic=statistic), sums, count)
    return _finish(state, resampler, batch, sums, statistic)


def _evaluate(state: Tree, resampler: OfTest, numbers: Array, statistic: Statistic) -> Evaluation:
    batch = resampler.draw(with_pilot(numbers, statistic))
    found = statistic.evaluate(state, batch)
    return found._replace(values=resampler.scaled(found.values, batch, statistic.degree))


_evaluate_now = compiled("statistic", options=_WIDEST_VECTORS)(_evaluate)


@compiled("statistic")
def _begin(
    state: Tree, resampler: OfTest, numbers: Array, statistic: SummedStatistic
) -> tuple[Tree, Tree]:
    batch = resampler.draw(with_pilot(numbers, statistic))
    return batch, statistic.empty_sums(state, batch)


@compiled("statistic", options=_WIDEST_VECTORS)
def _add(
    state: Tree, batch: Tree, sums: Tree, start: Index, stop: Index, statistic: SummedStatistic
) -> Tree:
    return statistic.add(state, batch, sums, start, stop)


@compiled("statistic")
def _finish(
    state: Tree, resampler: OfTest, batch: Tree, sums: Tree, statistic: SummedStatistic
) -> Evaluation:
    found = statistic.finish(state, batch, sums)
    return found._replace(values=resampler.scaled(found.values, batch, statistic.degree))
