"""The least total flow with a given divergence, in a box (Beckmann's form of W1).

The divergence is given by its cosine coefficients, and the flow by its values at the centres
of the cells. Douglas-Rachford steps alternate between meeting the divergence, which is a
division in the cosine basis, and shrinking the flow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.xp import matmul

_SHRINK = 0.8  # times the typical size of the first flow
_RELAXATION = 1.7
_MAX_STEPS = 300


class Flow(NamedTuple):
    """The least flow's total, its dual potential's coefficients, and signs of error in it.

    Attributes:
        gap: The duality gap at the last step.
        reversals: The total where the flow turns round. Its size has a kink there, which a
            sum over cells misses by an amount in proportion.
        walls: The total in the cells that touch a wall.
    """

    total: jax.Array
    potential: jax.Array
    gap: jax.Array
    reversals: jax.Array
    walls: jax.Array


class _State(NamedTuple):
    steps: Array
    guess: list[jax.Array]
    flow: list[jax.Array]
    potential: jax.Array
    shrink: jax.Array
    lower: jax.Array
    upper: jax.Array


def cosine_scale(size: int) -> np.ndarray:
    """The factors that make the cosine modes orthonormal over ``size`` cells."""
    return np.sqrt(np.where(np.arange(size) == 0, 1, 2) / size)


def inverse_laplacian(frequencies: Sequence[jax.Array]) -> jax.Array:
    """1 / |ω|² for each mode, and 0 for the constant one."""
    squares = sum(jnp.meshgrid(*(omega**2 for omega in frequencies), indexing="ij", sparse=True))
    return jnp.where(squares > 0, 1 / jnp.asarray(squares), 0)


def least_flow(source: jax.Array, frequencies: Sequence[jax.Array], gap: float) -> Flow:
    """Solve until the duality gap is at most ``gap`` times the total. NaN stops at once."""
    dim = source.ndim
    cosines, sines = (
        [_modes(wave, size).astype(source.dtype) for size in source.shape]
        for wave in (np.cos, np.sin)
    )
    slopes = [-omega[:, None] * sine for omega, sine in zip(frequencies, sines, strict=True)]
    inverse = inverse_laplacian(frequencies)

    def gradient(potential: jax.Array) -> list[jax.Array]:
        return [
            _transform(potential, [*cosines[:k], slopes[k], *cosines[k + 1 :]]) for k in range(dim)
        ]

    def adjoint(flow: list[jax.Array]) -> jax.Array:
        # Components share the transforms of the axes after their own.
        forward = [matrix.T for matrix in cosines]
        total = _transform(flow[0], [slopes[0].T])
        for k in range(1, dim):
            own = _transform(flow[k], [*forward[:k], slopes[k].T])
            total = _transform(total, [forward[k]]) + own
        return total

    def step(state: _State) -> _State:
        potential = (source - adjoint(state.guess)) * inverse
        correction = gradient(potential)
        flow = [z + c for z, c in zip(state.guess, correction, strict=True)]
        mirrored = [j + c for j, c in zip(flow, correction, strict=True)]
        sizes, first = _length(flow), state.steps == 0
        upper = sizes.sum()
        # The first step finds the least-squares flow, which sets the scale and is the start.
        typical = jnp.where(upper > 0, jnp.sum(sizes**2) / upper, 1)
        shrink = jnp.where(first, _SHRINK * typical, state.shrink)
        kept = 1 - shrink / jnp.maximum(_length(mirrored), shrink)
        guess = [
            jnp.where(first, j, z + _RELAXATION * (kept * r - j))
            for z, r, j in zip(state.guess, mirrored, flow, strict=True)
        ]
        # The dual value, less what the potential gains by being too steep where mass flows.
        excess = jnp.maximum(_length(correction) - shrink, 0)
        lower = jnp.where(first, 0, jnp.sum(potential * source) - jnp.sum(sizes * excess)) / shrink
        return _State(state.steps + 1, guess, flow, potential, shrink, lower, upper)

    def unfinished(state: _State) -> jax.Array:
        return (jnp.abs(state.upper - state.lower) > gap * state.upper) & (state.steps < _MAX_STEPS)

    zeros, one = jnp.zeros_like(source), jnp.ones((), source.dtype)
    start = _State(0, [zeros] * dim, [zeros] * dim, zeros, one, 0 * one, jnp.abs(source).max())
    end = jax.lax.while_loop(unfinished, step, start)
    return Flow(
        total=(end.lower + end.upper) / 2,
        potential=end.potential / end.shrink,
        gap=jnp.abs(end.upper - end.lower),
        reversals=_reversals(end.flow),
        walls=end.upper - _length(end.flow)[(slice(1, -1),) * dim].sum(),
    )


def _reversals(flow: list[jax.Array]) -> jax.Array:
    """The flow in cells whose two neighbours on an axis carry it in opposite directions."""
    sizes, total = _length(flow), jnp.zeros((), flow[0].dtype)
    for axis in range(len(flow)):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-2), slice(2, None)))
        opposed = jnp.maximum(-sum(part[before] * part[after] for part in flow), 0)
        total += jnp.sum(opposed / jnp.maximum(sizes[before] + sizes[after], 1e-30))
    return total


def _modes(wave: np.ufunc, size: int) -> np.ndarray:
    """(mode, cell) values of the cosines or the sines."""
    phases = math.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5)
    return cosine_scale(size)[:, None] * wave(phases)


def _transform(array: jax.Array, matrices: Sequence[Array]) -> jax.Array:
    """Apply each matrix to the first axis and move that axis last, which needs no transpose."""
    for matrix in matrices:
        product = matmul(array.reshape(len(array), -1).T, matrix)
        array = product.reshape(*array.shape[1:], -1)
    return array


def _length(components: Sequence[jax.Array]) -> jax.Array:
    return jnp.sqrt(sum(part * part for part in components))
