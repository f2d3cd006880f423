"""What the columns of an encoded pair stand for."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from swjax.inputs.kinds import Kind
from swjax.inputs.pair import Pair
from swjax.numerics import is_traced


class Features(NamedTuple):
    """The user's F features, which a pair holds as D columns of N rows.

    Attributes:
        names: The features' names, or None for plain arrays.
        kinds: What each holds. Dates count days since 1970, and durations seconds.
        owners: (D,) each column's feature, in ascending order, and then -1 for padding.
        is_value: (D,) whether a column holds the user's own numbers, with any gaps filled.
        gaps: For each feature with missing values, (N,) which rows lack it.
        codes, levels: For each category, (N,) positions among its levels' names; -1 if missing.
    """

    names: tuple[Hashable, ...] | None
    kinds: tuple[Kind, ...]
    owners: np.ndarray
    is_value: np.ndarray
    gaps: dict[int, np.ndarray]
    codes: dict[int, np.ndarray]
    levels: dict[int, tuple[str, ...]]

    def take(self, rows: np.ndarray) -> "Features":
        """The record for some of the rows."""
        gaps, codes = jax.tree.map(lambda by_row: by_row[rows], (self.gaps, self.codes))
        return self._replace(gaps=gaps, codes=codes)

    def largest(self, by_column: Any) -> Any:
        """(F, ...) the largest of each feature's (D, ...) values."""
        owners, count = self.owners[self.owners >= 0], len(self.kinds)
        by_column = by_column[: len(owners)]
        if len(owners) == count:
            return by_column
        if is_traced(by_column):
            return jax.ops.segment_max(by_column, owners, count, indices_are_sorted=True)
        return np.maximum.reduceat(np.asarray(by_column), np.searchsorted(owners, range(count)))

    def values(self, pair: Pair, feature: int) -> np.ndarray:
        """One feature in the user's units, or a category's codes, with NaN where it is missing.

        The shape is (N, k) for a vector, and otherwise (N,).
        """
        if feature in self.codes:
            values = self.codes[feature].astype(float)
        else:
            own = np.flatnonzero((self.owners == feature) & self.is_value)
            own = own if self.kinds[feature] == "vector" else own[0]
            values = pair.rows[:, own] + pair.offset[own]
        values[self.gaps.get(feature, slice(0))] = np.nan
        return values

    def as_numbers(self, pair: Pair) -> Any:
        """The table's own columns in order, with gaps filled and categories as their codes."""
        if self.is_value.all():
            return pair.given
        places = np.searchsorted(self.owners[self.is_value], list(self.codes))
        codes = np.reshape(list(self.codes.values()), (len(places), len(pair.rows)))
        if is_traced(pair.rows):
            return jax.numpy.insert(pair.given[:, self.is_value], places, codes.T, axis=1)
        return np.insert(pair.given[:, self.is_value], places, codes.T, axis=1)
