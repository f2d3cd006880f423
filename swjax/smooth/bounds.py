"""A lower and an upper bound on W1σ, in any dimension.

Any 1-Lipschitz function gives a lower bound, and the smoothed flow of any coupling an upper
one. Where they are integrated by sampling, a concentration inequality moves them outwards.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, on_host, public, short_repr, working_in
from swjax.core.numerics import Array, default_float, map_in_batches
from swjax.core.platforms import per_platform, sized
from swjax.core.powers import norm
from swjax.core.randomness import Purpose, private_key
from swjax.core.xp import matmul
from swjax.inputs import Data, check_key, check_positive, pad_rows, size_class
from swjax.smooth.cloud import Cloud, pool_cloud, read_pair
from swjax.smooth.coupling import BLOCK, Blocks, couple, distances, potentials, split_in_blocks
from swjax.smooth.distance import are_identical
from swjax.smooth.estimate import TOLERANCE
from swjax.smooth.line import line_solver, most_cells
from swjax.smooth.weights import contrast_of
from swjax.wasserstein.directions import slices_of

_RISK = 1e-6  # the chance that sampling puts a bound on the wrong side
_WORK = 2**30  # about how many coordinates each sampled bound compares
_ASCENT_STEPS = 12
_BATCH_VALUES = 0, 2**27  # A CPU is fastest with one point at a time.


class SmoothBounds(NamedTuple):
    """Limits between which the smooth W1 distance of two samples lies."""

    low: jax.Array
    high: jax.Array

    def __repr__(self) -> str:
        return short_repr(self)


@public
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
    key, pair, sigma = check_key(key), read_pair(x, y), check_positive("sigma", sigma)
    pool, cloud = pool_cloud(pair, sigma, for_distance=True)
    # The shapes set the number of draws, so a traced call pads as an eager one does.
    n, m = sizes = int(pool.n), int(pool.m)
    capacities = [size_class(size) for size in sizes]
    samples = [
        Cloud(pad_rows(rows, capacity), np.arange(capacity) < len(rows), cloud.sigma)
        for rows, capacity in zip((pool.rows[:n], pool.rows[n : n + m]), capacities, strict=True)
    ]
    # Outwards, so that they still hold once they are rounded to the default type.
    widening = (1 + np.finfo(default_float()).eps * np.array([-2, 2])).astype(pool.rows.dtype)
    with working_in(pool.rows.dtype):
        limits = on_host(_bounds(on_host(key), *samples, split_in_blocks(sizes, capacities)))
    identical = are_identical(pair) & (cloud.sigma > 0)
    limits = xp.where(identical, 0, limits * widening)
    return as_result(SmoothBounds(*pool.restore(limits)))


@compiled()
@per_platform
def _bounds(key: jax.Array, x: Cloud, y: Cloud, blocks: list[Blocks]) -> jax.Array:
    x, y = jax.lax.stop_gradient((x, y))
    lower_key, upper_key = jax.random.split(private_key(key, Purpose.NOISE))
    direction, projected = _best_projection(x, y)
    # Blocks of consecutive rows are then slabs, between which little mass has to move.
    x, y = (_sorted_along(direction, sample) for sample in (x, y))
    low = jnp.maximum(projected, _potential_bound(lower_key, x, y))
    high = _flow_bound(upper_key, x.rows, y.rows, blocks, x.sigma)

    rounding = 8 * jnp.finfo(low.dtype).eps * (x.mean_length() + y.mean_length())
    limits = jnp.stack([jnp.maximum(low - rounding, 0), high + rounding])
    return jnp.where(jnp.isnan(x.sigma), jnp.nan, limits)


def _sorted_along(direction: jax.Array, sample: Cloud) -> Cloud:
    order = jnp.argsort(jnp.where(sample.mask, slices_of(sample.rows, direction), jnp.inf))
    return sample._replace(rows=sample.rows[order])


def _best_projection(x: Cloud, y: Cloud) -> tuple[jax.Array, jax.Array]:
    """A direction in which the samples differ much, and a bound from their W1σ along it."""
    contrast, points = contrast_of(x.size, y.size), jnp.concatenate([x.points, y.points])
    weights = jnp.concatenate([x.mask * contrast.first, y.mask * -contrast.second])
    sigma, num_cells = x.sigma, min(most_cells(len(points)), 8192)

    def along(direction: jax.Array) -> tuple[jax.Array, jax.Array]:
        solver = line_solver(slices_of(points, direction), sigma, num_cells)
        return solver.norm(weights).value / contrast.total, solver.fits

    def ascend(vector: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        length = jnp.linalg.norm(vector)
        direction = vector / jnp.where(length > 0, length, 1)
        (value, fits), slope = jax.value_and_grad(along, has_aux=True)(direction)
        return jnp.where(fits, slope, direction), (direction, jnp.where(fits, value, 0))

    shift = x.mean(x.rows.T) - y.mean(y.rows.T)
    farthest = points[jnp.linalg.norm(points, axis=1).argmax()]
    directions, values = jax.lax.map(
        lambda start: jax.lax.scan(ascend, start, length=_ASCENT_STEPS)[1],
        jnp.stack([shift, farthest]),
    )
    bound = jnp.maximum(values.max() * (1 - TOLERANCE[1]), norm(shift, 2, axis=0))
    return directions.reshape(-1, len(shift))[values.argmax()], bound


def _potential_bound(key: jax.Array, x: Cloud, y: Cloud) -> jax.Array:
    """The difference of the smoothed samples' means of the unsmoothed problem's potential."""
    (few_x, a), (few_y, b) = _thinned(x), _thinned(y)
    f, g = potentials(distances(few_x, few_y), a, b)

    def potential(point: jax.Array) -> jax.Array:
        to_x, to_y = (jnp.linalg.norm(rows - point[None], axis=1) for rows in (few_x, few_y))
        return (jnp.min(to_y - g) - jnp.min(to_x - f)) / 2

    points, sigma = jnp.concatenate([x.rows, y.rows]), x.sigma
    num_draws = max(1, min(2**17, _WORK // (few_x.size + few_y.size)) // len(points))

    batch = sized(*_BATCH_VALUES) // (few_x.size + few_y.size)

    def difference(index: jax.Array) -> jax.Array:
        noise = jax.random.normal(jax.random.fold_in(key, index), points.shape, points.dtype)
        values = map_in_batches(potential, points + sigma * noise, batch)
        return x.mean(values[: len(x.rows)]) - y.mean(values[len(x.rows) :])

    # The mean is a Lipschitz function of Gaussian noise, so it has sub-Gaussian tails.
    deviation = sigma * jnp.sqrt((1 / x.size + 1 / y.size) / num_draws)
    mean = map_in_batches(difference, jnp.arange(num_draws), batch // len(points)).mean()
    rounding = 4 * jnp.finfo(mean.dtype).eps * (jnp.abs(f).max() + jnp.abs(g).max())
    return mean - deviation * math.sqrt(2 * math.log(1 / _RISK)) - rounding


def _thinned(sample: Cloud) -> tuple[jax.Array, jax.Array]:
    """At most a block of evenly spaced rows, and their masses."""
    step = -(-len(sample.rows) // BLOCK)
    mask = sample.mask[::step].astype(sample.rows.dtype)
    return sample.points[::step], mask / mask.sum()


def _flow_bound(
    key: jax.Array, x: jax.Array, y: jax.Array, blocks: list[Blocks], sigma: Array
) -> jax.Array:
    """A coupling's cost, times the share of its flow that does not cancel when smoothed."""
    source, target, mass = couple(x, y, *blocks)
    moves = y[target] - x[source]
    lengths = jnp.where(mass > 0, norm(moves, 2, axis=1), 0)
    headings = moves / jnp.where(lengths > 0, lengths, jnp.inf)[:, None]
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
    batch = sized(16 if moves.size < 2**20 else 1, _BATCH_VALUES[1] // moves.size)
    shares = map_in_batches(share_left, jax.random.split(key, num_draws), batch)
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
