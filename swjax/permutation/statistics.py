"""The sliced cost under splits that the user chooses."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from swjax.directions import check_directions
from swjax.distances import absolute_power
from swjax.inputs import Data, Pool, check_exponent, is_traced, pool_samples, read_array
from swjax.permutation.bits import count_ones, leading_ones, pack
from swjax.permutation.kernel import sliced_distances


def permutation_statistics(
    x: Data, y: Data, directions: Data, labels: Data, *, p: float = 2
) -> jax.Array:
    """The sliced cost SW_p^p between the two sides of each split of the pooled rows.

    Args:
        x, y: Samples of shape (n, d) and (m, d), pooled with the rows of x first.
        directions: (L, d) directions.
        labels: (num, n + m) booleans with n True in each row, as from ``random_labels``.
        p: The order, any real number of at least 1.

    Returns:
        (num,) costs.

    Example:
        >>> import swjax
        >>> labels = [[True, True, False, False], [True, False, True, False]]
        >>> swjax.permutation_statistics([0, 1], [4, 5], [[1]], labels, p=1).tolist()
        [4.0, 1.0]
    """
    p, pool = check_exponent(p), pool_samples(x, y)
    return _statistics(pool, check_directions(directions, pool.dim), _check_labels(labels, pool), p)


def cost_in_user_units(pool: Pool, p: float, distances: jax.Array) -> jax.Array:
    """Turn distances in normalised units into costs in the user's."""
    return absolute_power(pool.restore(distances), p)


@partial(jax.jit, static_argnames="p")
def _statistics(pool: Pool, directions: jax.Array, labels: jax.Array, p: float) -> jax.Array:
    packed = pack(labels == 1)
    valid = (count_ones(packed).sum(axis=1) == pool.n) & ((labels == 0).sum(axis=1) == pool.m)
    # The kernel would search for ever in a traced row with too few labels of one kind.
    packed = jnp.where(valid[:, None], packed, leading_ones(pool.n, packed.shape[1])[None])
    distances = sliced_distances(pool.points, directions, packed, pool.n, p)
    return jnp.where(valid, cost_in_user_units(pool, p, distances), jnp.nan)


def _check_labels(labels: Data, pool: Pool) -> Data:
    array = read_array("labels", labels)
    if array.ndim != 2 or array.shape[1] != pool.n + pool.m or len(array) == 0:
        raise ValueError(f"labels must have shape (num, {pool.n + pool.m}), not {array.shape}.")
    if is_traced(array):
        return array
    array = np.asarray(array)
    wrong = ((array == 1).sum(axis=1) != pool.n) | ((array == 0).sum(axis=1) != pool.m)
    if wrong.any():
        raise ValueError(
            f"Each row of labels must hold {pool.n} True and {pool.m} False, "
            f"but row {wrong.argmax()} does not."
        )
    return array.astype(bool)
