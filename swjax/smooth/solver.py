"""The solver for a pool on a grid of a given shape, and the norms of many weight vectors."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from swjax.inputs import Pool
from swjax.smooth.estimate import TOLERANCE, Estimate, Shape, Solver
from swjax.smooth.frame import find_frames, spans
from swjax.smooth.grid import cell_widths, grid_solver
from swjax.smooth.line import line_solver

RESAMPLE_SLACK = 2
"""Resamples only feed a quantile, so they may have this many times a distance's error."""


def normalise_sigma(pool: Pool, sigma: Any) -> Any:
    """A checked σ in the pool's units, kept where floats hold it and W1σ still changes."""
    return pool.normalise(sigma).clip(1e-30, 1e7)


def lay_out(points: jax.Array, sigma: jax.Array, shape: Shape, slack: float = 1) -> Solver:
    """Put (N, d) points on a grid of ``len(shape)`` axes. What that drops counts as error."""
    if points.shape[1] == 1:
        return line_solver(points[:, 0], sigma, shape[0])
    rank = len(shape)
    given, fitted, left_out = find_frames(points, rank)
    if given is not None and given.shape == fitted.shape:
        widths = [cell_widths(spans(frame) / sigma, shape).max() for frame in (given, fitted)]
        fitted = jnp.where(widths[0] <= widths[1], given, fitted)
    if rank == 1:
        solver = line_solver(fitted[:, 0], sigma, shape[0])
    else:
        solver = grid_solver(fitted, sigma, shape, gap=slack * TOLERANCE[rank] / 2)

    def norm(weights: jax.Array) -> Estimate:
        value, error = solver.norm(weights)
        return Estimate(value, error + jnp.sum(jnp.abs(weights) * left_out[-1]))

    return Solver(norm, solver.fits)


def is_accurate(solver: Solver, estimate: Estimate, shape: Shape, slack: float = 1) -> jax.Array:
    """Whether one estimate, or many on average, has the stated accuracy."""
    allowed = slack * TOLERANCE[len(shape)] * estimate.value.sum()
    return solver.fits & (estimate.error.sum() <= allowed)


def resampled_norms(
    key: jax.Array, solver: Solver, draw: Callable[[jax.Array], jax.Array], num: int
) -> Estimate:
    """The norms of ``num`` weight vectors, the i-th drawn from the key and i alone."""
    return jax.lax.map(lambda i: solver.norm(draw(jax.random.fold_in(key, i))), jnp.arange(num))
