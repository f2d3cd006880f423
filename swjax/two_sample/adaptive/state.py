"""The pooled rows as the adaptive statistic holds them, in chunks of rows and blocks of columns."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.labels import take
from swjax.numerics import even_share, is_traced, matmul, namespace, numpy_or_jit, pad_to_multiple
from swjax.permutation.statistic import Shuffled
from swjax.two_sample.adaptive.crossovers import stratum_signs, stratum_sizes, within_strata
from swjax.two_sample.adaptive.evidence import FOLDS
from swjax.two_sample.adaptive.geometry import REFERENCE_ROWS, coordinates_of, measure_geometry
from swjax.two_sample.adaptive.relations import terms_of
from swjax.two_sample.adaptive.screening import Screened
from swjax.two_sample.adaptive.views import Known, Rows, membership

CHUNK_ROWS, BLOCK_COLUMNS = 1024, 256


class State(NamedTuple):
    """The shuffled rows, along the last axis of each array and filling whole chunks.

    Attributes:
        balanced, within: (columns, N) values, and what is left of them within strata, if any.
        scores, shifts: (blocks, columns, N) normal scores, and the values in which a shift shows
            best if those are others.
        signs: (sets, N) as ``stratum_signs`` gives them, if changes may cross between strata.
        heaped: What ``Rows`` has of that name.
        column_prior: (blocks, columns) weights.
        units: (d,) what turns balanced features into raw ones.
        fold: Rows that depend on each other share a fold.
    """

    balanced: jax.Array
    within: jax.Array | None
    scores: jax.Array
    shifts: jax.Array | None
    signs: jax.Array | None
    heaped: jax.Array
    column_prior: jax.Array
    units: jax.Array
    real: jax.Array
    share: jax.Array
    fold: jax.Array
    known: Known

    @property
    def chunk_size(self) -> int:
        return even_share(len(self.real), CHUNK_ROWS)

    @property
    def num_chunks(self) -> int:
        return len(self.real) // self.chunk_size

    @property
    def shifted(self) -> jax.Array:
        """(columns, N) in the form in which a shift shows best."""
        return (self.scores if self.shifts is None else self.shifts).reshape(-1, len(self.real))

    def chunk_of(self, array: jax.Array, chunk: Any) -> jax.Array:
        size = self.chunk_size
        if not is_traced(array, chunk):
            return array[..., chunk * size : (chunk + 1) * size]
        return jax.lax.dynamic_slice_in_dim(array, chunk * size, size, axis=-1)

    @numpy_or_jit()
    def rows(self, chunk: Any) -> Rows:
        geometry, relations, _ = self.known
        forms = self.balanced, self.within, self.scores.reshape(-1, len(self.real)), self.heaped
        balanced, within, scores, heaped = jax.tree.map(lambda a: self.chunk_of(a, chunk), forms)
        scores, model = take(scores, relations.columns), relations.model
        return Rows(
            known=self.known,
            place=coordinates_of(geometry, _systems(balanced, within, self.units)),
            scores=scores,
            standard=(scores - relations.centres) * relations.gains,
            residuals=matmul(model[:, :-1], terms_of(scores[: len(model)])) + model[:, -1:],
            heaped=heaped,
        )

    def members(self) -> np.ndarray:
        return membership(jax.eval_shape(State.rows, self, np.int32(0)))


def arrange(
    pooled: Shuffled, screened: Screened, stratified: bool, crossing: bool = False
) -> State:
    """From the shuffled results of ``screen``."""
    (scores, balanced, heaped), real, units = pooled.rows, pooled.real, screened.units
    dim = len(units)
    together, within, shifts = pooled.unit, None, None
    if stratified:
        # Differences between strata would only add noise.
        within, sizes = within_strata(balanced, pooled), stratum_sizes(pooled)
        typical = jnp.abs(within).sum(axis=0) / jnp.maximum((within != 0).sum(axis=0), 1)
        shifts = _in_blocks(jnp.clip(within / (typical + 1e-6), -3, 3))
        within = in_chunks(within[:, :dim].T)
        together = jnp.where(2 * FOLDS * sizes <= real.sum(), pooled.stratum, together)
    # The golden ratio spreads any run of numbers evenly over the folds.
    fold = (together.astype(np.uint32) * np.uint32(0x9E3779B9)) // np.uint32(2**32 // FOLDS)
    balanced, real = in_chunks(balanced[:, :dim].T), in_chunks(real)
    reference = jax.tree.map(lambda form: form[:, :REFERENCE_ROWS], (balanced, within))
    geometry = measure_geometry(_systems(reference[0], reference[1], units), real)
    return State(
        balanced=balanced,
        within=within,
        scores=_in_blocks(scores),
        shifts=shifts,
        signs=in_chunks(stratum_signs(pooled)) if crossing else None,
        heaped=in_chunks(heaped.T),
        column_prior=_in_blocks(screened.column_prior[None])[..., 0],
        units=units,
        real=real,
        share=in_chunks(pooled.share.astype(scores.dtype)),
        fold=in_chunks(fold),
        known=Known(geometry, screened.relations, screened.heaps),
    )


def in_chunks(array: jax.Array) -> jax.Array:
    return pad_to_multiple(array, even_share(array.shape[-1], CHUNK_ROWS), -1)


def _in_blocks(columns: jax.Array) -> jax.Array:
    width = even_share(columns.shape[1], BLOCK_COLUMNS)
    return in_chunks(pad_to_multiple(columns.T, width, 0).reshape(-1, width, len(columns)))


def _systems(balanced: jax.Array, within: jax.Array | None, units: jax.Array) -> jax.Array:
    xp = namespace(balanced)
    if within is None:
        return xp.stack([balanced * units[:, None], balanced])
    return xp.stack([within * units[:, None], balanced, within])
