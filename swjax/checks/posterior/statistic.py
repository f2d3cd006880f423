"""The posterior test's statistic. A replicate picks one value of each case to be its truth."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.checks.posterior.cases import Cases
from swjax.checks.posterior.slices import FAULTS, KINDS, catalogue, functions_of, slices_of_cases
from swjax.core.numerics import Index, even_share, pad_to_multiple
from swjax.core.powers import ratio
from swjax.core.randomness import Purpose, private_key, random_below
from swjax.core.xp import gather, matmul
from swjax.permutation.splits import OfTest
from swjax.permutation.statistic import Evaluation, SummedStatistic
from swjax.two_sample.adaptive.evidence import PILOT, TIE, Scales, evidence_of, evidence_of_sums
from swjax.two_sample.adaptive.pool import standardise
from swjax.two_sample.adaptive.views.axes import principal_axes

_CHUNK_VALUES, _REFERENCE_CASES, _MOST_COLUMNS = 2**22, 1024, 64
_USUAL_BATCH = 1280


class Batch(NamedTuple):
    """Replicates whose picks are drawn a chunk of cases at a time."""

    key: jax.Array
    numbers: jax.Array

    def picks(self, cases: jax.Array, size: int) -> jax.Array:
        """(cases, replicates) places among ``size`` values, of which the truth has the first."""
        drawn = random_below(self.key, self.numbers, cases[:, None], jnp.int32(size))
        return drawn * (self.numbers != 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Picks(OfTest):
    def draw(self, numbers: jax.Array) -> Batch:
        return Batch(private_key(self.key, Purpose.PICKS), numbers)


class State(NamedTuple):
    """The fields of ``Cases`` in chunks, and the functions of ``given``."""

    values: jax.Array
    centres: jax.Array
    given: jax.Array
    functions: jax.Array


class _Sums(NamedTuple):
    """Over the cases so far.

    Attributes:
        gaps: (slices, replicates) the picked values less their cases' means.
        moments: (2, slices) the variance and the third cumulant of such a gap.
        means, squares: Of the slices that ignore ``given``: the cases' means, and the truths'
            squared gaps.
        correlations: Those of the draws.
    """

    gaps: jax.Array
    moments: jax.Array
    means: jax.Array
    squares: jax.Array
    correlations: jax.Array


class Details(NamedTuple):
    """What the truths show. The last of d + 1 entries is for all the parameters together.

    Attributes:
        by_fault, by_parameter: The log evidence for each.
        parameters, inputs: (faults, 2) and (faults,) those of each fault's most telling slice.
        telling: (faults, cases) that input's normal scores, or zeros if there is none.
        far: (2, d + 1) how many truths lie far from all their draws, and how many should.
        correlations: (d, d) the sum over the cases of the posteriors' own.
    """

    by_fault: jax.Array
    by_parameter: jax.Array
    parameters: jax.Array
    inputs: jax.Array
    telling: jax.Array
    far: jax.Array
    correlations: jax.Array


def columns_kept(dim: int) -> int:
    """With more columns than this in ``given``, its main axes take their place."""
    return int(np.clip(1024 // dim, 8, _MOST_COLUMNS))


@dataclass(frozen=True)
class Calibration(SummedStatistic):
    """The log of one plus the weighted evidence of the views. A piece is a chunk of cases."""

    pilot = PILOT

    def init(self, key: jax.Array, cases: Cases, settings: None) -> State:  # type: ignore[override]
        (_, dim, size), given = cases.values.shape, cases.given
        if given.shape[1] > columns_kept(dim):
            axes = principal_axes(given[:_REFERENCE_CASES].T)[1][: columns_kept(dim)]
            axes = jnp.pad(axes, [(0, columns_kept(dim) - len(axes)), (0, 0)])
            given = standardise(matmul(axes, given.T), cases.mask)[0].clip(-4, 4).T
        held = len(catalogue(dim, 0).inputs) * max(size, _USUAL_BATCH)
        step = even_share(len(given), _CHUNK_VALUES // held)
        return jax.tree.map(
            lambda array: pad_to_multiple(array, step, 0).reshape(
                -(-len(array) // step), step, *array.shape[1:]
            ),
            State(cases.values, cases.centres, given, functions_of(given, cases.mask)),
        )

    def num_pieces(self, state: State, num_splits: int) -> int:
        return len(state.values)

    def empty_sums(self, state: State, batch: Batch) -> _Sums:
        dim = state.values.shape[2]
        count, own = (len(catalogue(dim, columns).inputs) for columns in (state.given.shape[2], 0))
        shapes = (count, len(batch.numbers)), (2, count), (own,), (own,), (dim, dim)
        return _Sums(*(jnp.zeros(shape, state.values.dtype) for shape in shapes))

    def add(self, state: State, batch: Batch, sums: _Sums, start: Index, stop: Index) -> _Sums:
        _, step, dim, size = state.values.shape

        def add_chunk(chunk: jax.Array, sums: _Sums) -> _Sums:
            values, centres, _, functions = (array[chunk] for array in state)
            slices, correlations = slices_of_cases(values, centres)
            means = slices.mean(axis=2)
            slices = (slices - means[..., None]).mT
            picks = batch.picks(chunk * step + jnp.arange(step, dtype=np.int32), size)
            picked = jax.vmap(gather)(slices, picks)

            def total(by_case: jax.Array, power: int) -> jax.Array:
                """(slices, k) sums of (cases, k, slices) values, alone and times the functions."""
                plain = matmul(jnp.ones(step, by_case.dtype), by_case.reshape(step, -1))
                leading = by_case[..., : 2 * (dim + 1)].mT.reshape(step, -1)
                weighted = matmul(functions.T**power, leading).reshape(-1, by_case.shape[1])
                return jnp.concatenate([plain.reshape(by_case.shape[1:]).T, weighted])

            moments = [total(jnp.mean(slices**k, axis=1, keepdims=True), k).T for k in (2, 3)]
            by_case = means, slices[:, 0] ** 2, correlations
            found = total(picked, 1), jnp.concatenate(moments), *(own.sum(0) for own in by_case)
            return jax.tree.map(jnp.add, sums, _Sums(*found))

        return jax.lax.fori_loop(start, stop, add_chunk, sums)

    def finish(self, state: State, batch: Batch, sums: _Sums) -> Evaluation:
        dim, dtype = state.values.shape[2], sums.gaps.dtype
        book = catalogue(dim, state.given.shape[2])
        variance, third = sums.moments[..., None]
        precision = ratio(1, variance * (variance > 1e-6))
        squares = Scales(precision, third * precision**2, 0 * precision).squared_scores(sums.gaps)
        priors = book.priors.astype(dtype) * (precision[:, 0] > 0)
        priors = ratio(priors, priors.sum(axis=1, keepdims=True))

        # A gross fault makes the truths noisy in every slice. Faults are blamed by the truths' own
        # noise, in one more column, so that it is not taken for other faults.
        noise = jnp.maximum(sums.squares * precision[: len(sums.squares), 0], 1)[book.bases, None]
        noise = jnp.where(book.signed[:, None], noise, 1)
        squares = jnp.concatenate([squares, squares[:, PILOT, None] / noise], axis=1)
        sparse = evidence_of(squares[:, PILOT:])
        dense = evidence_of_sums(matmul(priors, squares))
        evidence = jnp.where(book.dense[:, None], dense, matmul(priors, sparse))
        weights = (np.equal.outer(range(len(FAULTS)), book.faults) * book.weights).astype(dtype)
        by_fault = matmul(weights, evidence)
        values = jnp.log1p(by_fault[:, :-1].sum(axis=0))

        # Each slice's own part in its fault's evidence says which to show, and whose it is.
        parts = matmul(weights * ~book.dense, priors)
        best = (parts * sparse[:, -1]).argmax(axis=1)
        by_parameter = jnp.log1p(matmul(book.owners * parts.sum(axis=0), sparse))
        maxima = jnp.log1p(by_fault[:, :-1].max(axis=0)), by_parameter[:, :-1].max(axis=0)
        parameters, inputs = jnp.asarray(book.parameters.T)[best], jnp.asarray(book.inputs)[best]
        far = slice(KINDS.index("far") * (dim + 1), (KINDS.index("far") + 1) * (dim + 1))
        given = jnp.pad(jax.lax.collapse(state.given, 0, 2).T, [(0, 1), (0, 0)])
        details = Details(
            jnp.log1p(by_fault[:, -1]),
            by_parameter[:, -1],
            parameters,
            inputs,
            given[inputs],
            jnp.stack([sums.means[far] + sums.gaps[far, PILOT], sums.means[far]]),
            sums.correlations,
        )
        return Evaluation(values, TIE * (1 + values[0] / 100), details, jnp.stack(maxima, axis=1))
