"""Exact one-dimensional and sliced Wasserstein costs.

A *cost* is W_p^p, and a *distance* is its p-th root.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.compilation import compiled
from swjax.directions import MOST_DIRECTIONS, check_directions, directions_at, slices_of
from swjax.inputs import (
    Data,
    Pool,
    as_result,
    capacity_for,
    check_count,
    check_exponent,
    check_key,
    is_plain,
    on_host,
    pad_rows,
    pool_samples,
    read_weights,
    working_in,
)
from swjax.numerics import (
    absolute_power,
    even_share,
    is_traced,
    namespace,
    numpy_or_jit,
    standard_promotion,
    times_power_of_two,
)
from swjax.randomness import Purpose, private_key
from swjax.sorting import sort_with_order
from swjax.wasserstein.matching import Matching, match_uniform, match_weighted

# Directions are taken in batches of about this many projected values.
_BATCH_VALUES = 2**22


class _ScaledCost(NamedTuple):
    """The cost ``mean * longest**p``, kept apart so that no p makes it overflow or vanish."""

    mean: Any
    longest: Any


@standard_promotion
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
    p = check_exponent(p)
    # On a line the work is one sort, so a plain call stays in NumPy's float64.
    pool, _ = pool_samples(u, v, u_weights, v_weights, names=("u", "v"), dtype=np.float64)
    if pool.dim != 1:
        raise ValueError(
            f"u and v must be one-dimensional, but they have {pool.dim} features; "
            "use sliced_wasserstein_cost."
        )
    n, m = int(pool.n), int(pool.m)
    (first, u_order), (second, v_order) = (
        sort_with_order(pool.rows[part, 0]) for part in (slice(n), slice(n, n + m))
    )
    if u_weights is None and v_weights is None:
        matching = match_uniform(n, m)
    else:
        weights = (
            read_weights("u_weights", u_weights, n),
            read_weights("v_weights", v_weights, m),
        )
        xp = namespace(weights, pool)
        matching = match_weighted(xp.asarray(weights[0])[u_order], xp.asarray(weights[1])[v_order])
    cost = _unless_blurred(_matched_cost(first, second, matching, p), pool, np.ones((1, 1)), p)
    return as_result(_restore_cost(pool, cost, p))


@standard_promotion
def sliced_wasserstein_cost(
    x: Data,
    y: Data,
    directions: Data,
    *,
    p: float = 2,
    x_weights: Data = None,
    y_weights: Data = None,
) -> jax.Array:
    """The mean of W_p^p between the projections of ``x`` and ``y`` on (num, d) directions.

    The weights are for the rows, as in ``wasserstein_1d_cost``.

    Example:
        >>> import swjax
        >>> float(swjax.sliced_wasserstein_cost([[0, 0]], [[3, 4]], [[1, 0], [0, 1]]))
        12.5
    """
    p = check_exponent(p)
    pool, names = pool_samples(x, y, directions, x_weights, y_weights)
    directions = check_directions(directions, pool.dim, names).astype(pool.rows.dtype)
    cost = _sliced_cost(pool, directions, len(directions), p, x_weights, y_weights)
    return as_result(_restore_cost(pool, cost, p))


@standard_promotion
def sliced_wasserstein_distance(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    p: float = 2,
    num_projections: int = 256,
    x_weights: Data = None,
    y_weights: Data = None,
) -> jax.Array:
    """The distance SW_p, the p-th root of the cost on ``num_projections`` uniform directions.

    The weights are for the rows, as in ``wasserstein_1d_cost``.

    Example:
        >>> import jax, swjax
        >>> float(swjax.sliced_wasserstein_distance(jax.random.key(0), [0], [3]))
        3.0
    """
    key, p = check_key(key), check_exponent(p)
    num = check_count("num_projections", num_projections, maximum=MOST_DIRECTIONS)
    pool, _ = pool_samples(x, y, key, x_weights, y_weights)
    mean, longest = _sliced_cost(pool, key, num if pool.dim > 1 else 1, p, x_weights, y_weights)
    # The root has no slope at 0, where the samples are equal; take the subgradient 0.
    return as_result(pool.restore((mean + (mean == 0)) ** (1 / p) * longest))


def is_blurred(distance: Any, pool: Pool, source: Any) -> Any:
    """Whether a distance is lost in the rounding of far rows, on these directions or a key's.

    The gate has given a plain call float64 for such data, so this is for traced ones.
    """
    # On a line, values that arrived in this type are only subtracted, which loses nothing.
    if pool.rows.dtype == np.float64 or (pool.dim == 1 and is_traced(pool.rows)):
        return np.False_
    is_key = jnp.issubdtype(source.dtype, jax.dtypes.prng_key)
    squares = 1 / pool.dim if is_key else (source**2).mean(axis=0)
    typical = ((squares * pool.rows**2).sum() / pool.real.sum()) ** 0.5
    return pool.strained & (distance < 100 * np.finfo(pool.rows.dtype).eps * typical)


def _unless_blurred(cost: _ScaledCost, pool: Pool, source: Any, p: float) -> _ScaledCost:
    # A product, so that the gradient is NaN too.
    blurred = is_blurred(cost.mean ** (1 / p) * cost.longest, pool, source)
    kept = namespace(blurred).where(blurred, np.nan, 1).astype(cost.mean.dtype)
    return _ScaledCost(cost.mean * kept, cost.longest * kept)


def _sliced_cost(
    pool: Pool, source: Any, num: int, p: float, x_weights: Data, y_weights: Data
) -> _ScaledCost:
    """The cost in normalised units, on directions that are given or drawn from a key."""
    n, m, plain = int(pool.n), int(pool.m), is_plain(pool, source, x_weights, y_weights)
    sizes = [capacity_for(size, plain) for size in (n, m)]
    samples = [
        pad_rows(rows, size)
        for rows, size in zip((pool.rows[:n], pool.rows[n : n + m]), sizes, strict=True)
    ]
    if x_weights is None and y_weights is None:
        first, second, mass = match_uniform(n, m)
        pieces = sum(sizes) if plain else len(mass)
        masses: Any = Matching(
            *(pad_rows(a, pieces) for a in (first, second, mass.astype(pool.rows.dtype)))
        )
    else:
        weights = read_weights("x_weights", x_weights, n), read_weights("y_weights", y_weights, m)
        masses = [pad_rows(*own, pool.rows.dtype) for own in zip(weights, sizes, strict=True)]
    with working_in(pool.rows.dtype):
        arguments = on_host((samples, np.array([n, m], np.int32), masses, source))
        mean, longest = on_host(_over_directions(*arguments, num, p))
    if plain:
        return _ScaledCost(mean.astype(np.float64), longest.astype(np.float64))
    return _unless_blurred(_ScaledCost(mean, longest), pool, source, p)


@compiled("num", "p")
def _over_directions(
    samples: list[jax.Array],
    sizes: jax.Array,
    masses: Matching | list[jax.Array],
    source: jax.Array,
    num: int,
    p: float,
) -> _ScaledCost:
    """``masses`` are the samples' weights, or for equal ones the matching that all slices share."""
    if jnp.issubdtype(source.dtype, jax.dtypes.prng_key):
        source = private_key(source, Purpose.DIRECTIONS)
    dim = samples[0].shape[1]
    batch = even_share(num, _BATCH_VALUES // max(sum(map(len, samples)), dim))

    def of_batch(numbers: jax.Array) -> _ScaledCost:
        directions = directions_at(source, numbers, dim)
        (u, u_order), (v, v_order) = (
            sort_with_order(
                jnp.where(jnp.arange(len(rows)) < size, slices_of(rows, directions), jnp.inf)
            )
            for rows, size in zip(samples, sizes, strict=True)
        )
        if isinstance(masses, Matching):
            means, longest = jax.vmap(partial(_matched_cost, matching=masses, p=p))(u, v)
        else:
            matchings = jax.vmap(match_weighted)(masses[0][u_order], masses[1][v_order])
            u, v = (jnp.where(jnp.isinf(values), 0, values) for values in (u, v))
            means, longest = jax.vmap(partial(_matched_cost, p=p))(u, v, matchings)
        return _ScaledCost(jnp.where(numbers < num, means / num, 0), longest)

    numbers = jnp.arange(num + -num % batch).reshape(-1, batch)
    # A gradient sorts each batch again, which is cheaper than keeping them all.
    means, longest = (
        of_batch(numbers[0]) if num == batch else jax.lax.map(jax.checkpoint(of_batch), numbers)
    )
    return _scaled_cost(longest.ravel(), means.ravel(), p)


@numpy_or_jit("p")
def _matched_cost(u: Any, v: Any, matching: Matching, p: float) -> _ScaledCost:
    """The cost between sorted values."""
    return _scaled_cost(u[matching.first] - v[matching.second], matching.mass, p)


def _scaled_cost(moves: Any, mass: Any, p: float) -> _ScaledCost:
    xp = namespace(moves, mass)
    longest = xp.where(mass > 0, abs(moves), 0).max()
    longest = jax.lax.stop_gradient(longest) if xp is jnp else longest
    # A move without mass may be far longer than the others; keep 0 * inf out of the sum.
    with np.errstate(over="ignore"):
        terms = absolute_power(moves / xp.where(longest > 0, longest, 1), p)
    return _ScaledCost(xp.sum(mass * xp.minimum(terms, np.finfo(moves.dtype).max)), longest)


@numpy_or_jit("p")
def _restore_cost(pool: Pool, cost: _ScaledCost, p: float) -> Any:
    xp = namespace(cost.mean)
    fraction, exponent = xp.frexp(cost.longest)
    exponent = (exponent + pool.exponent).astype(fraction.dtype)
    if p < 64:
        value = times_power_of_two(cost.mean * fraction**p, exponent * p)
    else:  # even the fraction's power could vanish
        value = times_power_of_two(cost.mean, (exponent + xp.log2(xp.maximum(fraction, 0.5))) * p)
    return pool.restore(value, degree=0)
