"""A classifier made of the adaptive test's slices.

Each round tests the residuals on every slice, and steps along the slices in proportion to their
evidence. It slows down by itself once nothing stands out, so there is nothing to tune. Under
strata, a last round lets each stratum take its own step.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import matmul, total_by
from swjax.effects.resampling import centred
from swjax.effects.strata import Strata
from swjax.two_sample.adaptive.evidence import evidence_of
from swjax.two_sample.adaptive.pool import chunk_of
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.views.axes import SYSTEMS

_ROUNDS, _DOUBT, _PRIOR_ROWS = 60, 30, 4
_STEPS = 1024  # over all the core's columns


def fit_scores(
    state: State, in_x: jax.Array, weights: jax.Array, strata: Strata | None = None
) -> jax.Array:
    """(fits, N) log odds of being in x, each fitted with one row of (fits, N) ``weights``."""
    slices, family, dense = _slices(state, len(in_x))
    if strata is not None:
        mask = state.mask[: len(in_x)].astype(slices.dtype)
        slices = centred(slices, strata.block, mask) * mask
    members = (family == np.arange(family.max() + 1)[:, None]).astype(slices.dtype)
    squares = slices * slices

    def misfit(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        chances = jax.nn.sigmoid(scores)
        return weights * (in_x - chances), weights * (chances * (1 - chances) + 1e-3)

    def trust(z2: jax.Array, varies: jax.Array) -> jax.Array:
        """A few slices of a family by their odds, or all of them as James and Stein would."""
        count = matmul(varies.astype(z2.dtype), members.T) + 1e-6
        odds = evidence_of(z2) / matmul(count, members)
        few = odds / (matmul(matmul(odds, members.T), members) + _DOUBT)
        excess = 1 - (count + jnp.sqrt(count)) / (matmul(z2, members.T) + 1e-6)
        return few + matmul(jnp.maximum(excess, 0) * dense, members)

    def improve(scores: jax.Array, _: None) -> tuple[jax.Array, None]:
        residuals, curvature = misfit(scores)
        gaps = matmul(residuals, slices.T)
        noise, bend = jnp.split(
            matmul(jnp.concatenate([weights * curvature, curvature]), squares.T), 2
        )
        trusted = trust(gaps**2 / (noise + 1e-20), noise > 0)
        steps = matmul(trusted * gaps / (bend + 1e-20), slices)
        steps -= jnp.sum(curvature * steps, 1, keepdims=True) / curvature.sum(1, keepdims=True)
        shift = residuals.sum(axis=1, keepdims=True) / curvature.sum(axis=1, keepdims=True)
        return scores + (0.5 * _newton(steps, residuals, curvature)).clip(-2, 2) + shift, None

    def step_in_strata(strata: Strata, fit: tuple[jax.Array, jax.Array]) -> jax.Array:
        """One fit's step. Each unit is judged by the rest of its stratum, as a new one would be."""
        residuals, curvature = fit

        def of_others(terms: jax.Array) -> jax.Array:
            in_block, in_unit = (total_by(ids, terms.T)[ids] for ids in (strata.block, strata.unit))
            return (in_block - in_unit).T

        terms, bends = slices * residuals, squares * curvature
        # A slice is evidence if the units of a stratum pull the same way along it.
        pulls, of_units = of_others(terms), total_by(strata.unit, terms.T)[strata.unit].T
        variance = 2 * jnp.sum(terms * of_units * of_others(terms * of_units), axis=1)
        agreement = ratio(jnp.sum(terms * pulls, axis=1), jnp.maximum(variance, 0) ** 0.5)
        trusted = trust(_as_squared_score(agreement), variance > 0)
        # The mean bend of a few rows keeps the steps of small strata short.
        damping = _PRIOR_ROWS * bends.sum(axis=1, keepdims=True) / jnp.sum(curvature > 0)
        return matmul(trusted, slices * ratio(pulls, of_others(bends) + damping))

    scores = jax.lax.scan(improve, jnp.zeros_like(weights), length=_ROUNDS)[0]
    if strata is None:
        return scores
    fits = misfit(scores)
    steps = jax.lax.map(partial(step_in_strata, strata), fits)
    return scores + _newton(steps, *fits)


def _newton(steps: jax.Array, residuals: jax.Array, curvature: jax.Array) -> jax.Array:
    """The slices overlap, so only Newton's step along their sum is safe."""
    length = jnp.sum(residuals * steps, axis=1) / (jnp.sum(curvature * steps**2, axis=1) + 1e-20)
    return length.clip(0, 1)[:, None] * steps


def _as_squared_score(agreement: jax.Array) -> jax.Array:
    """The squared z-score that gives this agreement in one stratum, where its tail is longest."""
    return jnp.maximum(1 + 2**0.5 * agreement, 0)


def _slices(state: State, size: int) -> tuple[jax.Array, np.ndarray, np.ndarray]:
    """(slices, N) centred values, each one's family, and which families may all change together.

    The joint views come first. Then each column itself, its shapes, steps in its ranks, and the
    narrow bins between them, which pick out single values such as codes.
    """

    def of_chunk(chunk: Array) -> list[jax.Array]:
        core = chunk_of(state.rows.values.scores, chunk)[state.core]
        count = min(_STEPS // len(core), 128)
        cuts = jax.scipy.special.ndtri((np.arange(count, dtype=core.dtype) + 0.5) / count)
        steps = (core > cuts[:, None, None]).astype(core.dtype)
        joint = state.slices(chunk) * state.stack.priors.any(axis=0)[:, None]
        return [joint, shapes(core), steps, jnp.diff(steps, axis=0)]

    parts = jax.lax.map(of_chunk, jnp.arange(state.num_chunks, dtype=np.int32))
    joint, *by_column = (jnp.moveaxis(part, 0, -2).reshape(-1, len(state.mask)) for part in parts)
    linear = state.scores.reshape(-1, len(state.mask))
    sizes = [*state.stack.sizes, *map(len, [linear, *by_column])]
    slices, mask = jnp.concatenate([joint, linear, *by_column])[:, :size], state.mask[:size]
    slices = (slices - slices.mean(axis=1, where=mask, keepdims=True)) * mask
    family = np.arange(len(sizes))
    return slices, np.repeat(family, sizes), (family < len(SYSTEMS)) | (family == family[-1])
