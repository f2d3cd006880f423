"""The pooled rows as views see them: shuffled, along the last axis, and with no labels."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Index, Tree, even_share, pad_to_multiple
from swjax.core.xp import gather, matmul
from swjax.two_sample.adaptive.columns import Columns, Values

# Views are fitted to a bounded number of rows and columns, which keeps the time linear in both.
REFERENCE_ROWS, PAIRED_COLUMNS, CORE_COLUMNS = 2048, 1024, 64
CHUNK_ROWS = 1024


class Rows(NamedTuple):
    """Some rows. Those that take part come first in the pool.

    Attributes:
        values: (D, rows) forms of the features' columns.
        within: What is left of the balanced columns within their strata, if there are any.
        number: Each row's place in the pool.
    """

    values: Values
    within: jax.Array | None
    mask: jax.Array
    number: jax.Array

    def first(self, count: int) -> "Rows":
        return jax.tree.map(lambda array: array[..., :count], self)


class Standard(NamedTuple):
    """Some columns, and what gives their normal scores a mean of 0 and a variance of 1."""

    places: jax.Array
    centres: jax.Array
    gains: jax.Array

    def scores(self, rows: Rows) -> jax.Array:
        return (self.of(rows.values.scores) - self.centres) * self.gains

    def of(self, by_column: jax.Array) -> jax.Array:
        """Their entries. If no column is left out, they are in their own order."""
        return by_column if len(by_column) == len(self.places) else gather(by_column, self.places)

    def among(self, places: jax.Array) -> "Standard":
        return jax.tree.map(lambda array: gather(array, places), self)


class Pool(NamedTuple):
    """What a view is fitted to.

    Attributes:
        rows: The reference rows, which are a random sample since the pool is shuffled.
        paired: The columns among which pairs are sought.
        core: Those that views of several columns look at.
    """

    rows: Rows
    columns: Columns
    paired: Standard
    core: Standard

    @classmethod
    def of(cls, rows: Rows, columns: Columns) -> "Pool":
        """Of many columns, keep those that are most strongly related to others."""
        rows = rows.first(REFERENCE_ROWS)
        z, centres, gains = standardise(rows.values.scores, rows.mask)
        columns = columns._replace(weights=columns.weights * (gains[:, 0] > 0))
        paired = Standard(jnp.arange(len(z), dtype=np.int32), centres, gains)
        if len(z) > PAIRED_COLUMNS:
            related = jnp.sum(matmul(z, matmul(z.T, z)) * z, axis=1)
            paired = paired.among(jax.lax.top_k(related, PAIRED_COLUMNS)[1])
            z = gather(z, paired.places)
        pool = cls(rows, columns, paired, paired)
        if len(z) <= CORE_COLUMNS:
            return pool
        related = (abs(matmul(z, z.T)) + 1) * (pool.pair_weights(paired) > 0)
        related = related.max(axis=1) * jnp.sqrt(pool.of_columns(paired).weights)
        return pool._replace(core=paired.among(jax.lax.top_k(related, CORE_COLUMNS)[1]))

    @property
    def size(self) -> jax.Array:
        """How many of the reference rows take part."""
        return self.rows.mask.sum(dtype=np.int32)

    def of_columns(self, chosen: Standard) -> Columns:
        return jax.tree.map(chosen.of, self.columns)

    def pair_weights(self, chosen: Standard) -> jax.Array:
        """(k, k) products of the columns' weights, and 0 for those of one family."""
        own = self.of_columns(chosen)
        return own.weights[:, None] * own.weights * (own.families[:, None] != own.families)


def mean_over(mask: jax.Array, values: jax.Array) -> jax.Array:
    """The mean of (..., rows) values over the marked rows, as (..., 1)."""
    return matmul(values, mask[:, None] / mask.sum().astype(values.dtype))


def standardise(values: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The standardised values, which are 0 outside the mask, and their centres and gains."""
    centres = mean_over(mask, values)
    centred = (values - centres) * mask
    variances = mean_over(mask, centred**2)
    gains = jnp.where(variances > 1e-8, jax.lax.rsqrt(variances), 0)
    return centred * gains, centres, gains


def by_chunks(function: Callable[[Rows], jax.Array], rows: Rows) -> jax.Array:
    """The function's (k, N) values for whole chunks of rows, in bounded memory."""
    size = len(rows.mask)
    if size <= REFERENCE_ROWS:  # XLA then reuses what the fit has made of the same rows.
        return function(rows)
    chunks = jax.lax.map(
        lambda c: function(chunk_of(rows, c)), jnp.arange(num_chunks(size), dtype=np.int32)
    )
    return chunks.swapaxes(0, 1).reshape(-1, size)


def num_chunks(size: int) -> int:
    return -(-size // CHUNK_ROWS)


def in_chunks(array: jax.Array) -> jax.Array:
    """The array with its last axis padded to fill equal chunks."""
    return pad_to_multiple(array, even_share(array.shape[-1], CHUNK_ROWS), -1)


def chunk_of(arrays: Tree, chunk: Index) -> Tree:
    def part(array: jax.Array) -> jax.Array:
        size = even_share(array.shape[-1], CHUNK_ROWS)
        whole = size == array.shape[-1]
        return array if whole else jax.lax.dynamic_slice_in_dim(array, chunk * size, size, -1)

    return jax.tree.map(part, arrays)
