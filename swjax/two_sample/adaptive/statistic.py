"""The adaptive statistic: every view is one product of its slices with the labels.

Slices are made for a chunk of rows and a block of columns at a time, so memory stays bounded.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag

from swjax.core import xp
from swjax.core.labels import Labels
from swjax.core.numerics import Index
from swjax.core.xp import matmul
from swjax.inputs import Pair, width_class
from swjax.permutation.plan import Scheme
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.two_sample.adaptive import crossovers
from swjax.two_sample.adaptive.cells import FEWEST_MERGED, count_labels, merge_rows
from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.details import Details, Weighed, find_relations, telling_lines
from swjax.two_sample.adaptive.evidence import (
    FOLDS,
    PILOT,
    TIE,
    Gaps,
    Sums,
    evidence_of,
    evidence_of_exceedances,
    evidence_of_sums,
    exceedances,
    label_columns,
    measure_gaps,
)
from swjax.two_sample.adaptive.flags import COUNTED_FROM
from swjax.two_sample.adaptive.mixture import (
    COLUMN_VIEWS,
    NAMES,
    changes_of_views,
    context_of,
    names_of_views,
    weights_of_views,
)
from swjax.two_sample.adaptive.pool import chunk_of, in_chunks
from swjax.two_sample.adaptive.shapes import SHARES, shapes
from swjax.two_sample.adaptive.state import State, arrange

# (views, shapes) for a column. Its own shapes are followed by its shift's exceedance, and then by
# its two crossovers.
_SHARES = block_diag(SHARES, np.eye(3))[[0, 1, 2, 3, 5, 6, 0, 1, 4]]
_EXCEEDANCE = SHARES.shape[1]
_OF_SHIFTS = np.array([["shift" in label] for label in COLUMN_VIEWS])


class _Totals(NamedTuple):
    """Sums for the joint views, for the block of columns in hand, and for the finished blocks."""

    joint: Sums
    block: Sums
    pooled: jax.Array
    largest: jax.Array
    counts: jax.Array
    observed: jax.Array


@dataclass(frozen=True)
class Adaptive(SummedStatistic):
    """The log of one plus the weighted sum of the views' evidence.

    Attributes:
        widths: The padded number of the features' columns, and then of each own view's.
        own: The names of the user's views.
        stratified, crossing, free: As in ``Scheme``.
        merged: Whether the rows are merged into cells.
    """

    widths: tuple[int, ...]
    own: tuple[str, ...]
    stratified: bool
    crossing: bool
    free: bool
    merged: bool = False
    pilot = PILOT

    @classmethod
    def for_pairs(cls, pairs: list[Pair], scheme: Scheme, own: tuple[str, ...] = ()) -> "Adaptive":
        """For the features, and then for what each of the user's views made of them."""
        widths = tuple(width_class(pair.rows.shape[1]) for pair in pairs)
        return cls(widths, own, scheme.stratified, scheme.crossing, scheme.free)

    def merging(self, pair: Pair) -> "Adaptive":
        """The statistic on cells, if these are very many free rows of one column."""
        is_long = xp.surely(pair.mask.sum() >= FEWEST_MERGED)
        return replace(self, merged=self.widths == (1,) and self.free and is_long)

    @property
    def slices_of_column(self) -> int:
        return SHARES.shape[1] + self.crossing * crossovers.SLICES

    def init(self, key: jax.Array, pooled: Shuffled, columns: Columns) -> State:
        pooled, cells = merge_rows(pooled) if self.merged else (pooled, None)
        state = arrange(pooled, columns, self.widths[0], self.stratified, self.crossing)
        return state._replace(cells=cells)

    def num_pieces(self, state: State, num_splits: int) -> int:
        """A piece is a chunk of rows in a block of columns. The first block has the joint views."""
        return state.num_chunks * len(state.scores)

    def empty_sums(self, state: State, labels: Labels) -> _Totals:
        (blocks, columns, _), splits = state.scores.shape, len(labels.numbers)
        zeros = partial(jnp.zeros, dtype=state.scores.dtype)

        def empty(slices: int) -> Sums:
            return Sums(zeros((slices, splits + FOLDS + 1)), zeros((3, slices)))

        return _Totals(
            joint=empty(len(state.stack.lines)),
            block=empty(self.slices_of_column * columns),
            pooled=zeros((len(self.widths) * len(COLUMN_VIEWS), 2 * splits - PILOT + 1)),
            largest=zeros(splits),
            counts=zeros(splits),
            observed=zeros((blocks, columns)),
        )

    def add(
        self, state: State, labels: Labels, sums: _Totals, start: Index, stop: Index
    ) -> _Totals:
        chunks, size = state.num_chunks, state.chunk_size
        unit = in_chunks(labels.unit)

        def add_chunks(sums: Sums, slices_of: Any, first_piece: Index) -> Sums:
            def add_chunk(chunk: Index, sums: Sums) -> Sums:
                sizes, share, fold = chunk_of((state.sizes, state.share, state.fold), chunk)
                if state.cells is None:
                    in_x = labels._replace(unit=chunk_of(unit, chunk), mask=sizes).in_x()
                else:
                    in_x = count_labels(labels, chunk_of(state.cells.rows, chunk), sizes)
                return sums.plus(slices_of(chunk), label_columns(in_x, share, fold, sizes))

            if isinstance(start, int) and chunks == 1:  # all at once, so no loop is needed
                return add_chunk(np.int32(0), sums)
            filled = (state.mask.sum(dtype=np.int32) + size - 1) // size
            low, high = (jnp.clip(end - first_piece, 0, filled) for end in (start, stop))
            return jax.lax.fori_loop(low, high, add_chunk, sums)

        def add_block(block: Index, totals: _Totals) -> _Totals:
            def of_columns(chunk: jax.Array) -> jax.Array:
                slices = shapes(chunk_of(state.scores[block], chunk))
                if state.shifts is not None:
                    slices = slices.at[0].set(chunk_of(state.shifts[block], chunk))
                if state.signs is not None:
                    crossed = crossovers.crossover_slices(slices[0], chunk_of(state.signs, chunk))
                    slices = jnp.concatenate([slices, crossed])
                return slices.reshape(-1, size)

            first_piece = block * chunks
            so_far = jax.tree.map(lambda a: jnp.where(start > first_piece, a, 0), totals.block)
            so_far = add_chunks(so_far, of_columns, first_piece)
            # A block counts once, in the run that completes it.
            pooled, largest, counts, observed = (
                jnp.where(stop >= first_piece + chunks, result, 0)
                for result in self._pool_columns(state, self._gaps(state, labels, so_far), block)
            )
            return totals._replace(
                block=so_far,
                pooled=totals.pooled + pooled,
                largest=jnp.maximum(totals.largest, largest),
                counts=totals.counts + counts,
                observed=totals.observed.at[block].set(observed),
            )

        add_joint = partial(add_chunks, slices_of=state.slices, first_piece=0)
        if isinstance(start, int):
            sums = sums._replace(joint=add_joint(sums.joint))
        else:  # XLA would lift a lone chunk's slices out of its loop, and make them in every run.
            joint = jax.lax.cond(start < chunks, add_joint, lambda joint: joint, sums.joint)
            sums = sums._replace(joint=joint)
        if isinstance(start, int) and len(state.scores) == 1:
            return add_block(0, sums)
        return jax.lax.fori_loop(start // chunks, (stop - 1) // chunks + 1, add_block, sums)

    def finish(self, state: State, labels: Labels, sums: _Totals) -> Evaluation:
        weighed = self.weigh(state, labels, sums)
        found = self.conclude(state, sums, weighed)
        is_observed = labels.numbers[PILOT] == 0
        lines = telling_lines(state, weighed, found.details, self.widths, self.own, is_observed)
        return found._replace(details=found.details._replace(lines=lines))

    def weigh(self, state: State, labels: Labels, sums: _Totals) -> Weighed:
        gaps, priors = self._gaps(state, labels, sums.joint), state.stack.priors
        squares = gaps.scales.squared_scores(gaps.gaps)
        priors = priors * (gaps.scales.precision[:, 0] > 0)
        pooled = jnp.concatenate([_pooled(priors, squares), sums.pooled])
        masses, sparse, summed = jnp.split(pooled, [1, 1 + squares.shape[1] - PILOT], axis=1)
        change = changes_of_views(len(self.own))[:, None]
        evidence = jnp.where(change == "dense", evidence_of_sums(summed), sparse / (masses + 1e-30))
        evidence = jnp.where(change == "scattered", evidence_of_exceedances(summed), evidence)

        features = jax.tree.map(lambda array: array.ravel()[: self.widths[0]], state.columns)
        masses, count = masses[:, 0], state.sizes.sum().astype(masses.dtype)
        context = context_of(masses, count, features, self.stratified)
        return Weighed(
            evidence=evidence,
            context=context,
            weights=weights_of_views(context, masses, len(self.own)),
            priors=priors / (masses[: len(priors), None] + 1e-30),
            squares=squares[:, PILOT],
            folds=gaps.folds * gaps.scales.precision,
        )

    def by_name(self, by_view: jax.Array) -> jax.Array:
        """(names, k) sums of (views, k) values."""
        named = np.arange(len(NAMES + self.own))[:, None] == names_of_views(self.own)
        return matmul(named.astype(by_view.dtype), by_view)

    def conclude(self, state: State, sums: _Totals, weighed: Weighed) -> Evaluation:
        added = self.by_name(weighed.weights[..., None] * weighed.evidence)
        values, by_name = jnp.log1p(added.sum(axis=0)), jnp.log1p(added)
        by_column = jnp.sqrt(sums.observed.ravel())
        details = Details(by_name[:, 0], by_column, find_relations(state, weighed))
        of_features = jnp.sqrt(sums.largest[PILOT:]), sums.counts[PILOT:]
        maxima = jnp.stack([by_name.max(axis=0), *of_features], axis=1)
        return Evaluation(values, TIE * (1 + values[0] / 100), details, maxima)

    def _gaps(self, state: State, labels: Labels, sums: Sums) -> Gaps:
        n, count = (size.astype(state.share.dtype) for size in (labels.n, state.sizes.sum()))
        return measure_gaps(sums, n, count, state.share.sum(), self.free)

    def _pool_columns(self, state: State, gaps: Gaps, block: Index) -> tuple[jax.Array, ...]:
        """A block's sums for each owner's views, its features' largest squared score and their
        count of large ones, and each column's under the first split."""
        squares = gaps.scales.squared_scores(gaps.gaps)
        squares = squares.reshape(self.slices_of_column, -1, squares.shape[-1])
        squares, crossed = jnp.split(squares, [SHARES.shape[1]])
        crossed_squares = [crossovers.crossover_squares(crossed)] if self.crossing else []
        squares = jnp.concatenate([squares, exceedances(squares[:1]), *crossed_squares])
        shares, width = _SHARES[:, : len(squares)].astype(squares.dtype), squares.shape[1]

        column, edges = block * width + jnp.arange(width), np.cumsum((0, *self.widths))
        owns = (edges[:-1, None] <= column) & (column < edges[1:, None])
        owns &= gaps.scales.precision[:width, 0] > 0
        # In a column of two values, every shape is a shift.
        shaped = state.columns.distinct[block] > 2 * ~_OF_SHIFTS
        priors = owns[:, None] * shaped * state.columns.weights[block]
        priors = (priors[:, :, None] * shares[..., None]).reshape(-1, len(squares) * width)

        # Shifts are the commonest change, so any other shape must stand out more to be flagged.
        handicaps = 2 * np.log(shares.max(axis=0) / 2 ** (np.arange(len(squares)) > 0))
        handicaps[_EXCEEDANCE] = -np.inf
        strongest = jnp.max(squares + handicaps[:, None, None].astype(squares.dtype), axis=0)
        of_features = strongest * owns[0, :, None]
        counts = (of_features >= COUNTED_FROM**2).sum(axis=0, dtype=squares.dtype)
        pooled = _pooled(priors, squares.reshape(-1, squares.shape[-1]))
        return pooled, of_features.max(axis=0), counts, strongest[:, PILOT]


def _pooled(priors: jax.Array, squares: jax.Array) -> jax.Array:
    """For each view, side by side: its prior's total, its slices' evidence under the splits after
    the pilot, and their squared scores under all."""
    sparse, summed = matmul(priors, evidence_of(squares[:, PILOT:])), matmul(priors, squares)
    return jnp.concatenate([priors.sum(axis=1, keepdims=True), sparse, summed], axis=1)
