"""The sliced Wasserstein permutation test: Algorithm 1 of Tran and Schreuder (2026)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from swjax.devices import check_mesh, entered, replicate
from swjax.directions import check_directions, uniform_directions
from swjax.inputs import Data, Pool, check_count, check_exponent, check_key, is_traced, pool_samples
from swjax.permutation.decision import TwoSampleResult, decide
from swjax.permutation.kernel import sliced_distances
from swjax.permutation.labels import Splits, plan_splits
from swjax.permutation.statistics import cost_in_user_units

# docs/benchmarks.md has the measurements behind these two.
FEWEST_PROJECTIONS, MOST_PROJECTIONS = 256, 1024
# A row this many times farther out than the central ones can hide them in a sum of squares.
_FLOAT32_RANGE, _FLOAT64_RANGE = 300, 1e8


def sw_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    p: float = 2,
    num_projections: int | None = None,
    directions: Data = None,
    mesh: Mesh | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
) -> TwoSampleResult:
    """Test whether ``x`` and ``y`` come from one distribution, by their sliced Wasserstein cost.

    The level is exact at every sample size. When there are at most ``num_permutations + 1``
    ways to split the pooled rows, all of them are used.

    Args:
        key: A PRNG key, for the directions and the permutations.
        x, y: Samples of shape (n, d) and (m, d).
        p: The order of the cost SW_p^p, any real number of at least 1.
        num_projections: How many uniform directions to draw. By default the size of the
            smaller sample, kept between 256 and 1,024; one direction serves when d is 1.
        directions: (L, d) directions to use instead. They must not depend on which rows
            are in x and which in y.
        mesh: Devices to spread the directions over.
        alpha: The level.
        num_permutations: How many random splits to draw.

    Example:
        >>> import jax, swjax
        >>> swjax.sw_test(jax.random.key(0), range(20), range(100, 120), num_permutations=99)
        TwoSampleResult(statistic=1e+04, pvalue=0.01, reject=True, ...)
    """
    key, p, pool = check_key(key), check_exponent(p), pool_samples(x, y)
    splits, alpha = plan_splits(pool.n, pool.m, num_permutations, alpha)
    if directions is None:
        count = _count(pool, num_projections)
    else:
        directions = check_directions(directions, pool.dim)
        count = len(directions)
        if num_projections not in (None, count):
            raise ValueError(f"num_projections is {num_projections}, but directions has {count}.")
    mesh = check_mesh(mesh)
    with entered(mesh):
        result = _sw_test(*replicate(mesh, (key, pool, directions, alpha)), count, splits, p, mesh)
    if is_traced(result) or not _lost_in_rounding(
        pool, result.null_distribution, result.statistic, _FLOAT32_RANGE
    ):
        return result
    drawn = _draw(key, directions, count, pool.dim, splits)
    return _again_in_float64(x, y, pool, drawn, alpha, splits, p)


def _count(pool: Pool, num_projections: int | None) -> int:
    if num_projections is None:
        num_projections = min(max(min(pool.n, pool.m), FEWEST_PROJECTIONS), MOST_PROJECTIONS)
    count = check_count("num_projections", num_projections)
    return count if pool.dim > 1 else 1


@partial(jax.jit, static_argnames=("count", "splits", "p", "mesh"))
def _sw_test(
    key: jax.Array,
    pool: Pool,
    directions: jax.Array | None,
    alpha: ArrayLike,
    count: int,
    splits: Splits,
    p: float,
    mesh: Mesh | None,
) -> TwoSampleResult:
    distances, tolerance = _distances(
        pool, *_draw(key, directions, count, pool.dim, splits), p, mesh
    )
    restore = partial(cost_in_user_units, pool, p)
    return decide(distances, alpha, tolerance=tolerance, exact=splits.exact, restore=restore)


def _draw(
    key: jax.Array, directions: jax.Array | None, count: int, dim: int, splits: Splits
) -> tuple[jax.Array, jax.Array]:
    direction_key, label_key = jax.random.split(key)
    if directions is None:
        directions = uniform_directions(direction_key, count, dim)
    return directions, splits.packed(label_key)


@partial(jax.jit, static_argnames=("p", "mesh"))
def _distances(
    pool: Pool, directions: jax.Array, labels: jax.Array, p: float, mesh: Mesh | None
) -> tuple[jax.Array, jax.Array]:
    """SW_p for each split, and its rounding error."""
    distances = sliced_distances(pool.points, directions, labels, pool.n, p, mesh)
    # Rounding moves each projection by a share of its size, and the sums by a share of theirs.
    size = jnp.sqrt(jnp.sum((directions**2).mean(axis=0) * (pool.points**2).mean(axis=0)))
    return distances, jnp.finfo(distances.dtype).eps * (2 * size + 16 * distances[0])


def _lost_in_rounding(pool: Pool, null: Any, observed: Any, widest: float) -> bool:
    """Whether many splits tie because far rows drown the rest, not because values repeat."""
    if np.sum(np.asarray(null) == np.asarray(observed)) <= 2:
        return False
    sizes = np.abs(np.concatenate([pool.x, pool.y])).max(axis=1)
    return bool(sizes.any() and sizes.max() > widest * np.quantile(sizes[sizes > 0], 0.1))


def _again_in_float64(
    x: Data, y: Data, pool: Pool, drawn: tuple, alpha: ArrayLike, splits: Splits, p: float
) -> TwoSampleResult:
    directions, labels = jax.device_get(drawn)
    with jax.enable_x64():
        wide = pool_samples(x, y)
        distances, tolerance = jax.device_get(
            _distances(wide, directions.astype(float), labels, p, None)
        )
    # Differences from the observed distance keep their digits when they are narrowed.
    gaps = np.where(np.abs(distances - distances[0]) <= tolerance, 0, distances - distances[0])
    if _lost_in_rounding(wide, gaps, 0, _FLOAT64_RANGE):
        raise ValueError(
            "Some rows lie so far from the rest that even float64 cannot rank the permutations. "
            "Remove sentinel or fill values, or use adaptive_test, which is robust to them."
        )

    def restore(gap: jax.Array) -> jax.Array:
        return cost_in_user_units(pool, p, float(distances[0]) + gap)

    return decide(jnp.asarray(gaps), alpha, tolerance=0, exact=splits.exact, restore=restore)
