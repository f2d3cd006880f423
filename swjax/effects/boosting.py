"""A classifier made of the adaptive test's slices.

Each round tests the residuals on every slice, and steps along the slices in proportion to their
evidence. It slows down by itself once nothing stands out, so there is nothing to tune.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.numerics import matmul
from swjax.two_sample.adaptive.evidence import evidence_of
from swjax.two_sample.adaptive.relations import CORE_COLUMNS
from swjax.two_sample.adaptive.shapes import shapes
from swjax.two_sample.adaptive.state import State
from swjax.two_sample.adaptive.views import JOINT, all_slices

_ROUNDS, _DOUBT = 60, 30
_STEPS = 1024  # over all the core's columns


def fit_scores(state: State, in_x: jax.Array, weights: jax.Array) -> jax.Array:
    """(fits, N) log odds of being in x, each fitted with one row of (fits, N) ``weights``."""
    slices, family = _slices(state, len(in_x))
    members = (family == np.arange(family.max() + 1)[:, None]).astype(slices.dtype)
    squares, dense = slices * slices, np.array([*(view.total for view in JOINT), 0, 0, 0, 1])

    def improve(scores: jax.Array, _: None) -> tuple[jax.Array, None]:
        chances = jax.nn.sigmoid(scores)
        residuals = weights * (in_x - chances)
        curvature = weights * (chances * (1 - chances) + 1e-3)
        gaps = matmul(residuals, slices.T)
        noise, bend = jnp.split(
            matmul(jnp.concatenate([weights * curvature, curvature]), squares.T), 2
        )
        z2 = gaps**2 / (noise + 1e-20)

        # A few slices of a family by their odds, or all of them as James and Stein would.
        count = matmul((noise > 0).astype(z2.dtype), members.T) + 1e-6
        odds = evidence_of(z2) / matmul(count, members)
        few = odds / (matmul(matmul(odds, members.T), members) + _DOUBT)
        excess = 1 - (count + jnp.sqrt(count)) / (matmul(z2, members.T) + 1e-6)
        many = matmul(jnp.maximum(excess, 0) * dense, members)
        steps = matmul((few + many) * gaps / (bend + 1e-20), slices)

        # The slices overlap, so only Newton's step along their sum is safe.
        steps -= jnp.sum(curvature * steps, 1, keepdims=True) / curvature.sum(1, keepdims=True)
        length = jnp.sum(residuals * steps, axis=1) / (
            jnp.sum(curvature * steps**2, axis=1) + 1e-20
        )
        shift = residuals.sum(axis=1) / curvature.sum(axis=1)
        return scores + (0.5 * length.clip(0, 1)[:, None] * steps).clip(-2, 2) + shift[
            :, None
        ], None

    return jax.lax.scan(improve, jnp.zeros_like(weights), length=_ROUNDS)[0]


def _slices(state: State, size: int) -> tuple[jax.Array, np.ndarray]:
    """(slices, N) centred values, and each one's family.

    The joint views come first. Then each column itself, its shapes, steps in its ranks, and the
    narrow bins between them, which pick out single values such as codes.
    """

    def of_chunk(chunk: Any) -> list[jax.Array]:
        rows = state.rows(chunk)
        core = rows.scores[:CORE_COLUMNS]
        count = min(_STEPS // len(core), 128)
        cuts = jax.scipy.special.ndtri((np.arange(count, dtype=core.dtype) + 0.5) / count)
        steps = (core > cuts[:, None, None]).astype(core.dtype)
        return [all_slices(rows), shapes(core), steps, jnp.diff(steps, axis=0)]

    parts = jax.lax.map(of_chunk, jnp.arange(state.num_chunks, dtype=np.int32))
    joint, *by_column = (jnp.moveaxis(part, 0, -2).reshape(-1, len(state.real)) for part in parts)
    linear = state.scores.reshape(-1, len(state.real))
    families = [
        state.members(),
        *(np.full(len(part), len(JOINT) + k) for k, part in enumerate([linear, *by_column])),
    ]
    slices, real = jnp.concatenate([joint, linear, *by_column])[:, :size], state.real[:size]
    slices = (slices - slices.mean(axis=1, where=real, keepdims=True)) * real
    return slices, np.concatenate(families)
