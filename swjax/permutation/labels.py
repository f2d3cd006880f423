"""The splits of a pooled sample that a permutation test compares."""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.inputs import check_count, check_key, check_level, check_probability
from swjax.permutation.bits import count_ones, leading_ones, num_words, pack, unpack


class Splits(NamedTuple):
    """Which splits of ``n + m`` pooled rows a test uses. Static under ``jit``."""

    n: int
    m: int
    num_permutations: int

    @property
    def exact(self) -> bool:
        """Whether there are so few splits that all of them are enumerated."""
        # With 64 rows a side there are over 2**64 splits, and counting them gets slow.
        smaller = min(self.n, self.m, 64)
        return math.comb(self.n + self.m, smaller) <= self.num_permutations + 1

    @property
    def total(self) -> int:
        """The number of splits, the observed one included."""
        return math.comb(self.n + self.m, self.n) if self.exact else self.num_permutations + 1

    def packed(self, key: jax.Array) -> jax.Array:
        """(total, words) packed labels, set for the first sample. Row 0 is the observed split."""
        if self.exact:
            return pack(jnp.asarray(_all_splits(self.n, self.m)))
        observed = leading_ones(self.n, num_words(self.n + self.m))
        drawn = _draw_packed(key, self.num_permutations, self.n, self.m)
        return jnp.concatenate([observed[None], drawn])

    def labels(self, key: jax.Array) -> jax.Array:
        """The same splits as (total, n + m) booleans."""
        return unpack(self.packed(key), self.n + self.m)


def plan_splits(n: int, m: int, num_permutations: Any, alpha: Any) -> tuple[Splits, Any]:
    """Check a test's settings, and return its splits and its level."""
    splits = Splits(n, m, check_count("num_permutations", num_permutations))
    if splits.exact:
        return splits, check_probability("alpha", alpha)
    return splits, check_level(alpha, splits.num_permutations)


def random_labels(key: jax.Array, num: int, n: int, m: int) -> jax.Array:
    """Draw ``num`` independent, uniform splits of ``n + m`` rows.

    Row ``i`` depends on the key and on ``i`` alone, so a larger ``num`` extends a smaller one.

    Returns:
        (num, n + m) booleans, with ``n`` True in each row.

    Example:
        >>> import jax, swjax
        >>> swjax.random_labels(jax.random.key(0), 4, 2, 3).sum(axis=1).tolist()
        [2, 2, 2, 2]
    """
    counts = check_count("num", num), check_count("n", n), check_count("m", m)
    return _draw_labels(check_key(key), *counts)


@partial(jax.jit, static_argnums=(1, 2, 3))
def _draw_labels(key: jax.Array, num: int, n: int, m: int) -> jax.Array:
    return unpack(_draw_packed(key, num, n, m), n + m)


def _draw_packed(key: jax.Array, num: int, n: int, m: int) -> jax.Array:
    """Give every row an endless random binary fraction, and choose the ``n`` largest.

    The fractions are revealed one bit a round, for 32 rows a word. That takes about
    log2(num * (n + m)) rounds, and is exactly uniform: nothing is rounded and nothing ties.
    """
    length = num_words(n + m)

    def reveal(state: tuple[Any, ...]) -> tuple[Any, ...]:
        digit, chosen, open_rows, needed = state
        bits = jax.random.bits(jax.random.fold_in(key, digit), (num * length,), np.uint32)
        ahead = open_rows & bits.reshape(num, length)
        count = count_ones(ahead).sum(axis=1, keepdims=True, dtype=np.int32)
        fits = count <= needed
        return (
            digit + 1,
            jnp.where(fits, chosen | ahead, chosen),
            jnp.where(fits, open_rows ^ ahead, ahead),
            jnp.where(fits, needed - count, needed),
        )

    everyone = jnp.broadcast_to(leading_ones(n + m, length)[None], (num, length))
    start = 0, jnp.zeros_like(everyone), everyone, jnp.full((num, 1), n, np.int32)
    return jax.lax.while_loop(lambda state: (state[3] > 0).any(), reveal, start)[1]


def _all_splits(n: int, m: int) -> np.ndarray:
    if n > m:  # list the members of the smaller side
        return ~_all_splits(m, n)[:, ::-1]
    # Combinations come in lexicographic order, so the observed split is the first.
    members = np.array(list(itertools.combinations(range(n + m), n)))
    labels = np.zeros((len(members), n + m), bool)
    np.put_along_axis(labels, members, True, axis=1)
    return labels
