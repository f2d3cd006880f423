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
from swjax.numerics import even_share, matmul, pad_to_multiple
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
from swjax.two_sample.adaptive.geometry import (
    REFERENCE_ROWS,
    Coordinates,
    Geometry,
    coordinates_of,
    measure_geometry,
)
from swjax.two_sample.adaptive.views import (
    JOINT,
    NAMES,
    SHAPE_WEIGHTS,
    Membership,
    all_slices,
    membership,
    names_of_views,
    shapes,
    shares_of_level,
)

_CHUNK_ROWS, _BLOCK_COLUMNS = 1024, 256


class State(NamedTuple):
    """The shuffled rows, along the last axis of each array and filling whole chunks.

    Attributes:
        balanced, within: (columns, N) values, and what is left of them within strata, if any.
        scores, shifts: (blocks, columns, N) normal scores, and the values in which a shift shows
            best if those are others.
        units: (d, 1) what turns balanced features into raw ones.
        fold: Rows that depend on each other share a fold.
    """

    balanced: jax.Array
    within: jax.Array | None
    scores: jax.Array
    shifts: jax.Array | None
    units: jax.Array
    real: jax.Array
    share: jax.Array
    fold: jax.Array
    geometry: Geometry | None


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
        (scores, balanced), real, dim = pooled.rows, pooled.real, self.widths[0]
        block, within, shifts = pooled.unit, None, None
        if self.stratified:
            # Differences between strata need no labels to find, and would only add noise.
            total = partial(jax.ops.segment_sum, segment_ids=pooled.stratum, num_segments=len(real))
            sizes = total(real.astype(balanced.dtype))[pooled.stratum]
            within = (balanced - total(balanced)[pooled.stratum] / sizes[:, None]) * real[:, None]
            typical = jnp.abs(within).sum(axis=0) / jnp.maximum((within != 0).sum(axis=0), 1)
            shifts = self._in_blocks(jnp.clip(within / (typical + 1e-6), -3, 3))
            within = _in_chunks(within[:, :dim].T)
            block = jnp.where(16 * sizes <= real.sum(), pooled.stratum, block)
        # The golden ratio spreads any run of numbers evenly over the folds.
        fold = (block.astype(np.uint32) * np.uint32(0x9E3779B9)) // np.uint32(2**32 // FOLDS)
        by_row = map(_in_chunks, (real, pooled.share.astype(scores.dtype), fold))
        state = State(
            _in_chunks(balanced[:, :dim].T), within, self._in_blocks(scores), shifts,
            units[:, None], *by_row, None,
        )  # fmt: skip
        reference = _systems(state, 0, min(REFERENCE_ROWS, len(real)))
        return state._replace(geometry=measure_geometry(reference, real))

    def num_pieces(self, state: State) -> int:
        """A piece is one chunk of rows, for the joint views or for one block of columns."""
        return num_chunks(state) * (1 + len(state.scores))

    def empty_sums(self, state: State, labels: Labels) -> _Totals:
        (blocks, columns, _), splits = state.scores.shape, len(labels.numbers)
        zeros = partial(jnp.zeros, dtype=state.scores.dtype)
        joint = len(members_of(state).plain)
        sums = (
            Sums(zeros((count, splits + FOLDS + 1)), zeros((2, count)))
            for count in (joint, len(SHAPE_WEIGHTS) * columns)
        )
        results = (blocks, 2 * len(self.widths), splits), (blocks, splits), (blocks, columns)
        return _Totals(*sums, *map(zeros, results))

    def add(self, state: State, labels: Labels, sums: _Totals, start: Any, stop: Any) -> _Totals:
        chunks, size = num_chunks(state), chunk_size(state)
        unit = _in_chunks(labels.unit)

        def add_chunks(sums: Sums, slices_of: Any, first_piece: Any) -> Sums:
            def add_chunk(chunk: jax.Array, sums: Sums) -> Sums:
                by_row = unit, state.real, state.share, state.fold
                own_unit, real, share, fold = (_rows(a, chunk * size, size) for a in by_row)
                in_x = labels._replace(unit=own_unit, real=real).in_x()
                return sums.plus(slices_of(chunk), label_columns(in_x, share, fold, real))

            if isinstance(start, int) and chunks == 1:  # all at once, so no loop is needed
                return add_chunk(np.int32(0), sums)
            filled = (state.real.sum(dtype=np.int32) + size - 1) // size
            low, high = (jnp.clip(end - first_piece, 0, filled) for end in (start, stop))
            return jax.lax.fori_loop(low, high, add_chunk, sums)

        def joint(chunk: jax.Array) -> jax.Array:
            return all_slices(coordinates(state, chunk))

        def add_block(block: jax.Array, totals: _Totals) -> _Totals:
            def of_columns(chunk: jax.Array) -> jax.Array:
                slices = shapes(_rows(state.scores[block], chunk * size, size))
                if state.shifts is not None:
                    slices = slices.at[0].set(_rows(state.shifts[block], chunk * size, size))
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
        members, squares = members_of(state), gaps.squared_scores()
        terms = jnp.where(members.pooling == "few", soften(squares), squares)
        terms = jnp.where(members.pooling == "total", gaps.gaps**2 * (gaps.precision > 0), terms)
        is_soft = [view.pooling == "few" for view in JOINT] + [True, False] * len(self.widths)
        stacked = jnp.concatenate([matmul(members.weights, terms), sums.pooled.sum(axis=0)])

        assert state.geometry is not None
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
        slices = 1100 + 2 * min(dim, REFERENCE_ROWS) + len(SHAPE_WEIGHTS) * sum(self.widths)
        return (size + 200) * slices / 30

    def pieces_in_call(self, size: int, num_splits: int, share: float) -> int:
        blocks = -(-sum(self.widths) // _BLOCK_COLUMNS)
        return max(1, int(share * -(-size // _CHUNK_ROWS) * (1 + blocks)))

    def _in_blocks(self, columns: jax.Array) -> jax.Array:
        width = even_share(columns.shape[1], _BLOCK_COLUMNS)
        return _in_chunks(pad_to_multiple(columns.T, width, 0).reshape(-1, width, len(columns)))

    def _gaps(self, state: State, labels: Labels, sums: Sums) -> Gaps:
        n, count = (size.astype(state.share.dtype) for size in (labels.n, state.real.sum()))
        return measure_gaps(sums, n, count, state.share.sum(), self.free)

    def _pool_columns(self, gaps: Gaps, block: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A block's two statistics for each owner of columns, its features' largest squared score,
        and each column's under the first split."""
        squares = gaps.squared_scores().reshape(len(SHAPE_WEIGHTS), -1, gaps.gaps.shape[1])
        weights = SHAPE_WEIGHTS.tolist()
        few = sum(weight * soften(shape) for weight, shape in zip(weights, squares, strict=True))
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


def chunk_size(state: State) -> int:
    return even_share(len(state.real), _CHUNK_ROWS)


def num_chunks(state: State) -> int:
    return len(state.real) // chunk_size(state)


@jax.jit
def coordinates(state: State, chunk: Any) -> Coordinates:
    """Those of one chunk of rows."""
    assert state.geometry is not None
    size = chunk_size(state)
    return coordinates_of(state.geometry, _systems(state, chunk * size, size))


def members_of(state: State) -> Membership:
    return membership(jax.eval_shape(coordinates, state, np.int32(0)))


def _systems(state: State, first: Any, size: int) -> jax.Array:
    balanced = _rows(state.balanced, first, size)
    if state.within is None:
        return jnp.stack([balanced * state.units, balanced])
    within = _rows(state.within, first, size)
    return jnp.stack([within * state.units, balanced, within])


def _rows(array: jax.Array, first: Any, size: int) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(array, first, size, axis=-1)


def _in_chunks(array: jax.Array) -> jax.Array:
    return pad_to_multiple(array, even_share(array.shape[-1], _CHUNK_ROWS), -1)
