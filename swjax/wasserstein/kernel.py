"""Sort each slice once, then find its Wasserstein distance under every split, in blocks."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.labels import Labels, num_words
from swjax.core.numerics import Array, Index, even_share, float_bits, pad_to_multiple
from swjax.core.platforms import per_platform, sized
from swjax.core.powers import norm
from swjax.core.xp import sort_with_order
from swjax.wasserstein.directions import Subspace, directions_at, slices_of
from swjax.wasserstein.pointers import pointer_distances
from swjax.wasserstein.walk import walk_distances

# A lane adds in sequence, so a longer segment would lose the sixth digit in float32.
_LONGEST_SEGMENT = 2**15


class Tuning(NamedTuple):
    """How the work is cut up on one kind of device. It affects results only by rounding.

    Attributes:
        lanes: The most (slice, segment, split) triples to advance together.
        words: The most 32-bit words of reordered labels, and of values, to hold at a time.
        elements: The most (slice, position, split) triples in a block, which Ctrl-C waits for.
        slices: The most directions in a block, when their number varies and must fill whole ones.
        segment: The fewest sorted positions worth a lane of their own. Short segments make
            more lanes and fewer steps, but each must first search for its start.
        staged: Whether to store the parts of a step between passes.
        serial: Whether loops are cheap. A caller's ``vmap`` then runs as one, which keeps blocks
            in the cache.
    """

    lanes: int
    words: int
    elements: int
    slices: int
    segment: int
    staged: bool
    serial: bool


CPU = Tuning(
    lanes=2**16, words=2**23, elements=2**29, slices=64, segment=2**11, staged=True, serial=True
)
ACCELERATOR = Tuning(
    lanes=2**25, words=2**28, elements=2**34, slices=2**12, segment=2**7, staged=False, serial=False
)


class Kernel(NamedTuple):
    """What the kernel is compiled for.

    Attributes:
        p: The order.
        equal: Whether n = m in every split.
        num_slices: How many directions a call takes, which sizes the blocks.
        tuning: By default that of the platform for which JAX compiles.
        or_fewer: Whether calls may take far fewer directions.
    """

    p: float
    equal: bool
    num_slices: int
    tuning: Tuning | None = None
    or_fewer: bool = False


class _Blocks(NamedTuple):
    slices: int
    splits: int
    segments: int


def sliced_norms(
    kernel: Kernel,
    rows: Array,
    labels: Labels,
    source: Array | Subspace,
    start: Index,
    stop: Index,
    total: Array,
) -> jax.Array:
    """For each split, the p-norm of ``total`` and of W_p on the directions ``start`` to ``stop``.

    ``source`` is as for ``directions_at``. Only one block of directions exists at a time.
    """

    def run(
        tuning: Tuning,
        rows: Array,
        labels: Labels,
        source: Array | Subspace,
        start: Array,
        stop: Array,
        total: Array,
    ) -> jax.Array:
        size, dim = rows.shape
        blocks = _size_blocks(kernel, size, dim, labels.words.shape[1], tuning)

        def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
            numbers = start + block * blocks.slices + jnp.arange(blocks.slices, dtype=np.int32)
            slices = slices_of(rows, directions_at(source, numbers, dim))
            distances = _block_distances(slices, labels, kernel, blocks, tuning)
            distances = jnp.where((numbers < stop)[:, None], distances, 0)
            return norm(jnp.concatenate([total[None], distances]), kernel.p, axis=0)

        num_blocks = (stop - start + (blocks.slices - 1)) // blocks.slices
        return jax.lax.fori_loop(np.int32(0), num_blocks, add_block, total)

    def tuned() -> jax.Array:
        tuning = kernel.tuning or sized(CPU, ACCELERATOR)
        function: Any = partial(run, tuning)
        function = jax.custom_batching.sequential_vmap(function) if tuning.serial else function
        return function(rows, labels, source, jnp.int32(start), jnp.int32(stop), total)

    return tuned() if kernel.tuning else per_platform(tuned)()


def slices_in_block(kernel: Kernel, size: int, dim: int, num_splits: int) -> int:
    """How many directions an eager call takes at a time."""
    tuning = kernel.tuning or sized(CPU, ACCELERATOR)
    return _size_blocks(kernel, size, dim, num_splits, tuning).slices


def _size_blocks(kernel: Kernel, size: int, dim: int, num_splits: int, tuning: Tuning) -> _Blocks:
    fewest_segments = -(-size // _LONGEST_SEGMENT)
    pairs = max(1, min(tuning.lanes // fewest_segments, tuning.words // num_words(size)))
    splits = even_share(num_splits, pairs)
    splits += -splits % 8  # whole vectors
    by_memory, by_time = tuning.words // max(4 * size, dim), tuning.elements // (size * splits)
    by_count = tuning.slices if kernel.or_fewer else kernel.num_slices
    slices = even_share(kernel.num_slices, min(pairs // splits, by_memory, by_time, by_count))
    # An eighth of the lanes keeps a device busy, so only below that do segments pay.
    segments = min(tuning.lanes // (8 * slices * splits), size // tuning.segment)
    return _Blocks(slices, splits, max(segments, fewest_segments))


def _block_distances(
    slices: jax.Array, labels: Labels, kernel: Kernel, blocks: _Blocks, tuning: Tuning
) -> jax.Array:
    values, order = sort_with_order(jnp.where(labels.mask, slices, jnp.inf))
    # Padding is sorted last, and then takes the largest real value.
    largest = jnp.take(values, labels.n[:1] + labels.m[:1] - 1, axis=1, mode="clip")
    # A power of two rounds nothing, and keeps the powers of a tiny slice from vanishing.
    unit = _power_of_two_below(jnp.maximum(-values[:, :1], largest))
    values = jnp.minimum(values, largest) / unit

    def for_splits(labels: Labels) -> jax.Array:
        if kernel.p == 1:
            return walk_distances(values, order, labels, blocks.segments, tuning.serial)
        return pointer_distances(
            values, order, labels, kernel.p, blocks.segments, kernel.equal, tuning.staged
        )

    num_splits = labels.words.shape[1]
    if num_splits <= blocks.splits:
        return for_splits(labels) * unit

    def in_blocks(array: jax.Array) -> jax.Array:
        # Padding repeats a real split, since a lane ends only when it has found n set bits.
        array = pad_to_multiple(array, blocks.splits, -1, "edge")
        return jnp.moveaxis(array.reshape(*array.shape[:-1], -1, blocks.splits), -2, 0)

    varying = {"words": labels.words} | (
        {"n": labels.n, "m": labels.m} if len(labels.n) > 1 else {}
    )
    distances = jax.lax.map(
        lambda block: for_splits(labels._replace(**block)), jax.tree.map(in_blocks, varying)
    )
    return distances.swapaxes(0, 1).reshape(len(slices), -1)[:, :num_splits] * unit


def _power_of_two_below(sizes: jax.Array) -> jax.Array:
    """Clear the mantissa, which compiles far faster than ``frexp``. Zero gives a tiny unit."""
    info = jnp.finfo(sizes.dtype)
    return (float_bits(jnp.maximum(sizes, info.tiny)) & -(1 << info.nmant)).view(sizes.dtype)
