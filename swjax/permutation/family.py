"""Many hypotheses over one sequence of splits, each of which stops on its own."""

from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.batching import call_budget
from swjax.compilation import compiled
from swjax.labels import Labels
from swjax.numerics import default_float, namespace
from swjax.permutation import batches
from swjax.permutation.batches import Batching, Source
from swjax.permutation.decision import reaches, share
from swjax.permutation.layout import MANY
from swjax.permutation.plan import Plan
from swjax.permutation.statistic import Evaluation, Statistic
from swjax.progress import progress_bar

_BATCH_VALUES, _LARGEST_BATCH, _BLOCK_VALUES, _WIDEST_BLOCK = 2**23, 2048, 2**20, 16
_TIE = 1e-4


class Family(Statistic):
    """A statistic for each hypothesis, which is a sum of positive terms over its columns."""

    @abstractmethod
    def terms(self, state: Any, labels: Labels, columns: jax.Array) -> jax.Array:
        """(columns, splits), without the pilot."""

    def evaluate(self, state: Any, labels: Labels) -> Evaluation:
        raise NotImplementedError("A family has no single statistic.")


class _Counts(NamedTuple):
    """For each hypothesis: the other splits that reached the observed one, out of how many."""

    observed: Any
    as_large: Any
    drawn: Any


def run_family(plan: Plan, family: Family, rows: Any, owners: np.ndarray) -> tuple[Any, Any]:
    """Each hypothesis's statistic and p-value. ``owners`` gives each column's, in ascending order.

    A p-value is as the engine's would be for that hypothesis alone.
    """
    layout = plan.layout.padded(plan.capacity)
    arguments = plan.key, rows, None, layout, batches.roles_in(layout), plan.num_splits, plan.listed
    state, source = batches.prepare(*arguments, family)
    xp = namespace(plan.listed)
    total = xp.where(plan.listed, plan.num_splits, plan.num_permutations + 1).astype(np.int32)
    stop_after = xp.where(plan.listed, MANY, plan.stop_after or MANY).astype(np.int32)
    size = int(np.clip(_BATCH_VALUES // plan.capacity, 8, _LARGEST_BATCH))
    advance = partial(
        _advance,
        state,
        source,
        owners,
        total,
        stop_after,
        batching=Batching(family, plan.scheme, size),
    )
    counts = _Counts(
        np.zeros(owners[-1] + 1, default_float()), *np.zeros((2, owners[-1] + 1), np.int32)
    )
    if plan.plain:
        with progress_bar(int(total), "split") as bar:
            done = 0
            while done < total and (alive := (counts.as_large < stop_after)[owners].sum()):
                time = size * family.nanoseconds(plan.capacity) * max(alive, _WIDEST_BLOCK)
                stop = min(done + size * max(1, int(call_budget() / time)), int(total))
                counts = jax.device_get(advance(counts, np.int32(done), np.int32(stop)))
                bar.update(stop - done)
                done = stop
    else:
        counts = advance(counts, np.int32(0), total)
    running = counts.as_large < stop_after
    return counts.observed, share(
        counts.as_large + running, counts.drawn + running, default_float()
    )


@compiled("batching")
def _advance(
    state: Any,
    source: Source,
    owners: jax.Array,
    total: jax.Array,
    stop_after: jax.Array,
    counts: _Counts,
    start: jax.Array,
    stop: jax.Array,
    batching: Batching,
) -> _Counts:
    """The counts after the batches from split ``start`` to ``stop``."""
    family: Any = batching.statistic
    width = int(np.clip(_BLOCK_VALUES // len(source.order), 1, min(_WIDEST_BLOCK, len(owners))))
    is_last = jnp.diff(owners, append=-1) != 0

    def one_batch(run: tuple[jax.Array, _Counts]) -> tuple[jax.Array, _Counts]:
        first, counts = run
        labels, numbers = batches.draw(source, first, batching), first + jnp.arange(batching.size)
        others, alive = (numbers > 0) & (numbers < total), (counts.as_large < stop_after)[owners]
        columns = jnp.nonzero(alive, size=len(alive) + -len(alive) % width, fill_value=-1)[0]

        def one_block(block: jax.Array, sums: tuple[jax.Array, _Counts]) -> tuple[Any, _Counts]:
            carried, counts = sums
            own = jax.lax.dynamic_slice_in_dim(columns, block * width, width)
            owner, ends = owners[own], is_last[own] & (own >= 0)
            values = _running_sums(family.terms(state, labels, own), ends, carried)
            observed = jnp.where(first == 0, values[:, 0], counts.observed[owner])
            reached = reaches(values, observed[:, None], _TIE * observed[:, None]) & others
            updated = _count(
                reached, others, counts.as_large[owner], counts.drawn[owner], stop_after
            )
            at = jnp.where(ends, owner, len(counts.observed))
            counts = _Counts(
                *(a.at[at].set(b) for a, b in zip(counts, (observed, *updated), strict=True))
            )
            return jnp.where(ends[-1], 0, values[-1]), counts

        blocks = (alive.sum(dtype=np.int32) + width - 1) // width
        carried = jnp.zeros(batching.size, counts.observed.dtype)
        return first + batching.size, jax.lax.fori_loop(0, blocks, one_block, (carried, counts))[1]

    def unfinished(run: tuple[jax.Array, _Counts]) -> jax.Array:
        return (run[0] < stop) & (run[1].as_large < stop_after).any()

    return jax.lax.while_loop(unfinished, one_batch, (start, counts))[1]


def _running_sums(terms: jax.Array, ends: jax.Array, carried: jax.Array) -> jax.Array:
    """Each column's terms plus those of its hypothesis's earlier columns, in any block."""

    def add(before: jax.Array, column: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
        return jnp.where(column[1], 0, before + column[0]), before + column[0]

    return jax.lax.scan(add, carried, (terms, ends))[1]


def _count(
    reached: Any, others: Any, as_large: Any, drawn: Any, stop_after: Any
) -> tuple[Any, Any]:
    """Besag and Clifford's rule: count up to the split that is the ``stop_after``-th as large."""
    more = reached.sum(axis=1, dtype=np.int32)

    def until_stop() -> jax.Array:
        before = as_large[:, None] + jnp.cumsum(reached, axis=1, dtype=np.int32) - reached
        return jnp.sum(others & (before < stop_after), axis=1, dtype=np.int32)

    def whole_batch() -> jax.Array:
        return jnp.full_like(drawn, others.sum())

    stops = (as_large + more >= stop_after).any()
    return jnp.minimum(as_large + more, stop_after), drawn + jax.lax.cond(
        stops, until_stop, whole_batch
    )
