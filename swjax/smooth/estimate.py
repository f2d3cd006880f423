"""What a solver returns, and the accuracy that is asked of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax

TOLERANCE = {1: 5e-4, 2: 0.01, 3: 0.01, 4: 0.03, 5: 0.03}
"""The relative error allowed, by the number of axes of the solver's grid."""

MAX_DIM = max(TOLERANCE)


class Estimate(NamedTuple):
    """A norm, and a cautious estimate of its absolute error."""

    value: jax.Array
    error: jax.Array


class Solver(NamedTuple):
    """A solver laid out over fixed points.

    Attributes:
        norm: From one weight a point, with sum 0, to the W1σ norm of that signed measure.
        norm_in_batch: The same, for a ``vmap`` whose size the caller has bounded.
        fits: Whether the grid can hold the points. It does not depend on the weights, and
            without it ``norm`` means nothing.
    """

    norm: Callable[[jax.Array], Estimate]
    norm_in_batch: Callable[[jax.Array], Estimate]
    fits: jax.Array


Resolution: TypeAlias = int | Sequence[int] | None
"""The user's choice of grid: the cells on every axis, or on each."""
Shape: TypeAlias = tuple[int, ...]
"""A grid's number of cells on each axis."""
