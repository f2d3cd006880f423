"""MMD-FUSE (Biggs, Schrab and Gretton 2023), as a peer for the adaptive test."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import swjax
from swjax.inputs import pool_samples
from swjax.numerics import matmul
from swjax.permutation.decision import decide
from swjax.permutation.labels import Splits
from swjax.two_sample.pairwise import sum_over_features


def bandwidths(distances: jax.Array) -> jax.Array:
    """Ten, from half the 5% quantile of the distances between rows to twice the 95% one."""
    pairs = distances[np.triu_indices(len(distances), 1)]
    ordered = jnp.sort(pairs.view(jnp.int32)).view(jnp.float32)  # integers sort faster
    # Repeated rows could make the low quantile zero.
    zeros = jnp.sum(ordered == 0)
    low, high = (ordered[zeros + (q * (len(pairs) - zeros)).astype(int)] for q in (0.05, 0.95))
    return jnp.linspace(low / 2, 2 * high, 10)


@partial(jax.jit, static_argnames="num_permutations")
def mmd_fuse(
    key: jax.Array, x: jax.Array, y: jax.Array, num_permutations: int = 999
) -> swjax.TwoSampleResult:
    pool = pool_samples(x, y)
    n, m, points = pool.n, pool.m, pool.points.astype(jnp.float32)
    splits = Splits(n, m, num_permutations)
    first = splits.labels(key).astype(points.dtype)
    pairs_in_smaller = min(n, m) * (min(n, m) - 1.0)

    def normalised_mmd(exponents: jax.Array) -> jax.Array:
        gram = jnp.exp(-exponents) * (1 - jnp.eye(n + m, dtype=points.dtype))
        norm = jnp.sqrt(jnp.sum(gram**2) / pairs_in_smaller)
        # A constant off the diagonal cancels in the unbiased MMD², and would cost digits.
        gram -= gram.sum() / ((n + m) * (n + m - 1.0)) * (1 - jnp.eye(n + m, dtype=points.dtype))
        within_first = jnp.sum(matmul(first, gram) * first, axis=1)
        across = matmul(first, gram.sum(axis=1)) - within_first
        within_second = gram.sum() - within_first - 2 * across
        mmd = (
            within_first / (n * (n - 1.0))
            + within_second / (m * (m - 1.0))
            - 2 * across / (1.0 * n * m)
        )
        # The paper multiplies by the root of this. The authors' code, whose power is the one to
        # match, multiplies by all of it, which makes the soft maximum nearly a hard one.
        return mmd / norm * pairs_in_smaller

    euclidean = jnp.sqrt(sum_over_features(jnp.square, points, points))
    manhattan = sum_over_features(jnp.abs, points, points)
    gaussian = jax.lax.map(
        lambda h: normalised_mmd((euclidean / h) ** 2 / 2), bandwidths(euclidean)
    )
    laplace = jax.lax.map(lambda h: normalised_mmd(2**0.5 * manhattan / h), bandwidths(manhattan))
    fused = jax.nn.logsumexp(jnp.concatenate([gaussian, laplace]), axis=0, b=1 / 20)
    return decide(fused, 0.05, tolerance=1e-6, exact=splits.exact, restore=lambda value: value)
