"""The sequential test, as a pair of pure functions."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from swjax.inputs import Data, Kinds, check_fixed_probability
from swjax.inputs.encoding.requests import check_kinds
from swjax.sequential import fitting, updating
from swjax.sequential.record import Level
from swjax.sequential.state import SequentialState


class SequentialTest(NamedTuple):
    """What ``sequential_test`` returns. It unpacks as ``init, update``."""

    init: Callable[[jax.Array, Data], SequentialState]
    update: Callable[..., SequentialState]


def sequential_test(alpha: float = 0.05, *, kinds: Kinds | None = None) -> SequentialTest:
    """A test of whether x and y come from one distribution that may be read after every batch.

    If they do, the chance that it ever rejects is at most ``alpha``, however long it runs and
    however you choose to stop. Rows must be independent, and each is given once.

    Args:
        alpha: The level.
        kinds: What some of a table's columns hold, as for ``adaptive_test``.

    Returns:
        ``init(key, reference)`` and ``update(state, x, y, where=None)``, which both give a
        ``SequentialState``.

    Example:
        >>> import jax, swjax
        >>> init, update = swjax.sequential_test()
        >>> reference, x, y = jax.random.normal(jax.random.key(1), (3, 100, 2))
        >>> state = init(jax.random.key(0), reference)
        >>> for start in range(0, 100, 20):
        ...     state = update(state, x[start : start + 20], y[start : start + 20] + 1)
        >>> state
        SequentialState(pvalue=..., reject=True, n=100, m=100, ...)
    """
    level = Level(check_fixed_probability("alpha", alpha))
    check_kinds(kinds)

    def init(key: jax.Array, reference: Data) -> SequentialState:
        """The state before any batch.

        Args:
            key: A PRNG key, which picks the reference rows that the views are fitted to.
            reference: At least 10 rows like the data, as an array or a table. They fix the encoding
                and the slices, and are not tested. Keep them apart from the batches.
        """
        return fitting.init(key, reference, alpha=level, kinds=kinds)

    def update(
        state: SequentialState, x: Data, y: Data, *, where: tuple[Data, Data] | None = None
    ) -> SequentialState:
        """The state after one more batch. The one that was given is left as it is.

        Args:
            x, y: The new rows of each sample, in any numbers. They are compared only with each
                other, so if one has none, the other's do not count.
            where: For each sample, None or a mask of the rows that take part. Under ``jit`` this
                lets batches of any sizes share one shape.
        """
        return updating.update(state, x, y, where=where, alpha=level, kinds=kinds)

    return SequentialTest(init, update)
