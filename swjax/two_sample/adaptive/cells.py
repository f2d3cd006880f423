"""A long single column, as cells of 32 rows that lie next to each other.

There every slice is a function of the value, and the finest spans hundreds of rows. So a cell's
middle row stands for it, and its labels are only counted. Cells ignore the labels, and the rows
are still shuffled one by one, so the test stays exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import WORD, Labels, count_ones
from swjax.core.xp import gather, stable_order, unsort
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.pool import REFERENCE_ROWS, in_chunks

FEWEST_MERGED = WORD * REFERENCE_ROWS
"""From so many rows on, the cells are enough to fit the views to."""


class Cells(NamedTuple):
    """The cells, in the random order of the rows that stand for them.

    Attributes:
        rows, sizes: (32, cells) each one's rows, and how many of those take part, which lead.
        of_row, mask: Each row's cell, and whether it takes part.
    """

    rows: jax.Array
    sizes: jax.Array
    of_row: jax.Array
    mask: jax.Array


def merge_rows(pooled: Shuffled) -> tuple[Shuffled, Cells]:
    """The cells as a pool of their own, in which ``share`` is the rows that x has on average."""
    values, mask = pooled.rows, pooled.mask
    # Round and repeated values may lie anywhere, so they get cells of their own.
    kind = 2 * values.is_round[:, 0] + (values.repeats[:, 0] > 0)
    keys = (kind << 28) + (values.scores[:, 0] * 2**24).astype(np.int32)
    order = stable_order(jnp.where(mask, keys, 2**30).astype(np.int32))
    rows = order.reshape(-1, WORD)
    sizes = jnp.clip(
        mask.sum(dtype=np.int32) - WORD * jnp.arange(len(rows), dtype=np.int32), 0, WORD
    )
    middle = jnp.take_along_axis(rows, sizes[:, None] // 2, axis=1)[:, 0]
    shuffled = stable_order(middle)
    merged = jax.tree.map(lambda array: gather(array, middle[shuffled]), pooled)
    of_row = unsort(stable_order(shuffled).repeat(WORD)[None], order[None])[0]
    cells = Cells(in_chunks(rows[shuffled].T), in_chunks(sizes[shuffled]), of_row, mask)
    return merged._replace(share=merged.share * sizes[shuffled]), cells


def count_labels(labels: Labels, rows: jax.Array, sizes: jax.Array) -> jax.Array:
    """(cells, splits) how many of each cell's rows are in x."""
    words = labels.in_order(rows.T.reshape(1, -1), len(sizes))[0]
    counted = jnp.where(sizes == WORD, -1, (1 << sizes) - 1).astype(np.uint32)
    return count_ones(words & counted[:, None])
