"""Find rows that were copied from one sample into the other.

A classifier that has seen a row under one label takes its copy for that label too, and so does
worse than chance. Rows of discrete data are also equal by chance, and those must stay apart, or
nothing could be learnt of a value that is held out.
"""

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import on_host
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.randomness import Purpose, private_key, random_words
from swjax.core.sorting import tie_groups
from swjax.core.xp import total_by, unsort
from swjax.inputs import Pair, pad_rows
from swjax.permutation.layout import first_appearance

_COMMON_SHARE = 1 / 32


def find_copies(key: jax.Array, pair: Pair, capacity: int) -> Array:
    """For each of ``capacity`` rows, the first of its copies, which may be itself."""
    # Zero has two signs, and a float64 reaches the device whole only as integers.
    rows = xp.where(pair.rows == 0, 0, pair.rows)
    bits = rows.ravel().view(np.uint32).reshape(len(rows), -1)
    padded = (pad_rows(array, capacity) for array in (bits, pair.in_x, pair.mask))
    return on_host(_find_copies(key, *padded))


@compiled()
def _find_copies(key: jax.Array, bits: jax.Array, in_x: jax.Array, mask: jax.Array) -> jax.Array:
    row = jnp.arange(len(bits), dtype=np.int32)
    words, _ = random_words(private_key(key, Purpose.NOISE), bits, jnp.arange(bits.shape[1]))
    value = first_appearance(words.sum(axis=1, dtype=np.uint32), mask)
    of_x, of_y = (total_by(value, (own & mask).astype(np.float32)) for own in (in_x, ~in_x))

    # A common value must be in every fold, so its rows in x and in y are matched in turn.
    side = jnp.where(mask, 2 * value + in_x, -1)
    order = jnp.argsort(side, stable=True)
    turn = unsort((row - tie_groups(side[order])[0])[None], order[None])[0]
    count = (of_x + of_y).astype(np.int32)
    ids = (jnp.cumsum(count) - count)[value] + turn * (count > _COMMON_SHARE * mask.sum())[value]
    return jnp.where(mask & _agree_beyond_chance(of_x, of_y), first_appearance(ids, mask), row)


def _agree_beyond_chance(of_x: jax.Array, of_y: jax.Array) -> jax.Array:
    """From the counts of each value in the two samples.

    In independent samples, whatever their laws, equal rows are at least as likely to lie in one
    sample as if the labels were random. Copies lie in both.
    """
    count = of_x + of_y
    share = of_x.sum() / count.sum()
    spread, excess = share * (1 - share), of_x - share * count
    together = ratio(excess**2 - of_x * (1 - share) ** 2 - of_y * share**2, count)
    variance = 2 * spread**2 * ratio(count - 1, count).sum()
    # The cap keeps one value that truly differs from hiding the copies of others.
    too_even = jnp.minimum(together, 2).sum() < -2 * variance**0.5
    # A few values cannot show that much, but they can all agree exactly.
    return too_even | (abs(excess) < 0.01).all()
