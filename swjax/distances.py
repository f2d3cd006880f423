"""Exact one-dimensional and sliced Wasserstein costs.

A *cost* is W_p^p, and a *distance* is its p-th root.
"""

from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.directions import check_directions, slices_of, uniform_directions
from swjax.inputs import (
    Data,
    Pool,
    check_count,
    check_exponent,
    check_key,
    default_float,
    is_traced,
    pool_samples,
    read_sample,
    times_power_of_two,
)
from swjax.numerics import float_bits

# Directions are taken in batches of about this many projected values.
_BATCH_VALUES = 2**24


class _Matching(NamedTuple):
    """The pieces on which two quantile functions are constant: an index in each, and a mass."""

    first: Any
    second: Any
    mass: Any


class _ScaledCost(NamedTuple):
    """The cost ``mean * longest**p``, kept apart so that no p makes it overflow or vanish."""

    mean: jax.Array
    longest: jax.Array


def wasserstein_1d_cost(
    u: Data, v: Data, *, p: float = 2, u_weights: Data = None, v_weights: Data = None
) -> jax.Array:
    """The cost W_p^p between two weighted samples on the line, by exact quantile matching.

    Args:
        u, v: The values, of any two lengths and in any order.
        p: The order, any real number of at least 1.
        u_weights, v_weights: A non-negative weight for each value, equal by default. Each
            set is divided by its sum.

    Example:
        >>> import swjax
        >>> float(swjax.wasserstein_1d_cost([0], [3]))
        9.0
        >>> round(float(swjax.wasserstein_1d_cost([1, 0], [0], p=1, u_weights=[0.9, 0.1])), 6)
        0.9
    """
    p, pool = check_exponent(p), pool_samples(u, v, names=("u", "v"))
    if pool.dim != 1:
        raise ValueError(
            f"u and v must be one-dimensional, but they have {pool.dim} features; "
            "use sliced_wasserstein_cost."
        )
    if u_weights is None and v_weights is None:
        return _sliced_cost(pool, np.ones((1, 1), default_float()), p)
    weights = (
        _check_weights("u_weights", u_weights, pool.n),
        _check_weights("v_weights", v_weights, pool.m),
    )
    # Centre where the mass is: rows of weight zero may be padding, far from the data.
    xp = jnp if is_traced(weights) else np
    running = xp.cumsum(xp.concatenate([w / w.sum() for w in weights]))
    pool = pool_samples(u, v, centre_rows=xp.searchsorted(running, np.linspace(0.1, 1.9, 31)))
    # On the host the weights add up in float64, which long samples need.
    match = _match_on_device if is_traced(pool, weights) else partial(_match_weighted, np)
    return _matched_cost(pool, match(pool.x[:, 0], pool.y[:, 0], *weights), p)


def sliced_wasserstein_cost(x: Data, y: Data, directions: Data, *, p: float = 2) -> jax.Array:
    """The mean of W_p^p between the projections of ``x`` and ``y`` on (num, d) directions.

    Example:
        >>> import swjax
        >>> float(swjax.sliced_wasserstein_cost([[0, 0]], [[3, 4]], [[1, 0], [0, 1]]))
        12.5
    """
    p, pool = check_exponent(p), pool_samples(x, y)
    return _sliced_cost(pool, check_directions(directions, pool.dim), p)


def sliced_wasserstein_distance(
    key: jax.Array, x: Data, y: Data, *, p: float = 2, num_projections: int = 256
) -> jax.Array:
    """The distance SW_p, the p-th root of the cost on ``num_projections`` uniform directions.

    Example:
        >>> import jax, swjax
        >>> float(swjax.sliced_wasserstein_distance(jax.random.key(0), [0], [3]))
        3.0
    """
    key, p, pool = check_key(key), check_exponent(p), pool_samples(x, y)
    num = check_count("num_projections", num_projections)
    return _sliced_distance(key, pool, num if pool.dim > 1 else 1, p)


def absolute_power(moves: jax.Array, p: float) -> jax.Array:
    """``|moves|**p``, by multiplication where p is whole."""
    if p == 2:
        return moves * moves
    return jnp.abs(moves) ** (int(p) if p == int(p) else p)


def norm(lengths: jax.Array, p: float, axis: int) -> jax.Array:
    """The p-norm of non-negative lengths, scaled so that no power overflows or vanishes."""
    longest = lengths.max(axis=axis, keepdims=True)
    relative = lengths / jnp.where(longest > 0, longest, 1)
    return longest.squeeze(axis) * absolute_power(relative, p).sum(axis=axis) ** (1 / p)


def sort_with_order(slices: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The last axis sorted, and its order."""
    # On a CPU, XLA sorts the floats' bits as integers three times as fast as the floats.
    bits = float_bits(slices)
    keys = jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    positions = jax.lax.broadcasted_iota(np.int32, slices.shape, slices.ndim - 1)
    order = jax.lax.sort((keys, positions), num_keys=1, is_stable=False)[1]
    return jnp.take_along_axis(slices, order, axis=-1, mode="promise_in_bounds"), order


def _scaled_sliced_cost(pool: Pool, directions: jax.Array, p: float) -> _ScaledCost:
    """The sliced cost of a pool, in its normalised units."""
    first, second, mass = _match_uniform(pool.n, pool.m)

    def along(direction: jax.Array) -> _ScaledCost:
        u, v = (sort_with_order(slices_of(rows, direction))[0] for rows in (pool.x, pool.y))
        return _scaled_cost(u - v if pool.n == pool.m else u[first] - v[second], mass, p)

    batch = min(len(directions), max(1, _BATCH_VALUES // (pool.n + pool.m)))
    means, longest = jax.lax.map(along, directions, batch_size=batch)
    return _scaled_cost(longest, means / len(directions), p)


@partial(jax.jit, static_argnames="p")
def _sliced_cost(pool: Pool, directions: jax.Array, p: float) -> jax.Array:
    return _restore_cost(pool, _scaled_sliced_cost(pool, directions, p), p)


@partial(jax.jit, static_argnames="p")
def _matched_cost(pool: Pool, matching: _Matching, p: float) -> jax.Array:
    moves = pool.x[matching.first, 0] - pool.y[matching.second, 0]
    return _restore_cost(pool, _scaled_cost(moves, matching.mass, p), p)


@partial(jax.jit, static_argnames=("num", "p"))
def _sliced_distance(key: jax.Array, pool: Pool, num: int, p: float) -> jax.Array:
    mean, longest = _scaled_sliced_cost(pool, uniform_directions(key, num, pool.dim), p)
    # The root has no slope at 0, where the samples are equal; take the subgradient 0.
    return pool.restore(jnp.where(mean > 0, mean, 1) ** (1 / p) * longest)


def _scaled_cost(moves: jax.Array, mass: Any, p: float) -> _ScaledCost:
    longest = jax.lax.stop_gradient(jnp.where(mass > 0, jnp.abs(moves), 0).max())
    relative = moves / jnp.where(longest > 0, longest, 1)
    # A move without mass may be far longer than the others; keep 0 * inf out of the sum.
    terms = jnp.minimum(absolute_power(relative, p), jnp.finfo(moves.dtype).max)
    return _ScaledCost(jnp.sum(mass * terms), longest)


def _restore_cost(pool: Pool, cost: _ScaledCost, p: float) -> jax.Array:
    fraction, exponent = jnp.frexp(cost.longest)
    exponent = (exponent + pool.exponent).astype(fraction.dtype)
    if p < 64:
        value = times_power_of_two(cost.mean * fraction**p, exponent * p)
    else:  # even the fraction's power could vanish
        value = times_power_of_two(cost.mean, (exponent + jnp.log2(fraction)) * p)
    return pool.restore(value, degree=0)


def _match_uniform(n: int, m: int) -> _Matching:
    """Equal weights: the steps fall on multiples of 1 / (n * m), counted in int64."""
    if n == m:
        return _Matching(None, None, 1 / n)
    edges = np.union1d(np.arange(n + 1, dtype=np.int64) * m, np.arange(m + 1, dtype=np.int64) * n)
    mass = (np.diff(edges) / (n * m)).astype(default_float())
    return _Matching(edges[:-1] // m, edges[:-1] // n, mass)


def _match_weighted(xp: ModuleType, u: Any, v: Any, u_weights: Any, v_weights: Any) -> _Matching:
    """Each half is matched from its own end, since a sum near 1 would lose a small weight."""
    orders = [xp.argsort(xp.asarray(values)) for values in (u, v)]
    lower = _match_half(xp, orders, (u_weights, v_weights))
    upper = _match_half(xp, [order[::-1] for order in orders], (u_weights, v_weights))
    return _Matching(*(xp.concatenate(halves) for halves in zip(lower, upper, strict=True)))


def _match_half(xp: ModuleType, orders: list[Any], weights: tuple[Any, Any]) -> _Matching:
    sums = [xp.cumsum(w[order]) for w, order in zip(weights, orders, strict=True)]
    edges = xp.concatenate([running / running[-1] for running in sums])
    merged = xp.argsort(edges, stable=True)
    # A piece belongs to the first value of each sample whose step has not been passed yet.
    from_u = (merged < len(orders[0])).astype(merged.dtype)
    passed_u = xp.cumsum(from_u) - from_u
    passed_v = xp.arange(len(edges)) - passed_u
    return _Matching(
        orders[0][xp.minimum(passed_u, len(orders[0]) - 1)],
        orders[1][xp.minimum(passed_v, len(orders[1]) - 1)],
        xp.diff(xp.minimum(edges[merged], 0.5), prepend=0.0),
    )


_match_on_device = jax.jit(partial(_match_weighted, jnp))


def _check_weights(name: str, weights: Data, count: int) -> Any:
    if weights is None:
        return np.ones(count)
    column = read_sample(weights, name)
    if column.shape != (count, 1):
        raise ValueError(f"{name} must have shape ({count},), not {np.shape(weights)}.")
    weights = column[:, 0]
    if is_traced(weights):
        weights = jnp.where(weights.min() >= 0, weights, jnp.nan)
    elif weights.min() < 0:
        raise ValueError(f"{name} has a negative weight in row {np.argmax(weights < 0)}.")
    elif weights.max() == 0:
        raise ValueError(f"{name} sum to zero; at least one must be positive.")
    return weights / weights.max()
