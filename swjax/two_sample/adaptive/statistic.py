"""The adaptive statistic: every view is one product of its slices with the labels.

Slices are made for a chunk of rows and a block of columns at a time, so memory stays bounded.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs import Pair
from swjax.labels import Labels
from swjax.numerics import matmul
from swjax.permutation.plan import Scheme
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.two_sample.adaptive import crossovers
from swjax.two_sample.adaptive.evidence import (
    FOLDS,
    PILOT,
    TIE,
    Gaps,
    Sums,
    evidence_of,
    evidence_of_excess,
    evidence_of_sums,
    label_columns,
    measure_gaps,
)
from swjax.two_sample.adaptive.flags import COUNTED_FROM
from swjax.two_sample.adaptive.screening import Screened
from swjax.two_sample.adaptive.shapes import SHAPE_WEIGHTS, shapes
from swjax.two_sample.adaptive.state import BLOCK_COLUMNS, CHUNK_ROWS, State, arrange, in_chunks
from swjax.two_sample.adaptive.views import (
    JOINT,
    NAMES,
    all_priors,
    all_slices,
    names_of_views,
    weights_of_views,
)


class _Totals(NamedTuple):
    """Sums for the joint views and for the block of columns in hand, and each block's results."""

    joint: Sums
    block: Sums
    pooled: jax.Array
    largest: jax.Array
    counts: jax.Array
    observed: jax.Array


@jax.tree_util.register_static
class Starts(tuple[int, ...]):
    """Places that stay Python's integers when they pass through ``jit``."""


class Details(NamedTuple):
    """What the observed split shows.

    Attributes:
        starts: Where each joint view's slices start among them all.
        folds: (slices, folds) its gaps on those slices, weighted as "many" weighs them.
        by_slice, squares: Each slice's own evidence times its prior, and its squared z-score.
        by_view: (2, views) that for a few slices of each view, and for many.
        by_name: That for each name, on the scale of the statistic.
        by_column: A z-score for each feature, then for each column of the user's views.
    """

    starts: Starts
    folds: jax.Array
    by_slice: jax.Array
    squares: jax.Array
    by_view: jax.Array
    by_name: jax.Array
    by_column: jax.Array

    def of_view(self, index: int) -> slice:
        return slice(*self.starts[index : index + 2])


@dataclass(frozen=True)
class Adaptive(SummedStatistic):
    """The log of one plus the weighted sum of the views' evidence.

    Attributes:
        widths: The number of features, and then of each own view's columns.
        own: The names of the user's views.
        stratified, crossing, free: As in ``Scheme``.
    """

    widths: tuple[int, ...]
    own: tuple[str, ...]
    stratified: bool
    crossing: bool
    free: bool
    pilot = PILOT

    @classmethod
    def for_pairs(cls, pairs: list[Pair], scheme: Scheme, own: tuple[str, ...] = ()) -> "Adaptive":
        """For the features, and then for what each of the user's views made of them."""
        widths = tuple(pair.rows.shape[1] for pair in pairs)
        return cls(widths, own, scheme.stratified, scheme.crossing, scheme.free)

    @property
    def slices_of_column(self) -> int:
        return len(SHAPE_WEIGHTS) + self.crossing * crossovers.SLICES

    def prepare(self, key: jax.Array, pooled: Shuffled, screened: Screened) -> State:
        return arrange(pooled, screened, self.stratified, self.crossing)

    def num_pieces(self, state: State) -> int:
        """A piece is one chunk of rows, for the joint views or for one block of columns."""
        return state.num_chunks * (1 + len(state.scores))

    def empty_sums(self, state: State, labels: Labels) -> _Totals:
        (blocks, columns, _), splits = state.scores.shape, len(labels.numbers)
        zeros = partial(jnp.zeros, dtype=state.scores.dtype)

        def empty(slices: int) -> Sums:
            return Sums(zeros((slices, splits + FOLDS + 1)), zeros((3, slices)))

        return _Totals(
            joint=empty(len(state.members())),
            block=empty(self.slices_of_column * columns),
            pooled=zeros((blocks, 2, len(self.widths), splits)),
            largest=zeros((blocks, splits)),
            counts=zeros((blocks, splits)),
            observed=zeros((blocks, columns)),
        )

    def add(self, state: State, labels: Labels, sums: _Totals, start: Any, stop: Any) -> _Totals:
        chunks, size = state.num_chunks, state.chunk_size
        unit = in_chunks(labels.unit)

        def add_chunks(sums: Sums, slices_of: Any, first_piece: Any) -> Sums:
            def add_chunk(chunk: Any, sums: Sums) -> Sums:
                by_row = unit, state.real, state.share, state.fold
                own_unit, real, share, fold = (state.chunk_of(a, chunk) for a in by_row)
                in_x = labels._replace(unit=own_unit, real=real).in_x()
                return sums.plus(slices_of(chunk), label_columns(in_x, share, fold, real))

            if isinstance(start, int) and chunks == 1:  # all at once, so no loop is needed
                return add_chunk(np.int32(0), sums)
            filled = (state.real.sum(dtype=np.int32) + size - 1) // size
            low, high = (jnp.clip(end - first_piece, 0, filled) for end in (start, stop))
            return jax.lax.fori_loop(low, high, add_chunk, sums)

        def joint(chunk: jax.Array) -> jax.Array:
            return all_slices(state.rows(chunk))

        def add_block(block: jax.Array, totals: _Totals) -> _Totals:
            def of_columns(chunk: jax.Array) -> jax.Array:
                slices = shapes(state.chunk_of(state.scores[block], chunk))
                if state.shifts is not None:
                    slices = slices.at[0].set(state.chunk_of(state.shifts[block], chunk))
                if state.signs is not None:
                    crossed = crossovers.crossover_slices(
                        slices[0], state.chunk_of(state.signs, chunk)
                    )
                    slices = jnp.concatenate([slices, crossed])
                return slices.reshape(-1, size)

            first_piece = (block + 1) * chunks
            so_far = jax.tree.map(lambda a: jnp.where(start > first_piece, a, 0), totals.block)
            so_far = add_chunks(so_far, of_columns, first_piece)
            # A block that is not yet complete is pooled again when it is.
            results = self._pool_columns(state, self._gaps(state, labels, so_far), block)
            stored = (a.at[block].set(b) for a, b in zip(totals[2:], results, strict=True))
            return _Totals(totals.joint, so_far, *stored)

        sums = sums._replace(joint=add_chunks(sums.joint, joint, 0))
        first_block = (start // chunks - 1) * (start >= chunks)
        return jax.lax.fori_loop(first_block, (stop - 1) // chunks, add_block, sums)

    def finish(self, state: State, labels: Labels, sums: _Totals) -> Evaluation:
        return self.weigh(state, labels, sums)[0]

    def weigh(self, state: State, labels: Labels, sums: _Totals) -> tuple[Evaluation, Any, Any]:
        """The statistic, the (names, splits) weighted evidence in it, and the names' weights."""
        gaps, members = self._gaps(state, labels, sums.joint), state.members()
        priors, varies = all_priors(state.known, members), gaps.scales.precision[:, 0] > 0
        by_view = (members == np.arange(len(JOINT))[:, None]) * (priors * varies)
        squares = gaps.scales.squared_scores(gaps.gaps)
        evidence, observed_squares = evidence_of(squares[:, PILOT:]), squares[:, PILOT]
        in_own_units = np.array([view.total for view in JOINT])[members, None]
        squares = jnp.where(in_own_units, gaps.gaps**2, squares)
        few, many = sums.pooled.sum(axis=0)
        few = jnp.concatenate([matmul(by_view, evidence), few[:, PILOT:]])
        many = evidence_of_sums(jnp.concatenate([matmul(by_view, squares), many]))
        credit = jnp.concatenate([by_view.sum(axis=1), jnp.ones(len(self.widths), many.dtype)])
        weighted = weights_of_views(self.own)[..., None] * jnp.stack([few, credit[:, None] * many])

        named = np.equal.outer(NAMES + self.own, names_of_views(self.own))
        added = matmul(named.astype(few.dtype), weighted.sum(axis=0))
        values, by_name = jnp.log1p(added.sum(axis=0)), jnp.log1p(added)
        details = Details(
            starts=Starts(np.cumsum([0, *np.bincount(members)]).tolist()),
            folds=gaps.folds * jnp.where(in_own_units, 1, gaps.scales.precision) * priors[:, None],
            by_slice=priors * varies * evidence[:, 0],
            squares=observed_squares,
            by_view=weighted[..., 0],
            by_name=by_name[:, 0],
            by_column=jnp.sqrt(sums.observed.ravel()[: sum(self.widths)]),
        )
        of_features = jnp.sqrt(sums.largest.max(axis=0)[PILOT:]), sums.counts.sum(axis=0)[PILOT:]
        maxima = jnp.stack([by_name.max(axis=0), *of_features])
        weights = matmul(named.astype(few.dtype), weights_of_views(self.own).sum(axis=0) * credit)
        return Evaluation(values, TIE * (1 + values[0] / 100), details, maxima), added, weights

    def nanoseconds(self, size: int) -> float:
        dim = self.widths[0]
        joint = 700 + 2 * min(dim, size) + min(dim**2 // 2, 1024)
        return (size + 200) * (joint + self.slices_of_column * sum(self.widths)) / 30

    def values_held(self, size: int) -> int:
        return size // 64  # only the packed labels, and every batch has to repeat the pilot

    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        blocks = -(-sum(self.widths) // BLOCK_COLUMNS)
        return max(1, int(share * -(-size // CHUNK_ROWS) * (1 + blocks)))

    def _gaps(self, state: State, labels: Labels, sums: Sums) -> Gaps:
        n, count = (size.astype(state.share.dtype) for size in (labels.n, state.real.sum()))
        return measure_gaps(sums, n, count, state.share.sum(), self.free)

    def _pool_columns(self, state: State, gaps: Gaps, block: jax.Array) -> tuple[jax.Array, ...]:
        """A block's two statistics for each owner of columns, its features' largest squared score
        and their count of large ones, and each column's under the first split."""
        every = gaps.scales.squared_scores(gaps.gaps)
        every = every.reshape(self.slices_of_column, -1, every.shape[-1])
        squares, weights = list(every[: len(SHAPE_WEIGHTS)]), SHAPE_WEIGHTS.tolist()
        evidence = list(map(evidence_of, squares))
        if self.crossing:
            scores = crossovers.crossover_scores(every[len(squares) :])
            squares += list(jnp.maximum(scores, 0) ** 2)
            evidence += list(evidence_of_excess(scores))
            weights += crossovers.WEIGHTS
        few: Any = sum(weight * own for weight, own in zip(weights, evidence, strict=True))
        strongest = squares[0]
        for weight, shape in zip(weights[1:], squares[1:], strict=True):
            strongest = jnp.maximum(strongest, shape + 2 * float(np.log(weight / weights[0] / 2)))

        column, edges = block * len(few) + jnp.arange(len(few)), np.cumsum((0, *self.widths))
        owns = (edges[:-1, None] <= column) & (column < edges[1:, None])
        owns = (owns & (gaps.scales.precision[: len(few), 0] > 0)).astype(few.dtype)
        few = matmul(owns * state.column_prior[block], few)
        pooled = jnp.stack([few, matmul(owns, squares[0] + 0.4 * squares[1])])
        of_features = strongest * owns[0, :, None]
        counts = (of_features >= COUNTED_FROM**2).sum(axis=0, dtype=few.dtype)
        return pooled, of_features.max(axis=0), counts, strongest[:, PILOT]
