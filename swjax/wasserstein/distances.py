"""Exact one-dimensional and sliced Wasserstein costs.

A *cost* is W_p^p, and a *distance* is its p-th root.
"""

import jax

from swjax.core.edge import as_result, public
from swjax.core.numerics import Array
from swjax.inputs import Data, check_count, check_exponent, check_key
from swjax.wasserstein.directions import MOST_DIRECTIONS, check_directions
from swjax.wasserstein.measures import (
    Measures,
    distance_on_a_line,
    distance_on_slices,
    read_measures,
    restore_power,
)


@public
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
    measures = read_measures({"u": u, "v": v}, (u_weights, v_weights))
    if measures.dim != 1:
        raise ValueError(
            f"u and v must be one-dimensional, but they have {measures.dim} features; "
            "use sliced_wasserstein_cost."
        )
    return _result(measures, distance_on_a_line(measures, p), p)


@public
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
    measures = read_measures({"x": x, "y": y}, (x_weights, y_weights))
    directions = check_directions(directions, measures.dim, measures.names)
    return _result(measures, distance_on_slices(measures, directions, len(directions), p), p)


@public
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
    measures = read_measures({"x": x, "y": y}, (x_weights, y_weights))
    return _result(
        measures, distance_on_slices(measures, key, num if measures.dim > 1 else 1, p), 1
    )


def _result(measures: Measures, distance: Array, power: float) -> jax.Array:
    return as_result(restore_power(distance, measures.exponent, measures.valid, power))
