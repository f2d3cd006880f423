"""The rows that a test compared, and the weights that bring its groups to one mix of strata."""

from typing import NamedTuple

import jax
import numpy as np

from swjax.core import xp
from swjax.core.numerics import Array
from swjax.core.powers import ratio, times_power_of_two
from swjax.permutation.layout import roles_in
from swjax.permutation.plan import Plan


class Study(NamedTuple):
    """What the design says of N rows in K groups.

    Attributes:
        members: (K, N) which rows are in each group.
        stratum, unit: (N,) numbers below N for strata or pairs, and for clusters, if there are any.
        weights: (N,) the user's, if there are any.
    """

    members: Array
    stratum: Array | None = None
    unit: Array | None = None
    weights: Array | None = None

    @classmethod
    def of(cls, plan: Plan) -> "Study":
        layout, scheme = plan.layout, plan.scheme
        return cls(
            plan.pair.members() if plan.members is None else plan.members,
            roles_in(layout).stratum if scheme.stratified else None,
            layout.unit if scheme.clustered else None,
            plan.weights,
        )

    def of_pair(self, first: int, second: int) -> tuple[np.ndarray, "Study"]:
        """The rows of two groups, and their own study."""
        members = np.asarray(self.members)[[first, second]]
        rows = np.flatnonzero(members.any(axis=0))
        stratum, unit = jax.tree.map(
            lambda own: np.unique_inverse(own[rows])[1], (self.stratum, self.unit)
        )
        weights = None if self.weights is None else self.weights[rows]
        return rows, Study(members[:, rows], stratum, unit, weights)

    def masses(self, known: Array, dtype: np.dtype) -> Array:
        """(k, K, N) weights for (k, N) marks of the rows that have a value, with a mean of 1.

        Under strata every group gets Mantel and Haenszel's mix, in which a stratum that lacks a
        group has no weight. If all strata lack one, those with two groups count.
        """
        own = (known[:, None] & self.members).astype(dtype)
        if self.weights is not None:
            own = _with_mean_one(own * self.weights, dtype)
        if self.stratum is None:
            return own
        counts = within(self.stratum, own)
        present = (counts > 0).sum(axis=1, keepdims=True)
        complete = (present == len(self.members)) & known[:, None]
        usable = xp.where(complete.any(axis=2, keepdims=True), complete, present > 1)
        mix = ratio(usable, ratio(1, counts).sum(axis=1, keepdims=True))
        return _with_mean_one(own * ratio(mix, counts), dtype)


def _with_mean_one(masses: Array, dtype: np.dtype) -> Array:
    rows = (masses > 0).sum(axis=2, keepdims=True)
    return (masses * ratio(rows, masses.sum(axis=2, keepdims=True))).astype(dtype)


def within(ids: Array, values: Array) -> Array:
    """For each of (..., N) values, the total of those that share its id."""
    return xp.totals_along(ids, values, len(ids))[..., ids]


def in_safe_units(values: Array, known: Array) -> tuple[Array, Array]:
    """(k, N) values over a power of two, so that no cube overflows, and that (k, 1) unit."""
    values = xp.where(known, values, 0)
    largest = abs(values).max(axis=1, keepdims=True)
    unit = times_power_of_two(0 * largest + 1, xp.frexp(largest)[1] - 1)
    return values / unit, unit
