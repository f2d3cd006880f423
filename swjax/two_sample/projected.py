"""The projected Wasserstein test of Wang, Gao and Xie (2021), calibrated by permutation."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from swjax.directions import orthogonal_directions
from swjax.inputs import Data, Pool, check_count, check_fixed_probability, check_key, pool_samples
from swjax.numerics import matmul
from swjax.permutation.decision import TwoSampleResult, decide
from swjax.permutation.labels import Splits, plan_splits
from swjax.two_sample.pairwise import map_splits, require_few_rows, sum_over_features

MAX_ROWS = 4_000
_FIT_STEPS, _SINKHORN_STEPS = 40, 20
# The largest cost over the entropy weight: as sharp as keeps float32's scalings finite.
_SHARPNESS = 64


def projected_wasserstein_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    rank: int = 3,
    train_fraction: float = 0.5,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
) -> TwoSampleResult:
    """Fit a projection on part of the data, and test the rest by its transport cost there.

    The statistic is the entropic squared-Euclidean cost between the projected held-out rows.
    Only those rows are permuted, so the level is exact.

    Args:
        key: A PRNG key, for the split, the starting frame and the permutations.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 4,000.
        rank: The dimension to project to, or d if that is smaller.
        train_fraction: The share of each sample, drawn at random, that fits the projection.
        alpha: The level.
        num_permutations: How many random splits to draw.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 40, 10))
        >>> bool(swjax.projected_wasserstein_test(jax.random.key(0), x, y + 1).reject)
        True
    """
    key, pool = check_key(key), pool_samples(x, y)
    rank = min(check_count("rank", rank), pool.dim)
    fraction = check_fixed_probability("train_fraction", train_fraction)
    require_few_rows("projected_wasserstein_test", pool, MAX_ROWS)
    held_out = _held_out("x", pool.n, fraction), _held_out("y", pool.m, fraction)
    splits, alpha = plan_splits(*held_out, num_permutations, alpha)
    return _projected_test(key, pool, alpha, splits, rank)


def _held_out(name: str, size: int, fraction: float) -> int:
    train = round(fraction * size)
    if not 0 < train < size:
        raise ValueError(
            f"{name} is too small to split: train_fraction={fraction:g} of its {size} rows leaves "
            "one part empty. Use sw_test, which holds no data out."
        )
    return size - train


@partial(jax.jit, static_argnames=("splits", "rank"))
def _projected_test(
    key: jax.Array, pool: Pool, alpha: ArrayLike, splits: Splits, rank: int
) -> TwoSampleResult:
    x_key, y_key, frame_key, label_key = jax.random.split(key, 4)
    x, y = jax.random.permutation(x_key, pool.x), jax.random.permutation(y_key, pool.y)
    start = orthogonal_directions(frame_key, rank, pool.dim).T
    frame = _fit_frame(start, x[splits.n :], y[splits.m :])

    held_out = matmul(jnp.concatenate([x[: splits.n], y[: splits.m]]), frame)
    costs = sum_over_features(jnp.square, held_out, held_out)
    kernel = _gibbs_kernel(costs)
    statistics = map_splits(
        partial(_transport_cost, costs, kernel), splits.packed(label_key), splits, costs.dtype
    )
    # Each Sinkhorn step adds its own rounding.
    tolerance = jnp.finfo(costs.dtype).eps * (256 * statistics[0] + 8 * costs.mean())
    restore = partial(pool.restore, degree=2)
    return decide(statistics, alpha, tolerance=tolerance, exact=splits.exact, restore=restore)


def _fit_frame(start: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Raise the transport cost over orthonormal (d, rank) frames."""
    a, b = (jnp.full(len(rows), 1 / len(rows), rows.dtype) for rows in (x, y))
    optimizer = optax.sgd(optax.linear_schedule(2.0, 0.2, _FIT_STEPS))

    def loss(frame: jax.Array) -> jax.Array:
        costs = sum_over_features(jnp.square, matmul(x, frame), matmul(y, frame))
        # At the best plan only the costs move. The logarithm frees the step size from units.
        cost = _transport_cost(costs, _gibbs_kernel(jax.lax.stop_gradient(costs)), a, b)
        return -jnp.log(cost + 1e-30)

    def step(_: jax.Array, state: tuple) -> tuple:
        frame, optimizer_state = state
        update, optimizer_state = optimizer.update(jax.grad(loss)(frame), optimizer_state)
        return jnp.linalg.qr(optax.apply_updates(frame, update))[0], optimizer_state

    return jax.lax.fori_loop(0, _FIT_STEPS, step, (start, optimizer.init(start)))[0]


def _gibbs_kernel(costs: jax.Array) -> jax.Array:
    return jnp.exp(-_SHARPNESS * costs / jnp.where(costs.max() > 0, costs.max(), 1))


def _transport_cost(costs: jax.Array, kernel: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """The cost of the plan between weights a and b after a fixed number of Sinkhorn steps."""

    def step(_: jax.Array, scalings: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        u = a / matmul(kernel, scalings[1])
        return u, b / matmul(u, kernel)

    u, v = jax.lax.fori_loop(0, _SINKHORN_STEPS, step, (a, b))
    return matmul(matmul(u, kernel * costs), v)
