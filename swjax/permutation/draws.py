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
from swjax.core.labels import WORD, Labels, count_ones, num_words, pack
from swjax.core.numerics import Array, Tree, even_share, multiply_divmod, pad_to_multiple
from swjax.core.platforms import per_platform, runs_on_cpu
from swjax.core.randomness import Purpose, private_key, random_below, random_uniform, random_words
from swjax.core.xp import gather, sort_with_order, stable_order, unsort
from swjax.inputs import check_count, check_key, check_size
from swjax.permutation.layout import Layout, lay_out

_FEW_WORDS, _WINDOW_DRAWS = 64, 2**26
_ROUNDS = 12  # Each about halves what a tilted split has in common with the one it came from.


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


@per_platform
def draw_splits(key: jax.Array, layout: Layout, numbers: jax.Array) -> jax.Array:
    """(words, splits) uniform splits, from a private key.

    A CPU takes a word of units at a time. An accelerator takes a window of very many.
    """
    words, on_cpu = len(layout.quota) // WORD, runs_on_cpu()
    in_turn = on_cpu or words <= _FEW_WORDS
    width = 1 if in_turn else even_share(words, _WINDOW_DRAWS // (WORD * len(numbers)))

    def one_window(needed: jax.Array, units: tuple) -> tuple[jax.Array, jax.Array]:
        index, remaining, quota = units
        draws = random_below(key, numbers, index, remaining)
        # A draw of 0 gives x the first units of each stratum, which is the observed split.
        draws = jnp.where(numbers == 0, 0, draws)
        draws = draws if on_cpu else jax.lax.optimization_barrier(draws)

        def fill(needed: jax.Array) -> tuple[jax.Array, jax.Array]:
            def choose(j: jax.Array, needed: jax.Array, _: None) -> tuple[jax.Array, None]:
                return draws[j] < needed, None

            # A loop compiles faster, but on an accelerator each of its steps is a launch.
            left, _, word = _fill_word(choose, quota, needed, None, unroll=not on_cpu)
            counted = needed + quota.sum(axis=0, dtype=np.int32) - count_ones(word)
            return left if on_cpu else counted, word

        return fill(needed) if width == 1 else _fill_window(fill, needed, remaining)

    index = jnp.arange(len(layout.quota), dtype=np.int32)
    units = tuple(
        pad_to_multiple(a, width * WORD, 0).reshape(-1, width, WORD, 1).swapaxes(1, 2)
        for a in (index, layout.remaining, layout.quota)
    )

    def next_window(window: jax.Array, state: tuple) -> tuple[jax.Array, jax.Array]:
        needed, word = one_window(state[0], tuple(array[window] for array in units))
        return needed, state[1].at[window].set(word)

    # A CPU skips the padding. An accelerator would have to ask the host at every turn.
    count = num_words(jnp.sum(layout.remaining > 0, dtype=np.int32)) if on_cpu else len(units[0])
    empty = jnp.zeros((len(units[0]), width, len(numbers)), np.uint32)
    found = jax.lax.fori_loop(0, count, next_window, (jnp.zeros_like(numbers)[None], empty))[1]
    return found.reshape(-1, len(numbers))[:words]


def _fill_window(
    fill: Callable, needed: jax.Array, remaining: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Fill all of a window's words at once, from guesses of what x needs at the start of each.

    The words then give better guesses, until none changes, which makes them the words of a pass
    in turn. A wrong guess changes few of a word's labels, so that takes about twenty rounds.
    """
    # A stratum ends with nothing needed, so the words before its end have no say after it.
    ends = (remaining <= 1).any(axis=0)
    since = jax.lax.cummax(jnp.where(ends[:, 0], jnp.arange(len(ends), dtype=np.int32), 0))
    most = jnp.roll(remaining[-1] - 1, 1, axis=0).at[0].set(remaining[0, 0]).clip(0)

    def improve(state: tuple) -> tuple:
        guess = state[0]
        after, words = fill(guess)
        steps = (after - jnp.where(ends, 0, guess)).at[:1].set(after[:1])
        running = jnp.cumsum(steps, axis=0)
        after = running - gather(running - steps, since)
        better = jnp.concatenate([needed, after[:-1]]).clip(0, most)
        return better, (better != guess).any(), after[-1:], words

    guess = jnp.minimum(needed, most)
    start = guess, np.True_, needed, jnp.zeros_like(guess, np.uint32)
    return jax.lax.while_loop(lambda state: state[1], improve, start)[2:]


def tilt_splits(key: jax.Array, layout: Layout, log_ratio: jax.Array, numbers: Array) -> jax.Array:
    """(words, splits) splits of free rows, whose chance is in proportion to the product of the
    ratios of the units that they put in y.

    A round pairs the units at random, and deals each pair's labels again. The observed split is
    run backwards through all rounds, and every other forwards from there, so they are exchangeable
    however well the rounds mix (Besag and Clifford 1989).
    """
    unit, used = jnp.arange(len(log_ratio), dtype=np.int32), layout.remaining > 0
    observed = (unit < layout.quota[0])[:, None]
    keys = jax.random.split(key, (2, _ROUNDS))
    orders = jax.lax.map(lambda key: random_order(key, ~used, unit), keys[0])

    def deal(numbers: Array, in_x: jax.Array, turn: tuple) -> tuple[jax.Array, None]:
        key, order = turn
        first, second = order[::2], order[1::2]
        chance = jax.nn.sigmoid(log_ratio[second] - log_ratio[first])[:, None]
        to_first = random_uniform(key, numbers, unit[: len(first), None]) < chance
        a, b = gather(in_x, first), gather(in_x, second)
        moves = (a != b) & gather(used, second)[:, None] & (a != to_first)
        return in_x ^ gather(moves, stable_order(order) // 2), None

    turns = keys[1], orders
    hub = jax.lax.scan(partial(deal, np.zeros(1, np.int32)), observed, turns, reverse=True)[0]
    drawn = jax.lax.scan(partial(deal, numbers), jnp.tile(hub, len(numbers)), turns)[0]
    return pack(jnp.where(numbers == 0, observed, drawn))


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


@per_platform
def shuffle_groups(key: jax.Array, layout: Layout, groups: jax.Array, numbers: Array) -> jax.Array:
    """(units, splits) the units' groups, shuffled within strata by Fisher and Yates's method."""
    splits, groups = jnp.arange(len(numbers)), jnp.asarray(groups, np.int8)

    def partner(unit: jax.Array, numbers: Array) -> jax.Array:
        return unit + random_below(key, numbers, unit, layout.remaining[unit]) * (numbers != 0)

    def swap(unit: jax.Array, shuffled: jax.Array) -> jax.Array:
        other = partner(unit, numbers)
        drawn = shuffled[other, splits]
        shuffled = shuffled.at[other, splits].set(shuffled[unit], unique_indices=True)
        return shuffled.at[unit].set(drawn)

    if not runs_on_cpu():
        partners = partner(jnp.arange(len(groups), dtype=np.int32), numbers[:, None])
        return groups[jax.vmap(_after_swaps)(partners)].T
    start = jnp.broadcast_to(groups[:, None], (len(groups), len(numbers)))
    return jax.lax.fori_loop(0, jnp.sum(layout.remaining > 0, dtype=np.int32), swap, start)


def _after_swaps(partners: jax.Array) -> jax.Array:
    """The unit that ends at each place, if each in turn is swapped with its later partner.

    A place ends with what its partner held. That is the partner's own unit, unless an earlier swap
    left another there, which in turn is traced back along a short chain (Shun et al. 2015).
    """
    place = jnp.arange(len(partners), dtype=np.int32)
    ordered, order = sort_with_order(partners)
    earlier = jnp.where(jnp.diff(ordered, prepend=-1) == 0, jnp.roll(order, 1), -1)
    earlier = unsort(earlier[None], order[None])[0]
    latest = jnp.full_like(place, -1).at[partners].max(jnp.where(partners > place, place, -1))

    def jump(state: tuple) -> tuple:
        further = gather(state[0], state[0])
        return further, (further != state[0]).any()

    start = jnp.where(latest < 0, place, latest), np.True_
    origin = jax.lax.while_loop(lambda state: state[1], jump, start)[0]
    return jnp.where(earlier < 0, partners, origin[earlier])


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
