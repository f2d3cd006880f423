"""The projected Wasserstein test of Wang, Gao and Xie (2021), calibrated by permutation."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from swjax.core.compilation import compiled
from swjax.core.edge import on_host, public, require, working_in
from swjax.core.labels import Labels
from swjax.core.numerics import Array
from swjax.core.platforms import unbatched_on_cpu
from swjax.core.xp import matmul
from swjax.inputs import Data, capacity_for, check_count, check_fixed_probability
from swjax.permutation.decision import TwoSampleResult
from swjax.permutation.design import Design
from swjax.permutation.engine import run_test
from swjax.permutation.holdout import Holdout, deal_slots, plan_holdout
from swjax.permutation.layout import Layout
from swjax.permutation.plan import Plan, plan_test
from swjax.permutation.statistic import Evaluation, Shuffled, Statistic
from swjax.two_sample.pairwise import ADVICE, squared_distances
from swjax.wasserstein.directions import orthogonal_directions

MAX_ROWS, _MAX_RANK = 4_000, 1024
_FIT_STEPS, _SINKHORN_STEPS = 40, 20
# The largest cost over the entropy weight: as sharp as keeps float32's scalings finite.
_SHARPNESS = 64


@public
def projected_wasserstein_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    rank: int = 3,
    train_fraction: float = 0.5,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
    design: Design | None = None,
    stop_after: int | None = None,
) -> TwoSampleResult:
    """Fit a projection on part of the data, and test the rest by its transport cost there.

    The statistic is the entropic squared-Euclidean cost between the projected held-out rows.
    Only those rows are permuted, so the level is exact.

    Args:
        key: A PRNG key, for the split, the starting frame and the permutations.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 4,000.
        rank: The dimension to project to, or d if that is smaller.
        train_fraction: The share of each sample's units that fits the projection.
        alpha, num_permutations, design, stop_after: As for ``sw_test``.

    Example:
        >>> import jax, swjax
        >>> x, y = jax.random.normal(jax.random.key(1), (2, 40, 10))
        >>> bool(swjax.projected_wasserstein_test(jax.random.key(0), x, y + 1).reject)
        True
    """
    rank = check_count("rank", rank, maximum=_MAX_RANK)
    fraction = check_fixed_probability("train_fraction", train_fraction)
    plan = plan_test(
        key, x, y, design, alpha, num_permutations, stop_after, max_rows=MAX_ROWS, advice=ADVICE
    )
    pool, layout = plan.pool(power=2), plan.layout.padded(plan.capacity)
    slots = plan_holdout(layout, fraction)
    can_split = require(
        slots.train_x.any() & slots.train_y.any() & (slots.held.num_splits() > 1),
        f"x or y is too small to split: train_fraction={fraction:g} leaves one part with no rows "
        "of both samples to compare. Use sw_test, which holds no data out.",
    )
    plan = plan._replace(valid=plan.valid & can_split).with_layout(slots.held)

    room = tuple(_room_for(plan, mask) for mask in (slots.train_x, slots.train_y, slots.held.mask))
    with working_in(pool.rows.dtype):
        arguments = on_host((plan.key, pool.rows, layout, slots))
        rows, held_out = on_host(_fit_and_project(*arguments, min(rank, pool.dim), room))
    restore = partial(pool.restore, degree=2)
    plan = plan._replace(layout=held_out)
    return run_test(plan, EntropicCost(), rows, restore=restore, imprecise=pool.imprecise)


@dataclass(frozen=True)
class EntropicCost(Statistic):
    """The cost of the Sinkhorn plan between the two sides of a split."""

    degree = 1.0  # between one law's samples it falls more slowly than a squared length

    def init(self, key: jax.Array, pooled: Shuffled, settings: None) -> tuple[jax.Array, ...]:
        costs = squared_distances(pooled.rows, pooled.rows)
        mean = jnp.mean(costs, where=pooled.mask[:, None] & pooled.mask)
        return costs, _gibbs_kernel(costs), mean

    def evaluate(self, state: tuple[jax.Array, ...], labels: Labels) -> Evaluation:
        costs, kernel, mean = state
        values = _transport_cost(costs, kernel, *labels.weights(costs.dtype))
        # Each Sinkhorn step adds its own rounding.
        return Evaluation(values, jnp.finfo(costs.dtype).eps * (256 * values[0] + 8 * mean))


def _room_for(plan: Plan, slots: Array) -> int:
    """A capacity that holds the rows in these slots."""
    return plan.capacity if plan.scheme.clustered else capacity_for(slots.sum(), plan.capacity)


@compiled("rank", "room")
def _fit_and_project(
    key: jax.Array,
    rows: jax.Array,
    layout: Layout,
    slots: Holdout,
    rank: int,
    room: tuple[int, ...],
) -> tuple[jax.Array, Layout]:
    """The held-out rows in the frame that the others fit, and their layout."""
    slot = deal_slots(key, layout, slots)

    def rows_in(chosen: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
        """The rows in these slots, padded with copies so that no distance is new."""
        chosen = layout.mask & chosen[slot]
        index = jnp.argsort(~chosen)[:size]
        return jnp.where(chosen[index], index, index[0]), chosen[index]

    (x, in_x), (y, in_y), (held, mask) = map(
        rows_in, (slots.train_x, slots.train_y, slots.held.mask), room
    )
    start = orthogonal_directions(key, rank, rows.shape[1]).T.astype(rows.dtype)
    a, b = (mask[:, None] / mask.sum().astype(rows.dtype) for mask in (in_x, in_y))
    frame = _fit_frame(start, rows[x], rows[y], a, b)
    units = slots.held.remaining[: len(held)], slots.held.quota[: len(held)]
    return matmul(rows[held], frame), Layout(mask, slots.held.unit[slot[held]], *units)


def _fit_frame(
    start: jax.Array, x: jax.Array, y: jax.Array, a: jax.Array, b: jax.Array
) -> jax.Array:
    """Raise the transport cost between x and y, weighted by a and b, over orthonormal frames."""
    optimizer = optax.sgd(optax.linear_schedule(2.0, 0.2, _FIT_STEPS))

    def loss(frame: jax.Array) -> jax.Array:
        costs = squared_distances(matmul(x, frame), matmul(y, frame))
        # At the best plan only the costs move. The logarithm frees the step size from units.
        cost = _transport_cost(costs, _gibbs_kernel(jax.lax.stop_gradient(costs)), a, b)
        return -jnp.log(cost[0] + 1e-30)

    def step(_: jax.Array, state: tuple) -> tuple:
        frame, optimizer_state = state
        update, optimizer_state = optimizer.update(jax.grad(loss)(frame), optimizer_state)
        frame, _ = unbatched_on_cpu(jnp.linalg.qr)(optax.apply_updates(frame, update))
        return frame, optimizer_state

    return jax.lax.fori_loop(0, _FIT_STEPS, step, (start, optimizer.init(start)))[0]


def _gibbs_kernel(costs: jax.Array) -> jax.Array:
    return jnp.exp(-_SHARPNESS * costs / jnp.where(costs.max() > 0, costs.max(), 1))


def _transport_cost(costs: jax.Array, kernel: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """The cost of the plan between each column of a and of b, after a fixed number of steps."""

    def step(_: jax.Array, scalings: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        u = a / matmul(kernel, scalings[1])
        return u, b / matmul(kernel.T, u)

    u, v = jax.lax.fori_loop(0, _SINKHORN_STEPS, step, (a, b))
    return jnp.sum(u * matmul(kernel * costs, v), axis=0)
