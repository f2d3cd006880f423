"""A lower and an upper bound on W1σ, in any dimension.

Any 1-Lipschitz function gives a lower bound, and the smoothed flow of any coupling an upper
one. Where they are integrated by sampling, a concentration inequality moves them outwards.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from swjax.directions import slices_of
from swjax.inputs import Data, Pool, check_key, check_positive, pool_samples
from swjax.numerics import matmul
from swjax.results import short_repr
from swjax.smooth.coupling import BLOCK, couple, distances, potentials
from swjax.smooth.distance import are_identical
from swjax.smooth.estimate import TOLERANCE
from swjax.smooth.line import line_solver, most_cells
from swjax.smooth.solver import normalise_sigma
from swjax.smooth.weights import Contrast

_RISK = 1e-6  # the chance that sampling puts a bound on the wrong side
_WORK = 2**30  # about how many coordinates each sampled bound compares
_ASCENT_STEPS = 12


class SmoothBounds(NamedTuple):
    """Limits between which the smooth W1 distance of two samples lies."""

    low: jax.Array
    high: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


def smooth_w1_bounds(key: jax.Array, x: Data, y: Data, sigma: ArrayLike) -> SmoothBounds:
    """Bounds on ``smooth_w1(x, y, sigma)``, for any dimension, spread and σ.

    Each fails with probability below one in a million, over the key. They bound the distance
    between the samples; ``smooth_w1_interval`` is about their populations.

    Example:
        >>> import jax, swjax
        >>> x = jax.random.normal(jax.random.key(0), (100, 10))
        >>> y = x.repeat(2, axis=0) + 1
        >>> low, high = swjax.smooth_w1_bounds(jax.random.key(1), x, y, 1.0)
        >>> bool(3.1 < low <= 10**0.5 <= high < 3.2)
        True
    """
    key, pool = check_key(key), pool_samples(x, y)
    return _bounds(key, pool, normalise_sigma(pool, check_positive("sigma", sigma)))


@jax.jit
def _bounds(key: jax.Array, pool: Pool, sigma: jax.Array) -> SmoothBounds:
    pool, sigma = jax.lax.stop_gradient((pool, sigma))
    lower_key, upper_key = jax.random.split(key)
    direction, projected = _best_projection(pool, sigma)
    # Blocks of consecutive rows are then slabs, between which little mass has to move.
    x, y = (rows[jnp.argsort(slices_of(rows, direction))] for rows in (pool.x, pool.y))
    low = jnp.maximum(projected, _potential_bound(lower_key, pool._replace(x=x, y=y), sigma))
    high = _flow_bound(upper_key, x, y, sigma)

    rounding = 16 * jnp.finfo(low.dtype).eps * jnp.linalg.norm(pool.points, axis=1).mean()
    limits = jnp.stack([jnp.maximum(low - rounding, 0), high + rounding])
    limits = jnp.where(are_identical(pool), 0, limits)
    return SmoothBounds(*pool.restore(jnp.where(jnp.isnan(sigma), jnp.nan, limits)))


def _best_projection(pool: Pool, sigma: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A direction in which the samples differ much, and a bound from their W1σ along it."""
    contrast, points = Contrast(pool.n, pool.m), pool.points
    weights, num_cells = contrast.observed(), min(most_cells(len(points)), 8192)

    def along(direction: jax.Array) -> tuple[jax.Array, jax.Array]:
        solver = line_solver(slices_of(points, direction), sigma, num_cells)
        return solver.norm(weights).value / contrast.total, solver.fits

    def ascend(vector: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        length = jnp.linalg.norm(vector)
        direction = vector / jnp.where(length > 0, length, 1)
        (value, fits), slope = jax.value_and_grad(along, has_aux=True)(direction)
        return jnp.where(fits, slope, direction), (direction, jnp.where(fits, value, 0))

    shift = pool.x.mean(axis=0) - pool.y.mean(axis=0)
    farthest = points[jnp.linalg.norm(points, axis=1).argmax()]
    directions, values = jax.lax.map(
        lambda start: jax.lax.scan(ascend, start, length=_ASCENT_STEPS)[1],
        jnp.stack([shift, farthest]),
    )
    bound = jnp.maximum(values.max() * (1 - TOLERANCE[1]), jnp.linalg.norm(shift))
    return directions.reshape(-1, pool.dim)[values.argmax()], bound


def _potential_bound(key: jax.Array, pool: Pool, sigma: jax.Array) -> jax.Array:
    """The difference of the smoothed samples' means of the unsmoothed problem's potential."""
    x, y = (rows[:: -(-len(rows) // BLOCK)] for rows in (pool.x, pool.y))
    f, g = potentials(distances(x, y), *(jnp.full(len(r), 1 / len(r), r.dtype) for r in (x, y)))

    def potential(point: jax.Array) -> jax.Array:
        to_x, to_y = (jnp.linalg.norm(rows - point[None], axis=1) for rows in (x, y))
        return (jnp.min(to_y - g) - jnp.min(to_x - f)) / 2

    points = pool.points
    num_draws = max(1, min(2**17, _WORK // (x.size + y.size)) // len(points))

    def difference(index: jax.Array) -> jax.Array:
        noise = jax.random.normal(jax.random.fold_in(key, index), points.shape, points.dtype)
        values = jax.lax.map(potential, points + sigma * noise)
        return values[: pool.n].mean() - values[pool.n :].mean()

    # The mean is a Lipschitz function of Gaussian noise, so it has sub-Gaussian tails.
    deviation = sigma / (Contrast(pool.n, pool.m).rate * math.sqrt(num_draws))
    mean = jax.lax.map(difference, jnp.arange(num_draws)).mean()
    rounding = 4 * jnp.finfo(mean.dtype).eps * (jnp.abs(f).max() + jnp.abs(g).max())
    return mean - deviation * math.sqrt(2 * math.log(1 / _RISK)) - rounding


def _flow_bound(key: jax.Array, x: jax.Array, y: jax.Array, sigma: jax.Array) -> jax.Array:
    """A coupling's cost, times the share of its flow that does not cancel when smoothed."""
    source, target, mass = couple(x, y)
    moves = y[target] - x[source]
    lengths = jnp.linalg.norm(moves, axis=1)
    headings = moves / jnp.where(lengths > 0, lengths, 1)[:, None]
    midpoints, costs = x[source] + moves / 2, mass * lengths
    # W1σ falls as σ grows, so a smaller σ is safe, and this one keeps the data above rounding.
    sigma = jnp.minimum(sigma, 1e3)
    halves, running_cost = lengths / sigma / 2, jnp.cumsum(costs)

    def share_left(key: jax.Array) -> jax.Array:
        """The size of the net flow over that of its parts, at a point drawn from the parts."""
        uniform_key, noise_key = jax.random.split(key)
        which, how_far = jax.random.uniform(uniform_key, (2,), x.dtype)
        move = jnp.argmax(running_cost >= (1 - which) * running_cost[-1])
        step = (how_far - 0.5) * moves[move]
        noise = jax.random.normal(noise_key, step.shape, x.dtype)
        offsets = (midpoints[move][None] - midpoints + step[None]) / sigma + noise[None]
        along = jnp.sum(offsets * headings, axis=1)
        across = jnp.sum((offsets - along[:, None] * headings) ** 2, axis=1)
        passing = mass * _normal_mass(along, halves)
        shares = jax.nn.softmax(jnp.log(passing) - across / 2)
        return jnp.linalg.norm(matmul(shares, headings))

    num_draws = min(max(_WORK // (len(moves) * (x.shape[1] + 32)) // 64, 8), 256) * 64
    batch = 16 if moves.size < 2**20 else None
    shares = jax.lax.map(share_left, jax.random.split(key, num_draws), batch_size=batch)
    # The empirical Bernstein inequality for values in [0, 1] (Maurer and Pontil, 2009).
    level = math.log(2 / _RISK)
    slack = jnp.sqrt(2 * shares.var(ddof=1) * level / num_draws) + 7 / 3 * level / (num_draws - 1)
    share = shares.mean() + slack
    # Where rounding hides σ beside the moves, nothing is assumed to cancel.
    resolved = halves.max() < 1e-3 / jnp.finfo(x.dtype).eps
    return costs.sum() * jnp.where(resolved & (share < 1), share, 1)


def _normal_mass(centre: jax.Array, half_width: jax.Array) -> jax.Array:
    """The standard normal's mass on an interval, without cancellation when it is short."""
    near = -jnp.abs(centre)
    short = 2 * half_width * jax.scipy.stats.norm.pdf(near)
    return jnp.where(half_width < 0.01, short, ndtr(near + half_width) - ndtr(near - half_width))
