"""Notice batches that hold the reference's own rows.

The joint views fit those rows better than any others, so a sample that held them would seem to
differ. Whether a batch has too many is asked of its pooled rows, so the answer may steer the bets.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.sorting import tie_groups

_NONE = np.iinfo(np.int32).max
_CELLS = 2**14  # to a deviation, shared among the columns; a rounded copy seldom leaves its cell
_HARMLESS = 0.02  # of the smaller sample


class Overlap(NamedTuple):
    """Digests in order, of the rows that the reference holds once.

    Attributes:
        chance, rows: The chance that a new row is one of them, and the reference's size.
    """

    digests: jax.Array
    chance: jax.Array
    rows: jax.Array

    @classmethod
    def fit(cls, scores: jax.Array, mask: jax.Array) -> "Overlap":
        """From the reference's (D, N) normal scores."""
        ordered = jnp.sort(jnp.where(mask, _digests(scores), _NONE))
        (first, last), rows = tie_groups(ordered), mask.sum(dtype=scores.dtype)
        # A new row equals one that was seen once as often as a row here has one twin (Good 1953).
        twins = jnp.sum((last == first + 1) & (ordered != _NONE), dtype=scores.dtype)
        return cls(jnp.sort(jnp.where(first == last, ordered, _NONE)), twins / rows, rows)

    def finds(self, scores: jax.Array) -> jax.Array:
        """Which of some rows are such."""
        digests = _digests(scores)
        places = jnp.searchsorted(self.digests, digests, method="scan_unrolled")
        return jnp.take(self.digests, places, mode="clip") == digests

    def are_too_many(self, copies: jax.Array, sizes: jax.Array) -> jax.Array:
        """Whether a batch of these sizes holds more of them than chance would give."""
        expected = self.chance * sizes.sum()
        variance = expected * (1 + 2 * sizes.sum() / self.rows)
        return copies > expected + 3 * jnp.sqrt(variance) + _HARMLESS * sizes.min()


def _digests(scores: jax.Array) -> jax.Array:
    """A polynomial hash of each row's cells. Their edges avoid round scores, such as 0."""
    cells = jnp.floor(scores * (_CELLS / len(scores)) + 0.382).astype(np.int32)
    powers = np.full(len(scores), 0x9E3779B1, np.uint32).cumprod(dtype=np.uint32).view(np.int32)
    return jnp.sum(cells * powers[:, None], axis=0, dtype=np.int32)
