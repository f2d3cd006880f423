"""The adaptive statistic for several groups: each against the rest, over shuffles of them all."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.edge import on_host
from swjax.core.labels import Labels
from swjax.core.numerics import Array, Index
from swjax.core.xp import matmul
from swjax.permutation.splits import Shuffles
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.evidence import PILOT, TIE, evidence_of_sums
from swjax.two_sample.adaptive.mixture import NAMES
from swjax.two_sample.adaptive.pool import in_chunks
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.statistic import Adaptive

_CHANCES = np.array([0.1, 0.6], np.float32)[:, None, None]  # that a group differs: few do, or most
_BETWEEN = 30


class _State(NamedTuple):
    rows: State
    num_groups: jax.Array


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
    clustered: bool
    pilot = PILOT

    def init(self, key: jax.Array, pooled: Shuffled, settings: tuple[Columns, jax.Array]) -> _State:
        return _State(self.adaptive.init(key, pooled, settings[0]), settings[1])

    def num_pieces(self, state: _State, num_splits: int) -> Array:
        count = on_host(state.num_groups)
        return count - (count == 2)  # Of two groups, either says it all.

    def empty_sums(self, state: _State, shuffles: Shuffles) -> _Totals:
        labels, _ = shuffles.against_the_rest(0, self.clustered)
        found = jax.eval_shape(self._against_the_rest, state.rows, labels)[0]
        zeros = partial(jnp.zeros, dtype=found.values.dtype)
        return _Totals(
            logs=zeros((len(_CHANCES), len(NAMES), len(found.values))),
            weights=zeros((len(NAMES), 1)),
            between=zeros((len(state.rows.paired), len(labels.numbers))),
            found=jax.tree.map(jnp.zeros_like, found),
        )

    def add(
        self, state: _State, shuffles: Shuffles, sums: _Totals, start: Index, stop: Index
    ) -> _Totals:
        columns = _columns(state.rows)[:, : len(shuffles.observed)]

        def add_group(group: jax.Array, totals: _Totals) -> _Totals:
            labels, share = shuffles.against_the_rest(group, self.clustered)
            share = share.astype(columns.dtype)
            rows = state.rows._replace(share=in_chunks(share))
            found, evidence, weights = self._against_the_rest(rows, labels)
            gaps = matmul(columns, labels.in_x() - share[:, None])
            return _Totals(
                logs=totals.logs + jnp.log1p(_CHANCES * (evidence / weights - 1)),
                weights=weights,
                between=totals.between + gaps**2 / jnp.maximum(labels.n, 1),
                found=_join(totals.found, found),
            )

        return jax.lax.fori_loop(start, stop, add_group, sums)

    def finish(self, state: _State, shuffles: Shuffles, sums: _Totals) -> Evaluation:
        logs, weights, between, found = sums
        # Small groups show little one by one, but may all differ in one column, as in an ANOVA.
        prior = state.rows.columns.weights.ravel()[state.rows.paired]
        of_columns = _BETWEEN * matmul(prior, evidence_of_sums(between)) * (state.num_groups > 2)
        values = jax.nn.logsumexp(logs + jnp.log(weights), axis=(0, 1))
        values = jnp.logaddexp(values, jnp.log(of_columns))
        return found._replace(values=values, error=TIE * (0.1 + abs(values[0]) / 100))

    def _against_the_rest(
        self, rows: State, labels: Labels
    ) -> tuple[Evaluation, jax.Array, jax.Array]:
        """One group's statistic, and by name its weighted evidence and the weights."""
        adaptive = self.adaptive
        sums = adaptive.empty_sums(rows, labels)
        sums = adaptive.add(rows, labels, sums, 0, adaptive.num_pieces(rows, len(labels.numbers)))
        weighed = adaptive.weigh(rows, labels, sums)
        weights = weighed.weights[..., None]
        by_name = adaptive.by_name(weights * weighed.evidence), adaptive.by_name(weights) + 1e-9
        return adaptive.conclude(rows, sums, weighed), *by_name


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
    both = jnp.stack([cast(jax.Array, part.by_split) for part in (total, found)])
    maxima = both.max(axis=0).at[:, -1].set(both[..., -1].sum(axis=0))  # The last is a count.
    return Evaluation(total.values, total.error, details, maxima)
