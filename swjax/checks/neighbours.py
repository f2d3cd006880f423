"""Each row's nearest neighbour among others, in bounded memory."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import bind, compiled
from swjax.core.driver import map_batches
from swjax.core.numerics import Array, even_share
from swjax.core.platforms import sized
from swjax.core.xp import gather, matmul
from swjax.inputs import capacity_for, pad_rows
from swjax.two_sample.pairwise import squared_distances

_BLOCK, _NARROW = 32, 16
_PAIRS = 2**22, 2**27  # at a time, on a CPU and on an accelerator
_SAME = 1e-5  # of two rows' squared lengths. A product cannot tell nearer rows apart.


def nearest(queries: Array, rows: Array, distinct: bool = False) -> tuple[Array, Array]:
    """The distance from each query to the nearest row, or the nearest ``distinct`` from it, and
    that row's place. The distance is infinite if there is none."""
    size, count = capacity_for(len(rows)), capacity_for(len(queries))
    arrays = pad_rows(queries, count), pad_rows(rows, size), np.arange(size) < len(rows)
    search = bind(_search, *jax.device_put(arrays), distinct=distinct)
    held = max(size, _BLOCK * rows.shape[1])
    return map_batches(
        search, len(queries), lambda: even_share(count, max(sized(*_PAIRS) // held, 64)), "row"
    )


@compiled("distinct")
def _search(
    queries: jax.Array, rows: jax.Array, mask: jax.Array, numbers: jax.Array, distinct: bool
) -> tuple[jax.Array, jax.Array]:
    """Find the block that holds the nearest row, and then that row by exact differences."""
    queries, floor = jnp.take(queries, numbers, axis=0, mode="clip"), jnp.zeros((1, 1), rows.dtype)
    if rows.shape[1] <= _NARROW:
        squares = squared_distances(queries, rows)
    else:
        both = jnp.sum(queries**2, axis=1)[:, None] + jnp.sum(rows**2, axis=1)
        squares, floor = both - 2 * matmul(queries, rows.T), _SAME * both

    def allowed(squares: jax.Array, mask: jax.Array, floor: Array) -> jax.Array:
        return jnp.where(mask & (squares > floor) if distinct else mask, squares, jnp.inf)

    # A block's rows lie at even strides, so that its least is one pass over long vectors.
    strides = jnp.unstack(allowed(squares, mask, floor).reshape(len(queries), _BLOCK, -1), axis=1)
    block = reduce(jnp.minimum, strides).argmin(axis=1).astype(np.int32)
    places = block[:, None] + len(rows) // _BLOCK * jnp.arange(_BLOCK, dtype=np.int32)
    exact = jnp.sum((gather(rows, places) - queries[:, None]) ** 2, axis=2)
    exact = allowed(exact, gather(mask, places), 0)
    best = jnp.take_along_axis(places, exact.argmin(axis=1)[:, None], axis=1)[:, 0]
    return jnp.sqrt(exact.min(axis=1)), best
