"""The adaptive statistic for several groups: each against the rest, over shuffles of them all."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from swjax.labels import Labels, pack
from swjax.numerics import matmul
from swjax.permutation.draws import shuffle_groups
from swjax.permutation.layout import Layout
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.randomness import Purpose, private_key
from swjax.two_sample.adaptive.evidence import PILOT, TIE, evidence_of_sums
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.pool import in_chunks
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive

_CHANCES = np.array([0.1, 0.6], np.float32)[:, None, None]  # that a group differs: few do, or most
_BETWEEN = 30


class _State(NamedTuple):
    """``layout`` and ``of_unit``, each unit's group, serve only to draw the splits."""

    rows: State
    key: jax.Array
    layout: Layout
    of_unit: jax.Array


class _Totals(NamedTuple):
    """Over the groups so far.

    Attributes:
        logs, weights: For each chance and name the log of the product of evidence, and its weight.
        between: Each column's sum of squares between groups.
    """

    logs: jax.Array
    weights: jax.Array
    between: jax.Array
    found: Evaluation


@dataclass(frozen=True)
class AgainstTheRest(SummedStatistic):
    """In one view, any groups may differ, so their evidence multiplies. A piece is a group."""

    adaptive: Adaptive
    batch: int = 0
    clustered: bool = False
    pilot = PILOT

    def prepare(self, key: jax.Array, pooled: Shuffled, settings: Any) -> _State:
        columns, layout, of_unit = settings
        rows = self.adaptive.prepare(key, pooled, columns)
        return _State(rows, private_key(key, Purpose.GROUPS), layout, of_unit)

    def num_pieces(self, state: _State) -> jax.Array:
        last = state.of_unit.max()
        return jnp.where(last == 1, 1, last + 1)  # of two groups, either says it all

    def empty_sums(self, state: _State, labels: Labels) -> tuple[jax.Array, _Totals]:
        shuffled = shuffle_groups(state.key, state.layout, state.of_unit, labels.numbers)
        found = jax.eval_shape(self._against_the_rest, state.rows, labels)[0]
        zeros = partial(jnp.zeros, dtype=found.values.dtype)
        return shuffled, _Totals(
            logs=zeros((len(_CHANCES), len(NAMES), len(found.values))),
            weights=zeros((len(NAMES), 1)),
            between=zeros((len(state.rows.paired), len(labels.numbers))),
            found=jax.tree.map(jnp.zeros_like, found),
        )

    def add(self, state: _State, labels: Labels, sums: Any, start: Any, stop: Any) -> Any:
        (shuffled, totals), (stratum, _, units) = sums, state.layout.strata()
        columns = _columns(state.rows)[:, : len(labels.real)]

        def add_group(group: jax.Array, totals: _Totals) -> _Totals:
            own = labels._replace(words=pack(shuffled == group))
            n = own.in_x()[:, slice(None if self.clustered else 1)].sum(axis=0, dtype=np.int32)
            own = own._replace(n=n, m=labels.real.sum() - n)
            inside = jax.ops.segment_sum(1 * (state.of_unit == group), stratum, len(stratum))
            share = (inside[stratum] / jnp.maximum(units, 1))[labels.unit] * labels.real
            share = share.astype(columns.dtype)
            rows = state.rows._replace(share=in_chunks(share))

            found, evidence, weights = self._against_the_rest(rows, own)
            gaps = matmul(columns, own.in_x() - share[:, None])
            return _Totals(
                logs=totals.logs + jnp.log1p(_CHANCES * (evidence / weights - 1)),
                weights=weights,
                between=totals.between + gaps**2 / jnp.maximum(n, 1),
                found=_join(totals.found, found),
            )

        return shuffled, jax.lax.fori_loop(start, stop, add_group, totals)

    def finish(self, state: _State, labels: Labels, sums: Any) -> Evaluation:
        logs, weights, between, found = sums[1]
        # Small groups show little one by one, but may all differ in one column, as in an ANOVA.
        prior = state.rows.columns.weights.ravel()[state.rows.paired]
        of_columns = _BETWEEN * matmul(prior, evidence_of_sums(between)) * (state.of_unit.max() > 1)
        values = jax.nn.logsumexp(logs + jnp.log(weights), axis=(0, 1))
        values = jnp.logaddexp(values, jnp.log(of_columns))
        return found._replace(values=values, error=TIE * (0.1 + abs(values[0]) / 100))

    def _against_the_rest(
        self, rows: State, labels: Labels
    ) -> tuple[Evaluation, jax.Array, jax.Array]:
        """One group's statistic, and by name its weighted evidence and the weights."""
        adaptive = self.adaptive
        sums = adaptive.empty_sums(rows, labels)
        sums = adaptive.add(rows, labels, sums, 0, adaptive.num_pieces(rows))
        weighed = adaptive.weigh(rows, labels, sums)
        weights = weighed.weights[..., None]
        by_name = adaptive.by_name(weights * weighed.evidence), adaptive.by_name(weights) + 1e-9
        return adaptive.conclude(rows, sums, weighed), *by_name

    def nanoseconds(self, size: int) -> float:
        return math.inf  # one group at a time, however many there are

    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        return 1

    def values_held(self, size: int) -> int:
        return size // 4


def _columns(rows: State) -> jax.Array:
    """The paired columns, centred."""
    columns = rows.shifted[rows.paired]
    return (columns - columns.mean(axis=1, where=rows.mask, keepdims=True)) * rows.mask


def _join(total: Evaluation, found: Evaluation) -> Evaluation:
    """Each view's and feature's largest evidence, and the relations of the clearest group."""
    old, new = total.details, found.details
    leads = new.by_name.max() > old.by_name.max()
    details = jax.tree.map(lambda a, b: jnp.where(leads, a, b), new, old)._replace(
        by_name=jnp.maximum(old.by_name, new.by_name),
        by_column=jnp.maximum(old.by_column, new.by_column),
    )
    both = jnp.stack([cast(jax.Array, part.maxima) for part in (total, found)])
    maxima = both.max(axis=0).at[-1].set(both[:, -1].sum(axis=0))  # The last row is a count.
    return Evaluation(total.values, total.error, details, maxima)
