"""Notice batches that hold the reference's own rows.

The joint views fit those rows better than any others, so a sample that held them would seem to
differ. Whether a batch has too many is asked of its pooled rows, so the answer may steer the bets.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.sorting import tie_groups
from swjax.inputs.precision import digests_of

_NONE = np.iinfo(np.int32).max
_MARGIN = 3  # times the copies that chance gives


class Overlap(NamedTuple):
    """Digests in order, of the rows that the reference holds once, the share of a batch's rows that
    may be among them, and how many more may, since a few tied rows can be by chance."""

    digests: jax.Array
    allowed: jax.Array
    spare: jax.Array

    @classmethod
    def fit(cls, values: jax.Array, mask: jax.Array) -> "Overlap":
        ordered = jnp.sort(jnp.where(mask, _digests(values), _NONE))
        first, last = tie_groups(ordered)
        # A new row equals one that was seen once as often as a row here has one twin (Good 1953).
        twins = jnp.sum((last == first + 1) & (ordered != _NONE), dtype=np.int32)
        allowed = (_MARGIN * (twins + 2) / mask.sum()).astype(values.dtype)
        return cls(jnp.sort(jnp.where(first == last, ordered, _NONE)), allowed, twins.clip(max=2))

    def are_too_many(self, copies: jax.Array, size: jax.Array) -> jax.Array:
        """Whether a batch of this size holds more of them than chance would give."""
        return copies > self.allowed * size + self.spare

    def finds(self, values: jax.Array) -> jax.Array:
        """Which of (D, rows) values are such rows."""
        digests = _digests(values)
        places = jnp.searchsorted(self.digests, digests, method="scan_unrolled")
        return jnp.take(self.digests, places, mode="clip") == digests


def _digests(values: jax.Array) -> jax.Array:
    # Whole numbers have zeros for their low bits, so those are stirred in with the high ones.
    bits = jnp.where(values == 0, 0, values).astype(np.float32).view(np.uint32)
    return digests_of((bits ^ (bits >> 16)).view(np.float32).T).astype(np.int32)
