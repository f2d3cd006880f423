"""W_p for every split, by two pointers over packed labels.

A lane, one for each (slice, segment, split), points at the next unmatched value of each sample.
A step reads 32 labels at each pointer, matches the quantiles of the values that it sees there,
and moves on. Mass is counted in integers, so sizes may differ and nothing drifts.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.distances import absolute_power, norm
from swjax.permutation.bits import WORD, count_ones, reorder, take

_OFFSETS_IN_WORD = 6  # a place within a window takes five bits
# Above this order a power of a short move can vanish, so lanes carry norms instead of sums.
_LARGEST_SUMMED_P = 4


class _Side(NamedTuple):
    """What is fixed about one sample: the mass of a value, and the most values in a step."""

    mass: int
    reach: int


class _Pointer(NamedTuple):
    """Where to look for a sample's next value, and how much of its mass is already matched."""

    position: jax.Array
    used: jax.Array


class _Lanes(NamedTuple):
    small: _Pointer
    large: _Pointer
    left: jax.Array  # values of the larger sample still to match
    total: jax.Array


def pointer_distances(
    values: jax.Array,
    order: jax.Array,
    labels: jax.Array,
    n: int,
    p: float,
    segments: int,
    staged: bool,
) -> jax.Array:
    """W_p from (slices, N) values sorted by ``order``, and packed labels with n bits set.

    ``staged`` stores the parts of a step between passes. That suits a CPU, where the address of
    a load is otherwise worked out in scalar code.
    """
    size = values.shape[1]
    if 2 * n > size:
        n, labels = size - n, ~labels
    m = size - n
    small, large = _sides(n, m)
    stage: Callable = jax.lax.optimization_barrier if staged else lambda parts: parts
    words = reorder(labels, order, size // WORD + 2)
    table = jnp.pad(values, ((0, 0), (0, WORD)))
    length = -(-m // segments)

    def step(lanes: _Lanes) -> _Lanes:
        pointers = lanes.small, lanes.large
        windows = stage((_window(words, pointers[0]), ~_window(words, pointers[1])))
        seen_small = jnp.minimum(count_ones(windows[0]), small.reach)
        seen_large = jnp.minimum(count_ones(windows[1]), jnp.minimum(lanes.left, large.reach))
        mass = stage(
            jnp.minimum(
                seen_small * small.mass - _used(lanes.small, small),
                seen_large * large.mass - _used(lanes.large, large),
            )
        )
        both = list(zip(pointers, windows, (small, large), strict=True))
        u, v = (_next_values(table, *args, stage) for args in both)
        pieces = _pieces(lanes, small, large, mass, values.dtype)
        total = _add_moves(lanes.total, [(u[j] - v[k], share) for j, k, share in pieces], p)
        (moved_small, _), (moved_large, done) = (_advance(*args, mass, size) for args in both)
        return _Lanes(moved_small, moved_large, lanes.left - done, total)

    def unfinished(lanes: _Lanes) -> jax.Array:
        return (lanes.left > 0).any()

    total = jax.lax.while_loop(unfinished, step, _start(words, n, m, length, values.dtype)).total
    whole = float(m * large.mass)
    if p > _LARGEST_SUMMED_P:
        return norm(total, p, axis=1) * whole ** (-1 / p)
    return (total.sum(axis=1) / whole) ** (1 / p)


def _sides(n: int, m: int) -> tuple[_Side, _Side]:
    common = math.gcd(n, m)
    # Somewhat fewer than a window holds on average, so that most steps are full.
    full_words = round((WORD * m / (n + m) - 4) / _OFFSETS_IN_WORD)
    reach = min(m, _OFFSETS_IN_WORD * min(full_words, 4))
    reach_small = reach if n == m else min(n, -(-reach * n // m) + 1)
    return _Side(m // common, reach_small), _Side(n // common, reach)


def _used(pointer: _Pointer, side: _Side) -> jax.Array | int:
    return pointer.used if side.mass > 1 else 0


def _lane_index(lanes: jax.Array, axis: int) -> jax.Array:
    return jax.lax.broadcasted_iota(np.uint32, lanes.shape, axis)


def _word_at(words: jax.Array, index: jax.Array) -> jax.Array:
    """Each lane's own entry of a (slices, words, splits) array."""
    row = _lane_index(index, 0) * words.shape[1] + index
    return take(words.ravel(), row * words.shape[2] + _lane_index(index, 2))


@jax.jit
def _window(words: jax.Array, pointer: _Pointer) -> jax.Array:
    index, shift = pointer.position >> 5, pointer.position & 31
    return (_word_at(words, index) >> shift) | (_word_at(words, index + 1) << (WORD - shift))


@jax.jit  # the small functions are inlined by XLA; jit only saves tracing each many times
def _pack_offsets(window: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The places of the six lowest set bits, five bits each, and the window without them."""
    offsets = jnp.zeros_like(window)
    for place in range(_OFFSETS_IN_WORD):
        # A float's exponent gives the place. With no bit left it gives 1, which is harmless.
        lowest = (window & -window).astype(np.int32).astype(np.float32)
        offsets |= (((jax.lax.bitcast_convert_type(lowest, np.uint32) >> 23) + 1) & 31) << 5 * place
        window &= window - 1
    return offsets, window


@jax.jit
def _read_values(flat: jax.Array, start: jax.Array, offsets: jax.Array) -> list[jax.Array]:
    return [take(flat, start + ((offsets >> 5 * place) & 31)) for place in range(_OFFSETS_IN_WORD)]


def _next_values(
    table: jax.Array, pointer: _Pointer, window: jax.Array, side: _Side, stage: Callable
) -> list[jax.Array]:
    """The values at a window's lowest set bits. Past the last bit they are finite and unused."""
    packed = []
    for _ in range(0, side.reach, _OFFSETS_IN_WORD):
        offsets, window = _pack_offsets(window)
        packed.append(offsets)
    start, packed = stage((_lane_index(window, 0) * table.shape[1] + pointer.position, packed))
    return [value for offsets in packed for value in _read_values(table.ravel(), start, offsets)]


def _pieces(
    lanes: _Lanes, small: _Side, large: _Side, mass: jax.Array, dtype: np.dtype
) -> list[tuple[int, int, jax.Array]]:
    """The mass that the j-th value of the smaller sample shares with the k-th of the larger."""
    if small == large:
        return [(k, k, (mass > k).astype(dtype)) for k in range(large.reach)]

    ends_small = [(j + 1) * small.mass - lanes.small.used for j in range(small.reach)]
    pieces, start = [], jnp.zeros_like(mass)
    for k in range(large.reach):
        end = jnp.minimum((k + 1) * large.mass - _used(lanes.large, large), mass)
        # Whatever mass is already used, this value meets only the values from first to last.
        first = max(0, (k - 1) * large.mass + 1) // small.mass
        last = min(small.reach - 1, ((k + 1) * large.mass + small.mass - 2) // small.mass)
        cuts = [start, *(jax.lax.clamp(start, ends_small[j], end) for j in range(first, last)), end]
        pieces += [
            (j, k, (high - low).astype(dtype))
            for j, (low, high) in enumerate(itertools.pairwise(cuts), first)
        ]
        start = end
    return pieces


def _add_moves(total: jax.Array, moves: list[tuple[jax.Array, jax.Array]], p: float) -> jax.Array:
    if p <= _LARGEST_SUMMED_P:
        return total + sum(mass * absolute_power(move, p) for move, mass in moves)
    lengths = [total, *(jnp.abs(move) * mass ** (1 / p) for move, mass in moves)]
    return norm(jnp.stack(lengths), p, axis=0)


@functools.partial(jax.jit, static_argnames=("side", "size"))
def _advance(
    pointer: _Pointer, window: jax.Array, side: _Side, mass: jax.Array, size: int
) -> tuple[_Pointer, jax.Array]:
    """Move to the first value with mass left, or past the window; count the values passed."""
    spent = mass + _used(pointer, side)
    done = jax.lax.div(spent, np.int32(side.mass))
    for k in range(side.reach):
        window &= window - (done > k).astype(np.uint32)
    skip = jax.lax.population_count(~window & (window - 1))
    used = spent - done * side.mass if side.mass > 1 else pointer.used
    return _Pointer(jnp.minimum(pointer.position + skip, size), used), done


def _start(words: jax.Array, n: int, m: int, length: int, dtype: np.dtype) -> _Lanes:
    """Lanes at the start of segments that each hold ``length`` values of the larger sample."""
    rank_large = np.arange(0, m, length, dtype=np.int64)
    rank_small, used = divmod(rank_large * n, m)
    zero = jnp.zeros_like(words, np.int32, shape=(len(words), len(rank_large), words.shape[2]))

    def spread(by_segment: np.ndarray) -> jax.Array:
        return zero + by_segment.astype(np.int32)[None, :, None]

    positions = [zero.astype(np.uint32)] * 2
    if len(rank_large) > 1:
        positions = _select(words, spread(rank_small), spread(rank_large))
    return _Lanes(
        small=_Pointer(positions[0], spread(used // math.gcd(n, m))),
        large=_Pointer(positions[1], zero),
        left=spread(np.minimum(length, m - rank_large)),
        total=zero.astype(dtype),
    )


def _select(words: jax.Array, set_rank: jax.Array, clear_rank: jax.Array) -> list[jax.Array]:
    """The positions of the set bit and of the clear bit with these ranks, by binary search."""
    ones = count_ones(words)
    before = jnp.cumsum(ones, axis=1) - ones
    depth = (words.shape[1] * WORD - 1).bit_length()

    def refine(rank: jax.Array, clear: bool, level: jax.Array, position: jax.Array) -> jax.Array:
        trial = position + (np.uint32(1 << (depth - 1)) >> level.astype(np.uint32))
        trial = jnp.minimum(trial, words.shape[1] * WORD - 1)
        below = _word_at(words, trial >> 5) & ((np.uint32(1) << (trial & 31)) - 1)
        count = _word_at(before, trial >> 5) + count_ones(below)
        count = trial.astype(np.int32) - count if clear else count
        return jnp.where(count <= rank, trial, position)

    start = jnp.zeros_like(set_rank, np.uint32)
    return [
        jax.lax.fori_loop(0, depth, functools.partial(refine, rank, clear), start)
        for rank, clear in ((set_rank, False), (clear_rank, True))
    ]
