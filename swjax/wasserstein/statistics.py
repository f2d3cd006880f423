"""The sliced cost under splits that the user chooses."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.edge import as_result, public, require, working_in
from swjax.core.labels import Labels, pack
from swjax.core.numerics import Array
from swjax.core.powers import absolute_power
from swjax.inputs import (
    Data,
    Pool,
    check_exponent,
    check_size,
    pad_rows,
    pair_samples,
    pool_pair,
    read_array,
    read_samples,
)
from swjax.wasserstein.directions import check_directions
from swjax.wasserstein.kernel import Kernel, sliced_norms
from swjax.wasserstein.matching import match_uniform
from swjax.wasserstein.measures import restore_power
from swjax.wasserstein.slicing import Problem, sliced_distance


@public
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
    p = check_exponent(p)
    pair = pair_samples(read_samples({"x": x, "y": y}))
    pool = pool_pair(pair, power=p, for_distance=True)
    directions = check_directions(directions, pool.dim, pair.names).astype(pool.rows.dtype)
    n, m = int(pool.n), int(pool.m)
    in_x, valid = _check_labels(labels, n, m)
    kernel = Kernel(p, n == m, len(directions))
    words = pack(pad_rows(in_x.T, len(pool.rows)))
    with working_in(pool.rows.dtype):
        distances = _differentiable_distances(kernel, n, m, pool, directions, words, in_x)
    return as_result(restore_power(distances, pool.exponent, pool.valid & valid, p))


def cost_in_user_units(pool: Pool, p: float, distances: Array) -> Array:
    """Turn distances in normalised units into costs in the user's."""
    with np.errstate(over="ignore"):
        return absolute_power(pool.restore(distances), p)


@compiled("kernel")
def _distances(kernel: Kernel, pool: Pool, directions: jax.Array, words: jax.Array) -> jax.Array:
    units, numbers = jnp.arange(len(pool.rows)), jnp.arange(words.shape[1])
    labels = Labels(words, units, pool.mask, pool.n[None], pool.m[None], numbers)
    norms = sliced_norms(
        kernel,
        pool.rows,
        labels,
        directions,
        0,
        len(directions),
        jnp.zeros(len(numbers), pool.rows.dtype),
    )
    return norms / len(directions) ** (1 / kernel.p)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _differentiable_distances(
    kernel: Kernel, n: int, m: int, pool: Pool, directions: Array, words: Array, in_x: Array
) -> jax.Array:
    return _distances(kernel, pool, directions, words)


@_differentiable_distances.defjvp
def _distances_jvp(kernel: Kernel, n: int, m: int, primals: tuple, tangents: tuple) -> tuple:
    """The kernel's loops have no derivative, so for one each split is sorted on its own."""
    pool, directions, _, in_x = primals
    matching = match_uniform(n, m, pool.rows.dtype)

    def of_splits(rows: jax.Array, directions: jax.Array) -> jax.Array:
        def of_split(in_x: jax.Array) -> jax.Array:
            samples = jnp.split(rows[jnp.argsort(~in_x)], [n])
            problem = Problem(samples, [None, None], matching, directions)
            return sliced_distance(problem, len(directions), kernel.p)

        return jax.lax.map(jax.checkpoint(of_split), in_x)

    return jax.jvp(of_splits, (pool.rows, directions), (tangents[0].rows, tangents[1]))


def _check_labels(labels: Data, n: int, m: int) -> tuple[Array, Array]:
    """The labels as booleans, and which traced rows of them are splits."""
    array = read_array("labels", labels)
    if array.ndim != 2 or array.shape[1] != n + m or len(array) == 0:
        raise ValueError(f"labels must have shape (num, {n + m}), not {array.shape}.")
    check_size("labels", *array.shape)
    valid = ((array == 1).sum(axis=1) == n) & ((array == 0).sum(axis=1) == m)
    require(
        valid.all(),
        lambda: (
            f"Each row of labels must hold {n} True and {m} False, "
            f"but row {valid.argmin()} does not."
        ),
    )
    # The kernel would search for ever in a row with too few labels of one kind.
    return xp.where(valid[:, None], array == 1, np.arange(n + m) < n), valid
