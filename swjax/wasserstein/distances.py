"""Exact one-dimensional and sliced Wasserstein costs.

A *cost* is W_p^p, and a *distance* is its p-th root.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from swjax.directions import MOST_DIRECTIONS, check_directions
from swjax.inputs import (
    Data,
    Pool,
    as_result,
    check_count,
    check_exponent,
    check_key,
    on_host,
    pad_rows,
    size_class,
    working_in,
)
from swjax.numerics import is_traced, standard_promotion
from swjax.wasserstein.matching import Matching, match_uniform, match_weighted
from swjax.wasserstein.means import power_mean
from swjax.wasserstein.measures import Measures, read_measures, restore_power
from swjax.wasserstein.slicing import Problem, sliced_distance


@standard_promotion
def wasserstein_1d_cost(
    u: Data, v: Data, *, p: float = 2, u_weights: Data = None, v_weights: Data = None
) -> jax.Array:
    """The cost W_p^p between two weighted samples on the line, by exact quantile matching.

    Args:
        u, v: The values, of any two lengths and in any order.
        p: The order, any real number of at least 1.
        u_weights, v_weights: A non-negative weight for each value, equal by default. Each
            set is divided by its sum, and a value of weight 0 is left out.

    Example:
        >>> import swjax
        >>> float(swjax.wasserstein_1d_cost([0], [3]))
        9.0
        >>> round(float(swjax.wasserstein_1d_cost([1, 0], [0], p=1, u_weights=[0.9, 0.1])), 6)
        0.9
    """
    p = check_exponent(p)
    # On a line the work is one sort, so a plain call stays in NumPy's float64.
    measures = read_measures({"u": u, "v": v}, (u_weights, v_weights), dtype=np.float64)
    if measures.dim != 1:
        raise ValueError(
            f"u and v must be one-dimensional, but they have {measures.dim} features; "
            "use sliced_wasserstein_cost."
        )
    if measures.plain:
        return _result(measures, _distance_on_a_line(measures, p), p)
    return _result(measures, _distance(measures, np.ones((1, 1), np.float32), 1, p), p)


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
    measures = read_measures({"x": x, "y": y}, (x_weights, y_weights), directions)
    directions = check_directions(directions, measures.dim, measures.names)
    directions = directions.astype(measures.samples[0].dtype)
    return _result(measures, _distance(measures, directions, len(directions), p), p)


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
    measures = read_measures({"x": x, "y": y}, (x_weights, y_weights), key)
    return _result(measures, _distance(measures, key, num if measures.dim > 1 else 1, p), 1)


def is_blurred(distance: Any, pool: Pool, source: Any) -> Any:
    """Whether a distance is lost in the rounding of far rows, on these directions or a key's.

    This is for intervals and tests; a loss keeps its value, which is right to that rounding. The
    gate has given a plain call float64 for such data, so only traced ones are blurred.
    """
    # On a line, values that arrived in this type are only subtracted, which loses nothing.
    if pool.rows.dtype == np.float64 or (pool.dim == 1 and is_traced(pool.rows)):
        return np.False_
    is_key = jnp.issubdtype(source.dtype, jax.dtypes.prng_key)
    squares = 1 / pool.dim if is_key else (source**2).mean(axis=0)
    typical = ((squares * pool.rows**2).sum() / pool.real.sum()) ** 0.5
    return pool.strained & (distance < 100 * np.finfo(pool.rows.dtype).eps * typical)


def _distance(measures: Measures, source: Any, num: int, p: float) -> Any:
    """SW_p in the measures' unit, on directions that are given or drawn from a key."""
    samples, dtype = measures.samples, measures.samples[0].dtype
    n, m = map(len, samples)
    sizes = [size_class(size) if measures.plain else size for size in (n, m)]
    weights, matching = measures.weights, None
    if weights is None:
        weights = [np.ones(n, dtype), np.ones(m, dtype)]
        if n == m:
            matching = Matching(None, None, pad_rows(weights[0] / n, sizes[0]))
        else:
            first, second, mass = match_uniform(n, m)
            pieces = sum(sizes) if measures.plain else len(mass)
            matching = Matching(*(pad_rows(a, pieces) for a in (first, second, mass.astype(dtype))))
    if measures.plain:
        samples, weights = (list(map(pad_rows, both, sizes)) for both in (samples, weights))
    with working_in(dtype):
        return on_host(
            sliced_distance(on_host(Problem(samples, weights, matching, source)), num, p)
        )


def _distance_on_a_line(measures: Measures, p: float) -> np.ndarray:
    u, v = (rows[:, 0] for rows in measures.samples)
    if measures.weights is None:
        u, v, matching = np.sort(u), np.sort(v), match_uniform(len(u), len(v))
    else:
        u_order, v_order = np.argsort(u), np.argsort(v)
        u, v = u[u_order], v[v_order]
        matching = match_weighted(measures.weights[0][u_order], measures.weights[1][v_order])
    return power_mean(matching.moves(u, v), matching.mass, p)


def _result(measures: Measures, distance: Any, power: float) -> jax.Array:
    return as_result(restore_power(distance, measures.exponent, measures.valid, power))
