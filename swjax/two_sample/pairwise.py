"""Matrices over pairs of rows, and statistics of the weights that a split gives the rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from swjax.inputs import Pool
from swjax.permutation.bits import pad_to_multiple, unpack
from swjax.permutation.labels import Splits

_FEATURES_IN_PASS = 16
_BATCH_WEIGHTS = 2**22


def require_few_rows(test: str, pool: Pool, limit: int) -> None:
    if pool.n + pool.m > limit:
        raise ValueError(
            f"{test} compares all pairs of rows, so x and y may have {limit:,} rows together, "
            f"not {pool.n + pool.m:,}. Use sw_test or adaptive_test, whose cost is linear."
        )


def sum_over_features(term: Callable, a: jax.Array, b: jax.Array) -> jax.Array:
    """The sum of ``term(difference)`` over features, for each row of ``a`` and each of ``b``.

    Expanding a square into products would be faster, but would leave equal rows a rounding
    error apart.
    """
    width = min(a.shape[1], _FEATURES_IN_PASS)
    passes = [pad_to_multiple(rows.T, width, 0).reshape(-1, width, len(rows)) for rows in (a, b)]

    def add(total: jax.Array, features: list[jax.Array]) -> tuple[jax.Array, None]:
        return total + sum(term(u[:, None] - v[None]) for u, v in zip(*features, strict=True)), None

    return jax.lax.scan(add, jnp.zeros((len(a), len(b)), a.dtype), passes)[0]


def map_splits(
    statistic: Callable, labels: jax.Array, splits: Splits, dtype: jnp.dtype
) -> jax.Array:
    """``statistic(a, b)`` for each packed split; a and b are its sides' uniform weights."""

    def of_split(packed: jax.Array) -> jax.Array:
        first = unpack(packed, splits.n + splits.m).astype(dtype)
        return statistic(first / splits.n, (1 - first) / splits.m)

    batch = min(splits.total, max(64, _BATCH_WEIGHTS // (splits.n + splits.m)))
    return jax.lax.map(of_split, labels, batch_size=batch)
