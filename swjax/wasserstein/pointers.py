"""W_p for every split, by two pointers over packed labels.

A lane, one for each (slice, segment, split), points at the next values of the smaller and of the
larger sample. A step reads 32 labels at each pointer, and matches the quantiles of up to twelve
values of the larger sample. A value of the larger has mass n and one of the smaller mass m, so
mass is counted in integers and nothing drifts.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.compilation import compiled
from swjax.core.labels import WORD, Labels, count_ones
from swjax.core.numerics import Array, multiply_divmod
from swjax.core.powers import absolute_power, norm
from swjax.core.xp import gather
from swjax.wasserstein.windows import (
    OFFSETS_IN_WORD,
    lane_index,
    lowest_place,
    select,
    values_at,
    window_at,
    with_offset,
)

# Somewhat fewer values than a window holds on average, so that most steps are full.
_REACH = 2 * OFFSETS_IN_WORD
# Above this order a power of a short move can vanish, so lanes carry norms instead of sums.
_LARGEST_SUMMED_P = 4


class _Lanes(NamedTuple):
    """The state of each lane.

    Attributes:
        small, large: The positions from which to look for each sample's next value.
        left: How many values of the larger sample are still to match.
        total: The cost so far.
        held, rest: With unequal sizes, the position of the smaller sample's value in hand, and
            its unmatched mass. It may lie far behind, where no window would show it.
    """

    small: jax.Array
    large: jax.Array
    left: jax.Array
    total: jax.Array
    held: Array = None
    rest: Array = None


class _Table(NamedTuple):
    """The sorted values, with a window's width to spare, and how to store a step's parts."""

    values: jax.Array
    stage: Callable

    def read(self, position: jax.Array, window: jax.Array, taken: list) -> list[jax.Array]:
        """For each of ``taken``, the value at the window's lowest bit, which it may then drop.

        Past the last bit the values are finite and unused.
        """
        packed = [jnp.zeros_like(window)] * (_REACH // OFFSETS_IN_WORD)
        for k, drop in enumerate(taken):
            word, slot = divmod(k, OFFSETS_IN_WORD)
            packed[word] = with_offset(packed[word], window, slot)
            window &= window - drop
        start, packed = self.stage((self.flat_index(position), packed))
        return [value for word in packed for value in values_at(self.values.ravel(), start, word)]

    def flat_index(self, position: jax.Array) -> jax.Array:
        return lane_index(position, 0) * self.values.shape[1] + position

    def move_on(self, position: jax.Array, window: jax.Array) -> jax.Array:
        """To the window's lowest bit, or past the window."""
        return jnp.minimum(position + lowest_place(window), self.values.shape[1] - WORD)


_Moves: TypeAlias = list[tuple[jax.Array, jax.Array]]
"""The length and the mass of each piece that a step matches."""


def pointer_distances(
    values: jax.Array,
    order: jax.Array,
    labels: Labels,
    p: float,
    segments: int,
    equal: bool,
    staged: bool,
) -> jax.Array:
    """W_p from (slices, N) values sorted by ``order``, with the padding last.

    Args:
        equal: Whether n = m in every split, which pairs the values one to one and is faster.
        staged: Whether to store the parts of a step between passes. That suits a CPU, where the
            address of a load is otherwise worked out in scalar code.
    """
    size = values.shape[1]
    stage: Callable = jax.lax.optimization_barrier if staged else lambda parts: parts
    n, m = jnp.minimum(labels.n, labels.m), jnp.maximum(labels.n, labels.m)
    of_smaller = jnp.where(labels.n > labels.m, ~labels.words, labels.words)
    words = labels._replace(words=of_smaller).in_order(order, size // WORD + 2)
    match = _match_equal if equal else partial(_match_unequal, n=n, m=m)
    values_of = _Table(jnp.pad(values, ((0, 0), (0, WORD))), stage)

    def step(lanes: _Lanes) -> _Lanes:
        small, large = stage((window_at(words, lanes.small), ~window_at(words, lanes.large)))
        most = jnp.minimum(jnp.minimum(count_ones(large), lanes.left), _REACH)
        v = values_of.read(lanes.large, large, [True] * _REACH)
        lanes, done, moves = match(lanes, values_of, small, v, most)
        return lanes._replace(
            large=values_of.move_on(lanes.large, _drop(large, done)),
            left=lanes.left - done,
            total=_add_moves(lanes.total, moves, p),
        )

    def unfinished(lanes: _Lanes) -> jax.Array:
        return (lanes.left > 0).any()

    total = jax.lax.while_loop(
        unfinished, step, _start(words, n, m, segments, equal, values.dtype, not staged)
    ).total
    whole = m.astype(values.dtype) * (1 if equal else n.astype(values.dtype))
    if p > _LARGEST_SUMMED_P:
        return norm(total, p, axis=1) * whole ** (-1 / p)
    return (total.sum(axis=1) / whole) ** (1 / p)


def _match_equal(
    lanes: _Lanes, table: _Table, small: jax.Array, v: list[jax.Array], most: jax.Array
) -> tuple[_Lanes, jax.Array, _Moves]:
    """Pair the values ``v`` with those in the window ``small``. Also say how many were done."""
    done = table.stage(jnp.minimum(count_ones(small), most))
    u = table.read(lanes.small, small, [True] * _REACH)
    moves = [(u[k] - v[k], done > k) for k in range(_REACH)]
    return lanes._replace(small=table.move_on(lanes.small, _drop(small, done))), done, moves


def _match_unequal(
    lanes: _Lanes,
    table: _Table,
    small: jax.Array,
    v: list[jax.Array],
    most: jax.Array,
    n: jax.Array,
    m: jax.Array,
) -> tuple[_Lanes, jax.Array, _Moves]:
    """Each of the values ``v`` meets the value in hand, and the next one if that runs out."""
    in_sight = lanes.rest + jnp.minimum(count_ones(small), _REACH) * m
    done = table.stage(jnp.minimum(_whole_times(in_sight, n), most))
    rests = [lanes.rest]
    for _ in range(_REACH - 1):
        rests.append(rests[-1] - n + jnp.where(rests[-1] < n, m, 0))
    following = table.read(lanes.small, small, [rest < n for rest in rests])
    u, moves = gather(table.values.ravel(), table.flat_index(lanes.held)), []
    for k, rest in enumerate(rests):
        mass = jnp.where(done > k, n, 0)
        share = jnp.minimum(rest, mass)
        moves += [(u - v[k], share), (following[k] - v[k], mass - share)]
        u = jnp.where(rest < n, following[k], u)

    taken = table.stage(_whole_times(done * n - lanes.rest + (m - 1), m))
    from_last = table.stage(_drop(small, taken - 1))
    moved = lanes._replace(
        small=table.move_on(lanes.small, from_last & (from_last - (taken > 0))),
        held=jnp.where(taken > 0, table.move_on(lanes.small, from_last), lanes.held),
        rest=lanes.rest + taken * m - done * n,
    )
    return moved, done, moves


def _whole_times(mass: jax.Array, unit: jax.Array) -> jax.Array:
    """``mass // unit``, up to a step's reach. A CPU divides integers one at a time."""
    guess = jnp.minimum(mass.astype(np.float32) * (1 / unit.astype(np.float32)) + 0.5, _REACH + 1)
    guess = guess.astype(np.int32)
    return guess - (guess * unit > mass)


@compiled()
def _drop(window: jax.Array, count: jax.Array) -> jax.Array:
    """The window without its lowest ``count`` set bits."""
    for k in range(_REACH):
        window &= window - (count > k).astype(np.uint32)
    return window


def _add_moves(total: jax.Array, moves: _Moves, p: float) -> jax.Array:
    moves = [(move, mass.astype(move.dtype)) for move, mass in moves]
    if p <= _LARGEST_SUMMED_P:
        return total + sum(mass * absolute_power(move, p) for move, mass in moves)
    lengths = [total, *(jnp.abs(move) * mass ** (1 / p) for move, mass in moves)]
    return norm(jnp.stack(lengths), p, axis=0)


def _start(
    words: jax.Array,
    n: jax.Array,
    m: jax.Array,
    segments: int,
    equal: bool,
    dtype: np.dtype,
    unroll: bool,
) -> _Lanes:
    """Lanes at the start of segments that share the larger sample's values evenly."""
    zero = jnp.zeros_like(words, np.int32, shape=(len(words), segments, words.shape[2]))
    origin, length = zero.astype(np.uint32), (m + (segments - 1)) // segments
    rank = jnp.arange(segments, dtype=np.int32)[:, None] * length
    # A sample with no rows, which only a bad traced design gives, would never be matched.
    left = zero + jnp.where(n > 0, jnp.clip(m - rank, 0, length), 0)
    if segments == 1:
        lanes = _Lanes(origin, origin, left, zero.astype(dtype))
        return lanes if equal else lanes._replace(held=origin, rest=zero)

    rank = jnp.minimum(rank, m - 1)
    small_rank, used = multiply_divmod(rank, n, m)
    small = select(words, zero + small_rank, True, unroll)
    large = select(words, zero + rank, False, unroll)
    last = np.uint32((words.shape[1] - 2) * WORD - 1)
    small, large = jnp.minimum(small, last), jnp.minimum(large, last)
    lanes = _Lanes(small, large, left, zero.astype(dtype))
    return lanes if equal else lanes._replace(small=small + 1, held=small, rest=zero + m - used)
