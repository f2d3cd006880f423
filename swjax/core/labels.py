"""A batch of splits, packed into words: bit ``j`` of word ``w`` stands for unit ``32 * w + j``."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from swjax.core import xp
from swjax.core.compilation import compiled
from swjax.core.numerics import Array
from swjax.core.powers import ratio
from swjax.core.xp import gather

WORD = 32
Size = TypeVar("Size", int, jax.Array)


class Labels(NamedTuple):
    """Which rows are in x, under each split of a batch.

    Attributes:
        words: (words, splits) uint32, with the bits of x's units set.
        unit: (N,) the unit whose label each row takes.
        mask: (N,) False for padding, which is in neither sample.
        n, m: The rows in x and in y: (splits,), or (1,) if all splits agree.
        numbers: (splits,) each split's place in the sequence; 0 is the observed one.
    """

    words: jax.Array
    unit: jax.Array
    mask: jax.Array
    n: jax.Array
    m: jax.Array
    numbers: jax.Array

    def in_x(self) -> jax.Array:
        """(N, splits) booleans."""
        return (_bit(self.words, self.unit.astype(np.uint32)) != 0) & self.mask[:, None]

    def counts(self) -> tuple[jax.Array, jax.Array]:
        """(N, splits) how often each row is in x, and in y."""
        in_x = self.in_x()
        return in_x, self.mask[:, None] & ~in_x

    def weights(self, dtype: DTypeLike, share: Array | None = None) -> tuple[jax.Array, jax.Array]:
        """(N, splits) weights of the two empirical measures.

        If each row has its own ``share`` of splits in x, it weighs its chance to be in the other
        sample, which gives both one law.
        """
        in_x, in_y = self.counts()
        if share is not None:
            of_x, of_y = in_x * (1 - share[:, None]), in_y * share[:, None]
            return ratio(of_x, of_x.sum(axis=0)), ratio(of_y, of_y.sum(axis=0))
        return in_x / self.n.astype(dtype), in_y / self.m.astype(dtype)

    def in_order(self, order: jax.Array, length: int) -> jax.Array:
        """The labels packed again in each of (slices, N) orders of the rows.

        Returns (slices, length, splits) words. The bits of padding are arbitrary.
        """
        units = gather(self.unit, order).astype(np.uint32)
        units = jnp.pad(units, ((0, 0), (0, length * WORD - order.shape[1])))
        # The barriers keep this one vectorised pass; fused with its neighbours it is far slower.
        source, units = jax.lax.optimization_barrier((self.words, units.reshape(-1, length, WORD)))
        words = jnp.zeros((len(order), length, source.shape[1]), np.uint32)
        for unit in reversed(jnp.unstack(units, axis=2)):
            words = _push_label(words, source, unit)
        return jax.lax.optimization_barrier(words)


def num_words(num_bits: Size) -> Size:
    return (num_bits + (WORD - 1)) // WORD


def pack(in_x: Array) -> Array:
    """(N, splits) booleans as words, for N a multiple of 32."""
    bits = in_x.reshape(-1, WORD, in_x.shape[1]).astype(np.uint32)
    place = xp.arange(WORD, dtype=np.uint32)[:, None]
    return (bits << place).sum(axis=1, dtype=np.uint32)


def count_ones(words: jax.Array) -> jax.Array:
    return jax.lax.population_count(words).astype(np.int32)


def _bit(words: jax.Array, unit: jax.Array) -> jax.Array:
    return (gather(words, unit >> 5) >> (unit & 31)[..., None]) & 1


@compiled()  # XLA inlines it, and JAX traces it once and not 32 times
def _push_label(words: jax.Array, source: jax.Array, unit: jax.Array) -> jax.Array:
    return (words + words) | _bit(source, unit)
