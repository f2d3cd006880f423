"""The adaptive statistic: every view is one product of its slices with the labels.

Slices are made for a chunk of rows and a block of columns at a time, so memory stays bounded.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.labels import Labels
from swjax.numerics import matmul
from swjax.permutation.statistic import Evaluation, Shuffled, SummedStatistic
from swjax.two_sample.adaptive.evidence import (
    FOLDS,
    PILOT,
    TIE,
    Gaps,
    Sums,
    label_columns,
    log_evidence,
    measure_gaps,
    soften,
)
from swjax.two_sample.adaptive.state import BLOCK_COLUMNS, CHUNK_ROWS, State, arrange, in_chunks
from swjax.two_sample.adaptive.views import (
    JOINT,
    NAMES,
    SHAPE_WEIGHTS,
    all_slices,
    names_of_views,
    shapes,
    shares_of_level,
)


class _Totals(NamedTuple):
    """Sums for the joint views and for the block of columns in hand, and each block's results."""

    joint: Sums
    block: Sums
    pooled: jax.Array
    largest: jax.Array
    observed: jax.Array


class Details(NamedTuple):
    """What the observed split shows.

    Attributes:
        joint: Its gaps on the joint views' slices.
        by_view, by_name: Logarithms of the weighted evidence.
        by_column: A z-score for each feature, then for each column of the user's views.
        shares: The views' weights.
    """

    joint: Gaps
    by_view: jax.Array
    by_name: jax.Array
    by_column: jax.Array
    shares: jax.Array


@dataclass(frozen=True)
class Adaptive(SummedStatistic):
    """Minus the log of a weighted harmonic mean of the views' p-values.

    Attributes:
        widths: The number of features, and then of each own view's columns.
        own: The names of the user's views.
        stratified, free: Whether there are strata, and whether there is no structure at all.
    """

    widths: tuple[int, ...]
    own: tuple[str, ...]
    stratified: bool
    free: bool
    pilot = PILOT

    def prepare(self, key: jax.Array, pooled: Shuffled, units: jax.Array) -> State:
        return arrange(pooled, units, self.stratified)

    def num_pieces(self, state: State) -> int:
        """A piece is one chunk of rows, for the joint views or for one block of columns."""
        return state.num_chunks * (1 + len(state.scores))

    def empty_sums(self, state: State, labels: Labels) -> _Totals:
        (blocks, columns, _), splits = state.scores.shape, len(labels.numbers)
        zeros = partial(jnp.zeros, dtype=state.scores.dtype)

        def empty(slices: int) -> Sums:
            return Sums(zeros((slices, splits + FOLDS + 1)), zeros((2, slices)))

        return _Totals(
            joint=empty(len(state.members().plain)),
            block=empty(len(SHAPE_WEIGHTS) * columns),
            pooled=zeros((blocks, 2 * len(self.widths), splits)),
            largest=zeros((blocks, splits)),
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
            return all_slices(state.coordinates(chunk))

        def add_block(block: jax.Array, totals: _Totals) -> _Totals:
            def of_columns(chunk: jax.Array) -> jax.Array:
                slices = shapes(state.chunk_of(state.scores[block], chunk))
                if state.shifts is not None:
                    slices = slices.at[0].set(state.chunk_of(state.shifts[block], chunk))
                return slices.reshape(-1, size)

            first_piece = (block + 1) * chunks
            so_far = jax.tree.map(lambda a: jnp.where(start > first_piece, a, 0), totals.block)
            so_far = add_chunks(so_far, of_columns, first_piece)
            # A block that is not yet complete is pooled again when it is.
            results = self._pool_columns(self._gaps(state, labels, so_far), block)
            stored = (a.at[block].set(b) for a, b in zip(totals[2:], results, strict=True))
            return _Totals(totals.joint, so_far, *stored)

        sums = sums._replace(joint=add_chunks(sums.joint, joint, 0))
        first_block = (start // chunks - 1) * (start >= chunks)
        return jax.lax.fori_loop(first_block, (stop - 1) // chunks, add_block, sums)

    def finish(self, state: State, labels: Labels, sums: _Totals) -> Evaluation:
        gaps = self._gaps(state, labels, sums.joint)
        members, squares = state.members(), gaps.squared_scores()
        terms = jnp.where(members.pooling == "few", soften(squares), squares)
        terms = jnp.where(members.pooling == "total", gaps.gaps**2 * (gaps.precision > 0), terms)
        is_soft = [view.pooling == "few" for view in JOINT] + [True, False] * len(self.widths)
        stacked = jnp.concatenate([matmul(members.weights, terms), sums.pooled.sum(axis=0)])

        shares = shares_of_level(self.own, state.geometry.locality)
        by_view = log_evidence(stacked, np.array(is_soft)) + jnp.log(shares)[:, None]
        named = np.array(
            [[view == name for view in names_of_views(self.own)] for name in NAMES + self.own]
        )
        by_name = jax.nn.logsumexp(jnp.where(named[:, :, None], by_view, -jnp.inf), axis=1)
        values = jax.nn.logsumexp(by_name, axis=0)
        values = jnp.where(values < TIE, 0, values)

        observed = gaps._replace(gaps=gaps.gaps[:, PILOT, None])
        by_column = jnp.sqrt(sums.observed.ravel()[: sum(self.widths)])
        details = Details(observed, by_view[:, 0], by_name[:, 0], by_column, shares)
        maxima = jnp.stack([by_name.max(axis=0), jnp.sqrt(sums.largest.max(axis=0)[PILOT:])])
        return Evaluation(values, TIE * (1 + values[0] / 100), details, maxima)

    def nanoseconds(self, size: int) -> float:
        dim = self.widths[0]
        slices = 1100 + 2 * min(dim, size) + len(SHAPE_WEIGHTS) * sum(self.widths)
        return (size + 200) * slices / 30

    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        blocks = -(-sum(self.widths) // BLOCK_COLUMNS)
        return max(1, int(share * -(-size // CHUNK_ROWS) * (1 + blocks)))

    def _gaps(self, state: State, labels: Labels, sums: Sums) -> Gaps:
        n, count = (size.astype(state.share.dtype) for size in (labels.n, state.real.sum()))
        return measure_gaps(sums, n, count, state.share.sum(), self.free)

    def _pool_columns(self, gaps: Gaps, block: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A block's two statistics for each owner of columns, its features' largest squared score,
        and each column's under the first split."""
        squares = gaps.squared_scores().reshape(len(SHAPE_WEIGHTS), -1, gaps.gaps.shape[1])
        weights = SHAPE_WEIGHTS.tolist()
        few: Any = sum(
            weight * soften(shape) for weight, shape in zip(weights, squares, strict=True)
        )
        many = squares[0] + weights[1] * squares[1]
        strongest = squares[0]
        for weight, shape in zip(weights[1:], squares[1:], strict=True):
            strongest = jnp.maximum(strongest, shape + 2 * float(np.log(weight)))

        column, edges = (
            block * len(few) + jnp.arange(len(few)),
            np.cumsum((0, *self.widths))[:, None],
        )
        owns = ((edges[:-1] <= column) & (column < edges[1:])).astype(few.dtype)
        pooled = jnp.stack([matmul(owns, few), matmul(owns, many)], axis=1).reshape(
            -1, few.shape[1]
        )
        return pooled, (strongest * owns[0, :, None]).max(axis=0), strongest[:, PILOT]
