"""The sequential test's state, which is also its result."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from swjax.core import xp
from swjax.core.edge import short_repr
from swjax.inputs import check_count
from swjax.report.summary import Summary
from swjax.sequential import storage
from swjax.sequential.findings import summarise
from swjax.sequential.record import Record


class SequentialState(Record):
    """What the batches so far have shown. It is a pytree of arrays whose sizes never change.

    Attributes:
        pvalue: One over the largest e-value so far, or 1. It is valid however you chose to stop.
        evalue: The evidence now, which may fall again. Its mean under the null is at most 1.
        reject: Whether ``pvalue`` is at most alpha. Once True, it stays so.
        n, m, looks: The rows of x and of y that have counted, and their batches.
        overlaps: The batches that held the reference's own rows, in which only single columns
            were compared.
        view_pvalues: A p-value for each kind of difference, by name. None is below ``pvalue``.
        feature_pvalues: (d,) p-values. The chance that any unchanged feature's ever reaches alpha
            is at most alpha, whatever else has changed.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return short_repr(self, self._fields[:5])

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names as text, if the reference was a table; otherwise empty."""
        return tuple(self.schema.layout.names or ())

    def summary(self, top: int = 20) -> Summary:
        """The verdict so far, and how each of the ``top`` features has changed."""
        return summarise(read_state(self), check_count("top", top))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The whole state as named NumPy arrays with a version number, as ``np.savez`` takes them.

        Every later release of swjax opens these with ``from_arrays``.
        """
        return storage.to_arrays(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "SequentialState":
        """The state that ``to_arrays`` gave these for. What ``np.load`` returns will do."""
        return cls(*storage.from_arrays(arrays))


def check_state(state: Any) -> SequentialState:
    """Return the state of one test."""
    if not isinstance(state, SequentialState):
        raise ValueError(
            f"state must come from sequential_test's init or update, not be a "
            f"{type(state).__name__}. Open a saved one with SequentialState.from_arrays."
        )
    if np.ndim(state.pvalue):
        raise ValueError(
            f"state holds a batch of tests, of shape {np.shape(state.pvalue)}. Use jax.vmap, or "
            "pick one with jax.tree.map(lambda leaf: leaf[i], state)."
        )
    return state


def read_state(state: Any) -> SequentialState:
    """One concrete state that has a p-value, in NumPy."""
    if not xp.surely(~xp.isnan(check_state(state).pvalue)):
        raise ValueError(
            "state must be concrete and have a p-value. That is NaN once a traced batch has held "
            "NaN or infinity; go back to the state before it."
        )
    return jax.device_get(state)
