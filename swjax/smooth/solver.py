"""The solver for a cloud on a grid of a given shape, and the norms of many weight vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from swjax.core.numerics import Array, Tree, map_in_batches
from swjax.core.platforms import per_platform, runs_on_cpu
from swjax.smooth.cloud import Cloud
from swjax.smooth.estimate import TOLERANCE, Estimate, Shape, Solver
from swjax.smooth.frame import find_frames, spans
from swjax.smooth.grid import cell_widths, chunk_values, grid_solver
from swjax.smooth.line import line_solver

RESAMPLE_SLACK = 2
"""Resamples only feed a quantile, so they may have this many times a distance's error."""

_BATCH_VALUES = 2**28


def lay_out(cloud: Cloud, shape: Shape, slack: float = 1) -> Solver:
    """Put the cloud on a grid of ``len(shape)`` axes. What that drops counts as error."""
    sigma, rank = cloud.sigma, len(shape)
    if cloud.rows.shape[1] == 1:
        return line_solver(cloud.points[:, 0], sigma, shape[0])
    given, fitted, left_out = find_frames(cloud, rank)
    if given is not None and given.shape == fitted.shape:
        widths = [cell_widths(spans(frame) / sigma, shape).max() for frame in (given, fitted)]
        fitted = jnp.where(widths[0] <= widths[1], given, fitted)
    if rank == 1:
        solver = line_solver(fitted[:, 0], sigma, shape[0])
    else:
        solver = grid_solver(fitted, sigma, shape, gap=slack * TOLERANCE[rank] / 2)

    def with_left_out(norm: Callable[[jax.Array], Estimate], weights: jax.Array) -> Estimate:
        value, error = norm(weights)
        return Estimate(value, error + jnp.sum(jnp.abs(weights) * left_out[-1]))

    norms = (partial(with_left_out, norm) for norm in (solver.norm, solver.norm_in_batch))
    return Solver(next(norms), next(norms), solver.fits)


def is_accurate(estimate: Estimate, shape: Shape, slack: float = 1) -> Array:
    """Whether one estimate, or many on average, has the stated accuracy."""
    return estimate.error.sum() <= slack * TOLERANCE[len(shape)] * estimate.value.sum()


@per_platform
def solve_each(
    cloud: Cloud, shape: Shape, weigh: Callable[[Any], tuple[jax.Array, jax.Array]], items: Tree
) -> Estimate:
    """A norm for each item, or NaN if the grid cannot hold the cloud.

    Args:
        weigh: From an item to its weights, and the number to divide their norm by.
    """
    solver = lay_out(cloud, shape, RESAMPLE_SLACK)

    def solve(norm: Callable[[jax.Array], Estimate], item: Tree) -> Estimate:
        weights, total = weigh(item)
        return Estimate(*(jnp.where(solver.fits, part / total, jnp.nan) for part in norm(weights)))

    # A batch runs until its slowest solve ends, and outgrows a CPU's cache. But an accelerator
    # waits for the host at every step, so there the fewest steps win.
    per_row, per_cell = (32, 200) if len(shape) == 1 else (8, 32)
    held = (
        per_row * len(cloud.rows)
        + per_cell * math.prod(shape)
        + chunk_values(len(cloud.rows), shape)
    )
    if runs_on_cpu() or (batch := _BATCH_VALUES // held) < 2:
        return jax.lax.map(partial(solve, solver.norm), items)
    return map_in_batches(partial(solve, solver.norm_in_batch), items, batch)
