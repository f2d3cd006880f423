"""W1σ on the line: the integral of the absolute difference of the smoothed CDFs.

Points are binned in cells one σ wide, and each cell keeps their moments about its centre. A
Taylor series of the Gaussian CDF turns those into the CDF difference, so a σ far above the
data's spread loses nothing to cancellation. Empty stretches are cut out and added exactly.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial.hermite_e import hermeval

from swjax.core.platforms import per_platform, runs_on_cpu
from swjax.core.xp import matmul
from swjax.smooth.estimate import Estimate, Solver

_REACH = 6  # cells on each side that a Gaussian reaches
_NUM_MOMENTS = 10
_NODES_PER_CELL = 48
_CUT = 2 * _REACH + 2  # cells that stand for a stretch that was cut out


def most_cells(num_points: int) -> int:
    """Enough cells for any ``num_points`` points, at any σ."""
    return (_CUT + 2) * num_points


def line_solver(values: jax.Array, sigma: jax.Array, num_cells: int) -> Solver:
    """Lay ``num_cells`` cells over (N,) values."""
    sigma, widening = jax.lax.stop_gradient(sigma), (sigma / jax.lax.stop_gradient(sigma)) ** 2
    order = jnp.argsort(jax.lax.stop_gradient(values))
    values = values[order]
    fixed = jax.lax.stop_gradient(values)
    gaps = jnp.diff(fixed, prepend=-jnp.inf)

    opens_cluster = gaps > (_CUT + 1) * sigma
    start = fixed[_latest(opens_cluster)]
    position = (values - start) / sigma
    local = jnp.round(position)
    steps = jnp.where(opens_cluster, _CUT, jnp.diff(local, prepend=0.0))
    cell = jnp.cumsum(steps.astype(np.int32)) - _CUT + _REACH
    cut_out = jnp.where(opens_cluster[1:], jnp.diff(start) - (local[:-1] + _CUT) * sigma, 0)

    # The cells stay put under differentiation, so a change of σ enters as added variance.
    offset, variance = position - local, widening - jax.lax.stop_gradient(widening)
    powers = jnp.column_stack(
        [offset]
        + [
            offset**k + math.comb(k, 2) * offset ** (k - 2) * variance
            for k in range(2, _NUM_MOMENTS)
        ]
    )
    fixed_powers = jax.lax.stop_gradient(powers)
    points_so_far = jnp.searchsorted(cell, jnp.arange(num_cells), side="right")
    tie_start, ends_tie = _latest(gaps > 0), jnp.append(gaps[1:] > 0, True)

    def norm(weights: jax.Array) -> Estimate:
        weights = weights[order]
        running = jnp.pad(jnp.cumsum(weights[:-1]), 1)  # ends at exactly 0
        # Tied points are summed first, so that they cancel exactly, but each keeps its gradient.
        merged = jnp.where(ends_tie, running[1:] - running[tie_start], 0)
        terms = merged[:, None] * fixed_powers + weights[:, None] * (powers - fixed_powers)
        mass_so_far = jnp.pad(running[points_so_far], (_REACH + 1, 0))
        sums = _sums_by_cell(terms, cell, points_so_far)
        moments = jnp.column_stack([jnp.diff(mass_so_far[_REACH:]), sums])
        padded = jnp.pad(moments, ((_REACH, _REACH), (0, 0)))
        windows = jnp.hstack([padded[k : k + num_cells] for k in range(2 * _REACH + 1)])
        nearby = matmul(windows, _cdf_series().astype(values.dtype))
        difference = mass_so_far[:num_cells, None] + nearby
        # sign * value has slope 0 at 0, where abs has slope 1.
        area = (jnp.sign(difference) * difference).mean(axis=1).sum()
        value = sigma * area + jnp.sum(jnp.abs(running[1:-1]) * cut_out)
        return Estimate(value, jnp.zeros_like(value))

    return Solver(norm, norm, cell[-1] + _REACH < num_cells)


@per_platform
def _sums_by_cell(terms: jax.Array, cell: jax.Array, points_so_far: jax.Array) -> jax.Array:
    """Each cell's sum of (N, k) terms. A running sum would lose small cells beside large ones."""
    if runs_on_cpu():  # A scatter is fastest, but a GPU would add its floats in no fixed order.
        return jax.ops.segment_sum(terms, cell, len(points_so_far))
    reach = 1
    while reach < len(terms):
        same_cell = (cell[reach:] == cell[:-reach])[:, None]
        terms += jnp.pad(jnp.where(same_cell, terms[:-reach], 0), ((reach, 0), (0, 0)))
        reach *= 2
    occupied = jnp.diff(points_so_far, prepend=0) > 0
    return jnp.where(occupied[:, None], terms[points_so_far - 1], 0)


def _latest(flags: jax.Array) -> jax.Array:
    """The index of the last True at or before each position."""
    return jax.lax.cummax(jnp.where(flags, jnp.arange(len(flags)), 0))


def _cdf_series() -> np.ndarray:
    """What moment k of each cell in a window adds to the CDF at the middle cell's nodes."""
    nodes = (np.arange(_NODES_PER_CELL) + 0.5) / _NODES_PER_CELL - 0.5
    t = nodes - np.arange(-_REACH, _REACH + 1)[:, None]
    density = np.exp(-(t**2) / 2) / math.sqrt(2 * math.pi)
    series = [np.vectorize(math.erfc)(-t / math.sqrt(2)) / 2] + [
        -hermeval(t, [0] * (k - 1) + [1]) * density / math.factorial(k)
        for k in range(1, _NUM_MOMENTS)
    ]
    return np.stack(series, axis=1).reshape(-1, _NODES_PER_CELL)
