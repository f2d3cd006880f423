"""The maximum mean discrepancy test of Gretton et al. (2012), calibrated by permutation."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from swjax.inputs import Data, Pool, check_choice, check_key, check_positive, pool_samples
from swjax.numerics import float_bits, matmul
from swjax.permutation.decision import TwoSampleResult, decide
from swjax.permutation.labels import Splits, plan_splits
from swjax.two_sample.pairwise import map_splits, require_few_rows, sum_over_features

MAX_ROWS = 10_000


def mmd_test(
    key: jax.Array,
    x: Data,
    y: Data,
    *,
    kernel: str = "gaussian",
    bandwidth: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    num_permutations: int = 999,
) -> TwoSampleResult:
    """Test whether ``x`` and ``y`` come from one distribution, by the plug-in MMD².

    Args:
        key: A PRNG key, for the permutations.
        x, y: Samples of shape (n, d) and (m, d), with n + m at most 10,000.
        kernel: ``"linear"`` for x·y, ``"gaussian"`` for exp(-‖x-y‖²/2h²), or ``"laplace"``
            for exp(-‖x-y‖/h), with Euclidean norms.
        bandwidth: h, in the data's units. By default the median of the positive distances
            between pooled rows.
        alpha: The level.
        num_permutations: How many random splits to draw.

    Example:
        >>> import jax, swjax
        >>> swjax.mmd_test(jax.random.key(0), [1, 1, 1, 1], [3, 3, 3, 3], kernel="linear")
        TwoSampleResult(statistic=4, pvalue=0.02857, reject=True, ...)
    """
    key, pool = check_key(key), pool_samples(x, y)
    kernel = check_choice("kernel", kernel, ("linear", "gaussian", "laplace"))
    require_few_rows("mmd_test", pool, MAX_ROWS)
    splits, alpha = plan_splits(pool.n, pool.m, num_permutations, alpha)
    if bandwidth is not None:
        if kernel == "linear":
            raise ValueError("The linear kernel has no bandwidth; leave it out.")
        bandwidth = pool.normalise(check_positive("bandwidth", bandwidth))
    return _mmd_test(key, pool, bandwidth, alpha, splits, kernel)


@partial(jax.jit, static_argnames=("splits", "kernel"))
def _mmd_test(
    key: jax.Array,
    pool: Pool,
    bandwidth: jax.Array | None,
    alpha: ArrayLike,
    splits: Splits,
    kernel: str,
) -> TwoSampleResult:
    gram = _gram(pool.points, kernel, bandwidth)
    # The weights sum to zero, so centring changes no statistic; it keeps the partial sums small.
    means = gram.mean(axis=0, keepdims=True)
    gram = gram - means - means.T + means.mean()

    def squared_mmd(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.maximum(matmul(matmul(a - b, gram), a - b), 0)

    statistics = map_splits(squared_mmd, splits.packed(key), splits, gram.dtype)
    sum_error = 8 * jnp.abs(gram).mean() * (1 / pool.n + 1 / pool.m) ** 0.5
    tolerance = jnp.finfo(gram.dtype).eps * (sum_error + 32 * statistics[0])
    restore = partial(pool.restore, degree=2 if kernel == "linear" else 0)
    return decide(statistics, alpha, tolerance=tolerance, exact=splits.exact, restore=restore)


def _gram(points: jax.Array, kernel: str, bandwidth: jax.Array | None) -> jax.Array:
    """The kernel between all rows, up to a constant."""
    if kernel == "linear":
        points = points - points.mean(axis=0, keepdims=True)
        return matmul(points, points.T)
    # In units of a typical row, so that one huge value cannot make the others' squares vanish.
    unit = jnp.maximum(_median_of_positive(jnp.abs(points).max(axis=1)), 1e-37)
    points = jnp.clip(points / unit, -1e16, 1e16)
    distances = jnp.sqrt(sum_over_features(jnp.square, points, points))
    width = _median_of_positive(distances) if bandwidth is None else bandwidth / unit
    scaled = distances / jnp.maximum(width, jnp.finfo(points.dtype).tiny)
    # Less 1, so that a wide kernel keeps its digits.
    return jnp.expm1(-(scaled**2) / 2 if kernel == "gaussian" else -scaled)


def _median_of_positive(distances: jax.Array) -> jax.Array:
    """0 if none is positive, where any bandwidth gives the same kernel."""
    # Non-negative floats are in the order of their bits, and integers sort faster.
    ordered = jnp.sort(float_bits(distances).ravel(), stable=False)
    middle = jnp.sum(ordered == 0) + distances.size - 1
    pair = ordered.at[jnp.stack([middle // 2, (middle + 1) // 2])].get(mode="clip")
    return pair.view(distances.dtype).mean()
