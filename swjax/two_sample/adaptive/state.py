"""The pooled rows as the adaptive statistic holds them, in chunks of rows and blocks of columns."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import even_share, pad_to_multiple
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.evidence import FOLDS
from swjax.two_sample.adaptive.geometry import (
    REFERENCE_ROWS,
    Coordinates,
    Geometry,
    coordinates_of,
    measure_geometry,
)
from swjax.two_sample.adaptive.views import Membership, membership

CHUNK_ROWS, BLOCK_COLUMNS = 1024, 256


class State(NamedTuple):
    """The shuffled rows, along the last axis of each array and filling whole chunks.

    Attributes:
        balanced, within: (columns, N) values, and what is left of them within strata, if any.
        scores, shifts: (blocks, columns, N) normal scores, and the values in which a shift shows
            best if those are others.
        units: (d,) what turns balanced features into raw ones.
        fold: Rows that depend on each other share a fold.
    """

    balanced: jax.Array
    within: jax.Array | None
    scores: jax.Array
    shifts: jax.Array | None
    units: jax.Array
    real: jax.Array
    share: jax.Array
    fold: jax.Array
    geometry: Geometry

    @property
    def chunk_size(self) -> int:
        return even_share(len(self.real), CHUNK_ROWS)

    @property
    def num_chunks(self) -> int:
        return len(self.real) // self.chunk_size

    def chunk_of(self, array: jax.Array, chunk: Any) -> jax.Array:
        size = self.chunk_size
        return jax.lax.dynamic_slice_in_dim(array, chunk * size, size, axis=-1)

    @jax.jit
    def coordinates(self, chunk: Any) -> Coordinates:
        forms = jax.tree.map(lambda form: self.chunk_of(form, chunk), (self.balanced, self.within))
        return coordinates_of(self.geometry, _systems(forms[0], forms[1], self.units))

    def members(self) -> Membership:
        return membership(jax.eval_shape(State.coordinates, self, np.int32(0)))


def arrange(pooled: Shuffled, units: jax.Array, stratified: bool) -> State:
    """From shuffled ``Columns``, of which the first ``len(units)`` are the features."""
    (scores, balanced), real, dim = pooled.rows, pooled.real, len(units)
    together, within, shifts = pooled.unit, None, None
    if stratified:
        # Differences between strata need no labels to find, and would only add noise.
        total = partial(jax.ops.segment_sum, segment_ids=pooled.stratum, num_segments=len(real))
        sizes = total(real.astype(balanced.dtype))[pooled.stratum]
        within = (balanced - total(balanced)[pooled.stratum] / sizes[:, None]) * real[:, None]
        typical = jnp.abs(within).sum(axis=0) / jnp.maximum((within != 0).sum(axis=0), 1)
        shifts = _in_blocks(jnp.clip(within / (typical + 1e-6), -3, 3))
        within = in_chunks(within[:, :dim].T)
        together = jnp.where(2 * FOLDS * sizes <= real.sum(), pooled.stratum, together)
    # The golden ratio spreads any run of numbers evenly over the folds.
    fold = (together.astype(np.uint32) * np.uint32(0x9E3779B9)) // np.uint32(2**32 // FOLDS)
    balanced, real = in_chunks(balanced[:, :dim].T), in_chunks(real)
    reference = jax.tree.map(lambda form: form[:, :REFERENCE_ROWS], (balanced, within))
    return State(
        balanced=balanced,
        within=within,
        scores=_in_blocks(scores),
        shifts=shifts,
        units=units,
        real=real,
        share=in_chunks(pooled.share.astype(scores.dtype)),
        fold=in_chunks(fold),
        geometry=measure_geometry(_systems(reference[0], reference[1], units), real),
    )


def in_chunks(array: jax.Array) -> jax.Array:
    return pad_to_multiple(array, even_share(array.shape[-1], CHUNK_ROWS), -1)


def _in_blocks(columns: jax.Array) -> jax.Array:
    width = even_share(columns.shape[1], BLOCK_COLUMNS)
    return in_chunks(pad_to_multiple(columns.T, width, 0).reshape(-1, width, len(columns)))


def _systems(balanced: jax.Array, within: jax.Array | None, units: jax.Array) -> jax.Array:
    if within is None:
        return jnp.stack([balanced * units[:, None], balanced])
    return jnp.stack([within * units[:, None], balanced, within])
