"""Sort each slice once, then find its Wasserstein distance under every split, in blocks."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from swjax.devices import map_over_devices
from swjax.directions import slices_of
from swjax.distances import norm, sort_with_order
from swjax.numerics import float_bits
from swjax.permutation.bits import num_words, pad_to_multiple
from swjax.permutation.pointers import pointer_distances
from swjax.permutation.walk import walk_distances

# Masses are counted in int32, 32 values at a time.
MAX_ROWS = 2**25
# A lane adds in sequence, so a longer segment would lose the sixth digit in float32.
_LONGEST_SEGMENT = 2**15


class Tuning(NamedTuple):
    """How the work is cut up on one kind of device. It affects results only by rounding.

    Attributes:
        lanes: The most (slice, segment, split) triples to advance together.
        words: The most 32-bit words of reordered labels, and of values, to hold at a time.
        segment: The fewest sorted positions worth a lane of their own. Short segments make
            more lanes and fewer steps, but each must first search for its start.
        staged: Whether to store the parts of a step between passes.
        serial: Whether a caller's ``vmap`` runs as a loop, which keeps blocks in the cache.
    """

    lanes: int
    words: int
    segment: int
    staged: bool
    serial: bool


CPU = Tuning(lanes=2**16, words=2**23, segment=2**11, staged=True, serial=True)
ACCELERATOR = Tuning(lanes=2**25, words=2**27, segment=2**7, staged=False, serial=False)


class _Blocks(NamedTuple):
    slices: int
    splits: int
    segments: int


def slice_distances(
    slices: jax.Array, labels: jax.Array, n: int, p: float, tuning: Tuning | None = None
) -> jax.Array:
    """W_p on each of (L, N) slices, for (splits, words) packed labels with n bits set."""

    def run(slices: jax.Array, labels: jax.Array, tuning: Tuning) -> jax.Array:
        blocks = _size_blocks(len(slices), slices.shape[1], len(labels), tuning)
        block = partial(_block_distances, labels=labels, n=n, p=p, blocks=blocks, tuning=tuning)
        distances = jax.lax.map(block, _in_blocks(slices, blocks.slices))
        return distances.reshape(-1, len(labels))[: len(slices)]

    return _for_this_platform(run, tuning)(slices, labels)


def sliced_distances(
    points: jax.Array,
    directions: jax.Array,
    labels: jax.Array,
    n: int,
    p: float,
    mesh: Mesh | None = None,
    tuning: Tuning | None = None,
) -> jax.Array:
    """SW_p for each split. Only one block of directions is projected at a time."""

    def run(
        directions: jax.Array, points: jax.Array, labels: jax.Array, tuning: Tuning
    ) -> jax.Array:
        blocks = _size_blocks(len(directions), len(points), len(labels), tuning)

        def add_block(total: jax.Array, block: jax.Array) -> tuple[jax.Array, None]:
            distances = _block_distances(slices_of(points, block), labels, n, p, blocks, tuning)
            return norm(jnp.concatenate([total[None], distances]), p, axis=0), None

        start = jnp.zeros(len(labels), points.dtype)
        return jax.lax.scan(add_block, start, _in_blocks(directions, blocks.slices))[0]

    norms = _for_this_platform(run, tuning)
    # Blocks and shares are padded with zero directions, which add nothing to a norm.
    if mesh is None:
        total = norms(directions, points, labels)
    else:
        shares = pad_to_multiple(directions, mesh.size, 0).reshape(mesh.size, -1, points.shape[1])
        total = norm(map_over_devices(norms, mesh, shares, points, labels), p, axis=0)
    return total / len(directions) ** (1 / p)


def _for_this_platform(run: Callable[..., jax.Array], tuning: Tuning | None) -> Callable:
    def tuned(tuning: Tuning) -> Callable:
        function = partial(run, tuning=tuning)
        return jax.custom_batching.sequential_vmap(function) if tuning.serial else function

    if tuning is not None:
        return tuned(tuning)
    return partial(jax.lax.platform_dependent, cpu=tuned(CPU), default=tuned(ACCELERATOR))


def _size_blocks(num_slices: int, size: int, num_splits: int, tuning: Tuning) -> _Blocks:
    if size > MAX_ROWS:
        raise ValueError(f"x and y have {size:,} rows together; the limit is {MAX_ROWS:,}.")
    fewest_segments = -(-size // _LONGEST_SEGMENT)
    pairs = max(1, min(tuning.lanes // fewest_segments, tuning.words // num_words(size)))
    splits = _even_share(num_splits, pairs)
    splits += -splits % 8  # whole vectors
    slices = _even_share(num_slices, max(1, min(pairs // splits, tuning.words // (4 * size))))
    # An eighth of the lanes keeps a device busy, so only below that do segments pay.
    segments = min(tuning.lanes // (8 * slices * splits), size // tuning.segment)
    return _Blocks(slices, splits, max(segments, fewest_segments))


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal blocks of at most ``most`` that hold ``count`` items."""
    return -(-count // -(-count // most))


def _in_blocks(rows: jax.Array, size: int, mode: str = "constant") -> jax.Array:
    return pad_to_multiple(rows, size, 0, mode).reshape(-1, size, rows.shape[1])


def _block_distances(
    slices: jax.Array, labels: jax.Array, n: int, p: float, blocks: _Blocks, tuning: Tuning
) -> jax.Array:
    values, order = sort_with_order(slices)
    # A power of two rounds nothing, and keeps the powers of a tiny slice from vanishing.
    unit = _power_of_two_below(jnp.maximum(-values[:, :1], values[:, -1:]))
    values = values / unit

    def for_splits(block: jax.Array) -> jax.Array:
        if p == 1:
            return walk_distances(values, order, block, n, blocks.segments)
        return pointer_distances(values, order, block, n, p, blocks.segments, tuning.staged)

    # Padding repeats a real split, since a lane ends only when it has found n set bits.
    distances = jax.lax.map(for_splits, _in_blocks(labels, blocks.splits, "edge"))
    return distances.swapaxes(0, 1).reshape(len(slices), -1)[:, : len(labels)] * unit


def _power_of_two_below(sizes: jax.Array) -> jax.Array:
    """Clear the mantissa, which compiles far faster than ``frexp``. Zero gives a tiny unit."""
    info = jnp.finfo(sizes.dtype)
    return (float_bits(jnp.maximum(sizes, info.tiny)) & -(1 << info.nmant)).view(sizes.dtype)
