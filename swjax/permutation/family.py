"""Many hypotheses over one sequence of splits, each of which stops on its own."""

from abc import abstractmethod
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import bind, compiled
from swjax.core.driver import scan_batches
from swjax.core.labels import Labels
from swjax.core.numerics import Array, Tree, default_float
from swjax.core.platforms import per_platform, runs_on_cpu, sized
from swjax.core.xp import matmul, share
from swjax.permutation.decision import Limits, Tally, reaches
from swjax.permutation.engine import prepare, with_pilot
from swjax.permutation.plan import Plan
from swjax.permutation.splits import OfLayout
from swjax.permutation.statistic import Evaluation, Statistic

# Each is for a CPU and for an accelerator.
_BATCH_VALUES, _LARGEST_BATCH = (2**23, 2**27), (2048, 2**14)
_BLOCK_VALUES, _WIDEST_BLOCK = (2**20, 2**23), (16, 256)
_TIE = 1e-4

State = TypeVar("State")


class Family(Statistic[State, Labels]):
    """A statistic for each hypothesis, which is a sum of positive terms over its columns."""

    @abstractmethod
    def terms(self, state: State, labels: Labels, columns: jax.Array) -> jax.Array:
        """(columns, splits), without the pilot."""

    def evaluate(self, state: State, labels: Labels) -> Evaluation:
        raise NotImplementedError("A family has no single statistic.")


class _Progress(NamedTuple):
    """Each hypothesis's observed statistic, and how the splits so far compare with it."""

    observed: Array
    tally: Tally


def run_family(plan: Plan, family: Family, rows: Array, owners: np.ndarray) -> tuple[Array, Array]:
    """Each hypothesis's statistic and p-value. ``owners`` gives each column's, in ascending order.

    A p-value is as the engine's would be for that hypothesis alone.
    """
    state, splits, *_ = prepare(plan, family, rows)
    step = bind(
        _step, state, splits, owners, plan.schedule.limits, family=family, count=int(owners[-1]) + 1
    )

    def size() -> int:
        return int(np.clip(sized(*_BATCH_VALUES) // plan.capacity, 8, sized(*_LARGEST_BATCH)))

    most = plan.schedule.most
    (observed, tally), _ = scan_batches(step, most, size, "split", is_finished=_have_stopped)
    return observed, share(*tally.fraction(), default_float())


def _have_stopped(progress: _Progress) -> Array:
    return progress.tally.stopped.all()


def _step(*arguments: Tree, family: Family, count: int) -> tuple[_Progress, None]:
    *shared, progress, numbers = arguments
    progress = progress or _Progress(xp.zeros(count, default_float()), Tally.empty(count))
    return _advance(*shared, progress, numbers, family), None


@compiled("family")
@per_platform
def _advance(
    state: Tree,
    splits: OfLayout,
    owners: jax.Array,
    limits: Limits,
    progress: _Progress,
    numbers: jax.Array,
    family: Family,
) -> _Progress:
    """One batch, for blocks of the columns whose hypotheses have not stopped."""
    labels, alive = splits.draw(with_pilot(numbers, family)), ~progress.tally.stopped[owners]
    widest = min(sized(*_WIDEST_BLOCK), len(owners))
    width = int(np.clip(sized(*_BLOCK_VALUES) // len(labels.mask), 1, widest))
    is_last = jnp.diff(owners, append=-1) != 0
    columns = jnp.nonzero(alive, size=len(alive) + -len(alive) % width, fill_value=-1)[0]

    def one_block(block: jax.Array, sums: tuple) -> tuple[jax.Array, _Progress]:
        carried, progress = sums
        own = jax.lax.dynamic_slice_in_dim(columns, block * width, width)
        owner, ends = owners[own], is_last[own] & (own >= 0)
        values = _running_sums(family.terms(state, labels, own), ends, carried)
        observed, tally = jax.tree.map(lambda array: array[owner], progress)
        observed = jnp.where(numbers[0] == 0, values[:, 0], observed)
        reached = reaches(values, observed[:, None], _TIE * observed[:, None])
        updated = _Progress(observed, tally.plus(reached, numbers, limits))
        at = jnp.where(ends, owner, len(progress.observed))
        progress = jax.tree.map(lambda old, new: old.at[at].set(new), progress, updated)
        return jnp.where(ends[-1], 0, values[-1]), progress

    blocks = (alive.sum(dtype=np.int32) + width - 1) // width * (numbers[0] < limits.total)
    carried = jnp.zeros(len(numbers), progress.observed.dtype)
    return jax.lax.fori_loop(0, blocks, one_block, (carried, progress))[1]


def _running_sums(terms: jax.Array, ends: jax.Array, carried: jax.Array) -> jax.Array:
    """Each column's terms plus those of its hypothesis's earlier columns, in any block."""

    def add(before: jax.Array, column: tuple[jax.Array, jax.Array]) -> tuple[Array, jax.Array]:
        return jnp.where(column[1], 0, before + column[0]), before + column[0]

    if runs_on_cpu():
        return jax.lax.scan(add, carried, (terms, ends))[1]
    owner = jnp.cumsum(ends) - ends
    together = jnp.tril(owner[:, None] == owner).astype(terms.dtype)
    return matmul(together, terms) + (owner == 0)[:, None] * carried
