"""A long single column, as cells of up to 32 rows that lie next to each other.

There every slice is a function of the value, and the finest spans many cells. So a cell's
middle row stands for it, and its labels are only counted. Cells ignore the labels, and the rows
are still shuffled one by one, so the test stays exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import WORD, Labels, count_ones
from swjax.core.sorting import tie_groups
from swjax.core.xp import gather, stable_order, unsort
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.pool import REFERENCE_ROWS, in_chunks

FEWEST_MERGED = WORD * REFERENCE_ROWS
"""From so many rows on, the cells are enough to fit the views to."""
_MOST_TIES = 1024  # A tie is large if it holds one row in so many.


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
    # Round and repeated values may lie anywhere, so they are sorted apart from the others.
    kinds = (2 * values.is_round[:, 0] + (values.repeats[:, 0] > 0)).astype(np.int32)
    keys = jnp.where(mask, (kinds << 28) + (values.scores[:, 0] * 2**24).astype(np.int32), 2**30)
    order, count = stable_order(keys), mask.sum(dtype=np.int32)
    begins = _where_cells_begin(keys[order], kinds[order], count)

    most = len(mask) // WORD + REFERENCE_ROWS + 2 * _MOST_TIES + WORD
    firsts = jnp.nonzero(begins, size=most, fill_value=-1)[0].astype(np.int32)
    firsts = jnp.where(firsts < 0, count, firsts)
    sizes = jnp.diff(firsts, append=count)
    middle = jnp.take(order, firsts + sizes // 2, mode="clip")
    shuffled = stable_order(jnp.where(sizes > 0, middle, len(mask)))
    firsts, sizes, middle = (array[shuffled] for array in (firsts, sizes, middle))

    rows = jnp.take(order, firsts + jnp.arange(WORD, dtype=np.int32)[:, None], mode="clip")
    in_order = stable_order(shuffled)[jnp.cumsum(begins, dtype=np.int32) - 1]
    cells = Cells(in_chunks(rows), in_chunks(sizes), unsort(in_order[None], order[None])[0], mask)
    merged = jax.tree.map(lambda array: gather(array, middle), pooled)
    values = jax.tree.map(lambda form: form * (sizes > 0)[:, None], merged.rows)
    return merged._replace(rows=values, mask=sizes > 0, share=merged.share * sizes), cells


def _where_cells_begin(keys: jax.Array, kinds: jax.Array, count: jax.Array) -> jax.Array:
    """For sorted rows. No cell crosses the end of a kind or of a large tie.

    The rows outside such ties fill over a thousand cells, or have one each. So in a column that is
    mostly zeros, the few other values stay apart.
    """
    place, (first, last) = jnp.arange(len(keys), dtype=np.int32), tie_groups(keys)
    is_tied = (last - first + 1) * _MOST_TIES >= count
    others = jnp.sum(~is_tied & (place < count), dtype=np.int32)
    step = jnp.where(is_tied, WORD, (-(-others // REFERENCE_ROWS)).clip(1, WORD))
    stretch = jnp.where(is_tied, first, -1 - kinds)
    return ((place - tie_groups(stretch)[0]) % step == 0) & (place < count)


def count_labels(labels: Labels, rows: jax.Array, sizes: jax.Array) -> jax.Array:
    """(cells, splits) how many of each cell's rows are in x."""
    words = labels.in_order(rows.T.reshape(1, -1), len(sizes))[0]
    counted = jnp.where(sizes == WORD, -1, (1 << sizes) - 1).astype(np.uint32)
    return count_ones(words & counted[:, None])
