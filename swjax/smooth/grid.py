"""W1σ in two to five dimensions: the smoothed measure in a box, and its least flow."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array
from swjax.core.platforms import per_platform, sized
from swjax.core.xp import matmul
from swjax.smooth.estimate import Estimate, Shape, Solver
from swjax.smooth.flow import Flow, cosine_scale, inverse_laplacian, least_flow

WIDEST_CELL = 1.5
"""In units of σ. Wider cells could miss a difference, and the signs of error with it."""

_CHUNK = 256  # rows whose modes are held at once
_MOST_CHUNKS, _CHUNK_VALUES = 32, 2**24  # on an accelerator
_MOST_BATCHED_CELLS = 4096


def cell_widths(spans: Array, shape: Sequence[int]) -> Array:
    """The cell widths with which ``shape`` covers data of these spans, both in units of σ.

    Narrow cells and far walls compete for the cells. A Gaussian decays alike in space and in
    frequency, so their errors balance when the margin is inversely proportional to the width.
    """
    sizes = np.asarray(shape, spans.dtype)
    margin_times_width = 3.0 if len(shape) <= 3 else 2.4
    balanced = (spans + (spans**2 + 8 * margin_times_width * sizes) ** 0.5) / (2 * sizes)
    return balanced.clip(max=(spans + 2 * 4.5) / sizes)  # nothing is left beyond 4.5 σ


def chunk_values(size: int, shape: Sequence[int]) -> int:
    """How many values of modes a solve holds at once, for so many rows."""
    return _chunk_rows(size, shape) * math.prod(shape[len(shape) // 2 :]) * (len(shape) > 1)


def _chunk_rows(size: int, shape: Sequence[int]) -> int:
    most = min(-(-size // _MOST_CHUNKS), _CHUNK_VALUES // math.prod(shape[len(shape) // 2 :]))
    return min(size, sized(_CHUNK, max(_CHUNK, most)))


def grid_solver(points: jax.Array, sigma: jax.Array, shape: Shape, gap: float) -> Solver:
    """Lay a grid over (N, d) points, one of which is at the origin."""
    unit = jax.lax.stop_gradient(sigma)
    points = points / unit
    fixed = jax.lax.stop_gradient(points)
    low, high = fixed.min(axis=0), fixed.max(axis=0)
    widths = cell_widths(high - low, shape)
    fits = widths.max() <= WIDEST_CELL
    lengths = widths * np.asarray(shape, points.dtype)
    walls = (low + high - lengths) / 2
    frequencies = [
        math.pi * jnp.arange(size, dtype=points.dtype) / length
        for size, length in zip(shape, lengths, strict=True)
    ]
    gains = [
        cosine_scale(len(omega)).astype(points.dtype) * jnp.exp(-((omega * sigma / unit) ** 2) / 2)
        for omega in frequencies
    ]
    together: Any = partial(least_flow, gap=gap)
    guarded = together
    if math.prod(shape) > _MOST_BATCHED_CELLS:  # a caller's vmap could exhaust memory
        guarded = jax.custom_batching.sequential_vmap(together)

    def norm(solve: Callable[..., Flow], weights: jax.Array) -> Estimate:
        source = _spectrum(points, weights, walls, frequencies, gains)
        size = jnp.maximum(jnp.abs(jax.lax.stop_gradient(source)).max(), 1e-30)
        scaled = jnp.where(fits, jax.lax.stop_gradient(source) / size, jnp.nan)
        flow = solve(scaled, frequencies)
        value, error = size * flow.total, size * _error(flow, scaled, frequencies)
        # The potential is optimal, so to first order the value moves as its pairing does.
        pairing = jnp.sum(flow.potential * source)
        value += pairing - jax.lax.stop_gradient(pairing)
        # Equal measures leave a source of pure rounding, which no grid would resolve.
        rounding = 2 * jnp.finfo(points.dtype).eps * jnp.sum(jnp.abs(weights[:, None] * fixed))
        return Estimate(
            unit * jnp.where(value <= rounding, 0, value), unit * jnp.maximum(error - rounding, 0)
        )

    return Solver(partial(norm, guarded), partial(norm, together), fits)


@per_platform
def _spectrum(
    points: jax.Array,
    weights: jax.Array,
    walls: jax.Array,
    frequencies: list[jax.Array],
    gains: list[jax.Array],
) -> jax.Array:
    """The cosine coefficients of the smoothed measure.

    The weights sum to 0, so each mode's value at the origin may be subtracted. Doing that
    analytically keeps the digits that would cancel when σ is far above the data's spread.
    """
    dim = points.shape[1]
    phases = [-omega * wall for omega, wall in zip(frequencies, walls, strict=True)]

    def factor(rows: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
        half = rows[:, axis, None] * frequencies[axis][None] / 2
        phase, gain = phases[axis][None], gains[axis][None]
        return gain * jnp.cos(phase), -2 * gain * jnp.sin(phase + half) * jnp.sin(half)

    @jax.checkpoint
    def of_chunk(rows: jax.Array, weights: jax.Array) -> jax.Array:
        factors = [factor(rows, axis) for axis in range(dim)]
        left_origin, left = reduce(_outer, factors[: dim // 2])
        right_origin, right = reduce(_outer, factors[dim // 2 :])
        changes = matmul((weights[:, None] * left).T, right_origin + right)
        return changes + left_origin.T * matmul(weights[None], right)

    # Every chunk takes rows from both samples, so the running sum stays as small as the result.
    shape = [len(omega) for omega in frequencies]
    num_chunks = -(-len(points) // _chunk_rows(len(points), shape))
    extra = -len(points) % num_chunks
    chunks = (
        jnp.pad(points, ((0, extra), (0, 0))).reshape(-1, num_chunks, dim).swapaxes(0, 1),
        jnp.pad(weights, (0, extra)).reshape(-1, num_chunks).T,
    )
    return jax.lax.scan(
        lambda total, chunk: (total + of_chunk(*chunk).reshape(shape), None),
        jnp.zeros(shape, points.dtype),
        chunks,
    )[0]


def _outer(
    first: tuple[jax.Array, jax.Array], second: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """The row-wise outer product of two tables, each held as (at the origin, change from it)."""

    def product(a: jax.Array, b: jax.Array) -> jax.Array:
        return jax.lax.collapse(a[:, :, None] * b[:, None, :], 1)

    change = product(first[1], second[0] + second[1]) + product(first[0], second[1])
    return product(first[0], second[0]), change


def _error(flow: Flow, source: jax.Array, frequencies: list[jax.Array]) -> jax.Array:
    """An estimate of the error that the grid and the unfinished steps leave in a flow's total.

    The factors are empirical. They were set against much finer grids, on data built to be hard.
    """
    energy = source**2 * inverse_laplacian(frequencies)
    energy /= jnp.maximum(energy.sum(), 1e-30)
    axes = set(range(source.ndim))
    spectra = [energy.sum(axis=tuple(axes - {axis})) for axis in sorted(axes)]
    # Two modes, because symmetric data have none in every other one.
    cut_off = jnp.sqrt(sum(spectrum[-2:].mean() * len(spectrum) for spectrum in spectra))
    # The mean square frequency, as a share of the highest that the grid holds.
    roughness = sum(
        jnp.sum(spectrum * jnp.linspace(0, 1, len(spectrum), endpoint=False) ** 2)
        for spectrum in spectra
    )
    local = 0.35 * flow.reversals + 0.1 * flow.walls + 0.05 * cut_off * flow.total
    return jnp.stack([local, 0.36 * roughness / source.ndim * flow.total, flow.gap / 2]).max()
