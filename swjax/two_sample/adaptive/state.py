"""The pooled rows as the adaptive statistic holds them, in chunks of rows and blocks of columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Index, even_share, pad_to_multiple
from swjax.core.sorting import normal_scores
from swjax.core.xp import sort_with_order
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.cells import Cells
from swjax.two_sample.adaptive.columns import Columns
from swjax.two_sample.adaptive.crossovers import stratum_signs, stratum_sizes, within_strata
from swjax.two_sample.adaptive.evidence import FOLDS
from swjax.two_sample.adaptive.pool import Pool, Rows, chunk_of, in_chunks, num_chunks
from swjax.two_sample.adaptive.views import Stack

BLOCK_COLUMNS = 256
_SORTED_VALUES = 2**22


class State(NamedTuple):
    """The shuffled rows, along the last axis of each array and filling whole chunks.

    Attributes:
        rows, stack, ranked: The features, the joint views, and the normal scores of their lines.
        scores, shifts: (blocks, columns, N) normal scores of the features and the user's views,
            and under strata the values in which a shift shows best.
        signs: (sets, N) as ``stratum_signs`` gives them, if changes may cross between strata.
        columns: With (blocks, columns) entries.
        paired, core: The places of those columns of the ``Pool``.
        fold: Rows that depend on each other share a fold.
        cells: If the rows were merged, what the rows here stand for.
    """

    rows: Rows
    stack: Stack
    ranked: jax.Array
    scores: jax.Array
    shifts: jax.Array | None
    signs: jax.Array | None
    columns: Columns
    paired: jax.Array
    core: jax.Array
    share: jax.Array
    fold: jax.Array
    cells: Cells | None = None

    @property
    def mask(self) -> jax.Array:
        return self.rows.mask

    @property
    def sizes(self) -> jax.Array:
        """How many of the samples' rows each one here stands for."""
        return self.mask if self.cells is None else self.cells.sizes

    @property
    def num_chunks(self) -> int:
        return num_chunks(len(self.mask))

    @property
    def chunk_size(self) -> int:
        return len(self.mask) // self.num_chunks

    @property
    def shifted(self) -> jax.Array:
        """(columns, N) in the form in which a shift shows best."""
        return (self.scores if self.shifts is None else self.shifts).reshape(-1, len(self.mask))

    def slices(self, chunk: Index) -> jax.Array:
        rows, ranked = chunk_of((self.rows, self.ranked), chunk)
        return self.stack.slices(rows, ranked.astype(self.scores.dtype))


def arrange(
    pooled: Shuffled, columns: Columns, dim: int, stratified: bool = False, crossing: bool = False
) -> State:
    """Fit the views to the shuffled ``Values``, of which the first ``dim`` columns are features."""
    values, together, within, shifts = pooled.rows, pooled.unit, None, None
    if stratified:
        within, sizes = within_strata(values.balanced, pooled), stratum_sizes(pooled)
        typical = jnp.abs(within).sum(axis=0) / jnp.maximum((within != 0).sum(axis=0), 1)
        shifts = _in_blocks(jnp.clip(within / (typical + 1e-6), -3, 3))
        together = jnp.where(2 * FOLDS * sizes <= pooled.mask.sum(), pooled.stratum, together)
    # The golden ratio spreads any run of numbers evenly over the folds.
    fold = (together.astype(np.uint32) * np.uint32(0x9E3779B9)) // np.uint32(2**32 // FOLDS)

    mask = in_chunks(pooled.mask)
    features, within = jax.tree.map(lambda form: in_chunks(form[:, :dim].T), (values, within))
    rows = Rows(features, within, mask, jnp.arange(len(mask), dtype=np.int32))
    pool = Pool.of(rows, jax.tree.map(lambda array: array[:dim], columns))
    stack, lines = Stack.fit(pool, rows)
    return State(
        rows=rows,
        stack=stack,
        ranked=_ranked(lines, mask),
        scores=_in_blocks(values.scores),
        shifts=shifts,
        signs=in_chunks(stratum_signs(pooled)) if crossing else None,
        columns=jax.tree.map(lambda array: _in_blocks(array[None])[..., 0], columns),
        paired=pool.paired.places,
        core=pool.core.places,
        share=in_chunks(pooled.share.astype(values.scores.dtype)),
        fold=in_chunks(fold),
    )


def _in_blocks(columns: jax.Array) -> jax.Array:
    width = even_share(columns.shape[1], BLOCK_COLUMNS)
    return in_chunks(pad_to_multiple(columns.T, width, 0).reshape(-1, width, len(columns)))


def _ranked(lines: jax.Array, mask: jax.Array) -> jax.Array:
    """Their normal scores, which need few digits. Many long lines are sorted one by one."""

    def rank(some: jax.Array) -> jax.Array:
        return normal_scores(*sort_with_order(jnp.where(mask, some, jnp.inf))).astype(np.float16)

    return rank(lines) if lines.size <= _SORTED_VALUES else jax.lax.map(rank, lines[:, None])[:, 0]
