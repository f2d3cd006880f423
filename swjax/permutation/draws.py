"""Split number ``i`` of a layout, from the key and ``i`` alone. Number 0 is the observed one.

A split passes along the units and gives each to x or to y. Drawn at random, a unit goes to x
with the share of its stratum's remaining units that x still needs (Knuth's selection sampling).
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.edge import public
from swjax.core.labels import WORD, Labels, num_words
from swjax.core.numerics import Array, Tree, multiply_divmod
from swjax.core.randomness import Purpose, private_key, random_below, random_words
from swjax.inputs import check_count, check_key, check_size
from swjax.permutation.layout import Layout, lay_out


@public
def random_labels(key: jax.Array, num: int, n: int, m: int) -> jax.Array:
    """Draw ``num`` independent, uniform splits of ``n + m`` rows.

    Row ``i`` depends on the key and on ``i`` alone, so a larger ``num`` extends a smaller one.

    Returns:
        (num, n + m) booleans, with ``n`` True in each row.

    Example:
        >>> import jax, swjax
        >>> swjax.random_labels(jax.random.key(0), 4, 2, 3).sum(axis=1).tolist()
        [2, 2, 2, 2]
    """
    num, n, m = (
        check_count("num", num),
        check_count("n", n, 1, 2**24),
        check_count("m", m, 1, 2**24),
    )
    check_size("The labels", num, n + m)
    return _random_labels(check_key(key), num, n, m)


@compiled("num", "n", "m")
def _random_labels(key: jax.Array, num: int, n: int, m: int) -> jax.Array:
    rows = jnp.arange(WORD * num_words(n + m))
    layout, numbers = lay_out(rows < n, rows < n + m), jnp.arange(1, num + 1, dtype=np.int32)
    words = draw_splits(private_key(key, Purpose.SPLITS), layout, numbers)
    labels = Labels(words, layout.unit, layout.mask, jnp.array([n]), jnp.array([m]), numbers)
    return labels.in_x()[: n + m].T


def draw_splits(key: jax.Array, layout: Layout, numbers: jax.Array) -> jax.Array:
    """(words, splits) uniform splits, from a private key."""

    def one_word(unroll: bool, needed: jax.Array, units: tuple) -> tuple[jax.Array, jax.Array]:
        index, remaining, quota = units
        draws = random_below(key, numbers[None], index[:, None], remaining[:, None])
        # A draw of 0 gives x the first units of each stratum, which is the observed split.
        draws = jnp.where(numbers == 0, 0, draws)
        return _fill_word(
            lambda j, needed, _: (draws[j] < needed, None), quota, needed, None, unroll
        )[::2]

    def all_words(unroll: bool) -> jax.Array:
        index = jnp.arange(len(layout.quota), dtype=np.int32)
        units = tuple(a.reshape(-1, WORD) for a in (index, layout.remaining, layout.quota))
        return jax.lax.scan(partial(one_word, unroll), jnp.zeros_like(numbers), units)[1]

    # A loop compiles faster, but on an accelerator each of its steps is a launch.
    return jax.lax.platform_dependent(
        cpu=partial(all_words, False), default=partial(all_words, True)
    )


def enumerate_splits(
    layout: Layout, count: jax.Array, numbers: jax.Array, wanted: Array
) -> jax.Array:
    """(words, splits) the splits with these numbers among all ``count``, in lexicographic order.

    The words are left empty unless ``wanted``.
    """
    remaining, quota = layout.remaining.reshape(-1, WORD), layout.quota.reshape(-1, WORD)

    def one_word(w: jax.Array, state: tuple) -> tuple:
        def choose(j: jax.Array, needed: jax.Array, place: tuple) -> tuple[jax.Array, tuple]:
            # Of the splits that agree so far, those with this unit in x come first.
            number, ways = place
            with_x = multiply_divmod(ways, needed, jnp.maximum(remaining[w, j], 1))[0]
            chosen = number < with_x
            return chosen, (
                jnp.where(chosen, number, number - with_x),
                jnp.where(chosen, with_x, ways - with_x),
            )

        needed, place, words = state
        needed, place, word = _fill_word(choose, quota[w], needed, place, unroll=False)
        return needed, place, words.at[w].set(word)

    place = jnp.clip(numbers, 0, count - 1), jnp.full_like(numbers, count)
    start = jnp.zeros_like(numbers), place, jnp.zeros((len(quota), len(numbers)), np.uint32)
    return jax.lax.fori_loop(0, jnp.where(wanted, len(quota), 0), one_word, start)[2]


def shuffle_groups(key: jax.Array, layout: Layout, groups: jax.Array, numbers: Array) -> jax.Array:
    """(units, splits) the units' groups, shuffled within strata by Fisher and Yates's method."""
    splits = jnp.arange(len(numbers))

    def swap(unit: jax.Array, shuffled: jax.Array) -> jax.Array:
        other = unit + random_below(key, numbers, unit, layout.remaining[unit]) * (numbers != 0)
        drawn = shuffled[other, splits]
        shuffled = shuffled.at[other, splits].set(shuffled[unit], unique_indices=True)
        return shuffled.at[unit].set(drawn)

    start = jnp.broadcast_to(groups.astype(np.int8)[:, None], (len(groups), len(numbers)))
    return jax.lax.fori_loop(0, jnp.sum(layout.remaining > 0, dtype=np.int32), swap, start)


@compiled()
def shuffle_order(key: jax.Array, mask: Array, rank: Array | None = None) -> jax.Array:
    """The rows that take part in random order, and then the others.

    x comes first in the pool, so until the rows are shuffled their order gives the labels away.
    """
    rank = jnp.cumsum(mask, dtype=np.int32) if rank is None else rank
    return random_order(private_key(key, Purpose.SHUFFLE), ~mask, rank)


def random_order(key: jax.Array, group: jax.Array, counter: jax.Array) -> jax.Array:
    """An order by ``group`` and then at random, from a private key and distinct counters."""
    # 64 bits, because a tie would be broken by position, and position gives the labels away.
    bits = jax.lax.optimization_barrier(random_words(key, counter, 0))
    return jax.lax.sort((group, *bits, jnp.arange(len(group), dtype=np.int32)), num_keys=3)[-1]


def _fill_word(
    choose: Callable, quota: jax.Array, needed: jax.Array, memory: Tree, unroll: bool
) -> tuple[jax.Array, Array, jax.Array]:
    """Label 32 units by ``choose(j, needed, memory) -> (in_x, memory)``."""

    def label(j: jax.Array, state: tuple) -> tuple:
        needed, memory, word = state
        needed += quota[j]
        chosen, memory = choose(j, needed, memory)
        return needed - chosen, memory, word | (chosen.astype(np.uint32) << j)

    start = needed, memory, jnp.zeros_like(needed, np.uint32)
    return jax.lax.fori_loop(np.uint32(0), np.uint32(WORD), label, start, unroll=unroll)
