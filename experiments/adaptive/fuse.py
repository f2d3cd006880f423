"""MMD-FUSE (Biggs, Schrab and Gretton 2023), as a peer for the adaptive test."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import swjax

dot = partial(jnp.dot, precision="highest")


def bandwidths(distances: jax.Array) -> jax.Array:
    """Ten, from half the 5% quantile of the distances between rows to twice the 95% one."""
    pairs = distances[np.triu_indices(len(distances), 1)].astype(jnp.float32)
    ordered = jnp.sort(pairs.view(jnp.int32)).view(jnp.float32)  # integers sort faster
    # Repeated rows could make the low quantile zero.
    zeros = jnp.sum(ordered == 0)
    low, high = (ordered[zeros + (q * (len(pairs) - zeros)).astype(int)] for q in (0.05, 0.95))
    return jnp.linspace(low / 2, 2 * high, 10)


def fused_mmd(rows: jax.Array, in_x: jax.Array, smaller: int) -> jax.Array:
    """The soft maximum of normalised MMDs, over Gaussian and Laplace kernels."""
    first, size = in_x.astype(rows.dtype), len(rows)
    n, m, off_diagonal = first.sum(), size - first.sum(), 1 - jnp.eye(size, dtype=rows.dtype)
    pairs_in_smaller = smaller * (smaller - 1.0)

    def normalised_mmd(exponents: jax.Array) -> jax.Array:
        gram = jnp.exp(-exponents) * off_diagonal
        norm = jnp.sqrt(jnp.sum(gram**2) / pairs_in_smaller)
        # A constant off the diagonal cancels in the unbiased MMD², and would cost digits.
        gram -= gram.sum() / (size * (size - 1.0)) * off_diagonal
        within_first = jnp.sum(dot(first, gram) * first)
        across = dot(first, gram.sum(axis=1)) - within_first
        within_second = gram.sum() - within_first - 2 * across
        mmd = within_first / (n * (n - 1)) + within_second / (m * (m - 1)) - 2 * across / (n * m)
        # The paper multiplies by the root of this. The authors' code, whose power is the one to
        # match, multiplies by all of it, which makes the soft maximum nearly a hard one.
        return mmd / norm * pairs_in_smaller

    def from_row(row: jax.Array) -> tuple[jax.Array, jax.Array]:
        moves = rows.T - row[:, None]
        return jnp.linalg.norm(moves, axis=0), jnp.abs(moves).sum(axis=0)

    euclidean, manhattan = jax.lax.map(from_row, rows)
    gaussian = jax.lax.map(
        lambda h: normalised_mmd((euclidean / h) ** 2 / 2), bandwidths(euclidean)
    )
    laplace = jax.lax.map(lambda h: normalised_mmd(2**0.5 * manhattan / h), bandwidths(manhattan))
    return jax.nn.logsumexp(jnp.concatenate([gaussian, laplace]), b=1 / 20)


@partial(jax.jit, static_argnames="stop_after")
def mmd_fuse(
    key: jax.Array, x: jax.Array, y: jax.Array, stop_after: int | None = None
) -> swjax.TwoSampleResult:
    statistic = partial(fused_mmd, smaller=min(len(x), len(y)))
    return swjax.permutation_test(key, x, y, statistic, stop_after=stop_after)
