"""The evidence at past looks in a fixed space: every one at first, and then ever fewer."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from swjax.core.numerics import Array

_BITS = 6  # Looks whose numbers agree in so many leading bits share a slot.
_SLOTS = (33 - _BITS) << (_BITS - 1)


class History(NamedTuple):
    """For each slot, its look with most evidence.

    Attributes:
        counts: (slots, 3) the look's number and the rows of x and y by then. They are 0 if unused.
        first_rejection: (3,) the same for the look at which the test first rejected.
    """

    evalues: Array
    counts: Array
    first_rejection: Array

    @classmethod
    def empty(cls, dtype: np.dtype) -> "History":
        return cls(np.zeros(_SLOTS, dtype), np.zeros((_SLOTS, 3), np.int32), np.zeros(3, np.int32))

    def with_look(self, counts: jax.Array, evalue: jax.Array, reject: jax.Array) -> "History":
        shift = jnp.maximum(32 - _BITS - jax.lax.clz(counts[0]), 0)
        slot = (shift << (_BITS - 1)) + (counts[0] >> shift)
        replaced = (jnp.arange(_SLOTS) == slot) & (evalue >= self.evalues)
        return History(
            jnp.where(replaced, evalue, self.evalues),
            jnp.where(replaced[:, None], counts, self.counts),
            jnp.where(reject & (self.first_rejection[0] == 0), counts, self.first_rejection),
        )
